//! JSON. Numbers keep all their digits, bytes are base64, and dates and times are as in ISO 8601.

use std::sync::Arc;

use jiter::{Jiter, JiterError, Peek};

use crate::coerce::parse_decimal;
use crate::error::{deeper, fail, shortened};
use crate::{Error, MAX_DIGITS, Result, Type, Value};

pub fn decode(bytes: &[u8], of: &Type) -> Result<Value> {
    let mut parser = Jiter::new(bytes);
    let first = parser.peek().map_err(malformed)?;
    let value = read(&mut parser, first, of, 0)?;
    parser.finish().map_err(malformed)?;
    Ok(value)
}

fn malformed(error: JiterError) -> Error {
    Error::new(format_args!("it is not JSON: {} at byte {}", error.error_type, error.index))
}

fn read(parser: &mut Jiter<'_>, first: Peek, of: &Type, depth: usize) -> Result<Value> {
    let found = match (first, of) {
        (Peek::Array, Type::Array(item)) => return read_array(parser, item, deeper(depth)?),
        (Peek::Object, Type::Struct(fields)) => return read_struct(parser, fields, deeper(depth)?),
        (Peek::Array, _) => read_array(parser, &Type::Any, deeper(depth)?)?,
        (Peek::Object, _) => read_object(parser, deeper(depth)?)?,
        (Peek::String, _) => Value::String(parser.known_str().map_err(malformed)?.to_owned()),
        (Peek::Null, _) => parser.known_null().map(|()| Value::Null).map_err(malformed)?,
        (Peek::True | Peek::False, _) => Value::Boolean(parser.known_bool(first).map_err(malformed)?),
        _ => number(&String::from_utf8_lossy(parser.known_number_bytes(first).map_err(malformed)?))?,
    };
    match (of, found) {
        (Type::Any, found) | (Type::String, found @ Value::String(_)) => Ok(found),
        (Type::Array(_), found @ Value::Struct(_)) => Err(found.is_not("an array")),
        (_, found) => of.convert(&found),
    }
}

fn number(text: &str) -> Result<Value> {
    if let Ok(whole) = text.parse() {
        return Ok(Value::Long(whole));
    }
    match parse_decimal(text) {
        // A decimal has no negative zero.
        Some(_) if text == "-0.0" => Ok(Value::Double(-0.0)),
        Some(decimal) => Ok(Value::Decimal(decimal)),
        None => fail!("the number {} has more than {MAX_DIGITS} digits", shortened(text)),
    }
}

fn read_array(parser: &mut Jiter<'_>, item: &Type, depth: usize) -> Result<Value> {
    let (mut items, mut next) = (Vec::new(), parser.known_array().map_err(malformed)?);
    while let Some(first) = next {
        items.push(read(parser, first, item, depth).map_err(|error| error.at_index(items.len()))?);
        next = parser.array_step().map_err(malformed)?;
    }
    Ok(Value::Array(items))
}

fn read_member(parser: &mut Jiter<'_>, name: &str, of: &Type, depth: usize) -> Result<Value> {
    let first = parser.peek().map_err(malformed)?;
    read(parser, first, of, depth).map_err(|error| error.within(name))
}

fn read_object(parser: &mut Jiter<'_>, depth: usize) -> Result<Value> {
    let (mut members, mut next) = (Vec::new(), parser.known_object().map_err(malformed)?.map(Arc::from));
    while let Some(name) = next {
        let value = read_member(parser, &name, &Type::Any, depth)?;
        members.push((name, value));
        next = parser.next_key().map_err(malformed)?.map(Arc::from);
    }
    Ok(Value::Struct(members))
}

fn read_struct(parser: &mut Jiter<'_>, fields: &[(Arc<str>, Type)], depth: usize) -> Result<Value> {
    let place = |key: &str| fields.iter().position(|(name, _)| **name == *key);
    let mut members = Vec::from_iter(fields.iter().map(|(name, _)| (name.clone(), Value::Null)));
    let mut next = parser.known_object().map_err(malformed)?.map(place);
    while let Some(wanted) = next {
        match wanted {
            Some(index) => members[index].1 = read_member(parser, &fields[index].0, &fields[index].1, depth)?,
            None => parser.next_skip().map_err(malformed)?,
        }
        next = parser.next_key().map_err(malformed)?.map(place);
    }
    Ok(Value::Struct(members))
}

/// On one line. A float that is not finite becomes a string.
pub fn encode(value: &Value) -> String {
    let mut text = String::new();
    write(value, &mut text);
    text
}

fn write(value: &Value, text: &mut String) {
    let spelling = value.spelling().unwrap_or_default();
    match value {
        Value::Null => text.push_str("null"),
        Value::Array(items) => write_all(['[', ']'], items, text, write),
        Value::Map(members) | Value::Struct(members) => {
            write_all(['{', '}'], members, text, |(name, value), text| {
                write_string(name, text);
                text.push(':');
                write(value, text);
            });
        }
        Value::Boolean(_) | Value::Int(_) | Value::Long(_) | Value::Decimal(_) => text.push_str(&spelling),
        Value::Float(number) if number.is_finite() => text.push_str(&spelling),
        Value::Double(number) if number.is_finite() => text.push_str(&spelling),
        _ => write_string(&spelling, text),
    }
}

fn write_all<T>([open, close]: [char; 2], parts: &[T], text: &mut String, write: fn(&T, &mut String)) {
    text.push(open);
    for (index, part) in parts.iter().enumerate() {
        if index > 0 {
            text.push(',');
        }
        write(part, text);
    }
    text.push(close);
}

fn write_string(string: &str, text: &mut String) {
    text.push_str(&serde_json::to_string(string).expect("every string can be written"));
}

/// Orders the members of every object by name.
pub(crate) fn sort(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(sort),
        Value::Struct(members) => {
            members.sort_by(|(left, _), (right, _)| left.cmp(right));
            members.iter_mut().for_each(|(_, member)| sort(member));
        }
        _ => {}
    }
}
