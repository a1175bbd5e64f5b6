//! Consumer groups, under the `classic` protocol or the `modern` one.
//!
//! A consumer with a group id has a `member` task, which joins, heartbeats and commits for it. The two
//! meet through a [`Group`]: partitions change hands only when the consumer, inside a poll, agrees.

mod assignors;
mod classic;
mod member;
mod membership;
mod modern;
mod offsets;
mod progress;
mod protocol;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kasen_wire::{TopicPartition, Uuid};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use classic::Classic;
use member::{Link, Member};
pub use membership::{Membership, Share};
use modern::Modern;
use progress::Claim;
pub use progress::Progress;
pub(crate) use progress::Tenure;
pub(crate) use protocol::{PROTOCOL_TYPE, decode_assignment};

use crate::offsets::Bookmark;
use crate::{Client, ConsumerConfig, Error, GroupProtocol, Result};

pub(crate) type Offsets = BTreeMap<TopicPartition, Bookmark>;
pub(crate) type Partitions = BTreeSet<TopicPartition>;

const NO_GENERATION: i32 = -1;

/// What a consumer wants to read: topics by name, or those that match a regular expression.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Subscription {
    pub topics: BTreeSet<String>,
    /// Empty if there is none.
    pub pattern: String,
}

impl Subscription {
    pub fn is_empty(&self) -> bool {
        self.topics.is_empty() && self.pattern.is_empty()
    }
}

/// Who a member is to its coordinator. The default is an outsider.
#[derive(Clone)]
pub(crate) struct Standing {
    pub member_id: String,
    pub instance_id: Option<String>,
    /// Or the member's epoch. `NO_GENERATION` while it is outside the group, and has no right to what it owns.
    pub generation: i32,
    /// Of the topics that it holds, under the consumer protocol.
    pub topic_ids: BTreeMap<Arc<str>, Uuid>,
}

impl Standing {
    /// `ZERO` if it is not known.
    pub fn topic_id(&self, name: &str) -> Uuid {
        self.topic_ids.get(name).copied().unwrap_or(Uuid::ZERO)
    }

    fn is_member(&self) -> bool {
        self.generation != NO_GENERATION
    }
}

impl Default for Standing {
    fn default() -> Standing {
        Standing {
            member_id: String::new(),
            instance_id: None,
            generation: NO_GENERATION,
            topic_ids: BTreeMap::new(),
        }
    }
}

/// What the member tells the consumer.
pub(crate) enum Notice {
    Assigned(Partitions),
    Revoked(Revocation),
    /// The member has left the group, and holds nothing. It tries again once the error has been seen.
    Failed(Error),
    /// Nothing: the member is only waiting for a poll.
    Roused,
}

/// The consumer stops reading these partitions, and answers with the positions to commit.
pub(crate) struct Revocation {
    pub partitions: Partitions,
    pub reply: oneshot::Sender<Offsets>,
}

pub(crate) struct Commit {
    offsets: Offsets,
    reply: oneshot::Sender<Result<()>>,
}

/// When the last poll ended, or `None` during one.
type LastPoll = Arc<Mutex<Option<Instant>>>;

/// The consumer's end of its member task.
pub(crate) struct Group {
    pub notices: mpsc::Receiver<Notice>,
    id: String,
    standing: Arc<Mutex<Standing>>,
    commits: mpsc::Sender<Commit>,
    subscription: watch::Sender<Subscription>,
    last_poll: LastPoll,
    leave: oneshot::Sender<()>,
    task: AbortOnDropHandle<()>,
}

impl Group {
    pub fn start(client: &Client, id: &str, config: &ConsumerConfig) -> Group {
        let (notices_sender, notices) = mpsc::channel(1);
        let (commits, commits_receiver) = mpsc::channel(1);
        let (subscription, subscription_receiver) = watch::channel(Subscription::default());
        let (leave, leave_receiver) = oneshot::channel();
        let last_poll = Arc::new(Mutex::new(Some(Instant::now())));
        let instance_id = config.group_instance_id.clone();
        let standing = Arc::new(Mutex::new(Standing { instance_id, ..Standing::default() }));
        let link = Link {
            notices: notices_sender,
            commits: commits_receiver,
            subscription: subscription_receiver,
            last_poll: last_poll.clone(),
            standing: standing.clone(),
        };
        let config = config.clone();
        let task = AbortOnDropHandle::new(match config.group_protocol {
            GroupProtocol::Classic => {
                tokio::spawn(Member::<Classic>::new(client, id, config, link).run(leave_receiver))
            }
            GroupProtocol::Consumer => {
                tokio::spawn(Member::<Modern>::new(client, id, config, link).run(leave_receiver))
            }
        });
        Group { notices, id: id.to_owned(), standing, commits, subscription, last_poll, leave, task }
    }

    pub fn subscribe(&self, subscription: Subscription) {
        self.subscription.send_replace(subscription);
    }

    pub fn is_subscribed(&self) -> bool {
        !self.subscription.borrow().is_empty()
    }

    /// Whether the consumer has a right to its partitions, as far as is known.
    pub fn may_read(&self) -> bool {
        !self.is_subscribed() || self.standing.lock().is_member()
    }

    /// Ties `offsets` to the member's hold on their partitions, if the consumer has subscribed.
    pub fn progress<'a>(
        &self,
        offsets: Offsets,
        tenure: impl Fn(&TopicPartition) -> Option<&'a Tenure>,
    ) -> Progress {
        let claim = self.is_subscribed().then(|| {
            let held = |partition: &TopicPartition| {
                (partition.clone(), tenure(partition).map(Arc::downgrade).unwrap_or_default())
            };
            Claim { standing: self.standing.clone(), tenures: offsets.keys().map(held).collect() }
        });
        Progress { group_id: self.id.clone(), offsets, claim }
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
