//! Compacted topics in the bucket.

use std::fs;
use std::time::Instant;

use kasen_wire::records::batches;

use super::collection::delete_topic;
use super::uploads::{segments_in, wait_for_a_turn};
use super::*;
use crate::compaction::{NO_DELAY, THROTTLE, record, text, texts};
use crate::transactions::{Protocol, Txn, read_committed};

const HOUR: &str = "3600000";

/// One small batch to a segment, and any dirt is enough. `configs` win.
fn start(builder: ClusterBuilder, replicas: &[i32], configs: &[(&str, &str)]) -> Cluster {
    let defaults = [
        ("cleanup.policy", "compact"),
        ("min.cleanable.dirty.ratio", "0"),
        ("internal.segment.bytes", "130"),
    ];
    let mut all = configs.to_vec();
    all.extend(defaults.into_iter().filter(|(key, _)| configs.iter().all(|(other, _)| other != key)));
    let cluster = builder.start();
    create_tiered(&cluster, TOPIC, &[replicas], &all);
    cluster
}

/// A batch for each record. Returns once all but the last have left the leader's disk, where no round sees
/// them any more.
#[track_caller]
fn put(cluster: &Cluster, records: &[&str]) {
    let offsets = records.iter().map(|text| send(cluster, TOPIC, 0, TestBatch::of([record(text)])));
    wait_until_offloaded(cluster, TOPIC, 0, offsets.max().unwrap());
}

#[track_caller]
fn visible(cluster: &Cluster) -> Vec<String> {
    read_committed(cluster, TOPIC, 0).iter().map(text).collect()
}

/// Names and contents.
fn segments(bucket: &Bucket) -> Vec<(String, Vec<u8>)> {
    let names = segments_in(bucket).into_iter();
    names.filter_map(|name| fs::read(bucket.path(&name)).ok().map(|bytes| (name, bytes))).collect()
}

/// Every record of every object, with `Commit` and `Abort` for markers.
fn in_bucket(bucket: &Bucket) -> Vec<String> {
    let segments = segments(bucket);
    let mut all = Vec::from_iter(segments.iter().flat_map(|(_, bytes)| batches(bytes)).map(Result::unwrap));
    all.sort_by_key(|batch| batch.base_offset());
    all.iter().flat_map(|batch| texts(batch.bytes())).collect()
}

/// Which includes that the replaced objects were collected.
#[track_caller]
fn wait_for_bucket(bucket: &Bucket, expected: &[&str]) {
    retry(&format!("the bucket holds {expected:?}"), || match in_bucket(bucket) {
        found if found == expected => Ok(()),
        found => Err(format!("{found:?}")),
    });
}

#[track_caller]
fn wait_for_visible(cluster: &Cluster, expected: &[&str]) {
    retry(&format!("a consumer gets {expected:?}"), || match visible(cluster) {
        found if found == expected => Ok(()),
        found => Err(format!("{found:?}")),
    });
}

fn turn_off_and_bring_back(cluster: &Cluster) {
    cluster.set_topic_config(TOPIC, "remote.log.restore.on.disable", "true");
    cluster.set_topic_config(TOPIC, "remote.storage.enable", "false");
}

/// Leaves each key twice in the bucket, in objects of 5 KB, and has no round begun. Returns the later records.
fn start_with_keys_twice(builder: ClusterBuilder, keys: usize) -> (Cluster, Vec<String>) {
    let cluster = start(builder, &[1], &[("cleanup.policy", "delete"), ("internal.segment.bytes", "8000")]);
    let version = |number: usize| Vec::from_iter((0..keys).map(|key| format!("{key}={number:040}")));
    for batch in [version(1), version(2)].concat().chunks(100) {
        send(&cluster, TOPIC, 0, TestBatch::of(batch.iter().map(|text| record(text))));
    }
    put(&cluster, &[&format!("last={:7000}", "")]);
    (cluster, version(2))
}

#[test]
fn records_in_the_bucket_are_replaced_and_small_objects_merged() {
    let bucket = Bucket::directory();
    let cluster = start(bucket.lone(), &[1], &[]);
    put(&cluster, &["a=1", "b=1", "c=1", "d=1"]);
    put(&cluster, &["a=2", "c=2", "e=1"]);
    wait_for_bucket(&bucket, &["b=1", "d=1", "a=2", "c=2"]);
    assert_eq!(visible(&cluster), ["b=1", "d=1", "a=2", "c=2", "e=1"]);
    assert_eq!(list_offset(&cluster, TOPIC, 0, EARLIEST), 0);

    cluster.set_topic_config(TOPIC, "internal.segment.bytes", "1024");
    put(&cluster, &[&format!("f={:900}", "")]);
    wait_for_bucket(&bucket, &["b=1", "d=1", "a=2", "c=2", "e=1"]);
    eventually("one object is left", || segments(&bucket).len() == 1);
}

#[test]
fn a_tiered_topic_that_becomes_compacted_keeps_its_keyless_records() {
    let bucket = Bucket::directory();
    let cluster = start(bucket.lone(), &[1], &[("cleanup.policy", "delete")]);
    cluster.produce(TOPIC, 0, &["keyless"]);
    put(&cluster, &["a=1", "a=2", "b=1"]);
    wait_for_bucket(&bucket, &["keyless", "a=1", "a=2"]);
    cluster.set_topic_config(TOPIC, "cleanup.policy", "compact");
    wait_for_bucket(&bucket, &["keyless", "a=2"]);
}

#[test]
fn a_tombstone_stays_for_the_delay_and_then_goes_from_an_idle_topic() {
    let bucket = Bucket::directory();
    let mut cluster = start(bucket.lone(), &[1], &[("delete.retention.ms", HOUR)]);
    put(&cluster, &["a=1", "b=1", "c=1"]);
    put(&cluster, &["a", "d=1"]);
    put(&cluster, &["b=2", "e=1"]);
    wait_for_bucket(&bucket, &["c=1", "a", "d=1", "b=2"]);

    cluster.kill(1);
    cluster.restart(1);
    cluster.set_topic_config(TOPIC, NO_DELAY.0, NO_DELAY.1);
    wait_for_bucket(&bucket, &["c=1", "d=1", "b=2"]);
    assert_eq!(visible(&cluster), ["c=1", "d=1", "b=2", "e=1"]);
}

#[test]
fn a_tombstone_stays_while_a_replica_has_its_key_and_another_leader_goes_on() {
    let bucket = Bucket::directory();
    let mut cluster = start(bucket.three_brokers(), &[1, 2, 3], &[NO_DELAY]);
    put(&cluster, &["b=1", "a=1"]);
    cluster.stop(3);
    put(&cluster, &["a", "c=1"]);
    put(&cluster, &["b=2", "d=1"]);
    wait_for_bucket(&bucket, &["a", "c=1", "b=2"]);

    cluster.restart(3);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2, 3]);
    wait_for_bucket(&bucket, &["c=1", "b=2"]);
    cluster.stop(1);
    cluster.stop(2);
    cluster.wait_for_leader(TOPIC, 0, 3);
    assert_eq!(visible(&cluster), ["c=1", "b=2", "d=1"]);

    cluster.restart(2);
    cluster.wait_for_isr(TOPIC, 0, &[2, 3]);
    put(&cluster, &["c=2", "e=1"]);
    wait_for_bucket(&bucket, &["b=2", "d=1", "c=2"]);
}

#[test]
fn aborted_records_replace_none_and_markers_go_after_their_records() {
    let bucket = Bucket::directory();
    // No local round removes the aborted records first.
    let cluster = start(bucket.lone(), &[1], &[NO_DELAY, ("cleanup.policy", "delete")]);
    let mut txn = Txn::init(&cluster, "writer", Protocol::V2);
    for (text, commits) in [("a=1", true), ("b=1", true), ("b=aborted", false), ("c=1", true)] {
        txn.send_records(&cluster, TOPIC, 0, [record(text)]);
        if commits { txn.commit(&cluster) } else { txn.abort(&cluster) }
    }
    txn.wait_for_state(&cluster, "CompleteCommit");
    put(&cluster, &["a=2", "d=1"]);
    cluster.set_topic_config(TOPIC, "cleanup.policy", "compact");
    wait_for_bucket(&bucket, &["b=1", "Commit", "c=1", "Commit", "a=2"]);
    assert_eq!(visible(&cluster), ["b=1", "c=1", "a=2", "d=1"], "the abort is forgotten with its marker");
}

#[test]
fn a_compacted_bucket_returns_to_the_disk_without_its_deleted_keys() {
    let bucket = Bucket::directory();
    let cluster = start(bucket.lone(), &[1], &[NO_DELAY]);
    put(&cluster, &["a=1", "b=1", "c=1", "d=1"]);
    put(&cluster, &["a", "e=1", "b"]);
    wait_for_bucket(&bucket, &["b=1", "c=1", "d=1", "e=1"]);

    turn_off_and_bring_back(&cluster);
    wait_for_bucket(&bucket, &[]);
    send(&cluster, TOPIC, 0, TestBatch::of([record("f=1")]));
    wait_for_visible(&cluster, &["c=1", "d=1", "e=1", "f=1"]);
}

#[test]
fn local_rounds_keep_the_tombstones_and_markers_of_records_in_the_bucket() {
    let bucket = Bucket::directory();
    let cluster = start(bucket.lone(), &[1], &[NO_DELAY, ("cleanup.policy", "delete")]);
    let mut txn = Txn::init(&cluster, "writer", Protocol::V2);
    let mut blocker = Txn::init(&cluster, "blocker", Protocol::V2);
    put(&cluster, &["a=1", "b=1"]);
    txn.send_records(&cluster, TOPIC, 0, [record("b=aborted")]);
    // Uploads stop here, between a record and its marker.
    let end = blocker.send_records(&cluster, TOPIC, 0, [record("c=1")]);
    txn.abort(&cluster);
    wait_until_offloaded(&cluster, TOPIC, 0, end);
    cluster.set_topic_config(TOPIC, "local.retention.bytes", "-2");
    cluster.set_topic_config(TOPIC, "remote.log.copy.disable", "true");
    wait_for_a_turn(&cluster);
    delete_topic(&cluster, "clock");
    blocker.commit(&cluster);
    blocker.wait_for_state(&cluster, "CompleteCommit");
    cluster.set_topic_config(TOPIC, "cleanup.policy", "compact");

    send(&cluster, TOPIC, 0, TestBatch::of([record("a")]));
    // Each of these takes a local round, and two would do to remove a tombstone or a marker.
    for value in 1..=4 {
        for _ in 0..2 {
            send(&cluster, TOPIC, 0, TestBatch::of([record(&format!("d={value}"))]));
        }
        let last = format!("d={value}");
        wait_for_visible(&cluster, &["a=1", "b=1", "c=1", "a", &last, &last]);
    }
    let stored = || Vec::from_iter(cluster.stored_batches(1, TOPIC, 0).iter().flat_map(|batch| texts(batch)));
    eventually("the log has them", || stored() == ["c=1", "Abort", "Commit", "a", "d=4", "d=4"]);

    turn_off_and_bring_back(&cluster);
    wait_for_bucket(&bucket, &[]);
    wait_for_visible(&cluster, &["b=1", "c=1", "d=4", "d=4"]);
}

#[test]
fn a_new_replica_takes_back_neither_deleted_keys_nor_aborted_records() {
    let bucket = Bucket::directory();
    let builder = bucket.cluster().controllers(&[100]).brokers(&[1, 2]);
    let builder = builder.set("transaction.state.log.replication.factor", "2");
    let mut cluster = start(builder, &[1, 2], &[NO_DELAY, ("cleanup.policy", "delete")]);
    let mut txn = Txn::init(&cluster, "writer", Protocol::V2);
    put(&cluster, &["a=1", "b=1"]);
    for (text, commits) in [("b=aborted", false), ("c=1", true)] {
        txn.send_records(&cluster, TOPIC, 0, [record(text)]);
        if commits { txn.commit(&cluster) } else { txn.abort(&cluster) }
    }
    txn.wait_for_state(&cluster, "CompleteCommit");
    put(&cluster, &["a", "d=1"]);
    cluster.set_topic_config(TOPIC, "cleanup.policy", "compact");
    wait_for_bucket(&bucket, &["b=1", "c=1", "Commit"]);

    cluster.stop(2);
    cluster.wipe(2);
    cluster.restart(2);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2]);
    turn_off_and_bring_back(&cluster);
    wait_for_bucket(&bucket, &[]);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2]);
    cluster.stop(1);
    cluster.wait_for_leader(TOPIC, 0, 2);
    assert_eq!(visible(&cluster), ["b=1", "c=1", "d=1"]);
}

#[test]
fn more_keys_than_fit_take_more_rounds_and_keep_to_the_rate() {
    const RATE: usize = 60_000;
    let bucket = Bucket::directory();
    let builder =
        bucket.lone().set("log.cleaner.dedupe.buffer.size", "80000").set(THROTTLE, &RATE.to_string());
    let (cluster, expected) = start_with_keys_twice(builder, 800);
    let stored: usize = segments(&bucket).iter().map(|(_, bytes)| bytes.len()).sum();
    let began = Instant::now();
    cluster.set_topic_config(TOPIC, "cleanup.policy", "compact");
    wait_for_bucket(&bucket, &Vec::from_iter(expected.iter().map(String::as_str)));
    assert!(cluster[1].logs().matches("compacted the bucket").count() > 1);
    // It reads everything twice at least. Its last step, of a second's worth, is not paid for by then.
    let least = (2 * stored) as f64 / RATE as f64 - 1.2;
    assert!(least > 1.0 && began.elapsed().as_secs_f64() >= least, "{:?}, {least} s", began.elapsed());
}

#[test]
fn a_slow_round_delays_no_upload_and_outlasts_a_kill_and_a_change_of_policy() {
    let bucket = Bucket::directory();
    // At this rate the round takes ten minutes.
    let (mut cluster, mut expected) = start_with_keys_twice(bucket.lone().set(THROTTLE, "100"), 300);
    let downloaded = |cluster: &Cluster| cluster[1].metric("kasen_tier_downloaded_bytes_total");
    let before = downloaded(&cluster);
    cluster.set_topic_config(TOPIC, "cleanup.policy", "compact");
    eventually("the round has begun", || downloaded(&cluster) > before + 4000);
    put(&cluster, &[&format!("next={:7000}", "")]);
    assert_eq!(in_bucket(&bucket).len(), 601);

    cluster.set_topic_config(TOPIC, "cleanup.policy", "delete");
    cluster.kill(1);
    cluster.restart(1);
    cluster.set_broker_config(None, THROTTLE, "1.0E12");
    put(&cluster, &[&format!("end={:7000}", "")]);
    assert_eq!(visible(&cluster).len(), 603);

    cluster.set_topic_config(TOPIC, "cleanup.policy", "compact");
    expected.extend(["last", "next"].map(|key| format!("{key}={:7000}", "")));
    wait_for_bucket(&bucket, &Vec::from_iter(expected.iter().map(String::as_str)));
}

#[test]
fn a_damaged_object_is_named_and_not_copied_around_while_uploads_go_on() {
    let bucket = Bucket::directory();
    let cluster = start(bucket.lone(), &[1], &[("cleanup.policy", "delete")]);
    put(&cluster, &["a=1", "b=1", "b=2", "c=1"]);
    let holds_a = |(_, bytes): &(String, Vec<u8>)| text(&records_in(bytes)[0]) == "a=1";
    let (name, mut bytes) = segments(&bucket).into_iter().find(holds_a).unwrap();
    let value = bytes.len() - 2;
    bytes[value] ^= 1;
    fs::write(bucket.path(&name), &bytes).unwrap();

    cluster.set_topic_config(TOPIC, "cleanup.policy", "compact");
    cluster[1].wait_for_log(name.rsplit('/').next().unwrap());
    put(&cluster, &["d=1", "e=1"]);
    assert_eq!(fs::read(bucket.path(&name)).unwrap(), bytes);
    assert_eq!(segments(&bucket).len(), 5);
}
