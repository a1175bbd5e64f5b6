//! The things that a cluster is made of.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kasen_wire::{LeaderEpoch, NodeId, TopicId, Uuid};
use serde::{Deserialize, Serialize};

/// The settings that were given a value, by key. They are validated before they are stored.
pub type Configs = BTreeMap<String, String>;

pub const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// The name under which Kafka's protocol speaks of the quorum's log. It is not a topic.
pub const METADATA_TOPIC: &str = "__cluster_metadata";

/// Whether Kafka keeps this name for a coordinator's topic.
pub fn is_internal_topic(name: &str) -> bool {
    matches!(name, OFFSETS_TOPIC | "__transaction_state" | "__share_group_state")
}

/// Tells one run of a broker from its earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BrokerEpoch(pub i64);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BrokerInfo {
    pub id: NodeId,
    pub epoch: BrokerEpoch,
    /// Of the directory that holds its metadata.
    pub directory_id: Uuid,
    /// The path that each of its directories for partitions had, by the directory's id.
    pub log_directories: BTreeMap<Uuid, String>,
    pub rack: Option<String>,
    /// The advertised address of each listener, by the listener's name.
    pub endpoints: BTreeMap<String, Endpoint>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    /// The first is the preferred leader.
    pub replicas: Vec<NodeId>,
    pub isr: Vec<NodeId>,
    pub leader: NodeId,
    pub leader_epoch: LeaderEpoch,
    /// Counts every change to this partition.
    pub partition_epoch: i32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topic {
    pub name: Arc<str>,
    pub id: TopicId,
    /// Never empty.
    pub partitions: Vec<Partition>,
    pub configs: Configs,
}

impl Topic {
    pub fn partition(&self, index: i32) -> Option<&Partition> {
        self.partitions.get(usize::try_from(index).ok()?)
    }

    pub fn replication_factor(&self) -> usize {
        self.partitions.first().map_or(0, |partition| partition.replicas.len())
    }

    pub fn is_internal(&self) -> bool {
        is_internal_topic(&self.name)
    }
}

/// The permission to remove a topic's logs, kept until every broker that held one has used it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeletedTopic {
    pub name: Arc<str>,
    pub id: TopicId,
    /// The brokers that have yet to confirm.
    pub holders: BTreeSet<NodeId>,
}

/// A behaviour that the whole cluster turns on together, with the levels that this build can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Feature {
    pub name: &'static str,
    pub min: i16,
    pub max: i16,
}

/// `kasen.version` is the level of the records that the quorum may write.
pub const SUPPORTED_FEATURES: &[Feature] = &[Feature { name: "kasen.version", min: 1, max: 1 }];
