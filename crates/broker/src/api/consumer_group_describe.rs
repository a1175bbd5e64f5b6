//! ConsumerGroupDescribe (key 69), versions 0-1.
//!
//! A classic group is not found, upon which clients ask DescribeGroups. A group that is asked for twice is
//! sent once, so that a small request cannot ask for a huge response. A group is refused whole if it is assigned
//! a topic that the caller may not describe.

use std::collections::BTreeSet;

use kasen_coordinator::{Catalog, DescribedConsumer, Partitions, by_topic};
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::consumer_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};
use kasen_wire::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse};
use kasen_wire::{ApiError, ApiKey};

use crate::api::{Api, Caller};
use crate::groups::{check_consumer_protocol, named};

pub const API: Api = Api::new(ApiKey::ConsumerGroupDescribe, 0..=1);

const CLASSIC_MEMBER: i8 = 0;
const CONSUMER_MEMBER: i8 = 1;

pub async fn handle(caller: &Caller, request: ConsumerGroupDescribeRequest) -> ConsumerGroupDescribeResponse {
    let (mut groups, mut seen) = (Vec::new(), BTreeSet::new());
    for id in &request.group_ids {
        if !seen.insert(id) {
            continue;
        }
        let mut group = describe(caller, id).await.unwrap_or_else(|error| DescribedGroup {
            error_code: error.code,
            error_message: Some(error.message),
            ..Default::default()
        });
        if request.include_authorized_operations && !group.error_code.is_error() {
            group.authorized_operations = caller.allowed_operations(ResourceType::Group, id);
        }
        groups.push(DescribedGroup { group_id: id.clone(), ..group });
    }
    ConsumerGroupDescribeResponse { groups, throttle_time_ms: 0 }
}

async fn describe(caller: &Caller, id: &str) -> Result<DescribedGroup, ApiError> {
    check_consumer_protocol(&caller.broker.view())?;
    caller.require(Operation::Describe, ResourceType::Group, id)?;
    let group = caller.broker.groups.describe_consumer(named(id)?).await?;
    let view = caller.broker.view();
    let assigned = group.members.iter().flat_map(|member| member.partitions.iter().chain(&member.target));
    let topics: BTreeSet<_> = assigned.map(|(topic, _)| *topic).collect();
    for name in topics.into_iter().filter_map(|topic| view.topic_name(topic)) {
        caller.require(Operation::Describe, ResourceType::Topic, name)?;
    }
    Ok(DescribedGroup {
        group_state: group.state.name().to_owned(),
        group_epoch: group.epoch,
        assignment_epoch: group.target_epoch,
        assignor_name: group.assignor.name().to_owned(),
        members: group.members.into_iter().map(|it| member(it, &*view)).collect(),
        ..Default::default()
    })
}

fn member(
    DescribedConsumer { id, epoch, metadata, partitions, target }: DescribedConsumer,
    catalog: &dyn Catalog,
) -> Member {
    Member {
        member_id: id.to_string(),
        instance_id: metadata.instance_id,
        rack_id: metadata.rack_id,
        member_epoch: epoch,
        client_id: metadata.client_id,
        client_host: metadata.client_host,
        subscribed_topic_names: metadata.subscription.topics.into_iter().collect(),
        subscribed_topic_regex: Some(metadata.subscription.pattern),
        assignment: assignment(partitions, catalog),
        target_assignment: assignment(target, catalog),
        member_type: if metadata.classic.is_some() { CLASSIC_MEMBER } else { CONSUMER_MEMBER },
    }
}

/// Leaves out the topics that are gone.
fn assignment(partitions: Partitions, catalog: &dyn Catalog) -> Assignment {
    let topics = by_topic(partitions).filter_map(|(topic_id, partitions)| {
        Some(TopicPartitions { topic_id, topic_name: catalog.topic_name(topic_id)?.to_owned(), partitions })
    });
    Assignment { topic_partitions: topics.collect() }
}
