//! UpdateFeatures (key 57), versions 0-2.
//!
//! The updates are made all together or not at all. A level can be finalized only if every voter and
//! every registered broker supports it.

use kasen_metadata::controller::{self, FeatureUpdate};
use kasen_metadata::{Decision, Image};
use kasen_wire::access::Operation;
use kasen_wire::messages::update_features_request::FeatureUpdateKey;
use kasen_wire::messages::update_features_response::UpdatableFeatureResult;
use kasen_wire::messages::{UpdateFeaturesRequest, UpdateFeaturesResponse};
use kasen_wire::{ApiError, ApiKey, ErrorCode, NodeId};

use crate::admin::{Terms, code_and_message};
use crate::api::{Api, Caller};
use crate::control::Forwarded;

pub const API: Api = Api::new(ApiKey::UpdateFeatures, 0..=2);

pub async fn handle(caller: &Caller, request: UpdateFeaturesRequest) -> UpdateFeaturesResponse {
    if let Err(denial) = caller.require_on_cluster(Operation::Alter) {
        return request.refuse(&denial.into());
    }
    let UpdateFeaturesRequest { timeout_ms, feature_updates, validate_only } = request;
    let update_all = |image: &Image| {
        let voters: Vec<_> = caller.broker.quorum.status().voters.iter().map(|voter| voter.id).collect();
        let (records, outcomes) =
            controller::each(image, &feature_updates, |image, asked| update(image, &voters, asked))?;
        outcomes.into_iter().collect::<Result<(), _>>().map(|()| (records, ()))
    };
    let outcome = caller.broker.change(Terms { validate_only, timeout_ms }, update_all).await;
    let (error_code, error_message) = code_and_message(&outcome);
    let updated = feature_updates.into_iter().filter(|_| outcome.is_ok());
    let results =
        updated.map(|update| UpdatableFeatureResult { feature: update.feature, ..Default::default() });
    UpdateFeaturesResponse { error_code, error_message, results: results.collect(), throttle_time_ms: 0 }
}

fn update(image: &Image, voters: &[NodeId], update: &FeatureUpdateKey) -> Decision<()> {
    // Version 0 has the flag, and later versions the type: an upgrade, or a safe or unsafe downgrade.
    let allow_downgrade = match update.upgrade_type {
        1 => update.allow_downgrade,
        2 | 3 => true,
        other => {
            return Err(ApiError::new(
                ErrorCode::INVALID_UPDATE_VERSION,
                format!("Upgrade type {other} is unknown."),
            ));
        }
    };
    controller::update_feature(
        image,
        voters,
        FeatureUpdate { name: &update.feature, level: update.max_version_level, allow_downgrade },
    )
}
