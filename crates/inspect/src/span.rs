//! Where partitions begin and end, and reading them up to those ends.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kasen_client::{
    Admin, Client, Consumer, ConsumerConfig, ConsumerRecord, Isolation, Offset, OffsetReset, OffsetSpec,
    Position, TopicPartition,
};

/// Positions also move without records, over transaction markers and compacted gaps, so polls are short.
const POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Span {
    pub start: Offset,
    pub end: Offset,
}

impl Span {
    /// Compaction and transaction markers make this more than the count of records.
    pub fn len(self) -> u64 {
        (self.end - self.start).try_into().unwrap_or(0)
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The nearest offset from its start to its end.
    pub fn clamp(self, offset: Offset) -> Offset {
        offset.max(self.start).min(self.end)
    }
}

pub async fn partitions_of(admin: &Admin, topic: &str) -> Result<Vec<TopicPartition>> {
    Ok(admin
        .describe_topic(topic)
        .await?
        .partitions
        .into_iter()
        .map(|described| described.partition)
        .collect())
}

pub async fn spans(admin: &Admin, partitions: &[TopicPartition]) -> Result<BTreeMap<TopicPartition, Span>> {
    readable_spans(admin, partitions, Isolation::ReadUncommitted).await
}

/// For a committed reader, they end where the oldest open transaction begins.
pub async fn readable_spans(
    admin: &Admin,
    partitions: &[TopicPartition],
    isolation: Isolation,
) -> Result<BTreeMap<TopicPartition, Span>> {
    let starts = admin.list_offsets(partitions, OffsetSpec::Earliest).await?;
    let ends = admin.list_offsets(partitions, isolation.end()).await?;
    let span = |(partition, start)| ends.get(&partition).map(|end| (partition, Span { start, end: *end }));
    Ok(starts.into_iter().filter_map(span).collect())
}

/// Stops a consumer at the ends that its partitions had when this was made.
pub struct UntilEnd {
    ends: BTreeMap<TopicPartition, Offset>,
    /// How many offsets were left after the last poll.
    remaining: u64,
    moved_at: Instant,
    patience: Duration,
}

impl UntilEnd {
    pub fn new(client: &Client, spans: &BTreeMap<TopicPartition, Span>) -> UntilEnd {
        let ends = spans.iter().map(|(partition, span)| (partition.clone(), span.end)).collect();
        UntilEnd { ends, remaining: 0, moved_at: Instant::now(), patience: client.config().api_timeout }
    }

    /// The next records, or `None` once the consumer has partitions and is at the end of each.
    pub async fn poll(&mut self, consumer: &mut Consumer) -> Result<Option<Vec<ConsumerRecord>>> {
        let assignment = consumer.assignment();
        let mut remaining = 0;
        for partition in &assignment {
            let span = Span { start: consumer.position(partition).await?, end: self.end_of(partition) };
            if span.is_empty() {
                consumer.pause(partition)?;
            }
            remaining += span.len();
        }
        if remaining == 0 && !assignment.is_empty() {
            return Ok(None);
        }
        if std::mem::replace(&mut self.remaining, remaining) != remaining || assignment.is_empty() {
            self.moved_at = Instant::now();
        }
        ensure!(
            self.moved_at.elapsed() < self.patience,
            "nothing could be read for {:?} (default.api.timeout.ms); check the cluster with `kasen cluster status`",
            self.patience
        );
        let mut records = consumer.poll(POLL).await?;
        let late: Vec<_> =
            records.extract_if(.., |record| record.offset >= self.end_of(&record.partition)).collect();
        unread(consumer, &late)?;
        Ok(Some(records))
    }

    /// A partition that was added since had nothing then.
    fn end_of(&self, partition: &TopicPartition) -> Offset {
        self.ends.get(partition).copied().unwrap_or(Offset(0))
    }
}

/// Puts back the tail of a poll, so that it is not committed.
pub fn unread(consumer: &mut Consumer, records: &[ConsumerRecord]) -> Result<()> {
    for record in records.iter().rev() {
        consumer.seek(&record.partition, Position::At(record.offset))?;
    }
    Ok(())
}

/// A consumer at the start of each span.
pub fn reader(
    client: &Client,
    mut config: ConsumerConfig,
    spans: &BTreeMap<TopicPartition, Span>,
) -> Result<Consumer> {
    // Looking must not move a group that the settings happen to name.
    (config.group_id, config.offset_reset) = (None, OffsetReset::Earliest);
    let mut consumer = Consumer::new(client, config)?;
    consumer.assign(spans.keys().cloned())?;
    for (partition, span) in spans {
        consumer.seek(partition, Position::At(span.start))?;
    }
    Ok(consumer)
}
