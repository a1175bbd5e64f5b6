//! Records as connectors and transforms see them: Kafka Connect's schemas, over Kasen's one model of values.

mod conform;
mod logical;
mod schema;
mod time_pattern;

use std::sync::Arc;

pub use kasen_client::Header;
use kasen_client::{ConsumerRecord, Offset, TopicPartition};
pub use kasen_formats::{BigDecimal, Value};
pub use logical::{Logical, MICROSECOND, MILLISECOND, instant_of, variable_decimal};
pub use schema::{Field, Kind, Schema};
pub use time_pattern::TimePattern;

use crate::plugin::Result;
use crate::reject;

/// A record on its way into a topic, or out of one.
#[derive(Clone, Debug)]
pub struct Record {
    /// Its topic, as the transforms have left it.
    pub topic: Arc<str>,
    /// `None` leaves a source's record to its key.
    pub partition: Option<i32>,
    /// Milliseconds since 1970. `None` is the time of sending.
    pub timestamp: Option<i64>,
    /// Its key.
    pub key: Data,
    /// Null is a tombstone.
    pub value: Data,
    /// In their order.
    pub headers: Vec<Header>,
    pub(crate) origin: Option<Box<ConsumerRecord>>,
}

/// A key or a value. With a schema, a date or a time is the number that its [`Logical`] type says.
#[derive(Clone, Debug, PartialEq)]
pub struct Data {
    /// JSON and XML may come without one.
    pub schema: Option<Arc<Schema>>,
    /// A struct's members are in the order of the schema's fields.
    pub value: Value,
}

impl Record {
    /// One without a key.
    pub fn new(topic: impl Into<Arc<str>>, value: impl Into<Data>) -> Record {
        let (topic, value) = (topic.into(), value.into());
        Record {
            topic,
            partition: None,
            timestamp: None,
            key: Data::NULL,
            value,
            headers: Vec::new(),
            origin: None,
        }
    }

    /// Sets the key.
    pub fn key(self, key: impl Into<Data>) -> Record {
        Record { key: key.into(), ..self }
    }

    /// Where a sink's record was read, whatever the transforms have made of it.
    pub fn origin(&self) -> Option<(&TopicPartition, Offset)> {
        self.origin.as_ref().map(|it| (&it.partition, it.offset))
    }
}

impl Data {
    /// Null, without a schema.
    pub const NULL: Data = Data { schema: None, value: Value::Null };

    /// A value that fits the schema.
    pub fn new(schema: impl Into<Arc<Schema>>, value: Value) -> Data {
        Data { schema: Some(schema.into()), value }
    }

    /// Whether the value is null.
    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    /// A struct's field. Dots lead into nested structs, unless a field has that very name.
    pub fn field(&self, name: &str) -> Option<Data> {
        let Some(value) = self.value.get(name) else {
            return name.split_once('.').and_then(|(first, rest)| self.field(first)?.field(rest));
        };
        Some(Data {
            schema: self.schema.as_ref().and_then(|it| it.member(name)).cloned(),
            value: value.clone(),
        })
    }

    /// A struct's fields, or a map's entries.
    pub fn into_fields(self) -> Result<Vec<(Arc<str>, Data)>> {
        let (Value::Struct(members) | Value::Map(members)) = self.value else { reject!("it is no struct") };
        let schema_of = |place: usize, name: &str| {
            let schema = self.schema.as_ref()?;
            let in_place = schema.fields().get(place).filter(|it| *it.name == *name);
            in_place.map(|it| &it.schema).or_else(|| schema.member(name)).cloned()
        };
        let fields = members.into_iter().enumerate();
        Ok(fields
            .map(|(place, (name, value))| (name.clone(), Data { schema: schema_of(place, &name), value }))
            .collect())
    }

    /// A struct, which has a schema if all its fields have. That is named as `like` is.
    pub fn from_fields(like: Option<&Schema>, fields: Vec<(Arc<str>, Data)>) -> Data {
        let declare = |(name, it): &(Arc<str>, Data)| Some(Field::new(name.clone(), it.schema.clone()?));
        let kind = fields.iter().map(declare).collect::<Option<_>>().map(Kind::Struct);
        let schema =
            kind.map(|kind| like.map_or_else(|| Schema::of(kind.clone()), |it| it.with_kind(kind.clone())));
        let value = Value::Struct(fields.into_iter().map(|(name, it)| (name, it.value)).collect());
        Data { schema: schema.map(Arc::new), value }
    }

    /// With a schema, which is worked out from the value if it has none.
    pub fn typed(self) -> Result<(Arc<Schema>, Value)> {
        if let Some(schema) = self.schema {
            return Ok((schema, self.value));
        }
        let schema = Schema::infer(&self.value)?;
        schema.conform(self.value).map(|value| (schema.into(), value))
    }

    /// Text as it is, a date or a time as in ISO 8601, bytes in base64, and a container as JSON.
    pub fn text(&self) -> Result<String> {
        let meant = self.meaning()?;
        Ok(meant.spelling().map_or_else(|| kasen_formats::json::encode(&meant), Into::into))
    }

    /// For a message's body or a file's line: bytes as they are, null as nothing, and otherwise its text.
    pub fn payload(&self) -> Result<Vec<u8>> {
        match &self.value {
            Value::Null => Ok(Vec::new()),
            Value::Bytes(bytes) => Ok(bytes.clone()),
            _ => self.text().map(String::into_bytes),
        }
    }

    /// The value, with dates, times and decimals at any depth as such.
    pub fn meaning(&self) -> Result<Value> {
        self.schema.as_ref().map_or_else(|| Ok(self.value.clone()), |it| it.meaning(&self.value, |_| true))
    }
}

impl From<Value> for Data {
    fn from(value: Value) -> Data {
        Data { schema: None, value }
    }
}

impl From<String> for Data {
    fn from(text: String) -> Data {
        thread_local!(static STRING: Arc<Schema> = Schema::of(Kind::String).into());
        Data::new(STRING.with(Arc::clone), Value::String(text))
    }
}

impl From<Vec<u8>> for Data {
    fn from(bytes: Vec<u8>) -> Data {
        thread_local!(static BYTES: Arc<Schema> = Schema::of(Kind::Bytes).into());
        Data::new(BYTES.with(Arc::clone), Value::Bytes(bytes))
    }
}
