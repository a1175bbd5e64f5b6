//! One file for each partition, and an index in memory.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use kasen_wire::records::Batch;

pub struct Store {
    folder: PathBuf,
    topics: BTreeMap<String, Topic>,
}

pub struct Topic {
    pub partitions: Vec<Partition>,
    is_synced: bool,
}

pub struct Partition {
    pub file: File,
    /// The offset and the position at which each batch starts, and then those of the end.
    starts: Vec<(i64, u64)>,
    is_dirty: bool,
}

impl Store {
    pub fn new(folder: PathBuf) -> Store {
        Store { folder, topics: BTreeMap::new() }
    }

    pub fn create(&mut self, name: &str, partitions: i32, is_synced: bool) -> Result<()> {
        let folder = self.folder.join(name);
        fs::create_dir(&folder)?;
        let create = |index: i32| {
            let file = File::create_new(folder.join(index.to_string()))?;
            Ok(Partition { file, starts: vec![(0, 0)], is_dirty: false })
        };
        let partitions = (0..partitions).map(create).collect::<Result<_>>()?;
        self.topics.insert(name.to_owned(), Topic { partitions, is_synced });
        Ok(())
    }

    pub fn delete(&mut self, name: &str) -> Result<()> {
        self.topics.remove(name).context("unknown topic")?;
        Ok(fs::remove_dir_all(self.folder.join(name))?)
    }

    pub fn topic(&self, name: &str) -> Result<&Topic> {
        self.topics.get(name).context("unknown topic")
    }

    pub fn topic_mut(&mut self, name: &str) -> Result<&mut Topic> {
        self.topics.get_mut(name).context("unknown topic")
    }

    pub fn sync(&mut self) -> Result<()> {
        let topics = self.topics.values_mut().filter(|topic| topic.is_synced);
        for partition in topics.flat_map(|topic| &mut topic.partitions) {
            if std::mem::take(&mut partition.is_dirty) {
                partition.file.sync_data()?;
            }
        }
        Ok(())
    }
}

impl Partition {
    pub fn end_offset(&self) -> i64 {
        self.starts[self.starts.len() - 1].0
    }

    /// Returns the batch's offset.
    pub fn append(&mut self, bytes: &mut [u8]) -> Result<i64> {
        let batch = Batch::parse(bytes)?;
        batch.verify_checksum()?;
        let (offset, position) = self.starts[self.starts.len() - 1];
        self.starts.push((offset + i64::from(batch.record_count()), position + bytes.len() as u64));
        bytes[..8].copy_from_slice(&offset.to_be_bytes());
        self.file.write_all_at(bytes, position)?;
        self.is_dirty = true;
        Ok(offset)
    }

    /// Where in the file the whole batches from `offset` are that fit in `max_bytes`.
    pub fn locate(&self, offset: i64, max_bytes: u64) -> Range<u64> {
        let onwards = &self.starts[self.starts.partition_point(|&(start, _)| start < offset)..];
        let first = onwards[0].1;
        first..onwards[onwards.partition_point(|&(_, position)| position - first <= max_bytes) - 1].1
    }
}
