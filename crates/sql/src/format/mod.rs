//! How a record's key or value is stored, and which columns each format can hold.

mod bridge;
mod delimited;
pub mod derive;
pub mod infer;
pub mod json;
mod kafka;
mod reader;
mod writer;

use std::fmt::{self, Display};
use std::sync::Arc;

use itertools::Itertools;
use kasen_formats::{Schema, SchemaType};
pub use reader::{Reader, Unreadable};
use serde::{Deserialize, Serialize};
pub use writer::Writer;

use crate::error::{shortened, suggestion};
use crate::{Field, Result, Type, refuse};

/// The schema registry. Its calls may block.
pub trait Registry: Send + Sync {
    fn by_id(&self, id: i32) -> Result<Option<Arc<Schema>>>;

    /// The id of a subject's latest version.
    fn latest(&self, subject: &str) -> Result<Option<i32>>;

    /// Makes the schema with that id a version of the subject, unless it is one.
    fn adopt(&self, subject: &str, id: i32) -> Result<()>;

    fn register(&self, subject: &str, kind: SchemaType, text: &str) -> Result<i32>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Format {
    None,
    Kafka,
    Delimited,
    Json,
    JsonSr,
    Avro,
    Protobuf,
    ProtobufNosr,
}

impl Format {
    const ALL: [Format; 8] = [
        Format::None,
        Format::Kafka,
        Format::Delimited,
        Format::Json,
        Format::JsonSr,
        Format::Avro,
        Format::Protobuf,
        Format::ProtobufNosr,
    ];

    pub fn named(name: &str) -> Result<Format> {
        let names = Format::ALL.map(|format| format.to_string());
        match names.iter().position(|it| it.eq_ignore_ascii_case(name)) {
            Some(index) => Ok(Format::ALL[index]),
            None => refuse!(Property, "there is no format {}{}", shortened(name), suggestion(name, names)),
        }
    }

    /// Of those that have their schemas in the registry.
    pub fn schema_type(self) -> Option<SchemaType> {
        match self {
            Format::JsonSr => Some(SchemaType::Json),
            Format::Avro => Some(SchemaType::Avro),
            Format::Protobuf => Some(SchemaType::Protobuf),
            _ => None,
        }
    }

    pub fn is_protobuf(self) -> bool {
        matches!(self, Format::Protobuf | Format::ProtobufNosr)
    }

    /// Whether a single column can be stored within a struct, or bare.
    pub fn allows_wrapping(self, is_wrapped: bool) -> bool {
        match self {
            Format::Json | Format::JsonSr | Format::Avro => true,
            Format::Protobuf | Format::ProtobufNosr => is_wrapped,
            Format::Delimited | Format::Kafka => !is_wrapped,
            Format::None => false,
        }
    }
}

impl Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How Protobuf tells null from a scalar's default.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Nullable {
    Optional,
    Wrapper,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Encoding {
    pub format: Format,
    /// For a single column, where it was decided. Otherwise it is wrapped if the format can do that.
    pub is_wrapped: Option<bool>,
    pub delimiter: Option<char>,
    /// Of the Avro record or the Protobuf message.
    pub full_name: Option<String>,
    pub nullable: Option<Nullable>,
    /// What the statement has named.
    pub schema_id: Option<i32>,
}

impl Encoding {
    pub fn of(format: Format) -> Encoding {
        Encoding {
            format,
            is_wrapped: None,
            delimiter: None,
            full_name: None,
            nullable: None,
            schema_id: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Key,
    Value,
}

impl Side {
    pub fn subject(self, topic: &str) -> String {
        format!("{topic}-{self}")
    }
}

impl Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Side::Key { "key" } else { "value" })
    }
}

/// A key or a value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub columns: Vec<Field>,
    pub encoding: Encoding,
}

impl Part {
    /// Whether it is one column, stored without a struct around it.
    pub fn is_bare(&self) -> bool {
        let Encoding { format, is_wrapped, .. } = self.encoding;
        self.columns.len() == 1
            && format != Format::Delimited
            && !is_wrapped.unwrap_or(format.allows_wrapping(true))
    }

    /// Of what is stored.
    pub fn stored_type(&self) -> Type {
        if self.is_bare() { self.columns[0].of.clone() } else { Type::Struct(self.columns.clone()) }
    }

    fn delimiter(&self) -> u8 {
        self.encoding.delimiter.map_or(b',', |it| it as u8)
    }

    /// Two parts with the same one turn the same values into the same bytes.
    pub fn fingerprint(&self) -> String {
        let Encoding { format, delimiter, nullable, .. } = self.encoding;
        let names = Some(self.columns.iter().map(|it| &it.name).join(","))
            .filter(|_| format == Format::Json && !self.is_bare());
        let details = [
            delimiter.filter(|it| *it != ',').map(String::from),
            nullable.map(|it| format!("{it:?}")),
            names,
        ];
        format!("{format}{}", details.iter().flatten().map(|it| format!(" ({it})")).join(""))
    }

    pub fn check(&self, side: Side) -> Result<()> {
        let format = self.encoding.format;
        let is_map = |of: &Type| matches!(of, Type::Map(..));
        if let Some(column) =
            self.columns.iter().find(|it| side == Side::Key && it.of.find(&is_map).is_some())
        {
            refuse!(Key, "the key {} holds a map, whose entries could be written in any order", column.name);
        }
        match (format, self.columns.len()) {
            (Format::None, 1..) => refuse!(Format, "the {side} has columns, and the format NONE holds none"),
            (Format::Kafka, count @ 2..) => {
                refuse!(
                    Format,
                    "the {side} has {count} columns, and the format KAFKA holds one; choose another format"
                )
            }
            _ => {}
        }
        let is_unfit = |of: &Type| match (format, of) {
            (Format::Kafka, Type::Boolean | Type::Decimal(_)) => true,
            (Format::Kafka | Format::Delimited, _) => of.is_nested(),
            (_, Type::Map(key, _)) if **key != Type::String => true,
            (Format::Protobuf | Format::ProtobufNosr, Type::Array(item) | Type::Map(_, item)) => {
                matches!(**item, Type::Array(_) | Type::Map(..))
            }
            _ => false,
        };
        for Field { name, of } in &self.columns {
            if let Some(unfit) = of.find(&is_unfit) {
                refuse!(Format, "the format {format} cannot hold {unfit}, which the {side} has in {name}");
            } else if of.find(&|it| *it == Type::Null).is_some() {
                refuse!(Type, "the type of {name} is unknown; cast its NULL");
            }
        }
        if matches!(format, Format::Avro | Format::Protobuf | Format::ProtobufNosr)
            && self.encoding.schema_id.is_none()
        {
            derive::check_names(self)?;
        }
        Ok(())
    }
}
