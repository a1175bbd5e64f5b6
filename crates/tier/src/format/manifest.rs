//! The list of a partition's objects: a root that names pages, which name objects.
//!
//! Pages and objects ascend and never overlap. None is empty, and compaction leaves gaps anywhere.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use kasen_wire::{LeaderEpoch, Offset, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Name, Object};

const MAX_PAGE_OBJECTS: usize = 256;
/// Chunks, epochs and aborts, of about 25 bytes each. Only a page of one object may have more.
const MAX_PAGE_ENTRIES: usize = 4096;

/// What a restore has to know of the topic.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label {
    pub topic: String,
    pub partitions: i32,
    pub configs: BTreeMap<String, String>,
}

/// What the cluster commits of a manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    pub start: Offset,
    pub end: Offset,
    pub last_epoch: LeaderEpoch,
    pub bytes: u64,
    pub manifest: Arc<str>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Root {
    pub label: Label,
    pub written_at: Timestamp,
    /// The partition's, when this was written. It may lie inside the first object, or beyond `end`.
    pub start: Offset,
    pub end: Offset,
    /// Of the record before `end`.
    pub last_epoch: LeaderEpoch,
    /// The epochs and producers at `end`.
    pub snapshot: Name,
    pub pages: Vec<PageRef>,
    /// How far compaction has come, in an envelope of its own. Empty until it begins.
    pub compaction: Vec<u8>,
}

impl Root {
    pub fn summary(&self, name: Name) -> Summary {
        let bytes = self.pages.iter().map(|page| page.bytes).sum();
        let Root { start, end, last_epoch, .. } = *self;
        Summary { start, end, last_epoch, bytes, manifest: name.to_string().into() }
    }

    /// The objects that it names itself.
    pub fn names(&self) -> impl Iterator<Item = Name> {
        self.pages.iter().map(|page| page.name).chain([self.snapshot])
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PageRef {
    pub name: Name,
    /// Of the page itself, as stored.
    pub size: u64,
    pub offsets: Range<Offset>,
    pub objects: u32,
    /// Of its objects' records.
    pub bytes: u64,
    pub max_timestamp: Timestamp,
    /// The least of its objects'.
    pub first_time: Timestamp,
    pub newest_time: Timestamp,
    /// Of its last batch.
    pub last_epoch: LeaderEpoch,
    /// So that retention need not read the page to learn that nothing is due.
    pub first: First,
}

/// A page's first object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct First {
    pub end: Offset,
    pub size: u64,
    pub newest_time: Timestamp,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Page {
    pub objects: Vec<Object>,
}

impl Page {
    /// Fills each page before it begins the next.
    pub fn split(objects: Vec<Object>) -> Vec<Page> {
        let (mut pages, mut entries) = (Vec::<Page>::new(), 0);
        for object in objects {
            entries += object.entries();
            match pages.last_mut() {
                Some(page) if page.objects.len() < MAX_PAGE_OBJECTS && entries <= MAX_PAGE_ENTRIES => {
                    page.objects.push(object);
                }
                _ => {
                    entries = object.entries();
                    pages.push(Page { objects: vec![object] });
                }
            }
        }
        pages
    }

    /// `None` if it is empty.
    pub fn reference(&self, name: Name, size: u64) -> Option<PageRef> {
        let (first, last) = (self.objects.first()?, self.objects.last()?);
        Some(PageRef {
            name,
            size,
            offsets: first.offsets.start..last.offsets.end,
            objects: self.objects.len() as u32,
            bytes: self.objects.iter().map(|object| object.size).sum(),
            max_timestamp: self.objects.iter().map(|object| object.max_timestamp).max()?,
            first_time: self.objects.iter().map(|object| object.first_time).min()?,
            newest_time: self.objects.iter().map(|object| object.newest_time).max()?,
            last_epoch: last.epochs.last().map_or(LeaderEpoch::NONE, |(epoch, _)| *epoch),
            first: First { end: first.offsets.end, size: first.size, newest_time: first.newest_time },
        })
    }

    pub fn names(&self) -> impl Iterator<Item = Name> {
        self.objects.iter().flat_map(Object::names)
    }
}
