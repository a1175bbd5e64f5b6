//! Creating a topic from what another left in the bucket. Its leaders then copy the objects.

use std::collections::BTreeMap;
use std::sync::Arc;

use kasen_metadata::controller::{self, Layout, NewTopic};
use kasen_metadata::{Configs, Decision, Image, Tiered};
use kasen_tier::{Found, Home, Tier, TierError};
use kasen_wire::{ApiError, ErrorCode, LeaderEpoch, Offset, TopicId, Uuid};
use serde::{Deserialize, Serialize};

use crate::Broker;
use crate::admin::configs::check_topic_configs;
use crate::admin::invalid_request;
use crate::api::Caller;
use crate::quotas::Mutations;

const ENABLE: &str = "remote.storage.enable";
/// They were about the old topic's end, or about the old cluster's nodes.
const NOT_INHERITED: [&str; 6] = [
    ENABLE,
    "remote.log.copy.disable",
    "remote.log.delete.on.disable",
    "remote.log.restore.on.disable",
    "leader.replication.throttled.replicas",
    "follower.replication.throttled.replicas",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Restore {
    /// The name that it had.
    pub topic: String,
    /// Needed if several topics had that name.
    pub id: Option<String>,
    name: Option<String>,
    replication_factor: Option<i16>,
    /// `None` leaves out a setting that it had.
    #[serde(default)]
    configs: BTreeMap<String, Option<String>>,
    /// Whether a partition whose manifest is damaged may begin empty.
    #[serde(default)]
    skip_unreadable: bool,
}

#[derive(Serialize)]
pub struct StoredTopic {
    name: String,
    id: String,
    partitions: i32,
    stored_partitions: usize,
    bytes: u64,
    written_at: i64,
    state: State,
    /// By partition.
    unreadable: BTreeMap<i32, String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    /// By this cluster, which goes on replacing its objects.
    InUse,
    /// By this cluster, which is about to remove its objects.
    Deleted,
    Restorable,
}

#[derive(Serialize)]
pub struct Restored {
    name: String,
    id: String,
    partitions: Vec<RestoredPartition>,
    configs: Configs,
}

#[derive(Serialize)]
struct RestoredPartition {
    partition: i32,
    start_offset: Offset,
    end_offset: Offset,
    bytes: u64,
}

/// What the controller is asked for.
#[derive(Clone, Serialize, Deserialize)]
pub struct Restoration {
    name: String,
    id: TopicId,
    partition_count: i32,
    replication_factor: i16,
    configs: Configs,
    partitions: BTreeMap<i32, Tiered>,
    least_epoch: LeaderEpoch,
    source: TopicId,
    was_deleted: bool,
}

impl Restore {
    pub fn new_name(&self) -> &str {
        self.name.as_ref().unwrap_or(&self.topic)
    }

    fn choose(&self, mut lives: Vec<Found>) -> Result<Found, ApiError> {
        let topic = &self.topic;
        lives.retain(|it| {
            it.label.topic == *topic && self.id.as_ref().is_none_or(|id| *id == it.topic.to_string())
        });
        if lives.len() > 1 {
            let ids = Vec::from_iter(lives.iter().map(|it| it.topic.to_string())).join(", ");
            return Err(invalid_request(format!(
                "The bucket holds {} topics that were named '{topic}'; list them, and choose one by its id: {ids}.",
                lives.len()
            )));
        }
        lives.pop().ok_or_else(|| {
            let id = self.id.as_ref().map(|id| format!(" with the id {id}")).unwrap_or_default();
            let message = format!(
                "The bucket holds no topic '{topic}'{id}; list its topics, check remote.storage.url, and look in \
                 the node's log for manifests that it cannot read."
            );
            ApiError::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, message)
        })
    }

    fn configs_over(&self, inherited: &Configs) -> Result<Configs, ApiError> {
        let mut configs = inherited.clone();
        configs.retain(|key, _| !NOT_INHERITED.contains(&key.as_str()));
        configs.insert(ENABLE.into(), "true".into());
        for (key, value) in &self.configs {
            match value {
                Some(value) => configs.insert(key.clone(), value.clone()),
                None => configs.remove(key),
            };
        }
        if !kasen_metadata::is_tiering_enabled(&configs) {
            let message = format!("A restored topic begins with {ENABLE}=true; turn that off afterwards.");
            return Err(ApiError::new(ErrorCode::INVALID_CONFIG, message));
        }
        Ok(configs)
    }
}

impl Restoration {
    pub fn decide(&self, image: &Image) -> Decision<()> {
        let Restoration { ref name, id, replication_factor, source, .. } = *self;
        // The request may be a repeated one.
        if image.topic_by_id(id).is_some() || state_of(image, id) == State::Deleted {
            return Ok((Vec::new(), ()));
        }
        match state_of(image, source) {
            State::InUse => return Err(in_use(source)),
            State::Restorable if self.was_deleted => return Err(purged()),
            State::Deleted if image.is_being_purged(source) => return Err(purged()),
            State::Restorable | State::Deleted => {}
        }
        let layout = Layout::Counts { partitions: self.partition_count, replication_factor };
        let new = NewTopic { name, id, layout, configs: self.configs.clone() };
        let (records, _) = controller::restore_topic(image, new, self.partitions.clone(), self.least_epoch)?;
        Ok((records, ()))
    }

    fn report(self) -> Restored {
        let partition = |partition| {
            let held = self.partitions.get(&partition).map(|it| (it.start, it.next_offset(), it.bytes));
            let (start_offset, end_offset, bytes) = held.unwrap_or((Offset(0), Offset(0), 0));
            RestoredPartition { partition, start_offset, end_offset, bytes }
        };
        let partitions = (0..self.partition_count).map(partition).collect();
        Restored { name: self.name, id: self.id.to_string(), partitions, configs: self.configs }
    }
}

impl Broker {
    /// By name, the newest first.
    pub(crate) async fn stored_topics(&self) -> Result<Vec<StoredTopic>, ApiError> {
        let mut found = self.bucket()?.catalogue().await.map_err(unreadable)?;
        found.sort_by(|a, b| (&a.label.topic, b.written_at).cmp(&(&b.label.topic, a.written_at)));
        let image = self.quorum.image();
        let stored = |it: Found| StoredTopic {
            id: it.topic.to_string(),
            partitions: it.label.partitions,
            stored_partitions: it.partitions.len(),
            bytes: it.partitions.values().map(|summary| summary.bytes).sum(),
            written_at: it.written_at.0,
            state: state_of(&image, it.topic),
            unreadable: it
                .unreadable
                .iter()
                .map(|(&partition, error)| (partition, error.to_string()))
                .collect(),
            name: it.label.topic,
        };
        Ok(found.into_iter().map(stored).collect())
    }

    fn bucket(&self) -> Result<&Arc<Tier>, ApiError> {
        let lack = || invalid_request("This node has no bucket; ask a broker that has remote.storage.url.");
        self.tiering.tier().ok_or_else(lack)
    }
}

impl Caller {
    pub(crate) async fn restore_topic(&self, restore: &Restore) -> Result<Restored, ApiError> {
        let (broker, name) = (&self.broker, restore.new_name());
        self.require_creation(name)?;
        // Taken first, so that a removal that ends while the bucket is being read is noticed.
        let image = broker.quorum.image();
        controller::check_topic_is_new(&image, name)?;
        let found = restore.choose(broker.bucket()?.catalogue().await.map_err(unreadable)?)?;
        if let Some((partition, error)) =
            found.unreadable.first_key_value().filter(|_| !restore.skip_unreadable)
        {
            return Err(invalid_request(format!(
                "Partition {partition} is unreadable, and would be empty; to accept that, ask to skip unreadable \
                 partitions. The cause: {error}"
            )));
        }
        // A topic that is deleted later may have been written after the bucket was read.
        let state = state_of(&image, found.topic);
        if state == State::InUse {
            return Err(in_use(found.topic));
        }
        let settings = broker.live_settings();
        let configs = restore.configs_over(&found.label.configs)?;
        check_topic_configs(&settings, name, &configs)?;
        let restoration = Restoration {
            name: name.to_owned(),
            id: Uuid::from_random(broker.env.random.bytes()),
            partition_count: found.label.partitions,
            replication_factor: restore
                .replication_factor
                .unwrap_or(settings.topics.default_replication_factor),
            configs,
            partitions: origins(&found),
            least_epoch: LeaderEpoch(found.epoch.0.saturating_add(1)),
            source: found.topic,
            was_deleted: state == State::Deleted,
        };
        Mutations::of(self, self.version, false).admit(found.label.partitions.max(0) as usize)?;
        broker.commit_restoration(restoration.clone()).await?;
        tracing::info!(topic = name, id = %restoration.id, from = %found.topic, "restored a topic");
        broker.views.caught_up(broker.quorum.image().index()).await;
        Ok(restoration.report())
    }
}

fn origins(found: &Found) -> BTreeMap<i32, Tiered> {
    let partitions = found.partitions.iter().map(|(&partition, summary)| {
        let tiered = Tiered {
            start: summary.start,
            end: summary.end,
            last_epoch: summary.last_epoch,
            bytes: summary.bytes,
            manifest: Some(summary.manifest.clone()),
            origin: Some(Home::new(found.founding, found.topic, partition).as_str().into()),
            is_cut: false,
            is_in_doubt: false,
            revision: 0,
        };
        (partition, tiered)
    });
    partitions.collect()
}

fn state_of(image: &Image, topic: TopicId) -> State {
    if image.topic_by_id(topic).is_some() {
        State::InUse
    } else if image.doomed_topics().any(|doomed| doomed == topic) {
        State::Deleted
    } else {
        State::Restorable
    }
}

fn in_use(topic: TopicId) -> ApiError {
    invalid_request(format!(
        "The topic with the id {topic} is in use in this cluster, so its objects keep changing; copy it with a client."
    ))
}

fn purged() -> ApiError {
    let message = "The deleted topic's grace period is over, and its objects are being removed.";
    ApiError::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, message)
}

fn unreadable(error: TierError) -> ApiError {
    ApiError::new(error.code(), format!("Cannot read the bucket: {error}"))
}
