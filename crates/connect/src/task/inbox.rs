//! A sink's way out of topics.

use std::collections::BTreeMap;
use std::time::Duration;

use kasen_client::{
    Consumer, ConsumerConfig, ConsumerRecord, Isolation, Offset, OffsetReset, OffsetSpec, Position, Progress,
    TopicPartition,
};
use kasen_wire::service_topics::SINK_GROUP_PREFIX;
use serde_json::{Value as Json, json};
use tokio::time::Instant;

use super::journal::Journal;
use super::letters::Letter;
use super::topics::REVIEW;
use super::{Subscription, Task};
use crate::blueprint::Pipeline;
use crate::data::Record;
use crate::plugin::{Error, Result};

/// The longest that a sink is kept from its own timers.
const POLL: Duration = Duration::from_millis(250);
/// The offsets of a group without members expire unless they are committed again.
pub const RENEWAL: Duration = Duration::from_mins(10);
const FETCH_BYTES: usize = 4 << 20;

/// Gives a sink the committed records of its partitions. After a failure it goes on from its last commit.
pub struct Inbox {
    journal: Journal,
    pipeline: Pipeline,
    subscription: Subscription,
    consumer: Consumer,
    lanes: BTreeMap<TopicPartition, Lane>,
    review_at: Instant,
    renew_at: Instant,
}

struct Lane {
    /// All before it has been received.
    reached: Offset,
    committed: Offset,
}

pub fn group_id(name: &str) -> String {
    format!("{SINK_GROUP_PREFIX}{name}")
}

fn note_key(partition: &TopicPartition) -> Json {
    json!({ "kafka_topic": &*partition.topic, "kafka_partition": partition.partition })
}

impl Inbox {
    pub(crate) async fn open(mut task: Task) -> Result<Inbox> {
        let pipeline = task.pipeline.take().expect("a task is opened once");
        let subscription = Subscription::new(&pipeline.settings)?;
        let (journal, mut config) =
            (Journal::open(task, &pipeline.settings).await?, ConsumerConfig::default());
        (config.isolation, config.offset_reset, config.auto_commit) =
            (Isolation::ReadCommitted, OffsetReset::Earliest, false);
        config.max_poll_records = pipeline.settings.number("consumer.override.max.poll.records") as usize;
        (config.fetch_max_bytes, config.fetch_max_wait) = (FETCH_BYTES, POLL);
        let (consumer, now) = (Consumer::new(&journal.client, config)?, Instant::now());
        let mut inbox = Inbox {
            journal,
            pipeline,
            subscription,
            consumer,
            lanes: BTreeMap::new(),
            review_at: now,
            renew_at: now,
        };
        // Or the offsets of a sink that fails at each try would expire.
        inbox.review().await?;
        inbox.commit().await.map(|()| inbox)
    }

    /// The connector's.
    pub fn name(&self) -> &str {
        &self.journal.task.slot.id.0
    }

    /// This task's number, from 0, and how many there are.
    pub fn task(&self) -> (usize, usize) {
        let slot = &self.journal.task.slot;
        (slot.id.1, slot.connector.tasks())
    }

    /// The next records, converted and transformed, each partition's in order. After a quiet moment it is none.
    pub async fn receive(&mut self) -> Result<Vec<Record>> {
        if self.journal.has_uncommitted() {
            // Dead letters cannot wait for a sink that commits rarely.
            self.journal.commit(None).await?;
        }
        if Instant::now() >= self.review_at {
            self.review().await?;
        }
        if self.lanes.is_empty() {
            tokio::time::sleep(POLL).await;
            return Ok(Vec::new());
        }
        let mut records = Vec::new();
        for raw in self.consumer.poll(POLL).await? {
            self.journal.topics.note_use(&raw.partition.topic);
            self.journal.records += 1;
            match self.convert(&raw).await {
                Ok(record) => records.extend(record),
                Err((stage, cause)) => self.reject_raw(&raw, stage, cause).await?,
            }
        }
        for (partition, lane) in &mut self.lanes {
            lane.reached = self.consumer.position(partition).await?;
        }
        Ok(records)
    }

    async fn convert(
        &mut self,
        raw: &ConsumerRecord,
    ) -> std::result::Result<Option<Record>, (&'static str, Error)> {
        let (Pipeline { key, value, chain, .. }, task) = (&mut self.pipeline, &self.journal.task);
        let mut record = Record {
            topic: raw.partition.topic.clone(),
            partition: Some(raw.partition.partition),
            timestamp: Some(raw.timestamp.0),
            key: key.decode(task, raw.key.as_deref()).await.map_err(|it| ("KEY_CONVERTER", it))?,
            value: value.decode(task, raw.value.as_deref()).await.map_err(|it| ("VALUE_CONVERTER", it))?,
            headers: raw.headers.clone(),
            origin: Some(raw.clone().into()),
        };
        Ok(chain.apply(&mut record).map_err(|it| ("TRANSFORMATION", it))?.then_some(record))
    }

    /// Looks at the owner's rights, and for new topics and partitions.
    async fn review(&mut self) -> Result<()> {
        let admin = &self.journal.topics.admin;
        let share = self.subscription.share(&self.journal.task, admin).await?;
        self.review_at = Instant::now() + REVIEW;
        // A broker that lags may not list a topic, so one is given up only by starting again.
        if let Some(gone) = self.lanes.keys().find(|it| !share.contains(it)) {
            crate::fail!("the topic {} has been deleted", gone.topic);
        }
        let added = Vec::from_iter(share.into_iter().filter(|it| !self.lanes.contains_key(it)));
        if added.is_empty() {
            return Ok(());
        }
        let committed = admin.stable_group_offsets(&group_id(self.name()), &added).await?;
        let firsts = admin.list_offsets(&added, OffsetSpec::Earliest).await?;
        let skips_old = self.pipeline.settings.text("consumer.override.auto.offset.reset") == "latest";
        let starts = if skips_old {
            admin.list_offsets(&added, OffsetSpec::LastStable).await?
        } else {
            firsts.clone()
        };
        for partition in added {
            let start = committed.get(&partition).copied().unwrap_or(starts[&partition]);
            if start < firsts[&partition] {
                let (from, to) = (start.0, firsts[&partition].0);
                tracing::warn!(connector = self.name(), %partition, from, to, "records were deleted before the sink had read them");
            }
            let stored = committed.get(&partition).copied().unwrap_or(Offset(-1));
            self.lanes.insert(
                partition.clone(),
                Lane { reached: start.max(firsts[&partition]), committed: stored },
            );
        }
        self.consumer.assign(self.lanes.keys().cloned())?;
        Ok(self
            .lanes
            .iter()
            .try_for_each(|(partition, lane)| self.consumer.seek(partition, Position::At(lane.reached)))?)
    }

    /// For a record that the other side will never take. It returns the cause, unless that is an [`Error::record`] and
    /// `errors.tolerance` lets the task go on.
    pub async fn reject(&mut self, record: &Record, cause: Error) -> Result<()> {
        match &record.origin {
            Some(raw) => self.reject_raw(raw, "TASK_PUT", cause).await,
            None => Err(cause),
        }
    }

    async fn reject_raw(&mut self, raw: &ConsumerRecord, stage: &'static str, cause: Error) -> Result<()> {
        let letter = Letter {
            key: raw.key.as_deref(),
            value: raw.value.as_deref(),
            headers: &raw.headers,
            origin: Some(raw),
            stage,
        };
        self.journal.reject(&self.pipeline.settings, letter, cause).await
    }

    /// Says that all that has been received is safe.
    pub async fn commit(&mut self) -> Result<()> {
        self.commit_before(&BTreeMap::new()).await
    }

    /// The same, but for these records and what follows them.
    pub async fn commit_up_to(&mut self, unfinished: impl IntoIterator<Item = &Record>) -> Result<()> {
        let mut held = BTreeMap::new();
        for (partition, offset) in unfinished.into_iter().filter_map(Record::origin) {
            held.entry(partition.clone()).and_modify(|it| *it = offset.min(*it)).or_insert(offset);
        }
        self.commit_before(&held).await
    }

    /// The same, but for what lies at and after these offsets.
    pub async fn commit_before(&mut self, held: &BTreeMap<TopicPartition, Offset>) -> Result<()> {
        let renews = Instant::now() >= self.renew_at;
        let safe = self
            .lanes
            .iter()
            .map(|(partition, lane)| (partition, held.get(partition).copied().unwrap_or(lane.reached), lane));
        let moved = BTreeMap::from_iter(
            safe.filter(|(_, safe, lane)| renews || *safe != lane.committed)
                .map(|(it, safe, _)| (it.clone(), safe)),
        );
        self.journal
            .commit((!moved.is_empty()).then(|| Progress::of_group(group_id(self.name()), moved.clone())))
            .await?;
        for (partition, offset) in moved {
            self.lanes.get_mut(&partition).expect("it is a lane's").committed = offset;
        }
        if renews {
            self.renew_at = Instant::now() + RENEWAL;
        }
        Ok(())
    }

    /// The offset before which all of a partition has been received.
    pub fn reached(&self, partition: &TopicPartition) -> Option<Offset> {
        self.lanes.get(partition).map(|lane| lane.reached)
    }

    /// What the sink has noted about a partition, in this try or an earlier one.
    pub fn note(&self, partition: &TopicPartition) -> Option<&Json> {
        self.journal.position(&note_key(partition))
    }

    /// The next commit stores it. Null forgets it.
    pub fn set_note(&mut self, partition: &TopicPartition, note: Json) {
        self.journal.advance(&note_key(partition), note);
    }
}
