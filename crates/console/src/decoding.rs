//! Telling what a key or a value is, and making text of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use kasen_formats::{Schema, SchemaType, Selection, Type, Value, framing, json};
use kasen_inspect::skew::Interpreter;
use kasen_wire::service_topics::SCHEMAS_TOPIC;
use serde::Serialize;
use serde::de::IgnoredAny;

use crate::call::Call;
use crate::{Refusal, Result};

/// For one request. Any binary that begins with a zero looks as if it named a schema.
const MAX_LOOKUPS: usize = 100;

#[derive(Serialize)]
pub struct Shown {
    pub format: &'static str,
    pub text: String,
    pub bytes: usize,
    pub schema_id: Option<i32>,
    pub is_cut: bool,
    /// Why it was not decoded by the schema that it names.
    pub note: Option<String>,
}

pub struct Decoder<'a> {
    call: &'a Call,
    /// `None` for an id that the registry lacks.
    schemas: BTreeMap<i32, Result<Option<Arc<Schema>>>>,
}

pub struct Decoded {
    id: i32,
    outcome: Result<(SchemaType, Value)>,
}

impl Decoder<'_> {
    pub fn new(call: &Call) -> Decoder<'_> {
        Decoder { call, schemas: BTreeMap::new() }
    }

    /// `None` unless it names a schema that the registry has. The visitor needs what `/schemas/ids` needs.
    pub async fn decode(&mut self, bytes: &[u8]) -> Option<Decoded> {
        let (id, rest) = framing::split(bytes).ok().filter(|(id, _)| *id > 0)?;
        let Call { node, visitor, .. } = self.call;
        // A registry that is not in use stays asleep.
        if !self.schemas.contains_key(&id)
            && self.schemas.len() < MAX_LOOKUPS
            && node.host.has_topic(SCHEMAS_TOPIC)
        {
            self.schemas
                .insert(id, node.registry.schema(Some(visitor.clone()), id).await.map_err(Refusal::from));
        }
        let outcome = self.schemas.get(&id)?.clone().transpose()?.and_then(|schema| {
            let value = schema
                .open(rest)
                .and_then(|(message, payload)| schema.decode(message, payload, &Selection::ALL));
            let value =
                value.map_err(|error| Refusal::bad(format_args!("it does not fit schema {id}: {error}")))?;
            Ok((schema.kind(), value))
        });
        Some(Decoded { id, outcome })
    }

    pub async fn show(&mut self, bytes: &[u8], max_text_bytes: usize) -> Shown {
        let (schema_id, outcome) = self.decode(bytes).await.map(|it| (it.id, it.outcome)).unzip();
        let (format, mut text) = match &outcome {
            Some(Ok((SchemaType::Avro, value))) => ("avro", json::encode(value)),
            Some(Ok((SchemaType::Protobuf, value))) => ("protobuf", json::encode(value)),
            Some(Ok((SchemaType::Json, value))) => ("json-schema", json::encode(value)),
            _ => match as_text(bytes) {
                Some(text) => (if is_json(text) { "json" } else { "text" }, text.to_owned()),
                None => ("base64", BASE64_STANDARD.encode(bytes)),
            },
        };
        let is_cut = cut(&mut text, max_text_bytes);
        let note = outcome.and_then(Result::err).map(|it| it.to_string());
        Shown { format, text, bytes: bytes.len(), schema_id, is_cut, note }
    }
}

/// Whether it was too long.
pub fn cut(text: &mut String, max_bytes: usize) -> bool {
    let is_too_long = text.len() > max_bytes;
    text.truncate(text.floor_char_boundary(max_bytes));
    text.shrink_to_fit();
    is_too_long
}

pub fn as_text(bytes: &[u8]) -> Option<&str> {
    let is_odd = |c: char| c.is_control() && !matches!(c, '\t' | '\n' | '\r');
    str::from_utf8(bytes).ok().filter(|text| !text.contains(is_odd))
}

fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

impl Decoded {
    pub fn value(self) -> Result<Value> {
        self.outcome.map(|(_, value)| value)
    }
}

impl Interpreter for Decoder<'_> {
    async fn name(&mut self, key: &[u8]) -> anyhow::Result<String> {
        Ok(match self.decode(key).await.map(Decoded::value) {
            Some(Ok(value)) => kasen_inspect::spell(&value),
            _ => kasen_inspect::printable(key),
        })
    }

    async fn value(&mut self, bytes: &[u8]) -> anyhow::Result<Value> {
        Ok(match self.decode(bytes).await {
            Some(decoded) => decoded.value()?,
            None => json::decode(bytes, &Type::Any)
                .map_err(|_| Refusal::bad("it has no fields, since it is not JSON and names no schema"))?,
        })
    }
}
