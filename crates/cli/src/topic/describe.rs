//! `kasen topic describe`.

use std::collections::BTreeMap;

use anyhow::Result;
use kasen_client::{Admin, ConfigSource, NodeId, Offset, OffsetSpec, PartitionDescription, Resource};
use kasen_inspect::span::spans;
use serde::Serialize;

use crate::output::{Output, commas, or_dash, table};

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
    #[serde(flatten)]
    tiers: Option<Tiers>,
}

#[derive(Serialize)]
struct Tiers {
    /// Below it, the leader reads from the bucket.
    local_start_offset: Option<Offset>,
    remote_end_offset: Option<Offset>,
}

pub async fn run(admin: &Admin, name: &str, all_configs: bool, output: Output) -> Result<()> {
    let topic = admin.describe_topic(name).await?;
    let online = topic.partitions.iter().filter(|described| described.leader.is_some());
    let online = Vec::from_iter(online.map(|described| described.partition.clone()));
    let spans = spans(admin, &online).await?;
    let configs = admin.describe_config(&Resource::Topic(name.into())).await?;
    // A topic whose records are being brought back is still partly in the bucket.
    let is_tiered = configs.iter().any(|entry| {
        matches!(&*entry.key, "remote.storage.enable" | "remote.log.restore.on.disable")
            && entry.value.as_ref().is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
    });
    let tiered = if is_tiered { &online[..] } else { &[] };
    let local_starts = admin.list_offsets(tiered, OffsetSpec::EarliestLocal).await?;
    let last_remote = admin.list_offsets(tiered, OffsetSpec::LatestTiered).await?;
    let partition = |described: PartitionDescription| Partition {
        start_offset: spans.get(&described.partition).map(|span| span.start),
        end_offset: spans.get(&described.partition).map(|span| span.end),
        tiers: is_tiered.then(|| Tiers {
            local_start_offset: local_starts.get(&described.partition).copied(),
            remote_end_offset: last_remote.get(&described.partition).map(|last| Offset(last.0 + 1)),
        }),
        partition: described.partition.partition,
        leader: described.leader,
        replicas: described.replicas,
        in_sync: described.in_sync,
    };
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
    let tiers = Vec::from_iter(topic.partitions.iter().filter_map(|it| {
        let Tiers { local_start_offset, remote_end_offset } = *it.tiers.as_ref()?;
        let range = |start: Option<Offset>, end: Option<Offset>| {
            or_dash(
                start
                    .zip(end)
                    .filter(|(start, end)| start < end)
                    .map(|(start, end)| format!("{start}..{end}")),
            )
        };
        Some([
            it.partition.to_string(),
            range(it.start_offset, remote_end_offset),
            range(local_start_offset, it.end_offset),
        ])
    }));
    if !tiers.is_empty() {
        sections.push(table(["PARTITION", "IN-BUCKET", "ON-LEADER"], tiers));
    }
    if !topic.configs.is_empty() {
        let rows = topic.configs.iter().map(|(key, value)| [key.clone(), or_dash(value.as_ref())]);
        sections.push(table(["SETTING", "VALUE"], rows));
    }
    sections.join("\n\n")
}
