//! Consecutive chunks of an object: what one request downloads, and one entry of the cache holds.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use kasen_wire::Offset;
use kasen_wire::records::batches;

use super::ahead::FIRST_REACH;
use super::index::Place;
use super::memory::{Content, Download, Found, Part};
use crate::format::Chunk;
use crate::{Tier, TierError};

/// Verified.
pub struct Block {
    position: u64,
    bytes: Bytes,
    /// How far beyond it to prefetch for its reader.
    pub reach: u64,
}

impl Content for Block {
    fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn end(&self) -> u64 {
        self.position + self.size()
    }
}

impl Block {
    /// Keeps the chunks before any damage, so that every sound record can be read.
    fn verify(chunks: &[Chunk], path: &str, bytes: Bytes, reach: u64) -> Result<Block, TierError> {
        let (position, mut sound) = (chunks[0].bytes.start, 0);
        for chunk in chunks {
            let end = ((chunk.bytes.end - position) as usize).min(bytes.len());
            match Chunk::verify(std::slice::from_ref(chunk), path, &bytes[sound..end]) {
                Ok(()) => sound = end,
                Err(error) if sound == 0 => return Err(error),
                Err(_) => {
                    return Ok(Block { position, bytes: Bytes::copy_from_slice(&bytes[..sound]), reach });
                }
            }
        }
        Ok(Block { position, bytes, reach })
    }

    pub fn chunk(&self, chunk: &Chunk) -> Bytes {
        self.bytes
            .slice((chunk.bytes.start - self.position) as usize..(chunk.bytes.end - self.position) as usize)
    }

    /// From `chunk` on, those that overlap `offsets` and fit. The first always fits.
    pub fn batches(&self, chunk: &Chunk, offsets: &Range<Offset>, max_bytes: usize) -> Bytes {
        select(&self.bytes.slice((chunk.bytes.start - self.position) as usize..), offsets, max_bytes)
    }
}

pub fn select(bytes: &Bytes, offsets: &Range<Offset>, max_bytes: usize) -> Bytes {
    let mut taken = 0..0;
    for batch in batches(bytes).map_while(Result::ok) {
        if batch.next_offset() <= offsets.start {
            taken.start += batch.size();
        } else if batch.base_offset() >= offsets.end
            || !taken.is_empty() && taken.len() + batch.size() > max_bytes
        {
            break;
        }
        taken.end += batch.size();
    }
    bytes.slice(taken)
}

/// The chunks of one download.
pub struct Plan<'a> {
    path: Arc<str>,
    chunks: &'a [Chunk],
}

impl Plan<'_> {
    pub fn part(&self) -> Part {
        let bytes = self.chunks[0].bytes.start..self.chunks[self.chunks.len() - 1].bytes.end;
        Part { object: self.path.clone(), size: bytes.end - bytes.start, bytes }
    }
}

impl Tier {
    /// The block that holds the chunk at `place`. A new one gets about `size` bytes.
    pub(super) async fn block(
        self: &Arc<Self>,
        place: &Place,
        until: Offset,
        size: u64,
    ) -> Result<Found<Block>, TierError> {
        let plan = self.plan(place, until, size);
        let seen = self.cache.memory.peek::<Block>(&plan.path, place.chunk().bytes.start);
        match seen.and_then(|seen| seen.content) {
            Some(_) => self.cache.hits.inc(),
            None => self.cache.misses.inc(),
        };
        self.cache.memory.get(plan.part(), || self.download(&plan, FIRST_REACH)).await
    }

    /// At least the chunk at `place`, and none that is cached or begins at `until` or later.
    pub(super) fn plan<'a>(&self, place: &'a Place, until: Offset, size: u64) -> Plan<'a> {
        let (path, start) = (place.path(), place.chunk().bytes.start);
        let cached = self.cache.memory.next_entry(&path, start).unwrap_or(u64::MAX);
        let end = cached.min(start + size.min(self.cache.memory.capacity() / 8));
        let chunks = &place.object().chunks[place.chunk_index..];
        let count = chunks.partition_point(|chunk| chunk.bytes.end <= end && chunk.offsets.start < until);
        Plan { path, chunks: &chunks[..count.max(1)] }
    }

    pub(super) fn download(self: &Arc<Self>, plan: &Plan, reach: u64) -> impl Download<Block> + use<> {
        let (tier, chunks, Part { object, bytes, size }) = (self.clone(), plan.chunks.to_vec(), plan.part());
        self.reported(plan.path.clone(), async move {
            tier.fetch_pace.admit(size).await;
            let bytes = tier.get(&object, Some(bytes)).await?;
            tier.pool.run(move || Block::verify(&chunks, &object, bytes, reach)).await
        })
    }
}
