//! DescribeQuorum (key 55), versions 0-2.
//!
//! The quorum's log appears as partition 0 of `__cluster_metadata`, with Raft's entries as its offsets
//! and Raft's term as its leader epoch.

use kasen_metadata::{METADATA_TOPIC, QuorumStatus, Voter};
use kasen_wire::messages::describe_quorum_response::{
    Listener, Node, PartitionData, ReplicaState, TopicData,
};
use kasen_wire::messages::{DescribeQuorumRequest, DescribeQuorumResponse};
use kasen_wire::{ApiKey, ErrorCode, NodeId, Timestamp};

use crate::Broker;
use crate::api::{Api, Caller};
use crate::view::View;

pub const API: Api = Api::new(ApiKey::DescribeQuorum, 0..=2);

pub async fn handle(caller: &Caller, request: DescribeQuorumRequest) -> DescribeQuorumResponse {
    let names_the_log = matches!(&request.topics[..], [topic] if topic.topic_name == METADATA_TOPIC
        && matches!(&topic.partitions[..], [partition] if partition.partition_index == 0));
    if !names_the_log {
        return refusal(request);
    }
    let broker = &caller.broker;
    let (status, view) = (broker.quorum.status(), broker.view());
    DescribeQuorumResponse {
        topics: vec![TopicData {
            topic_name: METADATA_TOPIC.into(),
            partitions: vec![describe(broker, &status)],
        }],
        nodes: status.voters.iter().map(|voter| node(&view, voter.id)).collect(),
        ..Default::default()
    }
}

fn describe(broker: &Broker, status: &QuorumStatus) -> PartitionData {
    let replica = |voter: &Voter| {
        // The leader is always caught up with itself.
        let seen = if Some(voter.id) == status.leader { broker.now() } else { Timestamp::NONE };
        ReplicaState {
            replica_id: voter.id.0,
            replica_directory_id: voter.directory_id,
            log_end_offset: voter.log_end.cast_signed(),
            last_fetch_timestamp: seen.0,
            last_caught_up_timestamp: seen.0,
        }
    };
    PartitionData {
        error_code: if status.leader.is_some() { ErrorCode::NONE } else { ErrorCode::NOT_LEADER_OR_FOLLOWER },
        leader_id: status.leader.unwrap_or(NodeId::NONE).0,
        leader_epoch: i32::try_from(status.term).unwrap_or(i32::MAX),
        high_watermark: status.committed.cast_signed(),
        current_voters: status.voters.iter().map(replica).collect(),
        ..Default::default()
    }
}

fn node(view: &View, id: NodeId) -> Node {
    let endpoints = view.image.broker(id).into_iter().flat_map(|info| &info.endpoints);
    let listeners = endpoints
        .filter(|(name, _)| view.settings.listeners.iter().any(|own| own.is_controller && own.name == **name))
        .map(|(name, endpoint)| Listener {
            name: name.clone(),
            host: endpoint.host.clone(),
            port: endpoint.port,
        });
    Node { node_id: id.0, listeners: listeners.collect() }
}

fn refusal(request: DescribeQuorumRequest) -> DescribeQuorumResponse {
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| PartitionData {
            partition_index: partition.partition_index,
            error_code: ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            error_message: Some(format!("Ask for partition 0 of {METADATA_TOPIC} alone.")),
            ..Default::default()
        });
        TopicData { topic_name: topic.topic_name, partitions: partitions.collect() }
    });
    DescribeQuorumResponse { topics: topics.collect(), ..Default::default() }
}
