//! JSON Schema: validating, references, and the types of untyped text.

use std::net::TcpListener;

use kasen_formats::SchemaType::Json;
use kasen_formats::{Dependency, Schema, Selection, Type, json, xml};
use proptest::prelude::*;

use crate::values::{as_json_schema, assert_same, record, seeded, with_value};
use crate::*;

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn it_keeps_every_value((of, value) in with_value(record())) {
        let schema = schema(Json, &as_json_schema(&of).to_string());
        let found = schema.decode(0, &encoded(&schema, &value).unwrap(), &Selection::ALL).unwrap();
        assert_same(&of.convert(&found).unwrap(), &value);
    }
}

const ORDER: &str = r##"{"type":"object","required":["id"],"definitions":{"n":{"type":"integer","minimum":1}},"properties":{
    "id":{"$ref":"#/definitions/n"},"zip":{"type":"string"},"gift":{"type":["null","boolean"]},"price":{"type":"number"},
    "tag":{"type":"array","items":{"$ref":"#/definitions/n"}}}}"##;

#[test]
fn untyped_text_takes_the_types_of_the_schema() {
    let text = "<o><id>7</id><zip>007</zip><gift/><price/><tag>3</tag></o>";
    let value = xml::decode(text.as_bytes(), &Type::Any).unwrap();
    assert_eq!(through(&schema(Json, ORDER), &value), r#"{"id":7,"zip":"007","gift":null,"tag":[3]}"#);
}

#[test]
fn a_refusal_names_the_field_and_the_rule() {
    let order = schema(Json, ORDER);
    for (payload, message) in [
        (r#"{"id":1,"tag":[1,0]}"#, "field tag.1: it is less than the minimum of 1"),
        (r#"{"id":"1"}"#, "field id: it is not of type \"integer\""),
        ("{}", "\"id\" is a required property"),
        (r#"{"id":0,"id":1}"#, "field id: it is given twice"),
        ("{", "it is not JSON"),
    ] {
        assert_mentions(&order.validate(0, payload.as_bytes()).unwrap_err().to_string(), message);
    }
}

#[test]
fn fields_that_are_not_selected_are_skipped() {
    let order = schema(Json, ORDER);
    let found = order.decode(0, br#"{"id":1,"zip":"a"}"#, &order.select(&["zip".into()])).unwrap();
    assert_eq!(json::encode(&found), r#"{"zip":"a"}"#);
}

#[test]
fn references_are_found_by_their_names() {
    for (id, name) in [
        ("", "part.json"),
        ("", "https://shop.invalid/part"),
        (r#""$id":"https://shop.invalid/a/b","#, "part.json"),
    ] {
        let part =
            Dependency { name: name.into(), text: r#"{"definitions":{"n":{"type":"integer"}}}"#.into() };
        let schema =
            Schema::parse(Json, &format!(r#"{{{id}"items":{{"$ref":"{name}#/definitions/n"}}}}"#), &[part])
                .unwrap();
        assert_eq!(
            [b"[1]" as &[u8], b"[1.5]"].map(|it| schema.validate(0, it).is_ok()),
            [true, false],
            "{id} {name}"
        );
    }
}

#[test]
fn nothing_that_a_schema_names_is_fetched() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let url = format!("http://{}/schema", server.local_addr().unwrap());
    for target in
        [url.clone(), format!("file://{}/Cargo.toml", env!("CARGO_MANIFEST_DIR")), "Cargo.toml".into()]
    {
        assert_mentions(&refusal(Json, &format!(r#"{{"$ref":"{target}"}}"#)), "is never fetched");
    }
    schema(Json, &format!(r#"{{"$schema":"{url}","$id":"{url}/own"}}"#));
    assert!(server.accept().is_err());
}

#[test]
fn a_faulty_schema_is_refused_with_the_cause() {
    for (text, message) in [
        (r#"{"type":"text"}"#, "\"text\" is not one of JSON's types"),
        (r#"{"minLength":"x"}"#, "minLength"),
        (r##"{"$ref":"#/nowhere"}"##, "nowhere"),
        (r##"{"allOf":[{"$ref":"#"}]}"##, "form a loop"),
        ("7", "is not of type"),
    ] {
        assert_mentions(&refusal(Json, text), message);
    }
}
