//! Opening a log that has files: start from its checkpoint, and reread only what came after.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use kasen_wire::Offset;

use super::checkpoint::Checkpoint;
use super::hint::{Hint, HintFile};
use super::state::State;
use super::writer::Writer;
use super::{Log, LogId};
use crate::format::Unreadable;
use crate::names::FileName;
use crate::segment::{Gaps, Index, Segment, SegmentFile, Summary};
use crate::volume::Volume;
use crate::{LogConfig, LogError};

pub struct Recovery<'a> {
    pub volume: &'a Volume,
    pub config: &'a LogConfig,
    pub folder: PathBuf,
    /// The size of each segment file that has no place in `state` yet.
    pub files: BTreeMap<Offset, u64>,
    pub state: State,
    hint_file: HintFile,
    hint: Option<Hint>,
    /// The files are of version 1, when a log was its partition's only replica.
    is_all_committed: bool,
    /// Damage below it is corruption rather than a torn write, and the log never ends before it.
    pub flushed: Offset,
    /// The checkpoint is lost, so any damage that good batches follow may be corruption.
    pub is_salvage: bool,
    pub gaps: Gaps,
    /// What recovery has found out may be impossible to find out again.
    pub must_checkpoint: bool,
}

impl Log {
    pub(crate) fn recover(
        volume: &Arc<Volume>,
        id: LogId,
        config: Arc<LogConfig>,
        was_closed_cleanly: bool,
    ) -> Result<Arc<Log>, LogError> {
        volume.remove_clean_mark()?;
        let folder = volume.path.join(id.partition.to_string());
        let mut recovery = Recovery {
            volume,
            config: &config,
            state: State::empty(&folder),
            hint_file: HintFile::unwritten(FileName::SyncedHint(id.topic_id).within(&folder)),
            hint: None,
            is_all_committed: false,
            folder,
            files: BTreeMap::new(),
            flushed: Offset(0),
            is_salvage: false,
            gaps: Gaps::Never,
            must_checkpoint: false,
        };
        recovery.load(&id, was_closed_cleanly)?;
        let checkpointed = recovery.state.end();
        recovery.replay()?;
        recovery.restore_committed();
        let Recovery { mut state, hint_file, must_checkpoint, .. } = recovery;
        let expiration = volume.config.lock().producer_id_expiration;
        state.expire_producers(volume.now() - expiration);

        let (has_grown, has_tail) = (checkpointed < state.end(), state.synced < state.end());
        let log = Log::new(volume, id, config, state, Writer::with_folder(), hint_file);
        if has_grown || must_checkpoint {
            log.note_change(&mut log.state.lock());
        }
        if must_checkpoint {
            log.checkpoint()?;
        } else if has_tail && log.config.load().flushes_by_count() {
            // Only synced records are shown to consumers, and some of these were shown before.
            // After a failure the log can still be read, and the next append tries again.
            let _ = log.flush();
            log.write_hint();
        }
        Ok(log)
    }
}

/// Every search of a log's segments counts on this.
fn are_in_order(segments: &[Summary]) -> bool {
    !segments.is_empty()
        && segments.iter().all(|summary| summary.base <= summary.end)
        && segments.is_sorted_by(|one, next| one.base < next.base)
}

impl Recovery<'_> {
    /// Brings `state` and the folder to the checkpoint.
    fn load(&mut self, id: &LogId, was_closed_cleanly: bool) -> Result<(), LogError> {
        let entries = self.volume.fs().list(&self.folder);
        let entries = entries.map_err(|error| self.volume.fault("list", &self.folder, error))?;
        let names: Vec<(FileName, u64)> =
            entries.iter().filter_map(|entry| Some((FileName::parse(&entry.name)?, entry.size))).collect();
        for &(name, size) in &names {
            match name {
                FileName::Segment(base) => drop(self.files.insert(base, size)),
                FileName::SyncedHint(topic_id) if topic_id == id.topic_id => {
                    (self.hint_file, self.hint) = HintFile::read(self.volume, name.within(&self.folder))?;
                }
                _ => {}
            }
        }
        let label = FileName::Checkpoint(id.topic_id);
        let size = names.iter().find(|(name, _)| *name == label).map(|(_, size)| *size);
        let checkpoint = match size {
            Some(1..) => self.read_checkpoint(label)?,
            _ => None,
        };
        if let Some(checkpoint) = checkpoint.as_ref().filter(|checkpoint| checkpoint.is_cutting) {
            self.overlook_truncated(&checkpoint.segments);
        }
        self.flushed = self.hint.map_or(Offset(0), |hint| hint.synced);
        let checkpoint = checkpoint.unwrap_or_else(|| {
            self.is_all_committed = self.hint.is_some_and(|hint| hint.committed.is_none());
            self.do_without_checkpoint(size, &names, was_closed_cleanly);
            Checkpoint::of(&self.state)
        });
        let temporary = entries.iter().filter(|entry| entry.name.ends_with(".tmp"));
        temporary.for_each(|entry| self.volume.discard(&self.folder.join(&entry.name)));
        let unlisted = self.finish_cleanup(&checkpoint, &names)?;
        self.restore(checkpoint)?;
        // Newest first, so that each meets the one after it.
        unlisted.into_iter().rev().try_for_each(|(base, size)| self.take_back(base, size))
    }

    /// The checkpoint that ends recovery removes these bytes from the files.
    fn overlook_truncated(&mut self, listed: &[Summary]) {
        let kept = listed.iter().filter(|summary| !summary.is_empty());
        let with_size =
            |summary: &Summary| Some((summary.base, summary.size.min(*self.files.get(&summary.base)?)));
        self.files = kept.filter_map(with_size).collect();
        (self.hint, self.must_checkpoint) = (None, true);
    }

    fn restore_committed(&mut self) {
        let hinted = self.hint.and_then(|hint| hint.committed_in(&self.state));
        let known = if self.is_all_committed { self.state.end() } else { hinted.unwrap_or(Offset(0)) };
        self.state.commit(known);
        // Or what is appended from now on would count as committed too.
        self.must_checkpoint |= self.is_all_committed;
    }

    /// A young log has no checkpoint yet. Any other has lost it, and its other files give that away.
    fn do_without_checkpoint(
        &mut self,
        size: Option<u64>,
        names: &[(FileName, u64)],
        was_closed_cleanly: bool,
    ) {
        let indexed = names.iter().rev().find_map(|(name, _)| match name {
            FileName::Index(base) => Index::flushed_end(self.volume, &self.folder, *base),
            _ => None,
        });
        self.flushed = self.flushed.max(indexed.unwrap_or(Offset(0)));
        let is_lost = match size {
            // The first flush, and the first roll, make the empty file last.
            None => self.flushed > Offset(0) || self.files.len() > 1,
            Some(size) => size > 0,
        };
        self.is_salvage = is_lost
            || self.files.keys().next() > Some(&Offset(0))
            || was_closed_cleanly && self.files.values().any(|size| *size > 0);
        // Gaps come only after a checkpoint, but one that was emptied looks like that of a young log.
        if self.is_salvage || self.config.compact && self.files.len() > 1 {
            self.gaps = Gaps::IfConfirmed;
        }
        self.must_checkpoint = self.is_salvage || size.is_none();
        if self.is_salvage {
            self.state.was_cut = true;
            tracing::error!(
                log = %self.folder.display(),
                "the checkpoint is missing or damaged; rebuilding it from the segments, which may bring back \
                 deleted records"
            );
        }
    }

    fn read_checkpoint(&mut self, name: FileName) -> Result<Option<Checkpoint>, LogError> {
        let path = name.within(&self.folder);
        let bytes = self.volume.fs().read(&path).map_err(|error| self.volume.fault("read", &path, error))?;
        match Checkpoint::decode(&bytes) {
            Ok(checkpoint) => Ok(Some(checkpoint).filter(|checkpoint| are_in_order(&checkpoint.segments))),
            Err(Unreadable::Damaged) => Ok(None),
            Err(Unreadable::Newer(version)) => Err(LogError::Newer { path, version }),
        }
    }

    /// Completes the retention or compaction that the checkpoint committed, and undoes any other. Returns
    /// the sizes of the segments within or before the checkpoint that it neither lists nor has retired.
    fn finish_cleanup(
        &mut self,
        checkpoint: &Checkpoint,
        names: &[(FileName, u64)],
    ) -> Result<BTreeMap<Offset, u64>, LogError> {
        let listed = &checkpoint.segments;
        let find =
            |base| listed.binary_search_by_key(&base, |summary| summary.base).ok().map(|at| listed[at]);
        let is_unlisted = |base| base < listed[listed.len() - 1].end && find(base).is_none();
        let (mut committed, mut obsolete) = (Vec::new(), Vec::new());
        for &(name, size) in names {
            match name {
                FileName::Cleaned(base, generation)
                    if find(base).is_some_and(|s| s.generation == generation) =>
                {
                    committed.push((name, base));
                    self.files.insert(base, size);
                }
                FileName::Cleaned(..) => obsolete.push(name),
                FileName::Aborted(id) if !checkpoint.transactions.aborts.lists(id) => obsolete.push(name),
                FileName::Index(base) if is_unlisted(base) => obsolete.push(name),
                _ => {}
            }
        }
        let mut unlisted: BTreeMap<_, _> = self.files.extract_if(.., |base, _| is_unlisted(*base)).collect();
        let retired = unlisted.extract_if(.., |base, size| *size == 0 || self.is_retired(*base, checkpoint));
        obsolete.extend(retired.map(|(base, _)| FileName::Segment(base)));

        if !(committed.is_empty() && obsolete.is_empty()) {
            // The checkpoint may be visible without being durable yet.
            self.volume.sync_dir(&self.folder)?;
        }
        for (name, base) in committed {
            self.volume.rename(&name.within(&self.folder), &FileName::Segment(base).within(&self.folder))?;
        }
        for path in obsolete.into_iter().map(|name| name.within(&self.folder)) {
            tracing::info!(file = %path.display(), "removing a file that is obsolete");
            self.volume.discard(&path);
        }
        Ok(unlisted)
    }

    /// Whether all that an unlisted segment can hold was deleted, or merged into a segment that is there.
    fn is_retired(&self, base: Offset, checkpoint: &Checkpoint) -> bool {
        let listed = &checkpoint.segments;
        match listed.iter().rfind(|summary| summary.base < base) {
            None => listed[0].base <= checkpoint.deleted_before,
            Some(around) => {
                let is_merged = around.generation != 0 && self.files.get(&around.base) == Some(&around.size);
                is_merged || around.end <= checkpoint.deleted_before
            }
        }
    }

    fn restore(&mut self, checkpoint: Checkpoint) -> Result<(), LogError> {
        let Checkpoint {
            mut segments,
            deleted_before,
            producers,
            epochs,
            compaction,
            follows_gaps,
            committed,
            is_cutting,
            transactions,
            fits_version_2,
        } = checkpoint;
        let end = segments[segments.len() - 1].end;
        let start = deleted_before.max(segments[0].base);
        let present = self.files.keys().next().copied().unwrap_or(end);
        if present > start {
            tracing::error!(log = %self.folder.display(), from = %start, to = %present, "the oldest segments are missing");
            self.state.was_cut = true;
        }
        // They may have been removed to make room, by hand or on a full disk. But a log that is only
        // compacted is a table, which would be wrong without them.
        let is_table = self.config.compact && !self.config.delete;
        let first = if is_table { segments[0].base } else { present };
        segments.retain(|summary| summary.base >= first);
        if segments.is_empty() {
            segments.push(Summary::empty(first));
        }

        self.is_all_committed |= committed.is_none();
        let state = &mut self.state;
        state.is_folder_durable = end > Offset(0) && !is_cutting;
        state.segments = segments
            .iter()
            .map(|summary| {
                Segment::new(
                    *summary,
                    SegmentFile::existing(FileName::Segment(summary.base).within(&self.folder)),
                )
            })
            .collect();
        (state.producers, state.epochs, state.compaction) = (producers, epochs, compaction);
        (state.transactions, state.follows_gaps, state.is_cutting) = (transactions, follows_gaps, is_cutting);
        state.fits_version_2 = fits_version_2;
        state.committed = committed.unwrap_or(Offset(0));
        state.synced = state.end();
        state.offload_before(deleted_before);
        if follows_gaps {
            self.gaps = Gaps::Expected;
        }

        for (at, summary) in segments[..segments.len() - 1].iter().enumerate() {
            let size = self.files.remove(&summary.base);
            self.report_if_short(summary, size);
            if size > Some(summary.size) {
                self.reread_sealed(at)?;
            }
        }
        Ok(())
    }

    /// Says whether the file lacks bytes that were flushed.
    pub fn report_if_short(&mut self, summary: &Summary, size: Option<u64>) -> bool {
        let size = size.unwrap_or(0);
        if size < summary.size {
            let path = FileName::Segment(summary.base).within(&self.folder);
            tracing::error!(segment = %path.display(), size, expected = summary.size, "a flushed segment is missing or too short");
            self.state.note_damage(summary.base..summary.end);
            self.state.was_cut = true;
        }
        size < summary.size
    }
}
