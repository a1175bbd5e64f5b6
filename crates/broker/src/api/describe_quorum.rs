//! DescribeQuorum (key 55), versions 0-2.
//!
//! The quorum's log appears as partition 0 of `__cluster_metadata`, with Raft's entries as its offsets
//! and Raft's term as its leader epoch.

use std::time::Duration;

use kasen_metadata::{Endpoint, METADATA_TOPIC, Progress, QuorumStatus};
use kasen_wire::access::Operation;
use kasen_wire::messages::describe_quorum_response::{
    Listener, Node, PartitionData, ReplicaState, TopicData,
};
use kasen_wire::messages::{DescribeQuorumRequest, DescribeQuorumResponse};
use kasen_wire::{ApiKey, ErrorCode, NodeId, Timestamp};

use crate::Broker;
use crate::api::add_raft_voter::controller_listener;
use crate::api::{Api, Caller};
use crate::control::Forwarded;

pub const API: Api = Api::new(ApiKey::DescribeQuorum, 0..=2);

pub async fn handle(caller: &Caller, request: DescribeQuorumRequest) -> DescribeQuorumResponse {
    if let Err(denial) = caller.require_on_cluster(Operation::Describe) {
        return request.refuse(&denial.into());
    }
    let names_the_log = matches!(&request.topics[..], [topic] if topic.topic_name == METADATA_TOPIC
        && matches!(&topic.partitions[..], [partition] if partition.partition_index == 0));
    if !names_the_log {
        return refusal(request);
    }
    let broker = &caller.broker;
    let status = broker.quorum.status();
    DescribeQuorumResponse {
        topics: vec![TopicData {
            topic_name: METADATA_TOPIC.into(),
            partitions: vec![describe(broker, &status)],
        }],
        nodes: status.voters.iter().map(|voter| node(broker, voter)).collect(),
        ..Default::default()
    }
}

fn describe(broker: &Broker, status: &QuorumStatus) -> PartitionData {
    let now = broker.now().0;
    let timestamp = |ago: Option<Duration>| {
        ago.and_then(|ago| i64::try_from(ago.as_millis()).ok())
            .map_or(Timestamp::NONE.0, |ago| now.saturating_sub(ago))
    };
    let replica = |progress: &Progress| ReplicaState {
        replica_id: progress.id.0,
        replica_directory_id: progress.directory_id,
        log_end_offset: progress.log_end.cast_signed(),
        last_fetch_timestamp: timestamp(progress.since_heard),
        last_caught_up_timestamp: timestamp(progress.since_caught_up),
    };
    PartitionData {
        error_code: if status.leader.is_some() { ErrorCode::NONE } else { ErrorCode::NOT_LEADER_OR_FOLLOWER },
        leader_id: status.leader.unwrap_or(NodeId::NONE).0,
        leader_epoch: i32::try_from(status.term).unwrap_or(i32::MAX),
        high_watermark: status.committed.cast_signed(),
        current_voters: status.voters.iter().map(replica).collect(),
        observers: status.observers.iter().map(replica).collect(),
        ..Default::default()
    }
}

fn node(broker: &Broker, voter: &Progress) -> Node {
    let listener = controller_listener(broker).zip(voter.address.clone());
    let listener = listener.map(|(name, Endpoint { host, port })| Listener { name: name.into(), host, port });
    Node { node_id: voter.id.0, listeners: listener.into_iter().collect() }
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
