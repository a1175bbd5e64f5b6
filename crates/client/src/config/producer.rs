//! A producer's settings.

use std::sync::Arc;
use std::time::Duration;

use kasen_wire::records::Compression;

use super::{require, require_countable, require_name};
use crate::{Murmur2, Partitioner, Result};

/// Brokers remember this many of a producer's batches, and cannot recognise a retry of an older one.
const MAX_IDEMPOTENT_IN_FLIGHT: usize = 5;

/// What a broker waits for before it confirms a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Acks {
    /// Nothing is confirmed: a record counts as delivered once it is written to the socket.
    None,
    /// The leader has the batch.
    Leader,
    /// Every in-sync replica has the batch.
    All,
}

/// Settings for a [`Producer`](crate::Producer) or a [`TransactionalProducer`](crate::TransactionalProducer).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProducerConfig {
    /// `acks`.
    pub acks: Acks,
    /// `enable.idempotence`: retries neither repeat nor reorder records. Needs [`Acks::All`].
    pub idempotent: bool,
    /// `compression.type`.
    pub compression: Compression,
    /// `linger.ms`: how long a batch that is not full waits for more records.
    pub linger: Duration,
    /// `batch.size`: the size of a full batch, before compression.
    pub batch_bytes: usize,
    /// `buffer.memory`: how many bytes may await confirmation before `send` waits. Batches grow by doubling,
    /// so they can take up to twice that in memory.
    pub buffer_bytes: usize,
    /// `max.request.size`: the limit on the batches in one request, and so on one record.
    pub max_request_bytes: usize,
    /// `max.in.flight.requests.per.connection`: at most 5 with idempotence.
    pub max_in_flight: usize,
    /// `max.block.ms`: how long `send` waits for metadata and buffer space.
    pub max_block: Duration,
    /// `delivery.timeout.ms`: how long a batch is retried.
    pub delivery_timeout: Duration,
    /// `retries`: how often a batch is retried within that time.
    pub retries: u32,
    /// Places the records that name no partition.
    pub partitioner: Arc<dyn Partitioner>,
    /// `transactional.id`: names a [`TransactionalProducer`](crate::TransactionalProducer) across restarts.
    pub transactional_id: Option<String>,
    /// `transaction.timeout.ms`: how long a transaction may stay open before its coordinator aborts it.
    pub transaction_timeout: Duration,
    /// 2 follows the protocol of KIP-890 where the cluster has finalized it, and 1 always the older one.
    pub max_transaction_version: i16,
}

impl Default for ProducerConfig {
    fn default() -> ProducerConfig {
        ProducerConfig {
            acks: Acks::All,
            idempotent: true,
            compression: Compression::None,
            linger: Duration::from_millis(5),
            batch_bytes: 16 << 10,
            buffer_bytes: 32 << 20,
            max_request_bytes: 1 << 20,
            max_in_flight: MAX_IDEMPOTENT_IN_FLIGHT,
            max_block: Duration::from_secs(60),
            delivery_timeout: Duration::from_secs(120),
            retries: u32::MAX,
            partitioner: Arc::new(Murmur2),
            transactional_id: None,
            transaction_timeout: Duration::from_secs(60),
            max_transaction_version: 2,
        }
    }
}

impl ProducerConfig {
    pub(super) fn allows_idempotence(&self) -> bool {
        self.acks == Acks::All && self.max_in_flight <= MAX_IDEMPOTENT_IN_FLIGHT && self.retries > 0
    }

    pub(crate) fn validate(&self) -> Result<()> {
        require(
            !self.idempotent || self.allows_idempotence(),
            "idempotence needs acks=all, retries, and at most 5 requests in flight; change those, or set \
             enable.idempotence=false",
        )?;
        require(self.max_in_flight > 0, "max.in.flight.requests.per.connection must be at least 1")?;
        require(self.delivery_timeout > self.linger, "delivery.timeout.ms must be longer than linger.ms")?;
        if let Some(id) = &self.transactional_id {
            require_name("transactional.id", id)?;
            require(
                self.idempotent,
                "transactions need idempotence; leave enable.idempotence and acks at their defaults",
            )?;
            require(self.transaction_timeout.as_millis() > 0, "transaction.timeout.ms must be at least 1")?;
            require(
                (1..=2).contains(&self.max_transaction_version),
                "max_transaction_version must be 1 or 2",
            )?;
        }
        require_countable(&[self.max_block, self.delivery_timeout, self.transaction_timeout])
    }
}
