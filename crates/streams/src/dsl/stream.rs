//! Streams, and the operators that need no state.

use std::sync::Arc;

use kasen_client::{Header, Offset, TopicPartition};

use super::builder::push;
use super::placement::Placement;
use super::port::{Port, Record};
use super::{Builder, Shared};
use crate::engine::{Context, check_time};
use crate::error::Outcome;
use crate::topology::{Naming, NodeId, Sink, Target, Timing};
use crate::{BoxError, Data, Topic};

const MAX_THREADS: usize = 256;

/// An endless series of records, each with a key, a value and a time.
///
/// Any number of operators may be added to one stream, and each gets every record. Operators that may change the
/// key cause a repartition before the next that has state, so prefer those that name values alone.
pub struct Stream<'a, K, V> {
    pub(super) builder: &'a Builder,
    pub(super) node: NodeId,
    pub(super) port: Arc<Port<K, V>>,
    /// `None` if a key may lie in any partition.
    pub(super) placement: Option<Placement<K>>,
    pub(super) timing: Timing,
}

/// Where a record came from.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Origin<'a> {
    /// The record's time, in milliseconds since 1970.
    pub time: i64,
    /// What the stage read it from, which may be a repartition topic. `None` if a timer or a closing window made it.
    pub position: Option<(&'a TopicPartition, Offset)>,
    /// Those of the record that was read. Whatever it leads to is written with them.
    pub headers: &'a [Header],
}

impl<K, V> Clone for Stream<'_, K, V> {
    fn clone(&self) -> Self {
        let Stream { builder, node, port, placement, timing } = self;
        Stream {
            builder,
            node: *node,
            port: port.clone(),
            placement: placement.clone(),
            timing: timing.clone(),
        }
    }
}

impl<'a, K: Data, V: Clone + 'static> Stream<'a, K, V> {
    /// Names the operator that made this stream, for metrics, errors, and its state across upgrades.
    pub fn named(self, name: &str) -> Self {
        self.builder.check_name("an operator's name", name);
        self.builder.graph().nodes[self.node].naming = Naming::Given(name.into());
        self
    }

    /// Lets each partition of this stream's stage use up to `count` threads, which share its key groups.
    ///
    /// Each key's records keep their order. The number can be changed at any restart.
    pub fn threads(self, count: usize) -> Self {
        self.builder.require(
            (1..=MAX_THREADS).contains(&count),
            format_args!("threads must be from 1 to {MAX_THREADS}"),
        );
        self.builder.graph().nodes[self.node].threads = count;
        self
    }

    /// Keeps the records for which `keep` holds.
    pub fn filter(&self, keep: impl Fn(&K, &V) -> bool + Shared) -> Self {
        self.same_keys(
            "filter",
            move |cx, record, out| {
                if keep(&record.key, &record.value) { out.emit(cx, record) } else { Ok(()) }
            },
        )
    }

    /// Splits the stream into the records for which `test` holds, and the rest.
    pub fn branch(&self, test: impl Fn(&K, &V) -> bool + Shared) -> (Self, Self) {
        let rest = Port::new();
        let other = rest.clone();
        let chosen = self.same_keys("branch", move |cx, record, out| {
            if test(&record.key, &record.value) { out.emit(cx, record) } else { other.emit(cx, record) }
        });
        (chosen.clone(), Stream { port: rest, ..chosen })
    }

    /// The records of both streams.
    pub fn merge(&self, other: &Self) -> Self {
        let mut merged = self.same_keys("merge", |cx, record, out| out.emit(cx, record));
        let out = merged.port.clone();
        other.feed(merged.node, move |cx, record| out.emit(cx, record));
        merged.placement =
            self.placement.as_ref().zip(other.placement.as_ref()).and_then(|(a, b)| a.merged(b));
        merged.timing = self.timing.with(&other.timing);
        merged
    }

    /// Shows each record to `look`. It may see one again after a failure, whatever the guarantee.
    pub fn inspect(&self, look: impl Fn(&K, &V) + Shared) -> Self {
        self.same_keys("inspect", move |cx, record, out| {
            look(&record.key, &record.value);
            out.emit(cx, record)
        })
    }

    /// Changes each value.
    pub fn map_values<W: Clone + 'static>(&self, change: impl Fn(V) -> W + Shared) -> Stream<'a, K, W> {
        self.same_keys("map-values", move |cx, record, out| out.emit(cx, record.map(&change)))
    }

    /// Changes each value, and sees its key and origin. An error is dealt with as [`OnError`](crate::OnError) says.
    pub fn try_map_values<W: Clone + 'static>(
        &self,
        change: impl Fn(&K, V, Origin<'_>) -> Result<W, BoxError> + Shared,
    ) -> Stream<'a, K, W> {
        self.same_keys("map-values", move |cx, Record { key, value, time }, out| {
            let value = change(&key, value, cx.origin(time))?;
            out.emit(cx, Record { key, value, time })
        })
    }

    /// Gives each record another time, with which it is written. The time of operators goes on as before.
    pub fn retime(&self, choose: impl Fn(&K, &V, i64) -> Result<i64, BoxError> + Shared) -> Self {
        self.same_keys("retime", move |cx, record, out| {
            let time = check_time(choose(&record.key, &record.value, record.time)?)?;
            out.emit(cx, Record { time, ..record })
        })
    }

    /// Turns each value into any number of them.
    pub fn flat_map_values<I>(&self, expand: impl Fn(V) -> I + Shared) -> Stream<'a, K, I::Item>
    where
        I: IntoIterator<Item: Clone + 'static>,
    {
        self.same_keys("flat-map-values", move |cx, Record { key, value, time }, out| {
            expand(value)
                .into_iter()
                .try_for_each(|value| out.emit(cx, Record { key: key.clone(), value, time }))
        })
    }

    /// Gives each record a new key.
    pub fn key_by<L: Data>(&self, choose: impl Fn(&K, &V) -> L + Shared) -> Stream<'a, L, V> {
        self.new_keys("key-by", move |cx, Record { key, value, time }, out| {
            out.emit(cx, Record { key: choose(&key, &value), value, time })
        })
    }

    /// Changes each key and value.
    pub fn map<L: Data, W: Clone + 'static>(
        &self,
        change: impl Fn(K, V) -> (L, W) + Shared,
    ) -> Stream<'a, L, W> {
        self.new_keys("map", move |cx, Record { key, value, time }, out| {
            let (key, value) = change(key, value);
            out.emit(cx, Record { key, value, time })
        })
    }

    /// Turns each record into any number of them.
    pub fn flat_map<L: Data, W: Clone + 'static, I: IntoIterator<Item = (L, W)>>(
        &self,
        expand: impl Fn(K, V) -> I + Shared,
    ) -> Stream<'a, L, W> {
        self.new_keys("flat-map", move |cx, Record { key, value, time }, out| {
            expand(key, value)
                .into_iter()
                .try_for_each(|(key, value)| out.emit(cx, Record { key, value, time }))
        })
    }

    /// Writes the records to a topic, which is created if it is missing.
    pub fn to(&self, topic: &Topic<K, V>) {
        self.write(topic, |value| Some(value));
    }

    /// Where `present` finds no value, null is written.
    pub(super) fn write<W: 'static>(&self, topic: &Topic<K, W>, present: fn(&V) -> Option<&W>) {
        self.builder.check_topic(&topic.name);
        let (node, topic) = (self.builder.node("write", topic.name()), topic.clone());
        let sink =
            push(&mut self.builder.graph().sinks, Sink { node, target: Target::Topic(topic.name.clone()) });
        self.feed(node, move |cx, Record { key, value, time }| {
            let (count, mut draft) = (cx.partitions_of(sink), cx.draft());
            if !topic.key.is_null(&key) {
                topic.key.encode(&key, draft.key())?;
            }
            let partition = topic.partition(&key, draft.written_key(), count)?;
            if let Some(value) = present(&value).filter(|value| !topic.value.is_null(value)) {
                topic.value.encode(value, draft.value())?;
            }
            draft.send(sink, partition, time)
        });
    }

    pub(super) fn feed(
        &self,
        node: NodeId,
        call: impl Fn(&mut Context<'_>, Record<K, V>) -> Outcome + Shared,
    ) {
        self.builder.graph().nodes[node].parents.push(self.node);
        self.port.attach(node, call);
    }

    /// What `node` emits, under the same keys. Nothing feeds it yet.
    pub(super) fn output<W: Clone>(&self, node: NodeId) -> Stream<'a, K, W> {
        Stream {
            builder: self.builder,
            node,
            port: Port::new(),
            placement: self.placement.clone(),
            timing: self.timing.clone(),
        }
    }

    /// Makes `node` an operator with this one input, which keeps the keys.
    pub(super) fn through<W: Clone + 'static>(
        &self,
        node: NodeId,
        call: impl Fn(&mut Context<'_>, Record<K, V>, &Port<K, W>) -> Outcome + Shared,
    ) -> Stream<'a, K, W> {
        let output = self.output(node);
        let out = output.port.clone();
        self.feed(node, move |cx, record| call(cx, record, &out));
        output
    }

    pub(super) fn same_keys<W: Clone + 'static>(
        &self,
        kind: &'static str,
        call: impl Fn(&mut Context<'_>, Record<K, V>, &Port<K, W>) -> Outcome + Shared,
    ) -> Stream<'a, K, W> {
        self.through(self.builder.node(kind, ""), call)
    }

    fn new_keys<L: Data, W: Clone + 'static>(
        &self,
        kind: &'static str,
        call: impl Fn(&mut Context<'_>, Record<K, V>, &Port<L, W>) -> Outcome + Shared,
    ) -> Stream<'a, L, W> {
        self.rekeyed(self.builder.node(kind, ""), call)
    }

    /// Like `through`, with other keys.
    pub(super) fn rekeyed<L: Data, W: Clone + 'static>(
        &self,
        node: NodeId,
        call: impl Fn(&mut Context<'_>, Record<K, V>, &Port<L, W>) -> Outcome + Shared,
    ) -> Stream<'a, L, W> {
        let port = Port::new();
        let out = port.clone();
        self.feed(node, move |cx, record| call(cx, record, &out));
        Stream { builder: self.builder, node, port, placement: None, timing: self.timing.clone() }
    }
}
