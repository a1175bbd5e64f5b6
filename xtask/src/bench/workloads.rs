//! CPU, rates and latency, on servers that stay up and warm.

use anyhow::Result;

use super::generator::{Latency, Report};
use super::server::{Kind, Server};
use super::table::{Rounds, Table, Target};
use super::{Bench, Workload, proc};

/// Kafka is warm once two rounds running save less than this share of the least CPU so far.
const LEVELLED_OFF: f64 = 0.05;
const MOST_WARM_UP_ROUNDS: usize = 10;
/// Some workloads have too few requests for the JVM to compile what every request goes through.
pub const FIRST_REQUESTS: u64 = 100_000;

/// A column heading, and how to get its value.
type Figure = (&'static str, fn(&Report) -> f64);

const CPU_PER_GB: Figure = ("CPU ms/GB", |r| r.broker_cpu_seconds * 1e12 / r.bytes);
const CPU_PER_RECORD: Figure = ("CPU ns/record", |r| r.broker_cpu_seconds * 1e9 / r.records);
const CPU_PER_BATCH: Figure = ("CPU µs/batch", |r| r.broker_cpu_seconds * 1e6 / r.batches);
const CPU_PER_REQUEST: Figure = ("CPU µs/request", |r| r.broker_cpu_seconds * 1e6 / r.requests);
const REQUEST_RATE: Figure = ("requests/s", |r| r.requests / r.seconds);
const RECORD_RATE: Figure = ("million records/s", |r| r.records / 1e6 / r.seconds);
const BYTE_RATE: Figure = ("MB/s", |r| r.bytes / 1e6 / r.seconds);
const P50: Figure = ("p50 ms", |r| latency(r).p50);
const P99: Figure = ("p99 ms", |r| latency(r).p99);
const P999: Figure = ("p99.9 ms", |r| latency(r).p999);

fn latency(report: &Report) -> &Latency {
    report.latency_ms.as_ref().expect("the latency workload reports it")
}

const HALF: Target = Target::CpuBelow(2.0);
const THIRD: Target = Target::CpuBelow(3.0);
const QUARTER: Target = Target::CpuBelow(4.0);
const FOURFOLD: Target = Target::Above(4.0);

const fn latencies(p99_below: f64) -> [(Figure, Target); 3] {
    [(P50, Target::Below(2.0)), (P99, Target::Below(p99_below)), (P999, Target::None)]
}

struct Load {
    part_of: Workload,
    /// In the table.
    name: &'static str,
    /// The workload of `kasen bench`, and its options.
    command: (&'static str, &'static [&'static str]),
    nodes: usize,
    requests: u64,
    figures: &'static [(Figure, Target)],
    peak: Option<(Figure, Target)>,
}

const fn load(
    part_of: Workload,
    name: &'static str,
    requests: u64,
    figures: &'static [(Figure, Target)],
) -> Load {
    Load { part_of, name, command: (name, &[]), nodes: 1, requests, figures, peak: None }
}

pub const SMALL_REQUESTS: u64 = 20_000;

/// A round takes the floor about half a second or more.
const LOADS: &[Load] = &[
    Load {
        peak: Some((BYTE_RATE, Target::None)),
        ..load(Workload::Bulk, "bulk", 4_000, &[(CPU_PER_GB, THIRD)])
    },
    Load {
        peak: Some((RECORD_RATE, Target::None)),
        ..load(Workload::Small, "small", SMALL_REQUESTS, &[(CPU_PER_RECORD, Target::CpuBelow(4.5))])
    },
    Load {
        peak: Some((REQUEST_RATE, FOURFOLD)),
        ..load(Workload::Keyed, "keyed", 6_000, &[(CPU_PER_BATCH, QUARTER)])
    },
    Load {
        peak: Some((REQUEST_RATE, FOURFOLD)),
        ..load(Workload::Single, "single", 80_000, &[(CPU_PER_REQUEST, QUARTER)])
    },
    load(Workload::Compressed, "lz4", SMALL_REQUESTS, &[(CPU_PER_RECORD, THIRD)]),
    load(Workload::Compressed, "zstd", SMALL_REQUESTS, &[(CPU_PER_RECORD, THIRD)]),
    load(Workload::Fsync, "fsync", 32_000, &[(REQUEST_RATE, Target::Above(10.0))]),
    load(Workload::Fetch, "fetch", 4_000, &[(CPU_PER_GB, THIRD)]),
    load(Workload::Fetch, "tail", 2_000, &[(CPU_PER_GB, THIRD)]),
    load(Workload::Latency, "latency", 2_000, &latencies(2.0)),
    Load {
        command: ("small", &["--connections", "1"]),
        nodes: 3,
        ..load(
            Workload::Replicated,
            "replicated",
            SMALL_REQUESTS,
            &[(CPU_PER_RECORD, Target::CpuBelow(5.0)), (RECORD_RATE, Target::Above(5.0))],
        )
    },
    Load {
        command: ("latency", &[]),
        nodes: 3,
        ..load(Workload::Latency, "latency, 3 nodes", 2_000, &latencies(5.0))
    },
    Load { command: ("bulk", &[]), ..load(Workload::Tls, "tls, bulk", 4_000, &[(CPU_PER_GB, HALF)]) },
    Load { command: ("fetch", &[]), ..load(Workload::Tls, "tls, fetch", 4_000, &[(CPU_PER_GB, HALF)]) },
];

pub fn measure(bench: &Bench, workloads: &[Workload], table: &mut Table) -> Result<()> {
    let chosen: Vec<&Load> = LOADS.iter().filter(|load| workloads.contains(&load.part_of)).collect();
    chosen
        .chunk_by(|one, other| one.nodes == other.nodes && one.has_tls() == other.has_tls())
        .try_for_each(|loads| on_same_servers(bench, loads, table))
}

fn on_same_servers(bench: &Bench, loads: &[&Load], table: &mut Table) -> Result<()> {
    let kinds = bench.brokers.iter().copied();
    let mut servers: Vec<_> = if loads[0].has_tls() {
        kinds.map(|kind| Server::start_with_tls(kind, bench)).collect::<Result<_>>()?
    } else {
        let kinds = kinds.chain(bench.floor.as_ref().map(|_| Kind::Floor));
        kinds.map(|kind| Server::start(kind, bench, loads[0].nodes)).collect::<Result<_>>()?
    };

    for server in servers.iter_mut().filter(|server| server.kind == Kind::Kafka) {
        // With few connections, followers fetch often enough for that path to be compiled too.
        let options: &[&str] = if server.replicas == 1 { &[] } else { &["--connections", "4"] };
        bench.generator.run(server, "single", bench.scaled(FIRST_REQUESTS), options)?;
    }
    for load in loads {
        servers.iter_mut().try_for_each(|server| load.warm_up(bench, server))?;
        let rounds = load.alternate(bench, &mut servers)?;
        for &((figure, value), target) in load.figures {
            table.row(load.name, figure, target, &rounds, value);
        }
        if let Some(((figure, value), target)) = load.peak.filter(|_| bench.with_peak) {
            let pids = servers.iter_mut().map(Server::pids).collect::<Result<Vec<_>>>()?.concat();
            let rounds = proc::pinned(&pids, || load.alternate(bench, &mut servers))?;
            table.row(load.name, &format!("peak {figure}"), target, &rounds, value);
        }
    }
    Ok(())
}

impl Load {
    fn has_tls(&self) -> bool {
        self.part_of == Workload::Tls
    }

    fn round(&self, bench: &Bench, server: &mut Server) -> Result<Report> {
        bench.generator.run(server, self.command.0, bench.scaled(self.requests), self.command.1)
    }

    /// Everyone gets a round to touch its memory, and Kafka as many as its compiler needs.
    fn warm_up(&self, bench: &Bench, server: &mut Server) -> Result<()> {
        if self.part_of == Workload::Latency {
            // At the measured rate, warming up would take many minutes.
            bench.generator.run(server, self.command.0, bench.scaled(50_000), &["--rate", "5000"])?;
        }
        let mut least_cost = self.round(bench, server)?.broker_cpu_seconds;
        if server.kind != Kind::Kafka {
            return Ok(());
        }
        let mut level_rounds = 0;
        for _ in 1..MOST_WARM_UP_ROUNDS {
            let cost = self.round(bench, server)?.broker_cpu_seconds;
            level_rounds = if cost < least_cost * (1.0 - LEVELLED_OFF) { 0 } else { level_rounds + 1 };
            least_cost = least_cost.min(cost);
            if level_rounds == 2 {
                return Ok(());
            }
        }
        eprintln!("warning: Kafka's cost on {} was still falling when its warm-up ended", self.name);
        Ok(())
    }

    fn alternate(&self, bench: &Bench, servers: &mut [Server]) -> Result<Rounds<Report>> {
        let mut rounds = Rounds::new();
        for _ in 0..bench.rounds {
            for server in &mut *servers {
                rounds.push(server.kind, self.round(bench, server)?);
            }
        }
        Ok(rounds)
    }
}
