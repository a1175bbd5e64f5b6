//! A member of a classic group, and ways to bring its group into each state.

use anyhow::{Result, ensure};
use bytes::Bytes;
use kasen_wire::messages::join_group_request::JoinGroupRequestProtocol;
use kasen_wire::messages::leave_group_request::MemberIdentity;
use kasen_wire::messages::sync_group_request::SyncGroupRequestAssignment;
use kasen_wire::messages::*;
use kasen_wire::{ErrorCode, Message};

use crate::probe::{Pending, Probe};

/// Long enough never to run out during a scenario.
const TIMEOUT_MS: i32 = 120_000;

#[derive(Clone)]
pub struct Member {
    pub group: String,
    pub id: String,
    pub instance: Option<String>,
    pub generation: i32,
    pub topics: Vec<String>,
}

impl Member {
    /// One that has not joined yet.
    pub fn new(probe: &Probe, group: &str) -> Member {
        Member {
            group: probe.name(group),
            id: String::new(),
            instance: None,
            generation: -1,
            topics: Vec::new(),
        }
    }

    pub fn fixed(self, instance: &str) -> Member {
        Member { instance: Some(instance.into()), ..self }
    }

    /// Joins as the only member, which leaves the group waiting for its assignment.
    pub fn joined(mut self, probe: &mut Probe) -> Result<Member> {
        let mut answer = probe.call(&self.join())?;
        if answer.error_code == ErrorCode::MEMBER_ID_REQUIRED {
            self.id = answer.member_id;
            answer = probe.call(&self.join())?;
        }
        ensure!(!answer.error_code.is_error(), "cannot join: {answer:?}");
        Ok(self.after(&answer))
    }

    /// Joins as the only member and makes the group stable.
    pub fn stable(self, probe: &mut Probe) -> Result<Member> {
        let member = self.joined(probe)?;
        let answer = probe.call(&member.sync(&[&member]))?;
        ensure!(!answer.error_code.is_error(), "cannot sync: {answer:?}");
        Ok(member)
    }

    /// Starts a rebalance of this member's group, which then waits for this member to join again.
    pub fn newcomer(&self, probe: &mut Probe) -> Result<(Member, Pending<JoinGroupRequest>)> {
        let mut other = Member { id: String::new(), instance: None, ..self.clone() };
        other.id = probe.call(&other.join())?.member_id;
        let pending = probe.begin(&other.join())?;
        probe.wait_until("the group rebalances", |probe| {
            Ok(probe.call(&self.describe())?.groups[0].group_state == "PreparingRebalance")
        })?;
        Ok((other, pending))
    }

    pub fn after(&self, answer: &JoinGroupResponse) -> Member {
        Member { id: answer.member_id.clone(), generation: answer.generation_id, ..self.clone() }
    }

    /// The same request from someone the group does not know, from another generation, and to other groups.
    pub fn impostors(&self, probe: &Probe) -> [(&'static str, Member); 6] {
        [
            ("an unknown member", Member { id: "stranger".into(), instance: None, ..self.clone() }),
            ("no member id", Member { id: String::new(), instance: None, ..self.clone() }),
            ("an unknown instance", self.clone().fixed("stranger")),
            ("another generation", Member { generation: self.generation + 1, ..self.clone() }),
            ("an unknown group", Member { group: probe.name("missing"), ..self.clone() }),
            ("no group id", Member { group: String::new(), ..self.clone() }),
        ]
    }

    pub fn join(&self) -> JoinGroupRequest {
        let subscription = ConsumerProtocolSubscription { topics: self.topics.clone(), ..Default::default() };
        let protocol = |name: &str| JoinGroupRequestProtocol {
            name: name.into(),
            metadata: subscription.to_versioned_bytes(0),
        };
        JoinGroupRequest {
            group_id: self.group.clone(),
            session_timeout_ms: TIMEOUT_MS,
            rebalance_timeout_ms: TIMEOUT_MS,
            member_id: self.id.clone(),
            group_instance_id: self.instance.clone(),
            protocol_type: "consumer".into(),
            protocols: vec![protocol("range"), protocol("roundrobin")],
            reason: None,
        }
    }

    pub fn sync(&self, assigned: &[&Member]) -> SyncGroupRequest {
        let assignment = |(index, member): (usize, &&Member)| SyncGroupRequestAssignment {
            member_id: member.id.clone(),
            assignment: Bytes::from(format!("share {index}")),
        };
        SyncGroupRequest {
            group_id: self.group.clone(),
            generation_id: self.generation,
            member_id: self.id.clone(),
            group_instance_id: self.instance.clone(),
            protocol_type: Some("consumer".into()),
            protocol_name: Some("range".into()),
            assignments: assigned.iter().enumerate().map(assignment).collect(),
        }
    }

    pub fn heartbeat(&self) -> HeartbeatRequest {
        HeartbeatRequest {
            group_id: self.group.clone(),
            generation_id: self.generation,
            member_id: self.id.clone(),
            group_instance_id: self.instance.clone(),
        }
    }

    pub fn leave(&self) -> LeaveGroupRequest {
        let identity = MemberIdentity {
            member_id: self.id.clone(),
            group_instance_id: self.instance.clone(),
            reason: None,
        };
        LeaveGroupRequest {
            group_id: self.group.clone(),
            member_id: self.id.clone(),
            members: vec![identity],
        }
    }

    pub fn describe(&self) -> DescribeGroupsRequest {
        DescribeGroupsRequest { groups: vec![self.group.clone()], include_authorized_operations: false }
    }
}
