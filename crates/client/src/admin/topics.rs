//! Topics and their partitions.

use kasen_wire::messages::create_partitions_request::CreatePartitionsTopic;
use kasen_wire::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kasen_wire::messages::delete_topics_request::DeleteTopicState;
use kasen_wire::messages::metadata_response::{MetadataResponsePartition, MetadataResponseTopic};
use kasen_wire::messages::{
    CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest, ListPartitionReassignmentsRequest,
};
use kasen_wire::{NodeId, TopicPartition, Uuid};

use super::{Admin, only};
use crate::error::check;
use crate::{Error, Result};

/// A topic to create. What it leaves open follows the cluster's defaults.
#[derive(Clone, Debug)]
pub struct NewTopic(CreatableTopic);

impl NewTopic {
    /// A topic with this name.
    pub fn new(name: impl Into<String>) -> NewTopic {
        NewTopic(CreatableTopic {
            name: name.into(),
            num_partitions: -1,
            replication_factor: -1,
            ..Default::default()
        })
    }

    /// Sets how many partitions it has.
    pub fn partitions(self, num_partitions: i32) -> NewTopic {
        NewTopic(CreatableTopic { num_partitions, ..self.0 })
    }

    /// Sets how many brokers hold each partition.
    pub fn replication_factor(self, replication_factor: i16) -> NewTopic {
        NewTopic(CreatableTopic { replication_factor, ..self.0 })
    }

    /// Adds a topic setting, such as `retention.ms`.
    pub fn config(mut self, key: impl Into<String>, value: impl Into<String>) -> NewTopic {
        self.0.configs.push(CreatableTopicConfig { name: key.into(), value: Some(value.into()) });
        self
    }
}

/// A topic and where it lives.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TopicDescription {
    /// Its name.
    pub name: String,
    /// Changes if the name is deleted and created again. All zero on brokers older than Kafka 2.8.
    pub id: Uuid,
    /// Whether the cluster keeps it for itself.
    pub internal: bool,
    /// In order.
    pub partitions: Vec<PartitionDescription>,
}

/// The brokers that hold a partition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionDescription {
    /// Which partition.
    pub partition: TopicPartition,
    /// `None` while it is offline.
    pub leader: Option<NodeId>,
    /// All that should hold it, the preferred leader first.
    pub replicas: Vec<NodeId>,
    /// Those that are up to date.
    pub in_sync: Vec<NodeId>,
}

/// A partition that is moving between brokers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reassignment {
    /// Which partition.
    pub partition: TopicPartition,
    /// The brokers that are copying it.
    pub adding: Vec<NodeId>,
    /// Those that give it up once the others are in sync.
    pub removing: Vec<NodeId>,
}

impl Admin {
    /// Creates a topic, and waits until its partitions have leaders.
    pub async fn create_topic(&self, topic: &NewTopic) -> Result<()> {
        let name = &topic.0.name;
        let request = CreateTopicsRequest {
            topics: vec![topic.0.clone()],
            timeout_ms: self.timeout_ms(),
            validate_only: false,
        };
        let attempt = || async {
            let answer = only(self.send_to_controller(&request, ..).await?.topics)?;
            check(format_args!("topic {name}"), answer.error_code, answer.error_message.as_deref())
        };
        self.client.retry(attempt).await?;
        self.await_leader_of(&TopicPartition::new(&**name, 0)).await
    }

    /// Grows a topic to `total` partitions, and waits until they have leaders. Keys then map differently.
    pub async fn add_partitions(&self, name: &str, total: i32) -> Result<()> {
        let topics = vec![CreatePartitionsTopic { name: name.into(), count: total, assignments: None }];
        let request = CreatePartitionsRequest { topics, timeout_ms: self.timeout_ms(), validate_only: false };
        let attempt = || async {
            let answer = only(self.send_to_controller(&request, ..).await?.results)?;
            check(format_args!("topic {name}"), answer.error_code, answer.error_message.as_deref())
        };
        self.client.retry(attempt).await?;
        self.await_leader_of(&TopicPartition::new(name, total.saturating_sub(1))).await
    }

    /// Deletes a topic with all its records.
    pub async fn delete_topic(&self, name: &str) -> Result<()> {
        let request = DeleteTopicsRequest {
            topics: vec![DeleteTopicState { name: Some(name.into()), topic_id: Uuid::ZERO }],
            topic_names: vec![name.into()],
            timeout_ms: self.timeout_ms(),
        };
        let attempt = || async {
            let answer = only(self.send_to_controller(&request, ..).await?.responses)?;
            check(format_args!("topic {name}"), answer.error_code, answer.error_message.as_deref())
        };
        self.client.retry(attempt).await
    }

    /// Every topic, internal ones too, by name.
    pub async fn list_topics(&self) -> Result<Vec<TopicDescription>> {
        let attempt =
            || async { self.client.metadata(None, false).await?.topics.into_iter().map(describe).collect() };
        let mut topics: Vec<TopicDescription> = self.client.retry(attempt).await?;
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(topics)
    }

    /// One topic, which is never created by asking.
    pub async fn describe_topic(&self, name: &str) -> Result<TopicDescription> {
        self.client
            .retry(|| async { describe(only(self.client.metadata(Some(&[name]), false).await?.topics)?) })
            .await
    }

    /// The reassignments in progress, by partition.
    pub async fn list_reassignments(&self) -> Result<Vec<Reassignment>> {
        let request = ListPartitionReassignmentsRequest { timeout_ms: self.timeout_ms(), topics: None };
        let attempt = || async {
            let response = self.send_to_controller(&request, ..).await?;
            check("the reassignments", response.error_code, response.error_message.as_deref())?;
            Ok(response.topics)
        };
        let mut reassignments = Vec::new();
        for topic in self.client.retry(attempt).await? {
            reassignments.extend(topic.partitions.into_iter().map(|moving| Reassignment {
                partition: TopicPartition::new(&*topic.name, moving.partition_index),
                adding: moving.adding_replicas.into_iter().map(NodeId).collect(),
                removing: moving.removing_replicas.into_iter().map(NodeId).collect(),
            }));
        }
        reassignments.sort_by(|a, b| a.partition.cmp(&b.partition));
        Ok(reassignments)
    }

    /// Brokers learn of a change a moment after the controller confirms it, for all its partitions at once.
    async fn await_leader_of(&self, partition: &TopicPartition) -> Result<()> {
        let attempt =
            || async { self.client.routes([&*partition.topic], false).await?.leader(partition).map(drop) };
        self.client.retry_while(Error::is_retriable, attempt).await
    }
}

fn describe(mut topic: MetadataResponseTopic) -> Result<TopicDescription> {
    let name = topic.name.unwrap_or_default();
    check(format_args!("topic {name}"), topic.error_code, None)?;
    topic.partitions.sort_by_key(|partition| partition.partition_index);
    let partition = |partition: MetadataResponsePartition| PartitionDescription {
        partition: TopicPartition::new(&*name, partition.partition_index),
        leader: (partition.leader_id >= 0).then_some(NodeId(partition.leader_id)),
        replicas: partition.replica_nodes.into_iter().map(NodeId).collect(),
        in_sync: partition.isr_nodes.into_iter().map(NodeId).collect(),
    };
    let partitions = topic.partitions.into_iter().map(partition).collect();
    Ok(TopicDescription { name, id: topic.topic_id, internal: topic.is_internal, partitions })
}
