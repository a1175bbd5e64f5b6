//! How far the bucket's compaction has come. The manifest's root holds it, so a new leader goes on from there.

use std::ops::Range;

use kasen_log::{Clocks, Findings, Waiting};
use kasen_wire::{Offset, Timestamp};
use serde::{Deserialize, Serialize};

use super::plan::Plan;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// Below it, no key occurs twice and no record is aborted.
    pub(super) clean_before: Offset,
    /// Where the last round would have ended, had its keys fitted into memory.
    pub(super) goal: Offset,
    /// Spans the cleaned tombstones whose clocks have not started.
    unclocked: Option<Range<Offset>>,
    pub(super) clocks: Clocks,
    /// No tombstone is left below it.
    pub(super) purged_before: Offset,
    pub(super) markers: Waiting,
    /// When a round last came through all that is clean.
    pub(super) passed_at: Timestamp,
    /// Counts the drafts of rounds, so that a round can tell whether its last one was committed.
    pub(super) steps: u64,
}

impl Default for Progress {
    fn default() -> Progress {
        Progress {
            clean_before: Offset(0),
            goal: Offset(0),
            unclocked: None,
            clocks: Clocks::default(),
            purged_before: Offset(0),
            markers: Waiting::default(),
            passed_at: Timestamp(0),
            steps: 0,
        }
    }
}

impl Progress {
    /// Starts the clocks of the tombstones below `horizon`, if there are any. Until then a consumer could get a
    /// deleted value from a replica's own log, and come to the bucket for the rest.
    pub(super) fn with_clocks_started(&self, horizon: Offset, now: Timestamp) -> Option<Progress> {
        let unclocked = self.unclocked.as_ref().filter(|unclocked| unclocked.start < horizon)?;
        let rest = horizon.min(unclocked.end)..unclocked.end;
        let mut next = self.clone();
        next.clocks.start(rest.start, now);
        next.unclocked = Some(rest).filter(|rest| !rest.is_empty());
        Some(next)
    }

    /// A round has rewritten some objects.
    pub(super) fn note_step(&mut self, plan: &Plan, findings: &Findings) {
        self.steps += 1;
        if plan.is_partial {
            self.markers.marker_due = findings.waiting.marker_due.or(self.markers.marker_due);
        }
    }

    pub(super) fn complete(&mut self, plan: &Plan, findings: Findings, now: Timestamp) {
        let limits = plan.limits;
        self.purged_before = limits.tombstones_expire_before;
        self.clocks.forget_before(self.purged_before);
        if plan.is_partial {
            return;
        }
        (self.clean_before, self.markers, self.passed_at) = (findings.learnt_before, findings.waiting, now);
        self.goal = self.goal.max(limits.end);
        if findings.met_tombstone {
            let start = self.unclocked.as_ref().map_or(limits.first_dirty, |unclocked| unclocked.start);
            self.unclocked = Some(start..self.clean_before);
        }
    }
}
