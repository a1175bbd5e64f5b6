//! Consumer groups and their committed offsets.

use std::collections::{BTreeMap, BTreeSet};

use kasen_wire::messages::consumer_group_describe_response as modern;
use kasen_wire::messages::describe_groups_response::DescribedGroupMember;
use kasen_wire::messages::offset_delete_request::{OffsetDeleteRequestPartition, OffsetDeleteRequestTopic};
use kasen_wire::messages::{
    ConsumerGroupDescribeRequest, DeleteGroupsRequest, DescribeGroupsRequest, ListGroupsRequest,
    OffsetDeleteRequest,
};
use kasen_wire::{ErrorCode, Offset, TopicPartition};

use super::{Admin, only};
use crate::coordinator::Coordinator;
use crate::group::{PROTOCOL_TYPE, Standing, decode_assignment};
use crate::routing::numbers_by_topic;
use crate::{Error, Result};

const CLASSIC: &str = "classic";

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
    /// The protocol that it follows: `classic`, `consumer`, or one that this client does not speak.
    pub group_type: String,
}

/// A group and its members.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupDescription {
    /// Its `group.id`.
    pub id: String,
    /// Such as `Stable`, `PreparingRebalance`, `Reconciling` or `Empty`.
    pub state: String,
    /// `consumer` for consumers.
    pub protocol_type: String,
    /// The assignor in use, though a classic group says so only while it is stable.
    pub protocol: String,
    /// By member id.
    pub members: Vec<GroupMember>,
    /// The protocol that it follows: `classic` or `consumer`.
    pub group_type: String,
    /// Rises when its members or their topics change. A classic group does not say.
    pub epoch: Option<i32>,
}

/// One member of a group.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupMember {
    /// Its name within the group.
    pub member_id: String,
    /// Its `group.instance.id`, if it is static.
    pub instance_id: Option<String>,
    /// Its `client.id`.
    pub client_id: String,
    /// Where it connects from.
    pub host: String,
    /// Its partitions, in order. A classic group says so only of consumers, while it is stable.
    pub assignment: Vec<TopicPartition>,
    /// The partitions that it is moving towards. A classic group does not say.
    pub target_assignment: Option<Vec<TopicPartition>>,
    /// The group's epoch that it has caught up with. A classic group does not say.
    pub epoch: Option<i32>,
}

impl Admin {
    /// Every group on every broker, by id.
    pub async fn list_groups(&self) -> Result<Vec<GroupListing>> {
        let responses =
            self.ask_every_broker(&ListGroupsRequest::default(), |response| response.error_code).await?;
        let mut groups = BTreeMap::new();
        for group in responses.into_iter().flat_map(|response| response.groups) {
            let (id, state, protocol_type) = (group.group_id, group.group_state, group.protocol_type);
            // Brokers that do not say have no other type.
            let group_type =
                if group.group_type.is_empty() { CLASSIC.into() } else { group.group_type.to_lowercase() };
            groups.insert(id.clone(), GroupListing { id, state, protocol_type, group_type });
        }
        Ok(groups.into_values().collect())
    }

    /// The state and members of a group of either protocol. An unknown one gives `GROUP_ID_NOT_FOUND`.
    pub async fn describe_group(&self, id: &str) -> Result<GroupDescription> {
        let coordinator = self.coordinator(id);
        let attempt = || async {
            // The classic request is made again in case the group changed its protocol between the two.
            if let Some(group) = describe_classic(&coordinator).await? {
                return Ok(group);
            }
            if let Some(group) = describe_modern(&coordinator).await? {
                return Ok(group);
            }
            describe_classic(&coordinator)
                .await?
                .ok_or_else(|| Error::refused(&coordinator, ErrorCode::GROUP_ID_NOT_FOUND, None))
        };
        let mut group = self.client.retry(attempt).await?;
        group.members.sort_by(|a, b| a.member_id.cmp(&b.member_id));
        Ok(group)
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

    /// What a group has committed in these partitions, once no open transaction has an offset for them.
    pub async fn stable_group_offsets(
        &self,
        id: &str,
        partitions: &[TopicPartition],
    ) -> Result<BTreeMap<TopicPartition, Offset>> {
        let (coordinator, partitions) = (self.coordinator(id), partitions.iter().cloned().collect());
        let committed = self.client.retry(|| coordinator.committed(Some(&partitions))).await?;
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
        let outsider = Standing::default();
        let result = self.client.retry(|| coordinator.commit(&outsider, &offsets)).await;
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
        Coordinator::of_group(self.client.clone(), group_id)
    }
}

async fn describe_classic(coordinator: &Coordinator) -> Result<Option<GroupDescription>> {
    let request = DescribeGroupsRequest { groups: vec![coordinator.key.clone()], ..Default::default() };
    let group = only(coordinator.send(&request, ..).await?.groups)?;
    // The second is how brokers said so before version 6.
    if group.error_code == ErrorCode::GROUP_ID_NOT_FOUND
        || (!group.error_code.is_error() && group.group_state == "Dead")
    {
        return Ok(None);
    }
    coordinator.check(group.error_code)?;
    let member = |member: DescribedGroupMember| {
        let assignment =
            (group.protocol_type == PROTOCOL_TYPE).then(|| decode_assignment(member.member_assignment));
        Ok(GroupMember {
            member_id: member.member_id,
            instance_id: member.group_instance_id,
            client_id: member.client_id,
            host: member.client_host,
            assignment: assignment.transpose()?.into_iter().flatten().collect(),
            target_assignment: None,
            epoch: None,
        })
    };
    Ok(Some(GroupDescription {
        members: group.members.into_iter().map(member).collect::<Result<_>>()?,
        id: group.group_id,
        state: group.group_state,
        protocol_type: group.protocol_type,
        protocol: group.protocol_data,
        group_type: CLASSIC.into(),
        epoch: None,
    }))
}

async fn describe_modern(coordinator: &Coordinator) -> Result<Option<GroupDescription>> {
    let request =
        ConsumerGroupDescribeRequest { group_ids: vec![coordinator.key.clone()], ..Default::default() };
    if !coordinator.speaks::<ConsumerGroupDescribeRequest>(..).await? {
        return Ok(None);
    }
    let group = only(coordinator.send(&request, ..).await?.groups)?;
    // The second comes from a cluster that has not turned the protocol on.
    if matches!(group.error_code, ErrorCode::GROUP_ID_NOT_FOUND | ErrorCode::UNSUPPORTED_VERSION) {
        return Ok(None);
    }
    coordinator.check_with(group.error_code, group.error_message.as_deref())?;
    let partitions = |assignment: modern::Assignment| {
        let topics = assignment.topic_partitions.iter();
        let all = topics
            .flat_map(|it| it.partitions.iter().map(|number| TopicPartition::new(&*it.topic_name, *number)));
        Vec::from_iter(BTreeSet::from_iter(all))
    };
    let member = |member: modern::Member| GroupMember {
        member_id: member.member_id,
        instance_id: member.instance_id,
        client_id: member.client_id,
        host: member.client_host,
        assignment: partitions(member.assignment),
        target_assignment: Some(partitions(member.target_assignment)),
        epoch: Some(member.member_epoch),
    };
    Ok(Some(GroupDescription {
        id: group.group_id,
        state: group.group_state,
        protocol_type: PROTOCOL_TYPE.into(),
        protocol: group.assignor_name,
        members: group.members.into_iter().map(member).collect(),
        group_type: "consumer".into(),
        epoch: Some(group.group_epoch),
    }))
}
