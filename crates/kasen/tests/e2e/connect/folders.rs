//! Watching a folder.

use super::*;

fn watch(node: &Node, more: Value) {
    let config = json!({
        "connector.class": "folder-source",
        "input.path": "in",
        "topic": "rows",
        "file.minimum.age.ms": 0,
        "value.converter.schemas.enable": false,
    });
    configure(node, "c", with(config, more));
}

/// Whole, as a writer should.
fn place(node: &Node, name: &str, contents: impl AsRef<[u8]>) {
    fs::write(file(node, "draft"), contents).unwrap();
    fs::rename(file(node, "draft"), file(node, &format!("in/{name}"))).unwrap();
}

#[test]
fn files_are_read_as_kasen_produce_reads_them() {
    let node = node();
    let utf16 = Vec::from_iter("\u{feff}id\tname\r\n1\té\r\n".encode_utf16().flat_map(u16::to_le_bytes));
    let files: [(&str, &[u8]); 6] = [
        ("a.csv", "\u{feff}Report\r\n\r\nid;name\r\n1;\"a;\r\nb\"\r\n\r\n2;\r\n".as_bytes()),
        ("b.TSV", &utf16),
        ("c.json", br#"[{"id": 1.50}, {"id": [null]}]"#),
        ("d.jsonl", b"{\"id\": 3}\r\n\r\nnull"),
        ("e.xml", b"<rows><row id='4'><name>&lt;x</name></row></rows>"),
        ("f.csv", b""),
    ];
    for (name, contents) in files {
        place(&node, name, contents);
        let mut produce = kasen();
        produce
            .args(["produce", "expected", "--format", "json", "-b", &node.address()])
            .arg(file(&node, &format!("in/{name}")));
        assert!(produce.output().unwrap().status.success(), "{name}");
    }
    ["notes.txt", ".hidden.csv"].iter().for_each(|name| place(&node, name, "a\nnever\n"));
    watch(&node, json!({}));
    assert_eq!(texts(&node, "expected").len(), 8);
    await_equal(texts(&node, "expected"), || texts(&node, "rows"));
    let second = &records(&node.address(), "rows")[1];
    assert_eq!([header(second, "file.name"), header(second, "file.line")], ["a.csv", "7"]);

    // A file is read again only if it is another.
    expect(post("/connectors/c/restart", Value::Null).on(&node), 204);
    place(&node, "c.json", "[5]");
    await_equal(["5"], || texts(&node, "rows").split_off(8));
}

#[test]
fn its_settings_settle_what_a_file_leaves_open() {
    let node = node();
    place(&node, "a.dat", b"a,b;c\nid;n\xe9\n1;2\n");
    let settings = json!({
        "input.file.pattern": ".*",
        "errors.retry.delay.max.ms": 100,
        "schema.generation.key.fields": "id",
        "key.converter": "StringConverter",
    });
    watch(&node, settings.clone());
    await_failure(&node, "c", &["a.dat", "input.format"]);
    watch(
        &node,
        with(settings.clone(), json!({ "input.format": "csv", "csv.delimiter": ";", "csv.header.line": 2 })),
    );
    await_failure(&node, "c", &["a.dat", "line 2", "file.charset"]);
    watch(
        &node,
        with(
            settings,
            json!({
                "input.format": "csv",
                "csv.delimiter": ";",
                "csv.header.line": 2,
                "file.charset": "windows-1252",
            }),
        ),
    );
    await_equal([r#"{"id":"1","né":"2"}"#], || texts(&node, "rows"));
    assert_eq!(text(&records(&node.address(), "rows")[0].key), r#"{"id":"1"}"#);
}

#[test]
fn a_file_is_put_away_after_its_records_and_a_bad_one_gives_none() {
    let node = node();
    watch(&node, json!({ "finished.path": "done", "error.path": "bad" }));
    place(&node, "a.json", "[1, 2, oops]");
    for (text, name) in [("[3]", "done/b.json"), ("[4]", "done/b.json.1")] {
        place(&node, "b.json", text);
        await_equal([text], || lines(&node, name));
    }
    assert_eq!(
        (lines(&node, "bad/a.json").len(), texts(&node, "rows")),
        (1, vec!["3".to_owned(), "4".to_owned()])
    );
    watch(&node, json!({ "cleanup.policy": "DELETE" }));
    place(&node, "c.json", "[5]");
    eventually("it is gone", || !file(&node, "in/c.json").exists());
    assert_eq!(texts(&node, "rows").len(), 3);
    await_equal(json!({ "offsets": [] }), || get("/connectors/c/offsets").on(&node).json());
}

#[test]
fn every_row_arrives_once_through_a_crash() {
    let mut node = node();
    place(
        &node,
        "a.csv",
        String::from_iter(["id\n".to_owned()].into_iter().chain((0..40_000).map(|it| format!("{it}\n")))),
    );
    watch(&node, json!({ "cleanup.policy": "DELETE", "transaction.boundary.interval.ms": 10 }));
    eventually("some are committed", || !texts(&node, "rows").is_empty());
    node.kill();
    node.restart();
    eventually("it is gone", || !file(&node, "in/a.csv").exists());
    assert!(texts(&node, "rows") == Vec::from_iter((0..40_000).map(|it| format!(r#"{{"id":"{it}"}}"#))));
}

#[test]
fn a_file_that_is_touched_or_grows_gives_only_what_is_new() {
    let node = node();
    place(&node, "a.csv", "id\n1\n2");
    watch(
        &node,
        json!({
            "transforms": "id",
            "transforms.id.type": "ExtractField$Value",
            "transforms.id.field": "id",
            "value.converter": "StringConverter",
            "value.converter.schemas.enable": null,
        }),
    );
    await_equal(["1", "2"], || texts(&node, "rows"));
    place(&node, "a.csv", "id\n1\n2");
    place(&node, "b.csv", "id\nb\n");
    await_equal(["1", "2", "b"], || texts(&node, "rows"));
    append(&file(&node, "in/a.csv"), "0\n3\n");
    await_equal(["1", "2", "b", "20", "3"], || texts(&node, "rows"));
    append(&file(&node, "in/a.csv"), "4\n");
    await_equal(["1", "2", "b", "20", "3", "4"], || texts(&node, "rows"));
}

#[test]
fn no_file_is_put_away_through_a_link() {
    let (node, outside) = (node(), tempfile::tempdir().unwrap());
    watch(&node, json!({ "finished.path": "done", "error.path": "bad", "errors.retry.delay.max.ms": 100 }));
    for (folder, name, text) in [("done", "b.json", "[1]"), ("bad", "a.json", "[oops")] {
        let _ = fs::remove_dir(file(&node, folder));
        std::os::unix::fs::symlink(outside.path(), file(&node, folder)).unwrap();
        place(&node, name, text);
        await_failure(&node, "c", &[folder]);
        assert!(
            file(&node, &format!("in/{name}")).exists() && fs::read_dir(outside.path()).unwrap().count() == 0
        );
        fs::remove_file(file(&node, folder)).unwrap();
        eventually("it is put away", || file(&node, folder).join(name).exists());
    }
}
