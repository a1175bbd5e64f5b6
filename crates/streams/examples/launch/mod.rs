//! What the examples share: their command line, and running until they are told to stop.

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use kasen_streams::client::{self, Admin, Client, ErrorCode, NewTopic};
use kasen_streams::{Application, Config, Topology};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::filter::LevelFilter;

#[derive(Parser)]
struct Args {
    /// Brokers to start from, separated by commas
    #[arg(short, long, default_value = "localhost:9092", value_name = "HOST:PORT")]
    bootstrap_server: String,
    /// A properties file with Kafka's keys for TLS and logins
    #[arg(long, value_name = "FILE")]
    command_config: Option<PathBuf>,
}

/// Creates the topic `input` if it is missing, so that the example can be started first.
#[tokio::main(flavor = "current_thread")]
pub async fn run(id: &str, topology: Topology, input: &str, adjust: fn(&mut Config)) -> Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_max_level(LevelFilter::WARN).init();
    let args = Args::parse();
    let mut config = Config::new(id, &args.bootstrap_server);
    if let Some(file) = args.command_config {
        let secured = client::Config::from_file(file)?.client;
        (config.client.tls, config.client.sasl) = (secured.tls, secured.sasl);
    }
    adjust(&mut config);
    match Admin::new(&Client::new(config.client.clone())?).create_topic(&NewTopic::new(input)).await {
        Err(error) if error.code() != Some(ErrorCode::TOPIC_ALREADY_EXISTS) => return Err(error.into()),
        _ => print!("{topology}"),
    }

    let mut terminate = signal(SignalKind::terminate())?;
    let application = Application::start(topology, config).await?;
    tokio::select! {
        _ = tokio::signal::ctrl_c() => {}
        _ = terminate.recv() => {}
        _ = application.wait() => {}
    }
    Ok(application.stop().await?)
}
