//! A mirror and its copy. It is promoted, since one that still copied would call a port of the past.

use bytes::Bytes;
use serde_json::{Value, json};

use super::TIME;
use crate::harness::*;

fn run(node: &Node, arguments: &str) -> Value {
    let target = ["--json", "--url", node.http_url().unwrap(), "-b", &node.address()];
    let output = kasen().arg("mirror").args(arguments.split(' ')).args(target).output().unwrap();
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn first_batch(value: &str) -> Bytes {
    TestBatch::of([TestRecord::new(value).at(TIME)]).producer(1 << 41, 0, 0).build()
}

pub fn write(node: &Node) {
    let source = Node::start();
    source.connect().create_topic("copy", 1, &[("retention.ms", "-1")]);
    source.connect().produce("copy", 0, first_batch("there"));
    let options = "--topics copy --throttle 900000 --interval-ms 100 --no-schemas --no-acls";
    run(node, &format!("create dr --source {} {options}", source.address()));
    run(node, "promote dr --quiet-ms 0");
}

pub fn check(node: &Node) {
    let status = run(node, "describe dr");
    assert_eq!(
        json!([status["state"], status["topics"], status["throttle"], status["partitions"][0]["topic"]]),
        json!(["promoted", "copy", 900_000, "copy"])
    );
    // A producer with the id of one of the source's is not taken for that one.
    assert_eq!(node.connect().produce("copy", 0, first_batch("here")), 1);
    assert_eq!(values(&node.connect().fetch_all("copy", 0)), ["there", "here"]);
}
