//! The consumer protocol (KIP-848): heartbeats bring a target, and the member moves towards it.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use kasen_wire::messages::consumer_group_heartbeat_request::TopicPartitions;
use kasen_wire::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use kasen_wire::{ErrorCode, TopicPartition, Uuid};
use tokio::time::{Instant, sleep_until, timeout};

use super::member::{LOOK_UP_TIMEOUT, Member, Protocol};
use super::{NO_GENERATION, Partitions};
use crate::retry::millis;
use crate::{Error, Result};

const JOIN_EPOCH: i32 = 0;
const LEAVE_EPOCH: i32 = -1;
/// A static member leaves with this, and so keeps its partitions for its session timeout.
const PAUSE_EPOCH: i32 = -2;

/// A partition as this protocol names it. A topic that is created again has other ones.
type PartitionId = (Uuid, i32);

#[derive(Default)]
pub(super) struct Modern {
    target: BTreeSet<PartitionId>,
    /// What the member owns, by id.
    held: BTreeMap<PartitionId, TopicPartition>,
    /// Whether the coordinator may have heard of the member since it last left.
    may_be_known: bool,
    /// Of heartbeats in a row.
    failures: u32,
}

impl Protocol for Member<Modern> {
    async fn take_part(&mut self) -> Infallible {
        self.standing().member_id = Uuid::from_random(self.client.env().random.bytes()).to_string();
        let mut look_ups = 0;
        loop {
            self.serve_until_needed().await;
            self.must_act = false;
            if !self.is_member() {
                self.join().await;
            } else if !self.give_up_surplus().await {
                look_ups = if self.take_up_target().await { 0 } else { look_ups + 1 };
                if look_ups > 0 {
                    self.next_heartbeat = self.next_heartbeat.min(self.client.retry_at(look_ups));
                }
            }
            if self.is_resubscribed() {
                self.next_heartbeat = Instant::now();
            }
        }
    }

    async fn heartbeat(&mut self) {
        self.subscription = self.link.subscription.borrow().clone();
        self.protocol.may_be_known = true;
        match self.send(self.request()).await {
            Ok(response) => self.accept(response),
            Err(error) => self.note(error).await,
        }
    }

    async fn leave(&mut self, _reason: &str) {
        self.lose_standing();
        if std::mem::take(&mut self.protocol.may_be_known) {
            let is_static = self.config.group_instance_id.is_some();
            let request = self.bare_request(if is_static { PAUSE_EPOCH } else { LEAVE_EPOCH });
            self.say_goodbye(self.send(request)).await;
        }
    }
}

impl Member<Modern> {
    async fn join(&mut self) {
        self.prepare_to_join(|_| false).await;
        (self.protocol.target, self.protocol.held) = Default::default();
        self.heartbeat().await;
        if !self.is_member() {
            self.must_act = true;
            sleep_until(self.next_heartbeat).await;
        }
    }

    /// Returns whether there was any. The coordinator hears of it at once, as another member is waiting.
    async fn give_up_surplus(&mut self) -> bool {
        let Modern { target, held, .. } = &self.protocol;
        let surplus = held.iter().filter(|(id, _)| !target.contains(id));
        let surplus: Partitions = surplus.map(|(_, partition)| partition.clone()).collect();
        if surplus.is_empty() {
            return false;
        }
        self.revoke(surplus).await;
        self.protocol.held.retain(|_, partition| self.owned.contains(partition));
        if self.is_member() {
            self.heartbeat().await;
        }
        true
    }

    /// Returns whether the names of all its topics were found.
    async fn take_up_target(&mut self) -> bool {
        let Modern { target, held, .. } = &self.protocol;
        let missing: Vec<PartitionId> = target.iter().filter(|id| !held.contains_key(id)).copied().collect();
        if missing.is_empty() {
            return true;
        }
        let topics = missing.iter().map(|(topic, _)| *topic).collect();
        let Ok(Ok(names)) = timeout(LOOK_UP_TIMEOUT, self.client.topic_names(topics)).await else {
            return false;
        };
        let named = |&(topic, number): &PartitionId| {
            Some(((topic, number), TopicPartition::new(names.get(&topic)?.clone(), number)))
        };
        let gained: BTreeMap<_, _> = missing.iter().filter_map(named).collect();
        self.protocol.held.extend(gained.clone());
        self.standing().topic_ids =
            self.protocol.held.iter().map(|((id, _), it)| (it.topic.clone(), *id)).collect();
        self.assign(gained.values().cloned().collect()).await;
        gained.len() == missing.len()
    }

    fn bare_request(&self, member_epoch: i32) -> ConsumerGroupHeartbeatRequest {
        ConsumerGroupHeartbeatRequest {
            group_id: self.coordinator.key.clone(),
            member_id: self.standing().member_id.clone(),
            member_epoch,
            instance_id: self.config.group_instance_id.clone(),
            ..Default::default()
        }
    }

    /// It says everything each time, and is told everything, so a lost response loses nothing.
    fn request(&self) -> ConsumerGroupHeartbeatRequest {
        // The target counts as owned: the member may take it up before it hears of a change.
        let claimed = BTreeSet::from_iter(self.protocol.target.iter().chain(self.protocol.held.keys()));
        let mut topics: BTreeMap<Uuid, Vec<i32>> = BTreeMap::new();
        claimed.into_iter().for_each(|(topic, number)| topics.entry(*topic).or_default().push(*number));
        let topic = |(topic_id, partitions)| TopicPartitions { topic_id, partitions };
        let epoch = self.generation();
        ConsumerGroupHeartbeatRequest {
            rack_id: self.config.rack.clone(),
            rebalance_timeout_ms: millis(self.config.max_poll_interval),
            subscribed_topic_names: Some(self.subscription.topics.iter().cloned().collect()),
            subscribed_topic_regex: Some(self.subscription.pattern.clone()),
            server_assignor: self.config.remote_assignor.clone(),
            topic_partitions: Some(topics.into_iter().map(topic).collect()),
            ..self.bare_request(if epoch == NO_GENERATION { JOIN_EPOCH } else { epoch })
        }
    }

    async fn send(&self, request: ConsumerGroupHeartbeatRequest) -> Result<ConsumerGroupHeartbeatResponse> {
        let response = self.coordinator.send(&request, 1..=1).await?;
        self.coordinator.check_with(response.error_code, response.error_message.as_deref())?;
        Ok(response)
    }

    fn accept(&mut self, response: ConsumerGroupHeartbeatResponse) {
        self.standing().generation = response.member_epoch;
        let interval = Duration::from_millis(response.heartbeat_interval_ms.max(1) as u64);
        self.next_heartbeat = Instant::now() + interval;
        let Modern { target, held, failures, .. } = &mut self.protocol;
        if let Some(assignment) = response.assignment {
            let ids = assignment.topic_partitions.iter();
            *target = ids.flat_map(|it| it.partitions.iter().map(|number| (it.topic_id, *number))).collect();
        }
        *failures = 0;
        self.must_act |= !target.iter().eq(held.keys());
    }

    /// Takes in what a failed heartbeat says of this member's standing.
    async fn note(&mut self, error: Error) {
        tracing::debug!(group = self.coordinator.key, %error, "a heartbeat failed");
        self.protocol.failures = self.protocol.failures.saturating_add(1);
        self.next_heartbeat = self.client.retry_at(self.protocol.failures);
        match error.code() {
            Some(ErrorCode::FENCED_MEMBER_EPOCH | ErrorCode::UNKNOWN_MEMBER_ID) => self.lose_standing(),
            // To a joiner, it means a classic group that cannot be converted.
            Some(ErrorCode::GROUP_ID_NOT_FOUND) if self.is_member() => self.lose_standing(),
            // The coordinator does not say which topic.
            Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED) => {
                let error = self.denied_topic().await.unwrap_or(error);
                self.fail(error).await;
            }
            _ if error.is_retriable() => {}
            _ => self.fail(error).await,
        }
    }
}
