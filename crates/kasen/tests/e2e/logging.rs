//! What a node writes to standard error.

use serde_json::Value;

use crate::harness::*;

#[test]
fn text_lines_have_a_time_a_level_and_fields_but_no_colour_in_a_file() {
    let node = Node::start();
    let logs = node.logs();
    let ready = logs.lines().find(|line| line.contains(" ready ")).unwrap();
    assert_mentions(ready, &["Z  INFO ", "cluster_id=", "data_dir=", &node.address()]);
    assert!(!logs.contains('\x1b'));
}

#[test]
fn json_lines_each_hold_one_event() {
    let mut node =
        Node::with(&[("logging.format", "json"), ("logging.level", "debug"), ("no.such.key", "1")]);
    node.connect().create_topic("events", 1, &[]);
    node.stop();
    let events: Vec<Value> =
        node.logs().lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(events.iter().all(|event| event["timestamp"].is_string() && event["level"].is_string()));
    let ready = events.iter().find(|event| event["message"] == "ready").unwrap();
    assert_eq!(ready["kafka"], node.address());
}

#[test]
fn a_healthy_node_logs_nothing_at_the_level_of_warnings() {
    let mut node = Node::with(&[("logging.level", "WARN")]);
    for _ in 0..2 {
        node.restart();
    }
    node.connect().create_topic("events", 1, &[]);
    node.connect().produce("events", 0, batch(&["a"]));
    node.stop();
    assert_eq!(node.logs(), "");
}
