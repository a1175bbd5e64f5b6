//! Decisions about the cluster as a whole: its founding, brokers, settings, features and producer ids.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use kasen_wire::{ApiError, ErrorCode, LeaderEpoch, NodeId, ProducerId, TopicId, Uuid};

use super::Decision;
use crate::{
    BrokerEpoch, BrokerInfo, ConfigResource, Configs, Endpoint, Image, MetadataRecord, SUPPORTED_FEATURES,
};

pub const PRODUCER_ID_BLOCK: i64 = 1000;

/// Gives a new cluster its ids and the highest level of every feature. Does nothing to a founded one.
pub fn found_cluster(image: &Image, cluster_id: String, founding_id: Uuid) -> Decision<()> {
    let mut records = Vec::new();
    if image.founding_id().is_zero() {
        records.push(MetadataRecord::ClusterFounded { cluster_id, founding_id });
        for feature in SUPPORTED_FEATURES {
            records.push(MetadataRecord::FeatureFinalized { name: feature.name.into(), level: feature.max });
        }
    }
    Ok((records, ()))
}

#[derive(Clone, Debug)]
pub struct Registration {
    pub id: NodeId,
    pub directory_id: Uuid,
    pub log_directories: BTreeMap<Uuid, String>,
    pub rack: Option<String>,
    pub endpoints: BTreeMap<String, Endpoint>,
}

/// A broker that restarts may have lost the unsynced end of its logs. It leads in a new epoch, so that
/// consumers can tell the records that it writes next from those that once had the same offsets.
pub fn register_broker(image: &Image, registration: Registration) -> Decision<BrokerEpoch> {
    let Registration { id, directory_id, log_directories, rack, endpoints } = registration;
    let previous = image.broker(id).map(|broker| broker.epoch);
    let epoch = BrokerEpoch(image.index().cast_signed().max(previous.map_or(0, |epoch| epoch.0)) + 1);
    let broker = BrokerInfo { id, epoch, directory_id, log_directories, rack, endpoints };
    let mut records = vec![MetadataRecord::BrokerRegistered(broker)];
    records.extend(previous.map(|_| MetadataRecord::LeadershipRenewed(id)));
    Ok((records, epoch))
}

/// Brings each topic's partitions up to its given epoch, for logs that are newer than restored metadata.
pub fn raise_leader_epochs(image: &Image, least: &BTreeMap<TopicId, LeaderEpoch>) -> Decision<()> {
    let existing = least.iter().filter(|&(&topic, _)| image.topic_by_id(topic).is_some());
    Ok((existing.map(|(&topic, &least)| MetadataRecord::LeaderEpochsRaised { topic, least }).collect(), ()))
}

/// Replaces a resource's overrides with `configs`, which the caller has validated.
pub fn set_configs(image: &Image, resource: ConfigResource, configs: Configs) -> Decision<()> {
    match image.configs(resource) {
        None => Err(ApiError::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, "The topic does not exist.")),
        Some(current) if *current == configs => Ok((Vec::new(), ())),
        Some(_) => Ok((vec![MetadataRecord::ConfigsSet { resource, configs }], ())),
    }
}

/// The next block that has none of the ids `in_use`. Those were handed out after the backup that this
/// metadata was restored from, or invented by a client; either costs only its own block.
pub fn allocate_producer_ids(image: &Image, in_use: &BTreeSet<ProducerId>) -> Decision<Range<i64>> {
    let mut start = image.next_producer_id().0;
    while start < i64::MAX
        && in_use.range(ProducerId(start)..).next().is_some_and(|id| id.0 - start < PRODUCER_ID_BLOCK)
    {
        start = start.saturating_add(PRODUCER_ID_BLOCK);
    }
    let end = start
        .checked_add(PRODUCER_ID_BLOCK)
        .ok_or_else(|| ApiError::new(ErrorCode::UNKNOWN_SERVER_ERROR, "Every producer id has been used."))?;
    Ok((vec![MetadataRecord::ProducerIdsAllocated { next: ProducerId(end) }], start..end))
}

#[derive(Clone, Copy, Debug)]
pub struct FeatureUpdate<'a> {
    pub name: &'a str,
    pub level: i16,
    pub allow_downgrade: bool,
}

pub fn update_feature(image: &Image, update: FeatureUpdate<'_>) -> Decision<()> {
    let FeatureUpdate { name, level, allow_downgrade } = update;
    let refuse = |reason: &str| {
        let message = format!("Feature {name} cannot be set to level {level}: {reason}.");
        Err(ApiError::new(ErrorCode::INVALID_UPDATE_VERSION, message))
    };
    let current = image.features().get(name).copied().unwrap_or(0);
    match SUPPORTED_FEATURES.iter().find(|feature| feature.name == name) {
        None => refuse("Kasen does not have this feature"),
        Some(feature) if !(feature.min..=feature.max).contains(&level) => {
            refuse(&format!("this version of Kasen supports levels {} to {}", feature.min, feature.max))
        }
        _ if level < current && !allow_downgrade => refuse("that is a downgrade; ask for one explicitly"),
        _ if level == current => Ok((Vec::new(), ())),
        _ => Ok((vec![MetadataRecord::FeatureFinalized { name: name.into(), level }], ())),
    }
}
