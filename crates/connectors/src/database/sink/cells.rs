//! A field's value as a column takes it. Servers round what is too fine for a column without a word, so that is refused
//! here.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use kasen_connect::data::{BigDecimal, Data, Kind, Logical, Value};
use kasen_connect::plugin::{Error, Result};
use kasen_connect::reject;

use crate::database::Column;
use crate::database::form::{Form, INFINITIES, JSON, civil, civil_text};

/// For a row that is not there to keep its value in. It is never null.
pub fn stand_in(data: Data, column: &Column) -> Result<Value> {
    match data.value {
        Value::String(text) if column.form == JSON => {
            Ok(Value::String(serde_json::Value::from(text).to_string()))
        }
        _ => fitted(data, &column.form),
    }
}

/// It is null, a truth, a number, text, bytes, or for an array's column an array of those.
pub fn fitted(data: Data, form: &Form) -> Result<Value> {
    let (schema, logical) = (data.schema.as_deref(), data.schema.as_ref().and_then(|it| it.logical()));
    let text = |text: &str| Ok(Value::String(text.to_owned()));
    match (logical, &data.value, form) {
        (_, Value::Null, _) => Ok(Value::Null),
        (_, Value::Array(items), Form::Array(of)) => {
            let schema = schema
                .and_then(|it| if let Kind::Array(item) = &it.kind { Some(item.clone()) } else { None });
            items
                .iter()
                .map(|it| fitted(Data { schema: schema.clone(), value: it.clone() }, of))
                .collect::<Result<_>>()
                .map(Value::Array)
        }
        (Some(Logical::Date), Value::Int(i32::MAX), _) => text("infinity"),
        (Some(Logical::Date), Value::Int(i32::MIN), _) => text("-infinity"),
        (Some(Logical::Timestamp | Logical::LocalTimestamp(_)), Value::Long(count), _)
            if INFINITIES.contains(count) =>
        {
            text(if *count > 0 { "infinity" } else { "-infinity" })
        }
        (Some(Logical::Time(unit)), Value::Int(count), _) => {
            clock(i128::from(*count) * i128::from(unit), form)
        }
        (Some(Logical::Time(unit)), Value::Long(count), _) => {
            clock(i128::from(*count) * i128::from(unit), form)
        }
        (Some(Logical::Duration), Value::Long(micros), Form::Interval) => {
            text(&format!("{micros} microseconds"))
        }
        (Some(Logical::Bits), Value::Bytes(bytes), _) => {
            Ok(bits(bytes, schema.and_then(|it| it.parameters.get("length")?.parse().ok()), form))
        }
        (_, Value::Struct(_), Form::Point)
            if let (Some(Value::Double(x)), Some(Value::Double(y))) =
                (data.value.get("x"), data.value.get("y")) =>
        {
            text(&format!("({x:?},{y:?})"))
        }
        (None, Value::Array(_) | Value::Map(_) | Value::Struct(_), _) => data.text().map(Value::String),
        _ => scalar(data.meaning()?, form),
    }
}

fn scalar(value: Value, form: &Form) -> Result<Value> {
    let is_temporal = matches!(form, Form::Date | Form::Timestamp(_) | Form::ZonedTimestamp(_));
    match value {
        Value::Timestamp(time) if is_temporal => moment(TimeZone::UTC.to_datetime(time), form),
        Value::LocalTimestamp(time) if is_temporal => moment(time, form),
        Value::Date(date) if is_temporal => moment(date.into(), form),
        // Not every server takes an offset, and some would drop it.
        Value::String(ref text) | Value::Text(ref text) if is_temporal => {
            match (text.parse::<jiff::Timestamp>(), civil(text)) {
                (Ok(time), _) => moment(TimeZone::UTC.to_datetime(time), form),
                (_, Ok(time)) => moment(time, form),
                _ if text.ends_with("infinity") => Ok(value),
                _ => reject!("it is no time as in ISO 8601"),
            }
        }
        Value::String(ref text) | Value::Text(ref text)
            if let (Form::Time(_), Ok(time)) = (form, text.parse::<jiff::civil::Time>()) =>
        {
            clock(time.duration_since(jiff::civil::Time::midnight()).as_nanos(), form)
        }
        Value::Bytes(bytes) if !matches!(form, Form::Bytea | Form::Bytes) => {
            String::from_utf8(bytes).map(Value::String).map_err(|_| Error::record("it is bytes, and no text"))
        }
        Value::String(text) | Value::Text(text) if *form == Form::Bytea => Ok(Value::Bytes(text.into())),
        Value::Boolean(truth) if matches!(form, Form::Text) || *form == JSON => {
            Ok(Value::String(truth.to_string()))
        }
        Value::Boolean(_) | Value::Bytes(_) => Ok(value),
        _ => number(value, form),
    }
}

/// Whatever is no number is left to the server.
fn number(value: Value, form: &Form) -> Result<Value> {
    let scale = match form {
        Form::Int16 | Form::Int32 | Form::Int64 | Form::Unsigned64 | Form::Year => Some(0),
        Form::Decimal(Some((_, scale))) => Some(*scale),
        Form::Money => Some(2),
        Form::Float32 | Form::Float64 | Form::Decimal(None) => None,
        _ => return Ok(value),
    };
    let exact = match (&value, form) {
        (Value::Int(_) | Value::Long(_), _) if scale.is_some() && !matches!(form, Form::Decimal(_)) => {
            return Ok(value);
        }
        (Value::Float(_), Form::Float32) | (Value::Double(_), Form::Float64) => return Ok(value),
        _ => kasen_formats::Type::Decimal.convert(&value),
    };
    let Ok(Value::Decimal(exact)) = exact else { return Ok(value) };
    let spelled = exact.to_plain_string();
    let stored = match (form, scale) {
        (_, Some(scale)) => Some(exact.with_scale(scale)),
        (Form::Float32, _) => {
            spelled.parse::<f32>().ok().and_then(|it| format!("{it:?}").parse::<BigDecimal>().ok())
        }
        (Form::Float64, _) => {
            spelled.parse::<f64>().ok().and_then(|it| format!("{it:?}").parse::<BigDecimal>().ok())
        }
        _ => Some(exact.clone()),
    };
    match stored.filter(|it| *it == exact) {
        // PostgreSQL would refuse it too, without naming the column.
        Some(stored)
            if let Form::Decimal(Some((precision, _))) = form
                && stored.digits() > u64::from(*precision) =>
        {
            reject!("it has room for only {precision} digits")
        }
        Some(stored) => Ok(Value::String(stored.to_plain_string())),
        None => reject!("it would round {}", &spelled[..spelled.len().min(80)]),
    }
}

fn check_digits(nanos: i128, digits: u8) -> Result<()> {
    if nanos % 10_i128.pow(9 - u32::from(digits.min(9))) != 0 {
        reject!("it has {digits} digits after the seconds, and would round the time");
    }
    Ok(())
}

/// The session's zone is UTC.
fn moment(time: DateTime, form: &Form) -> Result<Value> {
    match form {
        Form::Timestamp(digits) | Form::ZonedTimestamp(digits) => {
            check_digits(time.subsec_nanosecond().into(), *digits)?
        }
        _ if time.time() == jiff::civil::Time::midnight() => {
            return Ok(Value::String(civil_text(time.date(), None)));
        }
        _ => reject!("it is a date, and would drop the time"),
    }
    Ok(Value::String(civil_text(time.date(), Some(time.time()))))
}

fn clock(nanos: i128, form: &Form) -> Result<Value> {
    check_digits(nanos, if let Form::Time(digits) = form { *digits } else { 6 })?;
    let (sign, seconds, micros) =
        (if nanos < 0 { "-" } else { "" }, nanos.abs() / 1_000_000_000, nanos.abs() % 1_000_000_000 / 1000);
    Ok(Value::String(format!(
        "{sign}{:02}:{:02}:{:02}.{micros:06}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    )))
}

fn bits(bytes: &[u8], count: Option<u16>, form: &Form) -> Value {
    if matches!(form, Form::Bytea | Form::Bytes) {
        return Value::Bytes(bytes.iter().rev().copied().collect());
    }
    let bit = |place: usize| {
        if bytes.get(place / 8).is_some_and(|it| it >> (place % 8) & 1 == 1) { '1' } else { '0' }
    };
    Value::String((0..count.map_or(8 * bytes.len(), usize::from)).rev().map(bit).collect())
}
