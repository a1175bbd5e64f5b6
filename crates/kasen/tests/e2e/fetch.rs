//! Fetch: limits, long polling, sessions, topic ids and leader epochs.

use std::time::Duration;

use kasen_wire::messages::fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};
use kasen_wire::messages::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use kasen_wire::messages::{
    DeleteRecordsRequest, DeleteTopicsRequest, FetchRequest, FetchResponse, OffsetForLeaderEpochRequest,
    delete_records_request, fetch_response,
};
use kasen_wire::{ErrorCode, Uuid};

use crate::harness::*;

/// Longer than any test waits, so an answer proves that the fetch was woken.
const FOREVER_MS: i32 = 3_600_000;
const A_MOMENT: Duration = Duration::from_millis(150);

/// Of topic `t`, at the given (partition, offset) pairs.
fn request(positions: &[(i32, i64)]) -> FetchRequest {
    let partitions = positions.iter().map(|&(partition, fetch_offset)| FetchPartition {
        partition,
        fetch_offset,
        partition_max_bytes: 1 << 20,
        ..Default::default()
    });
    let topic = FetchTopic { topic: "t".into(), partitions: partitions.collect(), ..Default::default() };
    FetchRequest { topics: vec![topic], min_bytes: 1, ..Default::default() }
}

fn waiting(request: FetchRequest) -> FetchRequest {
    FetchRequest { max_wait_ms: FOREVER_MS, ..request }
}

fn partitions(response: &FetchResponse) -> Vec<&fetch_response::PartitionData> {
    response.responses.iter().flat_map(|topic| &topic.partitions).collect()
}

/// Each partition that the response names, with the offsets of its records.
fn offsets(response: &FetchResponse) -> Vec<(i32, Vec<i64>)> {
    let offsets = |data| records_of(data).iter().map(|record| record.offset).collect();
    partitions(response).into_iter().map(|data| (data.partition_index, offsets(data))).collect()
}

fn delete_topic(connection: &mut Connection) {
    let response =
        connection.call(5, &DeleteTopicsRequest { topic_names: vec!["t".into()], ..Default::default() });
    assert_eq!(response.responses[0].error_code, ErrorCode::NONE);
}

fn node_with_topic(partitions: i32) -> (Node, Connection, Uuid) {
    let node = Node::start();
    let mut connection = node.connect();
    let id = connection.create_topic("t", partitions, &[]);
    (node, connection, id)
}

struct Session {
    id: i32,
    epoch: i32,
}

impl Session {
    fn open(connection: &mut Connection, first: FetchRequest) -> (Session, FetchResponse) {
        let response = connection.call(12, &FetchRequest { session_epoch: 0, ..first });
        assert_ne!(response.session_id, 0);
        (Session { id: response.session_id, epoch: 0 }, response)
    }

    fn next(&mut self, changes: FetchRequest) -> FetchRequest {
        self.epoch += 1;
        FetchRequest { session_id: self.id, session_epoch: self.epoch, ..changes }
    }
}

#[test]
fn every_version_reads_and_reports_the_bounds() {
    let (_node, mut connection, id) = node_with_topic(2);
    connection.produce("t", 0, batch(&["a", "b"]));
    connection.produce("t", 0, batch(&["c"]));
    for version in 4..=18 {
        let mut request = FetchRequest { isolation_level: (version % 2) as i8, ..request(&[(0, 1)]) };
        request.topics[0].topic_id = id;
        let response = connection.call(version, &request);
        assert_eq!(offsets(&response), [(0, vec![0, 1, 2])], "version {version}");
        assert_eq!(
            (partitions(&response)[0].high_watermark, partitions(&response)[0].last_stable_offset),
            (3, 3)
        );
    }
    let response = connection.call(12, &waiting(request(&[(0, 4), (1, -1), (2, 0)])));
    let codes: Vec<_> = partitions(&response).iter().map(|data| data.error_code).collect();
    assert_eq!(
        codes,
        [
            ErrorCode::OFFSET_OUT_OF_RANGE,
            ErrorCode::OFFSET_OUT_OF_RANGE,
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
        ]
    );
}

#[test]
fn only_the_first_batch_of_the_first_non_empty_partition_may_exceed_the_limits() {
    let (_node, mut connection, _) = node_with_topic(3);
    let size = batch(&["x"]).len() as i32;
    for partition in [1, 1, 1, 2, 2, 2] {
        connection.produce("t", partition, batch(&["x"]));
    }
    for (max_bytes, partition_max_bytes, expected) in [
        (0, 0, [vec![0], vec![]]),
        (1, 1 << 20, [vec![0], vec![]]),
        (1 << 20, 1, [vec![0], vec![]]),
        (1 << 20, 2 * size, [vec![0, 1], vec![0, 1]]),
        (5 * size - 1, 1 << 20, [vec![0, 1, 2], vec![0]]),
    ] {
        let mut request = FetchRequest { max_bytes, ..request(&[(0, 0), (1, 0), (2, 0)]) };
        request.topics[0]
            .partitions
            .iter_mut()
            .for_each(|wanted| wanted.partition_max_bytes = partition_max_bytes);
        let [first, second] = expected;
        assert_eq!(offsets(&connection.call(12, &request)), [(0, vec![]), (1, first), (2, second)]);
    }
}

#[test]
fn a_repeated_partition_is_read_once() {
    let (_node, mut connection, _) = node_with_topic(2);
    ["a", "b"].into_iter().for_each(|value| _ = connection.produce("t", 0, batch(&[value])));
    let response = connection.call(12, &request(&[(0, 0), (1, 0), (0, 1)]));
    assert_eq!(offsets(&response), [(0, vec![1]), (1, vec![])]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_large_range_goes_by_sendfile_once_this_process_has_checked_it() {
    let (mut node, mut connection, _) = node_with_topic(1);
    let sent = batch(&[&"x".repeat(500_000)]);
    connection.produce("t", 0, sent.clone());
    let sendfile_bytes_after_a_fetch = |node: &Node| {
        let mut connection = node.connect();
        assert_eq!(connection.fetch_all("t", 0).len(), 1);
        // Bytes are counted before the connection's next request is read.
        connection.list_offset("t", 0, -1);
        node.metric("kasen_sendfile_bytes_total")
    };
    assert_eq!(sendfile_bytes_after_a_fetch(&node), sent.len());
    node.restart();
    assert_eq!(sendfile_bytes_after_a_fetch(&node), sent.len());

    node.stop();
    let segment = node.log_dirs()[0].join("t-0/00000000000000000000.log");
    let mut damaged = std::fs::read(&segment).unwrap();
    damaged[250_000] ^= 1;
    std::fs::write(&segment, damaged).unwrap();
    node.restart();
    let mut connection = node.connect();
    assert_eq!(connection.fetch("t", 0, 0).error_code, ErrorCode::CORRUPT_MESSAGE);
    connection.list_offset("t", 0, -1);
    assert_eq!(node.metric("kasen_sendfile_bytes_total"), 0);
}

#[test]
fn the_brokers_own_limit_caps_a_response() {
    let node = Node::with(&[("fetch.max.bytes", "2500")]);
    let mut connection = node.connect();
    connection.create_topic("t", 1, &[]);
    (0..4).for_each(|_| _ = connection.produce("t", 0, batch(&[&"x".repeat(1000)])));
    assert_eq!(offsets(&connection.call(12, &request(&[(0, 0)]))), [(0, vec![0, 1])]);
}

#[test]
fn large_and_small_ranges_of_many_partitions_arrive_intact_hot_and_cold() {
    let (mut node, mut connection, _) = node_with_topic(100);
    let value =
        |partition: i32| format!("{partition:04}").repeat(if partition % 10 == 3 { 5 } else { 25_000 });
    (0..100).for_each(|partition| _ = connection.produce("t", partition, batch(&[&value(partition)])));
    let everything = request(&(0..100).map(|partition| (partition, 0)).collect::<Vec<_>>());
    for _ in 0..2 {
        for _ in 0..2 {
            let response = node.connect().call(12, &everything);
            assert_eq!(partitions(&response).len(), 100);
            for data in partitions(&response) {
                assert!(
                    values(&records_of(data)) == [value(data.partition_index)],
                    "{}",
                    data.partition_index
                );
            }
        }
        node.restart();
    }
}

#[test]
fn a_waiting_fetch_is_woken_once_it_has_its_minimum() {
    let (node, mut producer, _) = node_with_topic(2);
    let mut reader = node.connect();
    let pending = reader.send(12, &waiting(FetchRequest { min_bytes: 1500, ..request(&[(0, 0), (1, 0)]) }));
    producer.produce("t", 0, batch(&[&"x".repeat(1000)]));
    assert!(reader.is_silent_for(A_MOMENT));
    producer.produce("t", 1, batch(&[&"x".repeat(1000)]));
    assert_eq!(offsets(&reader.receive(pending)), [(0, vec![0]), (1, vec![0])]);
}

#[test]
fn a_wait_ends_with_what_there_is_or_with_the_topic() {
    let (node, mut connection, _) = node_with_topic(1);
    connection.produce("t", 0, batch(&["x"]));
    let short = FetchRequest { max_wait_ms: 20, min_bytes: 1 << 20, ..request(&[(0, 0)]) };
    assert_eq!(offsets(&connection.call(12, &short)), [(0, vec![0])]);

    let pending = connection.send(12, &waiting(request(&[(0, 1)])));
    assert!(connection.is_silent_for(A_MOMENT));
    delete_topic(&mut node.connect());
    let code = partitions(&connection.receive(pending))[0].error_code;
    assert!(
        matches!(code, ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        "{code}"
    );
}

#[test]
fn an_empty_incremental_request_waits_and_only_news_is_reported() {
    let (node, mut reader, _) = node_with_topic(3);
    let mut other = node.connect();
    let (mut session, first) = Session::open(&mut reader, request(&[(0, 0), (1, 0), (2, 0)]));
    assert_eq!(partitions(&first).len(), 3);
    assert_eq!(offsets(&reader.call(12, &session.next(request(&[])))), []);

    let pending = reader.send(12, &session.next(waiting(request(&[]))));
    assert!(reader.is_silent_for(A_MOMENT));
    other.produce("t", 1, batch(&["x"]));
    assert_eq!(offsets(&reader.receive(pending)), [(1, vec![0])]);
    assert_eq!(offsets(&reader.call(12, &session.next(request(&[(1, 1)])))), []);

    let partition = delete_records_request::DeleteRecordsPartition { partition_index: 1, offset: 1 };
    let topic = delete_records_request::DeleteRecordsTopic { name: "t".into(), partitions: vec![partition] };
    other.call(2, &DeleteRecordsRequest { topics: vec![topic], timeout_ms: 60_000 });
    let moved_start = reader.call(12, &session.next(request(&[])));
    assert_eq!((offsets(&moved_start), partitions(&moved_start)[0].log_start_offset), (vec![(1, vec![])], 1));

    other.produce("t", 0, batch(&["x"]));
    let moved_watermark = reader.call(12, &session.next(request(&[(0, 1)])));
    assert_eq!(
        (offsets(&moved_watermark), partitions(&moved_watermark)[0].high_watermark),
        (vec![(0, vec![])], 1)
    );

    // An error is news each time, and so is its end.
    for (offset, expected) in
        [(9, ErrorCode::OFFSET_OUT_OF_RANGE), (9, ErrorCode::OFFSET_OUT_OF_RANGE), (0, ErrorCode::NONE)]
    {
        let response = reader.call(12, &session.next(request(&[(2, offset)])));
        assert_eq!(partitions(&response).iter().map(|data| data.error_code).collect::<Vec<_>>(), [expected]);
    }

    other.produce("t", 2, batch(&["x"]));
    let forgotten_topics_data =
        vec![ForgottenTopic { topic: "t".into(), partitions: vec![2], ..Default::default() }];
    assert_eq!(
        offsets(&reader.call(12, &session.next(FetchRequest { forgotten_topics_data, ..request(&[]) }))),
        []
    );
}

#[test]
fn news_that_arrives_during_a_wait_is_not_marked_as_sent() {
    let (node, mut reader, _) = node_with_topic(2);
    let mut producer = node.connect();
    let (mut session, _) = Session::open(&mut reader, request(&[(0, 0), (1, 0)]));
    // Partition 1 has a new high watermark, and no records, in each of the looks that the wait takes.
    producer.produce("t", 1, batch(&["x"]));
    let pending = reader.send(12, &session.next(waiting(request(&[(1, 1)]))));
    assert!(reader.is_silent_for(A_MOMENT));
    producer.produce("t", 0, batch(&["x"]));
    assert_eq!(offsets(&reader.receive(pending)), [(0, vec![0]), (1, vec![])]);
}

#[test]
fn partitions_that_returned_records_go_to_the_back() {
    let (_node, mut connection, _) = node_with_topic(3);
    let (mut session, _) = Session::open(&mut connection, request(&[(0, 0), (1, 0), (2, 0)]));
    (0..3).for_each(|partition| _ = connection.produce("t", partition, batch(&["x"])));
    // All three report a new high watermark at first, but only the one that was read loses its place.
    let served: Vec<i32> = (0..6)
        .map(|_| {
            let response = connection.call(12, &session.next(FetchRequest { max_bytes: 1, ..request(&[]) }));
            offsets(&response).into_iter().find(|(_, offsets)| !offsets.is_empty()).unwrap().0
        })
        .collect();
    assert_eq!(served, [0, 1, 2, 0, 1, 2]);
}

#[test]
fn sessions_check_their_id_and_epoch_and_are_limited_in_number() {
    let node = Node::with(&[("max.incremental.fetch.session.cache.slots", "1")]);
    let mut connection = node.connect();
    connection.create_topic("t", 1, &[]);
    let (session, _) = Session::open(&mut connection, request(&[(0, 0)]));
    for (version, session_id, session_epoch, expected) in [
        (12, session.id, 2, (ErrorCode::INVALID_FETCH_SESSION_EPOCH, 0)),
        (12, session.id ^ 1, 1, (ErrorCode::FETCH_SESSION_ID_NOT_FOUND, 0)),
        (13, session.id, 1, (ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR, 0)),
        (12, 0, 0, (ErrorCode::NONE, 0)),
        (12, session.id, 1, (ErrorCode::NONE, session.id)),
        (12, session.id, -1, (ErrorCode::NONE, 0)),
        (12, session.id, 2, (ErrorCode::FETCH_SESSION_ID_NOT_FOUND, 0)),
    ] {
        let response =
            connection.call(version, &FetchRequest { session_id, session_epoch, ..request(&[(0, 0)]) });
        assert_eq!((response.error_code, response.session_id), expected, "{session_id} at {session_epoch}");
    }
    Session::open(&mut connection, request(&[(0, 0)]));
}

#[test]
fn the_old_id_of_a_recreated_topic_is_unknown_in_a_session_too() {
    let (_node, mut connection, old_id) = node_with_topic(1);
    let by_id = |id| {
        let mut request = request(&[(0, 0)]);
        request.topics[0].topic_id = id;
        request
    };
    let session_id = connection.call(13, &FetchRequest { session_epoch: 0, ..by_id(old_id) }).session_id;
    delete_topic(&mut connection);
    let new_id = connection.create_topic("t", 1, &[]);
    connection.produce("t", 0, batch(&["new"]));

    for stale in [by_id(old_id), FetchRequest { session_id, session_epoch: 1, ..Default::default() }] {
        let response = connection.call(13, &stale);
        assert_eq!(
            (response.responses[0].topic_id, partitions(&response)[0].error_code),
            (old_id, ErrorCode::UNKNOWN_TOPIC_ID)
        );
    }
    assert_eq!(offsets(&connection.call(13, &by_id(new_id))), [(0, vec![0])]);
}

#[test]
fn leader_epochs_fence_stale_readers_and_reveal_divergence() {
    let (mut node, mut connection, id) = node_with_topic(1);
    connection.produce("t", 0, batch(&["a", "b"]));
    node.restart();
    let mut connection = node.connect();
    connection.produce("t", 0, batch(&["c"]));
    let now = connection.partition("t", 0).unwrap().leader_epoch;
    assert!(now > 0);

    let mut ask = |current_leader_epoch, leader_epoch| {
        let partitions = vec![OffsetForLeaderPartition { partition: 0, current_leader_epoch, leader_epoch }];
        let topics = vec![OffsetForLeaderTopic { topic: "t".into(), partitions }];
        let answer = connection
            .call(4, &OffsetForLeaderEpochRequest { topics, replica_id: -1 })
            .topics
            .remove(0)
            .partitions
            .remove(0);
        (answer.error_code, answer.leader_epoch, answer.end_offset)
    };
    assert_eq!(
        [ask(now, 0), ask(-1, now), ask(now, now + 1)],
        [(0, 2), (now, 3), (-1, -1)].map(|(epoch, end)| (ErrorCode::NONE, epoch, end))
    );
    assert_eq!(
        [ask(0, 0).0, ask(now + 1, 0).0],
        [ErrorCode::FENCED_LEADER_EPOCH, ErrorCode::UNKNOWN_LEADER_EPOCH]
    );

    let at = |current_leader_epoch, last_fetched_epoch| {
        let mut request = waiting(request(&[(0, 3)]));
        request.topics[0].topic_id = id;
        let wanted = &mut request.topics[0].partitions[0];
        (wanted.current_leader_epoch, wanted.last_fetched_epoch) = (current_leader_epoch, last_fetched_epoch);
        request
    };
    let fenced = connection.call(16, &at(0, -1));
    let data = partitions(&fenced)[0];
    assert_eq!((data.error_code, data.current_leader.leader_epoch), (ErrorCode::FENCED_LEADER_EPOCH, now));
    assert_eq!(fenced.node_endpoints[0].port, i32::from(node.port()));
    assert_eq!(
        partitions(&connection.call(16, &at(now + 1, -1)))[0].error_code,
        ErrorCode::UNKNOWN_LEADER_EPOCH
    );

    // Divergence is news in a session, although the bounds stay as they were.
    let (mut session, _) = Session::open(&mut connection, request(&[(0, 3)]));
    let diverged = connection.call(12, &session.next(at(now, 0)));
    let end = &partitions(&diverged)[0].diverging_epoch;
    assert_eq!((end.epoch, end.end_offset), (0, 2));
}
