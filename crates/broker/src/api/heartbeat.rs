//! Heartbeat (key 12), versions 0-4.

use kasen_coordinator::Identity;
use kasen_wire::messages::{HeartbeatRequest, HeartbeatResponse};
use kasen_wire::{ApiKey, ErrorCode};

use crate::api::{Api, Caller};
use crate::groups::joinable;

pub const API: Api = Api::new(ApiKey::Heartbeat, 0..=4);

pub async fn handle(caller: &Caller, request: HeartbeatRequest) -> HeartbeatResponse {
    let from = Identity { member_id: &request.member_id, instance_id: request.group_instance_id.as_deref() };
    let beat = async {
        caller
            .broker
            .groups
            .heartbeat(joinable(caller, &request.group_id)?, from, request.generation_id)
            .await
    };
    let error_code = match beat.await {
        // Sessions start when the load ends, so until then a member may carry on.
        Ok(()) | Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS) => ErrorCode::NONE,
        Err(error) => error,
    };
    HeartbeatResponse { error_code, throttle_time_ms: 0 }
}
