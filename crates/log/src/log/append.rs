//! Appending: one buffered write on the caller's thread when all is ready, and the pool otherwise.

use std::borrow::Cow;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kasen_env::fs::DirEntry;
use kasen_env::{File, OpenMode};
use kasen_wire::records::{BatchHeader, TimestampType, batches};
use kasen_wire::{LeaderEpoch, Offset, Timestamp};

use super::Log;
use super::admit::{Admitted, admit, admit_quickly};
use super::state::{State, planned_segment};
use crate::names::FileName;
use crate::segment::{MAX_OFFSET_SPAN, Summary};
use crate::volume::Chore;
use crate::{AppendError, LogConfig, LogError};

/// Another thread's buffered write ends well within this. Whoever holds the lock longer waits for the disk.
const MAX_LOCK_WAIT: Duration = Duration::from_millis(1);
/// Dirty pages go to the disk in steps of this size, long before the kernel would stall the writer.
const WRITEBACK_BYTES: u64 = 8 << 20;
/// Bounds what recovery rereads of a busy log.
const CHECKPOINT_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Appended {
    pub base_offset: Offset,
    pub last_offset: Offset,
    pub log_append_time: Option<Timestamp>,
    /// The batch was stored before, at these offsets.
    pub duplicate: bool,
    /// `flush.messages` asks for `sync(last_offset)` before the producer is answered.
    pub must_sync: bool,
}

pub struct Writer {
    has_folder: bool,
    /// A failed write may have left bytes after the last batch.
    is_ragged: bool,
}

impl Writer {
    pub fn without_folder() -> Writer {
        Writer { has_folder: false, is_ragged: false }
    }

    pub fn with_folder() -> Writer {
        Writer { has_folder: true, is_ragged: false }
    }
}

#[derive(Clone, Copy)]
struct Incoming {
    header: BatchHeader,
    /// It has its offsets already, and the leader has checked its sequence.
    is_replicated: bool,
    now: Timestamp,
}

enum Attempt {
    Done(Appended),
    /// Something has to be done first that may wait for the disk.
    Unready,
    Failed(io::Error),
}

impl Log {
    /// Checks the records that a producer sent for this partition, and stores them at the log's end.
    pub async fn append(&self, batch: &Bytes, epoch: LeaderEpoch) -> Result<Appended, AppendError> {
        // A request may hold thousands of batches, and other connections share this thread.
        tokio::task::coop::consume_budget().await;
        let now = self.volume.now();
        let quick = admit_quickly(batch, &self.config.load(), now);
        let (mut header, body) = match quick {
            Some(admitted) => admitted?,
            None => self.admit_on_codec_pool(batch, now).await?,
        };
        header.set_leader_epoch(epoch);
        self.store(Incoming { header, is_replicated: false, now }, body, batch).await
    }

    async fn admit_on_codec_pool(
        &self,
        batch: &Bytes,
        now: Timestamp,
    ) -> Result<Admitted<'static>, AppendError> {
        let (batch, config) = (batch.clone(), self.config());
        let job =
            move || admit(&batch, &config, now).map(|(header, body)| (header, Cow::Owned(body.into_owned())));
        self.volume.codec_pool.run(job).await
    }

    /// Stores a leader's batches at their own offsets, ignoring a partial last one. Returns the new end.
    pub async fn append_replicated(&self, bytes: &Bytes) -> Result<Offset, AppendError> {
        for batch in batches(bytes) {
            let batch = batch?;
            batch.verify_checksum()?;
            if batch.base_offset() > self.offsets().end && !self.state.lock().follows_gaps {
                self.on_pool(Log::allow_gaps).await?;
            }
            let incoming = Incoming { header: batch.header(), is_replicated: true, now: self.volume.now() };
            self.store(incoming, Cow::Borrowed(batch.body()), bytes).await?;
        }
        Ok(self.offsets().end)
    }

    /// Recovery takes a gap for damage unless the checkpoint says otherwise.
    fn allow_gaps(&self) -> Result<(), LogError> {
        self.create_folder(&mut self.writer.lock())?;
        {
            let mut state = self.state.lock();
            state.follows_gaps = true;
            self.note_change(&mut state);
        }
        self.checkpoint().inspect_err(|_| self.state.lock().follows_gaps = false)
    }

    /// A borrowed `body` is part of `source`.
    async fn store(
        &self,
        incoming: Incoming,
        body: Cow<'_, [u8]>,
        source: &Bytes,
    ) -> Result<Appended, AppendError> {
        if !self.volume.is_slow(incoming.now)
            && let Some(mut writer) = self.writer.try_lock_for(MAX_LOCK_WAIT)
            && let Attempt::Done(appended) = self.try_write(&mut writer, incoming, &body)?
        {
            return Ok(appended);
        }
        let body = match body {
            Cow::Borrowed(body) => source.slice_ref(body),
            Cow::Owned(body) => Bytes::from(body),
        };
        self.on_pool(move |log| {
            let outcome = log.write_patiently(incoming, &body);
            if matches!(outcome, Err(AppendError::Log(_))) && !incoming.is_replicated {
                log.state.lock().producers.note_refusal(&incoming.header, incoming.now);
            }
            outcome
        })
        .await
    }

    fn write_patiently(&self, mut incoming: Incoming, body: &[u8]) -> Result<Appended, AppendError> {
        if self.state.lock().failure.is_some() {
            self.flush()?;
        }
        let mut writer = self.writer.lock();
        let mut _kept_open = None;
        loop {
            incoming.now = self.volume.now();
            match self.try_write(&mut writer, incoming, body)? {
                Attempt::Done(appended) => return Ok(appended),
                Attempt::Unready => _kept_open = Some(self.prepare(&mut writer, incoming)?),
                Attempt::Failed(cause) => {
                    let file = self.state.lock().active().file.clone();
                    let error = self.volume.fault("write", &file.path(), cause);
                    // If this fails too, it is repeated before the next write.
                    let _ = self.trim(&mut writer);
                    return Err(error.into());
                }
            }
        }
    }

    fn try_write(
        &self,
        writer: &mut Writer,
        incoming: Incoming,
        body: &[u8],
    ) -> Result<Attempt, AppendError> {
        let Incoming { mut header, is_replicated, now } = incoming;
        let config = self.config.load();
        let (file, position) = {
            let state = self.state.lock();
            state.check_open()?;
            let end = state.end();
            if is_replicated {
                if header.base_offset() < end {
                    return Err(AppendError::Overlap { offset: header.base_offset(), end });
                }
            } else if let Some(original) = state.producers.check(&header, end)? {
                return Ok(Attempt::Done(Appended {
                    base_offset: original.base_offset,
                    last_offset: original.last_offset,
                    log_append_time: config.log_append_time.then_some(original.timestamp),
                    duplicate: true,
                    must_sync: must_sync(&state, &config, original.last_offset),
                }));
            } else {
                header.set_base_offset(end);
            }
            let active = state.active();
            let is_ready = !(writer.is_ragged || state.failure.is_some() || self.volume.is_full())
                && active.index.is_some()
                && !self.must_roll(&active.summary, &incoming, &config);
            match active.file.handle() {
                Some(file) if is_ready => (file, active.summary.size),
                _ => return Ok(Attempt::Unready),
            }
        };

        if let Err(cause) = file.write_all_at(&[header.as_bytes(), body], position) {
            writer.is_ragged = true;
            return Ok(Attempt::Failed(cause));
        }
        self.volume.note_write_since(now);
        self.write_behind(&file, position, position + header.size() as u64);

        let mut state = self.state.lock();
        state.apply(&header, now, config.index_interval_bytes);
        self.note_change(&mut state);
        if (position + header.size() as u64) / CHECKPOINT_BYTES > position / CHECKPOINT_BYTES {
            self.checkpoint_soon();
        }
        if let Some(delay) = config.flush_time
            && !state.is_flush_scheduled
        {
            state.is_flush_scheduled = true;
            self.volume.flushes.add(self.this.clone(), Chore::Flush, delay);
        }
        let has_append_time = header.timestamp_type() == TimestampType::LogAppendTime;
        Ok(Attempt::Done(Appended {
            base_offset: header.base_offset(),
            last_offset: header.last_offset(),
            log_append_time: has_append_time.then(|| header.max_timestamp()),
            duplicate: false,
            must_sync: must_sync(&state, &config, header.last_offset()),
        }))
    }

    fn write_behind(&self, file: &Arc<dyn File>, old_size: u64, new_size: u64) {
        let filled = old_size - old_size % WRITEBACK_BYTES..new_size - new_size % WRITEBACK_BYTES;
        if !filled.is_empty() {
            let file = file.clone();
            self.volume.pool.spawn(move || file.start_writeback(filled));
        }
    }

    fn must_roll(&self, active: &Summary, incoming: &Incoming, config: &LogConfig) -> bool {
        let batch = &incoming.header;
        let base = if incoming.is_replicated { batch.base_offset() } else { active.end };
        let max_age = if config.compact { config.max_compaction_lag } else { Duration::MAX };
        let max_age = max_age.min(config.segment_time).saturating_sub(self.jitter(active.base, config));
        let time = if active.max_timestamp.0 >= 0 { batch.max_timestamp() } else { incoming.now };
        !active.is_empty()
            && (active.size + batch.size() as u64 > config.segment_bytes
                || base - active.base > MAX_OFFSET_SPAN - i64::from(batch.last_offset_delta())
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

    /// Does what `try_write` may not wait for, and returns the file to write to.
    fn prepare(&self, writer: &mut Writer, incoming: Incoming) -> Result<Arc<dyn File>, LogError> {
        if let Some(failure) = &self.state.lock().failure {
            return Err(LogError::clone(failure));
        }
        self.trim(writer)?;
        self.volume.ensure_space()?;
        self.create_folder(writer)?;
        let summary = self.state.lock().active().summary;
        if self.must_roll(&summary, &incoming, &self.config.load()) {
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
    fn create_folder(&self, writer: &mut Writer) -> Result<(), LogError> {
        if writer.has_folder {
            return Ok(());
        }
        self.state.lock().check_open()?;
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

fn must_sync(state: &State, config: &LogConfig, last_offset: Offset) -> bool {
    last_offset >= state.synced && (state.end() - state.synced) as u64 >= config.flush_messages
}
