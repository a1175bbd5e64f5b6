//! Transforms and predicates.

use super::*;

/// Each step is a class, and its settings.
fn chain(steps: &[(&str, Value)]) -> Value {
    let mut config =
        json!({ "transforms": Vec::from_iter((0..steps.len()).map(|it| format!("t{it}"))).join(", ") });
    for (number, (class, settings)) in steps.iter().enumerate() {
        for (key, value) in with(settings.clone(), json!({ "type": class })).as_object().unwrap() {
            config[format!("transforms.t{number}.{key}")] = value.clone();
        }
    }
    config
}

#[test]
fn each_transform_changes_a_value_with_a_schema_and_one_without() {
    let payload = json!({ "at": 86_400_123, "id": "7", "user": { "name": "a", "pin": 1234 } });
    let user = json!({
        "field": "user",
        "type": "struct",
        "fields": [{ "field": "name", "type": "string" }, { "field": "pin", "type": "int32" }],
    });
    let schema = json!({
        "type": "struct",
        "fields": [{ "field": "at", "type": "int64" }, { "field": "id", "type": "string" }, user],
    });
    let only = |name: &str| ("ExtractField$Value", json!({ "field": name }));
    let time = |settings| ("TimestampConverter$Value", with(json!({ "field": "at" }), settings));
    let cases = [
        (vec![only("user.pin")], "1234"),
        (vec![only("id"), ("HoistField$Value", json!({ "field": "w" }))], r#"{"w":"7"}"#),
        (
            vec![("Flatten$Value", json!({ "delimiter": "_" }))],
            r#"{"at":86400123,"id":"7","user_name":"a","user_pin":1234}"#,
        ),
        (
            vec![("ReplaceField$Value", json!({ "exclude": "user", "renames": "id:key" }))],
            r#"{"at":86400123,"key":"7"}"#,
        ),
        (
            vec![
                ("ReplaceField$Value", json!({ "include": "id" })),
                ("Cast$Value", json!({ "spec": "id:int16" })),
            ],
            r#"{"id":7}"#,
        ),
        (vec![only("user"), ("MaskField$Value", json!({ "fields": "pin,name" }))], r#"{"name":"","pin":0}"#),
        (
            vec![only("user"), ("MaskField$Value", json!({ "fields": "name", "replacement": "***" }))],
            r#"{"name":"***","pin":1234}"#,
        ),
        (
            vec![
                only("user"),
                (
                    "InsertField$Value",
                    json!({ "offset.field": "o", "partition.field": "p!", "static.field": "s", "static.value": "x" }),
                ),
            ],
            r#"{"name":"a","pin":1234,"p":0,"o":0,"s":"x"}"#,
        ),
        (
            vec![
                time(json!({ "target.type": "string", "format": "yyyy/MM/dd 'at' HH:mm:ss.SSS" })),
                only("at"),
            ],
            "1970/01/02 at 00:00:00.123",
        ),
        (vec![time(json!({ "target.type": "Date" })), only("at")], "1970-01-02"),
        (
            vec![
                time(json!({ "target.type": "string", "format": "dd.MM.yyyy" })),
                time(json!({ "target.type": "unix", "format": "dd.MM.yyyy", "unix.precision": "seconds" })),
                only("at"),
            ],
            "86400",
        ),
        (
            vec![
                only("at"),
                (
                    "SetSchemaMetadata$Value",
                    json!({ "schema.name": "org.apache.kafka.connect.data.Timestamp" }),
                ),
            ],
            "1970-01-02T00:00:00.123Z",
        ),
    ];
    let node = node();
    send(&node, "true", [json!({ "schema": schema, "payload": payload }).to_string(), "null".to_owned()]);
    send(&node, "false", [payload.to_string(), "null".to_owned()]);
    for (number, (steps, expected)) in cases.iter().enumerate() {
        for topic in ["true", "false"] {
            let name = format!("{topic}{number}");
            let config = json!({
                "file": name,
                "value.converter": "JsonConverter",
                "value.converter.schemas.enable": topic,
            });
            configure(&node, &name, with(with(file_sink(topic), config), chain(steps)));
            await_equal([expected, "null"], || lines(&node, &name));
        }
    }
}

#[test]
fn keys_headers_and_topics_are_changed_where_predicates_say() {
    let node = node();
    append(&file(&node, "in/a.jsonl"), "{\"id\":1,\"kind\":\"a\"}\nnull\n");
    let only_if =
        |name: &str, negate: bool, settings| with(settings, json!({ "predicate": name, "negate": negate }));
    let steps = [
        ("Filter", only_if("dead", false, json!({}))),
        ("Filter", only_if("named", true, json!({}))),
        ("ValueToKey", json!({ "fields": "id" })),
        ("ExtractField$Key", json!({ "field": "id" })),
        ("HeaderFrom$Value", json!({ "fields": "kind", "headers": "k", "operation": "move" })),
        ("InsertHeader", json!({ "header": "h", "value.literal": "v" })),
        ("DropHeaders", json!({ "headers": "file.name,file.line" })),
        ("RegexRouter", only_if("raw", false, json!({ "regex": "raw-(.*)", "replacement": "$1_clean" }))),
        ("RegexRouter", only_if("raw", false, json!({ "regex": ".*", "replacement": "never" }))),
        ("TimestampRouter", json!({ "timestamp.format": "'y'yyyy" })),
    ];
    let config = json!({
        "connector.class": "folder-source", "input.path": "in", "topic": "raw-orders", "file.minimum.age.ms": 0,
        "key.converter": "StringConverter", "value.converter": "StringConverter",
        "predicates": "dead,named,raw",
        "predicates.dead.type": "org.apache.kafka.connect.transforms.predicates.RecordIsTombstone",
        "predicates.named.type": "HasHeaderKey", "predicates.named.name": "file.name",
        "predicates.raw.type": "TopicNameMatches", "predicates.raw.pattern": "raw-.*",
    });
    configure(&node, "c", with(config, chain(&steps)));
    let topic = retry("it has written", || {
        get("/connectors/c/topics").on(&node).json()["c"]["topics"][0]
            .as_str()
            .map(str::to_owned)
            .ok_or(String::new())
    });
    assert!(topic.starts_with("orders_clean-y2") && topic.len() == 18, "{topic}");
    await_equal([r#"{"id":1}"#], || texts(&node, &topic));
    let record = &records(&node.address(), &topic)[0];
    assert_eq!(
        (text(&record.key), header(record, "k"), header(record, "h"), record.headers.len()),
        ("1".into(), "a".into(), "v".into(), 2)
    );
}

#[test]
fn a_change_event_becomes_its_row() {
    let node = node();
    let event = |op, before, after| {
        json!({ "op": op, "before": before, "after": after, "source": { "table": "t" } }).to_string()
    };
    send(
        &node,
        "events",
        [
            event("c", json!(null), json!({ "id": 1 })),
            event("d", json!({ "id": 1 }), json!(null)),
            "null".to_owned(),
            "2".to_owned(),
        ],
    );
    let (row, deleted) =
        (r#"{"id":1,"__op":"c","__t":"t"}"#, r#"{"id":1,"__op":"d","__t":"t","__deleted":"true"}"#);
    let kept = r#"{"id":1,"__op":"c","__t":"t","__deleted":"false"}"#;
    let cases: [(_, &[_]); 4] = [
        ("tombstone", &[row, "null", "2"]),
        ("drop", &[row, "2"]),
        ("rewrite", &[kept, deleted, "2"]),
        ("rewrite-with-tombstone", &[kept, deleted, "null", "2"]),
    ];
    for (mode, expected) in cases {
        let step = (
            "io.debezium.transforms.ExtractNewRecordState",
            json!({ "delete.tombstone.handling.mode": mode, "add.fields": "op,table:t" }),
        );
        let config = json!({
            "file": mode,
            "value.converter": "JsonConverter",
            "value.converter.schemas.enable": false,
        });
        configure(&node, mode, with(with(file_sink("events"), config), chain(&[step])));
        await_equal(expected, || lines(&node, mode));
    }
}

#[test]
fn a_transform_that_would_lose_or_leak_something_fails_the_record() {
    let node = node();
    let schema = json!({
        "type": "struct",
        "fields": [{ "field": "a", "type": "double" }, { "field": "b", "type": "int32" }],
    });
    send(&node, "in", [json!({ "schema": schema, "payload": { "a": 1.5, "b": 300 } }).to_string()]);
    let cases = [
        (("Cast$Value", json!({ "spec": "a:int32" })), "field a"),
        (("Cast$Value", json!({ "spec": "b:int8" })), "300 is no int8"),
        (("MaskField$Value", json!({ "fields": "c" })), "no field c"),
        (("ReplaceField$Value", json!({ "renames": "a:b" })), "two fields named b"),
    ];
    for (step, words) in cases {
        configure(
            &node,
            "c",
            with(with(file_sink("in"), json!({ "value.converter": "JsonConverter" })), chain(&[step])),
        );
        await_failure(&node, "c", &["the transform t0", words]);
    }
}
