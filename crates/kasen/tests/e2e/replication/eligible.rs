//! Replicas that stay electable outside the ISR (KIP-966).

use std::fs::{self, OpenOptions};

use super::*;

/// What a power loss does to a log that was never synced.
fn lose_unsynced_records(node: &Node) {
    let files = fs::read_dir(node.log_dirs()[0].join(format!("{TOPIC}-0"))).unwrap();
    for path in files.map(|file| file.unwrap().path()) {
        if path.extension().is_some_and(|extension| extension == "log") {
            OpenOptions::new().write(true).open(path).unwrap().set_len(20).unwrap();
        }
    }
}

#[test]
fn the_last_replica_standing_loses_its_unsynced_records_and_none_is_lost() {
    let mut cluster = with_topic(three_brokers(), &[TWO_IN_SYNC]);
    cluster.stop(3);
    cluster.produce(TOPIC, 0, &["a", "b"]);
    cluster.stop(2);
    cluster.wait_for_partition(TOPIC, 0, "node 2 is eligible", |state| state.isr == [1] && state.elr == [2]);
    cluster.kill(1);
    lose_unsynced_records(&cluster[1]);

    cluster.spawn(1);
    cluster.spawn(3);
    // Until the controller has noticed, node 1's earlier run is still listed, and still leads.
    cluster.wait_for_partition(TOPIC, 0, "node 1 has left the ISR", |state| state.isr.is_empty());
    cluster.wait_for_brokers(&[1, 3]);
    let state = cluster.partition(TOPIC, 0);
    assert_eq!((state.leader, state.isr, state.elr), (-1, vec![], vec![2]));

    cluster.restart(2);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2, 3]);
    assert_eq!(cluster.leader(TOPIC, 0), 2);
    assert_eq!(cluster.read_values(TOPIC, 0), ["a", "b"]);
    cluster.wait_for_same_logs(TOPIC, 0);
}

#[test]
fn when_every_replica_crashed_the_longest_log_leads() {
    let mut cluster = with_topic(three_brokers(), &[TWO_IN_SYNC]);
    take_down(&mut cluster, 3);
    cluster.produce(TOPIC, 0, &["a", "b"]);
    take_down(&mut cluster, 2);
    cluster.kill(1);
    lose_unsynced_records(&cluster[1]);
    cluster.restart_all(&[1, 2, 3]);
    cluster.wait_for_isr(TOPIC, 0, &[1, 2, 3]);
    assert_eq!(cluster.leader(TOPIC, 0), 2);
    assert_eq!(cluster.read_values(TOPIC, 0), ["a", "b"]);
}
