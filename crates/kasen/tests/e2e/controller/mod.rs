//! What the controller decides for a cluster of several nodes, as clients see it.

mod admin;
mod elections;
pub mod features;
mod placement;
pub mod reassignment;

use kasen_wire::ErrorCode;
use kasen_wire::messages::create_topics_request::CreatableTopic;
use kasen_wire::messages::metadata_request::MetadataRequestTopic;
use kasen_wire::messages::{CreateTopicsRequest, MetadataRequest, UnregisterBrokerRequest};

use crate::harness::*;

pub const CONTROLLER: i32 = 100;
pub const TOPIC: &str = "orders";
pub const TWO_IN_SYNC: &[(&str, &str)] = &[("min.insync.replicas", "2")];

/// Any of these brokers can die without taking the quorum along.
pub fn with_brokers(ids: &[i32]) -> ClusterBuilder {
    Cluster::builder().controllers(&[CONTROLLER]).brokers(ids)
}

pub fn creation(name: &str, num_partitions: i32, replication_factor: i16) -> CreateTopicsRequest {
    let topic =
        CreatableTopic { name: name.into(), num_partitions, replication_factor, ..Default::default() };
    CreateTopicsRequest { topics: vec![topic], ..Default::default() }
}

fn asking_for(name: &str, allow_auto_topic_creation: bool) -> MetadataRequest {
    let topics = Some(vec![MetadataRequestTopic { name: Some(name.into()), ..Default::default() }]);
    MetadataRequest { topics, allow_auto_topic_creation, ..Default::default() }
}

fn unregister(cluster: &Cluster, broker_id: i32) -> ErrorCode {
    cluster.call(0, &UnregisterBrokerRequest { broker_id }).error_code
}

/// Returns once the others know.
#[track_caller]
pub fn kill_broker(cluster: &mut Cluster, id: i32) {
    cluster.kill(id);
    let running = Vec::from_iter(cluster.brokers().into_iter().filter(|&id| cluster[id].is_up()));
    cluster.wait_for_brokers(&running);
}
