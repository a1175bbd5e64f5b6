//! Confluent's framing: a zero byte, the schema's id, for Protobuf the place of the message, and the payload.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use crate::error::fail;
use crate::{Error, Result, Schema, Selection, Value};

/// A decoder starts afresh after this many.
const MAX_KNOWN_SCHEMAS: usize = 1000;

/// The id, and what [`Schema::open`] takes.
pub fn split(bytes: &[u8]) -> Result<(i32, &[u8])> {
    match bytes.split_first_chunk::<5>() {
        Some((&[0, id @ ..], rest)) => Ok((i32::from_be_bytes(id), rest)),
        Some((&[first, ..], _)) => {
            fail!("it has no schema id: its first byte is {first}, where a registry's serializer writes 0")
        }
        None => fail!("it has no schema id: it is only {} bytes long", bytes.len()),
    }
}

pub fn encode(id: i32, schema: &Schema, message: usize, value: &Value) -> Result<Vec<u8>> {
    let mut bytes = head(id, schema, message);
    schema.encode(message, value, &mut bytes).map(|()| bytes)
}

/// What comes before the payload.
pub fn head(id: i32, schema: &Schema, message: usize) -> Vec<u8> {
    let mut bytes = vec![0];
    bytes.extend(id.to_be_bytes());
    if let Schema::Protobuf(schema) = schema {
        schema.write_place(message, &mut bytes);
    }
    bytes
}

pub trait SchemaSource {
    type Error: From<Error>;

    fn schema(&self, id: i32) -> impl Future<Output = std::result::Result<Arc<Schema>, Self::Error>> + Send;
}

/// Reads records by whichever schema each names, and asks for that only once.
pub struct Decoder<S> {
    source: S,
    fields: Option<Vec<String>>,
    known: HashMap<i32, (Arc<Schema>, Selection)>,
}

impl<S: SchemaSource> Decoder<S> {
    /// With `fields`, a record's others are skipped.
    pub fn new(source: S, fields: Option<Vec<String>>) -> Decoder<S> {
        Decoder { source, fields, known: HashMap::new() }
    }

    pub async fn decode(&mut self, bytes: &[u8]) -> std::result::Result<Value, S::Error> {
        let (id, rest) = split(bytes)?;
        if self.known.len() >= MAX_KNOWN_SCHEMAS {
            self.known.clear();
        }
        let (schema, selection) = match self.known.entry(id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let schema = self.source.schema(id).await?;
                let selection = self.fields.as_deref().map_or(Selection::ALL, |names| schema.select(names));
                unknown.insert((schema, selection))
            }
        };
        let (message, payload) = schema.open(rest)?;
        Ok(schema.decode(message, payload, selection)?)
    }
}
