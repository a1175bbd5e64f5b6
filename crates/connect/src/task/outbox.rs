//! A source's way into topics.

use std::time::Duration;

use kasen_client::{NewTopic, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::journal::Journal;
use super::letters::Letter;
use super::{MAX_WAITING_REQUESTS, Task};
use crate::blueprint::Pipeline;
use crate::data::Record;
use crate::plugin::{Error, Result, Settings};

/// Takes a source's records and positions. Nothing counts before a commit, and then all of it does.
pub struct Outbox {
    journal: Journal,
    pipeline: Pipeline,
    interval: Duration,
    committed_at: Instant,
    buffers: (Vec<u8>, Vec<u8>),
}

#[derive(Serialize, Deserialize)]
pub struct Posted {
    pub headers: Vec<(String, String)>,
    pub body: bytes::Bytes,
}

/// What somebody has posted to `/connectors/NAME/webhook`. Dropping it tells them to send it again.
pub struct Request {
    /// Their names are in lower case. Those of the login are left out.
    pub headers: Vec<(String, String)>,
    /// Up to 2 MiB.
    pub body: Vec<u8>,
    reply: oneshot::Sender<std::result::Result<(), String>>,
}

impl Request {
    pub(super) fn new(
        Posted { headers, body }: Posted,
        reply: oneshot::Sender<std::result::Result<(), String>>,
    ) -> Request {
        Request { headers, body: body.into(), reply }
    }

    /// Says that it has been committed, or why it never can be.
    pub fn answer(self, outcome: Result<()>) {
        let _ = self.reply.send(outcome.map_err(|it| it.to_string()));
    }
}

impl Outbox {
    pub(crate) async fn open(mut task: Task) -> Result<Outbox> {
        let pipeline = task.pipeline.take().expect("a task is opened once");
        let interval =
            pipeline.settings.millis("transaction.boundary.interval.ms").expect("it has a default");
        let journal = Journal::open(task, &pipeline.settings).await?;
        Ok(Outbox { journal, pipeline, interval, committed_at: Instant::now(), buffers: Default::default() })
    }

    /// The connector's.
    pub fn name(&self) -> &str {
        &self.journal.task.slot.id.0
    }

    /// The id of the node that runs it.
    pub fn node(&self) -> i32 {
        self.journal.task.node.host.node().0
    }

    /// This task's number, from 0, and how many there are.
    pub fn task(&self) -> (usize, usize) {
        let slot = &self.journal.task.slot;
        (slot.id.1, slot.connector.tasks())
    }

    /// How far a part of the source has been read. `partition` is an object that names it, such as `{"table": "orders"}`.
    pub fn position(&self, partition: &Json) -> Option<&Json> {
        self.journal.position(partition)
    }

    /// All the connector's partitions, with their positions.
    pub fn positions(&self) -> Vec<(Json, Json)> {
        self.journal.positions().map(|(partition, position)| (partition, position.clone())).collect()
    }

    /// Sets a position, which the next commit stores. Null forgets the partition.
    pub fn advance(&mut self, partition: &Json, position: Json) {
        self.journal.advance(partition, position);
    }

    /// Transforms and converts the record, and waits while the buffer is full.
    pub async fn send(&mut self, record: Record) -> Result<()> {
        // The transforms may leave nothing of what was read.
        let keeps_original = !self.pipeline.chain.is_empty()
            && self.pipeline.settings.optional("errors.deadletterqueue.topic.name").is_some();
        let (original, mut record) = (keeps_original.then(|| record.clone()), record);
        let Err((stage, cause)) = self.try_send(&mut record).await else { return Ok(()) };
        let Record { key, value, headers, .. } = original.unwrap_or(record);
        let stored = |data: crate::data::Data| {
            data.payload().unwrap_or_else(|_| kasen_formats::json::encode(&data.value).into())
        };
        let [key, value] = [key, value].map(|data| (!data.is_null()).then(|| stored(data)));
        let letter =
            Letter { key: key.as_deref(), value: value.as_deref(), headers: &headers, origin: None, stage };
        self.journal.reject(&self.pipeline.settings, letter, cause).await
    }

    /// Like [`send`](Outbox::send), but a record that cannot be handled is the caller's, whatever `errors.tolerance` says.
    pub async fn offer(&mut self, mut record: Record) -> Result<()> {
        self.try_send(&mut record).await.map_err(|(_, cause)| cause)
    }

    async fn try_send(&mut self, record: &mut Record) -> std::result::Result<(), (&'static str, Error)> {
        tokio::task::coop::consume_budget().await;
        let (Pipeline { settings, key, value, chain }, journal) = (&mut self.pipeline, &mut self.journal);
        let at = |stage| move |cause| (stage, cause);
        if !chain.apply(record).map_err(at("TRANSFORMATION"))? {
            return Ok(());
        }
        let (topic, (key_bytes, value_bytes)) = (&record.topic, &mut self.buffers);
        journal.topics.admit(topic, |it| shaped(it, settings)).await.map_err(at("KAFKA_PRODUCE"))?;
        let has_key =
            key.encode(&journal.task, topic, &record.key, key_bytes).await.map_err(at("KEY_CONVERTER"))?;
        let has_value = value
            .encode(&journal.task, topic, &record.value, value_bytes)
            .await
            .map_err(at("VALUE_CONVERTER"))?;
        let mut raw = kasen_client::Record::new(topic).headers(&record.headers);
        (raw.key, raw.value) = (has_key.then_some(&key_bytes[..]), has_value.then_some(&value_bytes[..]));
        (raw.partition, raw.timestamp) = (record.partition, record.timestamp.map(Timestamp));
        journal.check_size(&raw).map_err(at("KAFKA_PRODUCE"))?;
        journal.records += 1;
        journal.write(raw).await.map_err(at("KAFKA_PRODUCE"))
    }

    /// For what was read and makes no record. It returns the cause, unless that is an [`Error::record`] and
    /// `errors.tolerance` lets the task go on.
    pub async fn reject(&mut self, input: &[u8], cause: Error) -> Result<()> {
        let letter = Letter { key: None, value: Some(input), headers: &[], origin: None, stage: "TASK_POLL" };
        self.journal.reject(&self.pipeline.settings, letter, cause).await
    }

    /// Whether it is time to set the positions and commit. What stays uncommitted for a minute fails the task.
    pub fn is_due(&self) -> bool {
        self.committed_at.elapsed() >= self.interval
    }

    /// Waits for input, but only until what has been sent is due to be committed, or else for `idle`.
    pub async fn wait<T>(&self, idle: Duration, input: impl Future<Output = T>) -> Option<T> {
        let deadline = if self.journal.has_uncommitted() {
            self.committed_at + self.interval
        } else {
            Instant::now() + idle
        };
        tokio::time::timeout_at(deadline, input).await.ok()
    }

    /// Stores the records and the positions together. Only then may the other side be told to let go of them.
    pub async fn commit(&mut self) -> Result<()> {
        self.committed_at = Instant::now();
        let began = self.committed_at;
        self.journal.commit(None).await?;
        // A commit that is slow must not leave time for nothing else.
        self.committed_at = began.max(Instant::now() - self.interval / 2);
        Ok(())
    }

    /// Sets the metric of how much of its log the other side keeps for this task.
    pub fn report_retained_bytes(&self, bytes: u64) {
        *self.journal.task.slot.meters.retained_log_bytes.lock() = Some(bytes);
    }

    /// Opens the connector's webhook, to whoever may write the topic of its setting `kafka.topic`.
    pub fn requests(&self) -> mpsc::Receiver<Request> {
        let (sender, requests) = mpsc::channel(MAX_WAITING_REQUESTS);
        *self.journal.task.slot.requests.lock() = Some(sender);
        requests
    }
}

fn shaped(topic: NewTopic, settings: &Settings) -> NewTopic {
    let apply = |topic: NewTopic, (key, value): (String, String)| match &*key {
        "partitions" => topic.partitions(value.parse().unwrap_or(-1)),
        "replication.factor" => topic.replication_factor(value.parse().unwrap_or(-1)),
        _ => topic.config(key, value),
    };
    settings.under("topic.creation.default.").into_iter().fold(topic, apply)
}
