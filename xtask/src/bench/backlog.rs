//! What steady producers notice while a cold backlog is read, and while retention deletes it.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kasen_wire::Uuid;

use kasen_wire::messages::fetch_request::{FetchPartition, FetchTopic};
use kasen_wire::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kasen_wire::messages::{FetchRequest, IncrementalAlterConfigsRequest};
use kasen_wire::records::batches;
use rustix::fs::{Advice, fadvise};

use super::Bench;
use super::server::{Kind, Server};
use super::spread_topic::until;
use super::table::{Rounds, Table, Target};
use super::workloads::FIRST_REQUESTS;
use crate::ask::{Conversation, ask};

const TOPIC: &str = "backlog";
/// Of 256 KiB each, for 2 GB.
const BACKLOG_REQUESTS: u64 = 7_600;
const SEGMENT_BYTES: &str = "134217728";
const FETCH_BYTES: i32 = 1 << 20;
const RECORDS: u64 = 3_000;
const RATE: &str = "1000";
/// Time for the load generator to start and create its topic.
const LEAD_TIME: Duration = Duration::from_millis(700);
const TOPIC_RESOURCE: i8 = 2;

/// The producer's p99, in milliseconds.
struct Round {
    alone: f64,
    draining: f64,
    deleting: f64,
    drained_megabytes_per_second: f64,
}

pub fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let mut servers = Vec::new();
    for &kind in &bench.brokers {
        let mut server = Server::prepare(kind, bench, 1)?;
        let prompt =
            [("log.retention.check.interval.ms", "200".into()), ("log.initial.task.delay.ms", "0".into())];
        server.cluster()?.nodes[0].add_settings(&prompt)?;
        server.launch()?;
        if kind == Kind::Kafka {
            bench.generator.run(&mut server, "single", bench.scaled(FIRST_REQUESTS), &[])?;
            bench.generator.run(&mut server, "latency", bench.scaled(50_000), &["--rate", "5000"])?;
        }
        servers.push(server);
    }
    let mut rounds = Rounds::new();
    for round in 0..=bench.rounds {
        for server in &mut servers {
            let measured = Round::of(bench, server)?;
            if round > 0 {
                rounds.push(server.kind, measured);
            }
        }
    }
    let rise = Target::RiseBelow(2.0);
    table.row("backlog", "produce p99 ms, alone", Target::None, &rounds, |it| it.alone);
    table.row("backlog", "that while draining, over it", rise, &rounds, |it| it.draining / it.alone);
    table.row("backlog", "that while deleting, over it", rise, &rounds, |it| it.deleting / it.alone);
    table.row("backlog", "MB/s drained", Target::None, &rounds, |it| it.drained_megabytes_per_second);
    Ok(())
}

impl Round {
    fn of(bench: &Bench, server: &mut Server) -> Result<Round> {
        let node = &server.cluster()?.nodes[0];
        let topic_id = until("a topic", || node.create_topic(TOPIC, 1, &[("segment.bytes", SEGMENT_BYTES)]))?;
        let (address, folder) = (node.address, node.log_dir().join(format!("{TOPIC}-0")));
        let options = ["--topic", TOPIC, "--connections", "1"];
        let end =
            bench.generator.run(server, "bulk", bench.scaled(BACKLOG_REQUESTS), &options)?.records as i64;
        evict(&folder)?;

        let mut steady = || {
            let report = bench.generator.run(server, "latency", bench.scaled(RECORDS), &["--rate", RATE])?;
            anyhow::Ok(report.produce_latency_ms.context("there is no latency")?.p99)
        };
        let alone = steady()?;

        let is_over = AtomicBool::new(false);
        let (draining, drained) = thread::scope(|scope| {
            let reader = scope.spawn(|| drain(address, topic_id, end, &folder, &is_over));
            let p99 = steady();
            is_over.store(true, Ordering::Relaxed);
            (p99, reader.join().expect("the reader does not panic"))
        });

        let (deleting, limited) = thread::scope(|scope| {
            let limiter = scope.spawn(|| {
                thread::sleep(LEAD_TIME);
                limit_retention(address)
            });
            (steady(), limiter.join().expect("the request does not panic"))
        });
        limited?;
        ensure!(segments(&folder)?.len() <= 2, "retention had not ended when the measurement did");

        server.cluster()?.nodes[0].delete_topic(topic_id)?;
        server.wait_for_removal_of(TOPIC)?;
        Ok(Round { alone, draining: draining?, deleting: deleting?, drained_megabytes_per_second: drained? })
    }
}

/// With those that Kafka has renamed and not yet removed.
fn segments(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    Ok(paths
        .filter(|path| path.file_name().is_some_and(|it| it.to_string_lossy().contains(".log")))
        .collect())
}

fn evict(folder: &Path) -> Result<()> {
    segments(folder)?.iter().try_for_each(|path| {
        let file = File::open(path)?;
        file.sync_data()?;
        Ok(fadvise(&file, 0, None, Advice::DontNeed)?)
    })
}

/// Reads as fast as it can, and again from the disk whenever it reaches the end. Returns MB/s.
fn drain(address: SocketAddr, topic_id: Uuid, end: i64, folder: &Path, is_over: &AtomicBool) -> Result<f64> {
    let partitions = vec![FetchPartition { partition_max_bytes: FETCH_BYTES, ..Default::default() }];
    let topics = vec![FetchTopic { topic_id, partitions, ..Default::default() }];
    let mut request = FetchRequest { min_bytes: 1, max_wait_ms: 500, topics, ..Default::default() };
    let (mut broker, began) = (Conversation::open(address)?, Instant::now());
    let (mut next, mut bytes) = (0, 0);
    while !is_over.load(Ordering::Relaxed) {
        request.topics[0].partitions[0].fetch_offset = next;
        let data = broker.ask(&request)?.responses.remove(0).partitions.remove(0);
        ensure!(!data.error_code.is_error(), "the fetch at {next} was answered with {}", data.error_code);
        for batch in batches(&data.records.unwrap_or_default().into_bytes()) {
            let batch = batch?;
            ensure!(batch.base_offset().0 == next, "there is no batch at offset {next}");
            (next, bytes) = (batch.next_offset().0, bytes + batch.size());
        }
        if next == end {
            evict(folder)?;
            next = 0;
        }
    }
    Ok(bytes as f64 / 1e6 / began.elapsed().as_secs_f64())
}

fn limit_retention(address: SocketAddr) -> Result<()> {
    let limit =
        AlterableConfig { name: "retention.bytes".into(), value: Some("1".into()), config_operation: 0 };
    let resources = vec![AlterConfigsResource {
        resource_type: TOPIC_RESOURCE,
        resource_name: TOPIC.into(),
        configs: vec![limit],
    }];
    let answer = ask(address, &IncrementalAlterConfigsRequest { resources, validate_only: false })?;
    ensure!(answer.responses.iter().all(|it| !it.error_code.is_error()), "cannot set retention: {answer:?}");
    Ok(())
}
