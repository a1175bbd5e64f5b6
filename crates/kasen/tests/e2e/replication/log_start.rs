//! Followers of logs that lose records to deletion, retention and compaction.

use super::*;

const EARLIEST: i64 = -2;

#[test]
fn deleted_records_stay_deleted_after_failover() {
    let mut cluster = with_topic(three_brokers(), &[]);
    cluster.produce(TOPIC, 0, &["a", "b", "c"]);
    cluster.pause(2);
    assert_eq!(delete_before(&cluster[1], 2, 50), Err(ErrorCode::REQUEST_TIMED_OUT));
    cluster.resume(2);
    assert_eq!(delete_before(&cluster[1], 2, 60_000), Ok(2));
    cluster.kill(1);
    assert_eq!(list_offset(&cluster[cluster.leader(TOPIC, 0)], 7, EARLIEST), Ok(2));
    assert_eq!(cluster.read_values(TOPIC, 0), ["c"]);
}

#[test]
fn a_follower_copies_a_log_that_starts_in_the_middle_of_a_batch() {
    let mut cluster = with_topic(three_brokers(), &[]);
    cluster.produce(TOPIC, 0, &["old"]);
    take_down(&mut cluster, 2);
    cluster.produce(TOPIC, 0, &["gone"]);
    cluster.produce(TOPIC, 0, &["a", "b", "c"]);
    assert_eq!(delete_before(&cluster[1], 3, 60_000), Ok(3));
    cluster.restart(2);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2, 3]);
    assert_eq!(cluster.stored_values(2, TOPIC, 0), ["a", "b", "c"]);

    take_down(&mut cluster, 1);
    cluster.wait_for_leader(TOPIC, 0, 2);
    assert_eq!(cluster.produce(TOPIC, 0, &["d"]), 5);
    assert_eq!(cluster.read_values(TOPIC, 0), ["b", "c", "d"]);
}

#[test]
fn retention_never_passes_the_high_watermark() {
    let builder = three_brokers().set("log.retention.check.interval.ms", "20");
    let mut cluster = with_topic(builder, &[("retention.ms", "1000")]);
    cluster.create_topic("alone", &[&[1]], &[("retention.ms", "1000")]);
    let expired = || TestBatch::of([TestRecord::new("old").at(1000)]).build();
    cluster.pause(3);
    append(&cluster[1], expired());
    // Each of these is deleted by a later pass, and the passes go over both topics.
    for end in 1..=2 {
        cluster[1].connect().produce("alone", 0, expired());
        eventually("retention has run", || cluster[1].connect().list_offset("alone", 0, EARLIEST) == end);
    }
    assert_eq!(list_offset(&cluster[1], 7, EARLIEST), Ok(0));
    cluster.resume(3);
    eventually("the committed record expires", || list_offset(&cluster[1], 7, EARLIEST) == Ok(1));
    for id in [2, 3] {
        eventually("it leaves the followers", || cluster.stored_batches(id, TOPIC, 0).is_empty());
    }
}

#[test]
fn a_follower_copies_a_compacted_log_with_its_gaps() {
    let builder = three_brokers().set("log.cleaner.backoff.ms", "20");
    let configs = [("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
    let mut cluster = with_topic(builder, &configs);
    take_down(&mut cluster, 2);
    for (time, key) in (1..).zip(["k", "other", "k", "k", "last"]) {
        let record = TestRecord::keyed(key, time.to_string()).at(time * 1000);
        cluster[1].connect().produce(TOPIC, 0, TestBatch::of([record]).build());
    }
    eventually("the leader has compacted", || cluster.read_values(TOPIC, 0) == ["2", "4", "5"]);
    cluster.restart(2);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2, 3]);
    cluster.restart(2);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2, 3]);
    take_down(&mut cluster, 1);
    cluster.wait_for_leader(TOPIC, 0, 2);
    assert_eq!(Vec::from_iter(cluster.read_all(TOPIC, 0).iter().map(|record| record.offset)), [1, 3, 4]);
}
