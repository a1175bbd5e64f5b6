//! What a node can tell of the quorum.

use std::time::Duration;

use kasen_wire::{NodeId, Uuid};
use openraft::LogIdOptionExt;

use super::member::Member;
use super::raft::{self, VoterId};
use super::roster::Poller;
use crate::Endpoint;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Leadership {
    /// The term of the last leader that this node was in touch with.
    pub term: u64,
    /// The leader that it is in touch with now.
    pub leader: Option<Leader>,
    /// Whether this node leads, has applied its log, and hears from a majority.
    pub is_active: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leader {
    pub id: NodeId,
    /// `None` only on a leader that has no controller listener.
    pub address: Option<Endpoint>,
}

/// Only the leader knows how far the others have come, and who observes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuorumStatus {
    pub leader: Option<NodeId>,
    pub term: u64,
    /// The number of entries ever committed.
    pub committed: u64,
    /// Whether this node votes, by a change of voters that is complete and committed.
    pub is_voter: bool,
    pub voters: Vec<Progress>,
    pub observers: Vec<Progress>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Progress {
    pub id: NodeId,
    pub directory_id: Uuid,
    pub address: Option<Endpoint>,
    /// The number of entries that it is known to have.
    pub log_end: u64,
    pub since_heard: Option<Duration>,
    pub since_caught_up: Option<Duration>,
}

impl Member {
    pub fn status(&self) -> QuorumStatus {
        let Leadership { leader, is_active, .. } = self.leadership.borrow().clone();
        let metrics = self.metrics();
        // The image is published before a decision returns; Raft's metrics follow a moment later.
        let committed = self.image().index() + 1;
        let settled = &metrics.committed_membership_config;
        let roster = self.roster.lock();
        let voter = |(&id, address): (&VoterId, &Option<Endpoint>)| {
            if id == self.id {
                let log_end = committed.max(metrics.last_log_index.map_or(0, |index| index + 1));
                let now = is_active.then_some(Duration::ZERO);
                let address = self.config.address.clone();
                return Progress {
                    since_heard: now,
                    since_caught_up: now,
                    ..progress(id, address, log_end, None)
                };
            }
            let matched = metrics.replication.as_ref().and_then(|progress| *progress.get(&id)?);
            progress(id, address.clone(), matched.next_index(), roster.get(id).filter(|_| is_active))
        };
        let observers = roster.pollers().filter(|poller| is_active && !raft::is_voter(&metrics, poller.id));
        QuorumStatus {
            leader: leader.map(|leader| leader.id),
            term: metrics.current_term,
            committed,
            is_voter: settled.get_joint_config().iter().all(|voters| voters.contains(&self.id))
                && settled.get_node(&self.id).is_some(),
            voters: metrics.membership_config.nodes().map(voter).collect(),
            observers: observers
                .map(|it| progress(it.id, it.address.clone(), it.log_end, Some(it)))
                .collect(),
        }
    }
}

fn progress(id: VoterId, address: Option<Endpoint>, log_end: u64, poller: Option<&Poller>) -> Progress {
    Progress {
        id: id.node,
        directory_id: id.directory,
        address,
        log_end,
        since_heard: poller.map(|poller| poller.heard_at.elapsed()),
        since_caught_up: poller.and_then(|poller| poller.caught_up_at).map(|at| at.elapsed()),
    }
}
