//! Writing at the log's end: one buffered write on the caller's thread when all is ready, and the pool
//! otherwise.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use kasen_env::fs::DirEntry;
use kasen_env::{File, OpenMode};
use kasen_wire::records::{BatchHeader, Marker};
use kasen_wire::{Offset, Timestamp};
use parking_lot::MutexGuard;

use super::Log;
use super::pace::Pace;
use super::state::{State, planned_segment};
use crate::names::FileName;
use crate::segment::{MAX_OFFSET_SPAN, Summary};
use crate::volume::Chore;
use crate::{AppendError, LogConfig, LogError};

/// Another thread's buffered write ends well within this. Whoever holds the lock longer waits for the disk.
const MAX_LOCK_WAIT: Duration = Duration::from_millis(1);
/// Bounds what recovery rereads of a busy log.
const CHECKPOINT_BYTES: u64 = 256 << 20;

pub struct Writer {
    has_folder: bool,
    /// A failed write may have left bytes after the last batch.
    pub is_ragged: bool,
    pub pace: Pace,
}

impl Writer {
    pub fn without_folder() -> Writer {
        Writer { has_folder: false, is_ragged: false, pace: Pace::default() }
    }

    pub fn with_folder() -> Writer {
        Writer { has_folder: true, is_ragged: false, pace: Pace::default() }
    }
}

/// Why an attempt to write has stopped.
pub enum Obstacle {
    /// Something has to be done first that may wait for the disk.
    Unready {
        must_roll: bool,
    },
    Failed(io::Error),
    Refused(AppendError),
}

impl<E: Into<AppendError>> From<E> for Obstacle {
    fn from(error: E) -> Obstacle {
        Obstacle::Refused(error.into())
    }
}

/// The end of the active segment.
pub struct Place {
    file: Arc<dyn File>,
    position: u64,
}

impl Log {
    /// `None` if it takes `write_patiently`.
    pub(super) fn write_at_once<T>(
        &self,
        now: Timestamp,
        attempt: impl FnOnce(&mut Writer) -> Result<T, Obstacle>,
    ) -> Option<Result<T, AppendError>> {
        if self.volume.is_slow(now) {
            return None;
        }
        match attempt(&mut *self.writer.try_lock_for(MAX_LOCK_WAIT)?) {
            Ok(done) => Some(Ok(done)),
            Err(Obstacle::Refused(error)) => Some(Err(error)),
            Err(Obstacle::Unready { .. } | Obstacle::Failed(_)) => None,
        }
    }

    pub(super) fn write_patiently<T>(
        &self,
        mut attempt: impl FnMut(&mut Writer, Timestamp) -> Result<T, Obstacle>,
    ) -> Result<T, AppendError> {
        if self.state.lock().failure.is_some() {
            self.flush()?;
        }
        let mut writer = self.writer.lock();
        while self.state.lock().is_cutting {
            MutexGuard::unlocked(&mut writer, || self.checkpoint())?;
        }
        let mut _kept_open = None;
        loop {
            match attempt(&mut writer, self.volume.now()) {
                Ok(done) => return Ok(done),
                Err(Obstacle::Refused(error)) => return Err(error),
                Err(Obstacle::Unready { must_roll }) => {
                    _kept_open = Some(self.prepare(&mut writer, must_roll)?)
                }
                Err(Obstacle::Failed(cause)) => {
                    let file = self.state.lock().active().file.clone();
                    let error = self.volume.fault("write", &file.path(), cause);
                    // If this fails too, it is repeated before the next write.
                    let _ = self.trim(&mut writer);
                    return Err(error.into());
                }
            }
        }
    }

    pub(super) fn place_for(
        &self,
        batch: &BatchHeader,
        writer: &Writer,
        state: &State,
        now: Timestamp,
    ) -> Result<Place, Obstacle> {
        let active = state.active();
        let must_roll = self.must_roll(&active.summary, batch, now);
        let is_hindered =
            writer.is_ragged || state.is_cutting || state.failure.is_some() || self.volume.is_full();
        match active.file.handle() {
            Some(file) if !must_roll && !is_hindered && active.index.is_some() => {
                Ok(Place { file, position: active.summary.size })
            }
            _ => Err(Obstacle::Unready { must_roll }),
        }
    }

    /// Writes `parts`, which make up `batches`, and returns the state that accounts for them.
    pub(super) fn write(
        &self,
        writer: &mut Writer,
        Place { file, position }: Place,
        parts: &[&[u8]],
        batches: impl IntoIterator<Item = (BatchHeader, Option<Marker>)>,
        now: Timestamp,
    ) -> Result<MutexGuard<'_, State>, Obstacle> {
        if let Err(cause) = file.write_all_at(parts, position) {
            writer.is_ragged = true;
            return Err(Obstacle::Failed(cause));
        }
        let size = position + parts.iter().map(|part| part.len() as u64).sum::<u64>();
        self.volume.note_write_since(now);
        self.keep_pace(&mut writer.pace, &file, position..size, now);

        let (config, mut state) = (self.config.load(), self.state.lock());
        let aborts = state.transactions.aborts.recent().len();
        for (batch, marker) in batches {
            state.apply(&batch, marker, now, config.index_interval_bytes);
        }
        self.note_aborts(aborts, state.transactions.aborts.recent().len());
        self.note_change(&mut state);
        if size / CHECKPOINT_BYTES > position / CHECKPOINT_BYTES {
            self.checkpoint_soon();
        }
        if let Some(delay) = config.flush_time
            && !state.is_flush_scheduled
        {
            state.is_flush_scheduled = true;
            self.volume.flushes.add(self.this.clone(), Chore::Flush, delay);
        }
        Ok(state)
    }

    pub(super) fn must_roll(&self, active: &Summary, batch: &BatchHeader, now: Timestamp) -> bool {
        let config = self.config.load();
        let max_age = if config.compact { config.max_compaction_lag } else { Duration::MAX };
        let max_age = max_age.min(config.segment_time).saturating_sub(self.jitter(active.base, &config));
        let time = if active.max_timestamp.0 >= 0 { batch.max_timestamp() } else { now };
        !active.is_empty()
            && (active.size + batch.size() as u64 > config.segment_bytes
                || batch.last_offset() - active.base > MAX_OFFSET_SPAN
                || time.since(active.first_time) > max_age)
    }

    /// A share of `segment.jitter.ms` that differs from segment to segment and from log to log.
    fn jitter(&self, base: Offset, config: &LogConfig) -> Duration {
        if config.segment_jitter.is_zero() {
            return Duration::ZERO;
        }
        let seed = u128::from_le_bytes(self.id.topic_id.0) as u32 ^ self.id.partition.partition as u32;
        let share = seed.wrapping_add(base.0 as u32).wrapping_mul(0x9e37_79b9) >> 22;
        config.segment_jitter.min(config.segment_time) / 1024 * share
    }

    /// Does what an attempt may not wait for, and returns the file to write to.
    fn prepare(&self, writer: &mut Writer, must_roll: bool) -> Result<Arc<dyn File>, LogError> {
        if let Some(failure) = &self.state.lock().failure {
            return Err(LogError::clone(failure));
        }
        self.trim(writer)?;
        self.volume.ensure_space()?;
        self.create_folder(writer)?;
        if must_roll {
            self.roll(writer)?;
        }
        let (active, has_index) = {
            let mut state = self.state.lock();
            self.schedule_visit(&mut state);
            (state.active().view(), state.active().index.is_some())
        };
        if !has_index {
            self.load_index(&active)?;
        }
        active.file.open(&self.volume)
    }

    /// The first flush makes all this durable.
    pub(super) fn create_folder(&self, writer: &mut Writer) -> Result<(), LogError> {
        if writer.has_folder {
            return Ok(());
        }
        self.state.lock().check_open()?;
        self.volume.check_present()?;
        self.volume.remove_clean_mark()?;
        let (fs, folder) = (self.volume.fs(), self.folder());
        let fault = |error| self.volume.fault("create", &folder, error);
        fs.create_dir_all(&folder).map_err(fault)?;
        let label = FileName::Checkpoint(self.id.topic_id);
        let is_part_of_a_log = |entry: &DirEntry| match FileName::parse(&entry.name) {
            Some(name @ FileName::Checkpoint(_)) => name != label || entry.size > 0,
            Some(FileName::Segment(_) | FileName::SyncedHint(_)) => true,
            _ => false,
        };
        if fs.list(&folder).map_err(fault)?.iter().any(is_part_of_a_log) {
            return Err(self.volume.report(LogError::Occupied(folder)));
        }
        fs.open(&label.within(&folder), OpenMode::Truncate).map_err(fault)?;
        writer.has_folder = true;
        Ok(())
    }

    /// If that fails, it is repeated before the next write.
    pub(super) fn trim_soon(&self) {
        let log = self.shared();
        self.volume.pool.spawn(move || {
            let mut writer = log.writer.lock();
            if !log.state.lock().is_closed {
                let _ = log.trim(&mut writer);
            }
        });
    }

    /// Removes what a failed write left behind.
    fn trim(&self, writer: &mut Writer) -> Result<(), LogError> {
        if !writer.is_ragged {
            return Ok(());
        }
        let active = self.state.lock().active().view();
        if active.summary.is_empty() {
            active.file.start_over();
        } else {
            let trimmed = active.file.open(&self.volume)?.set_size(active.summary.size);
            trimmed.map_err(|error| self.volume.fault("shorten", &active.file.path(), error))?;
            self.state.lock().active_mut().is_trimmed = true;
        }
        writer.is_ragged = false;
        Ok(())
    }

    /// Starts a new segment, unless the active one is empty.
    pub(super) fn roll(&self, writer: &mut Writer) -> Result<(), LogError> {
        self.state.lock().check_open()?;
        self.trim(writer)?;
        self.free_preallocation(writer);
        let is_first = self.state.lock().active().summary.base == Offset(0);
        if is_first && writer.has_folder {
            // Recovery takes a second segment as proof that the first, and the checkpoint, had names.
            self.volume.sync_dir(&self.folder())?;
        }
        let mut state = self.state.lock();
        if !state.active().summary.is_empty() {
            let next = planned_segment(&self.folder(), state.end());
            state.segments.push(next);
            self.note_change(&mut state);
            self.checkpoint_soon();
        }
        Ok(())
    }
}
