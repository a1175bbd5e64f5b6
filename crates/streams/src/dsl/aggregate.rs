//! Aggregates over all time: of streams, of streams with hot keys, and of tables.

use std::sync::Arc;

use super::port::{Port, Record};
use super::table::Change;
use super::{Shared, Stream, Table};
use crate::Data;
use crate::data::{self, KeyGroup};
use crate::state::{Key, Reader, Space, read_time, stamp, unstamp};
use crate::topology::{Drive, NodeId};

/// Takes in one more value. `None` is the aggregate of none.
pub(super) trait Fold<V, A>: Fn(Option<A>, V) -> A + Shared {}

impl<V, A, F: Fn(Option<A>, V) -> A + Shared> Fold<V, A> for F {}

pub(super) fn counting<V>(count: Option<u64>, _: V) -> u64 {
    count.unwrap_or(0) + 1
}

pub(super) fn summing(count: Option<u64>, more: u64) -> u64 {
    count.unwrap_or(0) + more
}

pub(super) fn reducing<V>(combine: impl Fn(V, V) -> V + Shared) -> impl Fold<V, V> + Clone {
    let combine = Arc::new(combine);
    move |old: Option<V>, value| match old {
        Some(old) => combine(old, value),
        None => value,
    }
}

pub(super) fn folding<V, A: Data + Sync>(initial: A, add: impl Fn(A, V) -> A + Shared) -> impl Fold<V, A> {
    move |old: Option<A>, value| add(old.unwrap_or_else(|| initial.clone()), value)
}

impl<'a, K: Data, V: Clone + 'static> Stream<'a, K, V> {
    /// How many records each key has had.
    pub fn count(&self) -> Table<'a, K, u64> {
        let node = self.builder.node("count", "");
        self.without_values(node).fold(node, "a count", counting)
    }

    /// Aggregates within each task first, so that a hot key sends one record a commit through the repartition.
    pub fn pre_aggregated(&self) -> PreAggregated<'a, K, V> {
        PreAggregated(self.clone())
    }

    /// Values that are only counted need not pass through a repartition.
    pub(super) fn without_values(&self, owner: NodeId) -> Stream<'a, K, ()> {
        self.through(self.builder.part("map-values", owner, "keys"), |cx, record, out| {
            out.emit(cx, record.with(()))
        })
    }
}

impl<'a, K: Data, V: Data> Stream<'a, K, V> {
    /// Combines each key's values into one.
    pub fn reduce(&self, combine: impl Fn(V, V) -> V + Shared) -> Table<'a, K, V> {
        self.fold(self.builder.node("reduce", ""), "a reduction", reducing(combine))
    }

    /// Folds each key's values into an aggregate, which starts as `initial`.
    pub fn aggregate<A: Data + Sync>(&self, initial: A, add: impl Fn(A, V) -> A + Shared) -> Table<'a, K, A> {
        self.fold(self.builder.node("aggregate", ""), "an aggregate", folding(initial, add))
    }

    fn fold<A: Data>(&self, node: NodeId, kind: &str, fold: impl Fold<V, A>) -> Table<'a, K, A> {
        let input = self.in_place(node);
        let (table, plain, publisher) = input.empty_table(node, kind);
        input.feed(node, move |cx, Record { key, value, time }| {
            let place = plain.key(cx, &key)?;
            let old = cx.get(&place)?.map(unstamp).transpose()?;
            publisher.update(cx, (place, old), (key, time), |old| fold(old, value))
        });
        table
    }
}

/// A stream that is aggregated in two steps. The result changes once for each commit upstream, not for each record,
/// and the order in which values are combined is not defined.
pub struct PreAggregated<'a, K, V>(Stream<'a, K, V>);

impl<'a, K: Data, V: Clone + 'static> PreAggregated<'a, K, V> {
    /// See [`Stream::count`].
    pub fn count(&self) -> Table<'a, K, u64> {
        self.in_two_steps(("count", "a count"), counting, summing)
    }

    /// See [`Stream::reduce`].
    pub fn reduce(&self, combine: impl Fn(V, V) -> V + Shared) -> Table<'a, K, V>
    where
        V: Data,
    {
        let fold = reducing(combine);
        self.in_two_steps(("reduce", "a reduction"), fold.clone(), fold)
    }

    /// See [`Stream::aggregate`]. `merge` combines two aggregates, and `initial` must make no difference to it.
    pub fn aggregate<A: Data + Sync>(
        &self,
        initial: A,
        add: impl Fn(A, V) -> A + Shared,
        merge: impl Fn(A, A) -> A + Shared,
    ) -> Table<'a, K, A> {
        self.in_two_steps(("aggregate", "an aggregate"), folding(initial, add), reducing(merge))
    }

    /// Partial results are entries that are written and removed in one transaction, so they reach no changelog.
    fn in_two_steps<A: Data>(
        &self,
        (node_kind, state_kind): (&'static str, &str),
        add: impl Fold<V, A>,
        merge: impl Fold<A, A>,
    ) -> Table<'a, K, A> {
        let builder = self.0.builder;
        let node = builder.node(node_kind, "");
        let (local, port) = (builder.part("pre-aggregate", node, "local"), Port::new());
        let (space, out) = (Space(builder.state(local, String::new(), None), 0), port.clone());
        let flush =
            builder.timer(space, builder.clock(local, "commit", Drive::Commit), 0, move |cx, entry| {
                let (value, time) = unstamp(&entry.value)?;
                out.emit(cx, Record { key: data::decode::<K>(read_time(entry.key.middle()).1)?, value, time })
            });
        self.0.feed(local, move |cx, Record { key, value, time }| {
            let place: Key = cx.key(space).time(0).data(&key)?.grouped(KeyGroup(cx.lane_number() as u16));
            let (old, old_time) = cx.get(&place)?.map(unstamp).transpose()?.unzip();
            cx.wake(flush, 0);
            cx.set(place, Some(stamp(&add(old, value), time.max(old_time.unwrap_or(time)))?))
        });
        let partials = Stream { builder, node: local, port, placement: None, timing: self.0.timing.clone() };
        partials.fold(node, state_kind, merge)
    }
}

/// A table's rows under new keys, of which each may have many.
pub struct GroupedTable<'a, K, V>(Stream<'a, K, Change<V>>);

impl<'a, K: Data, V: Clone + 'static> Table<'a, K, V> {
    /// Regroups the rows, to aggregate them. A row that changes is taken out of its old group, and added to its new.
    ///
    /// `regroup` is called again for old values, and must give the same answer.
    pub fn group_by<L: Data, W: Data>(
        &self,
        regroup: impl Fn(&K, V) -> (L, W) + Shared,
    ) -> GroupedTable<'a, L, W> {
        let node = self.changes.builder.node("group-by", "");
        GroupedTable(self.with_old().rekeyed(
            node,
            move |cx, Record { key, value: Change { old, new }, time }, out| {
                let mut emit = |key, old, new| out.emit(cx, Record { key, value: Change { old, new }, time });
                match [old, new].map(|value| value.map(|value| regroup(&key, value))) {
                    // As one change, so that no total is seen without the row.
                    [Some((from, old)), Some((to, new))]
                        if Key::default().data(&from)? == Key::default().data(&to)? =>
                    {
                        emit(to, Some(old), Some(new))
                    }
                    [old, new] => {
                        old.map_or(Ok(()), |(from, old)| emit(from, Some(old), None))?;
                        new.map_or(Ok(()), |(to, new)| emit(to, None, Some(new)))
                    }
                }
            },
        ))
    }
}

impl<'a, K: Data, V: Data> GroupedTable<'a, K, V> {
    /// How many rows each group has.
    pub fn count(&self) -> Table<'a, K, u64> {
        self.fold(("count", "a count of rows"), counting, |count, _| count.saturating_sub(1))
    }

    /// Combines each group's rows into one value.
    pub fn reduce(
        &self,
        add: impl Fn(V, V) -> V + Shared,
        subtract: impl Fn(V, V) -> V + Shared,
    ) -> Table<'a, K, V> {
        self.fold(("reduce", "a reduction of rows"), reducing(add), subtract)
    }

    /// Folds each group's rows into an aggregate, which starts as `initial`.
    pub fn aggregate<A: Data + Sync>(
        &self,
        initial: A,
        add: impl Fn(A, V) -> A + Shared,
        subtract: impl Fn(A, V) -> A + Shared,
    ) -> Table<'a, K, A> {
        self.fold(("aggregate", "an aggregate of rows"), folding(initial, add), subtract)
    }

    fn fold<A: Data>(
        &self,
        (node_kind, state_kind): (&'static str, &str),
        add: impl Fold<V, A>,
        subtract: impl Fn(A, V) -> A + Shared,
    ) -> Table<'a, K, A> {
        let node = self.0.builder.node(node_kind, "");
        let input = self.0.in_place(node);
        let (table, plain, publisher) = input.empty_table(node, state_kind);
        input.feed(node, move |cx, Record { key, value: Change { old, new }, time }| {
            let place = plain.key(cx, &key)?;
            let stored = cx.get(&place)?.map(unstamp).transpose()?;
            // A row from before the aggregate was added to the topology has never been counted.
            if stored.is_none() && new.is_none() {
                return Ok(());
            }
            publisher.update(cx, (place, stored), (key, time), |total| {
                let total = total.map(|total| old.into_iter().fold(total, &subtract));
                match new {
                    Some(new) => add(total, new),
                    None => total.expect("there is a total, or a row to start one"),
                }
            })
        });
        table
    }
}
