//! Coordinators in a cluster. Its controller runs apart, so that a broker's fault leaves the quorum alone.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::thread;

use kasen_wire::messages::elect_leaders_request::TopicPartitions;
use kasen_wire::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};

use super::*;

/// For tests that wait it out. Their other commits may time out too on a busy machine, and are retried.
const SHORT_COMMIT_TIMEOUT: (&str, &str) = ("offsets.commit.timeout.ms", "300");

pub fn brokers(settings: &[(&str, &str)]) -> ClusterBuilder {
    let builder = Cluster::builder().controllers(&[100]).brokers(&[1, 2, 3]);
    let builder = builder.set("offsets.commit.timeout.ms", "60000");
    settings.iter().fold(builder, |builder, (key, value)| builder.set(key, value))
}

/// Node 1 coordinates every group, and node 2 is next in line.
pub fn start_cluster(builder: ClusterBuilder, offsets_configs: &[(&str, &str)]) -> Cluster {
    let cluster = builder.start();
    cluster.create_topic(OFFSETS_TOPIC, &[&[1, 2, 3]], offsets_configs);
    cluster.create_topic("orders", &[&[2]], &[]);
    cluster.create_topic("refunds", &[&[2]], &[]);
    coordinator(&cluster, GROUP);
    cluster
}

fn fetch_offsets(connection: &mut Connection, group: &str) -> OffsetFetchResponse {
    connection.call(7, &OffsetFetchRequest { group_id: group.into(), topics: None, ..Default::default() })
}

/// Finds it as a client does, and waits until it serves.
pub fn coordinator(cluster: &Cluster, group: &str) -> (i32, Connection) {
    retry("the group has a coordinator", || {
        let found = cluster.call(3, &FindCoordinatorRequest { key: group.into(), ..Default::default() });
        if found.error_code != OK || !cluster[found.node_id].is_up() {
            return Err(format!("{found:?}"));
        }
        let mut connection = Connection::open(&format!("{}:{}", found.host, found.port));
        match fetch_offsets(&mut connection, group).error_code {
            OK => Ok((found.node_id, connection)),
            error => Err(format!("{error:?}")),
        }
    })
}

fn commit_patiently(connection: &mut Connection, topic: &str, offset: i64) {
    eventually("the offset is committed", || commit(connection, GROUP, topic, offset) == OK);
}

pub fn return_leadership_to_node_1(cluster: &Cluster) {
    cluster.wait_for_isr(OFFSETS_TOPIC, 0, &[1, 2, 3]);
    let partitions = vec![TopicPartitions { topic: OFFSETS_TOPIC.into(), partitions: vec![0] }];
    cluster.call(2, &ElectLeadersRequest { topic_partitions: Some(partitions), ..Default::default() });
    cluster.wait_for_leader(OFFSETS_TOPIC, 0, 1);
}

fn tombstones(cluster: &Cluster, partition: i32) -> usize {
    cluster.read_all(OFFSETS_TOPIC, partition).iter().filter(|record| record.value.is_none()).count()
}

fn delete_refunds(cluster: &Cluster) {
    let delete = DeleteTopicsRequest {
        topic_names: vec!["refunds".into()],
        timeout_ms: NEVER_MS,
        ..Default::default()
    };
    assert_eq!(cluster.call(5, &delete).responses[0].error_code, OK);
}

#[test]
fn a_replaced_leader_that_is_cut_off_tells_neither_old_offsets_nor_an_old_end() {
    // The second time it reaches its successor, and only the news of the election is kept from it.
    for unreachable in [&[2, 3, 100][..], &[100]] {
        let cluster = start_cluster(brokers(&[]).cuttable().short_timeouts(), &[]);
        cluster.wait_for_isr(OFFSETS_TOPIC, 0, &[1, 2, 3]);
        let (deposed, mut stale) = coordinator(&cluster, GROUP);
        commit_patiently(&mut stale, "orders", 5);
        unreachable.iter().filter(|&&id| id != deposed).for_each(|&id| cluster.cut(deposed, id));

        let mut others = [deposed % 3 + 1, (deposed + 1) % 3 + 1].map(|id| cluster[id].connect());
        eventually("a successor commits", || {
            others.iter_mut().any(|it| commit(it, GROUP, "orders", 9) == OK)
        });
        assert_eq!(fetch_offsets(&mut stale, GROUP).error_code, ErrorCode::NOT_COORDINATOR);
        let end = ListOffsetsPartition { timestamp: -1, ..Default::default() };
        let topics = vec![ListOffsetsTopic { name: OFFSETS_TOPIC.into(), partitions: vec![end] }];
        let ends = stale.call(7, &ListOffsetsRequest { topics, ..Default::default() });
        assert_eq!(ends.topics[0].partitions[0].error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER);
    }
}

#[test]
fn members_and_offsets_with_their_epochs_move_to_the_next_coordinator_and_back() {
    let mut cluster = start_cluster(brokers(&[]), &[]);
    let (mut leader, mut replaced) = pair(Member::new(&cluster[1]), Member::instance(&cluster[1], "second"));
    let mut restarted = Member::instance(&cluster[1], "second");
    restarted.join();
    let mut request = commit_request("outsider", "orders", 5);
    request.topics[0].partitions[0].committed_leader_epoch = 7;
    assert_eq!(commit_errors(&cluster[1].connect().call(9, &request)), [OK]);
    assert_eq!(commit(&mut cluster[2].connect(), GROUP, "orders", 1), ErrorCode::NOT_COORDINATOR);

    cluster.kill(1);
    let (successor, mut admin) = coordinator(&cluster, GROUP);
    let fetched = &fetch_offsets(&mut admin, "outsider").topics[0].partitions[0];
    assert_eq!((fetched.committed_offset, fetched.committed_leader_epoch), (5, 7));
    for member in [&mut leader, &mut replaced, &mut restarted] {
        member.connection = cluster[successor].connect();
    }
    assert_eq!(replaced.heartbeat(), ErrorCode::FENCED_INSTANCE_ID);
    assert_eq!((leader.heartbeat(), restarted.heartbeat()), (OK, OK));
    assert_eq!((leader.sync(), restarted.sync()), (leader.id().into(), replaced.id().into()));
    eventually("the member commits", || leader.commit("orders", 6) == OK);

    cluster.restart(1);
    cluster.wait_for_isr(OFFSETS_TOPIC, 0, &[1, 2, 3]);
    let (_, mut admin) = coordinator(&cluster, GROUP);
    let mut newcomer = Member::new(&cluster[successor]);
    let pending = newcomer.start_join();
    leader.await_rebalance();
    return_leadership_to_node_1(&cluster);
    assert_eq!(newcomer.connection.receive(pending).error_code, ErrorCode::NOT_COORDINATOR);
    assert_eq!(fetch_offsets(&mut admin, GROUP).error_code, ErrorCode::NOT_COORDINATOR);
    assert!(admin.call(4, &ListGroupsRequest::default()).groups.is_empty());

    (_, leader.connection) = coordinator(&cluster, GROUP);
    assert_eq!(committed(&mut leader.connection, GROUP), ["orders-0=6"]);
    assert_eq!(leader.heartbeat(), OK);
}

#[test]
fn every_acknowledged_commit_survives_the_loss_of_the_coordinators_disk() {
    let mut cluster = start_cluster(brokers(&[]), &[("min.insync.replicas", "2")]);
    let acknowledged = ["a", "b", "c"].map(|group| (group, AtomicI64::new(0)));
    thread::scope(|scope| {
        for (group, last) in &acknowledged {
            let mut client = cluster[1].connect();
            scope.spawn(move || {
                let next = || commit_request(group, "orders", last.load(Relaxed) + 1);
                while let Ok(response) = client.try_call(9, &next()) {
                    assert_eq!(commit_errors(&response), [OK]);
                    last.fetch_add(1, Relaxed);
                }
            });
        }
        eventually("all are committing", || acknowledged.iter().all(|(_, last)| last.load(Relaxed) > 20));
        cluster.wipe(1);
    });
    for (group, last) in acknowledged {
        let (last, found) = (last.into_inner(), committed(&mut coordinator(&cluster, group).1, group));
        let possible = [last, last + 1].map(|offset| format!("orders-0={offset}"));
        assert!(possible.contains(&found[0]), "{last} was acknowledged, but found {found:?}");
    }
}

#[test]
fn a_change_that_is_not_replicated_is_neither_acknowledged_nor_shown_and_never_comes_back() {
    let mut cluster = start_cluster(brokers(&[SHORT_COMMIT_TIMEOUT]).cuttable(), &[]);
    let mut admin = cluster[1].connect();
    commit_patiently(&mut admin, "orders", 1);
    let mut member = Member::new(&cluster[1]);
    member.join();

    cluster.cut(2, 1);
    cluster.cut(3, 1);
    assert_eq!(member.try_sync().error_code, ErrorCode::COORDINATOR_NOT_AVAILABLE);
    assert_eq!(member.commit("orders", 2), ErrorCode::COORDINATOR_NOT_AVAILABLE);
    let fetched = fetch_offsets(&mut admin, GROUP);
    assert_eq!((fetched.error_code, fetched.topics.len()), (ErrorCode::COORDINATOR_NOT_AVAILABLE, 0));

    cluster.kill(1);
    assert_eq!(committed(&mut coordinator(&cluster, GROUP).1, GROUP), ["orders-0=1"]);
    cluster.heal();
    cluster.restart(1);
    return_leadership_to_node_1(&cluster);
    (_, member.connection) = coordinator(&cluster, GROUP);
    assert_eq!(committed(&mut member.connection, GROUP), ["orders-0=1"]);
    assert_eq!(member.heartbeat(), ErrorCode::UNKNOWN_MEMBER_ID);
}

#[test]
fn a_new_coordinator_waits_for_its_log_to_commit_while_its_node_stays_ready() {
    let mut cluster = start_cluster(brokers(&[SHORT_COMMIT_TIMEOUT]), &[]);
    let mut admin = cluster[1].connect();
    commit_patiently(&mut admin, "refunds", 1);
    let before = cluster.stored_batches(2, OFFSETS_TOPIC, 0).len();
    cluster.pause(3);
    assert_eq!(commit(&mut admin, GROUP, "orders", 2), ErrorCode::COORDINATOR_NOT_AVAILABLE);
    eventually("node 2 has it", || cluster.stored_batches(2, OFFSETS_TOPIC, 0).len() > before);

    cluster.kill(1);
    cluster.wait_for_leader(OFFSETS_TOPIC, 0, 2);
    delete_refunds(&cluster);
    let mut admin = cluster[2].connect();
    assert_eq!(fetch_offsets(&mut admin, GROUP).error_code, ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
    eventually("the node is ready", || cluster[2].http_get("/ready").0 == 200);

    cluster.resume(3);
    assert_eq!(committed(&mut coordinator(&cluster, GROUP).1, GROUP), ["orders-0=2"]);
    eventually("the offset of the topic deleted meanwhile is removed", || tombstones(&cluster, 0) == 1);
}

#[test]
fn with_too_few_replicas_in_sync_changes_are_refused_and_a_stable_group_carries_on() {
    let mut cluster = start_cluster(brokers(&[]), &[("min.insync.replicas", "3")]);
    let mut member = Member::new(&cluster[1]).alone();
    assert_eq!((member.commit("orders", 1), member.commit("refunds", 1)), (OK, OK));

    cluster.kill(3);
    cluster.wait_for_isr(OFFSETS_TOPIC, 0, &[1, 2]);
    delete_refunds(&cluster);
    assert_eq!(member.commit("orders", 2), ErrorCode::COORDINATOR_NOT_AVAILABLE);
    assert_eq!(Member::new(&cluster[1]).try_join(), ErrorCode::COORDINATOR_NOT_AVAILABLE);
    assert_eq!(member.heartbeat(), OK);
    assert_eq!(committed(&mut member.connection, GROUP), ["orders-0=1"]);

    cluster.restart(3);
    eventually("the member commits", || member.commit("orders", 3) == OK);
    eventually("the deleted topic's offset is removed", || tombstones(&cluster, 0) == 1);
}

#[test]
fn any_node_creates_a_replicated_offsets_topic_and_every_coordinator_forgets_a_deleted_topic() {
    let cluster = brokers(&[("offsets.topic.num.partitions", "3")]).start();
    cluster.create_topic("refunds", &[&[2]], &[]);
    // These hash to partitions 0, 1 and 2.
    let mut coordinators = ["c", "a", "b"].map(|group| {
        let (id, mut connection) = coordinator(&cluster, group);
        assert_eq!(commit(&mut connection, group, "refunds", 1), OK);
        id
    });
    coordinators.sort_unstable();
    assert_eq!(coordinators, [1, 2, 3]);

    delete_refunds(&cluster);
    for partition in 0..3 {
        cluster.wait_for_isr(OFFSETS_TOPIC, partition, &[1, 2, 3]);
        eventually("the offset is removed", || tombstones(&cluster, partition) == 1);
    }
}

#[test]
fn a_followers_copy_is_compacted_and_still_holds_everything() {
    let builder = brokers(&[("log.cleaner.backoff.ms", "20"), ("offset.metadata.max.bytes", "30000")]);
    let mut cluster = start_cluster(builder, &[("segment.bytes", "1048576")]);
    let mut admin = cluster[1].connect();
    assert_eq!(commit(&mut admin, GROUP, "refunds", 7), OK);
    // Two and a third segments.
    for offset in 1..=80 {
        let mut request = commit_request(GROUP, "orders", offset);
        request.topics[0].partitions[0].committed_metadata = Some("x".repeat(30_000));
        assert_eq!(commit_errors(&admin.call(9, &request)), [OK]);
    }
    for follower in [2, 3] {
        eventually("its copy is compacted", || cluster.stored_batches(follower, OFFSETS_TOPIC, 0).len() < 40);
    }

    cluster.stop(1);
    assert_eq!(committed(&mut coordinator(&cluster, GROUP).1, GROUP), ["orders-0=80", "refunds-0=7"]);
}
