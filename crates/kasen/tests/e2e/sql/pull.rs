//! Pull queries.

use super::*;

#[test]
fn a_table_is_asked_by_key_by_range_and_by_scan() {
    let node = node_with_orders(&[]);
    run(&node, TOTALS);
    order(&node, &[("a", 1), ("b", 2), ("c", 3), ("a", 4)]);
    await_rows(&node, "SELECT * FROM totals;", json!([["a", 5], ["b", 2], ["c", 3]]));
    for (condition, expected) in [
        ("id = 'a'", json!([[50]])),
        ("id IN ('c', 'x', 'b', 'c')", json!([[20], [30]])),
        ("id = 'a' AND total < 5 OR id = 'b'", json!([[20]])),
        ("id > 'a' AND id <= 'b'", json!([[20]])),
        ("total = 3", json!([[30]])),
    ] {
        assert_eq!(
            rows(&node, &format!("SELECT total * 10 FROM totals WHERE {condition};")),
            expected,
            "{condition}"
        );
    }
    assert_eq!(rows(&node, "SELECT * FROM totals LIMIT 2;").as_array().unwrap().len(), 2);
    let ask = |query| request("/query", query).on(&node);
    assert_refused(
        ask("SET 'ksql.query.pull.table.scan.enabled' = 'false'; SELECT * FROM totals;"),
        400,
        &["would scan"],
    );
    assert_refused(ask("SELECT id, COUNT(*) FROM totals GROUP BY id;"), 400, &["EMIT CHANGES"]);
    let plan = |query: &str| {
        run(&node, &format!("EXPLAIN {query};"))["queryDescription"]["executionPlan"].to_string()
    };
    assert_mentions(&plan("SELECT * FROM totals WHERE id IN ('a', 'b')"), &["Look up 2 keys"]);
}

#[test]
fn windows_are_found_by_their_bounds() {
    let node = node_with_orders(&[]);
    run(
        &node,
        "CREATE TABLE w AS SELECT id, COUNT(*) AS n FROM orders WINDOW TUMBLING (SIZE 1 SECOND) GROUP BY id;",
    );
    run(
        &node,
        "CREATE TABLE s AS SELECT id, COUNT(*) AS n FROM orders WINDOW SESSION (1 SECOND) GROUP BY id;",
    );
    send(&node.address(), "orders", [10, 20, 1010, 5000].map(|time| ("a".into(), "{}".into(), time)));
    await_rows(
        &node,
        "SELECT * FROM w WHERE id = 'a';",
        json!([["a", 0, 1000, 2], ["a", 1000, 2000, 1], ["a", 5000, 6000, 1]]),
    );
    let bounded = "SELECT n, ROWTIME FROM w WHERE id = 'a' AND WINDOWSTART >= '1970-01-01T00:00:01' AND WINDOWEND < 6000;";
    assert_eq!(rows(&node, bounded), json!([[1, 1010]]));
    await_rows(&node, "SELECT * FROM s;", json!([["a", 10, 1010, 3], ["a", 5000, 5000, 1]]));
}

#[test]
fn a_source_table_is_kept_for_asking_and_never_written() {
    let node = node_with_orders(&[]);
    let columns = "(id STRING PRIMARY KEY, amount INT) WITH (KAFKA_TOPIC = 'orders', VALUE_FORMAT = 'JSON');";
    order(&node, &[("a", 1), ("a", 2)]);
    run(&node, &format!("CREATE SOURCE TABLE last {columns} CREATE TABLE plain {columns}"));
    await_rows(&node, "SELECT * FROM last WHERE id = 'a';", json!([["a", 2]]));
    assert_refused(request("/query", "SELECT * FROM plain;").on(&node), 400, &["CREATE SOURCE TABLE"]);
    refused(&node, "INSERT INTO last VALUES ('b', 1);", &["only read"]);
    refused(&node, "DROP TABLE last DELETE TOPIC;", &["only read"]);
}

#[test]
fn a_scan_of_many_pages_has_each_row_once() {
    const KEYS: usize = 12_000;
    let node = node_with_orders(&[]);
    send(&node.address(), "orders", (0..KEYS).map(|key| (format!("{key:040}"), r#"{"amount":1}"#.into(), 0)));
    run(&node, TOTALS);
    await_rows(
        &node,
        "SELECT * FROM totals;",
        (0..KEYS).map(|key| json!([format!("{key:040}"), 1])).collect(),
    );
}
