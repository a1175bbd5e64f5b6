//! `GROUP BY`, with its windows and `HAVING`.

use itertools::Itertools;

use super::projection::Output;
use super::relation::{Relation, key_exprs};
use super::{Operator, WindowShape, Windowing};
use crate::catalog::SourceKind;
use crate::check::{Origin, Scope, Visible, WINDOW_BOUNDS};
use crate::clock::DAY;
use crate::expr::{Expr, Op};
use crate::functions::{self, Kind};
use crate::run::aggregate_of;
use crate::settings::Settings;
use crate::syntax::ast::{Emit, Query, Window};
use crate::{Position, Result, Type, refuse};

/// How many hopping windows one record may fall into.
const MAX_OVERLAP: i64 = 10_000;

pub struct Grouping<'a> {
    settings: &'a Settings,
    groups: Vec<Expr>,
    /// What each group is in the result, and then the window's bounds.
    parts: Vec<Expr>,
    window: Option<Windowing>,
    calls: Vec<Expr>,
}

pub fn has_aggregate(expr: &Expr) -> bool {
    expr.any(&|it| functions::kind_of(it) == Some(Kind::Aggregate))
}

fn windowing(Window { at, shape, retention, grace }: Window, is_final: bool) -> Result<Windowing> {
    let (size, advance) = match shape {
        WindowShape::Tumbling { size } | WindowShape::Session { gap: size } => (size, size),
        WindowShape::Hopping { size, advance } => (size, advance),
    };
    if !(1..=size).contains(&advance) || size / advance > MAX_OVERLAP {
        refuse!(
            Clause at at,
            "a window lasts 1 ms or more, and advances by at most its size and at least 1/{MAX_OVERLAP} of \
             it"
        );
    } else if retention.is_some_and(|retention| retention < size + grace.unwrap_or(0)) {
        refuse!(Clause at at, "RETENTION is at least the window's size and its grace together");
    }
    let grace = grace.unwrap_or(if is_final { 0 } else { (DAY.min(retention.unwrap_or(DAY)) - size).max(0) });
    Ok(Windowing { shape, grace, afterlife: (retention.unwrap_or(DAY) - size - grace).max(0), is_final })
}

impl<'a> Grouping<'a> {
    pub fn new(
        query: &Query,
        groups: Vec<Expr>,
        input: &Relation,
        settings: &'a Settings,
    ) -> Result<Grouping<'a>> {
        if let (Some(window), SourceKind::Table) = (query.window, input.kind) {
            refuse!(Clause at window.at, "only a stream is aggregated in windows");
        }
        let window = query.window.map(|it| windowing(it, query.emit == Some(Emit::Final))).transpose()?;
        let types = Vec::from_iter(groups.iter().map(|group| group.of.clone()));
        let parts = key_exprs(&types, window.map(|it| it.shape.in_keys()));
        Ok(Grouping { settings, groups, parts, window, calls: Vec::new() })
    }

    /// The window's bounds take the place of the input's, in `SELECT` alone.
    pub fn scope(&self, input: &Scope, is_select: bool) -> Scope {
        let kept = input.0.iter().filter(|it| self.window.is_none() || it.origin != Origin::Window).cloned();
        let only_source = input.0.iter().map(|it| &it.source).all_equal_value().ok().and_then(Option::as_ref);
        let bound = |(name, expr): (&&str, &Expr)| Visible {
            source: only_source.cloned(),
            name: (*name).into(),
            origin: Origin::Window,
            expr: expr.clone(),
        };
        Scope(
            kept.chain(
                WINDOW_BOUNDS.iter().zip(&self.parts[self.groups.len()..]).filter(|_| is_select).map(bound),
            )
            .collect(),
        )
    }

    /// Turns an expression of the input into one of the result.
    pub fn lift(&mut self, expr: &mut Expr, at: Position, input: &Relation) -> Result<()> {
        let mut stray = None;
        expr.rewrite(&mut |it| {
            if let Some(index) = self.groups.iter().position(|group| group == it && it.reads_record()) {
                return Some(self.parts[index].clone());
            } else if matches!(it.op, Op::Column(_)) {
                stray.get_or_insert_with(|| it.clone());
            }
            (functions::kind_of(it) == Some(Kind::Aggregate)).then(|| self.column_of(it))
        });
        if let Some(column) = stray {
            refuse!(
                Grouping at at,
                "{} is neither in GROUP BY nor within an aggregate; add it, or take its LATEST_BY_OFFSET",
                input.show(&column)
            );
        }
        for call in &self.calls {
            let (Op::Call(name), aggregate) = (&call.op, aggregate_of(call, false).map_err(|it| it.at(at))?)
            else {
                unreachable!("it is a call")
            };
            if call.any(&|it| it.op == Op::Key) {
                refuse!(
                    UnknownColumn at at,
                    "a window's bounds cannot be aggregated, since they are known only afterwards"
                );
            } else if input.kind == SourceKind::Table && !aggregate.can_remove() {
                refuse!(Grouping at at, "{name} is not for tables, since it cannot take back a row that has changed");
            }
        }
        Ok(())
    }

    pub fn lift_output(&mut self, output: &mut Output, input: &Relation) -> Result<()> {
        match self.groups.iter().position(|group| *group == output.expr) {
            Some(index) => output.expr = self.parts[index].clone(),
            None => self.lift(&mut output.expr, output.at, input)?,
        }
        Ok(())
    }

    fn column_of(&mut self, call: &Expr) -> Expr {
        let mut call = call.clone();
        if let (Op::Call(name), 1) = (&call.op, call.args.len())
            && name.starts_with("COLLECT_")
        {
            let limit = self.settings.text(&format!("ksql.functions.{}.limit", name.to_lowercase()));
            call.args.push(Expr::literal(limit, Type::Int));
        }
        let position = self.calls.iter().position(|it| *it == call).unwrap_or_else(|| {
            self.calls.push(call.clone());
            self.calls.len() - 1
        });
        Expr::column(position, &call.of)
    }

    pub fn finish(self, input: Relation, at: Position) -> Result<Relation> {
        let Grouping { groups, parts, window, calls, .. } = self;
        if calls.is_empty() {
            refuse!(Grouping at at, "GROUP BY needs an aggregate, such as COUNT(*), in SELECT or HAVING");
        }
        let filter = if let Operator::Filter(filter) = &input.step.operator { Some(filter) } else { None };
        if input.kind == SourceKind::Table
            && groups.iter().chain(&calls).chain(filter).any(|it| it.any(&functions::is_volatile))
        {
            refuse!(
                Grouping at at,
                "a function whose result varies could not take back a table's row; call it in a table of \
                 its own first"
            );
        }
        let is_keyed = input.kind == SourceKind::Stream
            && input.is_placed
            && input.window.is_none()
            && groups.len() == 1
            && input.is_keyed_by(&groups);
        let key = Vec::from_iter(parts.into_iter().take(groups.len()).map(|part| vec![part]));
        let step = input.stored().step.then(Operator::Aggregate {
            key: (!is_keyed).then_some(groups),
            calls,
            window,
        });
        let window = window.map(|it| it.shape.in_keys());
        Ok(Relation { step, scope: Scope::default(), kind: SourceKind::Table, key, window, is_placed: true })
    }
}
