//! Internal to Kasen: `kasen bench`, a load generator for any Kafka-compatible broker.
//!
//! It sends the same ready-made request again and again over raw connections, so that it costs little
//! beside the broker, and then reads back and counts what it wrote.

mod address;
mod link;
mod meter;
mod read;
mod report;
mod run;
mod topic;
mod workload;
mod write;

use std::num::{NonZeroU16, NonZeroU32, NonZeroU64};

use anyhow::Result;
use kasen_cli::{Output, ReaderLeft, Target};
pub use link::{FETCH_VERSION, PRODUCE_VERSION};
pub use report::{Latency, Report};
pub use run::measure;
use tokio::signal::unix::{SignalKind, signal};
use workload::Workload;

/// The highest that Linux hands out.
const MAX_PID: i64 = 1 << 22;

#[derive(clap::Args)]
pub struct Args {
    /// The load to apply
    #[arg(value_enum, default_value_t = Workload::Small)]
    workload: Workload,
    #[command(flatten)]
    target: Target,
    /// Produce requests to send in all [default: by workload]
    #[arg(long, value_name = "N")]
    requests: Option<NonZeroU64>,
    /// Producing connections [default: by workload]
    #[arg(long, value_name = "N")]
    connections: Option<NonZeroU16>,
    /// Partitions of a new topic; except in `keyed`, each needs a connection [default: by workload]
    #[arg(long, value_name = "N")]
    partitions: Option<NonZeroU16>,
    /// Replicas of a new topic
    #[arg(long, value_name = "N", default_value_t = 1)]
    replication_factor: i16,
    /// Records a second, for the latency workload [default: 200]
    #[arg(long, value_name = "N")]
    rate: Option<NonZeroU32>,
    /// Write to this topic, created if missing, and keep it [default: a new one, deleted afterwards]
    #[arg(long, value_name = "NAME")]
    topic: Option<String>,
    /// Also report the CPU time of this process, a broker on the same Linux machine; may be repeated
    #[arg(long, value_name = "PID", value_parser = clap::value_parser!(i32).range(1..=MAX_PID))]
    broker_pid: Vec<i32>,
    #[command(flatten)]
    output: Output,
}

/// Runs the workload and prints its report.
pub async fn run(args: Args) -> Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let stop = async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    let report = measure(&args, stop).await?;
    let printed = args.output.print(&report, |report| report.to_string().trim_end().to_owned());
    printed.or_else(|error| if error.is::<ReaderLeft>() { Ok(()) } else { Err(error) })
}
