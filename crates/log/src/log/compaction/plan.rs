//! Whether a round is due, and what it covers.

use std::sync::Arc;

use kasen_wire::{Offset, Timestamp};

use super::Turn;
use crate::LogConfig;
use crate::log::state::State;
use crate::segment::{MAX_OFFSET_SPAN, Segment, Summary, View};

/// A smaller active segment is not worth the syncs of a round.
const EARLY_ROLL_BYTES: u64 = 256 << 10;

pub struct Planner<'a> {
    pub state: &'a State,
    /// Everything below it is committed, and no transaction there is undecided.
    pub stable: Offset,
    pub turn: Turn,
    pub config: Arc<LogConfig>,
    pub now: Timestamp,
}

pub struct Plan {
    /// From the start of the log.
    pub segments: Vec<View>,
    pub limits: Limits,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub first_dirty: Offset,
    /// It equals `first_dirty` in a round that only removes tombstones and markers.
    pub end: Offset,
    pub tombstones_expire_before: Offset,
    /// Every replica is clean below it, this one included.
    pub horizon: Offset,
}

impl Planner<'_> {
    fn is_stopped(&self) -> bool {
        !self.config.compact
            || self.state.compaction.corrupt_through.is_some_and(|corrupt| self.state.start <= corrupt)
    }

    fn first_dirty(&self) -> Offset {
        self.state.compaction.clean_before.max(self.state.start)
    }

    fn is_overdue(&self, segment: &Segment) -> bool {
        self.now.since(segment.summary.first_time) > self.config.max_compaction_lag
    }

    fn dirty_part<'s>(&self, segments: &'s [Segment]) -> &'s [Segment] {
        &segments[segments.partition_point(|segment| segment.summary.end <= self.first_dirty())..]
    }

    fn is_dirty_enough(&self, segments: &[Segment]) -> bool {
        let bytes = |part: &[Segment]| part.iter().map(|segment| segment.summary.size).sum::<u64>() as f64;
        bytes(self.dirty_part(segments)) >= bytes(segments) * self.config.min_cleanable_dirty_ratio
    }

    /// The active segment is never cleaned, so it is closed when something in it cannot wait.
    pub fn is_roll_due(&self) -> bool {
        let (active, awaited) = (self.state.active(), self.turn.clearance.awaited);
        let Summary { base, size, .. } = active.summary;
        let is_awaited = base < awaited && awaited <= self.stable;
        let is_worthwhile =
            || size >= EARLY_ROLL_BYTES && base <= self.stable && self.is_dirty_enough(&self.state.segments);
        !self.is_stopped()
            && !active.summary.is_empty()
            && (self.is_overdue(active) || is_awaited || self.turn.rolls_early && is_worthwhile())
    }

    pub fn plan(&self) -> Option<Plan> {
        let Planner { state, config, now, .. } = self;
        let (progress, first_dirty) = (&state.compaction, self.first_dirty());
        let is_ripe = |segment: &&Segment| {
            segment.summary.end <= self.stable
                && now.since(segment.summary.newest_time) >= config.min_compaction_lag
        };
        let sealed = &state.segments[..state.segments.len() - 1];
        let ripe = &sealed[..sealed.iter().take_while(is_ripe).count()];
        let ripe_end = ripe.last()?.summary.end;
        if self.is_stopped() || ripe_end < first_dirty {
            return None;
        }

        let dirty = self.dirty_part(ripe);
        let is_wanted = |goal: Offset| first_dirty < goal && goal <= ripe_end;
        let learns = !dirty.is_empty()
            && (self.is_dirty_enough(ripe)
                || dirty.iter().any(|segment| self.is_overdue(segment))
                || is_wanted(self.turn.clearance.awaited)
                || progress.goal.is_some_and(is_wanted));

        // What a tombstone or marker cancels may be in the bucket.
        let horizon = if config.is_tiered { Offset(0) } else { self.turn.clearance.horizon };
        let horizon = horizon.min(progress.clean_before);
        let expired = progress.newly_expired(config.delete_retention, *now);
        let sweeps = expired.is_some()
            || progress.waiting.marker_due.is_some_and(|due| due <= *now)
            || progress.waiting.held.as_ref().is_some_and(|held| held.start < horizon);

        // A sweep that also learnt would start clocks for another, until the dirty ratio meant nothing.
        let end = if learns { ripe_end } else { first_dirty };
        let tombstones_expire_before = expired.unwrap_or(Offset(0)).max(progress.expired_before);
        (learns || sweeps).then(|| Plan {
            segments: ripe.iter().map(Segment::view).collect(),
            limits: Limits { first_dirty, end, tombstones_expire_before, horizon },
        })
    }
}

/// How many of the first segments become one.
pub fn group_length(segments: impl Iterator<Item = Summary>, config: &LogConfig) -> usize {
    // Retention and offloading go by a segment's newest record, so merging must not keep renewing an old segment.
    let expires = config.is_tiered || config.delete && config.retention_time.is_some();
    let (mut size, mut leading) = (0, None);
    let fits = |segment: &Summary| {
        let first: &Summary = leading.get_or_insert(*segment);
        size += segment.size;
        size <= config.segment_bytes
            && segment.end - first.base <= MAX_OFFSET_SPAN
            && !(expires && segment.newest_time.since(first.first_time) > config.segment_time)
    };
    segments.take_while(fits).count().max(1)
}
