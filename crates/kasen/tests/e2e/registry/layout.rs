//! The topic `_schemas`.

use super::*;

const TOPIC: &str = "_schemas";
/// With the hash of `{"schemaType":"JSON","schema":"{}"}`.
const RETIRED: &str =
    r#"{"id":1,"sha256":"385265e2c32d800763254869cdc6e1dc8939257c41f7e147b39f647e553b072b"}"#;

/// Each committed key and value, as it is stored.
fn stored(node: &Node) -> Vec<(String, Option<String>)> {
    let mut command = kasen();
    command.args([
        "consume",
        TOPIC,
        "--from-beginning",
        "--until-end",
        "--json",
        "--isolation-level=read_committed",
        "-b",
        &node.address(),
    ]);
    let printed = String::from_utf8(command.output().unwrap().stdout).unwrap();
    let records = printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    records
        .map(|it| (it["key"].as_str().unwrap().to_owned(), it["value"].as_str().map(str::to_owned)))
        .collect()
}

#[test]
fn its_records_are_laid_out_as_confluents() {
    let node = Node::start();
    register(&node, "a", of_type("JSON", "{}"));
    ok(&node, put("/config", json!({ "compatibility": "FULL" })));
    ok(&node, put("/mode/b", json!({ "mode": "IMPORT" })));
    ok(&node, delete("/subjects/a"));
    ok(&node, delete("/subjects/a?permanent=true"));
    let key = r#"{"keytype":"SCHEMA","subject":"a","version":1,"magic":1}"#;
    let expected = [
        (
            key,
            Some(r#"{"subject":"a","version":1,"id":1,"schemaType":"JSON","schema":"{}","deleted":false}"#),
        ),
        (r#"{"keytype":"CONFIG","subject":null,"magic":0}"#, Some(r#"{"compatibilityLevel":"FULL"}"#)),
        (r#"{"keytype":"MODE","subject":"b","magic":0}"#, Some(r#"{"mode":"IMPORT","subject":"b"}"#)),
        (key, Some(r#"{"subject":"a","version":1,"id":1,"schemaType":"JSON","schema":"{}","deleted":true}"#)),
        (key, None),
        (r#"{"keytype":"NOOP","subject":"kasen.retired.id.1","magic":0}"#, Some(RETIRED)),
        (r#"{"keytype":"NOOP","subject":"kasen.highest.id","magic":0}"#, Some(r#"{"id":1}"#)),
    ];
    assert_eq!(stored(&node), expected.map(|(key, value)| (key.to_owned(), value.map(str::to_owned))));
}

#[test]
fn a_topic_that_confluents_registry_wrote_keeps_its_ids() {
    let node = Node::start();
    node.connect().create_topic(TOPIC, 1, &[("flush.messages", "1000")]);
    let schema = |subject: &str, version: i32, id: i32, text: &str| {
        let key = json!({ "keytype": "SCHEMA", "subject": subject, "version": version, "magic": 1 });
        let value = json!({ "subject": subject, "version": version, "id": id, "guid": "g", "schemaType": "PROTOBUF", "schema": text, "deleted": false, "ts": 1 });
        TestRecord::keyed(key.to_string(), value.to_string())
    };
    let text = "syntax = \"proto3\";\n\nmessage M {\n  N n = 1;\n\n  message N {}\n}\n";
    let records = [
        TestRecord::tombstone(r#"{"keytype":"NOOP","magic":0}"#),
        schema("a", 1, 40, text),
        TestRecord::keyed("not JSON", "x"),
        TestRecord::keyed(
            r#"{"keytype":"SCHEMA","subject":"x","version":1,"magic":1}"#,
            r#"{"id":50,"schemaType":"XSD"}"#,
        ),
        schema(":.other:a", 1, 40, "message Other {}"),
        schema("b", 1, 41, "message B {}"),
        schema("b", 2, 42, "message B {} message C {}"),
        TestRecord::keyed(
            r#"{"keytype":"DELETE_SUBJECT","subject":"b","magic":0}"#,
            r#"{"subject":"b","version":1}"#,
        ),
        TestRecord::keyed(
            r#"{"keytype":"CONFIG","subject":"a","magic":0}"#,
            r#"{"subject":"a","compatibilityLevel":"NONE"}"#,
        ),
    ];
    node.connect().produce(TOPIC, 0, TestBatch::of(records).build());

    assert_eq!(ok(&node, get("/schemas/ids/40"))["schema"], text);
    assert_eq!(register(&node, "a", of_type("PROTOBUF", &text.replace('\n', " "))), 40);
    assert_eq!(ok(&node, get("/subjects/b/versions")), json!([2]));
    assert_eq!(ok(&node, get("/config/a")), json!({ "compatibilityLevel": "NONE" }));
    assert_mentions(&node.logs(), &["passing over a record of _schemas", "another context"]);

    // No id is given out until the topic is made to keep it.
    assert_mentions(&refused(&node, post("/subjects/c/versions", record(&[])), 42205), &["flush.messages=1"]);
    let status = kasen()
        .args(["topic", "alter", TOPIC, "--config", "flush.messages=1", "-b", &node.address()])
        .output()
        .unwrap()
        .status;
    assert!(status.success());
    assert_eq!(register(&node, "c", record(&[])), 51);
}

#[test]
fn ids_are_not_reused_once_compaction_has_removed_every_trace_of_them() {
    let mut cluster = Cluster::builder().combined(&[1]).set("log.cleaner.backoff.ms", "20").start();
    register(&cluster[1], "gone", record(&["a"]));
    for (key, value) in
        [("segment.ms", "1"), ("delete.retention.ms", "1"), ("min.cleanable.dirty.ratio", "0.0")]
    {
        cluster.set_topic_config(TOPIC, key, value);
    }
    ok(&cluster[1], delete("/subjects/gone"));
    ok(&cluster[1], delete("/subjects/gone?permanent=true"));
    let mut levels = ["NONE", "FULL"].into_iter().cycle();
    eventually("the subject is compacted away", || {
        set_level(&cluster[1], "filler", levels.next().unwrap());
        stored(&cluster[1]).iter().all(|(key, _)| !key.contains("gone"))
    });
    cluster.kill(1);
    cluster.restart(1);
    assert_eq!(register(&cluster[1], "next", record(&["b"])), 2);
    ok(&cluster[1], put("/mode/back", json!({ "mode": "IMPORT" })));
    let other = post("/subjects/back/versions", with(record(&["c"]), "id", 1));
    assert_mentions(&refused(&cluster[1], other, 42205), &["a deleted schema had that id"]);
    assert_eq!(register(&cluster[1], "back", with(record(&["a"]), "id", 1)), 1);
}

#[test]
fn a_topic_that_is_deleted_or_replaced_is_read_afresh() {
    let cluster = Cluster::start(1);
    register(&cluster[1], "old", record(&["a"]));
    crate::tiering::collection::delete_topic(&cluster, TOPIC);
    assert_eq!(ok(&cluster[1], get("/subjects")), json!([]));
    register(&cluster[1], "new", record(&["b"]));
    assert_eq!(ok(&cluster[1], get("/subjects")), json!(["new"]));
}
