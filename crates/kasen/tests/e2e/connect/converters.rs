//! Converters, each written by a source and read by a sink.

use super::*;

/// Reads one file's records through the converter into a topic, and out again as lines.
fn through(node: &Node, name: &str, input: &str, source: Value, sink: Value) {
    append(&file(node, &format!("in-{name}/a.jsonl")), input);
    let folder = json!({
        "connector.class": "folder-source",
        "input.path": format!("in-{name}"),
        "topic": name,
        "file.minimum.age.ms": 0,
    });
    configure(node, &format!("in-{name}"), with(folder, source));
    configure(node, name, with(file_sink(name), sink));
}

#[test]
fn a_struct_goes_through_every_format() {
    const ROW: &str = r#"{"id":1,"name":"é, \"x\"","price":1.50}"#;
    const AS_TEXT: &str = r#"{"id":"1","name":"é, \"x\"","price":"1.50"}"#;
    let node = node();
    let cases = [
        ("JsonConverter", json!({}), r#"{"schema":null,"payload":{"id":1,"#, ROW),
        ("JsonConverter", json!({ "value.converter.schemas.enable": false }), ROW, ROW),
        ("StringConverter", json!({}), ROW, ROW),
        ("AvroConverter", json!({}), "\0\0\0\0", ROW),
        ("ProtobufConverter", json!({}), "\0\0\0\0", ROW),
        ("JsonSchemaConverter", json!({}), "\0\0\0\0", ROW),
        (
            "CsvConverter",
            json!({ "value.converter.columns": "id,name,price" }),
            r#"1,"é, ""x""",1.50"#,
            AS_TEXT,
        ),
        ("XmlConverter", json!({}), "<record><id>1</id>", AS_TEXT),
    ];
    for (number, (class, more, ..)) in cases.iter().enumerate() {
        let converter = with(json!({ "value.converter": class }), more.clone());
        through(&node, &format!("t{number}"), ROW, converter.clone(), converter);
    }
    for (number, (class, _, stored, read)) in cases.into_iter().enumerate() {
        await_equal([read], || lines(&node, &format!("t{number}")));
        assert!(texts(&node, &format!("t{number}"))[0].starts_with(stored), "{class}");
    }
    let kinds = ["t3", "t4", "t5"].map(|topic| {
        get(&format!("/subjects/{topic}-value/versions/1")).on(&node).json()["schemaType"].clone()
    });
    assert_eq!(&kinds[1..], [json!("PROTOBUF"), json!("JSON")]);
}

#[test]
fn plain_values_are_stored_as_kafkas_serializers_do() {
    let node = node();
    let cases: [(&str, &str, &[u8]); 7] = [
        ("Boolean", "true", &[1]),
        ("Short", "-2", &[0xff, 0xfe]),
        ("Integer", "258", &[0, 0, 1, 2]),
        ("Long", "1", &[0, 0, 0, 0, 0, 0, 0, 1]),
        ("Float", "1.5", &[0x3f, 0xc0, 0, 0]),
        ("Double", "-2.0", &[0xc0, 0, 0, 0, 0, 0, 0, 0]),
        ("ByteArray", "\"é\"", "é".as_bytes()),
    ];
    for (name, input, _) in cases {
        let converter =
            json!({ "value.converter": format!("org.apache.kafka.connect.converters.{name}Converter") });
        through(&node, name, input, converter.clone(), converter);
    }
    for (name, input, stored) in cases {
        await_equal([input.trim_matches('"')], || lines(&node, name));
        assert_eq!(records(&node.address(), name)[0].value.as_deref(), Some(stored));
    }
}

#[test]
fn json_has_its_schema_as_kafka_connect_writes_it() {
    let node = node();
    configure(&node, "in", with(datagen("views", 1), json!({ "quickstart": "pageviews" })));
    await_equal(1, || texts(&node, "views").len());
    let field = |name, kind| json!({ "field": name, "type": kind, "optional": false });
    let fields = [field("userid", "string"), field("viewtime", "int64"), field("pageid", "string")];
    let schema = json!({ "type": "struct", "name": "ksql.pageviews", "optional": false, "fields": fields });
    assert_eq!(serde_json::from_str::<Value>(&texts(&node, "views")[0]).unwrap()["schema"], schema);

    let named = |kind, name: &str| {
        json!({
            "type": kind,
            "name": format!("org.apache.kafka.connect.data.{name}"),
            "parameters": { "scale": "2" },
        })
    };
    let typed = [
        (named("bytes", "Decimal"), json!("/2o=")),
        (named("int32", "Date"), json!(19_753)),
        (named("int64", "Timestamp"), json!(1)),
    ];
    let bad = [(json!({ "type": "int8" }), json!(128)), (json!({ "type": "string" }), json!(1))];
    let records = typed
        .into_iter()
        .chain(bad)
        .map(|(schema, payload)| json!({ "schema": schema, "payload": payload }).to_string());
    send(&node, "typed", records.chain([r#"{"plain":1}"#.to_owned()]));
    configure(
        &node,
        "out",
        with(
            file_sink("typed"),
            json!({
                "value.converter": "JsonConverter",
                "errors.tolerance": "all",
                "errors.deadletterqueue.topic.name": "dead",
            }),
        ),
    );
    await_equal(["-1.50", "2024-01-31", "1970-01-01T00:00:00.001Z"], || lines(&node, "typed"));
    await_equal(3, || texts(&node, "dead").len());
    for (letter, words) in super::records(&node.address(), "dead").iter().zip([
        "128 is no int8",
        "not a string",
        "schemas.enable=false",
    ]) {
        assert_mentions(&header(letter, "__connect.errors.exception.message"), &[words]);
    }
}

#[test]
fn the_cells_of_a_file_take_the_types_of_the_latest_schema() {
    let node = node();
    let fields = json!([{ "name": "id", "type": "int" }, { "name": "day", "type": ["null", { "type": "int", "logicalType": "date" }] }]);
    let schema = json!({ "type": "record", "name": "Row", "fields": fields });
    expect(post("/subjects/rows-value/versions", json!({ "schema": schema.to_string() })).on(&node), 200);
    append(&file(&node, "in-rows/b.csv"), "id,day\n1,2024-01-31\n2,\n");
    let avro = json!({ "value.converter": "AvroConverter" });
    through(
        &node,
        "rows",
        "",
        with(avro.clone(), json!({ "value.converter.use.latest.version": true })),
        avro,
    );
    await_equal([r#"{"id":1,"day":"2024-01-31"}"#, r#"{"id":2,"day":null}"#], || lines(&node, "rows"));
    assert_eq!(get("/subjects/rows-value/versions").on(&node).json(), json!([1]));
}
