//! Decides which records survive a round.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use kasen_wire::Offset;
use kasen_wire::records::{Batch, BatchBuilder, BatchError, BatchOptions, Record};

use super::progress::Round;
use crate::LogConfig;

/// What the map spends on a key besides its bytes.
const BYTES_PER_KEY: u64 = 64;

pub enum Kept {
    All,
    /// A new batch with the same header and fewer records, perhaps none.
    Part(Vec<u8>),
    Nothing,
}

pub struct Sieve {
    config: Arc<LogConfig>,
    /// Whole keys rather than hashes, so that no collision can ever cost a record.
    last_offsets: BTreeMap<Box<[u8]>, Offset>,
    spare_bytes: u64,
    first_dirty: Offset,
    end: Offset,
    tombstones_expire_before: Offset,
    kept_new_tombstone: bool,
    removed: u64,
    scratch: Vec<u8>,
}

impl Sieve {
    pub fn new(round: &Round, config: Arc<LogConfig>, max_bytes: u64) -> Sieve {
        Sieve {
            config,
            last_offsets: BTreeMap::new(),
            spare_bytes: max_bytes,
            first_dirty: round.first_dirty,
            end: round.first_dirty,
            tombstones_expire_before: round.tombstones_expire_before,
            kept_new_tombstone: false,
            removed: 0,
            scratch: Vec::new(),
        }
    }

    /// The offset up to which it has learned the keys. Later records pass untouched.
    pub fn end(&self) -> Offset {
        self.end
    }

    pub fn kept_new_tombstone(&self) -> bool {
        self.kept_new_tombstone
    }

    pub fn removed(&self) -> u64 {
        self.removed
    }

    /// Notes the keys of the next batch, until memory runs out. It always takes at least one record.
    pub fn learn(&mut self, batch: &Batch) -> Result<ControlFlow<()>, BatchError> {
        if batch.last_offset() < self.first_dirty {
            return Ok(ControlFlow::Continue(()));
        }
        for record in batch.records(&mut self.scratch)? {
            let Record { offset, key, .. } = record?;
            let Some(key) = key.filter(|_| offset >= self.first_dirty && !batch.is_control()) else {
                continue;
            };
            if let Some(last) = self.last_offsets.get_mut(key) {
                *last = offset;
                continue;
            }
            let cost = key.len() as u64 + BYTES_PER_KEY;
            if cost > self.spare_bytes && !self.last_offsets.is_empty() {
                self.end = offset;
                return Ok(ControlFlow::Break(()));
            }
            self.spare_bytes = self.spare_bytes.saturating_sub(cost);
            self.last_offsets.insert(key.into(), offset);
        }
        self.end = batch.next_offset();
        Ok(ControlFlow::Continue(()))
    }

    /// `is_needed` says whether the batch's header must stay even if none of its records does.
    pub fn sift(&mut self, batch: &Batch, is_needed: impl FnOnce() -> bool) -> Result<Kept, BatchError> {
        if batch.is_control() || batch.base_offset() >= self.end {
            return Ok(Kept::All);
        }
        let level = self.config.level_of(batch.compression());
        let mut builder = BatchBuilder::new(BatchOptions { level, ..BatchOptions::like(batch) });
        for record in batch.records(&mut self.scratch)? {
            let record = record?;
            // A record without a key predates the policy, and nothing can replace it.
            if let Some(key) = record.key.filter(|_| record.offset < self.end) {
                let is_replaced = self.last_offsets.get(key).is_some_and(|last| *last > record.offset);
                let is_tombstone = record.value.is_none();
                if is_replaced || is_tombstone && record.offset < self.tombstones_expire_before {
                    self.removed += 1;
                    continue;
                }
                self.kept_new_tombstone |= is_tombstone && record.offset >= self.first_dirty;
            }
            builder.push_record(&record);
        }
        Ok(if builder.is_empty() && !is_needed() {
            Kept::Nothing
        } else if builder.record_count() == batch.record_count() {
            Kept::All
        } else {
            Kept::Part(builder.finish())
        })
    }
}
