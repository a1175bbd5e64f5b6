//! LeaveGroup (key 13), versions 0-5.
//!
//! From version 3 one request can remove several members, and each gets its own result.

use kasen_coordinator::Identity;
use kasen_wire::messages::leave_group_request::MemberIdentity;
use kasen_wire::messages::leave_group_response::MemberResponse;
use kasen_wire::messages::{LeaveGroupRequest, LeaveGroupResponse};
use kasen_wire::{ApiKey, ErrorCode};

use crate::api::{Api, Caller};
use crate::groups::joinable;

pub const API: Api = Api::new(ApiKey::LeaveGroup, 0..=5);

pub async fn handle(caller: &Caller, mut request: LeaveGroupRequest) -> LeaveGroupResponse {
    if caller.version < 3 {
        request.members = vec![MemberIdentity { member_id: request.member_id, ..Default::default() }];
    }
    let (error_code, members) = match leave(caller, &request.group_id, request.members).await {
        Ok(members) if caller.version < 3 => (members[0].error_code, Vec::new()),
        Ok(members) => (ErrorCode::NONE, members),
        Err(error) => (error, Vec::new()),
    };
    LeaveGroupResponse { error_code, members, throttle_time_ms: 0 }
}

async fn leave(
    caller: &Caller,
    group: &str,
    members: Vec<MemberIdentity>,
) -> Result<Vec<MemberResponse>, ErrorCode> {
    let leavers: Vec<_> = members
        .iter()
        .map(|member| Identity {
            member_id: &member.member_id,
            instance_id: member.group_instance_id.as_deref(),
        })
        .collect();
    let outcomes = caller
        .broker
        .groups
        .change(joinable(caller, group)?, |shard, step| Ok(shard.leave(group, &leavers, step)))
        .await?;
    let results = members.into_iter().zip(outcomes).map(|(member, outcome)| MemberResponse {
        member_id: member.member_id,
        group_instance_id: member.group_instance_id,
        error_code: outcome.err().unwrap_or_default(),
    });
    Ok(results.collect())
}
