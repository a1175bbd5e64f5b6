//! Moving partitions between brokers.

use kasen_wire::ErrorCode;
use kasen_wire::messages::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use kasen_wire::messages::{AlterPartitionReassignmentsRequest, ListPartitionReassignmentsRequest};

use super::*;

/// A partition's number, replicas, and those being added and removed.
type Move = (i32, Vec<i32>, Vec<i32>, Vec<i32>);

fn request(partition_index: i32, target: Option<&[i32]>) -> AlterPartitionReassignmentsRequest {
    let partitions = vec![ReassignablePartition { partition_index, replicas: target.map(Vec::from) }];
    let topics = vec![ReassignableTopic { name: TOPIC.into(), partitions }];
    AlterPartitionReassignmentsRequest { topics, ..Default::default() }
}

fn outcome(cluster: &Cluster, request: &AlterPartitionReassignmentsRequest) -> ErrorCode {
    cluster.call(1, request).responses[0].partitions[0].error_code
}

#[track_caller]
pub fn start_move(cluster: &Cluster, index: i32, target: &[i32]) {
    assert_eq!(outcome(cluster, &request(index, Some(target))), ErrorCode::NONE);
}

#[track_caller]
fn wait_until_on(cluster: &Cluster, index: i32, target: &[i32]) {
    let has_moved = |it: &PartitionState| it.replicas == target && it.isr.len() == target.len();
    cluster.wait_for_partition(TOPIC, index, "it has moved", has_moved);
}

fn moves(cluster: &Cluster) -> Vec<Move> {
    let topics = cluster.call(0, &ListPartitionReassignmentsRequest::default()).topics;
    let partitions = topics.into_iter().flat_map(|topic| topic.partitions);
    partitions.map(|it| (it.partition_index, it.replicas, it.adding_replicas, it.removing_replicas)).collect()
}

#[track_caller]
pub fn wait_until_log_is_gone(cluster: &Cluster, id: i32) {
    let has_log = || {
        let mut folders = std::fs::read_dir(&cluster[id].log_dirs()[0]).unwrap().flatten();
        folders.any(|folder| folder.file_name().to_string_lossy().starts_with(TOPIC))
    };
    eventually(&format!("broker {id} has removed its log"), || !has_log());
}

#[test]
fn a_partition_moves_with_its_records_and_changes_its_factor() {
    let cluster = Cluster::start(3);
    cluster.create_topic(TOPIC, &[&[1]], &[]);
    let mut written = Vec::new();
    for target in [&[2][..], &[2, 3, 1], &[3, 1], &[2]] {
        written.push(format!("before {target:?}"));
        cluster.produce(TOPIC, 0, &[written.last().unwrap()]);
        start_move(&cluster, 0, target);
        wait_until_on(&cluster, 0, target);
        assert_eq!(cluster.read_values(TOPIC, 0), written);
        for id in 1..=3 {
            if target.contains(&id) {
                assert_eq!(cluster.stored_values(id, TOPIC, 0), written);
            } else {
                wait_until_log_is_gone(&cluster, id);
            }
        }
    }
    let fixed = AlterPartitionReassignmentsRequest {
        allow_replication_factor_change: false,
        ..request(0, Some(&[1, 2]))
    };
    assert_eq!(outcome(&cluster, &fixed), ErrorCode::INVALID_REPLICATION_FACTOR);
    assert_eq!(outcome(&cluster, &request(0, Some(&[9]))), ErrorCode::INVALID_REPLICA_ASSIGNMENT);
    assert_eq!(outcome(&cluster, &request(0, None)), ErrorCode::NO_REASSIGNMENT_IN_PROGRESS);
}

#[test]
fn a_move_is_visible_survives_a_controller_restart_and_can_be_cancelled_or_replaced() {
    let mut cluster = with_brokers(&[1, 2, 3]).start();
    cluster.create_topic(TOPIC, &[&[1]], &[]);
    cluster.produce(TOPIC, 0, &["record"]);
    cluster.stop(3);
    start_move(&cluster, 0, &[2, 3]);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2]);
    cluster.restart(CONTROLLER);
    assert_eq!(moves(&cluster), [(0, vec![2, 3, 1], vec![2, 3], vec![1])]);

    assert_eq!(outcome(&cluster, &request(0, None)), ErrorCode::NONE);
    assert_eq!((moves(&cluster), cluster.partition(TOPIC, 0).replicas), (vec![], vec![1]));
    wait_until_log_is_gone(&cluster, 2);

    start_move(&cluster, 0, &[3]);
    start_move(&cluster, 0, &[2]);
    wait_until_on(&cluster, 0, &[2]);
    assert_eq!(cluster.read_values(TOPIC, 0), ["record"]);
}

#[test]
fn a_move_is_not_cancelled_once_only_a_new_replica_has_the_records() {
    let mut cluster = with_brokers(&[1, 2, 3]).start();
    cluster.create_topic(TOPIC, &[&[1]], &[]);
    cluster.stop(3);
    start_move(&cluster, 0, &[2, 3]);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2]);
    cluster.stop(1);
    cluster.produce(TOPIC, 0, &["only on 2"]);
    assert_eq!(outcome(&cluster, &request(0, None)), ErrorCode::INVALID_REPLICA_ASSIGNMENT);

    cluster.restart(3);
    wait_until_on(&cluster, 0, &[2, 3]);
    assert_eq!(cluster.stored_values(3, TOPIC, 0), ["only on 2"]);
    // It was down when its replica was taken away.
    cluster.restart(1);
    wait_until_log_is_gone(&cluster, 1);
}

#[test]
fn either_side_can_throttle_a_move_without_slowing_others() {
    const BATCHES: usize = 20;
    for (side, throttled) in [("leader", "0:1"), ("follower", "0:2")] {
        let cluster = with_brokers(&[1, 2]).set("replica.fetch.max.bytes", "20000").start();
        let replicas = format!("{side}.replication.throttled.replicas");
        cluster.create_topic(TOPIC, &[&[1], &[1]], &[(&replicas, throttled)]);
        let rate = format!("{side}.replication.throttled.rate");
        [1, 2].into_iter().for_each(|id| cluster.set_broker_config(Some(id), &rate, "1"));
        for index in [0, 1].repeat(BATCHES) {
            cluster.produce(TOPIC, index, &[&"x".repeat(10_000)]);
        }

        start_move(&cluster, 0, &[2]);
        start_move(&cluster, 1, &[2]);
        wait_until_on(&cluster, 1, &[2]);
        assert_eq!(moves(&cluster), [(0, vec![2, 1], vec![2], vec![1])], "{side}");
        assert!(cluster.stored_batches(2, TOPIC, 0).len() < BATCHES / 4, "{side}");

        [1, 2].into_iter().for_each(|id| cluster.set_broker_config(Some(id), &rate, "100000000"));
        wait_until_on(&cluster, 0, &[2]);
        assert_eq!(cluster.read_all(TOPIC, 0).len(), BATCHES);
    }
}

#[test]
fn the_replicas_of_an_unregistered_broker_can_be_rebuilt_elsewhere() {
    let mut cluster = with_brokers(&[1, 2, 3]).start();
    cluster.create_topic(TOPIC, &[&[1, 2]], TWO_IN_SYNC);
    cluster.produce(TOPIC, 0, &["before"]);
    kill_broker(&mut cluster, 1);
    assert_eq!(unregister(&cluster, 1), ErrorCode::NONE);
    assert_eq!(unregister(&cluster, 1), ErrorCode::BROKER_ID_NOT_REGISTERED);
    start_move(&cluster, 0, &[3, 2]);
    wait_until_on(&cluster, 0, &[3, 2]);
    cluster.produce(TOPIC, 0, &["after"]);
    assert_eq!(cluster.stored_values(3, TOPIC, 0), ["before", "after"]);
}
