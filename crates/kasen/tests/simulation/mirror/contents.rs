//! A log in a form that two clusters can share.

use kasen_wire::records::{self, Batch};
use kasen_wire::{LeaderEpoch, Offset};

/// Batches as they are stored, apart from their leader epochs.
#[derive(Clone, Default, PartialEq)]
pub struct Contents(pub Vec<u8>);

impl Contents {
    pub fn of<'a>(batches: impl Iterator<Item = Batch<'a>>) -> Contents {
        let mut bytes = Vec::new();
        for batch in batches {
            let mut header = batch.header();
            header.set_leader_epoch(LeaderEpoch::NONE);
            bytes.extend_from_slice(header.as_bytes());
            bytes.extend_from_slice(batch.body());
        }
        Contents(bytes)
    }

    pub fn batches(&self) -> impl Iterator<Item = Batch<'_>> {
        whole_batches(&self.0)
    }

    pub fn before(&self, end: Offset) -> Contents {
        Contents::of(self.batches().take_while(|batch| batch.base_offset() < end))
    }

    pub fn end(&self) -> Offset {
        self.batches().last().map_or(Offset(0), |batch| batch.next_offset())
    }

    /// Of the first batch that `other` lacks.
    pub fn parts_from(&self, other: &Contents) -> Offset {
        let shared =
            self.batches().zip(other.batches()).take_while(|(ours, theirs)| ours.bytes() == theirs.bytes());
        shared.last().map_or(Offset(0), |(batch, _)| batch.next_offset())
    }
}

/// A write that failed may have left a part of one at the end.
pub fn whole_batches(bytes: &[u8]) -> impl Iterator<Item = Batch<'_>> {
    records::batches(bytes).map_while(Result::ok)
}
