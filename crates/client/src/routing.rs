//! Which broker leads a partition.

use std::collections::{BTreeMap, BTreeSet};

use kasen_wire::messages::metadata_response::MetadataResponseTopic;
use kasen_wire::{ErrorCode, LeaderEpoch, NodeId, TopicPartition};

use crate::error::check;
use crate::{Client, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Leader {
    pub broker: NodeId,
    pub epoch: LeaderEpoch,
}

/// What one Metadata response says of some topics.
pub(crate) struct Routes(BTreeMap<String, Result<Vec<Option<Leader>>>>);

impl Client {
    pub(crate) async fn routes<'a>(
        &self,
        topics: impl IntoIterator<Item = &'a str>,
        create: bool,
    ) -> Result<Routes> {
        let topics = Vec::from_iter(BTreeSet::from_iter(topics));
        let response = self.metadata(Some(&topics), create).await?;
        let route = |topic: &MetadataResponseTopic| (topic.name.clone().unwrap_or_default(), leaders(topic));
        Ok(Routes(response.topics.iter().map(route).collect()))
    }
}

fn leaders(topic: &MetadataResponseTopic) -> Result<Vec<Option<Leader>>> {
    let subject = format!("topic {}", topic.name.as_deref().unwrap_or_default());
    check(&subject, topic.error_code, None)?;
    if topic.partitions.is_empty() {
        return Err(Error::refused(subject, ErrorCode::LEADER_NOT_AVAILABLE, None));
    }
    let mut leaders = vec![None; topic.partitions.len()];
    for partition in topic.partitions.iter().filter(|partition| partition.leader_id >= 0) {
        if let Some(leader) = leaders.get_mut(partition.partition_index as usize) {
            let (broker, epoch) = (NodeId(partition.leader_id), LeaderEpoch(partition.leader_epoch));
            *leader = Some(Leader { broker, epoch });
        }
    }
    Ok(leaders)
}

impl Routes {
    /// The leader of each of the topic's partitions, of which there is at least one.
    pub fn topic(&self, name: &str) -> Result<&[Option<Leader>]> {
        let route = self.0.get(name).ok_or_else(|| Error::unanswered(format_args!("topic {name}")))?;
        route.as_deref().map_err(Error::clone)
    }

    pub fn leader(&self, partition: &TopicPartition) -> Result<Leader> {
        let code = match self.topic(&partition.topic)?.get(partition.partition as usize) {
            Some(Some(leader)) => return Ok(*leader),
            Some(None) => ErrorCode::LEADER_NOT_AVAILABLE,
            None => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        };
        Err(Error::refused(format_args!("partition {partition}"), code, None))
    }
}

/// Nests partitions under their topics, as requests do, keeping their order.
pub(crate) fn by_topic<'a, T>(
    items: impl IntoIterator<Item = (&'a TopicPartition, T)>,
) -> impl Iterator<Item = (String, Vec<T>)> {
    let mut topics: Vec<(String, Vec<T>)> = Vec::new();
    for (partition, item) in items {
        match topics.last_mut() {
            Some((name, items)) if **name == *partition.topic => items.push(item),
            _ => topics.push((partition.topic.to_string(), vec![item])),
        }
    }
    topics.into_iter()
}

/// The partition numbers of each topic.
pub(crate) fn numbers_by_topic<'a>(
    partitions: impl IntoIterator<Item = &'a TopicPartition>,
) -> impl Iterator<Item = (String, Vec<i32>)> {
    by_topic(BTreeSet::from_iter(partitions).into_iter().map(|partition| (partition, partition.partition)))
}
