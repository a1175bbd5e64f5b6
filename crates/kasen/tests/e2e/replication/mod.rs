//! Partition replication on three brokers. The controller is a node of its own, so that pausing or killing
//! brokers never costs the quorum. A paused broker stays in the ISR, unless a test shortens a timeout.

mod commits;
mod divergence;
mod eligible;
mod log_start;
mod racks;
mod stand_in;

use bytes::Bytes;
use kasen_wire::ErrorCode;
use kasen_wire::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use kasen_wire::messages::fetch_response::PartitionData;
use kasen_wire::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kasen_wire::messages::produce_response::PartitionProduceResponse;
use kasen_wire::messages::{DeleteRecordsRequest, FetchRequest, ListOffsetsRequest, ProduceRequest};

use crate::harness::*;

const TOPIC: &str = "orders";
const CONTROLLER: i32 = 100;
const TWO_IN_SYNC: (&str, &str) = ("min.insync.replicas", "2");
const LATEST: i64 = -1;

fn three_brokers() -> ClusterBuilder {
    Cluster::builder().controllers(&[CONTROLLER]).brokers(&[1, 2, 3])
}

/// With one partition that node 1 leads.
fn with_topic(builder: ClusterBuilder, configs: &[(&str, &str)]) -> Cluster {
    let cluster = builder.start();
    cluster.create_topic(TOPIC, &[&[1, 2, 3]], configs);
    cluster
}

fn send(node: &Node, acks: i16, timeout_ms: i32, batch: Bytes) -> PartitionProduceResponse {
    let request = ProduceRequest { timeout_ms, ..produce_request(TOPIC, 0, acks, batch) };
    node.connect().call(12, &request).responses.remove(0).partition_responses.remove(0)
}

/// With acks=1.
#[track_caller]
fn append(node: &Node, batch: Bytes) -> i64 {
    let written = send(node, 1, 0, batch);
    assert_eq!(written.error_code, ErrorCode::NONE);
    written.base_offset
}

fn fetched(node: &Node, request: &FetchRequest) -> PartitionData {
    node.connect().call(12, request).responses.remove(0).partitions.remove(0)
}

fn fetch_in_epoch(epoch: i32, offset: i64) -> FetchRequest {
    let mut request = fetch_request(TOPIC, 0, offset);
    request.topics[0].partitions[0].current_leader_epoch = epoch;
    request
}

fn list_offset(node: &Node, version: i16, timestamp: i64) -> Result<i64, ErrorCode> {
    list_offset_in_epoch(node, version, timestamp, -1)
}

fn list_offset_in_epoch(node: &Node, version: i16, timestamp: i64, epoch: i32) -> Result<i64, ErrorCode> {
    let partitions =
        vec![ListOffsetsPartition { timestamp, current_leader_epoch: epoch, ..Default::default() }];
    let topics = vec![ListOffsetsTopic { name: TOPIC.into(), partitions }];
    let request = ListOffsetsRequest { replica_id: -1, topics, ..Default::default() };
    let found = node.connect().call(version, &request).topics.remove(0).partitions.remove(0);
    if found.error_code.is_error() { Err(found.error_code) } else { Ok(found.offset) }
}

fn delete_before(node: &Node, offset: i64, timeout_ms: i32) -> Result<i64, ErrorCode> {
    let partitions = vec![DeleteRecordsPartition { partition_index: 0, offset }];
    let topics = vec![DeleteRecordsTopic { name: TOPIC.into(), partitions }];
    let result = node
        .connect()
        .call(2, &DeleteRecordsRequest { topics, timeout_ms })
        .topics
        .remove(0)
        .partitions
        .remove(0);
    if result.error_code.is_error() { Err(result.error_code) } else { Ok(result.low_watermark) }
}

fn sequenced(sequence: i32, value: &str) -> Bytes {
    TestBatch::of([TestRecord::new(value)]).producer(42, 0, sequence).build()
}

/// Kills a node, and waits until the controller has noticed.
fn take_down(cluster: &mut Cluster, id: i32) {
    cluster.kill(id);
    cluster.wait_for_partition(TOPIC, 0, "the killed node is out of sync", |state| !state.isr.contains(&id));
}
