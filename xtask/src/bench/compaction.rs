//! The CPU that one round of compaction takes, on a log in which each key occurs eight times on average.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use kasen_wire::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kasen_wire::messages::fetch_request::{FetchPartition, FetchTopic};
use kasen_wire::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kasen_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kasen_wire::messages::{
    CreateTopicsRequest, FetchRequest, IncrementalAlterConfigsRequest, ProduceRequest,
};
use kasen_wire::records::{BatchBuilder, BatchOptions, Compression, batches};
use kasen_wire::{ErrorCode, Records, Timestamp, TopicId};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::server::Server;
use super::spread_topic::until;
use super::table::{Rounds, Table, Target};
use super::{Bench, proc};
use crate::ask::Conversation;
use crate::broker::TIMEOUT;
use crate::process::wait_for;

const BATCHES: u64 = 25_000;
const RECORDS_PER_BATCH: usize = 160;
const RECORDS_PER_KEY: usize = 8;
/// For the JVM to compile its cleaner.
const DISCARDED_ROUNDS: usize = 2;
const HOUR: Duration = Duration::from_hours(1);
/// Files that have not changed for this long are taken as the result, which is then checked.
const QUIET: Duration = Duration::from_secs(2);

const TOPIC_RESOURCE: i8 = 2;
const BROKER_RESOURCE: i8 = 4;
const MIN_LAG: &str = "min.compaction.lag.ms";
const TOPIC_SETTINGS: [(&str, &str); 4] = [
    ("cleanup.policy", "compact"),
    ("segment.bytes", "134217728"),
    ("segment.ms", "3600000"),
    // Holds the cleaner back while the log is written.
    (MIN_LAG, "86400000"),
];

/// What both brokers are sent, and what must be left of it.
struct Load {
    batches: Vec<Records>,
    plain_bytes: usize,
    stored_bytes: u64,
    /// For each key that occurs, its last offset. In the order of those.
    survivors: Vec<(usize, usize)>,
}

fn key(number: usize) -> String {
    format!("customer-{number:09}")
}

fn value(offset: usize) -> String {
    let mixed = (offset as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    format!(
        r#"{{"order":"{mixed:016x}","sequence":"{offset:012}","state":"shipped","carrier":"by land or sea"}}"#
    )
}

fn now() -> Result<Timestamp> {
    Ok(Timestamp(UNIX_EPOCH.elapsed()?.as_millis().try_into()?))
}

impl Load {
    fn new(batches: usize, compression: Compression) -> Result<Load> {
        let (mut random, written) = (Xoshiro256PlusPlus::seed_from_u64(0), now()? - 2 * HOUR);
        let mut last_offsets = vec![None; batches * RECORDS_PER_BATCH / RECORDS_PER_KEY];
        let mut load = Load { batches: Vec::new(), plain_bytes: 0, stored_bytes: 0, survivors: Vec::new() };
        for base in (0..batches).map(|batch| batch * RECORDS_PER_BATCH) {
            let mut batch = BatchBuilder::new(BatchOptions { compression, ..Default::default() });
            for offset in base..base + RECORDS_PER_BATCH {
                let number = random.random_range(..last_offsets.len());
                last_offsets[number] = Some((offset, number));
                batch.push(written, Some(key(number).as_bytes()), Some(value(offset).as_bytes()), &[]);
            }
            load.plain_bytes += batch.size();
            let bytes = batch.finish();
            load.stored_bytes += bytes.len() as u64;
            load.batches.push(Records::Bytes(bytes.into()));
        }
        load.survivors.extend(last_offsets.into_iter().flatten());
        load.survivors.sort_unstable();
        Ok(load)
    }
}

pub fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let servers = bench.brokers.iter().map(|&kind| Server::start(kind, bench, 1));
    let mut servers = servers.collect::<Result<Vec<_>>>()?;
    for compression in [Compression::None, Compression::Lz4] {
        let (load, mut rounds) = (Load::new(bench.scaled(BATCHES).try_into()?, compression)?, Rounds::new());
        for round in 0..DISCARDED_ROUNDS + bench.rounds {
            for server in &mut servers {
                let seconds = compact(server, &load, &format!("compaction-{compression}-{round}"))
                    .with_context(|| format!("compaction on {:?}", server.kind))?;
                if round >= DISCARDED_ROUNDS {
                    rounds.push(server.kind, seconds * 1e9 / load.plain_bytes as f64);
                }
            }
        }
        let figure = format!("CPU s per GB of records, compression {compression}");
        table.row("compaction", &figure, Target::Below(2.0), &rounds, |&seconds| seconds);
    }
    Ok(())
}

/// Returns the CPU seconds from releasing the cleaner to its last change of a file.
fn compact(server: &mut Server, load: &Load, name: &str) -> Result<f64> {
    let (pid, node) = (server.pids()?[0], &server.cluster()?.nodes[0]);
    let (mut broker, folder) = (Conversation::open(node.address)?, node.log_dir().join(format!("{name}-0")));
    set(&mut broker, (BROKER_RESOURCE, ""), "log.cleaner.backoff.ms", "100")?;
    let topic_id = create(&mut broker, name)?;
    until("the topic to take records", || produce(&mut broker, topic_id, load.batches[0].clone()))?;
    load.batches[1..].iter().try_for_each(|batch| produce(&mut broker, topic_id, batch.clone()))?;
    // Its time is more than `segment.ms` after the others', which closes their last segment.
    let mut closing = BatchBuilder::new(BatchOptions::default());
    closing.push(now()?, Some(b"closing"), Some(b""), &[]);
    produce(&mut broker, topic_id, Records::Bytes(closing.finish().into()))?;
    rustix::fs::syncfs(File::open(&folder)?)?;

    let before = proc::cpu_seconds(pid)?;
    set(&mut broker, (TOPIC_RESOURCE, name), MIN_LAG, "0")?;
    let (mut files, mut changed_at, mut after) = (BTreeSet::new(), Instant::now(), before);
    wait_for("the log to be compacted", TIMEOUT, || {
        let present = segment_files(&folder)?;
        if present != files {
            (files, changed_at, after) = (present, Instant::now(), proc::cpu_seconds(pid)?);
        }
        let has_shrunk = files.iter().map(|(_, size)| size).sum::<u64>() < load.stored_bytes / 2;
        let is_swapping =
            files.iter().any(|(name, _)| Path::new(name).extension().is_some_and(|it| it != "log"));
        Ok((has_shrunk && !is_swapping && changed_at.elapsed() >= QUIET).then_some(()))
    })?;

    check(&mut broker, topic_id, load)?;
    server.cluster()?.nodes[0].delete_topic(topic_id)?;
    server.wait_for_removal_of(name)?;
    Ok(after - before)
}

/// The segments, and those that are taking their place or going, with their sizes.
fn segment_files(folder: &Path) -> Result<BTreeSet<(OsString, u64)>> {
    let entries = fs::read_dir(folder)?.flatten();
    let is_segment =
        |name: &OsString| [".log", ".cleaned"].iter().any(|part| name.to_string_lossy().contains(part));
    // A file may go between the listing and the question about its size.
    let sized = entries.filter_map(|entry| Some((entry.file_name(), entry.metadata().ok()?.len())));
    Ok(sized.filter(|(name, _)| is_segment(name)).collect())
}

fn succeeded(request: &str, code: ErrorCode) -> Result<()> {
    ensure!(!code.is_error(), "{request} was answered with {code}");
    Ok(())
}

fn set(broker: &mut Conversation, (resource_type, name): (i8, &str), key: &str, value: &str) -> Result<()> {
    let configs = vec![AlterableConfig { name: key.into(), config_operation: 0, value: Some(value.into()) }];
    let resources = vec![AlterConfigsResource { resource_type, resource_name: name.into(), configs }];
    let answer = broker.ask(&IncrementalAlterConfigsRequest { resources, validate_only: false })?;
    succeeded(key, answer.responses[0].error_code)
}

fn create(broker: &mut Conversation, name: &str) -> Result<TopicId> {
    let config =
        |(name, value): (&str, &str)| CreatableTopicConfig { name: name.into(), value: Some(value.into()) };
    let topic = CreatableTopic {
        name: name.into(),
        num_partitions: 1,
        replication_factor: 1,
        assignments: Vec::new(),
        configs: TOPIC_SETTINGS.map(config).into(),
    };
    let created = &broker.ask(&CreateTopicsRequest { topics: vec![topic], ..Default::default() })?.topics[0];
    succeeded("CreateTopics", created.error_code).map(|()| created.topic_id)
}

fn produce(broker: &mut Conversation, topic_id: TopicId, batch: Records) -> Result<()> {
    let partition_data = vec![PartitionProduceData { index: 0, records: Some(batch) }];
    let topic_data = vec![TopicProduceData { topic_id, partition_data, ..Default::default() }];
    let answer =
        broker.ask(&ProduceRequest { acks: 1, timeout_ms: 60_000, topic_data, ..Default::default() })?;
    succeeded("Produce", answer.responses[0].partition_responses[0].error_code)
}

/// Exactly the last record of each key must be left, at its offset and with its value.
fn check(broker: &mut Conversation, topic_id: TopicId, load: &Load) -> Result<()> {
    let end = (load.batches.len() * RECORDS_PER_BATCH) as i64;
    let (mut fetch_offset, mut expected, mut scratch) = (0, load.survivors.iter(), Vec::new());
    while fetch_offset < end {
        let partitions =
            vec![FetchPartition { fetch_offset, partition_max_bytes: 8 << 20, ..Default::default() }];
        let topics = vec![FetchTopic { topic_id, partitions, ..Default::default() }];
        let data = broker
            .ask(&FetchRequest { topics, ..Default::default() })?
            .responses
            .remove(0)
            .partitions
            .remove(0);
        succeeded("Fetch", data.error_code)?;
        let (bytes, from) = (data.records.unwrap_or_default().into_bytes(), fetch_offset);
        for batch in batches(&bytes) {
            let batch = batch?;
            batch.verify_checksum()?;
            fetch_offset = batch.next_offset().0;
            for record in batch.records(&mut scratch)?.take_while(|_| fetch_offset <= end) {
                let record = record?;
                let is_right = expected.next().is_some_and(|&(offset, number)| {
                    record.offset.0 == offset as i64
                        && record.key == Some(key(number).as_bytes())
                        && record.value == Some(value(offset).as_bytes())
                });
                ensure!(
                    is_right,
                    "the record at offset {} is not the next that should be left",
                    record.offset
                );
            }
        }
        ensure!(fetch_offset > from, "nothing can be read at offset {from}");
    }
    ensure!(expected.len() == 0, "{} keys are missing", expected.len());
    Ok(())
}
