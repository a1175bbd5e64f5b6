//! Brokers, their disks, and the quorum that keeps the metadata.

use std::collections::BTreeMap;
use std::time::Duration;

use kasen_wire::messages::describe_cluster_response::DescribeClusterBroker;
use kasen_wire::messages::describe_log_dirs_response::DescribeLogDirsResult;
use kasen_wire::messages::describe_quorum_request::{PartitionData, TopicData};
use kasen_wire::messages::describe_quorum_response::ReplicaState;
use kasen_wire::messages::metadata_response::MetadataResponseBroker;
use kasen_wire::messages::{DescribeClusterRequest, DescribeLogDirsRequest, DescribeQuorumRequest};
use kasen_wire::{ErrorCode, NodeId, Offset, TopicPartition};

use super::{Admin, only};
use crate::Result;
use crate::error::check;

/// A cluster and its live brokers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClusterDescription {
    /// Its `cluster.id`, if it has one.
    pub id: Option<String>,
    /// By id.
    pub brokers: Vec<Broker>,
}

/// A broker.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Broker {
    /// Its `node.id`.
    pub id: NodeId,
    /// The host that it advertises to this client.
    pub host: String,
    /// The port there.
    pub port: u16,
    /// Its `broker.rack`.
    pub rack: Option<String>,
}

/// One of a broker's data directories.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogDir {
    /// Its path on the broker.
    pub path: String,
    /// Why it is out of service, if it is.
    pub error: Option<ErrorCode>,
    /// The size of its volume, if the broker says.
    pub total_bytes: Option<u64>,
    /// What is free there, if the broker says.
    pub usable_bytes: Option<u64>,
    /// The size of each replica in it.
    pub partition_bytes: BTreeMap<TopicPartition, u64>,
}

/// The Raft quorum that keeps the cluster's metadata.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Quorum {
    /// The active controller.
    pub leader: NodeId,
    /// Rises with each election.
    pub epoch: i32,
    /// The end of what is committed.
    pub high_watermark: Offset,
    /// The nodes that elect and commit.
    pub voters: Vec<QuorumReplica>,
    /// The nodes that only follow.
    pub observers: Vec<QuorumReplica>,
}

/// A node's copy of the metadata log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QuorumReplica {
    /// Which node.
    pub id: NodeId,
    /// How far it has got, if the leader knows.
    pub end_offset: Option<Offset>,
    /// How long ago the leader last heard from it, if it ever has and says so.
    pub silent_for: Option<Duration>,
}

impl Admin {
    /// The cluster's id and live brokers.
    pub async fn describe_cluster(&self) -> Result<ClusterDescription> {
        let response = self.client.retry(|| self.client.metadata(Some(&[]), false)).await?;
        let broker = |broker: MetadataResponseBroker| {
            let MetadataResponseBroker { node_id, host, port, rack } = broker;
            Broker { id: NodeId(node_id), host, port: port.try_into().unwrap_or_default(), rack }
        };
        let mut brokers: Vec<_> = response.brokers.into_iter().map(broker).collect();
        brokers.sort_by_key(|broker| broker.id);
        Ok(ClusterDescription { id: response.cluster_id, brokers })
    }

    /// The brokers that are registered but out of service, by id. Brokers older than Kafka 4.0 cannot say, and
    /// give [`Error::Protocol`](crate::Error::Protocol).
    pub async fn fenced_brokers(&self) -> Result<Vec<Broker>> {
        let request = DescribeClusterRequest { include_fenced_brokers: true, ..Default::default() };
        let attempt = || async {
            let response = self.client.ask_around(&request, 2..).await?;
            check("the cluster", response.error_code, response.error_message.as_deref())?;
            Ok(response.brokers.into_iter().filter(|broker| broker.is_fenced))
        };
        let broker = |DescribeClusterBroker { broker_id, host, port, rack, .. }| Broker {
            id: NodeId(broker_id),
            host,
            port: port.try_into().unwrap_or_default(),
            rack,
        };
        let mut brokers: Vec<_> = self.client.retry(attempt).await?.map(broker).collect();
        brokers.sort_by_key(|broker| broker.id);
        Ok(brokers)
    }

    /// A broker's data directories and what they hold.
    pub async fn describe_log_dirs(&self, broker: NodeId) -> Result<Vec<LogDir>> {
        let attempt = || async {
            let response = self.client.send(broker, &DescribeLogDirsRequest { topics: None }, ..).await?;
            check(format_args!("broker {broker}"), response.error_code, None)?;
            Ok(response.results.into_iter().map(log_dir).collect())
        };
        self.client.retry(attempt).await
    }

    /// The metadata quorum. A cluster that runs on ZooKeeper has none, and gives
    /// [`Error::Protocol`](crate::Error::Protocol).
    pub async fn describe_quorum(&self) -> Result<Quorum> {
        let partitions = vec![PartitionData { partition_index: 0 }];
        let request = DescribeQuorumRequest {
            topics: vec![TopicData { topic_name: "__cluster_metadata".into(), partitions }],
        };
        let attempt = || async {
            let response = self.client.ask_around(&request, ..).await?;
            check("the quorum", response.error_code, response.error_message.as_deref())?;
            let answer = only(only(response.topics)?.partitions)?;
            check("the quorum", answer.error_code, answer.error_message.as_deref()).map(|()| answer)
        };
        let answer = self.client.retry(attempt).await?;
        // The leader gives its own clock's time for itself.
        let now =
            answer.current_voters.iter().map(|voter| voter.last_fetch_timestamp).max().unwrap_or_default();
        let since =
            |time: i64| Duration::from_millis(now.saturating_sub(time).try_into().unwrap_or_default());
        let replica = |state: &ReplicaState| QuorumReplica {
            id: NodeId(state.replica_id),
            end_offset: (state.log_end_offset >= 0).then_some(Offset(state.log_end_offset)),
            silent_for: (state.last_fetch_timestamp >= 0).then(|| since(state.last_fetch_timestamp)),
        };
        Ok(Quorum {
            leader: NodeId(answer.leader_id),
            epoch: answer.leader_epoch,
            high_watermark: Offset(answer.high_watermark),
            voters: answer.current_voters.iter().map(replica).collect(),
            observers: answer.observers.iter().map(replica).collect(),
        })
    }
}

fn log_dir(result: DescribeLogDirsResult) -> LogDir {
    let mut partition_bytes = BTreeMap::new();
    for topic in result.topics {
        for replica in topic.partitions {
            let partition = TopicPartition::new(&*topic.name, replica.partition_index);
            partition_bytes.insert(partition, replica.partition_size.try_into().unwrap_or_default());
        }
    }
    LogDir {
        path: result.log_dir,
        error: result.error_code.is_error().then_some(result.error_code),
        total_bytes: result.total_bytes.try_into().ok(),
        usable_bytes: result.usable_bytes.try_into().ok(),
        partition_bytes,
    }
}
