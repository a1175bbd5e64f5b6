//! Arithmetic. Integers wrap around, as Java's do.

use bigdecimal::{BigDecimal, Zero};

use super::{Code, code};
use crate::error::{Outcome, flaw};
use crate::expr::Arithmetic;
use crate::functions::check_bytes;
use crate::{Digits, Type, Value, decimal};

pub fn negate(value: Value, of: &Type) -> Value {
    match value {
        Value::Integer(integer) => narrowed(integer.wrapping_neg(), *of == Type::Int),
        Value::Double(double) => (-double).into(),
        other => (-decimal::of(&other).into_owned()).into(),
    }
}

fn narrowed(integer: i64, is_int: bool) -> Value {
    if is_int { (integer as i32).into() } else { integer.into() }
}

pub fn compile(operator: Arithmetic, of: Type, [left, right]: [Code; 2]) -> Code {
    code(move |frame| match (left(frame)?, right(frame)?, &of) {
        // As in Java, null is added as that word.
        (a, b, Type::String) => {
            let [a, b] = [&a, &b].map(|it| if it.is_null() { "null" } else { it.text() });
            check_bytes(a.len() + b.len())?;
            frame.made([a, b].concat().into())
        }
        // As in ksqlDB, where it makes the whole call NULL.
        (Value::Null, ..) | (_, Value::Null, _) if !frame.parameters.is_empty() => {
            flaw!("the lambda calculates with NULL")
        }
        (Value::Null, ..) | (_, Value::Null, _) => Ok(Value::Null),
        (a, b, Type::Decimal(digits)) => decimals(operator, &decimal::of(&a), &decimal::of(&b), *digits),
        (Value::Double(a), Value::Double(b), _) => Ok(doubles(operator, a, b).into()),
        (a, b, _) => Ok(narrowed(integers(operator, a.integer(), b.integer())?, matches!(of, Type::Int))),
    })
}

fn integers(operator: Arithmetic, a: i64, b: i64) -> Outcome<i64> {
    Ok(match operator {
        Arithmetic::Add => a.wrapping_add(b),
        Arithmetic::Subtract => a.wrapping_sub(b),
        Arithmetic::Multiply => a.wrapping_mul(b),
        _ if b == 0 => flaw!("division by zero"),
        Arithmetic::Divide => a.wrapping_div(b),
        Arithmetic::Remainder => a.wrapping_rem(b),
    })
}

fn doubles(operator: Arithmetic, a: f64, b: f64) -> f64 {
    match operator {
        Arithmetic::Add => a + b,
        Arithmetic::Subtract => a - b,
        Arithmetic::Multiply => a * b,
        Arithmetic::Divide => a / b,
        Arithmetic::Remainder => a % b,
    }
}

fn decimals(operator: Arithmetic, a: &BigDecimal, b: &BigDecimal, digits: Digits) -> Outcome<Value> {
    let exact = match operator {
        Arithmetic::Add => a + b,
        Arithmetic::Subtract => a - b,
        Arithmetic::Multiply => a * b,
        _ if b.is_zero() => flaw!("division by zero"),
        Arithmetic::Remainder => a % b,
        Arithmetic::Divide => {
            // One digit more than is kept decides the rounding, whatever the precision.
            let ((divisor, divisor_scale), scale) = (b.as_bigint_and_scale(), i64::from(digits.scale) + 1);
            let dividend = a.with_scale(scale + divisor_scale).into_bigint_and_scale().0;
            return decimal::rounded(&BigDecimal::new(dividend / &*divisor, scale), digits);
        }
    };
    decimal::exact(exact, digits)
}
