//! Where a topology starts.

use std::cell::{RefCell, RefMut};
use std::fmt;
use std::sync::Arc;

use super::placement::{Placement, Scheme};
use super::port::{Port, Record};
use super::{Shared, Stream, Table};
use crate::codec::decode_nullable;
use crate::config::check_name;
use crate::data::KeyGroup;
use crate::engine::{Context, Input};
use crate::error::Outcome;
use crate::state::{Entry, Space, StateId};
use crate::topology::{
    Clock, ClockId, Contents, Decoded, Drive, Feed, Graph, Naming, Node, NodeId, Source, SourceId, StateSpec,
    TimerId, TimerSpec, Timing,
};
use crate::{BoxError, Data, Result, Topic, Topology};

/// Collects the operators of a [`Topology`].
#[derive(Default)]
pub struct Builder {
    graph: RefCell<Graph>,
}

impl Builder {
    /// An empty topology.
    pub fn new() -> Builder {
        Builder::default()
    }

    /// Reads a topic as a stream of events.
    pub fn stream<K: Data, V: Clone + Send + 'static>(&self, topic: &Topic<K, V>) -> Stream<'_, K, V> {
        let mut stream = self.stream_in_place(topic);
        stream.placement.take_if(|_| topic.key.null().is_some());
        stream
    }

    /// Like [`stream`](Self::stream), but null keys cause no repartition. They lie in any partition, so leave them
    /// out before an operator with state.
    pub fn stream_in_place<K: Data, V: Clone + Send + 'static>(
        &self,
        topic: &Topic<K, V>,
    ) -> Stream<'_, K, V> {
        let codec = topic.value.clone();
        self.read(topic, false, move |bytes| decode_nullable(&*codec, "value", bytes), |value| Some(value))
    }

    /// Reads a topic as a table: each key has its latest value, and a null value deletes it.
    pub fn table<K: Data, V: Data>(&self, topic: &Topic<K, V>) -> Table<'_, K, V> {
        self.changes(topic).to_table()
    }

    /// Reads a topic as [`table`](Self::table) does, but stores nothing yet, so that rows can be cut down first.
    pub fn changes<K: Data, V: Data>(&self, topic: &Topic<K, V>) -> Stream<'_, K, Option<V>> {
        let codec = topic.value.clone();
        let decode =
            move |bytes: Option<&[u8]>| bytes.map(|_| decode_nullable(&*codec, "value", bytes)).transpose();
        self.read(topic, true, decode, Option::as_ref)
    }

    /// Checks the topology, and finishes it.
    pub fn build(self) -> Result<Topology> {
        Ok(Topology(Arc::new(self.graph.into_inner().finish()?)))
    }

    /// `present` finds the value from which an event time is taken. A deletion has its record's own.
    fn read<K: Data, V: 'static, W: Clone + Send + 'static>(
        &self,
        topic: &Topic<K, V>,
        is_table: bool,
        decode_value: impl Fn(Option<&[u8]>) -> Result<W, BoxError> + Shared,
        present: fn(&W) -> Option<&V>,
    ) -> Stream<'_, K, W> {
        self.check_topic(&topic.name);
        let (node, port, codec) = (self.node("read", topic.name()), Port::new(), topic.key.clone());
        let decode_key = move |input: &Input| match input.key() {
            None if is_table => Err("the key is null, which a table's cannot be".into()),
            key => decode_nullable(&*codec, "key", key),
        };
        let key_of = decode_key.clone();
        let decode =
            Arc::new(move |input: &Input| Outcome::Ok((decode_key(input)?, decode_value(input.value())?)));
        let event_time = topic.event_time.clone().map(|time| {
            let decode = decode.clone();
            Box::new(move |input: &Input| {
                let (key, value) = decode(input)?;
                let time = present(&value).map_or(Ok(input.time), |value| time(&key, value))?;
                Ok((time, Box::new((key, value)) as Decoded))
            }) as _
        });
        let out = port.clone();
        let source = self.source(Source {
            node,
            feed: Feed::Topic { name: topic.name.clone(), is_table },
            group: Box::new(move |input| KeyGroup::of(&key_of(input)?)),
            event_time,
            run: Box::new(move |cx, input, decoded| {
                let (key, value): (K, W) = match decoded {
                    Some(decoded) => *decoded.downcast().expect("this source decoded it"),
                    None => decode(input)?,
                };
                if cx.is_stateful() {
                    cx.group = KeyGroup::of(&key)?;
                }
                out.emit(cx, Record { key, value, time: input.time })
            }),
        });
        let placement = Some(Placement { scheme: Scheme::of_topic(topic), sources: vec![source] });
        Stream { builder: self, node, port, placement, timing: Timing { sources: vec![source], lag: 0 } }
    }

    pub(super) fn graph(&self) -> RefMut<'_, Graph> {
        self.graph.borrow_mut()
    }

    pub(super) fn require(&self, holds: bool, rule: impl fmt::Display) {
        if !holds {
            self.graph().mistakes.push(rule.to_string());
        }
    }

    pub(super) fn check_name(&self, what: &str, name: &str) {
        self.graph().mistakes.extend(check_name(what, name).err());
    }

    pub(super) fn check_topic(&self, name: &str) {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        let rule = format_args!("a topic is named {name:?}; use 1 to 249 letters, digits, '.', '_' and '-'");
        self.require(is_plain && (1..=249).contains(&name.len()), rule);
    }

    pub(super) fn node(&self, kind: &'static str, detail: impl Into<String>) -> NodeId {
        push(&mut self.graph().nodes, Node { kind, detail: detail.into(), ..Node::default() })
    }

    /// An operator that serves `owner`, and is named after it.
    pub(super) fn part(&self, kind: &'static str, owner: NodeId, ending: &'static str) -> NodeId {
        push(&mut self.graph().nodes, Node { kind, naming: Naming::After(owner, ending), ..Node::default() })
    }

    pub(super) fn source(&self, source: Source) -> SourceId {
        push(&mut self.graph().sources, source)
    }

    pub(super) fn state(
        &self,
        node: NodeId,
        ending: String,
        stored: Option<(Contents, SourceId)>,
    ) -> StateId {
        push(
            &mut self.graph().states,
            StateSpec { node, ending, stored, name: String::new(), prefix: [0; 4] },
        )
    }

    pub(super) fn clock(&self, node: NodeId, label: &'static str, drive: Drive) -> ClockId {
        push(&mut self.graph().clocks, Clock { node, label, drive, timers: Vec::new() })
    }

    pub(super) fn event_clock(&self, node: NodeId, timing: &Timing) -> ClockId {
        self.clock(
            node,
            "time",
            Drive::Events { newest_of: timing.sources.clone(), watermark: timing.clone() },
        )
    }

    pub(super) fn timer(
        &self,
        space: Space,
        clock: ClockId,
        delay: i64,
        fire: impl Fn(&mut Context<'_>, &Entry) -> Outcome + Shared,
    ) -> TimerId {
        push(&mut self.graph().timers, TimerSpec { space, clock, delay, fire: Box::new(fire), tidy: None })
    }

    pub(super) fn tidy_after(
        &self,
        timer: TimerId,
        tidy: impl Fn(&mut Context<'_>, &Entry) -> Outcome + Shared,
    ) {
        self.graph().timers[timer].tidy = Some(Box::new(tidy));
    }
}

pub(super) fn push<T>(list: &mut Vec<T>, item: T) -> usize {
    list.push(item);
    list.len() - 1
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}
