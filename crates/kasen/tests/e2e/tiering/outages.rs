//! A store that is down, slow, throttling or denying holds up nothing but tiering.

use std::time::Duration;

use kasen_wire::ErrorCode;

use super::switching::wait_for_first_stored;
use super::*;

const LAG: &str = r#"kasen_tier_upload_lag_bytes{topic="events"}"#;
const REMOTE_BYTES: &str = r#"kasen_tier_remote_bytes{topic="events"}"#;

fn errors(node: &Node) -> usize {
    metrics::by_kind(node, "kasen_tier_errors_total").iter().sum()
}

/// Writes and reads go on while the store is in that condition, and afterwards all is uploaded.
fn ride_out(condition: Condition, has_noticed: impl Fn(&Bucket, &Node) -> bool) {
    let bucket = Bucket::s3();
    let cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    let local_start = fill_and_offload(&cluster, TOPIC, 0, 3) - PER_SEGMENT;
    let remote_bytes = cluster[1].metric(REMOTE_BYTES);
    assert_eq!(cluster[1].metric(LAG), 0);
    wait_for_first_stored(&cluster, 1, local_start);

    bucket.set(condition);
    let end = fill(&cluster, TOPIC, 0, 4);
    eventually("the node has tried the store", || has_noticed(&bucket, &cluster[1]));
    let fetched = records_of(&cluster.connect().fetch(TOPIC, 0, end - 1));
    assert_eq!(values(&fetched), numbered(end - PER_SEGMENT..end));
    assert_eq!(cluster.stored_values(1, TOPIC, 0), numbered(local_start..end));
    assert_eq!(list_offset(&cluster, TOPIC, 0, LATEST_TIERED), local_start - 1);
    let segment_bytes = remote_bytes / 2;
    assert_eq!((cluster[1].metric(LAG), cluster[1].metric(REMOTE_BYTES)), (4 * segment_bytes, remote_bytes));

    bucket.set(Condition::Up);
    wait_until_offloaded(&cluster, TOPIC, 0, end - PER_SEGMENT);
    assert_eq!((cluster[1].metric(LAG), cluster[1].metric(REMOTE_BYTES)), (0, 6 * segment_bytes));
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..end));
}

#[test]
fn a_store_that_is_down_is_ridden_out() {
    ride_out(Condition::Down, |_, node| errors(node) > 0);
}

#[test]
fn a_store_that_hangs_is_ridden_out() {
    ride_out(Condition::Hanging, |bucket, _| bucket.requests() > 0);
}

#[test]
fn a_store_that_throttles_is_ridden_out() {
    ride_out(Condition::Throttling, |bucket, _| bucket.requests() > 2);
}

#[test]
fn revoked_credentials_are_ridden_out_and_reported() {
    ride_out(Condition::Denying, |_, node| {
        node.metric("kasen_tier_failed_turns_total") > 0 && node.logs().contains("check the credentials")
    });
}

#[test]
fn a_slow_store_gets_everything() {
    let bucket = Bucket::s3();
    let cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    bucket.set(Condition::Slow(Duration::from_millis(50)));
    let end = fill_and_offload(&cluster, TOPIC, 0, 6);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..end));
    assert_eq!(errors(&cluster[1]), 0);
}

#[test]
fn segments_that_are_in_the_bucket_stay_on_disk_while_it_does_not_answer() {
    let bucket = Bucket::s3();
    let cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[("local.retention.bytes", "1000000")]);
    let end = fill(&cluster, TOPIC, 0, 4);
    wait_until_uploaded(&cluster, TOPIC, 0, end - PER_SEGMENT);

    bucket.set(Condition::Denying);
    cluster.set_topic_config(TOPIC, "local.retention.bytes", "1");
    let failed_turns = || cluster[1].metric("kasen_tier_failed_turns_total");
    let before = failed_turns();
    eventually("the node has had whole turns since", || failed_turns() > before + 2);
    assert_eq!(cluster.stored_values(1, TOPIC, 0), numbered(0..end));

    bucket.set(Condition::Up);
    wait_until_offloaded(&cluster, TOPIC, 0, end - PER_SEGMENT);
}

#[test]
fn a_read_from_a_failing_store_is_an_error_that_passes() {
    let bucket = Bucket::s3();
    let cluster = bucket.lone().start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    let end = fill_and_offload(&cluster, TOPIC, 0, 3);

    bucket.set(Condition::Denying);
    assert_eq!(cluster.connect().fetch(TOPIC, 0, 0).error_code, ErrorCode::KAFKA_STORAGE_ERROR);
    assert_eq!(list_offset(&cluster, TOPIC, 0, EARLIEST), 0);
    bucket.set(Condition::Up);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..end));
}

#[test]
fn leaders_change_and_nodes_restart_while_the_store_is_down() {
    let bucket = Bucket::s3();
    let mut cluster = bucket.three_brokers().start();
    create_tiered(&cluster, TOPIC, &[&[1, 2, 3]], &[("min.insync.replicas", "2")]);
    fill_and_offload(&cluster, TOPIC, 0, 3);

    bucket.set(Condition::Down);
    fill(&cluster, TOPIC, 0, 2);
    cluster.kill(1);
    cluster.wait_for_leader(TOPIC, 0, 2);
    let end = fill(&cluster, TOPIC, 0, 2);
    cluster.restart(1);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2, 3]);

    bucket.set(Condition::Up);
    for id in 1..=3 {
        eventually("each replica offloads", || {
            first_stored(&cluster, id, TOPIC, 0) == Some(end - PER_SEGMENT)
        });
    }
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..end));
}
