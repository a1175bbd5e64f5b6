//! Functions of arrays and maps, those that choose among nulls, and those that make rows of arrays.

use std::collections::BTreeSet;

use super::Pattern::*;
use super::{Apply, Body, Call, Function, Invoke, array, check_bytes, function};
use crate::error::{Outcome, flaw};
use crate::expr::Expr;
use crate::{Field, Type, Value, limits, spell};

pub fn all() -> Vec<Function> {
    let (list, lists, map) = (Array(&T), [Array(&T); 2], Map(&K, &V));
    let first_present = |a: &[Value]| Ok(a.iter().find(|it| !it.is_null()).cloned().into());
    vec![
        function("ARRAY_CONCAT", "The elements of both. It is NULL only if both are.")
            .plain(&lists, list, |a| either(a, || array(a.iter().flat_map(Value::items).cloned())))
            .taking_nulls(),
        function("ARRAY_CONTAINS", "Whether it has that element, which may be NULL.")
            .plain(&[list, T], Boolean, |a| Ok(a[0].items().contains(&a[1]).into()))
            .taking_nulls(),
        function("ARRAY_DISTINCT", "Each element once, where it first occurs.")
            .plain(&[list], list, |a| distinct(a[0].items())),
        function("ARRAY_EXCEPT", "The distinct elements of the first that the second lacks.").plain(
            &lists,
            list,
            |a| among(a, false),
        ),
        function("ARRAY_INTERSECT", "The distinct elements of the first that the second has.").plain(
            &lists,
            list,
            |a| among(a, true),
        ),
        function("ARRAY_JOIN", "The elements as text, with a comma or the second between them.")
            .prepared(&[Array(&C), Optional(&Text)], Text, join)
            .taking_nulls(),
        function("ARRAY_LENGTH", "The number of elements.")
            .plain(&[list], Int, |a| Ok(a[0].items().len().into())),
        function("ARRAY_MAX", "The greatest element.")
            .plain(&[Array(&C)], C, |a| Ok(a[0].items().iter().max().cloned().into())),
        function("ARRAY_MIN", "The least element that is not NULL.").plain(&[Array(&C)], C, |a| {
            Ok(a[0].items().iter().filter(|it| !it.is_null()).min().cloned().into())
        }),
        function("ARRAY_REMOVE", "Without the elements that equal the second, which may be NULL.")
            .plain(&[list, T], list, |a| {
                either(&a[..1], || array(a[0].items().iter().filter(|it| **it != a[1]).cloned()))
            })
            .taking_nulls(),
        function("ARRAY_SORT", "Sorted, `'ASC'` or `'DESC'`, with NULLs last.").plain(
            &[Array(&C), Optional(&Text)],
            Array(&C),
            sort,
        ),
        function("ARRAY_UNION", "The distinct elements of both.")
            .plain(&lists, list, |a| distinct(a.iter().flat_map(Value::items))),
        function("AS_MAP", "The map of those keys and values.").plain(
            &[Array(&Text), list],
            Map(&Text, &T),
            |a| Ok(Value::map(a[0].items().iter().cloned().zip(a[1].items().iter().cloned()))),
        ),
        function("AS_VALUE", "The same. It copies a key column into the value.")
            .plain(&[T], T, |a| Ok(a[0].clone())),
        function("COALESCE", "The first that is not NULL.")
            .plain(&[T, Many(&T)], T, first_present)
            .taking_nulls(),
        function("ENTRIES", "The entries, which are sorted by key if the second is true.").plain(
            &[Map(&Text, &V), Boolean],
            Derived("ARRAY<STRUCT<K STRING, V V>>", entry_type),
            entries,
        ),
        function("FILTER", "The elements or entries for which the lambda is true.")
            .with(&[list, Lambda(&[T], &Boolean)], list, Body::Higher(filter))
            .with(&[map, Lambda(&[K, V], &Boolean)], map, Body::Higher(filter)),
        function("IFNULL", "The first, or if that is NULL the second.")
            .plain(&[T, T], T, first_present)
            .taking_nulls(),
        function("MAP_KEYS", "The keys.")
            .plain(&[map], Array(&K), |a| array(a[0].entries().iter().map(|it| it.0.clone()))),
        function("MAP_UNION", "The entries of both, where the second wins. It is NULL only if both are.")
            .plain(&[map, map], map, |a| {
                either(a, || Ok(Value::map(a.iter().flat_map(Value::entries).cloned())))
            })
            .taking_nulls(),
        function("MAP_VALUES", "The values.")
            .plain(&[map], Array(&V), |a| array(a[0].entries().iter().map(|it| it.1.clone()))),
        function("NULLIF", "The first, or NULL if it equals the second.")
            .plain(&[T, T], T, |a| Ok((a[0] != a[1]).then(|| a[0].clone()).into()))
            .taking_nulls(),
        function(
            "REDUCE",
            "The second, after the lambda has taken each element or entry into it. A NULL collection \
             is empty.",
        )
        .with(&[list, U, Lambda(&[U, T], &U)], U, Body::Higher(reduce))
        .with(&[map, U, Lambda(&[U, K, V], &U)], U, Body::Higher(reduce)),
        function(
            "SLICE",
            "The elements from one position to another, with both. A NULL position is that end.",
        )
        .plain(&[list, Int, Int], list, slice)
        .taking_nulls(),
        function(
            "TRANSFORM",
            "What the lambda makes of each element; or the two of each entry's key and value.",
        )
        .with(&[list, Lambda(&[T], &U)], Array(&U), Body::Higher(transform))
        .with(&[map, Lambda(&[K, V], &T), Lambda(&[K, V], &U)], Map(&T, &U), Body::Higher(transform)),
    ]
}

pub fn table_functions() -> Vec<Function> {
    vec![
        function("CUBE_EXPLODE", "A row for each way to make some of the elements NULL.").with(
            &[Array(&T)],
            Array(&T),
            Body::Table(cube),
        ),
        function(
            "EXPLODE",
            "A row for each element. Several table functions go side by side, and the shorter end in NULLs.",
        )
        .with(&[Array(&T)], T, Body::Table(|a| Ok(a[0].clone()))),
    ]
}

fn either(a: &[Value], work: impl FnOnce() -> Outcome<Value>) -> Outcome<Value> {
    if a.iter().all(Value::is_null) { Ok(Value::Null) } else { work() }
}

fn distinct<'a>(items: impl IntoIterator<Item = &'a Value>) -> Outcome<Value> {
    let mut seen = BTreeSet::new();
    array(items.into_iter().filter(|item| seen.insert(*item)).cloned())
}

fn among(a: &[Value], is_wanted: bool) -> Outcome<Value> {
    let others = BTreeSet::from_iter(a[1].items());
    distinct(a[0].items().iter().filter(|item| others.contains(item) == is_wanted))
}

fn join(call: &Call<'_>) -> Apply {
    let item = call.expr.args[0].of.parts()[0].clone();
    Box::new(move |a| {
        let (items, between) = (a[0].items(), a.get(1).map_or(",", Value::text));
        check_bytes(items.len() * between.len())?;
        either(&a[..1], || {
            Ok(Vec::from_iter(items.iter().map(|it| spell::text(it, &item))).join(between).into())
        })
    })
}

fn sort(a: &[Value]) -> Outcome<Value> {
    let is_descending = match &*a.get(1).map_or("ASC", Value::text).to_uppercase() {
        "ASC" | "ASCENDING" => false,
        "DESC" | "DESCENDING" => true,
        _ => flaw!("the order is 'ASC' or 'DESC'"),
    };
    let mut items = a[0].items().to_vec();
    items.sort_by(|x, y| if is_descending { y.cmp(x) } else { (x.is_null(), x).cmp(&(y.is_null(), y)) });
    Ok(Value::from_iter(items))
}

fn entry_type(args: &[Expr]) -> Type {
    let fields =
        ["K", "V"].into_iter().zip(args[0].of.parts()).map(|(name, of)| Field::new(name, of.clone()));
    Type::array(Type::Struct(fields.collect()))
}

fn entries(a: &[Value]) -> Outcome<Value> {
    let mut entries = a[0].entries().to_vec();
    if a[1].is_true() {
        entries.sort();
    }
    array(entries.into_iter().map(|(key, value)| Value::from_iter([key, value])))
}

fn slice(a: &[Value]) -> Outcome<Value> {
    let bound =
        |value: &Value, end: usize| if value.is_null() { Some(end) } else { value.integer().try_into().ok() };
    let items = || a[0].items().get(bound(&a[1], 1)?.checked_sub(1)?..bound(&a[2], a[0].items().len())?);
    Ok(items().filter(|_| !a[0].is_null()).map(|items| Value::from_iter(items.iter().cloned())).into())
}

/// What a lambda gets of each element or entry.
fn parts(collection: &Value) -> impl Iterator<Item = Vec<Value>> {
    let entries = collection.entries().iter().map(|(key, value)| vec![key.clone(), value.clone()]);
    collection.items().iter().map(|item| vec![item.clone()]).chain(entries)
}

fn rebuilt(model: &Value, parts: Vec<Vec<Value>>) -> Value {
    match model {
        Value::Null => Value::Null,
        Value::Map(_) => Value::map(parts.into_iter().map(|mut it| (it.remove(0), it.remove(0)))),
        _ => parts.into_iter().flatten().collect(),
    }
}

fn filter(a: &[Value], invoke: &mut Invoke<'_>) -> Outcome<Value> {
    let kept =
        parts(&a[0]).filter_map(|part| invoke(0, &part).map(|it| it.is_true().then_some(part)).transpose());
    Ok(rebuilt(&a[0], kept.collect::<Outcome<_>>()?))
}

fn transform(a: &[Value], invoke: &mut Invoke<'_>) -> Outcome<Value> {
    let changed = parts(&a[0]).map(|part| (0..part.len()).map(|lambda| invoke(lambda, &part)).collect());
    let result = rebuilt(&a[0], changed.collect::<Outcome<_>>()?);
    if result.entries().len() < a[0].entries().len() {
        flaw!("two entries get the same key");
    }
    Ok(result)
}

fn reduce(a: &[Value], invoke: &mut Invoke<'_>) -> Outcome<Value> {
    either(&a[1..], || {
        parts(&a[0]).try_fold(a[1].clone(), |state, part| invoke(0, &[vec![state], part].concat()))
    })
}

fn cube(a: &[Value]) -> Outcome<Value> {
    let items = a[0].items();
    let present = items.iter().filter(|item| !item.is_null()).count();
    if present > limits::ELEMENTS.ilog2() as usize || items.len() << present > 16 * limits::ELEMENTS {
        flaw!("the cube of {} elements is too large", items.len());
    }
    let row = |choice: usize| {
        let mut bits = (0..present).rev().map(|bit| choice >> bit & 1 == 1);
        Value::from_iter(
            items.iter().map(|item| (!item.is_null() && bits.next() == Some(true)).then(|| item.clone())),
        )
    };
    either(a, || array((0..1 << present).map(row)))
}
