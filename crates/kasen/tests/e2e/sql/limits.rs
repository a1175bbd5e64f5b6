//! What is too much fails alone.

use super::*;

const LITTLE_MEMORY: (&str, &str) = ("sql.query.memory.bytes", "16777216");

#[test]
fn a_statement_past_a_limit_is_refused_and_the_deepest_one_runs() {
    let mut node = node_with_orders(&[]);
    let nested = |depth| {
        format!(
            "CREATE STREAM deep AS SELECT id, {}amount{} AS x FROM orders;",
            "ABS(".repeat(depth),
            ")".repeat(depth)
        )
    };
    refused(&node, &nested(10_000), &["line 1", "100"]);
    refused(&node, &format!("DESCRIBE {};", " ".repeat(300_000)), &["bytes"]);
    run(&node, &nested(95));
    node.stop();
    node.restart();
    order(&node, &[("a", -1)]);
    await_rows(&node, "SELECT * FROM deep;", json!([["a", 1]]));
}

#[test]
fn the_numbers_of_queries_are_limited() {
    let node = node_with_orders(&[("sql.max.persistent.queries", "1"), ("sql.max.push.queries", "1")]);
    run(&node, TOTALS);
    refused(&node, &TOTALS.replace("totals", "more"), &["sql.max.persistent.queries"]);
    let push = "SELECT * FROM orders EMIT CHANGES;";
    let _first = Live::query(&node, push);
    assert_refused(request("/query", push).on(&node), 400, &["sql.max.push.queries"]);
}

#[test]
fn a_push_query_past_its_memory_fails_alone_where_a_persistent_one_uses_the_disk() {
    const KEYS: i64 = 400;
    let node = node_with_orders(&[LITTLE_MEMORY]);
    let select =
        "SELECT id, LEN(LATEST_BY_OFFSET(LPAD(id, 100000, id))) AS n FROM orders GROUP BY id EMIT CHANGES";
    run(&node, &format!("CREATE TABLE large AS {select};"));
    let (mut small, _) = Live::query(&node, "SELECT id FROM orders WHERE id = 'last' EMIT CHANGES;");
    send(&node.address(), "orders", (0..KEYS).map(|key| (key.to_string(), "{}".into(), key)));
    assert_mentions(
        &rows_of(request("/query", &format!("{select};")).on(&node)).unwrap_err(),
        &["sql.query.memory.bytes"],
    );
    order(&node, &[("last", 1)]);
    assert_eq!(small.next(), json!(["last"]));
    await_rows(&node, "SELECT n FROM large WHERE id IN ('0', 'last');", json!([[100_000], [100_000]]));
}

#[test]
fn an_expression_that_grows_without_bound_is_null() {
    let node = node_with_orders(&[]);
    order(&node, &[("a", 2), ("b", 60)]);
    let query =
        "SELECT id, LEN(REDUCE(GENERATE_SERIES(1, amount), id, (text, x) => text + text)) FROM orders;";
    assert_eq!(rows(&node, query), json!([["a", 4], ["b", null]]));
}

#[test]
#[cfg(target_os = "linux")]
fn a_client_that_stops_reading_costs_a_bounded_buffer_and_misses_nothing() {
    const ROWS: i64 = 600;
    let node = node_with_orders(&[]);
    let megabytes = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", node.pid())).unwrap();
        status
            .lines()
            .find_map(|it| it.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok())
            .unwrap()
            >> 10
    };
    let query = format!("SELECT amount, '{}' FROM orders EMIT CHANGES;", "x".repeat(100_000));
    let [(mut stalled, _), (mut reading, _)] = std::array::from_fn(|_| Live::query(&node, &query));
    let before = megabytes();
    send(
        &node.address(),
        "orders",
        (0..ROWS).map(|number| ("a".into(), format!(r#"{{"amount":{number}}}"#), 0)),
    );
    for live in [&mut reading, &mut stalled] {
        (0..ROWS).for_each(|number| assert!(live.line().trim_start().starts_with(&format!("[{number},"))));
    }
    assert!(megabytes() - before < 25, "the rows are 60 MB, and the node grew by {}", megabytes() - before);
}

#[test]
fn a_request_cannot_grow_into_much_more_than_it_is() {
    let node = node_with_orders(&[]);
    refused(&node, &"UNSET 'auto.offset.reset';".repeat(1001), &["at most 1000 statements"]);
    refused(
        &node,
        &format!("SET 'ksql.output.topic.name.prefix' = '{}';", "x".repeat(256)),
        &["at most 255 bytes"],
    );
    let large = format!("DEFINE a = '{}';", "x".repeat(200_000));
    refused(
        &node,
        &(1..9).fold(large.clone(), |all, n| format!("{all} DEFINE a{n} = '${{a}}';")),
        &["the variables would have more"],
    );
    refused(&node, &(large + &"SHOW VARIABLES;".repeat(50)), &["more than 8 MiB"]);
    let text = " ".repeat((2 << 20) + 1 - request("/ksql", "").body.len());
    refused(&node, &text, &["larger than 2 MiB"]);
}

#[test]
fn a_record_that_leads_to_too_much_fails_its_query_alone() {
    let node = node_with_orders(&[("sql.query.memory.bytes", "4194304"), ("monitor.interval.ms", "50")]);
    let select = |count| {
        format!(
            "SELECT id, EXPLODE(GENERATE_SERIES(1, {count})) AS n, '{}' AS text FROM orders",
            "x".repeat(100_000)
        )
    };
    run(&node, &format!("CREATE STREAM many AS {}; {TOTALS}", select("amount")));
    order(&node, &[("a", 10_000)]);
    assert_mentions(
        &rows_of(request("/query", &select("amount")).on(&node)).unwrap_err(),
        &["leads to more than the 4194304 bytes"],
    );
    await_states(&node, json!(["ERROR", "RUNNING"]));
    eventually("it is a finding", || web::get("/api/v1/findings").on(&node).body.contains("query_failing"));
    run(&node, &format!("CREATE OR REPLACE STREAM many AS {};", select("2")));
    await_rows(&node, "SELECT n FROM many;", json!([[1], [2]]));
}

#[test]
fn a_row_that_is_too_large_is_logged_and_passed_over() {
    let node = node_with_orders(&[]);
    run(
        &node,
        "CREATE STREAM wide AS SELECT id, amount, LPAD(id, amount, 'abcdefghij') AS text FROM orders;",
    );
    order(&node, &[("a", 1_100_000), ("a", 2)]);
    await_rows(&node, "SELECT amount FROM wide;", json!([[2]]));
    await_rows(&node, "SELECT offset, error LIKE '%exceeds%' FROM ksql_processing_log;", json!([[0, true]]));
}

#[test]
fn a_client_that_stays_stalled_loses_its_query() {
    let node = node_with_orders(&[("sql.push.stall.ms", "200")]);
    let query = format!("SELECT '{}' FROM orders EMIT CHANGES;", "x".repeat(100_000));
    let (stalled, _) = Live::query(&node, &query);
    await_states(&node, json!(["RUNNING"]));
    send(&node.address(), "orders", (0..600).map(|_| ("a".into(), "{}".into(), 0)));
    await_states(&node, json!([]));
    assert!(stalled.rest().lines().count() < 600);
}

#[test]
fn backtracking_counts_against_the_record() {
    let node = node_with_orders(&[]);
    order(&node, &[("few", 2), ("many", 100)]);
    // Each call fails to match, but only after some 100,000 steps.
    let call = "REGEXP_EXTRACT('^(a|(?=a)a)*b', LPAD('', 14 + x - x, 'a'))";
    let query =
        format!("SELECT id, ARRAY_LENGTH(TRANSFORM(GENERATE_SERIES(1, amount), x => {call})) FROM orders;");
    assert_eq!(rows(&node, &query), json!([["few", 2], ["many", null]]));
}

#[test]
fn a_page_of_a_pull_query_is_limited_in_size_and_in_effort() {
    let node = node_with_orders(&[]);
    run(&node, TOTALS);
    send(&node.address(), "orders", (0..200).map(|key| (key.to_string(), r#"{"amount":1}"#.into(), 0)));
    await_rows(&node, "SELECT total FROM totals;", json!(vec![[1]; 200]));
    let large = format!("LPAD(id, 8000000, '{}')", "x".repeat(10_000));
    assert_refused(request("/query", &format!("SELECT {large} FROM totals;")).on(&node), 400, &["64 MiB"]);
    let search = format!("SELECT id FROM totals WHERE {large} = id;");
    assert_refused(request("/query", &search).on(&node), 400, &["256 MiB"]);
}
