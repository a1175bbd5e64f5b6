//! Avro's schemas and encoding.

use kasen_formats::SchemaType::Avro;
use kasen_formats::{Dependency, Schema, Selection, Value, json};
use proptest::prelude::*;

use crate::values::{as_avro, assert_same, record, seeded, with_value};
use crate::*;

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn it_keeps_every_value_and_skips_what_is_not_selected((of, value) in with_value(record())) {
        let schema = schema(Avro, &as_avro(&of, "R").to_string());
        let bytes = encoded(&schema, &value).unwrap();
        assert_same(&schema.decode(0, &bytes, &Selection::ALL).unwrap(), &value);
        let selected = schema.decode(0, &bytes, &schema.select(&["f1".into()])).unwrap();
        assert_same(&selected, &Value::Struct(Vec::from_iter(value.get("f1").map(|it| ("f1".into(), it.clone())))));
        assert_eq!(encoded(&crate::schema(Avro, &schema.text(true)), &parsed(&json::encode(&value))).unwrap(), bytes);
    }

    #[test]
    fn validation_agrees_with_decoding_on_damaged_payloads((of, value) in with_value(record()), at in any::<usize>(), byte in any::<u8>()) {
        let schema = schema(Avro, &as_avro(&of, "R").to_string());
        let mut bytes = encoded(&schema, &value).unwrap();
        let at = at % bytes.len();
        assert!(schema.validate(0, &bytes[..at]).is_err());
        bytes[at] = byte;
        assert_eq!(schema.validate(0, &bytes).is_ok(), schema.decode(0, &bytes, &Selection::ALL).is_ok());
    }
}

fn with_field(definition: &str) -> String {
    format!(r#"{{"type":"record","name":"R","fields":[{{"name":"f",{definition}}}]}}"#)
}

#[test]
fn a_union_of_several_types_keeps_its_branch() {
    let union =
        schema(Avro, r#"["null","int","long","string",{"type":"enum","name":"a.E","symbols":["X"]}]"#);
    for (given, kept) in [
        ("null", "null"),
        (r#"{"int":1}"#, r#"{"int":1}"#),
        ("1", r#"{"long":1}"#),
        (r#""X""#, r#"{"string":"X"}"#),
        (r#"{"E":"X"}"#, r#"{"a.E":"X"}"#),
    ] {
        assert_eq!(through(&union, &parsed(given)), kept);
    }
}

#[test]
fn untyped_text_takes_a_branch_that_does_not_round_it() {
    let text = Value::Text("9007199254740993".into());
    assert_eq!(through(&schema(Avro, r#"["null","double","long"]"#), &text), r#"{"long":9007199254740993}"#);
}

#[test]
fn missing_fields_take_their_defaults() {
    for (definition, expected) in [
        (r#""type":"bytes","default":"\u00ff""#, r#""/w==""#),
        (r#""type":["string","null"],"default":"x""#, r#""x""#),
        (r#""type":{"type":"int","logicalType":"date"},"default":1"#, r#""1970-01-02""#),
        (r#""type":["int","null"]"#, "null"),
    ] {
        assert_eq!(
            through(&schema(Avro, &with_field(definition)), &parsed("{}")),
            format!(r#"{{"f":{expected}}}"#)
        );
    }
}

#[test]
fn a_value_that_would_change_is_refused_with_its_field() {
    let decimal =
        r#""type":{"type":"fixed","name":"D","size":2,"logicalType":"decimal","precision":4,"scale":2}"#;
    for (definition, value, message) in [
        (r#""type":"int""#, "{}", "field f: it is missing"),
        (r#""type":"int""#, r#"{"f":1,"g":2}"#, "field g: the schema has no such field"),
        (
            r#""type":{"type":"array","items":"int"}"#,
            r#"{"f":[1,4294967296]}"#,
            "field f[1]: 4294967296 is not",
        ),
        (decimal, r#"{"f":1.005}"#, "field f: 1.005 is not a decimal of 4 digits with 2"),
        (decimal, r#"{"f":100}"#, "field f: 100 is not a decimal"),
        (
            r#""type":{"type":"long","logicalType":"timestamp-millis"}"#,
            r#"{"f":"2024-01-01T00:00:00.0001Z"}"#,
            "precision",
        ),
    ] {
        assert_mentions(
            &encoded(&schema(Avro, &with_field(definition)), &parsed(value)).unwrap_err(),
            message,
        );
    }
    assert_eq!(through(&schema(Avro, &with_field(decimal)), &parsed(r#"{"f":-1}"#)), r#"{"f":-1.00}"#);
}

#[test]
fn a_time_beyond_the_calendar_stays_a_number() {
    let timestamp = schema(Avro, r#"{"type":"long","logicalType":"timestamp-millis"}"#);
    assert_eq!(through(&timestamp, &Value::Long(i64::MAX)), i64::MAX.to_string());
}

#[test]
fn blocks_with_sizes_are_read() {
    let list = schema(Avro, r#"{"type":"array","items":"int"}"#);
    assert_eq!(json::encode(&list.decode(0, &[3, 4, 2, 4, 2, 6, 0], &Selection::ALL).unwrap()), "[1,2,3]");
    assert_mentions(&list.validate(0, &[3, 6, 2, 4, 0]).unwrap_err().to_string(), "not of the size");
}

#[test]
fn a_faulty_schema_is_refused_with_the_cause() {
    for (text, message) in [
        ("{".to_owned(), "not JSON"),
        (r#"{"type":"record","name":"R"}"#.to_owned(), "\"fields\" is missing"),
        (r#"{"type":"enum","name":"E","symbols":["a-b"]}"#.to_owned(), "\"a-b\" is not a name"),
        (r#"["int","int"]"#.to_owned(), "has int twice"),
        (r#"["int",["long"]]"#.to_owned(), "cannot hold another union"),
        (with_field(r#""type":"Missing""#), "field f: the type \"Missing\" is unknown"),
        (with_field(r#""type":"int","default":"1""#), "field f: its default does not fit"),
        (with_field(r#""type":"R","default":{}"#), "its default does not fit"),
        (with_field(r#""type":{"type":"fixed","name":"R","size":1}"#), "R is defined twice"),
    ] {
        assert_mentions(&refusal(Avro, &text), message);
    }
}

#[test]
fn a_type_may_be_defined_again_only_as_it_was() {
    let twice = |size: u8| {
        with_field(&format!(
            r#""type":{{"type":"fixed","name":"F","size":1}}}},{{"name":"g","type":{{"size":{size},"name":"F","type":"fixed"}}"#
        ))
    };
    schema(Avro, &twice(1));
    assert_mentions(&refusal(Avro, &twice(2)), "F is defined twice");
}

#[test]
fn layout_does_not_change_the_stored_text_and_order_not_the_normal_one() {
    let one = schema(
        Avro,
        r#"{ "fields": [{"type": {"type": "int"}, "name": "f"}], "name": "a.R", "type": "record", "y": 1, "x": 2 }"#,
    );
    let other = schema(
        Avro,
        r#"{"type":"record","name":"R","namespace":"a","fields":[{"name":"f","type":"int"}],"x":2,"y":1}"#,
    );
    assert_eq!(one.text(false), other.text(false).replace(r#""x":2,"y":1"#, r#""y":1,"x":2"#));
    assert_eq!(one.text(true), other.text(false));
    let canonical = r#"{"name":"a.R","type":"record","fields":[{"name":"f","type":"int"}]}"#;
    assert_eq!(one.avro_canonical_form().unwrap().0, canonical);
}

#[test]
fn references_supply_named_types() {
    let money =
        Dependency { name: "shop.Yen".into(), text: r#"{"type":"fixed","name":"shop.Yen","size":1}"#.into() };
    let schema = Schema::parse(Avro, &with_field(r#""type":"shop.Yen""#), &[money]).unwrap();
    assert_eq!(encoded(&schema, &parsed(r#"{"f":"Bw=="}"#)).unwrap(), [7]);
}
