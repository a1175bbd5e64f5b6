//! Moving a log to another directory by copying its files, which keeps all that its checkpoint knows.
//!
//! Segments are copied while the log is in use. Then it is closed, the rest follows, and one rename makes
//! the copy, with a higher stamp, the current one. Before that rename a crash leaves the original.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kasen_env::{FileRange, OpenMode};
use kasen_wire::Offset;

use super::logs::{load, release, set_aside};
use super::slots::Slot;
use super::stamp::STAMP_FILE;
use super::{LogDirectory, Spare, SpareKind, Stamp};
use crate::names::FileName;
use crate::segment::View;
use crate::volume::Volume;
use crate::{Log, LogError, LogId};

/// The most that a transfer holds in memory, and writes between two syncs.
pub const TRANSFER_STEP_BYTES: u64 = 4 << 20;

pub struct Transfer {
    log: Arc<Log>,
    source: Arc<LogDirectory>,
    target: Arc<LogDirectory>,
    future: Spare,
    /// Each segment as it was when it was last read, and how many of its bytes the future holds.
    copied: BTreeMap<Offset, (View, u64)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TransferProgress {
    pub copied_bytes: u64,
    pub missing_bytes: u64,
    /// Estimated within a segment, from the share of its bytes.
    pub missing_offsets: i64,
}

impl Transfer {
    /// `None` unless the log is open in `source`.
    pub fn plan(id: &LogId, source: Arc<LogDirectory>, target: Arc<LogDirectory>) -> Option<Transfer> {
        let log = source.slots.by_name.lock().get(&id.partition)?.log.clone().filter(|log| log.id() == id)?;
        let future = Spare::new(&target.volume, id, SpareKind::Future);
        target.spares.lock().push(future.clone());
        Some(Transfer { log, source, target, future, copied: BTreeMap::new() })
    }

    /// Creates the future, which a restart finds from here on.
    pub async fn begin(&self) -> Result<(), LogError> {
        let create = |volume: &Volume, folder: &Path| {
            volume.check_present()?;
            volume.fs().create_dir_all(folder).map_err(|error| volume.fault("create", folder, error))?;
            volume.sync_dir(&volume.path)
        };
        self.target.in_spare(&self.future, create).await
    }

    pub fn future(&self) -> &Spare {
        &self.future
    }

    pub fn progress(&self) -> TransferProgress {
        let mut progress = TransferProgress::default();
        for segment in self.log.segment_views() {
            let (summary, copied) = (segment.summary, self.copied_of(&segment));
            let missing = summary.size - copied;
            let offsets = (summary.end - summary.base) as u128 * u128::from(missing);
            progress.copied_bytes += copied;
            progress.missing_bytes += missing;
            progress.missing_offsets += offsets.div_ceil(summary.size.max(1).into()) as i64;
        }
        progress
    }

    /// Copies up to `max_bytes` of the oldest segment that is not complete, and returns how many.
    pub async fn advance(&mut self, max_bytes: u64) -> Result<u64, LogError> {
        let segments = self.drop_outdated().await?;
        let Some(segment) =
            segments.into_iter().find(|segment| self.copied_of(segment) < segment.summary.size)
        else {
            return Ok(0);
        };
        let position = self.copied_of(&segment);
        let length = (segment.summary.size - position).min(max_bytes).min(TRANSFER_STEP_BYTES);
        let (volume, log, wanted) = (self.source.volume.clone(), self.log.clone(), segment.clone());
        let read = move || {
            let range = FileRange { file: wanted.file.open(&volume)?, position, length: length as usize };
            range.read().map_err(|error| match is_current(&wanted, &log.segment_views()) {
                true => volume.fault("read", &wanted.file.path(), error),
                false => LogError::Closed,
            })
        };
        match self.source.pool().run(read).await {
            Ok(bytes) => {
                self.write(FileName::Segment(segment.summary.base).to_string(), position, bytes).await?
            }
            // Truncation, retention or compaction came first.
            Err(_) if !is_current(&segment, &self.log.segment_views()) => return Ok(0),
            Err(error) => return Err(error),
        }
        self.copied.insert(segment.summary.base, (segment, position + length));
        Ok(length)
    }

    /// Closes the log, completes the copy and opens it. The original stays, for the caller to delete.
    ///
    /// After an error the copy may be in place all the same, so the original needs a higher stamp before
    /// it is written again.
    pub async fn finish(mut self, generation: u64) -> Result<Arc<Log>, LogError> {
        let id = self.log.id().clone();
        self.source.with_slot(&id.partition, |_| None, release).await?;
        self.drop_outdated().await?;
        for (name, missing) in self.missing_parts().await? {
            self.copy_part(name, missing).await?;
        }

        let stamp = Stamp { generation, moved_from: Some(self.source.identity().directory_id) };
        let (volume, config) = (self.target.volume.clone(), self.log.config());
        let future = volume.path.join(&self.future.folder);
        let (name, spares, spare) = (id.partition.clone(), self.target.spares.clone(), self.future.clone());
        let install = move |slot: &mut Option<Slot>| {
            // This also makes the names of the other files last.
            stamp.write(&volume, &future, id.topic_id)?;
            set_aside(&volume, &id, slot)?;
            volume.remove_clean_mark()?;
            volume.rename(&future, &volume.path.join(id.partition.to_string()))?;
            spares.lock().retain(|other| *other != spare);
            *slot = Some(Slot { topic_id: id.topic_id, stamp, log: None, is_clean: false });
            volume.sync_dir(&volume.path)?;
            load(&volume, id, config, slot)
        };
        self.target.with_slot(&name, |_| None, install).await
    }

    fn copied_of(&self, segment: &View) -> u64 {
        let copy = self.copied.get(&segment.summary.base);
        copy.filter(|(earlier, _)| has_only_grown(earlier, segment)).map_or(0, |(_, size)| *size)
    }

    /// Removes the copies of segments that were cut, compacted or deleted, and returns the present segments.
    async fn drop_outdated(&mut self) -> Result<Vec<View>, LogError> {
        let segments = self.log.segment_views();
        for (base, _) in self.copied.extract_if(.., |_, (earlier, _)| !is_current(earlier, &segments)) {
            let remove = move |volume: &Volume, folder: &Path| {
                let path = FileName::Segment(base).within(folder);
                volume.fs().remove_file(&path).map_err(|error| volume.fault("remove", &path, error))
            };
            self.target.in_spare(&self.future, remove).await?;
        }
        Ok(segments)
    }

    /// What the future lacks of each file of the closed log.
    async fn missing_parts(&self) -> Result<Vec<(String, Range<u64>)>, LogError> {
        let (volume, folder) = (self.source.volume.clone(), self.original());
        let may_have_no_folder = self.log.offsets().end == Offset(0);
        let list = move || match volume.fs().list(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound && may_have_no_folder => Ok(Vec::new()),
            listing => listing.map_err(|error| volume.fault("list", &folder, error)),
        };
        let files = self.source.pool().run(list).await?.into_iter();
        let parts = files.filter(|file| !file.is_dir && file.name != STAMP_FILE).filter_map(|file| {
            let copied = match FileName::parse(&file.name) {
                Some(FileName::Segment(base)) => self.copied.get(&base).map(|(_, size)| *size),
                _ => None,
            };
            (copied < Some(file.size)).then(|| (file.name, copied.unwrap_or(0)..file.size))
        });
        Ok(parts.collect())
    }

    fn original(&self) -> PathBuf {
        self.source.path().join(self.log.id().partition.to_string())
    }

    /// Creates the file even if `part` is empty.
    async fn copy_part(&self, name: String, mut part: Range<u64>) -> Result<(), LogError> {
        loop {
            let (position, length) = (part.start, (part.end - part.start).min(TRANSFER_STEP_BYTES));
            let (volume, path) = (self.source.volume.clone(), self.original().join(&name));
            let read = move || {
                let file = volume.fs().open(&path, OpenMode::Existing);
                let bytes =
                    file.and_then(|file| FileRange { file, position, length: length as usize }.read());
                bytes.map_err(|error| volume.fault("read", &path, error))
            };
            self.write(name.clone(), position, self.source.pool().run(read).await?).await?;
            part.start += length;
            if part.is_empty() {
                return Ok(());
            }
        }
    }

    async fn write(&self, name: String, position: u64, bytes: Vec<u8>) -> Result<(), LogError> {
        let write = move |volume: &Volume, folder: &Path| {
            volume.ensure_space()?;
            let path = folder.join(name);
            let file =
                volume.fs().open(&path, if position == 0 { OpenMode::Truncate } else { OpenMode::Existing });
            let written =
                file.and_then(|file| file.write_all_at(&[&bytes], position).and_then(|()| file.sync()));
            written.map_err(|error| volume.fault("write", &path, error))
        };
        self.target.in_spare(&self.future, write).await
    }
}

fn has_only_grown(earlier: &View, now: &View) -> bool {
    Arc::ptr_eq(&earlier.file, &now.file) && earlier.cuts == now.cuts
}

fn is_current(earlier: &View, segments: &[View]) -> bool {
    let found = segments.binary_search_by_key(&earlier.summary.base, |segment| segment.summary.base);
    found.is_ok_and(|at| has_only_grown(earlier, &segments[at]))
}
