//! What a task writes: records, positions and offsets, each lot in one transaction.
//!
//! A task has its own transactional id, and takes that before it reads its positions. So whatever an earlier holder
//! of the id still does, it commits nothing after them.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use kasen_client::{
    Admin, Client, Compression, ProducerConfig, Progress, Record, Transaction, TransactionalProducer,
};
use kasen_service::Contents;
use serde_json::Value as Json;
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::Task;
use super::topics::Topics;
use crate::book::{Book, Connector, Target};
use crate::plugin::{Error, Explain, Result, Settings};
use crate::positions::{Mark, Positions, subject};
use crate::{connect, fail};

const BATCH_BYTES: usize = 256 << 10;
const BUFFER_BYTES: usize = 4 << 20;
/// What a batch's header and a record's own lengths take, at most.
const FRAMING_BYTES: usize = 128;
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Default)]
pub struct SharedProducer(Rc<Mutex<Option<TransactionalProducer>>>);

impl SharedProducer {
    pub fn take(&self) -> Option<TransactionalProducer> {
        self.0.try_lock().ok()?.take()
    }
}

pub fn transactional_id(name: &str, task: usize) -> String {
    format!("_kasen-connect-{name}-{task}")
}

pub struct Journal {
    pub task: Task,
    pub client: Client,
    pub topics: Topics,
    transaction: Option<Transaction>,
    /// By their subjects, with those that are not committed yet.
    positions: BTreeMap<String, Json>,
    moved: BTreeSet<String>,
    max_record_bytes: usize,
    /// Since the last commit.
    pub records: u64,
}

impl Journal {
    pub async fn open(task: Task, settings: &Settings) -> Result<Journal> {
        let (client, (name, number)) = (connect(&task.node.link)?, task.slot.id.clone());
        let admin = Admin::new(&client);
        fence_earlier_versions(&task, &admin).await?;
        task.node.run(async |node| node.positions.provide().await).await?;
        let mut config = ProducerConfig::default();
        config.transactional_id = Some(transactional_id(&name, number));
        config.max_request_bytes = settings.number("producer.override.max.request.size") as usize;
        config.batch_bytes = BATCH_BYTES.min(config.max_request_bytes);
        config.buffer_bytes = BUFFER_BYTES + config.max_request_bytes;
        config.compression = match settings.text("producer.override.compression.type") {
            "gzip" => Compression::Gzip,
            "snappy" => Compression::Snappy,
            "lz4" => Compression::Lz4,
            "zstd" => Compression::Zstd,
            _ => Compression::None,
        };
        let max_record_bytes = config.max_request_bytes - FRAMING_BYTES;
        *task.producer.0.lock().await = Some(TransactionalProducer::start(&client, config).await?);
        // Whoever changes or stops the connector from now on fences this producer afterwards.
        definition(&task).await?;
        let positions = task.node.run(async |node| node.positions.settled().await).await?.of(&name)?;
        let topics = Topics::new(admin, task.owner.clone());
        Ok(Journal {
            task,
            client,
            topics,
            transaction: None,
            positions,
            moved: BTreeSet::new(),
            max_record_bytes,
            records: 0,
        })
    }

    pub fn position(&self, partition: &Json) -> Option<&Json> {
        self.positions.get(&subject(partition))
    }

    pub fn positions(&self) -> impl Iterator<Item = (Json, &Json)> {
        self.positions
            .iter()
            .filter_map(|(subject, position)| Some((serde_json::from_str(subject).ok()?, position)))
    }

    /// Null forgets it.
    pub fn advance(&mut self, partition: &Json, position: Json) {
        let subject = subject(partition);
        if self.positions.get(&subject).unwrap_or(&Json::Null) == &position {
            return;
        }
        match position {
            Json::Null => self.positions.remove(&subject),
            position => self.positions.insert(subject.clone(), position),
        };
        self.moved.insert(subject);
    }

    pub fn has_uncommitted(&self) -> bool {
        self.transaction.is_some() || !self.moved.is_empty()
    }

    async fn transaction(&mut self) -> Result<&mut Transaction> {
        if self.transaction.is_none() {
            let mut producer = self.task.producer.0.lock().await;
            self.transaction = Some(producer.as_mut().expect("it was started").begin().await?);
        }
        Ok(self.transaction.as_mut().expect("it was begun"))
    }

    /// One that is too large would abort the transaction, and with it the records that are sound.
    pub fn check_size(&self, record: &Record<'_>) -> Result<()> {
        let headers =
            record.headers.iter().map(|it| 10 + it.key.len() + it.value.as_ref().map_or(0, |it| it.len()));
        let bytes =
            [record.key, record.value].iter().flatten().map(|it| it.len()).chain(headers).sum::<usize>();
        if bytes > self.max_record_bytes {
            crate::reject!(
                "it has {bytes} bytes; raise producer.override.max.request.size, and the topic's max.message.bytes"
            );
        }
        Ok(())
    }

    /// Its topic must have been admitted.
    pub async fn write(&mut self, record: Record<'_>) -> Result<()> {
        self.transaction()
            .await?
            .send(record)
            .await
            .map(drop)
            .within(format_args!("cannot write to the topic {}", record.topic))
    }

    pub async fn commit(&mut self, offsets: Option<Progress>) -> Result<()> {
        let (name, known) = (self.task.slot.id.0.clone(), self.task.node.positions.known());
        let used = self
            .topics
            .take_used()
            .into_iter()
            .map(|topic: Arc<str>| (name.clone(), Mark::Topic, topic.to_string()));
        let news = used
            .filter(|key| known.as_ref().is_none_or(|it| !it.contains(key)))
            .map(|key| (key, Some(true.into())));
        let moved = std::mem::take(&mut self.moved).into_iter().map(|subject| {
            let position = self.positions.get(&subject).cloned();
            ((name.clone(), Mark::Position, subject), position)
        });
        let changes = Vec::from_iter(news.chain(moved));
        if let Some(transaction) = self.transaction.as_mut().filter(|_| !changes.is_empty()) {
            // So that the topic that all tasks share is held up only for a moment.
            transaction.flush().await.within("cannot write its records")?;
        }
        for (key, value) in changes.iter().map(Positions::encode) {
            let mut record = Record::new(Positions::TOPIC).key(&key);
            record.value = value.as_deref();
            self.write(record).await?;
        }
        if let Some(offsets) = offsets {
            self.transaction().await?.add_offsets(offsets)?;
        }
        if let Some(mut transaction) = self.transaction.take() {
            transaction.commit().await.within("cannot commit")?;
        }
        let (slot, records) = (&self.task.slot, std::mem::take(&mut self.records));
        if records > 0 {
            slot.meters.records.inc_by(records);
            slot.recover();
        }
        Ok(())
    }
}

/// As it is now. It fails if this task is no longer wanted.
async fn definition(task: &Task) -> Result<Arc<Connector>> {
    let book = task.node.run(async |node| node.book.newest().await).await?;
    match book.connectors.get(&task.slot.id.0) {
        Some(connector)
            if connector.version == task.slot.connector.version && connector.target == Target::Running =>
        {
            Ok(connector.clone())
        }
        _ => fail!("the connector has been changed"),
    }
}

/// Tasks of another configuration may have shared the work in another way. The first task ends them all.
async fn fence_earlier_versions(task: &Task, admin: &Admin) -> Result<()> {
    let ((name, number), version) = (task.slot.id.clone(), task.slot.connector.version);
    loop {
        match definition(task).await?.unfenced {
            0 => return Ok(()),
            _ if number > 0 => sleep(PAUSE).await,
            count => {
                for earlier in 0..count {
                    admin.fence_producer(&transactional_id(&name, earlier)).await?;
                }
                let name = name.clone();
                let mark = move |book: &Book| {
                    let same = book.connectors.get(&name).filter(|it| it.version == version);
                    Ok::<_, Error>((
                        Vec::from_iter(
                            same.map(|it| (name.clone(), Some(Connector { unfenced: 0, ..(**it).clone() }))),
                        ),
                        (),
                    ))
                };
                task.node.run(async move |node| node.book.change(mark).await).await?;
            }
        }
    }
}
