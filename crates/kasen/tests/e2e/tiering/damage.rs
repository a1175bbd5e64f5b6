//! A missing or damaged object is an error that names it, and never a gap.

use std::fs;
use std::path::Path;

use kasen_wire::ErrorCode;
use kasen_wire::messages::FetchRequest;

use super::offsets::look_up;
use super::retention::delete_before;
use super::switching::{DELETING, switch};
use super::uploads::{two_brokers, wait_for_a_turn, wait_for_bucket};
use super::*;
use crate::transactions::{Protocol, Txn, committed_values};

type Harm = fn(&Path);

const HARMS: [Harm; 3] = [remove, flip_a_bit, cut_short];

pub fn remove(path: &Path) {
    fs::remove_file(path).unwrap();
}

pub fn flip_a_bit(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    // Of a batch's base offset, which the batch's own checksum leaves out.
    bytes[7] ^= 1;
    fs::write(path, bytes).unwrap();
}

fn cut_short(path: &Path) {
    let bytes = fs::read(path).unwrap();
    fs::write(path, &bytes[..bytes.len() - 1]).unwrap();
}

/// Oldest first.
pub fn names(bucket: &Bucket, extension: &str) -> Vec<String> {
    bucket.objects().into_keys().filter(|name| name.ends_with(extension)).collect()
}

#[track_caller]
fn assert_unreadable(cluster: &Cluster, offset: i64, name: &str) {
    let data = cluster[1].connect().fetch(TOPIC, 0, offset);
    assert_eq!((data.error_code, bytes_of(&data).len()), (ErrorCode::KAFKA_STORAGE_ERROR, 0), "{name}");
    cluster[1].wait_for_log(name);
}

#[track_caller]
fn assert_readable(cluster: &Cluster, from: i64) {
    assert_eq!(
        values(&records_of(&cluster[1].connect().fetch(TOPIC, 0, from))),
        numbered(from..from + PER_SEGMENT)
    );
}

#[test]
fn harmed_records_are_refused_by_name_until_they_are_put_back_or_given_up() {
    let bucket = Bucket::directory();
    let cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    let end = fill_and_offload(&cluster, TOPIC, 0, 7);
    let harmed = Vec::from_iter(names(&bucket, ".log").into_iter().step_by(2));
    let copies = Vec::from_iter(harmed.iter().map(|name| fs::read(bucket.path(name)).unwrap()));
    harmed.iter().zip(HARMS).for_each(|(name, harm)| harm(&bucket.path(name)));

    assert_eq!(harmed.len(), HARMS.len());
    for (name, offset) in harmed.iter().zip([0, 20, 40]) {
        assert_unreadable(&cluster, offset, name);
        assert_unreadable(&cluster, offset + PER_SEGMENT - 1, name);
        assert_readable(&cluster, offset + PER_SEGMENT);
    }
    assert_eq!(look_up(&cluster[1], 0, 60_000).error_code, ErrorCode::KAFKA_STORAGE_ERROR);

    delete_before(&cluster, PER_SEGMENT);
    harmed.iter().zip(copies).skip(1).for_each(|(name, copy)| fs::write(bucket.path(name), copy).unwrap());
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(PER_SEGMENT..end));
}

#[test]
fn a_harmed_manifest_is_refused_by_name_and_leaves_the_local_records_alone() {
    let bucket = Bucket::directory();
    // So that no old manifest goes while the test looks.
    let cluster = bucket.lone().set("remote.storage.collection.grace.ms", "600000").start();
    let cases = [(".root", remove as Harm), (".root", flip_a_bit), (".page", remove), (".page", cut_short)];
    for (index, (extension, harm)) in cases.into_iter().enumerate() {
        let (topic, earlier) = (format!("{TOPIC}-{index}"), names(&bucket, extension));
        create_tiered(&cluster, &topic, &[&[1]], &[]);
        fill_and_offload(&cluster, &topic, 0, 2);
        let name = names(&bucket, extension).into_iter().rfind(|name| !earlier.contains(name)).unwrap();
        harm(&bucket.path(&name));

        let mut client = cluster[1].connect();
        assert_eq!(client.fetch(&topic, 0, 0).error_code, ErrorCode::KAFKA_STORAGE_ERROR, "{name}");
        cluster[1].wait_for_log(&name);
        assert_eq!(values(&records_of(&client.fetch(&topic, 0, 10))), numbered(10..20));
    }
}

/// The leader has to read it again after its restart.
fn lose_manifest(cluster: &mut Cluster, bucket: &Bucket) {
    cluster.stop(1);
    names(bucket, ".root").iter().for_each(|name| remove(&bucket.path(name)));
    cluster.restart(1);
}

#[test]
fn a_lost_manifest_is_written_anew_if_every_replica_has_its_records() {
    let bucket = Bucket::directory();
    let mut cluster = two_brokers(&bucket).start();
    create_tiered(&cluster, TOPIC, &[&[1, 2]], &[("local.retention.bytes", "-2")]);
    let end = fill(&cluster, TOPIC, 0, 3);
    wait_until_uploaded(&cluster, TOPIC, 0, end - PER_SEGMENT);
    cluster.stop(2);
    lose_manifest(&mut cluster, &bucket);
    cluster[1].wait_for_log("tiering failed; will try again");
    assert_eq!(names(&bucket, ".root"), [""; 0], "nobody knows what the other replica has");

    cluster.restart(2);
    cluster.set_topic_config(TOPIC, "local.retention.bytes", "1");
    let end = fill_and_offload(&cluster, TOPIC, 0, 1);
    wait_for_bucket(&bucket, &numbered(0..end - PER_SEGMENT));
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..end));
}

#[test]
fn a_lost_manifest_does_not_keep_tiering_from_being_turned_off_with_deletion() {
    let bucket = Bucket::directory();
    let mut cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    let end = fill_and_offload(&cluster, TOPIC, 0, 3);
    lose_manifest(&mut cluster, &bucket);

    switch(&cluster, DELETING);
    wait_for_bucket(&bucket, &[]);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(end - PER_SEGMENT..end));
}

#[test]
fn damage_costs_only_the_records_near_it() {
    let bucket = Bucket::directory();
    let cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[("internal.segment.bytes", "700000")]);
    // Each has a chunk to itself.
    let value = "-".repeat(200_000);
    for _ in 0..4 {
        cluster.produce(TOPIC, 0, &[&value]);
    }
    wait_until_offloaded(&cluster, TOPIC, 0, 3);
    let name = names(&bucket, ".log").remove(0);
    let mut bytes = fs::read(bucket.path(&name)).unwrap();
    bytes[300_000] ^= 1;
    fs::write(bucket.path(&name), bytes).unwrap();

    let offsets = |from| {
        let records = records_of(&cluster[1].connect().fetch(TOPIC, 0, from));
        Vec::from_iter(records.iter().map(|record| record.offset))
    };
    assert_eq!(offsets(0), [0]);
    assert_unreadable(&cluster, 1, &name);
    cluster[1].wait_for_log("offsets 1 to 1 fail their checksum");
    assert_eq!(offsets(2), [2]);
}

#[test]
fn records_stay_on_disk_while_their_copy_in_the_bucket_is_harmed() {
    for (extension, harm) in [(".page", flip_a_bit as Harm), (".log", remove), (".log", cut_short)] {
        let bucket = Bucket::directory();
        let cluster = bucket.lone().set("remote.storage.collection.grace.ms", "600000").start();
        create_tiered(&cluster, TOPIC, &[&[1]], &[("local.retention.bytes", "-2")]);
        let end = fill(&cluster, TOPIC, 0, 2);
        wait_until_uploaded(&cluster, TOPIC, 0, PER_SEGMENT);
        let name = names(&bucket, extension).pop().unwrap();
        let copy = fs::read(bucket.path(&name)).unwrap();
        harm(&bucket.path(&name));

        cluster.set_topic_config(TOPIC, "local.retention.bytes", "1");
        cluster[1].wait_for_log(&name);
        wait_for_a_turn(&cluster);
        assert_eq!(cluster.stored_values(1, TOPIC, 0), numbered(0..end), "{name}");

        fs::write(bucket.path(&name), copy).unwrap();
        wait_until_offloaded(&cluster, TOPIC, 0, PER_SEGMENT);
        assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..end));
    }
}

#[test]
fn a_harmed_list_of_aborts_fails_only_the_readers_that_need_it() {
    let bucket = Bucket::directory();
    let cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[("internal.segment.bytes", "20000")]);
    let mut producer = Txn::init(&cluster, "writer", Protocol::V2);
    for _ in 0..65 {
        producer.send(&cluster, TOPIC, 0, &["aborted"]);
        producer.abort(&cluster);
    }
    producer.wait_for_state(&cluster, "CompleteAbort");
    let long = "-".repeat(15_000);
    wait_until_offloaded(&cluster, TOPIC, 0, cluster.produce(TOPIC, 0, &[&long]));
    let name = names(&bucket, ".aborts").remove(0);
    let copy = fs::read(bucket.path(&name)).unwrap();
    flip_a_bit(&bucket.path(&name));

    let code = |isolation_level| {
        let request = FetchRequest { isolation_level, ..fetch_request(TOPIC, 0, 0) };
        cluster[1].connect().call(12, &request).responses[0].partitions[0].error_code
    };
    assert_eq!([code(0), code(1)], [ErrorCode::NONE, ErrorCode::KAFKA_STORAGE_ERROR]);
    cluster[1].wait_for_log(&name);

    fs::write(bucket.path(&name), copy).unwrap();
    eventually("the list is read again", || code(1) == ErrorCode::NONE);
    assert_eq!(committed_values(&cluster, TOPIC, 0), [long]);
}
