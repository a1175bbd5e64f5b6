//! Creating, altering and deleting mirrors.

use super::*;

#[test]
fn a_topic_of_the_same_name_is_refused_and_left_as_it_is() {
    let (source, here) = sites();
    source.produce(TOPIC, 0, &["theirs"]);
    for topic in ["empty", TOPIC] {
        here.create_topic(topic, &[&[1]], &[]);
    }
    source.create_topic("empty", &[&[1]], &[]);
    source.create_topic("free", &[&[1]], &[]);
    here.produce(TOPIC, 0, &["ours"]);
    for command in ["create first", "reverse second --truncate"] {
        let printed = text(&here, &format!("{command} {} .*", of(&source)));
        assert_mentions(
            &printed,
            &["Topic orders is refused: another topic of that name", "Topic empty is refused"],
        );
    }
    await_note(&here, "second", &["Topic free is refused", "mirror 'first'"]);
    here.produce(TOPIC, 0, &["more"]);
    assert_eq!(here.read_values(TOPIC, 0), ["ours", "more"]);
}

#[test]
fn a_dry_run_changes_nothing_and_a_bad_definition_names_its_fault() {
    let (source, here) = sites();
    assert_mentions(
        &text(&here, &format!("create dr {} .* --dry-run", of(&source))),
        &["would copy 1 topic", TOPIC],
    );
    assert_eq!(run(&here, "list"), json!({ "mirrors": [] }));
    assert!(here.connect().partition(TOPIC, 0).is_none());

    mirror(&here, &source);
    let (closed, address) = (reserve_port(), source.bootstrap());
    let cases = [
        (format!("create dr {} other", of(&source)), "already exists"),
        (format!("create a/b {} .*", of(&source)), "Name the mirror"),
        (format!("create new {} (", of(&source)), "regular expression"),
        (format!("create new {} .*", of(&here)), "this cluster's id"),
        (format!("create new --source 127.0.0.1:{} --topics .*", closed.number), "Cannot read the source"),
        ("create new --source nowhere --topics .*".into(), "HOST:PORT"),
        (format!("create new --source {address} --topics .* --interval-ms 1"), "100 to 3600000"),
        (format!("alter dr --source {}", here.bootstrap()), "leads to the cluster"),
        ("describe absent".into(), "no mirror 'absent'"),
        ("promote dr --topics absent".into(), "No topic of mirror 'dr' matches"),
        ("delete dr".into(), "--with-topics"),
    ];
    for (arguments, cause) in cases {
        assert_mentions(&refusal(&here, &arguments), &[cause]);
    }
    for (key, value) in
        [("acks", "0"), ("config.providers", "file"), ("sasl.oauthbearer.token.endpoint.url", "file:/a")]
    {
        let body = json!({ "name": "new", "source": address, "topics": ".*", "client": { key: value } });
        let answer = post("/api/v1/mirrors", body).on(&here[1]);
        assert!(answer.status == 400 && answer.body.contains(key), "{}", answer.body);
    }
    assert_eq!(run(&here, "list")["mirrors"].as_array().unwrap().len(), 1);
}

#[test]
fn deleting_a_mirror_keeps_what_was_promoted() {
    let (source, here) = sites();
    source.create_topic("copy", &[&[1]], &[]);
    source.produce(TOPIC, 0, &["a"]);
    mirror(&here, &source);
    run(&here, "promote dr --topics orders --quiet-ms 0");
    assert_eq!(text(&here, "delete dr --with-topics"), "Deleted mirror dr\n");
    eventually("the copy is gone", || here.connect().partition("copy", 0).is_none());
    here.produce(TOPIC, 0, &["b"]);
    assert_mentions(&mirror(&here, &source)["not_carried"].to_string(), &["Topic orders is refused"]);
    assert_eq!(here.read_values(TOPIC, 0), ["a", "b"]);
}

#[test]
fn the_number_and_the_size_of_definitions_are_limited() {
    let (source, here) = sites();
    let create = |name: String, client: Value| {
        let definition = json!({
            "name": name, "source": source.bootstrap(), "topics": name, "client": client, "interval_ms": 3_600_000, "schemas": false,
        });
        post("/api/v1/mirrors", definition).on(&here[1])
    };
    let huge = json!({ "client.id": "x".repeat(256 << 10) });
    assert_mentions(&create("huge".into(), huge).body, &["may take 262144 bytes"]);
    for index in 0..100 {
        let answer = create(format!("m{index}"), json!({}));
        assert!(answer.status < 300, "{}", answer.body);
    }
    assert_mentions(&create("more".into(), json!({})).body, &["keeps 100 mirrors"]);
}
