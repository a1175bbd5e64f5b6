//! The readers that check the query's rows as they come, and the events once only the bucket has them.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result};
use kasen_client::{
    Admin, Client, Consumer, ConsumerConfig, Isolation, Offset, OffsetReset, OffsetSpec, Position,
    TopicPartition,
};
use tokio::time;

use super::events::{EVENTS, PARTITIONS, TOTALS, Tally};

const POLL: Duration = Duration::from_millis(500);
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);

pub fn partitions(topic: &str) -> Vec<TopicPartition> {
    (0..PARTITIONS).map(|partition| TopicPartition { topic: topic.into(), partition }).collect()
}

pub struct Readers {
    totals: Mutex<Tally>,
    events: Mutex<Tally>,
    pub from_bucket: AtomicU64,
    /// The events are then read to their end, wherever they are.
    pub is_finishing: AtomicBool,
}

impl Readers {
    pub fn new() -> Readers {
        let (from_bucket, is_finishing) = Default::default();
        Readers { totals: Tally::new().into(), events: Tally::new().into(), from_bucket, is_finishing }
    }

    pub fn totals(&self) -> MutexGuard<'_, Tally> {
        self.totals.lock().expect("no holder panics")
    }

    pub fn events(&self) -> MutexGuard<'_, Tally> {
        self.events.lock().expect("no holder panics")
    }

    pub async fn follow_totals(&self, client: Client) -> Result<()> {
        let mut consumer = consumer(&client, partitions(TOTALS).into_iter().map(|it| (it, Offset(0))))?;
        loop {
            for row in consumer.poll(POLL).await? {
                let (key, value) = (row.key.unwrap_or_default(), row.value.unwrap_or_default());
                let seen = self.totals().see_total(&key, &value);
                seen.with_context(|| format!("offset {} of {}", row.offset, row.partition))?;
            }
        }
    }

    /// Stays below the start of the leader's own log.
    pub async fn trail_events(&self, client: Client) -> Result<()> {
        let (admin, partitions) = (Admin::new(&client), partitions(EVENTS));
        let mut positions = BTreeMap::from_iter(partitions.iter().map(|it| (it.clone(), Offset(0))));
        loop {
            time::sleep(BETWEEN_LOOKS).await;
            let is_finishing = self.is_finishing.load(SeqCst);
            let limit = if is_finishing { OffsetSpec::Latest } else { OffsetSpec::EarliestLocal };
            // A fault may outlast the call. If no call ever works, the run misses this reader's progress.
            let Ok(ends) = admin.list_offsets(&partitions, limit).await else { continue };
            for (partition, end) in ends {
                let position = positions.get_mut(&partition).context("an unknown partition is listed")?;
                if *position < end {
                    self.read_events(&client, partition, *position, end).await?;
                    let count = if is_finishing { 0 } else { end.0 - position.0 };
                    self.from_bucket.fetch_add(count as u64, SeqCst);
                    *position = end;
                }
            }
        }
    }

    /// With a new consumer, since an old one would have fetched ahead while the records were on a disk.
    async fn read_events(
        &self,
        client: &Client,
        partition: TopicPartition,
        from: Offset,
        end: Offset,
    ) -> Result<()> {
        let mut consumer = consumer(client, [(partition, from)])?;
        loop {
            for event in consumer.poll(POLL).await? {
                let seen = self.events().see_event(&event.value.unwrap_or_default());
                seen.with_context(|| format!("offset {} of {}", event.offset, event.partition))?;
                if event.offset.0 + 1 >= end.0 {
                    return Ok(());
                }
            }
        }
    }
}

/// It fails if retention has taken a record that it has not read.
fn consumer(client: &Client, starts: impl IntoIterator<Item = (TopicPartition, Offset)>) -> Result<Consumer> {
    let mut config = ConsumerConfig::default();
    (config.isolation, config.offset_reset) = (Isolation::ReadCommitted, OffsetReset::Fail);
    let (mut consumer, starts) = (Consumer::new(client, config)?, BTreeMap::from_iter(starts));
    consumer.assign(starts.keys().cloned())?;
    for (partition, offset) in starts {
        consumer.seek(&partition, Position::At(offset))?;
    }
    Ok(consumer)
}
