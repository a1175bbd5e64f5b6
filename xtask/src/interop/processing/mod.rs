//! kasen-streams: beside Kafka Streams' test driver, and on a cluster under faults.

pub mod examples;
pub mod faults;
mod ledger;
pub mod oracle;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kasen_client::{
    Admin, Client, Consumer, ConsumerConfig, ConsumerRecord, Isolation, OffsetReset, OffsetSpec,
    TopicPartition,
};

pub const JOBS: &str = "kasen-streams-jobs";

/// From the beginning.
pub fn reader(client: &Client, topic: &str, partitions: i32, isolation: Isolation) -> Result<Consumer> {
    let mut config = ConsumerConfig::default();
    (config.isolation, config.offset_reset) = (isolation, OffsetReset::Earliest);
    let mut consumer = Consumer::new(client, config)?;
    consumer.assign((0..partitions).map(|number| TopicPartition::new(topic, number)))?;
    Ok(consumer)
}

/// Gives `take` each record that a topic has now, once its open transactions have ended.
pub async fn read_each(
    client: &Client,
    topic: &str,
    isolation: Isolation,
    mut take: impl FnMut(&ConsumerRecord),
) -> Result<()> {
    let admin = Admin::new(client);
    let partitions =
        Vec::from_iter(admin.describe_topic(topic).await?.partitions.into_iter().map(|it| it.partition));
    let (mut consumer, began) = (reader(client, topic, partitions.len() as i32, isolation)?, Instant::now());
    for (partition, end) in admin.list_offsets(&partitions, OffsetSpec::Latest).await? {
        while consumer.position(&partition).await? < end {
            ensure!(began.elapsed() < Duration::from_mins(5), "{partition} cannot be read to its end");
            for batch in consumer.poll_batches(Duration::from_millis(50)).await? {
                batch.records()?.iter().for_each(&mut take);
            }
        }
    }
    Ok(())
}

async fn read_all(client: &Client, topic: &str, isolation: Isolation) -> Result<Vec<(String, String)>> {
    let mut records = Vec::new();
    read_each(client, topic, isolation, |record| records.push(as_text(record))).await.map(|()| records)
}

fn as_text(record: &ConsumerRecord) -> (String, String) {
    let [key, value] = [&record.key, &record.value]
        .map(|part| String::from_utf8_lossy(part.as_deref().unwrap_or_default()).into());
    (key, value)
}
