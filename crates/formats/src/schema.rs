//! A compiled schema of any of the registry's three types.
//!
//! A Protobuf schema has several messages, which are told apart by number. For the others that is always 0.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::{fail, shortened};
use crate::{Error, MAX_SCHEMA_BYTES, Outline, Result, Type, Value, avro, json, json_schema, protobuf};

/// Of all that one schema refers to, directly or not.
const MAX_DEPENDENCY_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum SchemaType {
    #[default]
    Avro,
    Protobuf,
    Json,
}

impl fmt::Display for SchemaType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A schema that another refers to, under the name by which it does.
#[derive(Clone, Debug)]
pub struct Dependency {
    pub name: String,
    pub text: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Policy {
    #[default]
    Strict,
    /// A JSON object may gain and lose optional properties although it admits any.
    Lenient,
}

/// Which top-level fields to decode: a flag for each field of each message.
pub struct Selection(Option<Vec<Vec<bool>>>);

impl Selection {
    pub const ALL: Selection = Selection(None);
}

pub enum Schema {
    Avro(avro::Schema),
    Protobuf(protobuf::Schema),
    Json(json_schema::Schema),
}

impl Schema {
    /// A dependency comes after those that it needs itself. Protobuf may be a descriptor in base64.
    pub fn parse(kind: SchemaType, text: &str, dependencies: &[Dependency]) -> Result<Schema> {
        if text.len() > MAX_SCHEMA_BYTES {
            fail!("it has {} bytes, and the limit is {MAX_SCHEMA_BYTES}", text.len());
        }
        if dependencies.iter().map(|it| it.text.len()).sum::<usize>() > MAX_DEPENDENCY_BYTES {
            fail!("the schemas that it refers to have more than {MAX_DEPENDENCY_BYTES} bytes");
        }
        let text = text.trim_start_matches('\u{feff}');
        match kind {
            SchemaType::Avro => avro::Schema::parse(text, dependencies).map(Schema::Avro),
            // A descriptor can have names and values that no text has, and it is as text that a schema is stored.
            SchemaType::Protobuf if protobuf::is_descriptor(text) => {
                let text = protobuf::Schema::parse(text, dependencies)?.text(false);
                Schema::parse(kind, &text, dependencies).map_err(|error| {
                    Error::new(format_args!("the descriptor has no valid .proto text: {error}"))
                })
            }
            SchemaType::Protobuf => protobuf::Schema::parse(text, dependencies).map(Schema::Protobuf),
            SchemaType::Json => json_schema::Schema::parse(text, dependencies).map(Schema::Json),
        }
    }

    pub fn kind(&self) -> SchemaType {
        match self {
            Schema::Avro(_) => SchemaType::Avro,
            Schema::Protobuf(_) => SchemaType::Protobuf,
            Schema::Json(_) => SchemaType::Json,
        }
    }

    /// Finds what is no reason to stop reading an old schema, but is one to refuse a new one.
    pub fn check_defaults(&self) -> Result<()> {
        let Schema::Avro(schema) = self else { return Ok(()) };
        schema.bad_default.clone().map_or(Ok(()), Err)
    }

    /// The same for texts that differ only in layout, and if `normalize`, in an order that means nothing.
    pub fn text(&self, normalize: bool) -> String {
        match self {
            Schema::Avro(schema) => {
                schema.text(if normalize { avro::Form::Normal } else { avro::Form::Stored })
            }
            Schema::Protobuf(schema) => schema.text(normalize),
            Schema::Json(schema) => schema.text(normalize),
        }
    }

    /// Avro's Parsing Canonical Form, and its CRC-64-AVRO fingerprint.
    pub fn avro_canonical_form(&self) -> Option<(String, i64)> {
        let Schema::Avro(schema) = self else { return None };
        let text = schema.text(avro::Form::Parsing);
        let fingerprint = avro::fingerprint(text.as_bytes());
        Some((text, fingerprint))
    }

    /// Protobuf's `FileDescriptorProto` in base64.
    pub fn serialized(&self) -> Option<String> {
        let Schema::Protobuf(schema) = self else { return None };
        Some(schema.serialized())
    }

    /// Why a reader with this schema could not read what was written with the other. Each names its field and rule.
    pub fn objections_to(&self, writer: &Schema, policy: Policy) -> Vec<String> {
        match (self, writer) {
            (Schema::Avro(reader), Schema::Avro(writer)) => avro::compare(reader, writer),
            (Schema::Protobuf(reader), Schema::Protobuf(writer)) => protobuf::compare(reader, writer),
            (Schema::Json(reader), Schema::Json(writer)) => json_schema::compare(reader, writer, policy),
            _ => vec![format!(
                "SCHEMA_TYPE_CHANGED: the reader is {} and the writer {}",
                self.kind(),
                writer.kind()
            )],
        }
    }

    /// The message of this name, with or without its package. Without a name, the first.
    pub fn message(&self, name: Option<&str>) -> Result<usize> {
        match (self, name) {
            (Schema::Protobuf(schema), _) => schema.find(name),
            (_, None) => Ok(0),
            (_, Some(name)) => {
                fail!("only Protobuf has messages to choose from, such as {}", shortened(name))
            }
        }
    }

    /// The full name of the record or message, or a JSON Schema's title.
    pub fn record_name(&self, message: usize) -> Option<&str> {
        match self {
            Schema::Avro(schema) => schema.record_name(),
            Schema::Protobuf(schema) => Some(schema.message_name(message)),
            Schema::Json(schema) => schema.title(),
        }
    }

    pub fn field_names(&self, message: usize) -> Vec<&str> {
        match self {
            Schema::Avro(schema) => schema.field_names(),
            Schema::Protobuf(schema) => schema.field_names(message),
            Schema::Json(schema) => schema.field_names(),
        }
    }

    pub fn outline(&self, message: usize) -> Outline {
        match self {
            Schema::Avro(schema) => schema.outline(),
            Schema::Protobuf(schema) => schema.outline(message),
            Schema::Json(schema) => schema.outline(),
        }
    }

    pub fn select(&self, names: &[String]) -> Selection {
        self.select_by(|field| names.iter().any(|name| name == field))
    }

    pub fn select_by(&self, is_wanted: impl Fn(&str) -> bool) -> Selection {
        let messages = if let Schema::Protobuf(schema) = self { schema.message_count() } else { 1 };
        let flags = |message| self.field_names(message).into_iter().map(&is_wanted).collect();
        Selection(Some((0..messages).map(flags).collect()))
    }

    /// Takes what follows the id in Confluent's framing, and returns the message and the payload.
    pub fn open<'a>(&self, framed: &'a [u8]) -> Result<(usize, &'a [u8])> {
        let Schema::Protobuf(schema) = self else { return Ok((0, framed)) };
        schema.read_place(framed)
    }

    pub fn validate(&self, message: usize, payload: &[u8]) -> Result<()> {
        match self {
            Schema::Avro(schema) => schema.validate(payload),
            Schema::Protobuf(schema) => schema.validate(message, payload),
            Schema::Json(schema) => schema.validate(payload),
        }
    }

    /// JSON is not validated on the way. The selection must be of this schema.
    pub fn decode(&self, message: usize, payload: &[u8], selection: &Selection) -> Result<Value> {
        let wanted = selection.0.as_ref().map(|messages| &messages[message][..]);
        match (self, wanted) {
            (Schema::Avro(schema), _) => schema.decode(payload, wanted),
            (Schema::Protobuf(schema), _) => schema.decode(message, payload, wanted),
            (Schema::Json(_), None) => json::decode(payload, &Type::Any),
            (Schema::Json(schema), Some(wanted)) => json::decode(payload, &schema.narrowed(wanted)),
        }
    }

    /// Appends to `bytes`, which after a failure end in nonsense.
    pub fn encode(&self, message: usize, value: &Value, bytes: &mut Vec<u8>) -> Result<()> {
        match self {
            Schema::Avro(schema) => schema.encode(value, bytes),
            Schema::Protobuf(schema) => schema.encode(message, value, bytes),
            Schema::Json(schema) => schema.encode(value, bytes),
        }
    }
}
