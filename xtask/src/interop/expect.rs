//! Comparisons that explain a mismatch instead of panicking, so that a run goes on.

use std::fmt::Debug;
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::cluster::Cluster;

/// How long anything may take before it counts as stuck, however busy the machine is.
pub const PATIENCE: Duration = Duration::from_mins(1);

pub fn same<A: Debug + PartialEq<B>, B: Debug>(found: A, expected: B) -> Result<()> {
    ensure!(found == expected, "expected {}\nbut found {}", brief(&expected), brief(&found));
    Ok(())
}

/// Like `same`, but points at the first difference between two long lists.
pub fn same_items<A: Debug + PartialEq<B>, B: Debug>(found: &[A], expected: &[B]) -> Result<()> {
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        same(found, expected).with_context(|| format!("item {index} differs"))?;
    }
    same(found.len(), expected.len()).context("the lengths differ")
}

/// Where a client says that a partition is.
#[derive(Debug, Deserialize)]
pub struct Placement {
    pub partition: i32,
    pub leader: i32,
    pub replicas: Vec<i32>,
    pub isr: Vec<i32>,
}

/// Checks that there are `count` partitions, each in sync on every node and led by its first replica.
pub fn on_every_node(mut found: Vec<Placement>, count: i32, cluster: &Cluster) -> Result<()> {
    found.sort_by_key(|each| each.partition);
    same(Vec::from_iter(found.iter().map(|each| each.partition)), Vec::from_iter(0..count))?;
    for Placement { partition, leader, mut replicas, mut isr } in found {
        same(Some(&leader), replicas.first())
            .with_context(|| format!("the leader of partition {partition}"))?;
        replicas.sort_unstable();
        isr.sort_unstable();
        same([replicas, isr], [cluster.ids(), cluster.ids()])
            .with_context(|| format!("the replicas and ISR of partition {partition}"))?;
    }
    Ok(())
}

/// Repeats a check until it passes. A change of metadata is confirmed before every node shows it.
pub fn eventually<T>(mut check: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match check() {
            Err(_) if Instant::now() < deadline => thread::sleep(Duration::from_millis(100)),
            outcome => return outcome,
        }
    }
}

/// The time as Kafka counts it.
pub fn now_ms() -> Result<i64> {
    Ok(SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis().try_into()?)
}

fn brief(value: &impl Debug) -> String {
    format!("{value:?}").chars().take(2_000).collect()
}
