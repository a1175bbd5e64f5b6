//! Reading a partition's records from the bucket, through the node's one cache.

mod ahead;
mod block;
mod cache;
mod entries;
mod holder;
mod index;
mod loans;
mod memory;
mod prefix;
mod times;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use kasen_env::planted::{self, Bug};
use kasen_log::Aborted;
use kasen_wire::Offset;
use kasen_wire::records::batches;

pub(crate) use self::cache::Cache;
pub use self::holder::Holder;
use self::index::Place;
pub(crate) use self::index::overlap;
use self::memory::Content;
use crate::{Pointer, Tier, TierError};

/// A reader waits for no more than this, or one chunk. What follows is prefetched.
const MAX_AWAITED_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Fetched {
    /// Empty only if compaction has left none of the offsets.
    pub batches: Bytes,
    /// Those that overlap the batches, if they were asked for.
    pub aborted: Vec<Aborted>,
}

impl Tier {
    /// The first batches that overlap `offsets`: at least one, and no more than fit in `max_bytes`.
    /// Downloads go on when the future is dropped, so that the next call finds them.
    pub async fn read(
        self: &Arc<Self>,
        pointer: &Pointer,
        mut offsets: Range<Offset>,
        max_bytes: usize,
        with_aborted: bool,
    ) -> Result<Fetched, TierError> {
        let _timer = self.cache.time_read();
        let root = self.root(pointer).await?;
        if offsets.start < root.start {
            return Err(self.lack(pointer, offsets.start..root.start));
        }
        // librdkafka takes a run of responses without records for a batch that is too large, and gives up.
        let mut emptied = Vec::new();
        while let Some(place) = self.seek(&pointer.home, &root, &offsets).await? {
            let room = max_bytes.saturating_sub(emptied.len());
            let taken = self.read_at(&place, &offsets, room).await?;
            let Some(Ok(last)) = batches(&taken).last() else { break };
            if !emptied.is_empty() && taken.len() > room {
                break;
            }
            let covered = offsets.start..last.next_offset();
            if batches(&taken).flatten().all(|batch| batch.record_count() == 0) {
                emptied.extend_from_slice(&taken);
                offsets.start = covered.end;
                continue;
            }
            let aborted = match with_aborted && !planted::has(Bug::HideRemoteAborted) {
                true => self.aborted(&place, &covered).await?,
                false => Vec::new(),
            };
            let batches = if emptied.is_empty() { taken } else { [&emptied, &taken[..]].concat().into() };
            return Ok(Fetched { batches, aborted });
        }
        if emptied.is_empty() && offsets.end > root.end {
            return Err(self.lack(pointer, root.end..offsets.end));
        }
        Ok(Fetched { batches: emptied.into(), aborted: Vec::new() })
    }

    async fn read_at(
        self: &Arc<Self>,
        place: &Place,
        offsets: &Range<Offset>,
        max_bytes: usize,
    ) -> Result<Bytes, TierError> {
        let found = self.block(place, offsets.end, (max_bytes as u64).min(MAX_AWAITED_BYTES)).await?;
        self.read_ahead(place.clone(), &found, offsets.end);
        let taken = found.content.batches(place.chunk(), offsets, max_bytes);
        Ok(self.cache.loans.lend(taken, found.content.size(), self.cache.memory.capacity() / 4))
    }
}
