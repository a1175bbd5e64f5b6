//! Fetch sessions, and fetching as a replica.

use super::*;

fn in_session(session_id: i32, session_epoch: i32) -> FetchRequest {
    FetchRequest { session_id, session_epoch, ..Default::default() }
}

#[test]
fn a_session_follows_each_change_of_permissions() {
    for version in [12, 17] {
        let mut site = Site::start();
        let events = site.topic("events");
        site.allow_topic("alice", Read, &events);
        let id = site.alice.call(version, &FetchRequest { session_epoch: 0, ..fetch(&events) }).session_id;

        revoke_all(&mut site.admin, "alice");
        let denied = site.alice.call(version, &in_session(id, 1)).responses.remove(0).partitions.remove(0);
        assert_eq!(
            (denied.error_code, denied.high_watermark, records_of(&denied).len()),
            (TOPIC_DENIED, -1, 0)
        );

        site.allow_topic("alice", Read, &events);
        let served = site.alice.call(version, &in_session(id, 2)).responses.remove(0).partitions.remove(0);
        assert_eq!(values(&records_of(&served)), ["first"]);
    }
}

#[test]
fn another_principal_can_neither_use_nor_close_a_session() {
    let mut site = Site::start();
    let events = site.topic("events");
    site.allow_topic("alice", Read, &events);
    let id = site.alice.call(12, &FetchRequest { session_epoch: 0, ..fetch(&events) }).session_id;

    let mut bob = log_in(&site.node.address(), "bob");
    let response = bob.call(12, &in_session(id, 1));
    assert_eq!((response.error_code, response.responses.len()), (ErrorCode::FETCH_SESSION_ID_NOT_FOUND, 0));
    bob.call(12, &in_session(id, -1));

    let response = log_in(&site.node.address(), "alice").call(12, &in_session(id, 1));
    assert_eq!((response.error_code, response.session_id), (OK, id));
}

#[test]
fn fetching_as_a_replica_needs_cluster_action() {
    let mut cluster = secured_cluster();
    let mut events = missing("events");
    events.topic_id = cluster.create_topic("events", &[&[1, 2]], &[]);
    cluster.produce("events", 0, &["first"]);
    // So that only the test fetches in its name.
    cluster.stop(2);
    cluster.wait_for_isr("events", 0, &[1]);
    let (mut admin, mut alice) = (cluster[1].connect(), log_in(&cluster[1].address(), "alice"));
    allow(&mut admin, "alice", All, "Topic:events");

    let replica_state = fetch_request::ReplicaState { replica_id: 2, replica_epoch: i64::MAX };
    let mut opening =
        FetchRequest { session_epoch: 0, replica_state: replica_state.clone(), ..fetch(&events) };
    opening.topics[0].partitions[0].current_leader_epoch = admin.partition("events", 0).unwrap().leader_epoch;
    let denied = alice.call(17, &opening).responses.remove(0).partitions.remove(0);
    assert_eq!((denied.error_code, records_of(&denied).len()), (TOPIC_DENIED, 0));

    allow(&mut admin, "alice", ClusterAction, CLUSTER);
    let served = alice.call(17, &opening);
    assert_eq!(values(&records_of(&served.responses[0].partitions[0])), ["first"]);

    revoke_all(&mut admin, "alice");
    let response = alice.call(17, &FetchRequest { replica_state, ..in_session(served.session_id, 1) });
    assert_eq!((response.error_code, response.responses.len()), (ErrorCode::FETCH_SESSION_ID_NOT_FOUND, 0));
}
