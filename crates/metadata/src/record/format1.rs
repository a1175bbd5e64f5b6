//! The records of a cluster that could have only one node. They are read, but never written.

use std::collections::BTreeMap;
use std::sync::Arc;

use kasen_wire::{LeaderEpoch, NodeId, ProducerId, TopicId, Uuid};
use serde::Deserialize;

use crate::model::KASEN_VERSION;
use crate::{
    BrokerDefaults, BrokerEpoch, BrokerInfo, ConfigResource, Configs, DeletedTopic, Endpoint, MetadataRecord,
};

#[derive(Deserialize)]
enum Record {
    ClusterFounded(String, Uuid),
    FeatureFinalized(String, i16),
    BrokerRegistered(Broker),
    LeadershipRenewed(NodeId),
    TopicCreated(Arc<str>, TopicId, Vec<Partition>, Configs),
    PartitionsAdded(TopicId, Vec<Partition>),
    TopicDeleted(DeletedTopic),
    RemovalConfirmed(TopicId, NodeId),
    ConfigsSet(ConfigResource, Configs),
    ProducerIdsAllocated(ProducerId),
    LeaderEpochsRaised(TopicId, LeaderEpoch),
}

#[derive(Deserialize)]
struct Broker {
    id: NodeId,
    epoch: BrokerEpoch,
    directory_id: Uuid,
    log_directories: BTreeMap<Uuid, String>,
    rack: Option<String>,
    endpoints: BTreeMap<String, Endpoint>,
}

#[derive(Deserialize)]
struct Partition {
    replicas: Vec<NodeId>,
    isr: Vec<NodeId>,
    leader: NodeId,
    leader_epoch: LeaderEpoch,
    partition_epoch: i32,
}

pub(super) fn decode(bytes: &[u8]) -> postcard::Result<Vec<MetadataRecord>> {
    Ok(postcard::from_bytes::<Vec<Record>>(bytes)?.into_iter().map(upgrade).collect())
}

fn upgrade(record: Record) -> MetadataRecord {
    use MetadataRecord::*;
    match record {
        Record::ClusterFounded(cluster_id, founding_id) => ClusterFounded { cluster_id, founding_id },
        Record::FeatureFinalized(name, level) => FeatureFinalized { name, level },
        Record::BrokerRegistered(broker) => BrokerRegistered(upgrade_broker(broker)),
        Record::LeadershipRenewed(broker) => LeadershipRenewed(broker),
        Record::TopicCreated(name, id, partitions, configs) => {
            let partitions = upgrade_all(partitions).into();
            TopicCreated(Arc::new(crate::Topic { name, id, partitions, configs }))
        }
        Record::PartitionsAdded(topic, added) => PartitionsAdded { topic, partitions: upgrade_all(added) },
        Record::TopicDeleted(deleted) => TopicDeleted(deleted),
        Record::RemovalConfirmed(topic, broker) => RemovalConfirmed { topic, broker },
        Record::ConfigsSet(resource, configs) => ConfigsSet { resource, configs },
        Record::ProducerIdsAllocated(next) => ProducerIdsAllocated { next },
        Record::LeaderEpochsRaised(topic, least) => LeaderEpochsRaised { topic, least },
    }
}

fn upgrade_broker(broker: Broker) -> BrokerInfo {
    let Broker { id, epoch, directory_id, log_directories, rack, endpoints } = broker;
    BrokerInfo {
        id,
        epoch,
        incarnation: Uuid::ZERO,
        directory_id,
        log_directories,
        rack,
        endpoints,
        fenced: false,
        shutting_down: false,
        disks_intact: true,
        defaults: BrokerDefaults::default(),
        features: [(KASEN_VERSION.name.to_owned(), 1..=1)].into(),
    }
}

fn upgrade_all(partitions: Vec<Partition>) -> Vec<Arc<crate::Partition>> {
    let upgrade = |Partition { replicas, isr, leader, leader_epoch, partition_epoch }| {
        let fresh = crate::Partition::new(replicas, isr);
        Arc::new(crate::Partition { leader, leader_epoch, partition_epoch, ..fresh })
    };
    partitions.into_iter().map(upgrade).collect()
}
