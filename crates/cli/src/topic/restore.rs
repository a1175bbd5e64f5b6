//! `kasen topic restore`.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::value_parser;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::api::Api;
use crate::key_value;
use crate::output::{Output, commas, count, or_dash, size, table};

#[derive(clap::Args)]
pub struct Args {
    /// The name that it had [default: list what the bucket holds]
    topic: Option<String>,
    /// Which of the topics that had this name
    #[arg(long, requires = "topic", allow_hyphen_values = true)]
    id: Option<String>,
    /// Give it another name
    #[arg(long = "as", requires = "topic", value_name = "NAME")]
    new_name: Option<String>,
    /// [default: the cluster's default.replication.factor]
    #[arg(short, long, requires = "topic", value_name = "COUNT", value_parser = value_parser!(i16).range(1..))]
    replication_factor: Option<i16>,
    /// A topic setting, in place of the one that it had (repeatable)
    #[arg(short, long = "config", requires = "topic", value_name = "KEY=VALUE", value_parser = key_value)]
    configs: Vec<(String, String)>,
    /// Leave out a setting that it had (repeatable)
    #[arg(long = "delete-config", requires = "topic", value_name = "KEY")]
    deleted: Vec<String>,
    /// Let a partition whose manifest is damaged begin empty
    #[arg(long, requires = "topic")]
    skip_unreadable: bool,
}

#[derive(Serialize, Deserialize)]
struct Listing {
    topics: Vec<Stored>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    name: String,
    id: String,
    partitions: i32,
    stored_partitions: usize,
    bytes: u64,
    written_at: i64,
    state: String,
    unreadable: BTreeMap<i32, String>,
}

#[derive(Serialize, Deserialize)]
struct Restored {
    name: String,
    id: String,
    partitions: Vec<Partition>,
    configs: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Partition {
    partition: i32,
    start_offset: i64,
    end_offset: i64,
    bytes: u64,
}

pub async fn run(api: &Api, args: Args, output: Output) -> Result<()> {
    let Some(topic) = args.topic else {
        let Listing { topics } = api.get("bucket/topics").await?;
        return output.print(&topics, |topics| render_listing(topics));
    };
    let deleted = args.deleted.into_iter().map(|key| (key, None));
    let set = args.configs.into_iter().map(|(key, value)| (key, Some(value)));
    let request = json!({
        "topic": topic,
        "id": args.id,
        "name": args.new_name,
        "replication_factor": args.replication_factor,
        "configs": BTreeMap::from_iter(deleted.chain(set)),
        "skip_unreadable": args.skip_unreadable,
    });
    output.print(&api.post("bucket/restore", Some(&request)).await?, render_restored)
}

fn render_listing(topics: &[Stored]) -> String {
    let row = |it: &Stored| {
        let written = jiff::Timestamp::from_second(it.written_at / 1000).ok().filter(|_| it.written_at > 0);
        [
            it.name.clone(),
            it.id.clone(),
            format!("{} of {}", it.stored_partitions, it.partitions),
            size(Some(it.bytes)),
            or_dash(written),
            commas(&Vec::from_iter(it.unreadable.keys())),
            it.state.replace('_', " "),
        ]
    };
    table(
        ["TOPIC", "ID", "PARTITIONS", "STORED", "LAST-WRITTEN", "UNREADABLE", "STATE"],
        topics.iter().map(row),
    )
}

fn render_restored(topic: &Restored) -> String {
    let row = |it: &Partition| {
        [
            it.partition.to_string(),
            it.start_offset.to_string(),
            it.end_offset.to_string(),
            size(Some(it.bytes)),
        ]
    };
    let settings = topic.configs.iter().map(|(key, value)| [key.clone(), value.clone()]);
    let mut sections = vec![
        format!("Restored topic {} with {}", topic.name, count(topic.partitions.len(), "partition")),
        table(["PARTITION", "START", "END", "STORED"], topic.partitions.iter().map(row)),
        table(["SETTING", "VALUE"], settings),
    ];
    let empty = topic.partitions.iter().filter(|it| it.start_offset >= it.end_offset);
    let empty = Vec::from_iter(empty.map(|it| it.partition));
    if !empty.is_empty() {
        sections.push(format!("These partitions begin empty: {}", commas(&empty)));
    }
    sections.join("\n\n")
}
