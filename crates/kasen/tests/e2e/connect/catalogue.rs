//! The list of plugins, checking a configuration, and what other versions have stored.

use kasen_wire::service_topics::{CONNECTORS_TOPIC, POSITIONS_TOPIC};

use super::*;

#[test]
fn every_plugin_documents_each_of_its_settings() {
    let node = node();
    let (connectors, all) = (
        get("/connector-plugins").on(&node).json(),
        get("/connector-plugins?connectorsOnly=false").on(&node).json(),
    );
    assert_eq!(connectors.as_array().unwrap().len(), 18);
    for kind in ["source", "sink", "converter", "transformation", "predicate"] {
        assert!(all.as_array().unwrap().iter().any(|it| it["type"] == kind), "{kind}");
    }
    for plugin in all.as_array().unwrap() {
        let settings = expect(
            get(&format!("/connector-plugins/{}/config", plugin["class"].as_str().unwrap())).on(&node),
            200,
        );
        for setting in settings.as_array().unwrap() {
            assert!(setting["documentation"].as_str().unwrap().ends_with('.'), "{plugin} {setting}");
        }
    }
    assert_refused(get("/connector-plugins/Mine/config").on(&node), 404, &["Mine"]);
}

#[test]
fn the_manual_has_the_settings_as_they_are() {
    let (path, page) = (
        concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/connector-settings.md"),
        kasen_connect::reference(&kasen_connectors::all()),
    );
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "run this test with UPDATE_DOCS=1");
}

#[test]
fn validation_names_every_fault_and_stores_nothing() {
    let node = node();
    let validate =
        |config| expect(put("/connector-plugins/DatagenConnector/config/validate", config).on(&node), 200);
    assert_eq!(validate(datagen("a", 1))["error_count"], 0);
    let verdict = validate(json!({ "iterations": "x", "quickstart": "cats", "colour": "red" }));
    let faulty =
        verdict["configs"].as_array().unwrap().iter().filter(|it| it["value"]["errors"] != json!([]));
    assert_eq!(
        Value::from_iter(faulty.map(|it| it["definition"]["name"].clone())),
        json!(["colour", "iterations", "kafka.topic", "quickstart"])
    );
    assert_eq!((&verdict["error_count"], get("/connectors").on(&node).json()), (&json!(4), json!([])));
}

/// These records must never change.
#[test]
fn a_connector_and_a_position_of_format_1_go_on() {
    const CONNECTOR: &str = r#"{"format":1,"content":{"config":{"connector.class":"file-source","file":"a","name":"old","topic":"lines"},"is_source":true,
        "owner":["User:ANONYMOUS","127.0.0.1"],"target":"RUNNING","version":7,"restarts":[0],"nodes":[],"unfenced":2}}"#;
    const POSITION: [&str; 2] = [
        r#"["old","position","{\"filename\":\"a\"}"]"#,
        r#"{"format":1,"content":{"position":4,"checksum":null,"inode":null,"modified":null}}"#,
    ];
    let node = node();
    // It makes the topics.
    configure(&node, "first", datagen("a", 1));
    await_equal(1, || texts(&node, "a").len());
    append(&file(&node, "a"), "one\ntwo\n");
    let store = |topic, key: &str, value: &str| {
        crate::sql::send(&node.address(), topic, [(key.to_owned(), value.to_owned(), 0)])
    };
    store(POSITIONS_TOPIC, POSITION[0], POSITION[1]);
    store(CONNECTORS_TOPIC, "old", CONNECTOR);
    await_equal(["two"], || texts(&node, "lines"));

    // What a later version has written is neither run, nor overwritten, nor taken for missing.
    steer(&node, "old", "pause");
    store(POSITIONS_TOPIC, POSITION[0], r#"{"format":2,"content":{}}"#);
    steer(&node, "old", "resume");
    await_failure(&node, "old", &["format 2", "upgrade"]);
    store(CONNECTORS_TOPIC, "future", r#"{"format":2,"content":{}}"#);
    assert_refused(put("/connectors/future/config", datagen("a", 1)).on(&node), 503, &["format 2"]);
}
