//! The HTTP listeners of a node. The server's limits are tested in its own crate.

use std::net::TcpListener;

use tempfile::TempDir;

use crate::harness::*;

#[test]
fn a_node_is_live_becomes_ready_and_has_metrics() {
    let node = Node::start();
    assert_eq!(node.http_get("/live").0, 200);
    eventually("the node is ready", || node.http_get("/ready").0 == 200);
    let (status, metrics) = node.http_get("/metrics");
    assert_eq!(status, 200);
    assert_mentions(&metrics, &["\nkafka_brokers 1", "# EOF"]);
    assert_eq!(node.http_get("/nowhere").0, 404);
}

#[test]
fn every_listener_serves_the_routes() {
    let ports = [reserve_port(), reserve_port()];
    let urls = ports.each_ref().map(|port| format!("http://127.0.0.1:{}", port.number));
    let _node = Node::with(&[("http.listeners", &urls.join(","))]);
    for url in urls {
        assert_eq!(http_get(&url, "/live").0, 200);
    }
}

#[test]
fn an_empty_list_turns_http_off() {
    let node = Node::with(&[("http.listeners", "")]);
    assert_eq!(node.http_url(), None);
    node.connect().create_topic("events", 1, &[]);
}

#[test]
fn a_free_port_stands_in_when_the_default_is_taken() {
    // Should this fail, another program has the port, and may let go of it at any moment.
    let taken = TcpListener::bind("127.0.0.1:8080");
    let home = TempDir::new().unwrap();
    let arguments = ["serve", "--json", "--override", "listeners=PLAINTEXT://127.0.0.1:0"];
    let mut node = Process::spawn(kasen().current_dir(&home).args(arguments));
    let ready: serde_json::Value = serde_json::from_str(&node.ready_line()).unwrap();
    let url = ready["http_url"].as_str().unwrap();
    assert!(url.starts_with("http://localhost:"), "{url}");
    assert!(taken.is_err() || !url.ends_with(":8080"), "{url}");
    assert_eq!(http_get(url, "/live"), (200, "live\n".to_owned()));
}
