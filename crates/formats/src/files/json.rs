//! JSON and JSON Lines, a record at a time however large the file.

use std::fmt;
use std::io::{BufRead, Read};

use serde::Deserializer as _;
use serde::de::{Error as _, SeqAccess, Visitor};
use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::{NOT_UTF_8, Place, Sink, Source, on_line};
use crate::{Error, Result, Type, json};

struct Records<'a, 's> {
    place: &'a Place,
    sink: Sink<'s>,
    /// Set once no more is to be read.
    outcome: Option<Result<()>>,
}

pub(super) fn read(mut source: Source<impl Read>, may_be_array: bool, sink: Sink<'_>) -> Result<()> {
    let place = source.place.clone();
    let first = loop {
        match source.fill_buf().map_err(Error::new)?.first().copied() {
            Some(byte) if byte.is_ascii_whitespace() => source.consume(1),
            first => break first,
        }
    };
    let mut records = Records { place: &place, sink, outcome: None };
    let mut parser = Deserializer::from_reader(source);
    let parsed = if may_be_array && first == Some(b'[') {
        match parser.deserialize_seq(&mut records) {
            Ok(()) if parser.end().is_err() => {
                return Err(on_line(
                    place.line(),
                    "more follows the array; for an array on each line, use --input jsonl",
                ));
            }
            parsed => parsed,
        }
    } else {
        parser.into_iter::<Box<RawValue>>().try_for_each(|record| records.take(&record?))
    };
    records.outcome.unwrap_or_else(|| {
        parsed.map_err(|error| match error.to_string().split(" at line ").next().unwrap_or_default() {
            "invalid unicode code point" => on_line(place.line(), NOT_UTF_8),
            cause if error.is_io() => on_line(place.line(), cause),
            cause => on_line(place.line(), format_args!("it is not JSON: {cause}")),
        })
    })
}

impl Records<'_, '_> {
    fn take(&mut self, record: &RawValue) -> serde_json::Result<()> {
        // A number ends only with the byte after it.
        let is_on_next_line = b"\r\n".contains(&self.place.last_byte.get());
        let line = self.place.line() - record.get().matches('\n').count() as u64 - u64::from(is_on_next_line);
        self.place.begin_record();
        self.outcome = match json::decode(record.get().as_bytes(), &Type::Any) {
            Ok(value) => (!(self.sink)(line, value)).then_some(Ok(())),
            Err(error) => Some(Err(on_line(line, error))),
        };
        if self.outcome.is_some() { Err(serde_json::Error::custom("stopped")) } else { Ok(()) }
    }
}

impl<'de> Visitor<'de> for &mut Records<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> std::result::Result<(), A::Error> {
        while let Some(record) = items.next_element::<Box<RawValue>>()? {
            self.take(&record).map_err(A::Error::custom)?;
        }
        Ok(())
    }
}
