//! When the bucket and the rest of the cluster no longer fit together.

use std::fs;

use super::retention::delete_before;
use super::uploads::wait_for_bucket;
use super::*;
use crate::quorum::recover::recover;

/// Broker 1 has the topic. Broker 2 has only its copy of the metadata, which ages once it is stopped.
fn start(bucket: &Bucket) -> Cluster {
    bucket.cluster().controllers(&[100]).brokers(&[1, 2]).start()
}

/// Broker 1 must not be running.
fn roll_metadata_back_to_broker_2(cluster: &mut Cluster) {
    cluster.wipe(100);
    recover(cluster, 100, &[&format!("--from={}", cluster[2].metadata_dir().display())]).unwrap();
    cluster.restart(100);
    cluster.restart_all(&[1, 2]);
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
fn records_return_when_tiering_that_recovered_metadata_has_forgotten_is_turned_on_again() {
    let bucket = Bucket::directory();
    let mut cluster = start(&bucket);
    create_tiered(&cluster, TOPIC, &[&[1]], &[("remote.storage.enable", "false")]);
    cluster.stop(2);
    cluster.set_topic_config(TOPIC, "remote.storage.enable", "true");
    let end = fill_and_offload(&cluster, TOPIC, 0, 4);

    cluster.stop(1);
    roll_metadata_back_to_broker_2(&mut cluster);
    assert_eq!(list_offset(&cluster, TOPIC, 0, EARLIEST), end - PER_SEGMENT);
    cluster.set_topic_config(TOPIC, "remote.storage.enable", "true");
    assert_goes_on_whole(&cluster, &bucket);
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
