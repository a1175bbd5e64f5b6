//! The ACL that each route needs. A route without a row here fails the test.

use std::collections::BTreeSet;

use kasen_wire::access::Operation;
use serde_json::json;

use super::{TOPICS, create, topic_names, who_am_i};
use crate::harness::web::{Call, delete, get, post, put};
use crate::harness::*;
use crate::security::audit::AuditFile;
use crate::security::{allow, log_in, node_with};

const EXAMPLES: [(&str, &str); 11] = [
    ("{*path}", "topics"),
    ("{topic}", "orders"),
    ("{mirror}", "dr"),
    ("{connector}", "c"),
    ("{task}", "0"),
    ("{plugin}", "datagen"),
    ("{node}", "7"),
    ("{subject}", "sales-value"),
    ("{version}", "1"),
    ("{id}", "1"),
    ("{entity}/{name}/{action}", "stream/S/create"),
];
const DECOMMISSION: &str = "/api/v1/nodes/7/decommission";

#[test]
fn every_route_meets_an_anonymous_a_denied_and_an_allowed_caller() {
    // The ACL that a route needs, and the status for each of the three callers.
    let [describe, alter] =
        [Operation::Describe, Operation::Alter].map(|it| Some((it, "Cluster:kafka-cluster")));
    let sales = |operation| Some((operation, "Topic:sales"));
    let settings = |operation| Some((operation, "Cluster:kafka-cluster"));
    let (schema, sees) = (json!({ "schema": "\"int\"" }), sales(Operation::Describe));
    let (level, mode) = (json!({ "compatibility": "FULL" }), json!({ "mode": "READWRITE" }));
    let (clicks, query) =
        (|operation| Some((operation, "Topic:clicks")), json!({ "sql": "SELECT * FROM s;" }));
    let hook = json!({ "connector.class": "http-webhook", "kafka.topic": "posted" });
    let patch = |path| Call { method: "PATCH", ..post(path, json!({ "offsets": [] })) };
    let (reads, changes) = (settings(Operation::DescribeConfigs), settings(Operation::AlterConfigs));
    let (orders, group) =
        (|operation| Some((operation, "Topic:orders")), |operation| Some((operation, "Group:g")));
    let letter = json!({ "partition": 0, "offset": 0, "to": "orders" });
    let reset = json!({ "topic": "orders", "to": "latest" });
    let rule = json!({
        "principal": "User:dora", "permission": "Allow", "operation": "Read", "resource_type": "Group", "resource_name": "x",
    });
    let rows = [
        (get("/live"), None, [200, 200, 200]),
        (get("/ready"), None, [200, 200, 200]),
        (get("/metrics"), describe, [401, 403, 200]),
        (get("/api/v1/openapi.json"), None, [401, 200, 200]),
        (who_am_i(), None, [401, 200, 200]),
        (get(TOPICS), None, [401, 200, 200]),
        (create("orders"), Some((Operation::Create, "Topic:orders")), [401, 403, 201]),
        (get("/api/v1/bucket/topics"), describe, [401, 403, 200]),
        (get("/api/v1/balance"), describe, [401, 403, 200]),
        (get("/api/v1/balance/progress"), describe, [401, 403, 200]),
        (get(DECOMMISSION), describe, [401, 403, 404]),
        (post("/api/v1/balance", json!({})), alter, [401, 403, 202]),
        (post("/api/v1/balance/unpin", json!({ "all": true })), alter, [401, 403, 200]),
        (post(DECOMMISSION, json!({})), alter, [401, 403, 404]),
        (delete(DECOMMISSION), alter, [401, 403, 404]),
        (
            post("/api/v1/bucket/restore", json!({ "topic": "lost", "name": "orders" })),
            alter,
            [401, 403, 409],
        ),
        (get("/api/v1/overview"), describe, [401, 403, 200]),
        (get("/api/v1/nodes"), describe, [401, 403, 200]),
        (get("/api/v1/findings"), None, [401, 200, 200]),
        (get("/api/v1/groups"), None, [401, 200, 200]),
        (get("/api/v1/group"), None, [401, 400, 400]),
        (get("/api/v1/topics/orders"), Some((Operation::Describe, "Topic:orders")), [401, 403, 200]),
        (post("/api/v1/session", json!({})), None, [400, 400, 400]),
        (delete("/api/v1/session"), None, [200, 200, 200]),
        (get("/api/v1/mirrors"), describe, [401, 403, 200]),
        (get("/api/v1/mirrors/dr"), describe, [401, 403, 404]),
        (
            post("/api/v1/mirrors", json!({ "name": "dr", "source": "", "topics": "(" })),
            alter,
            [401, 403, 400],
        ),
        (post("/api/v1/mirrors/dr", json!({})), alter, [401, 403, 404]),
        (post("/api/v1/mirrors/dr/promote", json!({})), alter, [401, 403, 404]),
        (post("/api/v1/mirrors/dr/truncate", json!([])), alter, [401, 403, 404]),
        (delete("/api/v1/mirrors/dr"), alter, [401, 403, 404]),
        (get("/subjects"), None, [401, 200, 200]),
        (get("/schemas"), None, [401, 200, 200]),
        (get("/schemas/types"), None, [401, 200, 200]),
        (get("/schemas/ids/1"), sees, [401, 403, 200]),
        (get("/schemas/ids/1/schema"), sees, [401, 403, 200]),
        (get("/schemas/ids/1/subjects"), sees, [401, 403, 200]),
        (get("/schemas/ids/1/versions"), sees, [401, 403, 200]),
        (get("/subjects/sales-value/metadata"), sees, [401, 403, 200]),
        (get("/subjects/sales-value/versions"), sees, [401, 403, 200]),
        (get("/subjects/sales-value/versions/1"), sees, [401, 403, 200]),
        (get("/subjects/sales-value/versions/1/schema"), sees, [401, 403, 200]),
        (get("/subjects/sales-value/versions/1/referencedby"), sees, [401, 403, 200]),
        (post("/subjects/sales-value", schema.clone()), sees, [401, 403, 200]),
        (post("/compatibility/subjects/sales-value/versions", schema.clone()), sees, [401, 403, 200]),
        (post("/compatibility/subjects/sales-value/versions/1", schema.clone()), sees, [401, 403, 200]),
        (
            post("/subjects/sales-value/versions", json!({ "schema": "\"long\"" })),
            sales(Operation::Write),
            [401, 403, 200],
        ),
        (get("/config"), settings(Operation::DescribeConfigs), [401, 403, 200]),
        (get("/mode"), settings(Operation::DescribeConfigs), [401, 403, 200]),
        (put("/config", level.clone()), settings(Operation::AlterConfigs), [401, 403, 200]),
        (put("/mode", mode.clone()), settings(Operation::AlterConfigs), [401, 403, 200]),
        (delete("/config"), settings(Operation::AlterConfigs), [401, 403, 200]),
        (delete("/mode"), settings(Operation::AlterConfigs), [401, 403, 200]),
        (get("/config/sales-value"), sales(Operation::DescribeConfigs), [401, 403, 404]),
        (get("/mode/sales-value"), sales(Operation::DescribeConfigs), [401, 403, 404]),
        (put("/config/sales-value", level), sales(Operation::AlterConfigs), [401, 403, 200]),
        (put("/mode/sales-value", mode), sales(Operation::AlterConfigs), [401, 403, 200]),
        (delete("/config/sales-value"), sales(Operation::AlterConfigs), [401, 403, 200]),
        (delete("/mode/sales-value"), sales(Operation::AlterConfigs), [401, 403, 200]),
        (delete("/subjects/sales-value/versions/1"), sales(Operation::Delete), [401, 403, 200]),
        (delete("/subjects/sales-value"), sales(Operation::Delete), [401, 403, 200]),
        (get("/info"), None, [401, 200, 200]),
        (get("/healthcheck"), None, [401, 200, 200]),
        (get("/status"), None, [401, 200, 200]),
        (post("/close-query", json!({ "queryId": "none" })), None, [401, 400, 400]),
        (post("/query", query.clone()), clicks(Operation::Read), [401, 403, 200]),
        (post("/query-stream", query), clicks(Operation::Read), [401, 403, 200]),
        (get("/status/stream/S/create"), None, [401, 404, 200]),
        (
            post("/ksql", json!({ "ksql": "INSERT INTO s VALUES (1);" })),
            clicks(Operation::Write),
            [401, 403, 200],
        ),
        (post("/inserts-stream", json!({ "target": "s" })), clicks(Operation::Write), [401, 403, 200]),
        (get("/"), None, [401, 200, 200]),
        (get("/health"), None, [401, 200, 200]),
        (get("/connectors"), describe, [401, 403, 200]),
        (get("/connectors/"), describe, [401, 403, 200]),
        (get("/connector-plugins"), describe, [401, 403, 200]),
        (get("/connector-plugins/datagen/config"), describe, [401, 403, 200]),
        (get("/connectors/c/status"), describe, [401, 403, 200]),
        (get("/connectors/c/tasks/0/status"), describe, [401, 403, 200]),
        (get("/connectors/c/topics"), describe, [401, 403, 200]),
        (get("/connectors/c/offsets"), describe, [401, 403, 200]),
        (get("/connectors/c"), reads, [401, 403, 200]),
        (get("/connectors/c/config"), reads, [401, 403, 200]),
        (get("/connectors/c/tasks"), reads, [401, 403, 200]),
        (post("/connectors/c/webhook", json!(1)), Some((Operation::Write, "Topic:posted")), [401, 403, 503]),
        (post("/connectors", json!({})), changes, [401, 403, 400]),
        (post("/connectors/", json!({})), changes, [401, 403, 400]),
        (put("/connector-plugins/datagen/config/validate", json!({})), changes, [401, 403, 200]),
        (put("/connectors/c/config", hook.clone()), changes, [401, 403, 200]),
        (patch("/connectors/c/config"), changes, [401, 403, 400]),
        (put("/connectors/c/resume", json!({})), changes, [401, 403, 202]),
        (post("/connectors/c/restart", json!({})), changes, [401, 403, 204]),
        (post("/connectors/c/tasks/0/restart", json!({})), changes, [401, 403, 204]),
        (put("/connectors/c/pause", json!({})), changes, [401, 403, 202]),
        (put("/connectors/c/stop", json!({})), changes, [401, 403, 204]),
        (put("/connectors/c/topics/reset", json!({})), changes, [401, 403, 202]),
        (patch("/connectors/c/offsets"), changes, [401, 403, 200]),
        (delete("/connectors/c/offsets"), changes, [401, 403, 200]),
        (delete("/connectors/c"), changes, [401, 403, 204]),
        (get("/ui"), None, [200, 200, 200]),
        (get("/ui/"), None, [200, 200, 200]),
        (get("/ui/topics"), None, [200, 200, 200]),
        (get("/api/v1/flow"), None, [401, 200, 200]),
        (get("/api/v1/users"), describe, [401, 403, 200]),
        (post("/api/v1/users", json!({ "name": "dora", "password": "x" })), alter, [401, 403, 200]),
        (delete("/api/v1/users?name=dora"), alter, [401, 403, 200]),
        (get("/api/v1/acls"), describe, [401, 403, 200]),
        (post("/api/v1/acls", rule.clone()), alter, [401, 403, 200]),
        (post("/api/v1/acls/delete", rule), alter, [401, 403, 200]),
        (get("/api/v1/topics/orders/settings"), orders(Operation::DescribeConfigs), [401, 403, 200]),
        (post("/api/v1/topics/orders/settings", json!({})), orders(Operation::AlterConfigs), [401, 403, 200]),
        (
            post("/api/v1/topics/orders/partitions", json!({ "count": 2 })),
            orders(Operation::Alter),
            [401, 403, 200],
        ),
        (
            post("/api/v1/topics/orders/records", json!({ "partition": 0 })),
            orders(Operation::Write),
            [401, 403, 200],
        ),
        (get("/api/v1/topics/orders/records"), orders(Operation::Read), [401, 403, 200]),
        (get("/api/v1/topics/orders/records/export"), orders(Operation::Read), [401, 403, 200]),
        (get("/api/v1/topics/orders/skew"), orders(Operation::Read), [401, 403, 200]),
        (post("/api/v1/topics/orders/records/resend", letter), orders(Operation::Read), [401, 403, 200]),
        (get("/api/v1/group/members?id=g"), group(Operation::Describe), [401, 403, 404]),
        (post("/api/v1/group/reset?id=g", reset), group(Operation::Read), [401, 403, 200]),
        (delete("/api/v1/group?id=g"), group(Operation::Delete), [401, 403, 200]),
        (delete("/api/v1/topics/orders"), orders(Operation::Delete), [401, 403, 200]),
        (create("orders"), None, [401, 403, 201]),
    ];
    let (bucket, audit) = (tempfile::tempdir().unwrap(), AuditFile::new());
    let node =
        node_with(&[("remote.storage.url", &format!("file://{}", bucket.path().display())), audit.setting()]);
    eventually("the node is ready", || node.http_get("/ready").0 == 200);

    assert_eq!(post("/subjects/sales-value/versions", schema).by("admin").on(&node).status, 200);
    let stream = "CREATE STREAM s (a INT) WITH (KAFKA_TOPIC = 'clicks', FORMAT = 'JSON', PARTITIONS = 1);";
    assert_eq!(post("/ksql", json!({ "ksql": stream })).by("admin").on(&node).status, 200);
    let paused = json!({ "name": "c", "config": hook, "initial_state": "PAUSED" });
    assert_eq!(post("/connectors", paused).by("admin").on(&node).status, 201);
    let document = get("/api/v1/openapi.json").by("admin").on(&node).json();
    let served = document["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods.as_object().unwrap().keys().map(move |method| {
            (
                method.to_uppercase(),
                EXAMPLES.iter().fold(path.clone(), |path, (name, value)| path.replace(name, value)),
            )
        })
    });
    let listed = rows
        .iter()
        .map(|(call, ..)| (call.method.to_owned(), call.path.split('?').next().unwrap().to_owned()));
    assert_eq!(BTreeSet::from_iter(served), BTreeSet::from_iter(listed), "each route needs a row");

    let mut granted = Vec::new();
    for (call, needs, expected) in &rows {
        if let Some(acl @ (operation, resource)) = needs.filter(|acl| !granted.contains(acl)) {
            // No ACL that she has so far will do for any of the routes that need this one.
            for (call, ..) in rows.iter().filter(|row| row.1 == Some(acl)) {
                assert_eq!(call.clone().by("alice").on(&node).status, 403, "{} {}", call.method, call.path);
            }
            allow(&mut log_in(&node.address(), "admin"), "alice", operation, resource);
            granted.push(acl);
        }
        let statuses =
            [call.clone(), call.clone().by("bob"), call.clone().by("alice")].map(|it| it.on(&node).status);
        assert_eq!(statuses, *expected, "{} {}", call.method, call.path);
    }
    assert_eq!(post("/api/v1/bucket/restore", json!({ "topic": "lost" })).by("alice").on(&node).status, 403);
    for (request, resource, outcome) in [
        ("Balance", "Cluster:kafka-cluster", "NONE"),
        ("Unpin", "Topic:*", "NONE"),
        ("Decommission", "Broker:7", "BROKER_ID_NOT_REGISTERED"),
        ("CancelDecommission", "Broker:7", "BROKER_ID_NOT_REGISTERED"),
        ("RestoreTopic", "Topic:orders", "TOPIC_ALREADY_EXISTS"),
        ("CreateMirror", "Mirror:dr", "INVALID_REGULAR_EXPRESSION"),
        ("AlterMirror", "Mirror:dr", "RESOURCE_NOT_FOUND"),
        ("PromoteMirror", "Mirror:dr", "RESOURCE_NOT_FOUND"),
        ("TruncateMirror", "Mirror:dr", "RESOURCE_NOT_FOUND"),
        ("DeleteMirror", "Mirror:dr", "RESOURCE_NOT_FOUND"),
        ("RegisterSchema", "Subject:sales-value", "NONE"),
        ("AlterSchemaConfig", "Registry", "NONE"),
        ("DeleteSubject", "Subject:sales-value", "NONE"),
    ] {
        audit.expect(json!({ "principal": "User:alice", "request": request, "resource": resource, "outcome": outcome }));
    }
    // The list refuses nobody, but shows a denied caller nothing.
    allow(&mut log_in(&node.address(), "admin"), "alice", Operation::Describe, "Topic:orders");
    assert_eq!(["bob", "alice"].map(|user| topic_names(get(TOPICS).by(user), &node).len()), [0, 2]);
}
