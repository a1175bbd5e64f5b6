//! Between a case's JSON and the bytes in a topic.

use std::sync::Arc;

use bytes::Bytes;
use itertools::Itertools;
use kasen_formats::{framing, json as text};
use kasen_streams::RawRecord;

use super::matching::{Tolerance, compare};
use super::{Json, Sample, Verdict};
use crate::catalog::{Catalog, KeyWindow, Source};
use crate::format::json::{self, Style};
use crate::format::{Encoding, Format, Part, Reader, Registry, Side, Unreadable, Writer, infer};
use crate::{Field, Type, Value};

pub struct Records<'a> {
    pub catalog: &'a Catalog,
    pub registry: Arc<dyn Registry>,
    pub is_exact: bool,
}

fn words(error: impl ToString) -> String {
    error.to_string()
}

fn part_of(source: &Source, side: Side) -> Part {
    let mut part = if side == Side::Key { source.key() } else { source.value() };
    if part.columns.is_empty() && part.encoding.format == Format::Kafka {
        part.columns.push(Field::new("TEXT", Type::String));
    }
    part
}

/// With every name in upper case, which takes a key in any.
fn folded(of: &Type) -> Type {
    match of {
        Type::Array(item) => Type::array(folded(item)),
        Type::Map(key, value) => Type::map(folded(key), folded(value)),
        Type::Struct(fields) => {
            let is_clear = fields.iter().map(|it| it.name.to_uppercase()).all_unique();
            Type::Struct(
                fields
                    .iter()
                    .map(|it| {
                        Field::new(
                            if is_clear { it.name.to_uppercase() } else { it.name.clone() },
                            folded(&it.of),
                        )
                    })
                    .collect(),
            )
        }
        other => other.clone(),
    }
}

/// Scalars go through their text.
fn lenient(given: &Json, of: &Type) -> Json {
    match (given, of) {
        (Json::String(text), Type::Boolean) => Json::Boolean(text.eq_ignore_ascii_case("true")),
        (Json::Array(items), Type::Array(item)) => {
            Json::Array(items.iter().map(|it| lenient(it, item)).collect())
        }
        (Json::Struct(members), Type::Struct(fields)) => {
            let typed = |key: &str, it| {
                fields
                    .iter()
                    .find(|field| json::is_named(&field.name, key))
                    .map(|field| lenient(it, &field.of))
            };
            Json::Struct(
                members.iter().filter_map(|(key, it)| Some((key.clone(), typed(key, it)?))).collect(),
            )
        }
        _ => given.clone(),
    }
}

impl Records<'_> {
    fn source(&self, topic: &str) -> Verdict<&Source> {
        let on_topic = self.catalog.sources.values().filter(|source| source.topic == topic);
        on_topic
            .max_by_key(|source| source.is_derived)
            .map(|it| &**it)
            .ok_or_else(|| format!("no stream or table has the topic {topic}"))
    }

    /// The whole of a schema as one bare column.
    fn as_registered(&self, part: &Part, id: i32, message: Option<usize>) -> Verdict<Part> {
        let schema =
            self.registry.by_id(id).map_err(words)?.ok_or_else(|| format!("there is no schema {id}"))?;
        let name = part.encoding.full_name.as_deref().filter(|_| part.encoding.format == Format::Protobuf);
        let of = infer::type_of(
            &schema.outline(message.map_or_else(|| schema.message(name), Ok).map_err(words)?),
            true,
        )?;
        Ok(Part {
            columns: vec![Field::new("ALL", of)],
            encoding: Encoding { is_wrapped: Some(false), ..part.encoding.clone() },
        })
    }

    pub fn encode(&self, sample: &Sample) -> Verdict<RawRecord> {
        let source = self.source(&sample.topic)?;
        let mut key = self.encode_part(source, Side::Key, &sample.key)?;
        if let Some((key, (start, end, is_session))) = key.as_mut().zip(sample.window) {
            key.extend(is_session.then_some(end).into_iter().chain([start]).flat_map(i64::to_be_bytes));
        }
        let value = self.encode_part(source, Side::Value, &sample.value)?.map(Bytes::from);
        Ok(RawRecord {
            key: key.map(Bytes::from),
            value,
            time: sample.timestamp.unwrap_or(0),
            headers: sample.headers.clone(),
        })
    }

    fn encode_part(&self, source: &Source, side: Side, given: &Json) -> Verdict<Option<Vec<u8>>> {
        let (mut part, mut id) = (part_of(source, side), None);
        match (part.encoding.format, given) {
            (Format::None, _) | (_, Json::Null) => return Ok(None),
            (Format::Json, _) => return Ok(Some(text::encode(given).into())),
            (Format::Delimited, _) => {
                return Ok(Some(given.spelling().ok_or("a DELIMITED row is a string")?.as_bytes().into()));
            }
            (Format::Kafka, Json::String(text)) if part.columns[0].of == Type::Bytes => {
                return Ok(Some(text.as_bytes().into()));
            }
            (Format::Kafka | Format::ProtobufNosr, _) => {}
            _ => {
                let subject = side.subject(&source.topic);
                id = Some(
                    self.registry
                        .latest(&subject)
                        .map_err(words)?
                        .ok_or_else(|| format!("there is no subject {subject}"))?,
                );
                part = self.as_registered(&part, id.expect("it was set"), None)?;
            }
        }
        let of = folded(&part.stored_type());
        let value = json::read_whole(text::encode(&lenient(given, &of)).as_bytes(), &of).map_err(words)?;
        let (row, mut bytes) =
            (if part.is_bare() { std::slice::from_ref(&value) } else { value.items() }, Vec::new());
        Writer::new(&part, id, &*self.registry).map_err(words)?.write(row, &mut bytes).map_err(words)?;
        Ok(Some(bytes))
    }

    fn decode_part(&self, source: &Source, side: Side, bytes: Option<&[u8]>) -> Verdict<(Json, Tolerance)> {
        let (mut part, parse) = (part_of(source, side), |bytes: &[u8]| {
            text::decode(bytes, &kasen_formats::Type::Any).map_err(words)
        });
        let Some(bytes) = bytes else { return Ok((Json::Null, Tolerance::None)) };
        match part.encoding.format {
            Format::Json => {
                return Ok((
                    parse(bytes)?,
                    if self.is_exact { Tolerance::None } else { Tolerance::AllFractions },
                ));
            }
            Format::Delimited | Format::None => {
                return Ok((Json::String(String::from_utf8_lossy(bytes).into()), Tolerance::None));
            }
            Format::Kafka | Format::ProtobufNosr => {}
            _ => {
                let (id, rest) = framing::split(bytes).map_err(words)?;
                let message = self
                    .registry
                    .by_id(id)
                    .map_err(words)?
                    .and_then(|schema| Some(schema.open(rest).ok()?.0));
                part = self.as_registered(&part, id, message)?;
            }
        }
        let row = match Reader::whole(&part, &self.registry).map_err(words)?.read(bytes) {
            Ok(row) => row.unwrap_or_default(),
            Err(Unreadable::Record(flaw)) => return Err(words(flaw)),
            Err(Unreadable::Registry(error)) => return Err(words(error)),
        };
        let value = if part.is_bare() {
            row.into_iter().next().unwrap_or_default()
        } else {
            row.into_iter().collect()
        };
        match (part.encoding.format, &value) {
            (Format::Kafka, Value::Bytes(bytes)) if side == Side::Value => {
                Ok((Json::String(String::from_utf8_lossy(bytes).into()), Tolerance::None))
            }
            (Format::Kafka, _) => Ok((
                parse(json::Writer::new(&part.stored_type(), Style::Stored).text(&value).as_bytes())?,
                Tolerance::None,
            )),
            _ => Ok((plain(&value, &part.stored_type(), true), Tolerance::Doubles)),
        }
    }

    /// `has_no_clock` says that a time of 0 was not meant, and `checks_headers` whether headers are compared.
    pub fn check(
        &self,
        topic: &str,
        expected: &[&Sample],
        actual: &[RawRecord],
        has_no_clock: bool,
        checks_headers: bool,
    ) -> Verdict {
        let source = self.source(topic)?;
        for (number, (expected, actual)) in (1..).zip(expected.iter().zip(actual)) {
            let checked = self.check_one(source, expected, actual, has_no_clock).and_then(|()| {
                match checks_headers && actual.headers != expected.headers {
                    true => Err(format!("its headers are {:?}", actual.headers)),
                    false => Ok(()),
                }
            });
            checked.map_err(|why| format!("record {number} of {topic}: {why}"))?;
        }
        if expected.len() != actual.len() {
            return Err(format!("{topic} has {} records instead of {}", actual.len(), expected.len()));
        }
        Ok(())
    }

    fn check_one(
        &self,
        source: &Source,
        expected: &Sample,
        actual: &RawRecord,
        has_no_clock: bool,
    ) -> Verdict {
        let mut key = actual.key.as_deref();
        let mut last_time = || {
            let (rest, time) = key?.split_last_chunk()?;
            key = Some(rest);
            Some(i64::from_be_bytes(*time))
        };
        let window = source.window.and_then(|window| {
            let start = last_time()?;
            Some((
                start,
                window.size().map_or_else(&mut last_time, |size| Some(start + size))?,
                window == KeyWindow::Session,
            ))
        });
        for (side, wanted, bytes) in
            [(Side::Key, &expected.key, key), (Side::Value, &expected.value, actual.value.as_deref())]
        {
            let (found, tolerance) = self.decode_part(source, side, bytes)?;
            compare(wanted, &found, tolerance)
                .map_err(|why| format!("its {side} is {}: {why}", text::encode(&found)))?;
        }
        if expected.window.is_some() && expected.window != window {
            return Err(format!(
                "its window is {}",
                window.map_or("missing".to_owned(), |(start, end, _)| format!("from {start} to {end}"))
            ));
        }
        match expected.timestamp.filter(|time| *time != actual.time && !(has_no_clock && *time == 0)) {
            Some(wanted) => Err(format!("its time is {} instead of {wanted}", actual.time)),
            None => Ok(()),
        }
    }
}

/// Where `is_top`, a field's empty bytes count as null, since Protobuf cannot tell them apart.
fn plain(value: &Value, of: &Type, is_top: bool) -> Json {
    match (value, of) {
        (Value::Null, _) => Json::Null,
        (Value::Boolean(truth), _) => Json::Boolean(*truth),
        (Value::Integer(integer), _) => Json::Long(*integer),
        (Value::Double(double), _) => Json::Double(*double),
        (Value::Decimal(exact), _) => Json::Decimal((**exact).clone()),
        (Value::List(values), Type::Struct(fields)) => {
            let is_void = |value: &Value| is_top && matches!(value, Value::Bytes(bytes) if bytes.is_empty());
            let member = |(field, it): (&Field, &Value)| {
                (
                    field.name.as_str().into(),
                    if is_void(it) { Json::Null } else { plain(it, &field.of, false) },
                )
            };
            Json::Struct(fields.iter().zip(values).map(member).collect())
        }
        (Value::List(items), _) => {
            Json::Array(items.iter().map(|it| plain(it, of.parts()[0], false)).collect())
        }
        (Value::Map(entries), _) => Json::Struct(
            entries.iter().map(|(key, it)| (key.text().into(), plain(it, of.parts()[1], false))).collect(),
        ),
        _ => Json::String(crate::spell::text(value, of).into()),
    }
}
