//! Fetching records that are only in the bucket.

use std::time::Duration;

use kasen_wire::ErrorCode;
use kasen_wire::messages::fetch_request::FetchPartition;
use kasen_wire::messages::fetch_response::PartitionData;
use kasen_wire::messages::{FetchRequest, FetchResponse};

use super::*;
use crate::transactions::{Protocol, Txn, committed_values, fetch_committed};

pub(super) const GETS: &str = "kasen_tier_requests_total{kind=\"get\"}";
const MAX_WAIT: &str = "remote.fetch.max.wait.ms";
/// Longer than a test may take.
const FOREVER: &str = "600000";

/// From these offsets of partitions 0, 1 and so on.
pub(super) fn fetch_from(offsets: &[i64]) -> FetchRequest {
    let mut request = fetch_request(TOPIC, 0, 0);
    let first = request.topics[0].partitions[0].clone();
    let wanted = |(partition, &fetch_offset)| FetchPartition { partition, fetch_offset, ..first.clone() };
    request.topics[0].partitions = (0..).zip(offsets).map(wanted).collect();
    request
}

fn partitions(mut response: FetchResponse) -> Vec<PartitionData> {
    let partitions = response.responses.remove(0).partitions;
    assert!(partitions.iter().all(|data| data.error_code == ErrorCode::NONE), "{partitions:?}");
    partitions
}

pub(super) fn counts(response: FetchResponse) -> Vec<i64> {
    partitions(response).iter().map(|data| records_of(data).len() as i64).collect()
}

/// Each of that many partitions has a segment in the bucket, and one on the disk.
pub(super) fn offloaded(builder: ClusterBuilder, count: usize) -> Cluster {
    let cluster = builder.start();
    create_tiered(&cluster, TOPIC, &vec![&[1][..]; count], &[]);
    for index in 0..count as i32 {
        fill(&cluster, TOPIC, index, 2);
    }
    (0..count as i32).for_each(|index| wait_until_offloaded(&cluster, TOPIC, index, PER_SEGMENT));
    cluster
}

#[test]
fn a_topic_larger_than_the_cache_is_read_in_ranges() {
    const CACHE_BYTES: usize = 4 << 20;
    const RECORD_BYTES: usize = 100_000;
    let bucket = Bucket::directory();
    let cluster = bucket.lone().set("remote.storage.cache.bytes", &CACHE_BYTES.to_string()).start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[("internal.segment.bytes", "5050000")]);
    let value = |offset: i64| format!("{offset:04}").repeat(RECORD_BYTES / 4);
    for offset in 0..101 {
        cluster.produce(TOPIC, 0, &[&value(offset)]);
    }
    wait_until_offloaded(&cluster, TOPIC, 0, 100);
    let (node, downloaded) = (&cluster[1], "kasen_tier_downloaded_bytes_total");

    let (mut client, before) = (node.connect(), node.metric(downloaded));
    let mut request = fetch_from(&[13]);
    request.topics[0].partitions[0].partition_max_bytes = 1;
    let data = partitions(client.call(12, &request)).remove(0);
    assert_eq!(values(&records_of(&data)), [value(13)]);
    assert_eq!((data.log_start_offset, data.high_watermark), (0, 101));
    assert!(node.metric(downloaded) - before < 25 * RECORD_BYTES, "half an object for one record");

    let mut next = 0;
    while next < 101 {
        for record in records_of(&client.fetch(TOPIC, 0, next)) {
            assert!((record.offset, record.text()) == (next, &value(next)), "at offset {next}");
            next += 1;
        }
        assert!(node.metric("kasen_tier_cache_bytes") <= CACHE_BYTES);
    }
    assert!(node.metric("kasen_tier_read_seconds_count") >= 10);
}

#[test]
fn what_follows_a_read_is_prefetched_and_then_needs_no_store() {
    let bucket = Bucket::s3();
    let cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    fill_and_offload(&cluster, TOPIC, 0, 5);
    let (node, answered) = (&cluster[1], "kasen_tier_request_seconds_count{kind=\"get\"}");
    let before = node.metric(answered);
    assert_eq!(counts(node.connect().call(12, &fetch_from(&[0]))), [PER_SEGMENT]);
    eventually("the root, its page and four objects have come", || node.metric(answered) >= before + 6);

    bucket.set(Condition::Denying);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..5 * PER_SEGMENT));
    assert!(node.metric("kasen_tier_cache_hits_total") >= 1);
    assert!(node.metric("kasen_tier_cache_misses_total") >= 1);
}

#[test]
fn a_fetch_reads_its_partitions_in_parallel_and_within_its_limit() {
    let bucket = Bucket::s3();
    let cluster = offloaded(bucket.lone().set(MAX_WAIT, FOREVER), 8);
    let (mut client, before) = (cluster[1].connect(), cluster[1].metric(GETS));
    bucket.set(Condition::Hanging);
    let pending = client.send(12, &fetch_from(&[0; 8]));
    eventually("all wait for the store at once", || cluster[1].metric(GETS) >= before + 8);
    bucket.set(Condition::Up);
    assert_eq!(counts(client.receive(pending)), [PER_SEGMENT; 8]);

    let batch_bytes = bytes_of(&client.fetch(TOPIC, 0, 0)).len() as i32;
    for (max_bytes, served) in [(0, 1), (batch_bytes * 3, 3), (batch_bytes * 4 - 1, 3)] {
        let counts = counts(client.call(12, &FetchRequest { max_bytes, ..fetch_from(&[0; 8]) }));
        assert_eq!(counts, Vec::from_iter((0..8).map(|index| if index < served { PER_SEGMENT } else { 0 })));
    }
}

#[test]
fn nothing_local_waits_for_a_store_that_hangs() {
    let bucket = Bucket::s3();
    let cluster = offloaded(bucket.lone().set(MAX_WAIT, FOREVER), 2);
    let mut client = cluster[1].connect();
    bucket.set(Condition::Hanging);

    assert_eq!(counts(client.call(12, &fetch_from(&[0, PER_SEGMENT]))), [0, PER_SEGMENT]);
    let insatiable = FetchRequest { min_bytes: 1 << 20, max_wait_ms: 1, ..fetch_from(&[0, PER_SEGMENT]) };
    assert_eq!(counts(client.call(12, &insatiable)), [0, PER_SEGMENT]);

    let at_the_tail = client.send(12, &fetch_from(&[0, 2 * PER_SEGMENT]));
    cluster.produce(TOPIC, 1, &["news"]);
    assert_eq!(counts(client.receive(at_the_tail)), [0, 1]);

    let fetch = client.send(12, &fetch_from(&[0]));
    let produce = client.send(12, &produce_request(TOPIC, 0, -1, batch(&["behind the fetch"])));
    assert_eq!(counts(client.receive(fetch)), [0]);
    assert_eq!(client.receive(produce).responses[0].partition_responses[0].base_offset, 2 * PER_SEGMENT);

    assert_eq!(list_offset(&cluster, TOPIC, 0, EARLIEST), 0);
}

#[test]
fn a_remote_partition_advances_beside_a_local_one_that_always_has_records() {
    let bucket = Bucket::s3();
    let cluster = offloaded(bucket.lone(), 2);
    let mut client = cluster[1].connect();
    let mut fetch = || counts(client.call(12, &fetch_from(&[0, PER_SEGMENT])));
    // Each fetch meets a new manifest, so nothing that an earlier one began is of use.
    eventually("a slow consumer is served", || {
        fill_and_offload(&cluster, TOPIC, 0, 1);
        std::thread::sleep(Duration::from_millis(1500));
        fetch() == [PER_SEGMENT; 2]
    });
    fill_and_offload(&cluster, TOPIC, 0, 1);
    eventually("so is a fast one", || fetch() == [PER_SEGMENT; 2]);
}

#[test]
fn fetches_that_give_up_on_a_slow_store_still_get_their_records() {
    let bucket = Bucket::s3();
    let cluster = offloaded(bucket.lone().set(MAX_WAIT, "1"), 1);
    let mut client = cluster[1].connect();
    bucket.set(Condition::Hanging);
    assert_eq!(counts(client.call(12, &fetch_from(&[0]))), [0]);
    bucket.set(Condition::Slow(Duration::from_millis(50)));
    eventually("the records come", || counts(client.call(12, &fetch_from(&[0]))) == [PER_SEGMENT]);
}

#[test]
fn aborted_records_stay_hidden_wherever_their_markers_are() {
    let bucket = Bucket::directory();
    let cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    // Two of these do not fit in a segment.
    let long = |text: &str| format!("{text:-<600}");
    let mut remote = Txn::init(&cluster, "remote", Protocol::V2);
    let mut crossing = Txn::init(&cluster, "crossing", Protocol::V2);
    remote.send(&cluster, TOPIC, 0, &[&long("aborted")]);
    let first = crossing.send(&cluster, TOPIC, 0, &[&long("aborted later")]);
    remote.send(&cluster, TOPIC, 0, &[&long("aborted")]);
    remote.abort(&cluster);
    remote.send(&cluster, TOPIC, 0, &[&long("committed")]);
    remote.commit(&cluster);
    let last = crossing.send(&cluster, TOPIC, 0, &[&long("aborted later")]);
    crossing.abort(&cluster);
    wait_until_offloaded(&cluster, TOPIC, 0, last);

    assert_eq!(committed_values(&cluster, TOPIC, 0), [long("committed")]);
    let aborted = fetch_committed(&cluster, TOPIC, 0, first).aborted_transactions.unwrap();
    assert!(aborted.iter().any(|it| (it.producer_id, it.first_offset) == (crossing.producer_id, first)));
}

#[test]
fn a_fetch_in_a_gap_of_a_formerly_compacted_topic_gets_the_next_record() {
    let bucket = Bucket::directory();
    let cluster = bucket.lone().start();
    let configs = [
        ("remote.storage.enable", "false"),
        ("cleanup.policy", "compact"),
        ("min.cleanable.dirty.ratio", "0"),
        ("internal.segment.bytes", "160"),
    ];
    create_tiered(&cluster, TOPIC, &[&[1]], &configs);
    for key in "aaabccccccdaacez".chars() {
        send(&cluster, TOPIC, 0, TestBatch::of([TestRecord::keyed(key.to_string(), "-")]));
    }
    send(&cluster, TOPIC, 0, TestBatch::of([TestRecord::keyed("last", "-".repeat(80))]));
    let left = [3, 10, 12, 13, 14, 15, 16];
    let all = || Vec::from_iter(cluster.read_all(TOPIC, 0).iter().map(|record| record.offset));
    eventually("the log is compacted", || all() == left);
    cluster.set_topic_config(TOPIC, "cleanup.policy", "delete");
    cluster.set_topic_config(TOPIC, "remote.storage.enable", "true");
    wait_until_offloaded(&cluster, TOPIC, 0, 16);

    let mut client = cluster[1].connect();
    for from in 0..=16 {
        let first = records_of(&client.fetch(TOPIC, 0, from)).first().map(|record| record.offset);
        assert_eq!(first, left.into_iter().find(|offset| *offset >= from), "from {from}");
    }
    assert_eq!(all(), left);
    assert_eq!(list_offset(&cluster, TOPIC, 0, 0), left[0]);
}

#[test]
fn a_follower_serves_the_bucket_too() {
    let bucket = Bucket::directory();
    let cluster = bucket.cluster().combined(&[1]).brokers(&[2]).start();
    create_tiered(&cluster, TOPIC, &[&[1, 2]], &[]);
    let end = fill_and_offload(&cluster, TOPIC, 0, 3);
    eventually("the follower offloads", || first_stored(&cluster, 2, TOPIC, 0) == Some(end - PER_SEGMENT));
    let mut client = cluster[2].connect();
    eventually("the follower serves", || {
        values(&records_of(&client.fetch(TOPIC, 0, 0))) == numbered(0..PER_SEGMENT)
    });
}

#[test]
fn a_reader_close_behind_the_writer_misses_nothing_while_segments_leave() {
    let bucket = Bucket::directory();
    let cluster = bucket.lone().set("remote.storage.collection.grace.ms", "20").start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    let (mut client, end) = (cluster[1].connect(), 40 * PER_SEGMENT);
    std::thread::scope(|scope| {
        scope.spawn(|| fill_and_offload(&cluster, TOPIC, 0, 40));
        eventually("all but the last segment have left", || {
            let local_start = list_offset(&cluster, TOPIC, 0, EARLIEST_LOCAL);
            let written = client.list_offset(TOPIC, 0, LATEST);
            for from in ((local_start - PER_SEGMENT).max(0)..written).step_by(PER_SEGMENT as usize) {
                let data = client.fetch(TOPIC, 0, from);
                assert_eq!(data.error_code, ErrorCode::NONE);
                assert_eq!(values(&records_of(&data)), numbered(from..from + PER_SEGMENT));
            }
            local_start == end - PER_SEGMENT
        });
    });
}
