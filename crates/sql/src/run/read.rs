//! Reading a stream or a table: its columns, its pseudo-columns and its time.

use jiff::tz::TimeZone;
use kasen_streams::codec::Codec;
use kasen_streams::{BoxError, Origin, Topic};

use super::codecs::{KeyCodec, ValueCodec, stop};
use super::{Compiler, Flow};
use crate::catalog::SourceKind;
use crate::clock::{self, Pattern};
use crate::error::{Outcome, flaw};
use crate::eval::{self, Frame};
use crate::plan::{Clock, Read, Taken};
use crate::settings::Settings;
use crate::{Reason, Result, Row, Value};

/// Works out a column that is not in the record's value.
type Filler = Box<dyn Fn(&Value, &Origin<'_>) -> Value + Send + Sync>;

pub fn record_time(value: &Value, pattern: Option<&Pattern>) -> Outcome<i64> {
    let millis = match (value, pattern) {
        (Value::Null, _) => flaw!("it is NULL"),
        (_, Some(pattern)) => {
            let (time, zone) = pattern.read(value.text())?;
            clock::millis_in(time, &zone.unwrap_or(TimeZone::UTC))?
        }
        _ => value.integer(),
    };
    if millis < 0 {
        flaw!("it is before 1970");
    }
    Ok(millis)
}

pub(super) fn timekeeper(
    clock: &Clock,
    settings: &Settings,
) -> Result<impl Fn(&Value, &[Value]) -> std::result::Result<i64, BoxError> + Send + Sync + use<>> {
    let (column, is_strict) = (eval::compile(&clock.column)?, settings.is("ksql.timestamp.throw.on.invalid"));
    let pattern =
        clock.pattern.as_deref().map(Pattern::new).transpose().map_err(|it| Reason::Property.because(it))?;
    Ok(move |key: &Value, row: &[Value]| {
        let time =
            Frame::with(key, row, |frame| column(frame)).and_then(|it| record_time(&it, pattern.as_ref()));
        time.map_err(|flaw| flaw.within("the record's time"))
            .map_err(|flaw| if is_strict { stop(flaw) } else { flaw.into() })
    })
}

/// A record's time by its `TIMESTAMP` column, if it has one that can be read.
pub type TimeReader = Box<dyn Fn(Option<&[u8]>, Option<&[u8]>) -> Option<i64>>;

impl<'a> Compiler<'a> {
    pub(super) fn time_reader(&self, read: &Read) -> Result<Option<TimeReader>> {
        let Some(clock) = &read.time else { return Ok(None) };
        let ((keys, values), time_of) = (self.codecs(read)?, timekeeper(clock, self.settings)?);
        Ok(Some(Box::new(move |key, value| {
            let (key, row) =
                (key.map_or(keys.null(), |it| keys.decode(it).ok())?, values.decode(value?).ok()?);
            time_of(&key, row.as_deref().unwrap_or_default()).ok()
        })))
    }

    fn codecs(&self, read: &Read) -> Result<(KeyCodec, ValueCodec)> {
        let (stored, is_strict) = (&read.topic, self.settings.is("ksql.fail.on.deserialization.error"));
        let place = |index| read.columns.iter().position(|(_, taken)| *taken == Taken::Value(index));
        let places = (0..stored.value.columns.len()).map(place).collect();
        let value = ValueCodec::reading(&stored.value, places, read.columns.len(), is_strict, self.registry)?;
        Ok((KeyCodec::reading(stored, is_strict, self.registry)?, value))
    }

    pub(super) fn read(&self, read: &Read) -> Result<Flow<'a>> {
        let (key, value) = self.codecs(read)?;
        let mut topic = Topic::new(&read.topic.name, key, value);
        if let Some(clock) = &read.time {
            let time_of = timekeeper(clock, self.settings)?;
            topic = topic.try_event_time(move |key, row: &Option<Row>| {
                time_of(key, row.as_deref().unwrap_or_default())
            });
        }
        let mut records = match read.kind {
            SourceKind::Stream => self.builder.stream_in_place(&topic),
            SourceKind::Table => self.builder.changes(&topic).try_map_values(|key, row, _| match key {
                Value::Null => Err("the key is null, which a table's cannot be".into()),
                _ => Ok(row.flatten()),
            }),
        };
        let mut fillers = Vec::new();
        for (place, (_, taken)) in read.columns.iter().enumerate() {
            fillers.extend(self.filler(taken)?.map(|filler| (place, filler)));
        }
        if !fillers.is_empty() {
            records = records.try_map_values(move |key, mut row, origin| {
                row.iter_mut().for_each(|row| {
                    fillers.iter().for_each(|(place, fill)| row[*place] = fill(key, &origin))
                });
                Ok(row)
            });
        }
        Ok(if read.kind == SourceKind::Stream { Flow::Stream(records) } else { Flow::Changes(records) })
    }

    fn filler(&self, taken: &Taken) -> Result<Option<Filler>> {
        let given = self.position.clone();
        let position = move |origin: &Origin<'_>| match &given {
            Some(given) => Some(*given.lock()),
            None => origin.position.map(|(partition, offset)| (partition.partition, offset.0)),
        };
        Ok(Some(match taken.clone() {
            Taken::Value(_) => return Ok(None),
            Taken::Key(expr) => {
                let code = eval::compile(&expr)?;
                Box::new(move |key, _| Frame::with(key, &[], |frame| frame.or_null(&code)))
            }
            Taken::Headers => Box::new(|_, origin| {
                let pair = |it: &kasen_streams::client::Header| {
                    Value::from_iter([
                        Value::from(String::from_utf8_lossy(&it.key).as_ref()),
                        it.value.as_deref().into(),
                    ])
                };
                origin.headers.iter().map(pair).collect()
            }),
            Taken::Header(key) => Box::new(move |_, origin| {
                origin.headers.iter().rfind(|it| it.key == key).and_then(|it| it.value.as_deref()).into()
            }),
            Taken::Time => Box::new(|_, origin| origin.time.into()),
            Taken::Partition => Box::new(move |_, origin| position(origin).map(|it| it.0).into()),
            Taken::Offset => Box::new(move |_, origin| position(origin).map(|it| it.1).into()),
        }))
    }
}
