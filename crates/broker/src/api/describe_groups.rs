//! DescribeGroups (key 15), versions 0-6.
//!
//! An unknown group, or one of the consumer protocol, is `Dead`, which is an error only from version 6. A
//! group that is asked for twice is sent once, so that a small request cannot ask for a huge response.

use std::collections::BTreeSet;

use kasen_coordinator::Description;
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use kasen_wire::messages::{DescribeGroupsRequest, DescribeGroupsResponse};
use kasen_wire::{ApiKey, ErrorCode};

use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::DescribeGroups, 0..=6);

pub async fn handle(caller: &Caller, request: DescribeGroupsRequest) -> DescribeGroupsResponse {
    let (mut groups, mut seen) = (Vec::new(), BTreeSet::new());
    for id in &request.groups {
        if !seen.insert(id) {
            continue;
        }
        let found = async {
            caller.require(Operation::Describe, ResourceType::Group, id)?;
            caller.broker.groups.read(id, |shard, _| shard.describe_classic(id)).await
        };
        let mut group = match found.await {
            Ok(Ok(description)) => described(description),
            Ok(Err(absence)) => DescribedGroup {
                error_code: if caller.version >= 6 { absence.code } else { ErrorCode::NONE },
                error_message: Some(absence.message),
                group_state: "Dead".to_owned(),
                ..Default::default()
            },
            Err(error_code) => DescribedGroup { error_code, ..Default::default() },
        };
        if request.include_authorized_operations && !group.error_code.is_error() {
            group.authorized_operations = caller.allowed_operations(ResourceType::Group, id);
        }
        groups.push(DescribedGroup { group_id: id.clone(), ..group });
    }
    DescribeGroupsResponse { groups, throttle_time_ms: 0 }
}

fn described(Description { summary, protocol, members }: Description) -> DescribedGroup {
    let members = members.into_iter().map(|member| DescribedGroupMember {
        member_id: member.id,
        group_instance_id: member.profile.instance_id,
        client_id: member.profile.client_id,
        client_host: member.profile.client_host,
        member_metadata: member.metadata,
        member_assignment: member.assignment,
    });
    DescribedGroup {
        group_state: summary.state.name().to_owned(),
        protocol_type: summary.protocol_type,
        protocol_data: protocol.unwrap_or_default(),
        members: members.collect(),
        ..Default::default()
    }
}
