//! Compaction: of the records with one key, only the last is kept.
//!
//! A round notes the last offset of each key in the part that is not clean yet, and then rewrites the
//! segments up to there, a group at a time. A checkpoint commits each group, so a crash leaves either the
//! old segments or the new one.

mod progress;
mod sieve;

use std::ops::ControlFlow;

use kasen_wire::Offset;
use kasen_wire::records::{Batch, BatchError, BatchHeader};

pub use self::progress::Progress;
use self::progress::Round;
use self::sieve::{Kept, Sieve};
use super::Log;
use super::checkpoint::Swap;
use super::state::State;
use crate::LogError;
use crate::names::FileName;
use crate::segment::{MAX_OFFSET_SPAN, Segment, SegmentFile, Step, Summary, View, Walker};

const WRITE_BYTES: usize = 256 << 10;

/// Why a visit to a batch failed.
enum Fault {
    Records,
    Log(LogError),
}

impl From<BatchError> for Fault {
    fn from(_: BatchError) -> Fault {
        Fault::Records
    }
}

impl Log {
    /// Runs one round if the topic is compacted and one is due. It touches only committed records.
    pub async fn compact(&self) -> Result<(), LogError> {
        let is_due = {
            let state = self.state.lock();
            self.is_active_overdue(&state) || self.plan_round(&state, state.committed).is_some()
        };
        if !is_due || self.volume.is_full() && self.on_pool(|log| log.volume.ensure_space()).await.is_err() {
            return Ok(());
        }
        self.on_pool(|log| match log.run_round() {
            // Retention took a segment away, or a truncation is waiting.
            Err(LogError::Closed) => log.state.lock().check_open(),
            Err(error @ LogError::Corrupt { last, .. }) => {
                tracing::error!(log = %log.id.partition, %error, "compaction has stopped");
                log.state.lock().compaction.corrupt_through = Some(last);
                Err(error)
            }
            outcome => outcome,
        })
        .await
    }

    fn is_active_overdue(&self, state: &State) -> bool {
        let (config, active) = (self.config.load(), &state.active().summary);
        config.compact
            && !active.is_empty()
            && self.volume.now().since(active.first_time) > config.max_compaction_lag
    }

    fn plan_round(&self, state: &State, limit: Offset) -> Option<Round> {
        let sealed = &state.segments[..state.segments.len() - 1];
        state.compaction.plan(sealed, state.start..limit, &self.config.load(), self.volume.now())
    }

    fn run_round(&self) -> Result<(), LogError> {
        let Some(_compacting) = self.compacting.try_lock() else { return Ok(()) };
        if self.is_active_overdue(&self.state.lock()) {
            self.roll(&mut self.writer.lock())?;
        }
        // A record may replace another only once it is durable.
        self.checkpoint()?;
        let round = {
            let mut state = self.state.lock();
            self.schedule_visit(&mut state);
            self.plan_round(&state, state.committed.min(state.synced))
        };
        let Some(round) = round else { return Ok(()) };

        let mut sieve = Sieve::new(&round, self.config(), self.volume.config.lock().dedupe_buffer_bytes);
        for segment in round.segments.iter().filter(|segment| segment.summary.end > round.first_dirty) {
            if self.each_batch(segment, |batch| Ok(sieve.learn(batch)?))?.is_break() {
                break;
            }
        }
        let learned = round.segments.partition_point(|segment| segment.summary.base < sieve.end());
        let mut rest = &round.segments[..learned];
        while !rest.is_empty() {
            let group = rest.split_off(..group_length(rest, self.config.load().segment_bytes));
            self.clean(group.expect("a group is part of the rest"), &mut sieve)?;
        }

        let mut state = self.state.lock();
        state.compaction.complete(&round, sieve.end(), sieve.kept_new_tombstone(), self.volume.now());
        self.note_change(&mut state);
        tracing::info!(log = %self.id.partition, until = %sieve.end(), removed = sieve.removed(), "compacted");
        drop(state);
        self.checkpoint()
    }

    fn check_may_compact(&self) -> Result<(), LogError> {
        let state = self.state.lock();
        if state.is_cut_wanted { Err(LogError::Closed) } else { state.check_open() }
    }

    fn each_batch(
        &self,
        segment: &View,
        mut visit: impl FnMut(&Batch) -> Result<ControlFlow<()>, Fault>,
    ) -> Result<ControlFlow<()>, LogError> {
        let mut walker = Walker::whole(&self.volume, segment)?;
        loop {
            self.check_may_compact()?;
            let (_, position) = walker.place();
            match walker.next()? {
                Step::Batch(batch) => match visit(&batch) {
                    Ok(ControlFlow::Continue(())) => {}
                    Ok(ControlFlow::Break(())) => return Ok(ControlFlow::Break(())),
                    Err(Fault::Records) => return Err(self.unparsable(segment, position, &batch)),
                    Err(Fault::Log(error)) => return Err(error),
                },
                Step::Damage => {
                    // Copying around damage would hide it, unless those records were deleted anyway.
                    let damage = walker.skip_damage()?;
                    if damage.resumes_at > self.offsets().start {
                        return Err(self.report_damage(damage.error));
                    }
                }
                Step::End => return Ok(ControlFlow::Continue(())),
            }
        }
    }

    /// Replaces the segments of `group` with one that holds what the sieve keeps of them.
    fn clean(&self, group: &[View], sieve: &mut Sieve) -> Result<(), LogError> {
        let (base, generation) = (group[0].summary.base, self.volume.env.random.u64());
        let file = SegmentFile::planned(FileName::Cleaned(base, generation).within(&self.folder()));
        let mut cleaned = Segment::new(Summary { generation, ..Summary::empty(base) }, file.clone());
        let abandon = |outcome| {
            self.volume.discard(&file.retire());
            outcome
        };
        match self.write_cleaned(group, sieve, &mut cleaned) {
            Ok(true) => {}
            outcome => return abandon(outcome.map(drop)),
        }

        let mut leftovers = self.leftovers.lock();
        let mut state = self.state.lock();
        let Some(first) = state.position_of(&group[0]).filter(|_| !state.is_closed) else {
            drop(state);
            return abandon(Err(LogError::Closed));
        };
        leftovers.swap = Some(Box::new(Swap { cleaned: cleaned.view(), replaced: group.to_vec() }));
        state.segments.splice(first..first + group.len(), [cleaned]);
        self.note_change(&mut state);
        drop(state);
        self.write_checkpoint(&mut leftovers)
    }

    /// Says whether the result differs from what is there, and if so makes it durable.
    fn write_cleaned(
        &self,
        group: &[View],
        sieve: &mut Sieve,
        cleaned: &mut Segment,
    ) -> Result<bool, LogError> {
        let (file, path) = (cleaned.file.open(&self.volume)?, cleaned.file.path());
        let write = |pending: &mut Vec<u8>, end: u64| {
            let written = file.write_all_at(&[pending], end - pending.len() as u64);
            pending.clear();
            written.map_err(|error| self.volume.fault("write", &path, error))
        };
        let end = group[group.len() - 1].summary.end;
        let (interval, removed_before) = (self.config.load().index_interval_bytes, sieve.removed());
        let mut pending = Vec::new();
        for segment in group {
            let _ = self.each_batch(segment, |batch| {
                // The last batch holds the segment's end, and a producer's latest holds its sequence.
                let is_needed = || {
                    let state = self.state.lock();
                    batch.next_offset() == end || state.producers.is_latest_committed(batch, state.committed)
                };
                let kept = sieve.sift(batch, is_needed)?;
                let bytes = match &kept {
                    Kept::Nothing => return Ok(ControlFlow::Continue(())),
                    Kept::All => batch.bytes(),
                    Kept::Part(bytes) => bytes,
                };
                cleaned.add(&BatchHeader::parse(bytes)?, segment.summary.newest_time, interval);
                pending.extend_from_slice(bytes);
                if pending.len() >= WRITE_BYTES {
                    write(&mut pending, cleaned.summary.size).map_err(Fault::Log)?;
                }
                Ok(ControlFlow::Continue(()))
            })?;
        }
        if cleaned.summary.end != end {
            // The group ends in damage that was deleted meanwhile; retention is about to remove it.
            return Err(LogError::Closed);
        }
        if group.len() == 1
            && sieve.removed() == removed_before
            && cleaned.summary.size == group[0].summary.size
        {
            return Ok(false);
        }
        write(&mut pending, cleaned.summary.size)?;
        file.sync().map_err(|error| self.volume.fault("sync", &path, error))?;
        self.volume.sync_dir(&self.folder())?;
        cleaned.synced_size = cleaned.summary.size;
        Ok(true)
    }
}

/// How many of the first segments fit into one.
fn group_length(segments: &[View], max_bytes: u64) -> usize {
    let mut size = 0;
    let fits = |segment: &&View| {
        size += segment.summary.size;
        size <= max_bytes && segment.summary.end - segments[0].summary.base <= MAX_OFFSET_SPAN
    };
    segments.iter().take_while(fits).count().max(1)
}
