//! Compaction: what it keeps, when and how fast it runs, and what replicas wait for.

mod internal_topics;
mod pacing;
mod records;
mod replicas;
mod transactions;

use std::fs;
use std::path::PathBuf;

use kasen_wire::messages::ProduceResponse;
use kasen_wire::records::{Batch, Marker};

use crate::directories::TOPIC;
use crate::harness::*;
use crate::transactions::{OK, Protocol, Txn, ask_leader, read_committed};

/// One small batch to a segment.
const TINY_SEGMENTS: (&str, &str) = ("internal.segment.bytes", "130");
pub const NO_DELAY: (&str, &str) = ("delete.retention.ms", "0");
pub const THROTTLE: &str = "log.cleaner.io.max.bytes.per.second";
const HOUR_MS: i64 = 3_600_000;

fn eager(builder: ClusterBuilder) -> ClusterBuilder {
    let intervals =
        ["log.initial.task.delay.ms", "log.retention.check.interval.ms", "log.cleaner.backoff.ms"];
    let builder = intervals.into_iter().fold(builder, |builder, key| builder.set(key, "20"));
    builder.set("transaction.state.log.num.partitions", "1")
}

fn lone() -> ClusterBuilder {
    eager(Cluster::builder().combined(&[1]))
}

/// With a compacted topic for which any dirt is enough. `configs` win.
fn start(builder: ClusterBuilder, replicas: &[i32], configs: &[(&str, &str)]) -> Cluster {
    let cluster = builder.start();
    create(&cluster, TOPIC, replicas, configs);
    cluster
}

fn create(cluster: &Cluster, topic: &str, replicas: &[i32], configs: &[(&str, &str)]) {
    let mut all = configs.to_vec();
    let defaults = [("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0")];
    all.extend(defaults.into_iter().filter(|(key, _)| configs.iter().all(|(other, _)| other != key)));
    cluster.create_topic(topic, &[replicas], &all);
}

/// From `key=value`, or from a bare key for a tombstone.
pub fn record(text: &str) -> TestRecord {
    text.split_once('=')
        .map_or_else(|| TestRecord::tombstone(text), |(key, value)| TestRecord::keyed(key, value))
}

pub fn text(record: &TestRecord) -> String {
    let parts = record.key.iter().chain(&record.value).map(|part| String::from_utf8_lossy(part));
    Vec::from_iter(parts).join("=")
}

fn now() -> i64 {
    TestRecord::new("").timestamp
}

#[track_caller]
fn send(cluster: &Cluster, topic: &str, batch: TestBatch) -> i64 {
    let code = |response: &ProduceResponse| response.responses[0].partition_responses[0].error_code;
    let response = ask_leader(cluster, topic, 0, 12, &produce_request(topic, 0, -1, batch.build()), code);
    assert_eq!(code(&response), OK);
    response.responses[0].partition_responses[0].base_offset
}

/// A batch for each record.
#[track_caller]
fn put(cluster: &Cluster, records: &[&str]) {
    for text in records {
        send(cluster, TOPIC, TestBatch::of([record(text)]));
    }
}

#[track_caller]
fn transact(cluster: &Cluster, txn: &mut Txn, text: &str) {
    txn.send_records(cluster, TOPIC, 0, [record(text)]);
}

/// What a `read_committed` consumer gets.
#[track_caller]
fn visible(cluster: &Cluster) -> Vec<String> {
    read_committed(cluster, TOPIC, 0).iter().map(text).collect()
}

/// Every record of a batch, with `Commit` and `Abort` for markers.
pub fn texts(batch: &[u8]) -> Vec<String> {
    match Marker::parse(&Batch::parse(batch).unwrap()).unwrap() {
        Some(marker) => vec![format!("{:?}", marker.outcome)],
        None => records_in(batch).iter().map(text).collect(),
    }
}

/// In a node's files.
fn stored(cluster: &Cluster, id: i32) -> Vec<String> {
    cluster.stored_batches(id, TOPIC, 0).iter().flat_map(|bytes| texts(bytes)).collect()
}

#[track_caller]
fn wait_for_stored(cluster: &Cluster, ids: &[i32], expected: &[impl AsRef<str>]) {
    let expected = Vec::from_iter(expected.iter().map(AsRef::as_ref));
    for &id in ids {
        retry(&format!("node {id} stores {expected:?}"), || match stored(cluster, id) {
            found if found == expected => Ok(()),
            found => Err(format!("{found:?}")),
        });
    }
}

/// Returns once the cleaner of node 1 has had a whole turn at every log, as a new topic shows.
#[track_caller]
fn let_the_cleaner_pass(cluster: &Cluster, witness: &str) {
    create(cluster, witness, &[1], &[TINY_SEGMENTS]);
    send(cluster, witness, TestBatch::of([record("key=first")]));
    // Two of its rounds have a turn at every other log between them.
    for _ in 0..3 {
        send(cluster, witness, TestBatch::of([record("key=next")]));
        eventually("the witness is compacted", || cluster.read_all(witness, 0).len() == 2);
    }
}

fn files(cluster: &Cluster, id: i32, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(cluster[id].data_dir().join(format!("{TOPIC}-0"))).unwrap().flatten();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
    paths.retain(|path| path.extension().is_some_and(|own| own == extension));
    paths.sort();
    paths
}

fn dirty_bytes(cluster: &Cluster, id: i32) -> usize {
    cluster[id].metric(&format!("kasen_compaction_dirty_bytes{{topic=\"{TOPIC}\",partition=\"0\"}}"))
}
