//! Since when tombstones have been waiting. Checkpoints and the bucket's manifests both store this.

use std::time::Duration;

use kasen_wire::{Offset, Timestamp};
use serde::{Deserialize, Serialize};

const MAX_MARKS: usize = 64;

/// The tombstones before an offset had all begun to wait by this time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Mark {
    before: Offset,
    since: Timestamp,
}

/// Oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clocks(Vec<Mark>);

impl Clocks {
    /// Starts the clock of the tombstones below `before` that have none.
    pub fn start(&mut self, before: Offset, now: Timestamp) {
        let marks = &mut self.0;
        marks.push(Mark { before, since: now });
        if marks.len() > MAX_MARKS {
            // Merging the two that are closest in time makes tombstones linger the least.
            let gap = |&at: &usize| marks[at + 1].since.since(marks[at].since);
            let closest = (1..MAX_MARKS).min_by_key(gap).unwrap_or(0);
            marks.remove(closest);
        }
    }

    /// Where the tombstones end whose time has run out.
    pub fn expired(&self, retention: Duration, now: Timestamp) -> Option<Offset> {
        self.0.iter().take_while(|mark| mark.since + retention <= now).last().map(|mark| mark.before)
    }

    pub fn forget_before(&mut self, offset: Offset) {
        self.0.retain(|mark| mark.before > offset);
    }

    pub(super) fn forget_from(&mut self, end: Offset) {
        self.0.iter_mut().for_each(|mark| mark.before = end.min(mark.before));
    }

    pub(super) fn add_expired(&mut self, before: Offset) {
        self.0.insert(0, Mark { before, since: Timestamp(0) });
    }
}
