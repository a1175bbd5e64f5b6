use std::sync::atomic::{AtomicI64, Ordering};
use std::{fs, thread};

use super::*;

#[test]
fn a_group_carries_on_after_a_kill_without_a_rebalance() {
    let (mut node, _) = start(&[]);
    let (mut leader, mut follower) = pair(Member::new(&node), Member::new(&node));
    assert_eq!(follower.commit("orders", 5), OK);

    let mut admin = crash(&mut node);
    assert_eq!(committed(&mut admin, GROUP), ["orders-0=5"]);
    for member in [&mut leader, &mut follower] {
        member.connection = node.connect();
        assert_eq!((member.heartbeat(), member.commit("orders", 6)), (OK, OK));
        assert_eq!(member.sync(), member.id());
    }
}

#[test]
fn every_acknowledged_commit_survives_a_kill() {
    let (mut node, _) = start(&[("offsets.topic.num.partitions", "1")]);
    let acknowledged = ["a", "b", "c", "d"].map(|group| (group, AtomicI64::new(0)));
    thread::scope(|scope| {
        for (group, last) in &acknowledged {
            let mut client = node.connect();
            scope.spawn(move || {
                for offset in 1.. {
                    let Ok(response) = client.try_call(9, &commit_request(group, "orders", offset)) else {
                        break;
                    };
                    assert_eq!(commit_errors(&response), [OK]);
                    last.store(offset, Ordering::Relaxed);
                }
            });
        }
        eventually("all are committing", || {
            acknowledged.iter().all(|(_, last)| last.load(Ordering::Relaxed) > 50)
        });
        node.kill();
    });
    node.restart();
    eventually("the groups are loaded", || node.http_get("/ready").0 == 200);
    for (group, last) in acknowledged {
        let (last, found) = (last.into_inner(), committed(&mut node.connect(), group));
        let possible = [last, last + 1].map(|offset| format!("orders-0={offset}"));
        assert!(possible.contains(&found[0]), "{last} was acknowledged, but found {found:?}");
    }
}

#[test]
fn the_offsets_topic_is_compacted_and_still_holds_everything() {
    let (mut node, mut admin) = start(&[
        ("offsets.topic.num.partitions", "1"),
        ("offsets.topic.segment.bytes", "1048576"),
        ("log.cleaner.backoff.ms", "20"),
    ]);
    let mut member = Member::new(&node).alone();
    assert_eq!((member.commit("refunds", 7), commit(&mut admin, "deleted", "orders", 1)), (OK, OK));
    assert_eq!(
        admin.call(3, &DeleteGroupsRequest { groups_names: vec!["deleted".into()] }).results[0].error_code,
        OK
    );
    // Three and a half segments.
    for offset in 1..=900 {
        let mut request = commit_request("busy", "orders", offset);
        request.topics[0].partitions[0].committed_metadata = Some("x".repeat(4000));
        assert_eq!(commit_errors(&admin.call(9, &request)), [OK]);
    }
    eventually("the offsets topic is compacted", || admin.fetch_all(OFFSETS_TOPIC, 0).len() < 450);

    let mut admin = crash(&mut node);
    assert_eq!(committed(&mut admin, "busy"), ["orders-0=900"]);
    assert_eq!(committed(&mut admin, GROUP), ["refunds-0=7"]);
    assert_eq!(describe(&mut admin, "deleted").group_state, "Dead");
    assert_eq!(describe(&mut admin, GROUP).members[0].member_id, member.id());
}

#[test]
fn a_damaged_offsets_log_is_reported_and_only_its_groups_are_unavailable() {
    let (mut node, mut admin) = start(&[("offsets.topic.num.partitions", "2")]);
    // These hash to partitions 1 and 0.
    let (damaged, intact) = ("a", "b");
    for offset in 1..=3 {
        assert_eq!(
            (commit(&mut admin, damaged, "orders", offset), commit(&mut admin, intact, "orders", offset)),
            (OK, OK)
        );
    }
    node.stop();
    let directory = node.data_dir().join("__consumer_offsets-1");
    let segment = directory.join("00000000000000000000.log");
    let mut bytes = fs::read(&segment).unwrap();
    bytes[80] ^= 1;
    fs::write(&segment, bytes).unwrap();
    node.restart();

    let mut admin = node.connect();
    eventually("the damage is reported", || node.logs().contains("cannot load this partition's groups"));
    assert_mentions(&node.logs(), &["__consumer_offsets-1"]);
    let fetch = OffsetFetchRequest { group_id: damaged.into(), topics: None, ..Default::default() };
    assert_eq!(admin.call(7, &fetch).error_code, ErrorCode::COORDINATOR_NOT_AVAILABLE);
    assert_eq!(commit(&mut admin, damaged, "orders", 4), ErrorCode::COORDINATOR_NOT_AVAILABLE);
    assert_eq!(committed(&mut admin, intact), ["orders-0=3"]);
    assert_eq!((node.http_get("/ready").0, node.metric("kasen_unloadable_group_partitions")), (200, 1));

    // The remedy that the report names.
    node.stop();
    fs::remove_dir_all(directory).unwrap();
    node.restart();
    assert_eq!(commit(&mut node.connect(), damaged, "orders", 4), OK);
    assert_eq!(node.metric("kasen_unloadable_group_partitions"), 0);
}

#[test]
fn deleting_the_offsets_topic_ends_its_groups() {
    let (node, mut admin) = start(&[]);
    let (mut member, mut newcomer) = (Member::new(&node).alone(), Member::new(&node));
    let pending = newcomer.start_join();
    member.await_rebalance();

    let delete = DeleteTopicsRequest {
        topic_names: vec![OFFSETS_TOPIC.into()],
        timeout_ms: NEVER_MS,
        ..Default::default()
    };
    assert_eq!(admin.call(5, &delete).responses[0].error_code, OK);
    assert_eq!(newcomer.connection.receive(pending).error_code, ErrorCode::NOT_COORDINATOR);
    assert_eq!(admin.call(3, &FindCoordinatorRequest::default()).error_code, OK);
    assert_eq!(member.heartbeat(), ErrorCode::UNKNOWN_MEMBER_ID);
}

#[test]
fn a_run_on_older_metadata_erases_no_offsets() {
    let (mut node, _) =
        start(&[("offsets.topic.num.partitions", "1"), ("offsets.retention.check.interval.ms", "20")]);
    let journal = node.data_dir().join("__cluster_metadata/quorum.journal");
    node.stop();
    let older = fs::read(&journal).unwrap();
    node.restart();
    let mut admin = node.connect();
    for topic in ["missing", "recreated"] {
        admin.create_topic(topic, 1, &[]);
        eventually("the offset is committed", || commit(&mut admin, GROUP, topic, 5) == OK);
    }
    node.stop();
    let newer = fs::read(&journal).unwrap();

    fs::write(&journal, older).unwrap();
    node.restart();
    let mut admin = node.connect();
    // As a client would, by using it.
    admin.create_topic("recreated", 1, &[]);
    let fleeting = OffsetCommitRequest { retention_time_ms: 0, ..commit_request("fleeting", "orders", 1) };
    eventually("the offset is committed", || commit_errors(&admin.call(2, &fleeting)) == [OK]);
    eventually("a sweep has run", || describe(&mut admin, "fleeting").group_state == "Dead");
    assert!(committed(&mut admin, GROUP).is_empty());
    node.stop();

    fs::write(&journal, newer).unwrap();
    node.restart();
    eventually("the groups are loaded", || node.http_get("/ready").0 == 200);
    assert_eq!(committed(&mut node.connect(), GROUP), ["missing-0=5", "recreated-0=5"]);
}
