//! What goes to the bucket, when, and from whom.

use std::fs;

use kasen_wire::records::batches;

use super::retention::delete_before;
use super::*;
use crate::transactions::{Protocol, Txn, committed_values, fetch_committed};

pub fn two_brokers(bucket: &Bucket) -> ClusterBuilder {
    bucket.cluster().controllers(&[100]).brokers(&[1, 2])
}

/// The objects of records, in the order in which they were written.
pub fn segments_in(bucket: &Bucket) -> Vec<String> {
    Vec::from_iter(bucket.objects().into_keys().filter(|name| name.ends_with(".log")))
}

/// Waits until those objects, read as Kafka's segment files, hold just these values.
#[track_caller]
pub fn wait_for_bucket(bucket: &Bucket, expected: &[String]) {
    retry("the bucket holds what it should", || {
        let files = segments_in(bucket).into_iter().filter_map(|name| fs::read(bucket.path(&name)).ok());
        let mut records = records_in(&files.flatten().collect::<Vec<u8>>());
        records.sort_by_key(|record| record.offset);
        let offsets = Vec::from_iter(records.iter().map(|record| record.offset));
        if values(&records) == expected { Ok(()) } else { Err(format!("it holds {offsets:?}")) }
    });
}

/// Returns once the leader of [`TOPIC`] on node 1 has had a whole turn, by watching another topic there.
#[track_caller]
pub fn wait_for_a_turn(cluster: &Cluster) {
    if cluster.connect().partition("clock", 0).is_none() {
        create_tiered(cluster, "clock", &[&[1]], &[]);
    }
    for _ in 0..2 {
        fill_and_offload(cluster, "clock", 0, 2);
    }
}

#[test]
fn closed_segments_become_plain_objects_in_the_partitions_home() {
    let bucket = Bucket::directory();
    let cluster = bucket.lone().start();
    let id = create_tiered(&cluster, TOPIC, &[&[1], &[1]], &[("local.retention.bytes", "-2")]);
    let end = fill(&cluster, TOPIC, 1, 5);
    wait_until_uploaded(&cluster, TOPIC, 1, end - PER_SEGMENT);

    let names = segments_in(&bucket);
    assert!(names.iter().all(|name| name.contains(&format!("/{id}/1/"))), "{names:?}");
    let objects = Vec::from_iter(names.iter().map(|name| fs::read(bucket.path(name)).unwrap()));
    let local = cluster.stored_batches(1, TOPIC, 1);
    assert_eq!(local.len(), 5, "local retention keeps all");
    assert_eq!(objects, local[..4], "the active segment stays out");

    let (node, bytes) = (&cluster[1], objects.concat().len());
    assert_eq!(node.metric(r#"kasen_tier_remote_bytes{topic="events"}"#), bytes);
    assert_eq!(node.metric(r#"kasen_tier_upload_lag_bytes{topic="events"}"#), 0);
    assert!(node.metric("kasen_tier_uploaded_bytes_total") > bytes);
    assert!(node.metric(r#"kasen_tier_requests_total{kind="put"}"#) > objects.len());
    assert_eq!(node.metric(r#"kasen_tier_errors_total{kind="put"}"#), 0);
}

#[test]
fn uploads_stop_at_an_open_transaction_and_carry_an_abort_whose_marker_is_local() {
    let bucket = Bucket::directory();
    let cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    let stable = fill(&cluster, TOPIC, 0, 2);
    let mut txn = Txn::init(&cluster, "writer", Protocol::V2);
    txn.send(&cluster, TOPIC, 0, &[&"aborted".repeat(100)]);
    let marker = fill(&cluster, TOPIC, 0, 3);
    wait_until_uploaded(&cluster, TOPIC, 0, stable);
    wait_for_a_turn(&cluster);
    assert_eq!(list_offset(&cluster, TOPIC, 0, LATEST_TIERED), stable - 1);

    txn.abort(&cluster);
    wait_until_offloaded(&cluster, TOPIC, 0, marker - PER_SEGMENT);
    assert!(list_offset(&cluster, TOPIC, 0, LATEST_TIERED) < marker);
    let aborted = fetch_committed(&cluster, TOPIC, 0, stable).aborted_transactions.unwrap();
    assert_eq!(Vec::from_iter(aborted.iter().map(|it| it.first_offset)), [stable]);
    assert_eq!(
        committed_values(&cluster, TOPIC, 0),
        [numbered(0..stable), numbered(stable + 1..marker)].concat()
    );
}

#[test]
fn records_that_a_follower_lacks_are_not_uploaded() {
    let bucket = Bucket::directory();
    let mut cluster = two_brokers(&bucket).start();
    create_tiered(&cluster, TOPIC, &[&[1, 2]], &[("min.insync.replicas", "2")]);
    let committed = fill_and_offload(&cluster, TOPIC, 0, 2);
    cluster.stop(2);
    for at in 0..3 {
        let values = numbered(committed + at * PER_SEGMENT..committed + (at + 1) * PER_SEGMENT);
        let batch = TestBatch::of(values.iter().map(TestRecord::new)).build();
        cluster[1].connect().call(12, &produce_request(TOPIC, 0, 1, batch));
    }
    wait_until_uploaded(&cluster, TOPIC, 0, committed);
    wait_for_a_turn(&cluster);
    assert_eq!(list_offset(&cluster, TOPIC, 0, LATEST_TIERED), committed - 1);

    cluster.restart(2);
    wait_until_offloaded(&cluster, TOPIC, 0, committed + 2 * PER_SEGMENT);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..committed + 3 * PER_SEGMENT));
}

#[test]
fn a_new_leader_goes_on_from_inside_one_of_its_segments() {
    let bucket = Bucket::directory();
    let builder = two_brokers(&bucket);
    let mut cluster = builder.set_on(2, "log.segment.bytes", "1048576").set_on(1, "log.roll.ms", "1").start();
    let configs = [("remote.storage.enable", "true"), ("local.retention.bytes", "1"), ("retention.ms", "-1")];
    cluster.create_topic(TOPIC, &[&[1, 2]], &configs);
    let expected = Vec::from_iter((0..6).map(|offset| offset.to_string().repeat(200_000)));
    for (offset, value) in (0..).zip(&expected[..3]) {
        send(&cluster, TOPIC, 0, TestBatch::of([TestRecord::new(value).at(1_700_000_000_000 + 10 * offset)]));
    }
    wait_until_offloaded(&cluster, TOPIC, 0, 2);
    assert_eq!(first_stored(&cluster, 2, TOPIC, 0), Some(0), "its only segment is still active");

    cluster.stop(1);
    cluster.wait_for_leader(TOPIC, 0, 2);
    for value in &expected[3..] {
        cluster.produce(TOPIC, 0, &[value]);
    }
    wait_until_offloaded(&cluster, TOPIC, 0, 3);
    let uploaded = list_offset(&cluster, TOPIC, 0, LATEST_TIERED) as usize + 1;
    wait_for_bucket(&bucket, &expected[..uploaded]);
    assert!(cluster.read_values(TOPIC, 0) == expected);

    let last = fs::read(bucket.path(&segments_in(&bucket)[2])).unwrap();
    assert_eq!(batches(&last).next().unwrap().unwrap().base_offset().0, 2);
}

#[test]
fn a_copy_lag_holds_the_newest_segments_back() {
    let bucket = Bucket::directory();
    let cluster = bucket.lone().start();
    let configs = [
        ("local.retention.bytes", "-2"),
        ("remote.copy.lag.ms", "3600000"),
        ("remote.copy.lag.bytes", "2000"),
    ];
    create_tiered(&cluster, TOPIC, &[&[1]], &configs);
    // Three segments are the fewest that exceed the lag.
    let held = fill(&cluster, TOPIC, 0, 6) - 3 * PER_SEGMENT;
    wait_until_uploaded(&cluster, TOPIC, 0, held);
    wait_for_a_turn(&cluster);
    assert_eq!(list_offset(&cluster, TOPIC, 0, LATEST_TIERED), held - 1);
}

#[test]
fn partitions_in_several_log_directories_are_tiered_and_outlast_a_crash() {
    let bucket = Bucket::directory();
    let mut cluster = bucket.lone().log_dirs(2).start();
    create_tiered(&cluster, TOPIC, &[&[1], &[1]], &[]);
    for index in 0..2 {
        fill_and_offload(&cluster, TOPIC, index, 3);
        fill(&cluster, TOPIC, index, 3);
    }
    for directory in cluster[1].log_dirs() {
        assert!((0..2).any(|index| directory.join(format!("{TOPIC}-{index}")).exists()));
    }
    cluster.kill(1);
    cluster.restart(1);
    for index in 0..2 {
        let end = fill_and_offload(&cluster, TOPIC, index, 1);
        eventually("the files go", || first_stored(&cluster, 1, TOPIC, index) == Some(end - PER_SEGMENT));
        assert_eq!(cluster.read_values(TOPIC, index), numbered(0..7 * PER_SEGMENT));
    }
}

#[test]
fn a_damaged_segment_is_not_uploaded_and_not_skipped() {
    let bucket = Bucket::directory();
    let mut cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[("remote.storage.enable", "false")]);
    let end = fill(&cluster, TOPIC, 0, 4);
    cluster.stop(1);
    let path = cluster[1].log_dirs()[0].join(format!("{TOPIC}-0/{PER_SEGMENT:020}.log"));
    let mut bytes = fs::read(&path).unwrap();
    bytes[100] ^= 1;
    fs::write(&path, bytes).unwrap();

    cluster.restart(1);
    cluster.set_topic_config(TOPIC, "remote.storage.enable", "true");
    eventually("uploads have failed", || cluster[1].metric("kasen_tier_failed_turns_total") > 1);
    wait_for_bucket(&bucket, &numbered(0..PER_SEGMENT));
    assert!(path.exists());

    delete_before(&cluster, 2 * PER_SEGMENT);
    wait_until_offloaded(&cluster, TOPIC, 0, end - PER_SEGMENT);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(2 * PER_SEGMENT..end));
}

#[test]
fn the_gaps_of_a_topic_that_was_once_compacted_hold_up_no_upload_or_read() {
    let bucket = Bucket::directory();
    let cluster = bucket.lone().start();
    let compacting = [("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0")];
    create_tiered(
        &cluster,
        TOPIC,
        &[&[1]],
        &[compacting[0], compacting[1], ("remote.storage.enable", "false")],
    );
    for key in ["x", "a", "x", "x", "b", "x", "c"] {
        send(&cluster, TOPIC, 0, TestBatch::of([TestRecord::keyed(key, key.repeat(700))]));
    }
    let offsets = |records: Vec<TestRecord>| Vec::from_iter(records.iter().map(|record| record.offset));
    eventually("it is compacted", || offsets(cluster.read_all(TOPIC, 0)) == [1, 4, 5, 6]);

    cluster.set_topic_config(TOPIC, "cleanup.policy", "delete");
    cluster.set_topic_config(TOPIC, "remote.storage.enable", "true");
    wait_until_offloaded(&cluster, TOPIC, 0, 6);
    assert_eq!(offsets(cluster.read_all(TOPIC, 0)), [1, 4, 5, 6]);
    for (from, first) in [(0, 1), (2, 4), (3, 4)] {
        assert_eq!(offsets(records_of(&cluster.connect().fetch(TOPIC, 0, from))).first(), Some(&first));
    }
}
