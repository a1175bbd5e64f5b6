//! The leader's list of the nodes that poll it, and which of two with one node id is the real one.

use std::collections::BTreeMap;
use std::time::Duration;

use kasen_wire::{NodeId, Uuid};
use openraft::LogIdOptionExt;
use tokio::time::Instant;

use super::protocol::Poll;
use super::raft::VoterId;
use crate::Endpoint;

/// As in Kafka, an observer is listed for this long after its last poll.
const FORGET_AFTER: Duration = Duration::from_secs(300);
pub(super) const MAX_NODES: usize = 10_000;

pub(super) struct Roster {
    /// When this node began to lead, and so to listen.
    pub since: Instant,
    nodes: BTreeMap<NodeId, Poller>,
    /// For each contested id: who claims it, and the serial when it first did.
    contests: BTreeMap<NodeId, (Uuid, u64)>,
    serial: u64,
}

#[derive(Clone)]
pub(super) struct Poller {
    pub id: VoterId,
    pub address: Option<Endpoint>,
    pub wants_to_vote: bool,
    /// The number of entries that it has applied.
    pub log_end: u64,
    pub heard_at: Instant,
    pub caught_up_at: Option<Instant>,
    echo: Option<u64>,
    /// The number of entries that were committed when it last polled.
    committed: u64,
}

impl Roster {
    pub fn new(since: Instant) -> Roster {
        Roster { since, nodes: BTreeMap::new(), contests: BTreeMap::new(), serial: 0 }
    }

    /// Serials go on, as a follower may not notice that one term has given way to the next.
    pub fn start_over(&mut self) {
        *self = Roster { serial: self.serial, ..Roster::new(Instant::now()) };
    }

    pub fn holder(&self, node: NodeId) -> Option<&Poller> {
        self.nodes.get(&node)
    }

    pub fn get(&self, id: VoterId) -> Option<&Poller> {
        self.holder(id.node).filter(|poller| poller.id == id)
    }

    pub fn heard_within(&self, id: VoterId, duration: Duration) -> bool {
        self.get(id).is_some_and(|poller| poller.heard_at.elapsed() < duration)
    }

    pub fn pollers(&self) -> impl Iterator<Item = &Poller> {
        self.nodes.values().filter(|poller| poller.heard_at.elapsed() < FORGET_AFTER)
    }

    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// Records a poll, whose sender thereby holds its node id. False if the roster is full.
    pub fn admit(&mut self, poll: &Poll, committed: u64) -> bool {
        let (now, node) = (Instant::now(), poll.from.node);
        if self.nodes.len() >= MAX_NODES && !self.nodes.contains_key(&node) {
            self.nodes.retain(|_, poller| poller.heard_at.elapsed() < FORGET_AFTER);
            if self.nodes.len() >= MAX_NODES {
                return false;
            }
        }
        if self.contests.get(&node).is_some_and(|(claimant, _)| *claimant == poll.incarnation) {
            self.contests.remove(&node);
        }
        let log_end = poll.applied.next_index();
        let caught_up_at = match self.get(poll.from) {
            _ if log_end >= committed => Some(now),
            // While entries keep coming, it is enough to have what there was a poll ago.
            Some(before) if log_end >= before.committed => Some(before.heard_at),
            before => before.and_then(|before| before.caught_up_at),
        };
        let Poll { from: id, address, wants_to_vote, echo, .. } = poll.clone();
        let poller =
            Poller { id, address, wants_to_vote, log_end, heard_at: now, caught_up_at, echo, committed };
        self.nodes.insert(node, poller);
        true
    }

    /// Whether the holder of `node` has shown itself alive since another first asked for that id. A poll
    /// alone would not show it, as that may have been on its way while its sender died.
    pub fn holder_outlives(&mut self, claim: &Poll) -> bool {
        let fresh = (claim.incarnation, self.serial);
        let contest = self.contests.entry(claim.from.node).or_insert(fresh);
        if contest.0 != claim.incarnation {
            *contest = fresh;
        }
        let began = contest.1;
        self.holder(claim.from.node).is_some_and(|holder| holder.echo > Some(began))
    }
}
