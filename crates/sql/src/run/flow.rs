//! What passes from step to step, and the steps that need no state.

use std::collections::BTreeSet;
use std::sync::Arc;

use kasen_streams::{Stream, Table, View, Windowed, report};

use super::Materialized;
use super::codecs::packed;
use crate::eval::{self, Frame};
use crate::expr::{Expr, Op};
use crate::functions::{self, Body};
use crate::value::nulls;
use crate::{Result, Row, Value, limits};

pub(super) type Records<'a> = Stream<'a, Value, Option<Row>>;

pub(super) enum Flow<'a> {
    Stream(Records<'a>),
    /// Those of a table that is not stored yet.
    Changes(Records<'a>),
    Table(Table<'a, Value, Row>),
    Windowed(Table<'a, Windowed<Value>, Row>, KeyShape),
    /// Each window once, and the table of all.
    Finals(Records<'a>, View<Windowed<Value>, Row>, KeyShape),
}

/// Of the key of a windowed aggregate.
#[derive(Clone, Copy)]
pub struct KeyShape {
    pub columns: usize,
    pub is_session: bool,
}

impl KeyShape {
    /// With its window among its parts, as every other step has a key.
    pub(super) fn flat(self, Windowed { key, window }: &Windowed<Value>) -> Value {
        let own = if self.columns == 1 { std::slice::from_ref(key) } else { key.items() };
        let bounds = [window.start, window.end].into_iter().take(1 + usize::from(self.is_session));
        packed(own.iter().cloned().chain(bounds.map(Value::from)).collect())
    }

    /// Making the key is spared where no expression reads it.
    fn flat_for(self, exprs: &[Expr]) -> impl Fn(&Windowed<Value>) -> Value + Copy + use<> {
        let is_read = exprs.iter().any(|expr| expr.any(&|it| it.op == Op::Key));
        move |key| if is_read { self.flat(key) } else { Value::Null }
    }
}

/// What fails does not pass.
pub(super) fn condition(expr: &Expr) -> Result<impl Fn(&Value, &[Value]) -> bool + Clone + use<>> {
    let code = Arc::new(eval::compile(expr)?);
    Ok(move |key: &Value, row: &[Value]| Frame::with(key, row, |frame| frame.or_null(&code).is_true()))
}

pub(super) fn columns(exprs: &[Expr]) -> Result<impl Fn(&Value, &[Value]) -> Row + Clone + use<>> {
    let codes = Arc::new(eval::compile_all(exprs)?);
    Ok(move |key: &Value, row: &[Value]| {
        Frame::with(key, row, |frame| codes.iter().map(|it| frame.or_null(it)).collect())
    })
}

/// Like `columns`, but what is passed on as it is gets moved, and not copied.
pub(super) fn projection(exprs: &[Expr]) -> Result<impl Fn(&Value, Row) -> Row + Clone + use<>> {
    let (mut moves, mut others, mut moved) = (Vec::new(), Vec::new(), BTreeSet::new());
    for (index, expr) in exprs.iter().enumerate() {
        match expr.op {
            Op::Column(position) if moved.insert(position) => moves.push((index, position)),
            _ => others.push((index, expr.clone())),
        }
    }
    let (places, others): (Vec<_>, Vec<_>) = others.into_iter().unzip();
    let (width, is_in_place) = (exprs.len(), others.is_empty() && moves.iter().all(|(to, from)| to == from));
    let parts = Arc::new((moves, Vec::from_iter(places.into_iter().zip(eval::compile_all(&others)?))));
    Ok(move |key: &Value, mut row: Row| {
        if is_in_place {
            row.resize_with(width, Value::default);
            return row;
        }
        let ((moves, codes), mut result) = (&*parts, nulls(width));
        Frame::with(key, &row, |frame| codes.iter().for_each(|(to, code)| result[*to] = frame.or_null(code)));
        for (to, from) in moves {
            row.get_mut(*from).into_iter().for_each(|value| std::mem::swap(value, &mut result[*to]));
        }
        result
    })
}

impl<'a> Flow<'a> {
    pub fn filter(self, expr: &Expr) -> Result<Flow<'a>> {
        let holds = condition(expr)?;
        let of_stream = |records: Records<'a>| {
            let holds = holds.clone();
            records.filter(move |key, row| row.as_ref().is_some_and(|row| holds(key, row)))
        };
        Ok(match self {
            Flow::Stream(records) => Flow::Stream(of_stream(records)),
            Flow::Changes(records) => Flow::Changes(
                records.try_map_values(move |key, row, _| Ok(row.filter(|row| holds(key, row)))),
            ),
            Flow::Table(table) => Flow::Table(table.filter(move |key, row| holds(key, row))),
            Flow::Windowed(table, shape) => {
                let flat = shape.flat_for(std::slice::from_ref(expr));
                Flow::Windowed(table.filter(move |key, row| holds(&flat(key), row)), shape)
            }
            Flow::Finals(records, view, shape) => Flow::Finals(
                of_stream(records),
                view.derived(move |key, row| holds(&shape.flat(key), &row).then_some(row)),
                shape,
            ),
        })
    }

    pub fn project(self, exprs: &[Expr]) -> Result<Flow<'a>> {
        let project = projection(exprs)?;
        let of_stream = |records: Records<'a>| {
            let project = project.clone();
            records.try_map_values(move |key, row, _| Ok(row.map(|row| project(key, row))))
        };
        Ok(match self {
            Flow::Stream(records) => Flow::Stream(of_stream(records)),
            Flow::Changes(records) => Flow::Changes(of_stream(records)),
            Flow::Table(table) => Flow::Table(table.map_values(move |key, row| project(key, row))),
            Flow::Windowed(table, shape) => {
                let flat = shape.flat_for(exprs);
                Flow::Windowed(table.map_values(move |key, row| project(&flat(key), row)), shape)
            }
            Flow::Finals(records, view, shape) => Flow::Finals(
                of_stream(records),
                view.derived(move |key, row| Some(project(&shape.flat(key), row))),
                shape,
            ),
        })
    }

    pub fn explode(self, calls: &[Expr]) -> Result<Flow<'a>> {
        let compile = |call: &Expr| match functions::signature_of(call)?.body {
            Body::Table(apply) => Ok((apply, eval::compile_all(&call.args)?)),
            _ => unreachable!("it is a table function"),
        };
        let calls = calls.iter().map(compile).collect::<Result<Vec<_>>>()?;
        let rows = self.into_records().flat_map_values(move |row| {
            let Some(row) = row else { return Vec::new() };
            let lists = Frame::with(&Value::Null, &row, |frame| {
                Vec::from_iter(calls.iter().map(|(apply, args)| {
                    apply(&frame.arguments(args)).map_err(report::warn).unwrap_or_default()
                }))
            });
            let count = lists.iter().map(|list| list.items().len()).max().unwrap_or(0);
            // All that one record leads to is held at once.
            if count > limits::ELEMENTS
                || count * (row.len() + lists.len()) * size_of::<Value>() > limits::EFFORT
            {
                report::reject(format_args!("it would become {count} rows, which is too many"));
                return Vec::new();
            }
            (0..count)
                .map(|index| Some(row.iter().chain(lists.iter().map(|it| it.item(index))).cloned().collect()))
                .collect()
        });
        Ok(Flow::Stream(rows))
    }

    pub fn rekey(self, key: &Expr, of_null: &Expr) -> Result<Flow<'a>> {
        let (is_stream, of_row, of_null) =
            (matches!(self, Flow::Stream(_)), eval::compile(key)?, eval::compile(of_null)?);
        let records = self.into_records().key_by(move |key, row| {
            Frame::with(key, row.as_deref().unwrap_or_default(), |frame| {
                frame.or_null(if row.is_some() { &of_row } else { &of_null })
            })
        });
        Ok(if is_stream { Flow::Stream(records) } else { Flow::Changes(records) })
    }

    pub fn store(self, is_filtered: bool, name: &str) -> Flow<'a> {
        let table = self.into_records().to_table().named(name);
        // A filter passes on no change in which there is no row.
        Flow::Table(if is_filtered { table.filter(|_, _| true) } else { table })
    }

    pub fn into_records(self) -> Records<'a> {
        match self {
            Flow::Stream(records) | Flow::Changes(records) | Flow::Finals(records, ..) => records,
            Flow::Table(table) => table.to_stream(),
            Flow::Windowed(table, shape) => table.to_stream().key_by(move |key, _| shape.flat(key)),
        }
    }

    pub fn materialized(&self) -> Option<Materialized> {
        match self {
            Flow::Stream(_) | Flow::Changes(_) => None,
            Flow::Table(table) => Some(Materialized::Plain(table.view().timed())),
            Flow::Windowed(table, shape) => Some(Materialized::Windowed(table.view().timed(), *shape)),
            Flow::Finals(_, view, shape) => Some(Materialized::Windowed(view.timed(), *shape)),
        }
    }
}
