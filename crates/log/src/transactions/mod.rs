//! The transactions of one log, as its batches tell them. Leaders, followers and recovery all come here.

mod aborts;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use kasen_wire::records::{BatchHeader, Marker, Outcome, Producer};
use kasen_wire::{Offset, ProducerId, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::aborts::{Aborted, Aborts, Page, Revised, merge};

/// Of one log. Their producers cannot be forgotten, so its leader lets no further one begin.
pub const MAX_OPEN: usize = 10_000;
/// Beyond it, the oldest that wait for the high watermark are merged into one range.
const MAX_UNCOMMITTED: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenTransaction {
    pub producer: Producer,
    pub first_offset: Offset,
    /// By this node's clock.
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Ended {
    transaction: OpenTransaction,
    marker_offset: Offset,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Transactions {
    open: BTreeMap<ProducerId, OpenTransaction>,
    /// Of `open`, because every fetch asks for the lowest.
    first_offsets: BTreeSet<Offset>,
    /// Those whose markers a truncation may still remove, oldest marker first.
    uncommitted: VecDeque<Ended>,
    /// The last marker that has left `uncommitted`.
    forgotten_marker: Option<Offset>,
    /// The lowest first offset of those that left it early. It holds until `forgotten_marker` is committed.
    forgotten_first: Option<Offset>,
    /// The most offsets that any transaction has spanned.
    longest: i64,
    pub aborts: Aborts,
}

impl Transactions {
    pub fn record(&mut self, batch: &BatchHeader, marker: Option<Marker>, now: Timestamp) {
        if let Some(marker) = marker {
            self.end(marker, batch.base_offset());
        } else if batch.is_transactional() && !batch.is_control() && batch.record_count() > 0 {
            // Not a batch that compaction has emptied, since its marker may be gone.
            let first_offset = batch.base_offset();
            self.begin(OpenTransaction { producer: batch.producer(), first_offset, since: now });
        }
    }

    pub fn begin(&mut self, transaction: OpenTransaction) {
        self.open.entry(transaction.producer.id).or_insert_with(|| {
            self.first_offsets.insert(transaction.first_offset);
            transaction
        });
    }

    fn end(&mut self, marker: Marker, marker_offset: Offset) {
        let Some(transaction) = self.open.remove(&marker.producer.id) else { return };
        let first_offset = transaction.first_offset;
        self.first_offsets.remove(&first_offset);
        self.longest = self.longest.max(marker_offset - first_offset);
        if marker.outcome == Outcome::Abort {
            self.aborts.push(Aborted { producer: marker.producer.id, first_offset, marker_offset });
        }
        self.uncommitted.push_back(Ended { transaction, marker_offset });
        if self.uncommitted.len() > MAX_UNCOMMITTED
            && let Some(oldest) = self.uncommitted.pop_front()
        {
            self.forgotten_marker = Some(oldest.marker_offset);
            self.forgotten_first =
                self.forgotten_first.into_iter().chain([oldest.transaction.first_offset]).min();
        }
    }

    pub fn note_committed(&mut self, committed: Offset) {
        if self.forgotten_marker < Some(committed) {
            self.forgotten_first = None;
        }
        while let Some(ended) = self.uncommitted.pop_front_if(|ended| ended.marker_offset < committed) {
            self.forgotten_marker = Some(ended.marker_offset);
        }
    }

    /// A transaction holds it back until its marker is below `high_watermark`.
    pub fn last_stable(&self, high_watermark: Offset) -> Offset {
        let ended = self.uncommitted.iter().rev().take_while(|ended| ended.marker_offset >= high_watermark);
        let forgotten = self.forgotten_first.filter(|_| self.forgotten_marker >= Some(high_watermark));
        let open = self.first_offsets.first().copied();
        ended
            .map(|ended| ended.transaction.first_offset)
            .chain(forgotten)
            .chain(open)
            .fold(high_watermark, Ord::min)
    }

    /// Whether no transaction has ever ended here.
    pub fn is_unused(&self) -> bool {
        self.longest == 0
    }

    pub fn of(&self, producer: ProducerId) -> Option<&OpenTransaction> {
        self.open.get(&producer)
    }

    pub fn open(&self) -> impl ExactSizeIterator<Item = &OpenTransaction> {
        self.open.values()
    }

    /// Drops the aborts whose markers lie below `offset`. None of their records may be left.
    pub fn forget_aborts_before(&mut self, offset: Offset) {
        self.aborts.forget_before(offset);
    }

    /// Where rereading must start to find all that is open at `end`, if `forget_from` cannot tell.
    pub fn must_reread_from(&self, end: Offset) -> Option<Offset> {
        (self.forgotten_marker >= Some(end)).then(|| end + -self.longest)
    }

    /// Takes back the batches from `end` on, which opens the transactions whose markers are among them.
    pub fn forget_from(&mut self, end: Offset, reread: &Transactions) {
        self.open.retain(|_, transaction| transaction.first_offset < end);
        self.first_offsets.retain(|first_offset| *first_offset < end);
        let kept = self.uncommitted.partition_point(|ended| ended.marker_offset < end);
        let unended = self.uncommitted.split_off(kept).into_iter().map(|ended| ended.transaction);
        for transaction in unended.chain(reread.open().copied()).filter(|open| open.first_offset < end) {
            self.begin(transaction);
        }
        self.forgotten_marker = self.forgotten_marker.min(Some(end + -1));
        self.aborts.forget_from(end);
    }
}
