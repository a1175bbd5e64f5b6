//! A sparse index of one segment, by offset and by time.
//!
//! Consumers at the tail land on arbitrary batches, so the newest entries are dense. Consumers of a
//! backlog are handed ranges that end on entries, so older ones can be far apart: 200 KB per gigabyte.

use std::path::Path;

use kasen_wire::{Offset, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Step, Summary, View, Walker};
use crate::names::FileName;
use crate::volume::Volume;
use crate::{LogError, format};

const COARSE_BYTES: u64 = 128 << 10;
const DENSE_ENTRIES: usize = 128;

/// A place between two batches.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Boundary {
    /// The offset after the batch before it.
    pub offset: Offset,
    pub position: u64,
    pub max_timestamp_before: Timestamp,
}

#[derive(Clone)]
pub struct Index {
    /// Starts with the segment's first boundary.
    entries: Vec<Boundary>,
    /// How many of the entries are coarse already.
    coarse: usize,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    generation: u64,
    covered_bytes: u64,
    end: Offset,
    entries: Vec<Boundary>,
}

impl Index {
    pub fn new(summary: &Summary) -> Index {
        Index { entries: vec![summary.first_boundary()], coarse: 1 }
    }

    /// Whether the segment is too small to need an index file.
    pub fn is_trivial(summary: &Summary) -> bool {
        summary.size <= COARSE_BYTES
    }

    pub fn entries(&self) -> &[Boundary] {
        &self.entries
    }

    /// The number of the last entry at or before `offset`.
    pub fn floor(&self, offset: Offset) -> usize {
        self.entries.partition_point(|entry| entry.offset <= offset).saturating_sub(1)
    }

    /// The last entry with only batches before it that are older than `time` or lie below `from`.
    pub fn start_of_search(&self, time: Timestamp, from: Offset) -> Boundary {
        let older = self.entries.partition_point(|entry| entry.max_timestamp_before < time);
        self.entries[older.saturating_sub(1).max(self.floor(from))]
    }

    pub fn add(&mut self, boundary: Boundary, interval: u64) {
        let last = self.entries[self.entries.len() - 1];
        if boundary.position - last.position >= interval.max(1) {
            self.entries.push(boundary);
            if self.entries.len() - self.coarse >= 2 * DENSE_ENTRIES {
                self.thin(self.coarse + DENSE_ENTRIES);
            }
        }
    }

    pub fn cut(&mut self, size: u64) {
        self.entries.truncate(self.entries.partition_point(|entry| entry.position < size).max(1));
        self.coarse = self.coarse.min(self.entries.len());
    }

    fn thin(&mut self, until: usize) {
        for next in self.coarse..until {
            if self.entries[next].position - self.entries[self.coarse - 1].position >= COARSE_BYTES {
                self.entries[self.coarse] = self.entries[next];
                self.coarse += 1;
            }
        }
        self.entries.drain(self.coarse..until);
    }

    /// The file's rename lasts once the caller syncs `folder`.
    pub fn save(mut self, volume: &Volume, folder: &Path, summary: &Summary) -> Result<(), LogError> {
        self.thin(self.entries.len());
        let stored = Stored {
            generation: summary.generation,
            covered_bytes: summary.size,
            end: summary.end,
            entries: self.entries,
        };
        let path = FileName::Index(summary.base).within(folder);
        let temporary = path.with_added_extension("tmp");
        let write = || {
            let file = volume.fs().open(&temporary, kasen_env::OpenMode::Truncate)?;
            file.write_all_at(&[&format::encode(&stored)], 0)?;
            file.sync()?;
            volume.fs().rename(&temporary, &path)
        };
        write().map_err(|error| volume.fault("write", &path, error))
    }

    /// Reads the index file, unless it is missing, damaged or about other contents.
    pub fn load(volume: &Volume, folder: &Path, summary: &Summary) -> Option<Index> {
        if Index::is_trivial(summary) {
            return Some(Index::new(summary));
        }
        let bytes = volume.fs().read(&FileName::Index(summary.base).within(folder)).ok()?;
        let Stored { generation, covered_bytes, mut entries, .. } = format::decode(&bytes).ok()?;
        // It is ahead of the summary if a crash came between writing it and the checkpoint.
        entries.retain(|entry| entry.position < summary.size);
        let is_ours = entries.first().is_some_and(|first| first.offset == summary.base);
        (is_ours && generation == summary.generation && covered_bytes >= summary.size)
            .then_some(Index { coarse: entries.len(), entries })
    }

    /// Where the segment ended when its index file was written, which happens only after a flush.
    pub fn flushed_end(volume: &Volume, folder: &Path, base: Offset) -> Option<Offset> {
        let bytes = volume.fs().read(&FileName::Index(base).within(folder)).ok()?;
        format::decode::<Stored>(&bytes).ok().map(|stored| stored.end)
    }

    pub fn rebuild(volume: &Volume, segment: &View, interval: u64) -> Result<Index, LogError> {
        tracing::warn!(segment = %segment.file.path().display(), "rebuilding a missing or damaged index");
        let mut index = Index::new(&segment.summary);
        let mut max_timestamp_before = Timestamp::NONE;
        let mut walker = Walker::whole(volume, segment)?;
        loop {
            let (offset, position) = walker.place();
            match walker.next()? {
                Step::Batch(batch) => {
                    index.add(Boundary { offset, position, max_timestamp_before }, interval);
                    max_timestamp_before = max_timestamp_before.max(batch.max_timestamp());
                }
                Step::Damage => drop(walker.skip_damage()?),
                Step::End => return Ok(index),
            }
        }
    }
}
