//! The types and settings that openraft runs with.

use std::fmt;
use std::time::Duration;

use kasen_wire::{NodeId, Uuid};
use openraft::type_config::alias;
use openraft::{EntryPayload, SnapshotPolicy, TokioRuntime};
use openraft_rt::deterministic_rng::DeterministicRng;
use serde::{Deserialize, Serialize};

use super::QuorumConfig;
use crate::record::RecordBatch;
use crate::{Endpoint, Image};

/// More than Raft's log id and our framing add to an entry's records.
pub(super) const ENTRY_OVERHEAD_BYTES: u64 = 64;
/// More than a voter's ids and address take in a membership.
pub(super) const VOTER_BYTES: u64 = 384;

/// A node whose disk was wiped has forgotten its votes, so it must not pass for its old self.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct VoterId {
    pub node: NodeId,
    pub directory: Uuid,
}

impl fmt::Display for VoterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.node, self.directory)
    }
}

/// Draws election timeouts from a seed that we give it, so that a simulation repeats.
pub(super) type Runtime = DeterministicRng<TokioRuntime>;

openraft::declare_raft_types!(
    pub(super) Types:
        D = RecordBatch, R = (), NodeId = VoterId, Node = Option<Endpoint>, AsyncRuntime = Runtime
);

pub(super) type Entry = alias::EntryOf<Types>;
pub(super) type LogId = alias::LogIdOf<Types>;
pub(super) type Vote = alias::VoteOf<Types>;
pub(super) type Membership = alias::StoredMembershipOf<Types>;
pub(super) type Voters = openraft::Membership<VoterId, Option<Endpoint>>;
pub(super) type Metrics = openraft::RaftMetrics<Types>;
pub(super) type SnapshotMeta = alias::SnapshotMetaOf<Types>;
pub(super) type Snapshot = alias::SnapshotOf<Types, Image>;

/// At least what the entry takes in the journal or in a message.
pub(super) fn entry_bytes(entry: &Entry) -> u64 {
    let payload = match &entry.payload {
        EntryPayload::Blank => 0,
        EntryPayload::Normal(batch) => batch.size(),
        EntryPayload::Membership(voters) => voters.nodes().count() as u64 * VOTER_BYTES,
    };
    payload + ENTRY_OVERHEAD_BYTES
}

pub(super) fn is_sole_voter(metrics: &Metrics) -> bool {
    metrics.membership_config.voter_ids().eq([metrics.id])
}

pub(super) fn is_voter(metrics: &Metrics, id: VoterId) -> bool {
    metrics.membership_config.get_node(&id).is_some()
}

pub(super) fn has_later_leader(metrics: &Metrics, term: u64) -> bool {
    metrics.vote.is_committed() && metrics.vote.leader_id.term > term
}

pub(super) fn config(config: &QuorumConfig) -> openraft::Config {
    let millis = |duration: Duration| u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
    let heartbeat_interval = millis(config.fetch_timeout / 3).max(1);
    let lease = millis(config.stall_timeout()).max(heartbeat_interval + 2);
    openraft::Config {
        cluster_name: "metadata".into(),
        // Only a leader with followers needs a clock, so a sole voter sleeps when idle.
        enable_tick: false,
        heartbeat_interval,
        // Elections are started in `election`, which has better evidence than a timer. These two then only
        // say how long after a majority's last answer a leader still accepts entries.
        enable_elect: false,
        election_timeout_min: lease - 1,
        election_timeout_max: lease,
        enable_pre_vote: Some(true),
        // The commit index is not stored. An election's first entry is what commits the log again.
        enable_leader_restore: Some(false),
        // Otherwise a voter that was restored from a backup makes the leader panic.
        allow_log_reversion: Some(true),
        // Only how often to ask: the state machine declines until the journal has grown enough.
        snapshot_policy: SnapshotPolicy::LogsSinceLast(8),
        max_in_snapshot_log_to_keep: 0,
        ..openraft::Config::default()
    }
}
