//! Removing the start of a log: by age, by size, or on request.

use kasen_wire::Offset;

use super::Log;
use super::state::State;
use crate::LogError;
use crate::segment::{MAX_OFFSET, Segment};

impl Log {
    /// Moves the log's start up to `offset`, durably, and returns the start.
    pub async fn delete_before(&self, offset: Offset) -> Result<Offset, LogError> {
        self.raise_start(offset, State::delete_before).await
    }

    pub(super) async fn raise_start(
        &self,
        offset: Offset,
        raise: fn(&mut State, Offset),
    ) -> Result<Offset, LogError> {
        self.on_pool(move |log| {
            {
                let _uncut = log.cutting.read();
                let mut state = log.state.lock();
                state.check_open()?;
                let (start, end) = (state.start, state.end());
                if offset > end {
                    return Err(LogError::OutOfRange { offset, start, end });
                }
                raise(&mut state, offset);
                // Even if nothing moved: a crash may have cut the first attempt short of the disk.
                if state.start > Offset(0) {
                    log.note_change(&mut state);
                }
            }
            log.expire(offset)?;
            Ok(log.offsets().start)
        })
        .await
    }

    /// Removes the oldest segments that the topic no longer keeps, as far as they are committed.
    pub async fn enforce_retention(&self) -> Result<(), LogError> {
        self.enforce_retention_below(MAX_OFFSET).await
    }

    pub async fn enforce_retention_below(&self, limit: Offset) -> Result<(), LogError> {
        if self.count_expired(&self.state.lock(), limit) == 0 {
            return Ok(());
        }
        self.on_pool(move |log| log.expire(limit)).await
    }

    fn count_expired(&self, state: &State, limit: Offset) -> usize {
        let (config, now) = (self.config.load(), self.volume.now());
        let mut size_after = state.size();
        let is_expired = |segment: &&Segment| {
            let summary = &segment.summary;
            size_after -= summary.size;
            let is_too_old = config.retention_time.is_some_and(|time| now.since(summary.newest_time) > time);
            let is_too_much = config.retention_bytes.is_some_and(|bytes| size_after >= bytes);
            // As in Kafka, deleting records leaves the active segment, unless its space is needed.
            let is_active = summary.base == state.active().summary.base;
            let is_needed = config.is_tiered || self.volume.is_full();
            let is_deleted = summary.end <= state.start && (!is_active || is_needed);
            !summary.is_empty()
                && summary.end <= limit.min(state.committed)
                && (is_deleted || config.delete && !config.is_tiered && (is_too_old || is_too_much))
        };
        state.segments.iter().take_while(is_expired).count()
    }

    pub(super) fn expire(&self, limit: Offset) -> Result<(), LogError> {
        let mut leftovers = self.leftovers.lock();
        {
            let mut writer = self.writer.lock();
            let state = self.state.lock();
            state.check_open()?;
            if self.count_expired(&state, limit) == state.segments.len() {
                drop(state);
                self.roll(&mut writer)?;
            }
        }
        // Until the checkpoint lands, recovery needs these segments whole in order to trust later ones.
        self.flush()?;
        {
            let mut state = self.state.lock();
            let count = self.count_expired(&state, limit.min(state.synced)).min(state.segments.len() - 1);
            if count > 0 {
                leftovers.expired.extend(state.segments.drain(..count).map(|segment| segment.view()));
                let base = state.segments[0].summary.base;
                // Segments that were dropped earlier may live on in a bucket.
                match base > state.deleted_before {
                    true => state.delete_before(base),
                    false => state.offload_before(base),
                }
                self.note_change(&mut state);
                tracing::info!(log = %self.id.partition, segments = count, start = %state.start, "deleting old segments");
            }
        }
        self.write_checkpoint(&mut leftovers)
    }
}
