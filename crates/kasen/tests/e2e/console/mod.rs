//! The console's files and the routes that its service adds.

mod admin;
mod demo;
mod flow;
mod pages;
mod records;
mod rights;

use kasen_client::{Consumer, ConsumerRecord};
use serde_json::{Value, json};

use crate::harness::web::{Answer, delete, get, post};
use crate::harness::*;

const ORDERS: &str = "/api/v1/topics/orders";
const RECORDS: &str = "/api/v1/topics/orders/records";
const SCHEMA: &str = r#"{"type":"record","name":"Order","fields":[{"name":"id","type":"long"},{"name":"item","type":"string"}]}"#;

/// With a topic `orders`.
fn shop(partitions: i32) -> Node {
    let node = Node::with(crate::client::SETTINGS);
    node.connect().create_topic("orders", partitions, &[]);
    node
}

#[track_caller]
fn ok(answer: Answer) -> Value {
    assert!((200..300).contains(&answer.status), "{}: {}", answer.status, answer.body);
    answer.json()
}

#[track_caller]
fn refused(answer: Answer, status: u16, cause: &str) {
    assert_eq!(answer.status, status, "{}", answer.body);
    assert_mentions(answer.json()["message"].as_str().unwrap(), &[cause]);
}

async fn first_record(consumer: &mut Consumer) -> ConsumerRecord {
    let polling = async {
        loop {
            if let Some(record) = consumer.poll(DEADLINE).await.unwrap().into_iter().next() {
                return record;
            }
        }
    };
    tokio::time::timeout(DEADLINE, polling).await.unwrap()
}

/// What each item of a list has at a JSON pointer.
fn each(list: &Value, pointer: &str) -> Value {
    list.as_array().unwrap().iter().map(|it| it.pointer(pointer).cloned().unwrap_or_default()).collect()
}
