//! IncrementalAlterConfigs (key 44), versions 0-1.
//!
//! A resource's changes are made all together or not at all, and are in effect when they are answered.

use kasen_settings::Change;
use kasen_wire::messages::incremental_alter_configs_request::AlterableConfig;
use kasen_wire::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use kasen_wire::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};
use kasen_wire::{ApiError, ApiKey};

use crate::admin::configs::{self, Alteration, required};
use crate::admin::{code_and_message, invalid_request};
use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::IncrementalAlterConfigs, 0..=1);

pub async fn handle(
    caller: &Caller,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    let alterations = request.resources.iter().map(|resource| Alteration {
        kind: resource.resource_type,
        name: &resource.resource_name,
        replaces_all: false,
        changes: resource.configs.iter().map(change).collect(),
    });
    let alterations: Vec<_> = alterations.collect();
    let outcomes = configs::alter(&caller.broker, &alterations, request.validate_only).await;
    let responses = alterations.iter().zip(outcomes).map(|(alteration, outcome)| {
        let (error_code, error_message) = code_and_message(&outcome);
        let (resource_type, resource_name) = (alteration.kind, alteration.name.to_owned());
        AlterConfigsResourceResponse { error_code, error_message, resource_type, resource_name }
    });
    IncrementalAlterConfigsResponse { responses: responses.collect(), throttle_time_ms: 0 }
}

fn change(config: &AlterableConfig) -> Result<(&str, Change<'_>), ApiError> {
    let value = || required(&config.name, &config.value);
    let change = match config.config_operation {
        0 => Change::Set(value()?),
        1 => Change::Delete,
        2 => Change::Append(value()?),
        3 => Change::Subtract(value()?),
        other => return Err(invalid_request(format!("Operation {other} on {} is unknown.", config.name))),
    };
    Ok((&config.name, change))
}
