//! Checks Kasen's protocol against Apache Kafka's. `cargo xtask interop differential codec` runs it.

mod advertised;
mod codec;
mod compare;
mod connection;
mod normalise;
mod probe;
mod scenarios;
mod tree;

use std::net::SocketAddr;

use anyhow::Result;
use clap::Parser;

/// Checks Kasen's protocol against Apache Kafka's.
#[derive(Parser)]
enum Command {
    /// Send two lone brokers, both with node id 1, the same requests and compare their answers
    Compare {
        kasen: SocketAddr,
        kafka: SocketAddr,
        /// Only the APIs with this in their name, such as Txn
        #[arg(default_value = "")]
        only: String,
    },
    /// Print one broker's answers to the requests for an API, as they would be compared
    Show { broker: SocketAddr, api: String, version: i16 },
    /// Check the codec against the output of interop/codec/Samples.java on standard input
    Codec,
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Compare { kasen, kafka, only } => compare::run(kasen, kafka, &only),
        Command::Show { broker, api, version } => compare::show(broker, &api, version),
        Command::Codec => codec::run(),
    }
}
