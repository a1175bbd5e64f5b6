//! Keys and rows in topics.

use std::sync::Arc;

use kasen_streams::BoxError;
use kasen_streams::codec::Codec;

use crate::catalog::KeyWindow;
use crate::format::{Part, Reader, Registry, Unreadable, Writer};
use crate::plan::Stored;
use crate::{Result, Row, Value};

const TIME_BYTES: usize = 8;

struct Coder {
    /// Neither is there for a key without columns.
    reader: Option<Reader>,
    /// Nor is this if the schema to write with is not known.
    writer: Option<Writer>,
    format: String,
    /// Whether bytes that cannot be read stop the query.
    is_strict: bool,
}

impl Coder {
    fn new(part: &Part, reader: Reader, schema: Option<i32>, registry: &Arc<dyn Registry>) -> Result<Coder> {
        let has_columns = !part.columns.is_empty();
        let can_write = has_columns && schema.is_some() == part.encoding.format.schema_type().is_some();
        Ok(Coder {
            reader: has_columns.then_some(reader),
            writer: can_write.then(|| Writer::new(part, schema, &**registry)).transpose()?,
            format: part.fingerprint(),
            is_strict: false,
        })
    }

    fn failure(&self, cause: Unreadable) -> BoxError {
        match cause {
            Unreadable::Record(flaw) if self.is_strict => {
                stop(format_args!("a record is not {}: {flaw}", self.format))
            }
            Unreadable::Record(flaw) => flaw.into(),
            Unreadable::Registry(error) => kasen_streams::Error::Unavailable(error.to_string()).into(),
        }
    }

    fn write(&self, row: &[Value], out: &mut Vec<u8>) -> std::result::Result<(), BoxError> {
        match &self.writer {
            Some(writer) if !writer.is_null(row) => Ok(writer.write(row, out)?),
            _ => Ok(()),
        }
    }
}

/// An error that ends the query, where others pass over one record.
pub(super) fn stop(cause: impl std::fmt::Display) -> BoxError {
    kasen_streams::Error::Config(cause.to_string()).into()
}

pub struct KeyCodec {
    coder: Coder,
    columns: usize,
    /// How many times follow the key's bytes: a window's start, and before it a session's end.
    bounds: usize,
}

impl KeyCodec {
    pub fn writing(topic: &Stored, schema: Option<i32>, registry: &Arc<dyn Registry>) -> Result<KeyCodec> {
        let coder = Coder::new(&topic.key, Reader::whole(&topic.key, registry)?, schema, registry)?;
        let bounds = topic.window.map_or(0, |window| if window == KeyWindow::Session { 2 } else { 1 });
        Ok(KeyCodec { coder, columns: topic.key.columns.len(), bounds })
    }

    pub(super) fn reading(topic: &Stored, is_strict: bool, registry: &Arc<dyn Registry>) -> Result<KeyCodec> {
        let codec = KeyCodec::writing(topic, None, registry)?;
        Ok(KeyCodec { coder: Coder { is_strict, ..codec.coder }, ..codec })
    }

    fn parts<'a>(&self, key: &'a Value) -> &'a [Value] {
        if self.columns + self.bounds == 1 { std::slice::from_ref(key) } else { key.items() }
    }
}

/// A whole key from its parts.
pub(super) fn packed(mut parts: Row) -> Value {
    if parts.len() > 1 { parts.into_iter().collect() } else { parts.pop().unwrap_or_default() }
}

impl Codec<Value> for KeyCodec {
    fn decode(&self, bytes: &[u8]) -> std::result::Result<Value, BoxError> {
        let (own, times) = bytes.split_at(
            bytes.len().checked_sub(self.bounds * TIME_BYTES).ok_or("it is too short for a window")?,
        );
        let failure = |cause| self.coder.failure(cause);
        let mut parts = match &self.coder.reader {
            None => Vec::new(),
            Some(reader) if (self.columns, self.bounds) == (1, 0) => {
                return reader.read_single(own).map_err(failure);
            }
            Some(reader) => match reader.read(own).map_err(failure)? {
                Some(parts) => parts,
                None => return Ok(Value::Null),
            },
        };
        parts.extend(times.as_chunks().0.iter().rev().map(|time| Value::from(i64::from_be_bytes(*time))));
        Ok(packed(parts))
    }

    fn encode(&self, key: &Value, out: &mut Vec<u8>) -> std::result::Result<(), BoxError> {
        let (own, times) = self.parts(key).split_at_checked(self.columns).ok_or("the key is null")?;
        self.coder.write(own, out)?;
        out.extend(times.iter().rev().flat_map(|time| time.integer().to_be_bytes()));
        Ok(())
    }

    fn format(&self) -> String {
        self.coder.format.clone()
    }

    fn null(&self) -> Option<Value> {
        Some(Value::Null)
    }

    fn is_null(&self, key: &Value) -> bool {
        key.is_null()
    }

    fn hashed_part<'a>(&self, key: &'a [u8]) -> &'a [u8] {
        &key[..key.len().saturating_sub(self.bounds * TIME_BYTES)]
    }
}

pub struct ValueCodec {
    coder: Coder,
    width: usize,
}

impl ValueCodec {
    pub fn writing(part: &Part, schema: Option<i32>, registry: &Arc<dyn Registry>) -> Result<ValueCodec> {
        Ok(ValueCodec {
            coder: Coder::new(part, Reader::whole(part, registry)?, schema, registry)?,
            width: part.columns.len(),
        })
    }

    pub(super) fn reading(
        part: &Part,
        places: Vec<Option<usize>>,
        width: usize,
        is_strict: bool,
        registry: &Arc<dyn Registry>,
    ) -> Result<ValueCodec> {
        let reader =
            (!part.columns.is_empty()).then(|| Reader::new(part, places, width, registry)).transpose()?;
        Ok(ValueCodec { coder: Coder { reader, writer: None, format: part.fingerprint(), is_strict }, width })
    }
}

impl Codec<Option<Row>> for ValueCodec {
    fn decode(&self, bytes: &[u8]) -> std::result::Result<Option<Row>, BoxError> {
        match &self.coder.reader {
            Some(reader) => reader.read(bytes).map_err(|cause| self.coder.failure(cause)),
            None => Ok(Some(vec![Value::Null; self.width])),
        }
    }

    fn encode(&self, row: &Option<Row>, out: &mut Vec<u8>) -> std::result::Result<(), BoxError> {
        self.coder.write(row.as_deref().unwrap_or_default(), out)
    }

    fn format(&self) -> String {
        self.coder.format.clone()
    }

    fn null(&self) -> Option<Option<Row>> {
        Some(None)
    }

    fn is_null(&self, row: &Option<Row>) -> bool {
        self.coder.writer.as_ref().zip(row.as_ref()).is_none_or(|(writer, row)| writer.is_null(row))
    }
}
