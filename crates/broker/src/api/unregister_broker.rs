//! UnregisterBroker (key 64), version 0.
//!
//! Says that a broker is gone for good: elections, deleted topics and feature levels stop waiting for it.

use kasen_metadata::controller;
use kasen_wire::access::Operation;
use kasen_wire::messages::{UnregisterBrokerRequest, UnregisterBrokerResponse};
use kasen_wire::{ApiKey, NodeId};

use crate::admin::{Terms, code_and_message};
use crate::api::{Api, Caller};
use crate::control::Forwarded;

pub const API: Api = Api::new(ApiKey::UnregisterBroker, 0..=0);

pub async fn handle(caller: &Caller, request: UnregisterBrokerRequest) -> UnregisterBrokerResponse {
    if let Err(denial) = caller.require_on_cluster(Operation::Alter) {
        return request.refuse(&denial.into());
    }
    let id = NodeId(request.broker_id);
    let outcome =
        caller.broker.change(Terms::default(), |image| controller::unregister_broker(image, id)).await;
    if outcome.is_ok() {
        tracing::info!(broker = id.0, "unregistered a broker");
    }
    let (error_code, error_message) = code_and_message(&outcome);
    UnregisterBrokerResponse { error_code, error_message, throttle_time_ms: 0 }
}
