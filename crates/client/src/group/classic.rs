//! The classic protocol: join, hold the assignment, give it up, join again.

use std::collections::BTreeSet;
use std::convert::Infallible;

use kasen_wire::messages::join_group_request::JoinGroupRequestProtocol;
use kasen_wire::messages::leave_group_request::MemberIdentity;
use kasen_wire::messages::sync_group_request::SyncGroupRequestAssignment;
use kasen_wire::messages::{
    HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, SyncGroupRequest,
};
use kasen_wire::{ErrorCode, TopicPartition};
use tokio::time::{Instant, sleep_until, timeout};

use super::assignors::{Applicant, Widths};
use super::member::{Member, Protocol};
use super::{PROTOCOL_TYPE, Partitions, Standing, protocol};
use crate::retry::millis;
use crate::{Assignor, Error, Result};

#[derive(Default)]
pub(super) struct Classic {
    /// Kept by the leader, which must notice new partitions for everyone.
    watched: Option<Watched>,
    /// The topics for which no denial was found.
    checked: BTreeSet<String>,
}

struct Watched {
    topics: BTreeSet<String>,
    widths: Widths,
    checked_at: Instant,
}

impl Protocol for Member<Classic> {
    async fn take_part(&mut self) -> Infallible {
        let cooperative =
            self.config.assignors.iter().all(|assignor| *assignor == Assignor::CooperativeSticky);
        let mut failures = 0;
        loop {
            self.serve_until_needed().await;
            let wanted = self.link.subscription.borrow_and_update().clone();
            self.prepare_to_join(|owned: &TopicPartition| {
                cooperative && wanted.topics.contains(&*owned.topic)
            })
            .await;
            self.subscription = wanted;
            match self.join().await {
                Ok(assigned) => {
                    failures = 0;
                    self.adopt(assigned).await;
                }
                Err(error) => {
                    tracing::debug!(group = self.coordinator.key, %error, "a join failed");
                    let at_once = error.code() == Some(ErrorCode::MEMBER_ID_REQUIRED);
                    self.note(error).await;
                    if !at_once {
                        failures += 1;
                        sleep_until(self.client.retry_at(failures)).await;
                    }
                }
            }
        }
    }

    async fn heartbeat(&mut self) {
        let Standing { generation, member_id, instance_id, .. } = self.standing().clone();
        let request = HeartbeatRequest {
            group_id: self.coordinator.key.clone(),
            generation_id: generation,
            member_id,
            group_instance_id: instance_id,
        };
        let response = self.coordinator.send(&request, ..).await;
        self.next_heartbeat = Instant::now() + self.config.heartbeat_interval;
        match response.and_then(|response| self.coordinator.check(response.error_code)) {
            Ok(()) => self.must_act |= self.partitions_changed().await,
            Err(error) if error.is_retriable() => self.next_heartbeat = self.client.retry_at(1),
            Err(error) => self.note(error).await,
        }
    }

    /// A static member only falls silent, so that it can return to its partitions.
    async fn leave(&mut self, reason: &str) {
        self.lose_standing();
        if self.standing().member_id.is_empty() || self.config.group_instance_id.is_some() {
            return;
        }
        let member_id = std::mem::take(&mut self.standing().member_id);
        let request = LeaveGroupRequest {
            group_id: self.coordinator.key.clone(),
            member_id: member_id.clone(),
            members: vec![MemberIdentity { member_id, group_instance_id: None, reason: Some(reason.into()) }],
        };
        self.say_goodbye(self.coordinator.send(&request, ..)).await;
    }
}

impl Member<Classic> {
    async fn adopt(&mut self, assigned: Partitions) {
        self.must_act = self.is_resubscribed();
        self.next_heartbeat = Instant::now() + self.config.heartbeat_interval;
        let gained: Partitions = assigned.difference(&self.owned).cloned().collect();
        let going: Partitions = self.owned.difference(&assigned).cloned().collect();
        if !going.is_empty() {
            self.revoke(going).await;
            // The next round gives them to their new owners.
            self.must_act = true;
        }
        self.assign(gained).await;
    }

    /// The group's leader passes over a topic that it may not see, which would leave this member waiting.
    async fn check_topics(&mut self) -> Result<()> {
        if self.protocol.checked != self.subscription.topics {
            self.denied_topic().await.map_or(Ok(()), Err)?;
            self.protocol.checked.clone_from(&self.subscription.topics);
        }
        Ok(())
    }

    async fn join(&mut self) -> Result<Partitions> {
        self.check_topics().await?;
        let Standing { generation, member_id, instance_id, .. } = self.standing().clone();
        let offer = |assignor: &Assignor| JoinGroupRequestProtocol {
            name: assignor.name().into(),
            metadata: protocol::encode_subscription(
                *assignor,
                &self.subscription.topics,
                &self.owned,
                generation,
            ),
        };
        let patience = self.config.max_poll_interval;
        let request = JoinGroupRequest {
            group_id: self.coordinator.key.clone(),
            session_timeout_ms: millis(self.config.session_timeout),
            rebalance_timeout_ms: millis(patience),
            member_id,
            group_instance_id: instance_id,
            protocol_type: PROTOCOL_TYPE.into(),
            protocols: self.config.assignors.iter().map(offer).collect(),
            reason: None,
        };
        let oldest_version = if request.group_instance_id.is_some() { 5 } else { 1 };
        let joined = self.coordinator.send_patiently(&request, oldest_version.., patience).await?;
        if matches!(joined.error_code, ErrorCode::NONE | ErrorCode::MEMBER_ID_REQUIRED) {
            self.standing().member_id.clone_from(&joined.member_id);
        }
        self.coordinator.check(joined.error_code)?;
        // A group that has migrated names no leader, and its epochs may jump.
        let is_next =
            joined.leader.is_empty() || (0..=1).contains(&joined.generation_id.wrapping_sub(generation));
        let is_unbroken = joined.member_id == request.member_id && is_next;
        if !is_unbroken && !self.owned.is_empty() {
            let detail = Some("it went on without this member, whose partitions others may have read");
            return Err(Error::refused(&self.coordinator, ErrorCode::ILLEGAL_GENERATION, detail));
        }
        self.standing().generation = joined.generation_id;
        self.protocol.watched = None;
        let request = SyncGroupRequest {
            group_id: request.group_id,
            generation_id: joined.generation_id,
            member_id: joined.member_id.clone(),
            group_instance_id: request.group_instance_id,
            assignments: if joined.leader == joined.member_id {
                self.lead(&joined).await?
            } else {
                Vec::new()
            },
            protocol_type: Some(request.protocol_type),
            protocol_name: joined.protocol_name,
        };
        let synced = self.coordinator.send_patiently(&request, .., patience).await?;
        self.coordinator.check(synced.error_code)?;
        protocol::decode_assignment(synced.assignment)
    }

    async fn lead(&mut self, joined: &JoinGroupResponse) -> Result<Vec<SyncGroupRequestAssignment>> {
        let members = joined.members.iter().map(protocol::decode_subscription).collect::<Result<Vec<_>>>()?;
        let topics = members.iter().flat_map(|member| member.topics.iter().cloned()).collect();
        let widths = self.widths(&topics).await?;
        let chosen = |assignor: &&Assignor| Some(assignor.name()) == joined.protocol_name.as_deref();
        let assignor = self.config.assignors.iter().find(chosen);
        let assignor = assignor
            .ok_or_else(|| Error::Protocol("the group chose an assignor that was not offered".into()))?;
        let shares = if joined.skip_assignment { Vec::new() } else { assignor.assign(&members, &widths) };
        self.protocol.watched = Some(Watched { topics, widths, checked_at: Instant::now() });
        let assignment = |(member, share): (Applicant, Partitions)| SyncGroupRequestAssignment {
            member_id: member.member_id,
            assignment: protocol::encode_assignment(&share, None),
        };
        Ok(members.into_iter().zip(shares).map(assignment).collect())
    }

    async fn widths(&self, topics: &BTreeSet<String>) -> Result<Widths> {
        let routes = self.client.routes(topics.iter().map(String::as_str), false).await?;
        let mut widths = Widths::new();
        for topic in topics {
            match routes.topic(topic) {
                Ok(leaders) => drop(widths.insert(topic.as_str().into(), leaders.len() as i32)),
                // Another member's bad topic is no reason for this one to fail.
                Err(error) if !error.is_retriable() && self.subscription.topics.contains(topic) => {
                    return Err(error);
                }
                Err(error) => tracing::debug!(%error, "a subscribed topic is left out"),
            }
        }
        Ok(widths)
    }

    async fn partitions_changed(&mut self) -> bool {
        let max_age = self.client.config().metadata_max_age;
        // A topic that does not exist yet is looked for with every heartbeat.
        let is_due = |watched: &&Watched| {
            watched.widths.len() < watched.topics.len() || watched.checked_at.elapsed() >= max_age
        };
        let Some(watched) = self.protocol.watched.as_ref().filter(is_due) else { return false };
        let Ok(Ok(widths)) = timeout(self.config.heartbeat_interval, self.widths(&watched.topics)).await
        else {
            return false;
        };
        self.protocol.watched.as_mut().is_some_and(|watched| {
            watched.checked_at = Instant::now();
            watched.widths != widths
        })
    }

    /// Takes in what a failed join or heartbeat says of this member's standing.
    async fn note(&mut self, error: Error) {
        self.must_act = true;
        match error.code() {
            Some(ErrorCode::REBALANCE_IN_PROGRESS | ErrorCode::MEMBER_ID_REQUIRED) => {}
            Some(ErrorCode::ILLEGAL_GENERATION) => self.lose_standing(),
            Some(ErrorCode::UNKNOWN_MEMBER_ID) => {
                self.lose_standing();
                self.standing().member_id.clear();
            }
            _ if error.is_retriable() => {}
            // A fenced static member keeps its id, and so stays fenced. With a new one it would fence its successor.
            _ => {
                self.protocol.checked.clear();
                self.fail(error).await;
            }
        }
    }
}
