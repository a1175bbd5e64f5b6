//! The life of a persistent query.

use kasen_wire::service_topics::{QUERY_PREFIX, SQL_TOPIC};

use super::*;

#[test]
fn the_service_costs_nothing_until_it_is_used() {
    let node = Node::start();
    assert_eq!(accepted(get("/healthcheck").on(&node))["isHealthy"], true);
    assert_eq!(accepted(get("/info").on(&node))["KsqlServerInfo"]["serverStatus"], "RUNNING");
    assert_eq!(run(&node, "SHOW STREAMS;")["streams"], json!([]));
    assert_eq!(topics(&node), [""; 0]);
    assert_eq!(request("/ksql", "SHOW STREAMS;").on(&Node::with(&[("services", "registry")])).status, 404);
}

#[test]
fn a_query_goes_on_after_a_stop_a_kill_and_the_loss_of_its_state() {
    let mut node = node_with_orders(&[]);
    run(&node, TOTALS);
    let faults: [fn(&mut Node); 3] = [Node::stop, Node::kill, |node| {
        node.kill();
        std::fs::remove_dir_all(node.log_dirs()[0].join("sql")).unwrap();
    }];
    for (total, fault) in (1..).zip(faults) {
        order(&node, &[("a", 1)]);
        await_rows(&node, "SELECT * FROM totals;", json!([["a", total]]));
        fault(&mut node);
        node.restart();
    }
    // No request wakes the service.
    send(&node.address(), "orders", [("a".into(), r#"{"amount":1}"#.into(), 0)]);
    eventually("the query writes", || committed(&node.address(), "TOTALS").len() >= 4);
    let values = Vec::from_iter(committed(&node.address(), "TOTALS").into_iter().map(|it| it.value.unwrap()));
    assert_eq!(values, [1, 2, 3, 4].map(|total| format!(r#"{{"TOTAL":{total}}}"#)));
}

#[test]
fn by_default_a_query_starts_with_what_comes_after_its_statement() {
    let node = node_with_orders(&[]);
    order(&node, &[("a", 1)]);
    accepted(
        post("/ksql", json!({ "ksql": format!("{TOTALS} INSERT INTO orders VALUES ('a', 10);") })).on(&node),
    );
    await_rows(&node, "SELECT * FROM totals;", json!([["a", 10]]));
}

#[test]
fn pause_holds_a_query_across_a_restart_and_resume_loses_nothing() {
    let mut node = node_with_orders(&[]);
    let id = run(&node, TOTALS)["commandStatus"]["queryId"].as_str().unwrap().to_owned();
    order(&node, &[("a", 1)]);
    await_rows(&node, "SELECT * FROM totals;", json!([["a", 1]]));
    run(&node, &format!("PAUSE {id};"));
    order(&node, &[("a", 2)]);
    node.stop();
    node.restart();
    run(&node, &TOTALS.replace("totals", "witness"));
    await_rows(&node, "SELECT * FROM witness;", json!([["a", 3]]));
    await_states(&node, json!(["PAUSED", "RUNNING"]));
    await_rows(&node, "SELECT * FROM totals;", json!([["a", 1]]));
    run(&node, "RESUME ALL;");
    await_rows(&node, "SELECT * FROM totals;", json!([["a", 3]]));
}

#[test]
fn terminate_and_drop_leave_nothing_behind() {
    let node = node_with_orders(&[]);
    run(&node, TOTALS);
    order(&node, &[("a", 1)]);
    await_rows(&node, "SELECT * FROM totals;", json!([["a", 1]]));
    assert!(topics(&node).iter().any(|it| it.starts_with(QUERY_PREFIX)));
    refused(&node, "DROP STREAM orders;", &["terminate CTAS_TOTALS_0"]);
    refused(&node, "TERMINATE CTAS_TOTAL_0;", &["did you mean CTAS_TOTALS_0?"]);
    run(&node, "TERMINATE ctas_totals_0; INSERT INTO orders VALUES ('a', 2);");
    await_states(&node, json!([]));
    eventually("its topics and its state are gone", || {
        let has_state = std::fs::read_dir(node.log_dirs()[0].join("sql")).unwrap().next().is_some();
        !has_state && !topics(&node).iter().any(|it| it.starts_with(QUERY_PREFIX))
    });
    assert_eq!(committed(&node.address(), "TOTALS").len(), 1);
    run(&node, "DROP TABLE totals DELETE TOPIC; DROP STREAM orders; DROP STREAM IF EXISTS orders;");
    let mut left = topics(&node);
    left.retain(|it| !it.starts_with("__"));
    left.sort();
    assert_eq!(left, [SQL_TOPIC, "default_ksql_processing_log", "orders"]);
}

#[test]
fn a_replacement_keeps_the_state_and_the_position() {
    let node = node_with_orders(&[]);
    run(&node, TOTALS);
    order(&node, &[("a", 5)]);
    await_rows(&node, "SELECT * FROM totals;", json!([["a", 5]]));
    let replacement = |columns| {
        format!(
            "CREATE OR REPLACE TABLE totals AS SELECT id, {columns} FROM orders WHERE amount > 1 GROUP BY id;"
        )
    };
    refused(&node, &replacement("MAX(amount) AS total"), &["keeps its sources and its state"]);
    run(
        &node,
        &format!(
            "ALTER STREAM orders ADD COLUMN note STRING; {}",
            replacement("SUM(amount) AS total, UCASE(id) AS name")
        ),
    );
    run(&node, "INSERT INTO orders VALUES ('a', 1, 'x'); INSERT INTO orders (id, amount) VALUES ('a', 2);");
    await_rows(&node, "SELECT * FROM totals;", json!([["a", 7, "A"]]));
    assert_eq!(committed(&node.address(), "TOTALS").len(), 2);
}

#[test]
fn insert_into_merges_streams() {
    let node = node_with_orders(&[]);
    run(&node, &ORDERS.replace("orders", "returns"));
    run(&node, "INSERT INTO orders WITH (QUERY_ID = 'back') SELECT id, -amount AS amount FROM returns;");
    run(&node, "INSERT INTO orders VALUES ('a', 3); INSERT INTO returns VALUES ('a', 1);");
    await_rows(&node, "SELECT * FROM orders;", json!([["a", -1], ["a", 3]]));
    assert_eq!(column(&run(&node, "SHOW QUERIES;")["queries"], "id"), json!(["BACK"]));
}

#[test]
fn a_bad_record_goes_to_the_log_and_the_query_goes_on() {
    let node = node_with_orders(&[]);
    run(&node, "CREATE STREAM shares AS SELECT id, 12 / amount AS share FROM orders;");
    run(
        &node,
        "SET 'ksql.fail.on.deserialization.error' = 'true'; CREATE STREAM strict AS SELECT * FROM orders;",
    );
    let values = ["{secret", r#"{"amount":0}"#, r#"{"amount":4}"#];
    send(&node.address(), "orders", values.map(|value| ("a".into(), value.into(), 0)));
    await_rows(&node, "SELECT share FROM shares;", json!([[3], [null]]));
    await_rows(
        &node,
        "SELECT level, message->type, topic, offset, logger FROM ksql_processing_log WHERE logger LIKE '%SHARES%';",
        json!([
            ["ERROR", 0, "orders", 0, "processing.CSAS_SHARES_0"],
            ["WARN", 1, "orders", 1, "processing.CSAS_SHARES_0"]
        ]),
    );
    assert!(!rows(&node, "SELECT * FROM ksql_processing_log;").to_string().contains("secret"));
    await_states(&node, json!(["RUNNING", "ERROR"]));
    // It has no error while it is being tried again.
    eventually("it says why", || {
        run(&node, "EXPLAIN csas_strict_1;")["queryDescription"]["queryErrors"]
            .to_string()
            .contains("is not JSON")
    });
}

#[test]
fn a_late_record_is_logged_and_counted() {
    let node = node_with_orders(&[]);
    run(
        &node,
        "CREATE TABLE w AS SELECT id, COUNT(*) AS n FROM orders WINDOW TUMBLING (SIZE 1 SECOND) GROUP BY id EMIT FINAL;",
    );
    send(&node.address(), "orders", [1, 5000, 2].map(|time| ("a".into(), "{}".into(), time)));
    await_rows(&node, "SELECT offset, error LIKE '%late%' FROM ksql_processing_log;", json!([[2, true]]));
    eventually("it is counted", || {
        run(&node, "DESCRIBE w EXTENDED;")["sourceDescription"]["errorStats"] == "records passed over: 1"
    });
}

#[test]
fn what_waits_in_state_comes_out_once_after_a_kill() {
    let mut node = node_with_orders(&[]);
    let table = |name: &str| {
        format!(
            "CREATE TABLE {name} (id STRING PRIMARY KEY, other STRING) WITH (KAFKA_TOPIC = '{name}', VALUE_FORMAT = 'JSON', PARTITIONS = 2);"
        )
    };
    run(&node, &[ORDERS.replace("orders", "returns"), table("l"), table("r")].concat());
    run(
        &node,
        "CREATE TABLE sessions AS SELECT id, COLLECT_LIST(amount) AS x FROM orders WINDOW SESSION (1 SECOND) GROUP BY id EMIT FINAL;
         CREATE STREAM kept AS SELECT o.id, o.amount AS x FROM orders o LEFT JOIN returns r WITHIN 1 SECOND GRACE PERIOD 1 SECOND ON o.id = r.id;
         CREATE TABLE linked AS SELECT l.id, r.other AS x FROM l LEFT JOIN r ON l.other = r.id;
         INSERT INTO l VALUES ('a', 'b');",
    );
    let order_at = |node: &Node, time: i64| {
        send(&node.address(), "orders", [("a".into(), format!(r#"{{"amount":{time}}}"#), time)])
    };
    order_at(&node, 1);
    await_rows(&node, "SELECT x FROM sessions;", json!([[[1]]]));
    await_rows(&node, "SELECT x FROM linked;", json!([[null]]));
    node.kill();
    node.restart();
    [2, 9000].into_iter().for_each(|time| order_at(&node, time));
    run(&node, "INSERT INTO r VALUES ('b', 'c');");
    let expected: [(_, &[&str]); 3] = [
        ("SESSIONS", &[r#"{"X":[1,2]}"#]),
        ("KEPT", &[r#"{"X":1}"#, r#"{"X":2}"#]),
        ("LINKED", &[r#"{"X":null}"#, r#"{"X":"c"}"#]),
    ];
    for (topic, values) in expected {
        retry(topic, || {
            let found =
                Vec::from_iter(committed(&node.address(), topic).into_iter().map(|it| it.value.unwrap()));
            if found == values { Ok(()) } else { Err(format!("{found:?}")) }
        });
    }
}

#[test]
fn properties_and_options_shape_a_query_and_its_topic() {
    let node = node_with_orders(&[]);
    let properties = [
        ("processing.guarantee", "at_least_once"),
        ("num.stream.threads", "1"),
        ("commit.interval.ms", "30000"),
        ("ksql.output.topic.name.prefix", "p."),
    ];
    let set = String::from_iter(properties.map(|(key, value)| format!("SET '{key}' = '{value}';")));
    run(
        &node,
        &format!(
            "{set} CREATE STREAM copy WITH (REPLICAS = 1, RETENTION_MS = 86400000, PARTITIONS = 1) AS SELECT id, ROWPARTITION AS p FROM orders;"
        ),
    );
    refused(
        &node,
        &ORDERS
            .replace("STREAM orders", "STREAM x")
            .replace("'orders'", "'p.COPY', RETENTION_MS = 5")
            .replace("= 2", "= 1"),
        &["RETENTION_MS is 86400000"],
    );
    refused(&node, "CREATE STREAM x WITH (REPLICAS = 2) AS SELECT * FROM orders;", &["broker"]);
    node.connect().produce("orders", 1, batch(&["{}"]));
    await_rows(&node, "SELECT p FROM copy;", json!([[1]]));
    run(&node, "TERMINATE ALL;");
    assert_eq!(node.connect().list_offset("p.COPY", 0, -1), 1, "a transaction would have left a marker");
}

#[test]
#[cfg(target_os = "linux")]
fn a_query_has_the_threads_that_it_asks_for() {
    let node = node_with_orders(&[]);
    run(&node, &format!("SET 'num.stream.threads' = '200'; {TOTALS}"));
    order(&node, &[("a", 1)]);
    await_rows(&node, "SELECT total FROM totals;", json!([[1]]));
    let threads = std::fs::read_dir(format!("/proc/{}/task", node.pid())).unwrap();
    let names = threads.filter_map(|it| std::fs::read_to_string(it.unwrap().path().join("comm")).ok());
    // Those that wait for the disk have the same name, and come and go.
    let workers = names.filter(|name| name.starts_with("streams-worker")).count();
    assert!((200..220).contains(&workers), "{workers}");
}

#[test]
fn a_query_commits_only_as_often_as_it_is_told() {
    let node = node_with_orders(&[]);
    let rarely = TOTALS.replace("totals", "rarely");
    run(&node, &format!("{TOTALS} SET 'commit.interval.ms' = '30000'; {rarely}"));
    await_states(&node, json!(["RUNNING", "RUNNING"]));
    for total in 1..=8 {
        order(&node, &[("a", 1)]);
        await_rows(&node, "SELECT total FROM totals;", json!([[total]]));
    }
    // Each commit ends with a marker, which takes an offset.
    let commits = |topic| {
        let offsets = Vec::from_iter(committed(&node.address(), topic).iter().map(|it| it.offset.0));
        offsets.windows(2).filter(|pair| pair[1] > pair[0] + 1).count()
    };
    assert_eq!(commits("TOTALS"), 7);
    assert!(commits("RARELY") <= 2);
}
