//! DeleteGroups (key 42), versions 0-3.
//!
//! Only an empty group can be deleted, and its offsets go with it. Each group gets one result.

use std::collections::BTreeSet;

use kasen_wire::ApiKey;
use kasen_wire::messages::delete_groups_response::DeletableGroupResult;
use kasen_wire::messages::{DeleteGroupsRequest, DeleteGroupsResponse};

use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::DeleteGroups, 0..=3);

pub async fn handle(caller: &Caller, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    let (mut results, mut seen) = (Vec::new(), BTreeSet::new());
    for group in &request.groups_names {
        if seen.insert(group) {
            let outcome =
                caller.broker.groups.change(group, |shard, step| shard.delete_group(group, step)).await;
            let error_code = outcome.err().unwrap_or_default();
            results.push(DeletableGroupResult { group_id: group.clone(), error_code, error_message: None });
        }
    }
    DeleteGroupsResponse { results, throttle_time_ms: 0 }
}
