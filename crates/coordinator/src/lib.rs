//! Internal to Kasen: consumer groups, their offsets, and [`transactions`], as state machines over topics.
//!
//! Nothing here does I/O, reads a clock or draws a random number. A [`Shard`] holds the groups of one
//! partition; each call takes a [`Step`], which brings the time and collects the records and replies.
//!
//! Offsets and their retention (`offsets`) do not depend on how members are managed (`classic` or
//! `consumer`). They ask the membership only who may commit, and which topics are in use.

#![warn(clippy::disallowed_methods, clippy::disallowed_types)]

mod catalog;
mod classic;
mod consumer;
mod membership;
mod offsets;
mod pattern;
mod pending;
mod record;
mod shard;
mod step;
mod summary;
pub mod transactions;

pub use catalog::{Catalog, ConsumerConfig, TopicShape};
pub use classic::{
    Description, Identity, JoinOutcome, JoinRequest, Joined, JoinedMember, Protocol, SyncRequest, Synced,
};
pub use consumer::{
    AWAY_EPOCH, Assignor, Claimant, ConsumerDescription, DescribedConsumer, Heartbeat, JOINING_EPOCH,
    LEAVING_EPOCH, Standing,
};
pub use offsets::{Commit, Position};
pub use pattern::Pattern;
pub use record::{
    ClassicTerms, CommittedOffset, ConsumerRecord, Generation, Grants, GroupEpoch, Holding, MemberMetadata,
    PartitionId, Partitions, Profile, Progress, Record, RecordError, StoredMember, Subscription, TargetEpoch,
    Viewer, by_topic,
};
pub use shard::{Shard, TopicIds, partition_for};
pub use step::{Config, Now, Step, Waiter};
pub use summary::{GroupState, Summary};
