//! The things that a cluster is made of.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use kasen_wire::validation::Validation;
use kasen_wire::{NodeId, TopicId, Uuid};
use serde::{Deserialize, Serialize};

use crate::{Partition, Partitions};

/// The settings that were given a value, by key. They are validated before they are stored.
pub type Configs = BTreeMap<String, String>;

pub const OFFSETS_TOPIC: &str = "__consumer_offsets";
pub const TRANSACTIONS_TOPIC: &str = "__transaction_state";

/// The name under which Kafka's protocol speaks of the quorum's log. It is not a topic.
pub const METADATA_TOPIC: &str = "__cluster_metadata";

/// Whether Kafka keeps this name for a coordinator's topic.
pub fn is_internal_topic(name: &str) -> bool {
    matches!(name, OFFSETS_TOPIC | TRANSACTIONS_TOPIC | "__share_group_state")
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
    /// Random for each run of its process.
    pub incarnation: Uuid,
    /// Of the directory that holds its metadata.
    pub directory_id: Uuid,
    /// The path that each of its directories for partitions had, by the directory's id.
    pub log_directories: BTreeMap<Uuid, String>,
    pub rack: Option<String>,
    /// The advertised address of each listener, by the listener's name.
    pub endpoints: BTreeMap<String, Endpoint>,
    /// It is starting or presumed dead: it leads nothing, is in no ISR, and clients are not sent to it.
    pub fenced: bool,
    pub shutting_down: bool,
    /// False from when it registers without one of its log directories until it is unfenced, by when it
    /// has reported what it lost.
    pub disks_intact: bool,
    pub defaults: BrokerDefaults,
    pub features: FeatureRanges,
}

/// The settings in a broker's own file that the controller has to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BrokerDefaults {
    pub min_insync_replicas: i32,
    pub unclean_leader_election: bool,
    pub offsets_replication_factor: Option<i16>,
}

impl Default for BrokerDefaults {
    fn default() -> BrokerDefaults {
        BrokerDefaults {
            min_insync_replicas: 1,
            unclean_leader_election: false,
            offsets_replication_factor: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topic {
    pub name: Arc<str>,
    pub id: TopicId,
    /// Never empty.
    pub partitions: Partitions,
    pub configs: Configs,
}

impl Topic {
    pub fn partition(&self, index: i32) -> Option<&Partition> {
        self.partitions.get(usize::try_from(index).ok()?).map(Arc::as_ref)
    }

    pub fn replication_factor(&self) -> usize {
        self.partition(0).map_or(0, Partition::replication_factor)
    }

    pub fn is_internal(&self) -> bool {
        is_internal_topic(&self.name)
    }

    pub fn validation(&self) -> Option<Validation> {
        Validation::of(|key| self.configs.get(key))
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

/// The feature whose level says which records the quorum may write, and what they mean.
pub(crate) const KASEN_VERSION: Feature = Feature { name: "kasen.version", min: 2, max: 6 };
/// The level of `kasen.version` from which every node understands transactions, the consumer group protocol
/// and their records.
pub(crate) const LEVEL_OF_TRANSACTIONS: i16 = 3;
/// Likewise for ACLs, users and quotas.
pub(crate) const LEVEL_OF_SECURITY: i16 = 4;
/// Likewise for tiered storage, the balancer and schema validation.
pub(crate) const LEVEL_OF_TIERING: i16 = 5;
/// Likewise for mirrors.
pub(crate) const LEVEL_OF_MIRRORS: i16 = 6;

pub(crate) const TRANSACTION_VERSION: Feature = Feature { name: "transaction.version", min: 0, max: 2 };
pub(crate) const GROUP_VERSION: Feature = Feature { name: "group.version", min: 0, max: 1 };

pub const SUPPORTED_FEATURES: &[Feature] = &[KASEN_VERSION, TRANSACTION_VERSION, GROUP_VERSION];

/// The levels that a node can run, by feature. A feature that is missing can only be off.
pub type FeatureRanges = BTreeMap<String, RangeInclusive<i16>>;

/// Among the features of a broker that has `remote.storage.url`. It is never finalized.
pub const HAS_STORE: &str = "kasen.store";

/// What this build registers.
pub fn supported_features() -> FeatureRanges {
    SUPPORTED_FEATURES.iter().map(|feature| (feature.name.to_owned(), feature.min..=feature.max)).collect()
}
