//! Nodes that die or are decommissioned.

use std::time::{Duration, Instant};

use super::*;
use crate::controller::kill_broker;
use crate::controller::reassignment::wait_until_log_is_gone;
use crate::tiering::{Bucket, create_tiered, fill_and_offload, numbered};

const TIMEOUT: &str = "auto.balance.dead.node.timeout.ms";
const PAIRS: &[&[i32]] = &[&[1, 2], &[2, 3], &[3, 1]];

#[track_caller]
fn wait_until_gone_from(cluster: &Cluster, id: i32) {
    for index in 0..3 {
        let is_rebuilt = |it: &PartitionState| !it.replicas.contains(&id) && it.isr.len() == 2;
        cluster.wait_for_partition(TOPIC, index, &format!("node {id} is replaced"), is_rebuilt);
    }
}

#[test]
fn a_dead_nodes_replicas_are_rebuilt_after_the_set_time_and_no_sooner() {
    let mut cluster = with_brokers(&[1, 2, 3]).set(TIMEOUT, "3000").start();
    let mut orders = Orders::pinned(&cluster, PAIRS, TWO_IN_SYNC);
    orders.write(&cluster, 2, 100);
    let died = Instant::now();
    kill_broker(&mut cluster, 3);
    eventually("a rebuild has begun", || cluster[CONTROLLER].metric("kasen_balancer_moves_total") > 0);
    assert!(died.elapsed() >= Duration::from_secs(3));
    wait_until_gone_from(&cluster, 3);
    orders.write(&cluster, 1, 100);
    orders.assert_whole(&cluster);
    cluster.restart(3);
    wait_until_log_is_gone(&cluster, 3);
}

#[test]
fn a_node_that_is_waited_for_keeps_its_replicas_and_holds_up_balancing() {
    let mut cluster = with_brokers(&[1, 2, 3]).set_all(OFTEN).set(TIMEOUT, "-1").start();
    let orders = Orders::pinned(&cluster, &[&[1], &[1], &[1]], &[]);
    cluster.create_topic("pair", &[&[1, 3]], &[]);
    kill_broker(&mut cluster, 3);
    run(&cluster[1], "balance --unpin-all");
    wait_for_rounds(&cluster[CONTROLLER]);
    assert_eq!(cluster[CONTROLLER].metric("kasen_balancer_moves_total"), 0);
    assert_mentions(&run(&cluster[1], "balance --dry-run")["obstacles"].to_string(), &["node 3", "is down"]);
    cluster.restart(3);
    eventually("node 2 has its share", || orders.states(&cluster).iter().any(|it| it.isr == [2]));
}

#[test]
fn the_active_controller_is_emptied_with_progress_and_then_exits() {
    let mut cluster = Cluster::builder().combined(&[1, 2, 3]).set_all(ON_REQUEST).set_all(CRAWLING).start();
    let mut orders = Orders::pinned(&cluster, PAIRS, TWO_IN_SYNC);
    orders.write(&cluster, 3, 1000);
    let leaving = cluster.quorum_leader();
    let staying = Vec::from_iter((1..=3).filter(|&id| id != leaving));
    let decommission = format!("decommission {leaving}");
    let progress = || run(&cluster[staying[0]], &format!("{decommission} --progress"));

    let command = begin(&cluster[staying[0]], &decommission);
    eventually("both replicas move", || cluster[leaving].metric("kasen_balancer_moving_partitions") == 2);
    let midway = progress();
    assert_eq!(midway["stage"], "moving");
    assert_eq!([&midway["replicas_at_start"], &midway["replicas_left"]], [2, 2]);
    assert!(midway["bytes_left"].as_u64().unwrap() > 6000, "{midway}");

    lift_throttle(&cluster);
    assert_eq!(finish(command)["stage"], "done");
    assert_eq!(progress()["replicas_left"], 0);
    cluster[leaving].wait();
    assert_mentions(&cluster[leaving].logs(), &["was unregistered"]);
    cluster.wait_for_voters(&staying);
    cluster.wait_for_brokers(&staying);
    wait_until_gone_from(&cluster, leaving);
    orders.write(&cluster, 1, 10);
    orders.assert_whole(&cluster);
}

#[test]
fn a_dead_voter_is_emptied_and_removed() {
    let mut cluster = Cluster::builder().combined(&[1, 2, 3]).set_all(ON_REQUEST).start();
    let mut orders = Orders::pinned(&cluster, PAIRS, TWO_IN_SYNC);
    orders.write(&cluster, 2, 100);
    kill_broker(&mut cluster, 3);
    let end = run(&cluster[1], "decommission 3");
    assert_eq!((&end["stage"], &end["replicas_at_start"]), (&"done".into(), &2.into()));
    cluster.wait_for_voters(&[1, 2]);
    eventually("it is unregistered", || cluster[1].metric("kasen_fenced_brokers") == 0);
    wait_until_gone_from(&cluster, 3);
    orders.write(&cluster, 1, 100);
    orders.assert_whole(&cluster);
}

#[test]
fn a_decommission_never_gives_up_the_only_copy_and_can_be_cancelled() {
    let mut cluster = Cluster::builder().combined(&[1]).brokers(&[2]).set_all(ON_REQUEST).start();
    let mut orders = Orders::pinned(&cluster, &[&[2]], &[]);
    orders.write(&cluster, 1, 10);
    kill_broker(&mut cluster, 2);
    run(&cluster[1], "decommission 2 --no-wait");
    let obstacle = retry("the obstacle is named", || {
        let progress = run(&cluster[1], "decommission 2 --progress");
        progress["obstacle"].as_str().map(str::to_owned).ok_or(progress.to_string())
    });
    assert_mentions(&obstacle, &["orders-0", "no leader"]);

    run(&cluster[1], "decommission 2 --cancel");
    cluster.restart(2);
    cluster.create_topic("both", &[&[1, 2]], &[]);
    orders.assert_whole(&cluster);
    assert_eq!(cluster.partition(TOPIC, 0).replicas, [2]);
    assert_mentions(
        &begin(&cluster[1], "decommission 2").failure_line(),
        &["both-0", "replication factor of 2"],
    );
}

#[test]
fn a_partition_whose_records_are_returning_from_the_bucket_leaves_a_dead_node_whole() {
    let bucket = Bucket::directory();
    let mut cluster = bucket.three_brokers().set_all(ON_REQUEST).start();
    create_tiered(&cluster, TOPIC, &[&[1, 2]], &[]);
    let end = fill_and_offload(&cluster, TOPIC, 0, 5);
    kill_broker(&mut cluster, 2);
    cluster.set_topic_config(TOPIC, "remote.log.restore.on.disable", "true");
    cluster.set_topic_config(TOPIC, "remote.storage.enable", "false");
    assert_eq!(run(&cluster[1], "decommission 2")["stage"], "done");

    eventually("the objects have gone", || bucket.objects().is_empty());
    for id in [1, 3] {
        assert_eq!(cluster.stored_values(id, TOPIC, 0), numbered(0..end), "on node {id}");
    }
}
