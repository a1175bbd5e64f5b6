//! Consumers that follow every partition closely, from its leader or from their own rack.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join4;
use kasen_client::{
    Admin, Consumer, ConsumerConfig, ConsumerRecord, Offset, OffsetReset, OffsetSpec, TopicPartition,
};
use kasen_env::Env;

use crate::audit::{Log, Stored};
use crate::clients::{self, Topic, persist};
use crate::plan;
use crate::story::{Event, Story, promise};

const REPLAY_POLLS: usize = 30;

/// What some consumers have been given.
#[derive(Default)]
pub struct Seen(RefCell<BTreeMap<TopicPartition, BTreeMap<Offset, Stored>>>);

impl Seen {
    pub fn note(&self, record: &ConsumerRecord) {
        let ConsumerRecord { partition, offset, .. } = record;
        let (mut seen, now) = (self.0.borrow_mut(), Stored::of(record));
        let first =
            seen.entry(partition.clone()).or_default().entry(*offset).or_insert_with(|| Stored::of(record));
        promise!(*first == now, "{partition} showed {first:?} at {offset}, and now {now:?}");
    }

    /// Nothing that was read has been withdrawn, and where nothing gets deleted, nothing was skipped.
    pub fn verify(&self, log: &Log) {
        let Log { topic, partition, start, end, records, .. } = log;
        let seen = self.0.borrow();
        let Some(seen) = seen.get(partition) else { return };
        for (offset, record) in seen.range(*start..) {
            let stored = records.get(offset);
            let is_kept =
                stored.map_or(*topic == Topic::Compacted && offset < end, |stored| stored == record);
            promise!(is_kept, "{record:?} was read at {offset} of {partition}, which now has {stored:?}");
        }
        promise!(
            *topic != Topic::Plain || seen.len() == records.len(),
            "records of {partition} were never read"
        );
    }
}

pub struct Readers<'a> {
    env: &'a Env,
    story: &'a Story,
    pub seen: Seen,
    /// Known once the writing is over.
    ends: RefCell<Option<BTreeMap<TopicPartition, Offset>>>,
}

impl<'a> Readers<'a> {
    pub fn new(env: &'a Env, story: &'a Story) -> Readers<'a> {
        Readers { env, story, seen: Seen::default(), ends: RefCell::default() }
    }

    /// Reads until `writing` has ended, and all that it wrote has arrived.
    pub async fn run_beside<T>(&self, writing: impl Future<Output = T>) -> T {
        let plan = self.story.plan;
        let partitions: Vec<_> = Topic::all_partitions(plan).map(|(_, partition)| partition).collect();
        let writing = async {
            let outcome = writing.await;
            let admin = Admin::new(&clients::connect(self.env, plan, "surveyor"));
            let ends = persist(async || admin.list_offsets(&partitions, OffsetSpec::Latest).await).await;
            self.ends.replace(Some(ends.unwrap()));
            outcome
        };
        let rack = plan::rack(self.story.shuffled(plan.brokers())[0]);
        let (near, far) = (self.read(Some(rack), &partitions, None), self.read(None, &partitions, None));
        join4(writing, far, near, self.replay(&partitions)).await.0
    }

    /// Reads from the beginning again and again, and so from the bucket.
    async fn replay(&self, partitions: &[TopicPartition]) {
        let story = self.story;
        while story.plan.has_bucket && !story.is_calm() {
            story.pause(500..2000).await;
            let rack = story.random.one_in(2).then(|| plan::rack(story.shuffled(story.plan.brokers())[0]));
            self.read(rack, partitions, Some(REPLAY_POLLS)).await;
        }
    }

    async fn read(&self, rack: Option<String>, partitions: &[TopicPartition], max_polls: Option<usize>) {
        let client = clients::connect(self.env, self.story.plan, rack.as_deref().unwrap_or("reader"));
        let mut config = ConsumerConfig::default();
        (config.rack, config.offset_reset) = (rack, OffsetReset::Earliest);
        config.fetch_max_wait = Duration::from_millis(400);
        let mut consumer = Consumer::new(&client, config).unwrap();
        consumer.assign(partitions.to_vec()).unwrap();

        let mut last_offsets = BTreeMap::new();
        for _ in 0..max_polls.unwrap_or(usize::MAX) {
            if self.has_finished(&mut consumer).await {
                return;
            }
            for record in consumer.poll(Duration::from_millis(100)).await.unwrap() {
                let ConsumerRecord { partition, offset, .. } = &record;
                let last = last_offsets.insert(partition.clone(), *offset);
                promise!(
                    last < Some(*offset),
                    "a reader of {partition} was sent back from {last:?} to {offset}"
                );
                let is_next = offset.0 == last.map_or(0, |last| last.0 + 1);
                promise!(
                    is_next || *partition.topic != *Topic::Plain.name(),
                    "a reader of {partition} skipped to {offset}"
                );
                self.seen.note(&record);
                self.story
                    .count(if max_polls.is_some() { Event::RecordReplayed } else { Event::RecordRead }, 1);
            }
        }
    }

    async fn has_finished(&self, consumer: &mut Consumer) -> bool {
        let Some(ends) = self.ends.borrow().clone() else { return false };
        for (partition, end) in ends {
            if !consumer.position(&partition).await.is_ok_and(|position| position >= end) {
                return false;
            }
        }
        true
    }
}
