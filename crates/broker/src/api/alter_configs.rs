//! AlterConfigs (key 33), versions 0-2.
//!
//! Replaces all of a resource's settings: those that are not named go back to their defaults.

use kasen_settings::Change;
use kasen_wire::messages::alter_configs_request::AlterableConfig;
use kasen_wire::messages::alter_configs_response::AlterConfigsResourceResponse;
use kasen_wire::messages::{AlterConfigsRequest, AlterConfigsResponse};
use kasen_wire::{ApiError, ApiKey};

use crate::admin::code_and_message;
use crate::admin::configs::{self, Alteration, required};
use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::AlterConfigs, 0..=2);

pub async fn handle(caller: &Caller, request: AlterConfigsRequest) -> AlterConfigsResponse {
    let alterations = request.resources.iter().map(|resource| Alteration {
        kind: resource.resource_type,
        name: &resource.resource_name,
        replaces_all: true,
        changes: resource.configs.iter().map(change).collect(),
    });
    let alterations: Vec<_> = alterations.collect();
    let outcomes = configs::alter(&caller.broker, &alterations, request.validate_only).await;
    let responses = alterations.iter().zip(outcomes).map(|(alteration, outcome)| {
        let (error_code, error_message) = code_and_message(&outcome);
        let (resource_type, resource_name) = (alteration.kind, alteration.name.to_owned());
        AlterConfigsResourceResponse { error_code, error_message, resource_type, resource_name }
    });
    AlterConfigsResponse { responses: responses.collect(), throttle_time_ms: 0 }
}

fn change(config: &AlterableConfig) -> Result<(&str, Change<'_>), ApiError> {
    Ok((&config.name, Change::Set(required(&config.name, &config.value)?)))
}
