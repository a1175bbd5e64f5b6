//! Internal to Kasen: consumer groups and their offsets, as state machines over the offsets topic.
//!
//! Nothing here does I/O, reads a clock or draws a random number. A [`Shard`] holds the groups of one
//! partition; each call takes a [`Step`], which brings the time and collects the records and replies.
//!
//! Offsets and their retention (`offsets`) do not depend on how members are managed (`classic`). They ask
//! the membership only who may commit, and which topics are in use.

#![warn(clippy::disallowed_methods, clippy::disallowed_types)]

mod classic;
mod offsets;
mod record;
mod shard;
mod step;

pub use classic::{
    Description, GroupState, Identity, JoinOutcome, JoinRequest, Joined, JoinedMember, Protocol, Summary,
    SyncRequest, Synced,
};
pub use offsets::{Commit, Position};
pub use record::{CommittedOffset, Generation, Profile, Record, RecordError, StoredMember};
pub use shard::{Shard, TopicIds, partition_for};
pub use step::{Config, Now, Step, Waiter};
