//! A finished topology: operators, cut into stages at each repartition.
//!
//! Operators hold no state of their own, so all tasks and threads share one graph of closures.

mod describe;
mod finish;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

pub(crate) use finish::prefix_of;
use serde::{Deserialize, Serialize};

use crate::data::KeyGroup;
use crate::engine::{Context, Input};
use crate::error::Outcome;
use crate::layout::Shape;
use crate::state::{Entry, Key, Prefix, Space};

pub(crate) type NodeId = usize;
pub(crate) type SourceId = usize;
pub(crate) type SinkId = usize;
pub(crate) type ClockId = usize;
pub(crate) type TimerId = usize;
pub(crate) type StageId = usize;

/// A record's key and value, if they had to be decoded to learn its time.
pub(crate) type Decoded = Box<dyn Any + Send>;

type Inspect<T> = Box<dyn Fn(&Input) -> Outcome<T> + Send + Sync>;
type Run = Box<dyn Fn(&mut Context<'_>, &Input, Option<Decoded>) -> Outcome + Send + Sync>;
type Fire = Box<dyn Fn(&mut Context<'_>, &Entry) -> Outcome + Send + Sync>;

/// What a [`Builder`](crate::Builder) has made. It prints as text, stage by stage. Clones are cheap.
#[derive(Clone)]
pub struct Topology(pub(crate) Arc<Graph>);

#[derive(Default)]
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    pub sources: Vec<Source>,
    pub sinks: Vec<Sink>,
    pub states: Vec<StateSpec>,
    /// Each after those that lie upstream of it in its stage.
    pub clocks: Vec<Clock>,
    pub timers: Vec<TimerSpec>,
    pub globals: Vec<Global>,
    /// Sources that must have the same number of partitions, with the operator that needs it.
    pub aligned: Vec<(NodeId, Vec<SourceId>)>,
    /// Empty until the graph is finished, and then in the order of their names.
    pub stages: Vec<Stage>,
    pub mistakes: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Node {
    pub kind: &'static str,
    /// Its topic, or its windows.
    pub detail: String,
    pub naming: Naming,
    pub parents: Vec<NodeId>,
    pub threads: usize,
    /// These three are set when the graph is finished.
    pub name: String,
    pub is_named: bool,
    pub stage: StageId,
}

#[derive(Default)]
pub(crate) enum Naming {
    /// By its kind and its number among those.
    #[default]
    Numbered,
    Given(String),
    /// A part of another operator, whose name gets this ending.
    After(NodeId, &'static str),
}

pub(crate) struct Source {
    pub node: NodeId,
    pub feed: Feed,
    pub group: Inspect<KeyGroup>,
    pub event_time: Option<Inspect<(i64, Decoded)>>,
    pub run: Run,
}

pub(crate) enum Feed {
    Topic { name: Arc<str>, is_table: bool },
    Repartition(Repartition),
}

pub(crate) struct Repartition {
    pub writer: NodeId,
    pub partitions: Option<i32>,
    /// Whose watermark it carries.
    pub clock: Option<ClockId>,
    pub contents: Contents,
}

/// What stored bytes mean, for telling whether another topology would read them rightly.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Contents {
    pub kind: String,
    pub key: Shape,
    pub value: Shape,
    /// How keys are spread over partitions.
    pub placement: String,
    /// Whether that is by key group, so that the number of partitions can change.
    pub is_movable: bool,
}

pub(crate) struct Sink {
    pub node: NodeId,
    pub target: Target,
}

pub(crate) enum Target {
    Topic(Arc<str>),
    Repartition(SourceId),
}

pub(crate) struct StateSpec {
    pub node: NodeId,
    /// Added to the node's name.
    pub ending: String,
    /// With a source whose partitions it follows. `None` if it never outlives a transaction.
    pub stored: Option<(Contents, SourceId)>,
    /// These two are set when the graph is finished.
    pub name: String,
    pub prefix: Prefix,
}

pub(crate) struct Clock {
    pub node: NodeId,
    /// Tells a node's clocks apart in a checkpoint.
    pub label: &'static str,
    pub drive: Drive,
    /// Set when the graph is finished.
    pub timers: Vec<TimerId>,
}

pub(crate) enum Drive {
    /// By the newest record from `newest_of`; or, with watermarks, by `watermark`.
    Events {
        newest_of: Vec<SourceId>,
        watermark: Timing,
    },
    Wall,
    /// It stands still, and its timers fire before each commit.
    Commit,
}

/// Where a stream's time comes from.
#[derive(Clone, Default)]
pub(crate) struct Timing {
    pub sources: Vec<SourceId>,
    /// How long operators since then may have held a record back.
    pub lag: i64,
}

impl Timing {
    pub fn with(&self, other: &Timing) -> Timing {
        Timing { sources: [&self.sources[..], &other.sources].concat(), lag: self.lag.max(other.lag) }
    }

    pub fn delayed(&self, by: i64) -> Timing {
        Timing { sources: self.sources.clone(), lag: (self.lag + by).min(1 << 60) }
    }
}

/// A space whose keys start with a time. Each entry is removed, and fires, `delay` after that.
pub(crate) struct TimerSpec {
    pub space: Space,
    pub clock: ClockId,
    pub delay: i64,
    pub fire: Fire,
    /// Follows `fire`, even if that has failed and is passed over.
    pub tidy: Option<Fire>,
}

pub(crate) struct Global {
    pub topic: Arc<str>,
    /// Changes if local copies can no longer be used.
    pub signature: u64,
    /// Checks a record, and gives the key to store it under.
    pub admit: Inspect<Key>,
}

#[derive(Default)]
pub(crate) struct Stage {
    /// That of its first source.
    pub name: String,
    pub sources: Vec<SourceId>,
    pub clocks: Vec<ClockId>,
    pub timers: Vec<TimerId>,
    /// Whether it has state, and so a changelog.
    pub is_stateful: bool,
    pub lanes: usize,
}

impl Graph {
    /// A topic's name, or a repartition's.
    pub fn source_name(&self, source: SourceId) -> &str {
        match &self.sources[source] {
            Source { feed: Feed::Topic { name, .. }, .. } => name,
            Source { node, .. } => &self.nodes[*node].name,
        }
    }

    /// Whether a topic is one of the application's own.
    pub fn reads_or_writes(&self, topic: &str) -> bool {
        self.sources.iter().any(|source| matches!(&source.feed, Feed::Topic { name, .. } if **name == *topic))
            || self.sinks.iter().any(|sink| matches!(&sink.target, Target::Topic(name) if **name == *topic))
            || self.globals.iter().any(|global| *global.topic == *topic)
    }

    pub fn stage_of_source(&self, source: SourceId) -> StageId {
        self.nodes[self.sources[source].node].stage
    }

    /// What the space's keys start with.
    pub fn key(&self, Space(state, tag): Space) -> Key {
        let [a, b, c, d] = self.states[state].prefix;
        Key::new(&[a, b, c, d, tag])
    }

    pub fn clock_name(&self, clock: ClockId) -> String {
        format!("{}/{}", self.nodes[self.clocks[clock].node].name, self.clocks[clock].label)
    }
}

impl fmt::Debug for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
