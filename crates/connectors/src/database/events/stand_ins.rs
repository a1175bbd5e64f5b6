//! Values for the columns of which a database's log says nothing.

use kasen_connect::data::{Kind, Logical, Schema, Value, variable_decimal};

pub const PLACEHOLDER: &str = "__debezium_unavailable_value";

/// What stands in `before` for a column that cannot be null, and of which the log says nothing.
pub fn zero(schema: &Schema) -> Value {
    match (&schema.kind, schema.logical()) {
        _ if schema.is_optional => Value::Null,
        (_, Some(Logical::Decimal)) => Value::Decimal(0.into()),
        (_, Some(Logical::VariableDecimal)) => variable_decimal(&0.into()),
        (_, Some(Logical::ZonedTimestamp)) => Value::String("1970-01-01T00:00:00Z".to_owned()),
        (Kind::Boolean, _) => Value::Boolean(false),
        (Kind::Int8 | Kind::Int16 | Kind::Int32, _) => Value::Int(0),
        (Kind::Int64, _) => Value::Long(0),
        (Kind::Float32, _) => Value::Float(0.0),
        (Kind::Float64, _) => Value::Double(0.0),
        (Kind::String, _) => Value::String(String::new()),
        (Kind::Bytes, _) => Value::Bytes(Vec::new()),
        (Kind::Array(_), _) => Value::Array(Vec::new()),
        (Kind::Map(_), _) => Value::Map(Vec::new()),
        (Kind::Struct(fields), _) => schema.fill(fields.iter().map(|it| zero(&it.schema))),
    }
}

/// What stands for a large value that an update has left as it was. It is `None` for a type that has no such thing.
pub fn placeholder(schema: &Schema, text: &str) -> Option<Value> {
    let each = |make: fn(u8) -> Value| Value::Array(text.bytes().map(make).collect());
    Some(match &schema.kind {
        Kind::String => Value::String(text.to_owned()),
        Kind::Bytes if schema.logical().is_none() => Value::Bytes(text.into()),
        Kind::Array(item) if item.logical().is_none() && item.kind == Kind::Int32 => {
            each(|it| Value::Int(it.into()))
        }
        Kind::Array(item) if item.logical().is_none() && item.kind == Kind::Int64 => {
            each(|it| Value::Long(it.into()))
        }
        Kind::Array(item) if item.logical().is_none() => Value::Array(vec![placeholder(item, text)?]),
        _ => return None,
    })
}
