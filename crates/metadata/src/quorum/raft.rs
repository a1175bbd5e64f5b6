//! The types and settings that openraft runs with.

use std::fmt;

use kasen_wire::{NodeId, Uuid};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias;
use openraft::{AnyError, EmptyNode, RaftNetworkFactory, RaftNetworkV2, SnapshotPolicy, TokioRuntime};
use openraft_rt::deterministic_rng::DeterministicRng;
use serde::{Deserialize, Serialize};

use crate::Image;
use crate::record::RecordBatch;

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
    pub(super) Types: D = RecordBatch, R = (), NodeId = VoterId, Node = EmptyNode, AsyncRuntime = Runtime
);

pub(super) type Entry = alias::EntryOf<Types>;
pub(super) type LogId = alias::LogIdOf<Types>;
pub(super) type Vote = alias::VoteOf<Types>;
pub(super) type Membership = alias::StoredMembershipOf<Types>;
pub(super) type SnapshotMeta = alias::SnapshotMetaOf<Types>;
pub(super) type Snapshot = alias::SnapshotOf<Types, Image>;

pub(super) fn config() -> openraft::Config {
    openraft::Config {
        cluster_name: "metadata".into(),
        // A sole voter has nobody to time out on, so it needs no clock and sleeps when idle.
        enable_tick: false,
        enable_pre_vote: Some(true),
        // The commit index is not stored. An election's first entry is what commits the log again.
        enable_leader_restore: Some(false),
        // Only how often to ask: the state machine declines until the journal has grown enough.
        snapshot_policy: SnapshotPolicy::LogsSinceLast(8),
        max_in_snapshot_log_to_keep: 0,
        ..openraft::Config::default()
    }
}

/// The network of a quorum with one voter, in which no other can be reached.
pub(super) struct NoPeers;

fn no_route() -> Unreachable<Types> {
    Unreachable::new(&AnyError::error("this quorum has a single voter"))
}

impl RaftNetworkFactory<Types> for NoPeers {
    type Network = NoPeers;

    async fn new_client(&mut self, _: VoterId, _: &EmptyNode) -> NoPeers {
        NoPeers
    }
}

impl RaftNetworkV2<Types> for NoPeers {
    type SnapshotData = Image;

    async fn append_entries(
        &mut self,
        _: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        Err(no_route().into())
    }

    async fn vote(
        &mut self,
        _: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Err(no_route().into())
    }

    // openraft's default would count as granted.
    async fn pre_vote(
        &mut self,
        _: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Err(no_route().into())
    }

    async fn full_snapshot(
        &mut self,
        _: Vote,
        _: Snapshot,
        _: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        Err(no_route().into())
    }
}
