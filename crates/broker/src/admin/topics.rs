//! Topics that the broker creates by itself, and partitions as clients are told of them.

use kasen_metadata::controller::{self, Layout, MAX_NEW_PARTITIONS, NewTopic};
use kasen_metadata::{Configs, OFFSETS_TOPIC, Topic};
use kasen_settings::OffsetSettings;
use kasen_wire::{ApiError, ErrorCode, NodeId, TopicId, Uuid};

use super::Terms;
use crate::Broker;
use crate::view::{Hosting, View};

const INTERNAL_REPLICAS: i16 = 3;

impl Broker {
    pub(crate) fn new_topic_id(&self) -> TopicId {
        Uuid::from_random(self.env.random.bytes())
    }

    /// Does nothing if it exists.
    pub(crate) async fn create_offsets_topic(&self) -> Result<(), ApiError> {
        let offsets = self.view().settings.offsets.clone();
        let configs = offsets_topic_configs(&offsets);
        let replicas = offsets.topic_replication_factor.unwrap_or(INTERNAL_REPLICAS);
        self.create_internal_topic(OFFSETS_TOPIC, offsets.topic_partitions, replicas, configs).await
    }

    /// Returns once the topic exists and its replicas here are open. It gets as many of
    /// `replication_factor` replicas as there are brokers.
    pub(crate) async fn create_internal_topic(
        &self,
        name: &str,
        partitions: i32,
        replication_factor: i16,
        configs: Configs,
    ) -> Result<(), ApiError> {
        self.decide(|image| {
            if image.topic(name).is_some() {
                return Ok((Vec::new(), ()));
            }
            let brokers = i16::try_from(image.brokers().len()).unwrap_or(i16::MAX);
            let layout = Layout::Counts { partitions, replication_factor: replication_factor.min(brokers) };
            let topic = NewTopic { name, id: self.new_topic_id(), layout, configs };
            controller::create_topic(image, topic).map(|(records, _)| (records, ()))
        })
        .await
    }

    /// Creates topics with the default layout, up to one request's allowance of partitions. The client
    /// asks again for those that it does not find, so failures are only logged.
    pub(crate) async fn auto_create_topics(&self, names: &[&str]) {
        let policy = self.view().settings.topics.clone();
        let (partitions, replication_factor) = (policy.default_partitions, policy.default_replication_factor);
        let allowance = (MAX_NEW_PARTITIONS / partitions.max(1) as usize).max(1);
        let names = &names[..names.len().min(allowance)];
        let outcomes = self.change_each(
            Terms::default(),
            names,
            |_| Ok(()),
            |image, name| {
                let layout = Layout::Counts { partitions, replication_factor };
                controller::create_topic(
                    image,
                    NewTopic { name, id: self.new_topic_id(), layout, configs: Configs::new() },
                )
            },
        );
        for (topic, outcome) in names.iter().zip(outcomes.await) {
            match outcome {
                Ok(created) => {
                    tracing::info!(topic, id = %created.id, partitions, "created a topic on first use")
                }
                Err(error) if error.code == ErrorCode::TOPIC_ALREADY_EXISTS => {}
                Err(error) => {
                    tracing::warn!(topic, error = error.message, "cannot create a topic on first use")
                }
            }
        }
    }
}

/// What the offsets topic is created with, whoever creates it.
pub fn offsets_topic_configs(offsets: &OffsetSettings) -> Configs {
    let configs = [
        ("cleanup.policy", "compact".to_owned()),
        ("compression.type", "producer".to_owned()),
        ("segment.bytes", offsets.topic_segment_bytes.to_string()),
    ];
    configs.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

/// Why a client finds no topic of this name.
pub fn absence(name: &str) -> ApiError {
    controller::check_topic_name(name).err().unwrap_or_else(|| {
        ApiError::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, format!("Topic '{name}' does not exist."))
    })
}

/// The fields that Metadata and DescribeTopicPartitions share.
pub struct PartitionState {
    pub error_code: ErrorCode,
    pub index: i32,
    pub leader: i32,
    pub leader_epoch: i32,
    pub replicas: Vec<i32>,
    pub isr: Vec<i32>,
    pub offline: Vec<i32>,
}

/// From partition `first` on. One whose log this node cannot open has no leader here.
pub fn partition_states<'a>(
    view: &'a View,
    topic: &'a Topic,
    first: usize,
) -> impl Iterator<Item = PartitionState> {
    let this_node = NodeId(view.settings.node_id);
    let hosted = view.topic(&topic.name).map_or(&[][..], |hosted| &hosted.partitions);
    let numbers = |ids: &[NodeId]| ids.iter().map(|id| id.0).collect();
    topic.partitions.iter().enumerate().skip(first).map(move |(index, partition)| {
        let is_offline = matches!(hosted.get(index), Some(Hosting::Offline));
        let leader =
            if is_offline && partition.leader == this_node { NodeId::NONE } else { partition.leader };
        PartitionState {
            error_code: if leader == NodeId::NONE {
                ErrorCode::LEADER_NOT_AVAILABLE
            } else {
                ErrorCode::NONE
            },
            index: index as i32,
            leader: leader.0,
            leader_epoch: partition.leader_epoch.0,
            replicas: numbers(&partition.replicas),
            isr: numbers(&partition.isr),
            offline: if is_offline { vec![this_node.0] } else { Vec::new() },
        }
    })
}
