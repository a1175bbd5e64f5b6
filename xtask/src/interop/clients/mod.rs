//! The client libraries, and what each of them can do. All run the same scenarios.

mod admin;
mod driver;
mod groups;
mod producing;

use std::process::Command;

use anyhow::Result;

use self::driver::Driver;
use super::Session;
use super::stored::CODECS;
use crate::cluster::Cluster;
use crate::jvm::Jars;
use crate::{toolchains, workspace};

pub fn java(session: &mut Session) -> Result<()> {
    for (name, jars) in [("java-4.4", "kafka-4.4"), ("java-3.9", "clients-3.9")] {
        let jars = Jars::fetch(jars)?;
        let classes = jars.compile("interop/java")?;
        Client::new(name).test(session, || classes.program("Driver"))?;
    }
    Ok(())
}

pub fn confluent_kafka(session: &mut Session) -> Result<()> {
    let client = Client { lacks: &[Feature::DeleteCommitted], ..Client::new("confluent-kafka") };
    client.test(session, python("current", "confluent.py")?)
}

pub fn kafka_python(session: &mut Session) -> Result<()> {
    use Feature::*;
    Client::new("kafka-python-3").test(session, python("current", "kafka_python_3.py")?)?;
    let lacks = &[Idempotence, Cooperative, Static, DeleteRecords, DeleteCommitted];
    Client { lacks, ..Client::new("kafka-python-2.0.2") }
        .test(session, python("legacy", "kafka_python_2.py")?)
}

pub fn franz_go(session: &mut Session) -> Result<()> {
    Client::new("franz-go").test(session, go(&["franz-go"])?)
}

pub fn sarama(session: &mut Session) -> Result<()> {
    use Feature::*;
    Client::new("sarama-default").test(session, go(&["sarama", "default"])?)?;
    Client::new("sarama-maximum").test(session, go(&["sarama", "maximum"])?)?;
    // The oldest release whose clients Kafka 4 promises to serve.
    let old = Client { lacks: &[Cooperative, Static, DeleteCommitted], ..Client::new("sarama-2.1") };
    old.test(session, go(&["sarama", "2.1.0"])?)
}

pub fn kafkajs(session: &mut Session) -> Result<()> {
    use Feature::*;
    let driver = toolchains::node_project(false)?.join("driver.js");
    let client =
        Client { name: "kafkajs", codecs: &["none", "gzip"], lacks: &[Cooperative, Static, DeleteCommitted] };
    client.test(session, || {
        let mut node = Command::new("node");
        node.arg(&driver);
        node
    })
}

fn python(environment: &str, script: &str) -> Result<impl Fn() -> Command> {
    let interpreter = toolchains::python(environment)?;
    let script = workspace::root().join("interop/python").join(script);
    Ok(move || {
        let mut python = Command::new(&interpreter);
        python.arg("-B").arg(&script);
        python
    })
}

fn go(args: &[&str]) -> Result<impl Fn() -> Command> {
    let driver = toolchains::go_driver()?;
    Ok(move || {
        let mut command = Command::new(&driver);
        command.args(args);
        command
    })
}

/// Something that not every client library offers.
#[derive(Clone, Copy, PartialEq)]
enum Feature {
    Idempotence,
    Cooperative,
    Static,
    DeleteRecords,
    DeleteCommitted,
}

type Scenario = fn(&mut Stage) -> Result<()>;

const SCENARIOS: &[(&str, Option<Feature>, Scenario)] = &[
    ("describes the cluster", None, admin::cluster),
    ("creates, grows and deletes a topic", None, admin::topics),
    ("reads and changes topic settings", None, admin::configs),
    ("produces with acks 0, 1 and all", None, producing::acks),
    ("stores every codec compressed", None, producing::codecs),
    ("reads what the broker recompressed", None, producing::recompression),
    ("produces idempotently", Some(Feature::Idempotence), producing::idempotence),
    ("reads a record larger than its fetch size", None, producing::large_record),
    ("sees the broker's timestamps", None, producing::append_time),
    ("creates a topic by producing", None, producing::auto_creation),
    ("looks up offsets by time", None, producing::time_lookup),
    ("reads a compacted topic", None, producing::compaction),
    ("deletes records", Some(Feature::DeleteRecords), admin::delete_records),
    ("rebalances eagerly and resumes", None, groups::eager),
    ("rebalances cooperatively and resumes", Some(Feature::Cooperative), groups::cooperative),
    ("restarts static members without a rebalance", Some(Feature::Static), groups::static_members),
    ("lists, describes and deletes a group", None, admin::groups),
    ("moves a group's offset", None, admin::set_committed),
    ("deletes a group's offset", Some(Feature::DeleteCommitted), admin::delete_committed),
];

struct Client {
    name: &'static str,
    codecs: &'static [&'static str],
    lacks: &'static [Feature],
}

/// What a scenario plays on.
struct Stage<'a> {
    client: &'a Client,
    cluster: &'a Cluster,
    driver: &'a mut Driver,
    /// A name that no other scenario uses, for a topic and for a group.
    name: &'a str,
}

impl Client {
    fn new(name: &'static str) -> Self {
        Self { name, codecs: CODECS, lacks: &[] }
    }

    fn test(&self, session: &mut Session, command: impl Fn() -> Command) -> Result<()> {
        session.each_cluster(|session, cluster| {
            let mut running = None;
            for (number, (title, needs, scenario)) in SCENARIOS.iter().enumerate() {
                if needs.is_some_and(|feature| self.lacks.contains(&feature)) {
                    continue;
                }
                // A driver that failed is dropped, with whatever it left running.
                let driver = running
                    .take()
                    .map_or_else(|| Driver::start(command().arg(cluster.nodes[0].bootstrap())), Ok);
                let outcome = driver.and_then(|mut driver| {
                    let name = &format!("{}-{number}", self.name);
                    scenario(&mut Stage { client: self, cluster, driver: &mut driver, name })
                        .and_then(|()| driver.dismiss_members())
                        .map_err(|error| driver.explain(error))?;
                    running = Some(driver);
                    Ok(())
                });
                session.record(&format!("{} {title}", self.name), outcome);
            }
        })
    }
}
