//! Where each leader epoch starts, which tells a follower or a consumer whether its log has diverged.

use kasen_wire::{LeaderEpoch, Offset};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Start {
    epoch: LeaderEpoch,
    offset: Offset,
}

/// Ascending in both epoch and offset.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Epochs(Vec<Start>);

impl Epochs {
    pub fn latest(&self) -> Option<LeaderEpoch> {
        self.0.last().map(|start| start.epoch)
    }

    /// Notes that `epoch` leads from `offset` on. It replaces epochs that wrote nothing.
    pub fn begin(&mut self, epoch: LeaderEpoch, offset: Offset) {
        if epoch.0 >= 0 && self.latest() != Some(epoch) {
            self.0.retain(|start| start.epoch < epoch && start.offset < offset);
            self.0.push(Start { epoch, offset });
        }
    }

    /// The largest epoch that is not above `epoch`, and the offset after its last record.
    pub fn end_of(&self, epoch: LeaderEpoch, log_end: Offset) -> Option<(LeaderEpoch, Offset)> {
        if self.latest() == Some(epoch) {
            return Some((epoch, log_end));
        }
        let (earlier, later) = self.0.split_at(self.0.partition_point(|start| start.epoch <= epoch));
        let next = later.first().filter(|_| epoch.0 >= 0)?;
        Some((earlier.last().map_or(epoch, |start| start.epoch), next.offset))
    }

    pub fn at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.0.iter().rfind(|start| start.offset <= offset).map(|start| start.epoch)
    }

    pub fn forget_before(&mut self, offset: Offset) {
        if let Some(current) = self.0.iter().rposition(|start| start.offset <= offset) {
            self.0.drain(..current);
            self.0[0].offset = offset;
        }
    }
}
