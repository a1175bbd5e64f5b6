//! Choosing a record's partition.

use std::fmt::Debug;

use crate::Record;

/// Places the records that name no partition themselves.
pub trait Partitioner: Debug + Send + Sync {
    /// A partition below `partition_count`, or `None` if any will do: the producer then fills a batch for
    /// one partition before it moves on to another.
    ///
    /// It runs under the producer's lock, so it must be quick and must not call the producer.
    fn partition(&self, record: &Record<'_>, partition_count: i32) -> Option<i32>;
}

/// The default, which puts every key where Java's producer puts it. Null keys go anywhere.
#[derive(Clone, Copy, Debug, Default)]
pub struct Murmur2;

impl Partitioner for Murmur2 {
    fn partition(&self, record: &Record<'_>, partition_count: i32) -> Option<i32> {
        (murmur2(record.key?) as i32 & i32::MAX).checked_rem(partition_count)
    }
}

/// 32-bit MurmurHash2, with Kafka's seed.
fn murmur2(key: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    const FACTOR: u32 = 0x5bd1_e995;
    let (words, tail) = key.as_chunks::<4>();
    let mut hash = words.iter().fold(SEED ^ key.len() as u32, |hash, word| {
        let word = u32::from_le_bytes(*word).wrapping_mul(FACTOR);
        hash.wrapping_mul(FACTOR) ^ (word ^ word >> 24).wrapping_mul(FACTOR)
    });
    if !tail.is_empty() {
        let word = tail.iter().rev().fold(0, |word, byte| word << 8 | u32::from(*byte));
        hash = (hash ^ word).wrapping_mul(FACTOR);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(FACTOR);
    hash ^ hash >> 15
}
