//! Syncing. All who wait share the next sync, and appends go on meanwhile.
//!
//! When a sync fails, the kernel may mark the pages clean without having written them, so that a second
//! sync succeeds and means nothing. Bytes in doubt are therefore verified and written again first.
//!
//! A write that fails while the file is closed is reported to the next sync only if the kernel still
//! remembers the file. If it does not, it has dropped the pages too, so verifying them is enough.

use std::time::Duration;

use kasen_wire::Offset;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::Log;
use super::state::{State, Waiter};
use crate::LogError;
use crate::segment::{Boundary, Checked, Segment, Step, View, Walker};

const REWRITE_BYTES: usize = 1 << 20;
const MAX_GATHERING: Duration = Duration::from_millis(2);

/// Producers that one sync releases are back a moment later. If the next sync started without them, they
/// would split into two groups that take turns, and each sync would serve half as many.
#[derive(Clone, Copy)]
pub struct Gathering {
    waiters: usize,
    /// Waiting longer than a sync takes would gain nothing.
    deadline: Instant,
}

struct Unsynced {
    segment: View,
    /// Where the synced part ends.
    from: Boundary,
    is_suspect: bool,
    was_closed: bool,
}

impl Log {
    /// Returns once the record at `through`, and all before it, would survive a power loss.
    pub async fn sync(&self, through: Offset) -> Result<(), LogError> {
        let outcome = {
            let mut state = self.state.lock();
            let end = through.min(state.end() + -1) + 1;
            if end <= state.synced {
                return Ok(());
            }
            state.check_open()?;
            let (done, outcome) = oneshot::channel();
            state.waiters.push(Waiter { end, done });
            if state.gathering.is_some_and(|gathering| state.waiters.len() == gathering.waiters) {
                self.gathered.notify_one();
            }
            self.start_flusher(&mut state);
            outcome
        };
        outcome.await.unwrap_or(Err(LogError::Closed))
    }

    pub(super) fn flush_on_time(&self) {
        let mut state = self.state.lock();
        state.is_flush_scheduled = false;
        if state.synced < state.end() && !state.is_closed {
            // A flush that is under way may have missed the newest records; a waiter gets another.
            let end = state.end();
            state.waiters.push(Waiter { end, done: oneshot::channel().0 });
            self.start_flusher(&mut state);
        }
    }

    /// Each job makes one flush, so that a busy log takes turns with the others.
    fn start_flusher(&self, state: &mut State) {
        if state.is_flusher_started {
            return;
        }
        state.is_flusher_started = true;
        let log = self.shared();
        self.volume.pool.spawn(move || {
            log.gather();
            // The waiters are told the outcome.
            let _ = log.flush();
            // While the waiters are on their way back.
            log.write_hint();
            let mut state = log.state.lock();
            state.is_flusher_started = false;
            if !state.waiters.is_empty() {
                log.start_flusher(&mut state);
            }
        });
    }

    fn gather(&self) {
        let mut state = self.state.lock();
        if let Some(Gathering { waiters, deadline }) = state.gathering
            && state.waiters.len() < waiters
        {
            let patience = deadline.saturating_duration_since(Instant::now());
            if !patience.is_zero() {
                self.gathered.wait_for(&mut state, patience);
            }
        }
    }

    /// Makes everything durable that was appended before the call.
    pub(super) fn flush(&self) -> Result<(), LogError> {
        let _flushing = self.flushing.lock();
        if self.state.lock().failure.is_some() {
            // An append that began before the failure is in doubt too, so let it finish.
            drop(self.writer.lock());
        }
        let (unsynced, end, is_folder_durable) = {
            let mut state = self.state.lock();
            if let Some(lost @ LogError::Lost(_)) = state.failure.as_deref().cloned() {
                state.fail_waiters(&lost);
                return Err(lost);
            }
            (take_unsynced(&mut state), state.end(), state.is_folder_durable)
        };
        let started = Instant::now();
        let outcome = self.sync_files(&unsynced, is_folder_durable);
        let deadline = Instant::now() + started.elapsed().min(MAX_GATHERING);

        let mut state = self.state.lock();
        for Unsynced { segment: view, .. } in &unsynced {
            let Some(segment) = state.segment_mut(view) else { continue };
            segment.is_suspect = outcome.is_err();
            match outcome {
                Ok(()) => segment.synced_size = view.summary.size,
                Err(_) => segment.checked = Checked::default(),
            }
        }
        if let Err(error) = &outcome {
            state.failure = Some(Box::new(error.clone()));
            state.fail_waiters(error);
            return outcome;
        }
        state.failure = None;
        state.synced = end;
        state.gathering = Some(Gathering { waiters: state.waiters.len(), deadline });
        state.is_folder_durable |= !unsynced.is_empty();
        let satisfied: Vec<Waiter> = state.waiters.extract_if(.., |waiter| waiter.end <= end).collect();
        drop(state);
        for waiter in satisfied {
            let _ = waiter.done.send(Ok(()));
        }
        Ok(())
    }

    fn sync_files(&self, unsynced: &[Unsynced], is_folder_durable: bool) -> Result<(), LogError> {
        for Unsynced { segment, from, is_suspect, was_closed } in unsynced {
            let file = segment.file.open(&self.volume)?;
            if *is_suspect || *was_closed || segment.file.was_closed() {
                self.verify(segment, *from, *is_suspect)?;
            }
            file.sync().map_err(|error| self.volume.fault("sync", &segment.file.path(), error))?;
        }
        if unsynced.iter().any(|unsynced| unsynced.from.position == 0) {
            self.volume.sync_dir(&self.folder())?;
        }
        if !is_folder_durable && !unsynced.is_empty() {
            self.volume.sync_dir(&self.volume.path)?;
        }
        Ok(())
    }

    fn verify(&self, segment: &View, from: Boundary, must_rewrite: bool) -> Result<(), LogError> {
        let file = segment.file.open(&self.volume)?;
        let mut walker = Walker::between(&self.volume, segment, from, segment.summary.last_boundary())?;
        let (mut position, mut pending) = (from.position, Vec::new());
        while position < segment.summary.size {
            let Step::Batch(batch) = walker.next()? else {
                self.state.lock().note_damage(from.offset..segment.summary.end);
                let error = LogError::Lost(segment.file.path());
                tracing::error!(%error, "a failed write cannot be made good");
                return Err(self.volume.report(error));
            };
            if !must_rewrite {
                position += batch.size() as u64;
                continue;
            }
            pending.extend_from_slice(batch.bytes());
            let end = position + pending.len() as u64;
            if pending.len() >= REWRITE_BYTES || end == segment.summary.size {
                let written = file.write_all_at(&[&pending], position);
                written.map_err(|error| self.volume.fault("write", &segment.file.path(), error))?;
                position = end;
                pending.clear();
            }
        }
        Ok(())
    }
}

fn take_unsynced(state: &mut State) -> Vec<Unsynced> {
    let synced = state.synced;
    let first = state.segments.partition_point(|segment| segment.summary.end < synced);
    let segments = state.segments[first..].iter_mut().filter(|segment| segment.needs_sync());
    let take = |segment: &mut Segment| {
        segment.is_trimmed = false;
        let offset = synced.max(segment.summary.base);
        let from = Boundary { offset, position: segment.synced_size, ..segment.summary.first_boundary() };
        let was_closed = segment.file.take_was_closed();
        Unsynced { segment: segment.view(), from, is_suspect: segment.is_suspect, was_closed }
    };
    segments.map(take).collect()
}
