//! Moving one member towards its target: first it gives up, and only then is it given.

use std::sync::Arc;

use super::Consumer;
use crate::{Catalog, ConsumerRecord, Grants, Holding, PartitionId, Partitions, Progress, Step};

impl Consumer {
    pub(super) fn is_reconciled(&self, id: &str) -> bool {
        let holding = self.holding(id);
        holding.progress == Progress::Stable && holding.epoch == self.target_epoch()
    }

    /// `owned` is what the member says that it consumes. If it does not say, that may be anything.
    pub(super) fn reconcile(&mut self, id: &Arc<str>, owned: Option<&Partitions>, step: &mut Step) {
        let current = self.holding(id);
        let owns_any = |of: &Grants| of.keys().any(|at| owned.is_none_or(|owned| owned.contains(at)));
        if owns_any(&current.revoking) {
            return;
        }
        let target: Partitions = self.usable_target(id, &*step.catalog).copied().collect();
        let (mut assigned, mut revoking): (Grants, Grants) =
            current.assigned.iter().partition(|(partition, _)| target.contains(partition));

        let (mut epoch, mut progress) = (current.epoch, Progress::Revoking);
        if !owns_any(&revoking) {
            (epoch, progress) = (self.target_epoch(), Progress::Stable);
            revoking.clear();
            for partition in target {
                // What it has just given up may have been handed back to it meanwhile.
                let is_own =
                    current.assigned.contains_key(&partition) || current.revoking.contains_key(&partition);
                if is_own || !self.held.contains(&partition) {
                    assigned.entry(partition).or_insert(epoch);
                } else {
                    progress = Progress::Waiting;
                }
            }
        }
        let next = Holding { epoch, previous_epoch: current.previous_epoch, progress, assigned, revoking };
        if next != *current {
            let next = Holding { previous_epoch: current.epoch, ..next };
            self.write(ConsumerRecord::Holding(id.clone(), Some(next)), step);
            self.member_mut(id).answer_by = None;
        }
    }

    /// Whether another member still holds a part of this one's target.
    pub(super) fn is_kept_waiting(&self, id: &str, catalog: &dyn Catalog) -> bool {
        let assigned = &self.holding(id).assigned;
        self.usable_target(id, catalog).any(|at| !assigned.contains_key(at) && self.held.contains(at))
    }

    /// A target may be older than the member's subscription, its permissions, or a topic's deletion.
    fn usable_target(&self, id: &str, catalog: &dyn Catalog) -> impl Iterator<Item = &PartitionId> {
        let subscription = &self.members[id].metadata.subscription;
        self.target(id).iter().filter(move |(topic, _)| {
            catalog
                .topic_name(*topic)
                .is_some_and(|name| self.subscriptions.covers(subscription, name, catalog))
        })
    }
}
