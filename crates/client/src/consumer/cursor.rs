//! One assigned partition: where it is read, from whom, and what has been fetched but not handed out.

use std::collections::VecDeque;

use kasen_wire::{LeaderEpoch, NodeId, Offset, TopicPartition};
use tokio::time::Instant;

use super::requests::Place;
use super::{FetchedBatch, Position};
use crate::group::Tenure;
use crate::offsets::Bookmark;
use crate::routing::Leader;
use crate::{ConsumerRecord, Error, OffsetReset, Result};

/// Whom a partition is read from.
#[derive(Clone, Copy)]
pub(super) struct Source {
    pub leader: Leader,
    /// The leader, or the replica to which it has referred the consumer.
    pub broker: NodeId,
    pub chosen_at: Instant,
    /// When it was chosen, or last had records.
    pub useful_at: Instant,
}

impl Source {
    pub fn new(leader: Leader, broker: NodeId) -> Source {
        let now = Instant::now();
        Source { leader, broker, chosen_at: now, useful_at: now }
    }
}

#[derive(Default)]
pub(super) struct Cursor {
    pub tenure: Tenure,
    pub paused: bool,
    /// The offset of its first fetch.
    pub origin: Option<Offset>,
    /// What is handed out next. `None` is the group's offset, or else the origin, or else the reset policy's.
    pub position: Option<Position>,
    /// The leader epoch of what was last read, which shows up a log that has been cut and refilled since.
    pub epoch: Option<LeaderEpoch>,
    /// The log was found not to lead up to the position, so the next seek is taken on trust.
    pub is_astray: bool,
    pub source: Option<Source>,
    /// Of its current [`Ticket`](super::requests::Ticket).
    pub serial: u64,
    /// When it last received data. Those that have waited longest go first in a fetch.
    pub turn: u64,
    /// Where a fetch last found the partition to end, and when.
    pub end: Option<(Offset, Instant)>,
    pub batches: VecDeque<FetchedBatch>,
    /// What is left of the first batch, once that has been decoded.
    pub records: VecDeque<ConsumerRecord>,
}

impl Cursor {
    pub fn offset(&self) -> Option<Offset> {
        match self.position? {
            Position::At(offset) => Some(offset),
            Position::Beginning | Position::End => None,
        }
    }

    pub fn bookmark(&self) -> Option<Bookmark> {
        Some(Bookmark { offset: self.offset()?, epoch: self.epoch.unwrap_or(LeaderEpoch::NONE) })
    }

    /// The epoch vouches for every offset up to the position, and for none beyond.
    pub fn bookmark_at(&self, offset: Offset) -> Bookmark {
        let reached = self.bookmark().filter(|reached| offset <= reached.offset);
        reached.map_or(offset.into(), |reached| Bookmark { offset, ..reached })
    }

    /// Forgets what it has fetched, and goes elsewhere.
    pub fn restart(&mut self, serial: u64, position: Option<Position>, epoch: Option<LeaderEpoch>) {
        let Cursor { tenure, paused, origin, source, .. } = std::mem::take(self);
        *self = Cursor { tenure, paused, origin, source, serial, position, epoch, ..Cursor::default() };
    }

    pub fn move_to(&mut self, Bookmark { offset, epoch }: Bookmark) {
        (self.position, self.epoch, self.is_astray) = (Some(Position::At(offset)), Some(epoch), false);
    }

    pub fn place(&self) -> Option<Place> {
        Some(Place { leader: self.source?.leader, at: self.bookmark()? })
    }

    /// Goes back to where the log agrees with what was read, if that lies before the position.
    pub fn rejoin(&mut self, partition: &TopicPartition, agreed: Bookmark, reset: OffsetReset) -> Result<()> {
        let from = self.offset().unwrap_or(agreed.offset);
        if agreed.offset < from {
            if reset == OffsetReset::Fail {
                (self.is_astray, self.source) = (true, None);
                return Err(Error::Truncated { partition: partition.clone(), offset: agreed.offset });
            }
            tracing::warn!(%partition, %from, to = %agreed.offset, "the log has lost records; going back");
        }
        self.move_to(Bookmark { offset: from.min(agreed.offset), ..agreed });
        Ok(())
    }

    pub fn take_records(&mut self, taken: &mut Vec<ConsumerRecord>, limit: usize) -> Result<()> {
        while let Some(batch) = self.batches.front().filter(|_| taken.len() < limit) {
            if self.records.is_empty() {
                self.records = if batch.is_hidden { VecDeque::new() } else { batch.records()?.into() };
            }
            let count = self.records.len().min(limit - taken.len());
            taken.extend(self.records.drain(..count));
            let next = self.records.front().map_or(batch.next_offset(), |record| record.offset);
            self.move_to(Bookmark { offset: next, epoch: batch.leader_epoch() });
            if self.records.is_empty() {
                self.batches.pop_front();
            }
        }
        Ok(())
    }
}
