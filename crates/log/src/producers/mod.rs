//! What a partition remembers of idempotent producers, so that a retried batch is stored once.

mod rewind;
mod version1;

use std::collections::BTreeMap;

use kasen_wire::records::BatchHeader;
use kasen_wire::{Offset, ProducerId, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::version1::ProducersV1;
use crate::AppendError;

/// As many requests as Kafka's clients keep in flight.
const REMEMBERED_BATCHES: usize = 5;
/// Of one producer, counting those that are kept in case later ones are truncated.
const MAX_BATCHES: usize = 32;
/// Of one log. Beyond it, the tenth that has been silent longest is forgotten.
const MAX_PRODUCERS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerInfo {
    pub id: ProducerId,
    pub epoch: i16,
    pub last_sequence: i32,
    pub last_timestamp: Timestamp,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct StoredBatch {
    epoch: i16,
    base_sequence: i32,
    last_sequence: i32,
    pub base_offset: Offset,
    pub last_offset: Offset,
    pub timestamp: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Producer {
    /// Oldest first, and never empty: the last five that are committed, and all after them.
    batches: Vec<StoredBatch>,
    /// There were earlier ones.
    is_partial: bool,
    /// By this node's clock, because records may carry any time or none.
    appended_at: Timestamp,
}

impl Producer {
    fn latest(&self) -> &StoredBatch {
        self.batches.last().expect("a producer is known by its batches")
    }

    fn epoch(&self) -> i16 {
        self.latest().epoch
    }

    fn is_oldest_needless(&self, committed: Offset) -> bool {
        self.batches.len() > MAX_BATCHES
            || self.batches.get(REMEMBERED_BATCHES).is_some_and(|fifth| fifth.last_offset < committed)
    }
}

/// The first batch of an unknown producer, which the disk did not take.
#[derive(Clone, Copy, Debug)]
struct Refused {
    epoch: i16,
    sequence: i32,
    at: Timestamp,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Producers {
    known: BTreeMap<ProducerId, Producer>,
    /// Not stored: a restart ends the connections that hold the batches sent after these.
    #[serde(skip)]
    refused: BTreeMap<ProducerId, Refused>,
}

fn is_sequenced(batch: &BatchHeader) -> bool {
    batch.producer_id().0 >= 0 && batch.base_sequence() >= 0
}

impl Producers {
    /// Decides whether `batch` may come next. Returns the original if it is a retry.
    pub fn check(&self, batch: &BatchHeader, log_end: Offset) -> Result<Option<StoredBatch>, AppendError> {
        if !is_sequenced(batch) {
            return Ok(None);
        }
        let (producer, epoch, sequence) =
            (batch.producer_id(), batch.producer_epoch(), batch.base_sequence());
        let expected = match self.known.get(&producer) {
            // Nothing can have expired from a log that was never written, so an earlier batch went astray.
            None if log_end == Offset(0) => 0,
            None => self.first_expected(batch),
            Some(known) if epoch < known.epoch() => {
                return Err(AppendError::StaleEpoch { producer, epoch, current: known.epoch() });
            }
            Some(known) if epoch > known.epoch() => 0,
            Some(known) => {
                let is_same = |stored: &&StoredBatch| {
                    (stored.epoch, stored.base_sequence, stored.last_sequence)
                        == (epoch, sequence, batch.last_sequence())
                };
                if let Some(original) = known.batches.iter().rev().take(REMEMBERED_BATCHES).find(is_same) {
                    return Ok(Some(*original));
                }
                known.latest().last_sequence.checked_add(1).unwrap_or(0)
            }
        };
        if sequence == expected {
            Ok(None)
        } else {
            Err(AppendError::OutOfSequence { producer, sequence, expected })
        }
    }

    /// An unknown producer may start anywhere, but may not overtake a batch that it is going to retry.
    fn first_expected(&self, batch: &BatchHeader) -> i32 {
        let refused =
            self.refused.get(&batch.producer_id()).filter(|refused| refused.epoch == batch.producer_epoch());
        refused.map_or(i32::MAX, |refused| refused.sequence).min(batch.base_sequence())
    }

    /// Notes that `batch` met with an error after which its producer sends it again.
    pub fn note_refusal(&mut self, batch: &BatchHeader, now: Timestamp) {
        if is_sequenced(batch) && !self.known.contains_key(&batch.producer_id()) {
            let refused =
                Refused { epoch: batch.producer_epoch(), sequence: self.first_expected(batch), at: now };
            self.refused.insert(batch.producer_id(), refused);
            if self.refused.len() > MAX_PRODUCERS {
                // Ids are handed out in rising order.
                self.refused.pop_first();
            }
        }
    }

    pub fn record(&mut self, batch: &BatchHeader, now: Timestamp, committed: Offset) {
        if !is_sequenced(batch) {
            return;
        }
        let producer = self.known.entry(batch.producer_id()).or_insert_with(|| {
            self.refused.remove(&batch.producer_id());
            Producer { batches: Vec::new(), is_partial: false, appended_at: now }
        });
        producer.appended_at = now;
        producer.batches.push(StoredBatch {
            epoch: batch.producer_epoch(),
            base_sequence: batch.base_sequence(),
            last_sequence: batch.last_sequence(),
            base_offset: batch.base_offset(),
            last_offset: batch.last_offset(),
            timestamp: batch.max_timestamp(),
        });
        while producer.is_oldest_needless(committed) {
            producer.batches.remove(0);
            producer.is_partial = true;
        }
        if self.known.len() > MAX_PRODUCERS {
            self.evict();
        }
    }

    /// Many at a time, so that the search is rare.
    #[cold]
    fn evict(&mut self) {
        let mut latest: Vec<Offset> =
            self.known.values().map(|producer| producer.latest().last_offset).collect();
        let oldest_kept = *latest.select_nth_unstable(MAX_PRODUCERS / 10).1;
        self.known.retain(|_, producer| producer.latest().last_offset >= oldest_kept);
    }

    /// Whether `batch` is its producer's latest, or would be if the uncommitted ones were truncated.
    pub fn is_latest_committed(&self, batch: &BatchHeader, committed: Offset) -> bool {
        let batches = self.known.get(&batch.producer_id()).map_or(&[][..], |known| &known.batches);
        let latest = batches.iter().rfind(|stored| stored.last_offset < committed);
        latest.is_some_and(|latest| latest.last_offset == batch.last_offset())
    }

    /// Forgets the producers that wrote nothing after `deadline`, and says whether there were any.
    pub fn expire(&mut self, deadline: Timestamp) -> bool {
        self.refused.retain(|_, refused| refused.at > deadline);
        let before = self.known.len();
        self.known.retain(|_, producer| producer.appended_at > deadline);
        self.known.len() < before
    }

    pub fn knows(&self, id: ProducerId) -> bool {
        self.known.contains_key(&id)
    }

    pub fn describe(&self) -> Vec<ProducerInfo> {
        let describe = |(&id, producer): (&ProducerId, &Producer)| ProducerInfo {
            id,
            epoch: producer.epoch(),
            last_sequence: producer.latest().last_sequence,
            last_timestamp: producer.latest().timestamp,
        };
        self.known.iter().map(describe).collect()
    }
}
