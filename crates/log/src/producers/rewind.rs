//! Taking producers back to what they were before the batches that a truncation removes.

use std::collections::BTreeSet;

use kasen_wire::{Offset, ProducerId};

use super::Producers;
use super::history::{History, REMEMBERED_BATCHES};

impl History {
    fn has_enough_batches(&self) -> bool {
        let is_very_first =
            self.batches.first().is_some_and(|first| (first.epoch, first.base_sequence) == (0, 0));
        self.batches.len() >= REMEMBERED_BATCHES || is_very_first
    }

    fn has_enough_unsequenced(&self) -> bool {
        !self.had_earlier_unsequenced || !self.unsequenced.is_empty()
    }

    /// Says whether it has lost more than it can do without.
    fn forget_from(&mut self, end: Offset) -> bool {
        let (batches, unsequenced) = (self.batches.len(), self.unsequenced.len());
        self.batches.retain(|batch| batch.last_offset < end);
        self.unsequenced.retain(|batch| batch.last_offset < end);
        self.decision.take_if(|decision| decision.written.1 >= end);
        self.tickets_voided.take_if(|marker| marker.1 >= end);
        self.batches.len() < batches && self.is_partial && !self.has_enough_batches()
            || self.unsequenced.len() < unsequenced && !self.has_enough_unsequenced()
    }

    fn put_before(&mut self, earlier: History) {
        let first = self.batches.first().map(|first| first.last_offset);
        let batches = earlier.batches.into_iter();
        self.batches.splice(..0, batches.filter(|batch| first.is_none_or(|first| batch.last_offset < first)));
        if self.unsequenced.is_empty() {
            self.unsequenced = earlier.unsequenced;
        }
    }
}

impl Producers {
    /// Forgets the batches from `end` on. Returns the producers that are left with too few, which happens
    /// only if committed batches go, or very many.
    pub fn forget_from(&mut self, end: Offset) -> BTreeSet<ProducerId> {
        let mut lacking = BTreeSet::new();
        self.known.retain(|&id, history| {
            if history.forget_from(end) {
                lacking.insert(id);
            }
            !(history.batches.is_empty() && history.unsequenced.is_empty())
        });
        lacking
    }

    /// Forgets what matters only to the leader that wrote the markers.
    pub fn forget_leaders(&mut self) {
        self.forgotten_marker = None;
        self.known.values_mut().for_each(|history| (history.decision, history.tickets_voided) = (None, None));
    }

    /// Adds what rereading a segment has found, and takes those that now have enough out of `lacking`.
    pub fn learn_earlier(&mut self, found: Producers, lacking: &mut BTreeSet<ProducerId>) {
        for (id, earlier) in found.known {
            let history = self.known.entry(id).or_insert(History::new(Vec::new(), true, earlier.appended_at));
            history.put_before(earlier);
            history.is_partial = true;
            history.had_earlier_unsequenced |= !history.unsequenced.is_empty();
            if history.has_enough_batches() && history.has_enough_unsequenced() {
                lacking.remove(&id);
            }
        }
    }
}
