//! Finding the way through a manifest, whose parts are cached like records.

use std::ops::Range;
use std::sync::Arc;

use kasen_log::Aborted;
use kasen_wire::Offset;

use super::memory::{Content, Download, Part};
use crate::format::{Aborts, Chunk, Home, Object, Page, PageRef, Pointer, Root};
use crate::{Tier, TierError};

/// Until it has arrived, a root counts as this.
const USUAL_ROOT_BYTES: u64 = 4 << 10;
/// A page takes about this many times more memory than room in the bucket.
const PAGE_GROWTH: u64 = 3;

/// A chunk, and the way to it.
#[derive(Clone)]
pub struct Place {
    pub home: Home,
    pub root: Arc<Root>,
    pub page: Arc<Page>,
    pub page_index: usize,
    pub object_index: usize,
    pub chunk_index: usize,
}

impl Place {
    pub fn object(&self) -> &Object {
        &self.page.objects[self.object_index]
    }

    pub fn chunk(&self) -> &Chunk {
        &self.object().chunks[self.chunk_index]
    }

    pub fn path(&self) -> Arc<str> {
        self.home.path(self.object().name)
    }
}

pub fn overlap(a: &Range<Offset>, b: &Range<Offset>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

impl Content for Root {
    fn size(&self) -> u64 {
        let label = self.label.configs.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>();
        (size_of_val(&*self.pages) + self.compaction.len() + label) as u64
    }
}

impl Content for Page {
    fn size(&self) -> u64 {
        let size = |object: &Object| {
            let aborts = match &object.aborts {
                Aborts::Inline(aborted) => size_of_val(&**aborted),
                Aborts::Apart { .. } => 0,
            };
            size_of::<Object>() + size_of_val(&*object.chunks) + size_of_val(&*object.epochs) + aborts
        };
        self.objects.iter().map(size).sum::<usize>() as u64
    }
}

impl Content for Vec<Aborted> {
    fn size(&self) -> u64 {
        size_of_val(&**self) as u64
    }
}

impl Tier {
    pub(super) async fn root(self: &Arc<Self>, pointer: &Pointer) -> Result<Arc<Root>, TierError> {
        let path = pointer.path();
        let download = || {
            let (tier, pointer) = (self.clone(), pointer.clone());
            self.reported(path.clone(), async move { tier.load_root(&pointer).await })
        };
        Ok(self.cache.memory.get(Part::whole(path.clone(), USUAL_ROOT_BYTES), download).await?.content)
    }

    pub(super) async fn page(
        self: &Arc<Self>,
        home: &Home,
        reference: &PageRef,
    ) -> Result<Arc<Page>, TierError> {
        let download = || self.download_page(home, reference);
        Ok(self.cache.memory.get(page_part(home, reference), download).await?.content)
    }

    /// If it is at hand. Otherwise it is prefetched.
    pub(super) fn page_ahead(self: &Arc<Self>, home: &Home, reference: &PageRef) -> Option<Arc<Page>> {
        let part = page_part(home, reference);
        let seen = self.cache.memory.peek(&part.object, 0);
        if seen.is_none() {
            self.cache.memory.prefetch(part, self.download_page(home, reference));
        }
        seen?.content
    }

    fn download_page(self: &Arc<Self>, home: &Home, reference: &PageRef) -> impl Download<Page> + use<> {
        let (tier, home, reference) = (self.clone(), home.clone(), reference.clone());
        self.reported(home.path(reference.name), async move { tier.load_page(&home, &reference).await })
    }

    /// The first chunk that overlaps `offsets`.
    pub(super) async fn seek(
        self: &Arc<Self>,
        home: &Home,
        root: &Arc<Root>,
        offsets: &Range<Offset>,
    ) -> Result<Option<Place>, TierError> {
        let page_index = root.pages.partition_point(|page| page.offsets.end <= offsets.start);
        let reference = root.pages.get(page_index).filter(|page| overlap(&page.offsets, offsets));
        let Some(reference) = reference else { return Ok(None) };
        let page = self.page(home, reference).await?;
        let object_index = page.objects.partition_point(|object| object.offsets.end <= offsets.start);
        let chunks = &page.objects[object_index].chunks;
        let chunk_index = chunks.partition_point(|chunk| chunk.offsets.end <= offsets.start);
        let place =
            Place { home: home.clone(), root: root.clone(), page, page_index, object_index, chunk_index };
        Ok(overlap(&place.chunk().offsets, offsets).then_some(place))
    }

    /// Those that overlap `offsets`, as far as the object at `place` has them.
    pub(super) async fn aborted(
        self: &Arc<Self>,
        place: &Place,
        offsets: &Range<Offset>,
    ) -> Result<Vec<Aborted>, TierError> {
        let (name, count) = match &place.object().aborts {
            Aborts::Inline(aborted) => return Ok(overlapping(aborted, offsets)),
            &Aborts::Apart { name, count } => (name, count),
        };
        let path = place.home.path(name);
        let download = || {
            let (tier, place) = (self.clone(), place.clone());
            self.reported(path.clone(), async move { tier.load_aborted(&place.home, place.object()).await })
        };
        let part = Part::whole(path.clone(), count * size_of::<Aborted>() as u64);
        Ok(overlapping(&self.cache.memory.get(part, download).await?.content, offsets))
    }

    /// For offsets that should be in the bucket, and of which the manifest knows nothing.
    pub(super) fn lack(&self, pointer: &Pointer, offsets: Range<Offset>) -> TierError {
        let (first, last) = (offsets.start, offsets.end + -1);
        self.complaint(&pointer.path(), format!("it does not reach offsets {first} to {last}"))
    }

    pub(super) fn complaint(&self, object: &Arc<str>, cause: impl ToString) -> TierError {
        let error = TierError::damaged(object, cause);
        self.cache.complain(object, &error);
        error
    }

    /// Logs a failure, since Fetch has no way to tell the client which object it was.
    pub(super) fn reported<T, D: Download<T>>(
        self: &Arc<Self>,
        object: Arc<str>,
        download: D,
    ) -> impl Download<T> + use<T, D> {
        let tier = self.clone();
        async move { download.await.inspect_err(|error| tier.cache.complain(&object, error)) }
    }
}

fn page_part(home: &Home, reference: &PageRef) -> Part {
    Part::whole(home.path(reference.name), reference.size * PAGE_GROWTH)
}

fn overlapping(aborted: &[Aborted], offsets: &Range<Offset>) -> Vec<Aborted> {
    let later = &aborted[aborted.partition_point(|aborted| aborted.marker_offset < offsets.start)..];
    later.iter().filter(|aborted| aborted.first_offset < offsets.end).copied().collect()
}
