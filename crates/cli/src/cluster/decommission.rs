//! `kasen cluster decommission`.

use anyhow::{Result, ensure};
use clap::value_parser;
use indicatif::HumanBytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::follow::Follower;
use crate::api::Api;
use crate::output::{Output, count, visible};

const DONE: &str = "done";

#[derive(clap::Args)]
pub struct Args {
    /// Its node.id. It may be running or dead.
    #[arg(value_parser = value_parser!(i32).range(0..))]
    node: i32,
    /// Return once it has been asked for
    #[arg(long, group = "mode")]
    no_wait: bool,
    /// Only show how far it is
    #[arg(long, group = "mode")]
    progress: bool,
    /// Keep the node after all
    #[arg(long, group = "mode")]
    cancel: bool,
}

#[derive(Serialize, Deserialize)]
struct Decommission {
    node: i32,
    stage: String,
    replicas_at_start: u64,
    replicas_left: u64,
    bytes_left: u64,
    obstacle: Option<String>,
}

pub async fn run(api: &Api, Args { node, no_wait, progress, cancel }: Args, output: Output) -> Result<()> {
    let route = format!("nodes/{node}/decommission");
    if cancel {
        return output
            .print(&api.delete::<Value>(&route).await?, |_| format!("Node {node} stays in the cluster"));
    }
    if progress {
        return output.print(&api.get(&route).await?, render);
    }
    if no_wait {
        return output.print(&api.post(&route, None).await?, render);
    }
    ensure!(
        api.get::<Value>("whoami").await?["node"] != node,
        "node {node} exits at the end, so it cannot report that; name another node with --url, or add --no-wait"
    );
    let mut state: Decommission = api.post(&route, None).await?;
    let mut follower = Follower::new("replica", state.replicas_at_start);
    while state.stage != DONE {
        follower.show(state.replicas_left, state.bytes_left, &state.obstacle);
        follower.pause().await;
        state = api.poll(&route).await?;
    }
    drop(follower);
    output.print(&state, render)
}

fn render(state: &Decommission) -> String {
    let Decommission { node, replicas_left, .. } = state;
    let summary = match (&*state.stage, replicas_left) {
        (DONE, _) => format!("Node {node} has left the cluster"),
        (_, 0) => format!("Node {node} is empty, and is leaving the cluster"),
        _ => {
            let (all, bytes) = (count(state.replicas_at_start, "replica"), HumanBytes(state.bytes_left));
            format!("Node {node} is being emptied: {replicas_left} of {all} and {bytes} left")
        }
    };
    Vec::from_iter([summary].into_iter().chain(state.obstacle.clone().map(visible))).join("\n")
}
