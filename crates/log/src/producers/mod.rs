//! What a partition remembers of its producers, so that a retried batch is stored once and a fenced one never.

mod history;
mod older;
mod rewind;

use std::collections::BTreeMap;

use kasen_wire::records::{BatchHeader, Marker, Producer};
use kasen_wire::{Offset, ProducerId, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::history::{Decision, Moment};
use self::history::{History, NO_COORDINATOR, StoredBatch};
pub use self::older::{ProducersV1, ProducersV2};
use crate::AppendError;
use crate::transactions::Transactions;

/// Of one log, besides those with an open transaction. Beyond it, the tenth that has been silent longest is
/// forgotten.
const MAX_PRODUCERS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerInfo {
    pub id: ProducerId,
    pub epoch: i16,
    /// -1 if it has sent nothing in this epoch.
    pub last_sequence: i32,
    pub last_timestamp: Timestamp,
    /// Of its last marker, or -1.
    pub coordinator_epoch: i32,
    /// Where its open transaction began.
    pub open_since: Option<Offset>,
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
    known: BTreeMap<ProducerId, History>,
    /// The last that was written for a producer that has been forgotten since.
    forgotten_marker: Option<Moment>,
    /// Not stored: a restart ends the connections that hold the batches sent after these.
    #[serde(skip)]
    refused: BTreeMap<ProducerId, Refused>,
}

fn is_sequenced(batch: &BatchHeader) -> bool {
    batch.producer_id().0 >= 0 && batch.base_sequence() >= 0 && !batch.is_control()
}

impl Producers {
    /// Decides whether `batch` may come next. Returns the original if it is a retry.
    pub fn check(
        &self,
        batch: &BatchHeader,
        starts_at_zero: bool,
    ) -> Result<Option<StoredBatch>, AppendError> {
        if !is_sequenced(batch) {
            return Ok(None);
        }
        let (producer, epoch, sequence) =
            (batch.producer_id(), batch.producer_epoch(), batch.base_sequence());
        let expected = match self.known.get(&producer).map(|known| (known, known.latest().epoch)) {
            None if starts_at_zero => 0,
            None => self.first_expected(batch),
            Some((_, current)) if epoch < current => {
                return Err(AppendError::StaleEpoch { producer, epoch, current });
            }
            Some((_, current)) if epoch > current => 0,
            Some((known, _)) => match known.original_of(batch) {
                None => known.last_sequence().and_then(|last| last.checked_add(1)).unwrap_or(0),
                original => return Ok(original),
            },
        };
        if sequence == expected {
            Ok(None)
        } else {
            Err(AppendError::OutOfSequence { producer, sequence, expected })
        }
    }

    pub fn check_epoch(&self, Producer { id, epoch }: Producer) -> Result<(), AppendError> {
        match self.epoch(id) {
            Some(current) if epoch < current => Err(AppendError::StaleEpoch { producer: id, epoch, current }),
            _ => Ok(()),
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

    pub fn record(&mut self, batch: &BatchHeader, marker: Option<Marker>, now: Timestamp, committed: Offset) {
        if !is_sequenced(batch) && !batch.is_transactional() {
            return;
        }
        let history = self.known.entry(batch.producer_id()).or_insert_with(|| {
            self.refused.remove(&batch.producer_id());
            History::new(Vec::new(), false, now)
        });
        history.appended_at = now;
        if is_sequenced(batch) {
            history.push_sequenced(batch, committed);
        } else {
            history.push_unsequenced(batch, marker, committed);
        }
    }

    /// Forgets many at a time, so that the search is rare.
    pub fn evict_if_crowded(&mut self, transactions: &Transactions) {
        if self.known.len() <= MAX_PRODUCERS + transactions.open().len() {
            return;
        }
        let idle = self.known.iter().filter(|(id, _)| transactions.of(**id).is_none());
        let mut latest: Vec<Offset> = idle.map(|(_, history)| history.latest().last_offset).collect();
        let oldest_kept = *latest.select_nth_unstable(MAX_PRODUCERS / 10).1;
        self.forget(transactions, |history| history.latest().last_offset < oldest_kept);
    }

    /// Forgets the producers that wrote nothing after `deadline`, and says whether there were any.
    pub fn expire(&mut self, deadline: Timestamp, transactions: &Transactions) -> bool {
        self.refused.retain(|_, refused| refused.at > deadline);
        let before = self.known.len();
        self.forget(transactions, |history| history.appended_at <= deadline);
        self.known.len() < before
    }

    /// Leaves each producer as if it had written nothing before `offset`.
    pub fn forget_before(&mut self, offset: Offset) {
        self.known.retain(|_, history| {
            history.batches.retain(|batch| batch.last_offset >= offset);
            history.unsequenced.retain(|batch| batch.last_offset >= offset);
            !(history.batches.is_empty() && history.unsequenced.is_empty())
        });
    }

    /// Spares those with an open transaction.
    fn forget(&mut self, transactions: &Transactions, is_due: impl Fn(&History) -> bool) {
        let gone = self.known.extract_if(.., |id, history| is_due(history) && transactions.of(*id).is_none());
        let last_marker = gone.filter_map(|(_, history)| history.last_marker_written()).max();
        self.forgotten_marker = self.forgotten_marker.max(last_marker);
    }

    /// Whether `batch` is its producer's latest of its kind, or would be if the uncommitted ones were
    /// truncated.
    pub fn is_latest_committed(&self, batch: &BatchHeader, committed: Offset) -> bool {
        let Some(known) = self.known.get(&batch.producer_id()) else { return false };
        let is_committed = |offset: &Offset| *offset < committed;
        let latest = if is_sequenced(batch) {
            known.batches.iter().map(|stored| stored.last_offset).rfind(is_committed)
        } else {
            known.unsequenced.iter().map(|stored| stored.last_offset).rfind(is_committed)
        };
        latest == Some(batch.last_offset())
    }

    pub fn knows(&self, id: ProducerId) -> bool {
        self.known.contains_key(&id)
    }

    pub fn epoch(&self, id: ProducerId) -> Option<i16> {
        self.known.get(&id).map(|history| history.latest().epoch)
    }

    pub fn coordinator_epoch(&self, id: ProducerId) -> i32 {
        self.known.get(&id).map_or(NO_COORDINATOR, History::coordinator_epoch)
    }

    pub fn last_decision(&self, id: ProducerId) -> Option<Decision> {
        self.known.get(&id)?.decision
    }

    pub fn note_decision(&mut self, id: ProducerId, decision: Decision) {
        self.known.entry(id).and_modify(|history| history.decision = Some(decision));
    }

    pub fn void_tickets(&mut self, id: ProducerId, marker: Moment) {
        self.known.entry(id).and_modify(|history| history.tickets_voided = Some(marker));
    }

    /// Whether a marker that voids the producer's tickets may have been written at or after `moment`.
    pub fn has_marker_since(&self, id: ProducerId, moment: Moment) -> bool {
        self.known.get(&id).and_then(|history| history.tickets_voided).max(self.forgotten_marker)
            >= Some(moment)
    }

    pub fn describe(&self, transactions: &Transactions) -> Vec<ProducerInfo> {
        let describe = |(&id, history): (&ProducerId, &History)| ProducerInfo {
            id,
            epoch: history.latest().epoch,
            last_sequence: history.last_sequence().unwrap_or(-1),
            last_timestamp: history.latest().timestamp,
            coordinator_epoch: history.coordinator_epoch(),
            open_since: transactions.of(id).map(|open| open.first_offset),
        };
        self.known.iter().map(describe).collect()
    }
}
