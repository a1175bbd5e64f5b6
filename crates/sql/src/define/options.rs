//! The `WITH` clause.

use std::str::FromStr;

use itertools::Itertools;

use super::Context;
use crate::catalog::{Column, KeyWindow, Role, TimeColumn};
use crate::clock::{self, Pattern};
use crate::error::{shortened, suggestion};
use crate::format::{Encoding, Format, Nullable, Side, derive};
use crate::syntax::ast::{Head, Property};
use crate::{Reason, Result, Type, refuse};

pub const OF_TOPICS: &[&str] = &[
    "FORMAT",
    "KAFKA_TOPIC",
    "KEY_DELIMITER",
    "KEY_FORMAT",
    "KEY_PROTOBUF_NULLABLE_REPRESENTATION",
    "KEY_SCHEMA_FULL_NAME",
    "KEY_SCHEMA_ID",
    "PARTITIONS",
    "REPLICAS",
    "RETENTION_MS",
    "TIMESTAMP",
    "TIMESTAMP_FORMAT",
    "VALUE_AVRO_SCHEMA_FULL_NAME",
    "VALUE_DELIMITER",
    "VALUE_FORMAT",
    "VALUE_PROTOBUF_NULLABLE_REPRESENTATION",
    "VALUE_SCHEMA_FULL_NAME",
    "VALUE_SCHEMA_ID",
    "WRAP_SINGLE_VALUE",
];
pub const OF_WINDOWS: &[&str] = &["WINDOW_SIZE", "WINDOW_TYPE"];

pub struct Options<'a>(&'a [Property]);

impl<'a> Options<'a> {
    pub fn new(properties: &'a [Property], known: &[&str]) -> Result<Options<'a>> {
        if let Some(Property { key, .. }) = properties.iter().find(|it| !known.contains(&&*it.key.text)) {
            refuse!(
                Property at key.at,
                "this statement has no property {}{}",
                shortened(&key.text),
                suggestion(&key.text, known)
            );
        } else if let Some(Property { key, .. }) = properties.iter().duplicates_by(|it| &it.key.text).next() {
            refuse!(Property at key.at, "{key} is given twice");
        }
        Ok(Options(properties))
    }

    pub fn find(&self, key: &str) -> Option<&'a Property> {
        self.0.iter().find(|it| it.key.text == key)
    }

    /// `read` gives `None` for a value that is not what is `wanted`.
    pub fn read<T>(
        &self,
        key: &str,
        wanted: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(Property { key, value }) = self.find(key) else { return Ok(None) };
        match read(value) {
            None => refuse!(Property at key.at, "{key} is {wanted}, not '{}'", shortened(value)),
            some => Ok(some),
        }
    }

    pub fn positive<T: FromStr + Default + PartialOrd>(&self, key: &str) -> Result<Option<T>> {
        self.read(key, "a whole number above 0", |it| it.parse().ok().filter(|it| *it > T::default()))
    }

    fn either(&self, first: &str, second: &str) -> Result<Option<&'a Property>> {
        match (self.find(first), self.find(second)) {
            (Some(_), Some(other)) => {
                refuse!(Property at other.key.at, "{first} and {second} say the same thing; give one")
            }
            (first, second) => Ok(first.or(second)),
        }
    }

    /// What the statement says of one side, on top of what it would have otherwise.
    pub fn encoding(
        &self,
        side: Side,
        head: &Head,
        inherited: Option<&Encoding>,
        cx: &Context<'_>,
    ) -> Result<Encoding> {
        let key = |ending: &str| format!("{}_{ending}", side.to_string().to_uppercase());
        let default = cx.settings.text(&format!("ksql.persistence.default.format.{side}"));
        let format = match (self.either("FORMAT", &key("FORMAT"))?, inherited) {
            (Some(Property { key, value }), _) => Format::named(value).map_err(|error| error.at(key.at))?,
            (None, Some(inherited)) => inherited.format,
            (None, None) if default.is_empty() => {
                refuse!(
                    Property at head.name.at,
                    "the format of its values is missing; add WITH (VALUE_FORMAT = 'JSON'), or another"
                )
            }
            (None, None) => Format::named(default)?,
        };
        let full_name = if side == Side::Value {
            self.either("VALUE_SCHEMA_FULL_NAME", "VALUE_AVRO_SCHEMA_FULL_NAME")?
        } else {
            self.find(&key("SCHEMA_FULL_NAME"))
        };
        let applies = [
            (self.find(&key("DELIMITER")), format == Format::Delimited),
            (self.find(&key("PROTOBUF_NULLABLE_REPRESENTATION")), format.is_protobuf()),
            (self.find(&key("SCHEMA_ID")), format.schema_type().is_some()),
            (full_name, format == Format::Avro || format.is_protobuf()),
        ];
        if let Some(Property { key, .. }) =
            applies.into_iter().find_map(|(property, applies)| property.filter(|_| !applies))
        {
            refuse!(Property at key.at, "the format {format} has no use for {key}");
        }
        let is_name = |name: &str| {
            name.split('.').all(|it| {
                it.starts_with(|it: char| !it.is_ascii_digit())
                    && it.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
            })
        };
        let full_name = full_name.map(|it| {
            self.read(&it.key.text, "a name such as com.example.Order", |it| {
                is_name(it).then(|| it.to_owned())
            })
        });
        let (inherited, schema_id) =
            (inherited.filter(|it| it.format == format), self.positive(&key("SCHEMA_ID"))?);
        let key_name = || {
            (side == Side::Key && format == Format::Avro && schema_id.is_none())
                .then(|| avro_key_name(&head.name.text))
        };
        Ok(Encoding {
            format,
            is_wrapped: None,
            delimiter: self
                .read(&key("DELIMITER"), "'SPACE', 'TAB' or one ASCII character but a quote", delimiter)?
                .or(inherited.and_then(|it| it.delimiter)),
            full_name: full_name.transpose()?.flatten().or_else(key_name),
            nullable: self
                .read(&key("PROTOBUF_NULLABLE_REPRESENTATION"), "'OPTIONAL' or 'WRAPPER'", nullable)?
                .or(inherited.and_then(|it| it.nullable)),
            schema_id,
        })
    }

    pub fn wrapping(&self) -> Result<Option<bool>> {
        self.read("WRAP_SINGLE_VALUE", "TRUE or FALSE", |it| it.to_lowercase().parse().ok())
    }

    /// Decides how single columns are stored, now that the columns are known.
    pub fn wrap(&self, [key, value]: [&mut Encoding; 2], columns: &[Column], cx: &Context<'_>) -> Result<()> {
        let is_single = |role| columns.iter().filter(|it| it.role == role).count() == 1;
        key.is_wrapped =
            (is_single(Role::Key) && key.format != Format::Kafka && key.format.allows_wrapping(false))
                .then_some(false);
        let default = cx.settings.get("ksql.persistence.wrap.single.values");
        value.is_wrapped = match self.wrapping()?.zip(self.find("WRAP_SINGLE_VALUE")) {
            Some((wraps, property)) if !value.format.allows_wrapping(wraps) => {
                refuse!(
                    Property at property.key.at,
                    "the format {} cannot have WRAP_SINGLE_VALUE = {wraps}",
                    value.format
                )
            }
            Some((_, property)) if !is_single(Role::Value) => {
                refuse!(Property at property.key.at, "WRAP_SINGLE_VALUE is for a value of one column")
            }
            Some((wraps, _)) => Some(wraps),
            None => default.filter(|wraps| is_single(Role::Value) && value.format.allows_wrapping(*wraps)),
        };
        Ok(())
    }

    pub fn window(&self) -> Result<Option<KeyWindow>> {
        let size = self.read("WINDOW_SIZE", "a duration such as '30 SECONDS'", |text| {
            let (count, unit) = text.trim().split_once(' ')?;
            count.parse::<i64>().ok()?.checked_mul(clock::unit(unit.trim())?).filter(|millis| *millis > 0)
        })?;
        let Some(Property { key, value }) = self.find("WINDOW_TYPE").or(self.find("WINDOW_SIZE")) else {
            return Ok(None);
        };
        match (&*value.to_uppercase(), size) {
            ("TUMBLING", Some(size)) => Ok(Some(KeyWindow::Tumbling(size))),
            ("HOPPING", Some(size)) => Ok(Some(KeyWindow::Hopping(size))),
            ("SESSION", None) => Ok(Some(KeyWindow::Session)),
            _ => {
                refuse!(
                    Property at key.at,
                    "WINDOW_TYPE is 'TUMBLING' or 'HOPPING' with a WINDOW_SIZE, or 'SESSION' without"
                )
            }
        }
    }

    pub fn time(&self, columns: &[Column]) -> Result<Option<TimeColumn>> {
        let (column, pattern) = (self.find("TIMESTAMP"), self.find("TIMESTAMP_FORMAT"));
        let Some(Property { key, value }) = column.or(pattern) else { return Ok(None) };
        if column.is_none() {
            refuse!(Property at key.at, "TIMESTAMP_FORMAT needs TIMESTAMP, which names the column");
        }
        let quoted = ['`', '"'].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
        let name = quoted.map_or_else(|| value.to_uppercase(), str::to_owned);
        let usable =
            columns.iter().filter(|it| matches!(it.role, Role::Key | Role::Value)).map(|it| &it.field);
        let Some(field) = usable.clone().find(|it| it.name == name) else {
            refuse!(
                UnknownColumn at key.at,
                "TIMESTAMP names {}, which is no column{}",
                shortened(&name),
                suggestion(&name, usable.map(|it| &it.name))
            );
        };
        match (&field.of, pattern) {
            (Type::Bigint | Type::Timestamp, None) => {}
            (Type::String, Some(it)) => {
                _ = Pattern::new(&it.value).map_err(|flaw| Reason::Property.because(flaw).at(it.key.at))?
            }
            _ => {
                refuse!(
                    Property at key.at,
                    "a record's time is a BIGINT or a TIMESTAMP, or else a STRING with a TIMESTAMP_FORMAT"
                )
            }
        }
        Ok(Some(TimeColumn { name, pattern: pattern.map(|it| it.value.clone()) }))
    }
}

fn delimiter(text: &str) -> Option<char> {
    match &*text.to_uppercase() {
        "SPACE" => Some(' '),
        "TAB" => Some('\t'),
        _ => text.parse().ok().filter(|it: &char| it.is_ascii() && !"\"\r\n".contains(*it)),
    }
}

fn nullable(text: &str) -> Option<Nullable> {
    match &*text.to_uppercase() {
        "OPTIONAL" => Some(Nullable::Optional),
        "WRAPPER" => Some(Nullable::Wrapper),
        _ => None,
    }
}

fn avro_key_name(source: &str) -> String {
    let name = heck::ToUpperCamelCase::to_upper_camel_case(
        &*source.replace(|it: char| !it.is_ascii_alphanumeric(), "_"),
    );
    let start = if name.starts_with(|it: char| it.is_ascii_digit()) { "_" } else { "" };
    format!("{}.{start}{name}Key", derive::AVRO_NAMESPACE)
}
