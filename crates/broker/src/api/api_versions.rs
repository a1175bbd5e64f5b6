//! ApiVersions (key 18), versions 0-5.

use kasen_metadata::{Feature, SUPPORTED_FEATURES};
use kasen_wire::messages::api_versions_response::{ApiVersion, FinalizedFeatureKey, SupportedFeatureKey};
use kasen_wire::messages::{ApiVersionsRequest, ApiVersionsResponse};
use kasen_wire::{ApiKey, ErrorCode, NodeId};

use crate::api::{Api, Caller, served_to};

pub const API: Api = Api::new(ApiKey::ApiVersions, 0..=5);

pub async fn handle(caller: &Caller, request: ApiVersionsRequest) -> ApiVersionsResponse {
    let view = caller.broker.view();
    let image = &view.image;
    let refusal = |error_code| ApiVersionsResponse { error_code, ..Default::default() };
    let software = [&request.client_software_name, &request.client_software_version];
    if caller.version >= 3 && !software.into_iter().all(|text| is_software_name(text)) {
        return refusal(ErrorCode::INVALID_REQUEST);
    }
    // A client may say whom it expects, to learn that an address has passed to another node (KIP-1242).
    match (request.cluster_id.as_deref(), NodeId(request.node_id)) {
        (None, NodeId::NONE) => {}
        (None, _) | (Some(_), NodeId::NONE) => return refusal(ErrorCode::INVALID_REQUEST),
        (Some(cluster), node) if cluster == image.cluster_id() && node == caller.broker.node_id => {}
        (Some(_), _) => return refusal(ErrorCode::REBOOTSTRAP_REQUIRED),
    }

    let mut api_keys: Vec<_> = served_to(caller).map(advertised).collect();
    api_keys.sort_by_key(|api| api.api_key);
    let finalized = image.features().iter().filter(|(_, level)| **level > 0).map(|(name, &level)| {
        FinalizedFeatureKey { name: name.clone(), min_version_level: level, max_version_level: level }
    });
    ApiVersionsResponse {
        api_keys,
        supported_features: supported(SUPPORTED_FEATURES, caller.version),
        finalized_features: finalized.collect(),
        finalized_features_epoch: image.features_epoch(),
        ..Default::default()
    }
}

/// The answer, in version 0, that tells a newer client which version to try (KIP-511).
pub fn unsupported_version() -> ApiVersionsResponse {
    ApiVersionsResponse {
        error_code: ErrorCode::UNSUPPORTED_VERSION,
        api_keys: vec![advertised(&API)],
        ..Default::default()
    }
}

fn supported(features: &[Feature], version: i16) -> Vec<SupportedFeatureKey> {
    // Clients that send less than version 4 fail on a minimum of 0.
    let shown = features.iter().filter(|feature| feature.min > 0 || version >= 4);
    let keys = shown.map(|feature| SupportedFeatureKey {
        name: feature.name.to_owned(),
        min_version: feature.min,
        max_version: feature.max,
    });
    keys.collect()
}

fn advertised(api: &Api) -> ApiVersion {
    // Like Kafka, claim Produce from 0: librdkafka before 2.11.1 compresses only if it sees that.
    let min_version = if api.key == ApiKey::Produce { 0 } else { *api.versions.start() };
    ApiVersion { api_key: api.key.code(), min_version, max_version: *api.versions.end() }
}

/// Letters and digits, with dots and dashes between them.
fn is_software_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || c == '.' || c == '-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_feature_from_level_0_is_hidden_below_version_4() {
        let features =
            [Feature { name: "optional", min: 0, max: 1 }, Feature { name: "needed", min: 1, max: 1 }];
        let names =
            |version| supported(&features, version).into_iter().map(|key| key.name).collect::<Vec<_>>();
        assert_eq!(names(3), ["needed"]);
        assert_eq!(names(4), ["optional", "needed"]);
    }
}
