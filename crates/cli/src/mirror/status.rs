//! A mirror's description, and how it is shown.

use serde::{Deserialize, Serialize};

use super::lines;
use crate::output::{or_dash, table};

#[derive(Serialize, Deserialize)]
pub struct List {
    mirrors: Vec<Status>,
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    name: String,
    source: String,
    source_cluster: String,
    topics: String,
    throttle: Option<u64>,
    interval_ms: u64,
    state: String,
    pub lag: Option<u64>,
    lag_seconds: Option<u64>,
    notes: Vec<String>,
    pub partitions: Vec<Partition>,
}

#[derive(Serialize, Deserialize)]
pub struct Partition {
    pub topic: String,
    pub partition: i32,
    pub state: String,
    copied: Option<i64>,
    source_end: Option<i64>,
    lag: Option<u64>,
    lag_seconds: Option<u64>,
    pub reason: Option<String>,
    pub tail: Option<Tail>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tail {
    pub topic: String,
    pub partition: i32,
    /// Transactions that begin here and end after `common` were aborted at the source.
    pub stable: i64,
    pub common: i64,
    pub end: i64,
}

pub fn render_list(list: &List) -> String {
    summary(&list.mirrors)
}

fn summary<'a>(mirrors: impl IntoIterator<Item = &'a Status>) -> String {
    let rows = mirrors.into_iter().map(|it| {
        [
            it.name.clone(),
            it.source.clone(),
            it.topics.clone(),
            it.state.clone(),
            or_dash(it.lag),
            or_dash(it.lag_seconds),
        ]
    });
    table(["MIRROR", "SOURCE", "TOPICS", "STATE", "LAG", "SECONDS"], rows)
}

pub fn render(status: &Status) -> String {
    let rows = status.partitions.iter().map(|it| {
        let (copied, end, lag, seconds) =
            (or_dash(it.copied), or_dash(it.source_end), or_dash(it.lag), or_dash(it.lag_seconds));
        [it.topic.clone(), it.partition.to_string(), it.state.clone(), copied, end, lag, seconds]
    });
    let partitions = table(["TOPIC", "PARTITION", "STATE", "COPIED", "SOURCE-END", "LAG", "SECONDS"], rows);
    let reasons = status.partitions.iter().filter_map(|it| {
        let tail =
            it.tail.as_ref().map(|tail| format!("offsets {} to {} are only here", tail.common, tail.end - 1));
        Some(format!("{}-{}: {}", it.topic, it.partition, it.reason.clone().or(tail)?))
    });
    let remarks = lines(reasons.chain(status.notes.iter().cloned()));
    format!("{}\n\n{partitions}\n\n{remarks}", summary([status])).trim_end().to_owned()
}
