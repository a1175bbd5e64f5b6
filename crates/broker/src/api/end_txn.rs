//! EndTxn (key 26), versions 0-5.
//!
//! It is answered once the decision has committed, and the markers follow. Version 5 is transactions
//! version 2: it raises the producer's epoch, and returns the new one.

use kasen_coordinator::transactions::Protocol;
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::{EndTxnRequest, EndTxnResponse};
use kasen_wire::records::{Outcome, Producer};
use kasen_wire::{ApiKey, ProducerId};

use crate::api::{Api, Caller};
use crate::shards::Access;
use crate::transactions::code_for;

pub const API: Api = Api::new(ApiKey::EndTxn, 0..=5);

pub async fn handle(caller: &Caller, request: EndTxnRequest) -> EndTxnResponse {
    let id = &request.transactional_id;
    if let Err(denial) = caller.require(Operation::Write, ResourceType::TransactionalId, id) {
        return EndTxnResponse { error_code: denial.into(), ..Default::default() };
    }
    let producer = Producer { id: ProducerId(request.producer_id), epoch: request.producer_epoch };
    let outcome = if request.committed { Outcome::Commit } else { Outcome::Abort };
    let protocol = if caller.version >= 5 { Protocol::V2 } else { Protocol::Old };
    let ended = caller
        .broker
        .coordinate(id, Access::Write, |shard, step| shard.end(id, producer, outcome, protocol, step));
    match ended.await {
        Ok(next) => {
            EndTxnResponse { producer_id: next.id.0, producer_epoch: next.epoch, ..Default::default() }
        }
        Err(error) => {
            EndTxnResponse { error_code: code_for(&error, caller.version >= 2), ..Default::default() }
        }
    }
}
