//! The programs that `cargo xtask` runs to test and measure kasen-streams.

mod measured;
mod oracle;
mod totals;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use kasen_streams::{Application, Config, Phase, Snapshots, Storage, Topology, client};
use tokio::signal::unix::{SignalKind, signal};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
enum Command {
    /// Runs the cases on standard input through the test driver
    Oracle,
    /// Runs the topology whose totals are checked under faults
    Totals(Instance),
    /// Runs one of the benchmarks' topologies
    Measure {
        #[arg(value_enum)]
        job: measured::Job,
        #[command(flatten)]
        instance: Instance,
    },
}

#[derive(clap::Args)]
struct Instance {
    /// Also starts the names of its topics
    #[arg(long)]
    id: String,
    /// A file of Kafka's client keys
    #[arg(long)]
    client: PathBuf,
    /// Without it, state is kept in memory
    #[arg(long)]
    state: Option<PathBuf>,
    /// A folder
    #[arg(long)]
    snapshots: Option<PathBuf>,
    #[arg(long, default_value_t = 600_000)]
    snapshot_ms: u64,
    #[arg(long, default_value_t = 0)]
    standbys: usize,
    #[arg(long, default_value_t = 1)]
    threads: usize,
    #[arg(long)]
    budget_mb: Option<usize>,
    #[arg(long, default_value_t = 10_000)]
    session_ms: u64,
}

impl Instance {
    /// Prints `running N` whenever that many tasks run. SIGUSR1 takes snapshots, and SIGTERM stops it.
    async fn run(self, topology: Topology) -> Result<()> {
        let (mut terminate, mut snapshot) =
            (signal(SignalKind::terminate())?, signal(SignalKind::user_defined1())?);
        let mut config = Config::new(&self.id, "");
        config.client = client::Config::from_file(self.client)?.client;
        config.storage = self.state.map_or(Storage::Memory, Storage::Disk);
        config.snapshots = self.snapshots.map(|folder| Snapshots::at(format!("file://{}", folder.display())));
        config
            .snapshots
            .iter_mut()
            .for_each(|snapshots| snapshots.interval = Duration::from_millis(self.snapshot_ms));
        config.memory_budget = self.budget_mb.map_or(config.memory_budget, |megabytes| megabytes * 1_000_000);
        (config.standbys, config.threads) = (self.standbys, self.threads);
        config.session_timeout = Duration::from_millis(self.session_ms);
        let (application, mut running) = (Application::start(topology, config).await?, 0);
        loop {
            tokio::select! {
                failed = application.wait() => return Ok(failed?),
                _ = terminate.recv() => return Ok(application.stop().await?),
                _ = snapshot.recv() => {
                    application.snapshot().await?;
                    println!("snapshots taken");
                }
                () = tokio::time::sleep(Duration::from_millis(20)) => {
                    let now = application.metrics().tasks.iter().filter(|task| task.phase == Phase::Running).count();
                    if std::mem::replace(&mut running, now) != now {
                        println!("running {now}");
                    }
                }
            }
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_ansi(false)
        .with_max_level(tracing_subscriber::filter::LevelFilter::WARN)
        .init();
    let (topology, instance) = match Command::parse() {
        Command::Oracle => return oracle::run(),
        Command::Totals(instance) => (totals::topology(&instance.id)?, instance),
        Command::Measure { job, instance } => (measured::topology(job, &instance.id)?, instance),
    };
    instance.run(topology).await
}
