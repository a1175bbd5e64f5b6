//! TxnOffsetCommit (key 28), versions 0-6.
//!
//! From version 5 it adds the group's partition to the transaction by itself. Before, the producer must
//! have done so. Version 6 names topics by id, and has the errors of OffsetCommit.

use kasen_coordinator::{Commit, Identity, Position, partition_for};
use kasen_metadata::OFFSETS_TOPIC;
use kasen_replication::{Gate, Ticket};
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kasen_wire::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};
use kasen_wire::records::Producer;
use kasen_wire::{ApiKey, ErrorCode, LeaderEpoch, Offset, ProducerId, TopicPartition};

use crate::api::{Api, Caller};
use crate::groups::{offsets_of, position};
use crate::transactions::Admission;

pub const API: Api = Api::new(ApiKey::TxnOffsetCommit, 0..=6);

const FIRST_THAT_RETRIES_LOADS: i16 = 2;
const FIRST_WITH_ABORTABLE: i16 = 4;
const FIRST_THAT_ENROLS: i16 = 5;
const FIRST_WITH_TOPIC_IDS: i16 = 6;

pub async fn handle(caller: &Caller, request: TxnOffsetCommitRequest) -> TxnOffsetCommitResponse {
    let image = caller.broker.view().image.clone();
    let permit = caller
        .require(Operation::Write, ResourceType::TransactionalId, &request.transactional_id)
        .and_then(|()| caller.require(Operation::Read, ResourceType::Group, &request.group_id))
        .map_err(ErrorCode::from);
    let (mut topics, mut positions) = (Vec::new(), Vec::new());
    for wanted in request.topics.iter().filter(|topic| !topic.partitions.is_empty()) {
        let id = (caller.version >= FIRST_WITH_TOPIC_IDS).then_some(wanted.topic_id);
        let topic = permit.and_then(|()| offsets_of(caller, Operation::Read, &image, &wanted.name, id));
        let mut partitions = Vec::new();
        for entry in &wanted.partitions {
            let (offset, epoch) = (Offset(entry.committed_offset), LeaderEpoch(entry.committed_leader_epoch));
            let position = topic.and_then(|topic| {
                position(topic, entry.partition_index, offset, epoch, entry.committed_metadata.as_deref())
            });
            let error_code = position.map(|position| positions.push(position)).err().unwrap_or_default();
            partitions.push(TxnOffsetCommitResponsePartition {
                partition_index: entry.partition_index,
                error_code,
            });
        }
        topics.push(TxnOffsetCommitResponseTopic {
            name: wanted.name.clone(),
            topic_id: wanted.topic_id,
            partitions,
        });
    }

    if !positions.is_empty() {
        let count = positions.len();
        let outcomes = commit(caller, &request, positions).await;
        let outcomes = outcomes.unwrap_or_else(|error| vec![translate(error, caller.version); count]);
        let accepted =
            topics.iter_mut().flat_map(|topic| &mut topic.partitions).filter(|at| !at.error_code.is_error());
        accepted.zip(outcomes).for_each(|(answer, outcome)| answer.error_code = outcome);
    }
    TxnOffsetCommitResponse { topics, throttle_time_ms: 0 }
}

async fn commit(
    caller: &Caller,
    request: &TxnOffsetCommitRequest,
    positions: Vec<Position<'_>>,
) -> Result<Vec<ErrorCode>, ErrorCode> {
    if request.group_id.is_empty() {
        return Err(ErrorCode::INVALID_GROUP_ID);
    }
    let producer = Producer { id: ProducerId(request.producer_id), epoch: request.producer_epoch };
    let ticket = admit(caller, request, producer).await?;
    let commit = Commit {
        from: Identity { member_id: &request.member_id, instance_id: request.group_instance_id.as_deref() },
        generation: request.generation_id_or_member_epoch,
        knows_member_epochs: true,
        retention: None,
        positions,
    };
    caller.broker.groups.commit_in_transaction(&request.group_id, producer, ticket, commit).await
}

/// Makes sure that the transaction's marker will come to the group's partition.
async fn admit(
    caller: &Caller,
    request: &TxnOffsetCommitRequest,
    producer: Producer,
) -> Result<Option<Ticket>, ErrorCode> {
    let (gate, partition) = {
        let view = caller.broker.view();
        let topic = view.topic(OFFSETS_TOPIC).map_err(|_| ErrorCode::NOT_COORDINATOR)?;
        let index = partition_for(&request.group_id, topic.partitions.len() as i32);
        let replica = topic.replica(index).map_err(|_| ErrorCode::NOT_COORDINATOR)?;
        let gate = replica.transaction_gate(producer).map_err(|error| error.code);
        (gate, (topic.metadata.id, TopicPartition::new(OFFSETS_TOPIC, index)))
    };
    if matches!(gate, Err(ErrorCode::INVALID_PRODUCER_EPOCH)) {
        caller.broker.report_outrun(&request.transactional_id, producer).await;
    }
    let Gate::Ask(ticket) = gate? else { return Ok(None) };
    let admission = if caller.version >= FIRST_THAT_ENROLS { Admission::Enrol } else { Admission::Verify };
    let verdicts = caller
        .broker
        .admit_to_transaction(&request.transactional_id, producer, vec![partition], admission)
        .await;
    verdicts.into_iter().collect::<Result<(), _>>().map_err(|error| error.code)?;
    Ok(Some(ticket))
}

fn translate(error: ErrorCode, version: i16) -> ErrorCode {
    match error {
        ErrorCode::PRODUCER_FENCED => ErrorCode::INVALID_PRODUCER_EPOCH,
        ErrorCode::NOT_LEADER_OR_FOLLOWER => ErrorCode::NOT_COORDINATOR,
        ErrorCode::TRANSACTION_ABORTABLE if version < FIRST_WITH_ABORTABLE => ErrorCode::INVALID_TXN_STATE,
        ErrorCode::CONCURRENT_TRANSACTIONS if version < FIRST_THAT_ENROLS => {
            ErrorCode::COORDINATOR_NOT_AVAILABLE
        }
        ErrorCode::COORDINATOR_LOAD_IN_PROGRESS if version < FIRST_THAT_RETRIES_LOADS => {
            ErrorCode::COORDINATOR_NOT_AVAILABLE
        }
        ErrorCode::GROUP_ID_NOT_FOUND | ErrorCode::STALE_MEMBER_EPOCH if version < FIRST_WITH_TOPIC_IDS => {
            ErrorCode::ILLEGAL_GENERATION
        }
        other => other,
    }
}
