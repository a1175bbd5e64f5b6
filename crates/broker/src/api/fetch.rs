//! Fetch (key 1), versions 4-18.
//!
//! Without transactions the last stable offset is the high watermark, and nothing is ever aborted.

use std::collections::BTreeMap;
use std::time::Duration;

use kasen_wire::messages::fetch_request::{FetchTopic, ForgottenTopic};
use kasen_wire::messages::fetch_response::{
    EpochEndOffset, FetchableTopicResponse, LeaderIdAndEpoch, NodeEndpoint, PartitionData,
};
use kasen_wire::messages::{FetchRequest, FetchResponse};
use kasen_wire::{ApiKey, ErrorCode, LeaderEpoch, NodeId, Offset, Records, TopicId};

use crate::api::{Api, Caller};
use crate::fetch::{Bounds, Fetch, Outcome, Plan, TopicRef, Wanted};
use crate::outbox::Outbox;
use crate::view::View;

pub const API: Api = Api::new(ApiKey::Fetch, 4..=18);

const FIRST_WITH_STORAGE_ERROR: i16 = 6;
const FIRST_WITH_TOPIC_IDS: i16 = 13;
const FIRST_WITH_LEADER_HINTS: i16 = 16;
const READ_COMMITTED: i8 = 1;

/// The response's records are left with `outbox`, so it must be the next one put there.
pub async fn handle(
    caller: &Caller,
    mut request: FetchRequest,
    abandoned: impl Future<Output = ()>,
    outbox: &mut Outbox,
) -> FetchResponse {
    let broker = &caller.broker;
    let refusal = |error_code| FetchResponse { error_code, ..Default::default() };
    let plan = match plan(caller, &mut request) {
        Ok(plan) => plan,
        Err(code) => return refusal(code),
    };

    let (mut fetch, settings) = {
        let view = broker.view();
        (Fetch::new(&view, &plan.wanted), view.settings.clone())
    };
    if request.replica_id.max(request.replica_state.replica_id) >= 0 {
        fetch.refuse_follower();
    }
    let max_bytes = size(request.max_bytes).min(settings.fetch.max_bytes);
    let max_wait = Duration::from_millis(size(request.max_wait_ms) as u64).min(settings.network.max_idle);
    fetch.wait(size(request.min_bytes).min(max_bytes), max_wait, abandoned).await;
    let outcomes = fetch.read(max_bytes).await;

    let slots = settings.fetch.session_slots;
    let (session_id, is_news) =
        match broker.fetch_sessions.respond(&plan, &outcomes, slots, broker.env.random.as_ref()) {
            Ok(session) => session,
            Err(code) => return refusal(code),
        };
    let mut response = FetchResponse { session_id, ..Default::default() };
    let mut current_topic = None;
    for ((wanted, outcome), _) in
        plan.wanted.iter().zip(outcomes).zip(is_news).filter(|(_, is_news)| *is_news)
    {
        let mut data = partition_data(caller.version, request.isolation_level, outcome, outbox);
        data.partition_index = wanted.partition;
        if caller.version >= FIRST_WITH_LEADER_HINTS
            && matches!(data.error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::FENCED_LEADER_EPOCH)
        {
            hint_at_leader(caller, &broker.view(), wanted, &mut data, &mut response.node_endpoints);
        }
        if current_topic.replace(&wanted.topic) != Some(&wanted.topic) {
            response.responses.push(match &wanted.topic {
                TopicRef::Name(name) => {
                    FetchableTopicResponse { topic: name.to_string(), ..Default::default() }
                }
                TopicRef::Id(id) => FetchableTopicResponse { topic_id: *id, ..Default::default() },
            });
        }
        response.responses.last_mut().expect("the topic was pushed").partitions.push(data);
    }
    response
}

fn size(declared: i32) -> usize {
    usize::try_from(declared).unwrap_or(0)
}

fn plan(caller: &Caller, request: &mut FetchRequest) -> Result<Plan, ErrorCode> {
    let uses_topic_ids = caller.version >= FIRST_WITH_TOPIC_IDS;
    let topic_ref = |name: String, id: TopicId| {
        if uses_topic_ids { TopicRef::Id(id) } else { TopicRef::Name(name.into()) }
    };
    let listed = request.topics.drain(..).flat_map(|FetchTopic { topic, topic_id, partitions }| {
        let topic = topic_ref(topic, topic_id);
        partitions.into_iter().map(move |partition| Wanted {
            topic: topic.clone(),
            partition: partition.partition,
            offset: Offset(partition.fetch_offset),
            max_bytes: size(partition.partition_max_bytes),
            current_leader_epoch: LeaderEpoch(partition.current_leader_epoch).max(LeaderEpoch::NONE),
            last_fetched_epoch: LeaderEpoch(partition.last_fetched_epoch),
        })
    });
    let forgotten =
        request.forgotten_topics_data.drain(..).flat_map(|ForgottenTopic { topic, topic_id, partitions }| {
            let topic = topic_ref(topic, topic_id);
            partitions.into_iter().map(move |partition| (topic.clone(), partition))
        });
    let session = (request.session_id, request.session_epoch);
    caller.broker.fetch_sessions.plan(session, uses_topic_ids, each_once(listed), forgotten)
}

/// As in Kafka, a partition that is listed again keeps its place and takes the later values.
fn each_once(listed: impl Iterator<Item = Wanted>) -> Vec<Wanted> {
    let (mut places, mut distinct) = (BTreeMap::new(), Vec::new());
    for wanted in listed {
        let place = *places.entry((wanted.topic.clone(), wanted.partition)).or_insert(distinct.len());
        match distinct.get_mut(place) {
            Some(earlier) => *earlier = wanted,
            None => distinct.push(wanted),
        }
    }
    distinct
}

fn partition_data(version: i16, isolation_level: i8, outcome: Outcome, outbox: &mut Outbox) -> PartitionData {
    let empty = PartitionData {
        high_watermark: -1,
        aborted_transactions: None,
        records: Some(Records::Bytes(Default::default())),
        ..Default::default()
    };
    let within = |Bounds { log_start, high_watermark }| PartitionData {
        high_watermark: high_watermark.0,
        last_stable_offset: high_watermark.0,
        log_start_offset: log_start.0,
        ..empty.clone()
    };
    match outcome {
        Outcome::Records(bounds, slice) => PartitionData {
            aborted_transactions: (isolation_level == READ_COMMITTED).then(Vec::new),
            records: Some(outbox.records(slice)),
            ..within(bounds)
        },
        Outcome::Diverged(bounds, epoch, end) => PartitionData {
            diverging_epoch: EpochEndOffset { epoch: epoch.0, end_offset: end.0 },
            ..within(bounds)
        },
        Outcome::Failed(ErrorCode::KAFKA_STORAGE_ERROR) if version < FIRST_WITH_STORAGE_ERROR => {
            PartitionData { error_code: ErrorCode::NOT_LEADER_OR_FOLLOWER, ..empty }
        }
        Outcome::Failed(
            error_code @ (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::UNKNOWN_TOPIC_ID),
        ) => PartitionData { error_code, aborted_transactions: Some(Vec::new()), ..empty },
        Outcome::Failed(error_code) => PartitionData { error_code, ..empty },
    }
}

/// Saves the client a Metadata request (KIP-951).
fn hint_at_leader(
    caller: &Caller,
    view: &View,
    wanted: &Wanted,
    data: &mut PartitionData,
    nodes: &mut Vec<NodeEndpoint>,
) {
    let TopicRef::Id(id) = wanted.topic else { return };
    let Some(partition) = view.image.topic_by_id(id).and_then(|topic| topic.partition(wanted.partition))
    else {
        return;
    };
    let NodeId(node_id) = partition.leader;
    data.current_leader = LeaderIdAndEpoch { leader_id: node_id, leader_epoch: partition.leader_epoch.0 };
    if let Some(leader) = view.image.broker(partition.leader)
        && let Some(endpoint) = leader.endpoints.get(&*caller.listener)
        && nodes.iter().all(|node| node.node_id != node_id)
    {
        nodes.push(NodeEndpoint {
            node_id,
            host: endpoint.host.clone(),
            port: endpoint.port.into(),
            rack: leader.rack.clone(),
        });
    }
}
