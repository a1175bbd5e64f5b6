//! Casts, between types that the checker has allowed.

use bigdecimal::ToPrimitive;
use bigdecimal::num_bigint::BigInt;

use crate::clock::{DAY, iso};
use crate::error::{Flaw, Outcome, shortened};
use crate::{Field, Type, Value, decimal, spell};

pub fn cast(value: Value, from: &Type, to: &Type) -> Outcome<Value> {
    Ok(match (&value, from, to) {
        (Value::Null, ..) | (_, Type::Int, Type::Bigint) => value,
        _ if from == to => value,
        (_, _, Type::String) => spell::text(&value, from).as_ref().into(),
        (Value::String(text), ..) => parse(text, to)?,
        (Value::Integer(days), Type::Date, _) => (days * DAY).into(),
        (Value::Integer(millis), _, Type::Date) => Value::Integer((millis.div_euclid(DAY) as i32).into()),
        (Value::Integer(millis), _, Type::Time) => millis.rem_euclid(DAY).into(),
        (Value::Integer(integer), _, Type::Int) => (*integer as i32).into(),
        (Value::Integer(integer), _, Type::Double) => (*integer as f64).into(),
        (Value::Double(double), _, Type::Int) => (*double as i32).into(),
        (Value::Double(double), _, Type::Bigint) => (*double as i64).into(),
        (Value::Double(double), ..) => parse(&spell::double(*double), to)?,
        (Value::Decimal(exact), _, Type::Double) => decimal::to_double(exact).into(),
        (Value::Decimal(exact), _, Type::Int | Type::Bigint) => {
            let low_bits = exact.with_scale(0).into_bigint_and_scale().0 & BigInt::from(u64::MAX);
            cast(low_bits.to_u64().expect("it was masked").cast_signed().into(), &Type::Bigint, to)?
        }
        (_, _, Type::Decimal(digits)) => decimal::rounded(&decimal::of(&value), *digits)?,
        (Value::List(items), Type::Array(from), Type::Array(to)) => {
            items.iter().map(|item| cast(item.clone(), from, to)).collect::<Outcome<Value>>()?
        }
        (Value::Map(entries), Type::Map(from_key, from), Type::Map(to_key, to)) => {
            let entry = |(key, it): &(Value, Value)| {
                Ok((cast(key.clone(), from_key, to_key)?, cast(it.clone(), from, to)?))
            };
            Value::map(entries.iter().map(entry).collect::<Outcome<Vec<_>>>()?)
        }
        (_, Type::Struct(from), Type::Struct(to)) => {
            let field = |to: &Field| match from.iter().position(|it| it.name == to.name) {
                Some(index) => cast(value.item(index).clone(), &from[index].of, &to.of),
                None => Ok(Value::Null),
            };
            to.iter().map(field).collect::<Outcome<Value>>()?
        }
        _ => unreachable!("{from} is not cast to {to}"),
    })
}

fn parse(text: &str, to: &Type) -> Outcome<Value> {
    let trimmed = text.trim();
    let parsed = match to {
        Type::Boolean => Some(trimmed.eq_ignore_ascii_case("true").into()),
        Type::Int => trimmed.parse::<i32>().ok().map(Value::from),
        Type::Bigint | Type::Unit => trimmed.parse::<i64>().ok().map(Value::from),
        Type::Double => trimmed.parse::<f64>().ok().map(Value::from),
        Type::Decimal(digits) => Some(decimal::rounded(&decimal::parse(trimmed)?, *digits)?),
        _ => Some(iso::parse(trimmed, to)?.into()),
    };
    parsed.ok_or_else(|| Flaw::new(format_args!("'{}' is not of the type {to}", shortened(text))))
}
