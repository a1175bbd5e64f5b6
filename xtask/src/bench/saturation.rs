//! Whether a cluster that is starved of CPU mistakes a slow node for a dead one.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::Bench;
use super::server::{Kind, Server};
use super::spread_topic::{self, until};
use super::table::{Rounds, Table};
use crate::broker::Broker;
use crate::cluster::Cluster;

const DURATION: Duration = Duration::from_mins(10);
const BUSY_THREADS_PER_CORE: usize = 4;
/// A workload of `kasen bench`, and its requests.
const LOADS: [(&str, u64); 3] = [("small", 20_000), ("single", 40_000), ("bulk", 2_000)];
/// It stays idle and is never deleted, so its epochs count what happened to its leaders.
const WITNESS: &str = "witness";

#[derive(Clone, Copy, Debug)]
struct Counts {
    elections: i32,
    leader_changes: i32,
    fencings: usize,
}

impl Counts {
    fn of(cluster: &Cluster, asked: &Broker) -> Result<Counts> {
        let is_fencing =
            |line: &&str| line.contains("fenced a broker") && !line.contains("unfenced a broker");
        Ok(Counts {
            elections: asked.quorum()?.term,
            leader_changes: asked.topic(WITNESS)?.partitions.iter().map(|it| it.leader_epoch).sum(),
            fencings: cluster.nodes.iter().map(|node| node.log().lines().filter(is_fencing).count()).sum(),
        })
    }

    fn since(self, earlier: Counts) -> Counts {
        Counts {
            elections: self.elections - earlier.elections,
            leader_changes: self.leader_changes - earlier.leader_changes,
            fencings: self.fencings - earlier.fencings,
        }
    }
}

pub fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let mut server = Server::start(Kind::Kasen, bench, 3)?;
    let counts = |cluster: &Cluster| until("the cluster's epochs", || Counts::of(cluster, &cluster.nodes[0]));
    spread_topic::create(server.cluster()?, WITNESS)?;
    let before = counts(server.cluster()?)?;
    let failed_loads = saturate(bench, &mut server)?;
    let after = counts(server.cluster()?)?;

    let mut rounds = Rounds::new();
    rounds.push(Kind::Kasen, after.since(before));
    table.count("saturation", "quorum elections", &rounds, |it| it.elections.into());
    table.count("saturation", "changes of a partition's leader", &rounds, |it| it.leader_changes.into());
    table.count("saturation", "fenced brokers", &rounds, |it| it.fencings as f64);
    table.count("saturation", "loads that met an error", &rounds, |_| failed_loads.into());
    ensure_counts_move(server.cluster()?, after)
}

/// Returns how many of the loads failed.
fn saturate(bench: &Bench, server: &mut Server) -> Result<u32> {
    let _busy = BusyThreads::start(thread::available_parallelism()?.get() * BUSY_THREADS_PER_CORE);
    let (started, mut failed) = (Instant::now(), 0);
    for (workload, requests) in LOADS.into_iter().cycle() {
        if started.elapsed() >= DURATION.mul_f64(bench.scale) {
            break;
        }
        if let Err(error) = bench.generator.run(server, workload, bench.scaled(requests), &[]) {
            server.cluster()?.ensure_running()?;
            eprintln!("{error:#}");
            failed += 1;
        }
    }
    Ok(failed)
}

/// A zero proves nothing unless a real failure is counted.
fn ensure_counts_move(cluster: &mut Cluster, before: Counts) -> Result<()> {
    let leader = until("the quorum's leader", || cluster.quorum())?.leader;
    cluster.node_mut(leader)?.kill();
    let survivor = cluster.node(leader % 3 + 1)?;
    until("a real failure to show in every count", || {
        let seen = Counts::of(cluster, survivor)?.since(before);
        ensure!(seen.elections > 0 && seen.leader_changes > 0 && seen.fencings > 0, "{seen:?}");
        Ok(())
    })
}

/// They compete for the cores as other programs would, but cannot outlive this one. They end on drop.
struct BusyThreads(Arc<AtomicBool>);

impl BusyThreads {
    fn start(count: usize) -> BusyThreads {
        let is_wanted = Arc::new(AtomicBool::new(true));
        for is_wanted in vec![is_wanted.clone(); count] {
            thread::spawn(move || {
                let mut work = 0_u64;
                while is_wanted.load(Ordering::Relaxed) {
                    work = black_box(work).wrapping_add(1);
                }
            });
        }
        BusyThreads(is_wanted)
    }
}

impl Drop for BusyThreads {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Relaxed);
    }
}
