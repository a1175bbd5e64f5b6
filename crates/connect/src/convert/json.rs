//! Kafka Connect's JSON: the payload alone, or beside its schema.

use std::io::Write;
use std::sync::Arc;

use base64::prelude::BASE64_STANDARD;
use base64::write::EncoderWriter;
use kasen_formats::Type;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

use super::Recent;
use crate::data::{Data, Field, Kind, Logical, Schema, Value};
use crate::plugin::{Error, Result, Setting, Settings};
use crate::reject;

pub(super) const SETTINGS: &[Setting] = &[
    Setting::flag("schemas.enable", "Whether each record is `{\"schema\": …, \"payload\": …}`.")
        .default("true"),
    Setting::text("decimal.format", "How a source writes decimals: as their unscaled bytes, or as numbers.")
        .one_of(&["BASE64", "NUMERIC"]),
    Setting::text("replace.null.with.default", "A null stays null.").one_of(&["false"]),
];

pub struct Converter {
    has_schemas: bool,
    decimals: Decimals,
    written: Recent<Arc<Schema>, Vec<u8>>,
    read: Recent<String, Option<Arc<Schema>>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Decimals {
    Bytes,
    Numbers,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Envelope<'a> {
    #[serde(borrow)]
    schema: &'a RawValue,
    #[serde(borrow)]
    payload: &'a RawValue,
}

impl Converter {
    pub fn new(settings: &Settings) -> Converter {
        let decimals =
            if settings.text("decimal.format") == "NUMERIC" { Decimals::Numbers } else { Decimals::Bytes };
        Converter::of(settings.flag("schemas.enable"), decimals)
    }

    pub fn of(has_schemas: bool, decimals: Decimals) -> Converter {
        Converter { has_schemas, decimals, written: Recent::default(), read: Recent::default() }
    }

    pub fn encode(&mut self, data: &Data, out: &mut Vec<u8>) -> Result<()> {
        if self.has_schemas {
            out.extend(br#"{"schema":"#);
            match &data.schema {
                None => out.extend(b"null"),
                Some(schema) if let Some(text) = self.written.find(|it| it == schema) => out.extend(text),
                Some(schema) => {
                    out.extend(self.written.add(schema.clone(), describe(schema).to_string().into()))
                }
            }
            out.extend(br#","payload":"#);
        }
        write(data.schema.as_deref(), &data.value, self.decimals, out)?;
        out.extend(self.has_schemas.then_some(b'}'));
        Ok(())
    }

    pub fn decode(&mut self, bytes: &[u8]) -> Result<Data> {
        if !self.has_schemas {
            return Ok(kasen_formats::json::decode(bytes, &Type::Any)?.into());
        }
        let Envelope { schema, payload } = serde_json::from_slice(bytes).map_err(|error| {
            Error::record(format_args!(
                "it is not {{\"schema\": …, \"payload\": …}}: {error}; for plain JSON, set the converter's \
                 schemas.enable=false"
            ))
        })?;
        let schema = match self.read.find(|it| it == schema.get()) {
            Some(known) => known.clone(),
            None => {
                let described = serde_json::from_str::<Option<Json>>(schema.get())?;
                self.read
                    .add(schema.get().to_owned(), described.as_ref().map(parse).transpose()?.map(Arc::new))
                    .clone()
            }
        };
        match (schema, kasen_formats::json::decode(payload.get().as_bytes(), &Type::Any)?) {
            (Some(schema), value) if value != Value::Null => {
                Ok(Data::new(schema.clone(), schema.conform(value)?))
            }
            (schema, value) => Ok(Data { schema, value }),
        }
    }
}

fn describe(schema: &Schema) -> Json {
    let kind = match schema.kind {
        Kind::Float32 => "float",
        Kind::Float64 => "double",
        ref other => other.name(),
    };
    let mut described = json!({ "type": kind, "optional": schema.is_optional });
    match &schema.kind {
        Kind::Array(item) => described["items"] = describe(item),
        Kind::Map(entry) => {
            (described["keys"], described["values"]) = (describe(&Schema::of(Kind::String)), describe(entry))
        }
        Kind::Struct(fields) => {
            let field = |Field { name, schema }: &Field| {
                let mut described = describe(schema);
                described["field"] = (**name).into();
                described
            };
            described["fields"] = fields.iter().map(field).collect();
        }
        _ => {}
    }
    super::outline::annotate(&mut described, schema, ["name", "version", "parameters"]);
    described
}

fn parse(described: &Json) -> Result<Schema> {
    let inner = |key| parse(&described[key]).map(Arc::new);
    let kind = match described["type"].as_str().unwrap_or_default() {
        "float" => Kind::Float32,
        "double" => Kind::Float64,
        "array" => Kind::Array(inner("items")?),
        "map" if described["keys"]["type"] == "string" => Kind::Map(inner("values")?),
        "map" => reject!("its schema has a map whose keys are not strings"),
        "struct" => {
            let field = |it: &Json| match it["field"].as_str() {
                Some(name) => Ok(Field::new(name, parse(it)?)),
                None => reject!("a field of its schema has no name"),
            };
            Kind::Struct(
                described["fields"].as_array().into_iter().flatten().map(field).collect::<Result<_>>()?,
            )
        }
        other => Kind::scalar(other).ok_or_else(|| Error::record("its schema has an unknown type"))?,
    };
    let schema = Schema::of(kind).optional(described["optional"] == true);
    Ok(super::outline::annotated(schema, described, ["name", "version", "parameters"]))
}

/// A payload. Without a schema, a decimal is a number.
pub fn write(schema: Option<&Schema>, value: &Value, decimals: Decimals, out: &mut Vec<u8>) -> Result<()> {
    match value {
        Value::Null if schema.is_some_and(|it| !it.is_optional) => {
            reject!("it is null, and its schema is not optional")
        }
        Value::Null => out.extend(b"null"),
        Value::Boolean(truth) => out.extend(if *truth { "true" } else { "false" }.as_bytes()),
        Value::Int(number) => out.extend(itoa::Buffer::new().format(*number).as_bytes()),
        Value::Long(number) => out.extend(itoa::Buffer::new().format(*number).as_bytes()),
        Value::Float(number) if number.is_finite() => serde_json::to_writer(out, number)?,
        Value::Double(number) if number.is_finite() => serde_json::to_writer(out, number)?,
        Value::Bytes(bytes) => write_bytes(bytes, out)?,
        Value::Decimal(decimal) => match schema.filter(|it| it.logical() == Some(Logical::Decimal)) {
            Some(schema) if decimals == Decimals::Bytes => write_bytes(
                &decimal.with_scale(schema.scale()).into_bigint_and_scale().0.to_signed_bytes_be(),
                out,
            )?,
            _ => out.extend(value.spelling().unwrap_or_default().as_bytes()),
        },
        Value::Array(items) => {
            let item =
                schema.and_then(|it| if let Kind::Array(item) = &it.kind { Some(&**item) } else { None });
            out.push(b'[');
            for (place, value) in items.iter().enumerate() {
                out.extend((place > 0).then_some(b','));
                write(item, value, decimals, out)?;
            }
            out.push(b']');
        }
        Value::Struct(members) | Value::Map(members) => {
            out.push(b'{');
            for (place, (name, value)) in members.iter().enumerate() {
                out.extend((place > 0).then_some(b','));
                serde_json::to_writer(&mut *out, &**name)?;
                out.push(b':');
                let member = schema
                    .and_then(|it| it.fields().get(place).map(|it| &it.schema).or_else(|| it.member(name)));
                write(member.map(|it| &**it), value, decimals, out)
                    .map_err(|it| it.within(format_args!("field {name}")))?;
            }
            out.push(b'}');
        }
        _ => serde_json::to_writer(out, &value.spelling())?,
    }
    Ok(())
}

fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
    out.push(b'"');
    let mut encoder = EncoderWriter::new(out, &BASE64_STANDARD);
    encoder.write_all(bytes)?;
    encoder.finish()?.push(b'"');
    Ok(())
}
