//! Decides which records survive a round.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use kasen_wire::records::{Batch, BatchBuilder, BatchError, BatchOptions, Marker, Record};
use kasen_wire::{Offset, Timestamp};

use super::keys::Keys;
use super::plan::Limits;
use super::progress::Waiting;
use super::transactions::{Aborts, Remains, Unended};
use super::walk::Fault;
use crate::{Log, LogConfig};

/// Few enough to stay in the nearest cache between being warmed and being noted.
const KEYS_AT_ONCE: usize = 32;

pub enum Kept {
    All,
    /// A batch that takes its place, with the same offsets and sequences.
    Changed(Vec<u8>),
    Nothing,
}

/// The header that stands for a batch whose records are gone.
pub fn emptied(batch: &Batch) -> Vec<u8> {
    BatchBuilder::new(BatchOptions::like(batch)).finish()
}

pub struct Sieve {
    config: Arc<LogConfig>,
    pub limits: Limits,
    keys: Keys,
    pub aborts: Aborts,
    pub next_record: u32,
    pub unended: Unended,
    /// Where learning has come to. Later records pass untouched.
    pub learnt_before: Offset,
    pub met_tombstone: bool,
    pub waiting: Waiting,
    pub purged_before: Offset,
    inflated: Vec<u8>,
    verdicts: Vec<bool>,
}

impl Sieve {
    pub fn new(limits: Limits, config: Arc<LogConfig>, keys: Keys) -> Sieve {
        Sieve {
            config,
            limits,
            keys,
            aborts: Aborts::default(),
            next_record: 0,
            unended: Unended::default(),
            learnt_before: limits.first_dirty,
            met_tombstone: false,
            waiting: Waiting::default(),
            purged_before: Offset(0),
            inflated: Vec::new(),
            verdicts: Vec::new(),
        }
    }

    /// Both passes number the records of every batch that is not wholly clean, whatever it holds.
    fn number(&mut self, batch: &Batch) -> Option<Range<u32>> {
        let first = self.next_record;
        if batch.last_offset() >= self.limits.first_dirty {
            self.next_record = first.checked_add(batch.record_count().unsigned_abs())?;
        }
        Some(first..self.next_record)
    }

    /// Notes the keys of the next batch, until memory or numbers run out.
    pub fn learn(&mut self, log: &Log, batch: &Batch) -> Result<ControlFlow<()>, Fault> {
        let first_dirty = self.limits.first_dirty;
        if batch.last_offset() < first_dirty {
            return Ok(ControlFlow::Continue(()));
        }
        let Some(numbers) = self.number(batch) else { return Ok(ControlFlow::Break(())) };
        if !batch.is_control() && !self.aborts.include(log, batch)? {
            let mut records = batch.records(&mut self.inflated)?;
            let mut next = Vec::with_capacity(numbers.len().min(KEYS_AT_ONCE));
            for first in numbers.clone().step_by(KEYS_AT_ONCE) {
                for (number, record) in (first..numbers.end).take(KEYS_AT_ONCE).zip(&mut records) {
                    let Record { offset, key, value, .. } = record?;
                    let key = key.filter(|_| offset >= first_dirty);
                    next.extend(key.map(|key| (self.keys.hashed(key), number, offset, value.is_none())));
                }
                self.keys.warm(next.iter().map(|(key, ..)| *key));
                for (key, number, offset, is_tombstone) in next.drain(..) {
                    if !self.keys.note(key, number) {
                        self.learnt_before = offset;
                        return Ok(ControlFlow::Break(()));
                    }
                    self.met_tombstone |= is_tombstone;
                }
            }
        }
        self.learnt_before = batch.next_offset();
        Ok(ControlFlow::Continue(()))
    }

    /// `is_last` says that the batch holds the end of its segment.
    pub fn sift(&mut self, log: &Log, batch: &Batch, is_last: bool) -> Result<Kept, Fault> {
        if batch.base_offset() >= self.learnt_before {
            return Ok(Kept::All);
        }
        let numbers = self.number(batch).expect("learning stops where the numbers run out");
        let kept = if batch.record_count() == 0 {
            Kept::Nothing
        } else if batch.is_control() {
            self.sift_marker(batch, log.volume.now())?
        } else {
            let is_dirty = batch.last_offset() >= self.limits.first_dirty;
            let is_aborted = is_dirty && self.aborts.include(log, batch)?;
            let kept = if is_aborted { Kept::Nothing } else { self.sift_records(batch, numbers)? };
            self.unended.note(batch, !matches!(kept, Kept::Nothing));
            kept
        };
        // A replica that copies this log learns a producer's sequence and epoch from its latest header.
        let is_producers_latest = || {
            let state = log.state.lock();
            state.producers.is_latest_committed(batch, state.committed)
        };
        Ok(match kept {
            Kept::Nothing if is_last || batch.producer_id().0 >= 0 && is_producers_latest() => {
                match batch.record_count() {
                    0 => Kept::All,
                    _ => Kept::Changed(emptied(batch)),
                }
            }
            kept => kept,
        })
    }

    fn sift_records(&mut self, batch: &Batch, numbers: Range<u32>) -> Result<Kept, BatchError> {
        let Limits { first_dirty, tombstones_expire_before, horizon, .. } = self.limits;
        // The bits alone settle most batches, which then are neither inflated nor parsed.
        if batch.base_offset() >= first_dirty {
            match self.keys.count_replaced(numbers.clone()) {
                0 => return Ok(Kept::All),
                replaced if replaced == numbers.len() => return Ok(Kept::Nothing),
                _ => {}
            }
        }

        let records = batch.records(&mut self.inflated)?;
        self.verdicts.clear();
        if batch.base_offset() >= first_dirty {
            self.verdicts.extend(numbers.map(|number| !self.keys.is_replaced(number)));
        } else {
            for (record, index) in records.clone().zip(0..) {
                let Record { offset, key, value, .. } = record?;
                self.verdicts.push(match key {
                    // It predates the policy, and nothing can replace it.
                    None => true,
                    Some(_) if offset >= first_dirty => !self.keys.is_replaced(numbers.start + index),
                    Some(key) if self.keys.contains(key) => false,
                    Some(_) if value.is_some() || offset >= tombstones_expire_before => true,
                    Some(_) if offset >= horizon => {
                        self.waiting.hold(offset);
                        true
                    }
                    Some(_) => {
                        self.purged_before = self.purged_before.max(offset + 1);
                        false
                    }
                });
            }
            if !self.verdicts.contains(&false) {
                return Ok(Kept::All);
            } else if !self.verdicts.contains(&true) {
                return Ok(Kept::Nothing);
            }
        }

        let options =
            BatchOptions { level: self.config.level_of(batch.compression()), ..BatchOptions::like(batch) };
        let mut builder = BatchBuilder::with_capacity(options, batch.size());
        for (record, stays) in records.zip(&self.verdicts) {
            let record = record?;
            if *stays {
                builder.push_record(&record);
            }
        }
        Ok(Kept::Changed(builder.finish()))
    }

    /// A marker's clock starts when its records are gone, and is kept in its header (KIP-534). So it never goes
    /// in the same round as they do, and a replica that has just copied them is heard from in between.
    fn sift_marker(&mut self, batch: &Batch, now: Timestamp) -> Result<Kept, BatchError> {
        if Marker::parse(batch)?.is_none() {
            return Ok(Kept::All);
        }
        let (horizon, offset) = (self.limits.horizon, batch.base_offset());
        let (due, kept) = match (self.unended.end(batch), batch.delete_horizon()) {
            (Remains::Some, _) => return Ok(Kept::All),
            (Remains::None, Some(due)) if due > now => (due, Kept::All),
            (Remains::None, Some(_)) if offset >= horizon => {
                self.waiting.hold(offset);
                return Ok(Kept::All);
            }
            (Remains::None, Some(_)) => {
                self.purged_before = self.purged_before.max(offset + 1);
                return Ok(Kept::Nothing);
            }
            (Remains::None, None) | (Remains::JustRemoved, _) => {
                let due = now + self.config.delete_retention;
                let options = BatchOptions { delete_horizon: Some(due), ..BatchOptions::like(batch) };
                let mut builder = BatchBuilder::new(options);
                for record in batch.records(&mut self.inflated)? {
                    builder.push_record(&record?);
                }
                (due, Kept::Changed(builder.finish()))
            }
        };
        self.waiting.marker_due = Some(self.waiting.marker_due.map_or(due, |earlier| earlier.min(due)));
        Ok(kept)
    }
}
