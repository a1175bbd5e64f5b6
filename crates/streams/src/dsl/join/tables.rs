//! Two tables joined by their keys.

use std::sync::Arc;

use super::{Joiner, Kind, inner, left};
use crate::Data;
use crate::dsl::port::Record;
use crate::dsl::rows::{Plain, Rows};
use crate::dsl::table::{Change, Publisher};
use crate::dsl::{Shared, Stream, Table};
use crate::engine::Context;
use crate::error::Outcome;

impl<'a, K: Data, V: Clone + 'static> Table<'a, K, V> {
    /// A row for each key that both tables have.
    pub fn join<W: Data, J: Data>(
        &self,
        other: &Table<'a, K, W>,
        join: impl Fn(V, W) -> J + Shared,
    ) -> Table<'a, K, J> {
        self.join_by_key(other, Kind::Inner, inner(join))
    }

    /// A row for each key that this table has.
    pub fn left_join<W: Data, J: Data>(
        &self,
        other: &Table<'a, K, W>,
        join: impl Fn(V, Option<W>) -> J + Shared,
    ) -> Table<'a, K, J> {
        self.join_by_key(other, Kind::Left, left(join))
    }

    /// A row for each key that either table has.
    pub fn outer_join<W: Data, J: Data>(
        &self,
        other: &Table<'a, K, W>,
        join: impl Fn(Option<V>, Option<W>) -> J + Shared,
    ) -> Table<'a, K, J> {
        self.join_by_key(other, Kind::Outer, join)
    }

    /// The result is stored, since its old rows cannot be worked out again if one record has changed both sides.
    fn join_by_key<W: Data, J: Data>(
        &self,
        other: &Table<'a, K, W>,
        kind: Kind,
        join: impl Joiner<V, W, J>,
    ) -> Table<'a, K, J> {
        let (builder, place) = (self.changes.builder, self.changes.place());
        let node = builder.node(kind.name(), "of tables");
        let other = match place.merged(other.changes.place()) {
            Some(_) => other.clone(),
            None => other
                .changes
                .beside(place, node, "repartition")
                .stored_by(builder.part("table", node, "right"), |change| change.new),
        };
        let placement = place.merged(other.changes.place());
        let both = Stream {
            placement,
            timing: self.changes.timing.with(&other.changes.timing),
            ..self.changes.clone()
        };
        let (table, plain, publisher) = both.empty_table(node, &format!("the {} of tables", kind.name()));
        let join = Arc::new(move |left: Option<V>, right: Option<W>| {
            kind.has_result(left.is_some(), right.is_some()).then(|| join(left, right))
        });
        let flipped = join.clone();
        let result = (plain, publisher);
        self.with_old().feed(
            node,
            side(other.rows.clone(), kind.keeps_left(), result.clone(), move |own, other| join(own, other)),
        );
        other.with_old().feed(
            node,
            side(self.rows.clone(), kind.keeps_right(), result, move |own, other| flipped(other, own)),
        );
        table
    }
}

fn side<K: Data, V: 'static, W: 'static, J: Data>(
    other: Arc<dyn Rows<K, W>>,
    is_kept: bool,
    (plain, publisher): (Plain, Publisher<K, J>),
    join: impl Fn(Option<V>, Option<W>) -> Option<J> + Shared,
) -> impl Fn(&mut Context<'_>, Record<K, Change<V>>) -> Outcome + Shared {
    move |cx, Record { key, value: Change { old, new }, time }| {
        let (other, other_time) = other.get(cx, &key)?.unzip();
        let place = plain.key(cx, &key)?;
        let concerns_result = other.is_some() || (is_kept && (old.is_some() || new.is_some()));
        // If one record has deleted both sides, neither finds the other.
        if !concerns_result && crate::state::Reader::get(cx, &place)?.is_none() {
            return Ok(());
        }
        publisher.set(
            cx,
            place,
            Record { key, value: join(new, other), time: time.max(other_time.unwrap_or(time)) },
        )
    }
}
