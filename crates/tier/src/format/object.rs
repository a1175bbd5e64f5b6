//! An object of records, which is a plain Kafka segment, and the index that its page keeps of it.

use std::ops::Range;

use bytes::Bytes;
use crc_fast::crc32_iscsi;
use kasen_log::Aborted;
use kasen_wire::records::batches;
use kasen_wire::{LeaderEpoch, Offset, Timestamp};
use serde::{Deserialize, Serialize};

use super::Name;
use crate::TierError;

/// Only an object of one batch may be larger.
pub const MAX_OBJECT_BYTES: usize = 16 << 20;
/// Only a chunk of one batch may be larger.
const CHUNK_BYTES: u64 = 256 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Object {
    pub name: Name,
    /// From the base of its first batch to the offset after its last.
    pub offsets: Range<Offset>,
    pub size: u64,
    /// Of its records. Batches that compaction has emptied do not count.
    pub max_timestamp: Timestamp,
    /// The times of the first and the newest batch. A batch without one counts from its arrival.
    pub first_time: Timestamp,
    pub newest_time: Timestamp,
    /// They cover the object without a gap.
    pub chunks: Vec<Chunk>,
    /// Where each epoch begins within the object. The first may have begun earlier.
    pub epochs: Vec<(LeaderEpoch, Offset)>,
    pub aborts: Aborts,
}

/// Whole batches: the least that can be read and verified.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    pub bytes: Range<u64>,
    /// From the base of its first batch to the offset after its last.
    pub offsets: Range<Offset>,
    pub max_timestamp: Timestamp,
    pub crc: u32,
}

/// The aborted transactions that overlap an object, wherever their markers are, in the order of those.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Aborts {
    Inline(Vec<Aborted>),
    Apart { name: Name, count: u64 },
}

/// What an object is made from.
pub struct Piece {
    /// At least one.
    pub batches: Bytes,
    /// In the order of their markers. Those that do not overlap the batches are left out of the object.
    pub aborted: Vec<Aborted>,
    /// Stands in for the timestamps that batches lack.
    pub arrived: Timestamp,
}

impl Object {
    /// Verifies each batch. The result has no aborts yet.
    pub fn index(name: Name, bytes: &[u8], arrived: Timestamp) -> Result<Object, String> {
        let (mut chunks, mut epochs) = (Vec::<Chunk>::new(), Vec::<(LeaderEpoch, Offset)>::new());
        let (mut size, mut first_time, mut newest_time) = (0, None, Timestamp::NONE);
        for batch in batches(bytes) {
            let batch = batch.map_err(|error| error.to_string())?;
            let (base, end, time) = (batch.base_offset(), batch.next_offset(), batch.max_timestamp());
            batch.verify_checksum().map_err(|error| format!("at offset {base}: {error}"))?;
            if chunks.last().is_some_and(|chunk| chunk.offsets.end > base) {
                return Err(format!("the batch at offset {base} is out of order"));
            }
            let position = size;
            size += batch.size() as u64;
            let age = if time.0 < 0 { arrived } else { time };
            (first_time, newest_time) = (first_time.or(Some(age)), newest_time.max(age));
            let time = if batch.record_count() > 0 { time } else { Timestamp::NONE };
            if epochs.last().is_none_or(|(epoch, _)| *epoch < batch.leader_epoch()) {
                epochs.push((batch.leader_epoch(), base));
            }
            match chunks.last_mut().filter(|chunk| size - chunk.bytes.start <= CHUNK_BYTES) {
                Some(chunk) => {
                    (chunk.bytes.end, chunk.offsets.end) = (size, end);
                    chunk.max_timestamp = chunk.max_timestamp.max(time);
                }
                None => chunks.push(Chunk {
                    bytes: position..size,
                    offsets: base..end,
                    max_timestamp: time,
                    crc: 0,
                }),
            }
        }
        let offsets = match (chunks.first(), chunks.last()) {
            (Some(first), Some(last)) if size == bytes.len() as u64 => first.offsets.start..last.offsets.end,
            _ => return Err("they do not end with a whole batch".to_owned()),
        };
        for chunk in &mut chunks {
            chunk.crc = crc32_iscsi(&bytes[chunk.bytes.start as usize..chunk.bytes.end as usize]);
        }
        let max_timestamp = chunks.iter().map(|chunk| chunk.max_timestamp).fold(Timestamp::NONE, Ord::max);
        let (first_time, aborts) = (first_time.unwrap_or(newest_time), Aborts::Inline(Vec::new()));
        Ok(Object { name, offsets, size, max_timestamp, first_time, newest_time, chunks, epochs, aborts })
    }

    /// Itself, and its list of aborts if that is apart.
    pub fn names(&self) -> impl Iterator<Item = Name> + use<> {
        let apart = match self.aborts {
            Aborts::Inline(_) => None,
            Aborts::Apart { name, .. } => Some(name),
        };
        [self.name].into_iter().chain(apart)
    }

    pub(super) fn entries(&self) -> usize {
        let aborts = match &self.aborts {
            Aborts::Inline(aborted) => aborted.len(),
            Aborts::Apart { .. } => 1,
        };
        self.chunks.len() + self.epochs.len() + aborts
    }
}

impl Chunk {
    /// Checks that `bytes` are exactly these consecutive chunks of the object at `path`.
    pub fn verify(chunks: &[Chunk], path: &str, mut bytes: &[u8]) -> Result<(), TierError> {
        for chunk in chunks {
            let own = bytes.split_off(..(chunk.bytes.end - chunk.bytes.start) as usize);
            if own.is_none_or(|own| crc32_iscsi(own) != chunk.crc) {
                let (first, last) = (chunk.offsets.start, chunk.offsets.end + -1);
                let fault = if own.is_some() { "fail their checksum" } else { "are cut off" };
                return Err(TierError::damaged(path, format!("offsets {first} to {last} {fault}")));
            }
        }
        if bytes.is_empty() {
            Ok(())
        } else {
            Err(TierError::damaged(path, "it is longer than it was written"))
        }
    }
}
