//! Consumer groups and their committed offsets.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use kasen_wire::messages::describe_groups_response::DescribedGroupMember;
use kasen_wire::messages::offset_delete_request::{OffsetDeleteRequestPartition, OffsetDeleteRequestTopic};
use kasen_wire::messages::{
    DeleteGroupsRequest, DescribeGroupsRequest, ListGroupsRequest, OffsetCommitRequest, OffsetDeleteRequest,
};
use kasen_wire::{ErrorCode, NodeId, Offset, TopicPartition};

use super::{Admin, only};
use crate::error::check;
use crate::group::{Coordinator, PROTOCOL_TYPE, decode_assignment};
use crate::routing::numbers_by_topic;
use crate::{Error, Result};

/// A group in brief.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupListing {
    /// Its `group.id`.
    pub id: String,
    /// Such as `Stable` or `Empty`. Brokers older than Kafka 2.6 do not say.
    pub state: String,
    /// `consumer` for consumers, and empty for a group that has only ever stored offsets.
    pub protocol_type: String,
}

/// A group and its members.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupDescription {
    /// Its `group.id`.
    pub id: String,
    /// Such as `Stable`, `PreparingRebalance` or `Empty`.
    pub state: String,
    /// `consumer` for consumers.
    pub protocol_type: String,
    /// The assignor in use, if the group is stable.
    pub protocol: String,
    /// By member id.
    pub members: Vec<GroupMember>,
}

/// One member of a group.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupMember {
    /// The name that the coordinator gave it.
    pub member_id: String,
    /// Its `group.instance.id`, if it is static.
    pub instance_id: Option<String>,
    /// Its `client.id`.
    pub client_id: String,
    /// Where it connects from.
    pub host: String,
    /// Its partitions, if it is a consumer in a stable group.
    pub assignment: Vec<TopicPartition>,
}

impl Admin {
    /// Every group on every broker, by id.
    pub async fn list_groups(&self) -> Result<Vec<GroupListing>> {
        let ask = |broker: NodeId| async move {
            let response = self.client.send(broker, &ListGroupsRequest::default(), ..).await?;
            check(format_args!("broker {broker}"), response.error_code, None).map(|()| response.groups)
        };
        let attempt = || async {
            let brokers = self.client.metadata(Some(&[]), false).await?.brokers;
            try_join_all(brokers.into_iter().map(|broker| ask(NodeId(broker.node_id)))).await
        };
        let mut groups = BTreeMap::new();
        for group in self.client.retry(attempt).await?.into_iter().flatten() {
            let (id, state, protocol_type) = (group.group_id, group.group_state, group.protocol_type);
            groups.insert(id.clone(), GroupListing { id, state, protocol_type });
        }
        Ok(groups.into_values().collect())
    }

    /// A classic group's state and members. An unknown one gives `GROUP_ID_NOT_FOUND`.
    pub async fn describe_group(&self, id: &str) -> Result<GroupDescription> {
        let coordinator = self.coordinator(id);
        let request = DescribeGroupsRequest { groups: vec![id.into()], ..Default::default() };
        let attempt = || async {
            let group = only(coordinator.send(&request, ..).await?.groups)?;
            coordinator.check(group.error_code)?;
            // How brokers said so before version 6.
            if group.group_state == "Dead" {
                coordinator.check(ErrorCode::GROUP_ID_NOT_FOUND)?;
            }
            Ok(group)
        };
        let group = self.client.retry(attempt).await?;
        let member = |member: DescribedGroupMember| {
            let assignment =
                (group.protocol_type == PROTOCOL_TYPE).then(|| decode_assignment(member.member_assignment));
            Ok(GroupMember {
                member_id: member.member_id,
                instance_id: member.group_instance_id,
                client_id: member.client_id,
                host: member.client_host,
                assignment: assignment.transpose()?.into_iter().flatten().collect(),
            })
        };
        let mut members = group.members.into_iter().map(member).collect::<Result<Vec<_>>>()?;
        members.sort_by(|a, b| a.member_id.cmp(&b.member_id));
        let (state, protocol_type, protocol) = (group.group_state, group.protocol_type, group.protocol_data);
        Ok(GroupDescription { id: id.into(), state, protocol_type, protocol, members })
    }

    /// Deletes a group that has no members, with its offsets.
    pub async fn delete_group(&self, id: &str) -> Result<()> {
        let coordinator = self.coordinator(id);
        let request = DeleteGroupsRequest { groups_names: vec![id.into()] };
        let attempt =
            || async { coordinator.check(only(coordinator.send(&request, ..).await?.results)?.error_code) };
        self.client.retry(attempt).await
    }

    /// Everything that a group has committed.
    pub async fn group_offsets(&self, id: &str) -> Result<BTreeMap<TopicPartition, Offset>> {
        let coordinator = self.coordinator(id);
        let committed = self.client.retry(|| coordinator.committed(None)).await?;
        Ok(committed.into_iter().map(|(partition, at)| (partition, at.offset)).collect())
    }

    /// Commits on behalf of a group that has no members, creating it if need be.
    pub async fn alter_group_offsets(
        &self,
        id: &str,
        offsets: &BTreeMap<TopicPartition, Offset>,
    ) -> Result<()> {
        let coordinator = self.coordinator(id);
        let offsets = offsets.iter().map(|(partition, &offset)| (partition.clone(), offset.into())).collect();
        let result = self.client.retry(|| coordinator.commit(OffsetCommitRequest::default(), &offsets)).await;
        result.map_err(|error| match error.code() {
            // That is how a group with members refuses an outsider.
            Some(ErrorCode::UNKNOWN_MEMBER_ID) => {
                Error::refused(format_args!("group {id}"), ErrorCode::NON_EMPTY_GROUP, None)
            }
            _ => error,
        })
    }

    /// Forgets a group's offsets in partitions whose topics it no longer reads.
    pub async fn delete_group_offsets(&self, id: &str, partitions: &[TopicPartition]) -> Result<()> {
        let coordinator = self.coordinator(id);
        let topic = |(name, numbers): (String, Vec<i32>)| {
            let partition = |partition_index| OffsetDeleteRequestPartition { partition_index };
            OffsetDeleteRequestTopic { name, partitions: numbers.into_iter().map(partition).collect() }
        };
        let request = OffsetDeleteRequest {
            group_id: id.into(),
            topics: numbers_by_topic(partitions).map(topic).collect(),
        };
        let attempt = || async {
            let response = coordinator.send(&request, ..).await?;
            coordinator.check(response.error_code)?;
            for topic in response.topics {
                for answer in topic.partitions {
                    coordinator.check_partition(&topic.name, answer.partition_index, answer.error_code)?;
                }
            }
            Ok(())
        };
        self.client.retry(attempt).await
    }

    fn coordinator(&self, group_id: &str) -> Coordinator {
        Coordinator::new(self.client.clone(), group_id)
    }
}
