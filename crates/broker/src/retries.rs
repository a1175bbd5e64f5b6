//! Keeps an idempotent producer's batches in order across a refusal that passes.
//!
//! A log lets an unknown producer start at any sequence. So if its first batch is refused before it
//! reaches the log, and the partition becomes writable just then, the batch behind it would overtake it.

use std::collections::BTreeMap;
use std::time::Duration;

use kasen_replication::Replica;
use kasen_wire::records::BatchHeader;
use kasen_wire::{ApiError, ErrorCode, ProducerId};
use tokio::time::Instant;

use crate::fetch::TopicRef;

/// By then the batches that were sent behind a refused one have arrived.
const REMEMBERED_FOR: Duration = Duration::from_secs(120);
const MAX_REMEMBERED: usize = 10_000;
const MAX_TOPIC_NAME_BYTES: usize = 249;

/// The batches of one connection that their producers are going to send again.
#[derive(Default)]
pub struct Retries {
    refused: BTreeMap<(ProducerId, TopicRef, i32), Refused>,
    last_refusal: Option<Instant>,
}

struct Refused {
    epoch: i16,
    sequence: i32,
    at: Instant,
}

fn sequenced(batch: &[u8]) -> Option<BatchHeader> {
    BatchHeader::parse(batch).ok().filter(|header| header.producer_id().0 >= 0 && header.base_sequence() >= 0)
}

impl Retries {
    pub fn is_empty(&self) -> bool {
        self.refused.is_empty()
    }

    /// Like `is_empty`, but first forgets the batches that went to other leaders instead.
    pub fn are_over(&mut self) -> bool {
        if self.last_refusal.take_if(|at| at.elapsed() >= REMEMBERED_FOR).is_some() {
            self.refused.clear();
        }
        self.is_empty()
    }

    /// Then the connection must close, which makes its producers send everything again in order.
    pub fn is_full(&mut self) -> bool {
        if self.refused.len() >= MAX_REMEMBERED {
            self.refused.retain(|_, refused| refused.at.elapsed() < REMEMBERED_FOR);
        }
        self.refused.len() >= MAX_REMEMBERED
    }

    pub fn expect(&mut self, topic: TopicRef, partition: i32, batch: &[u8]) {
        let can_exist = !matches!(&topic, TopicRef::Name(name) if name.len() > MAX_TOPIC_NAME_BYTES);
        let Some(header) = sequenced(batch).filter(|_| can_exist) else { return };
        let key = (header.producer_id(), topic, partition);
        let earlier = self.refused.get(&key).filter(|refused| refused.is_overtaken_by(&header));
        if earlier.is_none() {
            let (epoch, sequence) = (header.producer_epoch(), header.base_sequence());
            let at = *self.last_refusal.insert(Instant::now());
            self.refused.insert(key, Refused { epoch, sequence, at });
        }
    }

    pub fn admit(
        &mut self,
        topic: TopicRef,
        partition: i32,
        batch: &[u8],
        replica: &Replica,
    ) -> Result<(), ApiError> {
        let Some(header) = sequenced(batch) else { return Ok(()) };
        let key = (header.producer_id(), topic, partition);
        let Some(refused) = self.refused.get(&key) else { return Ok(()) };
        if refused.is_overtaken_by(&header) && !replica.log().knows_producer(key.0) {
            let message = format!("the producer's batch with sequence {} must come first", refused.sequence);
            // Not OUT_OF_ORDER_SEQUENCE_NUMBER, since this node may not lead the partition at all.
            return Err(ApiError::new(ErrorCode::NOT_LEADER_OR_FOLLOWER, message));
        }
        self.refused.remove(&key);
        Ok(())
    }
}

impl Refused {
    fn is_overtaken_by(&self, batch: &BatchHeader) -> bool {
        batch.producer_epoch() == self.epoch
            && batch.base_sequence() > self.sequence
            && self.at.elapsed() < REMEMBERED_FOR
    }
}
