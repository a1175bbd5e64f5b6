//! `cargo xtask chaos`: three real nodes and real clients under kills, pauses and network partitions.

mod history;
pub mod network;
mod run;
mod schedule;
mod segments;
pub mod soak;
mod topic;
mod transactional;
mod workload;

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use self::history::Client;
use self::network::Network;
use self::run::{NODES, Run};
use crate::broker::Program;
use crate::cluster::{Cluster, REPLICATED};
use crate::jvm::Jars;
use crate::workspace::{self, KasenBinary};
use crate::{interrupt, toolchains};

/// These make a short run meet what a long one would: shrinking ISRs, returning leaders, new segments,
/// compaction and members whose sessions run out.
const SETTINGS: &[(&str, &str)] = &[
    ("replica.lag.time.max.ms", "3000"),
    ("leader.imbalance.check.interval.seconds", "3"),
    ("log.segment.bytes", "1048576"),
    ("log.cleaner.backoff.ms", "300"),
    ("group.consumer.session.timeout.ms", "6000"),
    ("group.consumer.min.session.timeout.ms", "6000"),
    ("group.consumer.heartbeat.interval.ms", "500"),
    ("group.consumer.min.heartbeat.interval.ms", "500"),
];

#[derive(clap::Args)]
pub struct Args {
    /// How long the faults go on. Less than a minute may leave a kind of fault out, which fails the run
    #[arg(long, default_value_t = 60, value_name = "N")]
    seconds: u64,
    /// Decides the faults and their timing [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Give the nodes TLS, logins and ACLs on every listener
    #[arg(long)]
    secured: bool,
    #[command(flatten)]
    kasen: KasenBinary,
}

/// What differs between a run of chaos and a soak.
struct Setup<'a> {
    command: &'a str,
    secured: bool,
    /// Besides [`SETTINGS`].
    settings: &'a [(&'a str, &'a str)],
    /// Divides the rate of the clients' writes.
    slowdown: f64,
}

pub fn run(args: Args) -> Result<()> {
    let seed = announce(args.seed);
    let setup = Setup { command: "chaos", secured: args.secured, settings: &[], slowdown: 1.0 };
    let outcome = conduct(&setup, args.kasen, |run| {
        schedule::plan(seed, Duration::from_secs(args.seconds))
            .try_for_each(|round| run.play(&round, None))?;
        Ok([run.finish()?, schedule::missing(&run.inflicted)].concat())
    });
    let secured = if args.secured { " --secured" } else { "" };
    outcome.with_context(|| format!("the run with --seed {seed}{secured} failed"))?;
    println!("PASS");
    Ok(())
}

fn announce(seed: Option<u64>) -> u64 {
    let seed = seed.unwrap_or_else(|| rand::random::<u32>().into());
    println!("seed {seed}");
    seed
}

/// Starts the nodes and the clients, and hands them to `story`, which returns all that it found amiss.
fn conduct(
    setup: &Setup,
    mut kasen: KasenBinary,
    story: impl FnOnce(&mut Run) -> Result<Vec<String>>,
) -> Result<()> {
    interrupt::catch()?;
    toolchains::debian_program("ip", "iproute2")?;
    let network = Network::create(&NODES)?;
    // Whatever needs a download comes first, since nothing leads out of that network.
    let binary = kasen.path()?;
    let (jars, older_java) = (Jars::kafka()?, Jars::fetch("clients-3.9")?);
    let java = jars.compile("interop/chaos")?;
    let commands = Client::ALL.into_iter().map(|client| Ok((client, workload::command(client, &java)?)));
    let commands = commands.collect::<Result<_>>()?;
    network.enter()?;

    let hosts = NODES.map(|node| network.host(node)).into();
    let settings = [REPLICATED, SETTINGS, setup.settings].concat();
    let mut cluster = Cluster::prepare(Program::Kasen { binary: &binary }, hosts, &settings)?;
    if setup.secured {
        cluster.secure()?;
    }
    let mut run = Run::new(&network, cluster);
    let outcome = run.begin(commands, &java, &older_java, setup.slowdown).and_then(|()| {
        let findings = story(&mut run)?;
        ensure!(
            findings.is_empty(),
            "{} findings:\n{}",
            findings.len(),
            findings[..findings.len().min(20)].join("\n")
        );
        Ok(())
    });
    if outcome.is_err() {
        let folder = workspace::cache(&format!("{}-failure", setup.command));
        match run.save_evidence(&folder) {
            Ok(()) => eprintln!("The logs and data of the run are in {}", folder.display()),
            Err(error) => eprintln!("The logs and data of the run could not be kept: {error:#}"),
        }
    }
    outcome
}
