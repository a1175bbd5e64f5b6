//! How keys and values are stored, and how they are spelled in a line.

use std::borrow::Cow;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use kasen_formats::framing::Decoder;
use kasen_formats::{SchemaType, Type, Value, json, primitive, xml};

use crate::Target;
use crate::schema::registry::Registry;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// As they are. Input may have a byte-order mark and CRLF line ends, which are not sent
    Text,
    /// As they are. Every byte of input but the line feeds is sent
    Raw,
    /// Base64, which can carry any bytes, line feeds too
    Base64,
    /// JSON, without a schema
    Json,
    /// Avro, with the id of its schema in the registry
    Avro,
    /// Protobuf, likewise
    Protobuf,
    /// JSON with a JSON Schema, likewise
    JsonSchema,
    /// An XML element
    Xml,
    /// A row of cells with commas between them
    Csv,
    /// As Kafka's IntegerSerializer writes
    Int,
    /// As Kafka's LongSerializer writes
    Long,
    /// As Kafka's DoubleSerializer writes
    Double,
}

impl Format {
    /// Whether it is bytes in a line, and not a value.
    pub fn is_plain(self) -> bool {
        matches!(self, Format::Text | Format::Raw | Format::Base64)
    }

    /// That of the keys, unless the user names one.
    pub fn for_keys(self) -> Format {
        if self.is_plain() { self } else { Format::Text }
    }

    pub fn schema_type(self) -> Option<SchemaType> {
        match self {
            Format::Avro => Some(SchemaType::Avro),
            Format::Protobuf => Some(SchemaType::Protobuf),
            Format::JsonSchema => Some(SchemaType::Json),
            _ => None,
        }
    }

    pub fn primitive(self) -> Option<Type> {
        match self {
            Format::Int => Some(Type::Int),
            Format::Long => Some(Type::Long),
            Format::Double => Some(Type::Double),
            _ => None,
        }
    }

    /// For the plain ones.
    pub fn read(self, field: &[u8]) -> Result<Cow<'_, [u8]>> {
        match self {
            Format::Base64 => Ok(BASE64_STANDARD
                .decode(field)
                .ok()
                .context("it is not base64; correct it, or change --format")?
                .into()),
            _ => Ok(field.into()),
        }
    }

    /// For the plain ones.
    pub fn write(self, bytes: &[u8]) -> Cow<'_, [u8]> {
        if self == Format::Base64 { BASE64_STANDARD.encode(bytes).into_bytes().into() } else { bytes.into() }
    }
}

pub enum Spelling<'a> {
    Plain(Cow<'a, [u8]>),
    Json(String),
}

/// Makes stored keys or values printable.
pub struct Speller {
    pub format: Format,
    decoder: Option<Decoder<Registry>>,
}

impl Speller {
    pub fn new(format: Format, target: &Target) -> Result<Speller> {
        let registry = format.schema_type().map(|_| target.api()).transpose()?;
        Ok(Speller { format, decoder: registry.map(|api| Decoder::new(Registry(api.into()), None)) })
    }

    /// `None` in the plain formats.
    pub async fn decode(&mut self, bytes: &[u8]) -> Result<Option<Value>> {
        Ok(Some(match (self.format, &mut self.decoder) {
            (_, Some(decoder)) => decoder.decode(bytes).await?,
            (Format::Json, _) => json::decode(bytes, &Type::Any)?,
            (Format::Xml, _) => xml::decode(bytes, &Type::Any)?,
            (format, _) if let Some(number) = format.primitive() => primitive::decode(bytes, &number)?,
            _ => return Ok(None),
        }))
    }

    pub async fn spell<'a>(&mut self, bytes: &'a [u8]) -> Result<Spelling<'a>> {
        Ok(match self.decode(bytes).await? {
            Some(value) => Spelling::Json(json::encode(&value)),
            None => Spelling::Plain(self.format.write(bytes)),
        })
    }
}

/// Reads a `--key-separator`. A tab is hard to type, so `\t` stands for one.
pub fn separator(text: &str) -> Result<String, &'static str> {
    if text.is_empty() { Err("it cannot be empty") } else { Ok(text.replace("\\t", "\t")) }
}
