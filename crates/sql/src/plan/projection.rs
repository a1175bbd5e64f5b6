//! The `SELECT` list: what stars stand for, and what columns are called.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::catalog::Catalog;
use crate::check::{Checker, Origin, Scope, Visible, is_reserved};
use crate::expr::{Expr, Op};
use crate::syntax::ast::{Form, Item, Name, Node, Query};
use crate::{Position, Result, Type, limits, refuse};

pub struct Output {
    pub name: String,
    pub expr: Expr,
    pub at: Position,
}

pub struct Projection<'a> {
    pub catalog: &'a Catalog,
    pub scope: &'a Scope,
    pub query: &'a Query,
    /// What `PARTITION BY` has.
    pub partition_by: &'a [Expr],
    /// Whether a star takes in a window's bounds, which a stream that is written has in its keys.
    pub shows_windows: bool,
}

/// Gives out `KSQL_COL_0` and so on, or `FIELD`, `FIELD_1` and so on.
struct Namer(BTreeSet<String>);

impl Namer {
    fn take(&mut self, candidates: impl Iterator<Item = String>) -> String {
        { candidates }.find(|name| self.0.insert(name.clone())).expect("there is no end of them")
    }

    fn of(&mut self, node: &Node) -> String {
        let Form::Field(Name { text, .. }) = &node.form else {
            return self.take((0..).map(|number| format!("KSQL_COL_{number}")));
        };
        let numbered =
            text.rsplit_once('_').and_then(|(base, number)| Some((base, number.parse::<u32>().ok()?)));
        let (base, first) = numbered.unwrap_or((text, 0));
        self.take(
            [text.clone()]
                .into_iter()
                .chain((u64::from(first) + 1..).map(|number| format!("{base}_{number}"))),
        )
    }
}

impl Projection<'_> {
    pub fn outputs(&self) -> Result<Vec<Output>> {
        let mut namer = Namer(self.scope.0.iter().map(|it| it.name.clone()).collect());
        let (mut checker, mut outputs) = (Checker::new(self.catalog, self.scope, "SELECT"), Vec::new());
        for item in &self.query.items {
            match item {
                Item::All(source, at) => outputs.extend(self.star(source.as_ref(), *at, &mut namer)?),
                Item::Fields(node) => outputs.extend(fields(checker.check(node)?, node.at)?),
                Item::Single(node, alias) => {
                    let (expr, own) = (checker.check(node)?, self.own_name(node)?);
                    if let Some(alias) =
                        alias.as_ref().filter(|it| is_reserved(&it.text) && !names_column(node, it))
                    {
                        refuse!(ReservedName at alias.at, "{alias} is the name of a pseudo-column; choose another");
                    }
                    let name =
                        alias.as_ref().map(|it| it.text.clone()).or(own).unwrap_or_else(|| namer.of(node));
                    outputs.push(Output { name, expr, at: node.at });
                }
            }
            if outputs.len() > limits::COLUMNS {
                refuse!(Limit at self.query.at, "a query has at most {} columns", limits::COLUMNS);
            }
        }
        Ok(outputs)
    }

    /// In a join, a name that several sources have gets its source's before it.
    fn own_name(&self, node: &Node) -> Result<Option<String>> {
        let Form::Column { source, name } = &node.form else { return Ok(None) };
        let column = self.scope.find(source.as_ref(), name, "SELECT")?;
        let is_shared = self.scope.0.iter().filter(|it| it.name == name.text).count() > 1;
        Ok(Some(if is_shared { qualified(column) } else { name.text.clone() }))
    }

    fn star(&self, source: Option<&Name>, at: Position, namer: &mut Namer) -> Result<Vec<Output>> {
        source.into_iter().try_for_each(|source| self.scope.check_source(source))?;
        let is_join = !self.query.joins.is_empty();
        let is_shown = |it: &&Visible| {
            source.is_none_or(|source| it.source.as_ref() == Some(&source.text))
                && it.origin != Origin::Pseudo
                && (it.origin != Origin::Window || self.shows_windows || is_join)
        };
        let mut columns = Vec::from_iter(self.scope.0.iter().filter(is_shown));
        let mut outputs = Vec::new();
        if !self.query.partition_by.is_empty() && !is_join {
            // The old key follows the values.
            columns.sort_by_key(|it| it.origin != Origin::Value);
        }
        for (expr, node) in self.partition_by.iter().zip(&self.query.partition_by) {
            if !matches!(expr.op, Op::Column(_) | Op::Null) && (source.is_none() || !is_join) {
                outputs.push(Output { name: namer.of(node), expr: expr.clone(), at });
            }
        }
        let output = |it: &Visible| Output {
            name: if is_join { qualified(it) } else { it.name.clone() },
            expr: it.expr.clone(),
            at,
        };
        Ok(outputs.into_iter().chain(columns.into_iter().map(output)).collect())
    }
}

fn names_column(node: &Node, alias: &Name) -> bool {
    matches!(&node.form, Form::Column { name, .. } if name.text == alias.text)
}

fn qualified(Visible { source, name, .. }: &Visible) -> String {
    source.as_ref().map_or_else(|| name.clone(), |source| format!("{source}_{name}"))
}

fn fields(base: Expr, at: Position) -> Result<Vec<Output>> {
    let Type::Struct(fields) = &base.of else {
        refuse!(Type at at, "only a struct has fields, and this is {}", base.of)
    };
    let output = |(index, field): (usize, &crate::Field)| Output {
        name: field.name.clone(),
        expr: Expr::new(Op::Field(index), vec![base.clone()], field.of.clone()),
        at,
    };
    // Each has its own copy of the expression.
    if fields.len() * base.size() > 100 * limits::TYPE_PARTS {
        refuse!(Limit at at, "this is too large to be spread over its fields; select it in a query of its own first");
    }
    Ok(fields.iter().enumerate().map(output).collect())
}

pub fn check_unique(outputs: &[Output]) -> Result<()> {
    match outputs.iter().duplicates_by(|output| &output.name).next() {
        Some(Output { name, at, .. }) => {
            refuse!(DuplicateColumn at *at, "two columns are named {name}; rename one with AS")
        }
        None => Ok(()),
    }
}
