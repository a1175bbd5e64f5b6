//! Work that comes by HTTP meets the same ACLs, quotas and checks as a Kafka request.

use kasen_wire::access::Operation;
use kasen_wire::messages::*;
use serde_json::{Value, json};

use super::{TOPICS, create, topic_names, who_am_i};
use crate::harness::web::{Call, get};
use crate::harness::*;
use crate::security::audit::AuditFile;
use crate::security::{AUTHORIZER, allow, log_in, node_with, sasl_settings};

#[test]
fn work_runs_with_its_callers_rights_on_whichever_node_does_it() {
    let audit = AuditFile::new();
    let builder = Cluster::builder().controllers(&[1]).brokers(&[2]).set_all(&sasl_settings());
    let mut cluster = builder.set_on(2, audit.setting().0, audit.setting().1).build();
    cluster.restart_all(&[1, 2]);
    let node = &cluster[2];
    allow(&mut log_in(&node.address(), "admin"), "alice", Operation::Create, "Topic:orders");
    allow(&mut log_in(&node.address(), "admin"), "alice", Operation::Read, "Topic:orders");

    assert_eq!(create("payroll").by("alice").on(node).status, 403);
    assert_eq!(create("orders").by("alice").on(node).status, 201);
    assert_eq!(create("orders").by("alice").on(node).status, 409);
    assert_eq!(create("secrets").by("admin").on(node).status, 201);
    assert_eq!(topic_names(get(TOPICS).by("admin"), node), ["orders", "secrets"]);
    assert_eq!(topic_names(get(TOPICS).by("alice"), node), ["orders"]);
    assert_eq!(topic_names(get(TOPICS).by("bob"), node), [""; 0]);
    audit.expect(json!({
        "event": "change", "listener": "HTTP", "principal": "User:alice", "resource": "Topic:orders", "outcome": "NONE",
    }));
    audit.expect(
        json!({ "event": "login", "listener": "HTTP", "principal": "User:bob", "mechanism": "Basic" }),
    );

    assert_eq!(get("/metrics").on(&cluster[1]).status, 401);
    assert_eq!(get("/metrics").by("admin").on(&cluster[1]).status, 200);
}

#[test]
fn work_counts_against_its_callers_quota() {
    use alter_client_quotas_request::{EntityData, EntryData, OpData};
    let node = node_with(&[(AUTHORIZER.0, "")]);
    let quota = EntryData {
        entity: vec![EntityData { entity_type: "user".into(), entity_name: Some("alice".into()) }],
        ops: vec![OpData { key: "controller_mutation_rate".into(), value: 0.001, remove: false }],
    };
    log_in(&node.address(), "admin")
        .call(1, &AlterClientQuotasRequest { entries: vec![quota], validate_only: false });
    let calls = [create("a").by("alice"), create("b").by("alice"), create("c").by("bob")];
    assert_eq!(calls.map(|call| call.on(&node).status), [201, 429, 201]);
}

#[test]
fn a_bad_topic_gets_an_error_that_names_the_cause() {
    let node = Node::start();
    let long = json!({ "name": "a", "configs": { "cleanup.policy": " ".repeat(40_000) } });
    let cases = [
        (json!({ "name": "a b" }), "a b"),
        (json!({ "name": "a", "partitons": 2 }), "partitons"),
        (json!({ "name": "a", "replication_factor": 2 }), "broker"),
        (json!({ "name": "a", "configs": { "retention.ms": "soon" } }), "retention.ms"),
        (long, "32767 bytes"),
    ];
    for (body, cause) in cases {
        let answer = Call { body: body.to_string(), ..create("") }.on(&node);
        assert!((400..500).contains(&answer.status), "{}", answer.body);
        assert_mentions(answer.json()["message"].as_str().unwrap(), &[cause]);
    }
    let body = json!({ "name": "a", "partitions": 3 }).to_string();
    assert_eq!(Call { body, ..create("") }.on(&node).status, 201);
    let listed = get(TOPICS).on(&node).json();
    let topics = listed["topics"].as_array().unwrap().iter().map(|it| json!([it["name"], it["partitions"]]));
    assert_eq!(Value::from_iter(topics), json!([["a", 3]]));
}

#[test]
fn without_a_login_the_acls_of_the_anonymous_user_apply() {
    let node = Node::with(&[AUTHORIZER]);
    assert_eq!(who_am_i().by("admin").on(&node).json()["principal"], "User:ANONYMOUS");
    assert_eq!(get("/metrics").on(&node).status, 403);
    assert_eq!(create("orders").on(&node).status, 403);
}
