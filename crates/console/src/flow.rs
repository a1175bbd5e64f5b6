//! The graph of what reads and writes each topic.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use axum::response::Response;
use futures_util::future::{BoxFuture, join_all};
use kasen_client::ResourceType;
use kasen_http::Visitor;
use kasen_service::{Stage, StageKind, Stages};
use kasen_wire::service_topics::is_internal;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::Result;
use crate::call::{Call, answer};

const MAX_NODES: usize = 500;
const MAX_EDGES: usize = 2000;
/// A part of the cluster that is slower is left out.
const PATIENCE: Duration = Duration::from_secs(3);

/// What the console cannot learn as a client.
pub trait Surroundings: Send + Sync {
    /// The mirrors, connectors and queries that the visitor may see, each kind under its name.
    fn stages(&self, visitor: Visitor) -> Vec<(&'static str, BoxFuture<'_, Stages>)>;

    /// Each group with the topics that it has committed in, whoever may see them.
    fn group_topics(&self) -> BoxFuture<'_, Vec<(String, Vec<String>)>>;
}

pub async fn graph(call: Call) -> Result<Response> {
    let (names, parts): (Vec<_>, Vec<_>) =
        call.node.surroundings.stages(call.visitor.clone()).into_iter().unzip();
    let parts = join_all(parts.into_iter().map(|part| timeout(PATIENCE, part)));
    let (parts, groups) = tokio::join!(parts, timeout(PATIENCE, groups(&call)));
    let (mut stages, mut unavailable) = (Vec::new(), Vec::new());
    for (name, part) in names.into_iter().zip(parts).chain([("groups", groups.map(Ok))]) {
        match part {
            Ok(Ok(found)) => stages.extend(found),
            _ => unavailable.push(name),
        }
    }

    // A sink or a query is shown once, and not again as its group.
    let owned = BTreeSet::from_iter(stages.iter_mut().filter_map(|it| it.group.take()));
    stages.retain(|it| it.kind != StageKind::Group || !owned.contains(&it.name));
    let is_shown = |topic: &String| {
        !is_internal(topic) && call.sees(ResourceType::Topic, topic) && call.node.host.has_topic(topic)
    };
    for stage in &mut stages {
        stage.reads.retain(is_shown);
        stage.writes.retain(is_shown);
    }
    stages.retain(|it| it.kind != StageKind::Group || !it.reads.is_empty());
    if let Some(topic) = call.parameter("topic") {
        stages.retain(|it| it.reads.contains(topic) || it.writes.contains(topic));
    }
    let mut graph = draw(&stages);
    graph["unavailable"] = unavailable.into();
    answer(graph)
}

async fn groups(call: &Call) -> Vec<Stage> {
    // The states are an extra, which one silent broker would hold up.
    let listing = timeout(PATIENCE / 2, call.node.admin.list_groups());
    let (groups, listing) = tokio::join!(call.node.surroundings.group_topics(), listing);
    let mut states = BTreeMap::from_iter(listing.into_iter().flatten().flatten().map(|it| (it.id, it.state)));
    let groups = groups.into_iter().filter(|(id, _)| call.sees(ResourceType::Group, id));
    let stage = |(name, topics): (String, Vec<String>)| Stage {
        state: states.remove(&name),
        reads: topics.into_iter().collect(),
        ..Stage::new(StageKind::Group, name)
    };
    groups.map(stage).collect()
}

/// A stage is drawn with all its topics, or not at all.
fn draw(stages: &[Stage]) -> Value {
    let (mut nodes, mut edges, mut drawn) = (Vec::new(), Vec::new(), BTreeSet::new());
    let topic_id = |name: &String| format!("topic:{name}");
    for stage @ Stage { kind, name, state, reads, writes, .. } in stages {
        let new = Vec::from_iter(stage.topics().filter(|it| !drawn.contains(it)));
        if nodes.len() + 1 + new.len() > MAX_NODES || edges.len() + reads.len() + writes.len() > MAX_EDGES {
            continue;
        }
        let id = format!("{}:{name}", kind.name());
        nodes.push(json!({ "id": id, "type": kind.name(), "name": name, "state": state }));
        nodes.extend(
            new.iter().map(|it| json!({ "id": topic_id(it), "type": "topic", "name": it, "state": null })),
        );
        drawn.extend(new);
        edges.extend(reads.iter().map(|it| json!({ "from": topic_id(it), "to": id })));
        edges.extend(writes.iter().map(|it| json!({ "from": id, "to": topic_id(it) })));
    }
    let all = stages.len() + BTreeSet::from_iter(stages.iter().flat_map(Stage::topics)).len();
    json!({ "omitted": all - nodes.len(), "nodes": nodes, "edges": edges })
}
