//! OffsetFetch (key 9), versions 1-10.
//!
//! A partition without a committed offset, even in an unknown group or topic, gets offset -1 and no
//! error. Version 8 asks for several groups, and version 10 names topics by id. A group or an offset that
//! is asked for twice is sent once, so that a small request cannot ask for a huge response. From version 7
//! a client may refuse offsets that an open transaction can still replace, and from version 9 a member
//! of the consumer protocol names itself and its epoch.

use std::collections::BTreeSet;
use std::sync::Arc;

use kasen_coordinator::{CommittedOffset, Shard, TopicIds, partition_for};
use kasen_metadata::{Image, OFFSETS_TOPIC, Topic};
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::offset_fetch_request::{OffsetFetchRequestGroup, OffsetFetchRequestTopics};
use kasen_wire::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use kasen_wire::messages::{OffsetFetchRequest, OffsetFetchResponse};
use kasen_wire::{ApiKey, ErrorCode, LeaderEpoch, Offset, TopicId, TopicPartition};

use crate::Broker;
use crate::api::{Api, Caller};
use crate::groups::offsets_of;

pub const API: Api = Api::new(ApiKey::OffsetFetch, 1..=10);

/// A topic of the request, and what the caller may know of it.
type Wanted<'a> = (&'a OffsetFetchRequestTopics, Result<&'a Arc<Topic>, ErrorCode>);

pub async fn handle(caller: &Caller, request: OffsetFetchRequest) -> OffsetFetchResponse {
    if caller.version < 8 {
        return fetch_single_group(caller, request).await;
    }
    let (mut groups, mut seen) = (Vec::new(), BTreeSet::new());
    for group in &request.groups {
        if !seen.insert(&group.group_id) {
            continue;
        }
        let (topics, error_code) = match fetch(caller, group, request.require_stable).await {
            Ok(topics) => (topics, ErrorCode::NONE),
            Err(error) => (Vec::new(), error),
        };
        groups.push(OffsetFetchResponseGroup { group_id: group.group_id.clone(), topics, error_code });
    }
    OffsetFetchResponse { groups, ..Default::default() }
}

async fn fetch_single_group(caller: &Caller, request: OffsetFetchRequest) -> OffsetFetchResponse {
    let wanted: Option<Vec<_>> = request.topics.map(|topics| {
        let topics = topics.into_iter().map(|topic| OffsetFetchRequestTopics {
            name: topic.name,
            topic_id: TopicId::ZERO,
            partition_indexes: topic.partition_indexes,
        });
        topics.collect()
    });
    let wanted = OffsetFetchRequestGroup { group_id: request.group_id, topics: wanted, ..Default::default() };
    let topics = match fetch(caller, &wanted, request.require_stable).await {
        Ok(topics) => topics,
        // Version 1 has no place for the group's error.
        Err(error) if caller.version < 2 => {
            wanted.topics.iter().flatten().map(|topic| nothing(topic, error)).collect()
        }
        Err(error_code) => return OffsetFetchResponse { error_code, ..Default::default() },
    };
    let topics = topics.into_iter().map(|topic| {
        let partitions = topic.partitions.into_iter().map(|partition| OffsetFetchResponsePartition {
            partition_index: partition.partition_index,
            committed_offset: partition.committed_offset,
            committed_leader_epoch: partition.committed_leader_epoch,
            metadata: partition.metadata,
            error_code: partition.error_code,
        });
        OffsetFetchResponseTopic { name: topic.name, partitions: partitions.collect() }
    });
    OffsetFetchResponse { topics: topics.collect(), ..Default::default() }
}

/// No list of topics means all of them.
async fn fetch(
    caller: &Caller,
    request: &OffsetFetchRequestGroup,
    require_stable: bool,
) -> Result<Vec<OffsetFetchResponseTopics>, ErrorCode> {
    let group = &request.group_id;
    caller.require(Operation::Describe, ResourceType::Group, group)?;
    let image = confirmed_image(&caller.broker, group).await?;
    let wanted: Option<Vec<_>> = request.topics.as_ref().map(|topics| {
        let id = |topic: &OffsetFetchRequestTopics| (caller.version >= 10).then_some(topic.topic_id);
        let find = |topic: &OffsetFetchRequestTopics| {
            offsets_of(caller, Operation::Describe, &image, &topic.name, id(topic))
        };
        topics.iter().map(|topic| (topic, find(topic))).collect()
    });
    let read = |shard: &Shard, ids: TopicIds| {
        if request.member_id.is_some() || request.member_epoch >= 0 {
            shard.admit_fetch(
                group,
                request.member_id.as_deref().unwrap_or_default(),
                request.member_epoch,
            )?;
        }
        let mut topics = match &wanted {
            Some(wanted) => some(wanted, |at| shard.offset(group, at, ids)),
            None => all(shard.offsets(group, ids).collect()),
        };
        if require_stable {
            hide_unstable(&mut topics, &image, |partition| shard.is_pending(group, partition));
        }
        Ok::<_, ErrorCode>(topics)
    };
    let mut topics = caller.broker.groups.read(group, read).await??;
    if wanted.is_none() {
        topics.retain(|topic| caller.may_quietly(Operation::Describe, ResourceType::Topic, &topic.name));
    }
    Ok(topics)
}

/// A coordinator that has been replaced would answer with old offsets.
async fn confirmed_image(broker: &Broker, group: &str) -> Result<Arc<Image>, ErrorCode> {
    let count = broker.view().image.topic(OFFSETS_TOPIC).ok_or(ErrorCode::NOT_COORDINATOR)?.partitions.len();
    let view = broker.confirmed_view(&[(OFFSETS_TOPIC, partition_for(group, count as i32))]).await;
    Ok(view.map_err(|_| ErrorCode::NOT_COORDINATOR)?.image.clone())
}

fn hide_unstable(
    topics: &mut [OffsetFetchResponseTopics],
    image: &Image,
    is_pending: impl Fn(&TopicPartition) -> bool,
) {
    for topic in topics {
        // A topic that this broker has only just heard of is answered as unknown, which must not pass for stable.
        let name =
            image.topic_by_id(topic.topic_id).map_or(topic.name.as_str().into(), |topic| topic.name.clone());
        for answer in topic.partitions.iter_mut().filter(|answer| !answer.error_code.is_error()) {
            if is_pending(&TopicPartition::new(name.clone(), answer.partition_index)) {
                *answer = absent(answer.partition_index, ErrorCode::UNSTABLE_OFFSET_COMMIT);
            }
        }
    }
}

fn some<'a>(
    wanted: &[Wanted<'_>],
    committed: impl Fn(&TopicPartition) -> Option<&'a CommittedOffset>,
) -> Vec<OffsetFetchResponseTopics> {
    let mut sent = BTreeSet::new();
    let answer = |&(wanted, topic): &Wanted<'_>| {
        let topic = match topic {
            Ok(topic) => topic,
            Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => return nothing(wanted, ErrorCode::NONE),
            Err(error) => return nothing(wanted, error),
        };
        let partitions = wanted.partition_indexes.iter().filter_map(|&index| {
            match committed(&TopicPartition::new(topic.name.clone(), index)) {
                Some(offset) => sent.insert((topic.id, index)).then(|| present(index, offset)),
                None => Some(absent(index, ErrorCode::NONE)),
            }
        });
        OffsetFetchResponseTopics {
            name: wanted.name.clone(),
            topic_id: topic.id,
            partitions: partitions.collect(),
        }
    };
    wanted.iter().map(answer).collect()
}

fn all(offsets: Vec<(&TopicPartition, &CommittedOffset)>) -> Vec<OffsetFetchResponseTopics> {
    let topics = offsets.chunk_by(|a, b| a.0.topic == b.0.topic).map(|offsets| OffsetFetchResponseTopics {
        name: offsets[0].0.topic.to_string(),
        topic_id: offsets[0].1.topic_id,
        partitions: offsets.iter().map(|(at, offset)| present(at.partition, offset)).collect(),
    });
    topics.collect()
}

fn nothing(wanted: &OffsetFetchRequestTopics, error: ErrorCode) -> OffsetFetchResponseTopics {
    let partitions = wanted.partition_indexes.iter().map(|&index| absent(index, error)).collect();
    OffsetFetchResponseTopics { name: wanted.name.clone(), topic_id: wanted.topic_id, partitions }
}

fn present(partition_index: i32, committed: &CommittedOffset) -> OffsetFetchResponsePartitions {
    OffsetFetchResponsePartitions {
        partition_index,
        committed_offset: committed.offset.0,
        committed_leader_epoch: committed.leader_epoch.max(LeaderEpoch::NONE).0,
        metadata: Some(committed.metadata.clone()),
        error_code: ErrorCode::NONE,
    }
}

fn absent(partition_index: i32, error_code: ErrorCode) -> OffsetFetchResponsePartitions {
    OffsetFetchResponsePartitions {
        partition_index,
        committed_offset: Offset::NONE.0,
        error_code,
        ..Default::default()
    }
}
