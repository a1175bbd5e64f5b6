//! Removing the start of a partition's part in the bucket.

use kasen_wire::{Offset, Timestamp};

use super::{Archive, Draft};
use crate::TierError;
use crate::format::{Label, Root};

impl Archive {
    /// Records `start` and `label`, and drops the objects wholly below `start`.
    /// `None` if nothing would change, and collection needs no newer root either.
    pub async fn trim(&mut self, start: Offset, label: &Label) -> Result<Option<Draft>, TierError> {
        let Some(old) = self.root() else { return Ok(None) };
        if start <= old.start && *label == old.label && !self.is_outranked() {
            return Ok(None);
        }
        let mut root = Root { label: label.clone(), start: start.max(old.start), ..Root::clone(&old) };
        self.drop_deleted(&mut root).await?;
        self.draft(root).await.map(Some)
    }

    pub(super) async fn drop_deleted(&mut self, root: &mut Root) -> Result<(), TierError> {
        let start = root.start;
        root.pages.retain(|page| page.offsets.end > start);
        let Some(page) = root.pages.first().filter(|page| page.first.end <= start) else { return Ok(()) };
        let mut objects = match self.take_page(page).await {
            // It goes once the start has passed all of it, and must not hold up uploads until then.
            Err(error) if error.is_loss() => {
                tracing::error!(%error, "cannot drop the deleted records of a page");
                return Ok(());
            }
            objects => objects?,
        };
        objects.retain(|object| object.offsets.end > start);
        let pages = self.write_pages(objects).await?;
        root.pages.splice(..1, pages);
        Ok(())
    }

    /// The start after dropping the first objects, as long as each is older or fits in what is left of the excess.
    pub async fn expired_before(
        &self,
        older_than: Option<Timestamp>,
        mut excess_bytes: u64,
    ) -> Result<Offset, TierError> {
        let Some(root) = self.root() else { return Ok(Offset(0)) };
        let is_due = |size, time, excess| size <= excess || older_than.is_some_and(|limit| time < limit);
        let mut start = root.start;
        for page in &root.pages {
            if is_due(page.bytes, page.newest_time, excess_bytes) {
                (start, excess_bytes) =
                    (start.max(page.offsets.end), excess_bytes.saturating_sub(page.bytes));
                continue;
            }
            if !is_due(page.first.size, page.first.newest_time, excess_bytes) {
                return Ok(start);
            }
            for object in self.tier.load_page(&self.home, page).await?.objects {
                if !is_due(object.size, object.newest_time, excess_bytes) {
                    return Ok(start);
                }
                (start, excess_bytes) =
                    (start.max(object.offsets.end), excess_bytes.saturating_sub(object.size));
            }
        }
        // What follows the last object is a gap, which is as old as that object.
        Ok(if root.pages.is_empty() { start } else { start.max(root.end) })
    }
}
