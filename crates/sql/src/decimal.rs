//! Exact decimals, each of the precision and scale of its type.

use std::borrow::Cow;

use bigdecimal::{BigDecimal, RoundingMode, Zero};

use crate::error::{Outcome, flaw, shortened};
use crate::{Digits, Value, limits};

pub fn parse(text: &str) -> Outcome<BigDecimal> {
    let limit = 2 * limits::DECIMAL_DIGITS;
    // The library would also take underscores.
    let is_plain = text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
    match Some(text).filter(|_| is_plain && text.len() <= limit as usize).map(str::parse::<BigDecimal>) {
        Some(Ok(decimal)) if decimal.fractional_digit_count().unsigned_abs() <= limit.into() => Ok(decimal),
        _ => flaw!("'{}' is not a number of at most {limit} digits", shortened(text)),
    }
}

/// Of an integer or a decimal.
pub fn of(value: &Value) -> Cow<'_, BigDecimal> {
    match value {
        Value::Decimal(decimal) => Cow::Borrowed(decimal),
        other => Cow::Owned(other.integer().into()),
    }
}

/// The least that hold it.
pub fn digits_of(decimal: &BigDecimal) -> Digits {
    let scale = decimal.fractional_digit_count();
    Digits::of_parts((decimal.digits() as i64 - scale).max(0) as u32, scale.max(0) as u32)
}

/// Halves are rounded away from zero.
pub fn rounded(decimal: &BigDecimal, to: Digits) -> Outcome<Value> {
    within(decimal.with_scale_round(to.scale.into(), RoundingMode::HalfUp), to)
}

pub fn exact(decimal: BigDecimal, to: Digits) -> Outcome<Value> {
    if decimal.fractional_digit_count() == i64::from(to.scale) {
        return within(decimal, to);
    }
    let scaled = decimal.with_scale(to.scale.into());
    if scaled != decimal {
        flaw!("{} has more than {} digits after the point", shortened(&decimal.to_plain_string()), to.scale);
    }
    within(scaled, to)
}

fn within(decimal: BigDecimal, Digits { precision, scale }: Digits) -> Outcome<Value> {
    if !decimal.is_zero() && decimal.digits() > precision.into() {
        flaw!("{} is too large for DECIMAL({precision}, {scale})", shortened(&decimal.to_plain_string()));
    }
    Ok(decimal.into())
}

/// The nearest one.
pub fn to_double(decimal: &BigDecimal) -> f64 {
    decimal.to_scientific_notation().parse().expect("it is a number")
}
