//! Nodes that may not join, or may not stay.

use std::process::Command;

use kasen_metadata::{MetadataRecord, QUORUM_FOLDER, Quorum, QuorumConfig};
use kasen_wire::messages::UnregisterBrokerRequest;
use kasen_wire::{ErrorCode, NodeId};

use super::*;

/// The line with which the node ends.
#[track_caller]
fn last_words(node: &mut Node) -> String {
    assert_eq!(node.wait().code(), Some(1));
    let line = node.logs().lines().last().unwrap().to_owned();
    assert!(line.starts_with("error: "), "{line}");
    line
}

/// Prepares node 9 as a copy of node 2, which is left paused.
fn clone_node_2(cluster: &mut Cluster) {
    cluster.pause(2);
    cluster.add(9, Roles::Broker).set("node.id", "2");
    let copied = Command::new("cp").arg("-R").args([cluster[2].data_dir(), cluster[9].data_dir()]).status();
    assert!(copied.unwrap().success());
}

#[test]
fn a_node_with_another_cluster_id_is_refused() {
    let mut cluster = Cluster::builder().combined(&[1]).set_on(1, "cluster.id", "ours").start();
    cluster.add(2, Roles::Broker).set("cluster.id", "theirs");
    cluster.spawn(2);
    assert_mentions(&last_words(&mut cluster[2]), &["ours", "theirs", "cluster.id"]);
    assert_eq!(cluster[1].metric("kasen_fenced_brokers"), 0, "it was never registered");
}

#[test]
fn a_second_node_with_an_id_is_refused_and_the_first_goes_on() {
    let mut cluster = Cluster::builder().combined(&[1]).brokers(&[2]).start();
    cluster.create_topic(TOPIC, &[&[1], &[2]], &[]);
    for (impostor, id) in [(8, "1"), (9, "2")] {
        cluster.add(impostor, Roles::Broker).set("node.id", id);
        cluster.spawn(impostor);
        assert_mentions(&last_words(&mut cluster[impostor]), &["node.id", id]);
    }
    for partition in [0, 1] {
        assert_eq!(cluster.partition(TOPIC, partition).leader_epoch, 0);
        cluster.produce(TOPIC, partition, &["undisturbed"]);
    }
}

#[test]
fn a_copy_of_a_running_node_is_refused() {
    let mut cluster = Cluster::builder().combined(&[1]).brokers(&[2]).start();
    clone_node_2(&mut cluster);
    cluster.resume(2);
    cluster.spawn(9);
    assert_mentions(&last_words(&mut cluster[9]), &["another running node has node.id 2"]);
    wait_for_readiness(&cluster[2], 200, "ready");
}

#[test]
fn a_node_whose_id_was_taken_while_it_slept_ends() {
    let mut cluster =
        Cluster::builder().combined(&[1]).brokers(&[2]).set("broker.session.timeout.ms", "1500").start();
    clone_node_2(&mut cluster);
    cluster.restart(9);
    cluster.resume(2);
    assert_mentions(&last_words(&mut cluster[2]), &["another process", "node.id 2"]);
    wait_for_readiness(&cluster[9], 200, "ready");
}

#[tokio::test]
async fn a_node_that_lacks_the_clusters_feature_level_is_refused() {
    let mut cluster = Cluster::start(1);
    let directory_id = cluster.quorum().current_voters[0].replica_directory_id;
    cluster.stop(1);
    let config = QuorumConfig::new(cluster[1].metadata_dir().join(QUORUM_FOLDER), NodeId(1), directory_id);
    let quorum = Quorum::start(kasen_env::Env::os(), config).await.unwrap();
    quorum.joined().await.unwrap();
    let from_a_later_version = MetadataRecord::FeatureFinalized { name: "kasen.version".into(), level: 99 };
    quorum.decide(|_| Ok((vec![from_a_later_version], ()))).await.unwrap();
    quorum.shutdown().await;

    cluster.spawn(1);
    assert_mentions(&last_words(&mut cluster[1]), &["kasen.version 99", "does not support"]);
}

#[test]
fn a_node_that_is_unregistered_ends_and_may_join_again() {
    let mut cluster = Cluster::builder().combined(&[1]).brokers(&[2]).start();
    let response = cluster[1].connect().call(0, &UnregisterBrokerRequest { broker_id: 2 });
    assert_eq!(response.error_code, ErrorCode::NONE);
    assert_mentions(&last_words(&mut cluster[2]), &["node 2 was unregistered"]);
    cluster.restart(2);
    cluster.wait_for_brokers(&[1, 2]);
}
