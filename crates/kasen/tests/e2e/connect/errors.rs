//! Records that cannot be handled, and tasks that fail.

use super::*;

fn json_sink(topic: &str) -> Value {
    with(
        file_sink(topic),
        json!({ "value.converter": "JsonConverter", "value.converter.schemas.enable": false }),
    )
}

#[test]
fn a_bad_record_stops_a_sink_or_goes_to_its_dead_letters_once() {
    let mut node = node();
    send(&node, "in", ["1", "{", "3"]);
    configure(&node, "c", json_sink("in"));
    await_failure(&node, "c", &["offset 1 of in-0", "not JSON", "errors.tolerance=all"]);
    configure(
        &node,
        "c",
        with(
            json_sink("in"),
            json!({ "errors.tolerance": "all", "errors.deadletterqueue.topic.name": "dead" }),
        ),
    );
    await_equal(["1", "3"], || lines(&node, "in"));
    await_equal(1, || node.metric(r#"kasen_connector_rejected_records_total{connector="c",task="0"}"#));
    await_equal(["{"], || texts(&node, "dead"));
    node.stop();
    node.restart();
    send(&node, "in", ["4"]);
    await_equal(["1", "3", "4"], || lines(&node, "in"));
    let [letter] = &records(&node.address(), "dead")[..] else { panic!("there is not one letter") };
    let context = ["topic", "partition", "offset", "connector.name", "stage"]
        .map(|it| header(letter, &format!("__connect.errors.{it}")));
    assert_eq!(
        (text(&letter.key), context),
        ("k".to_owned(), ["in", "0", "1", "c", "VALUE_CONVERTER"].map(str::to_owned))
    );
    assert_mentions(&node.logs(), &["is passed over"]);
}

#[test]
fn a_sources_bad_records_go_to_its_dead_letters_as_they_were_read() {
    let node = node();
    append(&file(&node, "a"), [b"1\nx\n\xff\n", &[b'9'; 2000][..], b"\n5\n"].concat());
    let config = json!({
        "connector.class": "file-source", "file": "a", "topic": "numbers", "errors.tolerance": "all", "errors.deadletterqueue.topic.name": "dead",
        "errors.deadletterqueue.context.headers.enable": false,
        "transforms": "t", "transforms.t.type": "Cast$Value", "transforms.t.spec": "int32",
    });
    configure(&node, "c", config);
    await_equal(["1", "5"], || texts(&node, "numbers"));
    let letters = records(&node.address(), "dead");
    assert_eq!(
        Vec::from_iter(letters.iter().map(|it| (it.value.clone().unwrap()[0], it.headers.len()))),
        [(b'x', 0), (0xff, 0), (b'9', 0)]
    );
}

#[test]
fn a_task_that_fails_recovers_by_itself_and_its_metrics_say_so() {
    let node = node();
    send(&node, "in", ["a"]);
    let (config, name) = (
        with(file_sink("in"), json!({ "file": "folder/out", "errors.retry.delay.max.ms": 100 })),
        "q%22uo%5Cte",
    );
    expect(
        post("/connectors", json!({ "name": "q\"uo\\te", "config": config, "initial_state": "STOPPED" }))
            .on(&node),
        201,
    );
    append(&file(&node, "folder"), "in the way");
    steer(&node, name, "resume");
    await_failure(&node, name, &["folder"]);
    let metric = |name| node.metric(&format!(r#"kasen_connector_{name}{{connector="q\"uo\\te",task="0"}}"#));
    eventually("it is tried again", || metric("task_failures_total") > 2);
    assert_eq!(metric("task_running"), 0);
    fs::remove_file(file(&node, "folder")).unwrap();
    await_equal(["a"], || lines(&node, "folder/out"));
    await_equal([1, 1], || ["task_running", "records_total"].map(metric));
}

#[test]
fn an_error_that_is_not_the_records_is_never_passed_over() {
    let node = node();
    let schema = json!({ "schema": "\"boolean\"" });
    expect(post("/subjects/orders-value/versions", schema).on(&node), 200);
    configure(
        &node,
        "c",
        with(
            datagen("orders", 3),
            json!({ "value.converter": "AvroConverter", "errors.tolerance": "all", "errors.retry.delay.max.ms": 100 }),
        ),
    );
    await_failure(&node, "c", &["orders-value", "the registry says"]);
    expect(put("/config/orders-value", json!({ "compatibility": "NONE" })).on(&node), 200);
    await_equal(3, || texts(&node, "orders").len());
}

#[test]
fn a_sink_reads_only_what_is_committed() {
    let node = node();
    with_client(&node.address(), async |client| {
        let mut config = kasen_client::ProducerConfig::default();
        config.transactional_id = Some("t".into());
        let mut producer = kasen_client::TransactionalProducer::start(client, config).await.unwrap();
        for value in ["aborted", "committed"] {
            let mut transaction = producer.begin().await.unwrap();
            transaction.send(Record::new("in").value(value)).await.unwrap();
            transaction.flush().await.unwrap();
            if value == "aborted" { transaction.abort().await } else { transaction.commit().await }.unwrap();
        }
    });
    configure(&node, "c", file_sink("in"));
    await_equal(["committed"], || lines(&node, "in"));
}
