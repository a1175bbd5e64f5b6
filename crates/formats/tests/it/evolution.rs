//! Which changes of a schema a reader survives, and what it is told if not.

use kasen_formats::Policy;
use kasen_formats::SchemaType::{self, Avro, Json, Protobuf};
use proptest::prelude::*;

use crate::values::{as_avro, as_json_schema, as_protobuf, record, seeded};
use crate::{assert_mentions, schema};

/// The writer, the reader, and the start of the first objection or nothing.
type Case = (&'static str, &'static str, &'static str);

#[track_caller]
fn check(kind: SchemaType, spell: impl Fn(&str) -> String, cases: &[Case]) {
    for (writer, reader, expected) in cases {
        let found = schema(kind, &spell(reader)).objections_to(&schema(kind, &spell(writer)), Policy::Strict);
        assert_eq!(found.is_empty(), expected.is_empty(), "{writer} read by {reader}: {found:?}");
        assert_mentions(&found.join("; "), expected);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, ..seeded() })]

    #[test]
    fn every_schema_reads_itself(of in record()) {
        for (kind, text) in [(Avro, as_avro(&of, "R").to_string()), (Protobuf, as_protobuf(&of)), (Json, as_json_schema(&of).to_string())] {
            assert_eq!(schema(kind, &text).objections_to(&schema(kind, &text), Policy::Strict), [""; 0]);
        }
    }
}

#[test]
fn avro() {
    let spell =
        |fields: &str| format!(r#"{{"type":"record","name":"R","fields":[{}]}}"#, fields.replace('\'', "\""));
    check(
        Avro,
        spell,
        &[
            ("{'name':'a','type':'int'}", "{'name':'a','type':['null','double']}", ""),
            (
                "{'name':'a','type':'int'}",
                "{'name':'b','aliases':['a'],'type':'int'},{'name':'c','type':'int','default':0}",
                "",
            ),
            ("{'name':'a','type':['null','R']}", "{'name':'a','type':['R','null']}", ""),
            ("", "{'name':'a','type':'int'}", "READER_FIELD_MISSING_DEFAULT_VALUE at /a"),
            (
                "{'name':'a','type':{'type':'map','values':'long'}}",
                "{'name':'a','type':{'type':'map','values':'int'}}",
                "TYPE_MISMATCH at /a/values",
            ),
            (
                "{'name':'a','type':['null','int']}",
                "{'name':'a','type':['int']}",
                "MISSING_UNION_BRANCH at /a",
            ),
            (
                "{'name':'a','type':['null',{'type':'enum','name':'E','symbols':['X','Y']}]}",
                "{'name':'a','type':['null',{'type':'enum','name':'E','symbols':['X']}]}",
                "MISSING_ENUM_SYMBOLS at /a: the reader's E lacks Y",
            ),
        ],
    );
}

#[test]
fn protobuf() {
    check(
        Protobuf,
        |body| format!("syntax = \"proto3\"; message M {{ {body} }}"),
        &[
            ("int32 a = 1; string b = 2;", "uint64 renamed = 1; bytes b = 2; M c = 3;", ""),
            ("int32 a = 1;", "sint32 a = 1;", "FIELD_SCALAR_KIND_CHANGED at /M/a"),
            (
                "map<string, int32> a = 1;",
                "map<string, float> a = 1;",
                "FIELD_SCALAR_KIND_CHANGED at /M/a/value",
            ),
            ("map<string, int32> a = 1;", "", ""),
            ("repeated int32 a = 1;", "int32 a = 1;", "FIELD_NUMERIC_LABEL_CHANGED at /M/a"),
            ("message N {}", "", "MESSAGE_REMOVED at /M.N"),
            (
                "oneof o { int32 a = 1; int32 b = 2; }",
                "oneof o { int32 a = 1; }",
                "ONEOF_FIELD_REMOVED at /M/b",
            ),
            ("int32 a = 1; int32 b = 2;", "oneof o { int32 a = 1; int32 b = 2; }", "may set both a and b"),
        ],
    );
}

#[test]
fn json_schema() {
    check(
        Json,
        |text| text.replace('\'', "\""),
        &[
            ("{'type':'integer','maximum':5}", "{'type':['null','number'],'maximum':5.5}", ""),
            (
                "{'properties':{'next':{'$ref':'#'}}}",
                "{'properties':{'next':{'$ref':'#'}},'title':'list'}",
                "",
            ),
            ("{'type':'object','additionalProperties':false}", "{'properties':{'a':{'type':'string'}}}", ""),
            (
                "{'type':'object'}",
                "{'properties':{'a':{'type':'string'}}}",
                "PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL at /a",
            ),
            ("{'items':{'maxLength':9}}", "{'items':{'maxLength':8}}", "MAX_LENGTH_DECREASED at /items"),
            ("{'multipleOf':0.1}", "{'multipleOf':0.3}", "MULTIPLE_OF_CHANGED"),
            ("{'not':{'type':'number'}}", "{'not':{'type':'integer'}}", ""),
            (
                "{'anyOf':[{'type':'integer'},{'type':'number'}]}",
                "{'anyOf':[{'type':'number'},{'type':'integer'}]}",
                "",
            ),
            (
                "{'type':['null','object'],'properties':{'a':{'enum':[1,2]}}}",
                "{'type':['null','object'],'properties':{'a':{'enum':[1]}}}",
                "ENUM_ARRAY_NARROWED at /a: the reader lacks 2",
            ),
        ],
    );
}

#[test]
fn a_lenient_policy_lets_an_open_object_gain_optional_properties_only() {
    let writer = schema(Json, r#"{"type":"object"}"#);
    let fits = |reader| schema(Json, reader).objections_to(&writer, Policy::Lenient).is_empty();
    assert!(fits(r#"{"properties":{"a":{"type":"string"}}}"#));
    assert!(!fits(r#"{"properties":{"a":{"type":"string"}},"required":["a"]}"#));
}

#[test]
fn schemas_of_two_types_never_fit() {
    assert_mentions(
        &schema(Json, "{}").objections_to(&schema(Avro, "\"int\""), Policy::Strict)[0],
        "SCHEMA_TYPE_CHANGED",
    );
}
