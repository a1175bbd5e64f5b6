//! Statements and queries have their users' rights.

use kasen_wire::access::{ANY, Operation};
use kasen_wire::messages::DeleteAclsRequest;
use kasen_wire::messages::delete_acls_request::DeleteAclsFilter;

use super::*;
use crate::security::audit::AuditFile;
use crate::security::{allow, log_in, node_with};

fn secured() -> Node {
    let node = node_with(&settings());
    accepted(ask(&node, "admin", &format!("{ORDERS} INSERT INTO orders VALUES ('a', 1);")));
    node
}

fn ask(node: &Node, user: &str, statement: &str) -> Answer {
    let is_query = statement.starts_with("SELECT") || statement.starts_with("PRINT");
    request(if is_query { "/query" } else { "/ksql" }, statement).by(user).on(node)
}

fn grant(node: &Node, operation: Operation, resource: &str) {
    allow(&mut log_in(&node.address(), "admin"), "alice", operation, resource);
}

pub fn revoke(node: &Node, operation: Operation, topic: &str) {
    let filter = DeleteAclsFilter {
        resource_type_filter: ANY,
        resource_name_filter: Some(topic.into()),
        pattern_type_filter: ANY,
        principal_filter: None,
        host_filter: None,
        operation: operation.code(),
        permission_type: ANY,
    };
    log_in(&node.address(), "admin").call(3, &DeleteAclsRequest { filters: vec![filter] });
}

#[track_caller]
fn await_total(node: &Node, total: i32) {
    retry("the total", || {
        let rows = rows_of(ask(node, "admin", "SELECT total FROM totals;"))?;
        if rows == json!([[total]]) { Ok(()) } else { Err(rows.to_string()) }
    });
}

#[test]
fn each_statement_needs_the_acls_of_what_it_does() {
    let node = secured();
    assert_eq!(accepted(ask(&node, "alice", "SHOW STREAMS;"))[0]["streams"], json!([]));
    assert_refused(ask(&node, "alice", "DESCRIBE orders;"), 400, &["no stream or table"]);
    for statement in [
        "SELECT * FROM orders;",
        "PRINT orders;",
        "EXPLAIN SELECT * FROM orders;",
        &ORDERS.replacen("orders", "mine", 1),
    ] {
        assert_refused(ask(&node, "alice", statement), 403, &["Read on the topic orders"]);
    }
    let steps = [
        (
            TOTALS,
            &[(Operation::Read, "orders"), (Operation::Write, "TOTALS"), (Operation::Create, "TOTALS")][..],
        ),
        ("SELECT * FROM totals;", &[(Operation::Read, "TOTALS")]),
        ("INSERT INTO orders VALUES ('a', 1);", &[(Operation::Write, "orders")]),
        ("DROP TABLE totals DELETE TOPIC;", &[(Operation::Delete, "TOTALS")]),
    ];
    for (statement, needs) in steps {
        for (operation, topic) in needs {
            assert_refused(
                ask(&node, "alice", statement),
                403,
                &[&format!("{operation} on the topic {topic}")],
            );
            grant(&node, *operation, &format!("Topic:{topic}"));
        }
        accepted(ask(&node, "alice", statement));
    }
    assert_refused(ask(&node, "alice", "DROP STREAM orders;"), 403, &["another user's"]);
    let forged = "CREATE STREAM forged WITH (KAFKA_TOPIC = '_kasen-sql') AS SELECT * FROM orders;";
    assert_refused(ask(&node, "admin", forged), 403, &["the cluster's own"]);
}

#[test]
fn queries_stop_when_their_creator_loses_a_right_and_a_persistent_one_goes_on_with_it() {
    let node = secured();
    for (operation, resource) in [(Operation::Read, "Topic:orders"), (Operation::All, "Topic:TOTALS")] {
        grant(&node, operation, resource);
    }
    accepted(ask(&node, "alice", TOTALS));
    await_total(&node, 1);
    let mut live = Live::start(
        &node,
        post("/query-stream", json!({ "sql": "SELECT * FROM orders EMIT CHANGES;" })).by("alice"),
    );
    let id = live.next()["queryId"].take();
    assert_refused(ask(&node, "bob", "TERMINATE ALL;"), 403, &["another user's"]);
    assert_refused(
        post("/close-query", json!({ "queryId": id })).by("bob").on(&node),
        403,
        &["another user's"],
    );

    revoke(&node, Operation::Read, "orders");
    assert_mentions(&live.rest(), &["40300", "Read on the topic orders"]);
    eventually("the query stops", || {
        ask(&node, "admin", "EXPLAIN ctas_totals_0;").body.contains("its creator User:alice needs")
    });
    accepted(ask(&node, "admin", "INSERT INTO orders VALUES ('a', 2);"));
    assert_refused(ask(&node, "admin", "SELECT * FROM totals;"), 503, &["has stopped"]);
    grant(&node, Operation::Read, "Topic:orders");
    await_total(&node, 3);
}

#[test]
fn what_is_anothers_takes_alter_on_the_cluster_and_stays_theirs() {
    let audit = AuditFile::new();
    let node = node_with(&[&settings(), &[audit.setting()][..]].concat());
    accepted(ask(&node, "admin", &format!("{ORDERS} {TOTALS} CREATE TYPE t AS INT;")));
    ["Topic:orders", "Topic:TOTALS"].into_iter().for_each(|topic| grant(&node, Operation::All, topic));
    let changes = [
        "ALTER STREAM orders ADD COLUMN x INT;",
        &TOTALS.replace("CREATE", "CREATE OR REPLACE"),
        "PAUSE ALL;",
        "DROP TYPE t;",
    ];
    changes
        .iter()
        .for_each(|change| assert_refused(ask(&node, "alice", change), 403, &["Alter on the cluster"]));
    grant(&node, Operation::Alter, "Cluster:kafka-cluster");
    changes.iter().for_each(|change| _ = accepted(ask(&node, "alice", change)));
    assert_eq!(
        accepted(ask(&node, "alice", "EXPLAIN ctas_totals_0;"))[0]["queryDescription"]["owner"],
        "User:admin"
    );
    audit.expect(json!({ "principal": "User:alice", "request": "SqlStatement", "detail": "DROP TYPE t;" }));
}

#[test]
fn nothing_shows_what_a_user_may_not_describe() {
    let node = secured();
    let secret = "CREATE STREAM secrets (id STRING KEY, pin INT) WITH (KAFKA_TOPIC = 'secrets', VALUE_FORMAT = 'AVRO', PARTITIONS = 2);
                  CREATE STREAM secrets2 AS SELECT * FROM secrets;";
    accepted(ask(
        &node,
        "admin",
        &format!("{secret} ASSERT SCHEMA ID 1; ASSERT SCHEMA SUBJECT 'secrets-value' ID 1;"),
    ));
    grant(&node, Operation::All, "Topic:orders");
    let listings = [
        "SHOW QUERIES; SHOW ALL TOPICS; SHOW STREAMS EXTENDED;",
        "SELECT * FROM secret;",
        "DROP STREAM secret;",
        "PAUSE csas_secret2_0;",
    ];
    for answer in
        listings.map(|it| ask(&node, "alice", it)).into_iter().chain([get("/status").by("alice").on(&node)])
    {
        assert!(!answer.body.to_lowercase().contains("secrets"), "{}", answer.body);
    }
    assert_refused(ask(&node, "alice", "SELECT * FROM order;"), 400, &["did you mean ORDERS?"]);
    let join = "SELECT * FROM orders o JOIN secrets s WITHIN 1 DAY ON o.id = s.id EMIT CHANGES;";
    assert_refused(ask(&node, "alice", join), 403, &["Read on the topic secrets"]);
    for by_id in [
        "CREATE STREAM x WITH (KAFKA_TOPIC = 'orders', VALUE_FORMAT = 'AVRO', VALUE_SCHEMA_ID = 1);",
        "ASSERT SCHEMA ID 1;",
    ] {
        assert_refused(ask(&node, "alice", by_id), 403, &["Schema 1 needs an ACL"]);
    }
}

#[test]
fn a_reader_cannot_keep_others_from_writing() {
    let node = secured();
    grant(&node, Operation::Read, "Topic:orders");
    accepted(ask(&node, "alice", &ORDERS.replace("STREAM orders", "SOURCE STREAM mine")));
    let feeder = "CREATE STREAM more WITH (KAFKA_TOPIC = 'orders') AS SELECT * FROM other;";
    accepted(ask(&node, "admin", &format!("{} {feeder}", ORDERS.replace("orders", "other"))));
}

#[test]
fn writing_stops_when_its_right_is_taken_away() {
    let node = secured();
    for (operation, topic) in [
        (Operation::Read, "Topic:orders"),
        (Operation::Write, "Topic:TOTALS"),
        (Operation::Create, "Topic:TOTALS"),
    ] {
        grant(&node, operation, topic);
    }
    accepted(ask(&node, "alice", TOTALS));
    await_total(&node, 1);
    let mut call = post("/inserts-stream", json!({ "target": "totals" })).by("alice");
    call.body += "\n{\"id\":\"b\"}\n";
    let later = "{\"id\":\"c\"}\n";
    let mut inserts = Live::start_before(&node, call, later.len());
    assert_eq!(inserts.next()["status"], "ok");
    revoke(&node, Operation::Write, "TOTALS");
    eventually("the query stops", || {
        ask(&node, "admin", "EXPLAIN ctas_totals_0;").body.contains("Write on the topic TOTALS")
    });
    inserts.0.get_mut().write_all(later.as_bytes()).unwrap();
    assert_eq!(inserts.next()["error_code"], 40300);
}

#[test]
fn a_readers_stream_does_not_keep_a_topic_from_being_deleted() {
    let node = secured();
    grant(&node, Operation::Read, "Topic:orders");
    accepted(ask(&node, "alice", &ORDERS.replacen("orders", "hers", 1)));
    accepted(ask(&node, "admin", &ORDERS.replacen("orders", "twin", 1)));
    assert_refused(
        ask(&node, "admin", "DROP STREAM orders DELETE TOPIC;"),
        400,
        &["TWIN has the same topic"],
    );
    accepted(ask(&node, "admin", "DROP STREAM twin; DROP STREAM orders DELETE TOPIC;"));
}
