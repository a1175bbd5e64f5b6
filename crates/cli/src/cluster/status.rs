//! What a cluster says of its health, and what is wrong with it.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::{join_all, join4};
use kasen_client::{Admin, Error, LogDir, NodeId, PartitionDescription, QuorumReplica, TopicPartition};
use serde::Serialize;

use crate::output::{commas, count};

/// A quorum's leader hears from a working voter several times within this.
const MAX_VOTER_SILENCE: Duration = Duration::from_secs(10);

#[derive(Serialize)]
pub struct Status {
    pub cluster_id: Option<String>,
    /// The live ones, and then the fenced.
    pub brokers: Vec<Broker>,
    pub quorum: Option<Quorum>,
    pub topics: usize,
    pub partitions: usize,
    pub offline: Vec<Partition>,
    pub under_replicated: Vec<Partition>,
    pub reassignments: Vec<Reassignment>,
    pub problems: Vec<String>,
    #[serde(flatten)]
    pub findings: super::findings::Findings,
}

#[derive(Serialize)]
pub struct Broker {
    pub id: NodeId,
    pub host: String,
    pub port: u16,
    pub rack: Option<String>,
    pub fenced: bool,
    pub leaders: usize,
    pub replicas: usize,
    pub stored_bytes: Option<u64>,
    /// On its fullest volume.
    pub free_bytes: Option<u64>,
}

#[derive(Serialize)]
pub struct Quorum {
    pub leader: NodeId,
    pub epoch: i32,
    pub voters: Vec<NodeId>,
    pub observers: Vec<NodeId>,
}

#[derive(Serialize)]
pub struct Partition {
    pub partition: String,
    pub leader: Option<NodeId>,
    pub replicas: Vec<NodeId>,
    pub in_sync: Vec<NodeId>,
}

#[derive(Serialize)]
pub struct Reassignment {
    pub partition: String,
    pub adding: Vec<NodeId>,
    pub removing: Vec<NodeId>,
}

impl Status {
    pub async fn gather(admin: &Admin) -> Result<Status> {
        let cluster = admin.describe_cluster().await?;
        let topics = admin.list_topics().await?;
        // Side by side, since in a sick cluster each may take all its time.
        let dirs = join_all(cluster.brokers.iter().map(|broker| admin.describe_log_dirs(broker.id)));
        let (quorum, moves, fenced, dirs) =
            join4(admin.describe_quorum(), admin.list_reassignments(), admin.fenced_brokers(), dirs).await;

        let partitions: Vec<_> = topics.iter().flat_map(|topic| &topic.partitions).collect();
        let mut status = Status {
            cluster_id: cluster.id,
            brokers: Vec::new(),
            quorum: None,
            topics: topics.len(),
            partitions: partitions.len(),
            offline: Vec::new(),
            under_replicated: Vec::new(),
            reassignments: Vec::new(),
            problems: Vec::new(),
            findings: Default::default(),
        };
        // Without a quorum nobody can list them, which is no news.
        let moves = if status.note_quorum(quorum) { status.optional(moves) } else { None };
        status.note_partitions(&partitions, moves.unwrap_or_default());
        for (broker, dirs) in cluster.brokers.into_iter().zip(dirs) {
            let dirs =
                dirs.map_err(|error| status.problems.push(format!("broker {}: {error}", broker.id))).ok();
            status.note_broker(broker, false, dirs, &partitions);
        }
        for broker in status.optional(fenced).unwrap_or_default() {
            status.problems.push(format!(
                "broker {} is fenced: start it, or unregister it if it is gone for good",
                broker.id
            ));
            status.brokers.retain(|live| live.id != broker.id);
            status.note_broker(broker, true, None, &partitions);
        }
        Ok(status)
    }

    /// Not every Kafka-compatible cluster has every request.
    fn optional<T>(&mut self, answer: kasen_client::Result<T>) -> Option<T> {
        match answer {
            Ok(answer) => return Some(answer),
            Err(Error::Protocol(_)) => {}
            Err(error) => self.problems.push(error.to_string()),
        }
        None
    }

    /// Returns whether a controller may be there to ask.
    fn note_quorum(&mut self, answer: kasen_client::Result<kasen_client::Quorum>) -> bool {
        if matches!(answer, Err(Error::TimedOut { .. })) {
            let problem = "there is no quorum, so no leader can be replaced and what is shown may be out of \
                           date: start a majority of the voters";
            self.problems.push(problem.to_owned());
            return false;
        }
        let Some(quorum) = self.optional(answer) else { return true };
        let tells_times = quorum.voters.iter().any(|voter| voter.silent_for.is_some());
        let is_silent = |voter: &&QuorumReplica| {
            tells_times
                && voter.id != quorum.leader
                && voter.silent_for.is_none_or(|silence| silence > MAX_VOTER_SILENCE)
        };
        for voter in quorum.voters.iter().filter(is_silent) {
            self.problems.push(format!("the quorum does not hear from voter {}: check that node", voter.id));
        }
        let ids = |replicas: &[QuorumReplica]| replicas.iter().map(|replica| replica.id).collect();
        let (voters, observers) = (ids(&quorum.voters), ids(&quorum.observers));
        self.quorum = Some(Quorum { leader: quorum.leader, epoch: quorum.epoch, voters, observers });
        true
    }

    fn note_partitions(
        &mut self,
        partitions: &[&PartitionDescription],
        moves: Vec<kasen_client::Reassignment>,
    ) {
        // A replica that is being added is expected to lag.
        let is_adding = |partition: &TopicPartition, node: &NodeId| {
            let found = moves.binary_search_by(|moving| moving.partition.cmp(partition));
            found.is_ok_and(|index| moves[index].adding.contains(node))
        };
        for PartitionDescription { partition, leader, replicas, in_sync, .. } in partitions {
            let lags = |node: &NodeId| !in_sync.contains(node) && !is_adding(partition, node);
            let list = match leader {
                None => &mut self.offline,
                Some(_) if replicas.iter().any(lags) => &mut self.under_replicated,
                Some(_) => continue,
            };
            let (replicas, in_sync) = (replicas.clone(), in_sync.clone());
            list.push(Partition { partition: partition.to_string(), leader: *leader, replicas, in_sync });
        }
        for (fault, affected) in [("offline", &self.offline), ("under-replicated", &self.under_replicated)] {
            if let Some(Partition { partition, replicas, .. }) = affected.first() {
                let (number, brokers) = (count(affected.len(), "partition"), commas(replicas));
                self.problems.push(format!("{number} {fault}, such as {partition}: check brokers {brokers}"));
            }
        }
        for kasen_client::Reassignment { partition, adding, removing, .. } in moves {
            self.reassignments.push(Reassignment { partition: partition.to_string(), adding, removing });
        }
    }

    fn note_broker(
        &mut self,
        kasen_client::Broker { id, host, port, rack, .. }: kasen_client::Broker,
        fenced: bool,
        dirs: Option<Vec<LogDir>>,
        partitions: &[&PartitionDescription],
    ) {
        for LogDir { path, error, .. } in dirs.iter().flatten() {
            self.problems.extend(
                error.map(|error| format!("broker {id} cannot use {path} ({error}): check that disk")),
            );
        }
        let stored = |dirs: &Vec<LogDir>| dirs.iter().flat_map(|dir| dir.partition_bytes.values()).sum();
        self.brokers.push(Broker {
            id,
            host,
            port,
            rack,
            fenced,
            leaders: partitions.iter().filter(|partition| partition.leader == Some(id)).count(),
            replicas: partitions.iter().filter(|partition| partition.replicas.contains(&id)).count(),
            stored_bytes: dirs.as_ref().map(stored),
            free_bytes: dirs.iter().flatten().filter_map(|dir| dir.usable_bytes).min(),
        });
    }
}
