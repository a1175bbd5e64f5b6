//! Statements and queries have their users' rights.

use kasen_wire::access::{ANY, Operation};
use kasen_wire::messages::DeleteAclsRequest;
use kasen_wire::messages::delete_acls_request::DeleteAclsFilter;

use super::*;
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

fn revoke_reading(node: &Node) {
    let filter = DeleteAclsFilter {
        resource_type_filter: ANY,
        resource_name_filter: Some("orders".into()),
        pattern_type_filter: ANY,
        principal_filter: None,
        host_filter: None,
        operation: Operation::Read.code(),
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

    revoke_reading(&node);
    assert_mentions(&live.rest(), &["40300", "Read on the topic orders"]);
    eventually("the query stops", || {
        ask(&node, "admin", "EXPLAIN ctas_totals_0;").body.contains("its creator User:alice needs")
    });
    accepted(ask(&node, "admin", "INSERT INTO orders VALUES ('a', 2);"));
    assert_refused(ask(&node, "admin", "SELECT * FROM totals;"), 503, &["has stopped"]);
    grant(&node, Operation::Read, "Topic:orders");
    await_total(&node, 3);
}
