//! The node's limits on its use of the store, and its defaults for tiered topics.

use kasen_wire::ErrorCode;

use super::offsets::look_up;
use super::reads::{GETS, counts, fetch_from, offloaded};
use super::uploads::{segments_in, wait_for_a_turn};
use super::*;

const FAST: &str = "1000000000";

/// Takes many turns of tiering, and needs no store.
fn let_time_pass() {
    std::thread::sleep(std::time::Duration::from_millis(300));
}

#[test]
fn uploads_keep_to_their_rate() {
    const RATE: &str = "remote.log.manager.copy.max.bytes.per.second";
    let bucket = Bucket::directory();
    let cluster = bucket.lone().set(RATE, "1").start();
    create_tiered(&cluster, TOPIC, &[&[1]], &[]);
    let end = fill(&cluster, TOPIC, 0, 4);
    eventually("the first object has come", || !segments_in(&bucket).is_empty());
    let_time_pass();
    assert_eq!(segments_in(&bucket).len(), 1);

    cluster.set_broker_config(None, RATE, FAST);
    wait_until_offloaded(&cluster, TOPIC, 0, end - PER_SEGMENT);
}

#[test]
fn reads_keep_to_their_rate() {
    const RATE: &str = "remote.log.manager.fetch.max.bytes.per.second";
    let bucket = Bucket::directory();
    let cluster = offloaded(bucket.lone().set(RATE, "1").set("remote.fetch.max.wait.ms", "100"), 2);
    let served = || counts(cluster.call(12, &fetch_from(&[0, 0]))).iter().sum::<i64>();
    eventually("one partition is served", || served() > 0);
    let_time_pass();
    assert_eq!(served(), PER_SEGMENT);

    cluster.set_broker_config(None, RATE, FAST);
    eventually("both are", || served() == 2 * PER_SEGMENT);
}

#[test]
fn only_so_many_partitions_upload_at_once() {
    const PUTS: &str = "kasen_tier_requests_total{kind=\"put\"}";
    let bucket = Bucket::s3();
    let cluster = bucket.lone().set("remote.log.manager.copier.thread.pool.size", "2").start();
    create_tiered(
        &cluster,
        TOPIC,
        &[&[1][..]; 4],
        &[("remote.copy.lag.ms", "3600000"), ("local.retention.bytes", "-2")],
    );
    (0..4).for_each(|index| _ = fill(&cluster, TOPIC, index, 2));
    wait_for_a_turn(&cluster);
    let before = cluster[1].metric(PUTS);
    bucket.set(Condition::Hanging);
    cluster.set_topic_config(TOPIC, "remote.copy.lag.ms", "0");
    eventually("two have begun", || cluster[1].metric(PUTS) >= before + 2);
    let_time_pass();
    assert_eq!(cluster[1].metric(PUTS), before + 2);

    bucket.set(Condition::Up);
    (0..4).for_each(|index| wait_until_uploaded(&cluster, TOPIC, index, PER_SEGMENT));
}

#[test]
fn only_so_many_reads_are_under_way() {
    let bucket = Bucket::s3();
    // Collection would read pages too.
    let builder = bucket.lone().set("remote.storage.collection.grace.ms", "600000");
    let cluster = offloaded(builder.set("remote.log.reader.max.pending.tasks", "2"), 4);
    let (mut client, before) = (cluster[1].connect(), cluster[1].metric(GETS));
    bucket.set(Condition::Hanging);
    let pending = client.send(12, &fetch_from(&[0; 4]));
    eventually("two have begun", || cluster[1].metric(GETS) >= before + 2);
    let_time_pass();
    assert_eq!(cluster[1].metric(GETS), before + 2);

    bucket.set(Condition::Up);
    assert_eq!(counts(client.receive(pending)), [PER_SEGMENT; 4]);
}

#[test]
fn a_lookup_that_names_no_limit_has_the_nodes() {
    let bucket = Bucket::s3();
    let builder = bucket.lone().set("remote.storage.option.timeout_ms", "600000");
    let cluster = offloaded(builder.set("remote.list.offsets.request.timeout.ms", "50"), 1);
    bucket.set(Condition::Hanging);
    assert_eq!(look_up(&cluster[1], 0, 0).error_code, ErrorCode::REQUEST_TIMED_OUT);
}

#[test]
fn a_topic_takes_its_local_retention_and_its_lag_from_the_node() {
    let bucket = Bucket::directory();
    let cluster = bucket.lone().set("log.remote.copy.lag.ms", "3600000").start();
    let configs =
        [("remote.storage.enable", "true"), ("internal.segment.bytes", "1024"), ("retention.ms", "-1")];
    cluster.create_topic(TOPIC, &[&[1]], &configs);
    let end = fill(&cluster, TOPIC, 0, 5);
    let_time_pass();
    assert_eq!(segments_in(&bucket).len(), 0);

    cluster.set_broker_config(None, "log.remote.copy.lag.bytes", "2000");
    wait_until_uploaded(&cluster, TOPIC, 0, 2 * PER_SEGMENT);
    assert_eq!(list_offset(&cluster, TOPIC, 0, EARLIEST_LOCAL), 0);
    cluster.set_broker_config(None, "log.local.retention.bytes", "2000");
    wait_until_offloaded(&cluster, TOPIC, 0, 2 * PER_SEGMENT);

    cluster.set_broker_config(None, "log.remote.copy.lag.ms", "0");
    cluster.set_broker_config(None, "log.local.retention.ms", "1");
    wait_until_offloaded(&cluster, TOPIC, 0, end);
    assert_eq!(cluster.read_values(TOPIC, 0), numbered(0..end));
}
