//! `TimestampConverter`.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::{Make, Side, Step, Transform, reshape};
use crate::data::{Data, Kind, Logical, MILLISECOND, Schema, TimePattern, Value, instant_of};
use crate::plugin::{Explain, Result, Setting, Settings};
use crate::reject;

const UNITS: [&str; 4] = ["milliseconds", "seconds", "microseconds", "nanoseconds"];
const NANOSECONDS: [i128; 4] = [1_000_000, 1_000_000_000, 1000, 1];

pub const ALL: &[Transform] = &[Transform {
    class: "org.apache.kafka.connect.transforms.TimestampConverter",
    summary: "Changes how a time is written, in UTC. What the new type has no room for is dropped.",
    settings: &[
        Setting::text("field", "Without it, the whole key or value is the time."),
        Setting::text("target.type", "What it becomes.").one_of(&[
            "Timestamp",
            "Date",
            "Time",
            "string",
            "unix",
        ]),
        Setting::text("format", "A pattern as in Java, for strings in and out. Without it, ISO 8601."),
        Setting::text("unix.precision", "The unit of plain numbers, in and out.").one_of(&UNITS),
    ],
    make: Make::Sided(configure),
}];

struct Conversion {
    target: Schema,
    pattern: Option<TimePattern>,
    unit: i128,
}

fn configure(settings: &Settings, side: Side) -> Result<Step> {
    let target = match settings.text("target.type") {
        "Timestamp" => Logical::Timestamp.schema(),
        "Date" => Logical::Date.schema(),
        "Time" => Logical::Time(MILLISECOND).schema(),
        "string" => Schema::of(Kind::String),
        _ => Schema::of(Kind::Int64),
    };
    let pattern = settings
        .optional("format")
        .map(TimePattern::new)
        .transpose()
        .map_err(|it| settings.fault("format", it))?;
    let unit = NANOSECONDS[UNITS.iter().position(|it| *it == settings.text("unix.precision")).unwrap_or(0)];
    let (conversion, name) =
        (Conversion { target, pattern, unit }, settings.optional("field").map(str::to_owned));
    side.mapping(move |data| {
        let Some(name) = &name else { return conversion.apply(&data) };
        super::field_of(&data, name)?;
        reshape(data, |fields| {
            for (_, field) in fields.iter_mut().filter(|(it, _)| **it == **name) {
                *field = conversion.apply(field).within(format_args!("field {name}"))?;
            }
            Ok(())
        })
    })
}

impl Conversion {
    fn apply(&self, data: &Data) -> Result<Data> {
        let schema = self.target.clone().optional(data.schema.as_ref().is_none_or(|it| it.is_optional));
        let is_plain = data.schema.as_ref().is_none_or(|it| it.logical().is_none());
        let time = match (data.meaning()?, &self.pattern) {
            (Value::Null, _) => {
                return Ok(Data { schema: data.schema.as_ref().map(|_| schema.into()), value: Value::Null });
            }
            (Value::Int(count), _) => self.counted(count.into())?,
            (Value::Long(count), _) => self.counted(count)?,
            (Value::String(text) | Value::Text(text), Some(pattern)) if is_plain => pattern.read(&text)?,
            (meant, _) => instant_of(&meant)?,
        };
        let (civil, nanos) = (TimeZone::UTC.to_datetime(time), time.as_nanosecond());
        let value = match (schema.logical(), &self.pattern) {
            (Some(Logical::Date), _) => Value::Date(civil.date()),
            (Some(Logical::Timestamp), _) => Value::Long(nanos.div_euclid(MILLISECOND.into()) as i64),
            (Some(_), _) => Value::Long(nanos.div_euclid(MILLISECOND.into()).rem_euclid(86_400_000) as i64),
            (None, _) if schema.kind == Kind::Int64 => Value::Long(nanos.div_euclid(self.unit).try_into()?),
            (None, Some(pattern)) => Value::String(pattern.write(time, &TimeZone::UTC)?),
            (None, None) => Value::String(time.to_string()),
        };
        let converted = Data { value: schema.conform(value)?, schema: Some(schema.into()) };
        if data.schema.is_some() { Ok(converted) } else { converted.meaning().map(Data::from) }
    }

    fn counted(&self, count: i64) -> Result<Timestamp> {
        let span = jiff::SignedDuration::try_from_nanos_i128(i128::from(count) * self.unit);
        let Some(time) = span.and_then(|it| Timestamp::from_duration(it).ok()) else {
            reject!("{count} lies beyond the calendar")
        };
        Ok(time)
    }
}
