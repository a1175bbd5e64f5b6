//! Pull queries: which keys to look up, if any can be told, and what to make of the rows.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::projection::{Projection, check_unique};
use super::relation::packed;
use super::{Purpose, Selection, select};
use crate::catalog::{Catalog, Role, Source, SourceKind};
use crate::check::{Checker, Origin, Scope, Visible};
use crate::expr::{Comparison, Expr, Op};
use crate::functions::{self, Kind};
use crate::settings::Settings;
use crate::syntax::ast::Query;
use crate::{Field, Result, Type, Value, eval, refuse};

/// With more, the table is scanned.
const MAX_KEYS: usize = 10_000;

pub enum Pull {
    /// It is read from its beginning to where it ends now.
    Stream(Selection),
    Table {
        /// The id of the query that has the rows.
        query: String,
        /// Without them, all rows are looked at.
        keys: Option<Vec<Value>>,
        lookup: Lookup,
        /// Each with whether it is a part of the key.
        columns: Vec<(Field, bool)>,
    },
}

/// What the node that has a row does with it. The row is its value columns, and then its time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lookup {
    pub width: usize,
    pub filter: Option<Expr>,
    pub columns: Vec<Expr>,
}

pub fn pull(catalog: &Catalog, settings: &Settings, query: &Query) -> Result<Pull> {
    let source = catalog.source(&query.from.name)?;
    let clauses = [
        ("JOIN", query.joins.first().map(|it| it.relation.name.at)),
        ("WINDOW", query.window.map(|it| it.at)),
        ("GROUP BY", query.group_by.first().map(|it| it.at)),
        ("PARTITION BY", query.partition_by.first().map(|it| it.at)),
        ("HAVING", query.having.as_ref().map(|it| it.at)),
    ];
    if let Some((clause, at)) = clauses.into_iter().find_map(|(clause, at)| Some((clause, at?))) {
        refuse!(Clause at at, "a pull query has no {clause}; add EMIT CHANGES for a push query");
    }
    if source.kind == SourceKind::Stream {
        let selection = select(catalog, settings, query, Purpose::Transient)?;
        if selection.kind == SourceKind::Table {
            refuse!(Clause at query.at, "a pull query has no aggregates; add EMIT CHANGES for a push query");
        }
        return Ok(Pull::Stream(selection));
    }
    let Some(holder) = catalog.defining_query(&source.name) else {
        let name = &source.name;
        refuse!(
            NotQueryable at query.from.name.at,
            "no query keeps the rows of {name}; add EMIT CHANGES, or ask a table made by CREATE SOURCE \
             TABLE or CREATE TABLE ... AS SELECT * FROM {name}"
        );
    };
    let scope = scope_of(source, &query.from.alias.text);
    let filter = query
        .filter
        .as_ref()
        .map(|node| Checker::new(catalog, &scope, "WHERE").condition(node))
        .transpose()?;
    let outputs =
        Projection { catalog, scope: &scope, query, partition_by: &[], shows_windows: true }.outputs()?;
    check_unique(&outputs)?;
    if let Some(output) = outputs
        .iter()
        .find(|it| it.expr.any(&|it| functions::kind_of(it).is_some_and(|it| it != Kind::Scalar)))
    {
        refuse!(
            Clause at output.at,
            "a pull query has no aggregates or table functions; add EMIT CHANGES for a push query"
        );
    }
    let parts = Vec::from_iter(scope.0.iter().filter(|it| it.origin == Origin::Key).map(|it| &it.expr));
    let keys = filter.as_ref().map(|filter| keys_of(filter, &parts)).transpose()?.flatten();
    if keys.is_none()
        && !settings.is("ksql.query.pull.table.scan.enabled")
        && !filter.as_ref().is_some_and(|it| is_range(it, &parts))
    {
        refuse!(
            Lookup at query.at,
            "this would scan the table, and 'ksql.query.pull.table.scan.enabled' is off; give every key \
             column with = or IN"
        );
    }
    let is_key = |expr: &Expr| {
        scope.0.iter().any(|it| matches!(it.origin, Origin::Key | Origin::Window) && it.expr == *expr)
    };
    let (columns, exprs) = outputs
        .into_iter()
        .map(|it| ((Field::new(it.name, it.expr.of.clone()), is_key(&it.expr)), it.expr))
        .unzip();
    let width = source.columns.iter().filter(|it| it.role != Role::Key).count();
    Ok(Pull::Table {
        query: holder.id.clone(),
        keys,
        lookup: Lookup { width, filter, columns: exprs },
        columns,
    })
}

fn scope_of(source: &Source, alias: &str) -> Scope {
    let values = source
        .columns
        .iter()
        .filter(|it| it.role != Role::Key)
        .map(|it| (&*it.field.name, Origin::Value, &it.field.of));
    let in_row = values.chain([("ROWTIME", Origin::Pseudo, &Type::Bigint)]).enumerate();
    let in_row =
        in_row.map(|(position, (name, origin, of))| (name.to_owned(), origin, Expr::column(position, of)));
    let visible = |(name, origin, expr)| Visible { source: Some(alias.to_owned()), name, origin, expr };
    Scope(source.key_columns().into_iter().chain(in_row).map(visible).collect())
}

/// All keys for which the condition can hold.
fn keys_of(condition: &Expr, parts: &[&Expr]) -> Result<Option<Vec<Value>>> {
    let mut keys = Vec::new();
    for branch in if condition.op == Op::Or { &condition.args[..] } else { std::slice::from_ref(condition) } {
        let Some(choices) = parts.iter().map(|part| values_of(branch, part)).collect::<Option<Vec<_>>>()
        else {
            return Ok(None);
        };
        if choices
            .iter()
            .try_fold(1, |count: usize, it| count.checked_mul(it.len()))
            .is_none_or(|it| it + keys.len() > MAX_KEYS)
        {
            return Ok(None);
        }
        for combination in choices.into_iter().multi_cartesian_product() {
            keys.push(eval::constant(&packed(combination))?);
        }
    }
    Ok(Some(keys.into_iter().filter(|key| !key.is_null()).sorted().dedup().collect()))
}

/// All values of one key column for which the condition can hold, and perhaps more.
fn values_of(condition: &Expr, part: &Expr) -> Option<Vec<Expr>> {
    // A wider number that is no value of the key's type finds some other key, which the filter then leaves out.
    let is_part = |it: &Expr| {
        it == part
            || (it.op == Op::Cast
                && it.args[0] == *part
                && part.of.digits().is_some()
                && it.of.digits().is_some()
                && is_widened(part, it))
    };
    let constants = |values: &[Expr]| {
        let is_constant = |it: &Expr| !it.reads_record() && !it.any(&functions::is_volatile);
        let narrowed = values.iter().map(|it| it.clone().cast(&part.of));
        // A double has two zeros, which are equal but differ as keys.
        (values.iter().all(is_constant) && part.of != Type::Double
            || values
                .iter()
                .all(|it| is_constant(it) && eval::constant(it).is_ok_and(|it| it.double() != 0.0)))
        .then(|| narrowed.filter(|it| eval::constant(it).is_ok()).collect())
    };
    match (&condition.op, &condition.args[..]) {
        (Op::And, conditions) => conditions.iter().filter_map(|it| values_of(it, part)).min_by_key(Vec::len),
        (Op::Or, conditions) => {
            Some(conditions.iter().map(|it| values_of(it, part)).collect::<Option<Vec<_>>>()?.concat())
        }
        (Op::Compare(Comparison::Equal) | Op::In, [column, values @ ..]) if is_part(column) => {
            constants(values)
        }
        (Op::Compare(Comparison::Equal), [value, column]) if is_part(column) => {
            constants(std::slice::from_ref(value))
        }
        _ => None,
    }
}

fn is_widened(from: &Expr, to: &Expr) -> bool {
    crate::check::coerce::wider(&from.of, &to.of).as_ref() == Some(&to.of)
}

/// One bound on a key of one column, which ksqlDB does not count as a scan.
fn is_range(condition: &Expr, parts: &[&Expr]) -> bool {
    let conditions = condition.clone().conjuncts();
    let mut on_key = conditions.iter().filter(|it| it.any(&|it| parts.contains(&it)));
    match (parts, on_key.next(), on_key.next()) {
        ([key], Some(Expr { op: Op::Compare(operator), args, .. }), None) => {
            operator.needs_order()
                && matches!(key.of, Type::String | Type::Bytes)
                && args.iter().any(|it| !it.reads_record())
        }
        _ => false,
    }
}
