//! Nodes joining, failing and leaving, and what the others make of it.

mod failover;
mod forwarding;
mod no_quorum;
mod refusals;
mod restarts;

use kasen_wire::messages::CreateTopicsRequest;
use kasen_wire::messages::create_topics_request::CreatableTopic;

use crate::harness::*;

const TOPIC: &str = "orders";
const TWO_IN_SYNC: &[(&str, &str)] = &[("min.insync.replicas", "2")];

/// The three nodes, with this one as the preferred leader.
fn led_by(first: i32) -> Vec<i32> {
    (0..3).map(|step| (first - 1 + step) % 3 + 1).collect()
}

fn all_but(cluster: &Cluster, absent: i32) -> Vec<i32> {
    cluster.brokers().into_iter().filter(|&id| id != absent).collect()
}

fn creation(name: &str, timeout_ms: i32) -> CreateTopicsRequest {
    let topic =
        CreatableTopic { name: name.into(), num_partitions: 1, replication_factor: 1, ..Default::default() };
    CreateTopicsRequest { topics: vec![topic], timeout_ms, validate_only: false }
}

#[track_caller]
fn wait_for_readiness(node: &Node, status: u16, text: &str) {
    eventually(&format!("/ready answers {status} with {text:?}"), || {
        let answer = node.http_get("/ready");
        answer.0 == status && answer.1.contains(text)
    });
}

/// Counted by whichever of these was the controller.
fn fencings(cluster: &Cluster, ids: &[i32]) -> usize {
    ids.iter().map(|&id| cluster[id].metric("kasen_fencings_total")).sum()
}
