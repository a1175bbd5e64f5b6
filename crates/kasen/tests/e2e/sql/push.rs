//! Push queries, and `PRINT`.

use super::*;

#[test]
fn a_push_query_sends_what_comes_after_its_header_until_it_is_closed() {
    let node = node_with_orders(&[]);
    order(&node, &[("old", 1)]);
    let (mut live, id) = Live::query(&node, "SELECT id, SUM(amount) FROM orders GROUP BY id EMIT CHANGES;");
    for (amount, total) in [(2, 2), (3, 5)] {
        order(&node, &[("a", amount)]);
        assert_eq!(live.next(), json!(["a", total]));
    }
    assert_eq!(column(&run(&node, "SHOW QUERIES;")["queries"], "id"), json!([id]));
    assert_eq!(post("/close-query", json!({ "queryId": id })).on(&node).status, 200);
    assert_eq!(live.rest(), "");
    await_states(&node, json!([]));
    assert_refused(post("/close-query", json!({ "queryId": id })).on(&node), 400, &["no push query"]);
}

#[test]
fn a_push_query_ends_with_terminate_with_its_client_and_with_its_node() {
    let mut node = node_with_orders(&[]);
    let [(first, id), (second, _), (third, _)] =
        std::array::from_fn(|_| Live::query(&node, "SELECT * FROM orders EMIT CHANGES;"));
    run(&node, &format!("TERMINATE {id};"));
    assert_eq!(first.rest(), "");
    drop(second);
    await_states(&node, json!(["RUNNING"]));
    node.stop();
    assert_eq!(third.rest(), "");
}

#[test]
fn a_join_meets_its_tables_rows_and_a_table_shows_deletions() {
    let node = node_with_orders(&[]);
    run(
        &node,
        "CREATE TABLE names (id STRING PRIMARY KEY, name STRING) WITH (KAFKA_TOPIC = 'names', VALUE_FORMAT = 'JSON', PARTITIONS = 2);",
    );
    run(&node, "INSERT INTO names VALUES ('a', 'Ann');");
    let (mut live, _) = Live::query(
        &node,
        "SELECT name, amount FROM orders o JOIN names n ON o.id = n.id EMIT CHANGES LIMIT 1;",
    );
    order(&node, &[("b", 1), ("a", 2)]);
    assert_eq!((live.next(), live.rest()), (json!(["Ann", 2]), String::new()));

    run(&node, "INSERT INTO names VALUES ('a', 'Bo');");
    let items =
        accepted(request("/query", "SELECT * FROM names WHERE name = 'Ann' EMIT CHANGES LIMIT 2;").on(&node));
    assert_eq!(items[0]["header"]["schema"], "`ID` STRING, `NAME` STRING");
    assert_eq!(
        items.as_array().unwrap()[1..],
        [
            json!({ "row": { "columns": ["a", "Ann"] } }),
            json!({ "row": { "columns": ["a", null], "tombstone": true } }),
            json!({ "finalMessage": "Limit Reached" })
        ]
    );
}

#[test]
fn print_shows_a_topics_records() {
    let node = node_with_orders(&[]);
    send(&node.address(), "orders", (0..4).map(|time| ("a".into(), format!("line\n{time}"), time)));
    let answer = request("/query", "PRINT orders FROM BEGINNING INTERVAL 2 LIMIT 2;").on(&node);
    assert_eq!(
        Vec::from_iter(answer.body.lines().filter_map(|it| it.rsplit_once(", partition")).map(|it| it.0)),
        [
            r"rowtime: 1970/01/01 00:00:00.000 Z, key: a, value: line\n0",
            r"rowtime: 1970/01/01 00:00:00.002 Z, key: a, value: line\n2"
        ]
    );
    assert_refused(request("/query", "PRINT nowhere;").on(&node), 400, &["no topic nowhere"]);
}

#[test]
fn partitions_are_merged_by_the_timestamp_column() {
    let node = node_with_orders(&[]);
    run(
        &node,
        "CREATE STREAM timed (id STRING KEY, at_ms BIGINT) WITH (KAFKA_TOPIC = 'orders', VALUE_FORMAT = 'JSON', TIMESTAMP = 'at_ms');",
    );
    // By the records' own times, all of one key come before the next, whose windows would then have closed.
    let records = ["a", "d"].into_iter().zip(0..).flat_map(|(key, place)| {
        (0..3).map(move |second| (key.into(), json!({ "at_ms": second * 1000 }).to_string(), place))
    });
    send(&node.address(), "orders", records);
    let partitions = committed(&node.address(), "orders").into_iter().map(|it| it.partition.partition);
    assert_eq!(std::collections::BTreeSet::from_iter(partitions).len(), 2);
    let query = "SELECT COUNT(*) FROM timed WINDOW TUMBLING (SIZE 1 SECOND, GRACE PERIOD 0 SECONDS) GROUP BY ROWPARTITION EMIT CHANGES LIMIT 6;";
    assert_eq!(rows(&node, query), json!([[1], [1], [1], [1], [1], [1]]));
}
