//! What the cluster knows of a partition's part in the bucket. It does not grow with that part.

use std::sync::Arc;

use kasen_wire::{LeaderEpoch, Offset};
use serde::{Deserialize, Serialize};

use crate::Configs;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tiered {
    /// The partition's first offset, wherever that is. It only rises, and may pass `end`.
    pub start: Offset,
    /// The bucket holds `start..end`.
    pub end: Offset,
    /// Of the record before `end`, or `NONE`.
    pub last_epoch: LeaderEpoch,
    pub bytes: u64,
    /// Its name within the partition's home.
    pub manifest: Option<Arc<str>>,
    /// The home that a restore still reads from. Nothing is written or deleted there.
    pub origin: Option<Arc<str>>,
    /// Tiering was turned off with deletion, and `start` has passed what only the bucket held.
    pub is_cut: bool,
    /// The metadata was recovered, so the bucket may be further on. Nobody leads until that has been looked into.
    pub is_in_doubt: bool,
    /// Changes with all but `start`, and never repeats.
    pub revision: u64,
}

impl Tiered {
    pub fn empty(start: Offset, revision: u64) -> Tiered {
        let last_epoch = LeaderEpoch::NONE;
        Tiered {
            start,
            end: start,
            last_epoch,
            bytes: 0,
            manifest: None,
            origin: None,
            is_cut: false,
            is_in_doubt: false,
            revision,
        }
    }

    /// Where the next upload begins.
    pub fn next_offset(&self) -> Offset {
        self.start.max(self.end)
    }

    pub fn has_records(&self) -> bool {
        self.start < self.end
    }
}

/// Whether a topic's settings ask for tiering. No broker setting stands in for this one.
pub fn is_tiering_enabled(configs: &Configs) -> bool {
    configs.get("remote.storage.enable").is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
}
