//! What brokers tell the controller about replicas: who is in sync, and what became of a log.

use std::collections::BTreeSet;

use kasen_wire::{LeaderEpoch, NodeId, TopicId};
use serde::{Deserialize, Serialize};

use super::changes::Changes;
use super::{Decision, check_registration};
use crate::transition::Transition;
use crate::{BrokerEpoch, Holding, Image, LogPosition};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IsrChange {
    pub topic: TopicId,
    pub partition: i32,
    pub leader_epoch: LeaderEpoch,
    pub partition_epoch: i32,
    pub isr: Vec<NodeId>,
    /// The new members, each with the broker epoch in which it caught up.
    pub joining: Vec<(NodeId, BrokerEpoch)>,
}

/// The leader learns the outcome from the image alone. So a change with current epochs always raises the
/// partition epoch, even if it is refused; that also voids any delayed copy of it.
pub fn alter_partitions(
    image: &Image,
    leader: NodeId,
    epoch: BrokerEpoch,
    proposals: &[IsrChange],
) -> Decision<()> {
    check_registration(image, leader, epoch)?;
    let mut changes = Changes::up_to(image, proposals.len())?;
    for proposal in proposals {
        changes.change_if_present(proposal.topic, proposal.partition, |change| {
            let current = (change.next.leader, change.next.leader_epoch, change.next.partition_epoch);
            if current == (leader, proposal.leader_epoch, proposal.partition_epoch) {
                change.raise_partition_epoch();
                if is_acceptable(image, change, proposal) {
                    change.set_isr(proposal.isr.clone());
                }
            }
        });
    }
    Ok((changes.into_records(), ()))
}

fn is_acceptable(image: &Image, change: &Transition<'_>, proposal: &IsrChange) -> bool {
    let partition = &change.next;
    // A broker that has restarted since it caught up may have lost what it had.
    let may_join = |node: NodeId| {
        partition.replicas.contains(&node)
            && change.is_usable(node)
            && image.broker(node).is_some_and(|broker| proposal.joining.contains(&(node, broker.epoch)))
    };
    proposal.isr.contains(&partition.leader)
        && BTreeSet::from_iter(&proposal.isr).len() == proposal.isr.len()
        && proposal.isr.iter().all(|&node| partition.isr.contains(&node) || may_join(node))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReplicaState {
    /// It cannot be served now, but its data may return.
    Offline,
    /// It is online, but may lack what it once had.
    Holds(LogPosition),
    /// Its disk was wiped or abandoned.
    Lost,
    /// Part of it is unreadable, which is worth giving it up for only if a complete replica can lead.
    Corrupt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplicaReport {
    pub topic: TopicId,
    pub partition: i32,
    /// A report from any epoch but the current one is ignored, because it may have been overtaken.
    pub leader_epoch: LeaderEpoch,
    pub state: ReplicaState,
}

/// A replica that is reported on no longer counts as complete, until it has caught up with a leader.
pub fn report_replicas(
    image: &Image,
    broker: NodeId,
    epoch: BrokerEpoch,
    reports: &[ReplicaReport],
) -> Decision<()> {
    check_registration(image, broker, epoch)?;
    let mut changes = Changes::up_to(image, reports.len())?;
    for report in reports {
        changes.change_if_present(report.topic, report.partition, |change| {
            if change.next.leader_epoch == report.leader_epoch && change.next.replicas.contains(&broker) {
                note(change, broker, report.state);
            }
        });
    }
    Ok((changes.into_records(), ()))
}

fn note(change: &mut Transition<'_>, broker: NodeId, state: ReplicaState) {
    let before = change.next.clone();
    let mut complete = before.isr.iter().chain(&before.elr);
    let holding = match state {
        ReplicaState::Offline if before.offline.contains(&broker) => return,
        ReplicaState::Offline => Holding::Unknown,
        ReplicaState::Holds(position) => Holding::Log(position),
        ReplicaState::Corrupt if !complete.any(|&it| it != broker && change.is_usable(it)) => return,
        ReplicaState::Lost | ReplicaState::Corrupt => Holding::Nothing,
    };
    change.next.offline.retain(|&node| node != broker);
    let is_online = matches!(state, ReplicaState::Holds(_));
    if !is_online {
        change.next.offline.push(broker);
        change.next.offline.sort();
    }
    change.note_report(broker, holding);
    // Even outside the ISR, the leader may be about to propose it on the strength of its old log.
    let is_news = if before.has_leader() {
        is_online || !before.offline.contains(&broker)
    } else {
        change.next != before
    };
    if is_news {
        change.raise_leader_epoch();
    }
}
