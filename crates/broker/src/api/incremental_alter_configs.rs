//! IncrementalAlterConfigs (key 44), versions 0-1.
//!
//! A resource's changes are made all together or not at all, and are in effect when they are answered.

use kasen_settings::Change;
use kasen_wire::messages::incremental_alter_configs_request::AlterableConfig;
use kasen_wire::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use kasen_wire::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};
use kasen_wire::{ApiError, ApiKey};

use crate::admin::configs::{alter_configs_handler, required};
use crate::admin::invalid_request;
use crate::api::Api;

pub const API: Api = Api::new(ApiKey::IncrementalAlterConfigs, 0..=1);

alter_configs_handler!(IncrementalAlterConfigsRequest => IncrementalAlterConfigsResponse of AlterConfigsResourceResponse, replaces_all: false, change);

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
