//! The aborted transactions of one log, in the order of their markers.
//!
//! The newest are held here, and so in the checkpoint. Older ones are in files that never change, each known
//! by a [`Page`]. Forgetting aborts at either end only narrows a page, so it needs no write of its own, and
//! pages owe nothing to the segments, which compaction merges and replaces.

use std::ops::Range;
use std::sync::Arc;

use kasen_wire::{Offset, ProducerId};
use serde::{Deserialize, Serialize};

/// Enough for a few readers at different places.
const CACHED_PAGES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Aborted {
    pub producer: ProducerId,
    pub first_offset: Offset,
    pub marker_offset: Offset,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Page {
    /// Names its file.
    pub id: u64,
    /// The file's entries with other markers have been forgotten.
    pub markers: Range<Offset>,
    /// None of its transactions began earlier.
    pub first_offset: Offset,
    /// In the file.
    pub count: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Aborts {
    pages: Vec<Page>,
    recent: Vec<Aborted>,
    /// Counts the times that some were forgotten.
    #[serde(skip)]
    revision: u64,
    /// Pages whose files can go once a checkpoint no longer lists them.
    #[serde(skip)]
    pub retired: Vec<u64>,
    /// Loaded last at the back.
    #[serde(skip)]
    cached: Vec<(u64, Arc<[Aborted]>)>,
}

/// The index with further entries, in any place.
pub struct Revised {
    /// How many of the first pages give way to `pages`.
    pub replaced: usize,
    pub pages: Vec<Page>,
    /// Those that come after all pages.
    pub recent: Vec<Aborted>,
}

/// Of two entries for one marker, the one that reaches further back stays.
pub fn merge(entries: &mut Vec<Aborted>, more: impl IntoIterator<Item = Aborted>) {
    entries.extend(more);
    entries.sort_by_key(|entry| (entry.marker_offset, entry.first_offset));
    entries.dedup_by_key(|entry| entry.marker_offset);
}

fn with_markers_in(entries: &[Aborted], markers: Range<Offset>) -> &[Aborted] {
    let entries = &entries[..entries.partition_point(|entry| entry.marker_offset < markers.end)];
    &entries[entries.partition_point(|entry| entry.marker_offset < markers.start)..]
}

fn overlapping(entries: &[Aborted], offsets: Range<Offset>) -> impl Iterator<Item = Aborted> {
    let later = &entries[entries.partition_point(|entry| entry.marker_offset < offsets.start)..];
    later.iter().copied().filter(move |entry| entry.first_offset < offsets.end)
}

impl Page {
    /// `None` if there are no entries.
    pub fn of(id: u64, entries: &[Aborted]) -> Option<Page> {
        Some(Page {
            id,
            markers: entries.first()?.marker_offset..entries.last()?.marker_offset + 1,
            first_offset: entries.iter().map(|entry| entry.first_offset).min()?,
            count: entries.len(),
        })
    }

    /// The part of `file` that still counts.
    pub fn entries<'a>(&self, file: &'a [Aborted]) -> &'a [Aborted] {
        with_markers_in(file, self.markers.clone())
    }
}

impl Aborts {
    pub fn push(&mut self, aborted: Aborted) {
        self.recent.push(aborted);
    }

    pub fn recent(&self) -> &[Aborted] {
        &self.recent
    }

    pub fn pages(&self) -> &[Page] {
        &self.pages
    }

    pub fn lists(&self, id: u64) -> bool {
        self.pages.iter().any(|page| page.id == id)
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Begins a search for those that overlap `offsets`, which can be finished without the log's lock.
    pub fn search(&self, offsets: Range<Offset>) -> Search {
        let later = &self.pages[self.pages.partition_point(|page| page.markers.end <= offsets.start)..];
        let pages = later.iter().filter(|page| page.first_offset < offsets.end);
        Search {
            pages: pages.map(|page| (page.clone(), self.cached(page))).collect(),
            recent: overlapping(&self.recent, offsets.clone()).collect(),
            offsets,
        }
    }

    fn cached(&self, page: &Page) -> Option<Arc<[Aborted]>> {
        self.cached.iter().find(|(id, _)| *id == page.id).map(|(_, file)| file.clone())
    }

    pub fn cache(&mut self, page: &Page, file: Arc<[Aborted]>) {
        self.cached.retain(|(id, _)| *id != page.id);
        if self.cached.len() == CACHED_PAGES {
            self.cached.remove(0);
        }
        self.cached.push((page.id, file));
    }

    pub fn drop_cache(&mut self) {
        self.cached = Vec::new();
    }

    /// Lets `page` stand for the entries that it holds: the oldest recent ones, and perhaps the last page's.
    pub fn add_page(&mut self, page: Page, replaces_last: bool) {
        self.retired.extend(self.pages.pop_if(|_| replaces_last).map(|last| last.id));
        self.recent.retain(|entry| entry.marker_offset >= page.markers.end);
        self.recent.shrink_to_fit();
        self.pages.push(page);
    }

    pub fn revise(&mut self, Revised { replaced, pages, recent }: Revised) {
        self.retired.extend(self.pages.splice(..replaced, pages).map(|page| page.id));
        merge(&mut self.recent, recent);
        self.revision += 1;
    }

    pub fn forget_before(&mut self, offset: Offset) {
        self.keep(offset..Offset(i64::MAX));
    }

    pub fn forget_from(&mut self, end: Offset) {
        self.keep(Offset(0)..end);
    }

    fn keep(&mut self, markers: Range<Offset>) {
        let recent = self.recent.len();
        self.recent.retain(|entry| markers.contains(&entry.marker_offset));
        let mut has_forgotten = self.recent.len() < recent;
        for page in &mut self.pages {
            let kept = page.markers.start.max(markers.start)..page.markers.end.min(markers.end);
            has_forgotten |= kept != page.markers;
            page.markers = kept;
        }
        self.retired.extend(self.pages.extract_if(.., |page| page.markers.is_empty()).map(|page| page.id));
        self.revision += u64::from(has_forgotten);
    }
}

pub struct Search {
    offsets: Range<Offset>,
    /// Each with its file, if that is in memory.
    pages: Vec<(Page, Option<Arc<[Aborted]>>)>,
    recent: Vec<Aborted>,
}

impl Search {
    pub fn finish<E>(self, load: impl Fn(&Page) -> Result<Arc<[Aborted]>, E>) -> Result<Vec<Aborted>, E> {
        let mut found = Vec::new();
        for (page, cached) in self.pages {
            let file = cached.map_or_else(|| load(&page), Ok)?;
            found.extend(overlapping(page.entries(&file), self.offsets.clone()));
        }
        found.extend(self.recent);
        Ok(found)
    }
}
