//! Classic consumer groups.
//!
//! A consumer with a group id has a `member` task, which joins, heartbeats and commits for it. The two
//! meet through a [`Group`]: partitions change hands only when the consumer, inside a poll, agrees.

mod assignors;
mod coordinator;
mod member;
mod protocol;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kasen_wire::TopicPartition;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use coordinator::Coordinator;
pub(crate) use protocol::{PROTOCOL_TYPE, decode_assignment};

use crate::offsets::Bookmark;
use crate::{Client, ConsumerConfig, Error, Result};

pub(crate) type Offsets = BTreeMap<TopicPartition, Bookmark>;
pub(crate) type Partitions = BTreeSet<TopicPartition>;

/// What the member tells the consumer.
pub(crate) enum Event {
    Assigned(Partitions),
    /// The consumer stops reading these, and answers with the positions to commit.
    Revoked(Partitions, oneshot::Sender<Offsets>),
    /// The member has left the group, and holds nothing. It tries again once the error has been seen.
    Failed(Error),
}

pub(crate) struct Commit {
    offsets: Offsets,
    reply: oneshot::Sender<Result<()>>,
}

/// When the last poll ended, or `None` during one.
type LastPoll = Arc<Mutex<Option<Instant>>>;

/// The consumer's end of its member task.
pub(crate) struct Group {
    pub events: mpsc::Receiver<Event>,
    commits: mpsc::Sender<Commit>,
    subscription: watch::Sender<BTreeSet<String>>,
    last_poll: LastPoll,
    leave: oneshot::Sender<()>,
    task: AbortOnDropHandle<()>,
}

impl Group {
    pub fn start(client: &Client, id: &str, config: &ConsumerConfig) -> Group {
        let (events_sender, events) = mpsc::channel(1);
        let (commits, commits_receiver) = mpsc::channel(1);
        let (subscription, subscription_receiver) = watch::channel(BTreeSet::new());
        let (leave, leave_receiver) = oneshot::channel();
        let last_poll = Arc::new(Mutex::new(Some(Instant::now())));
        let link = member::Link {
            events: events_sender,
            commits: commits_receiver,
            subscription: subscription_receiver,
            last_poll: last_poll.clone(),
        };
        let member = member::Member::new(client, id, config.clone(), link);
        let task = AbortOnDropHandle::new(tokio::spawn(member.run(leave_receiver)));
        Group { events, commits, subscription, last_poll, leave, task }
    }

    pub fn subscribe(&self, topics: BTreeSet<String>) {
        self.subscription.send_replace(topics);
    }

    pub fn is_subscribed(&self) -> bool {
        !self.subscription.borrow().is_empty()
    }

    /// Marks the consumer as alive until the guard is dropped.
    pub fn polling(&self) -> Polling {
        *self.last_poll.lock() = None;
        Polling(self.last_poll.clone())
    }

    /// Commits take effect in the order of these calls.
    pub async fn commit(&self, offsets: Offsets) -> Result<()> {
        let (reply, result) = oneshot::channel();
        self.commits.send(Commit { offsets, reply }).await.map_err(|_| Error::Closed)?;
        result.await.map_err(|_| Error::Closed)?
    }

    /// Starts a commit that nobody waits for, unless an earlier one is still queued.
    pub fn commit_in_background(&self, offsets: Offsets) {
        let _ = self.commits.try_send(Commit { offsets, reply: oneshot::channel().0 });
    }

    pub async fn leave(self) {
        let _ = self.leave.send(());
        let _ = self.task.await;
    }
}

pub(crate) struct Polling(LastPoll);

impl Drop for Polling {
    fn drop(&mut self) {
        *self.0.lock() = Some(Instant::now());
    }
}
