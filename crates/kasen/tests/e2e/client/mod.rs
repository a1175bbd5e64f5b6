//! The client library against the real binary.

mod admin;
mod consumer;
mod exactly_once;
mod failover;
mod faults;
mod groups;
mod isolation;
mod members;
mod modern_groups;
mod producer;
pub mod proxy;
mod rebalances;
mod security;
pub mod transacting;
pub mod transaction_admin;
mod transaction_faults;
mod transactions;
mod truncation;

use std::ops::Range;
use std::time::{Duration, Instant};

use kasen_client::{
    Admin, Client, ClientConfig, Consumer, ConsumerConfig, ConsumerRecord, GroupProtocol, Isolation,
    NewTopic, Offset, OffsetReset, Producer, ProducerConfig, Progress, Record, Resource, TopicPartition,
    TransactionalProducer,
};

use self::members::*;
use self::proxy::Proxy;
use self::transacting::*;
use crate::harness::{DEADLINE, Node};

const TOPIC: &str = "orders";
const BRIEFLY: Duration = Duration::from_millis(20);

/// Longer than any test, for a wait that must be ended by something other than time.
const FOR_EVER: Duration = Duration::from_secs(3600);

/// The brokers keep no test waiting, and allow it short sessions.
pub const SETTINGS: &[(&str, &str)] = &[
    ("offsets.topic.num.partitions", "1"),
    ("transaction.state.log.num.partitions", "1"),
    ("transaction.abort.timed.out.transaction.cleanup.interval.ms", "50"),
    ("log.cleaner.backoff.ms", "50"),
    ("group.initial.rebalance.delay.ms", "0"),
    ("group.min.session.timeout.ms", "1"),
    ("group.consumer.min.session.timeout.ms", "100"),
    ("group.consumer.min.heartbeat.interval.ms", "20"),
    ("group.consumer.heartbeat.interval.ms", "20"),
    ("group.consumer.assignment.interval.ms", "0"),
];

fn client_of(address: &str, adjust: impl FnOnce(&mut ClientConfig)) -> Client {
    let mut config = ClientConfig::new(address);
    (config.retry_backoff, config.retry_backoff_max) = (Duration::from_millis(2), Duration::from_millis(50));
    adjust(&mut config);
    Client::new(config).unwrap()
}

/// A node with `TOPIC`, and a client of it.
async fn cluster(partitions: i32) -> (Node, Client) {
    let node = Node::with(SETTINGS);
    let client = client_of(&node.address(), |_| {});
    Admin::new(&client).create_topic(&NewTopic::new(TOPIC).partitions(partitions)).await.unwrap();
    (node, client)
}

async fn proxied(partitions: i32) -> (Node, Proxy, Client) {
    let (node, _) = cluster(partitions).await;
    let proxy = Proxy::start(&node).await;
    let client = client_of(&proxy.address(), |_| {});
    (node, proxy, client)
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
async fn fill(client: &Client, partition: i32, numbers: Range<i64>) {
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
pub struct Patience(Instant);

impl Patience {
    pub fn new() -> Patience {
        Patience(Instant::now())
    }

    #[track_caller]
    pub fn check(&self, what: &str) {
        assert!(self.0.elapsed() < DEADLINE, "gave up waiting until {what}");
    }

    async fn pause(&self, what: &str) {
        self.check(what);
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
