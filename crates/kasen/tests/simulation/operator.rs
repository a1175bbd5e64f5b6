//! A cluster's operator, who moves things about during the faults, and commits offsets that must last.
//!
//! A request that timed out may still take effect, even after later ones. So no name or key is used twice.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use futures_util::future::join;
use kasen_client::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kasen_client::messages::alter_replica_log_dirs_request::{AlterReplicaLogDir, AlterReplicaLogDirTopic};
use kasen_client::messages::{
    AlterPartitionReassignmentsRequest, AlterReplicaLogDirsRequest, ElectLeadersRequest,
};
use kasen_client::{Admin, Client, NewTopic, NodeId, Offset, OffsetSpec, Result, TopicPartition};
use kasen_env::Env;

use crate::audit::Log;
use crate::clients::{self, Topic, persist};
use crate::plan::Work;
use crate::story::{Event, Phase, Story, promise};

const TIMEOUT_MS: i32 = 800;

pub struct Operator<'a> {
    story: &'a Story,
    client: Client,
    admin: Admin,
    /// The most that it has asked to have deleted from [`Topic::Purged`], and the most that was confirmed.
    purge_asked: Cell<Offset>,
    purge_confirmed: Cell<Offset>,
    /// The acknowledged commits of each group.
    ledgers: RefCell<BTreeMap<String, BTreeMap<TopicPartition, Offset>>>,
    /// A topic that it has created, and not tried to delete.
    scratch: RefCell<Option<String>>,
}

impl<'a> Operator<'a> {
    pub fn new(env: &Env, story: &'a Story) -> Operator<'a> {
        let client = clients::connect(env, story.plan, "operator");
        let (ledgers, scratch) = Default::default();
        Operator {
            story,
            admin: Admin::new(&client),
            client,
            purge_asked: Cell::new(Offset(0)),
            purge_confirmed: Cell::new(Offset(0)),
            ledgers,
            scratch,
        }
    }

    /// Goes on until a commit has succeeded after the faults.
    pub async fn keep_ledgers(&self) {
        let admin = Admin::new(&self.client.isolated());
        let partitions: Vec<_> =
            Topic::all_partitions(self.story.plan).map(|(_, partition)| partition).collect();
        for number in 0.. {
            let is_last = self.story.is_calm();
            let group = format!("ledger-{}", number / partitions.len());
            let entry =
                BTreeMap::from([(partitions[number % partitions.len()].clone(), Offset(number as i64))]);
            match admin.alter_group_offsets(&group, &entry).await {
                Ok(()) => self.ledgers.borrow_mut().entry(group).or_default().extend(entry),
                Err(error) if error.is_retriable() => continue,
                Err(error) => panic!("a commit to {group} failed for good: {error}"),
            }
            if is_last {
                return;
            }
            self.story.pause(0..500).await;
        }
    }

    pub async fn do_chores(&self) {
        self.story.until(|| self.story.phase.get() != Phase::Setup).await;
        join(self.do_any_chores(), self.serve_plots()).await;
    }

    async fn serve_plots(&self) {
        let plan = self.story.plan;
        while (plan.work == Work::Table || plan.has_bucket) && !self.story.is_calm() {
            if let Some(replicas) = self.story.wanted_replicas.take() {
                let outcome = self.reassign(&self.story.plan.focus(), Some(replicas)).await;
                outcome.unwrap_or_else(|error| tracing::debug!(%error, "a plot's reassignment failed"));
            }
            self.story.pause(50..51).await;
        }
    }

    async fn do_any_chores(&self) {
        let story = self.story;
        for number in (0..).take_while(|_| story.plan.has_chores && !story.is_calm()) {
            let (partition, state) = story.shuffled(story.partitions()).remove(0);
            let outcome = match story.random.below(7) {
                0 | 1 => {
                    let mut brokers = story.shuffled(story.plan.brokers());
                    brokers.truncate(story.pick(&[2, 3, 3, 3]));
                    self.reassign(&partition, Some(brokers).filter(|_| !state.is_reassigning())).await
                }
                2 => self.elect_preferred_leaders().await,
                3 => self.move_between_directories(&partition, story.pick(&state.replicas)).await,
                4 | 5 if story.plan.work == Work::Records => self.purge().await,
                _ => self.create_or_delete(format!("scratch-{number}")).await,
            };
            story.count(Event::AdminChange, outcome.is_ok().into());
            if let Err(error) = outcome {
                tracing::debug!(%error, "a chore failed");
            }
            story.pause(100..900).await;
        }
    }

    /// `None` cancels.
    async fn reassign(&self, partition: &TopicPartition, replicas: Option<Vec<NodeId>>) -> Result<()> {
        let replicas = replicas.map(|brokers| brokers.iter().map(|broker| broker.0).collect());
        tracing::info!(%partition, ?replicas, "reassigning");
        let partitions = vec![ReassignablePartition { partition_index: partition.partition, replicas }];
        let topics = vec![ReassignableTopic { name: partition.topic.to_string(), partitions }];
        let request =
            AlterPartitionReassignmentsRequest { topics, timeout_ms: TIMEOUT_MS, ..Default::default() };
        let response = self.client.send_any(&request, ..).await?;
        let answers = response.responses.iter().flat_map(|topic| &topic.partitions);
        self.story.count(
            Event::Reassignment,
            answers.filter(|answer| !answer.error_code.is_error()).count() as u64,
        );
        Ok(())
    }

    async fn elect_preferred_leaders(&self) -> Result<()> {
        tracing::info!("electing the preferred leaders");
        let request =
            ElectLeadersRequest { election_type: 0, topic_partitions: None, timeout_ms: TIMEOUT_MS };
        self.client.send_any(&request, ..).await.map(drop)
    }

    async fn move_between_directories(&self, partition: &TopicPartition, broker: NodeId) -> Result<()> {
        let path = self.story.pick(self.story.plan.log_dirs).to_owned();
        tracing::info!(%partition, %broker, path, "moving a replica");
        let topics = vec![AlterReplicaLogDirTopic {
            name: partition.topic.to_string(),
            partitions: vec![partition.partition],
        }];
        let request = AlterReplicaLogDirsRequest { dirs: vec![AlterReplicaLogDir { path, topics }] };
        self.client.send(broker, &request, ..).await.map(drop)
    }

    async fn purge(&self) -> Result<()> {
        let partitions = Topic::Purged.partitions(self.story.plan);
        let end = self.admin.list_offsets(&partitions, OffsetSpec::Latest).await?[&partitions[0]];
        let before = Offset((end.0 - self.story.random.below(5) as i64).max(0));
        tracing::info!(%before, "deleting records");
        self.purge_asked.update(|purged| purged.max(before));
        self.admin.delete_records(&partitions[0], before).await?;
        self.purge_confirmed.update(|purged| purged.max(before));
        Ok(())
    }

    /// The highest offset at which the log may start, having checked that nothing deleted is back.
    pub fn verify_purge(&self, log: &Log) -> Offset {
        if log.topic != Topic::Purged {
            return Offset(0);
        }
        let confirmed = self.purge_confirmed.get();
        promise!(
            log.start >= confirmed,
            "{} starts at {} again, below {confirmed}",
            log.partition,
            log.start
        );
        self.purge_asked.get()
    }

    async fn create_or_delete(&self, new_name: String) -> Result<()> {
        if let Some(name) = self.scratch.take() {
            return self.admin.delete_topic(&name).await;
        }
        self.admin.create_topic(&NewTopic::new(&new_name)).await?;
        self.scratch.replace(Some(new_name));
        Ok(())
    }

    pub async fn verify(&self) {
        for (group, acknowledged) in self.ledgers.take() {
            let found = persist(async || self.admin.group_offsets(&group).await).await.unwrap();
            for (partition, offset) in acknowledged {
                promise!(
                    found.get(&partition) == Some(&offset),
                    "{group} has lost its commit for {partition}"
                );
            }
        }
        if let Some(name) = self.scratch.take() {
            promise!(self.story.image.borrow().topic(&name).is_some(), "topic {name} has vanished");
        }
    }
}
