//! OffsetDelete (key 47), version 0.
//!
//! A group with members keeps the offsets of the topics that they consume.

use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::offset_delete_response::{
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use kasen_wire::messages::{OffsetDeleteRequest, OffsetDeleteResponse};
use kasen_wire::{ApiKey, ErrorCode, TopicPartition};

use crate::api::{Api, Caller};
use crate::groups::{named, offsets_of};

pub const API: Api = Api::new(ApiKey::OffsetDelete, 0..=0);

pub async fn handle(caller: &Caller, request: OffsetDeleteRequest) -> OffsetDeleteResponse {
    match delete(caller, request).await {
        Ok(topics) => OffsetDeleteResponse { topics, ..Default::default() },
        Err(error_code) => OffsetDeleteResponse { error_code, ..Default::default() },
    }
}

async fn delete(
    caller: &Caller,
    request: OffsetDeleteRequest,
) -> Result<Vec<OffsetDeleteResponseTopic>, ErrorCode> {
    caller.require(Operation::Delete, ResourceType::Group, &request.group_id)?;
    let group = named(&request.group_id)?;
    let image = caller.broker.view().image.clone();
    let (mut topics, mut existing) = (Vec::new(), Vec::new());
    for wanted in request.topics.into_iter().filter(|topic| !topic.partitions.is_empty()) {
        let topic = offsets_of(caller, Operation::Read, &image, &wanted.name, None);
        let partitions = wanted.partitions.iter().map(|entry| {
            let partition_index = entry.partition_index;
            let error_code = match topic {
                Ok(topic) if topic.partition(partition_index).is_some() => {
                    existing.push(TopicPartition::new(topic.name.clone(), partition_index));
                    ErrorCode::NONE
                }
                Ok(_) => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
                Err(code) => code,
            };
            OffsetDeleteResponsePartition { partition_index, error_code }
        });
        topics.push(OffsetDeleteResponseTopic { partitions: partitions.collect(), name: wanted.name });
    }

    let outcomes = caller
        .broker
        .groups
        .change(group, |shard, step| shard.delete_offsets(group, &existing, step))
        .await?;
    let results = topics.iter_mut().flat_map(|topic| &mut topic.partitions);
    for (result, outcome) in results.filter(|result| !result.error_code.is_error()).zip(outcomes) {
        result.error_code = outcome;
    }
    Ok(topics)
}
