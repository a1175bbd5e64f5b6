//! ListGroups (key 16), versions 0-5.
//!
//! Lists the groups that this node coordinates. Filters ignore case, and an empty one allows all.

use std::collections::BTreeSet;

use kasen_wire::ApiKey;
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::list_groups_response::ListedGroup;
use kasen_wire::messages::{ListGroupsRequest, ListGroupsResponse};

use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::ListGroups, 0..=5);

pub async fn handle(caller: &Caller, request: ListGroupsRequest) -> ListGroupsResponse {
    let groups = match caller.broker.groups.list().await {
        Ok(groups) => groups,
        Err(error_code) => return ListGroupsResponse { error_code, ..Default::default() },
    };
    let (wants_state, wants_type) = (filter(&request.states_filter), filter(&request.types_filter));
    let wanted = groups.into_iter().filter(|group| wants_state(group.state.name()) && wants_type(group.kind));
    let sees_all = caller.has_on_cluster(Operation::Describe);
    let visible = wanted
        .filter(|group| sees_all || caller.may_quietly(Operation::Describe, ResourceType::Group, &group.id));
    let groups = visible.map(|group| ListedGroup {
        group_id: group.id.to_string(),
        protocol_type: group.protocol_type,
        group_state: group.state.name().to_owned(),
        group_type: group.kind.to_owned(),
    });
    ListGroupsResponse { groups: groups.collect(), ..Default::default() }
}

fn filter(names: &[String]) -> impl Fn(&str) -> bool {
    let allowed: BTreeSet<_> = names.iter().map(|name| name.trim().to_lowercase()).collect();
    move |name| allowed.is_empty() || allowed.contains(&name.to_lowercase())
}
