//! A corrupt replica is rebuilt from another, however the damage comes to light.

use kasen_wire::messages::ElectLeadersRequest;

use super::*;

const SET_ASIDE: &str = "set aside a damaged or stale copy";

fn first_segment(node: &Node) -> PathBuf {
    node.log_dirs()[0].join("orders-0/00000000000000000000.log")
}

/// While the node is stopped, since it trusts the cached bytes that it wrote itself.
fn flip_a_bit(node: &Node) {
    let mut bytes = fs::read(first_segment(node)).unwrap();
    bytes[65] ^= 1;
    fs::write(first_segment(node), bytes).unwrap();
}

/// The node leads again, in sync with the others, and has not read its damaged first batch.
fn corrupt_leader(cluster: &mut Cluster, replicas: &[i32]) {
    cluster.stop(1);
    flip_a_bit(&cluster[1]);
    cluster.restart(1);
    cluster.wait_for_isr(TOPIC, 0, replicas);
    let request = ElectLeadersRequest { topic_partitions: None, ..Default::default() };
    cluster.call(2, &request);
    cluster.wait_for_leader(TOPIC, 0, 1);
}

#[track_caller]
fn wait_until_rebuilt(cluster: &Cluster, id: i32) {
    cluster[id].wait_for_log(SET_ASIDE);
    cluster.wait_for_isr(TOPIC, 0, ALL);
    cluster.wait_for_same_logs(TOPIC, 0);
    eventually("the damaged copy is gone", || {
        cluster[id].log_dirs().iter().flat_map(|directory| folders(directory)).eq(["orders-0"])
    });
}

#[test]
fn a_follower_that_finds_its_oldest_or_a_later_segment_missing_at_its_start_is_rebuilt() {
    for offset in [0, 1] {
        let mut cluster = with_topic(three_brokers(), &[ALL], &[TINY_SEGMENTS]);
        for value in ["middle", "new"] {
            cluster.produce(TOPIC, 0, &[value]);
        }
        cluster.stop(2);
        fs::remove_file(first_segment(&cluster[2]).with_file_name(format!("{offset:020}.log"))).unwrap();
        cluster.restart(2);
        wait_until_rebuilt(&cluster, 2);
        assert_eq!(cluster.stored_values(2, TOPIC, 0), ["old", "middle", "new"]);
    }
}

#[test]
fn damage_in_the_uncommitted_tail_of_the_only_in_sync_replica_does_not_block_the_partition() {
    // The follower comes back eligible after a stop, and as a candidate after a kill.
    for end_follower in [Cluster::stop, Cluster::kill] {
        let mut cluster = with_topic(three_brokers(), &[&[1, 2]], &[("min.insync.replicas", "2")]);
        end_follower(&mut cluster, 2);
        cluster.wait_for_isr(TOPIC, 0, &[1]);
        cluster[1].connect().call(12, &produce_request(TOPIC, 0, 1, batch(&["uncommitted"])));
        cluster.stop(1);
        let mut bytes = fs::read(first_segment(&cluster[1])).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(first_segment(&cluster[1]), bytes).unwrap();
        cluster.restart(1);
        cluster.wait_for_leader(TOPIC, 0, 1);

        cluster.restart(2);
        assert_eq!(cluster.produce(TOPIC, 0, &["new"]), 1);
        assert_eq!(cluster.read_values(TOPIC, 0), ["old", "new"]);
    }
}

#[test]
fn a_leader_that_a_consumer_finds_corrupt_hands_over_and_is_rebuilt() {
    let mut cluster = with_topic(three_brokers(), &[ALL], &[]);
    corrupt_leader(&mut cluster, ALL);
    assert_eq!(cluster[1].connect().fetch(TOPIC, 0, 0).error_code, ErrorCode::CORRUPT_MESSAGE);
    wait_until_rebuilt(&cluster, 1);
    assert_eq!(cluster.read_values(TOPIC, 0), ["old"]);
}

#[test]
fn a_leader_that_a_new_follower_finds_corrupt_is_rebuilt_and_both_get_everything() {
    let mut cluster = with_topic(three_brokers(), &[&[1, 2]], &[]);
    corrupt_leader(&mut cluster, &[1, 2]);
    reassign(&cluster, ALL);
    wait_until_rebuilt(&cluster, 1);
    assert_eq!(cluster.stored_values(3, TOPIC, 0), ["old"]);
}

#[test]
fn a_follower_that_compaction_finds_corrupt_is_rebuilt() {
    let mut cluster =
        with_topic(three_brokers().set("log.cleaner.backoff.ms", "50"), &[ALL], &[TINY_SEGMENTS]);
    cluster.produce(TOPIC, 0, &["new"]);
    cluster.stop(2);
    flip_a_bit(&cluster[2]);
    cluster.restart(2);
    cluster.wait_for_isr(TOPIC, 0, ALL);
    cluster.set_topic_config(TOPIC, "cleanup.policy", "compact");
    wait_until_rebuilt(&cluster, 2);
}

#[test]
fn the_only_in_sync_copy_is_kept_however_corrupt_until_another_is_in_sync() {
    let mut cluster = with_topic(three_brokers(), &[ALL], &[]);
    for id in [2, 3, 1] {
        cluster.stop(id);
    }
    flip_a_bit(&cluster[1]);
    cluster.restart(1);
    cluster.wait_for_leader(TOPIC, 0, 1);
    assert_eq!(cluster[1].connect().fetch(TOPIC, 0, 0).error_code, ErrorCode::CORRUPT_MESSAGE);
    assert_eq!(cluster.produce(TOPIC, 0, &["new"]), 1);
    assert!(!cluster[1].logs().contains(SET_ASIDE));

    cluster.restart_all(&[2, 3]);
    wait_until_rebuilt(&cluster, 1);
    assert_eq!(cluster.read_values(TOPIC, 0), ["old", "new"]);
}

#[test]
fn a_replica_whose_folder_vanishes_under_a_running_node_is_rebuilt() {
    let cluster = with_topic(three_brokers(), &[ALL], &[TINY_SEGMENTS]);
    let folder = cluster[1].log_dirs()[0].join("orders-0");
    fs::rename(&folder, folder.with_file_name("gone")).unwrap();
    cluster.produce(TOPIC, 0, &["new"]);
    cluster.wait_for_isr(TOPIC, 0, ALL);
    assert_eq!(cluster.stored_values(1, TOPIC, 0), ["old", "new"]);
    assert!(!cluster[1].logs().contains(FAILED));
}

#[test]
fn a_replica_whose_writes_keep_failing_is_rebuilt() {
    let cluster =
        with_topic(three_brokers().set("log.dir.failure.timeout.ms", "3000"), &[ALL], &[TINY_SEGMENTS]);
    fs::create_dir(first_segment(&cluster[1]).with_file_name("00000000000000000001.log")).unwrap();
    assert_eq!(cluster.produce(TOPIC, 0, &["new"]), 1);
    wait_until_rebuilt(&cluster, 1);
}

/// With a segment for each of "old", "middle" and "new", and one for a record that only node 1 has.
fn crashed_with_an_uncommitted_tail() -> Cluster {
    let mut cluster = with_topic(three_brokers(), &[&[1, 2]], &[TINY_SEGMENTS, ("min.insync.replicas", "2")]);
    for value in ["middle", "new"] {
        cluster.produce(TOPIC, 0, &[value]);
    }
    cluster.kill(2);
    cluster.wait_for_isr(TOPIC, 0, &[1]);
    cluster[1].connect().call(12, &produce_request(TOPIC, 0, 1, batch(&["uncommitted"])));
    // For a checkpoint that lists all four segments.
    cluster.restart(1);
    cluster.kill(1);
    cluster
}

#[test]
fn after_a_crash_of_all_the_longest_log_takes_nothing_with_it_when_its_segments_are_gone() {
    for gone in [0..1, 0..3, 0..4, 2..4] {
        let mut cluster = crashed_with_an_uncommitted_tail();
        for offset in gone.clone() {
            fs::remove_file(first_segment(&cluster[1]).with_file_name(format!("{offset:020}.log"))).unwrap();
        }
        cluster.restart_all(&[1, 2]);
        cluster.wait_for_leader(TOPIC, 0, 2);
        cluster.wait_for_isr(TOPIC, 0, &[1, 2]);
        assert_eq!(cluster.read_values(TOPIC, 0)[..3], ["old", "middle", "new"], "without {gone:?}");
    }
}

#[test]
fn a_candidate_that_was_unregistered_does_not_keep_a_damaged_leader_waiting() {
    let mut cluster = with_topic(three_brokers(), &[ALL], &[("min.insync.replicas", "3")]);
    [2, 3].into_iter().for_each(|id| cluster.kill(id));
    cluster.wait_for_isr(TOPIC, 0, &[1]);
    cluster[1].connect().call(12, &produce_request(TOPIC, 0, 1, batch(&["uncommitted"])));
    cluster.stop(1);
    let mut bytes = fs::read(first_segment(&cluster[1])).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(first_segment(&cluster[1]), bytes).unwrap();
    cluster.restart(1);
    let unregistered = cluster.call(0, &kasen_wire::messages::UnregisterBrokerRequest { broker_id: 3 });
    assert_eq!(unregistered.error_code, ErrorCode::NONE);
    cluster.restart(2);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2]);
    assert_eq!(cluster.stored_values(1, TOPIC, 0), ["old"]);
}
