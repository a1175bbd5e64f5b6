//! Where each leader epoch starts, which tells a follower or a consumer whether its log has diverged.

use kasen_wire::{LeaderEpoch, Offset};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Start {
    epoch: LeaderEpoch,
    offset: Offset,
    /// Where the log ended before. It is below `offset` if a leader had compacted away what lay between.
    follows: Offset,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Epochs {
    /// Ascending in both epoch and offset. The last may have no records.
    starts: Vec<Start>,
    /// The epoch of the last record that was deleted.
    deleted: Option<LeaderEpoch>,
}

impl From<Vec<(LeaderEpoch, Offset)>> for Epochs {
    fn from(starts: Vec<(LeaderEpoch, Offset)>) -> Epochs {
        let starts = starts.into_iter().map(|(epoch, offset)| Start { epoch, offset, follows: offset });
        Epochs { starts: starts.collect(), deleted: None }
    }
}

impl Epochs {
    pub fn latest(&self) -> Option<LeaderEpoch> {
        self.starts.last().map(|start| start.epoch)
    }

    pub fn earliest(&self) -> Option<LeaderEpoch> {
        self.starts.first().map(|start| start.epoch)
    }

    pub fn begin_before(&self, offset: Offset) -> bool {
        self.starts.first().is_some_and(|start| start.offset < offset)
    }

    /// Notes that `epoch` leads from `offset` on, in place of any that wrote nothing before `log_end`.
    pub fn begin(&mut self, epoch: LeaderEpoch, offset: Offset, log_end: Offset) {
        if epoch.0 < 0 || self.latest() == Some(epoch) {
            return;
        }
        self.starts.retain(|start| start.epoch <= epoch && start.offset < log_end);
        // A follower may get more records of the epoch before one that it led without writing.
        if self.latest() != Some(epoch) {
            self.starts.push(Start { epoch, offset, follows: log_end.min(offset) });
        }
    }

    /// The largest epoch that is not above `epoch`, and the offset after its last record.
    pub fn end_of(&self, epoch: LeaderEpoch, log_end: Offset) -> Option<(LeaderEpoch, Offset)> {
        if self.latest() == Some(epoch) {
            return Some((epoch, log_end));
        }
        let (earlier, later) =
            self.starts.split_at(self.starts.partition_point(|start| start.epoch <= epoch));
        let next = later.first().filter(|_| epoch.0 >= 0)?;
        Some((earlier.last().map_or(epoch, |start| start.epoch), next.offset))
    }

    /// Like `end_of`, but without a gap after the epoch, in which the next one may have begun anywhere.
    pub fn certain_end_of(&self, epoch: LeaderEpoch, log_end: Offset) -> Option<(LeaderEpoch, Offset)> {
        let (found, end) = self.end_of(epoch, log_end)?;
        Some((found, self.starts.iter().find(|start| start.epoch > epoch).map_or(end, |next| next.follows)))
    }

    pub fn at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.starts.iter().rfind(|start| start.offset <= offset).map(|start| start.epoch)
    }

    /// The epoch of the last record before `offset`.
    pub fn before(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.at(offset + -1).or(self.deleted)
    }

    /// Whether the record before `end` cannot be of `epoch`. A gap that was copied may have held any epoch
    /// between those around it.
    pub fn contradicts(&self, epoch: LeaderEpoch, end: Offset) -> bool {
        let Some(own) = self.at(end + -1).filter(|own| *own != epoch && epoch.0 >= 0) else { return false };
        let next = self.starts.iter().find(|start| start.epoch > own);
        // A log that goes on with `epoch` itself has the same history as that epoch's leader.
        let may_be_hidden = |next: &Start| next.epoch == epoch || next.epoch > epoch && next.follows < end;
        own > epoch || !next.is_some_and(may_be_hidden)
    }

    /// Adds the epochs of records that were put before the log, as far as they are unknown.
    pub fn learn_earlier(&mut self, Epochs { starts: mut earlier, .. }: Epochs) {
        if let Some(&first) = self.starts.first() {
            earlier.retain(|start| start.offset < first.offset && start.epoch <= first.epoch);
        }
        if !earlier.is_empty() {
            self.starts.splice(..0, earlier);
            self.starts.dedup_by_key(|start| start.epoch);
            self.deleted = None;
        }
    }

    pub fn forget_before(&mut self, offset: Offset) {
        self.deleted = self.before(offset);
        if let Some(current) = self.starts.iter().rposition(|start| start.offset <= offset) {
            self.starts.drain(..current);
            (self.starts[0].offset, self.starts[0].follows) = (offset, offset);
        }
    }

    pub fn forget_from(&mut self, offset: Offset) {
        self.starts.retain(|start| start.offset < offset);
    }
}
