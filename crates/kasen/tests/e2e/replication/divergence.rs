//! Truncation by leader epoch.

use kasen_wire::messages::OffsetForLeaderEpochRequest;
use kasen_wire::messages::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};

use super::*;

const TRUNCATED: &str = "truncated a log that had diverged";

fn end_of_epoch(node: &Node, leader_epoch: i32) -> (i32, i64) {
    let partitions = vec![OffsetForLeaderPartition { leader_epoch, ..Default::default() }];
    let topics = vec![OffsetForLeaderTopic { topic: TOPIC.into(), partitions }];
    let mut response = node.connect().call(4, &OffsetForLeaderEpochRequest { topics, ..Default::default() });
    let found = response.topics.remove(0).partitions.remove(0);
    assert_eq!(found.error_code, ErrorCode::NONE);
    (found.leader_epoch, found.end_offset)
}

#[test]
fn a_deposed_leader_drops_its_uncommitted_records_and_their_producer_state() {
    let mut cluster = with_topic(three_brokers().cuttable(), &[TWO_IN_SYNC]);
    cluster[1].connect().produce(TOPIC, 0, sequenced(0, "a"));
    cluster.cut(2, 1);
    cluster.cut(3, 1);
    append(&cluster[1], sequenced(1, "lost"));
    append(&cluster[1], sequenced(2, "lost too"));
    take_down(&mut cluster, 1);
    cluster.produce(TOPIC, 0, &["b"]);
    cluster.heal();

    cluster.restart(1);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2, 3]);
    assert_eq!(cluster.stored_values(1, TOPIC, 0), ["a", "b"]);
    cluster.wait_for_same_logs(TOPIC, 0);
    assert_mentions(&cluster[1].logs(), &[TRUNCATED]);

    take_down(&mut cluster, 2);
    cluster.wait_for_leader(TOPIC, 0, 1);
    let mut producer = cluster[1].connect();
    assert_eq!(producer.produce(TOPIC, 0, sequenced(0, "a")), 0);
    assert_eq!(producer.produce(TOPIC, 0, sequenced(1, "again")), 2);
    assert_eq!(cluster.read_values(TOPIC, 0), ["a", "b", "again"]);
}

#[test]
fn a_restarted_follower_keeps_what_lies_beyond_its_high_watermark() {
    let mut cluster = with_topic(three_brokers(), &[]);
    cluster.pause(3);
    append(&cluster[1], batch(&["a", "b"]));
    eventually("node 2 has copied", || cluster.stored_values(2, TOPIC, 0) == ["a", "b"]);
    take_down(&mut cluster, 2);
    // With its leader silent, whatever it cut now would stay cut.
    cluster.pause(1);
    cluster.spawn(2);
    cluster.wait_for_brokers(&[1, 2, 3]);
    assert_eq!(cluster.stored_values(2, TOPIC, 0), ["a", "b"]);
    cluster.resume(1);
    cluster.resume(3);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2, 3]);
    assert!(!cluster[2].logs().contains(TRUNCATED));
}

#[test]
fn logs_that_took_turns_without_each_other_agree_after_several_rounds() {
    let mut cluster = three_brokers().start();
    cluster.create_topic(TOPIC, &[&[1, 2]], &[("unclean.leader.election.enable", "true")]);
    cluster.produce(TOPIC, 0, &["shared"]);
    take_down(&mut cluster, 2);
    for (leader, next, value) in [(1, 2, "a"), (2, 1, "b"), (1, 2, "c")] {
        cluster.produce(TOPIC, 0, &[value]);
        take_down(&mut cluster, leader);
        cluster.restart(next);
        cluster.wait_for_leader(TOPIC, 0, next);
    }
    cluster.produce(TOPIC, 0, &["d"]);
    assert_eq!(cluster.stored_values(1, TOPIC, 0), ["shared", "a", "c"]);
    cluster.restart(1);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2]);
    assert_eq!(cluster.stored_values(1, TOPIC, 0), ["shared", "b", "d"]);
    assert_eq!(cluster[1].logs().matches(TRUNCATED).count(), 2);
}

#[test]
fn elections_without_writes_leave_epochs_that_followers_and_consumers_can_use() {
    let mut cluster = with_topic(three_brokers().cuttable(), &[]);
    cluster.produce(TOPIC, 0, &["a"]);
    let first = cluster.partition(TOPIC, 0).leader_epoch;
    cluster.cut(2, 1);
    cluster.cut(3, 1);
    append(&cluster[1], batch(&["lost"]));
    take_down(&mut cluster, 1);
    let second = cluster.wait_for_partition(TOPIC, 0, "node 2 leads", |state| state.leader == 2).leader_epoch;
    assert_eq!([first, second].map(|epoch| end_of_epoch(&cluster[2], epoch)), [(first, 1), (second, 1)]);
    take_down(&mut cluster, 2);
    cluster.heal();
    cluster.restart(3);
    let third = cluster.wait_for_partition(TOPIC, 0, "node 3 leads", |state| state.leader == 3).leader_epoch;
    let ends = [first, second, third, third + 1].map(|epoch| end_of_epoch(&cluster[3], epoch));
    assert_eq!(ends, [(first, 1), (first, 1), (third, 1), (-1, -1)]);

    cluster.restart_all(&[1, 2]);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2, 3]);
    assert_eq!(cluster.stored_values(1, TOPIC, 0), ["a"]);
    cluster.produce(TOPIC, 0, &["b"]);
    cluster.wait_for_same_logs(TOPIC, 0);
}

#[test]
fn an_epoch_without_writes_keeps_its_start_when_its_leader_is_killed() {
    let mut cluster = three_brokers().cuttable().start();
    cluster.create_topic(TOPIC, &[&[1, 2]], &[]);
    cluster.produce(TOPIC, 0, &["a"]);
    let first = cluster.partition(TOPIC, 0).leader_epoch;
    cluster.cut(2, 1);
    append(&cluster[1], batch(&["lost"]));
    take_down(&mut cluster, 1);
    let empty = cluster.wait_for_partition(TOPIC, 0, "node 2 leads", |state| state.leader == 2).leader_epoch;
    cluster.kill(2);
    cluster.heal();
    cluster.restart(2);
    cluster.produce(TOPIC, 0, &["b"]);
    // Both ended at offset 1, so a consumer that had seen either finds its place again.
    assert_eq!([first, empty].map(|epoch| end_of_epoch(&cluster[2], epoch)), [(first, 1); 2]);
    cluster.restart(1);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2]);
    assert_eq!(cluster.stored_values(1, TOPIC, 0), ["a", "b"]);
}
