//! Internal to Kasen: `kasen bench`, a load generator for any Kafka-compatible broker.
//!
//! It sends the same ready-made request again and again over raw connections, so that it costs little
//! beside the broker, and then reads back and counts what it wrote.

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
pub use link::{FETCH_VERSION, PRODUCE_VERSION};
pub use report::{Latency, Report};
pub use run::measure;
use workload::Workload;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The load to apply
    #[arg(value_enum, default_value_t = Workload::Small)]
    workload: Workload,
    /// A broker of the cluster, on a plaintext listener
    #[arg(short, long, value_name = "HOST:PORT", default_value = "localhost:9092")]
    bootstrap_server: String,
    /// Produce requests to send in all [default: by workload]
    #[arg(long, value_name = "N")]
    requests: Option<NonZeroU64>,
    /// Producing connections [default: by workload]
    #[arg(long, value_name = "N")]
    connections: Option<NonZeroU16>,
    /// Partitions of a new topic [default: by workload]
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
    #[arg(long, value_name = "PID")]
    broker_pid: Vec<u32>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

/// Runs the workload and prints its report.
pub async fn run(args: Args) -> Result<()> {
    let report = measure(&args).await?;
    if args.json {
        println!("{}", serde_json::to_string(&report)?);
    } else {
        print!("{report}");
    }
    Ok(())
}
