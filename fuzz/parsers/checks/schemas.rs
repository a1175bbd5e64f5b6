//! The registry's schemas, and the payloads that they describe.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use kasen_formats::SchemaType::{self, Avro, Protobuf};
use kasen_formats::{Dependency, Policy, Schema, Selection, framing, json};

use super::{Target, line, lines, utf8};

pub const AVRO: Target = Target {
    name: "avro",
    parsers: &[
        (b's', |input| schema(Avro, input)),
        (b'c', |input| pair(Avro, input)),
        (b'p', |input| schema_and_payload(Avro, input)),
        (b'r', |input| payload(&AVRO_OF_ALL_TYPES, input)),
    ],
};

pub const PROTOBUF: Target = Target {
    name: "protobuf",
    parsers: &[
        (b's', |input| schema(Protobuf, input)),
        (b'd', |input| schema(Protobuf, BASE64_STANDARD.encode(input).as_bytes())),
        (b'c', |input| pair(Protobuf, input)),
        (b'p', |input| schema_and_payload(Protobuf, input)),
        (b'r', |input| payload(&PROTOBUF_OF_ALL_TYPES, input)),
    ],
};

// Compiling a schema takes far longer than reading a payload, so most payloads are read with these.
static AVRO_OF_ALL_TYPES: LazyLock<Schema> =
    LazyLock::new(|| Schema::parse(Avro, include_str!("all_types.avsc"), &[]).unwrap());
static PROTOBUF_OF_ALL_TYPES: LazyLock<Schema> =
    LazyLock::new(|| Schema::parse(Protobuf, include_str!("all_types.proto"), &[]).unwrap());

/// The registry stores the text that it prints, so that must parse, and print the same.
pub fn schema(kind: SchemaType, input: &[u8]) -> Option<()> {
    let schema = Schema::parse(kind, utf8(input)?, &[]).ok()?;
    let reparsed =
        |text: &str| Schema::parse(kind, text, &[]).unwrap_or_else(|error| panic!("{error}: {text}"));
    for normalize in [false, true] {
        let text = schema.text(normalize);
        assert_eq!(reparsed(&text).text(normalize), text);
    }
    if let Some(descriptor) = schema.serialized() {
        reparsed(&descriptor);
    }
    schema.avro_canonical_form();
    if let Ok(message) = schema.message(None) {
        schema.outline(message);
    }
    Some(())
}

/// Two schemas: one as the reader of the other, and the second as one that may refer to the first.
pub fn pair(kind: SchemaType, input: &[u8]) -> Option<()> {
    let [first, second] = lines(input)?;
    let old = Schema::parse(kind, first, &[]).ok()?;
    let new = Schema::parse(kind, second, &[Dependency { name: "first".into(), text: first.into() }]).ok()?;
    for policy in [Policy::Strict, Policy::Lenient] {
        new.objections_to(&old, policy);
        old.objections_to(&new, policy);
    }
    Some(())
}

pub fn schema_and_payload(kind: SchemaType, input: &[u8]) -> Option<()> {
    let (text, rest) = line(input)?;
    payload(&Schema::parse(kind, text, &[]).ok()?, rest)
}

fn payload(schema: &Schema, input: &[u8]) -> Option<()> {
    let (message, payload) = schema.open(input).ok()?;
    let validity = schema.validate(message, payload);
    let some_fields = schema.decode(message, payload, &schema.select_by(|name| name.len() % 2 == 0));
    let value = schema.decode(message, payload, &Selection::ALL).ok()?;
    // JSON is read without being validated.
    if schema.kind() == SchemaType::Json {
        return validity.ok();
    }
    validity.expect("what can be read is valid");
    some_fields.expect("a part of what can be read can be read");
    json::encode(&value);

    // A reader takes more than a writer, such as a decimal with too many digits.
    if let Ok(written) = framing::encode(1, schema, message, &value) {
        let (place, payload) = schema.open(framing::split(&written).unwrap().1).unwrap();
        assert_eq!(place, message);
        if let Err(error) = schema.decode(message, payload, &Selection::ALL) {
            // The input may have paid for its many empty values with bytes that the writer saves.
            assert!(error.to_string().contains("values for each of its bytes"), "{error}");
        }
    }
    Some(())
}
