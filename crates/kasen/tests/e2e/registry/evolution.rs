//! The compatibility levels and their settings.

use super::*;

#[test]
fn each_level_compares_the_versions_and_directions_that_it_names() {
    let node = Node::start();
    let candidates: [&[&str]; 5] = [
        // Fits everything.
        &["a", "b?"],
        // Cannot read the first version.
        &["a", "b"],
        // The first version cannot read it.
        &["b?"],
        // Cannot read either.
        &["a", "b?", "c"],
        // Neither can read it.
        &[],
    ];
    for (level, expected) in [
        ("NONE", [true, true, true, true, true]),
        ("BACKWARD", [true, true, true, false, true]),
        ("BACKWARD_TRANSITIVE", [true, false, true, false, true]),
        ("FORWARD", [true, true, true, true, false]),
        ("FORWARD_TRANSITIVE", [true, true, false, true, false]),
        ("FULL", [true, true, true, false, false]),
        ("FULL_TRANSITIVE", [true, false, false, false, false]),
    ] {
        for (index, (fields, fits)) in candidates.iter().zip(expected).enumerate() {
            let subject = format!("{level}-{index}");
            set_level(&node, &subject, "NONE");
            register(&node, &subject, record(&["a"]));
            register(&node, &subject, record(&["a?", "b"]));
            set_level(&node, &subject, &level.to_lowercase());
            let verdict =
                ok(&node, post(&format!("/compatibility/subjects/{subject}/versions"), record(fields)));
            assert_eq!(verdict, json!({ "is_compatible": fits }), "{level} {fields:?}");
            let status = post(&format!("/subjects/{subject}/versions"), record(fields)).on(&node).status;
            assert_eq!(status, if fits { 200 } else { 409 }, "{level} {fields:?}");
        }
    }
}

#[test]
fn a_refusal_names_the_field_the_rule_and_the_version() {
    let node = Node::start();
    for (kind, old, new, parts) in [
        (
            "AVRO",
            record(&["a"])["schema"].as_str().unwrap(),
            record(&["a", "b"])["schema"].as_str().unwrap(),
            ["/b", "MISSING_DEFAULT"],
        ),
        (
            "JSON",
            r#"{"properties":{"n":{"minimum":1}}}"#,
            r#"{"properties":{"n":{"minimum":2}}}"#,
            ["/n", "MINIMUM_INCREASED"],
        ),
        (
            "PROTOBUF",
            "message M { optional bool a = 1; }",
            "message M { optional float a = 1; }",
            ["/M/a", "SCALAR_KIND_CHANGED"],
        ),
    ] {
        register(&node, kind, of_type(kind, old));
        let message = refused(&node, post(&format!("/subjects/{kind}/versions"), of_type(kind, new)), 409);
        assert_mentions(&message, &[parts[0], parts[1], "version 1"]);
        let verdict = ok(
            &node,
            post(&format!("/compatibility/subjects/{kind}/versions/1?verbose=true"), of_type(kind, new)),
        );
        assert_mentions(verdict["messages"][0].as_str().unwrap(), &parts);
    }
    assert_mentions(
        &refused(&node, post("/subjects/AVRO/versions", of_type("JSON", "{}")), 409),
        &["SCHEMA_TYPE_CHANGED"],
    );
    assert_eq!(
        ok(&node, post("/compatibility/subjects/new/versions/latest", record(&[])))["is_compatible"],
        true
    );
    refused(&node, post("/compatibility/subjects/new/versions/1", record(&[])), 40401);
}

#[test]
fn a_subjects_settings_lie_over_the_registrys() {
    let node = Node::start();
    assert_eq!(ok(&node, get("/config")), json!({ "compatibilityLevel": "BACKWARD" }));
    assert_eq!(
        ok(&node, put("/config", json!({ "compatibility": "FULL" }))),
        json!({ "compatibility": "FULL" })
    );
    ok(&node, put("/config", json!({ "compatibilityPolicy": "LENIENT", "alias": null })));
    set_level(&node, "a", "FORWARD");
    let both = |level| json!({ "compatibilityLevel": level, "compatibilityPolicy": "LENIENT" });
    assert_eq!(ok(&node, get("/config/a?defaultToGlobal=true")), both("FORWARD"));
    register(&node, "b", of_type("JSON", r#"{"type":"object"}"#));
    register(&node, "b", of_type("JSON", r#"{"type":"object","properties":{"a":{"type":"string"}}}"#));
    assert_eq!(ok(&node, delete("/config/a")), both("FORWARD"));
    assert_eq!(ok(&node, delete("/config")), both("FULL"));
    assert_eq!(ok(&node, get("/config/a?defaultToGlobal=true")), json!({ "compatibilityLevel": "BACKWARD" }));
}

#[test]
fn metadata_can_part_versions_into_groups_and_reserve_names() {
    let node = Node::start();
    let marked =
        |request, key: &str, value: &str| with(request, "metadata", json!({ "properties": { key: value } }));
    ok(&node, put("/config/a", json!({ "compatibilityGroup": "major" })));
    register(&node, "a", marked(record(&["a"]), "major", "1"));
    refused(&node, post("/subjects/a/versions", record(&["b"])), 409);
    register(&node, "a", marked(record(&["b"]), "major", "2"));

    let closed = |names: &str| {
        of_type("JSON", &format!(r#"{{"properties":{{{names}}},"additionalProperties":false}}"#))
    };
    register(&node, "b", marked(closed(""), "confluent:reserved", "cost, state"));
    assert_mentions(
        &refused(&node, post("/subjects/b/versions", closed(r#""cost":{}"#)), 409),
        &["RESERVED_PROPERTY_CONFLICTS"],
    );
    let fewer = marked(closed(""), "confluent:reserved", "cost");
    assert_mentions(
        &refused(&node, post("/subjects/b/versions", fewer), 409),
        &["RESERVED_PROPERTY_REMOVED at /state"],
    );
}
