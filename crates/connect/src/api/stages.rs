//! The connectors, for the console's graph.

use std::sync::Arc;

use kasen_http::Visitor;
use kasen_service::{Stage, StageKind, Stages};
use kasen_wire::access::{CLUSTER_NAME, Operation, ResourceType};
use kasen_wire::service_topics::CONNECTORS_TOPIC;

use super::{Result, status};
use crate::positions::Mark;
use crate::task::group_id;
use crate::{Node, Service};

impl Service {
    /// It shows what the routes of status and topics do, and does not start a service that is unused.
    pub async fn stages(&self, visitor: Visitor) -> Stages {
        let (_, host) = self.attached().map_err(|it| it.to_string())?;
        if !host.has_topic(CONNECTORS_TOPIC)
            || !visitor.may_quietly(Operation::Describe, ResourceType::Cluster, CLUSTER_NAME)
        {
            return Ok(Vec::new());
        }
        self.node().map_err(|it| it.to_string())?.run(list).await.map_err(|it| it.message)
    }
}

async fn list(node: Arc<Node>) -> Result<Vec<Stage>> {
    let statuses = status::list(&node, true, false).await?;
    let (book, positions) = (node.book.newest().await?, node.positions.newest().await?);
    let stages = book.connectors.iter().map(|(name, connector)| {
        let kind = if connector.is_source { StageKind::Source } else { StageKind::Sink };
        let mut stage = Stage::new(kind, name.clone());
        let letters = connector.config.get("errors.deadletterqueue.topic.name");
        for (.., topic) in positions.keys(name, Mark::Topic) {
            let is_written = connector.is_source || letters == Some(topic);
            if is_written { &mut stage.writes } else { &mut stage.reads }.insert(topic.clone());
        }
        let status = &statuses[name]["status"];
        let has_failed = status["tasks"].as_array().into_iter().flatten().any(|it| it["state"] == "FAILED");
        let state = if has_failed { Some("FAILED") } else { status["connector"]["state"].as_str() };
        Stage {
            state: state.map(String::from),
            group: (!connector.is_source).then(|| group_id(name)),
            ..stage
        }
    });
    Ok(stages.collect())
}
