//! Opening a log that has files: start from its checkpoint, and reread only what came after.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use kasen_wire::Offset;

use super::append::Writer;
use super::checkpoint::Checkpoint;
use super::state::{State, planned_segment};
use super::{Log, LogId};
use crate::format::{self, Unreadable};
use crate::names::FileName;
use crate::segment::{Index, Segment, SegmentFile, Step, Summary, Walker};
use crate::volume::Volume;
use crate::{LogConfig, LogError};

struct Recovery<'a> {
    volume: &'a Volume,
    config: &'a LogConfig,
    folder: PathBuf,
    /// The size of each segment file that has no place in `state` yet.
    files: BTreeMap<Offset, u64>,
    state: State,
    /// What is being reread had been flushed, so damage in it is corruption rather than a torn write.
    is_salvage: bool,
    allows_gaps: bool,
}

impl Log {
    pub(crate) fn recover(
        volume: &Arc<Volume>,
        id: LogId,
        config: Arc<LogConfig>,
        was_closed_cleanly: bool,
    ) -> Result<Arc<Log>, LogError> {
        let folder = volume.path.join(id.partition.to_string());
        let mut recovery = Recovery {
            volume,
            config: &config,
            state: State::empty(&folder),
            folder,
            files: BTreeMap::new(),
            is_salvage: false,
            allows_gaps: false,
        };
        let is_labelled = recovery.load(&id, was_closed_cleanly)?;
        recovery.replay()?;
        let Recovery { mut state, is_salvage, .. } = recovery;
        let expiration = volume.config.lock().producer_id_expiration;
        state.producers.expire(volume.now() - expiration);

        let has_tail = state.synced < state.end();
        let must_checkpoint = is_salvage || !is_labelled;
        let log = Log::new(volume, id, config, state, Writer::with_folder());
        if has_tail || must_checkpoint {
            log.note_change(&mut log.state.lock());
        }
        if must_checkpoint {
            log.checkpoint()?;
        } else if has_tail && log.config.load().flushes_by_count() {
            // Only synced records are shown to consumers, and some of these were shown before.
            // After a failure the log can still be read, and the next append tries again.
            let _ = log.flush();
        }
        Ok(log)
    }
}

impl Recovery<'_> {
    /// Brings `state` and the folder to the checkpoint. Says whether there was a file of that name.
    fn load(&mut self, id: &LogId, was_closed_cleanly: bool) -> Result<bool, LogError> {
        let entries = self.volume.fs().list(&self.folder);
        let entries = entries.map_err(|error| self.volume.fault("list", &self.folder, error))?;
        let names: Vec<(FileName, u64)> =
            entries.iter().filter_map(|entry| Some((FileName::parse(&entry.name)?, entry.size))).collect();
        for (name, size) in &names {
            if let FileName::Segment(base) = name {
                self.files.insert(*base, *size);
            }
        }
        let label = FileName::Checkpoint(id.topic_id);
        let size = names.iter().find(|(name, _)| *name == label).map(|(_, size)| *size);
        let checkpoint = match size {
            Some(1..) => self.read_checkpoint(label)?,
            _ => None,
        };
        let checkpoint = checkpoint.unwrap_or_else(|| {
            // An empty or missing one is normal for a young log after a crash, and only then.
            self.is_salvage =
                size > Some(0) || was_closed_cleanly && self.files.values().any(|size| *size > 0);
            self.allows_gaps = self.is_salvage || self.files.len() > 1;
            if self.is_salvage {
                tracing::error!(
                    log = %self.folder.display(),
                    "the checkpoint is missing or damaged; rebuilding it from the segments, which may bring \
                     back deleted records"
                );
            }
            Checkpoint::of(&self.state)
        });
        let temporary = entries.iter().filter(|entry| entry.name.ends_with(".tmp"));
        temporary.for_each(|entry| self.volume.discard(&self.folder.join(&entry.name)));
        self.finish_cleanup(&checkpoint.segments, &names)?;
        self.restore(checkpoint);
        Ok(size.is_some())
    }

    fn read_checkpoint(&mut self, name: FileName) -> Result<Option<Checkpoint>, LogError> {
        let path = name.within(&self.folder);
        let bytes = self.volume.fs().read(&path).map_err(|error| self.volume.fault("read", &path, error))?;
        match format::decode::<Checkpoint>(&bytes) {
            Ok(checkpoint) => Ok(Some(checkpoint).filter(|checkpoint| !checkpoint.segments.is_empty())),
            Err(Unreadable::Damaged) => Ok(None),
            Err(Unreadable::Newer(version)) => Err(LogError::Newer { path, version }),
        }
    }

    /// Completes the retention or compaction that the checkpoint committed, and undoes any other.
    fn finish_cleanup(&mut self, listed: &[Summary], names: &[(FileName, u64)]) -> Result<(), LogError> {
        let find =
            |base| listed.binary_search_by_key(&base, |summary| summary.base).ok().map(|at| listed[at]);
        let is_obsolete = |base| base < listed[listed.len() - 1].base && find(base).is_none();
        let (mut committed, mut obsolete) = (Vec::new(), Vec::new());
        for &(name, size) in names {
            match name {
                FileName::Cleaned(base, generation)
                    if find(base).is_some_and(|s| s.generation == generation) =>
                {
                    committed.push((name, base, size));
                }
                FileName::Cleaned(..) => obsolete.push(name),
                FileName::Segment(base) | FileName::Index(base) if is_obsolete(base) => obsolete.push(name),
                _ => {}
            }
        }
        if !(committed.is_empty() && obsolete.is_empty()) {
            // The checkpoint may be visible without being durable yet.
            self.volume.sync_dir(&self.folder)?;
        }
        for (name, base, size) in committed {
            self.volume.rename(&name.within(&self.folder), &FileName::Segment(base).within(&self.folder))?;
            self.files.insert(base, size);
        }
        obsolete.into_iter().for_each(|name| self.volume.discard(&name.within(&self.folder)));
        self.files.retain(|base, _| !is_obsolete(*base));
        Ok(())
    }

    fn restore(&mut self, checkpoint: Checkpoint) {
        let Checkpoint { mut segments, start, producers, epochs, compaction, follows_gaps } = checkpoint;
        let end = segments[segments.len() - 1].end;
        // The oldest segments may have been removed to make room, by hand or on a full disk.
        let first = self.files.keys().next().copied().unwrap_or(end);
        if first > start {
            tracing::error!(log = %self.folder.display(), from = %start, to = %first, "the oldest segments are missing");
        }
        segments.retain(|summary| summary.base >= first);
        if segments.is_empty() {
            segments.push(Summary::empty(first));
        }

        let state = &mut self.state;
        state.is_folder_durable = end > Offset(0);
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
        state.follows_gaps = follows_gaps;
        state.synced = state.end();
        state.advance_start(start.max(first));
        self.allows_gaps |= follows_gaps;

        for summary in &segments[..segments.len() - 1] {
            let size = self.files.remove(&summary.base).unwrap_or(0);
            if size < summary.size {
                let path = FileName::Segment(summary.base).within(&self.folder);
                tracing::error!(segment = %path.display(), size, expected = summary.size, "a flushed segment is missing or too short");
            }
        }
    }

    /// Rereads the active segment's unflushed part and the segments after it.
    fn replay(&mut self) -> Result<(), LogError> {
        let active = self.state.active().summary;
        let size = self.files.remove(&active.base);
        if size.unwrap_or(0) < active.size {
            self.forget_active(size.unwrap_or(0));
        }
        match size {
            Some(size) => self.reread_active(size)?,
            None => *self.state.active_mut() = planned_segment(&self.folder, active.base),
        }
        while let Some((base, size)) = self.files.pop_first() {
            let path = FileName::Segment(base).within(&self.folder);
            let end = self.state.end();
            if base == end || self.is_salvage && base > end {
                // Whatever is missing in between stays part of the log, so that reading it is an error.
                self.state.active_mut().summary.end = base;
                self.state.segments.push(Segment::new(Summary::empty(base), SegmentFile::existing(path)));
                self.reread_active(size)?;
            } else {
                let aside =
                    path.with_added_extension(format!("{:08x}.cut", self.volume.env.random.u64() as u32));
                self.volume.rename(&path, &aside)?;
                self.volume.discard(&FileName::Index(base).within(&self.folder));
                self.volume.sync_dir(&self.folder)?;
                tracing::warn!(segment = %aside.display(), bytes = size, log_end = %end, "set aside a segment after a torn tail");
            }
        }
        let end = self.state.end();
        self.state.start = self.state.start.min(end);
        self.state.compaction.forget_from(end);
        Ok(())
    }

    /// The active segment is shorter than what was flushed, so the checkpoint is ahead of the log.
    fn forget_active(&mut self, size: u64) {
        let active = self.state.active_mut();
        let Summary { base, size: expected, .. } = active.summary;
        tracing::error!(segment = %active.file.path().display(), size, expected, "a flushed segment is missing or too short");
        let summary = Summary { generation: self.volume.env.random.u64(), ..Summary::empty(base) };
        *active = Segment::new(summary, active.file.clone());
        self.state.synced = base;
        self.state.producers.forget_from(base);
        self.state.epochs.forget_from(base);
        (self.is_salvage, self.allows_gaps) = (true, true);
    }

    fn reread_active(&mut self, size: u64) -> Result<(), LogError> {
        let (volume, interval) = (self.volume, self.config.index_interval_bytes);
        let segment = self.state.active().view();
        if size == segment.summary.size {
            return Ok(());
        }
        let index = Index::load(volume, &self.folder, &segment.summary);
        self.state.active_mut().index =
            Some(index.map_or_else(|| Index::rebuild(volume, &segment, interval), Ok)?);

        let mut walker =
            Walker::to_end_of_file(volume, &segment.file, segment.summary.last_boundary(), self.allows_gaps)?;
        let now = volume.now();
        loop {
            match walker.next()? {
                Step::Batch(batch) => self.state.apply(&batch, now, interval),
                Step::Damage if self.is_salvage => {
                    let damage = walker.skip_damage()?;
                    tracing::error!(error = %damage.error, "found corruption");
                    let (offset, position) = walker.place();
                    if position < size {
                        let summary = &mut self.state.active_mut().summary;
                        (summary.end, summary.size) = (offset, position);
                    }
                }
                Step::Damage | Step::End => break,
            }
        }
        drop(walker);

        let active = self.state.active_mut();
        // A sync may have failed before the process ended.
        active.is_suspect = !self.is_salvage && active.synced_size < active.summary.size;
        let Summary { size: good, end, .. } = active.summary;
        let is_kept = self.is_salvage && !self.files.is_empty();
        if good < size && !is_kept {
            let (file, path) = (segment.file.open(volume)?, segment.file.path());
            file.set_size(good)
                .and_then(|()| file.sync())
                .map_err(|error| volume.fault("shorten", &path, error))?;
            tracing::warn!(segment = %path.display(), position = good, bytes = size - good, log_end = %end, "cut a torn tail");
        }
        Ok(())
    }
}
