//! Which types become which: by themselves, as literals, and by a cast.

use crate::error::shortened;
use crate::expr::{Expr, Op};
use crate::syntax::ast::Node;
use crate::{Digits, Field, Reason, Result, Type, clock, decimal, refuse};

/// A whole number is the smallest integer that holds it. With a point it is a decimal, and with an exponent a double.
pub fn number(text: &str) -> Result<Expr> {
    let shown = shortened(text);
    if text.contains(['e', 'E']) {
        return match text.parse::<f64>() {
            Ok(number) if number.is_finite() => Ok(Expr::literal(crate::spell::double(number), Type::Double)),
            _ => refuse!(Literal, "{shown} is beyond the range of a DOUBLE"),
        };
    } else if text.contains('.') {
        let number = decimal::parse(text).map_err(|flaw| Reason::Literal.because(flaw))?;
        return Ok(Expr::literal(number.to_plain_string(), Type::Decimal(decimal::digits_of(&number))));
    }
    match text.parse::<i64>() {
        Ok(whole) => {
            Ok(Expr::literal(whole, if i32::try_from(whole).is_ok() { Type::Int } else { Type::Bigint }))
        }
        Err(_) => refuse!(
            Literal,
            "{shown} is beyond the range of a BIGINT; with a point after it, it is a DECIMAL"
        ),
    }
}

pub fn timestamp_as_bigint(text: &str) -> Result<Expr> {
    let millis = clock::iso::parse(text, &Type::Timestamp).map_err(|flaw| Reason::Literal.because(flaw))?;
    Ok(Expr::literal(millis, Type::Bigint))
}

/// The narrowest type that holds the values of both.
pub fn wider(a: &Type, b: &Type) -> Option<Type> {
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Type::Null, other) | (other, Type::Null) => other.clone(),
        (Type::Int, Type::Bigint) | (Type::Bigint, Type::Int) => Type::Bigint,
        (Type::Double, other) | (other, Type::Double) if other.is_number() => Type::Double,
        (Type::Array(a), Type::Array(b)) => Type::array(wider(a, b)?),
        (Type::Map(a_key, a), Type::Map(b_key, b)) => Type::map(wider(a_key, b_key)?, wider(a, b)?),
        (Type::Struct(a), Type::Struct(b)) => merged(a, b, |known, index| wider(known, &b[index].of))?,
        _ => {
            let (a, b) = (a.digits()?, b.digits()?);
            Type::Decimal(Digits::of_parts(a.whole().max(b.whole()), a.scale.max(b.scale)))
        }
    })
}

/// The fields of both. `join` gets the type so far, and the index of the field of that name in `more`.
fn merged(known: &[Field], more: &[Field], join: impl Fn(&Type, usize) -> Option<Type>) -> Option<Type> {
    let mut fields = known.to_vec();
    for (index, field) in more.iter().enumerate() {
        match fields.iter_mut().find(|it| it.name == field.name) {
            Some(same) => same.of = join(&same.of, index)?,
            None => fields.push(field.clone()),
        }
    }
    Some(Type::Struct(fields))
}

/// What a literal means where the expressions before it are of `known`.
fn reread(text: &str, own: &Type, known: &Type) -> Option<Expr> {
    let starts = |word: &str| !text.is_empty() && word.starts_with(&text.to_ascii_lowercase());
    match (own, known) {
        (_, Type::String) => Some(Expr::literal(text, Type::String)),
        (Type::String, Type::Boolean) if starts("true") || starts("yes") => {
            Some(Expr::literal(true, Type::Boolean))
        }
        (Type::String, Type::Boolean) if starts("false") || starts("no") => {
            Some(Expr::literal(false, Type::Boolean))
        }
        (Type::String, _) if known.is_temporal() => {
            clock::iso::parse(text, known).ok().map(|_| Expr::literal(text, known.clone()))
        }
        (Type::String, _) if known.is_number() => {
            let exact = decimal::parse(text.trim()).ok()?.to_plain_string();
            number(&exact).or_else(|_| number(&format!("{exact}."))).ok()
        }
        _ => None,
    }
}

/// Like `wider`, but literals adapt, within constructors too.
fn admit(known: &Type, expr: &Expr) -> Option<Type> {
    let all = |known: &Type, items: &mut dyn Iterator<Item = &Expr>| {
        Iterator::try_fold(&mut { items }, known.clone(), |known, item| admit(&known, item))
    };
    match (&expr.op, &expr.of, known) {
        (Op::Literal(text), own, _) if let Some(adapted) = reread(text, own, known) => {
            wider(known, &adapted.of)
        }
        (Op::List, Type::Array(_), Type::Array(item)) => all(item, &mut expr.args.iter()).map(Type::array),
        (Op::List, Type::Struct(own), Type::Struct(fields)) => {
            merged(fields, own, |known, index| admit(known, &expr.args[index]))
        }
        (Op::Map, _, Type::Map(key, value)) => {
            let key = all(key, &mut expr.args.iter().step_by(2))?;
            Some(Type::map(key, all(value, &mut expr.args.iter().skip(1).step_by(2))?))
        }
        _ => wider(known, &expr.of),
    }
}

/// For an expression that `to` admits.
fn adapt(expr: Expr, to: &Type) -> Expr {
    match (&expr.op, &expr.of, to) {
        _ if expr.of == *to => expr,
        (Op::Literal(text), own, _) if let Some(adapted) = reread(text, own, to) => adapted.cast(to),
        (Op::List, Type::Array(_), Type::Array(item)) => {
            Expr::new(Op::List, expr.args.into_iter().map(|it| adapt(it, item)).collect(), to.clone())
        }
        (Op::List, Type::Struct(own), Type::Struct(fields)) => {
            let value = |field: &Field| match own.iter().position(|it| it.name == field.name) {
                Some(index) => adapt(expr.args[index].clone(), &field.of),
                None => Expr::leaf(Op::Null, field.of.clone()),
            };
            Expr::new(Op::List, fields.iter().map(value).collect(), to.clone())
        }
        (Op::Map, _, Type::Map(key, value)) => {
            let parts = expr.args.into_iter().zip([key, value].into_iter().cycle());
            Expr::new(Op::Map, parts.map(|(it, to)| adapt(it, to)).collect(), to.clone())
        }
        _ => expr.cast(to),
    }
}

/// The first that is not NULL decides what kind of type that is.
pub fn to_common_type(exprs: Vec<Expr>, nodes: &[Node]) -> Result<(Vec<Expr>, Type)> {
    let mut common = Type::Null;
    for (expr, node) in exprs.iter().zip(nodes) {
        let Some(wider) = admit(&common, expr) else {
            refuse!(Type at node.at, "this {} does not go with the {common} before it", expr.of);
        };
        common = wider;
    }
    Ok((exprs.into_iter().map(|expr| adapt(expr, &common)).collect(), common))
}

fn can_cast(from: &Type, to: &Type) -> bool {
    match (from, to) {
        _ if from == to || (from.is_number() && to.is_number()) => true,
        (Type::Null, _) | (Type::Timestamp, Type::Date | Type::Time) | (Type::Date, Type::Timestamp) => true,
        (Type::Bytes, _) | (_, Type::Bytes) => false,
        (_, Type::String) => true,
        (Type::String, _) => !to.is_nested(),
        (Type::Array(from), Type::Array(to)) => can_cast(from, to),
        (Type::Map(from_key, from), Type::Map(to_key, to)) => {
            can_cast(from_key, to_key) && can_cast(from, to)
        }
        (Type::Struct(from), Type::Struct(to)) => to.iter().all(|to| {
            from.iter().find(|from| from.name == to.name).is_none_or(|from| can_cast(&from.of, &to.of))
        }),
        _ => false,
    }
}

/// It stays a cast even where it changes nothing, since a key that is cast is no longer the key.
pub fn explicit(expr: Expr, to: &Type) -> Result<Expr> {
    if !can_cast(&expr.of, to) {
        let hint =
            if expr.of == Type::Bytes || *to == Type::Bytes { "; use FROM_BYTES or TO_BYTES" } else { "" };
        refuse!(Type, "{} cannot be cast to {to}{hint}", expr.of);
    }
    Ok(Expr::new(Op::Cast, vec![expr], to.clone()))
}
