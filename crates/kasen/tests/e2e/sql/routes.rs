//! The forms of requests and answers.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

#[test]
fn show_describe_and_explain_tell_what_there_is() {
    let node = node_with_orders(&[]);
    run(&node, &format!("{TOTALS} CREATE TYPE pair AS STRUCT<a INT, b INT>;"));
    let show = |what: &str, list: &str, key| column(&run(&node, &format!("SHOW {what};"))[list], key);
    assert_eq!(show("STREAMS", "streams", "name"), json!(["KSQL_PROCESSING_LOG", "ORDERS"]));
    assert_eq!(show("TABLES", "tables", "topic"), json!(["TOTALS"]));
    assert_eq!(show("TOPICS", "topics", "name"), json!(["TOTALS", "default_ksql_processing_log", "orders"]));
    assert_eq!(show("QUERIES EXTENDED", "queryDescriptions", "sources"), json!([["ORDERS"]]));
    assert_mentions(&show("ALL TOPICS EXTENDED", "topics", "name").to_string(), &["_kasen-sql"]);
    assert_mentions(
        &show("FUNCTIONS", "functions", "name").to_string(),
        &["\"ABS\"", "\"TOPK\"", "\"EXPLODE\""],
    );
    assert_eq!(run(&node, "SHOW TYPES;")["types"]["PAIR"]["type"], "STRUCT");
    assert_eq!(run(&node, "SHOW PROPERTIES;")["overwrittenProperties"], json!(["auto.offset.reset"]));
    assert_eq!(
        run(&node, "DEFINE a = '1'; DEFINE b = '2'; UNDEFINE a; SHOW VARIABLES;")["variables"],
        json!([{ "name": "B", "value": "2" }])
    );
    assert_eq!(run(&node, "DESCRIBE FUNCTION topk;")["type"], "AGGREGATE");

    let description = run(&node, "DESCRIBE totals EXTENDED;")["sourceDescription"].take();
    assert_eq!(
        (column(&description["fields"], "name"), column(&description["fields"], "type")),
        (json!(["ID", "TOTAL"]), json!(["KEY", null]))
    );
    assert_eq!((&description["partitions"], &description["statement"]), (&json!(2), &json!(TOTALS)));
    let plan = run(&node, &format!("EXPLAIN {}", TOTALS.replace("totals", "other")))["queryDescription"]["executionPlan"].take();
    assert_mentions(plan.as_str().unwrap(), &["SUM(", "ORDERS"]);
    assert_eq!(show("TABLES", "tables", "name"), json!(["TOTALS"]));

    assert_eq!(accepted(get("/status").on(&node))["commandStatuses"]["table/`TOTALS`/create"], "SUCCESS");
    assert_eq!(
        ["TOTALS", "OTHER"].map(|it| get(&format!("/status/table/%60{it}%60/create")).on(&node).status),
        [200, 404]
    );
    run(
        &node,
        "DROP TYPE pair; ASSERT TOPIC orders WITH (PARTITIONS = 2); ASSERT NOT EXISTS SCHEMA SUBJECT 'x';",
    );
    refused(
        &node,
        "ASSERT TOPIC orders WITH (PARTITIONS = 3) TIMEOUT 1 MILLISECOND;",
        &["the assertion fails"],
    );
}

#[test]
fn an_error_names_its_statement_and_what_was_done_before_it() {
    let node = node_with_orders(&[]);
    let error = request("/ksql", &format!("{TOTALS}\nDESCRIBE ordres;")).on(&node).json();
    assert_eq!((&error["error_code"], &error["statementText"]), (&json!(40001), &json!("DESCRIBE ordres;")));
    assert_eq!(
        error["message"],
        "line 2, column 10: there is no stream or table ORDRES; did you mean ORDERS?"
    );
    assert_eq!(column(&error["entities"], "commandId"), json!(["table/`TOTALS`/create"]));
    refused(&node, "DROP TABLE totals; SHOW TABLS;", &["line 1, column 25"]);
    assert_eq!(column(&run(&node, "SHOW TABLES;")["tables"], "name"), json!(["TOTALS"]));
    refused(&node, "SELECT * FROM totals;", &["/query"]);
    assert_refused(request("/query", "SHOW TABLES;").on(&node), 400, &["/ksql"]);
    assert_refused(post("/ksql", json!({ "query": "" })).on(&node), 400, &["missing field"]);
    assert_refused(
        post("/ksql", json!({ "ksql": "", "streamsProperties": { "acks": 0 } })).on(&node),
        400,
        &["no property 'acks'"],
    );
}

#[test]
fn rows_come_in_each_form_that_a_client_accepts() {
    let node = node_with_orders(&[]);
    order(&node, &[("a", 1)]);
    let body = json!({ "sql": "SELECT id, amount * 1.50 AS x FROM ${name};", "sessionVariables": { "name": "orders" } });
    let ask = |accepted: &str| post("/query-stream", body.clone()).with("accept", accepted).on(&node);
    let lines = ask("*/*").body;
    assert_mentions(
        &lines,
        &[r#""columnNames":["ID","X"],"columnTypes":["STRING","DECIMAL(14, 2)"]"#, "}\n", "[\"a\",1.50]\n"],
    );
    assert_eq!(ask("application/json").json()[1], json!(["a", 1.5]));
    assert_eq!(ask("application/vnd.ksql.v1+json").json()[2], json!({ "finalMessage": "Query Completed" }));
    let items = request("/query", "SELECT * FROM orders;")
        .with("accept", "application/vnd.ksql.v1+protobuf")
        .on(&node)
        .json();
    assert_mentions(items[0]["header"]["protoSchema"].as_str().unwrap(), &["int32 AMOUNT = 2;"]);
    assert_eq!(
        BASE64_STANDARD.decode(items[1]["row"]["protobufBytes"].as_str().unwrap()).unwrap(),
        b"\x0a\x01a\x10\x01"
    );
}

#[test]
fn a_stream_of_inserts_is_acknowledged_row_by_row_up_to_a_bad_one() {
    let node = node_with_orders(&[]);
    let lines = [
        r#"{"target":"orders"}"#,
        r#"{"id":"a","amount":1}"#,
        r#"{"ID":"b"}"#,
        r#"{"id":"c","amuont":3}"#,
        r#"{"id":"d"}"#,
    ];
    let answer = Call { body: lines.join("\r\n"), ..post("/inserts-stream", json!({})) }.on(&node);
    let acks = Value::from_iter(answer.body.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert_eq!(
        (column(&acks, "status"), column(&acks, "seq")),
        (json!(["ok", "ok", "error"]), json!([0, 1, 2]))
    );
    assert_mentions(acks[2]["message"].as_str().unwrap(), &["did you mean AMOUNT?"]);
    assert_eq!(rows(&node, "SELECT * FROM orders;"), json!([["a", 1], ["b", null]]));
}

#[tokio::test]
async fn queries_are_served_over_http_2() {
    let node = node_with_orders(&[]);
    order(&node, &[("a", 1)]);
    let socket =
        tokio::net::TcpStream::connect(node.http_url().unwrap().trim_start_matches("http://")).await.unwrap();
    let (mut client, connection) = h2::client::handshake(socket).await.unwrap();
    tokio::spawn(connection);
    let request = http::Request::post(format!("{}/query-stream", node.http_url().unwrap())).body(()).unwrap();
    let (response, mut body) = client.send_request(request, false).unwrap();
    body.send_data(json!({ "sql": "SELECT * FROM orders;" }).to_string().into(), true).unwrap();
    let (mut response, mut text) = (response.await.unwrap().into_body(), Vec::new());
    while let Some(chunk) = response.data().await {
        text.extend(chunk.unwrap());
    }
    assert_mentions(str::from_utf8(&text).unwrap(), &["[\"a\",1]\n"]);
}
