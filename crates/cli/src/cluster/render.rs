//! The status, for people.

use super::status::{Broker, Partition, Quorum, Reassignment, Status};
use crate::output::{commas, count, or_dash, size, table};

/// One dead broker can affect thousands of partitions.
const MAX_ROWS: usize = 20;

pub fn render(status: &Status) -> String {
    let health = if status.problems.is_empty() { "healthy" } else { "NOT healthy" };
    let (topics, partitions) = (count(status.topics, "topic"), count(status.partitions, "partition"));
    let id = or_dash(status.cluster_id.as_ref());
    let mut summary = format!("Cluster {id} is {health}, with {topics} and {partitions}");
    if let Some(Quorum { leader, epoch, voters, observers }) = &status.quorum {
        summary += &format!("\nNode {leader} leads the quorum in epoch {epoch}; voters: {}", commas(voters));
        if !observers.is_empty() {
            summary += &format!("; observers: {}", commas(observers));
        }
    }
    let headings = ["BROKER", "ADDRESS", "RACK", "STATE", "LEADERS", "REPLICAS", "STORED", "FREE"];
    let mut sections = vec![summary, table(headings, status.brokers.iter().map(broker))];
    sections.extend(list(["OFFLINE", "LEADER", "REPLICAS", "IN SYNC"], &status.offline, partition));
    sections.extend(list(
        ["UNDER-REPLICATED", "LEADER", "REPLICAS", "IN SYNC"],
        &status.under_replicated,
        partition,
    ));
    sections.extend(list(["REASSIGNING", "ADDING", "REMOVING"], &status.reassignments, reassignment));
    sections.extend(status.findings.render());
    sections.join("\n\n")
}

fn list<T, const N: usize>(headings: [&str; N], items: &[T], row: fn(&T) -> [String; N]) -> Option<String> {
    let rows = table(headings, items.iter().take(MAX_ROWS).map(row));
    match items.len() {
        0 => None,
        1..=MAX_ROWS => Some(rows),
        all => Some(format!("{rows}\nand {} more; --json lists them all", all - MAX_ROWS)),
    }
}

fn broker(it: &Broker) -> [String; 8] {
    [
        it.id.to_string(),
        format!("{}:{}", it.host, it.port),
        or_dash(it.rack.as_ref()),
        if it.fenced { "fenced" } else { "live" }.to_owned(),
        it.leaders.to_string(),
        it.replicas.to_string(),
        size(it.stored_bytes),
        size(it.free_bytes),
    ]
}

fn partition(it: &Partition) -> [String; 4] {
    [it.partition.clone(), or_dash(it.leader), commas(&it.replicas), commas(&it.in_sync)]
}

fn reassignment(it: &Reassignment) -> [String; 3] {
    [it.partition.clone(), commas(&it.adding), commas(&it.removing)]
}
