//! The formats through their public API.

mod avro;
mod evolution;
mod files;
mod json_schema;
mod limits;
mod protobuf;
mod schemaless;
mod values;

use kasen_formats::{Schema, SchemaType, Selection, Type, Value, json};

#[track_caller]
fn schema(kind: SchemaType, text: &str) -> Schema {
    Schema::parse(kind, text, &[]).unwrap_or_else(|error| panic!("{error}: {text}"))
}

#[track_caller]
fn refusal(kind: SchemaType, text: &str) -> String {
    let checked = Schema::parse(kind, text, &[]).and_then(|schema| schema.check_defaults());
    checked.err().unwrap_or_else(|| panic!("it is accepted: {text}")).to_string()
}

#[track_caller]
fn parsed(text: &str) -> Value {
    json::decode(text.as_bytes(), &Type::Any).unwrap()
}

fn encoded(schema: &Schema, value: &Value) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    schema.encode(0, value, &mut bytes).map(|()| bytes).map_err(|error| error.to_string())
}

/// The value as it comes back, in JSON.
#[track_caller]
fn through(schema: &Schema, value: &Value) -> String {
    let bytes = encoded(schema, value).unwrap();
    schema.validate(0, &bytes).unwrap();
    json::encode(&schema.decode(0, &bytes, &Selection::ALL).unwrap())
}

#[track_caller]
fn assert_mentions(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
