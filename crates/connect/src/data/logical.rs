//! The named types of Kafka Connect and Debezium: what their numbers and strings mean.

use jiff::civil::{DateTime, Time, date};
use jiff::{SignedDuration, Timestamp};

use super::{BigDecimal, Field, Kind, Schema, Value};
use crate::plugin::{Error, Result};

/// In nanoseconds, as all units are.
pub const MILLISECOND: i64 = 1_000_000;
pub const MICROSECOND: i64 = 1000;
const DAY: i64 = 86_400_000_000_000;
const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);
const PRECISION: &str = "connect.decimal.precision";

/// The meaning of a schema's name. Those with a number count units of so many nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Logical {
    /// A [`Value::Decimal`] of the schema's scale.
    Decimal,
    /// A struct of a scale and the unscaled bytes.
    VariableDecimal,
    /// Days since 1970.
    Date,
    /// Since midnight.
    Time(i64),
    /// Milliseconds since 1970 began in UTC.
    Timestamp,
    /// Since 1970 began, in no zone.
    LocalTimestamp(i64),
    /// An instant as in ISO 8601.
    ZonedTimestamp,
    /// A time of day with its offset, as in ISO 8601.
    ZonedTime,
    /// Microseconds.
    Duration,
    /// A period as in ISO 8601.
    Interval,
    /// A document's text.
    Json,
    /// With its hyphens.
    Uuid,
    /// Bytes with the last bit first.
    Bits,
}

/// Of two with one meaning, the first is Kafka Connect's own.
const NAMES: [(&str, Kind, Logical); 18] = [
    ("org.apache.kafka.connect.data.Decimal", Kind::Bytes, Logical::Decimal),
    ("org.apache.kafka.connect.data.Date", Kind::Int32, Logical::Date),
    ("org.apache.kafka.connect.data.Time", Kind::Int32, Logical::Time(MILLISECOND)),
    ("org.apache.kafka.connect.data.Timestamp", Kind::Int64, Logical::Timestamp),
    ("io.debezium.time.Date", Kind::Int32, Logical::Date),
    ("io.debezium.time.Time", Kind::Int32, Logical::Time(MILLISECOND)),
    ("io.debezium.time.MicroTime", Kind::Int64, Logical::Time(MICROSECOND)),
    ("io.debezium.time.NanoTime", Kind::Int64, Logical::Time(1)),
    ("io.debezium.time.Timestamp", Kind::Int64, Logical::LocalTimestamp(MILLISECOND)),
    ("io.debezium.time.MicroTimestamp", Kind::Int64, Logical::LocalTimestamp(MICROSECOND)),
    ("io.debezium.time.NanoTimestamp", Kind::Int64, Logical::LocalTimestamp(1)),
    ("io.debezium.time.ZonedTimestamp", Kind::String, Logical::ZonedTimestamp),
    ("io.debezium.time.ZonedTime", Kind::String, Logical::ZonedTime),
    ("io.debezium.time.MicroDuration", Kind::Int64, Logical::Duration),
    ("io.debezium.time.Interval", Kind::String, Logical::Interval),
    ("io.debezium.data.Json", Kind::String, Logical::Json),
    ("io.debezium.data.Uuid", Kind::String, Logical::Uuid),
    ("io.debezium.data.Bits", Kind::Bytes, Logical::Bits),
];
const VARIABLE_DECIMAL: &str = "io.debezium.data.VariableScaleDecimal";

impl Logical {
    pub(super) fn named(name: &str, kind: &Kind) -> Option<Logical> {
        if name == VARIABLE_DECIMAL && matches!(kind, Kind::Struct(_)) {
            return Some(Logical::VariableDecimal);
        }
        NAMES.iter().find(|it| it.0 == name && it.1 == *kind).map(|it| it.2)
    }

    /// Its schema, by Kafka Connect's name if there is one. A unit is a millisecond, a microsecond or a nanosecond.
    pub fn schema(self) -> Schema {
        if self == Logical::VariableDecimal {
            let fields = [("scale", Kind::Int32), ("value", Kind::Bytes)];
            let fields = fields.map(|(name, kind)| Field::new(name, Schema::of(kind)));
            return Schema::of(Kind::Struct(fields.into())).named(VARIABLE_DECIMAL).versioned(1);
        }
        let (name, kind, _) = NAMES.into_iter().find(|it| it.2 == self).expect("it has a usual unit");
        Schema::of(kind).named(name).versioned(1)
    }

    fn unit(self) -> Option<i64> {
        match self {
            Logical::Date => Some(DAY),
            Logical::Timestamp => Some(MILLISECOND),
            Logical::Time(unit) | Logical::LocalTimestamp(unit) => Some(unit),
            _ => None,
        }
    }

    /// The date, time or decimal that a stored value stands for. `None` if the calendar does not reach so far.
    pub fn lift(self, stored: &Value) -> Option<Value> {
        let span = || {
            let count = match *stored {
                Value::Int(count) => count.into(),
                Value::Long(count) => i128::from(count),
                _ => return None,
            };
            SignedDuration::try_from_nanos_i128(count * i128::from(self.unit()?))
        };
        Some(match self {
            Logical::Date => Value::Date(EPOCH.checked_add(span()?).ok()?.date()),
            Logical::Time(_) => Value::Time(Time::midnight().checked_add(span()?).ok()?),
            Logical::Timestamp => Value::Timestamp(Timestamp::from_duration(span()?).ok()?),
            Logical::LocalTimestamp(_) => Value::LocalTimestamp(EPOCH.checked_add(span()?).ok()?),
            Logical::VariableDecimal => match (stored.get("scale")?, stored.get("value")?) {
                (Value::Int(scale), Value::Bytes(unscaled)) => {
                    kasen_formats::read_decimal(unscaled, (*scale).into()).ok()?
                }
                _ => return None,
            },
            _ => stored.clone(),
        })
    }

    /// The reverse, for a date or a time. Nothing is cut off.
    pub fn count(self, meant: &Value) -> Result<i64> {
        let span = match (self, meant) {
            (Logical::Date, Value::Date(date)) => Some(date.duration_since(EPOCH.date())),
            (Logical::Time(_), Value::Time(time)) => Some(time.duration_since(Time::midnight())),
            (Logical::Timestamp, Value::Timestamp(time)) => Some(time.as_duration()),
            (Logical::Timestamp | Logical::LocalTimestamp(_), Value::LocalTimestamp(time)) => {
                Some(time.duration_since(EPOCH))
            }
            _ => None,
        };
        let nanos = span.map(|it| it.as_nanos()).zip(self.unit().map(i128::from));
        let count = nanos
            .filter(|(nanos, unit)| nanos % unit == 0)
            .and_then(|(nanos, unit)| (nanos / unit).try_into().ok());
        count.ok_or_else(|| {
            Error::record(format_args!(
                "{} is finer than its type, or beyond it",
                meant.spelling().unwrap_or_default()
            ))
        })
    }
}

/// The stored form of a [`Logical::VariableDecimal`].
pub fn variable_decimal(decimal: &BigDecimal) -> Value {
    let (unscaled, scale) = decimal.as_bigint_and_scale();
    let (scale, value) = (Value::Int(scale as i32), Value::Bytes(unscaled.to_signed_bytes_be()));
    Value::Struct(vec![("scale".into(), scale), ("value".into(), value)])
}

/// What a field says as a time: a date's beginning, a local time in UTC, ISO 8601, or milliseconds since 1970.
pub fn instant_of(meant: &Value) -> Result<Timestamp> {
    let in_utc = |time: DateTime| Timestamp::from_duration(time.duration_since(EPOCH)).ok();
    let instant = match meant {
        Value::Timestamp(instant) => Some(*instant),
        Value::LocalTimestamp(time) => in_utc(*time),
        Value::Date(date) => in_utc((*date).into()),
        Value::Time(time) => in_utc(EPOCH.date().to_datetime(*time)),
        Value::Long(millis) => Timestamp::from_millisecond(*millis).ok(),
        _ => meant.as_str().and_then(|text| text.parse().ok()),
    };
    instant.ok_or_else(|| Error::record("it is no time"))
}

impl Schema {
    /// That of decimals with so many digits after the point, and perhaps in all.
    pub fn decimal(precision: Option<u32>, scale: i64) -> Schema {
        let schema = Logical::Decimal.schema().parameter("scale", scale);
        precision.iter().fold(schema, |schema, it| schema.parameter(PRECISION, it))
    }

    /// Of a decimal.
    pub fn scale(&self) -> i64 {
        self.parameters.get("scale").and_then(|it| it.parse::<i16>().ok()).unwrap_or(0).into()
    }

    /// Of a decimal, if it is stated.
    pub fn precision(&self) -> Option<u32> {
        self.parameters.get(PRECISION)?.parse().ok()
    }

    /// Lifts the values, at any depth, of the schemas that are `chosen`.
    pub(crate) fn meaning(&self, stored: &Value, chosen: fn(&Schema) -> bool) -> Result<Value> {
        Ok(match (stored, &self.kind) {
            (Value::Null, _) => Value::Null,
            _ if let Some(logical) = self.logical().filter(|_| chosen(self)) => logical
                .lift(stored)
                .ok_or_else(|| Error::record("it lies beyond the calendar or the clock"))?,
            (Value::Array(items), Kind::Array(item)) => {
                Value::Array(items.iter().map(|it| item.meaning(it, chosen)).collect::<Result<_>>()?)
            }
            (Value::Struct(members) | Value::Map(members), _) => {
                let mut meant = Vec::with_capacity(members.len());
                for (name, value) in members {
                    let lifted =
                        self.member(name).map_or_else(|| Ok(value.clone()), |it| it.meaning(value, chosen));
                    meant.push((name.clone(), lifted.map_err(|it| it.within(format_args!("field {name}")))?));
                }
                if let Kind::Map(_) = self.kind { Value::Map(meant) } else { Value::Struct(meant) }
            }
            _ => stored.clone(),
        })
    }
}
