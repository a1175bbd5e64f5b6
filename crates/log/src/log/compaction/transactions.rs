//! What a round knows of transactions: which batches were aborted, and which markers still have records.

use std::collections::BTreeMap;
use std::ops::Range;

use kasen_wire::records::BatchHeader;
use kasen_wire::{Offset, ProducerId};

use crate::{Aborted, Log, LogError};

/// Bounds the aborted transactions that are held in memory.
const WINDOW_OFFSETS: i64 = 1 << 16;

/// The part of the log's index that is being passed.
#[derive(Default)]
pub struct Aborts {
    window: Option<Range<Offset>>,
    /// Each transaction's first offset, by its producer and its marker.
    firsts: BTreeMap<(ProducerId, Offset), Offset>,
}

fn firsts_of(aborted: &[Aborted]) -> BTreeMap<(ProducerId, Offset), Offset> {
    aborted.iter().map(|it| ((it.producer, it.marker_offset), it.first_offset)).collect()
}

impl Aborts {
    /// Never asks the log.
    pub fn all(aborted: &[Aborted]) -> Aborts {
        Aborts { window: Some(Offset(0)..Offset(i64::MAX)), firsts: firsts_of(aborted) }
    }

    pub fn include(&mut self, log: &Log, batch: &BatchHeader) -> Result<bool, LogError> {
        if !batch.is_transactional() {
            return Ok(false);
        }
        let (producer, offset) = (batch.producer_id(), batch.last_offset());
        if !self.window.as_ref().is_some_and(|window| window.contains(&offset)) {
            let window = offset..offset + WINDOW_OFFSETS;
            self.firsts = firsts_of(&log.find_aborted(window.clone())?);
            self.window = Some(window);
        }
        let next = self.firsts.range((producer, offset)..=(producer, Offset(i64::MAX))).next();
        Ok(next.is_some_and(|(_, first)| *first <= offset))
    }
}

/// What became of a transaction's records.
#[derive(Clone, Copy)]
pub enum Remains {
    /// They went in earlier rounds.
    None,
    JustRemoved,
    Some,
}

/// The transactions whose records have been sifted, and whose markers are yet to come.
#[derive(Clone, Default)]
pub struct Unended(BTreeMap<ProducerId, Remains>);

impl Unended {
    pub(super) fn note(&mut self, batch: &BatchHeader, keeps_records: bool) {
        if batch.is_transactional() {
            let remains = self.0.entry(batch.producer_id()).or_insert(Remains::JustRemoved);
            if keeps_records {
                *remains = Remains::Some;
            }
        }
    }

    pub(super) fn end(&mut self, marker: &BatchHeader) -> Remains {
        self.0.remove(&marker.producer_id()).unwrap_or(Remains::None)
    }
}
