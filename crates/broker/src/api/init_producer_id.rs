//! InitProducerId (key 22), versions 0-5.
//!
//! An idempotent producer always gets a new id, from a block that the controller has committed, so no
//! id is given twice. Blocks that a log knows an id of are skipped, or a new producer's first batch could
//! pass for a retry. Transactional ids are refused.

use std::time::Duration;

use kasen_wire::messages::{InitProducerIdRequest, InitProducerIdResponse};
use kasen_wire::{ApiKey, ErrorCode};
use tokio::time::timeout;

use crate::Broker;
use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::InitProducerId, 0..=5);

/// Requests queue for one block, and without a quorum each would wait out those before it.
const MAX_WAIT: Duration = Duration::from_secs(10);

pub async fn handle(caller: &Caller, request: InitProducerIdRequest) -> InitProducerIdResponse {
    let is_half_given = (request.producer_id == -1) != (request.producer_epoch == -1);
    let outcome = match request.transactional_id.as_deref() {
        _ if is_half_given => Err(ErrorCode::INVALID_REQUEST),
        // Every client retries after this code, which is not so for the controller's own.
        None => timeout(MAX_WAIT, next_id(&caller.broker))
            .await
            .ok()
            .flatten()
            .ok_or(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
        Some("") => Err(ErrorCode::INVALID_REQUEST),
        Some(_) => Err(ErrorCode::UNSUPPORTED_VERSION),
    };
    match outcome {
        Ok(producer_id) => InitProducerIdResponse { producer_id, producer_epoch: 0, ..Default::default() },
        Err(error_code) => InitProducerIdResponse { error_code, producer_epoch: -1, ..Default::default() },
    }
}

async fn next_id(broker: &Broker) -> Option<i64> {
    let mut block = broker.producer_ids.lock().await;
    loop {
        if let Some(id) = block.next() {
            return Some(id);
        }
        let view = broker.view();
        let known = view.replicas().flat_map(|(replica, _)| replica.log().producers());
        let in_use =
            known.map(|producer| producer.id).filter(|id| *id >= view.image.next_producer_id()).collect();
        *block = broker.allocate_producer_ids(in_use).await.ok()?;
    }
}
