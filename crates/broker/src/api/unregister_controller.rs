//! UnregisterController (key 94), version 0.
//!
//! Forgets a controller that no longer votes. One that still runs registers again at its next start.

use kasen_metadata::controller;
use kasen_wire::access::Operation;
use kasen_wire::messages::{UnregisterControllerRequest, UnregisterControllerResponse};
use kasen_wire::{ApiKey, NodeId};

use crate::admin::code_and_message;
use crate::api::{Api, Caller};
use crate::control::Forwarded;

pub const API: Api = Api::new(ApiKey::UnregisterController, 0..=0);

pub async fn handle(caller: &Caller, request: UnregisterControllerRequest) -> UnregisterControllerResponse {
    if let Err(denial) = caller.require_on_cluster(Operation::Alter) {
        return request.refuse(&denial.into());
    }
    let (quorum, id) = (&caller.broker.quorum, NodeId(request.controller_id));
    let is_voter = || quorum.status().voters.iter().any(|voter| voter.id == id);
    let outcome = quorum.decide(|image| controller::unregister_controller(image, id, is_voter())).await;
    let (error_code, error_message) = code_and_message(&outcome);
    UnregisterControllerResponse { error_code, error_message, throttle_time_ms: 0 }
}
