//! Metadata that is older than the logs.

use kasen_wire::messages::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use kasen_wire::messages::{InitProducerIdRequest, MetadataRequest, OffsetForLeaderEpochRequest};

use super::*;

/// Creates `orders`, backs the metadata up, lets `work` use the node, and starts it from the backup.
fn restored_after<T>(work: impl FnOnce(&mut Node) -> T) -> (Node, T) {
    let mut node = Node::start();
    node.connect().create_topic("orders", 1, &[]);
    node.stop();
    let journal = node.data_dir().join("__cluster_metadata/quorum.journal");
    let backup = fs::read(&journal).unwrap();
    node.restart();
    let outcome = work(&mut node);
    node.stop();
    fs::write(journal, backup).unwrap();
    node.restart();
    (node, outcome)
}

fn new_producer(node: &Node) -> i64 {
    let request = InitProducerIdRequest { transactional_id: None, ..Default::default() };
    let response = node.connect().call(4, &request);
    assert_eq!(response.error_code, ErrorCode::NONE);
    response.producer_id
}

fn send_first_batch(node: &Node, producer: i64, value: &str) {
    node.connect().produce(
        "orders",
        0,
        TestBatch::of([TestRecord::new(value)]).producer(producer, 0, 0).build(),
    );
}

#[test]
fn restored_metadata_gives_out_no_producer_id_that_a_log_remembers() {
    let (node, ()) = restored_after(|node| {
        for _ in 0..2 {
            send_first_batch(node, new_producer(node), "old");
            node.restart();
        }
        send_first_batch(node, i64::MAX, "invented");
    });
    let producer = new_producer(&node);
    send_first_batch(&node, producer, "new");
    assert_eq!(values(&node.connect().fetch_all("orders", 0)), ["old", "old", "invented", "new"]);
    assert!(producer < 10_000, "an invented id used up {producer} ids");
}

fn leader_epoch(node: &Node) -> i32 {
    let response = node.connect().call(12, &MetadataRequest { topics: None, ..Default::default() });
    response.topics[0].partitions[0].leader_epoch
}

#[test]
fn restored_metadata_leads_in_an_epoch_above_those_in_the_log() {
    let (node, epochs) = restored_after(|node| {
        [(); 3].map(|()| {
            node.restart();
            node.connect().produce("orders", 0, batch(&["old"]));
            leader_epoch(node)
        })
    });
    assert!(leader_epoch(&node) > epochs[2]);
    assert_eq!(node.connect().produce("orders", 0, batch(&["new"])), 3);

    let partitions = vec![OffsetForLeaderPartition { leader_epoch: epochs[1], ..Default::default() }];
    let topics = vec![OffsetForLeaderTopic { topic: "orders".into(), partitions }];
    let response = node.connect().call(4, &OffsetForLeaderEpochRequest { topics, ..Default::default() });
    let end = &response.topics[0].partitions[0];
    assert_eq!((end.leader_epoch, end.end_offset), (epochs[1], 2));
}
