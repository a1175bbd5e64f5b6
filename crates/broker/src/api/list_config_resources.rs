//! ListConfigResources (key 74), versions 0-1.
//!
//! A group is listed while it has settings of its own. Version 0 asks for client telemetry subscriptions,
//! so its answer is empty.

use kasen_wire::access::Operation;
use kasen_wire::messages::list_config_resources_response::ConfigResource;
use kasen_wire::messages::{ListConfigResourcesRequest, ListConfigResourcesResponse};
use kasen_wire::{ApiKey, ErrorCode};

use crate::admin::configs::resource_type::{self, BROKER, GROUP, TOPIC};
use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::ListConfigResources, 0..=1);

pub async fn handle(caller: &Caller, request: ListConfigResourcesRequest) -> ListConfigResourcesResponse {
    if let Err(denial) = caller.require_on_cluster(Operation::DescribeConfigs) {
        return ListConfigResourcesResponse { error_code: denial.into(), ..Default::default() };
    }
    let kinds = request.resource_types;
    if !kinds.iter().copied().all(resource_type::is_known) {
        return ListConfigResourcesResponse {
            error_code: ErrorCode::UNSUPPORTED_VERSION,
            ..Default::default()
        };
    }
    let is_wanted = |kind| caller.version > 0 && (kinds.is_empty() || kinds.contains(&kind));
    let resource = |resource_type, resource_name| ConfigResource { resource_type, resource_name };
    let view = caller.broker.view();
    let mut config_resources = Vec::new();
    if is_wanted(GROUP) {
        config_resources
            .extend(view.image.configured_groups().map(|(name, _)| resource(GROUP, name.to_owned())));
    }
    if is_wanted(BROKER) {
        config_resources.extend(view.image.brokers().map(|broker| resource(BROKER, broker.id.to_string())));
    }
    if is_wanted(TOPIC) {
        config_resources.extend(view.image.topics().map(|topic| resource(TOPIC, topic.name.to_string())));
    }
    ListConfigResourcesResponse { config_resources, ..Default::default() }
}
