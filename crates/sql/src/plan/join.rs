//! Joins: how each is done, and what its result is keyed by.

use super::relation::Relation;
use super::{JoinKind, JoinMethod, Operator, Step};
use crate::catalog::{Catalog, KeyWindow, SourceKind};
use crate::check::{Checker, Origin, Scope, Visible};
use crate::clock::DAY;
use crate::expr::{Comparison, Expr, Op};
use crate::syntax::ast::{Form, Join, Node, Within};
use crate::{Result, Type, refuse};

pub fn join(
    catalog: &Catalog,
    left: Relation,
    right: Relation,
    join: &Join,
    is_first: bool,
) -> Result<Relation> {
    let (width, at) = (left.step.width(), join.on.at);
    let mut scope = Scope(left.scope.0.clone());
    scope.0.extend(right.scope.0.iter().cloned().map(|mut it| {
        it.expr.move_columns(|position| position + width);
        it
    }));
    let [left_key, shifted_key] = sides(catalog, &scope, &join.on, width)?;
    let mut right_key = shifted_key.clone();
    right_key.move_columns(|position| position - width);
    check_windows(&left, &right, join)?;
    let (is_left_keyed, is_right_keyed) = (
        left.is_keyed_by(std::slice::from_ref(&left_key)),
        right.is_keyed_by(std::slice::from_ref(&right_key)),
    );
    if left.window.is_some() && !(is_left_keyed && is_right_keyed) {
        refuse!(JoinSources at at, "windowed sources are joined by their keys alone, which have the windows in them");
    } else if right.kind == SourceKind::Table && left.kind == SourceKind::Stream && !is_right_keyed {
        refuse!(JoinCondition at at, "a stream is joined with a table by the table's whole primary key");
    } else if right.kind == SourceKind::Table && !is_right_keyed {
        refuse!(JoinCondition at at, "tables are joined by the whole primary key of the right one");
    }
    let method = method(left.kind, right.kind, join, (!is_left_keyed).then_some(&left_key), is_first)?;
    let is_foreign = matches!(method, JoinMethod::Foreign(_));

    let mut equals = if is_left_keyed { left.key[0].clone() } else { vec![left_key.clone()] };
    equals.push(shifted_key);
    let (key, kind, window) =
        (if is_foreign { left.key.clone() } else { vec![equals] }, left.kind, left.window);
    let keyed = |side: Relation, is_keyed: bool, key: Expr| match is_keyed || is_foreign {
        true => side.placed().stored().step,
        false => side.step.then(Operator::Rekey { key, of_null: Expr::leaf(Op::Null, Type::Null) }),
    };
    let inputs = vec![keyed(left, is_left_keyed, left_key), keyed(right, is_right_keyed, right_key)];
    let step = Step { operator: Operator::Join(join.kind, method), inputs };
    // A key that an earlier join made up goes when it is the key no longer.
    scope.0.retain(|it| it.source.is_some() || key[0].contains(&it.expr));
    let joined = Relation { step, scope, kind, key, window, is_placed: true };
    let has_column = joined.key[0].iter().any(|it| matches!(it.op, Op::Column(_)));
    Ok(if join.kind == JoinKind::Full || !has_column { with_own_key(joined, join.kind) } else { joined })
}

/// The left source's expression, and the right one's.
fn sides(catalog: &Catalog, scope: &Scope, on: &Node, left_width: usize) -> Result<[Expr; 2]> {
    if !matches!(on.form, Form::Compare(Comparison::Equal)) {
        refuse!(
            JoinCondition at on.at,
            "a join's condition is one equation; join by a STRUCT, or put the rest in WHERE"
        );
    }
    let mut checker = Checker::new(catalog, scope, "ON");
    let mut sides = [checker.check(&on.parts[0])?, checker.check(&on.parts[1])?];
    let source_of = |position: usize| {
        &scope.0.iter().find(|it| it.expr.op == Op::Column(position)).expect("it was found").source
    };
    for (side, node) in sides.iter().zip(&on.parts) {
        if itertools::Itertools::all_equal_value(&mut side.columns().into_iter().map(source_of)).is_err() {
            refuse!(
                JoinCondition at node.at,
                "each side of a join's condition takes its columns from exactly one source"
            );
        }
    }
    sides.sort_by_key(|side| side.columns()[0]);
    if sides[0].columns()[0] >= left_width || sides[1].columns()[0] < left_width {
        refuse!(
            JoinCondition at on.at,
            "one side of the condition is of the source that is joined, and the other of an earlier one"
        );
    } else if sides[0].of != sides[1].of {
        refuse!(JoinCondition at on.at, "the sides of the condition are {} and {}; cast one", sides[0].of, sides[1].of);
    } else if sides[0].of.find(&|it| matches!(it, Type::Map(..))).is_some() {
        refuse!(Key at on.at, "a join's key cannot hold a map, whose entries could be in any order");
    }
    Ok(sides)
}

fn check_windows(left: &Relation, right: &Relation, join: &Join) -> Result<()> {
    let shape = |side: &Relation| side.window.map(|window| window.size().is_some());
    if shape(left) != shape(right) {
        let [left, right] = [left, right].map(|side| side.window.map_or("no", KeyWindow::name));
        refuse!(
            JoinSources at join.relation.name.at,
            "keys with {left} windows never equal those with {right} windows"
        );
    }
    Ok(())
}

/// `foreign_key` is the left expression, unless that is the left key.
fn method(
    left: SourceKind,
    right: SourceKind,
    join: &Join,
    foreign_key: Option<&Expr>,
    is_first: bool,
) -> Result<JoinMethod> {
    use SourceKind::{Stream, Table};
    let (at, keeps_right) = (join.relation.name.at, matches!(join.kind, JoinKind::Right | JoinKind::Full));
    Ok(match (left, right, join.within, foreign_key) {
        (Table, Stream, ..) => {
            refuse!(JoinSources at at, "a table cannot be joined with a stream; put the stream first")
        }
        (Stream, Stream, Some(Within { before, after, grace }), _) => {
            let is_eager = grace.is_none();
            JoinMethod::Streams { before, after, grace: grace.unwrap_or((DAY - 2 * before).max(0)), is_eager }
        }
        (Stream, Stream, None, _) => {
            refuse!(JoinSources at at, "streams are joined within some time; add WITHIN, as in WITHIN 1 HOUR")
        }
        (_, _, Some(_), _) => refuse!(JoinSources at at, "only a join of two streams has WITHIN"),
        (Stream, Table, ..) if keeps_right => {
            refuse!(JoinSources at at, "a stream has an inner or a LEFT JOIN with a table")
        }
        (Stream, Table, ..) => JoinMethod::Lookup,
        (Table, Table, _, None) => JoinMethod::Tables,
        _ if keeps_right => refuse!(JoinSources at at, "a join by a foreign key is an inner or a LEFT JOIN"),
        _ if !is_first => {
            refuse!(JoinCondition at join.on.at, "only the first of several joins can be by a foreign key")
        }
        (Table, Table, _, Some(key)) => JoinMethod::Foreign(key.clone()),
    })
}

/// Where no column is sure to hold the key, one is made up for it.
fn with_own_key(mut joined: Relation, kind: JoinKind) -> Relation {
    joined.scope.0.retain(|it| it.source.is_some());
    let is_free = |name: &String| !joined.scope.0.iter().any(|it| it.name == *name);
    let name =
        ["ROWKEY".to_owned()].into_iter().chain((1..).map(|number| format!("ROWKEY_{number}"))).find(is_free);
    let (width, equals) = (joined.step.width(), joined.key[0].clone());
    let key = super::relation::key_exprs(std::slice::from_ref(&equals[0].of), joined.window).remove(0);
    let column = Expr::column(width, &key.of);
    let all = (0..width).map(|position| Expr::column(position, &Type::Null)).chain([key]);
    joined.scope.0.insert(
        0,
        Visible { source: None, name: name.expect("one is free"), origin: Origin::Key, expr: column.clone() },
    );
    joined.key =
        vec![[column].into_iter().chain(equals.into_iter().filter(|_| kind != JoinKind::Full)).collect()];
    joined.then(Operator::Project(all.collect()))
}
