//! Growing, shrinking and mending the set of voters.

use kasen_wire::ErrorCode;
use kasen_wire::messages::add_raft_voter_request::Listener;
use kasen_wire::messages::{AddRaftVoterRequest, RemoveRaftVoterRequest, UnregisterControllerRequest};

use super::*;

fn addition(cluster: &Cluster, id: i32) -> AddRaftVoterRequest {
    let address = cluster[id].controller_address();
    let (host, port) = address.rsplit_once(':').unwrap();
    AddRaftVoterRequest {
        cluster_id: None,
        timeout_ms: 30_000,
        voter_id: id,
        voter_directory_id: directory_id(&cluster[id]),
        listeners: vec![Listener {
            name: "CONTROLLER".into(),
            host: host.into(),
            port: port.parse().unwrap(),
        }],
        ..Default::default()
    }
}

fn add(cluster: &Cluster, id: i32) -> ErrorCode {
    cluster.call(1, &addition(cluster, id)).error_code
}

fn removal(cluster: &Cluster, id: i32) -> RemoveRaftVoterRequest {
    RemoveRaftVoterRequest { cluster_id: None, voter_id: id, voter_directory_id: directory_id(&cluster[id]) }
}

/// The topic `orders` with three records, as the first release left it.
fn give_released_data(node: &Node) {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/quorum/first-release");
    copy_directory(&stored, node.data_dir());
}

#[track_caller]
fn assert_outlives_node_1(cluster: &mut Cluster) {
    wait_for_identities(cluster, &[1, 2, 3]);
    assert_eq!(cluster.read_values("orders", 0), ["one", "two", "three"]);
    cluster.kill(1);
    cluster.create_topic("later", &[&[2, 3]], &[]);
    assert_eq!(cluster.partition("orders", 0).replicas, [1]);
}

#[test]
fn a_released_node_grows_into_three_by_listing_them() {
    let mut cluster = Cluster::builder().combined(&[1, 2, 3]).build();
    give_released_data(&cluster[1]);
    cluster.restart_all(&[3, 2, 1]);
    assert_outlives_node_1(&mut cluster);
}

#[test]
fn a_released_node_grows_into_three_by_adding_them() {
    let mut cluster = Cluster::builder().combined(&[1]).bootstrap_servers().build();
    give_released_data(&cluster[1]);
    cluster.restart(1);
    for id in [2, 3] {
        cluster.add(id, Roles::Combined).restart();
        assert_eq!(ids(&cluster.quorum().observers), [id]);
        assert_eq!(add(&cluster, id), ErrorCode::NONE);
    }
    assert_outlives_node_1(&mut cluster);
}

#[test]
fn a_controller_asks_for_its_vote_and_is_unregistered_only_without_it() {
    let mut cluster = Cluster::start(1);
    cluster.add(2, Roles::Controller).set("controller.quorum.auto.join.enable", "true");
    cluster.restart(2);
    wait_for_identities(&cluster, &[1, 2]);

    let unregister = || cluster.call(0, &UnregisterControllerRequest { controller_id: 2 }).error_code;
    assert_eq!(unregister(), ErrorCode::INVALID_REQUEST);
    assert_eq!(cluster.call(0, &removal(&cluster, 2)).error_code, ErrorCode::NONE);
    assert_eq!([unregister(), unregister()], [ErrorCode::NONE, ErrorCode::CONTROLLER_ID_NOT_REGISTERED]);
}

#[test]
fn the_leader_is_removed_live_and_stays_out_until_it_is_added() {
    let mut cluster = Cluster::start(3);
    let leader = cluster.quorum_leader();
    assert_eq!(cluster.call(0, &removal(&cluster, leader)).error_code, ErrorCode::NONE);
    cluster.wait_for_voters(&others(leader));
    assert_ne!(cluster.quorum_leader(), leader);

    // It is still in everybody's controller.quorum.voters.
    cluster.restart(leader);
    cluster.create_topic("orders", &[&[1, 2, 3]], &[]);
    assert_eq!(ids(&cluster.quorum().observers), [leader]);
    assert_eq!(add(&cluster, leader), ErrorCode::NONE);
    wait_for_identities(&cluster, &[1, 2, 3]);
}

#[test]
fn changes_that_make_no_sense_are_refused() {
    let cluster = Cluster::start(1);
    let (stranger, other_cluster) = (Uuid([7; 16]), Some("other".to_owned()));
    let present = addition(&cluster, 1);
    let absent = AddRaftVoterRequest { voter_id: 7, timeout_ms: 400, ..present.clone() };
    for (request, code) in [
        (AddRaftVoterRequest { voter_directory_id: stranger, ..present.clone() }, ErrorCode::DUPLICATE_VOTER),
        (AddRaftVoterRequest { voter_id: -1, ..absent.clone() }, ErrorCode::INVALID_REQUEST),
        (AddRaftVoterRequest { listeners: Vec::new(), ..absent.clone() }, ErrorCode::INVALID_REQUEST),
        (
            AddRaftVoterRequest { cluster_id: other_cluster.clone(), ..present },
            ErrorCode::INCONSISTENT_CLUSTER_ID,
        ),
        (absent, ErrorCode::REQUEST_TIMED_OUT),
    ] {
        assert_eq!(cluster.call(1, &request).error_code, code, "{request:?}");
    }
    let last = removal(&cluster, 1);
    for (request, code) in [
        (RemoveRaftVoterRequest { voter_directory_id: stranger, ..last.clone() }, ErrorCode::VOTER_NOT_FOUND),
        (
            RemoveRaftVoterRequest { voter_directory_id: Uuid::ZERO, ..last.clone() },
            ErrorCode::INVALID_REQUEST,
        ),
        (
            RemoveRaftVoterRequest { cluster_id: other_cluster, ..last.clone() },
            ErrorCode::INCONSISTENT_CLUSTER_ID,
        ),
        (last, ErrorCode::VOTER_NOT_FOUND),
    ] {
        assert_eq!(cluster.call(0, &request).error_code, code, "{request:?}");
    }
    wait_for_identities(&cluster, &[1]);
}

#[test]
fn every_voter_in_turn_is_wiped_and_nothing_is_lost() {
    let mut cluster = Cluster::start(3);
    cluster.create_topic("orders", &[&[1, 2, 3]], &[("min.insync.replicas", "2")]);
    for id in 1..=3 {
        cluster.produce("orders", 0, &[&id.to_string()]);
        cluster.wipe(id);
        cluster.restart(id);
        wait_for_identities(&cluster, &[1, 2, 3]);
        cluster.wait_for_isr("orders", 0, &[1, 2, 3]);
    }
    assert_eq!(cluster.read_values("orders", 0), ["1", "2", "3"]);
}

#[test]
fn a_voter_that_was_given_another_clusters_data_is_refused() {
    let mut cluster = Cluster::start(3);
    cluster.wipe(1);
    give_released_data(&cluster[1]);
    // So that it hears both of the others before it would lead its own cluster.
    cluster[1].set("controller.quorum.election.timeout.ms", "60000");
    let error = cluster[1].restart_fails();
    assert_mentions(&error, &["belongs to cluster", "empty directories"]);
    cluster.create_topic("unharmed", &[&[2, 3]], &[]);
    assert!(cluster[2].connect().partition("orders", 0).is_none());
}

#[test]
fn a_voter_whose_journal_alone_is_gone_does_not_pass_for_its_old_self() {
    let mut cluster = Cluster::start(3);
    cluster.kill(1);
    let journal = cluster[1].metadata_dir().join("__cluster_metadata/quorum.journal");
    fs::rename(&journal, journal.with_extension("bad")).unwrap();
    assert_mentions(&cluster[1].restart_fails(), &["whose metadata is not in"]);
    assert!(!journal.exists());
}
