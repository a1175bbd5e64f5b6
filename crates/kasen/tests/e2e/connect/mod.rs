//! Connectors, through Kafka Connect's routes. Those that need another server are in `cargo xtask interop`.

mod access;
mod catalogue;
mod cluster;
mod converters;
mod errors;
mod folders;
mod following;
mod http;
mod lifecycle;
mod objects;
mod statements;
mod transforms;

use std::fmt::Debug;
use std::fs;
use std::io::Write;
use std::path::PathBuf;

use kasen_client::{Admin, ConsumerRecord, Isolation, Producer, Record};
use serde_json::{Value, json};

use crate::harness::web::{Answer, Call, delete, get, post, put};
use crate::harness::*;
use crate::sql::with_client;

fn node() -> Node {
    Node::with(crate::client::SETTINGS)
}

/// Within the node's own `connect.file.roots`. Its folder is made.
pub fn file(node: &Node, name: &str) -> PathBuf {
    let path = node.data_dir().join("files").join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    path
}

pub fn append(path: &std::path::Path, text: impl AsRef<[u8]>) {
    fs::File::options().append(true).create(true).open(path).unwrap().write_all(text.as_ref()).unwrap();
}

fn with(mut base: Value, more: Value) -> Value {
    more.as_object().unwrap().iter().for_each(|(key, value)| base[key] = value.clone());
    base
}

fn datagen(topic: &str, count: i64) -> Value {
    json!({ "connector.class": "datagen", "kafka.topic": topic, "max.interval": 0, "iterations": count })
}

/// Into the file of the topic's name.
fn file_sink(topic: &str) -> Value {
    json!({ "connector.class": "FileStreamSink", "topics": topic, "file": topic })
}

fn patch(path: &str, body: Value) -> Call<'_> {
    Call { method: "PATCH", ..post(path, body) }
}

#[track_caller]
fn expect(answer: Answer, status: u16) -> Value {
    assert_eq!(answer.status, status, "{}", answer.body);
    if answer.body.is_empty() { Value::Null } else { answer.json() }
}

#[track_caller]
pub fn configure(node: &Node, name: &str, config: Value) {
    let answer = put(&format!("/connectors/{name}/config"), config).on(node);
    assert!([200, 201].contains(&answer.status), "{}", answer.body);
}

#[track_caller]
fn assert_refused(answer: Answer, status: u16, mentions: &[&str]) {
    assert_mentions(expect(answer, status)["message"].as_str().unwrap(), mentions);
}

#[track_caller]
fn refused(node: &Node, config: Value, mentions: &[&str]) {
    assert_refused(put("/connectors/refused/config", config).on(node), 400, mentions);
}

#[track_caller]
fn steer(node: &Node, name: &str, action: &str) {
    assert!(put(&format!("/connectors/{name}/{action}"), Value::Null).on(node).status < 300);
}

fn status(node: &Node, name: &str) -> Value {
    get(&format!("/connectors/{name}/status")).on(node).json()
}

#[track_caller]
fn await_equal<A: Debug + PartialEq<B>, B: Debug>(expected: B, mut look: impl FnMut() -> A) {
    retry(&format!("it is {:.600}", format!("{expected:?}")), || {
        let found = look();
        if found == expected { Ok(()) } else { Err(format!("{:.600}", format!("{found:?}"))) }
    });
}

#[track_caller]
fn await_failure(node: &Node, name: &str, mentions: &[&str]) {
    retry("the task fails", || {
        let task = status(node, name)["tasks"][0].clone();
        let fits = task["state"] == "FAILED"
            && mentions.iter().all(|it| task["trace"].as_str().unwrap().contains(it));
        if fits { Ok(()) } else { Err(task.to_string()) }
    });
}

/// What is committed. A topic that is missing has nothing.
fn records(address: &str, topic: &str) -> Vec<ConsumerRecord> {
    with_client(address, async |client| match Admin::new(client).describe_topic(topic).await {
        Ok(_) => crate::streams::read(client, topic, Isolation::ReadCommitted).await,
        Err(_) => Vec::new(),
    })
}

fn text(bytes: &Option<bytes::Bytes>) -> String {
    String::from_utf8_lossy(bytes.as_deref().unwrap_or(b"null")).into_owned()
}

pub fn texts(node: &Node, topic: &str) -> Vec<String> {
    records(&node.address(), topic).iter().map(|it| text(&it.value)).collect()
}

fn header(record: &ConsumerRecord, name: &str) -> String {
    text(
        &record
            .headers
            .iter()
            .find(|it| it.key == name)
            .unwrap_or_else(|| panic!("{name} in {record:?}"))
            .value,
    )
}

fn lines(node: &Node, name: &str) -> Vec<String> {
    fs::read_to_string(file(node, name)).unwrap_or_default().lines().map(str::to_owned).collect()
}

/// Each has the key `k`, and `null` is a tombstone.
fn send(node: &Node, topic: &str, values: impl IntoIterator<Item = impl AsRef<[u8]>>) {
    with_client(&node.address(), async |client| {
        let producer = Producer::new(client, Default::default()).unwrap();
        for value in values {
            let mut record = Record::new(topic).key("k");
            record.value = Some(value.as_ref()).filter(|it| it != b"null");
            producer.send(record).await.unwrap();
        }
        producer.close().await.unwrap();
    })
}
