//! The source's clients besides its transactions: an idempotent producer, and a member of a group.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use kasen_client::{
    Admin, Compression, Consumer, ConsumerConfig, Header, Offset, OffsetReset, OffsetSpec, Producer,
    ProducerConfig, Record, TopicPartition,
};
use kasen_env::Env;

use super::{Pair, partitions, plain};
use crate::clients;
use crate::story::{Event, Story, promise};

pub const GROUP: &str = "readers";
/// What the ids of the producer's records begin with.
pub const PREFIX: &str = "idempotent-";

pub struct Traffic {
    story: Rc<Story>,
    sent: Cell<u64>,
    pub acknowledged: RefCell<Vec<(TopicPartition, Offset, String)>>,
    /// The last commit that was acknowledged, and those that were tried since.
    pub last_commits: RefCell<BTreeMap<TopicPartition, Vec<Option<Offset>>>>,
}

impl Traffic {
    pub fn new(story: &Rc<Story>) -> Rc<Traffic> {
        let last_commits = RefCell::new(partitions().into_iter().map(|it| (it, vec![None])).collect());
        Rc::new(Traffic {
            story: story.clone(),
            sent: Cell::new(0),
            acknowledged: RefCell::default(),
            last_commits,
        })
    }

    /// Keeps taking new producer ids, for the other cluster's to collide with.
    pub async fn produce(&self, env: &Env, name: &'static str) {
        let client = clients::connect(env, self.story.plan, name);
        loop {
            let mut config = ProducerConfig::default();
            (config.compression, config.linger) =
                (self.story.pick(&Compression::ALL), self.story.millis(0..20));
            (config.delivery_timeout, config.max_block) = (Duration::from_secs(2), Duration::from_secs(2));
            let producer = Producer::new(&client, config).unwrap();
            join_all((0..10).map(|_| self.send(&producer))).await;
        }
    }

    async fn send(&self, producer: &Producer) {
        let story = &self.story;
        story.pause(0..400).await;
        let partition = if story.random.one_in(2) { plain() } else { story.shuffled(partitions()).remove(0) };
        let id = format!("{PREFIX}{}", self.sent.replace(self.sent.get() + 1));
        let headers = [Header::new("id", id.clone())];
        let record = Record::new(&partition.topic).partition(partition.partition).headers(&headers);
        match async { producer.send(record).await?.await }.await {
            Ok(receipt) => self.acknowledged.borrow_mut().push((partition, receipt.offset.unwrap(), id)),
            Err(error) => tracing::debug!(%error, id, "a record is in doubt"),
        }
    }

    /// Reads uncommitted records too, and so is often ahead of the copy.
    pub async fn consume(&self, env: &Env, name: &'static str) {
        let mut config = ConsumerConfig::default();
        (config.group_id, config.auto_commit) = (Some(GROUP.to_owned()), false);
        (config.offset_reset, config.fetch_max_wait) = (OffsetReset::Earliest, Duration::from_millis(400));
        let mut consumer = Consumer::new(&clients::connect(env, self.story.plan, name), config).unwrap();
        consumer.assign(partitions()).unwrap();
        loop {
            self.story.pause(50..250).await;
            let Ok(records) = consumer.poll(Duration::from_millis(100)).await else { continue };
            let read = BTreeMap::from_iter(records.into_iter().map(|it| (it.partition, it.offset + 1)));
            for (partition, offset) in &read {
                self.last_commits.borrow_mut().entry(partition.clone()).or_default().push(Some(*offset));
            }
            if !read.is_empty() && consumer.commit_offsets(read.clone()).await.is_ok() {
                self.last_commits
                    .borrow_mut()
                    .extend(read.into_iter().map(|(at, offset)| (at, vec![Some(offset)])));
            }
        }
    }
}

impl Pair {
    /// A consumer that moved over with an offset beyond the copy would skip records.
    pub(super) async fn watch_offsets(&self, env: &Env) {
        let story = &self.west.story;
        let admin = Admin::new(&clients::connect(env, story.plan, "watcher"));
        loop {
            story.pause(100..300).await;
            let Ok(carried) = admin.group_offsets(GROUP).await else { continue };
            let Ok(ends) = admin.list_offsets(&partitions(), OffsetSpec::Latest).await else { continue };
            for (partition, offset) in carried {
                let end = ends[&partition];
                promise!(offset <= end, "offset {offset} was carried to {partition}, which ends at {end}");
                story.count(Event::OffsetCarried, 1);
            }
        }
    }
}
