//! Streaming SQL, through ksqlDB's routes.

pub mod access;
mod catalogue;
mod cluster;
mod limits;
mod persistent;
mod pull;
mod push;
mod routes;
mod schemas;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use kasen_client::{Admin, Client, ClientConfig, ConsumerRecord, Producer, Record, Timestamp};
use serde_json::{Value, json};

use crate::harness::web::{Answer, Call, get, post};
use crate::harness::*;

pub const ORDERS: &str = "CREATE STREAM orders (id STRING KEY, amount INT) WITH (KAFKA_TOPIC = 'orders', VALUE_FORMAT = 'JSON', PARTITIONS = 2);";
pub const TOTALS: &str = "CREATE TABLE totals AS SELECT id, SUM(amount) AS total FROM orders GROUP BY id;";

/// The records' times lie in 1970.
fn settings() -> Vec<(&'static str, &'static str)> {
    [crate::client::SETTINGS, &[("log.retention.ms", "-1")]].concat()
}

fn node_with_orders(more: &[(&str, &str)]) -> Node {
    let node = Node::with(&[&settings(), more].concat());
    run(&node, ORDERS);
    node
}

fn request(path: &'static str, statements: &str) -> Call<'static> {
    post(path, json!({ "ksql": statements, "streamsProperties": { "auto.offset.reset": "earliest" } }))
}

#[track_caller]
fn accepted(answer: Answer) -> Value {
    assert_eq!(answer.status, 200, "{}", answer.body);
    answer.json()
}

/// The last statement's answer.
#[track_caller]
pub fn run(node: &Node, statements: &str) -> Value {
    accepted(request("/ksql", statements).on(node)).as_array().unwrap().last().cloned().unwrap_or_default()
}

#[track_caller]
fn assert_refused(answer: Answer, status: u16, mentions: &[&str]) {
    assert_eq!(answer.status, status, "{}", answer.body);
    assert_mentions(answer.json()["message"].as_str().unwrap(), mentions);
}

#[track_caller]
fn refused(node: &Node, statements: &str, mentions: &[&str]) {
    assert_refused(request("/ksql", statements).on(node), 400, mentions);
}

#[track_caller]
fn order(node: &Node, orders: &[(&str, i32)]) {
    run(
        node,
        &String::from_iter(
            orders.iter().map(|(id, amount)| format!("INSERT INTO orders VALUES ('{id}', {amount});")),
        ),
    );
}

/// In the order of their text.
fn rows_of(answer: Answer) -> Attempt<Value> {
    let items = serde_json::from_str::<Vec<Value>>(&answer.body).map_err(|_| answer.body.clone())?;
    let mut rows = Vec::from_iter(items.iter().filter_map(|it| it["row"].get("columns")).cloned());
    rows.sort_by_key(Value::to_string);
    if items.iter().any(|it| it.get("errorMessage").is_some()) { Err(answer.body) } else { Ok(rows.into()) }
}

#[track_caller]
fn rows(node: &Node, query: &str) -> Value {
    rows_of(request("/query", query).on(node)).unwrap()
}

#[track_caller]
pub fn await_rows(node: &Node, query: &str, expected: Value) {
    retry(&format!("{query} gives {:.300}", expected.to_string()), || {
        let found = rows_of(request("/query", query).on(node))?;
        if found == expected { Ok(()) } else { Err(format!("{:.300}", found.to_string())) }
    });
}

/// The named field of each entry.
fn column(entries: &Value, key: &str) -> Value {
    entries.as_array().unwrap().iter().map(|entry| entry[key].clone()).collect()
}

#[track_caller]
fn await_states(node: &Node, expected: Value) {
    retry("the queries' states", || {
        let queries = run(node, "SHOW QUERIES;")["queries"].take();
        if column(&queries, "state") == expected { Ok(()) } else { Err(queries.to_string()) }
    });
}

pub fn with_client<T>(address: &str, work: impl AsyncFnOnce(&Client) -> T) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { work(&Client::new(ClientConfig::new(address)).unwrap()).await })
}

/// Each record is a key, a value and a time.
pub fn send(address: &str, topic: &str, records: impl IntoIterator<Item = (String, String, i64)>) {
    with_client(address, async |client| {
        let producer = Producer::new(client, Default::default()).unwrap();
        for (key, value, time) in records {
            producer
                .send(Record::new(topic).key(&key).value(&value).timestamp(Timestamp(time)))
                .await
                .unwrap();
        }
        producer.close().await.unwrap();
    })
}

fn committed(address: &str, topic: &str) -> Vec<ConsumerRecord> {
    with_client(address, async |client| {
        crate::streams::read(client, topic, kasen_client::Isolation::ReadCommitted).await
    })
}

fn topics(node: &Node) -> Vec<String> {
    let topics = with_client(&node.address(), async |client| Admin::new(client).list_topics().await.unwrap());
    topics.into_iter().map(|it| it.name).collect()
}

/// A response that is read as it comes.
struct Live(BufReader<TcpStream>);

impl Live {
    fn start(node: &Node, call: Call<'_>) -> Live {
        Live::start_before(node, call, 0)
    }

    /// So many more bytes of the body are to come.
    fn start_before(node: &Node, call: Call<'_>, more: usize) -> Live {
        let mut socket = TcpStream::connect(node.http_url().unwrap().trim_start_matches("http://")).unwrap();
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        let headers =
            String::from_iter(call.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        let Call { path, body, .. } = call;
        write!(
            socket,
            "POST {path} HTTP/1.0\r\nhost: localhost\r\n{headers}content-length: {}\r\n\r\n{body}",
            body.len() + more
        )
        .unwrap();
        let (mut reader, mut head) = (BufReader::new(socket), String::new());
        while reader.read_line(&mut head).unwrap() > 2 {}
        assert_mentions(&head, &[" 200 "]);
        Live(reader)
    }

    /// Returns the query's id too.
    fn query(node: &Node, query: &str) -> (Live, String) {
        let mut live = Live::start(node, post("/query-stream", json!({ "sql": query })));
        let id = live.next()["queryId"].as_str().unwrap().to_owned();
        (live, id)
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        line
    }

    fn next(&mut self) -> Value {
        let line = self.line();
        serde_json::from_str(&line).expect(&line)
    }

    fn rest(mut self) -> String {
        let mut rest = String::new();
        self.0.read_to_string(&mut rest).unwrap();
        rest.trim().to_owned()
    }
}
