//! The bucket has one history, whoever leads: an elected replica joins it, and a deposed one cannot change it.

use std::fs;

use kasen_wire::ErrorCode;
use kasen_wire::messages::ElectLeadersRequest;

use super::retention::delete_before;
use super::uploads::{segments_in, two_brokers, wait_for_bucket};
use super::*;

const UNCLEAN: (&str, &str) = ("unclean.leader.election.enable", "true");
const KEEP_LOCAL: (&str, &str) = ("local.retention.bytes", "-2");

/// Elects a stopped replica, however little it has.
#[track_caller]
fn swap_leader(cluster: &mut Cluster, old: i32, new: i32) {
    cluster.kill(old);
    cluster.restart(new);
    cluster.wait_for_leader(TOPIC, 0, new);
}

#[test]
fn a_leader_that_is_behind_the_bucket_begins_at_its_end() {
    let bucket = Bucket::directory();
    let mut cluster = two_brokers(&bucket).start();
    create_tiered(&cluster, TOPIC, &[&[1, 2]], &[UNCLEAN]);
    fill(&cluster, TOPIC, 0, 1);
    cluster.stop(2);
    let uploaded = fill_and_offload(&cluster, TOPIC, 0, 4) - PER_SEGMENT;

    swap_leader(&mut cluster, 1, 2);
    assert_eq!(cluster.produce(TOPIC, 0, &["new"]), uploaded, "no uploaded offset is given out again");
    let expected = [numbered(0..uploaded), vec!["new".into()]].concat();
    assert_eq!(cluster.read_values(TOPIC, 0), expected);

    cluster.restart(1);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2]);
    cluster.stop(2);
    cluster.wait_for_leader(TOPIC, 0, 1);
    assert_eq!(cluster.read_values(TOPIC, 0), expected);
}

#[test]
fn a_leader_whose_epochs_contradict_the_bucket_gives_up_its_own_records() {
    let bucket = Bucket::s3();
    let mut cluster = two_brokers(&bucket).start();
    create_tiered(&cluster, TOPIC, &[&[1, 2]], &[UNCLEAN]);
    fill(&cluster, TOPIC, 0, 1);
    cluster.stop(2);
    bucket.set(Condition::Down);
    let lost = "lost".repeat(15);
    for _ in 0..5 {
        cluster.produce(TOPIC, 0, &[lost.as_str(); PER_SEGMENT as usize]);
    }
    swap_leader(&mut cluster, 1, 2);
    bucket.set(Condition::Up);
    let uploaded = fill_and_offload(&cluster, TOPIC, 0, 3) - PER_SEGMENT;

    // Its log is longer than the bucket, so only the epochs tell that they differ.
    swap_leader(&mut cluster, 2, 1);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..uploaded));
    let end = fill_and_offload(&cluster, TOPIC, 0, 2);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..end));
    wait_for_bucket(&bucket, &numbered(0..end - PER_SEGMENT));
}

#[test]
fn a_replica_that_missed_a_deletion_brings_nothing_back_when_it_is_elected() {
    let bucket = Bucket::directory();
    let mut cluster = two_brokers(&bucket).start();
    create_tiered(&cluster, TOPIC, &[&[1, 2]], &[UNCLEAN, KEEP_LOCAL]);
    let end = fill(&cluster, TOPIC, 0, 5);
    cluster.stop(2);
    assert_eq!(delete_before(&cluster, 25), 25);
    assert_eq!(first_stored(&cluster, 2, TOPIC, 0), Some(0));

    swap_leader(&mut cluster, 1, 2);
    assert_eq!(cluster[2].connect().fetch(TOPIC, 0, 24).error_code, ErrorCode::OFFSET_OUT_OF_RANGE);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(25..end));
    eventually("its deleted segments go", || first_stored(&cluster, 2, TOPIC, 0) == Some(20));
}

#[test]
fn an_upload_that_ends_after_its_leader_was_deposed_is_ignored_and_then_collected() {
    const GRACE: &str = "remote.storage.collection.grace.ms";
    let bucket = Bucket::s3();
    let mut cluster = two_brokers(&bucket).set(GRACE, "3600000").start();
    create_tiered(&cluster, TOPIC, &[&[1, 2]], &[KEEP_LOCAL]);
    cluster.stop(1);
    cluster.restart(1);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2]);
    let deposed =
        cluster.wait_for_partition(TOPIC, 0, "node 2 leads", |state| state.leader == 2).leader_epoch;

    bucket.set(Condition::Hanging);
    let end = fill(&cluster, TOPIC, 0, 4);
    eventually("an upload has begun", || bucket.requests() > 0);
    cluster.call(2, &ElectLeadersRequest { topic_partitions: None, ..Default::default() });
    cluster.wait_for_leader(TOPIC, 0, 1);
    bucket.set(Condition::Up);
    let late_root = format!("/roots/{deposed:010}-");
    eventually("the old leader has finished", || {
        bucket.objects().keys().any(|name| name.contains(&late_root))
    });
    cluster.set_topic_config(TOPIC, "local.retention.bytes", "1");
    wait_until_offloaded(&cluster, TOPIC, 0, end - PER_SEGMENT);

    let first_offset = |name: &String| records_in(&fs::read(bucket.path(name)).unwrap())[0].offset;
    let copies = Vec::from_iter(segments_in(&bucket).into_iter().filter(|name| first_offset(name) == 0));
    assert_eq!(copies.len(), 2, "each leader uploaded the first segment");
    fs::write(bucket.path(&copies[0]), batch(&["never committed"])).unwrap();
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..end));

    cluster.stop(1);
    cluster.stop(2);
    for id in [1, 2] {
        cluster[id].set(GRACE, "100");
    }
    cluster.restart_all(&[1, 2]);
    wait_for_bucket(&bucket, &numbered(0..end - PER_SEGMENT));
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..end));
}
