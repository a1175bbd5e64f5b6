//! The main ratios again, under Kafka's own `ProducerPerformance` and `ConsumerPerformance`.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::server::{Kind, Server};
use super::table::{Rounds, Table, Target};
use super::workloads::FIRST_REQUESTS;
use super::{Bench, proc, spread_topic};
use crate::jvm::Jars;
use crate::process::Run;
use crate::workspace;

const TOPIC: &str = "performance";
const TIMEOUT: Duration = Duration::from_mins(10);
const CLIENT_FLAGS: &[&str] =
    &["-Xmx1G", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"];
/// After the load generator has warmed it, Kafka needs these for the paths that only a real producer takes.
const DISCARDED_ROUNDS: usize = 2;

struct Load {
    name: &'static str,
    nodes: usize,
    partitions: i32,
    records: u64,
    value_bytes: usize,
    /// Of the producer. The rest are its defaults, so it is idempotent and waits for all replicas.
    settings: &'static [&'static str],
    /// Under this name the reading has a row of its own.
    reading: Option<&'static str>,
}

const SMALL: Load = Load {
    name: "small",
    nodes: 1,
    partitions: 4,
    records: 3_000_000,
    value_bytes: 100,
    settings: &[],
    reading: None,
};

const LOADS: &[Load] = &[
    SMALL,
    Load { name: "lz4", settings: &["compression.type=lz4"], ..SMALL },
    Load {
        name: "single",
        partitions: 1,
        records: 60_000,
        settings: &["batch.size=0", "linger.ms=0"],
        ..SMALL
    },
    Load {
        name: "bulk",
        records: 800_000,
        value_bytes: 1024,
        settings: &["batch.size=270000"],
        reading: Some("fetch"),
        ..SMALL
    },
    Load { name: "replicated", nodes: 3, partitions: 1, records: 2_000_000, ..SMALL },
];

struct Round {
    write_cpu_seconds: f64,
    read_cpu_seconds: f64,
    records_per_second: f64,
}

pub fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let (jars, folder) = (Jars::kafka()?, workspace::scratch()?);
    let payloads = folder.path().join("payloads");
    for loads in LOADS.chunk_by(|one, other| one.nodes == other.nodes) {
        let start = |&kind| Server::start(kind, bench, loads[0].nodes);
        let mut servers: Vec<Server> = bench.brokers.iter().map(start).collect::<Result<_>>()?;
        for server in servers.iter_mut().filter(|server| server.kind == Kind::Kafka) {
            bench.generator.run(server, "single", bench.scaled(FIRST_REQUESTS), &["--connections", "4"])?;
            bench.generator.run(server, "small", bench.scaled(FIRST_REQUESTS / 2), &[])?;
        }
        for load in loads {
            fs::write(&payloads, load.payloads())?;
            let (records, mut rounds) = (bench.scaled(load.records), Rounds::new());
            for round in 0..DISCARDED_ROUNDS + bench.rounds {
                for server in &mut servers {
                    let measured = load.round(server, &jars, &payloads, records)?;
                    if round >= DISCARDED_ROUNDS {
                        rounds.push(server.kind, measured);
                    }
                }
            }
            let per_record = |seconds: f64| seconds * 1e9 / records as f64;
            let mut row = |name: &str, figure, value: &dyn Fn(&Round) -> f64| {
                table.row(&format!("tools, {name}"), figure, Target::None, &rounds, value);
            };
            row(load.name, "CPU ns/record", &|it| per_record(it.write_cpu_seconds));
            row(load.name, "thousand records/s", &|it| it.records_per_second / 1e3);
            if let Some(name) = load.reading {
                row(name, "CPU ns/record", &|it| per_record(it.read_cpu_seconds));
            }
        }
    }
    Ok(())
}

impl Load {
    /// A thousand lines of words. Left to itself, the tool spends most of its time on drawing random letters.
    fn payloads(&self) -> String {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
        let mut line = || {
            let words =
                std::iter::repeat_with(|| format!("{:x} ", random.random_range(1..200_u32) * 7_654_321));
            words.flat_map(String::into_bytes).take(self.value_bytes).map(char::from).chain(['\n']).collect()
        };
        String::from_iter((0..1000).map(|_| -> String { line() }))
    }

    fn round(&self, server: &mut Server, jars: &Jars, payloads: &Path, records: u64) -> Result<Round> {
        let first = &server.cluster()?.nodes[0];
        let topic_id = spread_topic::until("a topic", || first.create_topic(TOPIC, self.partitions, &[]))?;
        spread_topic::until("the new topic", || server.cluster()?.ensure_in_sync(TOPIC))?;
        let (address, count) = (server.address(), records.to_string());
        let tool = |class: &str| {
            let mut tool = jars.java(CLIENT_FLAGS, &format!("org.apache.kafka.tools.{class}"));
            tool.args(["--bootstrap-server", &address, "--topic", TOPIC, "--num-records", &count]);
            tool
        };
        let pids = server.pids()?;
        let cpu_seconds = || pids.iter().copied().map(proc::cpu_seconds).sum::<Result<f64>>();

        let mut producer = tool("ProducerPerformance");
        producer.args(["--throughput", "-1", "--payload-file"]).arg(payloads);
        producer.args(self.settings.iter().flat_map(|setting| ["--command-property", setting]));
        let at_first = cpu_seconds()?;
        let produced = producer.run(TIMEOUT)?;
        let after_writing = cpu_seconds()?;
        let summary =
            produced.lines().last().and_then(|it| it.strip_prefix(&format!("{count} records sent, ")));
        let rate = summary.and_then(|it| it.split(' ').next()?.parse().ok());
        let records_per_second = rate.with_context(|| format!("not all was sent:\n{produced}"))?;

        if self.reading.is_some() {
            let consumed = tool("ConsumerPerformance").args(["--timeout", "60000"]).run(TIMEOUT)?;
            let total = consumed.lines().last().and_then(|line| line.split(", ").nth(4));
            ensure!(total == Some(&count), "not all was read:\n{consumed}");
        }
        let read_cpu_seconds = cpu_seconds()? - after_writing;
        ensure!(
            server.cluster()?.records_in(TOPIC)? == records as i64,
            "the topic does not hold what was sent"
        );

        server.cluster()?.nodes[0].delete_topic(topic_id)?;
        server.wait_for_removal_of(TOPIC)?;
        Ok(Round { write_cpu_seconds: after_writing - at_first, read_cpu_seconds, records_per_second })
    }
}
