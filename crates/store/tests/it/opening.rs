//! Mistakes in the URL and the options. Opening calls nobody.

use tempfile::TempDir;

use crate::open;

const SECRET: &str = "hunter2!";
const S3: &[(&str, &str)] =
    &[("endpoint", "http://127.0.0.1:1"), ("access_key_id", "id"), ("secret_access_key", SECRET)];

fn refusal(url: &str, options: &[(&str, &str)]) -> String {
    let error =
        open(url, options).err().unwrap_or_else(|| panic!("{url} opens with {options:?}")).to_string();
    assert!(
        error.starts_with("remote.storage.") && !error.contains(SECRET) && !error.contains('\n'),
        "{error}"
    );
    error
}

#[test]
fn a_bad_url_is_explained() {
    let folder = TempDir::new().unwrap();
    for (url, remedy) in [
        ("bucket/prefix", "expected s3://BUCKET/PREFIX"),
        ("hdfs://127.0.0.1/kasen", "webhdfs://HOST:PORT/PATH"),
        ("s3:///prefix", "expected s3://BUCKET/PREFIX"),
        ("s3://127.0.0.1:1/bucket", "remote.storage.option.endpoint"),
        (&format!("s3://id:{SECRET}@bucket"), "give those as remote.storage.option.*"),
        (&format!("az://container?sig={SECRET}"), "give those as remote.storage.option.*"),
        ("s3://bucket/two words", "letters, digits"),
        ("s3://bucket/a//b", "letters, digits"),
        ("file://data/bucket", "three slashes"),
        (&format!("file://{}/absent", folder.path().display()), "create or mount"),
    ] {
        let error = refusal(url, &[]);
        assert!(error.contains(remedy), "{url}: {error}");
    }
}

#[test]
fn a_bad_option_is_explained() {
    for (option, remedy) in [
        (("secret_acess_key", SECRET), "did you mean secret_access_key?"),
        (("account_key", SECRET), "is no option of s3://"),
        (("secret.access.key", SECRET), "another spelling"),
        (("endpoint", "127.0.0.1:1"), "expected https://HOST"),
        (("timeout_ms", "0"), "at least 1"),
        (("unsigned_payload", "perhaps"), "perhaps"),
        (("sse_kms_key_id", "key"), "set server_side_encryption"),
        (("ca_file", concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")), "holds no certificate"),
    ] {
        let error = refusal("s3://bucket", &[S3, &[option]].concat());
        assert!(error.contains(remedy), "{error}");
    }
    assert!(refusal("s3://bucket", &[S3[0], S3[2]]).contains("AccessKeyId"));
    assert!(
        refusal("az://container", &[S3[0], ("account_name", "a"), ("account_key", SECRET)]).contains("Key")
    );
    assert!(refusal("gs://bucket", &[S3[0], ("service_account_key", SECRET)]).contains("service account"));
    assert!(refusal("webhdfs://127.0.0.1:1", &[("standbys", "127.0.0.1")]).contains("HOST:PORT"));
    assert!(refusal("file:///", &[("region", "north")]).contains("it has none"));
}

#[test]
fn half_a_login_and_two_logins_are_refused() {
    assert!(refusal("s3://bucket", &[S3[0], ("session_token", SECRET)]).contains("set access_key_id"));
    let azure = |login: &[(&str, &str)]| {
        refusal("az://container", &[&[S3[0], ("account_name", "a")], login].concat())
    };
    assert!(azure(&[("client_id", "id"), ("client_secret", SECRET)]).contains("set tenant_id"));
    assert!(azure(&[("account_key", SECRET), ("sas_token", SECRET)]).contains("keep one"));
}

#[test]
fn an_option_may_be_spelled_as_a_variable_gives_it() {
    let options = [S3[0], ("access.key.id", "id"), ("Secret-Access-Key", SECRET)];
    assert!(open("s3://bucket/a/prefix/", &options).is_ok());
}
