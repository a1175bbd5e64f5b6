//! The image's part for tiered storage.

use std::sync::Arc;

use imbl::ordmap::DiffItem;
use imbl::{OrdMap, OrdSet};
use kasen_wire::TopicId;

use super::Image;
use crate::model::{KASEN_VERSION, LEVEL_OF_TIERING};
use crate::{MetadataRecord, Tiered};

type Key = (TopicId, i32);

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Tiers {
    /// `None` for one that was tiered once.
    partitions: OrdMap<Key, Option<Arc<Tiered>>>,
    /// Deleted topics whose objects have yet to be removed.
    doomed: OrdSet<TopicId>,
    /// Those of them that may be incomplete already.
    purging: OrdSet<TopicId>,
}

impl Tiers {
    pub fn set(&mut self, key: Key, tiered: Option<Arc<Tiered>>) {
        self.partitions.insert(key, tiered);
    }

    /// Those that had left the bucket may have returned to it in the history that is lost.
    pub fn recover(&mut self) {
        self.partitions = self
            .partitions
            .iter()
            .filter(|(_, it)| it.is_some())
            .map(|(key, it)| (*key, it.clone()))
            .collect();
    }

    pub fn set_doomed(&mut self, topic: TopicId, is_doomed: bool) {
        if is_doomed {
            self.doomed.insert(topic);
        } else {
            self.doomed.remove(&topic);
            self.purging.remove(&topic);
        }
    }

    pub fn begin_purge(&mut self, topic: TopicId) {
        self.purging.insert(topic);
    }

    pub fn delete_topic(&mut self, topic: TopicId) {
        let keys = Vec::from_iter(self.partitions.range((topic, 0)..=(topic, i32::MAX)).map(|(key, _)| *key));
        for key in keys {
            self.partitions.remove(&key);
            self.doomed.insert(topic);
        }
    }

    pub fn records(&self) -> impl Iterator<Item = MetadataRecord> {
        let changes = self.partitions.iter().map(|(&(topic, partition), tiered)| {
            MetadataRecord::TierChanged { topic, partition, tiered: tiered.clone() }
        });
        changes
            .chain(self.doomed.iter().map(|&topic| MetadataRecord::ObjectsDoomed { topic, is_doomed: true }))
            .chain(self.purging.iter().copied().map(MetadataRecord::PurgeBegun))
    }
}

impl Image {
    /// Whether every node understands tiered storage and the balancer. Once true, it stays so.
    pub fn has_tiering(&self) -> bool {
        self.level(KASEN_VERSION.name) >= LEVEL_OF_TIERING
    }

    pub fn tiered(&self, topic: TopicId, partition: i32) -> Option<&Arc<Tiered>> {
        self.tiers.partitions.get(&(topic, partition))?.as_ref()
    }

    pub fn was_ever_tiered(&self, topic: TopicId, partition: i32) -> bool {
        self.tiers.partitions.contains_key(&(topic, partition))
    }

    pub fn tiered_partitions(&self) -> impl Iterator<Item = (Key, &Arc<Tiered>)> {
        self.tiers.partitions.iter().filter_map(|(key, tiered)| Some((*key, tiered.as_ref()?)))
    }

    /// The partitions whose [`Tiered`] differs from `earlier`.
    pub fn tier_changes<'a>(&'a self, earlier: &'a Image) -> impl Iterator<Item = Key> {
        earlier.tiers.partitions.diff(&self.tiers.partitions).map(|change| match change {
            DiffItem::Add(key, _) | DiffItem::Update { new: (key, _), .. } | DiffItem::Remove(key, _) => *key,
        })
    }

    /// The deleted topics whose objects have yet to be removed.
    pub fn doomed_topics(&self) -> impl Iterator<Item = TopicId> {
        self.tiers.doomed.iter().copied()
    }

    pub fn is_being_purged(&self, topic: TopicId) -> bool {
        self.tiers.purging.contains(&topic)
    }
}
