//! The topic that holds an application's layout, and the internal topics that the layout calls for.

use std::collections::BTreeMap;
use std::time::Duration;

use kasen_client::{
    Admin, Client, ErrorCode, NewTopic, Offset, OffsetSpec, ProducerConfig, Progress, Record, TopicPartition,
    TransactionalProducer, Uuid,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::reader::{self, Stretch};
use crate::engine::TopicInfo;
use crate::layout::Layout;
use crate::{Config, Error, Result};

/// Of the layout, snapshots and savepoints, and with them of the entries and records that they describe.
pub(super) const FORMAT: u32 = 1;
/// What a batch's header, and a dead letter's, add to a record.
pub(super) const RECORD_OVERHEAD: usize = 8 << 10;
/// How long brokers may take to hear of a new topic.
const SPREADING: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Registered {
    pub format: u32,
    pub layout: Layout,
    /// Every internal topic that there has been. One that is made again under the same name has lost its records.
    pub topics: BTreeMap<String, Uuid>,
    /// The offset of this record.
    #[serde(skip)]
    pub revision: i64,
}

#[derive(Clone, Copy)]
pub(super) struct Register<'a> {
    pub client: &'a Client,
    pub config: &'a Config,
}

/// Refuses a later format before it tries to make sense of it.
pub(super) fn parse<T: DeserializeOwned>(what: &str, json: &[u8]) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let unreadable = |error| Error::Incompatible(format!("{what} cannot be read: {error}"));
    match serde_json::from_slice::<Versioned>(json).map_err(unreadable)?.format {
        FORMAT => serde_json::from_slice(json).map_err(unreadable),
        format => Err(Error::Incompatible(format!(
            "{what} has format {format}; use the later kasen-streams that wrote it"
        ))),
    }
}

impl Register<'_> {
    pub fn topic(&self) -> String {
        format!("{}-layout", self.config.application_id)
    }

    fn admin(&self) -> Admin {
        Admin::new(self.client)
    }

    pub async fn read(&self) -> Result<Option<Registered>> {
        let Some(topic) = self.find(&self.topic()).await? else { return Ok(None) };
        let partition = topic.partition(0);
        let start = reader::offset(self.client, &partition, OffsetSpec::Earliest).await?;
        let end = reader::offset(self.client, &partition, OffsetSpec::LastStable).await?;
        let (mut stretch, mut last) = (Stretch::new(self.client, partition, start..end)?, None);
        while stretch
            .read(|record| last = record.value.map(|value| (record.offset.0, value.to_vec())))
            .await?
        {}
        let Some((revision, json)) = last else { return Ok(None) };
        Ok(Some(Registered { revision, ..parse(&format!("the record in topic {}", topic.name), &json)? }))
    }

    /// Stores `new` together with the group's offsets, unless `old` is no longer the latest.
    pub async fn replace(
        &self,
        old: Option<&Registered>,
        new: &mut Registered,
        offsets: BTreeMap<TopicPartition, Offset>,
    ) -> Result<()> {
        let topic = self.topic();
        self.ensure(self.internal(&topic, 1).config("cleanup.policy", "compact"), &topic).await?;
        let mut config = ProducerConfig::default();
        (config.transactional_id, config.transaction_timeout) =
            (Some(topic.clone()), self.config.transaction_timeout);
        let mut producer = TransactionalProducer::start(self.client, config).await?;
        if self.read().await?.map(|latest| latest.revision) != old.map(|old| old.revision) {
            return Err(Error::Unavailable(
                "another instance has changed the application meanwhile; try again".into(),
            ));
        }
        let (mut transaction, json) =
            (producer.begin().await?, serde_json::to_vec(new).expect("a layout is plain data"));
        let delivery = transaction.send(Record::new(&topic).partition(0).key("layout").value(&json)).await?;
        transaction.add_offsets(Progress::of_group(&self.config.application_id, offsets))?;
        transaction.commit().await?;
        new.revision = delivery.await?.offset.map_or(0, |offset| offset.0);
        Ok(())
    }

    /// Makes the topics that `layout` needs beyond those that are `known`, and widens those that have to be.
    pub async fn provide(&self, layout: Layout, mut known: BTreeMap<String, Uuid>) -> Result<Registered> {
        let id = &self.config.application_id;
        let changelogs = layout.stages.iter().filter(|(_, stage)| stage.is_stateful);
        let changelogs = changelogs
            .map(|(name, stage)| (layout.changelog(id, name), stage.tasks, ("cleanup.policy", "compact")));
        // Records are deleted once they have been processed, and never before.
        let repartitions = layout
            .repartitions()
            .map(|(name, it)| (layout.input_topic(id, name), it.partitions, ("retention.ms", "-1")));
        for (name, partitions, (key, value)) in Vec::from_iter(changelogs.chain(repartitions)) {
            let topic = match known.get(&name) {
                Some(id) => self.recognize(&name, *id).await?,
                None => self.ensure(self.internal(&name, partitions).config(key, value), &name).await?,
            };
            if topic.partitions < partitions {
                self.admin().add_partitions(&name, partitions).await?;
            }
            known.insert(name, topic.id);
        }
        Ok(Registered { format: FORMAT, layout, topics: known, revision: 0 })
    }

    pub fn new_topic(&self, name: &str, partitions: i32) -> NewTopic {
        NewTopic::new(name)
            .partitions(partitions)
            .replication_factor(self.config.replication_factor.unwrap_or(-1))
            .config(
                "max.message.bytes",
                (self.config.max_record_bytes.max(1 << 20) + RECORD_OVERHEAD).to_string(),
            )
    }

    fn internal(&self, name: &str, partitions: i32) -> NewTopic {
        self.new_topic(name, partitions)
            .config("segment.bytes", (self.config.max_record_bytes + (64 << 20)).to_string())
            .config("retention.bytes", "-1")
            .config("message.timestamp.type", "CreateTime")
            .config("message.timestamp.after.max.ms", i64::MAX.to_string())
    }

    pub async fn find(&self, name: &str) -> Result<Option<TopicInfo>> {
        match self.admin().describe_topic(name).await {
            Ok(topic) => Ok(Some(TopicInfo {
                name: name.into(),
                id: topic.id,
                partitions: topic.partitions.len() as i32,
            })),
            Err(error) if error.code() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Like `find`, for a topic that should be there, though perhaps only just.
    pub async fn expect(&self, name: &str) -> Result<Option<TopicInfo>> {
        let began = tokio::time::Instant::now();
        loop {
            match self.find(name).await? {
                None if began.elapsed() < SPREADING => tokio::time::sleep(Duration::from_millis(100)).await,
                found => return Ok(found),
            }
        }
    }

    pub async fn recognize(&self, name: &str, id: Uuid) -> Result<TopicInfo> {
        self.expect(name).await?.filter(|topic| topic.id == id).ok_or_else(|| {
            Error::Lost(format!("the internal topic {name} has been deleted; resume from a savepoint, or reset the application"))
        })
    }

    pub async fn ensure(&self, topic: NewTopic, name: &str) -> Result<TopicInfo> {
        if let Some(found) = self.find(name).await? {
            return Ok(found);
        }
        if let Err(error) = self.admin().create_topic(&topic).await
            && error.code() != Some(ErrorCode::TOPIC_ALREADY_EXISTS)
        {
            return Err(error.into());
        }
        self.expect(name)
            .await?
            .ok_or_else(|| Error::Unavailable(format!("topic {name} was created, but is not there yet")))
    }
}
