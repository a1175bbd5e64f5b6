//! What there is, and how it is.

use std::collections::BTreeMap;
use std::sync::Arc;

use kasen_wire::NodeId;
use serde_json::{Value as Json, json};

use super::Result;
use crate::Node;
use crate::book::{Connector, Target};
use crate::peers::{Question, Report};
use crate::supervisor::TaskId;
use crate::task::State;

/// By task and version.
type Reports = BTreeMap<(TaskId, u64), (NodeId, State)>;

async fn reports(node: &Node) -> Reports {
    let answers = node.ask_all::<Vec<Report>>(&Question::Report).await;
    answers
        .into_iter()
        .flat_map(|(node, reports)| {
            reports.into_iter().map(move |it| ((it.id, it.version), (node, it.state)))
        })
        .collect()
}

/// A connector that is stopped has none.
fn numbers(connector: &Connector) -> std::ops::Range<usize> {
    0..if connector.target == Target::Stopped { 0 } else { connector.tasks() }
}

pub async fn list(node: &Arc<Node>, with_status: bool, with_info: bool) -> Result<Json> {
    let book = node.book.newest().await?;
    if !with_status && !with_info {
        return Ok(book.connectors.keys().map(String::as_str).collect());
    }
    let reports =
        if with_status && !book.connectors.is_empty() { reports(node).await } else { Reports::new() };
    let expand = |(name, connector): (&String, &Arc<Connector>)| {
        let status = with_status.then(|| ("status", describe(node, name, connector, &reports)));
        (
            name.clone(),
            Json::from_iter(
                status.into_iter().chain(with_info.then(|| ("info", info(node, name, connector)))),
            ),
        )
    };
    Ok(book.connectors.iter().map(expand).collect())
}

pub fn info(node: &Node, name: &str, connector: &Connector) -> Json {
    let tasks = Json::from_iter(numbers(connector).map(|task| json!({ "connector": name, "task": task })));
    json!({ "name": name, "config": node.site.masked(&connector.config), "tasks": tasks, "type": connector.kind() })
}

pub fn tasks(node: &Node, name: &str, connector: &Connector) -> Json {
    let config = node.site.masked(&connector.config);
    numbers(connector)
        .map(|task| json!({ "id": { "connector": name, "task": task }, "config": config }))
        .collect()
}

pub async fn of(node: &Node, name: &str, connector: &Connector) -> Json {
    describe(node, name, connector, &reports(node).await)
}

fn describe(node: &Node, name: &str, connector: &Connector, reports: &Reports) -> Json {
    let worker = |node: NodeId| format!("node-{node}");
    let task = |number: usize| match reports.get(&((name.to_owned(), number), connector.version)) {
        _ if connector.target == Target::Paused => {
            json!({ "id": number, "state": "PAUSED", "worker_id": "" })
        }
        None => json!({ "id": number, "state": "UNASSIGNED", "worker_id": "" }),
        Some((node, State::Running)) => {
            json!({ "id": number, "state": "RUNNING", "worker_id": worker(*node) })
        }
        Some((node, State::Failed(cause))) => {
            json!({ "id": number, "state": "FAILED", "worker_id": worker(*node), "trace": cause })
        }
    };
    json!({
        "name": name,
        "connector": { "state": connector.target, "worker_id": worker(node.host.node()) },
        "tasks": Json::from_iter(numbers(connector).map(task)),
        "type": connector.kind(),
    })
}
