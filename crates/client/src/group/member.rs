//! The task that keeps a consumer in its group: the part that both protocols share.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use kasen_wire::{ErrorCode, TopicPartition};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::{
    Commit, LastPoll, NO_GENERATION, Notice, Offsets, Partitions, Revocation, Standing, Subscription,
};
use crate::coordinator::Coordinator;
use crate::{Client, ConsumerConfig, Error, Result};

/// Leaving is a courtesy, which spares the group the session timeout. It is not worth a long wait.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(5);

/// Heartbeats wait for a look-up of topics, so that must not take a session.
pub(super) const LOOK_UP_TIMEOUT: Duration = Duration::from_secs(3);

/// The member's end of the channels to its consumer.
pub(super) struct Link {
    pub notices: mpsc::Sender<Notice>,
    pub commits: mpsc::Receiver<Commit>,
    pub subscription: watch::Receiver<Subscription>,
    pub last_poll: LastPoll,
    pub standing: Arc<Mutex<Standing>>,
}

/// What a member does differently under each protocol.
pub(super) trait Protocol {
    /// Joins, and follows the group's decisions.
    async fn take_part(&mut self) -> Infallible;
    /// Sends one heartbeat, takes in the answer, and sets the time of the next.
    async fn heartbeat(&mut self);
    async fn leave(&mut self, reason: &str);
}

pub(super) struct Member<P> {
    pub client: Client,
    pub coordinator: Coordinator,
    pub config: ConsumerConfig,
    pub link: Link,
    /// What the consumer may be reading.
    pub owned: Partitions,
    /// As the group was last told.
    pub subscription: Subscription,
    /// Whether heartbeats alone will no longer do.
    pub must_act: bool,
    pub next_heartbeat: Instant,
    pub protocol: P,
    /// Why it cannot go on, until the consumer has been told.
    failure: Option<Error>,
}

impl<P: Default> Member<P>
where
    Self: Protocol,
{
    pub fn new(client: &Client, group_id: &str, config: ConsumerConfig, link: Link) -> Member<P> {
        Member {
            client: client.clone(),
            // A classic join holds up its connection until the whole group is there.
            coordinator: Coordinator::of_group(client.isolated(), group_id),
            config,
            link,
            owned: Partitions::new(),
            subscription: Subscription::default(),
            must_act: false,
            next_heartbeat: Instant::now(),
            protocol: P::default(),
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
        self.coordinator = Coordinator::of_group(self.client.clone(), &self.coordinator.key);
        self.leave("the consumer is closing").await;
    }

    pub fn standing(&self) -> MutexGuard<'_, Standing> {
        self.link.standing.lock()
    }

    pub fn generation(&self) -> i32 {
        self.standing().generation
    }

    pub fn is_member(&self) -> bool {
        self.standing().is_member()
    }

    pub fn lose_standing(&mut self) {
        self.standing().generation = NO_GENERATION;
        self.must_act = true;
    }

    pub fn is_resubscribed(&self) -> bool {
        *self.link.subscription.borrow() != self.subscription
    }

    fn is_stalled(&self) -> bool {
        self.link.last_poll.lock().is_some_and(|ended| ended.elapsed() > self.config.max_poll_interval)
    }

    pub async fn serve_until_needed(&mut self) {
        self.serve_until(std::future::pending::<()>(), |member| member.must_act).await;
    }

    /// Heartbeats and commits until `event` happens, or `enough` says so.
    async fn serve_until<T>(
        &mut self,
        event: impl Future<Output = T>,
        enough: fn(&Self) -> bool,
    ) -> Option<T> {
        tokio::pin!(event);
        while !enough(self) {
            tokio::select! {
                biased;
                () = sleep_until(self.next_heartbeat), if self.is_member() => self.stay_or_leave().await,
                Some(Commit { offsets, reply }) = self.link.commits.recv() => {
                    if let Err(Err(error)) = reply.send(self.commit(&offsets).await) {
                        tracing::warn!(group = self.coordinator.key, %error, "an automatic commit failed");
                    }
                }
                Ok(()) = self.link.subscription.changed() => self.must_act |= self.is_resubscribed(),
                happened = &mut event => return Some(happened),
            }
        }
        None
    }

    async fn stay_or_leave(&mut self) {
        if self.is_stalled() {
            tracing::warn!(group = self.coordinator.key, "no poll within max.poll.interval.ms; leaving");
            return self.leave("the consumer has stopped polling").await;
        }
        self.heartbeat().await;
    }

    /// Waits until the consumer has taken `notice`, which it does inside a poll.
    async fn tell(&mut self, notice: Notice) {
        let notices = self.link.notices.clone();
        let delivery = async {
            let _ = notices.send(notice).await;
            let _ = notices.reserve().await;
        };
        self.serve_until(delivery, |_| false).await;
    }

    /// Gives up all but what a member `keeps`, reports any failure, and waits for a consumer that has stalled.
    pub async fn prepare_to_join(&mut self, keeps: impl Fn(&TopicPartition) -> bool) {
        // Standing may be lost during any wait, and then nothing may be kept.
        loop {
            let going = self.owned.iter().filter(|owned| !(self.is_member() && keeps(owned)));
            let going: Partitions = going.cloned().collect();
            if !going.is_empty() {
                self.revoke(going).await;
            } else if let Some(error) = self.failure.take() {
                self.tell(Notice::Failed(error)).await;
            } else if self.is_stalled() {
                self.tell(Notice::Roused).await;
            } else {
                return;
            }
        }
    }

    pub async fn assign(&mut self, partitions: Partitions) {
        if !partitions.is_empty() && self.is_member() {
            self.owned.extend(partitions.iter().cloned());
            self.tell(Notice::Assigned(partitions)).await;
        }
    }

    /// Waits until the consumer is done with the partitions.
    pub async fn revoke(&mut self, partitions: Partitions) {
        let (reply, positions) = oneshot::channel();
        self.tell(Notice::Revoked(Revocation { partitions: partitions.clone(), reply })).await;
        if let Some(Ok(positions)) = self.serve_until(positions, |_| false).await
            && self.is_member()
            && let Err(error) = self.commit(&positions).await
        {
            tracing::warn!(group = self.coordinator.key, %error, "the commit before a rebalance failed");
        }
        self.owned.retain(|partition| !partitions.contains(partition));
    }

    async fn commit(&mut self, offsets: &Offsets) -> Result<()> {
        let mut result = self.commit_as_it_stands(offsets).await;
        // The answer to a heartbeat was lost, and with it the member's new epoch.
        if result.as_ref().is_err_and(|error| error.code() == Some(ErrorCode::STALE_MEMBER_EPOCH)) {
            self.heartbeat().await;
            result = self.commit_as_it_stands(offsets).await;
        }
        result.map_err(|error| {
            // A heartbeat finds out at once whether the failure means anything for the membership.
            self.next_heartbeat = Instant::now();
            match error.code() {
                // The coordinator has forgotten the whole group, and so this member.
                Some(ErrorCode::GROUP_ID_NOT_FOUND) => {
                    Error::refused(&self.coordinator, ErrorCode::UNKNOWN_MEMBER_ID, None)
                }
                _ => error,
            }
        })
    }

    async fn commit_as_it_stands(&self, offsets: &Offsets) -> Result<()> {
        if offsets.is_empty() {
            return Ok(());
        }
        let mut committer = Standing::default();
        if !self.link.subscription.borrow().is_empty() {
            committer = self.standing().clone();
            let is_held = |partition| committer.is_member() && self.owned.contains(partition);
            if let Some(partition) = offsets.keys().find(|partition| !is_held(partition)) {
                let detail = format!("{partition} is not assigned to this consumer now; poll to rejoin");
                return Err(Error::refused(&self.coordinator, ErrorCode::ILLEGAL_GENERATION, Some(&detail)));
            }
        }
        self.client.retry(|| self.coordinator.commit(&committer, offsets)).await
    }

    /// Why the consumer may not know of a topic that it has subscribed to, if that is so.
    pub async fn denied_topic(&self) -> Option<Error> {
        let topics = || self.subscription.topics.iter().map(String::as_str);
        let routes = timeout(LOOK_UP_TIMEOUT, self.client.routes(topics(), false)).await.ok()?.ok()?;
        topics().filter_map(|topic| routes.topic(topic).err()).find(Error::is_denied)
    }

    /// Leaves, and has the consumer told why before it tries again.
    pub async fn fail(&mut self, error: Error) {
        self.leave("the consumer has failed").await;
        self.failure = Some(error);
    }

    pub async fn say_goodbye<T>(&self, request: impl Future<Output = Result<T>>) {
        if !matches!(timeout(LEAVE_TIMEOUT, request).await, Ok(Ok(_))) {
            tracing::debug!(group = self.coordinator.key, "could not say goodbye to the group");
        }
    }
}
