//! ConsumerGroupHeartbeat (key 68), versions 0-1.
//!
//! Version 1 adds subscriptions by pattern, and its clients choose their own member ids. A pattern matches
//! only the topics that its member may describe.

use kasen_coordinator::{
    AWAY_EPOCH, Heartbeat, Identity, JOINING_EPOCH, LEAVING_EPOCH, Partitions, Pattern, Standing, Viewer,
    by_topic,
};
use kasen_env::planted::{self, Bug};
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::consumer_group_heartbeat_request::TopicPartitions as Owned;
use kasen_wire::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use kasen_wire::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use kasen_wire::{ApiError, ApiKey, ErrorCode, Uuid};

use crate::api::{Api, Caller};
use crate::groups::{check_consumer_protocol, client_host, duration_ms};

pub const API: Api = Api::new(ApiKey::ConsumerGroupHeartbeat, 0..=1);

const UNCHANGED_TIMEOUT: i32 = -1;
/// Of topics and owned partitions together. As sets they take ten times the memory of the request.
const MAX_ITEMS: usize = 1_000_000;

pub async fn handle(
    caller: &Caller,
    request: ConsumerGroupHeartbeatRequest,
) -> ConsumerGroupHeartbeatResponse {
    let (member_id, standing) = match beat(caller, request).await {
        Ok(answer) => answer,
        Err(ApiError { code, message }) => {
            return ConsumerGroupHeartbeatResponse {
                error_code: code,
                error_message: Some(message),
                ..Default::default()
            };
        }
    };
    let assignment = standing.assignment.map(|partitions| {
        let topics =
            by_topic(partitions).map(|(topic_id, partitions)| TopicPartitions { topic_id, partitions });
        Assignment { topic_partitions: topics.collect() }
    });
    ConsumerGroupHeartbeatResponse {
        member_id: Some(member_id),
        member_epoch: standing.epoch,
        heartbeat_interval_ms: standing.heartbeat_interval.as_millis().try_into().unwrap_or(i32::MAX),
        assignment,
        ..Default::default()
    }
}

async fn beat(
    caller: &Caller,
    mut request: ConsumerGroupHeartbeatRequest,
) -> Result<(String, Standing), ApiError> {
    check_consumer_protocol(&caller.broker.view())?;
    caller.require(Operation::Read, ResourceType::Group, &request.group_id)?;
    for topic in request.subscribed_topic_names.iter().flatten() {
        caller.require(Operation::Describe, ResourceType::Topic, topic)?;
    }
    if caller.version == 0 && request.member_id.is_empty() && request.member_epoch == JOINING_EPOCH {
        request.member_id = Uuid::from_random(caller.broker.env.random.bytes()).to_string();
    }
    if let Some(flaw) = flaw(&request) {
        return Err(ApiError::new(ErrorCode::INVALID_REQUEST, flaw));
    }
    request.server_assignor.as_deref().map_or(Ok(()), |name| check_assignor(caller, name))?;
    if let Some(pattern) = request.subscribed_topic_regex.as_ref().filter(|pattern| !pattern.is_empty()) {
        Pattern::new(pattern)?;
    }
    let heartbeat = Heartbeat {
        from: Identity { member_id: &request.member_id, instance_id: request.instance_id.as_deref() },
        epoch: request.member_epoch,
        client_id: &caller.client_id,
        client_host: &client_host(caller),
        viewer: caller.identity.policy.is_some_and(|policy| !policy.is_super_user).then(|| Viewer {
            principal: caller.principal().clone(),
            address: caller.peer.ip().to_canonical(),
        }),
        rack_id: request.rack_id,
        rebalance_timeout: (request.rebalance_timeout_ms != UNCHANGED_TIMEOUT)
            .then(|| duration_ms(request.rebalance_timeout_ms)),
        topics: request.subscribed_topic_names.map(FromIterator::from_iter),
        pattern: request.subscribed_topic_regex,
        assignor: request.server_assignor,
        owned: if planted::has(Bug::AssignBeforeRelease) {
            Some(Partitions::new())
        } else {
            request.topic_partitions.map(flatten)
        },
    };
    let standing = caller.broker.groups.consumer_heartbeat(&request.group_id, &heartbeat).await?;
    Ok((request.member_id, standing))
}

fn flaw(request: &ConsumerGroupHeartbeatRequest) -> Option<&'static str> {
    let is_blank = |text: &String| text.trim().is_empty();
    let owned: usize = request.topic_partitions.iter().flatten().map(|topic| topic.partitions.len()).sum();
    Some(match request.member_epoch {
        _ if owned + request.subscribed_topic_names.as_ref().map_or(0, Vec::len) > MAX_ITEMS => {
            "a heartbeat may list a million topics and partitions; add members or split the group"
        }
        _ if is_blank(&request.member_id) => "the member id is empty; choose a random one",
        _ if is_blank(&request.group_id) => "the group id is empty; set group.id",
        _ if request.instance_id.as_ref().is_some_and(is_blank) => {
            "the instance id is empty; send none instead"
        }
        _ if request.rack_id.as_ref().is_some_and(is_blank) => "the rack is empty; send none instead",
        JOINING_EPOCH if request.rebalance_timeout_ms == UNCHANGED_TIMEOUT => {
            "a join needs a rebalance timeout"
        }
        JOINING_EPOCH if !request.topic_partitions.as_ref().is_some_and(Vec::is_empty) => {
            "a join needs an empty list of owned partitions"
        }
        JOINING_EPOCH
            if request.subscribed_topic_names.is_none() && request.subscribed_topic_regex.is_none() =>
        {
            "a join needs a list of topics or a pattern"
        }
        AWAY_EPOCH if request.instance_id.is_none() => {
            "only a member with an instance id may leave with epoch -2"
        }
        AWAY_EPOCH | LEAVING_EPOCH | JOINING_EPOCH.. => return None,
        _ => "a member's epoch is never below -2",
    })
}

fn check_assignor(caller: &Caller, name: &str) -> Result<(), ApiError> {
    let view = caller.broker.view();
    let offered: Vec<_> =
        view.settings.groups.consumer.assignors.iter().map(|assignor| assignor.name()).collect();
    if offered.contains(&name) {
        return Ok(());
    }
    let message =
        format!("set group.remote.assignor to {}; there is no assignor {name:?}", offered.join(" or "));
    Err(ApiError::new(ErrorCode::UNSUPPORTED_ASSIGNOR, message))
}

fn flatten(topics: Vec<Owned>) -> Partitions {
    let pairs = |Owned { topic_id, partitions }| partitions.into_iter().map(move |index| (topic_id, index));
    topics.into_iter().flat_map(pairs).collect()
}
