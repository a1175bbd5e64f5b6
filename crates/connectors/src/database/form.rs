//! The types of columns: the schema that each gets, and reading its text. The schemas are Debezium's.

use std::str::FromStr;

use jiff::civil::{Date, DateTime, Time};
use kasen_connect::data::{
    BigDecimal, Field, Kind, Logical, MICROSECOND, MILLISECOND, Schema, Value, variable_decimal,
};
use kasen_connect::plugin::{Error, Explain, Result};
use kasen_connect::reject;

use super::arrays;

/// Debezium's numbers for the timestamps `infinity` and `-infinity`.
pub const INFINITIES: [i64; 2] = [9_223_372_036_825_200_000, -9_223_372_036_832_400_000];

/// Those with a number have so many digits after the point.
#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    Boolean,
    Int16,
    Int32,
    Int64,
    Unsigned64,
    Float32,
    Float64,
    /// With its precision and scale, if it has those.
    Decimal(Option<(u32, i64)>),
    Money,
    Text,
    /// Text with a meaning, by the name of its schema.
    Named(&'static str),
    /// With its labels between commas.
    Enum(String),
    /// Spelled in hexadecimal.
    Bytea,
    Bytes,
    /// So many, spelled as zeros and ones.
    Bits(u32),
    Year,
    Date,
    Time(u8),
    ZonedTime,
    Timestamp(u8),
    ZonedTimestamp(u8),
    Interval,
    Point,
    Array(Box<Form>),
    /// With the type's name.
    Unknown(String),
}

pub const JSON: Form = Form::Named("io.debezium.data.Json");

#[derive(Clone, Copy, Default)]
pub struct Modes {
    pub decimals: Decimals,
    /// Kafka Connect's own types, which end at milliseconds.
    pub has_connect_times: bool,
    pub has_micro_times: bool,
    pub has_text_intervals: bool,
    pub has_precise_unsigned: bool,
    /// As the bytes of their text.
    pub takes_unknown: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Decimals {
    #[default]
    Precise,
    Text,
    Double,
}

fn unfit(text: &str) -> Error {
    Error::record(format_args!("{:?} cannot be carried in its type", &text[..text.floor_char_boundary(60)]))
}

fn parsed<T: FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| unfit(text))
}

/// No server writes an exponent, with which a few bytes could stand for any number of digits.
fn decimal(text: &str) -> Result<BigDecimal> {
    if text.contains(['e', 'E']) { Err(unfit(text)) } else { parsed(text) }
}

impl Form {
    fn time_type(&self, modes: &Modes) -> Logical {
        match *self {
            Form::Time(digits) if modes.has_connect_times || (digits <= 3 && !modes.has_micro_times) => {
                Logical::Time(MILLISECOND)
            }
            Form::Time(_) => Logical::Time(MICROSECOND),
            _ if modes.has_connect_times => Logical::Timestamp,
            Form::Timestamp(0..=3) => Logical::LocalTimestamp(MILLISECOND),
            _ => Logical::LocalTimestamp(MICROSECOND),
        }
    }

    /// It fails for a type that cannot be carried.
    pub fn schema(&self, modes: &Modes) -> Result<Schema> {
        let named = |kind, name: &str| Schema::of(kind).named(name).versioned(1);
        Ok(match self {
            Form::Boolean | Form::Bits(1) => Schema::of(Kind::Boolean),
            Form::Int16 => Schema::of(Kind::Int16),
            Form::Int32 => Schema::of(Kind::Int32),
            Form::Unsigned64 if modes.has_precise_unsigned => Schema::decimal(Some(20), 0),
            Form::Int64 | Form::Unsigned64 => Schema::of(Kind::Int64),
            Form::Float32 => Schema::of(Kind::Float32),
            Form::Float64 => Schema::of(Kind::Float64),
            Form::Decimal(_) | Form::Money if modes.decimals == Decimals::Text => Schema::of(Kind::String),
            Form::Decimal(_) | Form::Money if modes.decimals == Decimals::Double => Schema::of(Kind::Float64),
            Form::Decimal(Some((precision, scale))) => Schema::decimal(Some(*precision), *scale),
            Form::Decimal(None) => Logical::VariableDecimal.schema(),
            Form::Money => Schema::decimal(None, 2),
            Form::Text => Schema::of(Kind::String),
            Form::Named(name) => named(Kind::String, name),
            Form::Enum(labels) => named(Kind::String, "io.debezium.data.Enum").parameter("allowed", labels),
            Form::Bytea | Form::Bytes => Schema::of(Kind::Bytes),
            Form::Bits(count) => Logical::Bits.schema().parameter("length", count),
            Form::Year => named(Kind::Int32, "io.debezium.time.Year"),
            Form::Date if modes.has_connect_times => Logical::Date.schema(),
            Form::Date => named(Kind::Int32, "io.debezium.time.Date"),
            Form::Time(_)
                if !modes.has_connect_times && self.time_type(modes) == Logical::Time(MILLISECOND) =>
            {
                named(Kind::Int32, "io.debezium.time.Time")
            }
            Form::Time(_) | Form::Timestamp(_) => self.time_type(modes).schema(),
            Form::ZonedTime => Logical::ZonedTime.schema(),
            Form::ZonedTimestamp(_) => Logical::ZonedTimestamp.schema(),
            Form::Interval if modes.has_text_intervals => Logical::Interval.schema(),
            Form::Interval => Logical::Duration.schema(),
            Form::Point => {
                let [x, y] = ["x", "y"].map(|name| Field::new(name, Schema::of(Kind::Float64)));
                let [wkb, srid] = [("wkb", Kind::Bytes), ("srid", Kind::Int32)]
                    .map(|(name, kind)| Field::new(name, Schema::of(kind).optional(true)));
                named(Kind::Struct(vec![x, y, wkb, srid]), "io.debezium.data.geometry.Point")
            }
            Form::Array(item) => Schema::of(Kind::Array(item.schema(modes)?.optional(true).into())),
            Form::Unknown(_) if modes.takes_unknown => Schema::of(Kind::Bytes),
            Form::Unknown(name) => kasen_connect::fail!("its type {name} cannot be carried"),
        })
    }

    pub fn read(&self, bytes: &[u8], modes: &Modes) -> Result<Value> {
        if let Form::Bytes | Form::Unknown(_) = self {
            return Ok(Value::Bytes(bytes.to_vec()));
        }
        let text = str::from_utf8(bytes).map_err(|_| Error::record("it is not UTF-8"))?;
        let infinity = || ["infinity", "-infinity"].iter().position(|it| *it == text);
        Ok(match self {
            Form::Text | Form::Named(_) | Form::Enum(_) => Value::String(text.to_owned()),
            Form::Boolean | Form::Bits(1) => Value::Boolean(matches!(text, "t" | "1")),
            Form::Int16 | Form::Int32 | Form::Year => Value::Int(parsed(text)?),
            Form::Unsigned64 if modes.has_precise_unsigned => Value::Decimal(parsed::<u64>(text)?.into()),
            Form::Unsigned64 => Value::Long(parsed(text).map_err(|_| {
                Error::record(format_args!(
                    "{text} is beyond int64; set bigint.unsigned.handling.mode=precise"
                ))
            })?),
            Form::Int64 => Value::Long(parsed(text)?),
            Form::Float32 => Value::Float(parsed(text)?),
            Form::Float64 => Value::Double(parsed(text)?),
            Form::Money => {
                return Form::Decimal(Some((19, 2))).read(text.replace(['$', ','], "").as_bytes(), modes);
            }
            Form::Decimal(_) if modes.decimals == Decimals::Text => Value::String(text.to_owned()),
            Form::Decimal(_) if modes.decimals == Decimals::Double => Value::Double(parsed(text)?),
            Form::Decimal(Some((_, scale))) => Value::Decimal(decimal(text)?.with_scale(*scale)),
            // As Debezium has it: without the zeros that end a fraction.
            Form::Decimal(None) if text.contains('.') => {
                variable_decimal(&decimal(text.trim_end_matches('0').trim_end_matches('.'))?)
            }
            Form::Decimal(None) => variable_decimal(&decimal(text)?),
            Form::Bytea => Value::Bytes(hex::decode(text.trim_start_matches("\\x")).of_record()?),
            Form::Bits(count) => bits(text, *count)?,
            Form::Date if let Some(side) = infinity() => Value::Int([i32::MAX, i32::MIN][side]),
            Form::Date => Value::Int(Logical::Date.count(&Value::Date(civil(text)?.date()))? as i32),
            Form::Time(_) => match (clock_micros(text)?, self.time_type(modes)) {
                (micros, Logical::Time(MICROSECOND)) => Value::Long(micros),
                (micros, _) if micros % 1000 == 0 && (0..=86_400_000_000).contains(&micros) => {
                    Value::Int((micros / 1000) as i32)
                }
                _ => reject!("{text} is finer than milliseconds, or no time of day"),
            },
            Form::ZonedTime => zoned_time(text)?,
            Form::Timestamp(_) if let Some(side) = infinity() => Value::Long(INFINITIES[side]),
            Form::Timestamp(_) => {
                Value::Long(self.time_type(modes).count(&Value::LocalTimestamp(civil(text)?))?)
            }
            Form::ZonedTimestamp(_) if infinity().is_some() => Value::String(text.to_owned()),
            // The session's zone is UTC.
            Form::ZonedTimestamp(digits) => {
                Value::String(format!("{:.*}Z", usize::from(*digits), civil(&text.replace("+00", ""))?))
            }
            Form::Interval => interval(text, modes.has_text_intervals)?,
            Form::Point => point(text)?,
            Form::Array(item) => {
                let read =
                    |it: Option<String>| it.map_or(Ok(Value::Null), |text| item.read(text.as_bytes(), modes));
                Value::Array(arrays::split(text)?.into_iter().map(read).collect::<Result<_>>()?)
            }
            Form::Bytes | Form::Unknown(_) => unreachable!("it is no text"),
        })
    }
}

pub fn civil(text: &str) -> Result<DateTime> {
    let Some((year, rest)) = text.strip_suffix(" BC").and_then(|it| it.split_once('-')) else {
        return parsed(text);
    };
    // The year before 1 is 0.
    match 1 - i32::from(parsed::<u16>(year)?) {
        0 => parsed(&format!("0000-{rest}")),
        year => parsed(&format!("{year:07}-{rest}")),
    }
}

/// As a server reads it.
pub fn civil_text(date: Date, time: Option<Time>) -> String {
    let (year, era) = if date.year() < 1 { (1 - date.year(), " BC") } else { (date.year(), "") };
    format!(
        "{year:04}-{:02}-{:02}{}{era}",
        date.month(),
        date.day(),
        time.map(|it| format!(" {it}")).unwrap_or_default()
    )
}

/// MySQL's times may be negative, and longer than a day.
fn clock_micros(text: &str) -> Result<i64> {
    let (sign, rest) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let (whole, fraction) = rest.split_once('.').unwrap_or((rest, ""));
    if fraction.len() > 6 || whole.matches(':').count() > 2 {
        return Err(unfit(text));
    }
    let seconds = whole
        .split(':')
        .try_fold(0, |total, part| Result::Ok(60 * total + i128::from(parsed::<u64>(part)?)))?;
    let micros = seconds * 1_000_000 + i128::from(parsed::<u32>(&format!("{fraction:0<6}"))?);
    (sign * micros).try_into().map_err(|_| unfit(text))
}

/// The same moment of the day, in UTC.
fn zoned_time(text: &str) -> Result<Value> {
    let (clock, offset) = text.split_at(text.find(['+', '-']).unwrap_or(text.len()));
    let padding = ":00".repeat(2usize.saturating_sub(offset.matches(':').count()));
    let offset = clock_micros(&format!("{}{padding}", offset.trim_start_matches('+')))?;
    let micros = clock_micros(clock)?.checked_sub(offset).ok_or_else(|| unfit(text))?;
    Ok(Value::String(format!(
        "{}Z",
        Time::midnight().wrapping_add(jiff::SignedDuration::from_micros(micros))
    )))
}

fn bits(text: &str, count: u32) -> Result<Value> {
    let byte = |bits: &[u8]| bits.iter().fold(0, |byte, bit| byte << 1 | u8::from(*bit == b'1'));
    if text.len() != count as usize {
        reject!("it has {} bits, and a varying length cannot be carried", text.len());
    }
    Ok(Value::Bytes(text.as_bytes().rchunks(8).map(byte).collect()))
}

/// From ISO 8601, in which each part has its own sign.
fn interval(text: &str, as_text: bool) -> Result<Value> {
    let (mut parts, mut is_of_clock) = (["0"; 6], false);
    for piece in text.trim_start_matches('P').split_inclusive(char::is_alphabetic) {
        let (number, unit) = piece.split_at_checked(piece.len() - 1).ok_or_else(|| unfit(text))?;
        is_of_clock |= unit == "T";
        let place = if is_of_clock { "HMS".find(unit).map(|it| it + 3) } else { "YMD".find(unit) };
        place.into_iter().for_each(|place| parts[place] = number);
    }
    let [years, months, days, hours, minutes, seconds] = parts;
    if as_text {
        return Ok(Value::String(format!("P{years}Y{months}M{days}DT{hours}H{minutes}M{seconds}S")));
    } else if (years, months) != ("0", "0") {
        reject!("{text} has months, which are no number of microseconds; set interval.handling.mode=string");
    }
    let count = |text| parsed::<i64>(text).map(i128::from);
    let minutes = (count(days)? * 24 + count(hours)?) * 60 + count(minutes)?;
    Ok(Value::Long((minutes * 60_000_000 + i128::from(clock_micros(seconds)?)).try_into().of_record()?))
}

fn point(text: &str) -> Result<Value> {
    let (x, y) =
        text.trim_matches(['(', ')']).split_once(',').ok_or_else(|| Error::record("it is no point"))?;
    let (x, y): (f64, f64) = (parsed(x)?, parsed(y)?);
    let well_known = [&[1, 1, 0, 0, 0][..], &x.to_le_bytes(), &y.to_le_bytes()].concat();
    let members = [
        ("x", Value::Double(x)),
        ("y", Value::Double(y)),
        ("wkb", Value::Bytes(well_known)),
        ("srid", Value::Null),
    ];
    Ok(Value::Struct(members.map(|(name, value)| (name.into(), value)).into()))
}
