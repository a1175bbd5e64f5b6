//! Decisions about mirrors: here their definitions, and what others may not do to their topics.

mod amendments;
mod copies;

use std::sync::Arc;

use kasen_wire::{ApiError, ErrorCode, LeaderEpoch};

pub use self::amendments::{Amendment, SourceTopic, amend_mirror};
pub use self::copies::{CopyChange, begin_promotion, cut_tails, report_copies};
use super::features::check_level;
use super::{Decision, check_topic_name, delete_topic};
use crate::model::LEVEL_OF_MIRRORS;
use crate::{Configs, CopyState, Image, MetadataRecord, Mirror, Stage, Topic, is_local_setting};

const MAX_MIRRORS: usize = 100;

pub fn create_mirror(image: &Image, mirror: &Mirror) -> Decision<()> {
    check_level(image, LEVEL_OF_MIRRORS)?;
    let name = &mirror.name;
    if check_topic_name(name).is_err() {
        return Err(refusal("Name the mirror with up to 249 ASCII letters, digits, '.', '_' and '-'."));
    }
    match image.mirror(name) {
        // The request may be a repeat of one whose answer was lost.
        Some(existing) if **existing == *mirror => Ok((Vec::new(), ())),
        Some(_) => Err(ApiError::new(
            ErrorCode::DUPLICATE_RESOURCE,
            format!("Mirror '{name}' already exists; alter or delete it, or choose another name."),
        )),
        None if mirror.source_cluster == image.cluster_id() => Err(refusal(format!(
            "The source has this cluster's id, {}; name another cluster, with an id of its own.",
            image.cluster_id()
        ))),
        None if image.mirrors().len() >= MAX_MIRRORS => {
            Err(refusal(format!("A cluster keeps {MAX_MIRRORS} mirrors; delete one first.")))
        }
        None => Ok((vec![MetadataRecord::MirrorSet(Arc::new(mirror.clone()))], ())),
    }
}

pub fn alter_mirror(image: &Image, mirror: &Mirror) -> Decision<()> {
    running_mirror(image, &mirror.name, &mirror.source_cluster)?;
    Ok((vec![MetadataRecord::MirrorSet(Arc::new(mirror.clone()))], ()))
}

/// Promoted topics stay in any case.
pub fn delete_mirror(image: &Image, name: &str, with_topics: bool) -> Decision<()> {
    find_mirror(image, name)?;
    let mut records = Vec::new();
    for (topic, origin) in image.topics_of(name).filter(|(_, origin)| origin.stage != Stage::Promoted) {
        let has_own_records = image
            .copy_states(topic)
            .any(|(_, it)| matches!(it, CopyState::Comparing(_) | CopyState::Diverged(_)));
        let obstacle = match origin.stage {
            Stage::Promoting => "is being promoted; wait for that",
            _ if has_own_records => {
                "may have records that the source lacks; cut them off, or promote it by force"
            }
            _ if !with_topics => "is still mirrored; promote it, or delete the copies too with --with-topics",
            _ => {
                records.extend(delete_topic(image, topic.id)?.0);
                continue;
            }
        };
        return Err(ApiError::new(
            ErrorCode::POLICY_VIOLATION,
            format!("Topic '{}' {obstacle}.", topic.name),
        ));
    }
    records.push(MetadataRecord::MirrorDeleted(name.to_owned()));
    Ok((records, ()))
}

pub fn find_mirror<'a>(image: &'a Image, name: &str) -> Result<&'a Arc<Mirror>, ApiError> {
    let absent = || ApiError::new(ErrorCode::RESOURCE_NOT_FOUND, format!("There is no mirror '{name}'."));
    image.mirror(name).ok_or_else(absent)
}

fn running_mirror<'a>(image: &'a Image, name: &str, cluster: &str) -> Result<&'a Mirror, ApiError> {
    match find_mirror(image, name)? {
        mirror if mirror.is_promoted => {
            Err(refusal(format!("Mirror '{name}' has been promoted; delete it.")))
        }
        mirror if mirror.source_cluster != cluster => Err(refusal(format!(
            "Mirror '{name}' copies the cluster {}, and not {cluster}; create another for that.",
            mirror.source_cluster
        ))),
        mirror => Ok(mirror),
    }
}

/// For a change that the mirror would undo, or that would make the topic differ from its source.
pub(super) fn check_not_mirrored(image: &Image, topic: &Topic, change: &str) -> Result<(), ApiError> {
    let Some(mirror) = image.mirror_of(topic.id) else { return Ok(()) };
    let message =
        format!("Topic '{}' follows mirror '{mirror}'; {change} at the source, or promote it.", topic.name);
    Err(ApiError::new(ErrorCode::POLICY_VIOLATION, message))
}

pub(super) fn check_mirrored_settings(image: &Image, topic: &Topic, next: &Configs) -> Result<(), ApiError> {
    let mut keys = topic.configs.keys().chain(next.keys());
    match keys.find(|key| !is_local_setting(key) && topic.configs.get(*key) != next.get(*key)) {
        Some(key) => check_not_mirrored(image, topic, &format!("set {key}")),
        None => Ok(()),
    }
}

/// A replica's new role waits for the writes of its old one, so none crosses the change that comes with this.
fn next_epoch(topic: &Topic) -> MetadataRecord {
    let latest = topic.partitions.iter().map(|partition| partition.leader_epoch.0).max().unwrap_or(0);
    MetadataRecord::LeaderEpochsRaised { topic: topic.id, least: LeaderEpoch(latest.saturating_add(1)) }
}

fn refusal(message: impl Into<String>) -> ApiError {
    ApiError::new(ErrorCode::INVALID_REQUEST, message)
}
