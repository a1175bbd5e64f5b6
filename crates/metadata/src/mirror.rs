//! Mirrors of other clusters, and the topics that came through them. Fields and variants are stored by position.

use std::collections::BTreeMap;
use std::fmt;

use kasen_wire::{LeaderEpoch, Offset, Timestamp, TopicId};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mirror {
    pub name: String,
    /// Addresses to start from.
    pub source: String,
    pub source_cluster: String,
    pub client: ClientProperties,
    /// A regular expression for whole names.
    pub topics: String,
    /// Bytes a second, for each broker.
    pub throttle: Option<u64>,
    pub interval_ms: u64,
    pub carries_groups: bool,
    pub carries_acls: bool,
    pub carries_schemas: bool,
    /// It takes over this cluster's topics from which the source's were promoted.
    pub reverses: bool,
    /// All its topics were promoted at once, so it takes nothing more from the source.
    pub is_promoted: bool,
}

/// Kafka's client keys, which may hold credentials.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClientProperties(pub BTreeMap<String, String>);

impl fmt::Debug for ClientProperties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// Where a topic's records came from. It outlives the mirror, for the way back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// Empty once that has been deleted.
    pub mirror: String,
    pub cluster: String,
    /// Zero if the source has no topic ids.
    pub topic: TopicId,
    /// One more than the source topic's, so that of two topics that were copied from each other the later is known.
    pub generation: u32,
    /// When it became a mirror's.
    pub since: Timestamp,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    Mirrored,
    Promoting,
    Promoted,
}

/// How far one partition of such a topic is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CopyState {
    /// It is empty, and will begin wherever the source does.
    Fresh,
    Copying(Checkpoint),
    Stopped(String),
    /// Its own log is being compared with the one that was promoted from it.
    Comparing(Seam),
    Diverged(Tail),
    Cutting(Tail),
    /// The transactions that the source left open are being aborted.
    Sealing(Seam),
    Sealed(Seam),
}

/// What a partition's next leader must know of the copy, beyond its log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// Where the copy began.
    pub from: Offset,
    /// All that the source had at this time has been copied, or else the copy began then.
    pub current_at: Timestamp,
    /// The source's leaders of earlier epochs have been replaced.
    pub source_epoch: LeaderEpoch,
}

/// Where a promoted log stops being a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seam {
    /// The start of the first transaction that was open, or else `copied`.
    pub stable: Offset,
    pub copied: Offset,
    /// After the markers that aborted them. The producers before it are another cluster's.
    pub end: Offset,
    pub at: Timestamp,
}

/// What a log has that the one promoted from it lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tail {
    /// Transactions that begin here and end after `common` were aborted in the other log.
    pub stable: Offset,
    pub common: Offset,
    pub end: Offset,
    pub promoted_at: Timestamp,
}

impl CopyState {
    pub fn name(&self) -> &'static str {
        match self {
            CopyState::Fresh => "starting",
            CopyState::Copying(_) => "copying",
            CopyState::Stopped(_) => "stopped",
            CopyState::Comparing(_) => "comparing",
            CopyState::Diverged(_) => "diverged",
            CopyState::Cutting(_) => "cutting",
            CopyState::Sealing(_) => "sealing",
            CopyState::Sealed(_) => "sealed",
        }
    }
}

/// Whether a topic's setting is about one cluster's brokers or bucket, and so is not mirrored.
pub fn is_local_setting(key: &str) -> bool {
    ["remote.", "local.retention.", "leader.replication.", "follower.replication.", "min.insync.", "unclean."]
        .iter()
        .any(|start| key.starts_with(start))
}
