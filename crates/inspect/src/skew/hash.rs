//! Where the common clients put a key by default.

use std::fmt;
use std::str::FromStr;

use crc_fast::CrcAlgorithm;
use kasen_client::{Murmur2, Partitioner, Record};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Hash {
    /// Java's, and Kasen's.
    Murmur2,
    /// librdkafka's `consistent_random`.
    Crc32,
    /// sarama's `NewHashPartitioner`.
    Fnv1a,
}

impl Hash {
    pub const ALL: [Hash; 3] = [Hash::Murmur2, Hash::Crc32, Hash::Fnv1a];

    /// `None` if the record may go anywhere. There is at least one partition.
    pub fn place(self, key: Option<&[u8]>, partitions: usize) -> Option<usize> {
        let key = key?;
        match self {
            Hash::Murmur2 => {
                Murmur2.partition(&Record::new("").key(key), partitions as i32).map(|it| it as usize)
            }
            Hash::Crc32 if key.is_empty() => None,
            Hash::Crc32 => Some(crc_fast::checksum(CrcAlgorithm::Crc32IsoHdlc, key) as usize % partitions),
            // sarama takes the hash as signed, and drops the sign of the remainder.
            Hash::Fnv1a => Some(fnv1a(key).cast_signed().unsigned_abs() as usize % partitions),
        }
    }
}

fn fnv1a(key: &[u8]) -> u32 {
    key.iter().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193))
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Hash::Murmur2 => "murmur2",
            Hash::Crc32 => "crc32",
            Hash::Fnv1a => "fnv1a",
        })
    }
}

impl FromStr for Hash {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Hash, Self::Err> {
        let found = Hash::ALL.into_iter().find(|it| it.to_string() == name);
        found.ok_or("name murmur2 (Java), crc32 (librdkafka) or fnv1a (sarama)")
    }
}
