//! The value model, and the types by which formats without a schema are read.

use std::sync::Arc;

use bigdecimal::BigDecimal;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};

use crate::Result;

/// In their order.
pub type Members = Vec<(Arc<str>, Value)>;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Boolean(bool),
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
    /// It keeps its scale, which `==` ignores.
    Decimal(BigDecimal),
    String(String),
    /// From a format without types, such as CSV. It becomes what a schema asks for, and empty it may be null.
    Text(String),
    Bytes(Vec<u8>),
    Date(Date),
    Time(Time),
    Timestamp(Timestamp),
    LocalTimestamp(DateTime),
    Array(Vec<Value>),
    Map(Members),
    Struct(Members),
}

/// Every type admits null.
#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    /// Whatever the data says.
    Any,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Decimal,
    String,
    Bytes,
    Date,
    Time,
    Timestamp,
    LocalTimestamp,
    Array(Box<Type>),
    Map(Box<Type>),
    /// Other fields are skipped, and missing ones are null.
    Struct(Vec<(Arc<str>, Type)>),
}

impl Value {
    /// A struct's field, or a map's entry.
    pub fn get(&self, name: &str) -> Option<&Value> {
        let (Value::Struct(members) | Value::Map(members)) = self else { return None };
        members.iter().find(|(key, _)| **key == *name).map(|(_, value)| value)
    }

    pub fn as_str(&self) -> Option<&str> {
        let (Value::String(text) | Value::Text(text)) = self else { return None };
        Some(text)
    }

    pub(crate) fn is_blank(&self) -> bool {
        matches!(self, Value::Text(text) if text.trim().is_empty())
    }
}

impl Type {
    /// Fails where that would change what the value means.
    pub fn convert(&self, value: &Value) -> Result<Value> {
        Ok(match self {
            _ if matches!(value, Value::Null) => Value::Null,
            Type::Any => value.clone(),
            Type::String => Value::String(value.to_str()?.to_owned()),
            Type::Bytes => Value::Bytes(value.to_bytes()?.into_owned()),
            Type::Array(item) => {
                let convert = |(index, it)| item.convert(it).map_err(|error| error.at_index(index));
                Value::Array(value.items()?.iter().enumerate().map(convert).collect::<Result<_>>()?)
            }
            Type::Map(entry) => {
                let members = value.members()?.iter().map(|(key, it)| entry.convert_member(key, it));
                Value::Map(members.collect::<Result<_>>()?)
            }
            Type::Struct(fields) => {
                value.members()?;
                let members = fields
                    .iter()
                    .map(|(name, field)| field.convert_member(name, value.get(name).unwrap_or(&Value::Null)));
                Value::Struct(members.collect::<Result<_>>()?)
            }
            _ if value.is_blank() => Value::Null,
            Type::Boolean => Value::Boolean(value.to_boolean()?),
            Type::Int => Value::Int(value.to_integer()?),
            Type::Long => Value::Long(value.to_integer()?),
            Type::Float => Value::Float(value.to_float()?),
            Type::Double => Value::Double(value.to_double()?),
            Type::Decimal => Value::Decimal(value.to_decimal()?),
            Type::Date => Value::Date(value.to_date()?),
            Type::Time => Value::Time(value.to_time()?),
            Type::Timestamp => Value::Timestamp(value.to_timestamp()?),
            Type::LocalTimestamp => Value::LocalTimestamp(value.to_local_timestamp()?),
        })
    }

    fn convert_member(&self, name: &Arc<str>, value: &Value) -> Result<(Arc<str>, Value)> {
        Ok((name.clone(), self.convert(value).map_err(|error| error.within(name))?))
    }
}
