//! What the balancer moves, and what it leaves alone.

mod leaving;
mod loads;
mod moves;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::controller::{CONTROLLER, TOPIC, TWO_IN_SYNC, with_brokers};
use crate::harness::*;

const ON_REQUEST: &[(&str, &str)] = &[("auto.balance.enable", "false")];
const OFTEN: &[(&str, &str)] = &[("auto.balance.interval.ms", "200")];
const RATE: &str = "auto.balance.throttled.rate";
/// A move copies one batch and then stands still, until [`lift_throttle`].
const CRAWLING: &[(&str, &str)] = &[(RATE, "1")];

/// Starts `kasen cluster ARGUMENTS` against a node.
fn begin(node: &Node, arguments: &str) -> Process {
    let options = ["--json", "--url", node.http_url().unwrap()];
    Process::spawn(kasen().arg("cluster").args(arguments.split(' ')).args(options))
}

#[track_caller]
fn finish(mut command: Process) -> Value {
    assert!(command.wait().success());
    serde_json::from_str(&command.stdout()).unwrap()
}

#[track_caller]
fn run(node: &Node, arguments: &str) -> Value {
    finish(begin(node, arguments))
}

fn lift_throttle(cluster: &Cluster) {
    cluster.set_broker_config(None, RATE, "1000000000");
}

#[track_caller]
fn add_broker(cluster: &mut Cluster, id: i32) {
    cluster.add(id, Roles::Broker).restart();
    cluster.wait_for_brokers(&cluster.brokers());
}

/// Until the controller has made several more plans.
#[track_caller]
fn wait_for_rounds(controller: &Node) {
    let rounds = || controller.metric("kasen_balancer_rounds_total");
    let before = rounds();
    eventually("the balancer has looked again", || rounds() >= before + 4);
}

/// The topic, with what each of its partitions has acknowledged.
struct Orders(Vec<Vec<String>>);

impl Orders {
    /// Assigned by hand.
    fn pinned(cluster: &Cluster, replicas: &[&[i32]], configs: &[(&str, &str)]) -> Orders {
        cluster.create_topic(TOPIC, replicas, configs);
        Orders(vec![Vec::new(); replicas.len()])
    }

    /// As if the cluster had placed it so.
    fn free(cluster: &Cluster, replicas: &[&[i32]], configs: &[(&str, &str)]) -> Orders {
        let orders = Orders::pinned(cluster, replicas, configs);
        assert_eq!(run(&cluster[cluster.brokers()[0]], "balance --unpin-all")["unpinned"], replicas.len());
        orders
    }

    #[track_caller]
    fn write_to(&mut self, cluster: &Cluster, index: usize, bytes: usize) {
        let value = format!("{index}-{}{}", self.0[index].len(), ".".repeat(bytes));
        cluster.produce(TOPIC, index as i32, &[&value]);
        self.0[index].push(value);
    }

    /// That many batches to each partition.
    #[track_caller]
    fn write(&mut self, cluster: &Cluster, batches: usize, bytes: usize) {
        (0..batches * self.0.len()).for_each(|number| self.write_to(cluster, number % self.0.len(), bytes));
    }

    #[track_caller]
    fn states(&self, cluster: &Cluster) -> Vec<PartitionState> {
        (0..self.0.len()).map(|index| cluster.partition(TOPIC, index as i32)).collect()
    }

    /// Until the brokers that have any hold that many replicas, all in sync, and lead that many.
    #[track_caller]
    fn wait_for_shares(&self, cluster: &Cluster, expected: &[(i32, [usize; 2])]) {
        retry(&format!("the shares are {expected:?}"), || self.check_shares(cluster, expected));
    }

    fn check_shares(&self, cluster: &Cluster, expected: &[(i32, [usize; 2])]) -> Attempt<()> {
        let (states, mut shares) = (self.states(cluster), BTreeMap::<i32, [usize; 2]>::new());
        for state in &states {
            state.replicas.iter().for_each(|&id| shares.entry(id).or_default()[0] += 1);
            shares.entry(state.leader).or_default()[1] += 1;
        }
        let is_in_sync = states.iter().all(|state| state.isr.len() == state.replicas.len());
        if is_in_sync && Vec::from_iter(shares) == expected { Ok(()) } else { Err(format!("{states:?}")) }
    }

    /// Every acknowledged record is read once and in order, and every running replica stores it.
    #[track_caller]
    fn assert_whole(&self, cluster: &Cluster) {
        for (index, written) in (0..).zip(&self.0) {
            eventually(&format!("partition {index} is whole"), || {
                cluster.read_values(TOPIC, index) == *written
            });
            cluster.wait_for_same_logs(TOPIC, index);
        }
    }
}
