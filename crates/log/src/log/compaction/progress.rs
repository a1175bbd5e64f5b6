//! How far compaction has come, and what it has left for later.

use std::ops::Range;
use std::time::Duration;

use kasen_wire::{Offset, Timestamp};
use serde::{Deserialize, Serialize};

use super::clocks::Clocks;

/// The tombstones and markers that a round could have removed, but for time or other replicas. Checkpoints
/// and the bucket's manifests both store this.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waiting {
    /// When the next marker's time is up.
    pub marker_due: Option<Timestamp>,
    /// Spans those whose time is up.
    pub held: Option<Range<Offset>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Progress {
    /// Below it, no key occurs twice and no record is aborted.
    pub(super) clean_before: Offset,
    clocks: Clocks,
    /// The tombstones below it have stayed long enough.
    pub(super) expired_before: Offset,
    pub(super) waiting: Waiting,
    /// Below it, tombstones and markers may be missing: removed here, or before they could be copied.
    pub(super) purged_before: Offset,
    /// All records came from logs that were clean below it. It may lie beyond the end of this one.
    pub(super) copied_clean_before: Offset,
    /// The last two have changed, and the checkpoint for that has not succeeded yet.
    #[serde(skip)]
    pub(super) is_origin_unsaved: bool,
    /// The one round that may go on.
    #[serde(skip)]
    pub(super) round: Option<u64>,
    /// Where the last round would have ended, had its keys fitted into memory.
    #[serde(skip)]
    pub(super) goal: Option<Offset>,
    /// Rounds stop until the log's start passes this offset, or the node restarts.
    #[serde(skip)]
    pub corrupt_through: Option<Offset>,
}

/// As checkpoints of versions 1 and 2 have it.
#[derive(Serialize, Deserialize)]
pub struct ProgressV2 {
    clean_before: Offset,
    clocks: Clocks,
}

impl From<ProgressV2> for Progress {
    fn from(ProgressV2 { clean_before, clocks }: ProgressV2) -> Progress {
        // Any tombstone that was cleaned may have gone, and these versions do not say.
        Progress { clean_before, clocks, purged_before: clean_before, ..Progress::default() }
    }
}

impl From<Progress> for ProgressV2 {
    fn from(Progress { clean_before, mut clocks, waiting, .. }: Progress) -> ProgressV2 {
        // Or the tombstones that wait only for other replicas would have no clock, and stay.
        if let Some(held) = waiting.held {
            clocks.add_expired(held.end);
        }
        ProgressV2 { clean_before, clocks }
    }
}

impl Default for Progress {
    fn default() -> Progress {
        Progress {
            clean_before: Offset(0),
            clocks: Clocks::default(),
            expired_before: Offset(0),
            waiting: Waiting::default(),
            purged_before: Offset(0),
            copied_clean_before: Offset(0),
            is_origin_unsaved: false,
            round: None,
            goal: None,
            corrupt_through: None,
        }
    }
}

impl Waiting {
    /// Batches are met in order.
    pub fn hold(&mut self, offset: Offset) {
        let held = self.held.get_or_insert(offset..offset);
        held.end = held.end.max(offset + 1);
    }
}

impl Progress {
    /// Where the tombstones end whose time has run out since the last round.
    pub(super) fn newly_expired(&self, retention: Duration, now: Timestamp) -> Option<Offset> {
        self.clocks.expired(retention, now)
    }

    pub(super) fn expire_before(&mut self, offset: Offset) {
        self.expired_before = offset;
        self.clocks.forget_before(offset);
    }

    /// Starts the clock of the tombstones that were cleaned for the first time.
    pub(super) fn start_clock(&mut self, now: Timestamp) {
        self.clocks.start(self.clean_before, now);
    }

    /// Other records are going to take the offsets from `end` on.
    pub fn forget_from(&mut self, end: Offset) {
        self.clocks.forget_from(end);
        let held = self.waiting.held.iter_mut().map(|held| &mut held.end);
        let others = [&mut self.clean_before, &mut self.expired_before, &mut self.purged_before];
        held.chain(others).for_each(|offset| *offset = end.min(*offset));
        self.waiting.held.take_if(|held| held.is_empty());
        self.corrupt_through.take_if(|corrupt| *corrupt >= end);
        (self.round, self.goal) = (None, None);
    }

    /// Records have appeared that no round has seen. What was removed stays removed.
    pub fn start_over(&mut self) {
        *self = Progress { purged_before: self.purged_before, ..Progress::default() };
    }

    pub fn note_purged(&mut self, before: Offset) {
        self.purged_before = self.purged_before.max(before);
    }

    /// The log leads from `end` on. What an earlier leader allowed or promised counts no longer.
    pub fn lead_from(&mut self, end: Offset) {
        self.forget_from(end);
        self.copied_clean_before = self.copied_clean_before.min(end);
    }
}
