//! When moves begin, how fast they go, and what they survive.

use std::time::{Duration, Instant};

use super::*;
use crate::controller::creation;
use crate::controller::reassignment::start_move;
use crate::tiering::{Bucket, create_tiered, fill_and_offload, first_stored, numbered};

const MOVING: &str = "kasen_balancer_moving_partitions";
const MOVES: &str = "kasen_balancer_moves_total";

#[test]
fn a_new_broker_gets_its_share_unasked_under_writes_and_then_nothing_moves() {
    let mut cluster = with_brokers(&[1, 2]).set_all(OFTEN).set(RATE, "200000").start();
    assert!(!cluster.call(7, &creation(TOPIC, 6, 2)).topics[0].error_code.is_error());
    let mut orders = Orders(vec![Vec::new(); 6]);
    orders.write(&cluster, 5, 10_000);
    add_broker(&mut cluster, 3);
    retry("the cluster is even", || {
        orders.write(&cluster, 1, 10);
        orders.check_shares(&cluster, &[(1, [4, 2]), (2, [4, 2]), (3, [4, 2])])
    });
    orders.assert_whole(&cluster);

    wait_for_rounds(&cluster[CONTROLLER]);
    let before = (orders.states(&cluster), cluster[CONTROLLER].metric(MOVES));
    wait_for_rounds(&cluster[CONTROLLER]);
    assert_eq!((orders.states(&cluster), cluster[CONTROLLER].metric(MOVES)), before);
    assert!(before.1 >= 4 && cluster[CONTROLLER].metric(MOVING) == 0);
}

#[test]
fn a_cluster_within_the_tolerance_is_left_alone() {
    const TOLERANCE: &str = "auto.balance.tolerance.percent";
    let cluster =
        Cluster::builder().combined(&[1]).brokers(&[2]).set_all(ON_REQUEST).set(TOLERANCE, "30").start();
    Orders::free(&cluster, &[&[1], &[1], &[1], &[1], &[1], &[2], &[2], &[2]], &[]);
    let moves = || run(&cluster[1], "balance --dry-run")["moves"].as_array().unwrap().len();
    assert_eq!(moves(), 0);
    cluster.set_broker_config(None, TOLERANCE, "10");
    eventually("one move is due", || moves() == 1);
}

#[test]
fn a_dry_run_moves_nothing_and_shows_what_a_real_one_does() {
    let cluster = Cluster::builder().combined(&[1]).brokers(&[2]).set_all(ON_REQUEST).set_all(OFTEN).start();
    let orders = Orders::free(&cluster, &[&[1][..]; 4], &[]);
    let before = orders.states(&cluster);
    let plan = run(&cluster[2], "balance --dry-run");
    let new = &plan["nodes"][1];
    assert_eq!([&new["node"], &new["now"]["replicas"], &new["planned"]["replicas"]], [2, 0, 2]);
    assert_eq!(run(&cluster[1], "balance --dry-run"), plan);
    assert_eq!((orders.states(&cluster), cluster[1].metric(MOVES)), (before, 0));

    assert_eq!(run(&cluster[1], "balance"), plan);
    for planned in plan["moves"].as_array().unwrap() {
        cluster.wait_for_leader(TOPIC, planned["partition"].as_i64().unwrap() as i32, 2);
    }
    assert_eq!(cluster[1].metric(MOVES), 2);
}

#[test]
fn assignments_made_by_hand_stay_until_they_are_unpinned() {
    let mut cluster = with_brokers(&[1, 2]).set_all(OFTEN).start();
    let orders = Orders::pinned(&cluster, &[&[1][..]; 4], &[]);
    cluster.restart(CONTROLLER);
    wait_for_rounds(&cluster[CONTROLLER]);
    orders.check_shares(&cluster, &[(1, [4, 4])]).unwrap();
    run(&cluster[1], &format!("balance --unpin {TOPIC}"));
    orders.wait_for_shares(&cluster, &[(1, [2, 2]), (2, [2, 2])]);

    (0..4).for_each(|index| start_move(&cluster, index, &[2]));
    orders.wait_for_shares(&cluster, &[(2, [4, 4])]);
    // A request also lifts the rule against moving back.
    assert_eq!(run(&cluster[1], "balance")["pinned"], 4);
    orders.check_shares(&cluster, &[(2, [4, 4])]).unwrap();
}

#[test]
fn moves_keep_to_the_rate_and_the_number_and_other_replicas_do_not_wait() {
    let builder = Cluster::builder().combined(&[1]).brokers(&[2]).set("auto.balance.max.moves", "1");
    let cluster = builder.set_all(ON_REQUEST).set_all(CRAWLING).start();
    let mut orders = Orders::free(&cluster, &[&[1][..]; 4], &[]);
    orders.write(&cluster, 10, 10_000);
    let command = begin(&cluster[1], "balance");
    let copied = || (0..4).map(|index| cluster.stored_batches(2, TOPIC, index).len()).sum::<usize>();
    eventually("a move has begun", || copied() > 0);
    cluster.create_topic("other", &[&[1, 2]], TWO_IN_SYNC);
    (0..10).for_each(|_| _ = cluster.produce("other", 0, &[&"x".repeat(10_000)]));
    assert_eq!((copied(), cluster[2].metric(MOVING), command.is_running()), (1, 1, true));

    let began = Instant::now();
    cluster.set_broker_config(None, RATE, "100000");
    finish(command);
    assert!(began.elapsed() > Duration::from_millis(1200), "190 kB took {:?}", began.elapsed());
    orders.wait_for_shares(&cluster, &[(1, [2, 2]), (2, [2, 2])]);
    orders.assert_whole(&cluster);
}

#[test]
fn the_next_controller_completes_the_moves_and_begins_the_rest() {
    let builder = Cluster::builder().controllers(&[101, 102, 103]).brokers(&[1, 2]);
    let mut cluster =
        builder.set_all(ON_REQUEST).set_all(CRAWLING).set("auto.balance.max.moves", "1").start();
    let mut orders = Orders::free(&cluster, &[&[1][..]; 6], &[]);
    orders.write(&cluster, 3, 1000);
    let command = begin(&cluster[1], "balance");
    eventually("a move has begun", || cluster[1].metric(MOVING) == 1);
    cluster.kill(cluster.quorum_leader());
    orders.write(&cluster, 1, 1000);
    cluster.quorum_leader();
    assert_eq!((cluster[1].metric(MOVING), command.is_running()), (1, true));

    lift_throttle(&cluster);
    finish(command);
    orders.wait_for_shares(&cluster, &[(1, [3, 3]), (2, [3, 3])]);
    orders.assert_whole(&cluster);
}

#[test]
fn of_a_tiered_partition_only_what_is_not_in_the_bucket_is_moved() {
    let bucket = Bucket::directory();
    let cluster = bucket.cluster().combined(&[1]).brokers(&[2]).set_all(ON_REQUEST).start();
    create_tiered(&cluster, TOPIC, &[&[1], &[1]], &[]);
    let ends = [0, 1].map(|index| fill_and_offload(&cluster, TOPIC, index, 5));
    run(&cluster[1], "balance --unpin-all");
    let index = run(&cluster[1], "balance")["moves"][0]["partition"].as_i64().unwrap() as i32;
    cluster.wait_for_leader(TOPIC, index, 2);
    assert_ne!(first_stored(&cluster, 2, TOPIC, index), Some(0));
    assert_eq!(cluster.read_values(TOPIC, index), numbered(0..ends[index as usize]));
}
