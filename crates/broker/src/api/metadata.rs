//! Metadata (key 3), versions 0-13.
//!
//! Unfenced brokers are given at their address for the listener that was asked. A topic that is created on
//! first use is in the same answer, where Kafka makes the client ask again.

use std::collections::BTreeSet;

use kasen_metadata::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC, Topic, controller, is_internal_topic};
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::metadata_request::MetadataRequestTopic;
use kasen_wire::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kasen_wire::messages::{MetadataRequest, MetadataResponse};
use kasen_wire::{ApiKey, ErrorCode, TopicId};

use crate::admin::numbers;
use crate::admin::states::{Outlook, PartitionState};
use crate::admin::topics::absence;
use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::Metadata, 0..=13);

/// Versions 10 and 11 have the fields for asking by id, but not the permission.
const FIRST_VERSION_WITH_IDS: i16 = 12;
const FIRST_VERSION_WITH_LISTENER_ERRORS: i16 = 6;
const DENIED: ErrorCode = ErrorCode::TOPIC_AUTHORIZATION_FAILED;

enum Wanted<'a> {
    All,
    Names(BTreeSet<&'a str>),
    Ids(BTreeSet<TopicId>),
}

pub async fn handle(caller: &Caller, request: MetadataRequest) -> MetadataResponse {
    let Some(mut wanted) = Wanted::parse(request.topics.as_deref(), caller.version) else {
        return refusal(request);
    };
    let mut denied = Vec::new();
    if let Wanted::Names(names) = &mut wanted {
        let hidden = names.extract_if(.., |name| !caller.may(Operation::Describe, ResourceType::Topic, name));
        denied.extend(hidden.map(|name| echo(Some(name), TopicId::ZERO, DENIED)));
        if request.allow_auto_topic_creation {
            for name in create_missing(caller, names).await {
                names.remove(name);
                denied.push(absent(name, DENIED));
            }
        }
    }

    let view = caller.broker.view();
    let image = &view.image;
    let outlook = Outlook { view: &view, listener: &caller.listener };
    let version = caller.version;
    let is_visible = |name: &str| caller.may_quietly(Operation::Describe, ResourceType::Topic, name);
    let mut topics: Vec<_> = match wanted {
        Wanted::All => {
            let visible = image.topics().filter(|topic| is_visible(&topic.name));
            visible.map(|topic| describe(outlook, version, topic)).collect()
        }
        Wanted::Names(names) => names.into_iter().map(|name| describe_name(outlook, version, name)).collect(),
        Wanted::Ids(ids) => ids.into_iter().map(|id| describe_id(caller, outlook, id)).collect(),
    };
    if request.include_topic_authorized_operations {
        for topic in &mut topics {
            if let Some(name) = &topic.name {
                topic.topic_authorized_operations = caller.allowed_operations(ResourceType::Topic, name);
            }
        }
    }
    topics.append(&mut denied);
    let brokers = outlook.brokers().filter(|(info, _)| !info.fenced).map(|(info, endpoint)| {
        let (host, port) = (endpoint.host.clone(), endpoint.port.into());
        MetadataResponseBroker { node_id: info.id.0, host, port, rack: info.rack.clone() }
    });
    let wants_operations = request.include_cluster_authorized_operations;
    MetadataResponse {
        brokers: brokers.collect(),
        cluster_id: Some(image.cluster_id().to_owned()),
        controller_id: outlook.controller_id(),
        topics,
        cluster_authorized_operations: caller.cluster_operations(wants_operations),
        ..Default::default()
    }
}

impl Wanted<'_> {
    fn parse(topics: Option<&[MetadataRequestTopic]>, version: i16) -> Option<Wanted<'_>> {
        let topics = match topics {
            None => return Some(Wanted::All),
            // Version 0 has no null.
            Some([]) if version == 0 => return Some(Wanted::All),
            Some(topics) => topics,
        };
        let ids: BTreeSet<_> = topics.iter().map(|topic| topic.topic_id).filter(|id| !id.is_zero()).collect();
        if ids.is_empty() {
            topics.iter().map(|topic| topic.name.as_deref()).collect::<Option<_>>().map(Wanted::Names)
        } else {
            // As in Kafka, one id makes every name in the request count for nothing.
            (version >= FIRST_VERSION_WITH_IDS).then_some(Wanted::Ids(ids))
        }
    }
}

/// Returns those that the caller may not create.
async fn create_missing<'a>(caller: &Caller, names: &BTreeSet<&'a str>) -> Vec<&'a str> {
    let broker = &caller.broker;
    let view = broker.view();
    if !view.settings.topics.auto_create {
        return Vec::new();
    }
    let missing = names.iter().copied().filter(|name| view.image.topic(name).is_none());
    let (permitted, denied): (Vec<_>, Vec<_>) =
        missing.partition(|name| caller.require_creation(name).is_ok());
    let creatable =
        permitted.into_iter().filter(|name| controller::check_topic_is_new(&view.image, name).is_ok());
    let (internal, ordinary): (Vec<_>, Vec<_>) = creatable.partition(|name| is_internal_topic(name));
    if !ordinary.is_empty() {
        caller.auto_create_topics(&ordinary).await;
    }
    // A coordinator's topic needs that coordinator's layout and settings.
    for topic in internal {
        let outcome = match topic {
            OFFSETS_TOPIC => broker.create_offsets_topic().await,
            TRANSACTIONS_TOPIC if view.image.has_transactions() => broker.create_transactions_topic().await,
            _ => continue,
        };
        if let Err(error) = outcome {
            tracing::warn!(topic, error = error.message, "cannot create an internal topic");
        }
    }
    denied
}

fn describe_name(outlook: Outlook<'_>, version: i16, name: &str) -> MetadataResponseTopic {
    match outlook.view.image.topic(name) {
        Some(topic) => describe(outlook, version, topic),
        None => absent(name, absence(name).code),
    }
}

fn describe_id(caller: &Caller, outlook: Outlook<'_>, id: TopicId) -> MetadataResponseTopic {
    match caller.permitted_topic(Operation::Describe, &outlook.view.image, "", Some(id)) {
        Ok(name) => describe_name(outlook, caller.version, name),
        Err(error_code) => echo(None, id, error_code),
    }
}

fn absent(name: &str, error_code: ErrorCode) -> MetadataResponseTopic {
    MetadataResponseTopic {
        is_internal: is_internal_topic(name),
        ..echo(Some(name), TopicId::ZERO, error_code)
    }
}

/// Repeats what was asked, and adds nothing.
fn echo(name: Option<&str>, topic_id: TopicId, error_code: ErrorCode) -> MetadataResponseTopic {
    MetadataResponseTopic { error_code, name: name.map(str::to_owned), topic_id, ..Default::default() }
}

fn describe(outlook: Outlook<'_>, version: i16, topic: &Topic) -> MetadataResponseTopic {
    let partitions = outlook.partitions(topic, 0).map(|state| describe_partition(version, state));
    MetadataResponseTopic {
        name: Some(topic.name.to_string()),
        topic_id: topic.id,
        is_internal: topic.is_internal(),
        partitions: partitions.collect(),
        ..Default::default()
    }
}

fn describe_partition(version: i16, state: PartitionState<'_>) -> MetadataResponsePartition {
    let mut partition = MetadataResponsePartition {
        error_code: match state.leader {
            Ok(_) => ErrorCode::NONE,
            Err(code) if version >= FIRST_VERSION_WITH_LISTENER_ERRORS => code,
            Err(_) => ErrorCode::LEADER_NOT_AVAILABLE,
        },
        partition_index: state.index,
        leader_id: state.leader.unwrap_or(-1),
        leader_epoch: state.metadata.leader_epoch.0,
        replica_nodes: numbers(&state.metadata.replicas),
        isr_nodes: numbers(&state.metadata.isr),
        offline_replicas: state.offline,
    };
    // Clients of version 0 expect to find every replica among the brokers.
    if version == 0 && !partition.offline_replicas.is_empty() {
        partition.replica_nodes.retain(|id| !partition.offline_replicas.contains(id));
        partition.isr_nodes.retain(|id| !partition.offline_replicas.contains(id));
        if state.leader.is_ok() {
            partition.error_code = ErrorCode::REPLICA_NOT_AVAILABLE;
        }
    }
    partition
}

fn refusal(request: MetadataRequest) -> MetadataResponse {
    let error_code = ErrorCode::INVALID_REQUEST;
    let topics = request.topics.into_iter().flatten().map(|topic| MetadataResponseTopic {
        error_code,
        name: Some(topic.name.unwrap_or_default()),
        topic_id: topic.topic_id,
        ..Default::default()
    });
    MetadataResponse { error_code, topics: topics.collect(), ..Default::default() }
}
