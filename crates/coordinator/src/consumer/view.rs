//! A group of the consumer protocol as operators and offset retention see it.

use std::sync::Arc;

use kasen_wire::Timestamp;

use super::{Assignor, Consumer};
use crate::classic::CONSUMER;
use crate::offsets::Usage;
use crate::{Catalog, GroupState, MemberMetadata, Partitions, Summary};

#[derive(Clone, Debug, PartialEq)]
pub struct ConsumerDescription {
    pub state: GroupState,
    pub epoch: i32,
    pub target_epoch: i32,
    pub assignor: Assignor,
    pub members: Vec<DescribedConsumer>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DescribedConsumer {
    pub id: Arc<str>,
    pub epoch: i32,
    pub metadata: MemberMetadata,
    /// With those that it is revoking.
    pub partitions: Partitions,
    pub target: Partitions,
}

impl Consumer {
    pub fn summary(&self) -> Summary {
        let state = if self.is_empty() {
            GroupState::Empty
        } else if self.is_assigning() {
            GroupState::Assigning
        } else if self.members.keys().all(|id| self.is_reconciled(id)) {
            GroupState::Stable
        } else {
            GroupState::Reconciling
        };
        Summary {
            id: self.id.clone(),
            kind: "consumer",
            state,
            members: self.members.len(),
            epoch: self.epoch.map_or(0, |it| it.epoch),
            protocol_type: CONSUMER.to_owned(),
        }
    }

    pub fn describe(&self, catalog: &dyn Catalog) -> ConsumerDescription {
        let members = self.members.iter().map(|(id, member)| DescribedConsumer {
            id: id.clone(),
            epoch: self.holding(id).epoch,
            metadata: member.metadata.clone(),
            partitions: self.holding(id).partitions().copied().collect(),
            target: self.target(id).clone(),
        });
        ConsumerDescription {
            state: self.summary().state,
            epoch: self.group_epoch(),
            target_epoch: self.target_epoch(),
            assignor: self.assignor(&catalog.consumer_config(&self.id)),
            members: members.collect(),
        }
    }

    pub fn usage(&self) -> Usage {
        if self.is_empty() {
            return Usage::Unused { since: self.epoch.map_or(Timestamp::NONE, |stored| stored.since) };
        }
        // Until the first heartbeat after a load, a pattern may match anything.
        let topics = self.subscriptions.is_resolved().then(|| self.subscriptions.all().cloned().collect());
        Usage::Consumers { topics, is_settled: true }
    }
}
