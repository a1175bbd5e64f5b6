//! Feature levels: the cluster runs only what every one of its nodes can.

use std::ops::RangeInclusive;

use kasen_wire::{ApiError, ErrorCode, NodeId};

use super::Decision;
use crate::model::{GROUP_VERSION, KASEN_VERSION, LEVEL_OF_TRANSACTIONS, TRANSACTION_VERSION};
use crate::{ConfigResource, FeatureRanges, Image, MetadataRecord, SUPPORTED_FEATURES, TRANSACTIONS_TOPIC};

/// Level 1 had a single node, so there is nobody to wait for.
pub(super) fn leave_format_1(image: &Image) -> Option<MetadataRecord> {
    let name = KASEN_VERSION.name;
    (image.level(name) == 1).then(|| finalized(name, KASEN_VERSION.min))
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
    let current = image.level(name);
    if current == 0 && !SUPPORTED_FEATURES.iter().any(|feature| feature.name == name) {
        return Err(refusal("the controller does not have this feature".into()));
    } else if level == current {
        return Ok((Vec::new(), ()));
    }
    check_every_node(image, voters.iter().copied(), name, level).map_err(refusal)?;
    let is_kasen_version = name == KASEN_VERSION.name;
    if is_kasen_version && level < current {
        Err(refusal(
            "it is never lowered, as the cluster may have stored what only this level can read".into(),
        ))
    } else if level < current && !allow_downgrade {
        Err(refusal("that is a downgrade; ask for one explicitly".into()))
    } else if is_kasen_version {
        Ok((raise_version(image, level), ()))
    } else if image.has_transactions() {
        Ok((vec![finalized(name, level)], ()))
    } else {
        Err(refusal(format!("it needs {} {LEVEL_OF_TRANSACTIONS}", KASEN_VERSION.name)))
    }
}

/// Completes an upgrade once the last node has registered from the new binary. It happens only once, so a
/// level that an operator lowers afterwards stays low.
pub fn finish_upgrade(image: &Image, voters: &[NodeId]) -> Decision<()> {
    let is_due = |&level: &i16| {
        let controllers = voters.iter().copied().chain(image.controllers());
        level > image.level(KASEN_VERSION.name)
            && check_every_node(image, controllers, KASEN_VERSION.name, level).is_ok()
    };
    let highest = (LEVEL_OF_TRANSACTIONS..=KASEN_VERSION.max).rfind(is_due);
    Ok((highest.map(|level| raise_version(image, level)).unwrap_or_default(), ()))
}

fn check_every_node(
    image: &Image,
    controllers: impl Iterator<Item = NodeId>,
    name: &str,
    level: i16,
) -> Result<(), String> {
    for id in controllers {
        let silent = || format!("controller {id} has not said what it supports; start it first");
        check_support(id, image.controller_features(id).ok_or_else(silent)?, name, level)?;
    }
    image.brokers().try_for_each(|broker| check_support(broker.id, &broker.features, name, level))
}

fn raise_version(image: &Image, level: i16) -> Vec<MetadataRecord> {
    let mut records = vec![finalized(KASEN_VERSION.name, level)];
    if image.has_transactions() {
        return records;
    }
    records.extend([TRANSACTION_VERSION, GROUP_VERSION].map(|it| finalized(it.name, it.max)));
    // Until now anybody could create this topic, with any policy.
    records.extend(image.topic(TRANSACTIONS_TOPIC).map(|topic| {
        let mut configs = topic.configs.clone();
        configs.insert("cleanup.policy".into(), "compact".into());
        MetadataRecord::ConfigsSet { resource: ConfigResource::Topic(topic.id), configs }
    }));
    records
}

pub(super) fn finalized(name: &str, level: i16) -> MetadataRecord {
    MetadataRecord::FeatureFinalized { name: name.into(), level }
}

/// Refuses a record that some node could not read yet.
pub(super) fn check_level(image: &Image, level: i16) -> Result<(), ApiError> {
    if image.level(KASEN_VERSION.name) >= level {
        return Ok(());
    }
    let message = format!("This needs {} {level}; upgrade every node first.", KASEN_VERSION.name);
    Err(ApiError::new(ErrorCode::UNSUPPORTED_VERSION, message))
}
