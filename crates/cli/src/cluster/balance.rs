//! `kasen cluster balance`.

use std::fmt::Display;

use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::follow::Follower;
use crate::api::Api;
use crate::output::{Output, commas, count, or_dash, table, visible};

/// `--json` has them all.
const MAX_MOVES_SHOWN: usize = 50;

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Args {
    /// Only show the plan
    #[arg(long)]
    dry_run: bool,
    /// Return once the moves have been asked for
    #[arg(long)]
    no_wait: bool,
    /// Only let the balancer move this topic's hand-made assignments from now on
    #[arg(long, value_name = "TOPIC")]
    unpin: Option<String>,
    /// The same for every topic
    #[arg(long)]
    unpin_all: bool,
}

#[derive(Serialize, Deserialize)]
struct Plan {
    nodes: Vec<Node>,
    moves: Vec<Move>,
    bytes: u64,
    moving: u64,
    pinned: u64,
    obstacles: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Node {
    node: i32,
    rack: Option<String>,
    state: String,
    now: Share,
    planned: Share,
}

#[derive(Serialize, Deserialize)]
struct Share {
    replicas: u64,
    leaders: u64,
    bytes: u64,
    bytes_in_per_second: u64,
    bytes_out_per_second: u64,
}

#[derive(Serialize, Deserialize)]
struct Move {
    topic: String,
    partition: i32,
    from: Vec<i32>,
    to: Vec<i32>,
    bytes: u64,
    reason: String,
}

#[derive(Deserialize)]
struct Progress {
    is_done: bool,
    moving: u64,
    waiting: u64,
    bytes_left: u64,
    obstacles: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Unpinned {
    unpinned: u64,
}

pub async fn run(api: &Api, args: Args, output: Output) -> Result<()> {
    if args.unpin.is_some() || args.unpin_all {
        let request = json!({ "topic": args.unpin, "all": args.unpin_all });
        let answer: Unpinned = api.post("balance/unpin", Some(&request)).await?;
        return output.print(&answer, |it| format!("Unpinned {}", count(it.unpinned, "partition")));
    }
    if args.dry_run {
        return output.print(&api.get("balance").await?, |plan| render(plan, "Would make"));
    }
    let plan: Plan = api.post("balance", None).await?;
    if args.no_wait {
        return output.print(&plan, |plan| render(plan, "Asked for"));
    }
    if !output.json {
        // A closed pipe must not pass for the end of the work.
        let _ = output.print(&plan, |plan| render(plan, "Making"));
    }
    let obstacles = follow(api, &plan).await?;
    ensure!(obstacles.is_empty(), "the cluster is not fully balanced: {}", visible(obstacles.join("; ")));
    output.print(&plan, |_| "\nThe balancer has nothing left to move".into())
}

/// Returns the obstacles that remain.
async fn follow(api: &Api, plan: &Plan) -> Result<Vec<String>> {
    let mut follower = Follower::new("move", plan.moves.len() as u64 + plan.moving);
    loop {
        let progress: Progress = api.poll("balance/progress").await?;
        if progress.is_done {
            return Ok(progress.obstacles);
        }
        follower.show(progress.moving + progress.waiting, progress.bytes_left, &progress.obstacles);
        follower.pause().await;
    }
}

fn render(plan: &Plan, verb: &str) -> String {
    let mut summary =
        vec![format!("{verb} {}, copying {}", count(plan.moves.len(), "move"), HumanBytes(plan.bytes))];
    if plan.moving > 0 {
        summary.push(format!("Already being moved: {}", count(plan.moving, "partition")));
    }
    if plan.pinned > 0 {
        summary.push(format!(
            "Assigned by hand, and left alone: {} (see --unpin)",
            count(plan.pinned, "partition")
        ));
    }
    summary.extend(plan.obstacles.iter().cloned().map(visible));

    let node = |Node { node, rack, state, now, planned }: &Node| {
        let bytes = |of: fn(&Share) -> u64| change(HumanBytes(of(now)), HumanBytes(of(planned)));
        [
            node.to_string(),
            or_dash(rack.as_ref()),
            state.clone(),
            change(now.replicas, planned.replicas),
            change(now.leaders, planned.leaders),
            bytes(|it| it.bytes),
            bytes(|it| it.bytes_in_per_second),
            bytes(|it| it.bytes_out_per_second),
        ]
    };
    let headings = ["NODE", "RACK", "STATE", "REPLICAS", "LEADERS", "STORED", "IN/S", "OUT/S"];
    let mut sections = vec![summary.join("\n"), table(headings, plan.nodes.iter().map(node))];
    if !plan.moves.is_empty() {
        let row = |it: &Move| {
            let (partition, bytes) = (format!("{}-{}", it.topic, it.partition), HumanBytes(it.bytes));
            [partition, commas(&it.from), commas(&it.to), bytes.to_string(), it.reason.clone()]
        };
        let rows = plan.moves.iter().take(MAX_MOVES_SHOWN).map(row);
        sections.push(table(["PARTITION", "FROM", "TO", "COPIES", "REASON"], rows));
    }
    if plan.moves.len() > MAX_MOVES_SHOWN {
        sections.push(format!("and {} more, which --json lists", plan.moves.len() - MAX_MOVES_SHOWN));
    }
    sections.join("\n\n")
}

fn change(now: impl Display, planned: impl Display) -> String {
    let (now, planned) = (now.to_string(), planned.to_string());
    if now == planned { now } else { format!("{now} -> {planned}") }
}
