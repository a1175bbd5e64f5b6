//! Telling the controller what it has to know of this node's logs, until the image shows it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kasen_metadata::Image;
use kasen_metadata::controller::ReplicaReport;
use kasen_replication::PartitionKey;
use kasen_wire::{ApiError, LeaderEpoch, NodeId, TopicId};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::Broker;

const FIRST_REPEAT: Duration = Duration::from_millis(250);
const SLOWEST_REPEAT: Duration = Duration::from_secs(4);

/// Each method that changes it says whether it did.
#[derive(Clone, Default)]
pub struct Owed {
    reports: BTreeMap<PartitionKey, ReplicaReport>,
    /// For logs that are newer than the metadata, the epoch in which they can be used again.
    least_epochs: BTreeMap<PartitionKey, LeaderEpoch>,
    /// Deleted topics whose logs are gone.
    pub removals: BTreeSet<TopicId>,
}

impl Owed {
    pub fn set_report(&mut self, key: PartitionKey, report: Option<ReplicaReport>) -> bool {
        set(&mut self.reports, key, report)
    }

    pub fn set_least_epoch(&mut self, key: PartitionKey, epoch: Option<LeaderEpoch>) -> bool {
        set(&mut self.least_epochs, key, epoch)
    }

    pub fn forget_confirmed(&mut self, image: &Image, node: NodeId) -> bool {
        let before = self.removals.len();
        self.removals
            .retain(|&id| image.deleted_topic(id).is_some_and(|topic| topic.holders.contains(&node)));
        self.removals.len() < before
    }

    fn is_empty(&self) -> bool {
        self.reports.is_empty() && self.least_epochs.is_empty() && self.removals.is_empty()
    }

    async fn send(self, broker: &Broker) -> Result<(), ApiError> {
        if !self.least_epochs.is_empty() {
            let mut least = BTreeMap::new();
            for ((topic, _), epoch) in self.least_epochs {
                least.entry(topic).and_modify(|other| *other = epoch.max(*other)).or_insert(epoch);
            }
            let topics = least.len();
            broker.raise_leader_epochs(least).await?;
            tracing::warn!(topics, "the metadata was older than the logs; raised its leader epochs");
        }
        if !self.reports.is_empty() {
            broker.report_replicas(self.reports.into_values().collect()).await?;
        }
        if !self.removals.is_empty() {
            broker.confirm_removal(self.removals.into_iter().collect()).await?;
        }
        Ok(())
    }
}

fn set<T: Clone + PartialEq>(
    map: &mut BTreeMap<PartitionKey, T>,
    key: PartitionKey,
    value: Option<T>,
) -> bool {
    let earlier = match value.clone() {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
    earlier != value
}

pub async fn deliver(broker: Arc<Broker>, mut owed: watch::Receiver<Owed>) {
    let (mut pause, mut is_failing) = (FIRST_REPEAT, false);
    while let Ok(due) = owed.wait_for(|owed| !owed.is_empty()).await.map(|owed| owed.clone()) {
        let outcome = due.send(&broker).await;
        if let (Err(error), false) = (&outcome, is_failing) {
            tracing::warn!(error = error.message, "cannot report on logs to the controller; will try again");
        }
        is_failing = outcome.is_err();
        pause = match timeout(pause, owed.changed()).await {
            Ok(_) => FIRST_REPEAT,
            Err(_) => (pause * 2).min(SLOWEST_REPEAT),
        };
    }
}
