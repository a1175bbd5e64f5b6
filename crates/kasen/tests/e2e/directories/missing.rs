//! A node of a cluster that starts with less than it had, or with logs that are no longer its own.

use kasen_wire::messages::elect_leaders_request::TopicPartitions;
use kasen_wire::messages::{DeleteTopicsRequest, ElectLeadersRequest, UnregisterBrokerRequest};

use super::*;

fn elect_uncleanly(cluster: &Cluster, topic: &str) -> ErrorCode {
    let topic_partitions = Some(vec![TopicPartitions { topic: topic.into(), partitions: vec![0] }]);
    let request = ElectLeadersRequest { election_type: 1, topic_partitions, ..Default::default() };
    cluster.call(2, &request).replica_election_results[0].partition_result[0].error_code
}

#[test]
fn a_missing_directory_whose_replicas_have_other_copies_is_rebuilt() {
    let mut cluster = with_topic(three_brokers(), &[ALL, ALL], &[]);
    cluster.stop(1);
    fs::remove_dir_all(&cluster[1].log_dirs()[0]).unwrap();
    cluster.restart(1);
    assert_mentions(&cluster[1].logs(), &["a log directory is missing"]);
    cluster.wait_for_isr(TOPIC, 0, ALL);
    assert_eq!(cluster.stored_values(1, TOPIC, 0), ["old"]);
}

#[test]
fn a_missing_directory_that_may_hold_the_last_in_sync_copy_stops_the_start() {
    let mut cluster = with_topic(three_brokers(), &[ALL], &[]);
    cluster.stop(2);
    cluster.stop(3);
    cluster.produce(TOPIC, 0, &["only on the first"]);
    cluster.stop(1);
    let directory = cluster[1].log_dirs().remove(0);
    unmount(&directory);
    cluster.spawn(1);
    assert!(!cluster[1].wait().success());
    assert_mentions(&cluster[1].logs(), &[&directory.display().to_string(), "log.dirs.abandoned"]);

    mount(&directory);
    cluster.restart_all(ALL);
    assert_eq!(cluster.read_values(TOPIC, 0), ["old", "only on the first"]);
}

#[test]
fn a_wiped_node_rejoins_and_what_only_it_had_waits_for_an_unclean_election() {
    let mut cluster = with_topic(three_brokers(), &[ALL], &[]);
    add_unreplicated_topic(&cluster);
    cluster.wipe(1);
    // The second start has intact disks, and must still know of the loss.
    for _ in 0..2 {
        cluster.restart(1);
        cluster.wait_for_isr(TOPIC, 0, ALL);
        assert_eq!(cluster.stored_values(1, TOPIC, 0), ["old"]);
        cluster.wait_for_partition(UNREPLICATED, 0, "it is offline", |state| {
            state.leader == -1 && state.offline == [1]
        });
    }
    assert_eq!(elect_uncleanly(&cluster, UNREPLICATED), ErrorCode::NONE);
    assert_eq!(cluster.produce(UNREPLICATED, 0, &["new"]), 0);
}

#[test]
fn a_last_leader_that_comes_back_without_its_log_does_not_erase_the_others() {
    fn remove_log(cluster: &Cluster) {
        fs::remove_dir_all(cluster[1].log_dirs()[0].join("orders-0")).unwrap();
    }
    let losses: [fn(&mut Cluster); 4] = [
        |cluster| cluster.wipe(1),
        |cluster| {
            cluster.stop(1);
            remove_log(cluster);
        },
        |cluster| {
            cluster.kill(1);
            remove_log(cluster);
        },
        |cluster| {
            cluster.wipe(1);
            cluster.restart(3);
            cluster.wait_for_brokers(&[3]);
            assert_eq!(
                cluster.call(0, &UnregisterBrokerRequest { broker_id: 1 }).error_code,
                ErrorCode::NONE
            );
        },
    ];
    // After a crash, a missing folder may be one that was never synced, so the longest log leads by itself.
    for (lose, is_known_loss) in losses.into_iter().zip([true, true, false, true]) {
        let mut cluster = with_topic(three_brokers(), &[ALL], &[]);
        cluster.stop(2);
        cluster.stop(3);
        lose(&mut cluster);
        cluster.restart(1);
        cluster.restart_all(&[2, 3]);
        cluster.wait_for_brokers(ALL);
        if is_known_loss {
            assert_eq!(cluster.partition(TOPIC, 0).leader, -1);
            assert_eq!(elect_uncleanly(&cluster, TOPIC), ErrorCode::NONE);
        }
        cluster.wait_for_isr(TOPIC, 0, ALL);
        assert_eq!(cluster.read_values(TOPIC, 0), ["old"]);
    }
}

#[test]
fn an_eligible_replica_whose_log_was_removed_or_cut_after_a_clean_stop_is_not_trusted() {
    let removed: fn(&Path) = |folder| fs::remove_dir_all(folder).unwrap();
    let emptied: fn(&Path) = |folder| fs::write(folder.join("00000000000000000000.log"), "").unwrap();
    for damage in [removed, emptied] {
        let mut cluster = with_topic(three_brokers(), &[&[1, 2]], &[("min.insync.replicas", "2")]);
        cluster.stop(2);
        cluster.stop(1);
        cluster.wait_for_partition(TOPIC, 0, "both are eligible", |state| state.elr == [1, 2]);
        damage(&cluster[1].log_dirs()[0].join("orders-0"));
        cluster.restart(1);
        cluster.wait_for_partition(TOPIC, 0, "it waits for node 2", |state| {
            state.leader == -1 && state.elr == [2]
        });

        cluster.restart(2);
        cluster.wait_for_isr(TOPIC, 0, &[1, 2]);
        assert_eq!(cluster.stored_values(1, TOPIC, 0), ["old"]);
    }
}

#[test]
fn a_replica_that_a_reassignment_took_is_deleted_even_if_the_node_was_down() {
    let mut cluster = with_topic(three_brokers(), &[ALL], &[]);
    cluster.kill(3);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2]);
    reassign(&cluster, &[1]);
    wait_for_folders(&cluster[2].log_dirs()[0], &[]);
    assert_eq!(folders(&cluster[3].log_dirs()[0]), ["orders-0"]);
    cluster.restart(3);
    assert_eq!(folders(&cluster[3].log_dirs()[0]), [""; 0]);
}

#[test]
fn a_log_that_was_never_assigned_to_the_node_is_set_aside() {
    let mut cluster = with_topic(three_brokers(), &[&[1]], &[]);
    cluster.stop(1);
    cluster.stop(2);
    let [from, to] = [1, 2].map(|id| cluster[id].log_dirs().remove(0));
    fs::rename(from.join("orders-0"), to.join("orders-0")).unwrap();
    cluster.restart(2);
    assert!(matches!(&folders(&to)[..], [kept] if kept.ends_with("-stray")), "{:?}", folders(&to));
}

#[test]
fn a_topic_that_was_deleted_and_created_again_while_the_node_was_down_starts_afresh() {
    let mut cluster = with_topic(three_brokers(), &[ALL], &[]);
    cluster.stop(3);
    let request =
        DeleteTopicsRequest { topic_names: vec![TOPIC.into()], timeout_ms: 30_000, ..Default::default() };
    assert_eq!(cluster.call(5, &request).responses[0].error_code, ErrorCode::NONE);
    cluster.create_topic(TOPIC, &[ALL], &[]);
    cluster.produce(TOPIC, 0, &["new"]);
    cluster.restart(3);
    cluster.wait_for_isr(TOPIC, 0, ALL);
    assert_eq!(cluster.stored_values(3, TOPIC, 0), ["new"]);
    assert_eq!(
        Vec::from_iter(cluster[3].log_dirs().iter().flat_map(|directory| folders(directory))),
        ["orders-0"]
    );
}

#[test]
fn a_voter_that_loses_the_directory_with_its_metadata_rejoins_with_the_other() {
    let mut cluster = Cluster::builder().combined(ALL).log_dirs(2).build();
    let directory = cluster[1].log_dirs().remove(0);
    cluster[1].set("metadata.log.dir", &directory.display().to_string());
    cluster.restart_all(ALL);
    cluster.wait_for_brokers(ALL);
    cluster.create_topic(TOPIC, &[ALL, ALL], &[]);
    for index in 0..2 {
        cluster.produce(TOPIC, index, &["old"]);
    }
    let id_for_kafka_tools = || {
        let properties = fs::read_to_string(directory.join("meta.properties")).unwrap();
        assert_mentions(&properties, &["\nversion=1\n", "\nnode.id=1\n", "\ncluster.id="]);
        properties.rsplit_once("directory.id=").unwrap().1.trim().parse::<Uuid>().unwrap()
    };
    let old_id = id_for_kafka_tools();
    assert!(cluster.quorum().current_voters.iter().any(|voter| voter.replica_directory_id == old_id));

    cluster.kill(1);
    fs::remove_dir_all(&directory).unwrap();
    cluster.restart(1);
    assert_ne!(id_for_kafka_tools(), old_id);
    for index in 0..2 {
        cluster.wait_for_isr(TOPIC, index, ALL);
        assert_eq!(cluster.stored_values(1, TOPIC, index), ["old"]);
    }
}
