//! `kasen topic describe`.

use std::collections::BTreeMap;

use anyhow::Result;
use kasen_client::{Admin, ConfigSource, NodeId, Offset, PartitionDescription, Resource};
use serde::Serialize;

use crate::output::{Output, commas, or_dash, table};
use crate::span::spans;

#[derive(Serialize)]
struct Topic {
    topic: String,
    id: String,
    internal: bool,
    partitions: Vec<Partition>,
    configs: BTreeMap<String, Option<String>>,
}

#[derive(Serialize)]
struct Partition {
    partition: i32,
    leader: Option<NodeId>,
    replicas: Vec<NodeId>,
    in_sync: Vec<NodeId>,
    start_offset: Option<Offset>,
    end_offset: Option<Offset>,
}

pub async fn run(admin: &Admin, name: &str, all_configs: bool, output: Output) -> Result<()> {
    let topic = admin.describe_topic(name).await?;
    let online = topic.partitions.iter().filter(|described| described.leader.is_some());
    let spans = spans(admin, &Vec::from_iter(online.map(|described| described.partition.clone()))).await?;
    let partition = |described: PartitionDescription| Partition {
        start_offset: spans.get(&described.partition).map(|span| span.start),
        end_offset: spans.get(&described.partition).map(|span| span.end),
        partition: described.partition.partition,
        leader: described.leader,
        replicas: described.replicas,
        in_sync: described.in_sync,
    };
    let configs = admin.describe_config(&Resource::Topic(name.into())).await?;
    let shown = configs.into_iter().filter(|entry| all_configs || entry.source == ConfigSource::Topic);
    let report = Topic {
        topic: topic.name,
        id: topic.id.to_string(),
        internal: topic.internal,
        partitions: topic.partitions.into_iter().map(partition).collect(),
        configs: shown.map(|entry| (entry.key, entry.value)).collect(),
    };
    output.print(&report, render)
}

fn render(topic: &Topic) -> String {
    let row = |it: &Partition| {
        let (start, end) = (or_dash(it.start_offset), or_dash(it.end_offset));
        [it.partition.to_string(), or_dash(it.leader), commas(&it.replicas), commas(&it.in_sync), start, end]
    };
    let mut sections = vec![
        format!("Topic {} (id {})", topic.topic, topic.id),
        table(
            ["PARTITION", "LEADER", "REPLICAS", "IN-SYNC", "START", "END"],
            topic.partitions.iter().map(row),
        ),
    ];
    if !topic.configs.is_empty() {
        let rows = topic.configs.iter().map(|(key, value)| [key.clone(), or_dash(value.as_ref())]);
        sections.push(table(["SETTING", "VALUE"], rows));
    }
    sections.join("\n\n")
}
