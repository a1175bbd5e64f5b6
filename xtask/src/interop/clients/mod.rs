//! The client libraries, and what each of them can do. All run the same scenarios.

mod admin;
pub(super) mod driver;
mod groups;
mod producing;
mod transactions;

use std::process::Command;

use anyhow::Result;

use self::driver::{Driver, Membership};
use super::Session;
use super::stored::CODECS;
use crate::cluster::Cluster;
use crate::jvm::Jars;
use crate::security::User;
use crate::{toolchains, workspace};

pub fn java(session: &mut Session) -> Result<()> {
    let old = Client { lacks: &[Feature::TransactionsV2], ..Client::new("java-3.9") };
    let older = session.is_thorough_in("java").then_some((old, "clients-3.9"));
    for (client, jars) in [(Client::new("java-4.4"), "kafka-4.4")].into_iter().chain(older) {
        let jars = Jars::fetch(jars)?;
        let classes = jars.compile("interop/java")?;
        client.test(session, || classes.program("Driver"))?;
    }
    Ok(())
}

pub fn confluent_kafka(session: &mut Session) -> Result<()> {
    let client = Client {
        lacks: &[Feature::DeleteCommitted, Feature::TransactionsV2],
        ..Client::new("confluent-kafka")
    };
    client.test(session, python("current", "confluent.py")?)
}

pub fn kafka_python(session: &mut Session) -> Result<()> {
    use Feature::*;
    Client { lacks: &[Modern, TransactionsV2], ..Client::new("kafka-python-3") }
        .test(session, python("current", "kafka_python_3.py")?)?;
    let lacks = &[
        Idempotence,
        Cooperative,
        Static,
        DeleteRecords,
        DeleteCommitted,
        Modern,
        Transactions,
        TransactionalOffsets,
    ];
    Client { lacks, ..Client::new("kafka-python-2.0.2") }
        .test(session, python("legacy", "kafka_python_2.py")?)
}

pub fn franz_go(session: &mut Session) -> Result<()> {
    Client { lacks: &[Feature::TransactionalOffsets], ..Client::new("franz-go") }
        .test(session, go(&["franz-go"])?)
}

pub fn sarama(session: &mut Session) -> Result<()> {
    use Feature::*;
    let lacks = &[Modern, TransactionsV2];
    Client { lacks, ..Client::new("sarama-default") }.test(session, go(&["sarama", "default"])?)?;
    Client { lacks, ..Client::new("sarama-maximum") }.test(session, go(&["sarama", "maximum"])?)?;
    // The oldest release whose clients Kafka 4 promises to serve.
    let lacks = &[Cooperative, Static, DeleteCommitted, Modern, TransactionsV2];
    Client { lacks, ..Client::new("sarama-2.1") }.test(session, go(&["sarama", "2.1.0"])?)
}

pub fn kafkajs(session: &mut Session) -> Result<()> {
    use Feature::*;
    let driver = toolchains::node_project(false)?.join("driver.js");
    let lacks = &[Cooperative, Static, DeleteCommitted, Modern, TransactionsV2];
    let client = Client { name: "kafkajs", codecs: &["none", "gzip"], lacks };
    client.test(session, || {
        let mut node = Command::new("node");
        node.arg(&driver);
        node
    })
}

pub(super) fn python(environment: &str, script: &str) -> Result<impl Fn() -> Command> {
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
    /// The consumer protocol of KIP-848.
    Modern,
    Transactions,
    TransactionsV2,
    /// Committing, in a transaction, an offset that the producer has not consumed itself.
    TransactionalOffsets,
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
    ("restarts static members without a rebalance", Some(Feature::Static), |stage| {
        groups::static_members(stage, Membership::Static)
    }),
    ("lists, describes and deletes a group", None, |stage| admin::groups(stage, Membership::Eager)),
    ("moves a group's offset", None, admin::set_committed),
    ("deletes a group's offset", Some(Feature::DeleteCommitted), admin::delete_committed),
    ("rebalances under the consumer protocol", Some(Feature::Modern), groups::modern),
    ("restarts static members under the consumer protocol", Some(Feature::Modern), |stage| {
        groups::static_members(stage, Membership::ModernStatic)
    }),
    ("describes and deletes a group of the consumer protocol", Some(Feature::Modern), |stage| {
        admin::groups(stage, Membership::Modern)
    }),
    ("migrates to the consumer protocol and back", Some(Feature::Modern), groups::migration),
    ("commits and aborts transactions", Some(Feature::Transactions), transactions::commit_and_abort),
    ("is fenced from its transaction", Some(Feature::Transactions), transactions::fencing),
    ("commits offsets in a transaction", Some(Feature::TransactionalOffsets), transactions::offsets),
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
            let (access, mut running) = (cluster.access(User::Application), None);
            for (number, (title, needs, scenario)) in SCENARIOS.iter().enumerate() {
                if needs.is_some_and(|feature| self.lacks.contains(&feature))
                    || !title.contains(&session.only)
                {
                    continue;
                }
                // A driver that failed is dropped, with whatever it left running.
                let driver = running.take().map_or_else(
                    || Driver::start(access.grant(&mut command()).arg(cluster.nodes[0].bootstrap())),
                    Ok,
                );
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
