//! What a node is told about the quorum, and the timing that follows from it.

use std::path::PathBuf;
use std::time::Duration;

use kasen_wire::{NodeId, Uuid};

use crate::Endpoint;

/// The quorum's folder under `metadata.log.dir`.
pub const QUORUM_FOLDER: &str = "__cluster_metadata";

/// An entry of `controller.quorum.voters`, or without an id, of `controller.quorum.bootstrap.servers`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    pub id: Option<NodeId>,
    pub address: Endpoint,
}

#[derive(Clone, Debug)]
pub struct QuorumConfig {
    /// A directory for the quorum alone. It is created if it is missing.
    pub dir: PathBuf,
    pub node_id: NodeId,
    pub directory_id: Uuid,
    /// The id to found the cluster with, and to insist on afterwards. Without one, it is random.
    pub cluster_id: Option<String>,
    /// The founding that the node's other directories belong to. Such a node joins no other, and founds none.
    pub member_of: Option<Uuid>,
    pub is_controller: bool,
    /// Where others reach this node's controller listener.
    pub address: Option<Endpoint>,
    pub peers: Vec<Peer>,
    /// Whether a controller that `peers` does not name asks for a vote all the same.
    pub auto_join: bool,
    /// The silence after which a leader is given up, or gives up itself.
    pub fetch_timeout: Duration,
    /// How long an election is left alone before the next.
    pub election_timeout: Duration,
    /// For one small call to another node.
    pub request_timeout: Duration,
    /// The first pause after a call that failed.
    pub retry_backoff: Duration,
    /// How much the journal grows, at least, before a snapshot replaces it.
    pub snapshot_after_bytes: u64,
}

impl QuorumConfig {
    /// A controller on its own.
    pub fn new(dir: PathBuf, node_id: NodeId, directory_id: Uuid) -> QuorumConfig {
        QuorumConfig {
            dir,
            node_id,
            directory_id,
            cluster_id: None,
            member_of: None,
            is_controller: true,
            address: None,
            peers: Vec::new(),
            auto_join: false,
            fetch_timeout: Duration::from_secs(1),
            election_timeout: Duration::from_millis(500),
            request_timeout: Duration::from_secs(2),
            retry_backoff: Duration::from_millis(20),
            snapshot_after_bytes: 128 << 10,
        }
    }

    pub(super) fn lists_others(&self) -> bool {
        self.peers.iter().any(|peer| peer.id != Some(self.node_id))
    }

    pub(super) fn wants_to_vote(&self) -> bool {
        self.is_controller && (self.auto_join || self.listed(self.node_id).is_some())
    }

    /// Where to call a node. The operator's list wins, so that it can correct what the quorum remembers.
    pub(super) fn address_of(&self, node: NodeId, remembered: Option<&Endpoint>) -> Option<Endpoint> {
        self.listed(node).or(remembered).cloned()
    }

    fn listed(&self, node: NodeId) -> Option<&Endpoint> {
        self.peers.iter().find(|peer| peer.id == Some(node)).map(|peer| &peer.address)
    }

    /// How long the leader holds a poll that has no news.
    pub(super) fn poll_wait(&self) -> Duration {
        (self.fetch_timeout / 3).min(Duration::from_millis(500))
    }

    /// How long a leader that still hears from its followers may wait for their disks, or its own.
    pub(super) fn stall_timeout(&self) -> Duration {
        self.fetch_timeout.saturating_mul(5)
    }

    /// For a call that carries `bytes`, at a megabyte a second.
    pub(super) fn transfer_timeout(&self, bytes: u64) -> Duration {
        self.request_timeout.saturating_add(Duration::from_micros(bytes))
    }
}
