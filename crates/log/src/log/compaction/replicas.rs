//! What replicas tell each other of compaction, so that none keeps a record whose tombstone or marker it
//! never saw.

use kasen_wire::Offset;

use crate::{Log, LogError};

/// What a leader allows and asks of every replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clearance {
    /// Every replica is clean below it, so tombstones and markers there have done their work.
    pub horizon: Offset,
    /// The leader has tombstones or markers to remove once every replica is clean below this.
    pub awaited: Offset,
}

impl Clearance {
    pub const NONE: Clearance = Clearance { horizon: Offset(0), awaited: Offset(0) };
}

/// What a copy of a log inherits from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cleanliness {
    /// No record is aborted below it, or replaced by one that lies below it.
    pub cleaned: Offset,
    /// Tombstones and markers may be missing below it.
    pub purged: Offset,
}

impl Cleanliness {
    pub const NONE: Cleanliness = Cleanliness { cleaned: Offset(0), purged: Offset(0) };
}

impl Log {
    /// How far this replica's own rounds have come.
    pub fn cleaned(&self) -> Offset {
        self.state.lock().compaction.clean_before
    }

    pub fn cleanliness(&self) -> Cleanliness {
        let progress = &self.state.lock().compaction;
        let cleaned = progress.clean_before.max(progress.copied_clean_before);
        Cleanliness { cleaned, purged: progress.purged_before }
    }

    /// Where the tombstones and markers end that wait only for the horizon, or 0.
    pub fn awaited(&self) -> Offset {
        let state = self.state.lock();
        let end = state.compaction.waiting.held.as_ref().map(|held| held.end);
        let config = self.config.load();
        end.filter(|end| *end > state.start && config.compact && !config.is_tiered).unwrap_or(Offset(0))
    }

    /// Whether this log may hold records whose tombstones `source` can no longer send.
    pub fn is_passed_over_by(&self, source: Cleanliness) -> bool {
        let state = self.state.lock();
        state.start < state.end() && state.end().max(state.compaction.copied_clean_before) < source.purged
    }

    /// Whether compaction may have removed earlier records for the sake of a record or marker from `end` on.
    pub fn may_rely_on(&self, end: Offset) -> bool {
        let (cleaned, state) = (self.cleanliness().cleaned, self.state.lock());
        // A round looks beyond what it completes, and so did those of the logs that this one has copied.
        let may_be_thinned = self.config.load().compact
            || cleaned > Offset(0)
            || state
                .segments
                .iter()
                .any(|segment| segment.summary.generation != 0 || segment.summary.has_gaps);
        end < cleaned.min(state.end()) || may_be_thinned && end < state.committed
    }

    /// Comes before records from `source` are appended.
    pub async fn inherit(&self, source: Cleanliness) -> Result<(), LogError> {
        self.amend_origin(|end, Cleanliness { cleaned, purged }| Cleanliness {
            cleaned: cleaned.min(source.cleaned.max(source.purged).max(end)),
            purged: if source.purged > end { source.purged } else { purged.min(end) },
        })
        .await
    }

    /// Comes after the first records of an empty log were appended from `source`.
    pub async fn inherit_all(&self, source: Cleanliness) -> Result<(), LogError> {
        self.amend_origin(|_, _| Cleanliness { cleaned: source.cleaned.max(source.purged), ..source }).await
    }

    /// `amend` gets the log's end and what it has inherited so far. A change is made durable.
    async fn amend_origin(&self, amend: impl Fn(Offset, Cleanliness) -> Cleanliness) -> Result<(), LogError> {
        {
            let mut state = self.state.lock();
            let (end, progress) = (state.end(), &mut state.compaction);
            let before =
                Cleanliness { cleaned: progress.copied_clean_before, purged: progress.purged_before };
            let after = amend(end, before);
            progress.is_origin_unsaved |= after != before;
            if !progress.is_origin_unsaved {
                return Ok(());
            }
            (progress.copied_clean_before, progress.purged_before) = (after.cleaned, after.purged);
        }
        self.on_pool(|log| {
            log.create_folder(&mut log.writer.lock())?;
            log.note_change(&mut log.state.lock());
            log.checkpoint().map(|()| log.state.lock().compaction.is_origin_unsaved = false)
        })
        .await
    }
}
