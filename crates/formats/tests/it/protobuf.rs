//! Protobuf's schemas and encoding.

use kasen_formats::SchemaType::Protobuf;
use kasen_formats::{Selection, Value, framing, json};
use proptest::prelude::*;

use crate::values::{as_protobuf, assert_same, record, seeded, with_value};
use crate::*;

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn it_keeps_every_value_and_skips_what_is_not_selected((of, value) in with_value(record()), at in any::<usize>(), byte in any::<u8>()) {
        let schema = schema(Protobuf, &as_protobuf(&of));
        let mut bytes = encoded(&schema, &value).unwrap();
        assert_same(&schema.decode(0, &bytes, &Selection::ALL).unwrap(), &value);
        let selected = schema.decode(0, &bytes, &schema.select(&["f1".into()])).unwrap();
        assert_same(&selected, &Value::Struct(Vec::from_iter(value.get("f1").map(|it| ("f1".into(), it.clone())))));
        assert_eq!(encoded(&schema, &parsed(&json::encode(&value))).unwrap(), bytes);

        // A key that has no value after it.
        bytes.push(0x08);
        assert!(schema.validate(0, &bytes).is_err());
        let at = at % bytes.len();
        bytes[at] = byte;
        let _ = schema.validate(0, &bytes);
    }
}

const EVERYTHING: &str = r#"
    syntax = "proto2";
    package shop;
    import public "google/protobuf/wrappers.proto";
    import "confluent/meta.proto";
    option java_package = "com.\"shop\"";
    option optimize_for = CODE_SIZE;
    // Gone from the stored text.
    message Order {
      reserved 7, 9 to 11;
      reserved "old";
      extensions 100 to max;
      message Before { optional int32 a = 1; }
      map<int32, Before> by_number = 4;
      message After { optional bytes b = 1 [default = "\001\""]; }
      required uint64 id = 2 [(confluent.field_meta) = { params: [{ key: "z" value: "1" }, { key: "a" value: "2" }] tags: "PII" }];
      oneof choice { string text = 5 [json_name = "words"]; Kind kind = 3; }
      repeated fixed32 packed = 6 [packed = true, deprecated = true];
      optional string note = 8 [default = "a\nb"];
      optional google.protobuf.Int32Value wrapped = 12;
      enum Kind { option allow_alias = true; reserved -5 to -1; B = 1; A = 0; ALSO_A = 0; }
    }
    extend Order { optional double extra = 100 [default = -inf]; }
    service Orders { rpc Watch (Order) returns (stream Order) { option deprecated = true; } }
"#;

#[test]
fn the_stored_text_and_the_descriptor_are_the_same_schema() {
    let original = schema(Protobuf, EVERYTHING);
    let text = original.text(false);
    let reread = schema(Protobuf, &text);
    assert_eq!(reread.text(false), text);
    assert_eq!(schema(Protobuf, &original.serialized().unwrap()).text(false), text);
    assert_eq!(reread.text(true), schema(Protobuf, &original.text(true)).text(false));
    for part in ["\"PII\"", "json_name = \"words\"", "stream .shop.Order", "default = -inf", "import public"]
    {
        assert_mentions(&text, part);
    }
    assert!(!text.contains("Gone"));
}

#[test]
fn a_nested_message_keeps_its_indexes_in_every_spelling() {
    let original = schema(Protobuf, EVERYTHING);
    for text in [EVERYTHING.to_owned(), original.text(false), original.text(true)] {
        let schema = schema(Protobuf, &text);
        let message = schema.message(Some("Order.After")).unwrap();
        let bytes = framing::encode(258, &schema, message, &parsed(r#"{"b":"Bw=="}"#)).unwrap();
        assert_eq!(bytes, [0, 0, 0, 1, 2, 4, 0, 4, 10, 1, 7]);
        let (found, payload) = schema.open(framing::split(&bytes).unwrap().1).unwrap();
        assert_eq!((schema.record_name(found), payload), (Some("shop.Order.After"), &[10, 1, 7][..]));
    }
    assert_mentions(&original.open(&[2, 6]).unwrap_err().to_string(), "no message at the indexes [3]");
}

#[test]
fn unsigned_numbers_maps_oneofs_and_wrappers_come_back() {
    let order = schema(Protobuf, EVERYTHING);
    let given = r#"{"byNumber":{"-3":{"a":0}},"id":18446744073709551615,"kind":"B","packed":[4294967295],"wrapped":0}"#;
    let expected = r#"{"id":18446744073709551615,"kind":"B","by_number":{"-3":{"a":0}},"text":null,"packed":[4294967295],"note":null,"wrapped":0}"#;
    assert_eq!(through(&order, &parsed(given)), expected);
    for (value, message) in [
        ("{}", "field id: it is required"),
        (r#"{"id":1,"text":"","kind":"A"}"#, "belong to one oneof"),
        (r#"{"id":-1}"#, "field id: -1 is not"),
    ] {
        assert_mentions(&encoded(&order, &parsed(value)).unwrap_err(), message);
    }
}

#[test]
fn the_wire_formats_freedoms_are_read_as_protobuf_reads_them() {
    let text = r#"syntax = "proto3"; message M { repeated int32 a = 1; M m = 2; oneof o { int32 x = 3; int32 y = 4; } }"#;
    let schema = schema(Protobuf, text);
    // Unpacked then packed, a message in two parts, two members of a oneof, and a field that it does not have.
    let bytes = [8, 1, 10, 1, 2, 18, 2, 8, 3, 18, 2, 8, 4, 24, 5, 32, 6, 72, 7];
    let expected = r#"{"a":[1,2],"m":{"a":[3,4],"m":null,"x":null,"y":null},"x":null,"y":6}"#;
    assert_eq!(json::encode(&schema.decode(0, &bytes, &Selection::ALL).unwrap()), expected);
    assert_mentions(
        &schema.validate(0, &[16, 1]).unwrap_err().to_string(),
        "field m: it is written as Varint",
    );
}

#[test]
fn a_faulty_schema_is_refused_with_the_cause_and_no_file_is_opened() {
    for (text, message) in [
        ("syntax = \"proto3\";\nmessage M { int32 a = ; }", "line 2:"),
        ("syntax = \"proto3\"; message M { Other a = 1; }", "'Other' is not defined"),
        ("syntax = \"proto3\"; import \"Cargo.toml\";", "'Cargo.toml' not found"),
        ("message M { optional group G = 1 {} }", "is a group"),
        ("AAAA", "nor a descriptor in base64"),
    ] {
        assert_mentions(&refusal(Protobuf, text), message);
    }
}
