//! How far compaction has come, and whether another round is due.

use std::ops::Range;

use kasen_wire::{Offset, Timestamp};
use serde::{Deserialize, Serialize};

use crate::LogConfig;
use crate::segment::{Segment, View};

const MAX_MARKS: usize = 64;

/// The tombstones before an offset had all been cleaned once by this time, which starts their clock.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Mark {
    before: Offset,
    cleaned_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Progress {
    /// Below it, no key occurs twice.
    clean_before: Offset,
    /// Oldest first.
    marks: Vec<Mark>,
    /// Rounds stop until the log's start passes this offset, or the node restarts.
    #[serde(skip)]
    pub corrupt_through: Option<Offset>,
}

pub struct Round {
    /// From the start of the log, and never empty.
    pub segments: Vec<View>,
    pub first_dirty: Offset,
    pub tombstones_expire_before: Offset,
}

impl Default for Progress {
    fn default() -> Progress {
        Progress { clean_before: Offset(0), marks: Vec::new(), corrupt_through: None }
    }
}

impl Progress {
    pub fn plan(
        &self,
        sealed: &[Segment],
        offsets: Range<Offset>,
        config: &LogConfig,
        now: Timestamp,
    ) -> Option<Round> {
        if !config.compact || self.corrupt_through.is_some_and(|corrupt| offsets.start <= corrupt) {
            return None;
        }
        let is_ripe = |segment: &&Segment| {
            segment.summary.end <= offsets.end
                && now.since(segment.summary.newest_time) >= config.min_compaction_lag
        };
        let ripe = &sealed[..sealed.iter().take_while(is_ripe).count()];
        let end = ripe.last()?.summary.end;
        let first_dirty = self.clean_before.max(offsets.start).min(end);
        let dirty = &ripe[ripe.partition_point(|segment| segment.summary.end <= first_dirty)..];

        let bytes =
            |segments: &[Segment]| segments.iter().map(|segment| segment.summary.size).sum::<u64>() as f64;
        let is_dirty_enough =
            !dirty.is_empty() && bytes(dirty) >= bytes(ripe) * config.min_cleanable_dirty_ratio;
        let is_overdue =
            dirty.iter().any(|segment| now.since(segment.summary.first_time) > config.max_compaction_lag);
        let is_expired =
            |mark: &&Mark| mark.before <= end && mark.cleaned_at + config.delete_retention <= now;
        let expired = self.marks.iter().take_while(is_expired).last();
        (is_dirty_enough || is_overdue || expired.is_some()).then(|| Round {
            segments: ripe.iter().map(Segment::view).collect(),
            first_dirty,
            tombstones_expire_before: expired.map_or(Offset(0), |mark| mark.before),
        })
    }

    /// Other records are going to take the offsets from `end` on.
    pub fn forget_from(&mut self, end: Offset) {
        self.clean_before = self.clean_before.min(end);
        self.marks.iter_mut().for_each(|mark| mark.before = mark.before.min(end));
        self.corrupt_through.take_if(|corrupt| *corrupt >= end);
    }

    pub fn complete(&mut self, round: &Round, end: Offset, kept_new_tombstone: bool, now: Timestamp) {
        self.clean_before = self.clean_before.max(end);
        self.marks.retain(|mark| mark.before > round.tombstones_expire_before);
        if kept_new_tombstone {
            self.marks.push(Mark { before: end, cleaned_at: now });
        }
        if self.marks.len() > MAX_MARKS {
            // Merging the two that are closest in time makes tombstones linger the least.
            let gap = |&at: &usize| self.marks[at + 1].cleaned_at.since(self.marks[at].cleaned_at);
            let closest = (1..MAX_MARKS).min_by_key(gap).unwrap_or(0);
            self.marks.remove(closest);
        }
    }
}
