//! `kasen serve --ephemeral`.

use std::fs;
use std::path::Path;

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::harness::*;

/// Runs in `home`, which is also where its temporary directory goes.
fn ephemeral(home: &TempDir, arguments: &[&str]) -> Process {
    Process::spawn(
        kasen().current_dir(home).env("TMPDIR", home.path()).args(["serve", "--ephemeral"]).args(arguments),
    )
}

fn connect(ready: &Value) -> Connection {
    Connection::open(ready["bootstrap_servers"].as_str().unwrap())
}

fn entries(home: &TempDir) -> usize {
    fs::read_dir(home).unwrap().count()
}

#[test]
fn it_prints_one_json_line_serves_and_leaves_nothing_behind() {
    for signal in [Signal::TERM, Signal::INT] {
        let home = TempDir::new().unwrap();
        let mut node = ephemeral(&home, &[]);
        let ready: Value = serde_json::from_str(&node.ready_line()).unwrap();
        let mut connection = connect(&ready);
        connection.create_topic("events", 1, &[]);
        connection.produce("events", 0, batch(&["a"]));
        assert_eq!(values(&connection.fetch_all("events", 0)), ["a"]);
        assert_eq!(http_get(ready["http_url"].as_str().unwrap(), "/live").0, 200);
        assert!(Path::new(ready["data_dir"].as_str().unwrap()).join("events-0").is_dir());
        assert_eq!(entries(&home), 1);

        node.signal(signal);
        assert_eq!(node.wait().code(), Some(0));
        assert_eq!(node.stdout().lines().count(), 1);
        assert_eq!(entries(&home), 0);
    }
}

#[test]
fn two_run_side_by_side_with_data_of_their_own() {
    let home = TempDir::new().unwrap();
    let mut nodes = [ephemeral(&home, &[]), ephemeral(&home, &[])];
    for node in &mut nodes {
        let mut connection = connect(&serde_json::from_str(&node.ready_line()).unwrap());
        connection.create_topic("events", 1, &[]);
        assert_eq!(connection.produce("events", 0, batch(&["a"])), 0);
    }
}

#[test]
fn it_keeps_off_the_directories_and_addresses_of_a_settings_file() {
    let home = TempDir::new().unwrap();
    let port = reserve_port();
    let file = format!(
        "log.dirs=real\nmetadata.log.dir=real-metadata\nlisteners=IN://127.0.0.1:{0},CONTROLLER://127.0.0.1:0\n\
         advertised.listeners=IN://kafka.example:{0}\ncontroller.listener.names=CONTROLLER\ncontroller.quorum.voters=1@localhost:0\n\
         inter.broker.listener.name=IN\nlistener.security.protocol.map=IN:PLAINTEXT,CONTROLLER:PLAINTEXT\n",
        port.number
    );
    fs::write(home.path().join("server.properties"), file).unwrap();
    let mut node = ephemeral(&home, &["server.properties"]);
    let ready: Value = serde_json::from_str(&node.ready_line()).unwrap();
    let address = ready["bootstrap_servers"].as_str().unwrap();
    assert!(
        address.starts_with("localhost:") && !address.ends_with(&format!(":{}", port.number)),
        "{address}"
    );
    assert_eq!(entries(&home), 2, "the file and the temporary directory");
}

#[test]
fn a_failed_start_leaves_nothing_behind() {
    let home = TempDir::new().unwrap();
    ephemeral(&home, &["--override", "num.partitions=0"]).failure_line();
    assert_eq!(entries(&home), 0);
}
