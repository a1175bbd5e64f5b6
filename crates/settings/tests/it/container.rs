//! The defaults of `kasen serve --container`.

use std::path::PathBuf;

use kasen_settings::{Files, Settings, SettingsError, Sources};

use crate::listeners;

fn load(file: &str, environment: &[(&str, &str)]) -> Result<Settings, SettingsError> {
    let environment = environment.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let sources = Sources { file: file.into(), environment, overrides: Vec::new() };
    let (settings, notices) = Settings::load(&sources.in_container(Files::NONE)?)?;
    assert_eq!(notices, []);
    Ok(settings)
}

#[test]
fn with_no_settings_a_container_serves_its_published_port_from_its_volume() {
    let node = load("", &[]).unwrap();
    assert_eq!(listeners(&node), ["PLAINTEXT :9092 as localhost:9092"]);
    assert_eq!(node.http.listeners[0].to_string(), "http://:8080");
    assert_eq!(node.log_dirs, [PathBuf::from("/var/lib/kafka/data")]);
}

#[test]
fn a_container_listens_on_the_ports_that_it_advertises() {
    let environment = [
        ("KAFKA_LISTENERS", ""),
        ("KAFKA_ADVERTISED_LISTENERS", "IN://broker:19092, OUT://[::1]:9092"),
        ("KAFKA_LISTENER_SECURITY_PROTOCOL_MAP", "IN:PLAINTEXT,OUT:PLAINTEXT"),
    ];
    let node = load("", &environment).unwrap();
    assert_eq!(listeners(&node), ["IN :19092 as broker:19092", "OUT :9092 as [::1]:9092"]);

    let error = load("advertised.listeners=broker:9092", &[]).unwrap_err().to_string();
    assert!(error.starts_with("advertised.listeners=broker:9092 is not valid"), "{error}");
}

#[test]
fn what_is_set_wins_over_a_containers_defaults() {
    for data in ["log.dir=/data", "log.dirs=/data"] {
        let file = format!("{data}\nlisteners=PLAINTEXT://localhost:1");
        let node = load(&file, &[("KAFKA_HTTP_LISTENERS", "")]).unwrap();
        assert_eq!(listeners(&node), ["PLAINTEXT localhost:1 as localhost:1"]);
        assert_eq!((node.log_dirs, node.http.listeners), (vec![PathBuf::from("/data")], Vec::new()));
    }
}
