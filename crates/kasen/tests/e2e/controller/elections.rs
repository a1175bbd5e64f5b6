//! Preferred and unclean elections, and what is shown of a partition without a leader.

use kasen_wire::ErrorCode;
use kasen_wire::messages::ElectLeadersRequest;
use kasen_wire::messages::elect_leaders_request::TopicPartitions;

use super::*;

const PREFERRED: i8 = 0;
const UNCLEAN: i8 = 1;
const UNCLEAN_KEY: &str = "unclean.leader.election.enable";

/// Each partition's outcome. No partitions means all of the cluster's.
fn elect(cluster: &Cluster, election_type: i8, partitions: &[i32]) -> Vec<(i32, ErrorCode)> {
    let named = vec![TopicPartitions { topic: TOPIC.into(), partitions: partitions.into() }];
    let topic_partitions = (!partitions.is_empty()).then_some(named);
    let response =
        cluster.call(2, &ElectLeadersRequest { election_type, topic_partitions, ..Default::default() });
    let results = response.replica_election_results.iter().flat_map(|topic| &topic.partition_result);
    results.map(|result| (result.partition_id, result.error_code)).collect()
}

/// Only broker 2 runs, and it has missed the second record.
fn with_only_a_stale_replica() -> Cluster {
    let mut cluster = with_brokers(&[1, 2]).start();
    cluster.create_topic(TOPIC, &[&[1, 2]], &[]);
    cluster.produce(TOPIC, 0, &["kept"]);
    cluster.stop(2);
    cluster.produce(TOPIC, 0, &["lost"]);
    cluster.stop(1);
    cluster.restart(2);
    cluster.wait_for_partition(TOPIC, 0, "it waits for broker 1", |it| it.leader == -1 && it.elr == [1]);
    cluster
}

#[track_caller]
fn assert_history_is_rewritten(cluster: &mut Cluster) {
    cluster.wait_for_leader(TOPIC, 0, 2);
    cluster[CONTROLLER].wait_for_log("elected leaders uncleanly");
    cluster.produce(TOPIC, 0, &["new"]);
    cluster.restart(1);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2]);
    assert_eq!(cluster.stored_values(1, TOPIC, 0), ["kept", "new"]);
}

#[test]
fn a_preferred_election_needs_the_first_replica_in_sync() {
    let mut cluster = with_brokers(&[1, 2]).start();
    cluster.create_topic(TOPIC, &[&[1, 2], &[2, 1]], &[]);
    cluster.produce(TOPIC, 0, &["before"]);
    cluster.stop(1);
    let expected = [
        (0, ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE),
        (1, ErrorCode::ELECTION_NOT_NEEDED),
        (2, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
    ];
    assert_eq!(elect(&cluster, PREFERRED, &[0, 1, 2]), expected);
    assert_eq!(elect(&cluster, 9, &[0]), [(0, ErrorCode::INVALID_REQUEST)]);

    cluster.restart(1);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2]);
    assert_eq!(elect(&cluster, PREFERRED, &[]), [(0, ErrorCode::NONE)]);
    assert_eq!(cluster.partition(TOPIC, 0).leader, 1);
    cluster.produce(TOPIC, 0, &["after"]);
    assert_eq!(cluster.read_values(TOPIC, 0), ["before", "after"]);
}

#[test]
fn leadership_returns_to_the_preferred_replica_by_itself() {
    let mut cluster = with_brokers(&[1, 2]).set("leader.imbalance.check.interval.seconds", "1").start();
    cluster.create_topic(TOPIC, &[&[1, 2]], &[]);
    cluster.stop(1);
    cluster.wait_for_leader(TOPIC, 0, 2);
    cluster.restart(1);
    cluster.wait_for_leader(TOPIC, 0, 1);
}

#[test]
fn a_partition_waits_without_a_leader_for_its_complete_replica() {
    let mut cluster = with_only_a_stale_replica();
    for (version, replicas) in [(0, &[2][..]), (12, &[1, 2])] {
        let metadata = cluster.call(version, &asking_for(TOPIC, true));
        let partition = &metadata.topics[0].partitions[0];
        assert_eq!((partition.error_code, partition.leader_id), (ErrorCode::LEADER_NOT_AVAILABLE, -1));
        assert_eq!(partition.replica_nodes, replicas);
    }
    cluster.restart(1);
    assert_eq!(cluster.read_values(TOPIC, 0), ["kept", "lost"]);
    cluster[CONTROLLER].wait_for_log("elected eligible leader replicas");
}

#[test]
fn an_unclean_election_can_be_asked_for() {
    let mut cluster = with_only_a_stale_replica();
    assert_eq!(elect(&cluster, UNCLEAN, &[]), [(0, ErrorCode::NONE)]);
    assert_eq!(elect(&cluster, UNCLEAN, &[0]), [(0, ErrorCode::ELECTION_NOT_NEEDED)]);
    assert_history_is_rewritten(&mut cluster);
}

#[test]
fn unclean_elections_can_be_turned_on_for_a_topic_afterwards() {
    let mut cluster = with_only_a_stale_replica();
    cluster.set_topic_config(TOPIC, UNCLEAN_KEY, "true");
    assert_history_is_rewritten(&mut cluster);
}

#[test]
fn unclean_elections_can_be_turned_on_in_a_brokers_file() {
    let mut cluster = with_only_a_stale_replica();
    cluster[2].set(UNCLEAN_KEY, "true");
    cluster.restart(2);
    assert_history_is_rewritten(&mut cluster);
}

#[test]
fn a_wiped_last_replica_is_not_elected_over_one_that_is_behind() {
    let mut cluster = with_only_a_stale_replica();
    cluster.wipe(1);
    cluster.restart(1);
    cluster.wait_for_brokers(&[1, 2]);
    let state = cluster.partition(TOPIC, 0);
    assert_eq!((state.leader, state.elr, state.last_known_elr), (-1, vec![], vec![1]));
    assert_eq!(elect(&cluster, UNCLEAN, &[0]), [(0, ErrorCode::NONE)]);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2]);
    assert_eq!(cluster.stored_values(1, TOPIC, 0), ["kept"]);
}

#[test]
fn unregistering_a_dead_broker_ends_the_wait_for_it() {
    let mut cluster = with_brokers(&[1, 2]).start();
    cluster.create_topic(TOPIC, &[&[1, 2]], TWO_IN_SYNC);
    cluster.produce(TOPIC, 0, &["kept"]);
    kill_broker(&mut cluster, 2);
    cluster.kill(1);
    cluster.restart(1);
    let state = cluster.partition(TOPIC, 0);
    assert_eq!((state.leader, state.elr, state.last_known_elr), (-1, vec![2], vec![1]));

    assert_eq!(unregister(&cluster, 2), ErrorCode::NONE);
    cluster.wait_for_leader(TOPIC, 0, 1);
    cluster[CONTROLLER].wait_for_log("elected the candidates with the longest logs");
    cluster.set_topic_config(TOPIC, "min.insync.replicas", "1");
    assert_eq!(cluster.read_values(TOPIC, 0), ["kept"]);
}
