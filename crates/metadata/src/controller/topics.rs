//! Decisions about the life of a topic.

use std::ops::Range;
use std::sync::Arc;

use kasen_wire::{ApiError, ErrorCode, NodeId, TopicId};

use super::Decision;
use super::features::check_level;
use super::mirrors::check_not_mirrored;
use super::placement::{Placer, assign, invalid_assignment};
use super::tiers::check_tiering;
use crate::balance::Mark;
use crate::image::MIN_INSYNC_REPLICAS;
use crate::model::LEVEL_OF_TIERING;
use crate::{
    Configs, DeletedTopic, Image, METADATA_TOPIC, MetadataRecord, Partition, Partitions, TRANSACTIONS_TOPIC,
    Topic,
};
use kasen_wire::service_topics::SERVICE_TOPICS;
use kasen_wire::validation::Validation;

/// The most partitions that one request may create, as in Kafka.
pub const MAX_NEW_PARTITIONS: usize = 10_000;

/// Leaves room for a partition's number in a 255-byte directory name.
const MAX_NAME_LENGTH: usize = 249;

#[derive(Clone, Debug)]
pub struct NewTopic<'a> {
    pub name: &'a str,
    /// Fresh and random.
    pub id: TopicId,
    pub layout: Layout,
    /// Already validated.
    pub configs: Configs,
}

#[derive(Clone, Debug)]
pub enum Layout {
    /// The controller chooses the brokers.
    Counts { partitions: i32, replication_factor: i16 },
    /// Each partition's number and brokers, in any order.
    Assigned(Vec<(i32, Vec<NodeId>)>),
}

pub fn check_topic_name(name: &str) -> Result<(), ApiError> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    let problem = if name.len() > MAX_NAME_LENGTH {
        format!("it is {} bytes long, and the limit is {MAX_NAME_LENGTH}", name.len())
    } else if matches!(name, "" | "." | "..") {
        format!("it cannot be '{name}'")
    } else if !name.chars().all(is_legal) {
        format!("'{name}' may contain only ASCII letters, digits, '.', '_' and '-'")
    } else {
        return Ok(());
    };
    Err(ApiError::new(ErrorCode::INVALID_TOPIC_EXCEPTION, format!("Topic name is invalid: {problem}.")))
}

/// Whether a topic of this name may be created.
pub fn check_topic_is_new(image: &Image, name: &str) -> Result<(), ApiError> {
    check_topic_name(name)?;
    if name == METADATA_TOPIC {
        let message = format!("The name {METADATA_TOPIC} is reserved for the quorum; choose another.");
        Err(ApiError::new(ErrorCode::INVALID_REQUEST, message))
    } else if image.topic(name).is_some() {
        Err(ApiError::new(ErrorCode::TOPIC_ALREADY_EXISTS, format!("Topic '{name}' already exists.")))
    } else if let Some(other) = image.colliding_topic(name) {
        let message = format!(
            "Topic '{name}' collides with topic '{other}', as metrics do not tell '.' from '_'; choose \
             another name."
        );
        Err(ApiError::new(ErrorCode::INVALID_TOPIC_EXCEPTION, message))
    } else {
        Ok(())
    }
}

pub fn check_new_partition_count(count: usize) -> Result<(), ApiError> {
    if count <= MAX_NEW_PARTITIONS {
        return Ok(());
    }
    let message = format!(
        "One request may create {MAX_NEW_PARTITIONS} partitions, not {count}; create them in several steps."
    );
    Err(ApiError::new(ErrorCode::POLICY_VIOLATION, message))
}

pub fn create_topic(image: &Image, new: NewTopic<'_>) -> Decision<Arc<Topic>> {
    check_topic_is_new(image, new.name)?;
    check_tiering(image, &new.configs)?;
    check_validation(image, &new.configs)?;
    let is_by_hand = matches!(new.layout, Layout::Assigned(_));
    let partitions = lay_out(image, new.layout)?.into();
    check_min_isr(new.name, &new.configs, &partitions)?;
    let topic = Arc::new(Topic { name: new.name.into(), id: new.id, partitions, configs: new.configs });
    let mut records = vec![MetadataRecord::TopicCreated(topic.clone())];
    if is_by_hand {
        records.extend(pin(image, topic.id, 0..topic.partitions.len()));
    }
    Ok((records, topic))
}

/// Below the balancer's level it is not recorded, and the upgrade pins everything.
fn pin(image: &Image, topic: TopicId, partitions: Range<usize>) -> Vec<MetadataRecord> {
    Mark::Pinned.records(partitions.filter(|_| image.has_tiering()).map(|index| (topic, index as i32)), true)
}

/// A broker's default is capped for each topic, but a topic's own minimum is a promise to keep. The
/// topics of transactions and of services grow into theirs.
pub(super) fn check_min_isr(name: &str, configs: &Configs, partitions: &Partitions) -> Result<(), ApiError> {
    let minimum = configs.get(MIN_INSYNC_REPLICAS).and_then(|value| value.trim().parse::<usize>().ok());
    match minimum.zip(partitions.iter().map(|partition| partition.replication_factor()).min()) {
        Some((minimum, factor))
            if minimum > factor && name != TRANSACTIONS_TOPIC && !SERVICE_TOPICS.contains(&name) =>
        {
            let message = format!(
                "{MIN_INSYNC_REPLICAS}={minimum} cannot be met with a replication factor of {factor}; lower \
                 it, or give the topic more replicas."
            );
            Err(ApiError::new(ErrorCode::INVALID_CONFIG, message))
        }
        _ => Ok(()),
    }
}

fn lay_out(image: &Image, layout: Layout) -> Result<Vec<Arc<Partition>>, ApiError> {
    match layout {
        Layout::Counts { replication_factor: factor @ ..=0, .. } => Err(ApiError::new(
            ErrorCode::INVALID_REPLICATION_FACTOR,
            format!("The replication factor must be at least 1, or -1 for the default, not {factor}."),
        )),
        Layout::Counts { partitions: count @ ..=0, .. } => Err(ApiError::new(
            ErrorCode::INVALID_PARTITIONS,
            format!("The number of partitions must be at least 1, or -1 for the default, not {count}."),
        )),
        Layout::Counts { partitions, replication_factor } => {
            check_new_partition_count(partitions as usize)?;
            Placer::new(image, &Partitions::default()).place(partitions as usize, replication_factor as usize)
        }
        Layout::Assigned(mut assignments) => {
            check_new_partition_count(assignments.len())?;
            assignments.sort_by_key(|(index, _)| *index);
            if assignments.is_empty() || assignments.iter().zip(0..).any(|((index, _), due)| *index != due) {
                return Err(invalid_assignment("Number the partitions from 0, each once and without gaps."));
            }
            let replicas = assignments[0].1.len();
            assignments.iter().map(|(_, brokers)| assign(image, brokers, replicas)).collect()
        }
    }
}

/// Grows a topic to `total` partitions, and answers with the number added.
pub fn add_partitions(
    image: &Image,
    name: &str,
    total: i32,
    assignments: Option<&[Vec<NodeId>]>,
) -> Decision<usize> {
    let topic = image.topic(name).ok_or_else(|| {
        ApiError::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, format!("Topic '{name}' does not exist."))
    })?;
    if topic.is_internal() {
        let message = format!("{name} cannot grow: what it holds is found by its number of partitions.");
        return Err(ApiError::new(ErrorCode::INVALID_REQUEST, message));
    }
    check_not_mirrored(image, topic, "add partitions")?;
    let (current, replicas) = (topic.partitions.len(), topic.replication_factor());
    let added = usize::try_from(total).unwrap_or(0).saturating_sub(current);
    if added == 0 {
        let message =
            format!("Topic '{name}' has {current} partitions and can only grow, not go to {total}.");
        return Err(ApiError::new(ErrorCode::INVALID_PARTITIONS, message));
    }
    let partitions = match assignments {
        Some(assignments) if assignments.len() != added => {
            let given = assignments.len();
            return Err(invalid_assignment(format!("{added} new partitions came with {given} assignments.")));
        }
        Some(assignments) => {
            check_new_partition_count(added)?;
            assignments.iter().map(|brokers| assign(image, brokers, replicas)).collect::<Result<_, _>>()?
        }
        None => {
            check_new_partition_count(added)?;
            Placer::new(image, &topic.partitions).place(added, replicas)?
        }
    };
    let mut records = vec![MetadataRecord::PartitionsAdded { topic: topic.id, partitions }];
    if assignments.is_some() {
        records.extend(pin(image, topic.id, current..current + added));
    }
    Ok((records, added))
}

/// Answers with the topic as it last was.
pub fn delete_topic(image: &Image, id: TopicId) -> Decision<Arc<Topic>> {
    let topic = image
        .topic_by_id(id)
        .ok_or_else(|| ApiError::new(ErrorCode::UNKNOWN_TOPIC_ID, format!("No topic has the id {id}.")))?;
    let holders = topic.partitions.iter().flat_map(|it| it.replicas.iter().chain(&it.retired));
    let holders = holders.copied().filter(|&id| image.broker(id).is_some()).collect();
    let deleted = DeletedTopic { name: topic.name.clone(), id, holders };
    Ok((vec![MetadataRecord::TopicDeleted(deleted)], topic.clone()))
}

/// Notes that `broker` has durably removed its logs of these deleted topics.
pub fn confirm_removal(image: &Image, broker: NodeId, topics: &[TopicId]) -> Decision<()> {
    let awaited =
        |id: &&TopicId| image.deleted_topic(**id).is_some_and(|topic| topic.holders.contains(&broker));
    let records =
        topics.iter().filter(awaited).map(|&topic| MetadataRecord::RemovalConfirmed { topic, broker });
    Ok((records.collect(), ()))
}

/// A node that is not upgraded yet would let every record through.
pub(super) fn check_validation(image: &Image, configs: &Configs) -> Result<(), ApiError> {
    Validation::of(|key| configs.get(key)).map_or(Ok(()), |_| check_level(image, LEVEL_OF_TIERING))
}
