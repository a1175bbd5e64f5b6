//! The typed settings of a topic: its own over the broker's defaults.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crate::catalogue::TOPIC;
use crate::layers::{Layers, Values};
use crate::{Key, Overrides, Settings, TopicTiering};

/// The codec of stored batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// Whichever each batch arrived in.
    Producer,
    Uncompressed,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

/// The replicas of a topic to which a throttle applies.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ThrottledReplicas {
    all: bool,
    listed: Arc<BTreeSet<(u32, u32)>>,
}

impl ThrottledReplicas {
    fn new(items: &[&str]) -> ThrottledReplicas {
        let listed = items.iter().filter_map(|item| throttled_replica(item)).collect();
        ThrottledReplicas { all: items.contains(&"*"), listed: Arc::new(listed) }
    }

    pub fn contains(&self, partition: i32, broker: i32) -> bool {
        self.all || self.listed.contains(&(partition.cast_unsigned(), broker.cast_unsigned()))
    }

    pub fn is_empty(&self) -> bool {
        !self.all && self.listed.is_empty()
    }
}

/// Reads `PARTITION:BROKER`.
pub(crate) fn throttled_replica(item: &str) -> Option<(u32, u32)> {
    let (partition, broker) = item.split_once(':')?;
    Some((partition.parse().ok()?, broker.parse().ok()?))
}

/// A limit of `None` is no limit. `min.insync.replicas` and `unclean.leader.election.enable` are not here: every
/// node must come to the same value, so the metadata decides them.
#[derive(Clone, Debug, PartialEq)]
pub struct TopicSettings {
    pub delete: bool,
    pub compact: bool,
    pub compression: Compression,
    /// -1 for the codec's usual level.
    pub gzip_level: i32,
    pub zstd_level: i32,
    pub max_message_bytes: usize,
    pub max_decompressed_bytes: usize,
    pub leader_throttled: ThrottledReplicas,
    pub follower_throttled: ThrottledReplicas,
    pub segment_bytes: u64,
    pub segment_age: Duration,
    pub segment_jitter: Duration,
    pub index_interval_bytes: u64,
    pub retention: Option<Duration>,
    pub retention_bytes: Option<u64>,
    pub flush_messages: Option<u64>,
    pub flush_interval: Option<Duration>,
    pub delete_retention: Duration,
    pub min_compaction_lag: Duration,
    pub max_compaction_lag: Option<Duration>,
    pub min_cleanable_dirty_ratio: f64,
    pub log_append_time: bool,
    pub timestamp_before_max: Duration,
    pub timestamp_after_max: Duration,
    pub tiering: TopicTiering,
}

impl Default for TopicSettings {
    fn default() -> TopicSettings {
        TopicValues::new(&Layers::default(), &Overrides::new()).typed()
    }
}

impl Settings {
    pub fn topic(&self, overrides: &Overrides) -> TopicSettings {
        TopicValues::new(&self.layers, overrides).typed()
    }
}

/// The value that wins, for every topic key that has one.
pub(crate) struct TopicValues(BTreeMap<&'static str, String>);

impl TopicValues {
    pub fn new(broker: &Layers, overrides: &Overrides) -> TopicValues {
        let value = |key: &Key| {
            let own = overrides.get(key.name).and_then(|text| key.accept(key.name, text).ok());
            own.or_else(|| inherited(broker, key)).or_else(|| key.default.map(str::to_owned))
        };
        TopicValues(TOPIC.keys().filter_map(|key| Some((key.name, value(key)?))).collect())
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn typed(&self) -> TopicSettings {
        let policy = self.list("cleanup.policy");
        let time_limit = |name| self.limit(name).map(Duration::from_millis);
        let is_tiny = self.value("internal.segment.bytes").is_some();
        TopicSettings {
            delete: policy.contains(&"delete"),
            compact: policy.contains(&"compact"),
            compression: match self.text("compression.type") {
                "uncompressed" => Compression::Uncompressed,
                "gzip" => Compression::Gzip,
                "snappy" => Compression::Snappy,
                "lz4" => Compression::Lz4,
                "zstd" => Compression::Zstd,
                _ => Compression::Producer,
            },
            gzip_level: self.get("compression.gzip.level"),
            zstd_level: self.get("compression.zstd.level"),
            max_message_bytes: self.get("max.message.bytes"),
            max_decompressed_bytes: self.get("max.decompressed.message.bytes"),
            leader_throttled: ThrottledReplicas::new(&self.list("leader.replication.throttled.replicas")),
            follower_throttled: ThrottledReplicas::new(&self.list("follower.replication.throttled.replicas")),
            segment_bytes: self.get(if is_tiny { "internal.segment.bytes" } else { "segment.bytes" }),
            segment_age: self.millis("segment.ms"),
            segment_jitter: self.millis("segment.jitter.ms"),
            index_interval_bytes: self.get("index.interval.bytes"),
            retention: time_limit("retention.ms"),
            retention_bytes: self.limit("retention.bytes"),
            flush_messages: self.limit("flush.messages"),
            flush_interval: time_limit("flush.ms"),
            delete_retention: self.millis("delete.retention.ms"),
            min_compaction_lag: self.millis("min.compaction.lag.ms"),
            max_compaction_lag: time_limit("max.compaction.lag.ms"),
            min_cleanable_dirty_ratio: self.get("min.cleanable.dirty.ratio"),
            log_append_time: self.text("message.timestamp.type") == "LogAppendTime",
            timestamp_before_max: self.millis("message.timestamp.before.max.ms"),
            timestamp_after_max: self.millis("message.timestamp.after.max.ms"),
            tiering: TopicTiering::read(self),
        }
    }
}

impl Values for TopicValues {
    fn text(&self, name: &str) -> &str {
        self.value(name).unwrap_or_default()
    }
}

/// The broker's setting for a topic key, in the topic key's unit.
fn inherited(broker: &Layers, key: &Key) -> Option<String> {
    let (name, text) = key.synonyms.iter().find_map(|name| Some((name, broker.given(name)?)))?;
    let unit_ms = match name.rsplit('.').next() {
        Some("hours") => 3_600_000,
        Some("minutes") => 60_000,
        _ if key.name == "retention.ms" => 1,
        _ => return Some(text.to_owned()),
    };
    // Any negative time means "no limit", which a topic spells -1.
    Some((broker.get::<i64>(name) * unit_ms).max(-1).to_string())
}
