//! AddOffsetsToTxn (key 25), versions 0-4.
//!
//! It adds the group's partition of the offsets topic. Producers send it before they look for the group's
//! coordinator, so it may be the first request to need that topic.

use kasen_coordinator::partition_for;
use kasen_metadata::OFFSETS_TOPIC;
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};
use kasen_wire::records::Producer;
use kasen_wire::{ApiError, ApiKey, ErrorCode, ProducerId, TopicPartition};

use super::find_coordinator::Kind;
use crate::api::{Api, Caller};
use crate::transactions::{Admission, Admit, code_for};

pub const API: Api = Api::new(ApiKey::AddOffsetsToTxn, 0..=4);

pub async fn handle(caller: &Caller, request: AddOffsetsToTxnRequest) -> AddOffsetsToTxnResponse {
    let error = add(caller, request).await.err();
    let error_code = error.map_or(ErrorCode::NONE, |error| code_for(&error, caller.version >= 2));
    AddOffsetsToTxnResponse { error_code, throttle_time_ms: 0 }
}

async fn add(caller: &Caller, request: AddOffsetsToTxnRequest) -> Result<(), ApiError> {
    caller.require(Operation::Write, ResourceType::TransactionalId, &request.transactional_id)?;
    caller.require(Operation::Read, ResourceType::Group, &request.group_id)?;
    let broker = &caller.broker;
    Kind::Group.ensure_topic(broker).await?;
    let topic =
        broker.view().image.topic(OFFSETS_TOPIC).cloned().ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)?;
    let index = partition_for(&request.group_id, topic.partitions.len() as i32);
    let admit = Admit {
        transactional_id: request.transactional_id,
        producer: Producer { id: ProducerId(request.producer_id), epoch: request.producer_epoch },
        partitions: vec![(topic.id, TopicPartition::new(topic.name.clone(), index))],
        admission: Admission::Enrol,
    };
    broker.admit_here(&admit).await.map(drop)
}
