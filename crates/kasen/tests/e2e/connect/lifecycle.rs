//! Creating, changing, steering and deleting connectors, and their offsets.

use super::*;

fn follow(file: &str) -> Value {
    json!({
        "connector.class": "org.apache.kafka.connect.file.FileStreamSourceConnector",
        "file": file,
        "topic": "lines",
    })
}

fn states(node: &Node, name: &str) -> Value {
    let status = status(node, name);
    json!([
        status["connector"]["state"],
        Value::from_iter(status["tasks"].as_array().unwrap().iter().map(|it| it["state"].clone()))
    ])
}

#[test]
fn a_connector_is_created_read_changed_and_deleted() {
    let node = node();
    assert!(expect(get("/").on(&node), 200)["kafka_cluster_id"].is_string());
    let document = json!({ "name": "a/b c", "config": follow("a") });
    let created = expect(post("/connectors", document.clone()).on(&node), 201);
    let config = with(follow("a"), json!({ "name": "a/b c" }));
    assert_eq!(
        created,
        json!({ "name": "a/b c", "config": config, "tasks": [{ "connector": "a/b c", "task": 0 }], "type": "source" })
    );
    assert_refused(post("/connectors/", document).on(&node), 409, &["already exists"]);
    let path = "/connectors/a%2Fb%20c";
    assert_eq!(get(path).on(&node).json(), created);
    assert_eq!(get("/connectors").on(&node).json(), json!(["a/b c"]));
    assert_eq!(get("/connectors?expand=info&expand=status").on(&node).json()["a/b c"]["info"], created);
    assert_eq!(get(&format!("{path}/tasks")).on(&node).json()[0]["config"], config);

    append(&file(&node, "a"), "one\n");
    await_equal(["one"], || texts(&node, "lines"));
    assert_eq!(
        get(&format!("{path}/tasks/0/status")).on(&node).json(),
        json!({ "id": 0, "state": "RUNNING", "worker_id": "node-1" })
    );
    expect(get(&format!("{path}/tasks/1/status")).on(&node), 404);
    expect(patch(&format!("{path}/config"), json!({ "topic": "other" })).on(&node), 200);
    append(&file(&node, "a"), "two\n");
    await_equal(["two"], || texts(&node, "other"));
    await_equal(json!({ "a/b c": { "topics": ["lines", "other"] } }), || {
        get(&format!("{path}/topics")).on(&node).json()
    });
    expect(put(&format!("{path}/topics/reset"), Value::Null).on(&node), 202);
    assert_eq!(get(&format!("{path}/topics")).on(&node).json(), json!({ "a/b c": { "topics": [] } }));

    expect(delete(path).on(&node), 204);
    assert_refused(get(path).on(&node), 404, &["not found"]);
    // One of the same name goes on where it left off.
    append(&file(&node, "a"), "three\n");
    expect(put(&format!("{path}/config"), follow("a")).on(&node), 201);
    await_equal(["one", "three"], || texts(&node, "lines"));
}

#[test]
fn it_is_paused_stopped_and_restarted_and_that_outlasts_the_node() {
    let mut node = node();
    append(&file(&node, "a"), "one\n");
    expect(
        post("/connectors", json!({ "name": "c", "config": follow("a"), "initial_state": "PAUSED" }))
            .on(&node),
        201,
    );
    node.kill();
    node.restart();
    assert_eq!(states(&node, "c"), json!(["PAUSED", ["PAUSED"]]));
    assert_eq!(texts(&node, "lines"), [""; 0]);
    steer(&node, "c", "resume");
    await_equal(["one"], || texts(&node, "lines"));
    for (path, status) in
        [("restart", 204), ("restart?includeTasks=true&onlyFailed=true", 202), ("tasks/0/restart", 204)]
    {
        expect(post(&format!("/connectors/c/{path}"), Value::Null).on(&node), status);
    }
    steer(&node, "c", "stop");
    assert_eq!(states(&node, "c"), json!(["STOPPED", []]));
    append(&file(&node, "a"), "two\n");
    configure(&node, "c", with(follow("a"), json!({ "errors.log.enable": false })));
    assert_eq!((states(&node, "c"), texts(&node, "lines").len()), (json!(["STOPPED", []]), 1));
    steer(&node, "c", "resume");
    node.stop();
    node.restart();
    await_equal(["one", "two"], || texts(&node, "lines"));
}

#[test]
fn the_offsets_of_a_stopped_source_and_sink_are_changed_and_reset() {
    let node = node();
    append(&file(&node, "a"), "one\ntwo\n");
    configure(&node, "in", follow("a"));
    send(&node, "out", ["a", "b", "c"]);
    configure(&node, "out", file_sink("out"));
    let offsets = |name| get(&format!("/connectors/{name}/offsets")).on(&node).json()["offsets"].take();
    let of_sink = |offset| json!([{ "partition": { "kafka_topic": "out", "kafka_partition": 0 }, "offset": { "kafka_offset": offset } }]);
    await_equal(json!(8), || offsets("in").pointer("/0/offset/position").cloned().unwrap_or_default());
    await_equal(of_sink(3), || offsets("out"));
    for (name, changed) in [
        ("in", json!([{ "partition": { "filename": "a" }, "offset": { "position": 4 } }])),
        ("out", of_sink(2)),
    ] {
        let path = format!("/connectors/{name}/offsets");
        assert_refused(delete(&path).on(&node), 400, &["stopped first"]);
        steer(&node, name, "stop");
        assert_refused(patch(&path, json!({ "offsets": 1 })).on(&node), 400, &["offsets"]);
        expect(patch(&path, json!({ "offsets": changed })).on(&node), 200);
        assert_eq!(offsets(name), changed);
        steer(&node, name, "resume");
    }
    await_equal(["one", "two", "two"], || texts(&node, "lines"));
    await_equal(of_sink(3), || offsets("out"));
    for name in ["in", "out"] {
        steer(&node, name, "stop");
        expect(delete(&format!("/connectors/{name}/offsets")).on(&node), 200);
        assert_eq!(offsets(name), json!([]));
        steer(&node, name, "resume");
    }
    await_equal(["one", "two", "two", "one", "two"], || texts(&node, "lines"));
    await_equal(["a", "b", "c", "c", "a", "b", "c"], || lines(&node, "out"));
}

#[test]
fn a_bad_configuration_is_refused_by_its_setting() {
    let node = node();
    let transform = |class: &str| json!({ "transforms": "t", "transforms.t.type": class });
    let cases: [(Value, &[&str]); 19] = [
        (json!({ "connector.class": "com.example.Mine" }), &["connector.class", "file-source"]),
        (json!({ "file": null }), &["file: it is needed"]),
        (json!({ "tasks.max": "many" }), &["tasks.max", "1 to 64"]),
        (json!({ "task.max": 1 }), &["task.max", "did you mean tasks.max?"]),
        (
            json!({ "batch.size": 1, "anything.else": 1 }),
            &["batch.size: lines are committed", "anything.else"],
        ),
        (json!({ "topic": "a b" }), &["topic", "no name for a topic"]),
        (json!({ "topic": "_schemas" }), &["topic", "the cluster's own"]),
        (json!({ "topic": ["a"] }), &["topic", "a string"]),
        (json!({ "name": "other" }), &["name"]),
        (json!({ "value.converter": "Mine" }), &["value.converter", "no such converter"]),
        (
            json!({ "value.converter": "AvroConverter", "value.converter.schema.registry.url": "x" }),
            &["schema.registry.url", "own registry"],
        ),
        (json!({ "errors.tolerance": "some" }), &["errors.tolerance", "none, all"]),
        (
            json!({ "errors.deadletterqueue.topic.name": "dead" }),
            &["errors.deadletterqueue.topic.name", "errors.tolerance=all"],
        ),
        (json!({ "tasks.nodes": "7" }), &["tasks.nodes"]),
        (transform("Mine"), &["transforms.t.type", "no such transform"]),
        (transform("HoistField$Value"), &["transforms.t.field"]),
        (with(transform("Filter"), json!({ "transforms.t.predicate": "p" })), &["transforms.t.predicate"]),
        (
            with(
                transform("RegexRouter"),
                json!({ "transforms.t.regex": "(", "transforms.t.replacement": "x" }),
            ),
            &["transforms.t.regex"],
        ),
        (json!({ "topic.creation.groups": "a" }), &["topic.creation.groups"]),
    ];
    cases.into_iter().for_each(|(more, mentions)| refused(&node, with(follow("a"), more), mentions));
    refused(&node, with(file_sink("a"), json!({ "topics": null })), &["topics", "topics.regex"]);
    refused(
        &node,
        json!({ "connector.class": "http-webhook", "kafka.topic": "a", "exactly.once.support": "required" }),
        &["exactly.once.support"],
    );
    refused(&node, with(follow("a"), json!({ "x": "y".repeat(300_000) })), &["256 KiB"]);
    assert_refused(
        Call { body: "{".to_owned(), ..post("/connectors", Value::Null) }.on(&node),
        400,
        &["not JSON"],
    );
    assert_refused(post("/connectors", follow("a")).on(&node), 400, &["within \"config\""]);
    assert_eq!(get("/connectors").on(&node).json(), json!([]));
}

#[test]
fn topics_are_made_as_asked_and_a_sink_finds_new_ones() {
    let node = node();
    configure(&node, "out", with(file_sink("out"), json!({ "topics": null, "topics.regex": "made-.*" })));
    let shape = json!({
        "topic.creation.default.partitions": 3,
        "topic.creation.default.retention.ms": 987_654_321,
        "producer.override.compression.type": "zstd",
    });
    configure(&node, "in", with(datagen("made-1", 20), shape));
    await_equal(20, || lines(&node, "out").len());
    send(&node, "made-2", ["later"]);
    send(&node, "not-made-3", ["never"]);
    await_equal(Some("later".to_owned()), || lines(&node, "out").into_iter().nth(20));
    with_client(&node.address(), async |client| {
        let (admin, topic) = (Admin::new(client), kasen_client::Resource::Topic("made-1".into()));
        assert_eq!(admin.describe_topic("made-1").await.unwrap().partitions.len(), 3);
        assert!(
            admin
                .describe_config(&topic)
                .await
                .unwrap()
                .iter()
                .any(|it| it.value.as_deref() == Some("987654321"))
        );
        assert_eq!(admin.group_offsets("connect-out").await.unwrap().len(), 4);
    });
    configure(
        &node,
        "new",
        with(file_sink("made-2"), json!({ "consumer.override.auto.offset.reset": "latest" })),
    );
    await_equal(json!(1), || {
        get("/connectors/new/offsets").on(&node).json()["offsets"][0]["offset"]["kafka_offset"].clone()
    });
    send(&node, "made-2", ["newest"]);
    await_equal(["newest"], || lines(&node, "made-2"));
}

#[test]
fn the_service_costs_nothing_until_it_is_used_and_can_be_left_out() {
    let node = node();
    assert_eq!((get("/connectors").on(&node).json(), get("/health").on(&node).status), (json!([]), 200));
    with_client(&node.address(), async |client| {
        assert_eq!(Admin::new(client).list_topics().await.unwrap().len(), 0)
    });
    assert_eq!(get("/connectors").on(&Node::with(&[("services", "registry")])).status, 404);
}

#[test]
fn the_offsets_of_a_paused_sink_are_committed_again_so_that_they_do_not_expire() {
    let mut node = node();
    send(&node, "in", ["a"]);
    configure(&node, "c", file_sink("in"));
    let offset = |node: &Node| {
        get("/connectors/c/offsets").on(node).json()["offsets"][0]["offset"]["kafka_offset"].clone()
    };
    await_equal(json!(1), || offset(&node));
    steer(&node, "c", "pause");
    let commits = |node: &Node| {
        let all = records(&node.address(), "__consumer_offsets");
        all.iter().filter(|it| ["connect-c", "in"].iter().all(|part| text(&it.key).contains(part))).count()
    };
    let before = commits(&node);
    node.kill();
    node.restart();
    eventually("they are renewed", || commits(&node) > before);
    assert_eq!(offset(&node), 1);
}
