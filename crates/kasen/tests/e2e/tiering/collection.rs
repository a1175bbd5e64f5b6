//! Objects that nothing needs any more.

use std::fs;

use kasen_wire::ErrorCode;
use kasen_wire::messages::DeleteTopicsRequest;

use super::retention::delete_before;
use super::uploads::{segments_in, wait_for_a_turn, wait_for_bucket};
use super::*;

/// The extensions of the objects whose names contain `part`, sorted.
fn kinds(bucket: &Bucket, part: &str) -> Vec<String> {
    let names = bucket.objects().into_keys().filter(|name| name.contains(part));
    let mut kinds = Vec::from_iter(names.filter_map(|name| Some(name.rsplit_once('.')?.1.to_owned())));
    kinds.sort();
    kinds
}

#[track_caller]
pub fn wait_for_kinds(bucket: &Bucket, part: &str, expected: &[&str]) {
    retry("the garbage is collected", || match kinds(bucket, part) {
        kinds if kinds == expected => Ok(()),
        kinds => Err(format!("there are {kinds:?}")),
    });
}

pub fn delete_topic(cluster: &Cluster, name: &str) {
    let request =
        DeleteTopicsRequest { topic_names: vec![name.into()], timeout_ms: 30_000, ..Default::default() };
    assert_eq!(cluster.call(5, &request).responses[0].error_code, ErrorCode::NONE);
}

#[test]
fn a_new_leader_collects_what_the_last_one_abandoned_and_nothing_else() {
    let bucket = Bucket::directory();
    let mut cluster = bucket.lone().start();
    let id = create_tiered(&cluster, TOPIC, &[&[1]], &[]).to_string();
    for _ in 0..2 {
        fill_and_offload(&cluster, TOPIC, 0, 2);
    }
    wait_for_kinds(&bucket, &id, &["log", "log", "log", "page", "root", "snapshot"]);
    cluster.kill(1);

    // As if uploads had been cut short: a repeated one, and one of records that the partition does not have.
    let first = segments_in(&bucket).remove(0);
    let (home, _) = first.rsplit_once('/').unwrap();
    let abandoned =
        [1u64, 9_000_000_000_000].map(|time| format!("{home}/0000000000-{time:013}-{time:016x}.log"));
    let others = [
        format!("{home}/0000009999-0000000000001-0000000000000001.log"),
        format!("{home}/notes.txt"),
        format!("AAAAAAAAAAAAAAAAAAAAAQ/{}", first.split_once('/').unwrap().1),
    ];
    for path in abandoned.iter().chain(&others).map(|name| bucket.path(name)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::copy(bucket.path(&first), path).unwrap();
    }
    fs::write(bucket.path(&abandoned[1]), batch(&["never committed"])).unwrap();

    cluster.restart(1);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..40));
    eventually("the abandoned objects are gone", || abandoned.iter().all(|name| !bucket.path(name).exists()));
    assert!(others.iter().all(|name| bucket.path(name).exists()));
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..40));
}

#[test]
fn objects_outlast_their_records_by_the_grace_period() {
    let bucket = Bucket::directory();
    let mut cluster = bucket.lone().set("remote.storage.collection.grace.ms", "3600000").start();
    let id = create_tiered(&cluster, TOPIC, &[&[1]], &[]).to_string();
    fill_and_offload(&cluster, TOPIC, 0, 4);
    delete_before(&cluster, 20);
    wait_for_a_turn(&cluster);
    assert_eq!(kinds(&bucket, &id).iter().filter(|kind| *kind == "log").count(), 3);

    // The next run knows of them only by listing.
    cluster.stop(1);
    cluster[1].set("remote.storage.collection.grace.ms", "100");
    cluster.restart(1);
    wait_for_kinds(&bucket, &id, &["log", "page", "root", "snapshot"]);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(20..40));
}

#[test]
fn a_deleted_topics_objects_go_despite_an_outage_and_a_restart_and_its_successors_stay() {
    let bucket = Bucket::s3();
    let mut cluster = bucket.lone().start();
    let old = create_tiered(&cluster, TOPIC, &[&[1], &[1]], &[]).to_string();
    for index in 0..2 {
        fill_and_offload(&cluster, TOPIC, index, 4);
    }
    bucket.set(Condition::Down);
    delete_topic(&cluster, TOPIC);
    cluster.kill(1);
    bucket.set(Condition::Up);
    cluster.restart(1);

    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    let end = fill_and_offload(&cluster, TOPIC, 0, 2);
    wait_for_kinds(&bucket, &old, &[]);
    wait_for_bucket(&bucket, &numbered(0..PER_SEGMENT));
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..end));
}

#[test]
fn clusters_that_share_a_bucket_leave_each_other_alone() {
    let bucket = Bucket::directory();
    let [kept, emptied] = [(); 2].map(|()| bucket.lone().start());
    let ids = [&kept, &emptied].map(|cluster| {
        let id = create_tiered(cluster, TOPIC, &[&[1]], &[]);
        fill_and_offload(cluster, TOPIC, 0, 3);
        id.to_string()
    });
    delete_topic(&emptied, TOPIC);
    wait_for_kinds(&bucket, &ids[1], &[]);
    wait_for_kinds(&bucket, &ids[0], &["log", "log", "page", "root", "snapshot"]);
    assert_eq!(kept.read_values(TOPIC, 0), numbered(0..30));
}
