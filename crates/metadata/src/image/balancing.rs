//! The image's part for the balancer.

use std::collections::BTreeMap;

use imbl::{OrdMap, OrdSet};
use kasen_wire::{NodeId, TopicId};

use super::Image;
use crate::balance::{Departure, Key, Mark};
use crate::{MetadataRecord, Partition};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Balancing {
    pinned: OrdSet<Key>,
    moving: OrdSet<Key>,
    pub departures: OrdMap<NodeId, Departure>,
    pub survey: u64,
    pub request: Option<u64>,
}

impl Balancing {
    pub fn mark(&mut self, mark: Mark, keys: impl Iterator<Item = Key>, is_set: bool) {
        let marked = match mark {
            Mark::Pinned => &mut self.pinned,
            Mark::Moving => &mut self.moving,
        };
        keys.for_each(|key| _ = if is_set { marked.insert(key) } else { marked.remove(&key) });
    }

    pub fn delete_topic(&mut self, topic: TopicId) {
        for marked in [&mut self.pinned, &mut self.moving] {
            let keys = Vec::from_iter(marked.range((topic, 0)..=(topic, i32::MAX)).copied());
            keys.iter().for_each(|key| _ = marked.remove(key));
        }
    }

    /// None below kasen.version 5, whose snapshots older nodes must read.
    pub fn records(&self) -> Vec<MetadataRecord> {
        use MetadataRecord::*;
        let mut records = Mark::Pinned.records(self.pinned.iter().copied(), true);
        records.extend(Mark::Moving.records(self.moving.iter().copied(), true));
        records.extend(self.departures.iter().map(|(&node, &it)| DepartureChanged(node, Some(it))));
        records.extend((self.survey > 0).then_some(LoadsWanted(self.survey)));
        records.extend(self.request.is_some().then_some(BalanceAsked(self.request)));
        records
    }
}

impl Mark {
    pub(crate) fn records(self, keys: impl IntoIterator<Item = Key>, is_set: bool) -> Vec<MetadataRecord> {
        let mut topics: BTreeMap<TopicId, Vec<i32>> = BTreeMap::new();
        keys.into_iter().for_each(|(topic, index)| topics.entry(topic).or_default().push(index));
        let record =
            |(topic, partitions)| MetadataRecord::PartitionsMarked { topic, partitions, mark: self, is_set };
        topics.into_iter().map(record).collect()
    }
}

impl Image {
    /// Whether an operator chose this partition's replicas.
    pub fn is_pinned(&self, key: Key) -> bool {
        self.balancing.pinned.contains(&key)
    }

    pub fn pinned(&self) -> impl ExactSizeIterator<Item = Key> {
        self.balancing.pinned.iter().copied()
    }

    /// Whether the balancer has begun a move of this partition and not yet wound it up.
    pub fn is_moving(&self, key: Key) -> bool {
        self.balancing.moving.contains(&key)
    }

    pub fn moving(&self) -> impl ExactSizeIterator<Item = Key> {
        self.balancing.moving.iter().copied()
    }

    pub(crate) fn is_reassigned_by_hand(&self, key: Key, partition: &Partition) -> bool {
        partition.is_reassigning() && self.is_pinned(key) && !self.is_moving(key)
    }

    /// Whether this replica is one that the balancer has added and that has yet to catch up.
    pub fn is_filling(&self, key: Key, node: NodeId) -> bool {
        self.is_moving(key)
            && self.partition_at(key).is_some_and(|it| it.adding.contains(&node) && !it.isr.contains(&node))
    }

    pub fn partition_at(&self, (topic, index): Key) -> Option<&Partition> {
        self.topic_by_id(topic)?.partition(index)
    }

    /// A node that has one gets no new replica.
    pub fn departure(&self, node: NodeId) -> Option<Departure> {
        self.balancing.departures.get(&node).copied()
    }

    /// The nodes whose decommission is not complete.
    pub fn leaving(&self) -> impl Iterator<Item = NodeId> {
        self.balancing.departures.iter().filter(|(_, it)| !it.is_complete()).map(|(&node, _)| node)
    }

    /// The partitions that name this node as a replica. It looks at them all.
    pub fn held_by(&self, node: NodeId) -> impl Iterator<Item = Key> {
        self.topics_by_id().flat_map(move |topic| {
            let held = (0..).zip(&topic.partitions).filter(move |(_, it)| it.replicas.contains(&node));
            held.map(|(index, _)| (topic.id, index))
        })
    }

    /// Rises whenever the controller wants to hear the brokers' loads.
    pub fn survey(&self) -> u64 {
        self.balancing.survey
    }

    /// Tells one request to balance from the next, until it is fulfilled.
    pub fn balance_request(&self) -> Option<u64> {
        self.balancing.request
    }

    /// Earlier levels did not record which assignments were made by hand, so any may have been.
    pub(super) fn pin_existing_topics(&mut self) {
        for topic in self.topics.values().filter(|topic| !topic.is_internal()) {
            let keys = (0..topic.partitions.len() as i32).map(|index| (topic.id, index));
            self.balancing.mark(Mark::Pinned, keys, true);
        }
    }
}
