//! Who leads, and what the others see.

use std::os::unix::fs::MetadataExt;

use kasen_wire::messages::create_topics_request::CreatableTopic;
use kasen_wire::messages::{CreateTopicsRequest, MetadataRequest};

use super::*;

#[test]
fn controllers_apart_from_the_brokers_survive_the_loss_of_their_leader() {
    let mut cluster = Cluster::builder().controllers(&[1, 2, 3]).brokers(&[4, 5]).bootstrap_servers().start();
    cluster.create_topic("before", &[&[4, 5]], &[]);
    let before = cluster.quorum();
    assert_eq!((ids(&before.current_voters), ids(&before.observers)), (vec![1, 2, 3], vec![4, 5]));

    cluster.kill(before.leader_id);
    cluster.create_topic("after", &[&[5, 4]], &[]);
    assert!(cluster.quorum().leader_epoch > before.leader_epoch);
    cluster.restart(before.leader_id);
    eventually("everybody has every entry", || {
        let quorum = cluster.quorum();
        let has_all =
            |it: &ReplicaState| it.log_end_offset == quorum.high_watermark && it.last_caught_up_timestamp > 0;
        quorum.observers.len() == 2 && quorum.current_voters.iter().chain(&quorum.observers).all(has_all)
    });
}

#[test]
fn a_voter_and_an_observer_that_were_away_get_a_snapshot() {
    let builder = Cluster::builder().combined(&[1, 2, 3]).brokers(&[4]);
    let mut cluster = builder.set("metadata.log.max.record.bytes.between.snapshots", "1024").start();
    let leader = cluster.quorum_leader();
    let absent = [others(leader)[0], 4];
    absent.into_iter().for_each(|id| cluster.stop(id));
    cluster.create_topic("meanwhile", &[&[leader]], &[]);
    // The leader keeps entries while it is trying to send them. It replaces its journal when it drops some.
    let journal = cluster[leader].metadata_dir().join("__cluster_metadata/quorum.journal");
    let (mut retention, inode) = (1_000_000, || journal.metadata().unwrap().ino());
    for _ in 0..2 {
        let before = inode();
        eventually("the leader drops old entries", || {
            retention += 1;
            cluster.set_topic_config("meanwhile", "retention.ms", &retention.to_string());
            inode() != before
        });
    }
    for id in absent {
        cluster.restart(id);
        cluster[id].wait_for_log("installed a metadata snapshot");
        assert!(cluster[id].connect().partition("meanwhile", 0).is_some());
    }
}

#[test]
fn a_voter_that_is_cut_off_does_not_disturb_the_leader() {
    let mut cluster = Cluster::builder().combined(&[1, 2, 3]).cuttable().start();
    let [impatient, _] = others(cluster.quorum_leader());
    cluster[impatient].set("controller.quorum.fetch.timeout.ms", "600");
    cluster[impatient].set("controller.quorum.election.timeout.ms", "100");
    cluster[impatient].set("controller.quorum.request.timeout.ms", "1000");
    cluster.restart(impatient);
    let before = cluster.quorum();

    // It still reaches the third voter, and keeps asking for its vote.
    cluster.cut(impatient, before.leader_id);
    cluster.cut(before.leader_id, impatient);
    cluster[impatient].wait_for_log("does not answer");
    std::thread::sleep(std::time::Duration::from_secs(2));
    cluster.heal();
    cluster.create_topic("after", &[&[1, 2, 3]], &[]);
    let after = cluster.quorum();
    assert_eq!((after.leader_id, after.leader_epoch), (before.leader_id, before.leader_epoch));
}

#[test]
fn what_a_cut_off_leader_was_asked_to_do_is_never_seen() {
    let builder = Cluster::builder().combined(&[1, 2, 3]).cuttable();
    let cluster = builder.set("controller.quorum.fetch.timeout.ms", "2000").start();
    let leader = cluster.quorum_leader();
    let has_topic = |id: i32| {
        let topics =
            cluster[id].connect().call(12, &MetadataRequest { topics: None, ..Default::default() }).topics;
        topics.iter().any(|topic| topic.name.as_deref() == Some("phantom"))
    };
    cluster.isolate(leader);
    let topic = CreatableTopic {
        name: "phantom".into(),
        num_partitions: 1,
        replication_factor: 1,
        ..Default::default()
    };
    let request = CreateTopicsRequest { topics: vec![topic], timeout_ms: 1000, ..Default::default() };
    assert!(cluster[leader].connect().call(7, &request).topics[0].error_code.is_retriable());
    assert!(!has_topic(leader));

    assert_ne!(cluster.quorum_leader(), leader);
    cluster.heal();
    cluster.create_topic("real", &[&[1, 2, 3]], &[]);
    assert!(!(1..=3).any(has_topic));
}
