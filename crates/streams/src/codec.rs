//! How keys and values are written in the application's own topics.

use std::fmt::Display;
use std::io::Write;
use std::str::FromStr;
use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::config::millis;
use crate::{BoxError, Error, Window, Windowed};

/// Reads and writes a `T` as a record's key or value.
pub trait Codec<T>: Send + Sync + 'static {
    /// Reads bytes that are not null.
    ///
    /// An [`Error`] blames no record: after [`Error::Unavailable`] the task tries again, and others stop it.
    fn decode(&self, bytes: &[u8]) -> Result<T, BoxError>;

    /// Appends to `out`.
    fn encode(&self, value: &T, out: &mut Vec<u8>) -> Result<(), BoxError>;

    /// Names the format. Topics whose keys have the same format and partitioning are joined without a repartition.
    fn format(&self) -> String;

    /// What null is read as, if it is allowed. Null keys lie in any partition, so a stream whose keys allow it is
    /// repartitioned before it is aggregated or joined.
    fn null(&self) -> Option<T> {
        None
    }

    /// Whether to write null, and not call `encode`.
    fn is_null(&self, _value: &T) -> bool {
        false
    }

    /// The part of an encoded key whose hash chooses its partition.
    fn hashed_part<'a>(&self, key: &'a [u8]) -> &'a [u8] {
        key
    }
}

pub(crate) fn decode_nullable<T: 'static>(
    codec: &dyn Codec<T>,
    part: &str,
    bytes: Option<&[u8]>,
) -> Result<T, BoxError> {
    match bytes {
        Some(bytes) => codec.decode(bytes).map_err(|error| match error.is::<Error>() {
            true => error,
            false => format!("the {part} is not {}: {error}", codec.format()).into(),
        }),
        None => codec
            .null()
            .ok_or_else(|| format!("the {part} is null; read it with Nullable to allow that").into()),
    }
}

/// A `String` in UTF-8.
#[derive(Clone, Copy, Debug)]
pub struct Text;

impl Codec<String> for Text {
    fn decode(&self, bytes: &[u8]) -> Result<String, BoxError> {
        Ok(str::from_utf8(bytes)?.to_owned())
    }

    fn encode(&self, value: &String, out: &mut Vec<u8>) -> Result<(), BoxError> {
        Ok(out.write_all(value.as_bytes())?)
    }

    fn format(&self) -> String {
        "text".into()
    }
}

/// Any type as the text that it prints and parses, such as a number in decimal.
#[derive(Clone, Copy, Debug)]
pub struct Printed;

impl<T: Display + FromStr<Err: Into<BoxError>>> Codec<T> for Printed {
    fn decode(&self, bytes: &[u8]) -> Result<T, BoxError> {
        str::from_utf8(bytes)?.parse().map_err(Into::into)
    }

    fn encode(&self, value: &T, out: &mut Vec<u8>) -> Result<(), BoxError> {
        Ok(write!(out, "{value}")?)
    }

    fn format(&self) -> String {
        "printed text".into()
    }
}

/// Any serde type as JSON.
#[derive(Clone, Copy, Debug)]
pub struct Json;

impl<T: Serialize + DeserializeOwned> Codec<T> for Json {
    fn decode(&self, bytes: &[u8]) -> Result<T, BoxError> {
        // Checking the whole text once is quicker than checking each string in it.
        Ok(serde_json::from_str(str::from_utf8(bytes)?)?)
    }

    fn encode(&self, value: &T, out: &mut Vec<u8>) -> Result<(), BoxError> {
        Ok(serde_json::to_writer(out, value)?)
    }

    fn format(&self) -> String {
        "JSON".into()
    }
}

/// A number as Java's serializers write it.
#[derive(Clone, Copy, Debug)]
pub struct BigEndian;

macro_rules! big_endian {
    ($($number:ty),*) => {$(
        impl Codec<$number> for BigEndian {
            fn decode(&self, bytes: &[u8]) -> Result<$number, BoxError> {
                let wrong_size = |_| format!("it has {} bytes", bytes.len());
                Ok(<$number>::from_be_bytes(bytes.try_into().map_err(wrong_size)?))
            }

            fn encode(&self, value: &$number, out: &mut Vec<u8>) -> Result<(), BoxError> {
                Ok(out.write_all(&value.to_be_bytes())?)
            }

            fn format(&self) -> String {
                concat!("a big-endian ", stringify!($number)).into()
            }
        }
    )*};
}

big_endian!(i16, i32, i64, u16, u32, u64, f32, f64);

/// The bytes themselves.
#[derive(Clone, Copy, Debug)]
pub struct Raw;

impl Codec<Bytes> for Raw {
    fn decode(&self, bytes: &[u8]) -> Result<Bytes, BoxError> {
        Ok(Bytes::copy_from_slice(bytes))
    }

    fn encode(&self, value: &Bytes, out: &mut Vec<u8>) -> Result<(), BoxError> {
        Ok(out.write_all(value)?)
    }

    fn format(&self) -> String {
        "bytes".into()
    }
}

/// Reads anything as `()`, and writes null.
#[derive(Clone, Copy, Debug)]
pub struct Ignored;

impl Codec<()> for Ignored {
    fn decode(&self, _: &[u8]) -> Result<(), BoxError> {
        Ok(())
    }

    fn encode(&self, (): &(), _: &mut Vec<u8>) -> Result<(), BoxError> {
        Ok(())
    }

    fn format(&self) -> String {
        "nothing".into()
    }

    fn null(&self) -> Option<()> {
        Some(())
    }

    fn is_null(&self, (): &()) -> bool {
        true
    }
}

/// An `Option` whose `None` is null.
#[derive(Clone, Copy, Debug)]
pub struct Nullable<C>(pub C);

impl<T, C: Codec<T>> Codec<Option<T>> for Nullable<C> {
    fn decode(&self, bytes: &[u8]) -> Result<Option<T>, BoxError> {
        self.0.decode(bytes).map(Some)
    }

    fn encode(&self, value: &Option<T>, out: &mut Vec<u8>) -> Result<(), BoxError> {
        value.as_ref().map_or(Ok(()), |value| self.0.encode(value, out))
    }

    fn format(&self) -> String {
        self.0.format()
    }

    fn null(&self) -> Option<Option<T>> {
        Some(None)
    }

    fn is_null(&self, value: &Option<T>) -> bool {
        value.is_none()
    }

    fn hashed_part<'a>(&self, key: &'a [u8]) -> &'a [u8] {
        self.0.hashed_part(key)
    }
}

/// A windowed key as Kafka Streams writes it: the key, a session's end, then the start.
#[derive(Clone, Copy, Debug)]
pub struct WindowedKey<C> {
    key: C,
    /// `None` for sessions.
    size: Option<i64>,
}

impl<C> WindowedKey<C> {
    /// For tumbling, hopping and sliding windows, whose end follows from their size.
    pub fn of_size(key: C, size: Duration) -> WindowedKey<C> {
        WindowedKey { key, size: Some(millis(size)) }
    }

    /// For sessions.
    pub fn of_sessions(key: C) -> WindowedKey<C> {
        WindowedKey { key, size: None }
    }
}

impl<K, C: Codec<K>> Codec<Windowed<K>> for WindowedKey<C> {
    fn decode(&self, mut bytes: &[u8]) -> Result<Windowed<K>, BoxError> {
        let mut last_time = || {
            let (rest, time) = bytes.split_last_chunk().ok_or("it is too short")?;
            bytes = rest;
            Ok::<_, BoxError>(i64::from_be_bytes(*time))
        };
        let start = last_time()?;
        let end = self.size.map_or_else(last_time, |size| Ok(start.saturating_add(size)))?;
        Ok(Windowed { key: self.key.decode(bytes)?, window: Window { start, end } })
    }

    fn encode(&self, Windowed { key, window }: &Windowed<K>, out: &mut Vec<u8>) -> Result<(), BoxError> {
        self.key.encode(key, out)?;
        if self.size.is_none() {
            out.extend(window.end.to_be_bytes());
        }
        Ok(out.write_all(&window.start.to_be_bytes())?)
    }

    fn format(&self) -> String {
        format!("{} with a window", self.key.format())
    }

    fn hashed_part<'a>(&self, key: &'a [u8]) -> &'a [u8] {
        &key[..key.len().saturating_sub(if self.size.is_some() { 8 } else { 16 })]
    }
}
