//! The catalogue's topic, as other versions have written it.

use kasen_wire::service_topics::SQL_TOPIC;

use super::*;

/// Each line is a key, a tab and a value. It must never change.
const FORMAT_1: &str = include_str!("catalogue-1.tsv");

#[test]
fn the_queries_of_format_1_still_run() {
    let node = Node::with(&settings());
    // It makes the topic.
    run(&node, "CREATE TYPE unused AS INT;");
    for topic in ["clicks", "users", "default_ksql_processing_log", "VISITS", "PAGES"] {
        node.connect().create_topic(topic, 1, &[]);
    }
    send(
        &node.address(),
        SQL_TOPIC,
        FORMAT_1
            .lines()
            .map(|it| it.split_once('\t').unwrap())
            .map(|(key, value)| (key.into(), value.into(), 0)),
    );
    send(&node.address(), "users", [("1".into(), "Ann,9.50".into(), 0)]);
    let click =
        |at: i64| ("k".into(), json!({ "user": "1", "at": at, "pages": ["a", "bb", "skip"] }).to_string(), 0);
    send(&node.address(), "clicks", [1000, 2000, 61_000].map(click));
    await_rows(
        &node,
        "SELECT * FROM visits;",
        json!([["Ann", 0, 60_000, 2, 19.0, [1000, 2000]], ["Ann", 60_000, 120_000, 1, 9.5, [61_000]]]),
    );
    await_rows(&node, "SELECT page FROM pages WHERE at = 1000;", json!([["A"], ["BB"]]));
}

#[test]
fn a_record_of_a_later_format_stops_changes_but_not_queries() {
    let node = node_with_orders(&[]);
    run(&node, TOTALS);
    send(&node.address(), SQL_TOPIC, [("query/FUTURE".into(), r#"{"format":2,"content":{}}"#.into(), 0)]);
    assert_refused(
        request("/ksql", "DROP TABLE totals;").on(&node),
        503,
        &["query/FUTURE", "format 2", "upgrade"],
    );
    order(&node, &[("a", 1)]);
    await_rows(&node, "SELECT * FROM totals;", json!([["a", 1]]));
}
