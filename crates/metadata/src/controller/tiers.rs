//! What leaders tell the controller about the bucket.

use std::collections::BTreeMap;
use std::sync::Arc;

use kasen_env::planted::{self, Bug};
use kasen_wire::{ApiError, ErrorCode, LeaderEpoch, Offset, TopicId};
use serde::{Deserialize, Serialize};

use super::features::check_level;
use super::{Decision, NewTopic, create_topic};
use crate::model::{HAS_STORE, LEVEL_OF_TIERING};
use crate::{ConfigResource, Configs, Image, MetadataRecord, Tiered, Topic, is_tiering_enabled};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TierChange {
    pub topic: TopicId,
    pub partition: i32,
    pub leader_epoch: LeaderEpoch,
    pub step: TierStep,
}

/// All but the first apply only to the revision that they name, so a delayed copy has no effect.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TierStep {
    /// Raises the start, and begins tiering there if the topic asks for it.
    Start(Offset),
    Replace(Tiered),
    /// The replicas of that epoch have all that the bucket has.
    Clear {
        revision: u64,
        partition_epoch: i32,
    },
    /// The bucket has been emptied.
    Close {
        revision: u64,
    },
}

/// The leader learns the outcome from the image. A change that has had no effect never will.
pub fn change_tier(image: &Image, change: &TierChange) -> Decision<()> {
    check_level(image, LEVEL_OF_TIERING)?;
    let &TierChange { topic, partition, leader_epoch, ref step } = change;
    let is_unfenced = planted::has(Bug::CommitUnfenced);
    let is_led = |topic: &&Arc<Topic>| {
        topic.partition(partition).is_some_and(|it| it.leader_epoch == leader_epoch || is_unfenced)
    };
    let Some(is_enabled) = image.topic_by_id(topic).filter(is_led).map(|it| is_tiering_enabled(&it.configs))
    else {
        return Ok((Vec::new(), ()));
    };
    let current_epoch =
        image.topic_by_id(topic).and_then(|it| Some(it.partition(partition)?.partition_epoch));
    let next_revision = image.index() + 1;
    let tiered = match (step, image.tiered(topic, partition).map(Arc::as_ref)) {
        (&TierStep::Start(start), None) if is_enabled => Some(Tiered::empty(start, next_revision)),
        (&TierStep::Start(start), Some(now)) if start > now.start => Some(Tiered { start, ..now.clone() }),
        (TierStep::Replace(next), Some(now)) if next.revision == now.revision || is_unfenced => {
            Some(Tiered { start: next.start.max(now.start), revision: next_revision, ..next.clone() })
        }
        // Only metadata that was rolled back can be ignorant of a manifest.
        (TierStep::Replace(found), None) if is_enabled && !image.was_ever_tiered(topic, partition) => {
            Some(Tiered { revision: next_revision, ..found.clone() })
        }
        (&TierStep::Clear { revision, partition_epoch }, Some(now))
            if revision == now.revision && Some(partition_epoch) == current_epoch =>
        {
            Some(if is_enabled {
                Tiered { revision: next_revision, ..now.clone() }
            } else {
                Tiered::empty(now.start, next_revision)
            })
        }
        (&TierStep::Close { revision }, Some(now)) if revision == now.revision && now.manifest.is_none() => {
            is_enabled.then(|| Tiered { revision: next_revision, ..now.clone() })
        }
        _ => return Ok((Vec::new(), ())),
    };
    Ok((vec![MetadataRecord::TierChanged { topic, partition, tiered: tiered.map(Arc::new) }], ()))
}

/// Answers whether a deleted topic's objects may be removed. If so, it can no longer be restored.
pub fn begin_purge(image: &Image, topic: TopicId) -> Decision<bool> {
    let prefix = format!("{}/{topic}/", image.founding_id());
    let mut origins = image.tiered_partitions().filter_map(|(_, tiered)| tiered.origin.as_deref());
    let may_begin =
        image.doomed_topics().any(|doomed| doomed == topic) && !origins.any(|home| home.starts_with(&prefix));
    let is_news = may_begin && !image.is_being_purged(topic);
    Ok((Vec::from_iter(is_news.then_some(MetadataRecord::PurgeBegun(topic))), may_begin))
}

/// Notes that the objects of a deleted topic are gone.
pub fn confirm_purge(image: &Image, topic: TopicId) -> Decision<()> {
    let is_owed = image.doomed_topics().any(|doomed| doomed == topic);
    Ok((Vec::from_iter(is_owed.then_some(MetadataRecord::ObjectsDoomed { topic, is_doomed: false })), ()))
}

/// Creates a topic whose partitions begin with what another left in the bucket. Their revisions are ignored.
pub fn restore_topic(
    image: &Image,
    new: NewTopic<'_>,
    partitions: BTreeMap<i32, Tiered>,
    least_epoch: LeaderEpoch,
) -> Decision<Arc<Topic>> {
    check_level(image, LEVEL_OF_TIERING)?;
    let (mut records, topic) = create_topic(image, new)?;
    records.push(MetadataRecord::LeaderEpochsRaised { topic: topic.id, least: least_epoch });
    records.extend(partitions.into_iter().map(|(partition, tiered)| MetadataRecord::TierChanged {
        topic: topic.id,
        partition,
        tiered: Some(Arc::new(Tiered { revision: image.index() + 1, ..tiered })),
    }));
    Ok((records, topic))
}

/// Turning tiering on or off begins a new revision, so that no step decided before it applies after it.
pub(super) fn note_switch(image: &Image, resource: ConfigResource, configs: &Configs) -> Vec<MetadataRecord> {
    let ConfigResource::Topic(topic) = resource else { return Vec::new() };
    let is_switched = |it: &&Arc<Topic>| is_tiering_enabled(&it.configs) != is_tiering_enabled(configs);
    let count = image.topic_by_id(topic).filter(is_switched).map_or(0, |it| it.partitions.len() as i32);
    let renew = |partition| {
        let now = Tiered::clone(image.tiered(topic, partition)?);
        let tiered = Some(Arc::new(Tiered { is_cut: false, revision: image.index() + 1, ..now }));
        Some(MetadataRecord::TierChanged { topic, partition, tiered })
    };
    (0..count).filter_map(renew).collect()
}

/// A leader with a short log would otherwise reuse the offsets of uploads that the metadata has forgotten, and
/// then collect their objects.
pub(super) fn doubt_tiers(image: &Image) -> impl Iterator<Item = MetadataRecord> {
    let partitions =
        image.topics().flat_map(|topic| (0..topic.partitions.len() as i32).map(move |it| (topic, it)));
    partitions.filter_map(|(topic, partition)| {
        let known = image.tiered(topic.id, partition).map(|tiered| Tiered::clone(tiered));
        let known =
            known.or_else(|| is_tiering_enabled(&topic.configs).then(|| Tiered::empty(Offset(0), 0)))?;
        let tiered = Some(Arc::new(Tiered { is_in_doubt: true, revision: image.index() + 1, ..known }));
        Some(MetadataRecord::TierChanged { topic: topic.id, partition, tiered })
    })
}

/// A node that is not upgraded yet would delete by local retention alone, and one without the store never.
pub(super) fn check_tiering(image: &Image, configs: &Configs) -> Result<(), ApiError> {
    if !is_tiering_enabled(configs) {
        return Ok(());
    }
    check_level(image, LEVEL_OF_TIERING)?;
    match image.brokers().find(|broker| !broker.features.contains_key(HAS_STORE)) {
        Some(broker) => Err(ApiError::new(
            ErrorCode::INVALID_CONFIG,
            format!("Broker {} has no object store; set remote.storage.url there and restart it.", broker.id),
        )),
        None => Ok(()),
    }
}
