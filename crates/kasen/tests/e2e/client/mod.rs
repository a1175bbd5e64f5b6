//! The client library against the real binary.

mod admin;
mod consumer;
mod failover;
mod faults;
mod groups;
mod producer;
pub mod proxy;
mod truncation;

use std::time::{Duration, Instant};

use kasen_client::{
    Admin, Client, ClientConfig, Consumer, ConsumerConfig, ConsumerRecord, NewTopic, OffsetReset, Producer,
    ProducerConfig, Record, TopicPartition,
};

use crate::harness::{DEADLINE, Node};

const TOPIC: &str = "orders";
const BRIEFLY: Duration = Duration::from_millis(20);

/// Longer than any test, for a wait that must be ended by something other than time.
const FOR_EVER: Duration = Duration::from_secs(3600);

fn client_of(address: &str, adjust: impl FnOnce(&mut ClientConfig)) -> Client {
    let mut config = ClientConfig::new(address);
    (config.retry_backoff, config.retry_backoff_max) = (Duration::from_millis(2), Duration::from_millis(50));
    adjust(&mut config);
    Client::new(config).unwrap()
}

/// A node with `TOPIC`, and a client of it.
async fn cluster(partitions: i32) -> (Node, Client) {
    let node = Node::with(&[("offsets.topic.num.partitions", "1"), ("group.min.session.timeout.ms", "1")]);
    let client = client_of(&node.address(), |_| {});
    Admin::new(&client).create_topic(&NewTopic::new(TOPIC).partitions(partitions)).await.unwrap();
    (node, client)
}

fn partition(number: i32) -> TopicPartition {
    TopicPartition::new(TOPIC, number)
}

fn producer(client: &Client, adjust: impl FnOnce(&mut ProducerConfig)) -> Producer {
    let mut config = ProducerConfig::default();
    adjust(&mut config);
    Producer::new(client, config).unwrap()
}

fn consumer(client: &Client, adjust: impl FnOnce(&mut ConsumerConfig)) -> Consumer {
    let mut config = ConsumerConfig::default();
    config.offset_reset = OffsetReset::Earliest;
    (config.heartbeat_interval, config.fetch_max_wait) = (BRIEFLY, BRIEFLY);
    adjust(&mut config);
    Consumer::new(client, config).unwrap()
}

/// Sends each number, as text, to a partition.
async fn fill(client: &Client, partition: i32, numbers: std::ops::Range<i64>) {
    let producer = producer(client, |config| config.linger = Duration::from_secs(60));
    for number in numbers {
        producer.send(Record::new(TOPIC).partition(partition).value(&number.to_string())).await.unwrap();
    }
    producer.close().await.unwrap();
}

async fn read(consumer: &mut Consumer, count: usize) -> Vec<ConsumerRecord> {
    let (mut records, patience) = (Vec::new(), Patience::new());
    while records.len() < count {
        patience.check("the records arrive");
        records.extend(consumer.poll(BRIEFLY).await.unwrap());
    }
    records
}

async fn poll_error(consumer: &mut Consumer) -> kasen_client::Error {
    let patience = Patience::new();
    loop {
        patience.check("a poll fails");
        match consumer.poll(BRIEFLY).await {
            Ok(records) => assert_eq!(records, []),
            Err(error) => return error,
        }
    }
}

fn numbers(records: &[ConsumerRecord]) -> Vec<i64> {
    records
        .iter()
        .map(|record| str::from_utf8(record.value.as_ref().unwrap()).unwrap().parse().unwrap())
        .collect()
}

/// Bounds a loop that awaits a condition.
struct Patience(Instant);

impl Patience {
    fn new() -> Patience {
        Patience(Instant::now())
    }

    #[track_caller]
    fn check(&self, what: &str) {
        assert!(self.0.elapsed() < DEADLINE, "gave up waiting until {what}");
    }

    async fn pause(&self, what: &str) {
        self.check(what);
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
