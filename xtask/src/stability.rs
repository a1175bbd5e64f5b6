//! What a running cluster says about the transactions in its partitions.

use anyhow::{Context, Result, bail, ensure};
use kasen_wire::messages::fetch_request::{FetchPartition, FetchTopic};
use kasen_wire::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kasen_wire::messages::metadata_response::{MetadataResponsePartition, MetadataResponseTopic};
use kasen_wire::messages::{FetchRequest, ListOffsetsRequest, ListTransactionsRequest};

use crate::broker::Broker;
use crate::cluster::Cluster;

const READ_UNCOMMITTED: i8 = 0;
const READ_COMMITTED: i8 = 1;
const LATEST: i64 = -1;

/// A partition's last stable offset and its high watermark.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stability {
    pub stable: i64,
    pub end: i64,
}

impl Stability {
    pub fn has_open_transaction(&self) -> bool {
        self.stable < self.end
    }
}

/// Fails if a transaction that had written by the time of `before` still holds a partition's readers back.
pub fn ensure_passed(before: &[Stability], now: &[Stability]) -> Result<()> {
    for (partition, (Stability { end, .. }, Stability { stable, .. })) in before.iter().zip(now).enumerate() {
        ensure!(
            stable >= end,
            "the last stable offset of partition {partition} is stuck at {stable}, below {end}"
        );
    }
    Ok(())
}

impl Cluster {
    /// In the order of the partitions.
    pub fn stability(&self, topic: &str) -> Result<Vec<Stability>> {
        let of_partition = |partition: &MetadataResponsePartition| {
            let leader = self.node(partition.leader_id)?;
            let latest = |isolation| leader.latest_offset(topic, partition.partition_index, isolation);
            // In this order, a transaction that begins and ends in between does not pass for an open one.
            let end = latest(READ_UNCOMMITTED)?;
            Ok(Stability { stable: latest(READ_COMMITTED)?, end })
        };
        self.described(topic)?.partitions.iter().map(of_partition).collect()
    }

    /// Whether a transaction that was open in the topic at the time of `then` has been aborted.
    pub fn has_aborted(&self, topic: &str, then: &[Stability]) -> Result<bool> {
        let described = self.described(topic)?;
        for (partition, then) in described.partitions.iter().zip(then) {
            let partitions = vec![FetchPartition {
                partition: partition.partition_index,
                fetch_offset: then.stable.min(then.end),
                partition_max_bytes: 1 << 20,
                ..Default::default()
            }];
            let topics = vec![FetchTopic { topic_id: described.topic_id, partitions, ..Default::default() }];
            let request = FetchRequest { isolation_level: READ_COMMITTED, topics, ..Default::default() };
            let answer = self.node(partition.leader_id)?.ask(&request)?;
            let data = answer.responses.iter().flat_map(|topic| &topic.partitions).next();
            let data = data.with_context(|| format!("a fetch fails with {}", answer.error_code))?;
            ensure!(!data.error_code.is_error(), "a fetch fails with {}", data.error_code);
            if data.aborted_transactions.iter().flatten().any(|aborted| aborted.first_offset < then.end) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Fails while any coordinator has a transaction to end.
    pub fn ensure_no_transactions(&self) -> Result<()> {
        let state_filters = ["Ongoing", "PrepareCommit", "PrepareAbort"].map(String::from).into();
        let request = ListTransactionsRequest { state_filters, ..Default::default() };
        for node in &self.nodes {
            let answer = node.ask(&request)?;
            let is_idle = !answer.error_code.is_error() && answer.transaction_states.is_empty();
            ensure!(is_idle, "node {} answers {answer:?}", node.id);
        }
        Ok(())
    }

    /// By the first node that answers.
    fn described(&self, topic: &str) -> Result<MetadataResponseTopic> {
        let described = self.nodes.iter().find_map(|node| node.topic(topic).ok());
        let mut described = described.with_context(|| format!("no node lists the topic {topic}"))?;
        described.partitions.sort_by_key(|partition| partition.partition_index);
        Ok(described)
    }
}

impl Broker {
    fn latest_offset(&self, topic: &str, partition_index: i32, isolation_level: i8) -> Result<i64> {
        let partitions =
            vec![ListOffsetsPartition { partition_index, timestamp: LATEST, ..Default::default() }];
        let topics = vec![ListOffsetsTopic { name: topic.into(), partitions }];
        let request = ListOffsetsRequest { replica_id: -1, isolation_level, topics, timeout_ms: 10_000 };
        let answer = self.ask(&request)?;
        match answer.topics.iter().flat_map(|topic| &topic.partitions).next() {
            Some(found) if !found.error_code.is_error() => Ok(found.offset),
            _ => bail!("node {} answers {answer:?}", self.id),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_last_stable_offset_must_pass_what_was_written() {
        let at = |stable, end| Stability { stable, end };
        let before = [at(3, 3), at(4, 9)];
        assert!(ensure_passed(&before, &[at(3, 7), at(9, 12)]).is_ok());
        assert_eq!(
            ensure_passed(&before, &[at(7, 7), at(8, 12)]).unwrap_err().to_string(),
            "the last stable offset of partition 1 is stuck at 8, below 9"
        );
    }
}
