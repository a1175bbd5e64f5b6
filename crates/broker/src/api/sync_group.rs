//! SyncGroup (key 14), versions 0-5.
//!
//! The response waits until the leader's assignments are stored.

use kasen_coordinator::{Identity, SyncRequest, Synced};
use kasen_wire::messages::{SyncGroupRequest, SyncGroupResponse};
use kasen_wire::{ApiKey, ErrorCode};

use crate::api::{Api, Caller};
use crate::groups::joinable;

pub const API: Api = Api::new(ApiKey::SyncGroup, 0..=5);

pub async fn handle(caller: &Caller, request: SyncGroupRequest) -> SyncGroupResponse {
    match sync(caller, request).await {
        Ok(Synced { protocol_type, protocol, assignment }) => SyncGroupResponse {
            protocol_type: Some(protocol_type),
            protocol_name: Some(protocol),
            assignment,
            ..Default::default()
        },
        Err(error_code) => SyncGroupResponse { error_code, ..Default::default() },
    }
}

async fn sync(caller: &Caller, request: SyncGroupRequest) -> Result<Synced, ErrorCode> {
    if caller.version >= 5 && (request.protocol_type.is_none() || request.protocol_name.is_none()) {
        return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    }
    let assignments =
        request.assignments.into_iter().map(|share| (share.member_id, share.assignment)).collect();
    let sync = |waiter| SyncRequest {
        from: Identity { member_id: &request.member_id, instance_id: request.group_instance_id.as_deref() },
        generation: request.generation_id,
        protocol_type: request.protocol_type.as_deref(),
        protocol: request.protocol_name.as_deref(),
        assignments,
        waiter,
    };
    match caller.broker.groups.sync(joinable(caller, &request.group_id)?, sync).await {
        // Older clients do not expect it here. The loaded group will not know of this rebalance anyway.
        Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS) => Err(ErrorCode::REBALANCE_IN_PROGRESS),
        outcome => outcome,
    }
}
