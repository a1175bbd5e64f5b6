//! Copying a restored partition's objects to its new home. The origin is only read.

use std::collections::VecDeque;

use kasen_wire::Offset;

use super::{Archive, Draft};
use crate::TierError;
use crate::format::{self, Kind, Label, Object, PageRef, Pointer, Root};

/// How far a copy has come. It holds one page's index, and outlives a failed or dropped call.
pub(super) struct Copying {
    origin: Pointer,
    root: Root,
    /// How many of the root's pages have been read.
    begun: usize,
    /// The rest of the page that was read last.
    waiting: VecDeque<Object>,
    copied: Vec<Object>,
    pages: Vec<PageRef>,
}

impl Copying {
    fn skip_before(&mut self, start: Offset) {
        self.root.start = self.root.start.max(start);
        self.begun = self.begun.max(self.root.pages.partition_point(|page| page.offsets.end <= start));
        self.waiting.retain(|object| object.offsets.end > start);
    }
}

impl Archive {
    /// The same records under this home. The copies get new names, which a deposed leader will not collect.
    /// What lies below the partition's `start` is left out, so that a damaged object can be given up.
    pub async fn copy_from(
        &mut self,
        origin: &Pointer,
        start: Offset,
        label: &Label,
    ) -> Result<Draft, TierError> {
        if self.copying.as_ref().is_none_or(|copying| copying.origin != *origin) {
            let (root, (waiting, copied, pages)) = (self.tier.load_root(origin).await?, Default::default());
            let copying = Copying { origin: origin.clone(), root, begun: 0, waiting, copied, pages };
            if self.copying.replace(copying).is_some() {
                self.garbage.suspect_more();
            }
        }
        self.copying().skip_before(start);
        while self.copy_step().await? {}
        let copying = self.copying();
        let mut root = Root { label: label.clone(), pages: copying.pages.clone(), ..copying.root.clone() };
        let (_, snapshot) = self.tier.snapshot_or_blank(origin).await?;
        root.snapshot = self.put(Kind::Snapshot, format::encode(&&snapshot[..])).await?;
        self.drop_deleted(&mut root).await?;
        self.draft(root).await
    }

    fn copying(&mut self) -> &mut Copying {
        self.copying.as_mut().expect("a copy has begun")
    }

    /// Changes the progress only after its last wait. Returns false when nothing is left.
    async fn copy_step(&mut self) -> Result<bool, TierError> {
        let tier = self.tier.clone();
        let copying = self.copying();
        let origin = copying.origin.home.clone();
        if let Some(object) = copying.waiting.front().cloned() {
            tier.copy_pace.admit(object.size).await;
            let name = self.put(Kind::Records, tier.load_records(&origin, &object).await?).await?;
            let aborts = self.write_aborts(tier.load_aborted(&origin, &object).await?).await?;
            let copying = self.copying();
            copying.waiting.pop_front();
            copying.copied.push(Object { name, aborts, ..object });
        } else if !copying.copied.is_empty() {
            let objects = copying.copied.clone();
            let pages = self.write_pages(objects).await?;
            // These are sure to be reached, and remembering them would take memory for each object.
            for page in &pages {
                for name in self.contents.insert(page.name, Vec::new()).unwrap_or_default() {
                    self.written.remove(&name);
                }
            }
            let copying = self.copying();
            copying.copied.clear();
            copying.pages.extend(pages);
        } else if let Some(page) = copying.root.pages.get(copying.begun) {
            copying.waiting = tier.load_page(&origin, page).await?.objects.into();
            copying.begun += 1;
            copying.skip_before(copying.root.start);
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}
