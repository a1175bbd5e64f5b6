//! `kasen cluster`.

use anyhow::{Result, ensure};
use kasen_client::{Admin, Error, LogDir, NodeId, PartitionDescription};
use serde::Serialize;

use crate::output::{Output, commas, count, or_dash, size, table};
use crate::target::{Target, connect};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show brokers, the quorum and partitions' health; exits non-zero if anything is wrong
    Status,
}

#[derive(Serialize)]
struct Status {
    cluster_id: Option<String>,
    brokers: Vec<Broker>,
    quorum: Option<Quorum>,
    topics: usize,
    partitions: usize,
    problems: Vec<String>,
}

#[derive(Serialize)]
struct Broker {
    id: NodeId,
    host: String,
    port: u16,
    rack: Option<String>,
    leaders: usize,
    replicas: usize,
    stored_bytes: Option<u64>,
    /// On its fullest volume.
    free_bytes: Option<u64>,
}

#[derive(Serialize)]
struct Quorum {
    leader: NodeId,
    epoch: i32,
    voters: Vec<NodeId>,
}

pub async fn run(Args { action: Action::Status, target, output }: Args) -> Result<()> {
    let status = status(&Admin::new(&connect(&target.config()?).await?)).await?;
    let printed = output.print(&status, render);
    ensure!(status.problems.is_empty(), "the cluster is not healthy: {}", status.problems.join("; "));
    printed
}

async fn status(admin: &Admin) -> Result<Status> {
    let cluster = admin.describe_cluster().await?;
    let topics = admin.list_topics().await?;
    let partitions: Vec<&PartitionDescription> = topics.iter().flat_map(|topic| &topic.partitions).collect();
    let mut problems = Vec::new();
    let mut report = |fault: &str, has_it: fn(&PartitionDescription) -> bool| {
        let affected: Vec<_> = partitions.iter().filter(|partition| has_it(partition)).collect();
        if let Some(first) = affected.first() {
            let (number, example) = (count(affected.len(), "partition"), &first.partition);
            problems.push(format!(
                "{number} {fault}, such as {example}: check brokers {}",
                commas(&first.replicas)
            ));
        }
    };
    report("offline", |partition| partition.leader.is_none());
    report("under-replicated", |it| it.leader.is_some() && it.in_sync.len() < it.replicas.len());

    let mut brokers = Vec::new();
    for broker in cluster.brokers {
        let id = broker.id;
        let dirs = admin
            .describe_log_dirs(id)
            .await
            .map_err(|error| problems.push(format!("broker {id}: {error}")))
            .ok();
        for dir in dirs.iter().flatten() {
            problems.extend(
                dir.error
                    .map(|error| format!("broker {id} cannot use {} ({error}): check that disk", dir.path)),
            );
        }
        let stored = |dirs: &Vec<LogDir>| dirs.iter().flat_map(|dir| dir.partition_bytes.values()).sum();
        brokers.push(Broker {
            id,
            host: broker.host,
            port: broker.port,
            rack: broker.rack,
            leaders: partitions.iter().filter(|partition| partition.leader == Some(id)).count(),
            replicas: partitions.iter().filter(|partition| partition.replicas.contains(&id)).count(),
            stored_bytes: dirs.as_ref().map(stored),
            free_bytes: dirs.iter().flatten().filter_map(|dir| dir.usable_bytes).min(),
        });
    }
    let quorum = match admin.describe_quorum().await {
        Ok(quorum) => {
            let voters = quorum.voters.iter().map(|voter| voter.id).collect();
            Some(Quorum { leader: quorum.leader, epoch: quorum.epoch, voters })
        }
        // Not every Kafka-compatible cluster has one.
        Err(Error::Protocol(_)) => None,
        Err(error) => {
            problems.push(error.to_string());
            None
        }
    };
    Ok(Status {
        cluster_id: cluster.id,
        brokers,
        quorum,
        topics: topics.len(),
        partitions: partitions.len(),
        problems,
    })
}

fn render(status: &Status) -> String {
    let health = if status.problems.is_empty() { "healthy" } else { "NOT healthy" };
    let (topics, partitions) = (count(status.topics, "topic"), count(status.partitions, "partition"));
    let mut text = format!(
        "Cluster {} is {health}, with {topics} and {partitions}\n",
        or_dash(status.cluster_id.as_ref())
    );
    if let Some(Quorum { leader, epoch, voters }) = &status.quorum {
        text += &format!("Node {leader} leads the quorum in epoch {epoch}; voters: {}\n", commas(voters));
    }
    let row = |it: &Broker| {
        let (address, rack) = (format!("{}:{}", it.host, it.port), or_dash(it.rack.as_ref()));
        let (leaders, replicas) = (it.leaders.to_string(), it.replicas.to_string());
        [it.id.to_string(), address, rack, leaders, replicas, size(it.stored_bytes), size(it.free_bytes)]
    };
    let headings = ["BROKER", "ADDRESS", "RACK", "LEADERS", "REPLICAS", "STORED", "FREE"];
    format!("{text}\n{}", table(headings, status.brokers.iter().map(row)))
}
