//! A task's way into the cluster: its output, its changelog and its offsets.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kasen_client::{
    Client, Delivery, Offset, Producer, ProducerConfig, Progress, Record, Timestamp, TopicPartition,
    Transaction, TransactionalProducer,
};

use super::register::RECORD_OVERHEAD;
use super::wall_clock;
use crate::engine::{CHANGELOG, Job, Outgoing};
use crate::{Config, Guarantee, Result};

/// The state and the offsets go into a transaction under either guarantee, so that they always agree.
pub(super) struct Writer {
    job: Arc<Job>,
    changelog: Option<Arc<str>>,
    producer: TransactionalProducer,
    open: Option<Transaction>,
    /// For output that is not to wait for a commit.
    direct: Option<Producer>,
    last_logged: Option<Delivery>,
    pub has_written: bool,
}

pub(super) fn producer_config(config: &Config) -> ProducerConfig {
    let mut producer = ProducerConfig::default();
    producer.max_request_bytes = config.max_record_bytes.max(1 << 20) + RECORD_OVERHEAD;
    producer.buffer_bytes = producer.max_request_bytes + (256 << 10);
    producer.batch_bytes = 128 << 10;
    producer.delivery_timeout += config.buffer_time;
    (producer.linger, producer.compression) = (config.buffer_time, config.compression);
    producer.transaction_timeout = config.transaction_timeout;
    producer
}

impl Writer {
    /// Fences whoever had the id before, and waits until their last transaction has ended.
    pub async fn start(
        client: &Client,
        job: Arc<Job>,
        id: String,
        changelog: Option<Arc<str>>,
    ) -> Result<Writer> {
        let mut config = producer_config(&job.config);
        let is_direct = job.config.guarantee == Guarantee::AtLeastOnce;
        let direct = is_direct.then(|| Producer::new(client, config.clone())).transpose()?;
        config.transactional_id = Some(id);
        let producer = TransactionalProducer::start(client, config).await?;
        Ok(Writer { job, changelog, producer, open: None, direct, last_logged: None, has_written: false })
    }

    /// Waits while the producer's buffer is full.
    pub async fn send<'a>(&mut self, records: impl Iterator<Item = Outgoing<'a>>) -> Result<()> {
        let mut records = records.peekable();
        if records.peek().is_none() {
            return Ok(());
        }
        self.has_written = true;
        let (transaction, now) = (opened(&mut self.open, &mut self.producer).await?, wall_clock());
        for outgoing in records {
            let changelog = self.changelog.as_ref().filter(|_| outgoing.sink == CHANGELOG);
            let topic = changelog.unwrap_or_else(|| &self.job.outputs[outgoing.sink].name);
            let mut record = Record::new(topic).partition(outgoing.partition).headers(outgoing.headers);
            (record.key, record.value) = (outgoing.key, outgoing.value);
            record.timestamp = Some(Timestamp(outgoing.time.unwrap_or(now)));
            match (&self.direct, changelog) {
                (_, Some(_)) => self.last_logged = Some(transaction.send(record).await?),
                (Some(direct), None) => drop(direct.send(record).await?),
                (None, None) => drop(transaction.send(record).await?),
            }
        }

        Ok(())
    }

    /// Returns the offset after the last record that went to the changelog, if any did.
    pub async fn commit(&mut self, offsets: BTreeMap<TopicPartition, Offset>) -> Result<Option<i64>> {
        if let Some(direct) = &self.direct {
            direct.flush().await?;
        }
        let transaction = opened(&mut self.open, &mut self.producer).await?;
        transaction.add_offsets(Progress::of_group(&self.job.config.application_id, offsets))?;
        transaction.commit().await?;
        (self.open, self.has_written) = (None, false);
        let Some(last) = self.last_logged.take() else { return Ok(None) };
        Ok(last.await?.offset.map(|offset| offset.0 + 1))
    }

    /// Spares readers the wait for an open transaction's timeout, if that can be done soon.
    pub async fn abort(&mut self) {
        if let Some(mut transaction) = self.open.take() {
            let _ = tokio::time::timeout(Duration::from_secs(2), transaction.abort()).await;
        }
    }
}

/// Beginning takes no request.
async fn opened<'a>(
    open: &'a mut Option<Transaction>,
    producer: &mut TransactionalProducer,
) -> Result<&'a mut Transaction> {
    match open {
        Some(transaction) => Ok(transaction),
        None => Ok(open.insert(producer.begin().await?)),
    }
}
