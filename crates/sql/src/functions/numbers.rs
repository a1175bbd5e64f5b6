//! Functions of numbers.

use bigdecimal::{BigDecimal, RoundingMode, Signed, Zero};

use super::Pattern::*;
use super::{Apply, Call, Function, array, function};
use crate::check::coerce::wider;
use crate::error::{Outcome, flaw};
use crate::eval::cast;
use crate::expr::Expr;
use crate::{Digits, Type, Value, decimal, limits, spell};

const EARTH_RADIUS_KM: f64 = 6371.0;
const EARTH_RADIUS_MILES: f64 = 3959.0;

type OfDouble = (&'static str, &'static str, fn(f64) -> f64);

const OF_DOUBLES: [OfDouble; 16] = [
    ("ACOS", "The arc cosine, in radians.", f64::acos),
    ("ASIN", "The arc sine, in radians.", f64::asin),
    ("ATAN", "The arc tangent, in radians.", f64::atan),
    ("CBRT", "The cube root.", f64::cbrt),
    ("COS", "The cosine of an angle in radians.", f64::cos),
    ("COSH", "The hyperbolic cosine.", f64::cosh),
    ("COT", "The cotangent of an angle in radians.", |angle| 1.0 / angle.tan()),
    ("DEGREES", "Radians as degrees.", f64::to_degrees),
    ("EXP", "e to that power.", f64::exp),
    ("LN", "The natural logarithm.", f64::ln),
    ("RADIANS", "Degrees as radians.", f64::to_radians),
    ("SIN", "The sine of an angle in radians.", f64::sin),
    ("SINH", "The hyperbolic sine.", f64::sinh),
    ("SQRT", "The square root.", f64::sqrt),
    ("TAN", "The tangent of an angle in radians.", f64::tan),
    ("TANH", "The hyperbolic tangent.", f64::tanh),
];

pub fn all() -> Vec<Function> {
    let of_double = |(name, about, apply): OfDouble| {
        function(name, about)
            .prepared(&[Double], Double, move |_| Box::new(move |a| Ok(apply(a[0].double()).into())))
    };
    let rounding = |name, about, way| {
        let whole = Derived("N without a fraction", whole_type);
        let function = function(name, about).prepared(&[N], whole, move |call| round(call, way));
        function.prepared(&[N, Int], N, move |call| round(call, way))
    };
    let mut all = Vec::from(OF_DOUBLES.map(of_double));
    all.extend([
        function("ABS", "The number without its sign.").prepared(&[N], N, abs),
        function("ATAN2", "The angle of the point (y, x), in radians.").plain(
            &[Double, Double],
            Double,
            |a| Ok(a[0].double().atan2(a[1].double()).into()),
        ),
        function("CEIL", "The nearest whole number that is not less.")
            .prepared(&[N], N, |call| round(call, Way::Up)),
        function("FLOOR", "The nearest whole number that is not greater.")
            .prepared(&[N], N, |call| round(call, Way::Down)),
        function(
            "GENERATE_SERIES",
            "The numbers from the first to the second, in steps of 1, -1 or the third.",
        )
        .plain(&[Int, Int, Optional(&Int)], Array(&Int), series)
        .plain(&[Bigint, Bigint, Optional(&Int)], Array(&Bigint), series),
        function(
            "GEO_DISTANCE",
            "The distance between two points of latitude and longitude, in `'KM'` or `'MILES'`.",
        )
        .plain(&[Double, Double, Double, Double, Optional(&Text)], Double, distance)
        .taking_nulls(),
        extreme("GREATEST", "The greatest of those that are not NULL.", true),
        extreme("LEAST", "The least of those that are not NULL.", false),
        function("LOG", "The natural logarithm; or, to the base of the first, that of the second.")
            .plain(&[Double], Double, |a| Ok(a[0].double().ln().into()))
            .plain(&[Double, Double], Double, |a| Ok(logarithm(a[0].double(), a[1].double()).into())),
        function("PI", "The number π.").plain(&[], Double, |_| Ok(std::f64::consts::PI.into())),
        function("POWER", "The first to the power of the second.")
            .plain(&[Double, Double], Double, |a| Ok(a[0].double().powf(a[1].double()).into())),
        function("RANDOM", "A number from 0 up to 1.")
            .plain(&[], Double, |_| Ok(rand::random::<f64>().into()))
            .volatile(),
        rounding(
            "ROUND",
            "Rounded to so many places after the point, or none. Halves go up, so -1.5 becomes -1.",
            Way::Nearest,
        ),
        function("SIGN", "-1, 0 or 1.").plain(&[Double], Int, |a| {
            Ok((i32::from(a[0].double() > 0.0) - i32::from(a[0].double() < 0.0)).into())
        }),
        rounding("TRUNC", "Cut off after so many places after the point, or none.", Way::TowardsZero),
    ]);
    all
}

fn logarithm(base: f64, number: f64) -> f64 {
    if base <= 0.0 || base == 1.0 { f64::NAN } else { number.ln() / base.ln() }
}

fn abs(call: &Call<'_>) -> Apply {
    let is_int = call.expr.of == Type::Int;
    Box::new(move |a| {
        Ok(match &a[0] {
            Value::Integer(integer) if is_int => (*integer as i32).wrapping_abs().into(),
            Value::Integer(integer) => integer.wrapping_abs().into(),
            Value::Double(double) => double.abs().into(),
            other => decimal::of(other).abs().into(),
        })
    })
}

/// A double becomes a BIGINT.
fn whole_type(args: &[Expr]) -> Type {
    match &args[0].of {
        Type::Double => Type::Bigint,
        Type::Decimal(digits) => Type::Decimal(Digits::of_parts(digits.whole(), 0)),
        integer => integer.clone(),
    }
}

#[derive(Clone, Copy)]
enum Way {
    Up,
    Down,
    Nearest,
    TowardsZero,
}

fn round(call: &Call<'_>, way: Way) -> Apply {
    let of = call.expr.of.clone();
    Box::new(move |a| {
        let most = i64::from(limits::DECIMAL_DIGITS);
        let places = a.get(1).map_or(0, Value::integer).clamp(-most, most);
        let exact = match a[0] {
            Value::Integer(_) if places >= 0 => return Ok(a[0].clone()),
            Value::Double(double) if places == 0 || !double.is_finite() => {
                return cast(whole_double(double, way).into(), &Type::Double, &of);
            }
            // By its shortest digits, so that 1.005 is as near to 1.01 as it looks.
            Value::Double(double) => decimal::parse(&spell::double(double))?,
            _ => decimal::of(&a[0]).into_owned(),
        };
        let mode = match way {
            Way::Up => RoundingMode::Ceiling,
            Way::Down => RoundingMode::Floor,
            Way::Nearest if exact.is_negative() => RoundingMode::HalfDown,
            Way::Nearest => RoundingMode::HalfUp,
            Way::TowardsZero => RoundingMode::Down,
        };
        let rounded = Some(exact.with_scale_round(places, mode))
            .filter(|it| !it.is_zero())
            .unwrap_or(BigDecimal::zero());
        match of {
            Type::Decimal(digits) => decimal::exact(rounded, digits),
            _ => cast(rounded.into(), &Type::Null, &of),
        }
    })
}

fn whole_double(double: f64, way: Way) -> f64 {
    match way {
        Way::Up => double.ceil(),
        Way::Down => double.floor(),
        Way::Nearest => double.floor() + f64::from(double - double.floor() >= 0.5),
        Way::TowardsZero => double.trunc(),
    }
}

fn series(a: &[Value]) -> Outcome<Value> {
    let (start, end) = (a[0].integer(), a[1].integer());
    let step = a.get(2).map_or(if end >= start { 1 } else { -1 }, Value::integer);
    if step == 0 || (end != start && (end > start) != (step > 0)) {
        flaw!("steps of {step} do not lead from {start} to {end}");
    }
    let is_within = move |next: &i64| if step > 0 { *next <= end } else { *next >= end };
    array(std::iter::successors(Some(start), |last| last.checked_add(step).filter(is_within)))
}

fn distance(a: &[Value]) -> Outcome<Value> {
    if a[..4].iter().any(Value::is_null) {
        return Ok(Value::Null);
    }
    let [lat1, lon1, lat2, lon2] = std::array::from_fn(|index| a[index].double());
    if lat1.abs().max(lat2.abs()) > 90.0 || lon1.abs().max(lon2.abs()) > 180.0 {
        flaw!("a latitude is from -90 to 90, and a longitude from -180 to 180");
    }
    let radius = match &*a.get(4).map_or("km", Value::text).to_lowercase() {
        "" | "km" | "kilometer" | "kilometers" | "kilometre" | "kilometres" => EARTH_RADIUS_KM,
        "mi" | "mile" | "miles" => EARTH_RADIUS_MILES,
        _ => flaw!("the unit is 'KM' or 'MILES'"),
    };
    let haversine = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
    let chord =
        haversine(lat2 - lat1) + haversine(lon2 - lon1) * lat1.to_radians().cos() * lat2.to_radians().cos();
    Ok((radius * (2.0 * chord.sqrt().asin())).into())
}

fn extreme(name: &'static str, about: &'static str, is_greatest: bool) -> Function {
    let prepare = move |call: &Call<'_>| -> Apply {
        let of = call.expr.of.clone();
        Box::new(move |a| {
            let present = a.iter().filter(|value| !value.is_null());
            match (if is_greatest { present.max() } else { present.min() }, &of) {
                (Some(Value::Decimal(found)), Type::Decimal(digits)) => {
                    decimal::exact((**found).clone(), *digits)
                }
                (found, _) => Ok(found.cloned().unwrap_or_default()),
            }
        })
    };
    let widest =
        Derived("DECIMAL", |args| args.iter().fold(Type::Null, |all, it| wider(&all, &it.of).unwrap_or(all)));
    let plain = [&Int, &Bigint, &Double, &Text, &Bytes, &Date, &Time, &Timestamp];
    let function =
        plain.into_iter().fold(function(name, about), |all, it| all.prepared(&[*it, Many(it)], *it, prepare));
    function.prepared(&[Decimal, Many(&Decimal)], widest, prepare).taking_nulls()
}
