//! Finding records by time. The index leads to the chunks that can hold the answer, which is mostly one.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use kasen_log::RecordAt;
use kasen_wire::records::{BatchError, Record, batches};
use kasen_wire::{Offset, Timestamp};

use super::index::{Place, overlap};
use crate::{Pointer, Tier, TierError};

/// The higher, the better a record answers a search.
type Rank = (Timestamp, Reverse<Offset>);

#[derive(Clone)]
struct Search {
    offsets: Range<Offset>,
    /// Earlier records are no answer.
    least: Timestamp,
    /// Later ones are no better for being later.
    enough: Timestamp,
    best: Option<RecordAt>,
}

impl Search {
    fn rank(&self, timestamp: Timestamp, offset: Offset) -> Rank {
        (timestamp.min(self.enough), Reverse(offset))
    }

    /// Whether records with these offsets, none of them later than `latest`, can hold a better answer.
    fn may_gain(&self, offsets: &Range<Offset>, latest: Timestamp) -> bool {
        overlap(offsets, &self.offsets)
            && latest >= self.least
            && self
                .best
                .is_none_or(|best| self.rank(latest, offsets.start) > self.rank(best.timestamp, best.offset))
    }

    /// Indexes into `parts`, the most promising first.
    fn order<T>(&self, parts: &[T], bounds: impl Fn(&T) -> (Offset, Timestamp)) -> Vec<usize> {
        let mut order = Vec::from_iter(0..parts.len());
        order.sort_by_key(|&index| {
            let (first, latest) = bounds(&parts[index]);
            Reverse(self.rank(latest, first))
        });
        order
    }

    fn scan(mut self, bytes: &[u8]) -> Result<Search, BatchError> {
        let mut scratch = Vec::new();
        for batch in batches(bytes) {
            let batch = batch?;
            if !self.may_gain(&(batch.base_offset()..batch.next_offset()), batch.max_timestamp()) {
                continue;
            }
            for record in batch.records(&mut scratch)? {
                let Record { offset, timestamp, .. } = record?;
                if self.may_gain(&(offset..offset + 1), timestamp) {
                    self.best = Some(RecordAt { offset, timestamp, epoch: batch.leader_epoch() });
                }
            }
        }
        Ok(self)
    }
}

impl Tier {
    /// The first record within `offsets` that is not before `time`.
    pub async fn offset_for_time(
        self: &Arc<Self>,
        pointer: &Pointer,
        offsets: Range<Offset>,
        time: Timestamp,
    ) -> Result<Option<RecordAt>, TierError> {
        self.search(pointer, Search { offsets, least: time, enough: time, best: None }).await
    }

    /// The first record within `offsets` that has their largest timestamp.
    pub async fn max_timestamp(
        self: &Arc<Self>,
        pointer: &Pointer,
        offsets: Range<Offset>,
    ) -> Result<Option<RecordAt>, TierError> {
        self.search(pointer, Search { offsets, least: Timestamp(0), enough: Timestamp(i64::MAX), best: None })
            .await
    }

    async fn search(
        self: &Arc<Self>,
        pointer: &Pointer,
        mut search: Search,
    ) -> Result<Option<RecordAt>, TierError> {
        let (home, root) = (&pointer.home, self.root(pointer).await?);
        for page_index in search.order(&root.pages, |page| (page.offsets.start, page.max_timestamp)) {
            let reference = &root.pages[page_index];
            if !search.may_gain(&reference.offsets, reference.max_timestamp) {
                continue;
            }
            let page = self.page(home, reference).await?;
            for object_index in
                search.order(&page.objects, |object| (object.offsets.start, object.max_timestamp))
            {
                let (home, root, page) = (home.clone(), root.clone(), page.clone());
                let place = Place { home, root, page, page_index, object_index, chunk_index: 0 };
                search = self.search_object(place, search).await?;
            }
        }
        let unlisted = root.end..search.offsets.end;
        match search.may_gain(&unlisted, Timestamp(i64::MAX)) {
            true => Err(self.lack(pointer, unlisted)),
            false => Ok(search.best),
        }
    }

    async fn search_object(
        self: &Arc<Self>,
        mut place: Place,
        mut search: Search,
    ) -> Result<Search, TierError> {
        if !search.may_gain(&place.object().offsets, place.object().max_timestamp) {
            return Ok(search);
        }
        for index in search.order(&place.object().chunks, |chunk| (chunk.offsets.start, chunk.max_timestamp))
        {
            place.chunk_index = index;
            if search.may_gain(&place.chunk().offsets, place.chunk().max_timestamp) {
                let bytes = self.block(&place, search.offsets.end, 0).await?.content.chunk(place.chunk());
                let scanned = self.pool.run(move || search.scan(&bytes)).await;
                search = scanned.map_err(|error| self.complaint(&place.path(), error))?;
            }
        }
        Ok(search)
    }
}
