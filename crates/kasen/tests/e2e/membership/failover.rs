//! How a dead or silent node is noticed. Sessions outlast a test's patience unless it shortens them.

use std::time::Duration;

use super::*;

fn kill_and_carry_on(cluster: &mut Cluster, victim: i32) {
    cluster.create_topic(TOPIC, &[&led_by(victim)], TWO_IN_SYNC);
    cluster.produce(TOPIC, 0, &["before"]);
    cluster.kill(victim);

    let others = all_but(cluster, victim);
    cluster.wait_for_brokers(&others);
    cluster.wait_for_isr(TOPIC, 0, &others);
    cluster.produce(TOPIC, 0, &["after"]);
    assert_eq!(cluster.read_values(TOPIC, 0), ["before", "after"]);
}

#[test]
fn a_killed_node_is_fenced_without_waiting_for_its_session() {
    let mut cluster = Cluster::start(3);
    let controller = cluster.quorum_leader();
    let victim = led_by(controller)[1];
    kill_and_carry_on(&mut cluster, victim);
    cluster[controller].wait_for_log("refuses connections");
    for (metric, value) in [
        ("kafka_brokers", 2),
        ("kasen_fenced_brokers", 1),
        ("kasen_fencings_total", 1),
        ("kasen_quorum_leader", controller as usize),
        (r#"kafka_topic_partition_under_replicated_partition{topic="orders",partition="0"}"#, 1),
        ("kasen_under_min_isr_partitions", 0),
        ("kasen_offline_partitions", 0),
    ] {
        assert_eq!(cluster[controller].metric(metric), value, "{metric}");
    }
}

#[test]
fn a_new_controller_fences_the_killed_one_and_nobody_else() {
    let mut cluster = Cluster::start(3);
    let victim = cluster.quorum_leader();
    let term = cluster[victim].metric("kasen_quorum_term");
    kill_and_carry_on(&mut cluster, victim);
    assert_eq!(fencings(&cluster, &all_but(&cluster, victim)), 1);
    let successor = &cluster[cluster.quorum_leader()];
    assert!(successor.metric("kasen_quorum_term") > term);
    assert!(successor.metric("kasen_quorum_elections_total") > 0);
}

#[test]
fn a_killed_broker_that_does_not_vote_is_fenced_and_comes_back() {
    let mut cluster = Cluster::builder().controllers(&[100]).brokers(&[1, 2, 3]).start();
    kill_and_carry_on(&mut cluster, 2);
    cluster.restart(2);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2, 3]);
    wait_for_readiness(&cluster[100], 200, "ready");
}

#[test]
fn partitions_that_lose_their_replicas_are_counted() {
    let mut cluster = Cluster::builder().combined(&[1]).brokers(&[2]).start();
    cluster.create_topic("single", &[&[2], &[1]], &[]);
    cluster.create_topic("double", &[&[1, 2]], TWO_IN_SYNC);
    cluster.kill(2);
    cluster.wait_for_brokers(&[1]);
    assert_eq!(cluster[1].metric("kasen_offline_partitions"), 1);
    assert_eq!(cluster[1].metric("kasen_under_min_isr_partitions"), 2);
}

#[test]
fn a_paused_node_is_fenced_when_its_session_ends_and_serves_again_when_it_wakes() {
    let mut cluster =
        Cluster::builder().combined(&[1, 2, 3]).set("broker.session.timeout.ms", "2000").start();
    let victim = led_by(cluster.quorum_leader())[1];
    cluster.create_topic(TOPIC, &[&led_by(victim)], TWO_IN_SYNC);
    cluster.produce(TOPIC, 0, &["before"]);
    cluster.pause(victim);
    cluster.wait_for_brokers(&all_but(&cluster, victim));
    cluster.produce(TOPIC, 0, &["after"]);

    cluster.resume(victim);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2, 3]);
    cluster.wait_for_same_logs(TOPIC, 0);
    assert_eq!(cluster.read_values(TOPIC, 0), ["before", "after"]);
}

#[test]
fn a_paused_controller_is_replaced_and_fenced() {
    let mut cluster = Cluster::builder().combined(&[1, 2, 3]).short_timeouts().start();
    let victim = cluster.quorum_leader();
    cluster.create_topic(TOPIC, &[&led_by(victim)], TWO_IN_SYNC);
    cluster.pause(victim);
    cluster.wait_for_brokers(&all_but(&cluster, victim));
    cluster.produce(TOPIC, 0, &["meanwhile"]);
    cluster.resume(victim);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2, 3]);
}

#[test]
fn a_controller_that_was_paused_holds_it_against_nobody() {
    const SESSION: Duration = Duration::from_secs(4);
    let mut cluster = Cluster::builder()
        .controllers(&[100])
        .brokers(&[1, 2])
        .set("broker.session.timeout.ms", &SESSION.as_millis().to_string())
        .start();
    // With the brokers asleep too, no heartbeat is waiting for the controller when it wakes.
    [100, 1, 2].into_iter().for_each(|id| cluster.pause(id));
    std::thread::sleep(SESSION + Duration::from_millis(100));
    cluster.resume(100);
    let created = Connection::open(&cluster[100].controller_address()).call(7, &creation(TOPIC, 0));
    assert_eq!(created.topics[0].error_message, None, "brokers are left to place it on");
    [1, 2].into_iter().for_each(|id| cluster.resume(id));
    cluster.produce(TOPIC, 0, &["awake"]);
    assert_eq!(fencings(&cluster, &[100]), 0);
}

#[test]
fn clients_that_use_up_the_connections_do_not_keep_nodes_apart() {
    let mut cluster = Cluster::builder().combined(&[1]).set_on(1, "max.connections", "2").start();
    eventually("the harness has hung up", || cluster[1].metric("kasen_connections") == 0);
    let mut clients = [cluster[1].connect(), cluster[1].connect()];
    clients[0].create_topic("first", 1, &[]);
    clients[1].create_topic("second", 1, &[]);
    cluster[1].connect().expect_close();
    cluster.add(2, Roles::Broker).restart();
}

#[test]
fn an_inter_broker_listener_of_its_own_is_exempt_from_the_limits_on_clients() {
    let port = reserve_port();
    let controller = format!("127.0.0.1:{}", port.number);
    let node = Node::with(&[
        ("listeners", &format!("PLAINTEXT://127.0.0.1:0,NODES://127.0.0.1:0,CONTROLLER://{controller}")),
        ("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,NODES:PLAINTEXT,CONTROLLER:PLAINTEXT"),
        ("controller.listener.names", "CONTROLLER"),
        ("controller.quorum.bootstrap.servers", &controller),
        ("inter.broker.listener.name", "NODES"),
        ("max.connections", "1"),
    ]);
    let mut client = node.connect();
    client.create_topic(TOPIC, 1, &[]);
    node.connect().expect_close();
    assert!(Connection::open(&node.listener("NODES")).partition(TOPIC, 0).is_some());
}

#[test]
fn leadership_returns_to_the_preferred_replica_by_itself() {
    let mut cluster = Cluster::builder()
        .combined(&[1])
        .brokers(&[2])
        .set("leader.imbalance.check.interval.seconds", "1")
        .start();
    cluster.create_topic(TOPIC, &[&[2, 1]], &[]);
    cluster.stop(2);
    cluster.wait_for_leader(TOPIC, 0, 1);
    cluster.restart(2);
    cluster.wait_for_leader(TOPIC, 0, 2);
}
