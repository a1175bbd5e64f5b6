//! The variables that Kafka's container image gives a meaning beyond a key's other spelling.

use kasen_wire::messages::ApiVersionsRequest;
use rustix::process::Signal;
use tempfile::TempDir;

use crate::harness::*;

fn serve(environment: &[(&str, &str)]) -> (Process, TempDir) {
    let home = TempDir::new().unwrap();
    let mut command = kasen();
    command.current_dir(&home).args(["serve", "--json"]);
    command.env("KAFKA_LISTENERS", "PLAINTEXT://127.0.0.1:0").env("KAFKA_HTTP_LISTENERS", "");
    (Process::spawn(command.envs(environment.iter().copied())), home)
}

/// All that a node logs from its start to its stop.
fn log_with(environment: &[(&str, &str)]) -> String {
    let (mut node, _home) = serve(environment);
    node.ready_line();
    node.signal(Signal::TERM);
    assert!(node.wait().success());
    node.stderr()
}

#[test]
fn stores_and_their_passwords_come_from_the_files_that_variables_name() {
    let ca = Authority::new();
    let (own, alice) = (ca.issue("CN=node"), ca.issue("CN=alice"));
    let (mut node, _home) = serve(&[
        ("KAFKA_LISTENERS", "SSL://127.0.0.1:0"),
        ("KAFKA_INTER_BROKER_LISTENER_NAME", "SSL"),
        ("KAFKA_SSL_CLIENT_AUTH", "required"),
        ("KAFKA_SSL_KEYSTORE_FILENAME", &ca.file(own.pkcs12("key-secret"))),
        ("KAFKA_SSL_KEYSTORE_CREDENTIALS", &ca.file("key-secret\n")),
        ("KAFKA_SSL_KEYSTORE_PASSWORD", "the file wins"),
        ("KAFKA_SSL_KEY_CREDENTIALS", &ca.file("key-secret")),
        ("KAFKA_SSL_TRUSTSTORE_FILENAME", &ca.file(ca.pkcs12("trust-secret"))),
        ("KAFKA_SSL_TRUSTSTORE_CREDENTIALS", &ca.file("trust-secret\r\n")),
    ]);
    let ready: serde_json::Value = serde_json::from_str(&node.ready_line()).unwrap();
    let address = ready["bootstrap_servers"].as_str().unwrap();
    let mut connection = Connection::open_tls(address, &ca.client(Some(&alice)));
    connection.call(0, &ApiVersionsRequest::default());
    assert_eq!(connection.stream.server_certificate(), own.certificate_der);
    let log = node.stderr();
    assert!(!log.contains("is not a setting") && !log.contains("-secret"), "{log}");
}

#[test]
fn a_password_in_place_of_its_file_stops_the_start_and_is_not_repeated() {
    let (mut node, _home) = serve(&[("KAFKA_SSL_KEYSTORE_CREDENTIALS", "store-password")]);
    let error = node.failure_line();
    assert_mentions(&error, &["KAFKA_SSL_KEYSTORE_CREDENTIALS", "/etc/kafka/secrets"]);
    assert!(!error.contains("store-password"), "{error}");
}

#[test]
fn log4js_root_level_applies_unless_kasens_own_is_set() {
    let quiet = ("KAFKA_LOG4J_ROOT_LOGLEVEL", "WARN");
    assert_eq!(log_with(&[quiet]), "");
    assert_mentions(&log_with(&[quiet, ("KAFKA_LOGGING_LEVEL", "info")]), &["INFO", "ready"]);
}

#[test]
fn what_kubernetes_says_of_services_named_kafka_is_not_taken_for_settings() {
    let log = log_with(&[
        ("KAFKA_SERVICE_HOST", "192.0.2.1"),
        ("KAFKA_SERVICE_PORT", "9092"),
        ("KAFKA_SERVICE_PORT_CLIENTS", "9092"),
        ("KAFKA_PORT", "tcp://192.0.2.1:9092"),
        ("KAFKA_PORT_9092_TCP", "tcp://192.0.2.1:9092"),
        ("KAFKA_PORT_9092_TCP_ADDR", "192.0.2.1"),
        ("KAFKA_UI_SERVICE_HOST", "192.0.2.2"),
        ("KAFKA_UI_PORT", "tcp://192.0.2.2:80"),
        ("KAFKA_NUM_PARTITION", "3"),
    ]);
    let warnings = Vec::from_iter(log.lines().filter(|line| line.contains("WARN")));
    assert!(matches!(warnings[..], [typo] if typo.contains("did you mean num.partitions?")), "{log}");
}
