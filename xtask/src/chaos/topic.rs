//! The topic that a run writes to, and the groups that read it.

use anyhow::{Context, Result, ensure};
use kasen_wire::Uuid;
use kasen_wire::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kasen_wire::messages::*;

use crate::cluster::Cluster;

pub const NAME: &str = "chaos";
pub const PARTITIONS: usize = 6;

/// Commits offset 0 of every partition. The group's consumers can then treat a missing or impossible offset
/// as the failure that it is, instead of starting over.
pub fn rewind_group(cluster: &Cluster, topic_id: Uuid, group: &str) -> Result<()> {
    let find = FindCoordinatorRequest { coordinator_keys: vec![group.into()], ..Default::default() };
    let found = cluster.nodes[0].ask(&find)?.coordinators;
    let coordinator = cluster.node(found.first().context("no coordinator is named")?.node_id)?;

    let at_zero = |partition_index| OffsetCommitRequestPartition { partition_index, ..Default::default() };
    let partitions = (0..PARTITIONS as i32).map(at_zero).collect();
    let topics = vec![OffsetCommitRequestTopic { name: NAME.into(), topic_id, partitions }];
    let answer =
        coordinator.ask(&OffsetCommitRequest { group_id: group.into(), topics, ..Default::default() })?;
    let mut outcomes = answer.topics.iter().flat_map(|topic| &topic.partitions);
    ensure!(outcomes.all(|outcome| !outcome.error_code.is_error()), "cannot commit: {answer:?}");
    Ok(())
}
