//! Reading what has been committed to some partitions, from given offsets.

use std::time::Duration;

use kasen_client::{
    Admin, Client, Consumer, ConsumerConfig, FetchedBatch, Isolation, Offset, OffsetReset, OffsetSpec,
    Position, TopicPartition,
};
use kasen_wire::records::{BatchError, Record, RecordIter};

use crate::engine::plain_records;
use crate::{Error, Result};

const FETCH_BYTES: usize = 512 << 10;
/// A poll that passes only transaction markers does not return early.
pub(super) const GLANCE: Duration = Duration::from_millis(20);

pub(super) fn consumer(client: &Client, positions: &[(TopicPartition, Position)]) -> Result<Consumer> {
    let mut config = ConsumerConfig::default();
    (config.isolation, config.offset_reset) = (Isolation::ReadCommitted, OffsetReset::Fail);
    (config.fetch_max_bytes, config.partition_max_bytes) = (FETCH_BYTES, FETCH_BYTES);
    // Until an empty partition has answered, its task's other inputs wait.
    config.fetch_max_wait = Duration::from_millis(200);
    let mut consumer = Consumer::new(client, config)?;
    consumer.assign(positions.iter().map(|(partition, _)| partition.clone()))?;
    positions.iter().try_for_each(|(partition, position)| consumer.seek(partition, *position))?;
    Ok(consumer)
}

pub(super) async fn offsets(
    client: &Client,
    partitions: &[TopicPartition],
    spec: OffsetSpec,
) -> Result<Vec<i64>> {
    let found = Admin::new(client).list_offsets(partitions, spec).await?;
    Ok(partitions.iter().map(|partition| found.get(partition).map_or(0, |offset| offset.0)).collect())
}

pub(super) async fn offset(client: &Client, partition: &TopicPartition, spec: OffsetSpec) -> Result<i64> {
    Ok(offsets(client, std::slice::from_ref(partition), spec).await?[0])
}

pub(super) fn damaged(batch: &FetchedBatch, error: BatchError) -> Error {
    Error::Lost(format!(
        "the batch at offset {} of {} is damaged: {error}",
        batch.base_offset(),
        batch.partition()
    ))
}

/// Gives `take` a batch's records from offset `first` on.
pub(super) fn each_record(batch: &FetchedBatch, first: i64, mut take: impl FnMut(Record<'_>)) -> Result<()> {
    let (header, plain) = plain_records(batch.bytes()).map_err(|error| damaged(batch, error))?;
    for record in RecordIter::new(&header, &plain) {
        let record = record.map_err(|error| damaged(batch, error))?;
        if record.offset.0 >= first {
            take(record);
        }
    }
    Ok(())
}

/// One partition between two offsets.
pub(super) struct Stretch {
    consumer: Consumer,
    partition: TopicPartition,
    next: i64,
    end: i64,
    patience: Duration,
}

impl Stretch {
    pub fn new(client: &Client, partition: TopicPartition, offsets: std::ops::Range<i64>) -> Result<Stretch> {
        let consumer = consumer(client, &[(partition.clone(), Position::At(Offset(offsets.start)))])?;
        Ok(Stretch {
            consumer,
            partition,
            next: offsets.start,
            end: offsets.end,
            patience: client.config().api_timeout,
        })
    }

    /// Gives `take` some more records. Returns whether there were any offsets left.
    pub async fn read(&mut self, mut take: impl FnMut(Record<'_>)) -> Result<bool> {
        let (first, began) = (self.next, tokio::time::Instant::now());
        while self.next == first && first < self.end {
            if began.elapsed() > self.patience {
                let message = format!(
                    "{} could not be read for {:?}; check that the cluster is up",
                    self.partition, self.patience
                );
                return Err(Error::Unavailable(message));
            }
            for batch in self.consumer.poll_batches(GLANCE).await? {
                each_record(&batch, first, &mut take)?;
            }
            self.next = self.consumer.position(&self.partition).await?.0;
        }
        Ok(first < self.end)
    }
}
