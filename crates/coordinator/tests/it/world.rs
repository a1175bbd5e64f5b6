//! What surrounds a shard in tests: its settings, the topics, and its log.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kasen_coordinator::*;
use kasen_wire::{Timestamp, TopicId, Uuid};

pub const SESSION: u64 = 10;
pub const REBALANCE: u64 = 60;
pub const RETENTION: u64 = 1000;
pub const GROUP: &str = "group";
pub const START: Now = Now { wall: Timestamp(1_700_000_000_000), steady: Duration::ZERO };

pub fn config() -> Config {
    Config {
        min_session_timeout: Duration::from_secs(6),
        max_session_timeout: Duration::from_secs(1800),
        initial_rebalance_delay: Duration::ZERO,
        max_group_size: usize::MAX,
        offset_retention: Duration::from_secs(RETENTION),
        max_offset_metadata: 4096,
        max_write_bytes: 1 << 20,
        spare_member_bytes: usize::MAX,
        accepts_writes: true,
    }
}

#[derive(Clone)]
pub struct Topics {
    version: u64,
    pub by_name: BTreeMap<&'static str, TopicShape>,
    pub consumer: ConsumerConfig,
}

impl Topics {
    pub fn new() -> Topics {
        let consumer = ConsumerConfig {
            session_timeout: Duration::from_secs(SESSION),
            heartbeat_interval: Duration::from_secs(1),
            assignment_interval: Duration::ZERO,
            max_size: usize::MAX,
            assignors: vec![Assignor::Uniform, Assignor::Range],
            may_upgrade: true,
            may_downgrade: true,
        };
        Topics { version: 0, by_name: BTreeMap::new(), consumer }
    }

    /// Creates the topic if need be.
    pub fn grow(&mut self, name: &'static str, more: i32) {
        self.version += 1;
        let id = Uuid(u128::from(self.version).to_be_bytes());
        self.by_name.entry(name).or_insert(TopicShape { id, partitions: 0 }).partitions += more;
    }

    pub fn delete(&mut self, name: &str) {
        self.version += 1;
        self.by_name.remove(name);
    }

    pub fn partitions(&self, name: &str) -> Partitions {
        self.topic(name)
            .iter()
            .flat_map(|topic| (0..topic.partitions).map(|index| (topic.id, index)))
            .collect()
    }
}

impl Catalog for Topics {
    fn version(&self) -> u64 {
        self.version
    }

    fn topic(&self, name: &str) -> Option<TopicShape> {
        self.by_name.get(name).copied()
    }

    fn topic_name(&self, id: TopicId) -> Option<&str> {
        self.by_name.iter().find(|(_, topic)| topic.id == id).map(|(name, _)| *name)
    }

    fn topic_names(&self) -> Box<dyn Iterator<Item = &str> + '_> {
        Box::new(self.by_name.keys().map(|name| &**name))
    }

    /// Each user sees the topics that start with its name.
    fn may_describe(&self, viewer: &Viewer, topic: &str) -> bool {
        topic.starts_with(viewer.principal.name())
    }

    fn consumer_config(&self, _: &str) -> ConsumerConfig {
        self.consumer.clone()
    }
}

pub type Entry = (Vec<u8>, Option<Vec<u8>>);

pub fn encode(record: &Record) -> Entry {
    let (key, value) = (record.key(), record.value());
    assert!(key.len() + value.as_ref().map_or(0, Vec::len) < record.size_bound());
    (key, value)
}

pub fn replay(log: &[Entry]) -> Shard {
    let mut shard = Shard::default();
    for (key, value) in log {
        shard.apply(Record::decode(key, value.as_deref()).unwrap());
    }
    shard
}

/// Of the first `length` entries, keeps only the last for each key, and no tombstone.
pub fn compact(log: &[Entry], length: usize) -> Vec<Entry> {
    let (clean, dirty) = log.split_at(length);
    let mut seen = BTreeSet::new();
    let kept: Vec<_> =
        clean.iter().rev().filter(|(key, value)| seen.insert(key) && value.is_some()).collect();
    kept.into_iter().rev().chain(dirty).cloned().collect()
}
