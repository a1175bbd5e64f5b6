//! Handing records back to a local log.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use kasen_log::Prefix;
use kasen_wire::Offset;

use super::block::select;
use super::index::{Place, overlap};
use crate::{Pointer, Tier, TierError};

impl Tier {
    /// The last piece of `offsets`: what one object has of them, and any gap after it. Records are not cached.
    pub async fn prefix_before(
        self: &Arc<Self>,
        pointer: &Pointer,
        offsets: Range<Offset>,
    ) -> Result<Prefix, TierError> {
        let (home, root) = (&pointer.home, self.root(pointer).await?);
        if offsets.start < root.start || offsets.end > root.end {
            return Err(self.lack(pointer, offsets));
        }
        let gap = Prefix { offsets: offsets.clone(), batches: Bytes::new(), aborted: Vec::new() };
        let page_index = root.pages.iter().rposition(|page| overlap(&page.offsets, &offsets));
        let Some(page_index) = page_index else { return Ok(gap) };
        let page = self.page(home, &root.pages[page_index]).await?;
        let object_index = page.objects.iter().rposition(|object| overlap(&object.offsets, &offsets));
        let Some(object_index) = object_index else { return Ok(gap) };
        let place = Place { home: home.clone(), root, page, page_index, object_index, chunk_index: 0 };

        let object = place.object();
        let offsets = offsets.start.max(object.offsets.start)..offsets.end;
        self.fetch_pace.admit(object.size).await;
        let batches = select(&self.load_records(home, object).await?, &offsets, usize::MAX);
        let aborted = self.aborted(&place, &offsets).await?;
        Ok(Prefix { offsets, batches, aborted })
    }
}
