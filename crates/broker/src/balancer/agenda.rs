//! What the active controller keeps in mind between plans. A new one starts with none of it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kasen_metadata::Image;
use kasen_metadata::balance::{Key, Move, Reason};
use kasen_metadata::controller::MAX_PARTITION_CHANGES;
use kasen_settings::BalancerSettings;
use kasen_wire::NodeId;
use tokio::time::Instant;

/// For this many intervals a node does not get back what it gave up.
const INTERVALS_OF_REST: u32 = 12;

#[derive(Default)]
pub struct Agenda {
    /// The moves of the last plan that have yet to begin.
    pub waiting: Vec<Move>,
    pub obstacles: BTreeMap<NodeId, String>,
    down_since: BTreeMap<NodeId, Instant>,
    given_up: BTreeMap<(Key, NodeId), Instant>,
}

/// How many replicas each running broker is filling for the balancer.
pub fn filling(image: &Image) -> BTreeMap<NodeId, usize> {
    let mut counts = BTreeMap::new();
    for partition in image.moving().filter_map(|key| image.partition_at(key)).filter(|it| it.has_leader()) {
        let behind = partition.adding.iter().filter(|it| !partition.isr.contains(it));
        for &node in behind.filter(|&&it| image.is_active(it) && !partition.offline.contains(&it)) {
            *counts.entry(node).or_default() += 1;
        }
    }
    counts
}

impl Agenda {
    pub fn note_absences(&mut self, image: &Image) {
        self.down_since.retain(|&node, _| image.broker(node).is_some_and(|broker| broker.fenced));
        for broker in image.brokers().filter(|broker| broker.fenced) {
            self.down_since.entry(broker.id).or_insert_with(Instant::now);
        }
    }

    pub fn dead(&self, settings: &BalancerSettings) -> BTreeSet<NodeId> {
        let is_overdue = |since: &Instant| settings.dead_node_timeout.is_some_and(|it| since.elapsed() >= it);
        self.down_since.iter().filter(|(_, since)| is_overdue(since)).map(|(&node, _)| node).collect()
    }

    /// Until the next broker that is down counts as dead.
    pub fn until_death(&self, settings: &BalancerSettings, dead: &BTreeSet<NodeId>) -> Option<Duration> {
        let awaited = self.down_since.iter().filter(|(node, _)| !dead.contains(node));
        Some(settings.dead_node_timeout?.saturating_sub(awaited.map(|(_, since)| since).min()?.elapsed()))
    }

    pub fn given_up(&mut self, settings: &BalancerSettings) -> BTreeSet<(Key, NodeId)> {
        self.given_up.retain(|_, at| at.elapsed() < settings.interval.saturating_mul(INTERVALS_OF_REST));
        self.given_up.keys().copied().collect()
    }

    /// An operator who asks for balance is not made to wait.
    pub fn end_rests(&mut self) {
        self.given_up.clear();
    }

    pub fn note_begun(&mut self, begun: &Move) {
        if !begun.reason.is_urgent() {
            self.given_up.extend(begun.givers().map(|node| ((begun.key, node), Instant::now())));
        }
    }

    /// Takes the waiting moves that there is a place for now.
    pub fn take_due(&mut self, image: &Image, max_moves: usize) -> Vec<Move> {
        let mut filling = filling(image);
        // They were planned for where the replicas will be.
        let may_move_leaders =
            filling.is_empty() && self.waiting.iter().all(|it| it.reason == Reason::Leaders);
        let due = self.waiting.extract_if(.., |planned| {
            // Long moves for the sake of loads must not hold up a rebuild.
            let limit = if planned.reason.is_urgent() { 2 * max_moves } else { max_moves };
            let is_due = (planned.reason != Reason::Leaders || may_move_leaders)
                && planned.arrivals().all(|node| filling.get(&node).is_none_or(|&count| count < limit));
            if is_due {
                planned.arrivals().for_each(|node| *filling.entry(node).or_default() += 1);
            }
            is_due
        });
        due.take(MAX_PARTITION_CHANGES).collect()
    }
}
