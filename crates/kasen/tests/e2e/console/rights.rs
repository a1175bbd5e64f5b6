//! Where a route needs more than one ACL, and what the audit log says.

use kasen_client::{Client, Config};
use kasen_wire::access::Operation::{self, *};

use super::*;
use crate::security::audit::AuditFile;
use crate::security::{allow, log_in, node_with};

fn secured(settings: &[(&str, &str)]) -> Node {
    let node = node_with(&[crate::client::SETTINGS, settings].concat());
    for topic in ["orders", "payroll"] {
        log_in(&node.address(), "admin").create_topic(topic, 1, &[]);
    }
    node
}

fn grant(node: &Node, operation: Operation, resource: &str) {
    allow(&mut log_in(&node.address(), "admin"), "alice", operation, resource);
}

#[test]
fn a_denied_visitor_cannot_tell_what_exists() {
    let node = secured(&[]);
    for route in ["records", "records/export", "skew", "settings"] {
        let ask = |topic| {
            get(&format!("/api/v1/topics/{topic}/{route}")).by("bob").on(&node).body.replace(topic, "")
        };
        assert_eq!(ask("orders"), ask("missing"));
    }
}

#[test]
fn a_record_is_decoded_only_by_a_schema_that_the_visitor_may_read() {
    let node = secured(&[]);
    ok(post("/subjects/payroll-value/versions", json!({ "schema": SCHEMA })).by("admin").on(&node));
    log_in(&node.address(), "admin").produce("orders", 0, batch(&["\0\0\0\0\u{1}\u{2}\0"]));
    grant(&node, Read, "Topic:orders");
    let read = |query| ok(get(&format!("{RECORDS}?{query}")).by("alice").on(&node))["records"].take();
    let value = read("")[0]["value"].take();
    assert!(value["format"] == "base64" && !value.to_string().contains("payroll"), "{value}");
    assert_eq!(read("filter=item"), json!([]));
    refused(get(&format!("{ORDERS}/skew?key_field=id")).by("alice").on(&node), 403, "Schema 1 needs an ACL");
    grant(&node, Describe, "Topic:payroll");
    assert_eq!(read("filter=item")[0]["value"]["text"], r#"{"id":1,"item":""}"#);
}

#[test]
fn resending_and_resetting_need_both_their_acls_and_are_audited() {
    let audit = AuditFile::new();
    let node = secured(&[audit.setting()]);
    let letter = json!({ "value": "v", "headers": [{ "key": "kasen.error.topic", "value": "payroll" }] });
    ok(post(RECORDS, letter).by("admin").on(&node));
    let resend =
        || post(&format!("{RECORDS}/resend"), json!({ "partition": 0, "offset": 0 })).by("alice").on(&node);
    grant(&node, Read, "Topic:orders");
    refused(resend(), 403, "Write on the topic payroll");
    grant(&node, Write, "Topic:payroll");
    ok(resend());

    let reset = |topic| {
        post("/api/v1/group/reset?id=g", json!({ "topic": topic, "to": "latest" })).by("alice").on(&node)
    };
    refused(reset("orders"), 403, "Read on the group g");
    grant(&node, Read, "Group:g");
    refused(reset("payroll"), 403, "Read on the topic payroll");
    ok(reset("orders"));

    refused(delete(ORDERS).by("alice").on(&node), 403, "Delete on the topic orders");
    grant(&node, All, "Cluster:kafka-cluster");
    ok(delete(ORDERS).by("alice").on(&node));
    for (request, resource) in
        [("Produce", "Topic:payroll"), ("OffsetCommit", "Group:g"), ("DeleteTopics", "Topic:orders")]
    {
        audit.expect(
            json!({ "principal": "User:alice", "request": request, "resource": resource, "outcome": "NONE" }),
        );
    }
}

#[test]
fn the_graph_shows_only_what_the_visitor_may_describe() {
    let node = secured(&[]);
    for topic in ["orders", "payroll"] {
        ok(post("/api/v1/group/reset?id=g", json!({ "topic": topic, "to": "latest" })).by("admin").on(&node));
    }
    let source = json!({ "name": "c", "config": { "connector.class": "datagen", "kafka.topic": "orders" }, "initial_state": "PAUSED" });
    ok(post("/connectors", source).by("admin").on(&node));
    let sql = "CREATE STREAM s (a INT) WITH (KAFKA_TOPIC = 'payroll', FORMAT = 'JSON'); CREATE STREAM t AS SELECT * FROM s;";
    ok(post("/ksql", json!({ "ksql": sql })).by("admin").on(&node));
    let shown = || each(&ok(get("/api/v1/flow").by("alice").on(&node))["nodes"], "/id");
    grant(&node, Describe, "Topic:orders");
    assert_eq!(shown(), json!([]));
    grant(&node, Describe, "Group:g");
    assert_eq!(shown(), json!(["group:g", "topic:orders"]));
    grant(&node, Describe, "Cluster:kafka-cluster");
    assert_eq!(shown(), json!(["source:c", "group:g", "topic:orders"]));
}

#[tokio::test]
async fn members_in_the_consumer_protocol_are_shown_only_with_their_topics() {
    let node = secured(&[]);
    log_in(&node.address(), "admin").produce("payroll", 0, batch(&["v"]));
    let login = "org.apache.kafka.common.security.plain.PlainLoginModule required \
                 username=\"admin\" password=\"admin-secret\";";
    let properties = [
        ("bootstrap.servers", &*node.address()),
        ("security.protocol", "SASL_PLAINTEXT"),
        ("sasl.mechanism", "PLAIN"),
        ("sasl.jaas.config", login),
        ("group.id", "g"),
        ("group.protocol", "consumer"),
        ("auto.offset.reset", "earliest"),
    ]
    .map(|(key, value)| (key.to_owned(), value.to_owned()));
    let config = Config::from_properties(properties).unwrap();
    let mut consumer = Consumer::new(&Client::new(config.client).unwrap(), config.consumer).unwrap();
    consumer.subscribe(["payroll"]).unwrap();
    first_record(&mut consumer).await;

    let members = || get("/api/v1/group/members?id=g").by("alice").on(&node);
    grant(&node, Describe, "Group:g");
    refused(members(), 403, "every topic that the group reads");
    grant(&node, Describe, "Topic:payroll");
    assert_eq!(ok(members())["members"][0]["partitions"][0]["topic"], "payroll");
}
