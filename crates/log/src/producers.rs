//! What a partition remembers of idempotent producers, so that a retried batch is stored once.

use std::collections::BTreeMap;

use kasen_wire::records::BatchHeader;
use kasen_wire::{Offset, ProducerId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::AppendError;

/// As many requests as Kafka's clients keep in flight.
const REMEMBERED_BATCHES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerInfo {
    pub id: ProducerId,
    pub epoch: i16,
    pub last_sequence: i32,
    pub last_timestamp: Timestamp,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct StoredBatch {
    base_sequence: i32,
    last_sequence: i32,
    pub base_offset: Offset,
    pub last_offset: Offset,
    pub timestamp: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Producer {
    epoch: i16,
    /// Oldest first, and never empty.
    batches: Vec<StoredBatch>,
}

impl Producer {
    fn latest(&self) -> &StoredBatch {
        self.batches.last().expect("a producer is known by its batches")
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Producers(BTreeMap<ProducerId, Producer>);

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
        let expected = match self.0.get(&producer) {
            // Nothing can have expired from a log that was never written, so an earlier batch went astray.
            None if log_end == Offset(0) => 0,
            None => sequence,
            Some(known) if epoch < known.epoch => {
                return Err(AppendError::StaleEpoch { producer, epoch, current: known.epoch });
            }
            Some(known) if epoch > known.epoch => 0,
            Some(known) => {
                let is_same = |stored: &&StoredBatch| {
                    stored.base_sequence == sequence && stored.last_sequence == batch.last_sequence()
                };
                if let Some(original) = known.batches.iter().find(is_same) {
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

    pub fn record(&mut self, batch: &BatchHeader) {
        if !is_sequenced(batch) {
            return;
        }
        let epoch = batch.producer_epoch();
        let producer = self.0.entry(batch.producer_id()).or_insert(Producer { epoch, batches: Vec::new() });
        if producer.epoch != epoch {
            producer.epoch = epoch;
            producer.batches.clear();
        } else if producer.batches.len() == REMEMBERED_BATCHES {
            producer.batches.remove(0);
        }
        producer.batches.push(StoredBatch {
            base_sequence: batch.base_sequence(),
            last_sequence: batch.last_sequence(),
            base_offset: batch.base_offset(),
            last_offset: batch.last_offset(),
            timestamp: batch.max_timestamp(),
        });
    }

    pub fn is_latest(&self, batch: &BatchHeader) -> bool {
        self.0
            .get(&batch.producer_id())
            .is_some_and(|known| known.latest().last_offset == batch.last_offset())
    }

    /// Forgets the producers that wrote nothing after `deadline`, and says whether there were any.
    pub fn expire(&mut self, deadline: Timestamp) -> bool {
        let before = self.0.len();
        self.0.retain(|_, producer| producer.latest().timestamp > deadline);
        self.0.len() < before
    }

    pub fn forget_from(&mut self, offset: Offset) {
        self.0.retain(|_, producer| {
            producer.batches.retain(|batch| batch.last_offset < offset);
            !producer.batches.is_empty()
        });
    }

    pub fn describe(&self) -> Vec<ProducerInfo> {
        let describe = |(&id, producer): (&ProducerId, &Producer)| ProducerInfo {
            id,
            epoch: producer.epoch,
            last_sequence: producer.latest().last_sequence,
            last_timestamp: producer.latest().timestamp,
        };
        self.0.iter().map(describe).collect()
    }
}
