//! The state of the cluster at one point of the quorum's log.

mod apply;
mod balancing;
mod elections;
mod mirrors;
mod tiers;

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::ordmap::DiffItem;
use imbl::{OrdMap, OrdSet};
use kasen_acl::Acls;
use kasen_acl::quota::Quotas;
use kasen_wire::access::ScramMechanism;
use kasen_wire::{NodeId, ProducerId, TopicId, Uuid};

use crate::model::{GROUP_VERSION, KASEN_VERSION, LEVEL_OF_SECURITY, LEVEL_OF_TRANSACTIONS};
use crate::{
    BrokerInfo, ConfigResource, Configs, DeletedTopic, FeatureRanges, MetadataRecord, Partition, Topic, Users,
};

pub(crate) const MIN_INSYNC_REPLICAS: &str = "min.insync.replicas";

static NO_CONFIGS: Configs = Configs::new();

/// A clone shares its contents with the original, and a change copies only what it touches. So readers
/// keep an image as long as they like, and a topic that did not change stays the same `Arc`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Image {
    pub(crate) index: u64,
    cluster_id: Arc<str>,
    founding_id: Uuid,
    features: Arc<BTreeMap<String, i16>>,
    brokers: OrdMap<NodeId, Arc<BrokerInfo>>,
    controllers: OrdMap<NodeId, FeatureRanges>,
    retired_voters: OrdSet<NodeId>,
    topics: OrdMap<TopicId, Arc<Topic>>,
    topic_ids: OrdMap<Arc<str>, TopicId>,
    /// Each name that has a `.` or `_`, under its `metric_name`.
    names_in_metrics: OrdMap<String, Arc<str>>,
    partition_count: usize,
    deleted_topics: OrdMap<TopicId, DeletedTopic>,
    broker_configs: OrdMap<NodeId, Configs>,
    default_broker_configs: Arc<Configs>,
    group_configs: OrdMap<Arc<str>, Arc<Configs>>,
    transaction_replicas: OrdMap<NodeId, i16>,
    allocated_producer_ids: i64,
    acls: Acls,
    users: Users,
    quotas: Quotas,
    tiers: tiers::Tiers,
    balancing: balancing::Balancing,
    mirrors: mirrors::Mirrors,
}

/// Kafka's metrics turn dots into underscores, so it keeps names that differ only in those apart.
fn metric_name(topic: &str) -> Option<String> {
    topic.contains(['.', '_']).then(|| topic.replace('.', "_"))
}

impl Image {
    /// The index of the last log entry that this image reflects.
    pub fn index(&self) -> u64 {
        self.index
    }

    /// Comes after the records of that entry have been applied.
    pub fn set_index(&mut self, index: u64) {
        self.index = index;
    }

    pub fn cluster_id(&self) -> &str {
        &self.cluster_id
    }

    /// Random for each founding, even of clusters that were given the same cluster id.
    pub fn founding_id(&self) -> Uuid {
        self.founding_id
    }

    /// The finalized level of each feature that is on.
    pub fn features(&self) -> &BTreeMap<String, i16> {
        &self.features
    }

    pub(crate) fn level(&self, feature: &str) -> i16 {
        self.features.get(feature).copied().unwrap_or(0)
    }

    /// Whether every node understands transactions and all else that came with them. Once true, it stays so.
    pub fn has_transactions(&self) -> bool {
        self.level(KASEN_VERSION.name) >= LEVEL_OF_TRANSACTIONS
    }

    /// Likewise for ACLs, users and quotas.
    pub fn has_security(&self) -> bool {
        self.level(KASEN_VERSION.name) >= LEVEL_OF_SECURITY
    }

    pub fn acls(&self) -> &Acls {
        &self.acls
    }

    /// It takes constant time, and may be false after a snapshot although nothing changed.
    pub fn has_same_acls(&self, other: &Image) -> bool {
        self.acls.is_clone_of(&other.acls)
    }

    pub fn users(&self) -> &Users {
        &self.users
    }

    pub fn quotas(&self) -> &Quotas {
        &self.quotas
    }

    pub fn group_version(&self) -> i16 {
        self.level(GROUP_VERSION.name)
    }

    /// Lets clients tell which of two answers about features is the newer.
    pub fn features_epoch(&self) -> i64 {
        self.index.cast_signed()
    }

    pub fn broker(&self, id: NodeId) -> Option<&BrokerInfo> {
        self.brokers.get(&id).map(Arc::as_ref)
    }

    pub fn brokers(&self) -> impl ExactSizeIterator<Item = &BrokerInfo> {
        self.brokers.values().map(Arc::as_ref)
    }

    pub fn is_unfenced(&self, id: NodeId) -> bool {
        self.broker(id).is_some_and(|broker| !broker.fenced)
    }

    /// Whether this broker may be given leadership, or a place in an ISR.
    pub fn is_active(&self, id: NodeId) -> bool {
        self.broker(id).is_some_and(|broker| !broker.fenced && !broker.shutting_down)
    }

    pub fn controller_features(&self, id: NodeId) -> Option<&FeatureRanges> {
        self.controllers.get(&id)
    }

    pub(crate) fn controllers(&self) -> impl Iterator<Item = NodeId> {
        self.controllers.keys().copied()
    }

    /// The replicas that this broker's own settings ask for the transactions topic.
    pub fn transaction_replicas(&self, broker: NodeId) -> Option<i16> {
        self.transaction_replicas.get(&broker).copied()
    }

    pub fn is_retired_voter(&self, id: NodeId) -> bool {
        self.retired_voters.contains(&id)
    }

    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topics.get(self.topic_ids.get(name)?)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.topics.get(&id)
    }

    /// In the order of their names.
    pub fn topics(&self) -> impl ExactSizeIterator<Item = &Arc<Topic>> {
        self.topic_ids.values().map(|id| &self.topics[id])
    }

    /// Faster than `topics`, where the order does not matter.
    pub(crate) fn topics_by_id(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.topics.values()
    }

    pub(crate) fn colliding_topic(&self, name: &str) -> Option<&Arc<str>> {
        self.names_in_metrics.get(&metric_name(name)?)
    }

    pub fn partition_count(&self) -> usize {
        self.partition_count
    }

    /// Each topic id that differs from `earlier`, as it was before and as it is now.
    pub fn topic_changes<'a>(
        &'a self,
        earlier: &'a Image,
    ) -> impl Iterator<Item = (Option<&'a Arc<Topic>>, Option<&'a Arc<Topic>>)> {
        earlier.topics.diff(&self.topics).map(|change| match change {
            DiffItem::Add(_, after) => (None, Some(after)),
            DiffItem::Update { old: (_, before), new: (_, after) } => (Some(before), Some(after)),
            DiffItem::Remove(_, before) => (Some(before), None),
        })
    }

    pub fn deleted_topic(&self, id: TopicId) -> Option<&DeletedTopic> {
        self.deleted_topics.get(&id)
    }

    pub fn deleted_topics(&self) -> impl Iterator<Item = &DeletedTopic> {
        self.deleted_topics.values()
    }

    pub fn broker_configs(&self, id: NodeId) -> &Configs {
        self.broker_configs.get(&id).unwrap_or(&NO_CONFIGS)
    }

    pub fn default_broker_configs(&self) -> &Configs {
        &self.default_broker_configs
    }

    pub fn group_configs(&self, group: &str) -> &Configs {
        self.group_configs.get(group).map_or(&NO_CONFIGS, Arc::as_ref)
    }

    /// The groups that have settings of their own, whether or not they exist.
    pub fn configured_groups(&self) -> impl ExactSizeIterator<Item = (&str, &Configs)> {
        self.group_configs.iter().map(|(group, configs)| (&**group, &**configs))
    }

    pub fn configs(&self, resource: ConfigResource) -> Option<&Configs> {
        match resource {
            ConfigResource::Topic(id) => self.topic_by_id(id).map(|topic| &topic.configs),
            ConfigResource::Broker(id) => Some(self.broker_configs(id)),
            ConfigResource::Cluster => Some(self.default_broker_configs()),
        }
    }

    /// The size of ISR below which the high watermark stands still. The leader and the controller must
    /// agree on it, or a replica could be thought eligible while records are committed without it.
    pub fn min_isr(&self, topic: &Topic, partition: &Partition) -> usize {
        let live = self.live_setting(topic, partition.leader, MIN_INSYNC_REPLICAS);
        let registered = || Some(self.broker(partition.leader)?.defaults.min_insync_replicas);
        let configured = live.and_then(|value| value.parse().ok()).or_else(registered).unwrap_or(1);
        usize::try_from(configured).unwrap_or(1).min(partition.replicas.len() - partition.adding.len()).max(1)
    }

    /// The topic's value, else the broker's, else the cluster's, for a key that they all spell alike.
    pub(crate) fn live_setting<'a>(&'a self, topic: &'a Topic, broker: NodeId, key: &str) -> Option<&'a str> {
        let layers = [&topic.configs, self.broker_configs(broker), self.default_broker_configs()];
        layers.into_iter().find_map(|configs| configs.get(key)).map(|value| value.trim())
    }

    pub fn next_producer_id(&self) -> ProducerId {
        ProducerId(self.allocated_producer_ids)
    }

    /// Records that build this image from an empty one: what a snapshot holds.
    pub fn to_records(&self) -> Vec<MetadataRecord> {
        use MetadataRecord::*;
        let configs = |resource, configs: &Configs| ConfigsSet { resource, configs: configs.clone() };
        let mut records = vec![
            ClusterFounded { cluster_id: self.cluster_id.to_string(), founding_id: self.founding_id },
            ProducerIdsAllocated { next: self.next_producer_id() },
            configs(ConfigResource::Cluster, &self.default_broker_configs),
        ];
        records.extend(
            self.features.iter().map(|(name, &level)| FeatureFinalized { name: name.clone(), level }),
        );
        records.extend(self.brokers().cloned().map(BrokerRegistered));
        records.extend(
            self.controllers.iter().map(|(&id, set)| ControllerRegistered { id, features: set.clone() }),
        );
        records.extend(self.retired_voters.iter().map(|&node| VoterRetired { node, retired: true }));
        records.extend(self.broker_configs.iter().map(|(&id, set)| configs(ConfigResource::Broker(id), set)));
        records.extend(
            self.configured_groups()
                .map(|(group, set)| GroupConfigsSet { group: group.into(), configs: set.clone() }),
        );
        records.extend(
            self.transaction_replicas
                .iter()
                .map(|(&broker, &factor)| TransactionReplicasChosen { broker, factor: Some(factor) }),
        );
        records.extend(self.topics().cloned().map(TopicCreated));
        records.extend(self.deleted_topics().cloned().map(TopicDeleted));
        records.extend(self.acls.iter().cloned().map(AclCreated));
        records.extend(self.users.decoy_key().map(DecoyKeyChosen));
        for &mechanism in ScramMechanism::ALL {
            records.extend(self.users.with(mechanism).map(|(user, credential)| CredentialSet {
                user: user.into(),
                mechanism,
                credential: Some(credential.clone()),
            }));
        }
        records.extend(self.quotas.changes().map(QuotaChanged));
        records.extend(self.tiers.records());
        records.extend(self.balancing.records());
        records.extend(self.mirrors.records());
        records
    }
}
