//! Produce requests that arrive together share writes, and nobody can tell.

use std::os::unix::fs::MetadataExt;

use kasen_wire::ErrorCode;
use kasen_wire::messages::ProduceRequest;
use kasen_wire::messages::produce_request::PartitionProduceData;
use kasen_wire::records::Compression;

use crate::harness::*;

const CONNECTIONS: i64 = 6;

/// A connection's requests, each with its version, its one value and the answer that it must get.
fn script(topic: &str, id: i64) -> Vec<(i16, ProduceRequest, String, ErrorCode)> {
    let step = |version, acks, codec, sequence, code| {
        let value = format!("{id}/{sequence}");
        let batch = TestBatch::of([TestRecord::new(&value)]).compressed(codec).producer(id, 0, sequence);
        (version, produce_request(topic, 0, acks, batch.build()), value, code)
    };
    let (kept, recompressed) = (Compression::Lz4, Compression::None);
    let mut steps = Vec::from_iter((0..8).map(|sequence| step(9, -1, kept, sequence, ErrorCode::NONE)));
    let oddity = match id {
        0 => step(9, -1, kept, 6, ErrorCode::NONE),
        1 => step(9, -1, kept, 50, ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER),
        2 => step(9, 2, kept, 8, ErrorCode::INVALID_REQUIRED_ACKS),
        3 => step(9, -1, recompressed, 8, ErrorCode::NONE),
        4 => step(7, -1, kept, 8, ErrorCode::NONE),
        _ => step(9, 1, kept, 8, ErrorCode::NONE),
    };
    steps.push(oddity);
    steps.extend(
        (if id < 3 { 8 } else { 9 }..16).map(|sequence| step(9, -1, kept, sequence, ErrorCode::NONE)),
    );
    steps
}

#[test]
fn requests_that_arrive_at_once_keep_their_order_and_each_its_own_answer() {
    let mut node = Node::start();
    for (topic, flush) in [("buffered", "1000000"), ("synced", "1")] {
        let mut reader = node.connect();
        reader.create_topic(topic, 1, &[("compression.type", "lz4"), ("flush.messages", flush)]);
        reader.produce(topic, 0, batch(&["first"]));
        let mut connections = Vec::from_iter((0..CONNECTIONS).map(|_| node.connect()));
        connections.iter_mut().for_each(|connection| assert_eq!(connection.list_offset(topic, 0, -1), 1));

        node.pause();
        let sent = Vec::from_iter(connections.iter_mut().zip(0..).map(|(connection, id)| {
            let send = |(version, request, value, code)| (connection.send(version, &request), value, code);
            Vec::from_iter(script(topic, id).into_iter().map(send))
        }));
        node.resume();

        let mut acknowledged = Vec::new();
        for (connection, requests) in connections.iter_mut().zip(sent) {
            for (pending, value, code) in requests {
                let answer = connection.receive(pending).responses.remove(0).partition_responses.remove(0);
                assert_eq!(answer.error_code, code, "{value}");
                acknowledged.extend((code == ErrorCode::NONE).then_some((answer.base_offset, value)));
            }
        }
        let records = reader.fetch_all(topic, 0);
        let stored = values(&records);
        acknowledged.iter().for_each(|(offset, value)| assert_eq!(stored[*offset as usize], value));
        for id in 0..CONNECTIONS {
            let own = Vec::from_iter(stored.iter().copied().filter(|it| it.starts_with(&format!("{id}/"))));
            assert_eq!(own, Vec::from_iter((0..16).map(|sequence| format!("{id}/{sequence}"))));
        }
    }
}

#[test]
fn each_partition_of_a_request_gets_its_own_answer_whether_or_not_it_shared_a_write() {
    let mut node = Node::start();
    let mut connection = node.connect();
    connection.create_topic("t", 3, &[]);
    // Partition 1 has no file yet, so its batches are appended one by one.
    connection.produce("t", 0, batch(&["a"]));
    connection.produce("t", 2, batch(&["a", "b"]));
    let request = |partitions: &[i32]| {
        let mut request = produce_request("t", 0, -1, batch(&["x"]));
        let data = request.topic_data[0].partition_data.remove(0);
        request.topic_data[0]
            .partition_data
            .extend(partitions.iter().map(|&index| PartitionProduceData { index, ..data.clone() }));
        request
    };
    node.pause();
    let sent =
        [&[2, 1, 0][..], &[0, 1, 2], &[2, 7, 0]].map(|partitions| connection.send(9, &request(partitions)));
    node.resume();
    let offsets = sent.map(|pending| {
        let answers = connection.receive(pending).responses.remove(0).partition_responses;
        Vec::from_iter(answers.iter().map(|it| (it.index, it.base_offset)))
    });
    assert_eq!(offsets, [[(2, 2), (1, 0), (0, 1)], [(0, 2), (1, 1), (2, 3)], [(2, 4), (7, -1), (0, 3)]]);
    assert_eq!(node.metric("kasen_saved_writes_total"), 3);
}

#[test]
fn a_request_that_was_stored_is_answered_though_an_earlier_one_ends_the_connection() {
    let mut node = Node::start();
    let mut connection = node.connect();
    connection.create_topic("t", 2, &[]);
    connection.produce("t", 0, batch(&["first"]));
    connection.produce("t", 1, TestBatch::of([TestRecord::new("first")]).producer(1, 0, 0).build());
    let out_of_order = TestBatch::of([TestRecord::new("late")]).producer(1, 0, 9).build();
    node.pause();
    let _never_answered = connection.send(9, &produce_request("t", 1, 0, out_of_order));
    let pending = connection.send(9, &produce_request("t", 0, 1, batch(&["second"])));
    node.resume();
    assert_eq!(connection.receive(pending).responses[0].partition_responses[0].base_offset, 1);
    connection.expect_close();
}

#[test]
fn a_malformed_request_loses_none_of_the_produces_that_came_with_it() {
    let mut node = Node::start();
    let mut connection = node.connect();
    connection.create_topic("t", 1, &[]);
    connection.produce("t", 0, batch(&["first"]));
    node.pause();
    let sent = ["a", "b"].map(|value| connection.send(9, &produce_request("t", 0, -1, batch(&[value]))));
    connection.send_bytes(&(-1_i32).to_be_bytes());
    node.resume();
    assert_eq!(sent.map(|it| connection.receive(it).responses[0].partition_responses[0].base_offset), [1, 2]);
    connection.expect_close();
}

#[test]
fn the_blocks_set_aside_for_a_busy_log_are_given_back() {
    let mut node = Node::start();
    let mut connection = node.connect();
    connection.create_topic("t", 1, &[]);
    let large = batch(&[&"x".repeat(1_000_000)]);
    (0..18).for_each(|offset| assert_eq!(connection.produce("t", 0, large.clone()), offset));
    node.stop();
    let segment = node.log_dirs()[0].join("t-0/00000000000000000000.log").metadata().unwrap();
    assert_eq!(segment.len(), 18 * large.len() as u64);
    assert!(segment.blocks() * 512 < segment.len() + (1 << 20), "{} blocks", segment.blocks());
}
