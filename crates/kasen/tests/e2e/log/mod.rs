//! What a partition stores, removes and recovers.

mod batches;
mod cleanup;
mod faults;
mod producers;
mod time;

use std::path::PathBuf;

use bytes::Bytes;
use kasen_wire::ErrorCode;
use kasen_wire::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use kasen_wire::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kasen_wire::messages::{DeleteRecordsRequest, ListOffsetsRequest};

use crate::harness::*;

const TOPIC: &str = "events";
const EARLIEST: i64 = -2;
const LATEST: i64 = -1;
/// One small batch to a segment.
const TINY_SEGMENTS: (&str, &str) = ("internal.segment.bytes", "130");
const EAGER_CLEANUP: &[(&str, &str)] = &[
    ("log.initial.task.delay.ms", "0"),
    ("log.retention.check.interval.ms", "20"),
    ("log.cleaner.backoff.ms", "20"),
];

/// A node with one partition, and a connection to it.
struct Partition {
    node: Node,
    client: Connection,
}

impl Partition {
    fn with(configs: &[(&str, &str)]) -> Partition {
        Partition::on(Node::start(), configs)
    }

    fn on(node: Node, configs: &[(&str, &str)]) -> Partition {
        let mut client = node.connect();
        client.create_topic(TOPIC, 1, configs);
        Partition { node, client }
    }

    /// Stops the node cleanly first, if it is running.
    fn restart(&mut self) {
        self.node.restart();
        self.client = self.node.connect();
    }

    fn crash(&mut self) {
        self.node.kill();
        self.restart();
    }

    fn send(&mut self, batch: Bytes) -> Result<i64, ErrorCode> {
        let response = self.client.try_produce(TOPIC, 0, batch);
        if response.error_code.is_error() {
            assert_eq!(response.base_offset, -1);
            return Err(response.error_code);
        }
        Ok(response.base_offset)
    }

    /// A batch for each record.
    fn put(&mut self, records: impl IntoIterator<Item = TestRecord>) {
        for record in records {
            self.client.produce(TOPIC, 0, TestBatch::of([record]).build());
        }
    }

    fn records(&mut self) -> Vec<TestRecord> {
        self.client.fetch_all(TOPIC, 0)
    }

    fn offsets(&mut self) -> Vec<i64> {
        self.records().iter().map(|record| record.offset).collect()
    }

    fn bounds(&mut self) -> (i64, i64) {
        (self.look_up(EARLIEST).0, self.look_up(LATEST).0)
    }

    /// The offset and the timestamp that ListOffsets gives.
    fn look_up(&mut self, timestamp: i64) -> (i64, i64) {
        let partitions = vec![ListOffsetsPartition { timestamp, ..Default::default() }];
        let topics = vec![ListOffsetsTopic { name: TOPIC.into(), partitions }];
        let request = ListOffsetsRequest { replica_id: -1, topics, ..Default::default() };
        let found = self.client.call(7, &request).topics.remove(0).partitions.remove(0);
        assert_eq!(found.error_code, ErrorCode::NONE);
        (found.offset, found.timestamp)
    }

    fn delete_before(&mut self, offset: i64) -> Result<i64, ErrorCode> {
        let partitions = vec![DeleteRecordsPartition { partition_index: 0, offset }];
        let topics = vec![DeleteRecordsTopic { name: TOPIC.into(), partitions }];
        let request = DeleteRecordsRequest { topics, timeout_ms: 60_000 };
        let result = self.client.call(2, &request).topics.remove(0).partitions.remove(0);
        if result.error_code.is_error() { Err(result.error_code) } else { Ok(result.low_watermark) }
    }

    fn file(&self, base: i64, extension: &str) -> PathBuf {
        self.node.data_dir().join(format!("{TOPIC}-0/{base:020}.{extension}"))
    }
}

fn numbered(count: i32) -> impl Iterator<Item = TestRecord> {
    (0..count).map(|number| TestRecord::new(number.to_string()))
}

fn now() -> i64 {
    TestRecord::new("").timestamp
}

/// Overwrites part of a batch's header, and makes the checksum agree.
fn forged(batch: &Bytes, at: usize, field: &[u8]) -> Bytes {
    let mut bytes = batch.to_vec();
    bytes[at..at + field.len()].copy_from_slice(field);
    let crc = crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32Iscsi, &bytes[21..]) as u32;
    bytes[17..21].copy_from_slice(&crc.to_be_bytes());
    bytes.into()
}

/// As older versions of sarama send it.
fn without_max_timestamp(batch: &Bytes) -> Bytes {
    forged(batch, 35, &(-1_i64).to_be_bytes())
}
