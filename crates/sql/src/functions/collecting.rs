//! The aggregates that keep values. The states are stored, so their forms must stay.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering};

use ecow::EcoVec;

use super::Pattern::*;
use super::{Aggregate, Body, Call, Function, function};
use crate::error::Outcome;
use crate::expr::Expr;
use crate::{Field, Result, Type, Value, clock, limits, refuse};

const MAX_HISTOGRAM_KEYS: usize = 1000;

pub fn all() -> Vec<Function> {
    let (count, flag) = (Constant(&Int), Optional(&Constant(&Boolean)));
    let by_offset = |name, about, make| {
        function(name, about).with(&[T, flag], T, Body::Aggregate(make)).with(
            &[T, count, flag],
            Array(&T),
            Body::Aggregate(make),
        )
    };
    let collect =
        |make| move |it: Function| it.with(&[T, Optional(&Constant(&Int))], Array(&T), Body::Aggregate(make));
    vec![
        function("ATTR", "The value that all rows share, or NULL if they differ.").with(
            &[T],
            T,
            Body::Aggregate(|_| Ok(Box::new(Tally { is_histogram: false }))),
        ),
        collect(|call| Collect::of(call, false))(function(
            "COLLECT_LIST",
            "The first 1,000 values, or so many, with NULLs.",
        )),
        collect(|call| Collect::of(call, true))(function(
            "COLLECT_SET",
            "The first 1,000 distinct values, or so many. Not for tables.",
        )),
        by_offset(
            "EARLIEST_BY_OFFSET",
            "The first value, or the first so many. With FALSE, NULLs count too. Not for tables.",
            |call| ByOffset::of(call, false),
        ),
        function("HISTOGRAM", "How often each of the first 1,000 distinct strings occurs.").with(
            &[Text],
            Map(&Text, &Bigint),
            Body::Aggregate(|_| Ok(Box::new(Tally { is_histogram: true }))),
        ),
        by_offset(
            "LATEST_BY_OFFSET",
            "The last value, or the last so many. With FALSE, NULLs count too. Not for tables.",
            |call| ByOffset::of(call, true),
        ),
        function(
            "TOPK",
            "The greatest so many. With further arguments, structs of `sort_col`, `col0` and so on. \
             Not for tables.",
        )
        .with(
            &[C, Many(&Any), count],
            Derived("ARRAY<C>", top_type),
            Body::Aggregate(|call| Top::of(call, false)),
        ),
        function("TOPKDISTINCT", "The greatest so many distinct values. Not for tables.").with(
            &[C, count],
            Array(&C),
            Body::Aggregate(|call| Top::of(call, true)),
        ),
    ]
}

/// The last argument that is a literal integer, but for the first.
fn size(call: &Call<'_>) -> Result<Option<usize>> {
    match call.constants[1..]
        .iter()
        .rev()
        .find_map(|it| it.as_ref().filter(|it| matches!(it, Value::Integer(_))))
    {
        Some(size) if !(1..=limits::ELEMENTS as i64).contains(&size.integer()) => {
            refuse!(Arguments, "an aggregate keeps from 1 to {} values", limits::ELEMENTS)
        }
        size => Ok(size.map(|it| it.integer() as usize)),
    }
}

struct Collect {
    limit: usize,
    is_set: bool,
}

impl Collect {
    fn of(call: &Call<'_>, is_set: bool) -> Result<Box<dyn Aggregate>> {
        Ok(Box::new(Collect { limit: size(call)?.expect("the planner adds it"), is_set }))
    }
}

impl Aggregate for Collect {
    fn add(&self, state: Value, args: &[Value]) -> Outcome<Value> {
        let mut items = state.into_items();
        if items.len() < self.limit && !(self.is_set && items.contains(&args[0])) {
            items.push(args[0].clone());
        }
        Ok(Value::List(items))
    }

    fn merge(&self, state: Value, other: Value) -> Outcome<Value> {
        other.items().chunks(1).try_fold(state, |state, item| self.add(state, item))
    }

    fn result(&self, state: Value) -> Value {
        Value::List(state.into_items())
    }

    fn can_remove(&self) -> bool {
        !self.is_set
    }

    fn remove(&self, state: Value, args: &[Value]) -> Outcome<Value> {
        let mut items = state.into_items();
        if let Some(last) = items.iter().rposition(|item| *item == args[0]) {
            items.remove(last);
        }
        Ok(Value::List(items))
    }
}

/// A map from each value to how often it occurs.
struct Tally {
    is_histogram: bool,
}

impl Tally {
    fn count(&self, state: Value, value: &Value, by: i64) -> Value {
        let mut entries = if let Value::Map(entries) = state { entries } else { EcoVec::new() };
        match entries.iter().position(|(key, _)| key == value) {
            Some(index) if entries[index].1.integer() + by <= 0 => _ = entries.remove(index),
            Some(index) => entries.make_mut()[index].1 = (entries[index].1.integer() + by).into(),
            None if by < 0
                || (self.is_histogram && (value.is_null() || entries.len() >= MAX_HISTOGRAM_KEYS)) => {}
            None => entries.push((value.clone(), by.into())),
        }
        Value::Map(entries)
    }
}

impl Aggregate for Tally {
    fn add(&self, state: Value, args: &[Value]) -> Outcome<Value> {
        Ok(self.count(state, &args[0], 1))
    }

    fn merge(&self, state: Value, other: Value) -> Outcome<Value> {
        Ok(other
            .entries()
            .iter()
            .fold(state, |state, (value, count)| self.count(state, value, count.integer())))
    }

    fn result(&self, state: Value) -> Value {
        match state.entries() {
            entries if self.is_histogram => Value::Map(entries.into()),
            [(only, _)] => only.clone(),
            _ => Value::Null,
        }
    }

    fn can_remove(&self) -> bool {
        true
    }

    fn remove(&self, state: Value, args: &[Value]) -> Outcome<Value> {
        Ok(self.count(state, &args[0], -1))
    }
}

/// A list of pairs: when each value arrived, and the value.
struct ByOffset {
    size: Option<usize>,
    is_latest: bool,
    skips_nulls: bool,
}

/// Only sessions that merge compare these. Starting from the clock keeps them in order across restarts.
static ARRIVALS: LazyLock<AtomicI64> = LazyLock::new(|| AtomicI64::new(clock::now() << 20));

impl ByOffset {
    fn of(call: &Call<'_>, is_latest: bool) -> Result<Box<dyn Aggregate>> {
        let skips_nulls = !call.constants[1..].iter().any(|it| matches!(it, Some(Value::Boolean(false))));
        Ok(match size(call)? {
            None if skips_nulls && !call.merges => Box::new(Present { is_latest }),
            size => Box::new(ByOffset { size, is_latest, skips_nulls }),
        })
    }

    fn trimmed(&self, mut pairs: EcoVec<Value>) -> Value {
        let size = self.size.unwrap_or(1);
        if self.is_latest && pairs.len() > size {
            let surplus = pairs.len() - size;
            pairs.make_mut().rotate_left(surplus);
        }
        pairs.truncate(size);
        Value::List(pairs)
    }
}

impl Aggregate for ByOffset {
    fn add(&self, state: Value, args: &[Value]) -> Outcome<Value> {
        let mut pairs = state.into_items();
        if !(self.skips_nulls && args[0].is_null()) {
            let after = pairs.last().map_or(0, |last| last.item(0).integer() + 1);
            pairs.push(Value::from_iter([
                ARRIVALS.fetch_add(1, Ordering::Relaxed).max(after).into(),
                args[0].clone(),
            ]));
        }
        Ok(self.trimmed(pairs))
    }

    fn merge(&self, state: Value, other: Value) -> Outcome<Value> {
        Ok(self.trimmed(itertools::merge(state.items(), other.items()).cloned().collect()))
    }

    fn result(&self, state: Value) -> Value {
        match self.size {
            Some(_) => state.items().iter().map(|pair| pair.item(1).clone()).collect(),
            None => state.item(0).item(1).clone(),
        }
    }
}

/// The first or last value that is not null, where nothing needs to know when it arrived.
struct Present {
    is_latest: bool,
}

impl Aggregate for Present {
    fn add(&self, state: Value, args: &[Value]) -> Outcome<Value> {
        Ok(if state.is_null() || (self.is_latest && !args[0].is_null()) { args[0].clone() } else { state })
    }

    fn merge(&self, _: Value, _: Value) -> Outcome<Value> {
        unreachable!("sessions get the other form")
    }
}

/// The result itself.
struct Top {
    size: usize,
    is_distinct: bool,
}

fn top_type(args: &[Expr]) -> Type {
    let [first, others @ .., _] = args else { unreachable!("it has a size") };
    let others =
        others.iter().enumerate().map(|(index, it)| Field::new(format!("col{index}"), it.of.clone()));
    let fields = Vec::from_iter([Field::new("sort_col", first.of.clone())].into_iter().chain(others));
    Type::array(if fields.len() == 1 { first.of.clone() } else { Type::Struct(fields) })
}

impl Top {
    fn of(call: &Call<'_>, is_distinct: bool) -> Result<Box<dyn Aggregate>> {
        Ok(Box::new(Top { size: size(call)?.expect("it is required"), is_distinct }))
    }

    fn with(&self, mut top: EcoVec<Value>, item: &Value) -> EcoVec<Value> {
        fn rank(item: &Value) -> &Value {
            item.items().first().unwrap_or(item)
        }
        let place = top.partition_point(|it| rank(it) >= rank(item));
        if place < self.size && !rank(item).is_null() && !(self.is_distinct && top.contains(item)) {
            top.insert(place, item.clone());
            top.truncate(self.size);
        }
        top
    }
}

impl Aggregate for Top {
    fn add(&self, state: Value, args: &[Value]) -> Outcome<Value> {
        let item = match args {
            [value, _] => value.clone(),
            _ => args[..args.len() - 1].iter().cloned().collect(),
        };
        Ok(Value::List(self.with(state.into_items(), &item)))
    }

    fn merge(&self, state: Value, other: Value) -> Outcome<Value> {
        Ok(Value::List(other.items().iter().fold(state.into_items(), |top, item| self.with(top, item))))
    }

    fn result(&self, state: Value) -> Value {
        Value::List(state.into_items())
    }
}
