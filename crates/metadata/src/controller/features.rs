//! Feature levels: the cluster runs only what every one of its nodes can.

use std::ops::RangeInclusive;

use kasen_wire::{ApiError, ErrorCode, NodeId};

use super::Decision;
use crate::model::KASEN_VERSION;
use crate::{FeatureRanges, Image, MetadataRecord, SUPPORTED_FEATURES};

/// Level 1 had a single node, so there is nobody to wait for.
pub(super) fn leave_format_1(image: &Image) -> Option<MetadataRecord> {
    let name = KASEN_VERSION.name;
    (image.features().get(name) == Some(&1))
        .then(|| MetadataRecord::FeatureFinalized { name: name.into(), level: KASEN_VERSION.min })
}

fn levels(ranges: &FeatureRanges, name: &str) -> RangeInclusive<i16> {
    ranges.get(name).cloned().unwrap_or(0..=0)
}

fn check_support(node: NodeId, ranges: &FeatureRanges, name: &str, level: i16) -> Result<(), String> {
    match levels(ranges, name) {
        levels if levels.contains(&level) => Ok(()),
        levels if *levels.end() == 0 => Err(format!("node {node} does not have this feature")),
        levels => Err(format!("node {node} supports levels {} to {}", levels.start(), levels.end())),
    }
}

/// Refuses a node that cannot run the cluster's levels. Answers with what precedes its registration.
pub(super) fn admit(
    image: &Image,
    id: NodeId,
    ranges: &FeatureRanges,
) -> Result<Vec<MetadataRecord>, ApiError> {
    let records = Vec::from_iter(leave_format_1(image));
    let mut image = image.clone();
    records.iter().for_each(|record| image.apply(record));
    for (name, &level) in image.features() {
        check_support(id, ranges, name, level).map_err(|reason| {
            let message =
                format!("The cluster uses {name} {level}, but {reason}; run a version of Kasen that has it.");
            ApiError::new(ErrorCode::UNSUPPORTED_VERSION, message)
        })?;
    }
    Ok(records)
}

pub fn register_controller(image: &Image, id: NodeId, features: FeatureRanges) -> Decision<()> {
    let mut records = admit(image, id, &features)?;
    if image.controller_features(id) != Some(&features) {
        records.push(MetadataRecord::ControllerRegistered { id, features });
    }
    Ok((records, ()))
}

pub fn unregister_controller(image: &Image, id: NodeId, is_voter: bool) -> Decision<()> {
    if is_voter {
        let message = format!("Controller {id} is a voter; remove it from the quorum first.");
        return Err(ApiError::new(ErrorCode::INVALID_REQUEST, message));
    }
    if image.controller_features(id).is_none() {
        let message = format!("Controller {id} is not registered.");
        return Err(ApiError::new(ErrorCode::CONTROLLER_ID_NOT_REGISTERED, message));
    }
    Ok((vec![MetadataRecord::ControllerUnregistered(id)], ()))
}

#[derive(Clone, Copy, Debug)]
pub struct FeatureUpdate<'a> {
    pub name: &'a str,
    pub level: i16,
    pub allow_downgrade: bool,
}

/// Every voter and every registered broker must support the level, fenced or not: it may come back.
pub fn update_feature(image: &Image, voters: &[NodeId], update: FeatureUpdate<'_>) -> Decision<()> {
    let FeatureUpdate { name, level, allow_downgrade } = update;
    let refusal = |reason: String| {
        let message = format!("Feature {name} cannot be set to level {level}: {reason}.");
        ApiError::new(ErrorCode::INVALID_UPDATE_VERSION, message)
    };
    let current = image.features().get(name).copied().unwrap_or(0);
    if current == 0 && !SUPPORTED_FEATURES.iter().any(|feature| feature.name == name) {
        return Err(refusal("the controller does not have this feature".into()));
    } else if level == current {
        return Ok((Vec::new(), ()));
    }
    for &id in voters {
        let silent = || refusal(format!("controller {id} has not said what it supports; start it first"));
        check_support(id, image.controller_features(id).ok_or_else(silent)?, name, level).map_err(refusal)?;
    }
    for broker in image.brokers() {
        check_support(broker.id, &broker.features, name, level).map_err(refusal)?;
    }
    if level < current && !allow_downgrade {
        return Err(refusal("that is a downgrade; ask for one explicitly".into()));
    }
    Ok((vec![MetadataRecord::FeatureFinalized { name: name.into(), level }], ()))
}
