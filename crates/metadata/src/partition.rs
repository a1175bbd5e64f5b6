//! A partition as the controller sees it: who holds it, who leads it, and who could.

use kasen_wire::{LeaderEpoch, NodeId, Offset};
use serde::{Deserialize, Serialize};

/// A replica is in at most one of `isr`, `elr` and `candidates`. The last two are empty unless the ISR is
/// below its minimum, when the high watermark stands still.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    /// The first is the preferred leader. Those being added or removed are included.
    pub replicas: Vec<NodeId>,
    /// Empty exactly when there is no leader.
    pub isr: Vec<NodeId>,
    pub leader: NodeId,
    pub leader_epoch: LeaderEpoch,
    /// Counts every change to this partition.
    pub partition_epoch: i32,
    /// How the latest leader was chosen.
    pub election: Election,
    /// Eligible leader replicas: out of the ISR, but known to hold every committed record.
    pub elr: Vec<NodeId>,
    /// Replicas that may have lost committed records.
    pub candidates: Vec<Candidate>,
    /// Replicas that their broker has reported offline or lost since it started.
    pub offline: Vec<NodeId>,
    pub adding: Vec<NodeId>,
    pub removing: Vec<NodeId>,
    /// The last few brokers that a reassignment took a replica from.
    pub retired: Vec<NodeId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Election {
    InSync,
    Eligible,
    /// The candidate with the longest log.
    Candidate,
    Unclean,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Candidate {
    pub node: NodeId,
    pub holding: Holding,
    pub past: Past,
}

/// What a candidate's log had before it came into doubt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Past {
    /// Every committed record.
    Complete,
    /// Likewise, but then it went missing. If a log turns up before there is a leader, it is that one.
    Missing,
    /// It was behind, or may have been started again empty.
    Behind,
}

/// What the controller knows of a candidate's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Holding {
    /// It has not reported, but its broker came back with the same disks.
    Presumed,
    /// It has not reported, and its log may be gone.
    Unknown,
    Log(LogPosition),
    /// Its log was lost, or its broker was unregistered.
    Nothing,
}

/// Of two logs that once held every committed record, the greater has all that the lesser still has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LogPosition {
    /// Of the last record, or `NONE`.
    pub epoch: LeaderEpoch,
    pub end: Offset,
}

impl Candidate {
    pub(crate) fn has_reported(&self) -> bool {
        matches!(self.holding, Holding::Log(_) | Holding::Nothing)
    }

    pub(crate) fn may_be_complete(&self) -> bool {
        self.past == Past::Complete && self.holding != Holding::Nothing
    }

    pub(crate) fn has_records(&self) -> bool {
        self.position().is_some_and(|position| position.end.0 > 0)
    }

    pub(crate) fn position(&self) -> Option<LogPosition> {
        match self.holding {
            Holding::Log(position) => Some(position),
            _ => None,
        }
    }
}

impl Partition {
    /// Led by the first of `isr`.
    pub(crate) fn new(replicas: Vec<NodeId>, isr: Vec<NodeId>) -> Partition {
        Partition {
            replicas,
            leader: isr.first().copied().unwrap_or(NodeId::NONE),
            isr,
            leader_epoch: LeaderEpoch(0),
            partition_epoch: 0,
            election: Election::InSync,
            elr: Vec::new(),
            candidates: Vec::new(),
            offline: Vec::new(),
            adding: Vec::new(),
            removing: Vec::new(),
            retired: Vec::new(),
        }
    }

    pub fn has_leader(&self) -> bool {
        self.leader != NodeId::NONE
    }

    pub fn is_reassigning(&self) -> bool {
        !self.adding.is_empty() || !self.removing.is_empty()
    }

    /// The number of replicas that it will have once any reassignment is complete.
    pub fn replication_factor(&self) -> usize {
        self.replicas.len() - self.removing.len()
    }

    /// The replicas that it will have then, the preferred leader first.
    pub fn target(&self) -> impl Iterator<Item = NodeId> {
        self.replicas.iter().copied().filter(|node| !self.removing.contains(node))
    }

    /// Whether every replica is in sync, and none is being added or removed.
    pub(crate) fn is_at_rest(&self) -> bool {
        !self.is_reassigning() && self.isr.len() == self.replicas.len()
    }

    pub fn candidate(&self, node: NodeId) -> Option<&Candidate> {
        self.candidates.iter().find(|candidate| candidate.node == node)
    }

    /// Whether the controller waits to hear what this broker's log holds.
    pub fn wants_report(&self, node: NodeId) -> bool {
        self.offline.contains(&node)
            || match self.candidate(node) {
                Some(Candidate { holding: Holding::Presumed, .. }) => self.replicas.len() > 1,
                Some(candidate) => !candidate.has_reported(),
                None => self.replicas.contains(&node) && self.is_surveying(),
            }
    }

    /// The candidates that may still have every committed record.
    pub(crate) fn contenders(&self) -> impl Iterator<Item = &Candidate> {
        self.candidates.iter().filter(|candidate| candidate.may_be_complete())
    }

    /// Whether no replica that was complete has a record left, so that all must say what they hold.
    pub(crate) fn is_surveying(&self) -> bool {
        !self.has_leader()
            && self.elr.is_empty()
            && self.contenders().all(|candidate| candidate.has_reported() && !candidate.has_records())
    }

    /// Whether an empty log may replace one that this broker has lost. Ask only an image that has ended the
    /// old log's standing, by a registration or by listing it offline.
    pub fn may_recreate(&self, node: NodeId) -> bool {
        if self.leader == node {
            self.election == Election::Unclean && self.isr == [node]
        } else {
            self.has_leader() && !self.is_relied_on(node)
        }
    }

    /// Whether a committed reassignment took this broker's replica away, which lets it delete the log.
    pub fn has_retired(&self, node: NodeId) -> bool {
        self.retired.contains(&node)
    }

    /// Whether this replica may be the one that keeps a committed record.
    pub(crate) fn is_relied_on(&self, node: NodeId) -> bool {
        self.isr.contains(&node)
            || self.elr.contains(&node)
            || self.candidate(node).is_some_and(Candidate::may_be_complete)
    }
}
