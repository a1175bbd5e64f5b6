//! Each thing that is evened out.

use std::collections::BTreeSet;

use super::*;
use crate::controller::kill_broker;

#[test]
fn disks_are_evened_out_though_the_counts_are_even_already() {
    let cluster = Cluster::builder().combined(&[1]).brokers(&[2]).set_all(ON_REQUEST).start();
    let mut orders = Orders::free(&cluster, &[&[1][..], &[2]].repeat(4), &[]);
    [0, 2, 4, 6].repeat(3).into_iter().for_each(|index| orders.write_to(&cluster, index, 900_000));
    let plan = run(&cluster[2], "balance");
    assert_eq!(plan["bytes"].as_u64().unwrap() / 900_000, 6, "{plan}");
    orders.wait_for_shares(&cluster, &[(1, [4, 4]), (2, [4, 4])]);
    let stored = |id| (0..8).map(|index| cluster.stored_batches(id, TOPIC, index).len()).sum::<usize>();
    eventually("each disk has half", || [1, 2].map(stored) == [6, 6]);
    orders.assert_whole(&cluster);
}

#[test]
fn a_broker_gets_nothing_that_would_leave_too_little_of_its_disk_free() {
    const FREE: &str = "auto.balance.min.free.percent";
    let cluster =
        Cluster::builder().combined(&[1]).brokers(&[2]).set_all(ON_REQUEST).set(FREE, "100").start();
    Orders::free(&cluster, &[&[1][..]; 4], &[]).write(&cluster, 1, 1000);
    let moves = || run(&cluster[1], "balance --dry-run")["moves"].as_array().unwrap().len();
    assert_eq!(moves(), 0);
    cluster.set_broker_config(None, FREE, "0");
    eventually("two moves are due", || moves() == 2);
}

#[test]
fn partitions_that_are_written_much_are_parted() {
    let builder =
        Cluster::builder().combined(&[1]).brokers(&[2]).set("log.retention.check.interval.ms", "20");
    let cluster = builder.set_all(ON_REQUEST).set("auto.balance.interval.ms", "1000").start();
    // So little is kept that disks are no reason to move.
    let small = [("retention.bytes", "1"), ("internal.segment.bytes", "400000")];
    let mut orders = Orders::free(&cluster, &[&[1][..], &[2]].repeat(4), &small);
    assert_eq!(run(&cluster[1], "balance --dry-run")["moves"], Value::Array(Vec::new()));
    cluster.set_broker_config(None, "auto.balance.enable", "true");
    eventually("the two are on different brokers", || {
        [0, 2].into_iter().for_each(|index| orders.write_to(&cluster, index, 300_000));
        cluster.leader(TOPIC, 0) != cluster.leader(TOPIC, 2)
    });
    orders.wait_for_shares(&cluster, &[(1, [4, 4]), (2, [4, 4])]);
}

#[test]
fn partitions_that_are_read_much_get_different_leaders_and_nothing_is_copied() {
    let cluster = Cluster::builder().combined(&[1]).brokers(&[2]).set_all(ON_REQUEST).start();
    let mut orders = Orders::free(&cluster, &[&[1, 2][..], &[2, 1]].repeat(4), &[]);
    [0, 2].into_iter().for_each(|index| orders.write_to(&cluster, index, 900_000));
    // The first look only begins the counting, so it does not see those writes.
    run(&cluster[1], "balance --dry-run");
    eventually("the two have different leaders", || {
        [0, 2].repeat(3).into_iter().for_each(|index| drop(cluster.read_all(TOPIC, index)));
        assert_eq!(run(&cluster[1], "balance")["bytes"], 0);
        cluster.leader(TOPIC, 0) != cluster.leader(TOPIC, 2)
    });
    orders.wait_for_shares(&cluster, &[(1, [8, 4]), (2, [8, 4])]);
}

#[test]
fn leaders_are_evened_out_and_return_after_a_restart() {
    const EVEN: &[(i32, [usize; 2])] = &[(1, [6, 2]), (2, [6, 2]), (3, [6, 2])];
    let mut cluster = Cluster::builder().combined(&[1]).brokers(&[2, 3]).set_all(ON_REQUEST).start();
    let orders = Orders::free(&cluster, &[&[1, 2, 3][..]; 6], &[]);
    let plan = run(&cluster[1], "balance");
    assert_eq!(
        Vec::from_iter(plan["moves"].as_array().unwrap().iter().map(|it| &it["reason"])),
        ["leaders"; 4]
    );
    orders.wait_for_shares(&cluster, EVEN);

    kill_broker(&mut cluster, 3);
    cluster.restart(3);
    (0..6).for_each(|index| cluster.wait_for_isr(TOPIC, index, &[1, 2, 3]));
    assert!(orders.states(&cluster).iter().all(|state| state.leader != 3));
    run(&cluster[1], "balance");
    orders.wait_for_shares(&cluster, EVEN);
}

#[test]
fn each_partition_ends_in_both_racks_though_one_rack_has_a_single_broker() {
    let builder = Cluster::builder().combined(&[1]).brokers(&[2, 3]).rack(1, "a").rack(2, "a").rack(3, "b");
    let cluster = builder.set_all(ON_REQUEST).start();
    let mut orders = Orders::free(&cluster, &[&[1, 2][..], &[2, 1]].repeat(3), &[]);
    orders.write(&cluster, 1, 10);
    assert_eq!(run(&cluster[1], "balance")["moves"][0]["reason"], "racks");
    orders.wait_for_shares(&cluster, &[(1, [3, 2]), (2, [3, 2]), (3, [6, 2])]);
    let factors = BTreeSet::from_iter(orders.states(&cluster).iter().map(|state| state.replicas.len()));
    assert_eq!(factors, [2].into());
    assert_eq!(run(&cluster[1], "balance --dry-run")["moves"], Value::Array(Vec::new()));
    orders.assert_whole(&cluster);
}
