//! The rules that every change to a partition obeys: who stays in the ISR, who leads, and when a
//! reassignment is complete.
//!
//! Records about a whole broker name no partitions, so that their size is fixed; every node derives their
//! effect from these rules. That makes the rules part of the record format: changing an outcome takes a
//! new level of `kasen.version`.

use kasen_wire::NodeId;

use crate::{Candidate, Election, Holding, Image, Partition, Past, Topic};

/// A broker that was away for more removals than this sets its log aside instead of deleting it.
const MAX_RETIRED: usize = 16;

/// A partition on its way to its next state.
#[derive(Clone)]
pub(crate) struct Transition<'a> {
    image: &'a Image,
    topic: &'a Topic,
    before: &'a Partition,
    pub next: Partition,
    raises_leader_epoch: bool,
    raises_partition_epoch: bool,
}

impl<'a> Transition<'a> {
    pub fn new(image: &'a Image, topic: &'a Topic, before: &'a Partition) -> Transition<'a> {
        let next = before.clone();
        Transition { image, topic, before, next, raises_leader_epoch: false, raises_partition_epoch: false }
    }

    /// Makes the leader forget where its followers are, even if it stays the leader.
    pub fn raise_leader_epoch(&mut self) {
        self.raises_leader_epoch = true;
    }

    /// Voids the ISR changes that are under way, even if nothing else changes.
    pub fn raise_partition_epoch(&mut self) {
        self.raises_partition_epoch = true;
    }

    /// Whether this replica may be in the ISR.
    pub fn is_usable(&self, node: NodeId) -> bool {
        self.image.is_active(node) && !self.next.offline.contains(&node)
    }

    /// Those that leave are eligible for as long as the high watermark stands still.
    pub fn set_isr(&mut self, isr: Vec<NodeId>) {
        let next = &mut self.next;
        next.elr.append(&mut next.isr);
        next.elr.retain(|node| !isr.contains(node));
        next.candidates.retain(|candidate| !isr.contains(&candidate.node));
        if !isr.contains(&next.leader) {
            next.leader = NodeId::NONE;
        }
        next.isr = isr;
    }

    /// Stops counting this replica as complete, if it was.
    pub fn doubt(&mut self, node: NodeId, holding: Holding) {
        if self.next.candidate(node).is_some() || self.next.is_relied_on(node) {
            self.demote(Candidate { node, holding, past: self.past_of(node) });
        }
    }

    /// Like `doubt`. What a replica that was behind says is kept too, if it bears on an election.
    pub fn note_report(&mut self, node: NodeId, holding: Holding) {
        match (holding, self.past_of(node)) {
            (Holding::Nothing, Past::Complete) => {
                self.demote(Candidate { node, holding, past: Past::Missing })
            }
            (Holding::Nothing, past) => self.demote(Candidate { node, holding, past }),
            (_, past) if self.next.is_surveying() => self.demote(Candidate { node, holding, past }),
            _ => self.doubt(node, holding),
        }
    }

    /// Takes these replicas away, unless that would leave committed records with fewer replicas than the
    /// minimum. Returns whether it did.
    pub fn remove(&mut self, nodes: &[NodeId]) -> bool {
        let mut after = self.clone();
        for &node in nodes {
            after.forget(node);
            let Partition { replicas, offline, adding, removing, retired, .. } = &mut after.next;
            for list in [replicas, offline, adding, removing] {
                list.retain(|&other| other != node);
            }
            retired.push(node);
            retired.drain(..retired.len().saturating_sub(MAX_RETIRED));
            after.raise_leader_epoch();
        }
        let has_successor = !after.next.isr.is_empty();
        after.settle();
        let is_safe =
            (has_successor && !after.is_frozen()) || !nodes.iter().any(|&node| self.next.is_relied_on(node));
        if is_safe {
            *self = after;
        }
        is_safe
    }

    /// Gives a leaderless partition to the live replica that is likely to have the most. Returns
    /// whether there was one.
    pub fn elect_uncleanly(&mut self) -> bool {
        let promise = |&node: &NodeId| match self.next.candidate(node) {
            Some(candidate) if candidate.has_records() => (2, candidate.position()),
            Some(candidate) if candidate.has_reported() => (0, candidate.position()),
            _ => (1, None),
        };
        // Reversed, because the last of equals wins.
        let able = self.next.replicas.iter().rev().copied().filter(|&node| self.can_lead(node));
        let Some(leader) = able.max_by_key(promise) else { return false };
        self.crown(leader, Election::Unclean);
        // The history that the others hold is about to be replaced.
        self.next.elr.clear();
        self.next.candidates.clear();
        true
    }

    /// The next state, if it differs.
    pub fn finish(mut self) -> Option<Partition> {
        self.settle();
        self.complete_reassignment();
        let mut next = self.next;
        if self.raises_leader_epoch || next.leader != self.before.leader {
            next.leader_epoch.0 = next.leader_epoch.0.saturating_add(1);
        }
        if next == *self.before && !self.raises_partition_epoch {
            return None;
        }
        next.partition_epoch = next.partition_epoch.wrapping_add(1);
        Some(next)
    }

    fn past_of(&self, node: NodeId) -> Past {
        let otherwise = if self.next.is_relied_on(node) { Past::Complete } else { Past::Behind };
        self.next.candidate(node).map_or(otherwise, |candidate| candidate.past)
    }

    fn demote(&mut self, candidate: Candidate) {
        self.forget(candidate.node);
        let place = self.next.candidates.partition_point(|other| other.node < candidate.node);
        self.next.candidates.insert(place, candidate);
    }

    fn forget(&mut self, node: NodeId) {
        let next = &mut self.next;
        next.isr.retain(|&other| other != node);
        next.elr.retain(|&other| other != node);
        next.candidates.retain(|candidate| candidate.node != node);
        if next.leader == node {
            next.leader = NodeId::NONE;
        }
    }

    fn is_frozen(&self) -> bool {
        self.next.isr.len() < self.image.min_isr(self.topic, &self.next)
    }

    fn settle(&mut self) {
        let mut isr: Vec<_> = self.next.isr.iter().copied().filter(|&node| self.is_usable(node)).collect();
        // A leader that is shutting down serves to the last if nobody is in sync with it.
        if isr.is_empty() && self.image.is_unfenced(self.next.leader) {
            isr.push(self.next.leader);
        }
        self.set_isr(isr);
        if self.before.has_leader() && !self.next.has_leader() {
            self.expire_reports();
        }
        if !self.next.has_leader()
            && let Some((leader, election)) = self.choose_cleanly()
        {
            self.crown(leader, election);
        }
        if self.next.has_leader() {
            let missing = self.next.candidates.iter_mut().filter(|candidate| candidate.past == Past::Missing);
            missing.for_each(|candidate| candidate.past = Past::Behind);
        }
        if !self.is_frozen() {
            self.next.elr.clear();
            self.next.candidates.clear();
        }
    }

    /// The followers have gone on copying since they reported.
    fn expire_reports(&mut self) {
        for candidate in self.next.candidates.iter_mut().filter(|it| it.node != self.before.leader) {
            if candidate.position().is_some() {
                candidate.holding = Holding::Presumed;
            }
        }
    }

    fn crown(&mut self, leader: NodeId, election: Election) {
        if !self.next.isr.contains(&leader) {
            self.set_isr(vec![leader]);
            self.next.offline.retain(|&node| node != leader);
        }
        (self.next.leader, self.next.election) = (leader, election);
    }

    fn choose_cleanly(&self) -> Option<(NodeId, Election)> {
        let Partition { isr, elr, .. } = &self.next;
        if !isr.is_empty() {
            Some((self.first_usable(|node| isr.contains(&node))?, Election::InSync))
        } else if !elr.is_empty() {
            Some((self.first_usable(|node| elr.contains(&node))?, Election::Eligible))
        } else {
            Some((self.choose_candidate()?, Election::Candidate))
        }
    }

    /// If any contender still has every committed record, then the one with the greatest position does.
    /// Other logs prove nothing: one that was behind may end in a later epoch that was never committed.
    fn choose_candidate(&self) -> Option<NodeId> {
        let next = &self.next;
        let compared: Vec<&Candidate> = if next.is_surveying() {
            // An empty log, or one that was missing, must not make a longer one follow it.
            let registered = next.replicas.iter().filter(|&&node| self.image.broker(node).is_some());
            registered.map(|&node| next.candidate(node)).collect::<Option<_>>()?
        } else {
            let has_returned = |it: &&Candidate| it.past == Past::Missing && it.has_records();
            next.contenders().chain(next.candidates.iter().filter(has_returned)).collect()
        };
        if compared.iter().any(|it| !it.has_reported() && next.wants_report(it.node)) {
            return None;
        }
        let best = compared.iter().map(|candidate| candidate.position()).max()?;
        // An empty contender shows that nothing was committed, or that it has lost it all. Either way a
        // replica that was behind has no less.
        let may_lead = |it: &Candidate| it.past != Past::Behind || next.contenders().next().is_some();
        self.first_usable(|node| {
            compared.iter().any(|it| it.node == node && may_lead(it) && it.position() == best)
        })
    }

    fn first_usable(&self, qualifies: impl Fn(NodeId) -> bool) -> Option<NodeId> {
        self.next.replicas.iter().copied().find(|&node| qualifies(node) && self.is_usable(node))
    }

    /// A lost replica is offline only until it may start an empty log, which an unclean election allows.
    fn can_lead(&self, node: NodeId) -> bool {
        let is_lost = self.next.candidate(node).is_some_and(|it| it.holding == Holding::Nothing);
        self.is_usable(node) || (is_lost && self.image.is_active(node))
    }

    fn complete_reassignment(&mut self) {
        if !self.next.is_reassigning() {
            return;
        }
        let Partition { replicas, isr, adding, removing, .. } = &self.next;
        // Fewer replicas leave less room for one that is behind.
        let awaited = if removing.len() > adding.len() { replicas } else { adding };
        if awaited.iter().all(|node| isr.contains(node) || removing.contains(node)) {
            let mut after = self.clone();
            after.next.adding.clear();
            if after.remove(removing) && !after.is_frozen() {
                *self = after;
            }
        }
    }
}
