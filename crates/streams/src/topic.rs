//! The application's own topics, and how their keys are spread over partitions.

use std::fmt;
use std::sync::Arc;

use kasen_client::{Murmur2, Partitioner, Record};
use twox_hash::XxHash3_64;

use crate::codec::Codec;
use crate::{BoxError, Data, data};

type EventTime<K, V> = Arc<dyn Fn(&K, &V) -> Result<i64, BoxError> + Send + Sync>;
pub(crate) type Choose<K> = Arc<dyn Fn(&K, i32) -> i32 + Send + Sync>;

/// A topic with the types of its keys and values, to read or to write.
pub struct Topic<K, V> {
    pub(crate) name: Arc<str>,
    pub(crate) key: Arc<dyn Codec<K>>,
    pub(crate) value: Arc<dyn Codec<V>>,
    pub(crate) partitioning: Partitioning<K>,
    pub(crate) event_time: Option<EventTime<K, V>>,
}

impl<K: 'static, V: 'static> Topic<K, V> {
    /// A topic that is partitioned by hash, and whose records carry their own time.
    pub fn new(name: &str, key: impl Codec<K>, value: impl Codec<V>) -> Topic<K, V> {
        let (key, value) = (Arc::new(key), Arc::new(value));
        Topic { name: name.into(), key, value, partitioning: Partitioning::hash(), event_time: None }
    }

    /// Says how keys are spread: how they are to be written, or how they were.
    pub fn partitioned(self, partitioning: Partitioning<K>) -> Topic<K, V> {
        Topic { partitioning, ..self }
    }

    /// Takes the time of each record that is read from its contents, in milliseconds since 1970.
    pub fn event_time(self, time: impl Fn(&K, &V) -> i64 + Send + Sync + 'static) -> Topic<K, V> {
        self.try_event_time(move |key, value| Ok(time(key, value)))
    }

    /// Like [`event_time`](Self::event_time). An error is dealt with as [`OnError`](crate::OnError) says.
    pub fn try_event_time(
        self,
        time: impl Fn(&K, &V) -> Result<i64, BoxError> + Send + Sync + 'static,
    ) -> Topic<K, V> {
        Topic { event_time: Some(Arc::new(time)), ..self }
    }

    /// The topic's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// `None` if any partition will do.
    pub(crate) fn partition(
        &self,
        key: &K,
        encoded: Option<&[u8]>,
        count: i32,
    ) -> Result<Option<i32>, BoxError> {
        match (&self.partitioning.rule, encoded) {
            (Some((name, choose)), _) => checked(name, choose(key, count), count).map(Some),
            (None, Some(encoded)) => {
                Ok(Murmur2.partition(&Record::new("").key(self.key.hashed_part(encoded)), count))
            }
            (None, None) => Ok(None),
        }
    }
}

pub(crate) fn checked(rule: &str, partition: i32, count: i32) -> Result<i32, BoxError> {
    if (0..count).contains(&partition) {
        return Ok(partition);
    }
    Err(format!("the partitioning {rule} chose partition {partition}, but there are {count}").into())
}

impl<K, V> Clone for Topic<K, V> {
    fn clone(&self) -> Topic<K, V> {
        Topic {
            name: self.name.clone(),
            key: self.key.clone(),
            value: self.value.clone(),
            partitioning: Partitioning { rule: self.partitioning.rule.clone() },
            event_time: self.event_time.clone(),
        }
    }
}

impl<K, V> fmt::Debug for Topic<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Topic").field(&self.name).finish()
    }
}

/// A rule that gives each key a partition.
pub struct Partitioning<K> {
    /// With its name. `None` is the hash.
    pub(crate) rule: Option<(String, Choose<K>)>,
}

impl<K> Partitioning<K> {
    /// In a topic, murmur2 of the encoded key, as in Java. In a repartition, by key group, so that the number of
    /// partitions can be changed later.
    pub fn hash() -> Partitioning<K> {
        Partitioning { rule: None }
    }

    /// Keys below the lowest of `bounds` go to partition 0, those below the next to 1, and so on.
    pub fn range(bounds: impl IntoIterator<Item = K>) -> Partitioning<K>
    where
        K: Data + Ord + Sync,
    {
        let mut bounds = Vec::from_iter(bounds);
        bounds.sort();
        // Bounds that cannot be encoded belong to keys that cannot either, and those fail when they arrive.
        let mut encoded = Vec::new();
        let _ = data::encode(&bounds, &mut encoded);
        let name = format!("ranges {:08x}", XxHash3_64::oneshot(&encoded) as u32);
        Partitioning::custom(&name, move |key, _| bounds.partition_point(|bound| bound <= key) as i32)
    }

    /// `choose` gets a key and the number of partitions. Change `name` whenever the rule changes: state that was
    /// spread by the old one is then refused rather than misread.
    pub fn custom(name: &str, choose: impl Fn(&K, i32) -> i32 + Send + Sync + 'static) -> Partitioning<K> {
        Partitioning { rule: Some((format!("{name:?}"), Arc::new(choose))) }
    }
}

impl<K> fmt::Debug for Partitioning<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.rule.as_ref().map_or("hash", |(name, _)| name))
    }
}
