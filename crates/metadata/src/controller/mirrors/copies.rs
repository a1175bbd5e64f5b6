//! The course of each mirrored partition, up to its topic's promotion.

use std::collections::BTreeSet;
use std::sync::Arc;

use kasen_wire::{ApiError, ErrorCode, LeaderEpoch, Offset, TopicId};
use serde::{Deserialize, Serialize};

use super::{find_mirror, next_epoch, refusal};
use crate::controller::{Decision, each};
use crate::{CopyState, Image, MetadataRecord, Mirror, Origin, Stage};

/// What a partition's leader has found or done.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CopyChange {
    pub topic: TopicId,
    pub partition: i32,
    pub leader_epoch: LeaderEpoch,
    pub next: CopyState,
}

/// Passes over those that are out of date. A topic is promoted with its last partition's seal.
pub fn report_copies(image: &Image, changes: &[CopyChange]) -> Decision<()> {
    let (records, _) =
        each(image, changes, |image, change| Ok((heed(image, change).unwrap_or_default(), ())))?;
    Ok((records, ()))
}

fn heed(image: &Image, change: &CopyChange) -> Option<Vec<MetadataRecord>> {
    use CopyState::*;
    let (topic, origin) = image.topic_by_id(change.topic).zip(image.origin(change.topic))?;
    let may_follow = match (origin.stage, image.copy_state(topic.id, change.partition), &change.next) {
        (Stage::Mirrored, Fresh | Copying(_), Copying(_) | Stopped(_))
        | (Stage::Mirrored, Comparing(_), Diverged(_))
        | (Stage::Mirrored, Comparing(_) | Cutting(_), Fresh | Copying(_) | Stopped(_)) => true,
        (Stage::Promoting, Sealed(_), _) | (Stage::Promoting, Sealing(_), Sealing(_)) => false,
        (Stage::Promoting, _, Sealing(_) | Sealed(_)) => true,
        _ => false,
    };
    if !may_follow || topic.partition(change.partition)?.leader_epoch != change.leader_epoch {
        return None;
    }
    let mut records = vec![MetadataRecord::CopyChanged(topic.id, change.partition, change.next.clone())];
    let is_sealed =
        |(index, state): (i32, &CopyState)| index == change.partition || matches!(state, Sealed(_));
    if matches!(change.next, Sealed(_)) && image.copy_states(topic).all(is_sealed) {
        records.push(at_stage(topic.id, origin, Stage::Promoted));
    }
    Some(records)
}

/// With `is_whole`, the topics must be all that the mirror still copies, and it ends.
pub fn begin_promotion(
    image: &Image,
    name: &str,
    topics: &BTreeSet<TopicId>,
    is_whole: bool,
) -> Decision<()> {
    let mirror = find_mirror(image, name)?;
    let mut records = Vec::new();
    for (topic, origin) in image.topics_of(name).filter(|(_, origin)| origin.stage == Stage::Mirrored) {
        if topics.contains(&topic.id) {
            records.extend([at_stage(topic.id, origin, Stage::Promoting), next_epoch(topic)]);
        } else if is_whole {
            let message = format!("Topic '{}' has just joined the mirror; try again.", topic.name);
            return Err(ApiError::new(ErrorCode::LEADER_NOT_AVAILABLE, message));
        }
    }
    if is_whole && !mirror.is_promoted {
        records
            .push(MetadataRecord::MirrorSet(Arc::new(Mirror { is_promoted: true, ..Mirror::clone(mirror) })));
    }
    Ok((records, ()))
}

/// Each partition comes with the offsets that its sender has saved, which must be its tail.
pub fn cut_tails(image: &Image, name: &str, tails: &[(String, i32, Offset, Offset)]) -> Decision<()> {
    find_mirror(image, name)?;
    let (mut records, mut cut) = (Vec::new(), BTreeSet::new());
    for &(ref topic, index, common, end) in tails {
        let own = image.topic(topic).filter(|topic| image.mirror_of(topic.id) == Some(name));
        let id = own.ok_or_else(|| refusal(format!("Mirror '{name}' does not copy a topic '{topic}'.")))?.id;
        match image.copy_state(id, index) {
            CopyState::Diverged(tail) if (tail.common, tail.end) == (common, end) => {
                records.push(MetadataRecord::CopyChanged(id, index, CopyState::Cutting(*tail)));
                cut.insert(id);
            }
            CopyState::Diverged(tail) => {
                let (common, end) = (tail.common, tail.end);
                return Err(refusal(format!(
                    "The tail of {topic}-{index} is from {common} to {end}; save that."
                )));
            }
            _ => {}
        }
    }
    // Followers notice a cut only if the tail is of earlier epochs.
    records.extend(cut.into_iter().filter_map(|id| image.topic_by_id(id)).map(|topic| next_epoch(topic)));
    Ok((records, ()))
}

fn at_stage(topic: TopicId, origin: &Origin, stage: Stage) -> MetadataRecord {
    MetadataRecord::OriginSet(topic, Arc::new(Origin { stage, ..origin.clone() }))
}
