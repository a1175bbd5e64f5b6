//! Converters: between a key or a value and its bytes in a topic.

pub mod avro;
pub mod json;
mod json_schema;
mod outline;
mod protobuf;
mod registered;

use std::sync::Arc;

use kasen_formats::{SchemaType, Type, delimited, primitive, xml};
use registered::Registered;

use crate::data::{Data, Kind, Schema, Value};
use crate::plugin::{Explain, Reader, Result, Setting, Settings};
use crate::reject;
use crate::task::Task;

const JSON: &str = "org.apache.kafka.connect.json.JsonConverter";
pub const STRING: &str = "org.apache.kafka.connect.storage.StringConverter";
pub const BYTES: &str = "org.apache.kafka.connect.converters.ByteArrayConverter";

pub(crate) struct Format {
    pub class: &'static str,
    pub summary: &'static str,
    pub settings: &'static [Setting],
    make: fn(&Settings) -> Result<Codec>,
}

const REGISTERED: &[Setting] = &[
    Setting::flag(
        "auto.register.schemas",
        "Whether a source registers its schemas, as `TOPIC-key` and `TOPIC-value`.",
    )
    .default("true"),
    Setting::flag(
        "use.latest.version",
        "Whether a source fits its records to the subject's latest schema, and registers none.",
    ),
    Setting::refused("schema.registry.*", "converters use this cluster's own registry"),
    Setting::refused(
        "basic.auth.*",
        "converters use this cluster's own registry, with the rights of the connector's owner",
    ),
];

const fn plain(class: &'static str, summary: &'static str, make: fn(&Settings) -> Result<Codec>) -> Format {
    Format { class, summary, settings: &[], make }
}

pub(crate) const FORMATS: [Format; 14] = [
    Format {
        class: JSON,
        summary: "JSON, with or without a schema in each record.",
        settings: json::SETTINGS,
        make: |it| Ok(Codec::Json(json::Converter::new(it))),
    },
    plain(STRING, "UTF-8. Any other value is written as its text, and a container as JSON.", |_| {
        Ok(Codec::Text)
    }),
    plain(BYTES, "Bytes as they are.", |_| Ok(Codec::Bytes)),
    Format {
        class: "io.confluent.connect.avro.AvroConverter",
        summary: "Avro, by a registered schema.",
        settings: REGISTERED,
        make: |it| registered(SchemaType::Avro, it),
    },
    Format {
        class: "io.confluent.connect.protobuf.ProtobufConverter",
        summary: "Protobuf, by a registered schema. A null array or map becomes an empty one.",
        settings: REGISTERED,
        make: |it| registered(SchemaType::Protobuf, it),
    },
    Format {
        class: "io.confluent.connect.json.JsonSchemaConverter",
        summary: "JSON, by a registered JSON Schema.",
        settings: REGISTERED,
        make: |it| registered(SchemaType::Json, it),
    },
    Format {
        class: "kasen.CsvConverter",
        summary: "One row of CSV.",
        settings: &[Setting::list("columns", "The names of the cells, which a sink needs.")],
        make: |it| {
            Ok(Codec::Csv(it.list("columns").into_iter().map(|name| (name.into(), Type::String)).collect()))
        },
    },
    plain("kasen.XmlConverter", "A `<record>` of XML.", |_| Ok(Codec::Xml)),
    plain("org.apache.kafka.connect.converters.BooleanConverter", "One byte.", |_| number(Kind::Boolean)),
    plain("org.apache.kafka.connect.converters.ShortConverter", "Two bytes, big-endian.", |_| {
        number(Kind::Int16)
    }),
    plain("org.apache.kafka.connect.converters.IntegerConverter", "Four bytes, big-endian.", |_| {
        number(Kind::Int32)
    }),
    plain("org.apache.kafka.connect.converters.LongConverter", "Eight bytes, big-endian.", |_| {
        number(Kind::Int64)
    }),
    plain("org.apache.kafka.connect.converters.FloatConverter", "Four bytes of IEEE 754.", |_| {
        number(Kind::Float32)
    }),
    plain("org.apache.kafka.connect.converters.DoubleConverter", "Eight bytes of IEEE 754.", |_| {
        number(Kind::Float64)
    }),
];

fn registered(kind: SchemaType, settings: &Settings) -> Result<Codec> {
    Registered::new(kind, settings).map(Codec::Registered)
}

fn number(kind: Kind) -> Result<Codec> {
    Ok(Codec::Number(Schema::of(kind).into()))
}

enum Codec {
    Json(json::Converter),
    Text,
    Bytes,
    Registered(Registered),
    Csv(Vec<(Arc<str>, Type)>),
    Xml,
    Number(Arc<Schema>),
}

pub(crate) struct Converter {
    /// `key` or `value`.
    side: &'static str,
    codec: Codec,
}

impl Converter {
    pub fn configure(
        reader: &mut Reader,
        common: &Settings,
        side: &'static str,
        is_source: bool,
    ) -> Option<Converter> {
        let (key, given) = (format!("{side}.converter"), common.text(&format!("{side}.converter")));
        let is_it = |it: &&Format| crate::plugin::names_class(given, it.class, "Converter");
        let Some(format) = FORMATS.iter().find(is_it) else {
            reader.faults.push(common.fault(
                &key,
                "there is no such converter; GET /connector-plugins?connectorsOnly=false lists them",
            ));
            return None;
        };
        // Configurations set it whatever their converter is.
        let unasked = [Setting::text("schemas.enable", "Only `JsonConverter` puts a schema in each record.")
            .one_of(&["false"])];
        let settings = reader.section(&format!("{key}."), &[format.settings, &unasked]);
        reader.attempt(|| match (format.make)(&settings)? {
            Codec::Csv(columns) if columns.is_empty() && !is_source => {
                Err(settings.fault("columns", "a sink needs it"))
            }
            codec => Ok(Converter { side, codec }),
        })
    }

    /// Says whether anything was written, which for null it is not.
    pub async fn encode(&mut self, task: &Task, topic: &str, data: &Data, out: &mut Vec<u8>) -> Result<bool> {
        out.clear();
        if data.is_null() {
            return Ok(false);
        }
        let outcome = match &mut self.codec {
            Codec::Registered(converter) => {
                converter.encode(task, format!("{topic}-{}", self.side), data, out).await
            }
            codec => codec.encode(data, out).of_record(),
        };
        outcome.map(|()| true).within(format_args!("its {}", self.side))
    }

    pub async fn decode(&mut self, task: &Task, bytes: Option<&[u8]>) -> Result<Data> {
        let outcome = match (&mut self.codec, bytes) {
            (_, None) => Ok(Data::NULL),
            (Codec::Registered(converter), Some(bytes)) => converter.decode(task, bytes).await,
            (codec, Some(bytes)) => codec.decode(bytes).of_record(),
        };
        outcome.within(format_args!("its {}", self.side))
    }
}

impl Codec {
    fn encode(&mut self, data: &Data, out: &mut Vec<u8>) -> Result<()> {
        *out = match (self, &data.value) {
            (Codec::Json(converter), _) => return converter.encode(data, out),
            (Codec::Bytes, Value::Bytes(bytes)) => bytes.clone(),
            (Codec::Bytes, Value::String(text)) => text.clone().into(),
            (Codec::Bytes, _) => reject!("ByteArrayConverter takes only bytes and strings"),
            (Codec::Text, Value::Bytes(bytes)) => str::from_utf8(bytes)?.into(),
            (Codec::Text, _) => data.text()?.into(),
            (Codec::Csv(columns), _) if columns.is_empty() => {
                delimited::encode(&data.meaning()?, b',')?.into()
            }
            (Codec::Csv(columns), _) => {
                let meant = data.meaning()?;
                let cells = columns
                    .iter()
                    .map(|(name, _)| (name.clone(), meant.get(name).cloned().unwrap_or(Value::Null)));
                delimited::encode(&Value::Struct(cells.collect()), b',')?.into()
            }
            (Codec::Xml, _) => xml::encode(&data.meaning()?, "record")?.into(),
            (Codec::Number(schema), value) => {
                let mut bytes = primitive::encode(&schema.conform(value.clone())?, &primitive_of(schema))?;
                bytes.split_off(if schema.kind == Kind::Int16 { 2 } else { 0 })
            }
            (Codec::Registered(_), _) => unreachable!("it needs the registry"),
        };
        Ok(())
    }

    fn decode(&mut self, bytes: &[u8]) -> Result<Data> {
        Ok(match self {
            Codec::Json(converter) => converter.decode(bytes)?,
            Codec::Bytes => bytes.to_vec().into(),
            Codec::Text => str::from_utf8(bytes)?.to_owned().into(),
            Codec::Csv(columns) => delimited::decode(bytes, b',', columns)?.into(),
            Codec::Xml => xml::decode(bytes, &Type::Any)?.into(),
            Codec::Number(schema) if schema.kind == Kind::Int16 => match bytes.try_into() {
                Ok(pair) => Data::new(schema.clone(), Value::Int(i16::from_be_bytes(pair).into())),
                Err(_) => reject!("it has {} bytes instead of 2", bytes.len()),
            },
            Codec::Number(schema) => {
                Data::new(schema.clone(), primitive::decode(bytes, &primitive_of(schema))?)
            }
            Codec::Registered(_) => unreachable!("it needs the registry"),
        })
    }
}

fn primitive_of(schema: &Schema) -> Type {
    match schema.kind {
        Kind::Boolean => Type::Boolean,
        Kind::Int64 => Type::Long,
        Kind::Float32 => Type::Float,
        Kind::Float64 => Type::Double,
        _ => Type::Int,
    }
}

/// What has been made of the schemas that were met last.
pub struct Recent<K, V>(Vec<(K, V)>);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Recent(Vec::new())
    }
}

impl<K, V> Recent<K, V> {
    const MOST: usize = 1000;

    pub fn find(&mut self, is_it: impl Fn(&K) -> bool) -> Option<&V> {
        let place = self.0.iter().rposition(|(key, _)| is_it(key))?;
        self.0[place..].rotate_left(1);
        self.0.last().map(|(_, value)| value)
    }

    pub fn add(&mut self, key: K, value: V) -> &V {
        self.0.drain(..self.0.len().saturating_sub(Self::MOST - 1));
        &self.0.push_mut((key, value)).1
    }
}

/// The parts of a name with only the characters that Avro and Protobuf allow.
fn identifier(name: &str) -> String {
    let part = |part: &str| {
        let lead = if part.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_') { "" } else { "_" };
        format!("{lead}{}", part.replace(|it: char| !it.is_ascii_alphanumeric(), "_"))
    };
    Vec::from_iter(name.split('.').map(part)).join(".")
}
