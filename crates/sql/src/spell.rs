//! Values as text. The spelling is Java's, since scripts and their readers depend on it.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;

use crate::{Type, Value, clock};

pub fn double(number: f64) -> String {
    if !number.is_finite() {
        return number.to_string().replace("inf", "Infinity");
    } else if number == 0.0 || (1e-3..1e7).contains(&number.abs()) {
        return ryu::Buffer::new().format_finite(number).to_owned();
    }
    // Java prints two digits or more, and the nearest two.
    Some(format!("{number:E}")).filter(|text| text.contains('.')).unwrap_or_else(|| format!("{number:.1E}"))
}

/// What a cast to STRING gives.
pub fn text<'a>(value: &'a Value, of: &Type) -> Cow<'a, str> {
    Cow::Owned(match (value, of) {
        (Value::String(text), _) => return Cow::Borrowed(text),
        (Value::Null, _) => "null".to_owned(),
        (Value::Boolean(truth), _) => truth.to_string(),
        (Value::Integer(count), Type::Date | Type::Time | Type::Timestamp) => clock::iso::spell(*count, of),
        (Value::Integer(integer), _) => integer.to_string(),
        (Value::Double(number), _) => double(*number),
        (Value::Decimal(decimal), _) => decimal.to_plain_string(),
        (Value::Bytes(bytes), _) => BASE64_STANDARD.encode(bytes),
        (Value::List(values), Type::Struct(fields)) => {
            let present = fields.iter().zip(values).filter(|(_, value)| !value.is_null());
            let mut parts =
                present.map(|(field, value)| format!("{}={}", field.name, text(value, &field.of)));
            format!("Struct{{{}}}", parts.join(","))
        }
        (Value::List(items), Type::Array(item)) => {
            format!("[{}]", items.iter().map(|it| text(it, item)).join(", "))
        }
        (Value::Map(entries), Type::Map(key, entry)) => {
            let mut parts = entries.iter().map(|(k, v)| format!("{}={}", text(k, key), text(v, entry)));
            format!("{{{}}}", parts.join(", "))
        }
        (Value::List(_) | Value::Map(_), _) => unreachable!("it is of its type"),
    })
}
