//! `cargo xtask interop`: other people's clients and tools against the real binary.

mod applications;
mod client;
mod clients;
mod connectors;
mod console;
#[cfg(target_os = "linux")]
mod deploy;
mod expect;
#[cfg(target_os = "linux")]
mod franz_go;
mod guide;
#[cfg(target_os = "linux")]
mod install;
mod kcat;
mod local;
mod logins;
mod mirror;
mod permissions;
pub mod processing;
mod prometheus;
#[cfg(target_os = "linux")]
mod recipe;
mod registry;
mod session;
mod settings;
mod stored;
mod tiering;
mod tools;
mod wire;

use std::process::ExitCode;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};

pub use self::session::Session;
use crate::workspace::KasenBinary;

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
    suite("franz-go-driver", clients::franz_go),
    #[cfg(target_os = "linux")]
    suite("franz-go", franz_go::run),
    suite("sarama", clients::sarama),
    suite("kafkajs", clients::kafkajs),
    suite("kcat", kcat::run),
    suite("client", client::run),
    suite("logins", logins::run),
    suite("tools", tools::everyday::run),
    suite("coordinator-tools", tools::coordinators::run),
    suite("operations", tools::operations::run),
    suite("streams", applications::streams::run),
    suite("connect", applications::connect::run),
    Suite { full_only: true, ..suite("flink", applications::flink::run) },
    suite("streams-oracle", processing::oracle::run),
    suite("streams-examples", processing::examples::run),
    suite("streams-faults", processing::faults::run),
    suite("tiering", tiering::run),
    suite("registry", registry::run),
    suite("databases", connectors::databases),
    suite("queues", connectors::queues::run),
    suite("objects", connectors::objects::run),
    suite("extension", connectors::extension::run),
    Suite { full_only: true, ..suite("debezium", connectors::debezium::run) },
    suite("mirror", mirror::run),
    suite("console", console::run),
    suite("prometheus", prometheus::run),
    suite("cluster", local::run),
    #[cfg(target_os = "linux")]
    suite("recipe", recipe::run),
    #[cfg(target_os = "linux")]
    suite("deploy", deploy::run),
    suite("settings", settings::run),
    suite("codec", wire::codec),
    Suite { full_only: true, ..suite("differential", wire::differential) },
    Suite { full_only: true, ..suite("permissions", permissions::run) },
    #[cfg(target_os = "linux")]
    Suite { full_only: true, ..suite("install", install::run) },
];

#[derive(clap::Args)]
pub struct Args {
    /// The suites to run [default: all]
    #[arg(value_parser = PossibleValuesParser::new(SUITES.iter().map(|suite| suite.name)))]
    suites: Vec<String>,
    /// Also run the scenarios on one node and against Apache Kafka as the control, and include the slow suites
    #[arg(long)]
    full: bool,
    /// Run the scenarios against Apache Kafka alone, to prove a new one right
    #[arg(long, conflicts_with = "full")]
    control: bool,
    /// Give the clusters TLS, logins and ACLs on every listener. --full runs Kasen's three nodes both ways
    #[arg(long, conflicts_with = "full")]
    secured: bool,
    /// The size of the clusters that the suites share [default: 3 for Kasen, 1 for Apache Kafka]
    #[arg(long, value_parser = PossibleValuesParser::new(["1", "3"]).try_map(|count| count.parse::<usize>()))]
    nodes: Option<usize>,
    /// Of the client scenarios, franz-go's tests, the object stores, the connectors' and the mirror's checks, the parts of `deploy` and `install` and the differential test's APIs, only those with this in their name
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    only: String,
    #[command(flatten)]
    kasen: KasenBinary,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (names, full) = (args.suites.clone(), args.full);
    let chosen = |suite: &&Suite| match names.as_slice() {
        [] => full || !suite.full_only,
        names => names.iter().any(|name| name == suite.name),
    };
    let mut session = Session::new(args);
    for suite in SUITES.iter().filter(chosen) {
        session.run_suite(suite.name, suite.run);
    }
    Ok(session.finish())
}
