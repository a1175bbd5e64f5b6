//! Creating, altering and deleting a mirror.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use futures_util::{StreamExt, stream};
use kasen_coordinator::Pattern;
use kasen_metadata::controller::{self, Amendment};
use kasen_metadata::{ClientProperties, Image, Mirror};
use kasen_mirror::{Plan, Source};
use kasen_wire::{ApiError, ErrorCode, TopicPartition};
use serde::{Deserialize, Serialize};

use super::ChangeMirror;
use super::steward::abridged;
use crate::Broker;
use crate::admin::invalid_request;

const DEFAULT_INTERVAL_MS: u64 = 5000;
const INTERVALS_MS: RangeInclusive<u64> = 100..=3_600_000;
const MAX_DEFINITION_BYTES: usize = 256 << 10;
const PROBES_AT_ONCE: usize = 16;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    pub name: String,
    pub source: String,
    pub topics: String,
    #[serde(default)]
    pub client: BTreeMap<String, String>,
    pub throttle: Option<u64>,
    pub interval_ms: Option<u64>,
    pub groups: Option<bool>,
    pub acls: Option<bool>,
    pub schemas: Option<bool>,
    #[serde(default)]
    pub reverse: bool,
    #[serde(default)]
    pub dry_run: bool,
}

/// What is left out stays.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Alteration {
    pub source: Option<String>,
    pub topics: Option<String>,
    pub client: Option<BTreeMap<String, String>>,
    /// Zero lifts it.
    pub throttle: Option<u64>,
    pub interval_ms: Option<u64>,
}

#[derive(Serialize)]
pub struct Creation {
    pub name: String,
    pub source_cluster: String,
    pub topics: Vec<String>,
    pub not_carried: Vec<String>,
}

impl Broker {
    pub async fn create_mirror(&self, definition: Definition) -> Result<Creation, ApiError> {
        let mut mirror = Mirror {
            name: definition.name,
            source: definition.source,
            source_cluster: String::new(),
            client: ClientProperties(definition.client),
            topics: definition.topics,
            throttle: definition.throttle.filter(|rate| *rate > 0),
            interval_ms: definition.interval_ms.unwrap_or(DEFAULT_INTERVAL_MS),
            carries_groups: definition.groups.unwrap_or(true),
            carries_acls: definition.acls.unwrap_or(true),
            carries_schemas: definition.schemas.unwrap_or(true),
            reverses: definition.reverse,
            is_promoted: false,
        };
        mirror.source_cluster = self.reach(&mirror).await?;
        let source = Source::new(&mirror, &self.env)?;
        let mut draft = Image::clone(&self.quorum.image());
        controller::create_mirror(&draft, &mirror)?.0.iter().for_each(|record| draft.apply(record));
        let mut plan = match definition.dry_run {
            true => {
                find_old_formats(&source, self.plan_mirror(&source, &mirror, || draft.clone()).await?).await
            }
            false => {
                self.ask_controller(ChangeMirror::Create(mirror.clone())).await?;
                match self.follow_source(&source, &mirror).await {
                    // It exists now, and its steward goes on trying. But whoever reverses must learn of the tails.
                    Err(error) if !mirror.reverses => Plan { notes: vec![error.message], ..Plan::default() },
                    plan => plan?,
                }
            }
        };
        plan.notes.extend(source.belongings().await);
        let Mirror { name, source_cluster, .. } = mirror;
        Ok(Creation {
            name,
            source_cluster,
            topics: Vec::from_iter(plan.topics),
            not_carried: abridged(plan.notes),
        })
    }

    pub async fn alter_mirror(&self, name: &str, change: Alteration) -> Result<(), ApiError> {
        let old = self.newest_mirror(name).await?;
        let has_login = old.client.0.keys().any(|key| key.starts_with("sasl."));
        if has_login
            && change.client.is_none()
            && change.source.as_ref().is_some_and(|source| *source != old.source)
        {
            return Err(invalid_request(
                "A stored login is sent to no other address; give --source-config again.",
            ));
        }
        let is_rerouted = change.source.is_some() || change.client.is_some();
        let mirror = Mirror {
            source: change.source.unwrap_or(old.source),
            topics: change.topics.unwrap_or(old.topics),
            client: change.client.map_or(old.client, ClientProperties),
            throttle: change.throttle.or(old.throttle).filter(|rate| *rate > 0),
            interval_ms: change.interval_ms.unwrap_or(old.interval_ms),
            ..old
        };
        if is_rerouted { self.reach(&mirror).await.map(drop) } else { check(&mirror) }?;
        self.ask_controller(ChangeMirror::Alter(mirror)).await.map(drop)
    }

    pub async fn delete_mirror(&self, name: &str, with_topics: bool) -> Result<(), ApiError> {
        if with_topics && !self.view().settings.topics.allow_delete {
            return Err(ApiError::new(ErrorCode::TOPIC_DELETION_DISABLED, "delete.topic.enable is false."));
        }
        self.ask_controller(ChangeMirror::Delete { name: name.to_owned(), with_topics }).await.map(drop)
    }

    /// An empty report brings this node's metadata up to the controller's.
    pub(super) async fn newest_mirror(&self, name: &str) -> Result<Mirror, ApiError> {
        self.ask_controller(ChangeMirror::Report(Vec::new())).await?;
        Ok(Mirror::clone(controller::find_mirror(&self.quorum.image(), name)?))
    }

    /// Returns the source's cluster id.
    async fn reach(&self, mirror: &Mirror) -> Result<String, ApiError> {
        check(mirror)?;
        Ok(Source::new(mirror, &self.env)?.cluster_id().await?)
    }
}

fn check(mirror: &Mirror) -> Result<(), ApiError> {
    let texts =
        mirror.client.0.iter().flat_map(|(key, value)| [key, value]).chain([&mirror.source, &mirror.topics]);
    if texts.map(String::len).sum::<usize>() > MAX_DEFINITION_BYTES {
        return Err(invalid_request(format!("A mirror's definition may take {MAX_DEFINITION_BYTES} bytes.")));
    } else if !INTERVALS_MS.contains(&mirror.interval_ms) {
        let (least, most) = INTERVALS_MS.into_inner();
        return Err(invalid_request(format!("Give the mirror an interval of {least} to {most} ms.")));
    }
    Pattern::new(&mirror.topics).map(drop)
}

async fn find_old_formats(source: &Source, mut plan: Plan) -> Plan {
    let mut probes = Vec::new();
    for amendment in &plan.amendments {
        let Amendment::Topic(topic) = amendment else { continue };
        probes.extend((0..topic.partitions).map(|index| TopicPartition::new(&*topic.name, index)));
    }
    let probe = async |partition: TopicPartition| match source.begins_in_old_format(&partition).await {
        Ok(false) => None,
        Ok(true) => Some(format!(
            "{partition} begins with batches from before format v2 (Kafka 0.11), and would stop"
        )),
        Err(error) => Some(format!("{partition} cannot be read: {error}")),
    };
    let probes = Vec::from_iter(probes.into_iter().map(probe));
    let notes: Vec<_> = stream::iter(probes).buffered(PROBES_AT_ONCE).collect().await;
    plan.notes.extend(notes.into_iter().flatten());
    plan
}
