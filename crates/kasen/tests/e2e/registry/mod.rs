//! The schema registry, and the validation of records.

mod access;
mod cluster;
mod evolution;
mod layout;
mod subjects;
mod validation;

use serde_json::{Value, json};

use crate::harness::web::{Call, delete, get, post, put};
use crate::harness::*;

/// An Avro record with these fields, of which those that end in `?` have a default.
pub fn record(fields: &[&str]) -> Value {
    let field = |name: &&str| match name.strip_suffix('?') {
        Some(name) => json!({ "name": name, "type": "int", "default": 0 }),
        None => json!({ "name": name, "type": "int" }),
    };
    let schema =
        json!({ "type": "record", "name": "Order", "fields": Vec::from_iter(fields.iter().map(field)) });
    json!({ "schema": schema.to_string() })
}

fn of_type(kind: &str, schema: &str) -> Value {
    json!({ "schemaType": kind, "schema": schema })
}

fn with(mut request: Value, key: &str, value: impl Into<Value>) -> Value {
    request[key] = value.into();
    request
}

#[track_caller]
pub fn ok(node: &Node, call: Call) -> Value {
    let answer = call.on(node);
    assert_eq!(answer.status, 200, "{} {}: {}", call.method, call.path, answer.body);
    answer.json()
}

/// Returns the message.
#[track_caller]
fn refused(node: &Node, call: Call, code: u16) -> String {
    let answer = call.on(node);
    let status = if code < 1000 { code } else { code / 100 };
    assert_eq!(
        (answer.status, &answer.json()["error_code"]),
        (status, &json!(code)),
        "{}: {}",
        call.path,
        answer.body
    );
    answer.json()["message"].as_str().unwrap().to_owned()
}

/// Returns the id.
#[track_caller]
pub fn register(node: &Node, subject: &str, request: Value) -> i64 {
    ok(node, post(&format!("/subjects/{subject}/versions"), request))["id"].as_i64().unwrap()
}

fn set_level(node: &Node, subject: &str, level: &str) {
    ok(node, put(&format!("/config/{subject}"), json!({ "compatibility": level })));
}

#[test]
fn it_costs_no_topic_and_no_thread_until_it_is_used() {
    let node = Node::start();
    node.connect().create_topic("orders", 1, &[]);
    node.connect().produce("orders", 0, batch(&["plain"]));
    if cfg!(target_os = "linux") {
        let threads = std::fs::read_dir(format!("/proc/{}/task", node.pid())).unwrap();
        let mut names =
            threads.filter_map(|thread| std::fs::read_to_string(thread.unwrap().path().join("comm")).ok());
        assert!(!names.any(|name| name.contains("registry")));
    }
    assert_eq!(ok(&node, get("/subjects")), json!([]));
    refused(&node, get("/schemas/ids/1"), 40403);
    refused(&node, post("/subjects/a/versions", json!({ "schema": "?" })), 42201);
    assert_eq!(ok(&node, get("/api/v1/topics"))["topics"].as_array().unwrap().len(), 1);
}

#[test]
fn a_node_without_the_service_has_none_of_its_routes() {
    assert_eq!(get("/subjects").on(&Node::with(&[("services", "")])).status, 404);
}
