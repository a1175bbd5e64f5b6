//! OffsetCommit (key 8), versions 2-10.
//!
//! Partitions that do not exist are refused one by one, and the rest are stored together. Version 10
//! names topics by id.

use kasen_coordinator::{Commit, Identity, Position};
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kasen_wire::messages::{OffsetCommitRequest, OffsetCommitResponse};
use kasen_wire::{ApiKey, ErrorCode, LeaderEpoch, Offset};

use crate::api::{Api, Caller};
use crate::groups::{duration_ms, offsets_of, position};

pub const API: Api = Api::new(ApiKey::OffsetCommit, 2..=10);

const FIRST_WITH_MEMBER_EPOCHS: i16 = 9;
const DEFAULT_RETENTION: i64 = -1;

pub async fn handle(caller: &Caller, request: OffsetCommitRequest) -> OffsetCommitResponse {
    let image = caller.broker.view().image.clone();
    let permit =
        caller.require(Operation::Read, ResourceType::Group, &request.group_id).map_err(ErrorCode::from);
    let (mut topics, mut positions) = (Vec::new(), Vec::new());
    for wanted in request.topics.iter().filter(|topic| !topic.partitions.is_empty()) {
        let id = (caller.version >= 10).then_some(wanted.topic_id);
        let topic = permit.and_then(|()| offsets_of(caller, Operation::Read, &image, &wanted.name, id));
        let partitions = wanted.partitions.iter().map(|entry| {
            let (offset, epoch) = (Offset(entry.committed_offset), LeaderEpoch(entry.committed_leader_epoch));
            let metadata = entry.committed_metadata.as_deref();
            let accepted =
                topic.and_then(|topic| position(topic, entry.partition_index, offset, epoch, metadata));
            let error_code = accepted.map(|position| positions.push(position)).err().unwrap_or_default();
            OffsetCommitResponsePartition { partition_index: entry.partition_index, error_code }
        });
        let (name, topic_id) = (wanted.name.clone(), wanted.topic_id);
        topics.push(OffsetCommitResponseTopic { name, topic_id, partitions: partitions.collect() });
    }

    if !positions.is_empty() {
        let outcomes = commit(caller, &request, positions).await;
        let results = topics.iter_mut().flat_map(|topic| &mut topic.partitions);
        for (result, outcome) in results.filter(|result| !result.error_code.is_error()).zip(outcomes) {
            result.error_code = outcome;
        }
    }
    OffsetCommitResponse { topics, throttle_time_ms: 0 }
}

async fn commit(
    caller: &Caller,
    request: &OffsetCommitRequest,
    positions: Vec<Position<'_>>,
) -> Vec<ErrorCode> {
    let (group, count) = (&request.group_id, positions.len());
    let commit = Commit {
        from: Identity { member_id: &request.member_id, instance_id: request.group_instance_id.as_deref() },
        generation: request.generation_id_or_member_epoch,
        knows_member_epochs: caller.version >= FIRST_WITH_MEMBER_EPOCHS,
        retention: (request.retention_time_ms != DEFAULT_RETENTION)
            .then(|| duration_ms(request.retention_time_ms)),
        positions,
    };
    match caller.broker.groups.change(group, |shard, step| shard.commit(group, commit, step)).await {
        Ok(outcomes) => outcomes,
        Err(ErrorCode::GROUP_ID_NOT_FOUND) if caller.version < FIRST_WITH_MEMBER_EPOCHS => {
            vec![ErrorCode::ILLEGAL_GENERATION; count]
        }
        Err(error) => vec![error; count],
    }
}
