//! What an aggregate is, and those that count and add up. The states are stored, so their forms must stay.

use bigdecimal::BigDecimal;

use super::Pattern::*;
use super::{Body, Function, function};
use crate::error::Outcome;
use crate::{Digits, Type, Value, decimal};

/// Its state starts as null.
pub trait Aggregate: Send + Sync {
    fn add(&self, state: Value, args: &[Value]) -> Outcome<Value>;

    /// Of two sessions, the earlier first.
    fn merge(&self, state: Value, other: Value) -> Outcome<Value>;

    fn result(&self, state: Value) -> Value {
        state
    }

    /// Whether it has `remove`, and so can be taken of a table.
    fn can_remove(&self) -> bool {
        false
    }

    fn remove(&self, _state: Value, _args: &[Value]) -> Outcome<Value> {
        unreachable!("the planner asks first")
    }
}

pub fn all() -> Vec<Function> {
    let count = || Body::Aggregate(|_| Ok(Box::new(Count)));
    let sum = || Body::Aggregate(|call| Ok(Box::new(Sum(call.expr.of.clone()))));
    vec![
        function(
            "COUNT",
            "The number of rows, or of those where the argument is not NULL. It takes `*` too.",
        )
        .with(&[], Bigint, count())
        .with(&[Any], Bigint, count()),
        function("MAX", "The greatest. Not for tables.").with(
            &[C],
            C,
            Body::Aggregate(|_| Ok(Box::new(Extreme(true)))),
        ),
        function("MIN", "The least. Not for tables.").with(
            &[C],
            C,
            Body::Aggregate(|_| Ok(Box::new(Extreme(false)))),
        ),
        function(
            "SUM",
            "The sum. A record that would make a decimal overflow is passed over, so cast it wide enough.",
        )
        .with(&[N], N, sum()),
        function("SUM_LIST", "The sum of all the arrays' elements.").with(&[Array(&N)], N, sum()),
    ]
}

struct Count;

impl Aggregate for Count {
    fn add(&self, state: Value, args: &[Value]) -> Outcome<Value> {
        Ok((state.integer() + i64::from(!args.iter().any(Value::is_null))).into())
    }

    fn merge(&self, state: Value, other: Value) -> Outcome<Value> {
        Ok((state.integer() + other.integer()).into())
    }

    fn result(&self, state: Value) -> Value {
        state.integer().into()
    }

    fn can_remove(&self) -> bool {
        true
    }

    fn remove(&self, state: Value, args: &[Value]) -> Outcome<Value> {
        Ok((state.integer() - i64::from(!args.iter().any(Value::is_null))).into())
    }
}

struct Sum(Type);

impl Sum {
    /// Null counts as zero.
    fn plus(&self, state: Value, value: &Value, sign: i8) -> Outcome<Value> {
        Ok(match (&self.0, value) {
            (_, Value::List(items)) => {
                items.iter().try_fold(state, |state, item| self.plus(state, item, sign))?
            }
            (Type::Double, _) => (state.double() + f64::from(sign) * value.double()).into(),
            (Type::Decimal(digits), _) => {
                decimal::exact(&*decimal::of(&state) + &*decimal::of(value) * sign, *digits)?
            }
            (of, _) => {
                let sum = state.integer().wrapping_add(value.integer().wrapping_mul(sign.into()));
                if matches!(of, Type::Int) { (sum as i32).into() } else { sum.into() }
            }
        })
    }
}

impl Aggregate for Sum {
    fn add(&self, state: Value, args: &[Value]) -> Outcome<Value> {
        self.plus(state, &args[0], 1)
    }

    fn merge(&self, state: Value, other: Value) -> Outcome<Value> {
        self.plus(state, &other, 1)
    }

    fn result(&self, state: Value) -> Value {
        match (state, &self.0) {
            (Value::Null, Type::Double) => 0.0.into(),
            (Value::Null, &Type::Decimal(Digits { scale, .. })) => {
                BigDecimal::new(0.into(), scale.into()).into()
            }
            (Value::Null, _) => 0.into(),
            (sum, _) => sum,
        }
    }

    fn can_remove(&self) -> bool {
        true
    }

    fn remove(&self, state: Value, args: &[Value]) -> Outcome<Value> {
        self.plus(state, &args[0], -1)
    }
}

/// With whether it is the greatest.
struct Extreme(bool);

impl Aggregate for Extreme {
    fn add(&self, state: Value, args: &[Value]) -> Outcome<Value> {
        self.merge(state, args[0].clone())
    }

    fn merge(&self, state: Value, other: Value) -> Outcome<Value> {
        Ok(if self.0 || state.is_null() || other.is_null() { state.max(other) } else { state.min(other) })
    }
}
