//! A tiered partition: making it, filling it, and learning where its records are.

use std::ops::Range;

use kasen_wire::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kasen_wire::messages::{ListOffsetsRequest, ListOffsetsResponse, ProduceResponse};
use kasen_wire::records::Batch;
use kasen_wire::{ErrorCode, Uuid};

use crate::harness::*;
use crate::transactions::ask_leader;

pub const EARLIEST: i64 = -2;
pub const LATEST: i64 = -1;
pub const EARLIEST_LOCAL: i64 = -4;
pub const LATEST_TIERED: i64 = -5;

/// What [`fill`] puts into a batch, and so into a segment.
pub const PER_SEGMENT: i64 = 10;

/// A closed segment leaves the disk once it is uploaded. The active one stays.
const TIERED: &[(&str, &str)] = &[
    ("remote.storage.enable", "true"),
    ("internal.segment.bytes", "1024"),
    ("local.retention.bytes", "1"),
    ("retention.ms", "-1"),
];

/// Takes each partition's replicas, its leader first. `configs` win.
#[track_caller]
pub fn create_tiered(cluster: &Cluster, topic: &str, replicas: &[&[i32]], configs: &[(&str, &str)]) -> Uuid {
    let mut all = configs.to_vec();
    all.extend(TIERED.iter().filter(|(key, _)| configs.iter().all(|(other, _)| other != key)));
    cluster.create_topic(topic, replicas, &all)
}

/// What [`fill`] writes at those offsets.
pub fn numbered(offsets: Range<i64>) -> Vec<String> {
    offsets.map(|offset| format!("{offset:-<60}")).collect()
}

/// Appends that many batches, which take a segment each. Returns the end of the log.
#[track_caller]
pub fn fill(cluster: &Cluster, topic: &str, index: i32, segments: usize) -> i64 {
    let mut end = list_offset(cluster, topic, index, LATEST);
    for _ in 0..segments {
        let values = numbered(end..end + PER_SEGMENT);
        end = cluster.produce(topic, index, &Vec::from_iter(values.iter().map(String::as_str))) + PER_SEGMENT;
    }
    end
}

/// With acks=all, through whichever node leads. Returns the batch's first offset.
#[track_caller]
pub fn send(cluster: &Cluster, topic: &str, index: i32, batch: TestBatch) -> i64 {
    let code = |response: &ProduceResponse| response.responses[0].partition_responses[0].error_code;
    let request = produce_request(topic, index, -1, batch.build());
    let response = ask_leader(cluster, topic, index, 12, &request, code);
    assert_eq!(code(&response), ErrorCode::NONE);
    response.responses[0].partition_responses[0].base_offset
}

/// The leader's answer, for a time or for one of the constants above.
#[track_caller]
pub fn list_offset(cluster: &Cluster, topic: &str, partition_index: i32, timestamp: i64) -> i64 {
    let partitions = vec![ListOffsetsPartition { partition_index, timestamp, ..Default::default() }];
    let topics = vec![ListOffsetsTopic { name: topic.into(), partitions }];
    let request = ListOffsetsRequest { replica_id: -1, topics, timeout_ms: 30_000, ..Default::default() };
    let code = |response: &ListOffsetsResponse| response.topics[0].partitions[0].error_code;
    let response = ask_leader(cluster, topic, partition_index, 11, &request, code);
    assert_eq!(code(&response), ErrorCode::NONE);
    response.topics[0].partitions[0].offset
}

/// Until the bucket is known to reach `end`.
#[track_caller]
pub fn wait_until_uploaded(cluster: &Cluster, topic: &str, index: i32, end: i64) {
    retry(&format!("{topic}-{index} is uploaded before {end}"), || {
        let last = list_offset(cluster, topic, index, LATEST_TIERED);
        if last + 1 >= end { Ok(()) } else { Err(format!("the last one uploaded is {last}")) }
    });
}

/// Until the leader has no record before `offset` on its disk.
#[track_caller]
pub fn wait_until_offloaded(cluster: &Cluster, topic: &str, index: i32, offset: i64) {
    retry(&format!("{topic}-{index} is offloaded before {offset}"), || {
        let start = list_offset(cluster, topic, index, EARLIEST_LOCAL);
        if start >= offset { Ok(()) } else { Err(format!("the local log starts at {start}")) }
    });
}

/// [`fill`], after which only the last segment is on the leader's disk.
#[track_caller]
pub fn fill_and_offload(cluster: &Cluster, topic: &str, index: i32, segments: usize) -> i64 {
    let end = fill(cluster, topic, index, segments);
    wait_until_offloaded(cluster, topic, index, end - PER_SEGMENT);
    end
}

/// Of the first batch in that node's files.
pub fn first_stored(cluster: &Cluster, id: i32, topic: &str, index: i32) -> Option<i64> {
    let batches = cluster.stored_batches(id, topic, index);
    batches.first().map(|bytes| Batch::parse(bytes).unwrap().base_offset().0)
}
