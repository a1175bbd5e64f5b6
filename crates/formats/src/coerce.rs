//! Taking a value as the type that a schema asks for, and spelling it as text. Nothing is cut off or guessed.

use std::any::type_name;
use std::borrow::Cow;
use std::str::FromStr;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bigdecimal::{BigDecimal, ToPrimitive};
use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};

use crate::error::{fail, shortened};
use crate::{Error, MAX_DIGITS, Result, Value};

pub(crate) fn parse_decimal(text: &str) -> Option<BigDecimal> {
    // The library would also take underscores.
    let is_plain = text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
    let decimal = BigDecimal::from_str(Some(text).filter(|_| is_plain && text.len() <= MAX_DIGITS)?).ok()?;
    (decimal.fractional_digit_count().unsigned_abs() <= MAX_DIGITS as u64).then_some(decimal)
}

impl Value {
    /// How formats made of text spell it. Null and containers have no spelling.
    pub fn spelling(&self) -> Option<Cow<'_, str>> {
        Some(Cow::Owned(match self {
            Value::Null | Value::Array(_) | Value::Map(_) | Value::Struct(_) => return None,
            Value::String(text) | Value::Text(text) => return Some(Cow::Borrowed(text)),
            Value::Boolean(value) => value.to_string(),
            Value::Int(value) => value.to_string(),
            Value::Long(value) => value.to_string(),
            Value::Float(value) => format!("{value:?}").replace("inf", "Infinity"),
            Value::Double(value) => format!("{value:?}").replace("inf", "Infinity"),
            Value::Decimal(value) => match value.as_bigint_and_scale() {
                (digits, scale @ ..0) => format!("{digits}e{}", -scale),
                _ => value.to_plain_string(),
            },
            Value::Bytes(bytes) => BASE64_STANDARD.encode(bytes),
            Value::Date(value) => value.to_string(),
            Value::Time(value) => value.to_string(),
            Value::Timestamp(value) => value.to_string(),
            Value::LocalTimestamp(value) => value.to_string(),
        }))
    }

    pub(crate) fn is_not(&self, wanted: &str) -> Error {
        let found = match self {
            Value::Null => "null".to_owned(),
            Value::Array(_) => "an array".to_owned(),
            Value::Map(_) | Value::Struct(_) => "an object".to_owned(),
            Value::String(text) | Value::Text(text) => format!("{:?}", shortened(text)),
            scalar => shortened(&scalar.spelling().unwrap_or_default()),
        };
        Error::new(format_args!("{found} is not {wanted}"))
    }

    fn parsed<T>(&self, wanted: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T> {
        self.as_str().and_then(|text| parse(text.trim())).ok_or_else(|| self.is_not(wanted))
    }

    pub(crate) fn to_boolean(&self) -> Result<bool> {
        match self {
            Value::Boolean(value) => Ok(*value),
            _ => self.parsed("true or false", |text| text.to_ascii_lowercase().parse().ok()),
        }
    }

    pub(crate) fn to_integer<T: TryFrom<i128>>(&self) -> Result<T> {
        let whole = match self {
            Value::Int(value) => Some(i128::from(*value)),
            Value::Long(value) => Some(i128::from(*value)),
            _ => self.to_decimal().ok().filter(BigDecimal::is_integer).and_then(|it| it.to_i128()),
        };
        let fitting = whole.and_then(|whole| T::try_from(whole).ok());
        fitting.ok_or_else(|| self.is_not(&format!("a whole number in the range of {}", type_name::<T>())))
    }

    pub(crate) fn to_decimal(&self) -> Result<BigDecimal> {
        match self {
            Value::Decimal(value) => Some(value.clone()),
            Value::Bytes(_) => None,
            _ => self.spelling().and_then(|text| parse_decimal(text.trim())),
        }
        .ok_or_else(|| self.is_not("a number such as 1234.5"))
    }

    pub(crate) fn to_double(&self) -> Result<f64> {
        match self {
            Value::Double(value) => Ok(*value),
            Value::Float(value) => Ok((*value).into()),
            _ => self.to_nearest(f64::is_finite),
        }
    }

    pub(crate) fn to_float(&self) -> Result<f32> {
        match self {
            Value::Float(value) => Ok(*value),
            _ => self.to_nearest(f32::is_finite),
        }
    }

    fn to_nearest<T: FromStr + Copy>(&self, is_finite: fn(T) -> bool) -> Result<T> {
        let text = self.spelling().filter(|_| !matches!(self, Value::Bytes(_))).unwrap_or_default();
        let is_special = ["NaN", "Infinity", "-Infinity"].contains(&text.trim());
        let number = text.trim().parse().ok().filter(|number| is_special || is_finite(*number));
        number.ok_or_else(|| {
            self.is_not(&format!("a number such as 1234.5 in the range of {}", type_name::<T>()))
        })
    }

    pub(crate) fn to_str(&self) -> Result<&str> {
        self.as_str().ok_or_else(|| self.is_not("a string"))
    }

    pub(crate) fn to_bytes(&self) -> Result<Cow<'_, [u8]>> {
        match self {
            Value::Bytes(bytes) => Ok(bytes.into()),
            _ => self.parsed("bytes in base64", |text| BASE64_STANDARD.decode(text).ok().map(Cow::Owned)),
        }
    }

    // The parsers below would drop a part that their type has no room for, such as a time zone.

    pub(crate) fn to_date(&self) -> Result<Date> {
        match self {
            Value::Date(value) => Ok(*value),
            _ => self.parsed("a date such as 2024-01-31", |text| {
                text.parse().ok().filter(|date: &Date| date.to_string() == text)
            }),
        }
    }

    pub(crate) fn to_time(&self) -> Result<Time> {
        match self {
            Value::Time(value) => Ok(*value),
            _ => self.parsed("a time such as 09:30:00", |text| text.parse().ok().filter(|_| is_clock(text))),
        }
    }

    pub(crate) fn to_timestamp(&self) -> Result<Timestamp> {
        match self {
            Value::Timestamp(value) => Ok(*value),
            _ => self.parsed("a time with its zone, such as 2024-01-31T09:30:00Z", |text| text.parse().ok()),
        }
    }

    pub(crate) fn to_local_timestamp(&self) -> Result<DateTime> {
        match self {
            Value::LocalTimestamp(value) => Ok(*value),
            _ => self.parsed("a time without a zone, such as 2024-01-31T09:30:00", |text| {
                text.parse().ok().filter(|_| text.split_once(['T', ' ']).is_some_and(|(_, it)| is_clock(it)))
            }),
        }
    }

    /// XML has no arrays: it repeats an element, which may occur once or be wrapped in another.
    pub(crate) fn items(&self) -> Result<&[Value]> {
        match self {
            Value::Array(items) => Ok(items),
            _ if self.is_blank() => Ok(&[]),
            Value::Struct(members) if let [(_, only @ (Value::Array(_) | Value::Text(_)))] = &members[..] => {
                only.items()
            }
            Value::Text(_) | Value::Struct(_) => Ok(std::slice::from_ref(self)),
            _ => Err(self.is_not("an array")),
        }
    }

    pub(crate) fn members(&self) -> Result<&[(Arc<str>, Value)]> {
        match self {
            Value::Struct(members) | Value::Map(members) => Ok(members),
            _ if self.is_blank() => Ok(&[]),
            _ => Err(self.is_not("an object")),
        }
    }

    /// The member for each of `count` fields. One that belongs to none would be lost, and is refused.
    pub(crate) fn by_field(
        &self,
        count: usize,
        is_named: impl Fn(usize, &str) -> bool,
    ) -> Result<Vec<Option<&Value>>> {
        let mut slots = vec![None; count];
        for (place, (name, value)) in self.members()?.iter().enumerate() {
            // They are mostly in the schema's order.
            let mut candidates = (place..count).chain(0..place.min(count));
            let Some(index) = candidates.find(|&index| is_named(index, name)) else {
                return Err(Error::new("the schema has no such field").within(name));
            };
            if slots[index].replace(value).is_some() {
                fail!("the field {:?} is given twice", shortened(name));
            }
        }
        Ok(slots)
    }
}

fn is_clock(text: &str) -> bool {
    text.contains(':') && text.bytes().all(|byte| byte.is_ascii_digit() || b":.".contains(&byte))
}
