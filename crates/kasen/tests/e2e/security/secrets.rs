//! Secrets come from files and the environment, and show nowhere.

use std::fs;

use kasen_wire::ErrorCode;
use kasen_wire::messages::DescribeConfigsRequest;
use kasen_wire::messages::describe_configs_request::DescribeConfigsResource;
use tempfile::TempDir;

use super::{log_in, sasl_settings, send_password};
use crate::configs::{SET, alteration};
use crate::harness::*;

/// Part of every secret here, as of the passwords that [`log_in`] sends.
const MARK: &str = "-secret";
const BROKER: (i8, &str) = (4, "1");

const FILE: &str = r#"
listeners=PLAINTEXT://127.0.0.1:0
http.listeners=
logging.level=trace
config.providers=file,dir,env
config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider
config.providers.dir.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider
config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider
listener.name.plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
    username="admin" password="admin-secret" user_admin="admin-secret" \
    user_alice="${file:users.properties:alice}" user_bob="${dir:.:bob}" user_carol="${env:CAROL}";
"#;

fn serve(more: &str) -> (Process, TempDir) {
    let home = TempDir::new().unwrap();
    let usual: String = sasl_settings().iter().map(|(key, value)| format!("{key}={value}\n")).collect();
    fs::write(home.path().join("server.properties"), format!("{usual}{FILE}{more}")).unwrap();
    fs::write(home.path().join("users.properties"), "alice=alice-secret\r\n").unwrap();
    fs::write(home.path().join("bob"), "bob-secret\n").unwrap();
    let mut command = kasen();
    command.current_dir(&home).args(["serve", "server.properties", "--json"]);
    command.env("CAROL", "carol-secret").env("KAFKA_SSL_KEY_PASWORD", "mistyped-secret");
    (Process::spawn(&mut command), home)
}

fn address(node: &mut Process) -> String {
    let ready: serde_json::Value = serde_json::from_str(&node.ready_line()).unwrap();
    ready["bootstrap_servers"].as_str().unwrap().to_owned()
}

#[track_caller]
fn assert_discreet(text: &str) {
    assert_eq!(text.lines().find(|line| line.contains(MARK)), None);
}

#[test]
fn passwords_come_from_a_file_a_directory_and_the_environment() {
    let (mut node, _home) = serve("");
    let address = address(&mut node);
    for user in ["alice", "bob", "carol"] {
        log_in(&address, user);
    }
    let literal = send_password(&mut Connection::open(&address), "carol", "${env:CAROL}");
    assert_eq!(literal.error_code, ErrorCode::SASL_AUTHENTICATION_FAILED);
}

#[test]
fn no_secret_is_described_echoed_or_logged() {
    let (mut node, _home) = serve(
        "sasl.scram.initial.users=SCRAM-SHA-256=[name=dave,password=dave-secret]\n\
         ssl.keystore.password=store-secret\n\
         ssl.keystore.location=${env:CAROL}\n\
         ssl.truststore.location=trust.p12\\\nssl.truststore.password=swallowed-secret\n\
         ssl.keystore.pasword=mistyped-secret\n\
         ssl.keystore.key=first line\nline-secret-of-a-key==\n",
    );
    let address = address(&mut node);
    let mut admin = log_in(&address, "admin");

    let resource = DescribeConfigsResource {
        resource_type: BROKER.0,
        resource_name: BROKER.1.into(),
        configuration_keys: None,
    };
    let request = DescribeConfigsRequest {
        resources: vec![resource],
        include_synonyms: true,
        include_documentation: false,
    };
    let described = admin.call(4, &request).results.remove(0).configs;
    assert_discreet(&format!("{described:#?}"));
    for name in [
        "listener.name.plaintext.plain.sasl.jaas.config",
        "sasl.scram.initial.users",
        "ssl.keystore.location",
    ] {
        let entry = described.iter().find(|entry| entry.name == name).unwrap();
        assert!(entry.is_sensitive && entry.value.is_none() && !entry.synonyms.is_empty(), "{entry:?}");
    }

    for key in [
        "listener.name.plaintext.plain.sasl.jaas.config",
        "listener.name.plaintext.ssl.key.password",
        "ssl.key.pasword",
    ] {
        let response =
            admin.call(1, &alteration(&[(BROKER, &[(key, SET, Some("live-secret"))])])).responses.remove(0);
        assert_eq!(response.error_code, ErrorCode::INVALID_REQUEST, "{key}");
        assert_discreet(&response.error_message.unwrap());
    }

    let refusal = send_password(&mut Connection::open(&address), "alice", "wrong-secret");
    assert_discreet(&refusal.error_message.unwrap());
    node.signal(rustix::process::Signal::TERM);
    assert!(node.wait().success());
    assert_mentions(
        &node.stderr(),
        &["did you mean ssl.keystore.password?", "after ssl.keystore.key that sets nothing", "alice"],
    );
    assert_discreet(&(node.stdout() + &node.stderr()));
}

#[test]
fn a_start_that_fails_names_the_key_but_not_the_secret() {
    const JAAS: &str = "listener.name.plaintext.plain.sasl.jaas.config";
    const MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";
    for (setting, key) in [
        ("num.partitions=${env:CAROL}", "num.partitions"),
        ("delegation.token.secret.key=token-secret", "delegation.token.secret.key"),
        ("ssl.client.auth=none\\\nssl.key.password=swallowed-secret", "ssl.client.auth"),
        ("sasl.scram.initial.users=SCRAM-SHA-256=[name=dave,dave-secret]", "sasl.scram.initial.users"),
        (&format!("{JAAS}={MODULE} user_admin=\"admin-secret"), "sasl.jaas.config"),
        (&format!("{JAAS}={MODULE} user_admin=admin admin-secret;"), "sasl.jaas.config"),
        (&format!("{JAAS}=admin-secret"), "sasl.jaas.config"),
        (
            "http.listeners=https://127.0.0.1:0\nssl.keystore.type=PEM\nssl.keystore.key=key-secret",
            "ssl.keystore.",
        ),
    ] {
        let (mut node, _home) = serve(setting);
        assert_eq!(node.wait().code(), Some(1), "{setting}");
        assert_mentions(&node.stderr(), &[key]);
        assert_discreet(&node.stderr());
    }
}

#[test]
fn an_override_without_its_equals_sign_is_not_repeated() {
    let mut node =
        Process::spawn(kasen().args(["serve", "--ephemeral", "--override", "ssl.key.password:key-secret"]));
    assert!(!node.wait().success());
    assert_mentions(&node.stderr(), &["KEY=VALUE"]);
    assert_discreet(&node.stderr());
}
