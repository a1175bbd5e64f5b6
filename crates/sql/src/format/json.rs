//! JSON, read straight into rows and written straight from them.

use base64::prelude::{BASE64_STANDARD, Engine};
use ecow::EcoVec;
use jiter::{Jiter, JiterError, NumberAny, NumberInt, Peek};
use kasen_formats::{Type as Untyped, Value as Json};

use crate::clock::{DAY, iso};
use crate::error::{Flaw, Outcome, flaw, shortened};
use crate::{Field, Type, Value, decimal, spell};

impl From<JiterError> for Flaw {
    fn from(error: JiterError) -> Flaw {
        Flaw::new(format_args!("{} at byte {}", error.error_type, error.index))
    }
}

/// A name that was not quoted is in upper case, and takes a key in any case.
#[inline]
pub fn is_named(name: &str, key: &str) -> bool {
    let is_folded = || name.bytes().zip(key.bytes()).all(|(name, key)| name == key.to_ascii_uppercase());
    name.len() == key.len() && (is_folded() || name == key || (!key.is_ascii() && name == key.to_uppercase()))
}

/// Reads an object's members into `row`. Each wanted field comes with its place there.
pub fn read_fields<'f>(
    parser: &mut Jiter<'_>,
    wanted: impl Iterator<Item = (&'f Field, usize)> + Clone,
    may_have_twins: bool,
    row: &mut [Value],
) -> Outcome<()> {
    let mut next = parser.known_object()?;
    while let Some(key) = next {
        let mut named = wanted.clone().filter(|(field, _)| is_named(&field.name, key));
        match named.next().map(|first| (first, named.clone().take(may_have_twins.into()).next())) {
            Some(((field, place), None)) if row[place].is_null() => {
                let first = parser.peek()?;
                row[place] = read(parser, first, &field.of).map_err(|flaw| flaw.within(&field.name))?;
            }
            // Of two keys that differ in case, the exact one wins.
            Some(((field, place), twin)) if field.name == key || twin.is_some() => {
                let is_exact = field.name == key;
                let (first, start) = (parser.peek()?, parser.current_index());
                let value = read(parser, first, &field.of).map_err(|flaw| flaw.within(&field.name))?;
                if is_exact || row[place].is_null() {
                    row[place] = value;
                }
                if let Some((twin, place)) = twin.filter(|(_, place)| !is_exact || row[*place].is_null()) {
                    row[place] = read_whole(parser.slice_to_current(start), &twin.of)?;
                }
            }
            _ => parser.next_skip()?,
        }
        next = parser.next_key()?;
    }
    Ok(())
}

pub fn read_whole(bytes: &[u8], of: &Type) -> Outcome<Value> {
    let mut parser = Jiter::new(bytes);
    let first = parser.peek()?;
    let value = read(&mut parser, first, of)?;
    Ok(parser.finish().map(|()| value)?)
}

#[inline]
fn read(parser: &mut Jiter<'_>, first: Peek, of: &Type) -> Outcome<Value> {
    match (first, of) {
        (Peek::String, Type::String) => Ok(parser.known_str()?.into()),
        (_, Type::Int | Type::Bigint | Type::Timestamp) if first.is_num() => {
            let start = parser.current_index();
            match parser.known_number(first)? {
                NumberAny::Int(NumberInt::Int(count)) => counted(count, of),
                _ => number(parser.slice_to_current(start), of),
            }
        }
        _ => read_rarer(parser, first, of),
    }
}

fn read_rarer(parser: &mut Jiter<'_>, first: Peek, of: &Type) -> Outcome<Value> {
    Ok(match (first, of) {
        (Peek::Null, _) => parser.known_null().map(|()| Value::Null)?,
        (Peek::String, _) if !of.is_nested() && *of != Type::Boolean => scalar(parser.known_str()?, of)?,
        (Peek::True | Peek::False, Type::Boolean) => parser.known_bool(first)?.into(),
        (Peek::Array, Type::Array(item)) => {
            let (mut items, mut next) = (EcoVec::new(), parser.known_array()?);
            while let Some(first) = next {
                items.push(read(parser, first, item)?);
                next = parser.array_step()?;
            }
            Value::List(items)
        }
        (Peek::Object, Type::Map(key_type, entry)) => {
            let (mut entries, mut next) =
                (Vec::new(), parser.known_object()?.map(|key| scalar(key, key_type)));
            while let Some(key) = next {
                let first = parser.peek()?;
                entries.push((key?, read(parser, first, entry)?));
                next = parser.next_key()?.map(|key| scalar(key, key_type));
            }
            Value::map(entries)
        }
        (Peek::Object, Type::Struct(fields)) => {
            let mut values = EcoVec::from_elem(Value::Null, fields.len());
            read_fields(parser, fields.iter().zip(0..), true, values.make_mut())?;
            Value::List(values)
        }
        (_, Type::String) => {
            let start = parser.current_index();
            parser.known_skip(first)?;
            as_text(&kasen_formats::json::decode(parser.slice_to_current(start), &Untyped::Any)?).into()
        }
        _ if first.is_num() && (of.is_number() || of.is_temporal()) => {
            number(parser.known_number_bytes(first)?, of)?
        }
        _ => flaw!("what is at byte {} is not of the type {of}", parser.current_index()),
    })
}

fn as_text(value: &Json) -> String {
    match value {
        Json::String(text) => text.clone(),
        Json::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(as_text)).join(", ")),
        other => kasen_formats::json::encode(other),
    }
}

fn number(digits: &[u8], of: &Type) -> Outcome<Value> {
    let text = str::from_utf8(digits).map_err(Flaw::new)?;
    scalar(text, of).or_else(|flaw| match of {
        // A fraction is cut off.
        Type::Int | Type::Bigint => scalar(&decimal::parse(text)?.with_scale(0).to_plain_string(), of),
        _ => Err(flaw),
    })
}

/// From the text of a string, a number or a cell. A date or time is a count, or as SQL spells it.
pub fn scalar(text: &str, of: &Type) -> Outcome<Value> {
    let parsed = match of {
        Type::String => Some(text.into()),
        Type::Bigint => text.parse::<i64>().ok().map(Value::from),
        Type::Int => text.parse::<i32>().ok().map(Value::from),
        Type::Double => text.parse::<f64>().ok().map(Value::from),
        Type::Boolean => text.to_ascii_lowercase().parse::<bool>().ok().map(Value::from),
        Type::Decimal(digits) => Some(decimal::exact(decimal::parse(text)?, *digits)?),
        Type::Bytes => BASE64_STANDARD.decode(text).ok().map(|bytes| bytes.as_slice().into()),
        _ if of.is_temporal() => Some(counted(text.parse().or_else(|_| iso::parse(text, of))?, of)?),
        _ => None,
    };
    parsed.ok_or_else(|| Flaw::new(format_args!("'{}' is not of the type {of}", shortened(text))))
}

/// An integer, as a value of a type that is one.
#[inline]
pub fn counted(count: i64, of: &Type) -> Outcome<Value> {
    match of {
        Type::Int | Type::Date if i32::try_from(count).is_ok() => Ok(count.into()),
        Type::Time if (0..DAY).contains(&count) => Ok(count.into()),
        Type::Bigint | Type::Timestamp => Ok(count.into()),
        _ => flaw!("{count} is not of the type {of}"),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// Dates and times are counts.
    Stored,
    /// They are text.
    Readable,
}

pub enum Writer {
    Plain,
    Spelled(Type),
    Array(Box<Writer>),
    Map(Type, Box<Writer>),
    /// Each field with its key, ready to be copied.
    Struct(Vec<(Vec<u8>, Writer)>),
}

fn write_string(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("every string can be written");
}

fn write_all<T>(
    [open, close]: &[u8; 2],
    parts: impl Iterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    out.push(*open);
    for (index, part) in parts.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(part, out);
    }
    out.push(*close);
}

impl Writer {
    pub fn new(of: &Type, style: Style) -> Writer {
        match of {
            Type::Array(item) => Writer::Array(Writer::new(item, style).into()),
            Type::Map(key, value) => Writer::Map((**key).clone(), Writer::new(value, style).into()),
            Type::Struct(fields) => {
                let field = |Field { name, of }: &Field| {
                    let mut key = Vec::new();
                    write_string(name, &mut key);
                    key.push(b':');
                    (key, Writer::new(of, style))
                };
                Writer::Struct(fields.iter().map(field).collect())
            }
            _ if *of == Type::Bytes || (of.is_temporal() && style == Style::Readable) => {
                Writer::Spelled(of.clone())
            }
            _ => Writer::Plain,
        }
    }

    pub fn text(&self, value: &Value) -> String {
        let mut out = Vec::new();
        self.write(value, &mut out);
        String::from_utf8(out).expect("JSON is UTF-8")
    }

    pub fn write(&self, value: &Value, out: &mut Vec<u8>) {
        match (self, value) {
            (_, Value::Null) => out.extend(b"null"),
            (_, Value::String(text)) => write_string(text, out),
            (Writer::Spelled(of), _) => write_string(&spell::text(value, of), out),
            (_, Value::Integer(integer)) => out.extend(itoa::Buffer::new().format(*integer).as_bytes()),
            (_, Value::Double(double)) if !double.is_finite() => write_string(&spell::double(*double), out),
            (Writer::Plain, _) => out.extend(spell::text(value, &Type::Null).as_bytes()),
            (Writer::Array(item), _) => {
                write_all(b"[]", value.items().iter(), out, |it, out| item.write(it, out))
            }
            (Writer::Map(key_type, entry), _) => {
                write_all(b"{}", value.entries().iter(), out, |(key, it), out| {
                    write_string(&spell::text(key, key_type), out);
                    out.push(b':');
                    entry.write(it, out);
                })
            }
            (Writer::Struct(_), _) => self.write_object(value.items(), out),
        }
    }

    fn fields<'a>(&'a self, row: &'a [Value]) -> impl Iterator<Item = (&'a (Vec<u8>, Writer), &'a Value)> {
        let Writer::Struct(fields) = self else { unreachable!("a row is a struct") };
        fields.iter().zip(row)
    }

    pub fn write_object(&self, row: &[Value], out: &mut Vec<u8>) {
        write_all(b"{}", self.fields(row), out, |((key, writer), value), out| {
            out.extend_from_slice(key);
            writer.write(value, out);
        });
    }

    /// A struct's values, without their names.
    pub fn write_columns(&self, row: &[Value], out: &mut Vec<u8>) {
        write_all(b"[]", self.fields(row), out, |((_, writer), value), out| writer.write(value, out));
    }
}
