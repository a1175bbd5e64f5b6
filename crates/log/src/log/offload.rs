//! What tiered storage asks of a log: which segments can be copied, and dropping those that have been.

use std::time::Duration;

use kasen_wire::{LeaderEpoch, Offset, Timestamp};

use super::Log;
use super::state::State;
use crate::LogError;
use crate::segment::{Segment, Summary};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SegmentInfo {
    /// The oldest segment's may lie below the log's start.
    pub base: Offset,
    pub end: Offset,
    pub size: u64,
    /// A batch without a timestamp counts from its arrival.
    pub newest_time: Timestamp,
}

impl Log {
    /// Oldest first.
    pub fn closed_segments(&self) -> Vec<SegmentInfo> {
        let state = self.state.lock();
        let closed = state.segments[..state.segments.len() - 1].iter().map(|segment| segment.summary);
        closed
            .filter(|summary| summary.end > state.start)
            .map(|Summary { base, end, size, newest_time, .. }| SegmentInfo { base, end, size, newest_time })
            .collect()
    }

    /// Closes the active segment if its newest record is older than `age`.
    pub async fn roll_older_than(&self, age: Duration) -> Result<(), LogError> {
        let is_due = move |log: &Log| {
            let active = log.state.lock().active().summary;
            !active.is_empty() && log.volume.now().since(active.newest_time) > age
        };
        if !is_due(self) {
            return Ok(());
        }
        self.on_pool(move |log| {
            let mut writer = log.writer.lock();
            if is_due(log) { log.roll(&mut writer) } else { Ok(()) }
        })
        .await
    }

    /// Where retention by these limits would put the start, whatever the topic's policy. The active segment
    /// goes only by time.
    pub fn expirable_before(&self, time: Option<Duration>, bytes: Option<u64>) -> Offset {
        let (state, now) = (self.state.lock(), self.volume.now());
        let mut size_after = state.size();
        let is_expired = |Segment { summary, .. }: &&Segment| {
            size_after -= summary.size;
            let is_closed = summary.base < state.active().summary.base;
            let is_too_old = time.is_some_and(|time| now.since(summary.newest_time) > time);
            let is_too_much = is_closed && bytes.is_some_and(|bytes| size_after >= bytes);
            summary.end <= state.committed && (summary.end <= state.start || is_too_old || is_too_much)
        };
        let last = state.segments.iter().take_while(is_expired).last();
        last.map_or(state.start, |last| last.summary.end.max(state.start))
    }

    /// The last place, up to `offset`, at which a segment begins or the log ends.
    pub fn segment_boundary_below(&self, offset: Offset) -> Option<Offset> {
        let state = self.state.lock();
        let boundary = state.segments_from(offset).first().map_or(state.end(), |next| next.summary.base);
        (boundary <= offset).then_some(boundary)
    }

    /// Like `delete_before`, for records that live on in the bucket. Their leader epochs stay known.
    pub async fn offload_before(&self, offset: Offset) -> Result<(), LogError> {
        self.raise_start(offset, State::offload_before).await.map(drop)
    }

    /// The start, if the records before it were left to the bucket and not deleted. Otherwise 0.
    pub fn offloaded_before(&self) -> Offset {
        let state = self.state.lock();
        if state.epochs.begin_before(state.deleted_before) { state.deleted_before } else { Offset(0) }
    }

    /// For records that were offloaded and have since been deleted. The next checkpoint records it.
    pub fn forget_epochs_before(&self, offset: Offset) {
        let mut state = self.state.lock();
        let offset = offset.min(state.deleted_before);
        state.epochs.forget_before(offset);
    }

    /// Whether this log's history rules out that the record before `end` is of `epoch`.
    pub fn contradicts(&self, epoch: LeaderEpoch, end: Offset) -> bool {
        let state = self.state.lock();
        state.start < end && end <= state.end() && state.epochs.contradicts(epoch, end)
    }
}
