//! Settings and JAAS files.

use super::*;

/// Mechanisms, settings, and part of the error.
type Case<'a> = (&'a str, &'a [(&'a str, &'a str)], &'a str);

const JAAS_FILE: &str = "java.security.auth.login.config";

#[tokio::test]
async fn a_static_file_serves_listeners_nodes_and_clients() {
    let file = file_with(&format!(
        "\u{feff}// Edited on Windows.\r\nKafkaServer {{\r\n  {SCRAM};\r\n  {PLAIN}\r\n    username=\"node\" \
         password=\"n\" user_node=\"n\" user_alice=\"a\";  \r\n}};\r\n\
         inside.KafkaServer{{{PLAIN} user_node=n;}};\r\n\
         KafkaClient {{ {PLAIN} username=alice password=a; }};\r\n\
         Client {{ org.apache.zookeeper.server.auth.DigestLoginModule required; }};"
    ));
    let (world, path) = (World::new(), file.path().to_str().unwrap());
    let of = |listener| [(JAAS_FILE, path), (ENABLED, "PLAIN,SCRAM-SHA-256"), ("listener.name", listener)];
    let (outside, inside) =
        (world.server(&of("OUTSIDE")).await.unwrap(), world.server(&of("INSIDE")).await.unwrap());
    let (node, alice) = (
        world.client("PLAIN", &of("OUTSIDE")).unwrap(),
        world.client("PLAIN", &[(JAAS_FILE, path)]).unwrap(),
    );

    assert_eq!(log_in(&alice, &outside).await.unwrap().principal.name(), "alice");
    assert_eq!(log_in(&node, &inside).await.unwrap().principal.name(), "node");
    assert!(log_in(&alice, &inside).await.unwrap_err().is_refusal());

    let line = format!("{SCRAM} username=node password=n;");
    let by_line = world.client("PLAIN", &[(JAAS_FILE, path), (JAAS, &line)]).unwrap();
    assert_eq!(log_in(&by_line, &outside).await.unwrap().principal.name(), "node");
}

#[tokio::test]
async fn a_server_refuses_what_it_cannot_honour() {
    const KEYS: &str = "sasl.oauthbearer.jwks.endpoint.url";
    const ANY_ISSUER: (&str, &str) = ("sasl.oauthbearer.allow.unverified.issuer", "true");
    const ANY_AUDIENCE: (&str, &str) = ("sasl.oauthbearer.allow.unverified.audience", "TRUE");
    let scram_users = format!("{SCRAM} user_alice=hunter2;");
    let placeholder = file_with(&format!("KafkaServer {{ {PLAIN} user_a=\"${{hunter2}}\"; }};"));
    let secret_key = file_with(r#"{"keys": [{"kty": "oct", "k": "hunter2A"}]}"#);
    let secret_key = format!("file://{}", secret_key.path().display());
    let cases: &[Case] = &[
        ("", &[], "sasl.enabled.mechanisms: a SASL listener needs"),
        ("DIGEST-MD5", &[], "choose from PLAIN"),
        ("PLAIN", &[], "PLAIN has no users"),
        ("PLAIN", &[("sasl.server.callback.handler.class", "com.example.Ldap")], "com.example.Ldap"),
        ("PLAIN", &[(JAAS_FILE, "/no/such/file")], "cannot read \"/no/such/file\""),
        (
            "PLAIN",
            &[(JAAS_FILE, placeholder.path().to_str().unwrap()), ("listener.name", "A")],
            "system property",
        ),
        ("SCRAM-SHA-256", &[(JAAS, &scram_users)], "create no users"),
        ("OAUTHBEARER", &[], "jwks.endpoint.url: OAUTHBEARER needs the keys"),
        ("OAUTHBEARER", &[(KEYS, "ftp://user:hunter2@localhost/")], "must be a URL"),
        ("OAUTHBEARER", &[(KEYS, &secret_key), ANY_AUDIENCE], "expected.issuer: set it"),
        ("OAUTHBEARER", &[(KEYS, &secret_key), ANY_ISSUER], "expected.audience: set it"),
        ("OAUTHBEARER", &[(KEYS, &secret_key), ANY_ISSUER, ANY_AUDIENCE], "no RSA"),
        ("OAUTHBEARER", &[(KEYS, &secret_key), tokens::UNSECURED], "checks no signatures"),
        ("OAUTHBEARER", &[("sasl.oauthbearer.clock.skew.seconds", "-1")], "from 0 to"),
    ];
    for (mechanisms, values, expected) in cases {
        let values = [&[(ENABLED, *mechanisms)], *values].concat();
        let error = World::new().server(&values).await.err().expect(expected).to_string();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{expected}: {error}");
    }
}

#[test]
fn a_client_refuses_what_it_cannot_honour() {
    const URL: (&str, &str) = ("sasl.oauthbearer.token.endpoint.url", "http://127.0.0.1:0/token");
    let delegated = format!("{SCRAM} username=a password=hunter2 tokenauth=true;");
    let nameless = format!("{PLAIN} password=hunter2;");
    let extended = format!("{OAUTH} clientId=a clientSecret=hunter2 extension_auth=x;");
    let cases: &[Case] = &[
        ("AWS_MSK_IAM", &[], "sasl.mechanism"),
        ("PLAIN", &[], "to log in by PLAIN"),
        ("PLAIN", &[(JAAS, &nameless)], "give username"),
        ("PLAIN", &[("sasl.password", "hunter2")], "sasl.username"),
        ("SCRAM-SHA-256", &[(JAAS, &delegated)], "delegation token"),
        ("OAUTHBEARER", &[], "token.endpoint.url"),
        ("OAUTHBEARER", &[URL], "client.id"),
        ("OAUTHBEARER", &[URL, (JAAS, &extended)], "other than `auth`"),
        ("OAUTHBEARER", &[URL, ("sasl.oauthbearer.assertion.file", "/a")], "assertions are not supported"),
        ("OAUTHBEARER", &[("sasl.login.callback.handler.class", "com.example.Login")], "com.example.Login"),
    ];
    for (mechanism, values, expected) in cases {
        let error = World::new().client(mechanism, values).unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{expected}: {error}");
    }
}

#[test]
fn initial_users_may_be_given_without_their_passwords() {
    use base64::Engine;
    let salted = scram::salt_password(ScramMechanism::Sha256, "a=b", b"salt", 5000);
    let salted = base64::prelude::BASE64_STANDARD.encode(salted);
    let text = format!(
        "SCRAM-SHA-256=[name=a,password=a=b,salt=c2FsdA==,iterations=5000] ,\n\
         SCRAM-SHA-256=[iterations=5000, name=\"b\",salt=\"c2FsdA==\",saltedpassword=\"{salted}\"]"
    );
    let users = scram::parse_users(&Env::os(), &text).unwrap();
    assert_eq!((&*users[0].0, &*users[1].0), ("a", "b"));
    assert_eq!(users[0].2, users[1].2);
}

#[test]
fn mistakes_in_initial_users_show_no_password() {
    let cases = [
        ("SCRAM-SHA-1=[name=a,password=hunter2]", "entry 1: write"),
        ("SCRAM-SHA-256=[name=a,password=hunter2", "entry 1: write"),
        ("SCRAM-SHA-256=[name=a,password=x]hunter2]", "entry 2: write"),
        ("SCRAM-SHA-256=[name=a,password=x,hunter2=y]", "a field is unknown"),
        ("SCRAM-SHA-256=[password=hunter2]", "give a name"),
        ("SCRAM-SHA-256=[name=a,password=]", "give either"),
        ("SCRAM-SHA-256=[name=a,salt=AAAA,saltedpassword=hunter2A]", "of 32 bytes"),
        ("SCRAM-SHA-256=[name=a,password=hunter2,iterations=16385]", "from 4096 to 16384"),
        ("SCRAM-SHA-256=[name=a,password=x],SCRAM-SHA-256=[name=a,password=hunter2]", "same name"),
    ];
    for (text, expected) in cases {
        let error = scram::parse_users(&Env::os(), text).unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{text}: {error}");
    }
}
