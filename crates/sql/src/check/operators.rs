//! The types that operators take and give.

use super::coerce::wider;
use crate::expr::{Arithmetic, Comparison, Expr, Op};
use crate::{Digits, Reason, Result, Type, clock, refuse};

/// A quotient has at least this many digits after the point.
const QUOTIENT_SCALE: u32 = 6;

pub fn arithmetic(operator: Arithmetic, left: Expr, right: Expr) -> Result<Expr> {
    let (a, b) = (&left.of, &right.of);
    let of = match wider(a, b) {
        Some(Type::String) if operator == Arithmetic::Add && a == b => Type::String,
        _ if !a.is_number() || !b.is_number() => refuse!(Type, "{a} {operator} {b} cannot be worked out"),
        Some(Type::Decimal(_)) if let Some((a, b)) = a.digits().zip(b.digits()) => {
            // The operands keep their own digits.
            return Ok(Expr::new(
                Op::Arithmetic(operator),
                vec![left, right],
                Type::Decimal(digits(operator, a, b)),
            ));
        }
        wider => wider.expect("any two numbers have one"),
    };
    Ok(Expr::new(Op::Arithmetic(operator), vec![left.cast(&of), right.cast(&of)], of))
}

fn digits(operator: Arithmetic, a: Digits, b: Digits) -> Digits {
    let scale = a.scale.max(b.scale);
    match operator {
        Arithmetic::Add | Arithmetic::Subtract => Digits::of_parts(a.whole().max(b.whole()) + 1, scale),
        Arithmetic::Multiply => Digits::of_parts(a.whole() + b.whole() + 1, a.scale + b.scale),
        Arithmetic::Divide => {
            Digits::of_parts(a.whole() + b.scale, QUOTIENT_SCALE.max(a.scale + b.precision + 1))
        }
        Arithmetic::Remainder => Digits::of_parts(a.whole().min(b.whole()), scale),
    }
}

pub fn index(base: Expr, index: Expr) -> Result<Expr> {
    let (key, of) = match &base.of {
        Type::Array(item) => (&Type::Bigint, item),
        Type::Map(key, value) => (&**key, value),
        other => refuse!(Type, "only an array or a map has elements, and this is {other}"),
    };
    if wider(key, &index.of).as_ref() != Some(key) {
        refuse!(Type, "an element of {} is chosen by {key}, not by {}", base.of, index.of);
    }
    let (index, of) = (index.cast(key), (**of).clone());
    Ok(Expr::new(Op::Index, vec![base, index], of))
}

pub fn ordered(operands: Vec<Expr>) -> Result<Vec<Expr>> {
    comparable(Comparison::AtLeast, operands)
}

/// Brings them to one type.
pub fn comparable(operator: Comparison, operands: Vec<Expr>) -> Result<Vec<Expr>> {
    let takes_null = matches!(operator, Comparison::Distinct | Comparison::Same);
    if !takes_null && operands.iter().any(|it| it.of == Type::Null) {
        refuse!(Type, "nothing compares with NULL; write IS NULL or IS NOT NULL");
    }
    let mut common = operands[0].of.clone();
    for Expr { of, .. } in &operands[1..] {
        let both = match (&common, of) {
            (Type::String, time) | (time, Type::String) if time.is_temporal() => Some(time.clone()),
            (Type::Date, Type::Timestamp) | (Type::Timestamp, Type::Date) => Some(Type::Timestamp),
            _ => wider(&common, of),
        };
        match both {
            Some(both) if !operator.needs_order() || !(both.is_nested() || both == Type::Boolean) => {
                common = both
            }
            _ => refuse!(Type, "{common} cannot be compared with {of} by {operator}"),
        }
    }
    for operand in operands.iter().filter(|it| it.of == Type::String && common.is_temporal()) {
        if let Op::Literal(text) = &operand.op {
            clock::iso::parse(text, &common).map_err(|flaw| Reason::Literal.because(flaw))?;
        }
    }
    Ok(operands.into_iter().map(|operand| operand.cast(&common)).collect())
}
