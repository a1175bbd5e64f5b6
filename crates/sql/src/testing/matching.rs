//! Whether a value is the one that a case expects.

use bigdecimal::BigDecimal;
use kasen_formats::json::encode;

use super::{Json, Verdict};
use crate::decimal;

const MARGIN: f64 = 0.000_001;

/// Which numbers may be slightly off.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tolerance {
    None,
    Doubles,
    AllFractions,
}

fn number(json: &Json) -> Option<BigDecimal> {
    decimal::parse(&json.spelling()?).ok()
}

pub fn compare(expected: &Json, actual: &Json, tolerance: Tolerance) -> Verdict {
    let is_near = |actual: f64| {
        let expected = expected.spelling().and_then(|text| text.parse::<f64>().ok());
        expected.is_some_and(|it| {
            (it - actual).abs() < MARGIN || it == actual || (it.is_nan() && actual.is_nan())
        })
    };
    let is_same = match (expected, actual) {
        (Json::Struct(wanted), Json::Struct(found)) if wanted.len() == found.len() => {
            return wanted.iter().try_for_each(|(name, wanted)| {
                let found =
                    actual.get(name).or_else(|| actual.get(&name.to_uppercase())).unwrap_or(&Json::Null);
                compare(wanted, found, tolerance).map_err(|why| format!("{name}: {why}"))
            });
        }
        (Json::Array(wanted), Json::Array(found)) if wanted.len() == found.len() => {
            return wanted
                .iter()
                .zip(found)
                .try_for_each(|(wanted, found)| compare(wanted, found, tolerance));
        }
        (Json::Long(_) | Json::Decimal(_) | Json::Double(_), Json::Long(found)) => {
            number(expected).is_some_and(|it| it.with_scale(0) == *found)
        }
        (Json::Long(wanted), Json::Decimal(found)) if found.fractional_digit_count() <= 0 => {
            *found == *wanted
        }
        (_, Json::Double(found)) if tolerance != Tolerance::None => is_near(*found),
        (_, Json::Decimal(found)) if tolerance == Tolerance::AllFractions => {
            is_near(decimal::to_double(found))
        }
        (_, Json::Decimal(_) | Json::Double(_)) => {
            let digits = |json| number(json).map(BigDecimal::into_bigint_and_scale);
            digits(expected) == digits(actual)
        }
        _ => expected == actual,
    };
    if is_same { Ok(()) } else { Err(format!("{} is expected", encode(expected))) }
}
