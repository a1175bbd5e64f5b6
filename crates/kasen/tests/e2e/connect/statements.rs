//! `kasen connector`, and SQL's statements about connectors.

use super::*;

/// What it prints, or else its error.
fn command(node: &Node, arguments: &[&str]) -> Result<String, String> {
    let output = kasen().args(arguments).args(["--url", node.http_url().unwrap()]).output().unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    if output.status.success() { Ok(out) } else { Err(error) }
}

#[test]
fn the_command_does_all_that_the_routes_do() {
    let node = node();
    let run = |line: &str| command(&node, &Vec::from_iter(["connector"].into_iter().chain(line.split(' '))));
    let [as_json, as_properties] = ["a.json", "b.properties"].map(|it| file(&node, it).display().to_string());
    fs::write(
        &as_json,
        format!("\u{feff}{}\r\n", json!({ "name": "ignored", "config": datagen("orders", 2) })),
    )
    .unwrap();
    fs::write(
        &as_properties,
        "\u{feff}# A sink\r\nconnector.class = file-sink \r\ntopics: orders\r\nfile=out\r\n",
    )
    .unwrap();
    assert_mentions(
        &run(&format!("create in {as_json} -c tasks.max=x --dry-run")).unwrap_err(),
        &["tasks.max"],
    );
    assert_mentions(&run(&format!("create in {as_json} --dry-run")).unwrap(), &["in is valid"]);
    assert_eq!(run("list --json").unwrap().trim(), "{}");
    assert_mentions(&run(&format!("create in {as_json}")).unwrap(), &["in is created"]);
    run(&format!("create out {as_properties}")).unwrap();
    await_equal(2, || lines(&node, "out").len());
    run("alter in -c iterations=3 --unset max.interval").unwrap();
    await_equal(3, || lines(&node, "out").len());
    assert_mentions(
        &run("describe in").unwrap(),
        &["The source in is RUNNING", "node-1", "Topics: orders", "iterations"],
    );
    assert_mentions(&run("offsets in").unwrap(), &[r#"{"current.iteration":3}"#]);
    assert_mentions(&run("offsets in --reset").unwrap_err(), &["stopped first"]);
    ["restart in", "stop in", "offsets in --reset", "resume in"]
        .iter()
        .for_each(|line| _ = run(line).unwrap());
    await_equal(6, || lines(&node, "out").len());
    ["pause out", "delete in"].iter().for_each(|line| _ = run(line).unwrap());
    assert_eq!(
        Vec::from_iter(run("list").unwrap().split_whitespace().skip(4)),
        ["out", "sink", "PAUSED", "PAUSED"]
    );
    assert_mentions(&run("describe in").unwrap_err(), &["not found"]);
    assert_mentions(&run("plugins").unwrap(), &["postgres-cdc", "exactly-once"]);
    assert_mentions(&run("plugins postgres-cdc").unwrap(), &["slot.name", "replication slot"]);
}

#[test]
fn sql_creates_lists_describes_and_drops_connectors() {
    const SOURCE: &str = r#"CONNECTOR IF NOT EXISTS `in` WITH ('connector.class' = 'datagen', "kafka.topic" = 'orders', 'iterations' = 2, 'max.interval' = 0, 'value.converter' = 'AvroConverter');"#;
    let node = node();
    let run = |statement: &str| command(&node, &["sql", "-e", statement]);
    assert_mentions(&run(&format!("CREATE SINK {SOURCE}")).unwrap_err(), &["datagen is a source"]);
    assert_mentions(&run(&format!("CREATE SOURCE {SOURCE}")).unwrap(), &["Created the connector in"]);
    assert_mentions(&run(&format!("CREATE SOURCE {SOURCE}")).unwrap(), &["already exists"]);
    await_equal(2, || texts(&node, "orders").len());
    let rows = run("CREATE STREAM connector WITH (KAFKA_TOPIC = 'orders', VALUE_FORMAT = 'AVRO'); DESCRIBE \
                 connector; SELECT orderid + 40 FROM connector;");
    assert_mentions(&rows.unwrap(), &["ORDERUNITS", "40", "41"]);
    assert_mentions(&run("SHOW CONNECTORS;").unwrap(), &["datagen", "RUNNING (1/1 tasks RUNNING)"]);
    assert!(!run("LIST SINK CONNECTORS;").unwrap().contains("datagen"));
    assert_mentions(&run("DESCRIBE CONNECTOR `in`;").unwrap(), &["Topics: orders", "node-1"]);
    assert_mentions(&run("SHOW CONNECTOR PLUGINS;").unwrap(), &["PostgresConnector"]);
    assert_mentions(
        &run("DROP CONNECTOR `in`; DROP CONNECTOR IF EXISTS `in`;").unwrap(),
        &["Dropped", "not found"],
    );
    assert_mentions(&run("DROP CONNECTOR `in`;").unwrap_err(), &["not found"]);

    let sink = "create sink\nconnector c with ('connector.class' = 'http-sink', 'topics' = 'none', \
             'http.api.url' = 'http://127.0.0.1:1', 'headers' = 'A: hush'";
    for (ending, status) in [(", 'colour' = 'red');", 400), (");", 200)] {
        let answer = post("/ksql", json!({ "ksql": format!("{sink}{ending}") })).on(&node);
        assert!(answer.status == status && !answer.body.contains("hush"), "{}", answer.body);
    }
}
