//! The object sink, with a folder for its store.

use std::collections::BTreeMap;

use parquet::file::reader::SerializedFileReader;

use super::*;

const DAY: i64 = 86_400_000;

fn archive(node: &Node, name: &str, more: Value) {
    let config = json!({
        "connector.class": "object-sink", "topics": "in", "storage.url": format!("file://{}", file(node, name).display()),
        "value.converter.schemas.enable": false, "rotate.schedule.interval.ms": 100, "errors.retry.delay.max.ms": 100,
    });
    configure(node, name, with(config, more));
}

/// By their paths below the topic's folder.
fn objects(node: &Node, name: &str) -> BTreeMap<String, String> {
    let top = file(node, name).join("topics/in");
    let (mut found, mut folders) = (BTreeMap::new(), vec![top.clone()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).into_iter().flatten().map(|it| it.unwrap().path()) {
            match fs::read(&path) {
                _ if path.extension().is_some_and(|it| it == "draft") => {}
                Ok(bytes) => {
                    _ = found.insert(
                        path.strip_prefix(&top).unwrap().display().to_string(),
                        String::from_utf8_lossy(&bytes).trim().replace('\n', " "),
                    )
                }
                Err(_) => folders.push(path),
            }
        }
    }
    found
}

#[track_caller]
fn await_objects(node: &Node, name: &str, expected: &[(&str, &str)]) {
    await_equal(
        BTreeMap::from_iter(expected.iter().map(|(path, text)| (path.to_string(), text.to_string()))),
        || objects(node, name),
    );
}

#[test]
fn objects_are_cut_by_count_and_by_time_and_lie_by_partition_field_or_time() {
    let node = Node::with(&[crate::client::SETTINGS, &[("log.retention.ms", "-1")]].concat());
    let [a, b, c] = [
        r#"{"k":"../x","t":"2024-01-31T20:00:00Z"}"#,
        r#"{"k":null,"t":0}"#,
        r#"{"k":"../x","t":"2024-02-01T01:00:00+09:00"}"#,
    ];
    crate::sql::send(
        &node.address(),
        "in",
        [(a, 0), (b, 1), (c, DAY)].map(|(value, time)| (String::new(), value.to_owned(), time)),
    );
    let (both, never) = (format!("{a} {b}"), json!({ "rotate.schedule.interval.ms": -1 }));
    archive(&node, "count", json!({ "flush.size": 2 }));
    archive(&node, "span", with(never, json!({ "rotate.interval.ms": DAY })));
    archive(&node, "field", json!({ "partitioner.class": "FieldPartitioner", "partition.field.name": "k" }));
    archive(&node, "day", json!({ "partitioner.class": "DailyPartitioner" }));
    let by_time = json!({
        "partitioner.class": "TimeBasedPartitioner",
        "path.format": "YYYY-MM-dd/'h'HH",
        "partition.duration.ms": DAY / 4,
    });
    archive(
        &node,
        "time",
        with(
            by_time,
            json!({ "timezone": "Asia/Tokyo", "timestamp.extractor": "RecordField", "timestamp.field": "t" }),
        ),
    );
    await_objects(
        &node,
        "count",
        &[("partition=0/in+0+0000000000.json", &both), ("partition=0/in+0+0000000002.json", c)],
    );
    await_objects(&node, "span", &[("partition=0/in+0+0000000000.json", &both)]);
    let outer = format!("{a} {c}");
    await_objects(
        &node,
        "field",
        &[
            ("k=..%2Fx/in+0+0000000000.json", &outer),
            ("k=__HIVE_DEFAULT_PARTITION__/in+0+0000000000.json", b),
        ],
    );
    await_objects(
        &node,
        "day",
        &[
            ("year=1970/month=01/day=01/in+0+0000000000.json", &both),
            ("year=1970/month=01/day=02/in+0+0000000000.json", c),
        ],
    );
    await_objects(
        &node,
        "time",
        &[("2024-02-01/h00/in+0+0000000000.json", &outer), ("1970-01-01/h06/in+0+0000000000.json", b)],
    );
    assert_eq!(get("/connectors/span/offsets").on(&node).json()["offsets"][0]["offset"]["kafka_offset"], 2);
}

#[test]
fn a_range_that_was_written_in_part_is_written_again_as_it_was() {
    let node = node();
    let [a, b] = ["a", "b"].map(|it| json!({ "k": it }).to_string());
    send(&node, "in", [&a, &b, &a]);
    append(&file(&node, "c/topics/in/k=b"), "in the way");
    let config = json!({ "partitioner.class": "FieldPartitioner", "partition.field.name": "k" });
    archive(&node, "c", config.clone());
    await_failure(&node, "c", &["k=b"]);
    // Neither more records nor another size move its end.
    send(&node, "in", [&b]);
    archive(&node, "c", json!({}));
    await_failure(&node, "c", &["0 to 3", "other names"]);
    archive(&node, "c", with(config, json!({ "flush.size": 1 })));
    fs::remove_file(file(&node, "c/topics/in/k=b")).unwrap();
    await_objects(
        &node,
        "c",
        &[
            ("k=a/in+0+0000000000.json", &format!("{a} {a}")),
            ("k=b/in+0+0000000000.json", &b),
            ("k=b/in+0+0000000003.json", &b),
        ],
    );
}

#[test]
fn a_topic_that_is_made_anew_replaces_no_object_and_a_link_leads_nowhere() {
    let (node, outside) = (node(), tempfile::tempdir().unwrap());
    send(&node, "in", ["1"]);
    archive(&node, "c", json!({}));
    await_equal(json!(1), || {
        get("/connectors/c/offsets").on(&node).json()["offsets"][0]["offset"]["kafka_offset"].clone()
    });
    steer(&node, "c", "stop");
    with_client(&node.address(), async |client| Admin::new(client).delete_topic("in").await.unwrap());
    await_equal(json!([]), || get("/connectors/c/offsets").on(&node).json()["offsets"].take());
    send(&node, "in", ["2"]);
    steer(&node, "c", "resume");
    await_failure(&node, "c", &["in-0 is back at offset 0", "topics.dir"]);
    await_objects(&node, "c", &[("partition=0/in+0+0000000000.json", "1")]);

    std::os::unix::fs::symlink(outside.path(), file(&node, "linked/topics")).unwrap();
    archive(&node, "linked", json!({}));
    await_failure(&node, "linked", &["cannot write topics/in"]);
    assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
}

#[test]
fn another_schema_begins_another_object_and_a_tombstone_is_not_written() {
    let node = node();
    send(&node, "in", [r#"{"a":1}"#, "null", r#"{"a":2}"#, r#"{"a":3,"b":["x"]}"#]);
    let parquet = json!({ "format.class": "ParquetFormat", "parquet.codec": "zstd" });
    archive(&node, "c", parquet.clone());
    await_failure(&node, "c", &["offset 1", "tombstone"]);
    archive(&node, "c", with(parquet, json!({ "behavior.on.null.values": "ignore" })));
    await_equal(2, || objects(&node, "c").len());
    let rows = ["00", "03"].map(|first| {
        let file = fs::File::open(file(
            &node,
            &format!("c/topics/in/partition=0/in+0+00000000{first}.zstd.parquet"),
        ))
        .unwrap();
        String::from_iter(
            SerializedFileReader::new(file).unwrap().into_iter().map(|row| row.unwrap().to_string()),
        )
    });
    assert_eq!(rows, ["{a: 1}{a: 2}", r#"{a: 3, b: ["x"]}"#]);
}

#[test]
fn settings_that_cannot_be_exact_or_do_not_go_together_are_refused() {
    let node = node();
    let config = json!({
        "connector.class": "S3SinkConnector",
        "topics": "in",
        "storage.url": format!("file://{}", file(&node, "c").display()),
    });
    let by_time = |format: &str| {
        json!({
            "partitioner.class": "TimeBasedPartitioner",
            "partition.duration.ms": 1,
            "path.format": format,
        })
    };
    for (more, key) in [
        (json!({ "timestamp.extractor": "Wallclock" }), "timestamp.extractor"),
        (json!({ "partition.field.name": "k" }), "partition.field.name"),
        (json!({ "topics.dir": "../up" }), "topics.dir"),
        (json!({ "s3.bucket.name": "both" }), "s3.bucket.name"),
        (by_time("year=YYYY"), "path.format"),
        (with(by_time("YYYY"), json!({ "timezone": "Mars" })), "timezone"),
    ] {
        refused(&node, with(config.clone(), more), &[key]);
    }
    // Were it let through, the unknown option would still keep the store from looking for an identity.
    let elsewhere =
        json!({ "storage.url": "s3://b", "store.url": "http://127.0.0.1:1", "storage.option.unknown": 1 });
    refused(&node, with(config, elsewhere), &["storage.url", "a key of its own"]);
}
