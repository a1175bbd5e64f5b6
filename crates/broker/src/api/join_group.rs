//! JoinGroup (key 11), versions 0-9.
//!
//! The response waits for the rebalance. From version 4 a new dynamic member is first given its id.

use kasen_coordinator::{JoinRequest, Joined, Profile, Protocol};
use kasen_wire::messages::join_group_response::JoinGroupResponseMember;
use kasen_wire::messages::{JoinGroupRequest, JoinGroupResponse};
use kasen_wire::{ApiKey, ErrorCode, Uuid};

use crate::api::{Api, Caller};
use crate::groups::{Admission, client_host, duration_ms, joinable};

pub const API: Api = Api::new(ApiKey::JoinGroup, 0..=9);

pub async fn handle(caller: &Caller, request: JoinGroupRequest) -> JoinGroupResponse {
    let member_id = request.member_id.clone();
    let (error_code, member_id) = match join(caller, request).await {
        Ok(Admission::Joined(joined)) => return accept(joined, caller.version),
        Ok(Admission::IdAssigned(id)) => (ErrorCode::MEMBER_ID_REQUIRED, id),
        Err(error @ (ErrorCode::GROUP_MAX_SIZE_REACHED | ErrorCode::GROUP_AUTHORIZATION_FAILED)) => {
            (error, String::new())
        }
        Err(error) => (error, member_id),
    };
    JoinGroupResponse { error_code, member_id, protocol_name: None, ..Default::default() }
}

async fn join(caller: &Caller, request: JoinGroupRequest) -> Result<Admission, ErrorCode> {
    let rebalance_ms =
        if caller.version == 0 { request.session_timeout_ms } else { request.rebalance_timeout_ms };
    let profile = Profile {
        instance_id: request.group_instance_id,
        client_id: caller.client_id.clone(),
        client_host: client_host(caller),
        session_timeout: duration_ms(request.session_timeout_ms),
        rebalance_timeout: duration_ms(rebalance_ms),
    };
    let protocols = request.protocols.into_iter();
    let join = |waiter| JoinRequest {
        member_id: request.member_id,
        profile,
        protocol_type: request.protocol_type,
        protocols: protocols.map(|offer| Protocol { name: offer.name, metadata: offer.metadata }).collect(),
        in_two_steps: caller.version >= 4,
        random: Uuid::from_random(caller.broker.env.random.bytes()),
        waiter,
    };
    caller.broker.groups.join(joinable(caller, &request.group_id)?, join).await
}

fn accept(mut joined: Joined, version: i16) -> JoinGroupResponse {
    // An older client cannot be told to skip the assignment, so it is told that another member leads.
    if let Some(former_id) = joined.replaced_leader.take_if(|_| version < 9) {
        joined.leader = former_id;
        joined.members.clear();
    }
    let members = joined.members.into_iter().map(|member| JoinGroupResponseMember {
        member_id: member.id,
        group_instance_id: member.instance_id,
        metadata: member.metadata,
    });
    JoinGroupResponse {
        generation_id: joined.generation,
        protocol_type: Some(joined.protocol_type),
        protocol_name: Some(joined.protocol),
        leader: joined.leader,
        skip_assignment: joined.replaced_leader.is_some(),
        member_id: joined.member_id,
        members: members.collect(),
        ..Default::default()
    }
}
