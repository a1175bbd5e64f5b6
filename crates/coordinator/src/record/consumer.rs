//! What is stored of a group that uses the consumer protocol.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use kasen_wire::access::Principal;
use kasen_wire::{Timestamp, TopicId};

use crate::Protocol;

pub type PartitionId = (TopicId, i32);
pub type Partitions = BTreeSet<PartitionId>;
/// Partitions, each with the epoch in which its member was given it.
pub type Grants = BTreeMap<PartitionId, i32>;

/// The indexes of each topic.
pub fn by_topic(
    partitions: impl IntoIterator<Item = PartitionId>,
) -> impl Iterator<Item = (TopicId, Vec<i32>)> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    partitions.into_iter().for_each(|(topic, index)| topics.entry(topic).or_default().push(index));
    topics.into_iter()
}

/// The strings are member ids.
#[derive(Clone, Debug, PartialEq)]
pub enum ConsumerRecord {
    /// The group uses the consumer protocol exactly while it has this record.
    Epoch(Option<GroupEpoch>),
    Member(Arc<str>, Option<Box<MemberMetadata>>),
    TargetEpoch(Option<TargetEpoch>),
    /// What the assignor wants the member to have.
    Target(Arc<str>, Option<Partitions>),
    Holding(Arc<str>, Option<Holding>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GroupEpoch {
    pub epoch: i32,
    /// Of all that the assignor takes into account.
    pub fingerprint: u64,
    pub since: Timestamp,
}

/// The group epoch for which the targets were computed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TargetEpoch {
    pub epoch: i32,
    /// `None` if no assignor ran, so that the next may run at once.
    pub assigned_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MemberMetadata {
    pub instance_id: Option<String>,
    pub rack_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    pub subscription: Subscription,
    pub rebalance_timeout: Duration,
    pub assignor: Option<String>,
    /// Set for a member that speaks the classic protocol.
    pub classic: Option<ClassicTerms>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Subscription {
    pub topics: BTreeSet<String>,
    /// A regular expression, unless it is empty.
    pub pattern: String,
    /// The pattern matches only the topics that this one may describe. `None` sees them all.
    pub viewer: Option<Viewer>,
}

/// What a member's permissions depend on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Viewer {
    pub principal: Principal,
    pub address: IpAddr,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClassicTerms {
    pub session_timeout: Duration,
    /// Most wanted first.
    pub protocols: Vec<Protocol>,
}

/// What a member may be consuming. No partition is in two holdings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Holding {
    pub epoch: i32,
    pub previous_epoch: i32,
    pub progress: Progress,
    pub assigned: Grants,
    /// It was told to give these up, and has not yet said that it did.
    pub revoking: Grants,
}

/// How far a member is from the target of its epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    Stable = 0,
    Revoking = 1,
    /// Others still hold a part of it.
    Waiting = 2,
}

/// More than a string, a protocol or a topic takes besides its contents.
const ITEM_BYTES: usize = 32;

impl ConsumerRecord {
    pub(super) fn size_bound(&self) -> usize {
        match self {
            ConsumerRecord::Epoch(_) | ConsumerRecord::TargetEpoch(_) => 0,
            ConsumerRecord::Member(id, value) => id.len() + value.as_ref().map_or(0, |it| it.size_bound()),
            // Room for any holding that a target leads to, in which each topic may be in both lists.
            ConsumerRecord::Target(id, value) => id.len() + partition_bytes(value.iter().flatten(), 2),
            ConsumerRecord::Holding(id, value) => {
                let lists = value.iter().flat_map(|holding| [&holding.assigned, &holding.revoking]);
                id.len() + lists.map(|list| partition_bytes(list.keys(), 1)).sum::<usize>()
            }
        }
    }
}

fn partition_bytes<'a>(partitions: impl Iterator<Item = &'a PartitionId>, lists: usize) -> usize {
    let mut last = None;
    partitions
        .map(|(topic, _)| if last.replace(topic) == Some(topic) { 8 } else { 8 + lists * ITEM_BYTES })
        .sum()
}

impl MemberMetadata {
    pub(crate) fn size_bound(&self) -> usize {
        let optional = [&self.instance_id, &self.rack_id, &self.assignor].into_iter().flatten();
        let texts = optional.chain([&self.client_id, &self.client_host, &self.subscription.pattern]);
        let topics = self.subscription.topics.iter().map(|topic| topic.len() + 3);
        let protocols = self.classic.iter().flat_map(|classic| &classic.protocols);
        let viewer = self.subscription.viewer.as_ref();
        texts.map(String::len).sum::<usize>()
            + viewer.map_or(0, |viewer| 2 * ITEM_BYTES + viewer.principal.as_str().len())
            + topics.sum::<usize>()
            + protocols.map(|offer| ITEM_BYTES + offer.name.len() + offer.metadata.len()).sum::<usize>()
    }
}

impl Subscription {
    pub(crate) fn is_empty(&self) -> bool {
        self.topics.is_empty() && self.pattern.is_empty()
    }
}

impl Holding {
    pub(crate) fn partitions(&self) -> impl Iterator<Item = &PartitionId> {
        self.assigned.keys().chain(self.revoking.keys())
    }
}
