//! Keeps one fetcher for each broker that leads a partition which this node follows.

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::OrdMap;
use kasen_replication::{PartitionKey, Replica, Tenure};
use kasen_wire::{NodeId, TopicId};
use tokio::sync::watch;

use super::fetcher;
use crate::Broker;
use crate::view::{HostedTopic, View};

#[derive(Clone)]
pub struct Assignment {
    pub replica: Arc<Replica>,
    pub tenure: Tenure,
}

impl PartialEq for Assignment {
    fn eq(&self, other: &Assignment) -> bool {
        Arc::ptr_eq(&self.replica, &other.replica) && self.tenure == other.tenure
    }
}

/// What one fetcher copies. Two of these are compared in the time that their differences take.
pub type Assignments = OrdMap<PartitionKey, Assignment>;

#[derive(Default)]
struct Followed {
    topics: BTreeMap<TopicId, Arc<HostedTopic>>,
    leader_of: BTreeMap<PartitionKey, NodeId>,
    by_leader: BTreeMap<NodeId, Assignments>,
}

pub async fn follow_leaders(broker: Arc<Broker>) {
    let mut views = broker.views.subscribe();
    let mut followed = Followed::default();
    // A fetcher ends when its sender is dropped.
    let mut fetchers = BTreeMap::<NodeId, watch::Sender<Assignments>>::new();
    loop {
        let view = views.borrow_and_update().clone();
        followed.update(&view);
        drop(view);
        fetchers.retain(|leader, _| followed.by_leader.contains_key(leader));
        for (&leader, assignments) in &followed.by_leader {
            let fetcher = fetchers.entry(leader).or_insert_with(|| {
                let (sender, receiver) = watch::channel(Assignments::new());
                let task = broker.until_stopped(fetcher::run(broker.clone(), leader, receiver));
                broker.env.scheduler.spawn_io(Box::pin(task));
                sender
            });
            if !fetcher.borrow().ptr_eq(assignments) {
                fetcher.send_replace(assignments.clone());
            }
        }
        if views.changed().await.is_err() {
            return;
        }
    }
}

impl Followed {
    fn update(&mut self, view: &View) {
        let deleted = self.topics.extract_if(.., |id, _| view.topic_by_id(*id).is_err());
        for (id, topic) in deleted.collect::<Vec<_>>() {
            (0..topic.partitions.len()).for_each(|index| self.assign((id, index as i32), None));
        }
        for topic in view.topics.values() {
            let id = topic.metadata.id;
            if self.topics.insert(id, topic.clone()).is_some_and(|earlier| Arc::ptr_eq(&earlier, topic)) {
                continue;
            }
            for index in 0..topic.partitions.len() as i32 {
                let assignment = topic.replica(index).ok().and_then(|replica| {
                    Some(Assignment { replica: replica.clone(), tenure: replica.tenure()? })
                });
                self.assign((id, index), assignment);
            }
        }
        self.by_leader.retain(|_, assignments| !assignments.is_empty());
    }

    fn assign(&mut self, key: PartitionKey, assignment: Option<Assignment>) {
        let leader = assignment.as_ref().map(|assignment| assignment.tenure.leader);
        if let Some(earlier) = self.leader_of.remove(&key).filter(|earlier| Some(*earlier) != leader) {
            self.by_leader.entry(earlier).or_default().remove(&key);
        }
        if let Some((leader, assignment)) = leader.zip(assignment) {
            self.leader_of.insert(key, leader);
            let assignments = self.by_leader.entry(leader).or_default();
            if assignments.get(&key) != Some(&assignment) {
                assignments.insert(key, assignment);
            }
        }
    }
}
