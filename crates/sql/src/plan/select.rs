//! From a `SELECT` to its steps.

use itertools::Itertools;

use super::group::{Grouping, has_aggregate};
use super::projection::{Output, Projection, check_unique};
use super::relation::{Relation, key_exprs, packed};
use super::{Operator, Step, join};
use crate::catalog::{Catalog, KeyWindow, Source, SourceKind};
use crate::check::{Checker, Origin, is_reserved};
use crate::expr::{Expr, Op};
use crate::functions::{self, Kind};
use crate::settings::Settings;
use crate::syntax::ast::{Emit, Node, Query};
use crate::{Field, Result, Type, refuse};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Rows are written to a topic, with their keys apart.
    Persistent,
    /// Rows go to a client.
    Transient,
}

pub struct Selection {
    pub root: Step,
    pub kind: SourceKind,
    /// For a transient query, none.
    pub key: Vec<Field>,
    pub window: Option<KeyWindow>,
    pub values: Vec<Field>,
    /// For a transient query, what is shown of a row that has been deleted.
    pub remains: Vec<Expr>,
}

pub fn select(catalog: &Catalog, settings: &Settings, query: &Query, purpose: Purpose) -> Result<Selection> {
    let mut relation = sources(catalog, query, purpose)?;
    check_clauses(query, &relation)?;
    let (groups, partition_by) = (
        keys(catalog, &relation, &query.group_by, "GROUP BY")?,
        keys(catalog, &relation, &query.partition_by, "PARTITION BY")?,
    );
    // Without GROUP BY, all rows are one group.
    let all_groups = if groups.is_empty() { vec![Expr::literal(1, Type::Int)] } else { groups.clone() };
    let mut grouping = Grouping::new(query, all_groups, &relation, settings)?;
    let (select_scope, scope) =
        (grouping.scope(&relation.scope, true), grouping.scope(&relation.scope, false));
    if let Some(filter) = &query.filter {
        relation.step = relation.step.filtered(Checker::new(catalog, &scope, "WHERE").condition(filter)?);
    }
    let shows_windows = purpose == Purpose::Transient;
    let mut outputs =
        Projection { catalog, scope: &select_scope, query, partition_by: &partition_by, shows_windows }
            .outputs()?;
    if let Some(Output { name, at, .. }) =
        outputs.iter().find(|it| purpose == Purpose::Persistent && is_reserved(&it.name))
    {
        refuse!(ReservedName at *at, "{name} is the name of a pseudo-column; rename it with AS");
    }
    let is_aggregate = !groups.is_empty() || outputs.iter().any(|it| has_aggregate(&it.expr));
    let described = Vec::from_iter(groups.iter().map(|group| relation.show(group)));
    relation = explode(relation, &mut outputs, is_aggregate)?;
    if is_aggregate {
        outputs.iter_mut().try_for_each(|output| grouping.lift_output(output, &relation))?;
        let mut having = |node: &Node| {
            let mut condition = Checker::new(catalog, &scope, "HAVING").condition(node)?;
            grouping.lift(&mut condition, node.at, &relation).map(|()| condition)
        };
        let having = query.having.as_ref().map(&mut having).transpose()?;
        if groups.is_empty() && purpose == Purpose::Persistent {
            refuse!(Grouping at query.at, "a table needs a key, so its aggregates need GROUP BY");
        }
        relation = grouping.finish(relation, query.at)?;
        relation = having.into_iter().fold(relation, |relation, it| relation.then(Operator::Filter(it)));
    } else if let Some(at) = query.window.map(|it| it.at).or(query.having.as_ref().map(|it| it.at)) {
        refuse!(Grouping at at, "WINDOW and HAVING need GROUP BY and an aggregate");
    } else if !partition_by.is_empty() {
        relation = repartition(relation, partition_by);
    }
    match purpose {
        Purpose::Persistent => persistent(relation, outputs, &described, query),
        Purpose::Transient => transient(relation, outputs),
    }
}

fn sources(catalog: &Catalog, query: &Query, purpose: Purpose) -> Result<Relation> {
    let mut seen = Vec::<(&Source, &str)>::new();
    for relation in [&query.from].into_iter().chain(query.joins.iter().map(|join| &join.relation)) {
        let (source, at) = (catalog.source(&relation.name)?, relation.name.at);
        if source.kind == SourceKind::Table && source.window.is_some() && purpose == Purpose::Persistent {
            refuse!(
                Clause at at,
                "a persistent query cannot read a windowed table, whose windows would never go; define a \
                 stream on its topic"
            );
        } else if let Some((other, _)) = seen.iter().find(|(other, _)| other.topic == source.topic) {
            refuse!(
                JoinSources at at,
                "the query reads the topic of {} already; copy it with a query of its own",
                other.name
            );
        } else if seen.iter().any(|(_, alias)| *alias == relation.alias.text) {
            refuse!(JoinSources at relation.alias.at, "two sources go by the name of {}", relation.alias);
        }
        seen.push((source, &relation.alias.text));
    }
    let mut relations = seen.into_iter().map(|(source, alias)| Relation::of(source, alias));
    let first = relations.next().expect("there is FROM");
    let mut joins = relations.zip(&query.joins).enumerate();
    joins.try_fold(first, |left, (index, (right, it))| join::join(catalog, left, right, it, index == 0))
}

fn check_clauses(query: &Query, relation: &Relation) -> Result<()> {
    match (query.partition_by.first(), query.emit) {
        (Some(first), _) if relation.kind == SourceKind::Table || !query.group_by.is_empty() => {
            refuse!(Clause at first.at, "PARTITION BY is for streams, and this query makes a table")
        }
        (_, Some(Emit::Final)) if query.window.is_none() => {
            refuse!(Clause at query.at, "EMIT FINAL needs a WINDOW")
        }
        _ => Ok(()),
    }
}

fn keys(catalog: &Catalog, relation: &Relation, nodes: &[Node], clause: &'static str) -> Result<Vec<Expr>> {
    let mut keys = Vec::<Expr>::new();
    for node in nodes {
        let key = Checker::new(catalog, &relation.scope, clause).check(node)?;
        if keys.contains(&key) {
            refuse!(Grouping at node.at, "{clause} has {} twice", relation.show(&key));
        } else if key.of == Type::Null && (nodes.len() > 1 || clause == "GROUP BY") {
            refuse!(Key at node.at, "NULL is no part of a key; PARTITION BY NULL alone takes the key away");
        } else if key.of.find(&|it| matches!(it, Type::Map(..))).is_some() {
            refuse!(Key at node.at, "a key cannot hold a map, whose entries could be written in any order");
        }
        keys.push(key);
    }
    Ok(keys)
}

fn explode(relation: Relation, outputs: &mut [Output], is_aggregate: bool) -> Result<Relation> {
    let (width, mut calls) = (relation.step.width(), Vec::new());
    for Output { expr, at, .. } in outputs {
        expr.rewrite(&mut |it| {
            (functions::kind_of(it) == Some(Kind::Table)).then(|| {
                calls.push(it.clone());
                Expr::column(width + calls.len() - 1, &it.of)
            })
        });
        if !calls.is_empty() && (is_aggregate || relation.kind == SourceKind::Table) {
            refuse!(
                Clause at *at,
                "a table function makes a stream of a stream, so it goes with no table and no aggregate"
            );
        }
    }
    Ok(if calls.is_empty() { relation } else { relation.then(Operator::Explode(calls)) })
}

fn repartition(relation: Relation, mut parts: Vec<Expr>) -> Relation {
    if relation.is_keyed_by(&parts) {
        return Relation { key: parts.into_iter().map(|part| vec![part]).collect(), ..relation };
    }
    parts.retain(|part| part.of != Type::Null);
    let window = relation.window.filter(|_| !parts.is_empty());
    let bounds = relation.scope.0.iter().filter(|it| it.origin == Origin::Window).map(|it| it.expr.clone());
    let stored_bounds = window.map_or(0, |it| if it.size().is_some() { 1 } else { 2 });
    let key = Vec::from_iter(parts.iter().cloned().chain(bounds.take(stored_bounds)));
    let of_null = key.iter().map(|part| relation.in_terms_of_key(part).unwrap_or_else(|| packed(Vec::new())));
    let of_null = packed(of_null.collect());
    let rekeyed = relation.then(Operator::Rekey { key: packed(key), of_null });
    Relation { key: parts.into_iter().map(|part| vec![part]).collect(), window, ..rekeyed }
}

fn persistent(
    relation: Relation,
    mut outputs: Vec<Output>,
    groups: &[String],
    query: &Query,
) -> Result<Selection> {
    let mut key = Vec::new();
    let is_join_key = !query.joins.is_empty() && query.partition_by.is_empty() && groups.is_empty();
    for (index, equals) in relation.key.iter().enumerate() {
        let choices = equals.iter().filter(|it| !is_join_key || matches!(it.op, Op::Column(_)));
        let Some(chosen) = choices.clone().find(|choice| outputs.iter().any(|it| it.expr == **choice)) else {
            let wanted = groups
                .get(index)
                .cloned()
                .unwrap_or_else(|| choices.map(|it| relation.show(it)).join(" or "));
            refuse!(Key at query.at, "the result is keyed by {wanted}, which SELECT must therefore have");
        };
        let found = Vec::from_iter(outputs.extract_if(.., |it| it.expr == *chosen));
        if let [first, second, ..] = &found[..] {
            refuse!(
                Key at second.at,
                "SELECT has the key {} a second time; copy it into the value with AS_VALUE",
                first.name
            );
        }
        key.extend(found);
    }
    if outputs.is_empty() {
        refuse!(
            NoValueColumns at query.at,
            "SELECT has nothing but the key; add a column, or copy the key with AS_VALUE"
        );
    }
    let key_count = key.len();
    key.extend(outputs);
    check_unique(&key)?;
    let (mut key, columns): (Vec<_>, Vec<_>) =
        key.into_iter().map(|it| (Field::new(it.name, it.expr.of.clone()), it.expr)).unzip();
    let (values, columns) = (key.split_off(key_count), columns[key_count..].to_vec());
    let is_volatile = columns.iter().any(|it| it.any(&functions::is_volatile));
    let (has_state, mut relation) =
        (relation.step.steps().iter().any(|it| it.has_state()), relation.then(Operator::Project(columns)));
    // Pull queries would otherwise work the columns out again, and find other values.
    if is_volatile && has_state && relation.kind == SourceKind::Table && relation.window.is_none() {
        relation = relation.then(Operator::Store { is_filtered: false });
    }
    let Relation { step, kind, window, .. } = relation.stored();
    Ok(Selection { root: step.pruned(), kind, key, window, values, remains: Vec::new() })
}

fn transient(relation: Relation, outputs: Vec<Output>) -> Result<Selection> {
    check_unique(&outputs)?;
    let parts = key_exprs(&Vec::from_iter(relation.key.iter().map(|it| it[0].of.clone())), relation.window);
    let remain = |it: &Output| relation.in_terms_of_key(&it.expr).filter(|it| parts.contains(it));
    let remains = outputs.iter().map(|it| remain(it).unwrap_or_else(|| packed(Vec::new()))).collect();
    let (values, columns) =
        outputs.into_iter().map(|it| (Field::new(it.name, it.expr.of.clone()), it.expr)).unzip();
    // Only a filter needs to know what a table's row was.
    let is_filtered = matches!(relation.step.operator, Operator::Filter(_));
    let relation = relation.then(Operator::Project(columns));
    let Relation { step, kind, window, .. } = if is_filtered { relation.stored() } else { relation };
    Ok(Selection { root: step.pruned(), kind, key: Vec::new(), window, values, remains })
}

impl Source {
    /// The steps that keep a source table's rows for pull queries.
    pub fn materialized(&self) -> Step {
        let relation = Relation::of(self, &self.name);
        let values = relation
            .scope
            .0
            .iter()
            .filter(|it| it.origin == Origin::Value)
            .map(|it| it.expr.clone())
            .collect();
        relation.then(Operator::Project(values)).stored().step.pruned()
    }
}
