//! JSON, XML, delimited text and Kafka's own encodings.

use kasen_formats::{Type, Value, delimited, json, primitive, xml};
use proptest::prelude::*;

use crate::values::{assert_same, record, scalar, seeded, struct_of, with_value};
use crate::{assert_mentions, parsed};

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn json_keeps_every_value((of, value) in with_value(record())) {
        assert_same(&json::decode(json::encode(&value).as_bytes(), &of).unwrap(), &value);
    }

    #[test]
    fn xml_keeps_every_value((of, value) in with_value(record())) {
        assert_same(&xml::decode(xml::encode(&value, "r").unwrap().as_bytes(), &of).unwrap(), &value);
    }

    #[test]
    fn a_row_keeps_every_scalar((of, value) in with_value(struct_of(scalar())), delimiter in prop::sample::select(b",;\t-".to_vec())) {
        let Type::Struct(columns) = of else { unreachable!() };
        let row = delimited::encode(&value, delimiter).unwrap();
        assert_same(&delimited::decode(row.as_bytes(), delimiter, &columns).unwrap(), &value);
    }

    #[test]
    fn kafkas_encodings_keep_theirs((of, value) in with_value(scalar())) {
        match primitive::encode(&value, &of) {
            Ok(bytes) => assert_same(&primitive::decode(&bytes, &of).unwrap(), &value),
            Err(_) => assert!(matches!(of, Type::Decimal | Type::Date | Type::Time | Type::Timestamp)),
        }
    }

    #[test]
    fn no_bytes_make_a_reader_panic(bytes in "[\\[\\]{}<>/a\":,0-9e.&;# -]{0,30}") {
        let columns = [("a".into(), Type::Decimal)];
        let _ = (json::decode(bytes.as_bytes(), &Type::Any), xml::decode(bytes.as_bytes(), &Type::Any));
        if let Ok(row) = delimited::decode(bytes.as_bytes(), b',', &columns) {
            assert!(row.get("a").is_some());
        }
    }
}

#[test]
fn json_without_a_type_keeps_digits_scale_and_order() {
    let text = r#"{"z":9007199254740993,"y":1.50,"x":123456789012345678901234567890,"w":[-0.0,1e3]}"#;
    assert_eq!(json::encode(&parsed(text)), text);
}

#[test]
fn json_skips_the_fields_that_its_type_lacks() {
    let of = Type::Struct(vec![("b".into(), Type::Date), ("c".into(), Type::Int)]);
    let found = json::decode(br#"{"a":{"huge":1e99999},"b":"2024-02-29"}"#, &of).unwrap();
    assert_eq!(json::encode(&found), r#"{"b":"2024-02-29","c":null}"#);
}

#[test]
fn text_becomes_a_type_only_where_nothing_is_lost_or_guessed() {
    let refused = [
        (Type::Int, "2147483648"),
        (Type::Long, "1.5"),
        (Type::Decimal, "1,234"),
        (Type::Decimal, "1_000"),
        (Type::Double, "1e999"),
        (Type::Double, "inf"),
        (Type::Boolean, "yes"),
        (Type::Date, "01/02/2024"),
        (Type::Date, "2024-01-02T03:04:05"),
        (Type::Time, "09:30:00+09:00"),
        (Type::Timestamp, "2024-01-02 03:04:05"),
        (Type::LocalTimestamp, "2024-01-02T03:04:05+09:00"),
    ];
    for (of, text) in refused {
        assert_mentions(&of.convert(&Value::Text(text.into())).unwrap_err().to_string(), text);
    }
    for (of, text, expected) in [
        (Type::Int, " 42 ", "42"),
        (Type::Long, "1.0E3", "1000"),
        (Type::Boolean, "TRUE", "true"),
        (Type::Double, "-Infinity", "\"-Infinity\""),
        (Type::Timestamp, "2024-01-02 09:00:00+09:00", "\"2024-01-02T00:00:00Z\""),
        (Type::Int, "", "null"),
    ] {
        assert_eq!(json::encode(&of.convert(&Value::Text(text.into())).unwrap()), expected);
    }
}

#[test]
fn xml_from_elsewhere_is_read_by_its_elements_and_attributes() {
    let text = r#"<?xml version="1.0"?><o xmlns="urn:x" id="7"><tag>a</tag><!-- c --><tag><![CDATA[<b>]]></tag><p cur="JPY">5</p></o>"#;
    let expected = r#"{"id":"7","tag":["a","<b>"],"p":{"cur":"JPY","text":"5"}}"#;
    assert_eq!(json::encode(&xml::decode(text.as_bytes(), &Type::Any).unwrap()), expected);
}

#[test]
fn xml_expands_no_entity_of_a_document() {
    let text = r#"<!DOCTYPE a [<!ENTITY b SYSTEM "file:///nowhere">]><a>&b;</a>"#;
    assert_mentions(&xml::decode(text.as_bytes(), &Type::Any).unwrap_err().to_string(), "&b; is not one of");
}
