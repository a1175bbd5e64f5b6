//! What readers take for granted of a manifest. A checksum does not vouch for it, since a restore reads a bucket that
//! anybody may have written.

use std::ops::Range;

use kasen_wire::Offset;

use super::{Aborts, Object, Page, PageRef, Root};

/// Far above any size or count that is written, and far below those whose sums overflow.
const MAX_AMOUNT: u64 = 1 << 40;

/// None is empty, and none overlaps another.
fn ascend<'a>(mut ranges: impl Iterator<Item = &'a Range<Offset>>) -> bool {
    ranges
        .try_fold(Offset(0), |end, next| (end <= next.start && !next.is_empty()).then_some(next.end))
        .is_some()
}

impl Root {
    pub fn is_sound(&self) -> bool {
        let is_modest = |page: &PageRef| page.size.max(page.bytes).max(page.first.size) <= MAX_AMOUNT;
        self.start.min(self.end) >= Offset(0)
            && self.pages.iter().all(is_modest)
            && ascend(self.pages.iter().map(|page| &page.offsets))
    }
}

impl Page {
    pub fn is_sound(&self) -> bool {
        self.objects.iter().all(Object::is_sound) && ascend(self.objects.iter().map(|object| &object.offsets))
    }
}

impl Object {
    fn is_sound(&self) -> bool {
        let (Some(first), Some(last)) = (self.chunks.first(), self.chunks.last()) else { return false };
        let mut bytes = self.chunks.iter().map(|chunk| &chunk.bytes);
        let covered =
            bytes.try_fold(0, |end, next| (end == next.start && !next.is_empty()).then_some(next.end));
        covered == Some(self.size)
            && self.size <= MAX_AMOUNT
            && self.offsets == (first.offsets.start..last.offsets.end)
            && ascend(self.chunks.iter().map(|chunk| &chunk.offsets))
            && !matches!(self.aborts, Aborts::Apart { count, .. } if count > MAX_AMOUNT)
    }
}
