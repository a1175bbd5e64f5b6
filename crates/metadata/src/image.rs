//! The state of the cluster at one point of the quorum's log.

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;
use kasen_wire::{NodeId, ProducerId, TopicId, Uuid};

use crate::{BrokerInfo, ConfigResource, Configs, DeletedTopic, MetadataRecord, Topic};

/// A clone shares its contents with the original, and a change copies only what it touches. So readers
/// keep an image as long as they like, and a topic that did not change stays the same `Arc`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Image {
    pub(crate) index: u64,
    cluster_id: Arc<str>,
    founding_id: Uuid,
    features: Arc<BTreeMap<String, i16>>,
    brokers: OrdMap<NodeId, BrokerInfo>,
    topics: OrdMap<TopicId, Arc<Topic>>,
    topics_by_name: OrdMap<Arc<str>, Arc<Topic>>,
    /// Each name that has a `.` or `_`, under its `metric_name`.
    names_in_metrics: OrdMap<String, Arc<str>>,
    partition_count: usize,
    deleted_topics: OrdMap<TopicId, DeletedTopic>,
    broker_configs: OrdMap<NodeId, Configs>,
    default_broker_configs: Arc<Configs>,
    allocated_producer_ids: i64,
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

    /// Lets clients tell which of two answers about features is the newer.
    pub fn features_epoch(&self) -> i64 {
        self.index.cast_signed()
    }

    pub fn broker(&self, id: NodeId) -> Option<&BrokerInfo> {
        self.brokers.get(&id)
    }

    pub fn brokers(&self) -> impl ExactSizeIterator<Item = &BrokerInfo> {
        self.brokers.values()
    }

    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topics_by_name.get(name)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.topics.get(&id)
    }

    /// In the order of their names.
    pub fn topics(&self) -> impl ExactSizeIterator<Item = &Arc<Topic>> {
        self.topics_by_name.values()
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
        static NONE: Configs = Configs::new();
        self.broker_configs.get(&id).unwrap_or(&NONE)
    }

    pub fn default_broker_configs(&self) -> &Configs {
        &self.default_broker_configs
    }

    pub fn configs(&self, resource: ConfigResource) -> Option<&Configs> {
        match resource {
            ConfigResource::Topic(id) => self.topic_by_id(id).map(|topic| &topic.configs),
            ConfigResource::Broker(id) => Some(self.broker_configs(id)),
            ConfigResource::Cluster => Some(self.default_broker_configs()),
        }
    }

    pub fn next_producer_id(&self) -> ProducerId {
        ProducerId(self.allocated_producer_ids)
    }

    /// The only place where cluster state changes.
    pub fn apply(&mut self, record: &MetadataRecord) {
        match record {
            MetadataRecord::ClusterFounded { cluster_id, founding_id } => {
                self.cluster_id = cluster_id.as_str().into();
                self.founding_id = *founding_id;
            }
            MetadataRecord::FeatureFinalized { name, level: 0 } => {
                Arc::make_mut(&mut self.features).remove(name);
            }
            MetadataRecord::FeatureFinalized { name, level } => {
                Arc::make_mut(&mut self.features).insert(name.clone(), *level);
            }
            MetadataRecord::BrokerRegistered(broker) => {
                self.brokers.insert(broker.id, broker.clone());
            }
            MetadataRecord::LeadershipRenewed(broker) => self.renew_leadership(*broker),
            MetadataRecord::TopicCreated(topic) => {
                assert!(self.topic(&topic.name).is_none(), "topic {} was created twice", topic.name);
                self.insert_topic(topic.clone());
            }
            MetadataRecord::PartitionsAdded { topic, partitions } => {
                self.change_topic(*topic, |topic| topic.partitions.extend_from_slice(partitions));
            }
            MetadataRecord::TopicDeleted(deleted) => {
                self.remove_topic(deleted.id);
                self.deleted_topics.insert(deleted.id, deleted.clone());
            }
            MetadataRecord::RemovalConfirmed { topic, broker } => {
                if let Some(deleted) = self.deleted_topics.get_mut(topic) {
                    deleted.holders.remove(broker);
                    if deleted.holders.is_empty() {
                        self.deleted_topics.remove(topic);
                    }
                }
            }
            MetadataRecord::ConfigsSet { resource, configs } => match *resource {
                ConfigResource::Topic(id) => self.change_topic(id, |topic| topic.configs = configs.clone()),
                ConfigResource::Broker(id) => drop(self.broker_configs.insert(id, configs.clone())),
                ConfigResource::Cluster => self.default_broker_configs = Arc::new(configs.clone()),
            },
            MetadataRecord::ProducerIdsAllocated { next } => self.allocated_producer_ids = next.0,
            MetadataRecord::LeaderEpochsRaised { topic, least } => self.change_topic(*topic, |topic| {
                for partition in
                    topic.partitions.iter_mut().filter(|partition| partition.leader_epoch < *least)
                {
                    partition.leader_epoch = *least;
                    partition.partition_epoch += 1;
                }
            }),
        }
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
        records.extend(self.broker_configs.iter().map(|(&id, set)| configs(ConfigResource::Broker(id), set)));
        records.extend(self.topics().cloned().map(TopicCreated));
        records.extend(self.deleted_topics().cloned().map(TopicDeleted));
        records
    }

    fn renew_leadership(&mut self, broker: NodeId) {
        let leads = |topic: &&Arc<Topic>| topic.partitions.iter().any(|partition| partition.leader == broker);
        let led: Vec<TopicId> = self.topics().filter(leads).map(|topic| topic.id).collect();
        for id in led {
            self.change_topic(id, |topic| {
                for partition in topic.partitions.iter_mut().filter(|partition| partition.leader == broker) {
                    partition.leader_epoch.0 += 1;
                    partition.partition_epoch += 1;
                }
            });
        }
    }

    fn change_topic(&mut self, id: TopicId, change: impl FnOnce(&mut Topic)) {
        let mut topic = self.remove_topic(id).expect("a record changes only a topic that exists");
        change(Arc::make_mut(&mut topic));
        self.insert_topic(topic);
    }

    fn insert_topic(&mut self, topic: Arc<Topic>) {
        self.partition_count += topic.partitions.len();
        if let Some(metric_name) = metric_name(&topic.name) {
            self.names_in_metrics.insert(metric_name, topic.name.clone());
        }
        self.topics_by_name.insert(topic.name.clone(), topic.clone());
        self.topics.insert(topic.id, topic);
    }

    fn remove_topic(&mut self, id: TopicId) -> Option<Arc<Topic>> {
        let topic = self.topics.remove(&id)?;
        self.partition_count -= topic.partitions.len();
        if let Some(metric_name) = metric_name(&topic.name) {
            self.names_in_metrics.remove(&metric_name);
        }
        self.topics_by_name.remove(&topic.name);
        Some(topic)
    }
}
