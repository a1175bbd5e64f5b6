//! Looking up offsets and epochs that are only in the bucket.

use kasen_wire::ErrorCode;
use kasen_wire::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kasen_wire::messages::list_offsets_response::ListOffsetsPartitionResponse;
use kasen_wire::messages::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use kasen_wire::messages::{ListOffsetsRequest, OffsetForLeaderEpochRequest};
use kasen_wire::records::{Batch, Compression};

use super::reads::GETS;
use super::retention::delete_before;
use super::*;

const MAX_TIMESTAMP: i64 = -3;
const EARLIEST_PENDING_UPLOAD: i64 = -6;

fn lookup(timestamp: i64, timeout_ms: i32) -> ListOffsetsRequest {
    let partitions = vec![ListOffsetsPartition { timestamp, ..Default::default() }];
    let topics = vec![ListOffsetsTopic { name: TOPIC.into(), partitions }];
    ListOffsetsRequest { replica_id: -1, topics, timeout_ms, ..Default::default() }
}

pub(super) fn look_up(node: &Node, timestamp: i64, timeout_ms: i32) -> ListOffsetsPartitionResponse {
    node.connect().call(11, &lookup(timestamp, timeout_ms)).topics.remove(0).partitions.remove(0)
}

/// The offset and its timestamp.
#[track_caller]
fn found(cluster: &Cluster, timestamp: i64) -> (i64, i64) {
    let found = look_up(&cluster[1], timestamp, 60_000);
    assert_eq!(found.error_code, ErrorCode::NONE);
    (found.offset, found.timestamp)
}

/// A batch that takes a segment, even compressed.
fn send_at(cluster: &Cluster, times: &[i64], compression: Compression) {
    let noise = |time: i64| {
        let words = (1..600 / 8 / times.len() as i64)
            .map(|word| (time * word).pow(2).wrapping_mul(0x1e37_79b9_7f4a_7c15));
        Vec::from_iter(words.flat_map(i64::to_le_bytes))
    };
    let records = times.iter().map(|&time| TestRecord::new(noise(time)).at(time));
    send(cluster, TOPIC, 0, TestBatch::of(records).compressed(compression));
}

#[test]
fn a_time_finds_the_first_record_on_either_side_of_the_local_start() {
    let bucket = Bucket::directory();
    let cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    send_at(&cluster, &[100, 300, 200], Compression::None);
    send_at(&cluster, &[150, 900, 900], Compression::Zstd);
    send_at(&cluster, &[400, 500, 600], Compression::None);
    send_at(&cluster, &[250, 900, 700], Compression::None);
    wait_until_offloaded(&cluster, TOPIC, 0, 9);

    let cases = [(0, (0, 100)), (200, (1, 300)), (301, (4, 900)), (901, (-1, -1)), (MAX_TIMESTAMP, (4, 900))];
    for (time, expected) in cases {
        assert_eq!(found(&cluster, time), expected, "at {time}");
    }
    for (start, first, latest) in [(2, (2, 200), (4, 900)), (5, (5, 900), (5, 900)), (7, (7, 500), (10, 900))]
    {
        delete_before(&cluster, start);
        assert_eq!((found(&cluster, 0), found(&cluster, MAX_TIMESTAMP)), (first, latest), "from {start}");
        assert_eq!(
            cluster[1].connect().fetch(TOPIC, 0, start - 1).error_code,
            ErrorCode::OFFSET_OUT_OF_RANGE
        );
    }
    assert_eq!(found(&cluster, 601), (10, 900));
}

#[test]
fn a_lookup_that_races_with_retention_finds_the_first_record_left() {
    let bucket = Bucket::directory();
    let cluster = bucket.lone().set("remote.storage.collection.grace.ms", "0").start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[("retention.bytes", "2000")]);
    fill(&cluster, TOPIC, 0, 1);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| (0..12).map(|_| fill_and_offload(&cluster, TOPIC, 0, 1)).max());
        while !writer.is_finished() {
            let (start, first) = (found(&cluster, EARLIEST).0, found(&cluster, 0).0);
            assert!(first >= start && first % PER_SEGMENT == 0, "{first} is not the first from {start}");
        }
    });
    eventually("retention has caught up", || found(&cluster, 0).0 == 10 * PER_SEGMENT);
}

#[test]
fn an_object_that_is_deleted_under_a_read_is_not_taken_for_lost() {
    let bucket = Bucket::s3();
    let cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    fill_and_offload(&cluster, TOPIC, 0, 3);
    let oldest = bucket.objects().into_keys().find(|name| name.ends_with(".log")).unwrap();
    let (mut seeker, mut reader, before) =
        (cluster[1].connect(), cluster[1].connect(), cluster[1].metric(GETS));

    bucket.set(Condition::Hanging);
    let fetch = reader.send(12, &fetch_request(TOPIC, 0, 0));
    let search = seeker.send(11, &lookup(0, 60_000));
    eventually("a read waits for the store", || cluster[1].metric(GETS) > before);
    delete_before(&cluster, PER_SEGMENT);
    // As collection does after the grace period.
    std::fs::remove_file(bucket.path(&oldest)).unwrap();
    bucket.set(Condition::Up);

    let found = seeker.receive(search).topics.remove(0).partitions.remove(0);
    assert_eq!((found.error_code, found.offset), (ErrorCode::NONE, PER_SEGMENT));
    assert_eq!(reader.receive(fetch).responses[0].partitions[0].error_code, ErrorCode::OFFSET_OUT_OF_RANGE);
}

#[test]
fn the_bounds_of_each_tier_and_their_epochs_need_no_store() {
    let bucket = Bucket::s3();
    let mut cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    let bound = |cluster: &Cluster, which| {
        let found = look_up(&cluster[1], which, 60_000);
        assert_eq!(found.error_code, ErrorCode::NONE);
        (found.offset, found.leader_epoch)
    };
    let epoch_at = |cluster: &Cluster, offset| {
        let bytes = bytes_of(&cluster[1].connect().fetch(TOPIC, 0, offset));
        Batch::parse(&bytes).unwrap().leader_epoch().0
    };
    fill(&cluster, TOPIC, 0, 1);
    let first = epoch_at(&cluster, 0);
    assert_eq!(bound(&cluster, LATEST_TIERED), (-1, -1));
    assert_eq!(bound(&cluster, EARLIEST_PENDING_UPLOAD), (0, first));

    cluster.restart(1);
    fill_and_offload(&cluster, TOPIC, 0, 3);
    let second = epoch_at(&cluster, 30);
    assert!(second > first);
    bucket.set(Condition::Hanging);
    assert_eq!(bound(&cluster, EARLIEST), (0, first));
    assert_eq!(bound(&cluster, EARLIEST_LOCAL), (30, second));
    assert_eq!(bound(&cluster, LATEST_TIERED), (29, second));
    assert_eq!(bound(&cluster, EARLIEST_PENDING_UPLOAD), (30, second));
    assert_eq!(look_up(&cluster[1], 0, 20).error_code, ErrorCode::REQUEST_TIMED_OUT);

    let partitions = vec![OffsetForLeaderPartition { leader_epoch: first, ..Default::default() }];
    let topics = vec![OffsetForLeaderTopic { topic: TOPIC.into(), partitions }];
    let mut client = cluster[1].connect();
    let response = client.call(4, &OffsetForLeaderEpochRequest { topics, ..Default::default() });
    let end = &response.topics[0].partitions[0];
    assert_eq!((end.leader_epoch, end.end_offset), (first, 10));

    let mut request = fetch_request(TOPIC, 0, 20);
    request.topics[0].partitions[0].last_fetched_epoch = first;
    let diverged = client.call(12, &request).responses.remove(0).partitions.remove(0).diverging_epoch;
    assert_eq!((diverged.epoch, diverged.end_offset), (first, 10));
}
