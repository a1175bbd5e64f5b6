//! The start of a tiered partition, and the start of its local logs.

use kasen_wire::ErrorCode;
use kasen_wire::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use kasen_wire::messages::{DeleteRecordsRequest, DeleteRecordsResponse};

use super::uploads::{two_brokers, wait_for_a_turn, wait_for_bucket};
use super::*;
use crate::transactions::ask_leader;

const HOUR_MS: i64 = 3_600_000;

pub fn deletion(offset: i64) -> DeleteRecordsRequest {
    let partitions = vec![DeleteRecordsPartition { partition_index: 0, offset }];
    let topics = vec![DeleteRecordsTopic { name: TOPIC.into(), partitions }];
    DeleteRecordsRequest { topics, timeout_ms: 30_000 }
}

/// Returns the start.
#[track_caller]
pub fn delete_before(cluster: &Cluster, offset: i64) -> i64 {
    let request = deletion(offset);
    let code = |response: &DeleteRecordsResponse| response.topics[0].partitions[0].error_code;
    let response = ask_leader(cluster, TOPIC, 0, 2, &request, code);
    assert_eq!(code(&response), ErrorCode::NONE);
    response.topics[0].partitions[0].low_watermark
}

#[track_caller]
pub fn wait_for_start(cluster: &Cluster, expected: i64) {
    retry(&format!("the partition starts at {expected}"), || {
        match list_offset(cluster, TOPIC, 0, EARLIEST) {
            start if start == expected => Ok(()),
            start => Err(format!("it starts at {start}")),
        }
    });
}

/// A segment for each age, in hours.
fn fill_aged(cluster: &Cluster, ages: &[i64]) {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    for age in ages {
        let end = list_offset(cluster, TOPIC, 0, LATEST);
        let records = numbered(end..end + PER_SEGMENT).into_iter().map(TestRecord::new);
        send(cluster, TOPIC, 0, TestBatch::of(records.map(|record| record.at(now - age * HOUR_MS))));
    }
}

#[test]
fn retention_by_size_counts_each_record_once_wherever_it_is() {
    let bucket = Bucket::directory();
    let cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[("local.retention.bytes", "2000")]);
    let end = fill(&cluster, TOPIC, 0, 10);
    wait_until_uploaded(&cluster, TOPIC, 0, 90);
    wait_until_offloaded(&cluster, TOPIC, 0, 70);
    let segment = cluster.stored_batches(1, TOPIC, 0)[0].len();

    cluster.set_topic_config(TOPIC, "retention.bytes", &(6 * segment).to_string());
    wait_for_start(&cluster, 40);
    wait_for_bucket(&bucket, &numbered(40..90));
    assert_eq!(list_offset(&cluster, TOPIC, 0, EARLIEST_LOCAL), 70);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(40..end));
    assert_eq!(cluster.connect().fetch(TOPIC, 0, 39).error_code, ErrorCode::OFFSET_OUT_OF_RANGE);
}

#[test]
fn retention_by_time_empties_the_disk_first_and_the_bucket_later() {
    let bucket = Bucket::directory();
    let cluster = bucket.lone().start();
    let hours = |count: i64| (count * HOUR_MS).to_string();
    create_tiered(
        &cluster,
        TOPIC,
        &[&[1]],
        &[("local.retention.bytes", "-2"), ("local.retention.ms", &hours(5))],
    );
    fill_aged(&cluster, &[30, 20, 10, 4, 3]);
    wait_until_uploaded(&cluster, TOPIC, 0, 40);
    wait_until_offloaded(&cluster, TOPIC, 0, 30);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..50));

    cluster.set_topic_config(TOPIC, "retention.ms", &hours(15));
    wait_for_start(&cluster, 20);
    wait_for_bucket(&bucket, &numbered(20..40));
    assert_eq!(list_offset(&cluster, TOPIC, 0, EARLIEST_LOCAL), 30);
    assert_eq!(list_offset(&cluster, TOPIC, 0, 0), 20, "a time before the start finds the first record");

    // The active segment is no exception.
    cluster.set_topic_config(TOPIC, "local.retention.ms", &hours(1));
    wait_until_offloaded(&cluster, TOPIC, 0, 50);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(20..50));
    cluster.set_topic_config(TOPIC, "retention.ms", &hours(2));
    wait_for_start(&cluster, 50);
    wait_for_bucket(&bucket, &[]);
    let end = fill_and_offload_by_size(&cluster);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(50..end));
}

/// Debezium's schema history asks for it, and adding it to a time overflows.
#[test]
fn the_longest_retention_keeps_records_in_the_bucket_and_on_the_disk() {
    let bucket = Bucket::directory();
    let cluster = bucket.lone().start();
    let longest = &*i64::MAX.to_string();
    let configs =
        [("retention.ms", longest), ("local.retention.ms", longest), ("local.retention.bytes", "-2")];
    create_tiered(&cluster, TOPIC, &[&[1]], &configs);
    fill_aged(&cluster, &[100_000, 1, 0]);
    wait_until_uploaded(&cluster, TOPIC, 0, 20);
    wait_for_a_turn(&cluster);
    assert_eq!(list_offset(&cluster, TOPIC, 0, EARLIEST_LOCAL), 0);

    cluster.set_topic_config(TOPIC, "local.retention.bytes", "1");
    wait_until_offloaded(&cluster, TOPIC, 0, 20);
    wait_for_a_turn(&cluster);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..30));
}

fn fill_and_offload_by_size(cluster: &Cluster) -> i64 {
    cluster.set_topic_config(TOPIC, "retention.ms", "-1");
    cluster.set_topic_config(TOPIC, "local.retention.bytes", "1");
    fill_and_offload(cluster, TOPIC, 0, 3)
}

#[test]
fn deleted_records_stay_deleted_through_failover_and_restart() {
    let bucket = Bucket::directory();
    let mut cluster = two_brokers(&bucket).start();
    create_tiered(&cluster, TOPIC, &[&[1, 2]], &[]);
    let end = fill_and_offload(&cluster, TOPIC, 0, 5);
    assert_eq!(delete_before(&cluster, 25), 25);
    assert_eq!(delete_before(&cluster, 5), 25);

    cluster.stop(1);
    cluster.wait_for_leader(TOPIC, 0, 2);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(25..end));
    wait_for_bucket(&bucket, &numbered(20..40));

    cluster.kill(2);
    cluster.restart_all(&[1, 2]);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(25..end));
    assert!(list_offset(&cluster, TOPIC, 0, EARLIEST_LOCAL) > 25);
}

#[test]
fn uploads_go_on_from_a_start_beyond_the_buckets_end() {
    let bucket = Bucket::directory();
    let cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    fill_and_offload(&cluster, TOPIC, 0, 3);
    assert_eq!(delete_before(&cluster, 25), 25);
    wait_for_bucket(&bucket, &[]);

    let end = fill_and_offload(&cluster, TOPIC, 0, 2);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(25..end));
    wait_for_bucket(&bucket, &numbered(20..40));
}

#[test]
fn the_start_moves_before_any_object_goes() {
    let bucket = Bucket::s3();
    let cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    let end = fill_and_offload(&cluster, TOPIC, 0, 4);
    bucket.set(Condition::ReadOnly);
    assert_eq!(delete_before(&cluster, 20), 20);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(20..end));
    wait_for_bucket(&bucket, &numbered(0..30));

    bucket.set(Condition::Up);
    wait_for_bucket(&bucket, &numbered(20..30));
}

#[test]
fn a_topic_that_only_compacts_keeps_old_records_in_the_bucket() {
    let bucket = Bucket::directory();
    let cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[("cleanup.policy", "compact"), ("retention.bytes", "1")]);
    let values = Vec::from_iter((0..4).map(|offset| format!("{offset:-<700}")));
    for value in &values {
        send(&cluster, TOPIC, 0, TestBatch::of([TestRecord::keyed(&value[..1], value)]));
    }
    wait_until_offloaded(&cluster, TOPIC, 0, 3);
    wait_for_a_turn(&cluster);
    assert_eq!(cluster.read_values(TOPIC, 0), values);
}

#[test]
fn an_upload_that_began_before_a_deletion_does_not_undo_it() {
    let bucket = Bucket::s3();
    let cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    bucket.set(Condition::Hanging);
    fill(&cluster, TOPIC, 0, 2);
    eventually("an upload has begun", || bucket.requests() > 0);
    assert_eq!(delete_before(&cluster, 5), 5);

    bucket.set(Condition::Up);
    wait_until_offloaded(&cluster, TOPIC, 0, 10);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(5..20));
}

#[test]
fn a_deletion_waits_for_no_turn_of_tiering() {
    let bucket = Bucket::directory();
    let mut cluster = two_brokers(&bucket).set("remote.log.manager.task.interval.ms", "3600000").start();
    create_tiered(&cluster, TOPIC, &[&[1, 2]], &[]);
    let end = fill(&cluster, TOPIC, 0, 3);
    assert_eq!(delete_before(&cluster, 15), 15);
    cluster.kill(1);
    cluster.wait_for_leader(TOPIC, 0, 2);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(15..end));
}

#[test]
fn uploads_go_on_once_the_records_of_a_lost_manifest_are_given_up() {
    let bucket = Bucket::directory();
    let mut cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    let uploaded = fill_and_offload(&cluster, TOPIC, 0, 3) - PER_SEGMENT;
    cluster.stop(1);
    let root = bucket.objects().into_keys().rfind(|name| name.ends_with(".root")).unwrap();
    std::fs::remove_file(bucket.path(&root)).unwrap();

    cluster.restart(1);
    let end = fill(&cluster, TOPIC, 0, 2);
    cluster[1].wait_for_log(&root);
    assert_eq!(cluster.stored_values(1, TOPIC, 0), numbered(uploaded..end));
    wait_for_bucket(&bucket, &numbered(0..uploaded));

    delete_before(&cluster, uploaded);
    wait_until_offloaded(&cluster, TOPIC, 0, end - PER_SEGMENT);
    wait_for_bucket(&bucket, &numbered(uploaded..end - PER_SEGMENT));
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(uploaded..end));
}
