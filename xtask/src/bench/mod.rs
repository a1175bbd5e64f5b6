//! `cargo xtask bench`: Kasen beside Apache Kafka and the floor. docs/performance.md has the method.

mod acls;
mod backlog;
mod capture;
mod compaction;
mod console;
mod coordinators;
mod footprint;
mod generator;
mod growth;
mod kafka_tools;
mod many_objects;
mod mirror;
mod outages;
pub mod proc;
mod processing;
mod quotas;
mod replay;
mod saturation;
mod scale;
mod schemas;
mod server;
mod spread_topic;
mod sql;
mod table;
mod tls;
mod workloads;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use generator::Generator;
use server::Kind;
use table::Table;

use crate::interop::processing::JOBS;
use crate::jvm::Jdk;
use crate::process::{INSTALL_TIMEOUT, Run};
use crate::workspace;

const FLOOR: &str = "kasen-floor";

#[derive(clap::Args)]
pub struct Args {
    /// What to measure [default: bulk to footprint]
    #[arg(value_enum)]
    workloads: Vec<Workload>,
    /// Run only Kasen and the floor
    #[arg(long)]
    no_kafka: bool,
    /// Leave out the peak rates
    #[arg(long)]
    no_peak: bool,
    /// Rounds that count, after the discarded ones
    #[arg(long, default_value = "5")]
    rounds: NonZeroUsize,
    /// Multiplies the size of every round
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Take `kasen`, `kasen-floor` and `kasen-streams-jobs` from this folder instead of building them
    #[arg(long, value_name = "FOLDER")]
    binaries: Option<PathBuf>,
    /// Run this `kasen`, and the `kasen-floor` beside it if there is one
    #[arg(long, value_name = "PATH", conflicts_with = "binaries")]
    binary: Option<PathBuf>,
}

#[derive(ValueEnum, Clone, Copy, PartialEq, PartialOrd)]
enum Workload {
    Bulk,
    Small,
    Keyed,
    Single,
    /// `small` with lz4 and with zstd
    Compressed,
    Fsync,
    /// A backlog, and four readers at the tail
    Fetch,
    /// Start time and memory
    Footprint,
    /// On one node and on three
    Latency,
    /// Start time, memory and idle CPU with 10,000 partitions
    Partitions,
    /// Start time after kill -9 with 5 GB of log
    Restart,
    /// Produce latency while a cold backlog is read, and while it is deleted
    Backlog,
    /// The main ratios under Kafka's own load generators
    Tools,
    /// `small` on three nodes, from one connection
    Replicated,
    /// The pause in acknowledgements after kill -9 of one node in three
    Failover,
    /// Failed sends while three nodes are restarted in turn
    Rolling,
    /// Needless elections in ten minutes without spare CPU
    Saturation,
    /// Commits a second of small transactions, on one node and on three
    Transactions,
    /// What a member that joins a group of fifty does to the others
    Join,
    /// CPU per GB of compacting a log
    Compaction,
    /// `bulk` and `fetch` over TLS
    Tls,
    /// How close Java clients stay to their quotas
    Quotas,
    /// What 10,000 ACLs add to `single`
    Acls,
    /// Growing from three nodes to six, with tiered storage and without
    Growth,
    /// Reading a topic back from MinIO, beside a plain download
    Replay,
    /// Loading 100,000 schemas, and what validating records costs
    Schemas,
    /// kasen-streams beside Kafka Streams: a filter, a windowed count and a join
    Streams,
    /// The same two, holding and restoring 2 GB of state
    State,
    /// Streaming SQL beside Flink SQL
    Nexmark,
    /// A pull query by key, and the broker's latency under a heavy query
    Sql,
    /// Change capture from PostgreSQL beside Debezium, and connectors' memory
    Capture,
    /// CPU per GB of a mirror, beside MirrorMaker 2
    Mirror,
    /// The console's pages and the metrics, with 10,000 topics and 2,000 groups
    Console,
    /// Ten times the connections, partitions, groups and producer ids
    Scale,
    /// The controller's decisions for 1,000 brokers and 200,000 partitions
    Controller,
}

/// What every measurement needs.
struct Bench {
    kasen: PathBuf,
    floor: Option<PathBuf>,
    generator: Generator,
    /// Kasen, and Kafka unless it is left out.
    brokers: Vec<Kind>,
    rounds: usize,
    scale: f64,
    with_peak: bool,
}

impl Bench {
    fn scaled(&self, count: u64) -> u64 {
        (count as f64 * self.scale).ceil() as u64
    }
}

pub fn run(args: Args) -> Result<()> {
    ensure!(args.scale > 0.0, "--scale must be above zero");
    let mut workloads = args.workloads.clone();
    if workloads.is_empty() {
        workloads.extend(Workload::value_variants().iter().filter(|&&it| it <= Workload::Footprint));
    }
    let (controller, others): (Vec<_>, Vec<_>) =
        workloads.into_iter().partition(|&it| it == Workload::Controller);
    let compared = if others.is_empty() { Ok(()) } else { compare(&args, &others) };
    let alone = if controller.is_empty() { Ok(()) } else { controller_alone() };
    compared.and(alone)
}

/// The program prints its own figures, and fails if it misses its target.
fn controller_alone() -> Result<()> {
    let run = ["run", "--quiet", "--release", "--package", "kasen-metadata", "--example", "controller_bench"];
    let status = workspace::cargo().args(run).status()?;
    ensure!(status.success(), "the controller's benchmark ended with {status}");
    Ok(())
}

/// `kasen`, and `kasen-floor` unless it is missing beside a `--binary`.
fn programs(args: &Args) -> Result<(PathBuf, Option<PathBuf>)> {
    if let Some(binary) = &args.binary {
        let kasen = std::path::absolute(binary)?;
        let floor = Some(kasen.with_file_name(FLOOR)).filter(|floor| floor.exists());
        if floor.is_none() {
            eprintln!("there is no {FLOOR} beside {}, so the floor is left out", kasen.display());
        }
        return Ok((kasen, floor));
    }
    let folder = match &args.binaries {
        Some(folder) => std::path::absolute(folder)?,
        None => {
            eprintln!("building the release binaries");
            let build =
                ["build", "--release", "--package", "kasen", "--package", "kasen-bench", "--package", JOBS];
            workspace::cargo().args(build).run(INSTALL_TIMEOUT)?;
            workspace::target().join("release")
        }
    };
    Ok((folder.join("kasen"), Some(folder.join(FLOOR))))
}

fn compare(args: &Args, workloads: &[Workload]) -> Result<()> {
    let (kasen, floor) = programs(args)?;
    let bench = Bench {
        generator: Generator::new(kasen.clone()),
        kasen,
        floor,
        brokers: if args.no_kafka { vec![Kind::Kasen] } else { vec![Kind::Kasen, Kind::Kafka] },
        rounds: args.rounds.get(),
        scale: args.scale,
        with_peak: !args.no_peak,
    };

    let peer =
        if args.no_kafka { String::new() } else { format!(" Kafka on JDK {}.", Jdk::newest()?.version) };
    println!("{}.{peer} Median (range) of {} rounds.\n", proc::describe_machine()?, bench.rounds);
    let mut table = Table::start();
    workloads::measure(&bench, workloads, &mut table)?;
    outages::measure(&bench, workloads, &mut table)?;
    for workload in workloads {
        match workload {
            Workload::Footprint => footprint::empty(&bench, &mut table)?,
            Workload::Partitions => footprint::many_partitions(&bench, &mut table)?,
            Workload::Restart => footprint::restart(&bench, &mut table)?,
            Workload::Backlog => backlog::measure(&bench, &mut table)?,
            Workload::Tools => kafka_tools::measure(&bench, &mut table)?,
            Workload::Saturation => saturation::measure(&bench, &mut table)?,
            Workload::Transactions => coordinators::transactions(&bench, &mut table)?,
            Workload::Join => coordinators::join(&bench, &mut table)?,
            Workload::Compaction => compaction::measure(&bench, &mut table)?,
            Workload::Quotas => quotas::measure(&bench, &mut table)?,
            Workload::Acls => acls::measure(&bench, &mut table)?,
            Workload::Schemas => schemas::measure(&bench, &mut table)?,
            Workload::Streams => processing::throughput(&bench, &mut table)?,
            Workload::State => processing::state(&bench, &mut table)?,
            Workload::Nexmark => sql::throughput(&bench, &mut table)?,
            Workload::Capture => capture::measure(&bench, &mut table)?,
            Workload::Mirror => mirror::measure(&bench, &mut table)?,
            Workload::Console => console::measure(&bench, &mut table)?,
            Workload::Scale => scale::measure(&bench, &mut table)?,
            Workload::Sql => sql::latency(&bench, &mut table)?,
            Workload::Growth => growth::measure(&bench, &mut table)?,
            Workload::Replay => {
                replay::measure(&bench, &mut table)?;
                many_objects::measure(&bench, &mut table)?;
            }
            _ => {}
        }
    }
    table.finish()
}
