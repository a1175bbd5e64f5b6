//! What a log knows, behind its short lock.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use kasen_wire::records::{Batch, BatchHeader, Marker};
use kasen_wire::{LeaderEpoch, Offset, Timestamp};
use tokio::sync::oneshot;

use super::compaction::Progress;
use super::flush::Gathering;
use crate::epochs::Epochs;
use crate::names::FileName;
use crate::producers::Producers;
use crate::segment::{Segment, SegmentFile, Summary, View};
use crate::transactions::Transactions;
use crate::{LogConfig, LogError};

pub struct Waiter {
    pub end: Offset,
    pub done: oneshot::Sender<Result<(), LogError>>,
}

pub struct State {
    /// Never empty. The last is the active one.
    pub segments: Vec<Segment>,
    pub start: Offset,
    /// How far retention and DeleteRecords have come. `start` is later if the oldest segments are missing.
    pub deleted_before: Offset,
    pub synced: Offset,
    /// The high watermark, as far as the log has been told. It lies between the start and the end.
    pub committed: Offset,
    pub producers: Producers,
    pub transactions: Transactions,
    pub epochs: Epochs,
    pub compaction: Progress,
    /// A leader has sent batches with offsets missing between them, so recovery must allow for that.
    pub follows_gaps: bool,
    /// The files still hold what a truncation has removed. Appends wait for the checkpoint that sees to it.
    pub is_cutting: bool,
    /// It has had no transactional batch, and was not opened from a later checkpoint.
    pub fits_version_2: bool,
    /// Spans all the offsets that this process has found unreadable.
    pub damage: Option<Range<Offset>>,
    pub was_cut: bool,

    pub waiters: Vec<Waiter>,
    pub gathering: Option<Gathering>,
    /// Why the last flush failed. Appends are refused until one succeeds.
    pub failure: Option<Box<LogError>>,
    /// The folder's own name has been synced.
    pub is_folder_durable: bool,
    /// The checkpoint is out of date.
    pub is_changed: bool,
    /// A truncation is waiting for compaction to give way.
    pub is_cut_wanted: bool,
    pub is_flusher_started: bool,
    pub is_hint_scheduled: bool,
    pub is_flush_scheduled: bool,
    pub is_visit_scheduled: bool,
    pub is_closed: bool,
}

pub fn planned_segment(folder: &Path, base: Offset) -> Segment {
    Segment::new(Summary::empty(base), SegmentFile::planned(FileName::Segment(base).within(folder)))
}

/// A control record that cannot be read ends nothing, on any replica.
pub fn marker_in(batch: &Batch) -> Option<Marker> {
    Marker::parse(batch).ok().flatten()
}

impl State {
    pub fn empty(folder: &Path) -> State {
        State {
            segments: vec![planned_segment(folder, Offset(0))],
            start: Offset(0),
            deleted_before: Offset(0),
            synced: Offset(0),
            committed: Offset(0),
            producers: Producers::default(),
            transactions: Transactions::default(),
            epochs: Epochs::default(),
            compaction: Progress::default(),
            follows_gaps: false,
            is_cutting: false,
            fits_version_2: true,
            damage: None,
            was_cut: false,
            waiters: Vec::new(),
            gathering: None,
            failure: None,
            is_folder_durable: false,
            is_changed: false,
            is_cut_wanted: false,
            is_flusher_started: false,
            is_hint_scheduled: false,
            is_flush_scheduled: false,
            is_visit_scheduled: false,
            is_closed: false,
        }
    }

    pub fn check_open(&self) -> Result<(), LogError> {
        if self.is_closed { Err(LogError::Closed) } else { Ok(()) }
    }

    pub fn active(&self) -> &Segment {
        self.segments.last().expect("a log has an active segment")
    }

    pub fn active_mut(&mut self) -> &mut Segment {
        self.segments.last_mut().expect("a log has an active segment")
    }

    pub fn end(&self) -> Offset {
        self.active().summary.end
    }

    pub fn size(&self) -> u64 {
        self.segments.iter().map(|segment| segment.summary.size).sum()
    }

    /// The segment that holds `offset`, and all later ones.
    pub fn segments_from(&self, offset: Offset) -> &[Segment] {
        &self.segments[self.segments.partition_point(|segment| segment.summary.end <= offset)..]
    }

    /// Where the segment of `view` is, unless it was removed or replaced.
    pub fn position_of(&self, view: &View) -> Option<usize> {
        let found = self.segments.binary_search_by_key(&view.summary.base, |segment| segment.summary.base);
        found.ok().filter(|&at| Arc::ptr_eq(&self.segments[at].file, &view.file))
    }

    pub fn segment_mut(&mut self, view: &View) -> Option<&mut Segment> {
        self.position_of(view).map(|at| &mut self.segments[at])
    }

    /// Accounts for a batch at the end of the active segment. Appending and recovery both come here.
    pub fn apply(
        &mut self,
        batch: &BatchHeader,
        marker: Option<Marker>,
        now: Timestamp,
        index_interval: u64,
    ) {
        self.epochs.begin(batch.leader_epoch(), batch.base_offset(), self.end());
        self.fits_version_2 &= !batch.is_transactional();
        self.transactions.record(batch, marker, now);
        self.producers.record(batch, marker, now, self.committed);
        self.producers.evict_if_crowded(&self.transactions);
        self.active_mut().add(batch, now, index_interval);
    }

    pub fn commit(&mut self, offset: Offset) {
        self.committed = self.committed.max(offset);
        self.transactions.note_committed(self.committed);
    }

    pub fn last_stable(&self, high_watermark: Offset) -> Offset {
        self.transactions.last_stable(high_watermark).max(self.start)
    }

    /// Says whether there were any.
    pub fn expire_producers(&mut self, deadline: Timestamp) -> bool {
        self.producers.expire(deadline, &self.transactions)
    }

    pub fn delete_before(&mut self, offset: Offset) {
        self.offload_before(offset);
        self.epochs.forget_before(offset);
    }

    pub fn offload_before(&mut self, offset: Offset) {
        self.deleted_before = self.deleted_before.max(offset);
        self.start = self.deleted_before.max(self.segments[0].summary.base);
        self.commit(self.start);
        self.transactions.forget_aborts_before(self.deleted_before);
    }

    pub fn epoch_before(&self, offset: Offset) -> LeaderEpoch {
        self.epochs.before(offset).unwrap_or(LeaderEpoch::NONE)
    }

    pub fn note_damage(&mut self, offsets: Range<Offset>) {
        let known = self.damage.take().filter(|known| known.end > self.start).unwrap_or(offsets.clone());
        self.damage = Some(known.start.min(offsets.start)..known.end.max(offsets.end));
    }

    pub fn is_corrupt(&self) -> bool {
        self.damage.as_ref().is_some_and(|damage| damage.end > self.start)
    }

    /// Whether `flush.messages` asks for a sync before the records below `end` are acknowledged.
    pub fn must_sync(&self, config: &LogConfig, end: Offset) -> bool {
        end > self.synced && (self.end() - self.synced) as u64 >= config.flush_messages
    }

    pub fn fail_waiters(&mut self, error: &LogError) {
        for waiter in self.waiters.drain(..) {
            let _ = waiter.done.send(Err(error.clone()));
        }
    }
}
