//! `cargo xtask interop`: other people's clients and tools against the real binary.

mod client;
mod clients;
mod expect;
mod install;
mod kcat;
mod session;
mod settings;
mod stored;
mod tools;
mod wire;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::PossibleValuesParser;

pub use session::Session;

struct Suite {
    name: &'static str,
    /// Too slow for every change.
    full_only: bool,
    run: fn(&mut Session) -> Result<()>,
}

const fn suite(name: &'static str, run: fn(&mut Session) -> Result<()>) -> Suite {
    Suite { name, full_only: false, run }
}

const SUITES: &[Suite] = &[
    suite("java", clients::java),
    suite("confluent-kafka", clients::confluent_kafka),
    suite("kafka-python", clients::kafka_python),
    suite("franz-go", clients::franz_go),
    suite("sarama", clients::sarama),
    suite("kafkajs", clients::kafkajs),
    suite("kcat", kcat::run),
    suite("client", client::run),
    suite("tools", tools::run),
    suite("settings", settings::run),
    suite("codec", wire::codec),
    Suite { full_only: true, ..suite("differential", wire::differential) },
    Suite { full_only: true, ..suite("install", install::run) },
];

#[derive(clap::Args)]
pub struct Args {
    /// The suites to run [default: all]
    #[arg(value_parser = PossibleValuesParser::new(SUITES.iter().map(|suite| suite.name)))]
    suites: Vec<String>,
    /// Also run the scenarios against Apache Kafka as the control, and include the slow suites
    #[arg(long)]
    full: bool,
    /// Run the scenarios against Apache Kafka alone, to prove a new one right
    #[arg(long, conflicts_with = "full")]
    control: bool,
    /// Test this program instead of building Kasen
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let chosen = |suite: &&Suite| match args.suites.as_slice() {
        [] => args.full || !suite.full_only,
        names => names.iter().any(|name| name == suite.name),
    };
    let mut session = Session::new(&args)?;
    for suite in SUITES.iter().filter(chosen) {
        session.run_suite(suite.name, suite.run);
    }
    Ok(session.finish())
}
