//! `kasen demo`: a temporary node with an example at work on it.

use std::io::{self, Write};

use anyhow::{Context, Result};
use kasen_cli::Demo;
use kasen_connect::plugin::Plugin;

use crate::serve::{self, Addresses};

/// Findings show within seconds, and the log leaves the terminal to the address.
const SETTINGS: [&str; 3] = ["monitor.interval.ms=1000", "monitor.window.ms=30000", "logging.level=warn"];

#[derive(clap::Args)]
pub struct Args {
    /// Set one of the node's settings, such as http.listeners=http://localhost:8080; may be repeated
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
    /// Once ready, print the addresses as one line of JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, connectors: Vec<Plugin>) -> Result<()> {
    let overrides = SETTINGS.map(String::from).into_iter().chain(args.overrides).collect();
    let show = async |Addresses { kafka, http }| {
        let (kafka, http) =
            kafka.zip(http).context("the demo needs a Kafka listener and an HTTP listener")?;
        let demo = Demo::set_up(&kafka, &http).await.context("cannot set up the demo")?;
        let text = match args.json {
            true => serde_json::json!({ "bootstrap_servers": kafka, "http_url": http }).to_string(),
            false => welcome(&kafka, &http),
        };
        let _ = writeln!(io::stdout(), "{text}");
        demo.run().await.context("the demo's applications failed")
    };
    serve::run_during(serve::Args::ephemeral(overrides), connectors, Some(show)).await
}

fn welcome(kafka: &str, http: &str) -> String {
    format!(
        "Open the console at {http}/ui/

A shop is taking orders. A query looks for stolen cards, and a sink writes them to a file.
The group billing is falling behind, and within a minute the console says so. To see why:

  kasen topic skew orders -b {kafka}
  kasen sql --url {http}

Ctrl-C stops the demo and removes its data."
    )
}
