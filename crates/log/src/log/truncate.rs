//! Removing the end of a log, or all of it.
//!
//! The cut is made in memory first. A checkpoint that is marked as cutting commits it, the files follow, and
//! a checkpoint without the mark lets appends go on. Recovery repeats the last two steps if it finds the mark.
//!
//! Appends go on in a new file. A response that is still being sent from an old one therefore carries the
//! records that were read for it, or ends short.

use std::collections::BTreeSet;
use std::io::ErrorKind;

use kasen_env::OpenMode;
use kasen_wire::{Offset, ProducerId};

use super::Log;
use super::compaction::Progress;
use super::snapshot::Snapshot;
use super::state::{State, marker_in, planned_segment};
use crate::LogError;
use crate::names::FileName;
use crate::producers::Producers;
use crate::segment::{Boundary, MAX_OFFSET, Segment, Step, Summary, View, Walker};
use crate::transactions::Transactions;

/// Once this much has been reread for producers' earlier batches, no further segment is.
const MAX_REREAD_BYTES: u64 = 1 << 30;

enum Cut {
    /// `reread` holds the transactions that are open at the boundary, if the log's state cannot tell.
    Tail {
        boundary: Boundary,
        producers: Producers,
        reread: Box<Transactions>,
    },
    All {
        start: Offset,
        known: Box<Snapshot>,
    },
}

impl Log {
    /// Durably removes the batch that holds `offset` and all later ones, and returns the new end. An offset
    /// below the log's start is where it restarts. After an error, call it again.
    pub async fn truncate(&self, offset: Offset) -> Result<Offset, LogError> {
        if self.has_nothing_from(offset) {
            return Ok(self.offsets().end);
        }
        self.on_pool(move |log| log.cut(|| log.plan_truncation(offset))).await
    }

    /// Durably replaces the log with an empty one that starts at `offset`. After an error, call it again.
    pub async fn restart_at(&self, offset: Offset) -> Result<(), LogError> {
        if offset == Offset(0) && self.has_nothing_from(offset) {
            return Ok(());
        }
        self.on_pool(move |log| log.restart_with(offset, Snapshot::default())).await
    }

    pub(super) fn restart_with(&self, offset: Offset, known: Snapshot) -> Result<(), LogError> {
        self.cut(|| self.plan_restart(offset, known)).map(drop)
    }

    fn has_nothing_from(&self, offset: Offset) -> bool {
        let state = self.state.lock();
        state.end() <= offset && !state.is_cutting
    }

    /// Nothing else works on the log while `plan` runs.
    fn cut(&self, plan: impl FnOnce() -> Result<Option<Cut>, LogError>) -> Result<Offset, LogError> {
        self.state.lock().is_cut_wanted = true;
        let _compacting = self.compacting.lock();
        self.state.lock().is_cut_wanted = false;
        let cutting = self.cutting.write();
        let mut leftovers = self.leftovers.lock();
        self.state.lock().check_open()?;
        if !leftovers.is_empty() {
            // They have names that new segments may be about to take.
            self.write_checkpoint(&mut leftovers)?;
        }
        {
            let _flushing = self.flushing.lock();
            let mut writer = self.writer.lock();
            if let Some(cut) = plan()? {
                self.create_folder(&mut writer)?;
                writer.is_ragged = false;
                let removed = self.apply_cut(&mut self.state.lock(), cut);
                removed.iter().for_each(|segment| drop(segment.file.retire()));
            }
        }
        drop(cutting);
        self.write_checkpoint(&mut leftovers)?;
        Ok(self.offsets().end)
    }

    fn plan_restart(&self, offset: Offset, known: Snapshot) -> Result<Option<Cut>, LogError> {
        if !(Offset(0)..MAX_OFFSET).contains(&offset) {
            let offsets = self.offsets();
            return Err(LogError::OutOfRange { offset, start: offsets.start, end: offsets.end });
        }
        Ok(Some(Cut::All { start: offset, known: Box::new(known) }))
    }

    fn plan_truncation(&self, offset: Offset) -> Result<Option<Cut>, LogError> {
        let offsets = self.offsets();
        if offset >= offsets.end {
            return Ok(None);
        } else if offset < offsets.start {
            return self.plan_restart(offset, Snapshot::default());
        }
        let boundary = self.boundary_below(offset)?;
        let mut producers = self.state.lock().producers.clone();
        let mut lacking = producers.forget_from(boundary.offset);
        let reread = self.reread_open_transactions(boundary.offset)?;
        lacking.extend(reread.open().map(|open| open.producer.id).filter(|id| !producers.knows(*id)));
        self.reread_producers(&mut producers, lacking, boundary.offset)?;
        Ok(Some(Cut::Tail { boundary, producers, reread: Box::new(reread) }))
    }

    fn reread_open_transactions(&self, end: Offset) -> Result<Transactions, LogError> {
        let from = self.state.lock().transactions.must_reread_from(end);
        // A truncation may be what removes damage, so it has to get past any.
        from.map_or(Ok(Transactions::default()), |from| self.reread_transactions(from..end, |_| Ok(())))
    }

    /// The end of the last good batch that lies wholly before `offset`, or else the start of its segment.
    fn boundary_below(&self, offset: Offset) -> Result<Boundary, LogError> {
        let (segment, mut boundary) = loop {
            let state = self.state.lock();
            let segment = &state.segments_from(offset)[0];
            let view = segment.view();
            if let Some(index) = &segment.index {
                break (view, index.entries()[index.floor(offset)]);
            }
            drop(state);
            self.load_index(&view)?;
        };
        let mut walker = Walker::between(&self.volume, &segment, boundary, segment.summary.last_boundary())?;
        while walker.place().0 < offset {
            match walker.next()? {
                Step::Batch(batch) if batch.last_offset() < offset => {
                    if batch.record_count() > 0 {
                        boundary.max_timestamp_before =
                            boundary.max_timestamp_before.max(batch.max_timestamp());
                    }
                    (boundary.offset, boundary.position) = walker.place();
                }
                Step::Damage => drop(walker.skip_damage()?),
                Step::Batch(_) | Step::End => break,
            }
        }
        Ok(boundary)
    }

    /// Goes back from `end`, a segment at a time, until the `lacking` producers have their last batches.
    fn reread_producers(
        &self,
        producers: &mut Producers,
        mut lacking: BTreeSet<ProducerId>,
        end: Offset,
    ) -> Result<(), LogError> {
        let (now, mut reread) = (self.volume.now(), 0);
        for segment in self.segment_views().iter().rev().filter(|segment| segment.summary.base < end) {
            if lacking.is_empty() || reread >= MAX_REREAD_BYTES {
                break;
            }
            let (mut walker, mut found) = (Walker::whole(&self.volume, segment)?, Producers::default());
            while walker.place().0 < end {
                match walker.next()? {
                    Step::Batch(batch) if lacking.contains(&batch.producer_id()) => {
                        found.record(&batch, marker_in(&batch), now, end)
                    }
                    Step::Batch(_) => {}
                    Step::Damage => drop(walker.skip_damage()?),
                    Step::End => break,
                }
            }
            reread += walker.place().1;
            producers.learn_earlier(found, &mut lacking);
        }
        Ok(())
    }

    /// Returns the segments that go whole.
    fn apply_cut(&self, state: &mut State, cut: Cut) -> Vec<Segment> {
        let (boundary, first_removed) = match cut {
            Cut::Tail { boundary, producers, reread } => {
                state.producers = producers;
                state.transactions.forget_from(boundary.offset, &reread);
                (boundary, boundary.offset.max(state.start))
            }
            Cut::All { start, known } => {
                (state.start, state.deleted_before, state.committed) = (start, start, start);
                (state.producers, state.epochs) = (known.producers, known.epochs);
                state.transactions.forget_from(Offset(0), &Transactions::default());
                state.fits_version_2 &= known.open.is_empty();
                known.open.into_iter().for_each(|open| state.transactions.begin(open));
                state.compaction = Progress::default();
                (Summary::empty(start).first_boundary(), Offset(0))
            }
        };
        let end = boundary.offset.max(state.start);
        let is_emptied = end == state.start;
        let kept = state.segments.partition_point(|segment| !is_emptied && segment.summary.base < end);
        let removed = state.segments.split_off(kept);
        if let Some(last) = state.segments.last_mut().filter(|last| last.summary.end > end) {
            last.cut(boundary);
        }
        state.segments.push(planned_segment(&self.folder(), end));

        if is_emptied {
            (state.synced, state.failure, state.damage) = (end, None, None);
        }
        (state.synced, state.committed) = (state.synced.min(end), state.committed.min(end));
        state.transactions.note_committed(state.committed);
        let damage = state.damage.take().map(|damage| damage.start..damage.end.min(end));
        state.damage = damage.filter(|damage| !damage.is_empty());
        state.epochs.forget_from(end);
        state.compaction.forget_from(end);
        for waiter in state.waiters.extract_if(.., |waiter| waiter.end > first_removed) {
            let _ = waiter.done.send(Err(LogError::Truncated));
        }
        state.is_cutting = true;
        self.note_change(state);
        removed
    }

    /// Durably brings the files in line with `listed`, the segments of a checkpoint that is cutting.
    pub(super) fn cut_files(&self, listed: &[Summary], active: &View) -> Result<(), LogError> {
        let (volume, folder) = (&self.volume, self.folder());
        let remove = |name: FileName| {
            let path = name.within(&folder);
            match volume.fs().remove_file(&path) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    Err(volume.fault("remove", &path, error))
                }
                _ => Ok(()),
            }
        };
        // An earlier attempt may have got as far as creating the new segment.
        active.file.start_over();
        self.hint.start_over();

        let kept = &listed[..listed.len() - 1];
        let is_kept = |base| kept.binary_search_by_key(&base, |summary| summary.base).is_ok();
        let entries = volume.fs().list(&folder).map_err(|error| volume.fault("list", &folder, error))?;
        for entry in entries {
            match (FileName::parse(&entry.name), kept.last()) {
                (Some(name @ (FileName::Segment(base) | FileName::Index(base))), _) if !is_kept(base) => {
                    remove(name)?
                }
                (Some(name @ FileName::SyncedHint(_)), _) => remove(name)?,
                (Some(name @ FileName::Segment(base)), Some(last))
                    if base == last.base && entry.size >= last.size =>
                {
                    if entry.size > last.size {
                        remove(FileName::Index(base))?;
                    }
                    let path = name.within(&folder);
                    let file = volume.fs().open(&path, OpenMode::Existing);
                    file.and_then(|file| file.set_size(last.size).and_then(|()| file.sync()))
                        .map_err(|error| volume.fault("shorten", &path, error))?;
                }
                _ => {}
            }
        }
        volume.sync_dir(&folder)
    }
}
