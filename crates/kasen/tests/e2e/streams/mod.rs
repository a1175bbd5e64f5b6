//! kasen-streams against the real binary.

mod guarantees;
mod inputs;
mod memory;
mod queries;
mod recovery;
mod savepoints;
mod sharing;
mod threads;
mod time;
mod upgrades;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use kasen_client::{
    Admin, Client, ClientConfig, Consumer, ConsumerConfig, ConsumerRecord, Isolation, NewTopic, OffsetReset,
    OffsetSpec, Producer, Record, Timestamp, TopicPartition,
};
use kasen_streams::codec::{Printed, Text};
use kasen_streams::{
    Application, Builder, Config, Error, Phase, Snapshots, Storage, TaskMetrics, Topic, Topology,
};
use tempfile::TempDir;

use crate::client::SETTINGS;
use crate::harness::{DEADLINE, Node, assert_mentions};

const KEYS: i64 = 20;

/// A node with the topic `in`, and the folders of an application's instances.
struct Lab {
    node: Node,
    client: Client,
    folder: TempDir,
}

fn numbers(name: &str) -> Topic<String, i64> {
    Topic::new(name, Text, Printed)
}

fn built<T>(build: impl FnOnce(&Builder) -> T) -> (Topology, T) {
    let builder = Builder::new();
    let handles = build(&builder);
    (builder.build().unwrap(), handles)
}

/// Adds up the values of each key of `in`, into `out`.
fn sums() -> Topology {
    built(|builder| builder.stream(&numbers("in")).reduce(|a, b| a + b).named("sums").to(&numbers("out"))).0
}

fn key(number: i64) -> String {
    format!("k{}", number % KEYS)
}

/// Each key's sums on the way, when `sums` has been given these numbers exactly once.
fn running_sums(numbers: Range<i64>) -> BTreeMap<String, Vec<i64>> {
    let mut sums = BTreeMap::<_, Vec<i64>>::new();
    for number in numbers {
        let sums = sums.entry(key(number)).or_default();
        sums.push(sums.last().unwrap_or(&0) + number);
    }
    sums
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

async fn until<T, E: Debug>(what: &str, mut attempt: impl AsyncFnMut() -> Result<T, E>) -> T {
    let began = Instant::now();
    loop {
        match attempt().await {
            Ok(done) => return done,
            Err(state) => assert!(began.elapsed() < DEADLINE, "waited in vain for {what}: {state:?}"),
        }
        tokio::time::sleep(ms(10)).await;
    }
}

async fn await_equal<T: PartialEq + Debug>(expected: T, mut found: impl AsyncFnMut() -> T) {
    until(&format!("{expected:?}"), async || {
        Some(found().await).filter(|found| *found != expected).map_or(Ok(()), Err)
    })
    .await
}

fn tasks_in(application: &Application, phase: Phase) -> Vec<TaskMetrics> {
    application.metrics().tasks.into_iter().filter(|task| task.phase == phase).collect()
}

async fn await_running(application: &Application, tasks: usize) {
    await_equal(tasks, async || tasks_in(application, Phase::Running).len()).await
}

/// What its tasks have read from snapshots, and from changelogs.
fn restored(application: &Application) -> (u64, u64) {
    let tasks = application.metrics().tasks;
    (
        tasks.iter().map(|it| it.restored_from_snapshot).sum(),
        tasks.iter().map(|it| it.restored_from_changelog).sum(),
    )
}

async fn start(topology: Topology, config: Config) -> Application {
    Application::start(topology, config).await.unwrap()
}

async fn failure_of(application: &Application) -> Error {
    tokio::time::timeout(DEADLINE, application.wait()).await.unwrap().unwrap_err()
}

fn text(part: &Option<bytes::Bytes>) -> String {
    String::from_utf8_lossy(part.as_deref().unwrap_or_default()).into_owned()
}

/// All that the topic has for such a reader now.
pub async fn read(client: &Client, topic: &str, isolation: Isolation) -> Vec<ConsumerRecord> {
    let partitions = Admin::new(client).describe_topic(topic).await.unwrap().partitions;
    let partitions = Vec::from_iter(partitions.into_iter().map(|it| it.partition));
    let mut config = ConsumerConfig::default();
    (config.isolation, config.offset_reset, config.max_poll_records) =
        (isolation, OffsetReset::Earliest, usize::MAX);
    let (mut consumer, mut records) = (Consumer::new(client, config).unwrap(), Vec::new());
    consumer.assign(partitions.clone()).unwrap();
    for (partition, end) in Admin::new(client).list_offsets(&partitions, isolation.end()).await.unwrap() {
        while consumer.position(&partition).await.unwrap() < end {
            records.extend(consumer.poll(ms(10)).await.unwrap());
        }
    }
    records
}

impl Lab {
    async fn new(partitions: i32) -> Lab {
        // The records' times lie in 1970.
        let node = Node::with(&[SETTINGS, &[("log.retention.ms", "-1")]].concat());
        let (client, folder) =
            (Client::new(ClientConfig::new(&node.address())).unwrap(), tempfile::tempdir().unwrap());
        std::fs::create_dir(folder.path().join("store")).unwrap();
        let lab = Lab { node, client, folder };
        lab.create("in", partitions).await;
        lab
    }

    fn admin(&self) -> Admin {
        Admin::new(&self.client)
    }

    async fn create(&self, topic: &str, partitions: i32) {
        self.admin().create_topic(&NewTopic::new(topic).partitions(partitions)).await.unwrap();
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// For the instance with this name, which is also its address and its folder's.
    fn config(&self, instance: &str) -> Config {
        let mut config = Config::new("app", &self.node.address());
        (config.client.retry_backoff, config.client.retry_backoff_max) = (ms(5), ms(50));
        (config.storage, config.address) = (Storage::Disk(self.path(instance)), instance.into());
        (config.commit_interval, config.threads) = (ms(20), 1);
        config
    }

    fn config_with_store(&self, instance: &str) -> Config {
        let mut config = self.config(instance);
        config.snapshots = Some(Snapshots::at(format!("file://{}", self.path("store").display())));
        config
    }

    async fn send(&self, records: impl IntoIterator<Item = (Option<i32>, &str, String, String, i64)>) {
        let producer = Producer::new(&self.client, Default::default()).unwrap();
        for (partition, topic, key, value, time) in records {
            let mut record = Record::new(topic).key(&key).value(&value).timestamp(Timestamp(time));
            record.partition = partition;
            producer.send(record).await.unwrap();
        }
        producer.close().await.unwrap();
    }

    /// Writes each number to `in`, at the time that it says.
    async fn feed(&self, numbers: Range<i64>) {
        self.send(numbers.map(|number| (None, "in", key(number), number.to_string(), number))).await
    }

    async fn read(&self, topic: &str, isolation: Isolation) -> Vec<ConsumerRecord> {
        read(&self.client, topic, isolation).await
    }

    /// The committed values of each key, in order.
    async fn history(&self, topic: &str) -> BTreeMap<String, Vec<i64>> {
        let mut history = BTreeMap::<_, Vec<_>>::new();
        for record in self.read(topic, Isolation::ReadCommitted).await {
            history.entry(text(&record.key)).or_default().push(text(&record.value).parse().unwrap());
        }
        history
    }

    async fn await_sums(&self, numbers: Range<i64>) {
        await_equal(running_sums(numbers), async || self.history("out").await).await
    }

    /// Runs an instance of `sums` until it has added `more` to the numbers before.
    async fn run_sums(&self, config: Config, more: Range<i64>) -> Application {
        self.feed(more.clone()).await;
        let application = start(sums(), config).await;
        self.await_sums(0..more.end).await;
        application
    }

    /// Of all partitions together.
    async fn committed(&self, topic: &str) -> i64 {
        let offsets = self.admin().group_offsets("app").await.unwrap();
        offsets.iter().filter(|(partition, _)| *partition.topic == *topic).map(|(_, offset)| offset.0).sum()
    }

    async fn end_of(&self, topic: &str) -> i64 {
        let partition = TopicPartition::new(topic, 0);
        self.admin().list_offsets(std::slice::from_ref(&partition), OffsetSpec::Latest).await.unwrap()
            [&partition]
            .0
    }
}
