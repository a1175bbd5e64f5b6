//! Mirrors between two clusters of Kasen. The interop suite has Apache Kafka as the source.

mod carrying;
mod copying;
mod definitions;
mod promotion;
mod reversal;
mod secured;
mod stopping;

use std::collections::BTreeMap;
use std::process::Output;

use bytes::Bytes;
use kasen_client::{Admin, Client, ClientConfig, Offset, TopicPartition};
use kasen_wire::ErrorCode;
use kasen_wire::records::batches;
use serde_json::{Value, json};

use crate::harness::web::{get, post};
use crate::harness::*;
use crate::transactions::{Protocol, Txn, committed_values};

const TOPIC: &str = "orders";
const COMPACTED: &[(&str, &str)] = &[("cleanup.policy", "compact"), ("segment.ms", "100")];
const SETTINGS: &[(&str, &str)] = &[
    ("offsets.topic.num.partitions", "1"),
    ("transaction.state.log.num.partitions", "1"),
    ("log.initial.task.delay.ms", "10"),
    ("log.cleaner.backoff.ms", "50"),
];

fn site(nodes: i32) -> Cluster {
    Cluster::builder().combined(&Vec::from_iter(1..=nodes)).set_all(SETTINGS).start()
}

/// A source with an empty `orders` of one partition, and a cluster beside it.
fn sites() -> (Cluster, Cluster) {
    let source = site(1);
    source.create_topic(TOPIC, &[&[1]], &[]);
    (source, site(1))
}

/// `kasen mirror ARGUMENTS`, at a node that is up.
fn attempt(here: &Cluster, arguments: &str) -> Output {
    let node = &here[here.brokers().into_iter().rfind(|&id| here[id].is_up()).unwrap()];
    let target = ["--url", node.http_url().unwrap(), "-b", &node.address()];
    kasen()
        .arg("mirror")
        .args(arguments.split(' '))
        .args(target)
        .current_dir(node.data_dir())
        .output()
        .unwrap()
}

#[track_caller]
fn text(here: &Cluster, arguments: &str) -> String {
    let output = attempt(here, arguments);
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn run(here: &Cluster, arguments: &str) -> Value {
    serde_json::from_str(&text(here, &format!("{arguments} --json"))).unwrap()
}

#[track_caller]
fn refusal(here: &Cluster, arguments: &str) -> String {
    let output = attempt(here, arguments);
    assert_eq!(output.status.code(), Some(1), "{arguments}: {}", String::from_utf8_lossy(&output.stdout));
    String::from_utf8(output.stderr).unwrap()
}

fn of(source: &Cluster) -> String {
    format!("--source {} --interval-ms 100 --topics", source.bootstrap())
}

/// The mirror `dr`, of every topic.
#[track_caller]
fn mirror(here: &Cluster, source: &Cluster) -> Value {
    run(here, &format!("create dr {} .*", of(source)))
}

#[track_caller]
fn await_status(here: &Cluster, name: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
    retry(what, || {
        let status = run(here, &format!("describe {name}"));
        if holds(&status) { Ok(status) } else { Err(status.to_string()) }
    })
}

#[track_caller]
fn await_note(here: &Cluster, name: &str, parts: &[&str]) {
    await_status(here, name, "the note appears", |status| {
        let has_all = |note: &Value| parts.iter().all(|part| note.as_str().unwrap().contains(part));
        status["notes"].as_array().unwrap().iter().any(has_all)
    });
}

/// Until consumers find the same records at the same offsets.
#[track_caller]
fn await_copy(here: &Cluster, source: &Cluster, topic: &str, index: i32) {
    let original = source.read_all(topic, index);
    eventually("the partition is here", || here.connect().partition(topic, index).is_some());
    retry("the copy is whole", || match here.read_all(topic, index) {
        copy if copy == original => Ok(()),
        copy => Err(format!("{:?} for {:?}", copy.last(), original.last())),
    });
}

fn try_write(cluster: &Cluster, topic: &str) -> (ErrorCode, String) {
    let answer = cluster[cluster.leader(topic, 0)].connect().try_produce(topic, 0, batch(&["stray"]));
    (answer.error_code, answer.error_message.unwrap_or_default())
}

fn put_keys(cluster: &Cluster, topic: &str, pairs: &[(&str, Option<&str>)]) {
    let records = pairs
        .iter()
        .map(|&(key, value)| value.map_or(TestRecord::tombstone(key), |it| TestRecord::keyed(key, it)));
    cluster[cluster.leader(topic, 0)].connect().produce(topic, 0, TestBatch::of(records).build());
}

/// Writes until compaction has removed the record at that offset.
fn compact_away(cluster: &Cluster, topic: &str, offset: i64) {
    let mut time = 0;
    eventually("compaction has removed it", || {
        time += 1000;
        let filler = TestRecord::keyed("filler", "");
        let filler = filler.clone().at(filler.timestamp + time);
        cluster[cluster.leader(topic, 0)].connect().produce(topic, 0, TestBatch::of([filler]).build());
        cluster.read_all(topic, 0).iter().all(|record| record.offset != offset)
    });
}

fn table(cluster: &Cluster, topic: &str) -> BTreeMap<Vec<u8>, Vec<u8>> {
    let latest =
        BTreeMap::from_iter(cluster.read_all(topic, 0).into_iter().map(|it| (it.key.unwrap(), it.value)));
    latest.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

fn with_admin<T>(cluster: &Cluster, work: impl AsyncFnOnce(Admin) -> T) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        work(Admin::new(&Client::new(ClientConfig::new(&cluster.bootstrap())).unwrap())).await
    })
}

fn commit(cluster: &Cluster, group: &str, offset: i64) {
    let offsets = BTreeMap::from([(TopicPartition::new(TOPIC, 0), Offset(offset))]);
    with_admin(cluster, async |admin| admin.alter_group_offsets(group, &offsets).await.unwrap());
}

fn committed(cluster: &Cluster, group: &str) -> Option<i64> {
    let offsets = with_admin(cluster, async |admin| admin.group_offsets(group).await.unwrap());
    offsets.get(&TopicPartition::new(TOPIC, 0)).map(|offset| offset.0)
}
