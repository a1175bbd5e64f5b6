//! What the manifest alone says about an offset's age and its fate.

use std::sync::Arc;

use kasen_wire::{Offset, Timestamp};

use crate::{Pointer, Tier, TierError};

/// The object that holds an offset, or else the next.
pub struct Holder {
    /// The newest time in the chunk around the offset.
    pub time: Timestamp,
    /// Retention counts from this.
    pub newest_time: Timestamp,
    /// Of the objects that follow it.
    pub bytes_after: u64,
}

impl Tier {
    /// Downloads go on when the future is dropped, so that the next call finds them.
    pub async fn holder(
        self: &Arc<Self>,
        pointer: &Pointer,
        offset: Offset,
    ) -> Result<Option<Holder>, TierError> {
        let root = self.root(pointer).await?;
        let place = self.seek(&pointer.home, &root, &(offset.max(root.start)..root.end)).await?;
        Ok(place.map(|place| {
            let objects = place.page.objects[place.object_index + 1..].iter().map(|object| object.size);
            let pages = root.pages[place.page_index + 1..].iter().map(|page| page.bytes);
            let (time, newest_time) = (place.chunk().max_timestamp, place.object().newest_time);
            Holder { time, newest_time, bytes_after: objects.chain(pages).sum() }
        }))
    }
}
