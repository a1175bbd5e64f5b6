//! Taking producers back to what they were before the batches that a truncation removes.

use std::collections::BTreeSet;

use kasen_wire::{Offset, ProducerId};

use super::{Producer, Producers, REMEMBERED_BATCHES};

impl Producer {
    fn has_enough(&self) -> bool {
        let is_very_first =
            self.batches.first().is_some_and(|first| (first.epoch, first.base_sequence) == (0, 0));
        self.batches.len() >= REMEMBERED_BATCHES || is_very_first
    }
}

impl Producers {
    /// Forgets the batches from `end` on. Returns the producers that are left with too few, which happens
    /// only if committed batches go, or very many.
    pub fn forget_from(&mut self, end: Offset) -> BTreeSet<ProducerId> {
        let mut lacking = BTreeSet::new();
        self.known.retain(|&id, producer| {
            if producer.latest().last_offset >= end {
                producer.batches.retain(|batch| batch.last_offset < end);
                if producer.is_partial && !producer.has_enough() {
                    lacking.insert(id);
                }
            }
            !producer.batches.is_empty()
        });
        lacking
    }

    /// Adds what rereading a segment has found, and takes those that now have enough out of `lacking`.
    pub fn learn_earlier(&mut self, found: Producers, lacking: &mut BTreeSet<ProducerId>) {
        for (id, mut producer) in found.known {
            if let Some(later) = self.known.remove(&id) {
                producer.batches.retain(|batch| batch.last_offset < later.batches[0].base_offset);
                producer.batches.extend(later.batches);
            }
            producer.is_partial = true;
            if producer.has_enough() {
                lacking.remove(&id);
            }
            self.known.insert(id, producer);
        }
    }
}
