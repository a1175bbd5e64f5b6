//! Reading a topic back from MinIO, beside downloading its objects with curl.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use kasen_wire::messages::fetch_request::{FetchPartition, FetchTopic};
use kasen_wire::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kasen_wire::messages::{FetchRequest, ListOffsetsRequest, MetadataRequest};
use kasen_wire::records::batches;
use nix::fcntl::{FcntlArg, SpliceFFlags, fcntl, splice};

use super::generator::Latency;
use super::server::Kind;
use super::spread_topic::until;
use super::table::{Rounds, Table, Target};
use super::{Bench, proc};
use crate::ask::Conversation;
use crate::broker::{Broker, TIMEOUT};
use crate::process::Run;
use crate::stores::{Location, Minio, curl};

pub const TOPIC: &str = "replay";
const BUCKET: &str = "replay";
/// Memory is compared at the two sizes, which both exceed the cache.
const SMALL_BYTES: u64 = 500_000_000;
const LARGE_BYTES: u64 = 2_000_000_000;
const CACHE_BYTES: u64 = 256 << 20;
const SEGMENT_BYTES: u64 = 16_000_000;
/// The values in one request of `kasen bench bulk`.
const REQUEST_BYTES: u64 = 256 * 1024;
/// What clients ask of one partition by default.
const FETCH_BYTES: i32 = 1 << 20;
const DELAY: Duration = Duration::from_millis(50);

const LATEST_TIERED: i64 = -5;
const EARLIEST_LOCAL: i64 = -4;
/// A pipe's largest size without privileges.
const PIPE_BYTES: usize = 1 << 20;

/// Speeds are in megabytes a second.
struct Round {
    download: f64,
    replay: f64,
    peak_megabytes: f64,
}

pub fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    ensure!(bench.scale >= 0.1, "replay needs a --scale of 0.1 or more");
    let minio = Minio::start(false)?;
    let location = minio.s3_bucket(BUCKET)?;
    minio.open_to_all(BUCKET)?;
    let (distant, cache) = (delay(minio.address)?, bench.scaled(CACHE_BYTES).to_string());
    let own = [("remote.log.manager.task.interval.ms", "200"), ("remote.storage.cache.bytes", &cache)];
    let mut node = location.with_settings(&own, |settings| Broker::kasen(&bench.kasen, settings))?.start()?;
    let segment = SEGMENT_BYTES.to_string();
    let configs =
        [("remote.storage.enable", "true"), ("segment.bytes", &segment), ("local.retention.bytes", "1")];
    node.create_topic(TOPIC, 1, &configs)?;

    // The first round is discarded. It leaves only the topic's end in the cache, which the next evicts unread.
    let rounds_at = |node: &mut Broker, store: SocketAddr| -> Result<Vec<Round>> {
        restart(node, store)?;
        replay(node)?;
        let round = |_| {
            let (download, replay) = (download(&minio, &location)?, replay(node)?);
            Ok(Round {
                download,
                replay,
                peak_megabytes: proc::peak_resident_megabytes(node.process()?.pid())?,
            })
        };
        (0..bench.rounds).map(round).collect()
    };
    fill(bench, &node, SMALL_BYTES)?;
    let small_peak = rounds_at(&mut node, minio.address)?.last().context("no round was run")?.peak_megabytes;
    fill(bench, &node, LARGE_BYTES - SMALL_BYTES)?;
    let (mut rounds, mut latencies) = (Rounds::new(), Rounds::new());
    let near = rounds_at(&mut node, minio.address)?;
    for _ in 0..bench.rounds {
        latencies.push(Kind::Kasen, (latency(bench, &node, false)?, latency(bench, &node, true)?));
    }
    for pair in near.into_iter().zip(rounds_at(&mut node, distant)?) {
        rounds.push(Kind::Kasen, pair);
    }

    let mut row = |figure, target, value: &dyn Fn(&(Round, Round)) -> f64| {
        table.row("replay", figure, target, &rounds, value)
    };
    row("MB/s of a plain download", Target::None, &|(near, _)| near.download);
    row("MB/s", Target::None, &|(near, _)| near.replay);
    row("MB/s with 50 ms added", Target::None, &|(_, far)| far.replay);
    row("share of the plain download", Target::AtLeast(0.8), &|(near, _)| near.replay / near.download);
    row("the same with 50 ms added", Target::AtLeast(0.5), &|(_, far)| far.replay / far.download);
    row("peak resident MB", Target::None, &|(near, _)| near.peak_megabytes);
    row("the same over that at a quarter of the size", Target::Always(1.2), &|(near, _)| {
        near.peak_megabytes / small_peak
    });
    let mut row = |figure, value: fn(&(Latency, Latency)) -> f64| {
        table.row("replay", figure, Target::None, &latencies, value)
    };
    row("another topic's p50 ms without it", |(calm, _)| calm.p50);
    row("another topic's p50 ms during it", |(_, busy)| busy.p50);
    row("another topic's p99 ms without it", |(calm, _)| calm.p99);
    row("another topic's p99 ms during it", |(_, busy)| busy.p99);
    Ok(())
}

/// From a producer to a consumer at the tail.
fn latency(bench: &Bench, node: &Broker, is_replaying: bool) -> Result<Latency> {
    let mut command = Command::new(&bench.kasen);
    command.args(["bench", "latency", "--json", "--requests=600", "--bootstrap-server", &node.bootstrap()]);
    let output = thread::scope(|scope| {
        let measuring = scope.spawn(|| command.run(TIMEOUT));
        while is_replaying && !measuring.is_finished() {
            replay(node)?;
        }
        measuring.join().expect("running a command does not panic")
    })?;
    let mut report: serde_json::Value = serde_json::from_str(&output)?;
    serde_json::from_value(report["latency_ms"].take()).context("the report has no latency")
}

fn fill(bench: &Bench, node: &Broker, bytes: u64) -> Result<()> {
    let mut load = Command::new(&bench.kasen);
    load.args(["bench", "bulk", "--topic", TOPIC, "--bootstrap-server", &node.bootstrap()]);
    load.arg(format!("--requests={}", bench.scaled(bytes).div_ceil(REQUEST_BYTES))).run(TIMEOUT)?;
    wait_until_offloaded(node)?;
    // Or writing the load back would slow the first rounds.
    rustix::fs::sync();
    Ok(())
}

pub fn wait_until_offloaded(node: &Broker) -> Result<()> {
    until("the closed segments to leave the disk", || {
        let files = std::fs::read_dir(node.log_dir().join(format!("{TOPIC}-0")))?.flatten();
        let segments = files.filter(|file| file.path().extension().is_some_and(|it| it == "log")).count();
        ensure!(segments == 1, "{segments} segments are left");
        Ok(())
    })
}

fn list_offset(node: &Broker, timestamp: i64) -> Result<i64> {
    let partitions = vec![ListOffsetsPartition { timestamp, ..Default::default() }];
    let topics = vec![ListOffsetsTopic { name: TOPIC.into(), partitions }];
    let answer = node.ask(&ListOffsetsRequest { replica_id: -1, topics, ..Default::default() })?;
    let found = &answer.topics[0].partitions[0];
    ensure!(!found.error_code.is_error(), "ListOffsets was answered with {}", found.error_code);
    Ok(found.offset)
}

/// Each object of records whole, one after another on one connection.
fn download(minio: &Minio, location: &Location) -> Result<f64> {
    let store = location.open()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut objects: Vec<_> = runtime.block_on(store.list("").try_collect())?;
    objects.retain(|object| object.name.ends_with(".log"));
    let folder = location.url.replace("s3://", &format!("http://{}/", minio.address));
    let mut curl = curl()?;
    for object in &objects {
        curl.args(["--output", "/dev/null", &format!("{folder}/{}", object.name)]);
    }
    let start = Instant::now();
    curl.arg("--fail-early").run(TIMEOUT)?;
    Ok(objects.iter().map(|object| object.size).sum::<u64>() as f64 / 1e6 / start.elapsed().as_secs_f64())
}

fn restart(node: &mut Broker, store: SocketAddr) -> Result<()> {
    node.stop()?;
    node.add_settings(&[("remote.storage.option.endpoint", format!("http://{store}"))])?;
    node.spawn()?;
    node.wait_until_ready()
}

/// All that is in the bucket, one fetch at a time.
fn replay(node: &Broker) -> Result<f64> {
    let end = until("the node to lead", || list_offset(node, EARLIEST_LOCAL))?;
    ensure!(end > 0 && end == list_offset(node, LATEST_TIERED)? + 1, "the topic is not in the bucket alone");
    let topics = node.ask(&MetadataRequest { topics: None, ..Default::default() })?.topics;
    let topic =
        topics.iter().find(|topic| topic.name.as_deref() == Some(TOPIC)).context("the topic is gone")?;

    let partitions = vec![FetchPartition { partition_max_bytes: FETCH_BYTES, ..Default::default() }];
    let topics = vec![FetchTopic { topic_id: topic.topic_id, partitions, ..Default::default() }];
    let mut request = FetchRequest { min_bytes: 1, max_wait_ms: 500, topics, ..Default::default() };
    let (mut broker, start) = (Conversation::open(node.address)?, Instant::now());
    let (mut next, mut bytes) = (0, 0);
    while next < end {
        request.topics[0].partitions[0].fetch_offset = next;
        let data = broker.ask(&request)?.responses.remove(0).partitions.remove(0);
        ensure!(
            !data.error_code.is_error(),
            "the fetch at offset {next} was answered with {}",
            data.error_code
        );
        ensure!(start.elapsed() < TIMEOUT, "the replay is stuck at offset {next}");
        for batch in batches(&data.records.unwrap_or_default().into_bytes()) {
            let batch = batch?;
            ensure!(batch.base_offset().0 == next, "there is no batch at offset {next}");
            (next, bytes) = (batch.next_offset().0, bytes + batch.size());
        }
    }
    Ok(bytes as f64 / 1e6 / start.elapsed().as_secs_f64())
}

/// Where `server` can be reached with `DELAY` added to each request, until this process ends.
fn delay(server: SocketAddr) -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    thread::spawn(move || -> io::Result<()> {
        loop {
            let (client, server) = (listener.accept()?.0, TcpStream::connect(server)?);
            let (requests, upstream) = (client.try_clone()?, server.try_clone()?);
            thread::spawn(move || forward_late(requests, upstream));
            thread::spawn(move || forward(&server, &client));
        }
    });
    Ok(address)
}

/// A GET arrives in one piece, and so is delayed once.
fn forward_late(mut from: TcpStream, mut to: TcpStream) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        thread::sleep(DELAY);
        to.write_all(&buffer[..length])?;
    }
    to.shutdown(Shutdown::Write)
}

/// Without a copy, so that the proxy takes little of the CPU that the node and the store need.
fn forward(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (outlet, inlet) = io::pipe()?;
    fcntl(&inlet, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES as i32))?;
    while let Ok(mut left @ 1..) = splice(from, None, &inlet, None, PIPE_BYTES, SpliceFFlags::empty()) {
        while left > 0 {
            left -= splice(&outlet, None, to, None, left, SpliceFFlags::empty())?;
        }
    }
    to.shutdown(Shutdown::Write)
}
