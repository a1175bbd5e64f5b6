//! `cargo xtask bench`: Kasen beside Apache Kafka and the floor. docs/performance.md has the method.

mod footprint;
mod generator;
mod proc;
mod server;
mod table;
mod workloads;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use generator::Generator;
use server::Kind;
use table::Table;

use crate::jvm::Jdk;
use crate::process::{INSTALL_TIMEOUT, Run};
use crate::workspace;

#[derive(clap::Args)]
pub struct Args {
    /// What to measure [default: all but latency, partitions and restart]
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
    /// Take `kasen` and `kasen-floor` from this folder instead of building them
    #[arg(long, value_name = "FOLDER")]
    binaries: Option<PathBuf>,
}

#[derive(ValueEnum, Clone, Copy, PartialEq)]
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
    Latency,
    /// Start time, memory and idle CPU with 10,000 partitions
    Partitions,
    /// Start time after kill -9 with 5 GB of log
    Restart,
}

/// What every measurement needs.
struct Bench {
    binaries: PathBuf,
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
    let binaries = match args.binaries {
        Some(folder) => std::path::absolute(folder)?,
        None => {
            eprintln!("building the release binaries");
            let build = ["build", "--release", "--package", "kasen", "--package", "kasen-bench"];
            workspace::cargo().args(build).run(INSTALL_TIMEOUT)?;
            workspace::target().join("release")
        }
    };
    let bench = Bench {
        generator: Generator::new(binaries.join("kasen")),
        binaries,
        brokers: if args.no_kafka { vec![Kind::Kasen] } else { vec![Kind::Kasen, Kind::Kafka] },
        rounds: args.rounds.get(),
        scale: args.scale,
        with_peak: !args.no_peak,
    };
    let mut workloads = args.workloads;
    if workloads.is_empty() {
        workloads.extend(Workload::value_variants());
        workloads.retain(|w| !matches!(w, Workload::Latency | Workload::Partitions | Workload::Restart));
    }

    let peer =
        if args.no_kafka { String::new() } else { format!(" Kafka on JDK {}.", Jdk::newest()?.version) };
    println!("{}.{peer} Median (range) of {} rounds.\n", proc::describe_machine()?, bench.rounds);
    let mut table = Table::start();
    workloads::measure(&bench, &workloads, &mut table)?;
    for workload in workloads {
        match workload {
            Workload::Footprint => footprint::empty(&bench, &mut table)?,
            Workload::Partitions => footprint::many_partitions(&bench, &mut table)?,
            Workload::Restart => footprint::restart(&bench, &mut table)?,
            _ => {}
        }
    }
    table.finish()
}
