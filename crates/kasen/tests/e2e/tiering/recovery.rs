//! When the bucket and the rest of the cluster no longer fit together.

use std::fs;

use kasen_wire::ErrorCode;

use super::collection::{delete_topic, wait_for_kinds};
use super::damage::{flip_a_bit, names};
use super::retention::{delete_before, deletion};
use super::switching::{ON, RESTORING, switch};
use super::uploads::{wait_for_a_turn, wait_for_bucket};
use super::*;
use crate::quorum::copy_directory;
use crate::quorum::recover::recover;

/// Broker 1 has the topic. Broker 2 has only its copy of the metadata, which ages once it is stopped.
fn start(bucket: &Bucket) -> Cluster {
    bucket.cluster().controllers(&[100]).brokers(&[1, 2]).start()
}

/// Broker 1 must not be running.
fn restart_from_metadata_of_broker_2(cluster: &mut Cluster) {
    cluster.wipe(100);
    recover(cluster, 100, &[&format!("--from={}", cluster[2].metadata_dir().display())]).unwrap();
    cluster.restart(100);
    cluster.restart_all(&[1, 2]);
}

fn roll_metadata_back_to_broker_2(cluster: &mut Cluster) {
    restart_from_metadata_of_broker_2(cluster);
    cluster.wait_for_leader(TOPIC, 0, 1);
}

#[track_caller]
fn assert_goes_on_whole(cluster: &Cluster, bucket: &Bucket) {
    let end = fill_and_offload(cluster, TOPIC, 0, 2);
    wait_for_bucket(bucket, &numbered(0..end - PER_SEGMENT));
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..end));
}

#[test]
fn a_leader_finds_the_uploads_that_recovered_metadata_has_forgotten() {
    let bucket = Bucket::directory();
    let mut cluster = start(&bucket);
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    fill_and_offload(&cluster, TOPIC, 0, 3);
    cluster.stop(2);
    fill_and_offload(&cluster, TOPIC, 0, 4);

    cluster.stop(1);
    roll_metadata_back_to_broker_2(&mut cluster);
    cluster[1].wait_for_log("the bucket is ahead of the metadata");
    assert_goes_on_whole(&cluster, &bucket);
}

#[test]
fn a_leader_that_has_lost_its_log_too_neither_reuses_nor_collects_the_forgotten_uploads() {
    // The manifest that the metadata knows is still there, has been collected, or never was.
    for (known_segments, grace) in [(3, "600000"), (3, "0"), (0, "0")] {
        let bucket = Bucket::directory();
        let builder = bucket.cluster().set("remote.storage.collection.grace.ms", grace);
        let mut cluster = builder.controllers(&[100]).brokers(&[1, 2]).start();
        create_tiered(&cluster, TOPIC, &[&[1]], &[("unclean.leader.election.enable", "true")]);
        fill_and_offload(&cluster, TOPIC, 0, known_segments);
        cluster.stop(2);
        let uploaded = fill_and_offload(&cluster, TOPIC, 0, 4) - PER_SEGMENT;

        cluster.stop(1);
        cluster.wipe(1);
        roll_metadata_back_to_broker_2(&mut cluster);
        assert_eq!(fill(&cluster, TOPIC, 0, 1), uploaded + PER_SEGMENT);
        assert_goes_on_whole(&cluster, &bucket);
    }
}

#[test]
fn a_damaged_manifest_withholds_the_leader_only_if_it_may_be_ahead() {
    for later_segments in [0, 2] {
        let bucket = Bucket::directory();
        let builder = bucket.cluster().set("remote.storage.collection.grace.ms", "600000");
        let mut cluster = builder.controllers(&[100]).brokers(&[1, 2]).start();
        create_tiered(&cluster, TOPIC, &[&[1]], &[]);
        fill_and_offload(&cluster, TOPIC, 0, 3);
        // Broker 2 has then seen the last upload.
        cluster.create_topic("later", &[&[2]], &[]);
        cluster.stop(2);
        let end = fill_and_offload(&cluster, TOPIC, 0, later_segments);
        cluster.stop(1);
        let root = names(&bucket, ".root").pop().unwrap();
        let copy = fs::read(bucket.path(&root)).unwrap();
        flip_a_bit(&bucket.path(&root));

        restart_from_metadata_of_broker_2(&mut cluster);
        if later_segments == 0 {
            assert_eq!(fill(&cluster, TOPIC, 0, 1), end + PER_SEGMENT);
        } else {
            cluster[1].wait_for_log("the partition has no leader until a sound copy is put back");
            let code = cluster[1].connect().fetch(TOPIC, 0, end).error_code;
            assert_eq!(code, ErrorCode::NOT_LEADER_OR_FOLLOWER);
        }
        fs::write(bucket.path(&root), copy).unwrap();
        assert_goes_on_whole(&cluster, &bucket);
    }
}

/// Tiers four segments behind the back of broker 2, whose metadata then takes over.
fn forget_tiering(cluster: &mut Cluster, before_recovery: impl FnOnce(&Cluster)) -> i64 {
    cluster.stop(2);
    switch(cluster, ON);
    let end = fill_and_offload(cluster, TOPIC, 0, 4);
    cluster.stop(1);
    before_recovery(cluster);
    roll_metadata_back_to_broker_2(cluster);
    end
}

#[test]
fn records_return_when_tiering_that_recovered_metadata_has_forgotten_is_turned_on_again() {
    for was_tiered_before in [false, true] {
        let bucket = Bucket::directory();
        let mut cluster = start(&bucket);
        let enabled = was_tiered_before.to_string();
        let id = create_tiered(&cluster, TOPIC, &[&[1]], &[("remote.storage.enable", &enabled)]);
        if was_tiered_before {
            fill_and_offload(&cluster, TOPIC, 0, 2);
            switch(&cluster, RESTORING);
            wait_for_kinds(&bucket, &id.to_string(), &[]);
            wait_for_a_turn(&cluster);
            delete_topic(&cluster, "clock");
            wait_for_bucket(&bucket, &[]);
        }
        let end = forget_tiering(&mut cluster, |_| {});
        assert_eq!(list_offset(&cluster, TOPIC, 0, EARLIEST), end - PER_SEGMENT);
        switch(&cluster, ON);
        assert_goes_on_whole(&cluster, &bucket);
    }
}

#[test]
fn deleting_a_few_records_waits_until_forgotten_uploads_have_been_looked_for() {
    let bucket = Bucket::s3();
    let mut cluster = start(&bucket);
    create_tiered(&cluster, TOPIC, &[&[1]], &[("remote.storage.enable", "false")]);
    let end = forget_tiering(&mut cluster, |_| {});
    bucket.set(Condition::Down);
    switch(&cluster, ON);
    cluster[1].wait_for_log("tiering failed; will try again");
    let response = cluster[1].connect().call(2, &deletion(PER_SEGMENT));
    assert_eq!(response.topics[0].partitions[0].error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER);

    bucket.set(Condition::Up);
    assert_eq!(delete_before(&cluster, PER_SEGMENT), PER_SEGMENT);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(PER_SEGMENT..end));
}

#[test]
fn forgotten_uploads_extend_a_log_from_a_backup_unless_it_has_been_written_to_since() {
    for is_written_to in [false, true] {
        let (bucket, backup) = (Bucket::directory(), tempfile::tempdir().unwrap());
        let mut cluster = start(&bucket);
        create_tiered(&cluster, TOPIC, &[&[1]], &[("remote.storage.enable", "false")]);
        let backed_up = fill(&cluster, TOPIC, 0, 1);
        let folder = cluster[1].log_dirs()[0].join(format!("{TOPIC}-0"));
        cluster.stop(1);
        copy_directory(&folder, backup.path());
        cluster.restart(1);
        let end = forget_tiering(&mut cluster, |_| {
            fs::remove_dir_all(&folder).unwrap();
            copy_directory(backup.path(), &folder);
        });
        assert_eq!(list_offset(&cluster, TOPIC, 0, LATEST), backed_up);

        if is_written_to {
            cluster.produce(TOPIC, 0, &["since"]);
            switch(&cluster, ON);
            cluster[1].wait_for_log("giving up a forgotten manifest");
            wait_for_a_turn(&cluster);
            assert_eq!(
                cluster.read_values(TOPIC, 0),
                [numbered(0..backed_up), vec!["since".into()]].concat()
            );
        } else {
            switch(&cluster, ON);
            wait_until_uploaded(&cluster, TOPIC, 0, end - PER_SEGMENT);
            assert_goes_on_whole(&cluster, &bucket);
        }
    }
}

#[test]
fn segments_lost_before_their_upload_stop_uploads_until_they_are_given_up() {
    let bucket = Bucket::directory();
    let mut cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    let uploaded = fill_and_offload(&cluster, TOPIC, 0, 3) - PER_SEGMENT;
    cluster.set_topic_config(TOPIC, "local.retention.bytes", "1000000");
    cluster.set_topic_config(TOPIC, "remote.copy.lag.bytes", "-1");
    cluster.set_topic_config(TOPIC, "remote.copy.lag.ms", "-1");
    let end = fill(&cluster, TOPIC, 0, 3);
    assert_eq!(list_offset(&cluster, TOPIC, 0, LATEST_TIERED), uploaded - 1);
    cluster.stop(1);
    fs::remove_file(cluster[1].log_dirs()[0].join(format!("{TOPIC}-0/{uploaded:020}.log"))).unwrap();

    cluster.restart(1);
    let kept = uploaded + PER_SEGMENT;
    cluster[1].wait_for_log(&format!("offsets {uploaded} to {kept} are neither in the bucket nor"));
    wait_for_bucket(&bucket, &numbered(0..uploaded));

    delete_before(&cluster, kept);
    cluster.set_topic_config(TOPIC, "remote.copy.lag.bytes", "0");
    wait_for_bucket(&bucket, &numbered(kept..end - PER_SEGMENT));
}
