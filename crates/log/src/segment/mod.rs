//! One file of batches in Kafka's format, and what is known about it.

mod file;
mod index;
mod walker;

use std::ops::Range;
use std::sync::Arc;

use kasen_wire::records::BatchHeader;
use kasen_wire::{Offset, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::file::SegmentFile;
pub use self::index::{Boundary, Index};
pub use self::walker::{Gaps, Step, Walker};

/// Kafka's indexes hold 32-bit relative offsets, so no segment spans more.
pub const MAX_OFFSET_SPAN: i64 = i32::MAX as i64;
/// No log gets this far, and arithmetic on a damaged offset below it cannot overflow.
pub const MAX_OFFSET: Offset = Offset(1 << 62);

/// What a checkpoint keeps of a segment. Each segment ends where the next begins.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub base: Offset,
    pub end: Offset,
    pub size: u64,
    /// Tells apart the contents that compaction gives one name.
    pub generation: u64,
    pub max_timestamp: Timestamp,
    /// The times of the first and the newest batch. A batch without one counts from its arrival.
    pub first_time: Timestamp,
    pub newest_time: Timestamp,
    /// No checksum covers a batch's base offset, but without gaps it can be checked all the same.
    pub has_gaps: bool,
}

impl Summary {
    pub fn empty(base: Offset) -> Summary {
        Summary {
            base,
            end: base,
            size: 0,
            generation: 0,
            max_timestamp: Timestamp::NONE,
            first_time: Timestamp::NONE,
            newest_time: Timestamp::NONE,
            has_gaps: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.end == self.base
    }

    /// Lets offsets that have no good batch count as part of the segment.
    pub fn extend_over_hole(&mut self, end: Offset, now: Timestamp) {
        self.end = end;
        if self.newest_time == Timestamp::NONE {
            self.newest_time = now;
        }
    }

    pub fn first_boundary(&self) -> Boundary {
        Boundary { offset: self.base, position: 0, max_timestamp_before: Timestamp::NONE }
    }

    pub fn last_boundary(&self) -> Boundary {
        Boundary { offset: self.end, position: self.size, max_timestamp_before: self.max_timestamp }
    }

    pub fn add(&mut self, batch: &BatchHeader, now: Timestamp) {
        let time = if batch.max_timestamp().0 >= 0 { batch.max_timestamp() } else { now };
        if self.first_time == Timestamp::NONE {
            self.first_time = time;
        }
        self.newest_time = self.newest_time.max(time);
        if batch.record_count() > 0 {
            self.max_timestamp = self.max_timestamp.max(batch.max_timestamp());
        }
        self.has_gaps |= batch.base_offset() != self.end;
        self.end = batch.next_offset();
        self.size += batch.size() as u64;
    }
}

pub struct Segment {
    pub summary: Summary,
    pub file: Arc<SegmentFile>,
    /// Loaded on first use and dropped when idle.
    pub index: Option<Index>,
    pub is_index_saved: bool,
    pub checked: Checked,
    pub synced_size: u64,
    /// The file was shortened, which also takes a sync to last.
    pub is_trimmed: bool,
    /// The page cache may show bytes after `synced_size` that a failed sync has given up on.
    pub is_suspect: bool,
    /// How often this process has truncated it.
    pub cuts: u32,
}

/// A segment as it was at one moment, for work outside the log's lock.
#[derive(Clone)]
pub struct View {
    pub summary: Summary,
    pub file: Arc<SegmentFile>,
    pub cuts: u32,
}

impl Segment {
    /// A segment whose bytes are all on the disk.
    pub fn new(summary: Summary, file: Arc<SegmentFile>) -> Segment {
        Segment {
            summary,
            file,
            index: Index::is_trivial(&summary).then(|| Index::new(&summary)),
            is_index_saved: true,
            checked: Checked::default(),
            synced_size: summary.size,
            is_trimmed: false,
            is_suspect: false,
            cuts: 0,
        }
    }

    pub fn view(&self) -> View {
        View { summary: self.summary, file: self.file.clone(), cuts: self.cuts }
    }

    pub fn needs_sync(&self) -> bool {
        self.synced_size < self.summary.size || self.is_trimmed || self.is_suspect
    }

    /// Accounts for a verified batch at the end of the file.
    pub fn add(&mut self, batch: &BatchHeader, now: Timestamp, index_interval: u64) {
        let boundary = self.summary.last_boundary();
        self.index
            .as_mut()
            .expect("the index is loaded before a segment grows")
            .add(boundary, index_interval);
        self.summary.add(batch, now);
        self.is_index_saved = Index::is_trivial(&self.summary);
        self.checked.add(boundary.position..self.summary.size);
    }

    /// Forgets the batches after `end`. The file is shortened later, and never grows again.
    pub fn cut(&mut self, end: Boundary) {
        let summary = &mut self.summary;
        if summary.newest_time == summary.max_timestamp && end.max_timestamp_before.0 >= 0 {
            summary.newest_time = end.max_timestamp_before;
        }
        (summary.end, summary.size, summary.max_timestamp) =
            (end.offset, end.position, end.max_timestamp_before);
        self.cuts += 1;
        self.synced_size = self.synced_size.min(end.position);
        self.index.as_mut().expect("the index has found the place to cut").cut(end.position);
        self.is_index_saved = Index::is_trivial(summary);
    }
}

/// The byte ranges that this process wrote or verified. Forgetting one only costs another check.
#[derive(Default)]
pub struct Checked(Vec<Range<u64>>);

impl Checked {
    const MAX_RANGES: usize = 16;

    pub fn contains(&self, wanted: Range<u64>) -> bool {
        self.0.iter().any(|range| range.start <= wanted.start && wanted.end <= range.end)
    }

    pub fn add(&mut self, mut new: Range<u64>) {
        self.0.retain(|range| {
            let is_apart = range.end < new.start || new.end < range.start;
            if !is_apart {
                new = new.start.min(range.start)..new.end.max(range.end);
            }
            is_apart
        });
        if self.0.len() == Self::MAX_RANGES {
            self.0.remove(0);
        }
        self.0.push(new);
    }
}
