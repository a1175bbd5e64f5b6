//! Schemas and payloads that are made to exhaust memory, the stack or time.

use kasen_formats::SchemaType::{Avro, Json, Protobuf};
use kasen_formats::{MAX_DEPTH, MAX_SCHEMA_BYTES, Policy, Type, json, xml};

use crate::*;

fn nested(open: &str, core: &str, close: &str, depth: usize) -> String {
    [open.repeat(depth), core.to_owned(), close.repeat(depth)].concat()
}

#[test]
fn a_schema_that_is_too_large_or_too_deep_is_refused() {
    for kind in [Avro, Json, Protobuf] {
        assert_mentions(&refusal(kind, &" ".repeat(MAX_SCHEMA_BYTES + 1)), "the limit is");
    }
    assert_mentions(
        &refusal(Avro, &nested(r#"{"type":"array","items":"#, "\"int\"", "}", 20_000)),
        "levels deep",
    );
    assert_mentions(&refusal(Json, &nested(r#"{"not":"#, "{}", "}", 20_000)), "levels deep");
    assert_mentions(&refusal(Protobuf, &nested("message M {", "", "}", 20_000)), "nest");
    let option = r#"syntax = "proto3"; import "google/protobuf/descriptor.proto"; message M { M m = 1; }
        extend google.protobuf.FileOptions { M o = 5000; } option (o)"#;
    for value in [
        format!(" = {{ {} }}", nested("m { /* } */ ", "", "}", 50_000)),
        format!("{} = {{}}", ".m".repeat(200_000)),
    ] {
        assert_mentions(&refusal(Protobuf, &format!("{option}{value};")), "levels deep");
    }
}

#[test]
fn a_payload_that_is_too_deep_is_refused() {
    let list = schema(Avro, r#"{"type":"record","name":"R","fields":[{"name":"next","type":["null","R"]}]}"#);
    let links = |count| [vec![2; count], vec![0]].concat();
    list.validate(0, &links(MAX_DEPTH - 1)).unwrap();
    let tree = schema(Protobuf, "message M { optional M m = 1; }");
    let wrap =
        |inner: Vec<u8>, _| [vec![10, inner.len() as u8 | 0x80, (inner.len() >> 7) as u8], inner].concat();
    let arrays = nested("[", "", "]", MAX_DEPTH + 1);
    for outcome in [
        list.validate(0, &links(100_000)),
        tree.validate(0, &(0..1000).fold(Vec::new(), wrap)),
        json::decode(arrays.as_bytes(), &Type::Any).map(drop),
        schema(Json, "{}").validate(0, nested("[", "1", "]", MAX_DEPTH + 1).as_bytes()),
        xml::decode(nested("<a>", "", "</a>", 100_000).as_bytes(), &Type::Any).map(drop),
    ] {
        assert_mentions(&outcome.unwrap_err().to_string(), "levels deep");
    }
}

#[test]
fn a_few_bytes_cannot_stand_for_a_great_deal() {
    let nulls = schema(Avro, r#"{"type":"array","items":"null"}"#);
    assert_mentions(
        &nulls.validate(0, &[0xfe, 0xff, 0xff, 0xff, 0x7f, 0]).unwrap_err().to_string(),
        "values for each",
    );
    let doubling = (1..25).fold(r#"{"type":"record","name":"R0","fields":[]}"#.to_owned(), |inner, level| {
        format!(r#"{{"type":"record","name":"R{level}","fields":[{{"name":"a","type":{inner}}},{{"name":"b","type":"R{}"}}]}}"#, level - 1)
    });
    let doubling = schema(Avro, &doubling);
    assert_mentions(&doubling.validate(0, &[]).unwrap_err().to_string(), "values for each");
    assert_eq!(doubling.objections_to(&doubling, Policy::Strict), [""; 0]);
    assert_mentions(&json::decode(b"1e999999999", &Type::Any).unwrap_err().to_string(), "digits");
}

fn definitions(count: usize, each: impl Fn(&str) -> String) -> String {
    let linked = (0..count)
        .map(|it| format!(r#""d{it}":{},"#, each(&format!(r##"{{"$ref":"#/definitions/d{}"}}"##, it + 1))));
    format!(
        r##"{{"$ref":"#/definitions/d0","definitions":{{{}"d{count}":{{"type":"null"}}}}}}"##,
        String::from_iter(linked)
    )
}

#[test]
fn references_cannot_multiply_a_json_schema_or_lead_on_without_end() {
    assert_mentions(
        &refusal(Json, &definitions(20, |next| format!(r#"{{"allOf":[{next}],"anyOf":[{next}]}}"#))),
        "schemas to one value",
    );
    assert_mentions(&refusal(Json, &definitions(10_000, str::to_owned)), "more than 64 deep");
    let chain = schema(Json, &definitions(1000, |next| format!(r#"{{"items":{next}}}"#)));
    assert_mentions(&chain.objections_to(&chain, Policy::Strict)[0], "TOO_COMPLEX");
}

#[test]
fn a_short_schema_cannot_stand_for_a_great_deal() {
    let long = "n".repeat(500_000);
    let defaults = format!(
        r#"{{"type":"record","name":"R","fields":[{{"name":"a","default":[{}{{}}],"type":{{"type":"array","items":
        {{"type":"record","name":"S","fields":[{{"name":"s","type":"string","default":"{long}"}}]}}}}}}]}}"#,
        "{},".repeat(100_000)
    );
    for (kind, text, message) in [
        (Json, nested(r#"{"type":["array","array"],"items":"#, "{}", "}", 40), "names one twice"),
        (Avro, format!(r#"{{"type":"fixed","name":"F","size":1,"namespace":"{long}"}}"#), "longer than 512"),
        (Protobuf, format!("package {long};"), "longer than 512"),
        (Avro, defaults, "with its defaults it takes more"),
    ] {
        assert_mentions(&refusal(kind, &text), message);
    }
}

#[test]
fn a_decimal_that_cannot_be_read_is_not_valid() {
    let decimal =
        schema(Avro, r#"{"type":"fixed","name":"D","size":600,"logicalType":"decimal","precision":9}"#);
    assert_mentions(&decimal.validate(0, &[1; 600]).unwrap_err().to_string(), "digits");
}

#[test]
fn a_pattern_that_backtracks_without_end_is_given_up() {
    let pattern = schema(Json, r#"{"pattern":"^(?=a)(a|a)*\\1b$"}"#);
    assert!(pattern.validate(0, format!("\"{}\"", "a".repeat(100)).as_bytes()).is_err());
}
