//! DescribeTopicPartitions (key 75), version 0.
//!
//! Topics come in the order of their names, a page of partitions at a time. No names means every topic.

use std::collections::BTreeSet;

use kasen_metadata::{Past, is_internal_topic};
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition, DescribeTopicPartitionsResponseTopic,
};
use kasen_wire::messages::{DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse};
use kasen_wire::{ApiKey, ErrorCode};

use crate::admin::numbers;
use crate::admin::states::{Outlook, PartitionState};
use crate::admin::topics::absence;
use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::DescribeTopicPartitions, 0..=0);

pub async fn handle(
    caller: &Caller,
    request: DescribeTopicPartitionsRequest,
) -> DescribeTopicPartitionsResponse {
    let view = caller.broker.view();
    let limit =
        request.response_partition_limit.min(view.settings.topics.describe_partition_limit).max(1) as usize;
    let names: BTreeSet<&str> = request.topics.iter().map(|topic| topic.name.as_str()).collect();
    let start = match &request.cursor {
        None => ("", 0),
        Some(cursor) => match usize::try_from(cursor.partition_index) {
            Ok(index) if names.is_empty() || names.contains(&*cursor.topic_name) => {
                (&*cursor.topic_name, index)
            }
            _ => return refusal(&request),
        },
    };
    let outlook = Outlook { view: &view, listener: &caller.listener };
    if names.is_empty() {
        let all = view.image.topics().map(|topic| &*topic.name).skip_while(|name| *name < start.0);
        let visible = all.filter(|name| caller.may_quietly(Operation::Describe, ResourceType::Topic, name));
        return page(caller, outlook, visible, start, limit);
    }
    let (visible, denied): (Vec<&str>, Vec<&str>) =
        names.range(start.0..).partition(|name| caller.may(Operation::Describe, ResourceType::Topic, name));
    let mut response = page(caller, outlook, visible.into_iter(), start, limit);
    response
        .topics
        .extend(denied.into_iter().map(|name| refused(name, ErrorCode::TOPIC_AUTHORIZATION_FAILED)));
    response
}

fn page<'a>(
    caller: &Caller,
    outlook: Outlook<'_>,
    names: impl Iterator<Item = &'a str>,
    (first_name, first_index): (&str, usize),
    mut room: usize,
) -> DescribeTopicPartitionsResponse {
    let mut response = DescribeTopicPartitionsResponse::default();
    let cursor =
        |name: &str, index: usize| Some(Cursor { topic_name: name.into(), partition_index: index as i32 });
    for name in names {
        if room == 0 {
            response.next_cursor = cursor(name, 0);
            break;
        }
        let mut answer = DescribeTopicPartitionsResponseTopic {
            name: Some(name.to_owned()),
            is_internal: is_internal_topic(name),
            topic_authorized_operations: caller.allowed_operations(ResourceType::Topic, name),
            ..Default::default()
        };
        if let Some(topic) = outlook.view.image.topic(name) {
            let first = if name == first_name { first_index } else { 0 };
            answer.topic_id = topic.id;
            answer.partitions = outlook.partitions(topic, first).take(room).map(partition).collect();
            room -= answer.partitions.len();
            let next = first + answer.partitions.len();
            if next < topic.partitions.len() {
                response.next_cursor = cursor(name, next);
            }
        } else {
            answer.error_code = absence(name).code;
        }
        response.topics.push(answer);
        if response.next_cursor.is_some() {
            break;
        }
    }
    response
}

fn partition(state: PartitionState<'_>) -> DescribeTopicPartitionsResponsePartition {
    let once_complete = state.metadata.candidates.iter().filter(|candidate| candidate.past != Past::Behind);
    DescribeTopicPartitionsResponsePartition {
        // Here a missing leader is a fact to report, not an error.
        error_code: ErrorCode::NONE,
        partition_index: state.index,
        leader_id: state.leader.unwrap_or(-1),
        leader_epoch: state.metadata.leader_epoch.0,
        replica_nodes: numbers(&state.metadata.replicas),
        isr_nodes: numbers(&state.metadata.isr),
        eligible_leader_replicas: Some(numbers(&state.metadata.elr)),
        last_known_elr: Some(once_complete.map(|candidate| candidate.node.0).collect()),
        offline_replicas: state.offline,
    }
}

/// For a cursor with a negative index, or on a topic that was not asked for.
fn refusal(request: &DescribeTopicPartitionsRequest) -> DescribeTopicPartitionsResponse {
    let topics = request.topics.iter().map(|topic| refused(&topic.name, ErrorCode::INVALID_REQUEST));
    DescribeTopicPartitionsResponse { topics: topics.collect(), ..Default::default() }
}

fn refused(name: &str, error_code: ErrorCode) -> DescribeTopicPartitionsResponseTopic {
    DescribeTopicPartitionsResponseTopic { error_code, name: Some(name.to_owned()), ..Default::default() }
}
