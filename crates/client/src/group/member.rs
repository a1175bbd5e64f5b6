//! The task that keeps a consumer in its group: join, hold the assignment, give it up, join again.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use kasen_wire::ErrorCode;
use kasen_wire::messages::join_group_request::JoinGroupRequestProtocol;
use kasen_wire::messages::leave_group_request::MemberIdentity;
use kasen_wire::messages::sync_group_request::SyncGroupRequestAssignment;
use kasen_wire::messages::{
    HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, OffsetCommitRequest,
    SyncGroupRequest,
};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::assignors::{Applicant, Widths};
use super::{Commit, Coordinator, Event, LastPoll, Offsets, PROTOCOL_TYPE, Partitions, protocol};
use crate::retry::millis;
use crate::{Assignor, Client, ConsumerConfig, Error, Result};

const NO_GENERATION: i32 = -1;

/// Leaving is a courtesy, which spares the group the session timeout. It is not worth a long wait.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(5);

/// The member's end of the channels to its consumer.
pub(super) struct Link {
    pub events: mpsc::Sender<Event>,
    pub commits: mpsc::Receiver<Commit>,
    pub subscription: watch::Receiver<BTreeSet<String>>,
    pub last_poll: LastPoll,
}

pub(super) struct Member {
    client: Client,
    coordinator: Coordinator,
    config: ConsumerConfig,
    link: Link,
    member_id: String,
    /// `NO_GENERATION` while it is outside the group, and so has no right to what it owns.
    generation: i32,
    /// What the consumer may be reading.
    owned: Partitions,
    /// The subscription with which it last joined.
    topics: BTreeSet<String>,
    must_rejoin: bool,
    next_heartbeat: Instant,
    /// Kept by the leader, which must notice new partitions for everyone.
    watched: Option<Watched>,
    /// Why it cannot go on, until the consumer has been told.
    failure: Option<Error>,
}

struct Watched {
    topics: BTreeSet<String>,
    widths: Widths,
    checked_at: Instant,
}

impl Member {
    pub fn new(client: &Client, group_id: &str, config: ConsumerConfig, link: Link) -> Member {
        Member {
            client: client.clone(),
            // A join holds up its connection until the whole group is there.
            coordinator: Coordinator::new(client.isolated(), group_id),
            config,
            link,
            member_id: String::new(),
            generation: NO_GENERATION,
            owned: Partitions::new(),
            topics: BTreeSet::new(),
            must_rejoin: false,
            next_heartbeat: Instant::now(),
            watched: None,
            failure: None,
        }
    }

    pub async fn run(mut self, leave: oneshot::Receiver<()>) {
        tokio::select! {
            biased;
            _ = leave => {}
            never = self.take_part() => match never {},
        }
        // The old connection may be held up by an abandoned join.
        self.coordinator = Coordinator::new(self.client.clone(), &self.coordinator.group_id);
        self.leave("the consumer is closing").await;
    }

    async fn take_part(&mut self) -> Infallible {
        let mut failures = 0;
        loop {
            self.serve_until(std::future::pending::<()>(), |member| member.must_rejoin).await;
            let topics = self.link.subscription.borrow_and_update().clone();
            self.prepare_to_join(&topics).await;
            match self.join(topics).await {
                Ok(assigned) => {
                    failures = 0;
                    self.adopt(assigned).await;
                }
                Err(error) => {
                    tracing::debug!(group = self.coordinator.group_id, %error, "a join failed");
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

    /// Heartbeats and commits until `event` happens, or `enough` says so.
    async fn serve_until<T>(
        &mut self,
        event: impl Future<Output = T>,
        enough: fn(&Member) -> bool,
    ) -> Option<T> {
        tokio::pin!(event);
        while !enough(self) {
            tokio::select! {
                biased;
                () = sleep_until(self.next_heartbeat), if self.generation != NO_GENERATION => self.heartbeat().await,
                Some(Commit { offsets, reply }) = self.link.commits.recv() => {
                    if let Err(Err(error)) = reply.send(self.commit(&offsets).await) {
                        tracing::warn!(group = self.coordinator.group_id, %error, "an automatic commit failed");
                    }
                }
                Ok(()) = self.link.subscription.changed() => {
                    self.must_rejoin |= *self.link.subscription.borrow() != self.topics;
                }
                happened = &mut event => return Some(happened),
            }
        }
        None
    }

    /// Waits until the consumer has taken `event`, which it does inside a poll.
    async fn tell(&mut self, event: Event) {
        let events = self.link.events.clone();
        let delivery = async {
            let _ = events.send(event).await;
            let _ = events.reserve().await;
        };
        self.serve_until(delivery, |_| false).await;
    }

    async fn prepare_to_join(&mut self, topics: &BTreeSet<String>) {
        let cooperative =
            self.config.assignors.iter().all(|assignor| *assignor == Assignor::CooperativeSticky);
        // Standing may be lost during any wait, and then nothing may be kept.
        loop {
            let keeps =
                |topic: &str| cooperative && self.generation != NO_GENERATION && topics.contains(topic);
            let going: Partitions = self.owned.iter().filter(|owned| !keeps(&owned.topic)).cloned().collect();
            if !going.is_empty() {
                self.revoke(going).await;
            } else if let Some(error) = self.failure.take() {
                self.tell(Event::Failed(error)).await;
            } else if self.is_stalled() {
                // Nothing changes hands. The wait for the next poll is what matters.
                self.tell(Event::Assigned(Partitions::new())).await;
            } else {
                return;
            }
        }
    }

    async fn revoke(&mut self, partitions: Partitions) {
        let (reply, positions) = oneshot::channel();
        self.tell(Event::Revoked(partitions.clone(), reply)).await;
        let positions = positions.await.unwrap_or_default();
        if self.generation != NO_GENERATION
            && let Err(error) = self.commit(&positions).await
        {
            tracing::warn!(group = self.coordinator.group_id, %error, "the commit before a rebalance failed");
        }
        self.owned.retain(|partition| !partitions.contains(partition));
    }

    async fn adopt(&mut self, assigned: Partitions) {
        self.must_rejoin = *self.link.subscription.borrow() != self.topics;
        self.next_heartbeat = Instant::now() + self.config.heartbeat_interval;
        let gained: Partitions = assigned.difference(&self.owned).cloned().collect();
        let going: Partitions = self.owned.difference(&assigned).cloned().collect();
        if !going.is_empty() {
            self.revoke(going).await;
            // The next round gives them to their new owners.
            self.must_rejoin = true;
        }
        if !gained.is_empty() && self.generation != NO_GENERATION {
            self.owned.extend(gained.iter().cloned());
            self.tell(Event::Assigned(gained)).await;
        }
    }

    async fn join(&mut self, topics: BTreeSet<String>) -> Result<Partitions> {
        let offer = |assignor: &Assignor| JoinGroupRequestProtocol {
            name: assignor.name().into(),
            metadata: protocol::encode_subscription(*assignor, &topics, &self.owned, self.generation),
        };
        let patience = self.config.max_poll_interval;
        let request = JoinGroupRequest {
            group_id: self.coordinator.group_id.clone(),
            session_timeout_ms: millis(self.config.session_timeout),
            rebalance_timeout_ms: millis(patience),
            member_id: self.member_id.clone(),
            group_instance_id: self.config.group_instance_id.clone(),
            protocol_type: PROTOCOL_TYPE.into(),
            protocols: self.config.assignors.iter().map(offer).collect(),
            reason: None,
        };
        self.topics = topics;
        let oldest_version = if request.group_instance_id.is_some() { 5 } else { 1 };
        let joined = self.coordinator.send_patiently(&request, oldest_version.., patience).await?;
        if matches!(joined.error_code, ErrorCode::NONE | ErrorCode::MEMBER_ID_REQUIRED) {
            self.member_id.clone_from(&joined.member_id);
        }
        self.coordinator.check(joined.error_code)?;
        (self.generation, self.watched) = (joined.generation_id, None);
        let request = SyncGroupRequest {
            group_id: request.group_id,
            generation_id: joined.generation_id,
            member_id: self.member_id.clone(),
            group_instance_id: request.group_instance_id,
            assignments: if joined.leader == self.member_id { self.lead(&joined).await? } else { Vec::new() },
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
        self.watched = Some(Watched { topics, widths, checked_at: Instant::now() });
        let assignment = |(member, share): (Applicant, Partitions)| SyncGroupRequestAssignment {
            member_id: member.member_id,
            assignment: protocol::encode_assignment(&share),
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
                Err(error) if !error.is_retriable() && self.topics.contains(topic) => return Err(error),
                Err(error) => tracing::debug!(%error, "a subscribed topic is left out"),
            }
        }
        Ok(widths)
    }

    async fn heartbeat(&mut self) {
        if self.is_stalled() {
            tracing::warn!(group = self.coordinator.group_id, "no poll within max.poll.interval.ms; leaving");
            return self.leave("the consumer has stopped polling").await;
        }
        let request = HeartbeatRequest {
            group_id: self.coordinator.group_id.clone(),
            generation_id: self.generation,
            member_id: self.member_id.clone(),
            group_instance_id: self.config.group_instance_id.clone(),
        };
        let response = self.coordinator.send(&request, ..).await;
        self.next_heartbeat = Instant::now() + self.config.heartbeat_interval;
        match response.and_then(|response| self.coordinator.check(response.error_code)) {
            Ok(()) => self.must_rejoin |= self.partitions_changed().await,
            Err(error) if error.is_retriable() => self.next_heartbeat = self.client.retry_at(1),
            Err(error) => self.note(error).await,
        }
    }

    async fn partitions_changed(&mut self) -> bool {
        let max_age = self.client.config().metadata_max_age;
        // A topic that does not exist yet is looked for with every heartbeat.
        let is_due = |watched: &&Watched| {
            watched.widths.len() < watched.topics.len() || watched.checked_at.elapsed() >= max_age
        };
        let Some(watched) = self.watched.as_ref().filter(is_due) else { return false };
        let Ok(Ok(widths)) = timeout(self.config.heartbeat_interval, self.widths(&watched.topics)).await
        else {
            return false;
        };
        self.watched.as_mut().is_some_and(|watched| {
            watched.checked_at = Instant::now();
            watched.widths != widths
        })
    }

    fn is_stalled(&self) -> bool {
        self.link.last_poll.lock().is_some_and(|ended| ended.elapsed() > self.config.max_poll_interval)
    }

    async fn commit(&mut self, offsets: &Offsets) -> Result<()> {
        if offsets.is_empty() {
            return Ok(());
        }
        let mut request = OffsetCommitRequest::default();
        if !self.link.subscription.borrow().is_empty() {
            let is_held = |partition| self.generation != NO_GENERATION && self.owned.contains(partition);
            if let Some(partition) = offsets.keys().find(|partition| !is_held(partition)) {
                let subject = format_args!("group {}", self.coordinator.group_id);
                let detail = format!("{partition} is not assigned to this consumer now; poll to rejoin");
                return Err(Error::refused(subject, ErrorCode::ILLEGAL_GENERATION, Some(&detail)));
            }
            request.generation_id_or_member_epoch = self.generation;
            request.member_id.clone_from(&self.member_id);
            request.group_instance_id.clone_from(&self.config.group_instance_id);
        }
        let attempt = || self.coordinator.commit(request.clone(), offsets);
        let result = self.client.retry(attempt).await;
        result.map_err(|error| {
            // A heartbeat finds out at once whether the failure means anything for the membership.
            self.next_heartbeat = Instant::now();
            match error.code() {
                // The coordinator has forgotten the whole group, and so this member.
                Some(ErrorCode::GROUP_ID_NOT_FOUND) => {
                    let subject = format_args!("group {}", self.coordinator.group_id);
                    Error::refused(subject, ErrorCode::UNKNOWN_MEMBER_ID, None)
                }
                _ => error,
            }
        })
    }

    /// Takes in what a failed join or heartbeat says of this member's standing.
    async fn note(&mut self, error: Error) {
        self.must_rejoin = true;
        match error.code() {
            Some(ErrorCode::REBALANCE_IN_PROGRESS | ErrorCode::MEMBER_ID_REQUIRED) => {}
            Some(ErrorCode::ILLEGAL_GENERATION) => self.generation = NO_GENERATION,
            Some(ErrorCode::UNKNOWN_MEMBER_ID) => {
                (self.generation, self.member_id) = (NO_GENERATION, String::new())
            }
            // It keeps the fenced id, and so stays fenced. With a new one it would fence its successor.
            Some(ErrorCode::FENCED_INSTANCE_ID) => {
                (self.generation, self.failure) = (NO_GENERATION, Some(error))
            }
            _ if error.is_retriable() => {}
            _ => {
                self.leave("the consumer has failed").await;
                self.failure = Some(error);
            }
        }
    }

    /// A static member only falls silent, so that it can return to its partitions.
    async fn leave(&mut self, reason: &str) {
        (self.generation, self.must_rejoin) = (NO_GENERATION, true);
        if self.member_id.is_empty() || self.config.group_instance_id.is_some() {
            return;
        }
        let member_id = std::mem::take(&mut self.member_id);
        let request = LeaveGroupRequest {
            group_id: self.coordinator.group_id.clone(),
            member_id: member_id.clone(),
            members: vec![MemberIdentity { member_id, group_instance_id: None, reason: Some(reason.into()) }],
        };
        if !matches!(timeout(LEAVE_TIMEOUT, self.coordinator.send(&request, ..)).await, Ok(Ok(_))) {
            tracing::debug!(group = self.coordinator.group_id, "could not say goodbye to the group");
        }
    }
}
