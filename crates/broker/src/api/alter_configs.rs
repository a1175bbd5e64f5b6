//! AlterConfigs (key 33), versions 0-2.
//!
//! Replaces all of a resource's settings: those that are not named go back to their defaults.

use kasen_settings::Change;
use kasen_wire::messages::alter_configs_request::AlterableConfig;
use kasen_wire::messages::alter_configs_response::AlterConfigsResourceResponse;
use kasen_wire::messages::{AlterConfigsRequest, AlterConfigsResponse};
use kasen_wire::{ApiError, ApiKey};

use crate::admin::configs::{alter_configs_handler, required};
use crate::api::Api;

pub const API: Api = Api::new(ApiKey::AlterConfigs, 0..=2);

alter_configs_handler!(AlterConfigsRequest => AlterConfigsResponse of AlterConfigsResourceResponse, replaces_all: true, change);

fn change(config: &AlterableConfig) -> Result<(&str, Change<'_>), ApiError> {
    Ok((&config.name, Change::Set(required(&config.name, &config.value)?)))
}
