//! The steps of which every change is made. What they write is garbage unless a draft of the same call keeps it.

use std::collections::BTreeSet;

use bytes::Bytes;
use kasen_env::planted::{self, Bug};
use kasen_log::Aborted;
use kasen_wire::records::BatchHeader;
use kasen_wire::{Offset, Timestamp};

use super::{Archive, Draft};
use crate::TierError;
use crate::format::{self, Aborts, Kind, Name, Object, Page, PageRef, Piece, Root};

/// More get an object of their own, so that a page stays small.
const MAX_INLINE_ABORTS: usize = 64;

impl Archive {
    fn next_name(&mut self, kind: Kind) -> Name {
        let now = u64::try_from(self.tier.env.clock.now_ms()).unwrap_or(0);
        self.sequence = now.max(self.sequence + 1);
        Name { epoch: self.epoch, sequence: self.sequence, nonce: self.tier.env.random.u64(), kind }
    }

    async fn put_as(&mut self, name: Name, bytes: Bytes) -> Result<(), TierError> {
        // First, because a request that fails or is dropped may still take effect.
        self.written.insert(name);
        self.tier.put(&self.home.path(name), bytes).await.inspect_err(|_| self.garbage.note_failed_write())
    }

    pub(super) async fn put(&mut self, kind: Kind, bytes: Bytes) -> Result<Name, TierError> {
        let name = self.next_name(kind);
        self.put_as(name, bytes).await.map(|()| name)
    }

    pub(super) fn unfit(&self, offset: Offset, cause: impl ToString) -> TierError {
        TierError::Unfit { home: self.home.as_str().into(), offset, cause: cause.to_string() }
    }

    /// Verifies, indexes and stores the batches.
    pub(crate) async fn write_object(&mut self, piece: Piece) -> Result<Object, TierError> {
        let Piece { batches, aborted, arrived } = piece;
        let (name, bytes) = (self.next_name(Kind::Records), batches.clone());
        let first = BatchHeader::parse(&batches).map_or(Offset::NONE, |batch| batch.base_offset());
        let indexed = self.tier.pool.run(move || Object::index(name, &bytes, arrived)).await;
        let mut object = indexed.map_err(|cause| self.unfit(first, cause))?;
        self.put_as(name, batches).await?;
        let offsets = object.offsets.clone();
        let overlaps = |it: &Aborted| it.first_offset < offsets.end && it.marker_offset >= offsets.start;
        object.aborts = self.write_aborts(aborted.into_iter().filter(overlaps).collect()).await?;
        Ok(object)
    }

    pub(crate) async fn write_aborts(&mut self, aborted: Vec<Aborted>) -> Result<Aborts, TierError> {
        if aborted.len() <= MAX_INLINE_ABORTS {
            return Ok(Aborts::Inline(aborted));
        }
        let name = self.put(Kind::Aborts, format::encode(&aborted)).await?;
        Ok(Aborts::Apart { name, count: aborted.len() as u64 })
    }

    /// For a page that is about to be replaced: the draft then need not read it again.
    pub(crate) async fn take_page(&mut self, reference: &PageRef) -> Result<Vec<Object>, TierError> {
        let page = self.tier.load_page(&self.home, reference).await?;
        self.contents.insert(reference.name, page.names().collect());
        Ok(page.objects)
    }

    /// Stores as many pages as the objects need, which is none for none.
    pub(crate) async fn write_pages(&mut self, objects: Vec<Object>) -> Result<Vec<PageRef>, TierError> {
        assert!(
            objects.windows(2).all(|pair| pair[0].offsets.end <= pair[1].offsets.start),
            "objects ascend"
        );
        let mut references = Vec::new();
        for page in Page::split(objects) {
            let bytes = format::encode(&page);
            let size = bytes.len() as u64;
            let name = self.put(Kind::Page, bytes).await?;
            self.contents.insert(name, page.names().collect());
            references.extend(page.reference(name, size));
        }
        Ok(references)
    }

    /// Stores `root`, and works out what it leaves behind.
    pub(crate) async fn draft(&mut self, mut root: Root) -> Result<Draft, TierError> {
        assert!(
            root.pages.windows(2).all(|pair| pair[0].offsets.end <= pair[1].offsets.start),
            "pages ascend"
        );
        assert!(root.pages.last().is_none_or(|last| last.offsets.end <= root.end), "pages end with the root");
        let (old, kept) = (self.root(), BTreeSet::from_iter(root.names()));
        let had = BTreeSet::from_iter(old.iter().flat_map(|old| old.names()));
        let mut retired =
            BTreeSet::from_iter(self.written.iter().chain(&had).copied().chain(self.root_name()));
        let mut leaves_strays = false;
        for page in old.as_ref().map_or(&[][..], |old| &old.pages) {
            if kept.contains(&page.name) {
                continue;
            }
            match self.contents.get(&page.name) {
                Some(names) => retired.extend(names),
                None if self.garbage.is_too_much(retired.len()) => leaves_strays = true,
                None => match self.tier.load_page(&self.home, page).await {
                    Ok(page) => retired.extend(page.names()),
                    // Dropping it is the way to get rid of the damage.
                    Err(error) if error.is_loss() => leaves_strays = true,
                    Err(error) => return Err(error),
                },
            }
        }
        retired.retain(|name| !kept.contains(name));
        for page in kept.difference(&had).filter(|name| name.kind == Kind::Page) {
            for name in self.contents.get(page).expect("a draft's new pages were written for it") {
                retired.remove(name);
            }
        }
        if planted::has(Bug::DeleteBeforeCommit) {
            self.delete(&Vec::from_iter(retired.iter().copied())).await?;
        }
        root.written_at = Timestamp(self.tier.env.clock.now_ms());
        let name = self.put(Kind::Root, format::encode(&root)).await?;
        Ok(Draft {
            name,
            summary: root.summary(name),
            root,
            parent: self.root_name(),
            retired,
            leaves_strays,
        })
    }
}
