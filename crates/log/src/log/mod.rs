//! One partition's log. Each file here adds the methods for one job.

mod aborted;
mod admit;
mod append;
mod backlog;
mod checkpoint;
mod compaction;
mod flush;
mod follow;
mod hint;
mod joint;
mod lookup;
mod offload;
mod pace;
mod prepend;
mod read;
mod recovery;
mod replay;
mod restored;
mod retention;
mod snapshot;
mod state;
mod transact;
mod truncate;
mod writer;

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use kasen_wire::{LeaderEpoch, Offset, Timestamp, TopicId, TopicPartition};
use parking_lot::{Condvar, Mutex, RwLock};

pub use self::append::Appended;
pub use self::backlog::{Backlog, Expiry};
use self::checkpoint::Leftovers;
pub use self::compaction::{Advance, Cleanliness, Clearance, Round, Turn};
pub use self::compaction::{
    Clocks, DetachedRound, Excerpt, Findings, Limits, Sifted, Unended, Unparsable, Waiting,
};
pub use self::follow::Replicated;
use self::hint::HintFile;
pub use self::joint::Vetted;
pub use self::lookup::RecordAt;
pub use self::offload::SegmentInfo;
pub use self::prepend::Prefix;
pub use self::read::Slice;
use self::state::State;
pub use self::transact::{Gate, Order, Ticket};
use self::writer::Writer;
use crate::names::FileName;
use crate::segment::{Index, Segment, View};
use crate::volume::{Chore, Volume};
use crate::{LogConfig, LogError, ProducerInfo};

/// A partition of one life of a topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogId {
    pub partition: TopicPartition,
    pub topic_id: TopicId,
}

impl fmt::Display for LogId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (topic id {})", self.partition, self.topic_id)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offsets {
    pub start: Offset,
    /// The offset of the next record.
    pub end: Offset,
    /// Records below it survive a power loss.
    pub synced: Offset,
}

/// Locks are taken in the order of the fields. `state` is never held across a call to the disk, and
/// `writer` is the only other one that an I/O thread waits for.
pub struct Log {
    this: Weak<Log>,
    id: LogId,
    volume: Arc<Volume>,
    config: ArcSwap<LogConfig>,
    hint: HintFile,
    compacting: Mutex<()>,
    /// Shared by readers, so that none of them takes a truncation for damage.
    cutting: RwLock<()>,
    /// Held while segments are removed or replaced, and while the checkpoint is written.
    leftovers: Mutex<Leftovers>,
    /// One sync at a time, because the kernel reports a failure to only one caller.
    flushing: Mutex<()>,
    writer: Mutex<Writer>,
    state: Mutex<State>,
    /// Tells the flusher that all the waiters it expects have come.
    gathered: Condvar,
}

impl Log {
    /// A log that has no files until its first append.
    pub(crate) fn empty(volume: &Arc<Volume>, id: LogId, config: Arc<LogConfig>) -> Arc<Log> {
        let folder = volume.path.join(id.partition.to_string());
        let hint = HintFile::unwritten(FileName::SyncedHint(id.topic_id).within(&folder));
        Log::new(volume, id, config, State::empty(&folder), Writer::without_folder(), hint)
    }

    fn new(
        volume: &Arc<Volume>,
        id: LogId,
        config: Arc<LogConfig>,
        state: State,
        writer: Writer,
        hint: HintFile,
    ) -> Arc<Log> {
        Arc::new_cyclic(|this| Log {
            this: this.clone(),
            id,
            volume: volume.clone(),
            config: ArcSwap::new(config),
            hint,
            compacting: Mutex::default(),
            cutting: RwLock::default(),
            leftovers: Mutex::default(),
            flushing: Mutex::default(),
            writer: Mutex::new(writer),
            state: Mutex::new(state),
            gathered: Condvar::new(),
        })
    }

    pub fn id(&self) -> &LogId {
        &self.id
    }

    pub fn config(&self) -> Arc<LogConfig> {
        self.config.load_full()
    }

    pub fn set_config(&self, config: Arc<LogConfig>) {
        let flush_time = config.flush_time;
        let offsets = self.offsets();
        if self.config.swap(config).flush_time != flush_time
            && let Some(delay) = flush_time
            && offsets.synced < offsets.end
        {
            self.volume.flushes.add(self.this.clone(), Chore::Flush, delay);
        }
    }

    pub fn offsets(&self) -> Offsets {
        let state = self.state.lock();
        Offsets { start: state.start, end: state.end(), synced: state.synced }
    }

    /// The bytes in all segments.
    pub fn size(&self) -> u64 {
        self.state.lock().size()
    }

    pub fn knows_producer(&self, id: kasen_wire::ProducerId) -> bool {
        self.state.lock().producers.knows(id)
    }

    /// It changes no file, so it has to be repeated whenever the log is about to check a producer's batches again.
    pub fn forget_producers_before(&self, offset: Offset) {
        self.state.lock().producers.forget_before(offset);
    }

    pub fn producers(&self) -> Vec<ProducerInfo> {
        let state = self.state.lock();
        state.producers.describe(&state.transactions)
    }

    /// The epoch of the last record, even if it has been deleted, and the log's end.
    pub fn position(&self) -> (LeaderEpoch, Offset) {
        let state = self.state.lock();
        (state.epoch_before(state.end()), state.end())
    }

    /// Whether records between the start and the end have been found unreadable.
    pub fn is_corrupt(&self) -> bool {
        self.state.lock().is_corrupt()
    }

    /// Spans all the offsets that were found unreadable.
    pub fn damage(&self) -> Option<Range<Offset>> {
        let state = self.state.lock();
        state.damage.clone().filter(|_| state.is_corrupt())
    }

    /// How far retention and DeleteRecords have come. The start is later if the oldest segments are missing.
    pub fn deleted_before(&self) -> Offset {
        self.state.lock().deleted_before
    }

    /// Whether the disk has lost unflushed records, so that the log takes no more until it is recovered.
    pub fn has_lost_tail(&self) -> bool {
        matches!(self.state.lock().failure.as_deref(), Some(LogError::Lost(_)))
    }

    /// Whether its oldest segments are gone although nothing deleted their records.
    pub fn has_lost_start(&self) -> bool {
        let state = self.state.lock();
        state.start > state.deleted_before
    }

    /// Whether recovery dropped records or set them aside, so that the log may lack what it once had.
    pub fn was_cut(&self) -> bool {
        self.state.lock().was_cut
    }

    /// Notes that `epoch` leads from the log's end on. This waits for no write: the epoch's first batch or
    /// the next checkpoint records it.
    pub fn begin_epoch(&self, epoch: LeaderEpoch) {
        let mut state = self.state.lock();
        let (end, is_new) = (state.end(), state.epochs.latest() != Some(epoch));
        state.epochs.begin(epoch, end, end);
        state.compaction.lead_from(end);
        // A log that never held a record has no files, and nothing to diverge from.
        if is_new && end > Offset(0) {
            self.note_change(&mut state);
        }
    }

    /// It may have no records.
    pub fn latest_epoch(&self) -> Option<LeaderEpoch> {
        self.state.lock().epochs.latest()
    }

    /// The largest epoch that is not above `epoch`, and where it ends.
    pub fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        let state = self.state.lock();
        state.epochs.end_of(epoch, state.end())
    }

    /// The same for a follower, whose records may be uncommitted: a gap that was copied vouches for none.
    pub fn certain_end_of_epoch(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        let state = self.state.lock();
        state.epochs.certain_end_of(epoch, state.end())
    }

    /// The epoch of the last record before `offset`, even if it has been deleted, or `NONE` if that is unknown.
    pub fn epoch_before(&self, offset: Offset) -> LeaderEpoch {
        self.state.lock().epoch_before(offset)
    }

    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.state.lock().epochs.at(offset)
    }

    pub(crate) fn expire_producers(&self, deadline: Timestamp) {
        let mut state = self.state.lock();
        if state.expire_producers(deadline) {
            self.note_change(&mut state);
        }
    }

    /// Refuses further work, waits for work in progress, and lets go of the files.
    pub(crate) fn close(&self, keep_data: bool) -> Result<(), LogError> {
        self.state.lock().is_closed = true;
        let _compacting = self.compacting.lock();
        let mut leftovers = self.leftovers.lock();
        let mut writer = self.writer.lock();
        if keep_data {
            self.free_preallocation(&mut writer);
        }
        drop(writer);
        let outcome = if keep_data { self.write_checkpoint(&mut leftovers) } else { Ok(()) };
        let _flushing = self.flushing.lock();
        let files: Vec<_> = self.state.lock().segments.iter().map(|segment| segment.file.clone()).collect();
        files.iter().chain([&self.hint.file]).for_each(|file| drop(file.retire()));
        leftovers.retire();
        self.state.lock().fail_waiters(&LogError::Closed);
        outcome
    }

    pub(crate) fn segment_views(&self) -> Vec<View> {
        self.state.lock().segments.iter().map(Segment::view).collect()
    }

    fn folder(&self) -> PathBuf {
        self.volume.path.join(self.id.partition.to_string())
    }

    fn shared(&self) -> Arc<Log> {
        self.this.upgrade().expect("a log that is in use has an owner")
    }

    async fn on_pool<T: Send + 'static>(&self, job: impl FnOnce(&Log) -> T + Send + 'static) -> T {
        let log = self.shared();
        self.volume.pool.run(move || job(&log)).await
    }

    /// Runs `read` again if retention or compaction took a segment away under it.
    fn despite_cleanup<T>(&self, read: impl Fn() -> Result<T, LogError>) -> Result<T, LogError> {
        let _uncut = self.cutting.read();
        self.schedule_visit(&mut self.state.lock());
        loop {
            match read() {
                Err(LogError::Closed) if !self.state.lock().is_closed => {}
                outcome => return outcome,
            }
        }
    }

    fn report_damage(&self, error: LogError) -> LogError {
        if let LogError::Corrupt { first, last, .. } = error {
            let mut state = self.state.lock();
            let was_corrupt = state.is_corrupt();
            state.note_damage(first..last + 1);
            if !was_corrupt {
                self.volume.corruption_found.notify_one();
            }
        }
        self.volume.report(error)
    }

    /// Gives `segment` its index, unless it has changed in the meantime.
    fn load_index(&self, segment: &View) -> Result<(), LogError> {
        let stored = Index::load(&self.volume, &self.folder(), &segment.summary);
        let is_stored = stored.is_some();
        let interval = self.config.load().index_interval_bytes;
        let index = stored.map_or_else(|| Index::rebuild(&self.volume, segment, interval), Ok)?;
        let mut state = self.state.lock();
        if let Some(current) = state.segment_mut(segment)
            && current.index.is_none()
            && current.summary.size == segment.summary.size
        {
            (current.index, current.is_index_saved) = (Some(index), is_stored);
            if !is_stored {
                self.note_change(&mut state);
                self.checkpoint_soon();
            }
        }
        Ok(())
    }

    fn note_change(&self, state: &mut State) {
        state.is_changed = true;
        self.schedule_visit(state);
    }

    fn schedule_visit(&self, state: &mut State) {
        if !state.is_visit_scheduled {
            state.is_visit_scheduled = true;
            let delay = self.volume.config.lock().checkpoint_interval.max(Duration::from_millis(10));
            self.volume.upkeep.add(self.this.clone(), Chore::Visit, delay);
        }
    }

    fn checkpoint_soon(&self) {
        self.volume.upkeep.add(self.this.clone(), Chore::Checkpoint, Duration::ZERO);
    }

    /// Failures were reported where they happened, and the next visit tries again.
    pub(crate) async fn do_chore(&self, chore: Chore) {
        match chore {
            Chore::Flush => self.flush_on_time(),
            Chore::Checkpoint => drop(self.on_pool(Log::checkpoint).await),
            Chore::SaveHint => {
                self.state.lock().is_hint_scheduled = false;
                self.on_pool(Log::write_hint).await;
            }
            Chore::Visit => self.on_pool(Log::visit).await,
        }
    }

    fn visit(&self) {
        self.state.lock().is_visit_scheduled = false;
        if matches!(self.checkpoint(), Err(LogError::Closed)) {
            return;
        }
        let mut writer = self.writer.lock();
        if !writer.pace.is_busy(self.volume.now()) {
            self.free_preallocation(&mut writer);
        }
        drop(writer);
        let segments = self.segment_views();
        let is_idle: Vec<bool> = segments.iter().map(|segment| segment.file.close_if_unused()).collect();
        let is_hint_closed = self.hint.file.close_if_unused();
        // An append counts on the index from choosing its position until it is recorded.
        let _writer = self.writer.lock();
        let mut state = self.state.lock();
        state.transactions.aborts.drop_cache();
        for (view, _) in segments.iter().zip(&is_idle).filter(|(_, is_idle)| **is_idle) {
            let Some(segment) = state.segment_mut(view) else { continue };
            if segment.is_index_saved {
                segment.index = None;
            }
            if !segment.needs_sync() {
                // Nothing was at risk, so the next flush has nothing to verify.
                segment.file.take_was_closed();
            }
        }
        if is_idle.contains(&false) || !is_hint_closed {
            self.schedule_visit(&mut state);
        }
    }
}
