//! InitProducerId (key 22), versions 0-5.
//!
//! An idempotent producer always gets a new id. A transactional one asks its coordinator, which fences the
//! id's last holder. Version 6, for two-phase commit, is not served: Kafka too leaves it off by default.

use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::{InitProducerIdRequest, InitProducerIdResponse};
use kasen_wire::records::Producer;
use kasen_wire::{ApiError, ApiKey, ErrorCode, ProducerId};

use crate::api::{Api, Caller};
use crate::groups::duration_ms;
use crate::shards::Access;
use crate::transactions::code_for;

pub const API: Api = Api::new(ApiKey::InitProducerId, 0..=5);

pub async fn handle(caller: &Caller, request: InitProducerIdRequest) -> InitProducerIdResponse {
    match init(caller, request).await {
        Ok(Producer { id, epoch }) => {
            InitProducerIdResponse { producer_id: id.0, producer_epoch: epoch, ..Default::default() }
        }
        Err(error) => {
            let error_code = code_for(&error, caller.version >= 4);
            InitProducerIdResponse { error_code, producer_epoch: -1, ..Default::default() }
        }
    }
}

async fn init(caller: &Caller, request: InitProducerIdRequest) -> Result<Producer, ApiError> {
    match &request.transactional_id {
        Some(id) => caller.require(Operation::Write, ResourceType::TransactionalId, id)?,
        None if caller.may_on_some(Operation::Write, ResourceType::Topic) => {}
        None => caller.require_on_cluster(Operation::IdempotentWrite)?,
    }
    let broker = &caller.broker;
    let current = match (request.producer_id, request.producer_epoch) {
        (-1, -1) => None,
        (-1, _) | (_, -1) => return Err(ErrorCode::INVALID_REQUEST.into()),
        (id, epoch) => Some(Producer { id: ProducerId(id), epoch }),
    };
    let Some(id) = &request.transactional_id else {
        return Ok(Producer { id: broker.next_producer_id().await?, epoch: 0 });
    };
    let timeout = duration_ms(request.transaction_timeout_ms);
    broker.coordinate(id, Access::Write, |shard, step| shard.init(id, timeout, current, step)).await
}
