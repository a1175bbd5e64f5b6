//! Transactions under both protocols: over several partitions, from one topic to another, and into a table.

mod attempt;
mod copier;
mod ledger;
mod replica;
pub mod table;
mod writer;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::{join, join_all, join4};
use kasen_client::{
    Admin, Assignor, Client, Consumer, ConsumerConfig, Isolation, NewTopic, NodeId, OffsetReset, OffsetSpec,
    TopicPartition,
};
use kasen_env::Env;
use kasen_env::sim::SimDisk;
use kasen_metadata::OFFSETS_TOPIC;

pub use self::ledger::{Ledger, Verdict, Visible};
pub use self::replica::Replica;
use self::table::Table;
use crate::audit::{self, Stored};
use crate::clients::{self, persist};
use crate::plan::Work;
use crate::story::{Event, Phase, Story, promise};
use crate::tiering;
use crate::workers::employ;

pub const SOURCE: &str = "source";
const SINK: &str = "sink";
/// The key of the last record in each partition.
const LAST: &str = "last";

pub fn partitions(topic: &str) -> impl Iterator<Item = TopicPartition> {
    (0..2).map(move |index| TopicPartition::new(topic, index))
}

/// What the workers of a run share.
pub struct Workshop {
    story: Rc<Story>,
    /// For copiers of the classic protocol.
    assignor: Assignor,
    pub ledger: Ledger,
    table: Table,
    /// The partitions that keep every record, and what a reader that follows them closely has been given.
    seen: RefCell<Visible>,
    is_over: Cell<bool>,
}

pub async fn run(env: &Env, story: &Rc<Story>, disks: &[(NodeId, SimDisk)]) {
    let has_table = story.plan.work == Work::Table;
    let client = clients::connect(env, story.plan, "foreman");
    let admin = Admin::new(&client);
    let topics: &[&str] = if has_table { &[SOURCE] } else { &[SOURCE, SINK] };
    for &topic in topics {
        let segment_bytes = tiering::segment_bytes(story, &["2000", "1000000"]);
        let definition = NewTopic::new(topic).partitions(2).config("internal.segment.bytes", segment_bytes);
        clients::create(&admin, &tiering::tier(story, topic, definition)).await;
    }
    if has_table {
        clients::create(&admin, &tiering::tier(story, table::TOPIC, table::definition(story))).await;
    }
    let whole = topics.iter().flat_map(|topic| partitions(topic));
    let workshop = Workshop::new(story, whole);
    // That creates the transactions topic, which needs three live brokers.
    workshop.producer(&client, "first", Duration::from_secs(1)).await;
    story.phase.set(Phase::Trouble);

    let writing = async {
        let writers =
            join_all(["writer-1", "writer-2"].map(|name| employ(story, name, &workshop, Workshop::write)));
        story.in_time("every writer to commit", writers).await;
        workshop.drain(&client).await;
    };
    let beside = async {
        if has_table {
            workshop.table.write(&client.isolated(), story).await;
        } else {
            join_all(["copier-1", "copier-2"].map(|name| employ(story, name, &workshop, Workshop::copy)))
                .await;
        }
    };
    let reader = clients::connect(env, story.plan, "reader");
    join4(writing, beside, workshop.follow(&reader), workshop.replay(&reader.isolated())).await;
    story.await_audit().await;
    workshop.audit(env, disks).await;
}

impl Workshop {
    pub fn new(story: &Rc<Story>, whole: impl Iterator<Item = TopicPartition>) -> Rc<Workshop> {
        Rc::new(Workshop {
            story: story.clone(),
            assignor: story.pick(&[Assignor::Range, Assignor::CooperativeSticky]),
            ledger: Ledger::default(),
            table: Table::default(),
            seen: RefCell::new(whole.map(|partition| (partition, Default::default())).collect()),
            is_over: Cell::new(false),
        })
    }

    /// Those that transactions write to.
    fn partitions(&self) -> Vec<TopicPartition> {
        let table = (self.story.plan.work == Work::Table).then(table::partition);
        self.seen.borrow().keys().cloned().chain(table).collect()
    }

    /// Ends the work once all that was written has reached the reader.
    async fn drain(&self, client: &Client) {
        self.await_stability(&Admin::new(client), &Vec::from_iter(partitions(SOURCE))).await;
        self.write_last(client).await;
        let has_arrived = || {
            let is_last = |record: &Stored| record.key.as_deref() == Some(LAST);
            self.seen.borrow().values().all(|records| records.values().next_back().is_some_and(is_last))
        };
        self.story.in_time("the last transaction to be read and copied", self.story.until(has_arrived)).await;
        self.is_over.set(true);
    }

    pub async fn await_stability(&self, admin: &Admin, partitions: &[TopicPartition]) {
        let offsets = |which| persist(async move || admin.list_offsets(partitions, which).await);
        let stability = async {
            loop {
                let (stable, ends) = join(offsets(OffsetSpec::LastStable), offsets(OffsetSpec::Latest)).await;
                if stable.unwrap() == ends.unwrap() {
                    return;
                }
                self.story.pause(100..200).await;
            }
        };
        self.story.in_time("the last stable offset to reach the end", stability).await;
    }

    fn reader(&self, client: &Client) -> Consumer {
        let mut config = ConsumerConfig::default();
        (config.isolation, config.offset_reset) = (Isolation::ReadCommitted, OffsetReset::Earliest);
        config.rack = self
            .story
            .random
            .one_in(2)
            .then(|| crate::plan::rack(self.story.shuffled(self.story.plan.brokers())[0]));
        config.fetch_max_wait = Duration::from_millis(400);
        config.partition_max_bytes = self.story.pick(&[300, 10_000]);
        let mut consumer = Consumer::new(client, config).unwrap();
        consumer.assign(self.partitions()).unwrap();
        consumer
    }

    /// Adds to those partitions that `seen` has, and returns how many records came.
    async fn poll(&self, consumer: &mut Consumer, seen: &RefCell<Visible>) -> usize {
        let records = consumer.poll(Duration::from_millis(100)).await.unwrap();
        for record in &records {
            let (partition, offset, stored) = (&record.partition, record.offset, Stored::of(record));
            if !table::is_plain(&stored) {
                self.ledger.verify_read(&format!("the reader of {partition}"), offset, &stored);
            }
            if let Some(seen) = seen.borrow_mut().get_mut(partition) {
                promise!(seen.insert(offset, stored).is_none(), "{partition} gave offset {offset} twice");
            }
        }
        records.len()
    }

    async fn follow(&self, client: &Client) {
        let mut consumer = self.reader(client);
        while !self.is_over.get() {
            self.poll(&mut consumer, &self.seen).await;
        }
    }

    /// Reads from the beginning again and again, and so from the bucket.
    async fn replay(&self, client: &Client) {
        while self.story.plan.has_bucket && !self.story.is_calm() {
            self.story.pause(500..2000).await;
            let mut consumer = self.reader(client);
            let seen =
                RefCell::new(self.seen.borrow().keys().map(|it| (it.clone(), Default::default())).collect());
            for _ in 0..30 {
                self.story.count(Event::RecordReplayed, self.poll(&mut consumer, &seen).await as u64);
            }
            for (partition, again) in seen.take() {
                let is_same =
                    again.iter().zip(&self.seen.borrow()[&partition]).all(|(again, first)| again == first);
                promise!(is_same, "a replay gave another {partition}");
            }
        }
    }

    async fn audit(&self, env: &Env, disks: &[(NodeId, SimDisk)]) {
        let story = &self.story;
        let client = &clients::connect(env, story.plan, "auditor");
        let offsets = TopicPartition::new(OFFSETS_TOPIC, 0);
        self.await_stability(&Admin::new(client), &[self.partitions(), vec![offsets.clone()]].concat()).await;
        let mut visible = Visible::new();
        for partition in self.partitions() {
            let (_, records) = audit::read(client, &partition, Isolation::ReadCommitted).await;
            visible.insert(partition, records);
        }
        let table = visible.remove(&table::partition());
        self.ledger.settle(&visible, story);
        let replicas = async |partition: &TopicPartition| {
            let copies =
                audit::copies(env, story, disks, partition).await.into_iter().map(|(node, batches)| {
                    let name = format!("{partition} on node {node}");
                    (Replica::read(&name, &batches), name)
                });
            Vec::from_iter(copies)
        };
        for (partition, seen) in self.seen.take() {
            let records = &visible[&partition];
            // A last transaction that was in doubt may have been repeated.
            promise!(
                seen.iter().eq(records.iter().take(seen.len())),
                "the reader was given another {partition}"
            );
            for (replica, name) in replicas(&partition).await {
                promise!(
                    replica.committed == *records,
                    "{name} has other committed records than a consumer gets"
                );
            }
        }
        // Reading them shows that no offsets are left pending.
        replicas(&offsets).await;

        let Some(table) = table else { return copier::verify(&visible, story) };
        let history = self.table.history(&self.ledger);
        history.verify("a consumer of the table", &table, story);
        for (replica, name) in replicas(&table::partition()).await {
            history.verify(&name, &replica.committed, story);
            story.count(Event::MarkerRemoved, history.transactions.saturating_sub(replica.markers) as u64);
        }
    }
}
