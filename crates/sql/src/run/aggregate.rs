//! Aggregates. A record is cut down to the arguments of the calls, and a group's state is a row of theirs.

use std::sync::Arc;

use kasen_streams::{Sessions, Windows, report};

use super::codecs::packed;
use super::flow::{Flow, KeyShape, columns, projection};
use super::join::duration;
use crate::error::Outcome;
use crate::eval::{self, Arguments};
use crate::expr::{Expr, Op};
use crate::functions::{self, Aggregate, Body, Call};
use crate::plan::{WindowShape, Windowing};
use crate::{Result, Row, Value};

type Literals = Vec<Option<Value>>;

fn literals(call: &Expr) -> Result<Literals> {
    call.args
        .iter()
        .map(|arg| matches!(arg.op, Op::Literal(_)).then(|| eval::constant(arg)).transpose())
        .collect()
}

pub fn aggregate_of(call: &Expr, merges: bool) -> Result<Box<dyn Aggregate>> {
    let Body::Aggregate(make) = functions::signature_of(call)?.body else {
        unreachable!("it is an aggregate")
    };
    make(&Call { expr: call, constants: literals(call)?, merges })
}

/// Each with those of its arguments that are literals, which do not travel with the record.
struct Calls(Vec<(Box<dyn Aggregate>, Literals)>);

impl Calls {
    fn each(&self, mut states: Row, mut change: impl FnMut(usize, Value) -> Outcome<Value>) -> Row {
        states.resize(self.0.len(), Value::Null);
        for (index, state) in states.iter_mut().enumerate() {
            *state = change(index, std::mem::take(state)).map_err(report::reject).unwrap_or_default();
        }
        states
    }

    fn take_in(
        &self,
        states: Row,
        given: Row,
        step: fn(&dyn Aggregate, Value, &[Value]) -> Outcome<Value>,
    ) -> Row {
        let mut rest = &given[..];
        self.each(states, |index, state| {
            let (aggregate, literals) = &self.0[index];
            let own = rest.split_off(..literals.iter().filter(|it| it.is_none()).count()).unwrap_or_default();
            if own.len() == literals.len() {
                return step(&**aggregate, state, own);
            }
            let mut own = own.iter();
            let args =
                literals.iter().map(|it| it.as_ref().or_else(|| own.next()).cloned().unwrap_or_default());
            step(&**aggregate, state, &Arguments::from_iter(args))
        })
    }

    fn results(&self, states: Row) -> Row {
        self.each(states, |index, state| Ok(self.0[index].0.result(state)))
    }
}

pub(super) fn aggregate<'a>(
    input: Flow<'a>,
    key: Option<&[Expr]>,
    exprs: &[Expr],
    window: Option<Windowing>,
    name: &str,
) -> Result<Flow<'a>> {
    let merges = window.is_some_and(|it| matches!(it.shape, WindowShape::Session { .. }));
    let calls = Arc::new(Calls(
        exprs.iter().map(|it| Ok((aggregate_of(it, merges)?, literals(it)?))).collect::<Result<_>>()?,
    ));
    let arguments = projection(&Vec::from_iter(
        exprs.iter().flat_map(|it| &it.args).filter(|it| !matches!(it.op, Op::Literal(_))).cloned(),
    ))?;
    let (parts, count) = (columns(key.unwrap_or_default())?, key.map_or(0, <[Expr]>::len));
    let regroup = move |key: &Value, row: Row| {
        let parts = parts(key, &row);
        if parts.iter().any(Value::is_null) {
            report::warn("the row is left out, since GROUP BY gives NULL for it");
            return None;
        }
        Some((packed(parts), arguments(key, row)))
    };
    let step = |step: fn(&dyn Aggregate, Value, &[Value]) -> Outcome<Value>| {
        let calls = calls.clone();
        move |states, given| calls.take_in(states, given, step)
    };
    let (add, finisher, merger) = (step(|it, state, args| it.add(state, args)), calls.clone(), calls.clone());
    let results = move |states| finisher.results(states);
    let grouped = match (input, key) {
        (Flow::Table(table), _) => {
            let rows = table.map_values(move |key, row| regroup(key, row)).filter(|_, row| row.is_some());
            let groups = rows.group_by(|_, row| row.expect("the others are filtered out"));
            let states =
                groups.aggregate(Row::new(), add, step(|it, state, args| it.remove(state, args))).named(name);
            return Ok(Flow::Table(states.map_values(move |_, states| results(states))));
        }
        (input, Some(_)) => input.into_records().flat_map(move |key, row| regroup(&key, row?)),
        (input, None) => {
            let rows = input.into_records().try_map_values(move |key, row, _| {
                if key.is_null() && row.is_some() {
                    report::warn("the row is left out, since GROUP BY gives NULL for it");
                }
                Ok(row.filter(|_| !key.is_null()).and_then(|row| regroup(key, row)))
            });
            rows.flat_map_values(|row| row.map(|(_, arguments)| arguments))
        }
    };
    let Some(Windowing { shape, grace, afterlife, is_final }) = window else {
        return Ok(Flow::Table(
            grouped.aggregate(Row::new(), add).named(name).map_values(move |_, states| results(states)),
        ));
    };
    let (grace, afterlife) = (duration(grace), duration(afterlife));
    let states = match shape {
        WindowShape::Tumbling { size: size @ advance } | WindowShape::Hopping { size, advance } => grouped
            .window(Windows::hopping(duration(size), duration(advance)).grace(grace).retention(afterlife))
            .aggregate(Row::new(), add),
        WindowShape::Session { gap } => {
            let merge = move |states, mut others: Row| {
                merger.each(states, |index, state| {
                    merger.0[index].0.merge(state, std::mem::take(&mut others[index]))
                })
            };
            grouped.sessions(Sessions::with_gap(duration(gap)).grace(grace).retention(afterlife)).aggregate(
                Row::new(),
                add,
                merge,
            )
        }
    }
    .named(name);
    let shape = KeyShape { columns: count.max(1), is_session: merges };
    if !is_final {
        return Ok(Flow::Windowed(states.map_values(move |_, states| results(states)), shape));
    }
    let finals = states.final_results().map(move |key, states| (shape.flat(&key), Some(results(states))));
    Ok(Flow::Finals(finals, states.view().derived(move |_, states| Some(calls.results(states))), shape))
}
