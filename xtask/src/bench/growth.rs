//! How long growing from three nodes to six takes, with tiered storage and without.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::Bench;
use super::server::Kind;
use super::spread_topic::until;
use super::table::{Rounds, Table, Target};
use crate::broker::{Broker, Program};
use crate::cluster::{Cluster, REPLICATED};
use crate::host::Host;
use crate::process::Run;
use crate::workspace;

const TOPIC: &str = "growth";
const PARTITIONS: u64 = 24;
const BYTES: u64 = 4_000_000_000;
const SEGMENT_BYTES: u64 = 16_000_000;
const BYTES_PER_SECOND: &str = "20000000";
/// The values in one request of `kasen bench bulk`.
const REQUEST_BYTES: u64 = 256 * 1024;
const TIMEOUT: Duration = Duration::from_mins(30);

const LEAST_GAIN: f64 = 10.0;
const MOST_PERCENT_FROM_EVEN: f64 = 10.0;

struct Growth {
    seconds: f64,
    /// On the new nodes' disks.
    copied_bytes: u64,
    /// Of the node that is furthest from the mean. The partitions are alike, so replicas stand for data.
    replicas_percent: f64,
    leaders_percent: f64,
}

/// What `kasen topic describe --json` prints.
#[derive(Deserialize)]
struct Topic {
    partitions: Vec<Partition>,
}

#[derive(Debug, Deserialize)]
struct Partition {
    leader: Option<i32>,
    replicas: Vec<i32>,
    in_sync: Vec<i32>,
    start_offset: Option<i64>,
    end_offset: Option<i64>,
    local_start_offset: Option<i64>,
    remote_end_offset: Option<i64>,
}

pub fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    ensure!(bench.scaled(SEGMENT_BYTES) > 2 * REQUEST_BYTES, "growth needs a --scale of 0.04 or more");
    let (mut plain, mut tiered) = (Rounds::new(), Rounds::new());
    // One round is enough, since the throttle decides it.
    let growth = grow(bench, false).context("growing without tiering")?;
    let plain_seconds = growth.seconds;
    plain.push(Kind::Kasen, growth);
    for _ in 0..bench.rounds {
        tiered.push(Kind::Kasen, grow(bench, true).context("growing with tiering")?);
    }
    for (how, rounds) in [("without tiering", &plain), ("with tiering", &tiered)] {
        let even = Target::Always(MOST_PERCENT_FROM_EVEN);
        table.row("growth", &format!("s {how}"), Target::None, rounds, |it| it.seconds);
        table.row("growth", &format!("MB copied {how}"), Target::None, rounds, |it| {
            it.copied_bytes as f64 / 1e6
        });
        table.row("growth", &format!("% from even replicas {how}"), even, rounds, |it| it.replicas_percent);
        table.row("growth", &format!("% from even leaders {how}"), even, rounds, |it| it.leaders_percent);
    }
    let gain = Target::Always(1.0 / LEAST_GAIN);
    table
        .row("growth", "time with tiering over time without", gain, &tiered, |it| it.seconds / plain_seconds);
    Ok(())
}

fn grow(bench: &Bench, is_tiered: bool) -> Result<Growth> {
    let bucket = workspace::scratch()?;
    let url = format!("file://{}", bucket.path().display());
    let own = [
        // So that the clock starts with the command, when all six nodes are there.
        ("auto.balance.enable", "false"),
        ("auto.balance.throttled.rate", BYTES_PER_SECOND),
        ("remote.storage.url", &url),
        ("remote.log.manager.task.interval.ms", "1000"),
    ];
    let settings = [REPLICATED, &own].concat();
    let mut cluster = Cluster::kasen(&bench.kasen, &settings)?.start()?;
    fill(bench, &cluster, is_tiered)?;
    let spans =
        |topic: &Topic| Vec::from_iter(topic.partitions.iter().map(|it| (it.start_offset, it.end_offset)));
    let before = spans(&describe(bench, &cluster)?);
    ensure!(before.iter().all(|span| *span == before[0]), "the partitions are not alike: {before:?}");
    add_three_brokers(bench, &mut cluster, &settings)?;

    let start = Instant::now();
    let url = format!("http://{}", cluster.nodes[0].http);
    Command::new(&bench.kasen).args(["cluster", "balance", "--url", &url]).run(TIMEOUT)?;
    let seconds = start.elapsed().as_secs_f64();

    let topic = describe(bench, &cluster)?;
    ensure!(spans(&topic) == before, "the partitions' offsets have changed: {:?}", topic.partitions);
    for partition in &topic.partitions {
        ensure!(partition.replicas.len() == 3 && partition.in_sync.len() == 3, "not settled: {partition:?}");
    }
    let copies =
        cluster.nodes[3..].iter().flat_map(|node| (0..PARTITIONS).flat_map(|it| segment_sizes(node, it)));
    let partitions = topic.partitions.iter();
    Ok(Growth {
        seconds,
        copied_bytes: copies.sum(),
        replicas_percent: percent_from_even(&cluster.ids(), partitions.clone().flat_map(|it| &it.replicas)),
        leaders_percent: percent_from_even(&cluster.ids(), partitions.flat_map(|it| &it.leader)),
    })
}

fn fill(bench: &Bench, cluster: &Cluster, is_tiered: bool) -> Result<()> {
    let segment = bench.scaled(SEGMENT_BYTES).to_string();
    let mut configs = vec![("internal.segment.bytes", &*segment)];
    if is_tiered {
        configs.extend([("remote.storage.enable", "true"), ("local.retention.bytes", &*segment)]);
    }
    cluster.nodes[0].create_topic(TOPIC, PARTITIONS as i32, &configs)?;
    until("the new replicas to be in sync", || cluster.ensure_in_sync(TOPIC))?;

    let requests = bench.scaled(BYTES).div_ceil(REQUEST_BYTES).next_multiple_of(PARTITIONS);
    let mut load = Command::new(&bench.kasen);
    load.args(["bench", "bulk", "--topic", TOPIC, "--bootstrap-server", &cluster.bootstrap()]);
    load.args([format!("--requests={requests}"), format!("--connections={PARTITIONS}")]).run(TIMEOUT)?;
    until("the replicas to be in sync", || cluster.ensure_in_sync(TOPIC))?;
    if is_tiered {
        until("all but one closed segment to leave the disks", || ensure_offloaded(bench, cluster))?;
    }
    // Or writing the load back would slow the moves.
    rustix::fs::sync();
    Ok(())
}

fn ensure_offloaded(bench: &Bench, cluster: &Cluster) -> Result<()> {
    for node in &cluster.nodes {
        for index in 0..PARTITIONS {
            let segments = segment_sizes(node, index).len();
            ensure!(segments == 2, "node {} has {segments} segments of partition {index}", node.id);
        }
    }
    for partition in describe(bench, cluster)?.partitions {
        ensure!(partition.remote_end_offset > partition.local_start_offset, "not uploaded: {partition:?}");
    }
    Ok(())
}

/// Empty if the node has no replica of that partition.
fn segment_sizes(node: &Broker, index: u64) -> Vec<u64> {
    let files = fs::read_dir(node.log_dir().join(format!("{TOPIC}-{index}"))).into_iter().flatten().flatten();
    let segments = files.filter(|file| file.path().extension().is_some_and(|it| it == "log"));
    segments.filter_map(|file| Some(file.metadata().ok()?.len())).collect()
}

/// One in each rack.
fn add_three_brokers(bench: &Bench, cluster: &mut Cluster, settings: &[(&str, &str)]) -> Result<()> {
    let voters = Vec::from_iter(cluster.nodes.iter().map(|node| node.host.controller));
    for id in 4..=6 {
        let host = Host::on_loopback()?;
        let (rack, listeners) = (format!("rack-{}", id - 3), format!("PLAINTEXT://{}", host.clients));
        let own = [("process.roles", "broker"), ("broker.rack", &rack), ("listeners", &listeners)];
        let program = Program::Kasen { binary: &bench.kasen };
        let mut node = Broker::prepare(program, id, host, &voters, &[settings, &own].concat())?;
        node.spawn()?;
        cluster.nodes.push(node);
    }
    cluster.wait_until_ready()
}

fn describe(bench: &Bench, cluster: &Cluster) -> Result<Topic> {
    let mut command = Command::new(&bench.kasen);
    command.args(["topic", "describe", TOPIC, "--json", "--bootstrap-server", &cluster.bootstrap()]);
    Ok(serde_json::from_str(&command.run(TIMEOUT)?)?)
}

fn percent_from_even<'a>(nodes: &[i32], holders: impl Iterator<Item = &'a i32>) -> f64 {
    let mut counts = BTreeMap::from_iter(nodes.iter().map(|&node| (node, 0.0)));
    holders.for_each(|&node| *counts.entry(node).or_default() += 1.0);
    let mean = counts.values().sum::<f64>() / counts.len() as f64;
    counts.values().map(|count| (count / mean - 1.0).abs() * 100.0).fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_that_got_nothing_counts_against_evenness() {
        assert_eq!(percent_from_even(&[1, 2], [1, 2, 2, 1].iter()), 0.0);
        assert_eq!(percent_from_even(&[1, 2], [1, 2, 2, 2].iter()), 50.0);
        assert_eq!(percent_from_even(&[1, 2, 3], [1, 2].iter()), 100.0);
    }
}
