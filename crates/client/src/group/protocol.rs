//! What members tell each other through the coordinator, in the layout that Java's consumer uses.

use std::collections::BTreeSet;

use bytes::Bytes;
use kasen_wire::messages::consumer_protocol_assignment::{self, ConsumerProtocolAssignment};
use kasen_wire::messages::consumer_protocol_subscription::{self, ConsumerProtocolSubscription};
use kasen_wire::messages::join_group_response::JoinGroupResponseMember;
use kasen_wire::{DecodeError, Message, TopicPartition};

use super::Partitions;
use super::assignors::Applicant;
use crate::routing::numbers_by_topic;
use crate::{Assignor, Error, Result};

pub(crate) const PROTOCOL_TYPE: &str = "consumer";
pub(super) const VERSION: i16 = 3;

pub(super) fn encode_subscription(
    assignor: Assignor,
    topics: &BTreeSet<String>,
    owned: &Partitions,
    generation_id: i32,
) -> Bytes {
    let owned_topic =
        |(topic, partitions)| consumer_protocol_subscription::TopicPartition { topic, partitions };
    let subscription = ConsumerProtocolSubscription {
        topics: topics.iter().cloned().collect(),
        // Where Java before 3.4 looks for the generation.
        user_data: (assignor == Assignor::CooperativeSticky)
            .then(|| Bytes::copy_from_slice(&generation_id.to_be_bytes())),
        owned_partitions: numbers_by_topic(owned).map(owned_topic).collect(),
        generation_id,
        rack_id: None,
    };
    subscription.to_versioned_bytes(VERSION)
}

pub(super) fn decode_subscription(member: &JoinGroupResponseMember) -> Result<Applicant> {
    let (version, subscription) =
        ConsumerProtocolSubscription::from_versioned_bytes(member.metadata.clone()).map_err(unreadable)?;
    let in_user_data =
        subscription.user_data.and_then(|data| Some(i32::from_be_bytes(data[..].try_into().ok()?)));
    let owned =
        subscription.owned_partitions.iter().flat_map(|owned| expand(&owned.topic, &owned.partitions));
    Ok(Applicant {
        member_id: member.member_id.clone(),
        instance_id: member.group_instance_id.clone(),
        owned: owned.collect(),
        topics: subscription.topics.into_iter().collect(),
        generation: in_user_data.filter(|_| version < 2).unwrap_or(subscription.generation_id),
    })
}

pub(super) fn encode_assignment(partitions: &Partitions, user_data: Option<Bytes>) -> Bytes {
    let topic = |(topic, partitions)| consumer_protocol_assignment::TopicPartition { topic, partitions };
    let assigned_partitions = numbers_by_topic(partitions).map(topic).collect();
    ConsumerProtocolAssignment { assigned_partitions, user_data }.to_versioned_bytes(VERSION)
}

pub(crate) fn decode_assignment(bytes: Bytes) -> Result<Partitions> {
    if bytes.is_empty() {
        return Ok(Partitions::new());
    }
    let (_, assignment) = ConsumerProtocolAssignment::from_versioned_bytes(bytes).map_err(unreadable)?;
    Ok(assignment
        .assigned_partitions
        .iter()
        .flat_map(|topic| expand(&topic.topic, &topic.partitions))
        .collect())
}

fn expand<'a>(topic: &'a str, numbers: &'a [i32]) -> impl Iterator<Item = TopicPartition> + 'a {
    numbers.iter().map(move |number| TopicPartition::new(topic, *number))
}

pub(super) fn unreadable(error: DecodeError) -> Error {
    Error::Protocol(format!("a member of the group does not speak the consumer protocol: {error}"))
}
