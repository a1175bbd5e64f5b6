//! The catalogue's topic. A key is a kind and a name, and a value is JSON with the number of its format.

use std::collections::BTreeMap;

use kasen_client::ConsumerRecord;
use kasen_service::Contents;
use kasen_sql::catalog::{Catalog, Entry};
use kasen_sql::{Result, refuse};
use kasen_wire::service_topics::SQL_TOPIC;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

const FORMAT: u32 = 1;

#[derive(Clone, Default)]
pub struct Book {
    pub catalog: Catalog,
    /// The keys whose records this version cannot read, with why.
    pub unreadable: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: u32,
    content: T,
}

fn seal<T: Serialize>(content: &T) -> Vec<u8> {
    serde_json::to_vec(&Envelope { format: FORMAT, content }).expect("it is plain data")
}

fn open<T: DeserializeOwned>(bytes: Option<&[u8]>) -> std::result::Result<Option<T>, String> {
    let Some(bytes) = bytes else { return Ok(None) };
    let Envelope { format, content } =
        serde_json::from_slice::<Envelope<&RawValue>>(bytes).map_err(|it| it.to_string())?;
    if format != FORMAT {
        return Err(format!("it has format {format}"));
    } else if depth(content.get()) > MAX_DEPTH {
        return Err("it is nested too deeply".to_owned());
    }
    let mut reader = serde_json::Deserializer::from_str(content.get());
    reader.disable_recursion_limit();
    T::deserialize(&mut reader).map(Some).map_err(|it| it.to_string())
}

/// The deepest expression, with a cast at each level, within the deepest plan, is well within this.
const MAX_DEPTH: usize = 2000;

fn depth(json: &str) -> usize {
    let (mut depth, mut deepest, mut is_quoted, mut bytes) = (0, 0, false, json.bytes());
    while let Some(byte) = bytes.next() {
        match (byte, is_quoted) {
            (b'\\', true) => _ = bytes.next(),
            (b'"', _) => is_quoted = !is_quoted,
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth -= 1,
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

fn entry(key: &str, value: Option<&[u8]>) -> std::result::Result<Entry, String> {
    let (kind, name) =
        key.split_once('/').map_or((key, String::new()), |(kind, name)| (kind, name.to_owned()));
    Ok(match kind {
        "source" => Entry::Source(name, open(value)?),
        "type" => Entry::Type(name, open(value)?),
        "query" => Entry::Query(name, open(value)?),
        "retired" => Entry::Retired(name, open(value)?),
        "count" => Entry::QueryCount(open(value)?.unwrap_or(0)),
        _ => return Err("it is of an unknown kind".to_owned()),
    })
}

impl Contents for Book {
    const TOPIC: &str = SQL_TOPIC;
    const NAME: &str = "kasen-sql";
    const HOLDS: &str = "streams, tables and queries";

    type Change = Entry;

    fn take_in(&mut self, record: &ConsumerRecord) {
        let key = String::from_utf8_lossy(record.key.as_deref().unwrap_or_default()).into_owned();
        self.unreadable.remove(&key);
        match entry(&key, record.value.as_deref()) {
            Ok(entry) => self.catalog.apply(entry),
            Err(_) if record.value.is_none() => {}
            Err(cause) => {
                tracing::warn!(key, cause, "this node cannot read a record of the SQL catalogue");
                // What it knew by that name is out of date.
                entry(&key, None).into_iter().for_each(|entry| self.catalog.apply(entry));
                self.unreadable.insert(key, cause);
            }
        }
    }

    fn encode(entry: &Entry) -> (Vec<u8>, Option<Vec<u8>>) {
        let (key, value) = match entry {
            Entry::Source(name, source) => (format!("source/{name}"), source.as_ref().map(seal)),
            Entry::Type(name, named) => (format!("type/{name}"), named.as_ref().map(seal)),
            Entry::Query(id, query) => (format!("query/{id}"), query.as_ref().map(seal)),
            Entry::Retired(application, mark) => (format!("retired/{application}"), mark.as_ref().map(seal)),
            Entry::QueryCount(count) => ("count".to_owned(), Some(seal(count))),
        };
        (key.into_bytes(), value)
    }
}

impl Book {
    /// A decision could contradict what this version does not understand.
    pub fn for_changing(&self) -> Result<&Catalog> {
        match self.unreadable.first_key_value() {
            Some((key, cause)) => refuse!(
                Unavailable,
                "this node cannot read the record {key} of {SQL_TOPIC}, since {cause}; upgrade it, or ask another"
            ),
            None => Ok(&self.catalog),
        }
    }
}
