//! How a node starts, and how it says that it cannot.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use kasen_wire::messages::MetadataRequest;
use tempfile::TempDir;

use crate::harness::*;

/// `kasen serve` in `home`, on free ports unless `overrides` say otherwise.
fn serve(home: &TempDir, overrides: &[&str]) -> Process {
    let free_ports = ["listeners=PLAINTEXT://localhost:0", "http.listeners=http://localhost:0"];
    let overrides = free_ports.iter().chain(overrides).flat_map(|pair| ["--override", pair]);
    Process::spawn(kasen().current_dir(home).arg("serve").args(overrides))
}

#[test]
fn it_needs_no_preparation_and_prints_both_addresses() {
    let home = TempDir::new().unwrap();
    let mut node = serve(&home, &[]);
    let line = node.ready_line();
    let (kafka, url) =
        line.strip_prefix("Kasen is ready: Kafka on ").unwrap().split_once(", HTTP on ").unwrap();
    let mut connection = Connection::open(kafka);
    connection.create_topic("events", 1, &[]);
    connection.produce("events", 0, batch(&["a"]));
    assert_eq!(http_get(url, "/live").0, 200);
    assert!(home.path().join("kasen-data/events-0").is_dir());
}

#[test]
fn localhost_is_both_loopbacks_where_the_machine_has_both() {
    let node =
        Node::with(&[("listeners", "PLAINTEXT://localhost:0"), ("http.listeners", "http://localhost:0")]);
    let (_, http_port) = node.http_url().unwrap().rsplit_once(':').unwrap();
    let has_ipv6 = TcpListener::bind("[::1]:0").is_ok();
    for host in ["127.0.0.1"].into_iter().chain(has_ipv6.then_some("[::1]")) {
        let response =
            Connection::open(&format!("{host}:{}", node.port())).call(12, &MetadataRequest::default());
        assert_eq!(response.brokers.len(), 1, "{host}");
        assert_eq!(http_get(&format!("http://{host}:{http_port}"), "/live").0, 200, "{host}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn localhost_is_not_every_interface_but_an_empty_host_is() {
    // 127.0.0.2 stands for another interface of the machine.
    let local = Node::with(&[("listeners", "PLAINTEXT://localhost:0")]);
    TcpListener::bind(("127.0.0.2", local.port())).expect("the node has left this address alone");
    let everywhere = Node::with(&[("listeners", "PLAINTEXT://:0")]);
    Connection::open(&format!("127.0.0.2:{}", everywhere.port())).create_topic("events", 1, &[]);
    assert!(everywhere.address().starts_with(&kasen_env::Env::os().net.host_name()));
}

#[test]
#[cfg(target_os = "linux")]
fn it_raises_its_limit_on_open_files() {
    let mut shell = Command::new("sh");
    let home = TempDir::new().unwrap();
    shell
        .env_clear()
        .env("TMPDIR", home.path())
        .args(["-c", r#"ulimit -S -n 64 && exec "$0" serve --ephemeral"#]);
    let mut node = Process::spawn(shell.arg(kasen().get_program()));
    node.ready_line();
    let limits = fs::read_to_string(format!("/proc/{}/limits", node.pid())).unwrap();
    let open_files = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
    let [soft, hard, _unit] = open_files.split_whitespace().collect::<Vec<_>>()[..] else {
        panic!("{limits}")
    };
    assert_eq!(soft, hard);
}

#[test]
fn a_port_in_use_is_named_with_the_key_that_changes_it() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    for (key, scheme) in [("listeners", "PLAINTEXT"), ("http.listeners", "http")] {
        // The other two settings would each be logged by a start that succeeds.
        let overrides = [&format!("{key}={scheme}://{address}"), "num.io.threads=8", "no.such.key=1"];
        let line = serve(&TempDir::new().unwrap(), &overrides).failure_line();
        assert_mentions(&line, &[&address, "in use", key]);
    }
}

#[test]
fn a_directory_in_use_is_refused_and_its_node_goes_on() {
    let first = Node::start();
    let dir = first.data_dir().to_str().unwrap();
    let line = serve(&TempDir::new().unwrap(), &[&format!("log.dirs={dir}")]).failure_line();
    assert_mentions(&line, &[dir, "log.dirs"]);
    first.connect().create_topic("events", 1, &[]);
}

#[test]
fn a_directory_that_cannot_be_made_is_named() {
    let home = TempDir::new().unwrap();
    fs::write(home.path().join("plain-file"), "").unwrap();
    assert_mentions(&serve(&home, &["log.dirs=plain-file/data"]).failure_line(), &["plain-file/data"]);
}

#[test]
fn a_bad_or_unsupported_setting_is_named_before_anything_is_written() {
    let cases: &[(&str, &[&str])] = &[
        ("num.partitions=many", &["num.partitions=many", "a whole number from 1 to"]),
        ("log.cleanup.policy=shred", &["log.cleanup.policy=shred", "compact, delete"]),
        ("num.partitions=1\n2", &[r"num.partitions=1\n2"]),
        ("listeners=SSL://localhost:0", &["SSL", "ssl.keystore.location"]),
        (
            "authorizer.class.name=StandardAuthorizer",
            &["authorizer.class.name", "org.apache.kafka.metadata.authorizer"],
        ),
        (
            "controller.quorum.voters=1@a:1,2@b:1,3@c:1",
            &["controller.quorum.voters", "no controller listener"],
        ),
    ];
    for (setting, mentions) in cases {
        let home = TempDir::new().unwrap();
        assert_mentions(&serve(&home, &[setting]).failure_line(), mentions);
        assert_eq!(fs::read_dir(&home).unwrap().count(), 0);
    }
}

#[test]
fn a_missing_settings_file_is_named() {
    let home = TempDir::new().unwrap();
    let line = Process::spawn(kasen().current_dir(&home).args(["serve", "absent.properties"])).failure_line();
    assert_mentions(&line, &["absent.properties", "check its path"]);
}

#[test]
fn a_directory_is_refused_to_another_node_id_or_cluster_id() {
    let mut node = Node::with(&[("node.id", "7"), ("cluster.id", "first")]);
    node.set("node.id", "8");
    assert_mentions(&node.restart_fails(), &["node.id", "7"]);
    node.set("node.id", "7");
    node.set("cluster.id", "second");
    assert_mentions(&node.restart_fails(), &["cluster.id", "first"]);
    node.set("cluster.id", "first");
    node.restart();
}
