//! HTTP has the users and the ACLs of the Kafka listeners, and keeps other sites' pages out.

mod logins;
mod origins;
mod rights;
mod routes;

use serde_json::json;

use crate::harness::Node;
use crate::harness::web::{Call, get, post};

const TOPICS: &str = "/api/v1/topics";

fn create(topic: &str) -> Call<'static> {
    post(TOPICS, json!({ "name": topic }))
}

fn who_am_i() -> Call<'static> {
    get("/api/v1/whoami")
}

fn topic_names(call: Call, node: &Node) -> Vec<String> {
    let topics = call.on(node).json()["topics"].take();
    topics.as_array().unwrap().iter().map(|topic| topic["name"].as_str().unwrap().to_owned()).collect()
}
