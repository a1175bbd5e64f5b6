//! The topic that a run writes to, and the questions that it asks the cluster.

use anyhow::{Context, Result, bail, ensure};
use kasen_wire::Uuid;
use kasen_wire::messages::create_topics_request::CreatableTopic;
use kasen_wire::messages::describe_quorum_request::{PartitionData, TopicData};
use kasen_wire::messages::metadata_response::MetadataResponseTopic;
use kasen_wire::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kasen_wire::messages::*;

use crate::ask::ask;
use crate::broker::Broker;
use crate::cluster::Cluster;

pub const NAME: &str = "chaos";
pub const PARTITIONS: usize = 6;

/// Creates the topic unless it exists, and returns its id.
pub fn create(node: &Broker) -> Result<Uuid> {
    let topic = CreatableTopic {
        name: NAME.into(),
        num_partitions: PARTITIONS as i32,
        replication_factor: -1,
        ..Default::default()
    };
    let answer = ask(node.address, &CreateTopicsRequest { topics: vec![topic], ..Default::default() })?;
    Ok(describe(node).with_context(|| format!("after {answer:?}"))?.topic_id)
}

/// Commits offset 0 of every partition. The group's consumers can then treat a missing or impossible offset
/// as the failure that it is, instead of starting over.
pub fn rewind_group(cluster: &Cluster, topic_id: Uuid, group: &str) -> Result<()> {
    let find = FindCoordinatorRequest { coordinator_keys: vec![group.into()], ..Default::default() };
    let found = ask(cluster.nodes[0].address, &find)?.coordinators;
    let coordinator = cluster.node(found.first().context("no coordinator is named")?.node_id)?;

    let at_zero = |partition_index| OffsetCommitRequestPartition { partition_index, ..Default::default() };
    let partitions = (0..PARTITIONS as i32).map(at_zero).collect();
    let topics = vec![OffsetCommitRequestTopic { name: NAME.into(), topic_id, partitions }];
    let answer = ask(
        coordinator.address,
        &OffsetCommitRequest { group_id: group.into(), topics, ..Default::default() },
    )?;
    let mut outcomes = answer.topics.iter().flat_map(|topic| &topic.partitions);
    ensure!(outcomes.all(|outcome| !outcome.error_code.is_error()), "cannot commit: {answer:?}");
    Ok(())
}

/// Fails unless every node shows every node in every partition's ISR.
pub fn ensure_in_sync(cluster: &Cluster) -> Result<()> {
    for node in &cluster.nodes {
        for partition in describe(node)?.partitions {
            ensure!(partition.isr_nodes.len() == cluster.nodes.len(), "node {} shows {partition:?}", node.id);
        }
    }
    Ok(())
}

/// The leader of the metadata quorum, on whom all nodes must agree.
pub fn quorum_leader(cluster: &Cluster) -> Result<i32> {
    let partitions = vec![PartitionData { partition_index: 0 }];
    let request = DescribeQuorumRequest {
        topics: vec![TopicData { topic_name: "__cluster_metadata".into(), partitions }],
    };
    let leader_known_to = |node: &Broker| {
        let answer = ask(node.address, &request)?;
        let quorum =
            answer.topics.iter().flat_map(|topic| &topic.partitions).find(|each| !each.error_code.is_error());
        quorum.map(|quorum| quorum.leader_id).with_context(|| format!("node {} answers {answer:?}", node.id))
    };
    let mut leaders = cluster.nodes.iter().map(leader_known_to).collect::<Result<Vec<_>>>()?;
    leaders.dedup();
    let [leader] = leaders[..] else { bail!("the nodes name the leaders {leaders:?}") };
    Ok(leader)
}

fn describe(node: &Broker) -> Result<MetadataResponseTopic> {
    let all = ask(node.address, &MetadataRequest { topics: None, ..Default::default() })?.topics;
    let whole = |topic: &MetadataResponseTopic| {
        topic.name.as_deref() == Some(NAME) && topic.partitions.len() == PARTITIONS
    };
    all.into_iter().find(whole).with_context(|| format!("node {} does not list the topic", node.id))
}
