//! Registering, reading, deleting and importing.

use super::*;

#[test]
fn one_schema_has_one_id_under_every_subject_and_in_every_layout() {
    let node = Node::start();
    let spaced = json!({ "schema": r#"{ "name": "Order", "fields": [{ "type": {"type": "int"}, "name": "a" }], "type": "record" }"# });
    let ids = [
        ("a", record(&["a"])),
        ("a", spaced.clone()),
        ("b%2F%E6%B2%B3", spaced.clone()),
        ("a", record(&["a", "b?"])),
    ];
    assert_eq!(ids.map(|(subject, request)| register(&node, subject, request)), [1, 1, 1, 2]);

    let text = r#"{"type":"record","name":"Order","fields":[{"name":"a","type":"int"}]}"#;
    let first = json!({ "subject": "a", "version": 1, "id": 1, "schema": text });
    for (call, expected) in [
        (get("/subjects"), json!(["a", "b/河"])),
        (get("/subjects?subjectPrefix=b"), json!(["b/河"])),
        (get("/subjects?offset=1&limit=1&subjectPrefix=:*:"), json!(["b/河"])),
        (get("/subjects/a/versions"), json!([1, 2])),
        (get("/subjects/a/versions/1"), first.clone()),
        (post("/subjects/a", spaced), first),
        (get("/subjects/a/versions/1/schema"), serde_json::from_str(text).unwrap()),
        (get("/schemas/ids/1?fetchMaxId=True"), json!({ "schema": text, "maxId": 2 })),
        (get("/schemas/ids/1/subjects"), json!(["a", "b/河"])),
        (get("/schemas/ids/2/versions"), json!([{ "subject": "a", "version": 2 }])),
        (get("/schemas/types"), json!(["AVRO", "JSON", "PROTOBUF"])),
    ] {
        assert_eq!(ok(&node, call.clone()), expected, "{}", call.path);
    }
    assert_eq!(
        ["latest", "-1"].map(|it| ok(&node, get(&format!("/subjects/a/versions/{it}")))["id"].take()),
        [2, 2]
    );
    assert_eq!(
        ["/schemas", "/schemas?latestOnly=true"].map(|it| ok(&node, get(it)).as_array().unwrap().len()),
        [3, 2]
    );
    assert_mentions(&get("/subjects").on(&node).head, &["application/vnd.schemaregistry.v1+json"]);
}

#[test]
fn each_mistake_has_confluents_code() {
    let node = Node::start();
    register(&node, "a", record(&["a"]));
    let versions = "/subjects/a/versions";
    let (long, deep) = (" ".repeat(1 << 20) + "\"int\"", "[".repeat(100_000));
    for (call, code, part) in [
        (get("/subjects/b/versions"), 40401, "'b' not found"),
        (get("/subjects/a/versions/2"), 40402, "Version 2"),
        (get("/schemas/ids/2"), 40403, "Schema 2"),
        (post("/subjects/a", record(&["b"])), 40403, "not found"),
        (get("/subjects/a/versions/0"), 42202, "from 1"),
        (get("/subjects/:.other:a/versions"), 42208, "no contexts"),
        (get("/subjects/a%00/versions"), 42208, "control"),
        (get("/subjects?limit=x"), 400, "limit"),
        (get("/schemas/ids/1?format=resolved"), 400, "serialized"),
        (Call { body: "{".into(), ..post(versions, json!(0)) }, 400, "body"),
        (post(versions, json!({})), 42201, "no \"schema\""),
        (post(versions, of_type("XML", "<a/>")), 42201, "XML"),
        (
            post(
                versions,
                of_type(
                    "AVRO",
                    r#"{"type":"record","name":"R","fields":[{"name":"f","type":"int","default":"x"}]}"#,
                ),
            ),
            42201,
            "field f",
        ),
        (post(versions, of_type("PROTOBUF", "message {")), 42201, "line 1"),
        (post(versions, of_type("JSON", r#"{"$ref":"other.json"}"#)), 42201, "never fetched"),
        (post(versions, of_type("AVRO", &long)), 42201, "limit is 1048576"),
        (post(versions, of_type("JSON", &deep)), 42201, "levels deep"),
        (post(versions, with(record(&["a", "b?"]), "version", 3)), 42201, "would be 2"),
        (post(versions, with(record(&["a", "b?"]), "id", 9)), 42205, "not in import mode"),
        (get("/config/a"), 40408, "subject-level"),
        (get("/mode/a"), 40409, "subject-level"),
        (put("/config", json!({ "compatibility": "SIDEWAYS" })), 42203, "SIDEWAYS"),
        (put("/config", json!({ "alias": "b" })), 42203, "no setting alias"),
        (put("/mode", json!({ "mode": "LOUD" })), 42204, "Valid values"),
        (put("/mode", json!({ "mode": "IMPORT" })), 42205, "force=true"),
    ] {
        assert_mentions(&refused(&node, call, code), &[part]);
    }
    assert_eq!(ok(&node, get(versions)), json!([1]));
}

#[test]
fn a_schema_as_large_as_the_limit_is_stored() {
    let node = Node::start();
    let text = format!(r#"{{"description":"{}"}}"#, "\\\"".repeat(450_000));
    let id = register(&node, "large", of_type("JSON", &text));
    assert_eq!(ok(&node, get(&format!("/schemas/ids/{id}")))["schema"], text);
}

#[test]
fn a_request_past_its_limit_is_refused() {
    let node = Node::start();
    let padded = |bytes: usize| {
        let mut call = post("/subjects/a/versions", record(&[]));
        call.body += &" ".repeat(bytes - call.body.len());
        call
    };
    ok(&node, padded(2 << 20));
    assert_mentions(&refused(&node, padded((2 << 20) + 1), 413), &["2 MiB"]);
}

#[test]
fn references_past_their_limits_are_refused() {
    let node = Node::start();
    let referring = |to: &[(String, String)]| {
        let references =
            to.iter().map(|(name, subject)| json!({ "name": name, "subject": subject, "version": 1 }));
        with(of_type("JSON", "{}"), "references", Vec::from_iter(references))
    };
    let level = |depth: usize| referring(&[(format!("r{depth}"), format!("s{}", depth - 1))]);
    register(&node, "s0", of_type("JSON", "{}"));
    (1..=64).for_each(|depth| _ = register(&node, &format!("s{depth}"), level(depth)));
    assert_mentions(&refused(&node, post("/subjects/deep/versions", level(65)), 42201), &["64 levels"]);
    let wide = |count| referring(&Vec::from_iter((0..count).map(|it| (format!("r{it}"), "s0".to_owned()))));
    register(&node, "wide", wide(1000));
    assert_mentions(
        &refused(&node, post("/subjects/wider/versions", wide(1001)), 42201),
        &["1000 references"],
    );
}

#[test]
fn deletion_is_soft_first_and_an_id_is_never_given_again() {
    let mut node = Node::start();
    for fields in [&["a"][..], &["a", "b?"], &["a", "c?"]] {
        register(&node, "a", record(fields));
    }
    set_level(&node, "a", "FULL");
    refused(&node, delete("/subjects/a/versions/3?permanent=true"), 40407);
    assert_eq!(ok(&node, delete("/subjects/a/versions/latest")), 3);
    refused(&node, delete("/subjects/a/versions/3"), 40406);
    refused(&node, get("/subjects/a/versions/3"), 40402);
    assert_eq!(ok(&node, get("/subjects/a/versions/3?deleted=true"))["deleted"], true);
    assert_eq!(ok(&node, get("/subjects/a/versions?deletedOnly=true")), json!([3]));
    ok(&node, get("/schemas/ids/3"));
    assert_eq!(ok(&node, post("/subjects/a/versions", record(&["a", "c?"])))["version"], 4);
    assert_eq!(ok(&node, get("/subjects/a/versions/4"))["id"], 3);

    refused(&node, delete("/subjects/a?permanent=true"), 40405);
    assert_eq!(ok(&node, delete("/subjects/a")), json!([1, 2, 4]));
    refused(&node, delete("/subjects/a"), 40404);
    refused(&node, get("/config/a"), 40408);
    assert_eq!(
        ["/subjects", "/subjects?deleted=true"].map(|it| ok(&node, get(it))),
        [json!([]), json!(["a"])]
    );
    assert_eq!(ok(&node, delete("/subjects/a?permanent=true")), json!([1, 2, 3, 4]));
    refused(&node, get("/schemas/ids/3"), 40403);

    node.kill();
    node.restart();
    let again = ok(&node, post("/subjects/a/versions", record(&["a"])));
    assert_eq!([&again["id"], &again["version"]], [4, 1]);
}

#[test]
fn references_are_followed_and_kept_from_deletion() {
    let node = Node::start();
    let kinds = [
        (
            "AVRO",
            "Money",
            r#"{"type":"fixed","name":"Money","size":8}"#,
            r#"{"type":"array","items":"Money"}"#,
        ),
        ("JSON", "money.json", r#"{"type":"integer"}"#, r#"{"items":{"$ref":"money.json"}}"#),
        (
            "PROTOBUF",
            "money.proto",
            "message Money {}",
            r#"import "money.proto"; message Order { optional Money m = 1; }"#,
        ),
    ];
    for (kind, name, part, whole) in kinds {
        let (target, referrer) = (format!("/subjects/part-{kind}"), format!("/subjects/whole-{kind}"));
        let request = with(
            of_type(kind, whole),
            "references",
            json!([{ "name": name, "subject": format!("part-{kind}"), "version": -1 }]),
        );
        assert_mentions(
            &refused(&node, post(&format!("{referrer}/versions"), request.clone()), 42201),
            &["part-"],
        );
        register(&node, &format!("part-{kind}"), of_type(kind, part));
        refused(&node, post(&format!("{referrer}/versions"), of_type(kind, whole)), 42201);
        let id = register(&node, &format!("whole-{kind}"), request);

        assert_eq!(ok(&node, get(&format!("/schemas/ids/{id}")))["references"][0]["version"], 1);
        assert_eq!(ok(&node, get(&format!("{target}/versions/1/referencedby"))), json!([id]));
        refused(&node, delete(&target), 42206);
        ok(&node, delete(&referrer));
        ok(&node, delete(&target));
        refused(&node, delete(&format!("{target}?permanent=true")), 42206);
        ok(&node, delete(&format!("{referrer}?permanent=true")));
        ok(&node, delete(&format!("{target}?permanent=true")));
    }
}

#[test]
fn a_protobuf_descriptor_is_the_same_schema_as_its_text() {
    let node = Node::start();
    let text =
        r#"syntax = "proto3"; import "google/type/date.proto"; message M { google.type.Date due = 1; }"#;
    let id = register(&node, "a", of_type("PROTOBUF", text));
    let descriptor = ok(&node, get(&format!("/schemas/ids/{id}?format=serialized")));
    assert!(!descriptor["schema"].as_str().unwrap().contains(' '));
    assert_eq!(register(&node, "b", descriptor), id);
}

#[test]
fn normalizing_ignores_an_order_that_means_nothing() {
    let node = Node::start();
    let kinds = [
        ("AVRO", r#"{"type":"int","x":1,"y":2}"#, r#"{"type":"int","y":2,"x":1}"#),
        ("JSON", r#"{"type":"string","title":"t"}"#, r#"{"title":"t","type":"string"}"#),
        (
            "PROTOBUF",
            "message M { optional bool b = 2; optional bool a = 1; }",
            "message M { optional bool a = 1; optional bool b = 2; }",
        ),
    ];
    for (kind, one, other) in kinds {
        let id = register(&node, kind, of_type(kind, one));
        refused(&node, post(&format!("/subjects/{kind}"), of_type(kind, other)), 40403);
        assert_eq!(
            ok(&node, post(&format!("/subjects/{kind}?normalize=true"), of_type(kind, other)))["id"],
            id
        );
        ok(&node, put(&format!("/config/{kind}"), json!({ "normalize": true })));
        assert_eq!(register(&node, kind, of_type(kind, other)), id);
    }
}

#[test]
fn an_import_keeps_ids_and_versions_and_overwrites_nothing() {
    let node = Node::start();
    let at = |fields, id, version| with(with(record(fields), "id", id), "version", version);
    ok(&node, put("/mode", json!({ "mode": "IMPORT" })));
    assert_eq!(
        [at(&["a"], 70, 4), at(&["b"], 50, 2), at(&["b"], 50, 2)].map(|it| register(&node, "a", it)),
        [70, 50, 50]
    );
    assert_eq!(register(&node, "b", at(&["a"], 70, 1)), 70);
    for request in [record(&["c"]), at(&["c"], 70, 9), at(&["c"], 71, 4)] {
        refused(&node, post("/subjects/a/versions", request), 42205);
    }
    ok(&node, delete("/mode"));
    let next = ok(&node, post("/subjects/a/versions", record(&["a", "c?"])));
    assert_eq!([&next["id"], &next["version"]], [71, 5]);
    assert_eq!(ok(&node, get("/subjects/a/versions")), json!([2, 4, 5]));
}

#[test]
fn a_read_only_subject_takes_no_change() {
    let node = Node::start();
    register(&node, "a", record(&["a"]));
    let changes = |subject: &str| {
        refused(&node, post(&format!("/subjects/{subject}/versions"), record(&["a", "b?"])), 42205);
        refused(&node, put(&format!("/config/{subject}"), json!({ "compatibility": "NONE" })), 42205);
    };
    ok(&node, put("/mode", json!({ "mode": "READONLY" })));
    changes("a");
    refused(&node, delete("/subjects/a"), 42205);
    assert_eq!(register(&node, "a", record(&["a"])), 1);
    ok(&node, put("/mode/b", json!({ "mode": "READWRITE" })));
    register(&node, "b", record(&["a"]));
    ok(&node, put("/mode", json!({ "mode": "READONLY_OVERRIDE" })));
    changes("b");
    ok(&node, delete("/mode?recursive=true"));
    refused(&node, get("/mode/b"), 40409);
    assert_eq!(ok(&node, get("/mode/b?defaultToGlobal=true")), json!({ "mode": "READWRITE" }));
}

#[test]
fn metadata_and_rules_are_kept_inherited_and_searched() {
    let node = Node::start();
    let (metadata, rules) =
        (json!({ "properties": { "owner": "shop" } }), json!({ "domainRules": [{ "name": "r" }] }));
    register(&node, "a", with(with(record(&["a"]), "metadata", metadata.clone()), "ruleSet", rules.clone()));
    assert_eq!(register(&node, "a", record(&["a"])), 1);
    register(&node, "a", record(&["a", "b?"]));
    register(
        &node,
        "a",
        with(record(&["a", "b?"]), "metadata", json!({ "properties": { "owner": "bank" } })),
    );
    let found = ok(&node, get("/subjects/a/metadata?key=owner&value=shop"));
    assert_eq!([&found["version"], &found["metadata"], &found["ruleSet"]], [&json!(2), &metadata, &rules]);
}
