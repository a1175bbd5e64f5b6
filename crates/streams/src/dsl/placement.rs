//! Which partition a key is in, and the repartitions that put it where an operator needs it.

use std::sync::Arc;

use super::Stream;
use super::builder::push;
use super::port::{Port, Record};
use crate::data::{self, KeyGroup};
use crate::error::Outcome;
use crate::layout::Shape;
use crate::state::StateId;
use crate::topic::checked;
use crate::topology::{Contents, Drive, Feed, NodeId, Repartition, Sink, Source, SourceId, Target, Timing};
use crate::{Data, Partitioning, Topic, Windowed};

type Locate<K> = Arc<dyn Fn(&K, i32) -> Outcome<i32> + Send + Sync>;
type Group<K> = Arc<dyn Fn(&K) -> Outcome<KeyGroup> + Send + Sync>;

/// A rule for partitions and key groups. Two of the same name agree on every key.
pub(crate) struct Scheme<K> {
    name: String,
    /// `None` goes by the key group.
    partition: Option<Locate<K>>,
    group: Group<K>,
}

/// A scheme, with the sources through which a stream's keys have arrived by it.
pub(crate) struct Placement<K> {
    pub scheme: Scheme<K>,
    pub sources: Vec<SourceId>,
}

impl<K> Clone for Scheme<K> {
    fn clone(&self) -> Scheme<K> {
        Scheme { name: self.name.clone(), partition: self.partition.clone(), group: self.group.clone() }
    }
}

impl<K> Clone for Placement<K> {
    fn clone(&self) -> Placement<K> {
        Placement { scheme: self.scheme.clone(), sources: self.sources.clone() }
    }
}

impl<K: Data> Scheme<K> {
    fn of_rule(partitioning: &Partitioning<K>) -> Scheme<K> {
        let group = Arc::new(KeyGroup::of);
        let Some((name, choose)) = partitioning.rule.clone() else {
            return Scheme { name: "key group".into(), partition: None, group };
        };
        let rule = name.clone();
        let partition = move |key: &K, count| Ok(checked(&rule, choose(key, count), count)?);
        Scheme { name: format!("the rule {name}"), partition: Some(Arc::new(partition)), group }
    }

    pub fn of_topic<V: 'static>(topic: &Topic<K, V>) -> Scheme<K> {
        if topic.partitioning.rule.is_some() {
            return Scheme::of_rule(&topic.partitioning);
        }
        let (name, topic) = (format!("the hash of {}", topic.key.format()), topic.clone());
        let partition = move |key: &K, count| {
            let mut encoded = Vec::new();
            topic.key.encode(key, &mut encoded)?;
            Ok(topic.partition(key, Some(&encoded), count)?.unwrap_or_default())
        };
        Scheme { name, partition: Some(Arc::new(partition)), group: Arc::new(KeyGroup::of) }
    }

    pub fn group(&self, key: &K) -> Outcome<KeyGroup> {
        (self.group)(key)
    }

    pub fn locate(&self, key: &K, partitions: i32) -> Outcome<(i32, KeyGroup)> {
        let group = self.group(key)?;
        let partition = self.partition.as_ref().map(|partition| partition(key, partitions)).transpose()?;
        Ok((partition.unwrap_or(group.partition(partitions)), group))
    }

    fn contents<V: Data>(&self, kind: String) -> Contents {
        let (placement, is_movable) = (self.name.clone(), self.partition.is_none());
        Contents { kind, key: Shape::of::<K>(), value: Shape::of::<V>(), placement, is_movable }
    }
}

impl<K: Data> Placement<K> {
    pub fn merged(&self, other: &Placement<K>) -> Option<Placement<K>> {
        let sources = [&self.sources[..], &other.sources].concat();
        (self.scheme.name == other.scheme.name).then(|| Placement { scheme: self.scheme.clone(), sources })
    }

    /// A window stays where its key is.
    pub fn windowed(&self) -> Placement<Windowed<K>> {
        let Scheme { name, partition, group } = self.scheme.clone();
        let scheme = Scheme::<Windowed<K>> {
            name: format!("{name}, whatever the window"),
            partition: partition
                .map(|partition| Arc::new(move |key: &Windowed<K>, count| partition(&key.key, count)) as _),
            group: Arc::new(move |key| group(&key.key)),
        };
        Placement { scheme, sources: self.sources.clone() }
    }
}

impl<'a, K: Data, V: Clone + 'static> Stream<'a, K, V> {
    pub(super) fn place(&self) -> &Placement<K> {
        self.placement.as_ref().expect("the stream has been put in place")
    }

    /// Gives `node` state that lies where this stream's keys do.
    pub(super) fn state<T: Data>(&self, node: NodeId, ending: String, kind: String) -> StateId {
        let Placement { scheme, sources } = self.place();
        self.builder.graph().aligned.push((node, sources.clone()));
        self.builder.state(node, ending, Some((scheme.contents::<T>(kind), sources[0])))
    }
}

impl<'a, K: Data, V: Data> Stream<'a, K, V> {
    /// Ends the chain of operators here, and starts a new stage behind an internal topic of `partitions`.
    pub fn repartition(&self, partitions: i32, partitioning: Partitioning<K>) -> Self {
        let rule = format_args!("a repartition must have from 1 to {} partitions", KeyGroup::COUNT);
        self.builder.require((1..=KeyGroup::COUNT).contains(&partitions), rule);
        let reader = self.builder.node("repartition", "");
        self.link(reader, Scheme::of_rule(&partitioning), Some(partitions), true)
    }

    /// With each key in one partition, as `owner` needs it.
    pub(super) fn in_place(&self, owner: NodeId) -> Self {
        if self.placement.is_some() {
            return self.clone();
        }
        let reader = self.builder.part("repartition", owner, "repartition");
        self.link(reader, Scheme::of_rule(&Partitioning::hash()), None, true)
    }

    /// With each key where `other` has it. The result is placed by the sources of both.
    pub(super) fn beside(&self, other: &Placement<K>, owner: NodeId, ending: &'static str) -> Self {
        match self.placement.as_ref().and_then(|own| own.merged(other)) {
            Some(both) => {
                self.builder.graph().aligned.push((owner, both.sources.clone()));
                Stream { placement: Some(both), ..self.clone() }
            }
            None => self.sent_to(other, owner, ending, true),
        }
    }

    /// Like `beside`, but always through a topic. Links that form a circle must not carry time, or each would wait
    /// for the other.
    pub(super) fn sent_to(
        &self,
        other: &Placement<K>,
        owner: NodeId,
        ending: &'static str,
        carries_time: bool,
    ) -> Self {
        let reader = self.builder.part("repartition", owner, ending);
        self.link(reader, other.scheme.clone(), None, carries_time).beside(other, owner, ending)
    }

    fn link(&self, reader: NodeId, scheme: Scheme<K>, partitions: Option<i32>, carries_time: bool) -> Self {
        let (builder, port) = (self.builder, Port::new());
        let writer = builder.part("write", reader, "write");
        let drive = Drive::Events { newest_of: Vec::new(), watermark: self.timing.clone() };
        let clock = carries_time.then(|| builder.clock(writer, "time", drive));
        let (contents, out) = (scheme.contents::<V>("a repartition".into()), port.clone());
        let source = builder.source(Source {
            node: reader,
            feed: Feed::Repartition(Repartition { writer, partitions, clock, contents }),
            group: Box::new(|input| Ok(KeyGroup::at_end_of(input.key().unwrap_or_default()))),
            event_time: None,
            run: Box::new(move |cx, input, _| {
                let (key, value) = (input.key().unwrap_or_default(), input.value().unwrap_or_default());
                cx.group = KeyGroup::at_end_of(key);
                out.emit(
                    cx,
                    Record { key: data::decode(key)?, value: data::decode(value)?, time: input.time },
                )
            }),
        });
        let sink =
            push(&mut builder.graph().sinks, Sink { node: writer, target: Target::Repartition(source) });
        let placement = Some(Placement { scheme: scheme.clone(), sources: vec![source] });
        self.feed(writer, move |cx, Record { key, value, time }| {
            let (partition, group) = scheme.locate(&key, cx.partitions_of(sink))?;
            let mut draft = cx.draft();
            let bytes = draft.key();
            data::encode(&key, bytes)?;
            bytes.extend(group.0.to_be_bytes());
            data::encode(&value, draft.value())?;
            draft.send(sink, Some(partition), time)
        });
        Stream { builder, node: reader, port, placement, timing: Timing { sources: vec![source], lag: 0 } }
    }
}
