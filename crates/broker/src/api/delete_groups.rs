//! DeleteGroups (key 42), versions 0-3.
//!
//! Only an empty group can be deleted, and its offsets go with it. Each group gets one result.

use std::collections::BTreeSet;

use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::delete_groups_response::DeletableGroupResult;
use kasen_wire::messages::{DeleteGroupsRequest, DeleteGroupsResponse};
use kasen_wire::{ApiKey, ErrorCode};

use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::DeleteGroups, 0..=3);

pub async fn handle(caller: &Caller, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    let (mut results, mut seen) = (Vec::new(), BTreeSet::new());
    for group in &request.groups_names {
        if seen.insert(group) {
            let error_code = delete(caller, group).await.err().unwrap_or_default();
            results.push(DeletableGroupResult { group_id: group.clone(), error_code, error_message: None });
        }
    }
    DeleteGroupsResponse { results, throttle_time_ms: 0 }
}

async fn delete(caller: &Caller, group: &str) -> Result<(), ErrorCode> {
    caller.require(Operation::Delete, ResourceType::Group, group)?;
    caller.broker.groups.change(group, |shard, step| shard.delete_group(group, step)).await
}
