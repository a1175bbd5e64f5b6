//! A place in a group, for programs that share out work by rules of their own.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use kasen_wire::messages::consumer_protocol_assignment::ConsumerProtocolAssignment;
use kasen_wire::messages::consumer_protocol_subscription::ConsumerProtocolSubscription;
use kasen_wire::messages::join_group_request::JoinGroupRequestProtocol;
use kasen_wire::messages::join_group_response::JoinGroupResponseMember;
use kasen_wire::messages::leave_group_request::MemberIdentity;
use kasen_wire::messages::sync_group_request::SyncGroupRequestAssignment;
use kasen_wire::messages::{HeartbeatRequest, JoinGroupRequest, LeaveGroupRequest, SyncGroupRequest};
use kasen_wire::{ErrorCode, Message, TopicPartition};

use super::protocol::{VERSION, encode_assignment, unreadable};
use super::{NO_GENERATION, PROTOCOL_TYPE};
use crate::coordinator::Coordinator;
use crate::retry::millis;
use crate::{Client, Result};

/// One member of a classic group, which reads nothing and does nothing unasked.
///
/// Members exchange bytes of their own choosing, and Kafka's tools see consumers. Every call is one attempt.
pub struct Membership {
    coordinator: Coordinator,
    assignor: String,
    session_timeout: Duration,
    member_id: String,
    generation: i32,
}

/// What a group's leader gives one member.
#[derive(Clone, Debug, Default)]
pub struct Share {
    /// The partitions that tools show as the member's.
    pub partitions: BTreeSet<TopicPartition>,
    /// What the member's [`join`](Membership::join) returns.
    pub data: Bytes,
}

impl Membership {
    /// The group admits only members that name the same `assignor`.
    pub fn new(client: &Client, group_id: &str, assignor: &str, session_timeout: Duration) -> Membership {
        Membership {
            coordinator: Coordinator::of_group(client.isolated(), group_id),
            assignor: assignor.into(),
            session_timeout,
            member_id: String::new(),
            generation: NO_GENERATION,
        }
    }

    /// Takes part in one rebalance, which a change in `data` starts.
    ///
    /// If this member leads it, `assign` gets every member's data, in an order that lasts while they stay, and
    /// returns their shares in that order. After `REBALANCE_IN_PROGRESS`, join again.
    pub async fn join(
        &mut self,
        topics: Vec<String>,
        data: Bytes,
        assign: impl FnOnce(Vec<Bytes>) -> Vec<Share>,
    ) -> Result<Bytes> {
        let subscription =
            ConsumerProtocolSubscription { topics, user_data: Some(data), ..Default::default() };
        let metadata = subscription.to_versioned_bytes(VERSION);
        let mut request = JoinGroupRequest {
            group_id: self.coordinator.key.clone(),
            session_timeout_ms: millis(self.session_timeout),
            rebalance_timeout_ms: millis(self.session_timeout),
            member_id: self.member_id.clone(),
            protocol_type: PROTOCOL_TYPE.into(),
            protocols: vec![JoinGroupRequestProtocol { name: self.assignor.clone(), metadata }],
            ..Default::default()
        };
        let mut joined = self.coordinator.send_patiently(&request, 1.., self.session_timeout).await?;
        if joined.error_code == ErrorCode::MEMBER_ID_REQUIRED {
            self.member_id.clone_from(&joined.member_id);
            request.member_id = joined.member_id;
            joined = self.coordinator.send_patiently(&request, 1.., self.session_timeout).await?;
        }
        self.check(joined.error_code)?;
        (self.member_id, self.generation) = (joined.member_id, joined.generation_id);
        let is_leader = joined.leader == self.member_id;
        let request = SyncGroupRequest {
            group_id: request.group_id,
            generation_id: self.generation,
            member_id: self.member_id.clone(),
            group_instance_id: None,
            assignments: if is_leader { lead(joined.members, assign)? } else { Vec::new() },
            protocol_type: Some(request.protocol_type),
            protocol_name: joined.protocol_name,
        };
        let synced = self.coordinator.send_patiently(&request, .., self.session_timeout).await?;
        self.check(synced.error_code)?;
        let (_, share) =
            ConsumerProtocolAssignment::from_versioned_bytes(synced.assignment).map_err(unreadable)?;
        Ok(share.user_data.unwrap_or_default())
    }

    /// Keeps the member in its group. `REBALANCE_IN_PROGRESS` asks it to join again; `UNKNOWN_MEMBER_ID` and
    /// `ILLEGAL_GENERATION` also say that others may have its share.
    pub async fn heartbeat(&mut self) -> Result<()> {
        let request = HeartbeatRequest {
            group_id: self.coordinator.key.clone(),
            generation_id: self.generation,
            member_id: self.member_id.clone(),
            group_instance_id: None,
        };
        let response = self.coordinator.send(&request, ..).await?;
        self.check(response.error_code)
    }

    /// Spares the group the wait for this member's session to end.
    pub async fn leave(self) -> Result<()> {
        if self.member_id.is_empty() {
            return Ok(());
        }
        // The old connection may be held up by an abandoned join.
        let coordinator = Coordinator::of_group(self.coordinator.client.isolated(), &self.coordinator.key);
        let request = LeaveGroupRequest {
            group_id: coordinator.key.clone(),
            member_id: self.member_id.clone(),
            members: vec![MemberIdentity { member_id: self.member_id, ..Default::default() }],
        };
        coordinator.check(coordinator.send(&request, ..).await?.error_code)
    }

    fn check(&mut self, code: ErrorCode) -> Result<()> {
        if code == ErrorCode::UNKNOWN_MEMBER_ID {
            self.member_id.clear();
        }
        self.coordinator.check(code)
    }
}

fn lead(
    mut members: Vec<JoinGroupResponseMember>,
    assign: impl FnOnce(Vec<Bytes>) -> Vec<Share>,
) -> Result<Vec<SyncGroupRequestAssignment>> {
    members.sort_by(|a, b| a.member_id.cmp(&b.member_id));
    let data = |member: &JoinGroupResponseMember| {
        let (_, subscription) = ConsumerProtocolSubscription::from_versioned_bytes(member.metadata.clone())
            .map_err(unreadable)?;
        Ok(subscription.user_data.unwrap_or_default())
    };
    let shares = assign(members.iter().map(data).collect::<Result<_>>()?);
    let assignment = |(member, share): (JoinGroupResponseMember, Share)| SyncGroupRequestAssignment {
        member_id: member.member_id,
        assignment: encode_assignment(&share.partitions, Some(share.data)),
    };
    Ok(members.into_iter().zip(shares).map(assignment).collect())
}

impl fmt::Debug for Membership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Membership");
        fields
            .field("group_id", &self.coordinator.key)
            .field("member_id", &self.member_id)
            .finish_non_exhaustive()
    }
}
