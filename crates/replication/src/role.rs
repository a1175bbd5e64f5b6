//! What the metadata asks of a replica.

use std::sync::Arc;

use kasen_wire::{LeaderEpoch, NodeId, Offset};

/// Whose copies a producer waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    Leader,
    All,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    Leader(Leadership),
    Follower(Following),
    /// Serves nothing: the partition has no leader, or is no longer here.
    Idle,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leadership {
    pub epoch: LeaderEpoch,
    pub partition_epoch: i32,
    pub followers: Vec<NodeId>,
    /// The committed ISR, but for the leader itself.
    pub in_sync_followers: Vec<NodeId>,
    /// Counts the leader.
    pub min_in_sync_replicas: usize,
    /// Followers outside the ISR are fed at the node's throttled rate.
    pub is_throttled: bool,
    pub writer: Writer,
}

/// Who may write to a partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Writer {
    /// The producers before `from` were another cluster's, which gives out the same ids.
    Clients {
        from: Offset,
    },
    Mirror(Arc<str>),
    /// A mirror is taking over, and waits for the markers of the transactions that are open.
    Takeover(Arc<str>),
    /// Only the markers that abort what the source left open.
    Promotion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Following {
    pub leader: NodeId,
    pub epoch: LeaderEpoch,
    pub is_in_sync: bool,
    /// It copies at the node's throttled rate.
    pub is_throttled: bool,
}

impl Leadership {
    pub(crate) fn in_sync_replicas(&self) -> usize {
        self.in_sync_followers.len() + 1
    }

    /// Below the minimum nothing is committed, so the replicas dropped from then on stay electable.
    pub(crate) fn has_enough_in_sync(&self) -> bool {
        self.in_sync_replicas() >= self.min_in_sync_replicas
    }
}
