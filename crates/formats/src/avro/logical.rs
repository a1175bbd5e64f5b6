//! Logical types. One that is unknown or misdeclared counts as its underlying type, and so does a value that
//! is beyond the calendar.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::{BigInt, Sign};
use jiff::civil::{Date, DateTime, Time, date};
use jiff::{SignedDuration, Timestamp};

use super::Kind;
use crate::error::fail;
use crate::{MAX_DIGITS, Result, Value};

const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);
const NANOS_PER_DAY: i128 = 86_400_000_000_000;

/// Those for time hold their unit in nanoseconds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Logical {
    Decimal { precision: u64, scale: i64 },
    Date,
    Time(i128),
    Timestamp(i128),
    LocalTimestamp(i128),
}

impl Logical {
    pub fn of(kind: &Kind, definition: &Value) -> Option<Logical> {
        let name = definition.get("logicalType")?.as_str()?;
        let (name, unit) = match name.rsplit_once('-') {
            Some((name, "millis")) => (name, 1_000_000),
            Some((name, "micros")) => (name, 1000),
            Some((name, "nanos")) => (name, 1),
            _ => (name, 0),
        };
        Some(match (name, kind, unit) {
            ("decimal", Kind::Bytes | Kind::Fixed(_), 0) => {
                let precision: u64 = definition.get("precision")?.to_integer().ok()?;
                let scale: u64 = definition.get("scale").map_or(Ok(0), Value::to_integer).ok()?;
                let is_sound = (scale.max(1)..=MAX_DIGITS as u64).contains(&precision);
                is_sound.then_some(Logical::Decimal { precision, scale: scale as i64 })?
            }
            ("date", Kind::Int, 0) => Logical::Date,
            ("time", Kind::Int, 1_000_000) | ("time", Kind::Long, 1000) => Logical::Time(unit),
            ("timestamp", Kind::Long, 1..) => Logical::Timestamp(unit),
            ("local-timestamp", Kind::Long, 1..) => Logical::LocalTimestamp(unit),
            _ => return None,
        })
    }

    pub fn read_count(self, count: i64) -> Option<Value> {
        let span = |unit: i128| SignedDuration::try_from_nanos_i128(i128::from(count) * unit);
        match self {
            Logical::Date => EPOCH.checked_add(span(NANOS_PER_DAY)?).ok().map(|it| Value::Date(it.date())),
            Logical::Time(unit) => Time::midnight().checked_add(span(unit)?).ok().map(Value::Time),
            Logical::Timestamp(unit) => Timestamp::from_duration(span(unit)?).ok().map(Value::Timestamp),
            Logical::LocalTimestamp(unit) => EPOCH.checked_add(span(unit)?).ok().map(Value::LocalTimestamp),
            Logical::Decimal { .. } => None,
        }
    }

    pub fn write_count(self, value: &Value) -> Result<Value> {
        let midnight = |date: Date| date.to_datetime(Time::midnight());
        let (span, unit) = match self {
            _ if matches!(value, Value::Int(_) | Value::Long(_)) => return Ok(value.clone()),
            Logical::Date => (midnight(value.to_date()?).duration_since(EPOCH), NANOS_PER_DAY),
            Logical::Time(unit) => (value.to_time()?.duration_since(Time::midnight()), unit),
            Logical::Timestamp(unit) => (value.to_timestamp()?.as_duration(), unit),
            Logical::LocalTimestamp(unit) => (value.to_local_timestamp()?.duration_since(EPOCH), unit),
            Logical::Decimal { .. } => unreachable!("a decimal is no count"),
        };
        match i64::try_from(span.as_nanos() / unit) {
            Ok(count) if span.as_nanos() % unit == 0 => Ok(Value::Long(count)),
            _ => Err(value.is_not("within the precision and range of the schema's type")),
        }
    }
}

/// From two's complement, with the highest byte first.
pub fn read_decimal(unscaled: &[u8], scale: i64) -> Result<Value> {
    if unscaled.len() > MAX_DIGITS / 2 || scale.unsigned_abs() > MAX_DIGITS as u64 {
        fail!("the decimal has more than {MAX_DIGITS} digits");
    }
    Ok(Value::Decimal(BigDecimal::new(BigInt::from_signed_bytes_be(unscaled), scale)))
}

/// At least `size` bytes of two's complement.
pub(super) fn write_decimal(value: &Value, precision: u64, scale: i64, size: usize) -> Result<Vec<u8>> {
    let exact = value.to_decimal()?;
    let scaled = exact.with_scale(scale);
    if scaled != exact || scaled.digits() > precision {
        return Err(value.is_not(&format!("a decimal of {precision} digits with {scale} after the point")));
    }
    let (unscaled, _) = scaled.into_bigint_and_scale();
    let bytes = unscaled.to_signed_bytes_be();
    let padding = if unscaled.sign() == Sign::Minus { 0xff } else { 0 };
    Ok([vec![padding; size.saturating_sub(bytes.len())], bytes].concat())
}
