//! Decisions about the cluster as a whole: its founding, settings and producer ids.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use kasen_wire::{ApiError, ErrorCode, LeaderEpoch, NodeId, ProducerId, TopicId, Uuid};

use super::Decision;
use super::features::{check_level, finalized, leave_format_1};
use super::mirrors::check_mirrored_settings;
use super::tiers::{check_tiering, doubt_tiers, note_switch};
use super::topics::check_min_isr;
use super::topics::check_validation;
use crate::image::MIN_INSYNC_REPLICAS;
use crate::model::LEVEL_OF_TRANSACTIONS;
use crate::{ConfigResource, Configs, Image, MetadataRecord, SUPPORTED_FEATURES};

pub const PRODUCER_ID_BLOCK: i64 = 1000;

/// Gives a new cluster its ids and the highest level of every feature. A founded one keeps its own.
pub fn found_cluster(image: &Image, cluster_id: String, founding_id: Uuid) -> Decision<()> {
    let mut records = Vec::from_iter(leave_format_1(image));
    if image.founding_id().is_zero() {
        records.push(MetadataRecord::ClusterFounded { cluster_id, founding_id });
        records.extend(SUPPORTED_FEATURES.iter().map(|feature| finalized(feature.name, feature.max)));
    }
    Ok((records, ()))
}

/// Distrusts metadata that may be out of date. Epochs and producer ids jump past any that were given out
/// since, every broker must register again, and each partition goes to the replica with the longest log.
pub fn recover(image: &Image) -> Decision<()> {
    let records = leave_format_1(image).into_iter().chain([MetadataRecord::Recovered]);
    Ok((records.chain(doubt_tiers(image)).collect(), ()))
}

/// Brings each topic's partitions up to its given epoch, for logs that are newer than restored metadata.
pub fn raise_leader_epochs(image: &Image, least: &BTreeMap<TopicId, LeaderEpoch>) -> Decision<()> {
    let existing = least.iter().filter(|&(&topic, _)| image.topic_by_id(topic).is_some());
    Ok((existing.map(|(&topic, &least)| MetadataRecord::LeaderEpochsRaised { topic, least }).collect(), ()))
}

/// Replaces a resource's overrides with `configs`, which the caller has validated.
pub fn set_configs(image: &Image, resource: ConfigResource, configs: Configs) -> Decision<()> {
    check_tiering(image, &configs)?;
    check_validation(image, &configs)?;
    if let ConfigResource::Topic(id) = resource
        && let Some(topic) = image.topic_by_id(id)
    {
        check_mirrored_settings(image, topic, &configs)?;
        // A minimum that a reassignment left too high must not block changes to other settings.
        if topic.configs.get(MIN_INSYNC_REPLICAS) != configs.get(MIN_INSYNC_REPLICAS) {
            check_min_isr(&topic.name, &configs, &topic.partitions)?;
        }
    }
    match image.configs(resource) {
        None => Err(ApiError::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, "The topic does not exist.")),
        Some(current) if *current == configs => Ok((Vec::new(), ())),
        Some(_) => {
            let mut records = note_switch(image, resource, &configs);
            records.push(MetadataRecord::ConfigsSet { resource, configs });
            Ok((records, ()))
        }
    }
}

/// Likewise for a group, which need not exist.
pub fn set_group_configs(image: &Image, group: &str, configs: Configs) -> Decision<()> {
    check_level(image, LEVEL_OF_TRANSACTIONS)?;
    let is_change = *image.group_configs(group) != configs;
    Ok((
        Vec::from_iter(is_change.then(|| MetadataRecord::GroupConfigsSet { group: group.into(), configs })),
        (),
    ))
}

/// Notes how many replicas of the transactions topic a broker's own settings ask for.
pub fn choose_transaction_replicas(image: &Image, broker: NodeId, factor: Option<i16>) -> Decision<()> {
    check_level(image, LEVEL_OF_TRANSACTIONS)?;
    let is_change = image.broker(broker).is_some() && image.transaction_replicas(broker) != factor;
    Ok((
        Vec::from_iter(is_change.then_some(MetadataRecord::TransactionReplicasChosen { broker, factor })),
        (),
    ))
}

/// Gives up the ids below `least`.
pub fn skip_producer_ids(image: &Image, least: ProducerId) -> Decision<()> {
    let is_change = image.next_producer_id() < least;
    Ok((Vec::from_iter(is_change.then_some(MetadataRecord::ProducerIdsAllocated { next: least })), ()))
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
