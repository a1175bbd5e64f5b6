//! Stopping and starting nodes on purpose.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use kasen_client::{Client, ClientConfig, Producer, ProducerConfig, Record};
use kasen_wire::ErrorCode;
use rustix::process::Signal;

use super::*;

#[test]
fn sigterm_hands_over_partitions_and_the_quorum_before_the_node_ends() {
    let mut cluster = Cluster::start(3);
    let leaving = cluster.quorum_leader();
    cluster.create_topic(TOPIC, &[&led_by(leaving)], TWO_IN_SYNC);
    cluster.create_topic("single", &[&[leaving]], &[]);
    cluster.produce(TOPIC, 0, &["before"]);
    cluster.stop(leaving);
    assert_mentions(&cluster[leaving].logs(), &["handed over its partitions", "stopped"]);

    let others = all_but(&cluster, leaving);
    cluster.wait_for_brokers(&others);
    cluster.wait_for_leader("single", 0, -1);
    cluster.produce(TOPIC, 0, &["after"]);
    assert_ne!(cluster.quorum_leader(), leaving);
    assert_eq!(fencings(&cluster, &others), 0, "nobody had to notice its end");
}

#[test]
fn without_controlled_shutdown_the_end_is_noticed_like_a_crash() {
    let mut cluster =
        Cluster::builder().combined(&[1]).brokers(&[2]).set("controlled.shutdown.enable", "false").start();
    cluster.stop(2);
    cluster.wait_for_brokers(&[1]);
    eventually("the fencing is counted", || fencings(&cluster, &[1]) == 1);
}

#[test]
fn requests_that_are_waiting_are_answered_before_the_end() {
    let mut cluster = Cluster::builder().combined(&[1]).brokers(&[2, 3]).start();
    cluster.create_topic(TOPIC, &[&[2, 1, 3]], &[]);
    cluster.create_topic("single", &[&[2]], &[]);
    cluster.pause(3);
    let (mut producer, mut consumer) = (cluster[2].connect(), cluster[2].connect());
    let mut fetch = fetch_request("single", 0, 0);
    assert_eq!(consumer.call(12, &fetch).responses[0].partitions[0].error_code, ErrorCode::NONE);
    fetch.max_wait_ms = i32::MAX;
    let fetch = consumer.send(12, &fetch);
    let produce = producer.send(12, &produce_request(TOPIC, 0, -1, batch(&["waits for node 3"])));
    eventually("the record is stored", || cluster.stored_values(1, TOPIC, 0).len() == 1);

    cluster.stop(2);
    let refused = &producer.receive(produce).responses[0].partition_responses[0];
    assert_eq!(
        (refused.error_code, refused.current_leader.leader_id),
        (ErrorCode::NOT_LEADER_OR_FOLLOWER, 1)
    );
    assert_eq!(consumer.receive(fetch).error_code, ErrorCode::NONE);
}

#[test]
fn only_a_clean_stop_keeps_the_last_replica_eligible() {
    for is_clean in [true, false] {
        let mut cluster = Cluster::builder().controllers(&[100]).brokers(&[1, 2]).start();
        cluster.create_topic(TOPIC, &[&[1, 2]], TWO_IN_SYNC);
        cluster.produce(TOPIC, 0, &["kept"]);
        cluster.stop(2);
        if is_clean {
            cluster.stop(1)
        } else {
            cluster.kill(1)
        }
        cluster.restart(1);
        assert_eq!(cluster.partition(TOPIC, 0).leader, if is_clean { 1 } else { -1 }, "clean: {is_clean}");
    }
}

#[test]
fn a_whole_cluster_stops_at_once_and_starts_again() {
    let mut cluster = Cluster::start(3);
    cluster.create_topic(TOPIC, &[&[1, 2, 3]], TWO_IN_SYNC);
    cluster.produce(TOPIC, 0, &["kept"]);
    (1..=3).for_each(|id| cluster[id].process().signal(Signal::TERM));
    (1..=3).for_each(|id| assert_eq!(cluster[id].wait().code(), Some(0), "node {id}"));
    cluster.restart_all(&[1, 2, 3]);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2, 3]);
    assert_eq!(cluster.read_values(TOPIC, 0), ["kept"]);
}

#[test]
fn a_restart_right_after_a_kill_is_not_a_duplicate() {
    let mut cluster = Cluster::builder().combined(&[1, 2, 3]).brokers(&[4]).start();
    cluster.create_topic(TOPIC, &[&[4, 1, 2, 3]], TWO_IN_SYNC);
    let controller = cluster.quorum_leader();
    for id in [4, led_by(controller)[1], controller] {
        cluster.kill(id);
        cluster.restart(id);
        cluster.wait_for_isr(TOPIC, 0, &[1, 2, 3, 4]);
    }
}

#[test]
fn a_node_is_not_ready_until_its_replicas_are_in_sync() {
    let mut cluster = Cluster::builder().combined(&[1]).brokers(&[2, 3]).start();
    cluster.create_topic(TOPIC, &[&[2, 3]], &[]);
    cluster.stop(3);
    cluster.produce(TOPIC, 0, &["missed"]);
    cluster.pause(2);
    cluster.restart(3);
    wait_for_readiness(&cluster[3], 503, "1 of its replicas are not in sync");
    cluster.resume(2);
    wait_for_readiness(&cluster[3], 200, "ready");
    assert_eq!(cluster.stored_values(3, TOPIC, 0), ["missed"]);
}

#[test]
fn every_node_can_be_replaced_in_turn_by_waiting_for_ready() {
    let mut cluster = Cluster::start(3);
    cluster.create_topic(TOPIC, &[&[1, 2, 3]], TWO_IN_SYNC);
    cluster.produce(TOPIC, 0, &["kept"]);
    for id in 1..=3 {
        cluster.wipe(id);
        cluster.restart(id);
        wait_for_readiness(&cluster[id], 200, "ready");
    }
    assert_eq!(cluster.read_values(TOPIC, 0), ["kept"]);
}

#[test]
fn a_rolling_restart_under_load_fails_no_send() {
    let mut cluster = Cluster::start(3);
    cluster.create_topic(TOPIC, &[&led_by(1), &led_by(2), &led_by(3)], TWO_IN_SYNC);
    let (sent, is_over, bootstrap) = (AtomicUsize::new(0), AtomicBool::new(false), cluster.bootstrap());
    std::thread::scope(|scope| {
        let load = scope.spawn(|| send_until(&bootstrap, &sent, &is_over));
        let rolling = scope.spawn(|| {
            for id in 1..=3 {
                let before = sent.load(Ordering::Relaxed);
                eventually("more is sent", || sent.load(Ordering::Relaxed) > before + 100);
                cluster.restart(id);
                wait_for_readiness(&cluster[id], 200, "ready");
            }
        });
        let rolled = rolling.join();
        is_over.store(true, Ordering::Relaxed);
        load.join().expect("every send succeeds");
        rolled.expect("every node restarts");
    });
    for partition in 0..3 {
        let numbers = (partition..sent.load(Ordering::Relaxed)).step_by(3);
        let expected = Vec::from_iter(numbers.map(|number| number.to_string()));
        assert_eq!(cluster.read_values(TOPIC, partition as i32), expected);
    }
}

/// Sends the numbers from 0 on to the partitions in turn, and panics if one is not delivered.
#[tokio::main(flavor = "current_thread")]
async fn send_until(bootstrap: &str, sent: &AtomicUsize, is_over: &AtomicBool) {
    let client = Client::new(ClientConfig::new(bootstrap)).unwrap();
    let producer = Producer::new(&client, ProducerConfig::default()).unwrap();
    let mut deliveries = Vec::new();
    while !is_over.load(Ordering::Relaxed) {
        let number = sent.fetch_add(1, Ordering::Relaxed);
        let value = number.to_string();
        let record = Record::new(TOPIC).partition((number % 3) as i32).value(&value);
        deliveries.push(producer.send(record).await.unwrap());
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    for delivery in deliveries {
        delivery.await.unwrap();
    }
}
