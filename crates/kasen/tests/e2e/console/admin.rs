//! Topics' settings, groups, users and ACLs.

use kasen_client::{Client, ClientConfig, ConsumerConfig};

use super::*;
use crate::security::audit::AuditFile;
use crate::security::node_with;

#[test]
fn a_topic_is_changed_grown_and_deleted() {
    let node = shop(1);
    let (settings, partitions) = (format!("{ORDERS}/settings"), format!("{ORDERS}/partitions"));
    let own = || {
        let all = ok(get(&settings).on(&node))["settings"].take();
        Value::from_iter(all.as_array().unwrap().iter().filter(|it| it["is_own"] == true).cloned())
    };
    ok(post(&settings, json!({ "retention.ms": 5000, "cleanup.policy": "compact" })).on(&node));
    ok(post(&settings, json!({ "cleanup.policy": null })).on(&node));
    assert_eq!(own(), json!([{ "key": "retention.ms", "value": "5000", "source": "topic", "is_own": true }]));
    refused(post(&settings, json!({ "retention.ms": "soon" })).on(&node), 400, "retention.ms");
    refused(post(&settings, json!({ "retention.ms": [] })).on(&node), 400, "retention.ms takes");
    refused(post(&settings, json!({ "retention.ms": "1".repeat(40_000) })).on(&node), 400, "32767");

    ok(post(&partitions, json!({ "count": 3 })).on(&node));
    assert_eq!(ok(post(RECORDS, json!({ "partition": 2 })).on(&node))["partition"], 2);
    refused(post(&partitions, json!({ "count": 2 })).on(&node), 400, "3");
    ok(delete(ORDERS).on(&node));
    refused(delete(ORDERS).on(&node), 404, "not exist");
    refused(get(&settings).on(&node), 404, "orders");
}

#[tokio::test]
async fn a_group_is_moved_and_deleted_only_without_members() {
    let node = shop(2);
    let records = (0..5).map(|n| TestRecord::new("r").at(1000 + n));
    node.connect().produce("orders", 0, TestBatch::of(records).build());
    let reset = |mut body: Value| {
        body["topic"] = "orders".into();
        post("/api/v1/group/reset?id=a%2Fb", body).on(&node)
    };
    let moved = |body| ok(reset(body))["offsets"].take();
    assert_eq!(each(&moved(json!({ "to": "latest" })), "/to"), json!([5, 0]));
    assert_eq!(each(&moved(json!({ "to": "earliest", "dry_run": true })), "/to"), json!([0, 0]));
    let expected = json!([{ "topic": "orders", "partition": 0, "from": 5, "to": 2 }]);
    assert_eq!(moved(json!({ "to": "time", "value": 1002, "partitions": [0] })), expected);
    assert_eq!(each(&moved(json!({ "to": "offset", "value": 3 })), "/from"), json!([2, 0]));
    refused(reset(json!({ "to": "offset" })), 400, "value");
    refused(reset(json!({ "to": "middle" })), 400, "earliest");
    refused(reset(json!({ "to": "latest", "partitions": [2] })), 404, "no partition 2");

    let mut config = ConsumerConfig::default();
    config.group_id = Some("a/b".into());
    let mut consumer =
        Consumer::new(&Client::new(ClientConfig::new(&node.address())).unwrap(), config).unwrap();
    consumer.subscribe(["orders"]).unwrap();
    assert_eq!(first_record(&mut consumer).await.offset.0, 3);
    let members = ok(get("/api/v1/group/members?id=a%2Fb").on(&node))["members"].take();
    assert_eq!(each(&members[0]["partitions"], "/partition"), json!([0, 1]));
    refused(reset(json!({ "to": "latest" })), 409, "has members");
    refused(delete("/api/v1/group?id=a%2Fb").on(&node), 409, "has members");
    consumer.close().await.unwrap();
    ok(delete("/api/v1/group?id=a%2Fb").on(&node));
    refused(get("/api/v1/group/members?id=a%2Fb").on(&node), 404, "does not exist");
    refused(delete("/api/v1/group").on(&node), 400, "?id=");
}

#[test]
fn a_new_password_ends_the_old_one_by_every_mechanism() {
    let audit = AuditFile::new();
    let node =
        node_with(&[("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512"), audit.setting()]);
    let set = |body| post("/api/v1/users", body).by("admin").on(&node);
    let logs_in = |password| get("/api/v1/whoami").password("dora", password).on(&node).status == 200;
    ok(set(json!({ "name": "dora", "password": "first" })));
    assert!(logs_in("first"));
    ok(set(json!({ "name": "dora", "password": "second", "mechanism": "SCRAM-SHA-256" })));
    assert_eq!(["first", "second"].map(logs_in), [false, true]);
    let users = ok(get("/api/v1/users").by("admin").on(&node));
    assert_eq!(users["users"], json!([{ "name": "dora", "mechanisms": ["SCRAM-SHA-256"] }]));
    audit
        .expect(json!({ "principal": "User:admin", "resource": "User:dora", "detail": "set SCRAM-SHA-256" }));

    refused(set(json!({ "name": "dora", "password": "" })), 400, "empty");
    refused(set(json!({ "name": "User:dora", "password": "x" })), 400, "without User:");
    refused(set(json!({ "name": "dora", "password": "x", "mechanism": "PLAIN" })), 400, "SCRAM-SHA-512");
    ok(delete("/api/v1/users?name=dora").by("admin").on(&node));
    assert!(!logs_in("second"));
    refused(delete("/api/v1/users?name=dora").by("admin").on(&node), 404, "no user dora");
}

#[test]
fn acls_are_listed_created_and_deleted() {
    assert_eq!(ok(get("/api/v1/acls").on(&Node::start())), json!({ "is_enforced": false, "acls": [] }));
    let node = node_with(&[]);
    let mut acl = json!({
        "principal": "User:bob", "host": "*", "permission": "Allow", "operation": "DescribeConfigs",
        "resource_type": "Topic", "resource_name": "ord", "pattern": "Prefixed",
    });
    let status = || get(&format!("{ORDERS}/settings")).by("bob").on(&node).status;
    ok(post("/api/v1/acls", acl.clone()).by("admin").on(&node));
    assert_eq!(ok(get("/api/v1/acls").by("admin").on(&node)), json!({ "is_enforced": true, "acls": [acl] }));
    assert_eq!(status(), 404);
    acl["operation"] = "DESCRIBE_CONFIGS".into();
    ok(post("/api/v1/acls/delete", acl.clone()).by("admin").on(&node));
    assert_eq!(status(), 403);
    refused(post("/api/v1/acls/delete", acl.clone()).by("admin").on(&node), 404, "no such ACL");
    acl["operation"] = "Any".into();
    refused(post("/api/v1/acls/delete", acl).by("admin").on(&node), 400, "operation must be one of");
}

#[test]
fn the_clusters_own_topics_and_its_pipelines_groups_are_left_alone() {
    let node = shop(1);
    let config = json!({ "connector.class": "file-sink", "topics": "orders", "file": "out" });
    ok(post("/connectors", json!({ "name": "report", "config": config })).on(&node));
    refused(
        post("/api/v1/topics/_kasen-connect/records", json!({ "value": "v" })).on(&node),
        400,
        "internal",
    );
    refused(web::delete("/api/v1/topics/_kasen-connect").on(&node), 400, "internal");
    let reset = |id| {
        post(&format!("/api/v1/group/reset?id={id}"), json!({ "topic": "orders", "to": "latest" })).on(&node)
    };
    for (id, owner) in [("connect-report", "a sink"), ("_kasen-sql-query-Q", "a query")] {
        refused(reset(id), 409, owner);
        refused(web::delete(&format!("/api/v1/group?id={id}")).on(&node), 409, owner);
    }
    ok(reset("connect-elsewhere"));
}
