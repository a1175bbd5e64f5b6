//! Nexmark beside Flink SQL, both exactly once. Each is charged with the node's CPU, and Flink with its own too.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Result, ensure};
use kasen_client::{Admin, Isolation};
use kasen_wire::service_topics::QUERY_PREFIX;
use serde_json::Value;
use tempfile::TempDir;

use super::queries::{COMMON_COLUMNS, QUERIES, Query, TABLES};
use super::{PATIENCE, Site};
use crate::bench::server::Kind;
use crate::bench::table::{Rounds, Table, Target};
use crate::bench::{Bench, proc};
use crate::interop::processing::read_each;
use crate::jvm::{FLINK_SQL_PROGRAMS, Jars};
use crate::talker::Talker;
use crate::workspace;

/// Room for all state on the heap, and the collector that costs the least CPU.
const JVM_FLAGS: &[&str] = &["-Xms3g", "-Xmx3g", "-XX:+UseParallelGC"];

const SAME_MEMORY: (&str, &str) = ("sql.query.memory.bytes", "3221225472");
/// Flink's checkpoints are ten seconds apart.
const COMMITS: &str = "SET 'commit.interval.ms' = '1000';";

struct Flink {
    talker: Talker,
    connection: String,
    _checkpoints: TempDir,
}

impl Flink {
    fn start(site: &Site) -> Result<Flink> {
        let (jars, checkpoints) = (Jars::flink_sql()?, workspace::scratch()?);
        let mut command = jars.compile(FLINK_SQL_PROGRAMS)?.program_with(JVM_FLAGS, "FlinkSql");
        let connection =
            format!("'properties.bootstrap.servers' = '{}', 'value.format' = 'json'", site.server.address());
        let mut flink = Flink {
            talker: Talker::spawn(command.arg(checkpoints.path()))?,
            connection,
            _checkpoints: checkpoints,
        };
        for (name, columns) in TABLES {
            flink.execute(&format!(
                "CREATE TABLE {name} ({columns}, {COMMON_COLUMNS}, event_time AS TO_TIMESTAMP_LTZ(date_time, 3),
                 WATERMARK FOR event_time AS event_time - INTERVAL '4' SECOND)
                 WITH ('connector' = 'kafka', 'topic' = '{name}', {},
                 'scan.bounded.mode' = 'latest-offset', 'properties.isolation.level' = 'read_committed')",
                flink.connection
            ))?;
        }
        Ok(flink)
    }

    fn execute(&mut self, statement: &str) -> Result<()> {
        self.talker.say(&statement.replace('\n', " "))?;
        self.talker.hear(PATIENCE).map(drop)
    }

    fn run(&mut self, query: &Query, topic: &str, start: &str) -> Result<()> {
        for (name, _) in TABLES {
            self.execute(&format!("ALTER TABLE {name} SET ('scan.startup.mode' = '{start}')"))?;
        }

        let connector = if query.columns.contains("PRIMARY KEY") {
            "'upsert-kafka', 'key.format' = 'json'"
        } else {
            "'kafka'"
        };
        self.execute(&format!(
            "CREATE TABLE IF NOT EXISTS {topic} ({}) WITH ('connector' = {connector}, 'topic' = '{topic}', {},
             'sink.delivery-guarantee' = 'exactly-once', 'sink.transactional-id-prefix' = '{topic}',
             'properties.transaction.timeout.ms' = '600000', 'properties.batch.size' = '131072', 'properties.linger.ms' = '5')",
            query.columns, self.connection
        ))?;
        self.execute(&format!("INSERT INTO {topic} {}", query.flink))
    }
}

fn run_kasen(site: &Site, query: &Query, topic: &str) -> Result<()> {
    let kind = if query.is_table { "TABLE" } else { "STREAM" };
    let key_format = if query.kasen.contains("k2") { "JSON" } else { "KAFKA" };
    site.execute(&format!(
        "{COMMITS} CREATE {kind} {topic} WITH (KAFKA_TOPIC = '{topic}', KEY_FORMAT = '{key_format}') AS {};",
        query.kasen
    ))?;
    site.await_query(topic)?;
    site.execute(&format!("DROP {kind} {topic};")).map(drop)
}

/// How many values the topic has, and a hash of them that depends neither on their order nor on their spelling.
fn digest(site: &Site, topic: &str) -> Result<(u64, u64)> {
    let (mut count, mut sum) = (0, 0u64);
    site.rest.block_on(read_each(&site.client, topic, Isolation::ReadCommitted, |record| {
        let fields: BTreeMap<String, Value> =
            serde_json::from_slice(record.value.as_deref().unwrap_or_default()).unwrap_or_default();
        let mut hasher = DefaultHasher::new();
        for (name, value) in &fields {
            (name.to_lowercase(), value.as_str(), value.as_f64().map(f64::to_bits)).hash(&mut hasher);
        }
        (count, sum) = (count + u64::from(!fields.is_empty()), sum.wrapping_add(hasher.finish()));
    }))?;

    Ok((count, sum))
}

pub fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let mut site = Site::start(bench, &[SAME_MEMORY])?;
    let mut flink = bench.brokers.contains(&Kind::Kafka).then(|| Flink::start(&site)).transpose()?;
    let (node, mut ratios) = (site.server.pids()?[0], Vec::new());
    for (number, query) in QUERIES.iter().enumerate() {
        let (mut rounds, mut outputs) = (Rounds::new(), Vec::new());
        for (round, kind) in
            (0..=bench.rounds).flat_map(|round| bench.brokers.iter().map(move |kind| (round, *kind)))
        {
            let (topic, mut peer) =
                (format!("out_{number}_{round}_{kind:?}"), flink.as_mut().filter(|_| kind == Kind::Kafka));
            let pids = Vec::from_iter(peer.iter_mut().map(|it| it.talker.process.pid()).chain([node]));
            let cpu = || pids.iter().map(|pid| proc::cpu_seconds(*pid)).sum::<Result<f64>>();
            site.create_topic(&topic)?;
            let cost = |work: &mut dyn FnMut() -> Result<()>| {
                cpu().and_then(|before| work().and_then(|()| cpu()).map(|after| after - before))
            };
            let seconds = match peer {
                None => cost(&mut || run_kasen(&site, query, &topic))?,
                // Planning and starting a job cost about a second, which a job that runs for days would not feel.
                Some(flink) => {
                    let without_input = cost(&mut || flink.run(query, &topic, "latest-offset"))?;
                    cost(&mut || flink.run(query, &topic, "earliest-offset"))? - without_input
                }
            };
            if round > 0 {
                rounds.push(kind, site.events as f64 / seconds / 1e3);
            } else {
                outputs.push(digest(&site, &topic)?);
            }
            site.rest.block_on(Admin::new(&site.client).delete_topic(&topic))?;
            site.server.wait_for_removal_of(&topic)?;
            site.server.wait_for_removal_of(QUERY_PREFIX)?;
        }
        ensure!(
            outputs.iter().all(|it| *it == outputs[0] && it.0 > 0),
            "the outputs of {} differ: {outputs:?}",
            query.name
        );
        table.row(
            "nexmark",
            &format!("{}: thousand events per CPU-second", query.name),
            Target::None,
            &rounds,
            |it| *it,
        );
        ratios
            .extend(rounds.median(Kind::Kafka).zip(rounds.median(Kind::Kasen)).map(|(peer, own)| own / peer));
    }
    if !ratios.is_empty() {
        let mut mean = Rounds::new();
        mean.push(Kind::Kasen, ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64));
        table.row("nexmark", "geometric mean of the ratios", Target::AtLeast(3.0), &mean, |it| *it);
    }
    Ok(())
}
