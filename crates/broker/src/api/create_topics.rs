//! CreateTopics (key 19), versions 2-7.
//!
//! Each topic gets its own result, unless together they have too many partitions. The answer comes once
//! the topics can be written to.

use std::sync::Arc;

use kasen_metadata::controller::{self, Layout, NewTopic};
use kasen_metadata::{Configs, Image, METADATA_TOPIC, Topic};
use kasen_settings::{Settings, TopicPolicy};
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::create_topics_request::CreatableTopic;
use kasen_wire::messages::create_topics_response::{CreatableTopicConfigs, CreatableTopicResult};
use kasen_wire::messages::{CreateTopicsRequest, CreateTopicsResponse};
use kasen_wire::{ApiError, ApiKey, ErrorCode, Uuid};

use crate::admin::configs::check_topic_configs;
use crate::admin::topics::initial_configs;
use crate::admin::{Terms, code_and_message, drop_repeats, invalid_request, node_ids, refusals};
use crate::api::{Api, Caller};
use crate::quotas::Mutations;

pub const API: Api = Api::new(ApiKey::CreateTopics, 2..=7);

const FIRST_WITH_STRICT_QUOTA: i16 = 6;
const FIRST_VERSION_WITH_CONFIGS: i16 = 5;

pub async fn handle(caller: &Caller, request: CreateTopicsRequest) -> CreateTopicsResponse {
    let CreateTopicsRequest { mut topics, timeout_ms, validate_only } = request;
    let broker = &caller.broker;
    let settings = broker.live_settings();
    let repeats = drop_repeats(&mut topics, |topic| topic.name.clone());
    let refusals = refusals(topics.iter().map(|topic| &topic.name), &repeats, |name| match name {
        // Nobody may create it, which the controller explains.
        METADATA_TOPIC => Ok(()),
        _ => Ok(caller.require_creation(name)?),
    });

    let accepted = topics.iter().filter(|topic| !refusals.contains_key(&topic.name));
    let total = accepted.map(|topic| partition_count(topic, &settings.topics)).sum();
    let mut mutations = Mutations::of(caller, FIRST_WITH_STRICT_QUOTA, validate_only);
    let create = |image: &Image, topic: &CreatableTopic| {
        refusals.get(&topic.name).cloned().map_or(Ok(()), Err)?;
        controller::check_topic_is_new(image, &topic.name)?;
        let configs = configs(topic, &settings)?;
        let layout = layout(topic, &settings.topics)?;
        let id = Uuid::from_random(broker.env.random.bytes());
        let (records, new) =
            controller::create_topic(image, NewTopic { name: &topic.name, id, layout, configs })?;
        mutations.admit(new.partitions.len()).map(|()| (records, new))
    };
    let check_total = |_: &Image| controller::check_new_partition_count(total);
    let outcomes =
        broker.change_each(Terms { validate_only, timeout_ms }, &topics, check_total, create).await;

    for topic in outcomes.iter().flatten().filter(|_| !validate_only) {
        tracing::info!(topic = &*topic.name, id = %topic.id, partitions = topic.partitions.len(), "created a topic");
    }
    let results = topics.into_iter().zip(outcomes);
    let topics = results.map(|(topic, outcome)| result(caller, topic.name, outcome, &settings));
    CreateTopicsResponse { topics: topics.collect(), throttle_time_ms: mutations.throttle_time_ms() }
}

fn partition_count(topic: &CreatableTopic, policy: &TopicPolicy) -> usize {
    match layout(topic, policy) {
        Ok(Layout::Counts { partitions, .. }) => usize::try_from(partitions).unwrap_or(0),
        Ok(Layout::Assigned(assignments)) => assignments.len(),
        Err(_) => 0,
    }
}

fn layout(topic: &CreatableTopic, policy: &TopicPolicy) -> Result<Layout, ApiError> {
    let (partitions, replicas) = (topic.num_partitions, topic.replication_factor);
    if topic.assignments.is_empty() {
        return Ok(Layout::Counts {
            partitions: if partitions == -1 { policy.default_partitions } else { partitions },
            replication_factor: if replicas == -1 { policy.default_replication_factor } else { replicas },
        });
    }
    if (partitions, replicas) != (-1, -1) {
        return Err(invalid_request(
            "With an assignment, send -1 as the partition count and replication factor.",
        ));
    }
    let assignments =
        topic.assignments.iter().map(|given| (given.partition_index, node_ids(&given.broker_ids)));
    Ok(Layout::Assigned(assignments.collect()))
}

fn configs(topic: &CreatableTopic, settings: &Settings) -> Result<Configs, ApiError> {
    let mut configs = initial_configs(&topic.name, settings);
    for config in &topic.configs {
        let value = config.value.clone().ok_or_else(|| {
            let message = format!("{} is null; give it a value, or leave it out.", config.name);
            ApiError::new(ErrorCode::INVALID_CONFIG, message)
        })?;
        configs.insert(config.name.clone(), value);
    }
    check_topic_configs(settings, &topic.name, &configs)?;
    Ok(configs)
}

fn result(
    caller: &Caller,
    name: String,
    outcome: Result<Arc<Topic>, ApiError>,
    settings: &Settings,
) -> CreatableTopicResult {
    let (error_code, error_message) = code_and_message(&outcome);
    let mut result = CreatableTopicResult { name, error_code, error_message, ..Default::default() };
    if let Ok(topic) = outcome
        && caller.version >= FIRST_VERSION_WITH_CONFIGS
    {
        result.topic_id = topic.id;
        if !caller.may_quietly(Operation::DescribeConfigs, ResourceType::Topic, &topic.name) {
            result.topic_config_error_code = ErrorCode::TOPIC_AUTHORIZATION_FAILED;
            return result;
        }
        let configs =
            settings.describe_topic(&topic.configs).into_iter().map(|entry| CreatableTopicConfigs {
                name: entry.name,
                value: entry.value,
                read_only: entry.read_only,
                config_source: entry.source.code(),
                is_sensitive: entry.sensitive,
            });
        result.num_partitions = topic.partitions.len() as i32;
        result.replication_factor = topic.replication_factor() as i16;
        result.configs = Some(configs.collect());
    }
    result
}
