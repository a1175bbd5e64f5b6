//! The downloads and uploads of one step, and when they are enough.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use kasen_log::Excerpt;
use kasen_wire::Offset;
use tokio::time::Instant;

use super::group::Group;
use super::progress::Progress;
use crate::format::{Object, PageRef, Root};
use crate::{Archive, Draft, TierError};

// A step stops after the object that reaches any of these, so that uploads get their turn.
const MAX_BYTES: u64 = 64 << 20;
const MAX_OBJECTS: usize = 256;
const MAX_TIME: Duration = Duration::from_secs(5);

pub struct Walk<'a> {
    pub archive: &'a mut Archive,
    pub root: &'a Root,
    /// Of the page that was read last.
    listed: VecDeque<Object>,
    /// The offsets of the objects that go, and the ones that take their place.
    replaced: Vec<Range<Offset>>,
    written: Vec<Object>,
    reached: Offset,
    max_bytes: u64,
    bytes: u64,
    objects: usize,
    began: Instant,
}

impl<'a> Walk<'a> {
    pub fn new(archive: &'a mut Archive, root: &'a Root, bytes_per_second: Option<u64>) -> Walk<'a> {
        Walk {
            archive,
            root,
            listed: VecDeque::new(),
            replaced: Vec::new(),
            written: Vec::new(),
            reached: Offset(0),
            max_bytes: bytes_per_second.map_or(MAX_BYTES, |rate| rate.min(MAX_BYTES)),
            bytes: 0,
            objects: 0,
            began: Instant::now(),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Where the last download began.
    pub fn reached(&self) -> Offset {
        self.reached
    }

    pub fn is_enough(&self) -> bool {
        self.objects > 0
            && (self.bytes >= self.max_bytes
                || self.objects >= MAX_OBJECTS
                || self.began.elapsed() >= MAX_TIME)
    }

    pub fn has_written(&self) -> bool {
        !self.written.is_empty()
    }

    /// The first object that has some of `offsets`.
    pub async fn find(&mut self, offsets: Range<Offset>) -> Result<Option<Object>, TierError> {
        if offsets.is_empty() {
            return Ok(None);
        }
        if self.listed.is_empty() || offsets.start != self.reached {
            let pages = &self.root.pages;
            let Some(page) = pages.get(pages.partition_point(|page| page.offsets.end <= offsets.start))
            else {
                return Ok(None);
            };
            self.reached = offsets.start;
            self.listed = self.archive.tier.load_page(&self.archive.home, page).await?.objects.into();
            self.listed.retain(|object| object.offsets.end > offsets.start);
        }
        Ok(self.listed.pop_front_if(|object| object.offsets.start < offsets.end))
    }

    pub async fn read(&mut self, object: &Object) -> Result<Excerpt, TierError> {
        let Archive { tier, home, .. } = &*self.archive;
        let batches = tier.load_records(home, object).await?;
        let aborted = tier.load_aborted(home, object).await?;
        (self.bytes, self.objects) = (self.bytes + object.size, self.objects + 1);
        Ok(Excerpt { batches, aborted })
    }

    /// Comes once `object` has been dealt with.
    pub fn pass(&mut self, object: &Object) -> Offset {
        self.reached = object.offsets.end;
        self.reached
    }

    pub fn unparsable(&self, object: &Object) -> TierError {
        TierError::damaged(&self.archive.home.path(object.name), "the records of a batch cannot be parsed")
    }

    /// Stores the group, unless it is one object that has not changed.
    pub async fn write(&mut self, group: Group) -> Result<(), TierError> {
        if group.is_changed() {
            self.replaced.push(group.offsets());
            for piece in self.archive.tier.pool.run(move || group.into_pieces()).await {
                self.bytes += piece.batches.len() as u64;
                self.written.push(self.archive.write_object(piece).await?);
            }
        }
        Ok(())
    }

    /// With what this step has written.
    pub async fn draft(&mut self, progress: &Progress) -> Result<Draft, TierError> {
        let mut root = self.root.clone();
        if let (Some(first), Some(last)) = (self.replaced.first(), self.replaced.last()) {
            let mut from = root.pages.partition_point(|page| page.offsets.end <= first.start);
            let until = root.pages.partition_point(|page| page.offsets.start < last.end);
            // Or pages would only ever shrink.
            from -= usize::from(root.pages[..from].last().is_some_and(is_small));
            let mut objects = Vec::new();
            for page in &root.pages[from..until] {
                objects.extend(self.archive.take_page(page).await?);
            }
            objects.retain(|object| !self.replaced.iter().any(|span| span.contains(&object.offsets.start)));
            objects.append(&mut self.written);
            objects.sort_by_key(|object| object.offsets.start);
            let pages = self.archive.write_pages(objects).await?;
            root.pages.splice(from..until, pages);
        }
        self.archive.draft_progress(root, progress).await
    }
}

/// Less than about half full.
fn is_small(page: &PageRef) -> bool {
    page.objects < 128 && page.size < 48 << 10
}
