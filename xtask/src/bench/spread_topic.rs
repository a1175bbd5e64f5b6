//! A topic with a replica on each of three nodes, of which each node leads two partitions.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kasen_wire::messages::CreateTopicsRequest;
use kasen_wire::messages::create_topics_request::{CreatableReplicaAssignment, CreatableTopic};

use crate::ask::ask;
use crate::broker::TIMEOUT;
use crate::cluster::Cluster;
use crate::process::wait_for;

pub const PARTITIONS: i32 = 6;
/// So that asking is no load on a node that is starting.
const BETWEEN_QUESTIONS: Duration = Duration::from_millis(100);

/// Returns once all replicas are in sync.
pub fn create(cluster: &Cluster, name: &str) -> Result<()> {
    let assignment = |partition_index: i32| {
        let mut broker_ids = cluster.ids();
        broker_ids.rotate_left(partition_index as usize % cluster.nodes.len());
        CreatableReplicaAssignment { partition_index, broker_ids }
    };
    let topic = CreatableTopic {
        name: name.into(),
        num_partitions: -1,
        replication_factor: -1,
        assignments: (0..PARTITIONS).map(assignment).collect(),
        configs: Vec::new(),
    };
    let answer =
        ask(cluster.nodes[0].address, &CreateTopicsRequest { topics: vec![topic], ..Default::default() })?;
    ensure!(
        answer.topics.iter().all(|topic| !topic.error_code.is_error()),
        "cannot create {name}: {answer:?}"
    );
    until("the new replicas to be in sync", || cluster.ensure_in_sync(name))
}

/// Starts a node that is down, and waits until its replicas of the topic are in sync again.
pub fn bring_back(cluster: &mut Cluster, id: i32, name: &str) -> Result<()> {
    cluster.node_mut(id)?.spawn()?;
    cluster.wait_until_ready()?;
    until(&format!("node {id} to be in sync"), || cluster.ensure_in_sync(name))
}

/// Tries until there is no error, and quotes the last one if that takes too long.
pub fn until<T>(what: &str, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let mut last_error = String::new();
    let outcome = wait_for(what, TIMEOUT, || {
        let attempt = attempt().inspect_err(|error| {
            last_error = format!("{error:#}");
            thread::sleep(BETWEEN_QUESTIONS);
        });
        Ok(attempt.ok())
    });
    outcome.context(last_error)
}
