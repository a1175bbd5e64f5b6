//! What is stored in the offsets topic.
//!
//! Each record replaces the last one with its key, and `None` removes it, so a compacted log replays to
//! the same state as the whole one.

mod codec;
mod consumer;
mod consumer_codec;
pub(crate) mod fields;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kasen_wire::{LeaderEpoch, Offset, Timestamp, TopicId, TopicPartition};

pub use codec::RecordError;
pub use consumer::{
    ClassicTerms, ConsumerRecord, Grants, GroupEpoch, Holding, MemberMetadata, PartitionId, Partitions,
    Progress, Subscription, TargetEpoch, Viewer, by_topic,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    Offset { group: Arc<str>, partition: TopicPartition, value: Option<CommittedOffset> },
    Generation { group: Arc<str>, value: Option<Generation> },
    Consumer { group: Arc<str>, record: ConsumerRecord },
}

#[derive(Clone, Debug, PartialEq)]
pub struct CommittedOffset {
    pub offset: Offset,
    pub leader_epoch: LeaderEpoch,
    pub metadata: String,
    /// The offset means nothing in a later topic of the same name.
    pub topic_id: TopicId,
    pub committed_at: Timestamp,
    /// Old clients may choose their own retention.
    pub expires_at: Option<Timestamp>,
}

/// A classic group as a completed rebalance left it.
#[derive(Clone, Debug, PartialEq)]
pub struct Generation {
    pub number: i32,
    pub protocol_type: String,
    pub protocol: Option<String>,
    /// `None` if there are no members, or if they must rebalance.
    pub leader: Option<String>,
    pub since: Timestamp,
    pub members: Vec<StoredMember>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredMember {
    pub id: String,
    pub profile: Profile,
    /// For the generation's protocol.
    pub metadata: Bytes,
    pub assignment: Bytes,
}

/// What a member says about itself when it joins.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    /// Set for a static member, which keeps its place across its own restarts.
    pub instance_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    pub session_timeout: Duration,
    pub rebalance_timeout: Duration,
}

/// More than the numbers and lengths take in a record with its framing, or in one member.
const FIXED_BYTES: usize = 96;

impl Record {
    pub fn group(&self) -> &Arc<str> {
        match self {
            Record::Offset { group, .. }
            | Record::Generation { group, .. }
            | Record::Consumer { group, .. } => group,
        }
    }

    /// At least the space that the record takes in a batch.
    pub fn size_bound(&self) -> usize {
        let variable = match self {
            Record::Offset { partition, value, .. } => {
                partition.topic.len() + value.as_ref().map_or(0, |value| value.metadata.len())
            }
            Record::Generation { value, .. } => value.as_ref().map_or(0, Generation::size_bound),
            Record::Consumer { record, .. } => record.size_bound(),
        };
        FIXED_BYTES + self.group().len() + variable
    }
}

impl Generation {
    pub(crate) fn size_bound(&self) -> usize {
        let length = |text: &Option<String>| text.as_ref().map_or(0, String::len);
        let member = |StoredMember { id, profile, metadata, assignment }: &StoredMember| {
            let client = profile.client_id.len() + profile.client_host.len() + length(&profile.instance_id);
            FIXED_BYTES + id.len() + client + metadata.len() + assignment.len()
        };
        let members: usize = self.members.iter().map(member).sum();
        self.protocol_type.len() + length(&self.protocol) + length(&self.leader) + members
    }
}
