//! Brokers and partitions as the clients of one listener are told of them.

use kasen_metadata::{BrokerInfo, Endpoint, Partition, Topic};
use kasen_wire::{ErrorCode, NodeId};

use super::numbers;
use crate::view::{Hosting, View};

#[derive(Clone, Copy)]
pub struct Outlook<'a> {
    pub view: &'a View,
    pub listener: &'a str,
}

/// The fields that Metadata and DescribeTopicPartitions share.
pub struct PartitionState<'a> {
    pub index: i32,
    pub metadata: &'a Partition,
    /// Or why clients cannot reach one.
    pub leader: Result<i32, ErrorCode>,
    pub offline: Vec<i32>,
}

impl<'a> Outlook<'a> {
    /// Those that have this listener, fenced or not.
    pub fn brokers(self) -> impl Iterator<Item = (&'a BrokerInfo, &'a Endpoint)> {
        self.view.image.brokers().filter_map(|broker| Some((broker, broker.endpoints.get(self.listener)?)))
    }

    /// Where clients are to send admin requests. Any broker forwards them, so this need not be a voter.
    pub fn controller_id(self) -> i32 {
        let this_node = NodeId(self.view.settings.node_id);
        let others = self.view.image.brokers().map(|broker| broker.id);
        let is_fit = |&id: &NodeId| self.reach(id).is_ok() && self.view.image.is_active(id);
        [this_node].into_iter().chain(others).find(is_fit).unwrap_or(this_node).0
    }

    /// From partition `first` on.
    pub fn partitions(self, topic: &'a Topic, first: usize) -> impl Iterator<Item = PartitionState<'a>> {
        let this_node = NodeId(self.view.settings.node_id);
        let hosted = self.view.topic(&topic.name).map_or(&[][..], |hosted| &hosted.partitions);
        topic.partitions.iter().enumerate().skip(first).map(move |(index, metadata)| {
            // This node knows of its own failures before the controller does, and without a quorum.
            let failed_here = matches!(hosted.get(index), Some(Hosting::Offline));
            let reach = |id: NodeId| {
                let has_failed = metadata.offline.contains(&id) || (failed_here && id == this_node);
                if has_failed { Err(ErrorCode::LEADER_NOT_AVAILABLE) } else { self.reach(id) }
            };
            let offline: Vec<_> =
                metadata.replicas.iter().copied().filter(|&id| reach(id).is_err()).collect();
            let leader = reach(metadata.leader).map(|()| metadata.leader.0);
            PartitionState { index: index as i32, metadata, leader, offline: numbers(&offline) }
        })
    }

    fn reach(self, id: NodeId) -> Result<(), ErrorCode> {
        match self.view.image.broker(id).filter(|broker| !broker.fenced) {
            None => Err(ErrorCode::LEADER_NOT_AVAILABLE),
            Some(broker) if broker.endpoints.contains_key(self.listener) => Ok(()),
            Some(_) => Err(ErrorCode::LISTENER_NOT_FOUND),
        }
    }
}
