//! Schemas, a connector with its position, and queries with their state.

use kasen_client::Admin;
use kasen_wire::{Offset, TopicPartition};
use serde_json::{Value, json};

use super::TIME;
use crate::connect::{append, configure, file, texts};
use crate::harness::web::{delete, get, put};
use crate::harness::*;
use crate::registry::{ok, record, register};
use crate::sql::{ORDERS, TOTALS, await_rows, run, send, with_client};

const DAILY: &str = "CREATE TABLE daily AS SELECT id, COLLECT_LIST(amount) AS amounts FROM orders
    WINDOW TUMBLING (SIZE 1 DAY) GROUP BY id;";

/// Subjects and schemas, in the order of their ids.
fn schemas() -> [(&'static str, Value); 4] {
    let protobuf = "syntax = \"proto3\"; message Click { string page = 1; }";
    [
        ("avro", record(&["a"])),
        ("avro", record(&["a", "b?"])),
        ("protobuf", json!({ "schemaType": "PROTOBUF", "schema": protobuf })),
        ("deleted", json!({ "schemaType": "JSON", "schema": r#"{"type":"string"}"# })),
    ]
}

fn order(node: &Node, orders: &[(&str, i32)]) {
    let record = |&(id, amount): &(&str, i32)| (id.into(), json!({ "amount": amount }).to_string(), TIME);
    send(&node.address(), "orders", orders.iter().map(record));
}

fn await_first_results(node: &Node) {
    await_rows(node, "SELECT * FROM totals;", json!([["a", 3], ["b", 10]]));
    await_rows(node, "SELECT id, amounts FROM daily;", json!([["a", [1, 2]], ["b", [10]]]));
}

fn copy_lines(node: &Node, added: &str, expected: &[&str]) {
    append(&file(node, "lines.txt"), added);
    retry("the lines are copied", || {
        let found = texts(node, "lines");
        if found == expected { Ok(()) } else { Err(format!("{found:?}")) }
    });
}

pub fn write(node: &Node) {
    for (subject, schema) in schemas() {
        register(node, subject, schema);
    }
    ok(node, put("/config/avro", json!({ "compatibility": "FULL" })));
    ok(node, delete("/subjects/deleted"));

    let source = json!({ "connector.class": "FileStreamSource", "file": "lines.txt", "topic": "lines" });
    configure(node, "follower", source);
    copy_lines(node, "one\ntwo\n", &["one", "two"]);

    run(node, &[ORDERS, TOTALS, DAILY].concat());
    order(node, &[("a", 1), ("b", 10), ("a", 2)]);
    await_first_results(node);
}

/// So that only the queries' state can give their results.
pub fn delete_input(node: &Node) {
    for index in [0, 1] {
        let end = Offset(node.connect().list_offset("orders", index, -1));
        with_client(&node.address(), async |client| {
            Admin::new(client).delete_records(&TopicPartition::new("orders", index), end).await.unwrap()
        });
    }
}

pub fn check(node: &Node) {
    assert_eq!(ok(node, get("/subjects")), json!(["avro", "protobuf"]));
    assert_eq!(ok(node, get("/subjects/avro/versions")), json!([1, 2]));
    assert_eq!(ok(node, get("/config/avro"))["compatibilityLevel"], "FULL");
    assert_eq!(schemas().map(|(subject, schema)| register(node, subject, schema)), [1, 2, 3, 4]);
    assert_eq!(register(node, "avro", record(&["a", "b?", "c?"])), 5);

    copy_lines(node, "three\n", &["one", "two", "three"]);
    assert_eq!(ok(node, get("/connectors/follower/config"))["file"], "lines.txt");

    await_first_results(node);
    order(node, &[("a", 4)]);
    await_rows(node, "SELECT * FROM totals;", json!([["a", 7], ["b", 10]]));
    await_rows(node, "SELECT id, amounts FROM daily;", json!([["a", [1, 2, 4]], ["b", [10]]]));
}
