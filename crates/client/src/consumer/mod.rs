//! Reading records.

mod aborted;
mod batch;
mod cursor;
mod fetcher;
mod poll;
mod requests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use kasen_wire::{Offset, TopicPartition};
use tokio::time::{Instant, timeout};

pub use batch::FetchedBatch;
use fetcher::Fetcher;
pub use poll::Event;

use crate::group::{Group, Offsets, Revocation, Subscription};
use crate::{Client, ConsumerConfig, Error, GroupProtocol, Progress, Result};

/// A place in a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Position {
    /// The oldest record still stored.
    Beginning,
    /// The next record to arrive.
    End,
    /// This offset.
    At(Offset),
}

/// Reads partitions that it is given, or that its group assigns to it.
///
/// A group's partitions change hands only during a poll, so what one poll returned can be processed and
/// committed before the next. Dropping a consumer neither commits nor leaves: [`close`](Self::close) it.
pub struct Consumer {
    fetcher: Fetcher,
    group: Option<Group>,
    api_timeout: Duration,
    /// When the next automatic commit is due, if there are any.
    commit_at: Option<Instant>,
    /// The partitions that the caller has been told to finish with.
    revocation: Option<Revocation>,
}

impl Consumer {
    /// Starts a consumer on the current tokio runtime. It reads nothing until it is told what.
    pub fn new(client: &Client, config: ConsumerConfig) -> Result<Consumer> {
        config.validate()?;
        let group = config.group_id.as_ref().map(|id| Group::start(client, id, &config));
        let commit_at =
            (config.auto_commit && group.is_some()).then(|| Instant::now() + config.auto_commit_interval);
        let api_timeout = client.config().api_timeout;
        Ok(Consumer {
            fetcher: Fetcher::new(client, config),
            group,
            api_timeout,
            commit_at,
            revocation: None,
        })
    }

    /// Joins the group, to share these topics with its other members. Another call replaces them, as of
    /// the rebalance that it starts.
    pub fn subscribe(&mut self, topics: impl IntoIterator<Item = impl Into<String>>) -> Result<()> {
        self.join(Subscription { topics: topics.into_iter().map(Into::into).collect(), ..Default::default() })
    }

    /// Like [`subscribe`](Self::subscribe), for every topic, now or later, whose whole name matches a
    /// regular expression in RE2's syntax.
    ///
    /// The coordinator does the matching, so this needs [`GroupProtocol::Consumer`], and a poll reports an
    /// expression that is invalid.
    pub fn subscribe_pattern(&mut self, pattern: impl Into<String>) -> Result<()> {
        if self.fetcher.config.group_protocol != GroupProtocol::Consumer {
            return Err(Error::Usage(
                "to subscribe to a pattern, a consumer needs group.protocol=consumer".into(),
            ));
        }
        self.join(Subscription { pattern: pattern.into(), ..Default::default() })
    }

    fn join(&mut self, subscription: Subscription) -> Result<()> {
        let group = self.group("subscribe")?;
        if subscription.is_empty() {
            return Err(Error::Usage("a subscription needs at least one topic".into()));
        }
        if !group.is_subscribed() && !self.fetcher.cursors.is_empty() {
            return Err(Error::Usage(
                "a consumer with partitions of its own choosing cannot subscribe".into(),
            ));
        }
        group.subscribe(subscription);
        Ok(())
    }

    /// Reads exactly these partitions, without joining a group. Those that it had keep their positions.
    pub fn assign(&mut self, partitions: impl IntoIterator<Item = TopicPartition>) -> Result<()> {
        if self.group.as_ref().is_some_and(Group::is_subscribed) {
            return Err(Error::Usage("a consumer that has subscribed cannot choose its partitions".into()));
        }
        let partitions = BTreeSet::from_iter(partitions);
        self.fetcher.cursors.retain(|partition, _| partitions.contains(partition));
        partitions.into_iter().for_each(|partition| self.fetcher.add(partition));
        Ok(())
    }

    /// The partitions that it reads now, in order.
    pub fn assignment(&self) -> Vec<TopicPartition> {
        self.fetcher.cursors.keys().cloned().collect()
    }

    /// Moves to another place in an assigned partition. `Beginning` and `End` are looked up when next needed.
    pub fn seek(&mut self, partition: &TopicPartition, position: Position) -> Result<()> {
        if matches!(position, Position::At(offset) if offset.0 < 0) {
            return Err(Error::Usage(format!("cannot seek to a negative offset in {partition}")));
        }
        self.fetcher.seek(partition, position)
    }

    /// Goes back in every partition to the group's committed offset, as is needed after an aborted
    /// transaction. One without such an offset goes back to where this consumer began to read it.
    pub fn rewind(&mut self) {
        self.fetcher.rewind();
    }

    /// The offset from which the next poll goes on in an assigned partition.
    pub async fn position(&mut self, partition: &TopicPartition) -> Result<Offset> {
        let finding = async {
            loop {
                if let Some(offset) = self.fetcher.cursor(partition)?.offset() {
                    return Ok(offset);
                }
                self.fetcher.start_errands();
                self.fetcher.progress().await?;
            }
        };
        within(self.api_timeout, "finding a position", finding).await
    }

    /// If polls have returned all that a partition held when it was last fetched, the time of that fetch.
    ///
    /// This tells a quiet partition from one that cannot be reached.
    pub fn caught_up_at(&self, partition: &TopicPartition) -> Option<Instant> {
        let cursor = self.fetcher.cursors.get(partition)?;
        let (end, seen_at) = cursor.end?;
        (cursor.offset()? >= end).then_some(seen_at)
    }

    /// Stops returning an assigned partition's records, without giving it up.
    pub fn pause(&mut self, partition: &TopicPartition) -> Result<()> {
        self.fetcher.cursor(partition).map(|cursor| cursor.paused = true)
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(&mut self, partition: &TopicPartition) -> Result<()> {
        self.fetcher.cursor(partition).map(|cursor| cursor.paused = false)
    }

    /// Commits every partition's position, which marks all that polls have returned as done.
    pub async fn commit(&mut self) -> Result<()> {
        self.store(self.fetcher.positions()).await
    }

    /// Commits, for each partition, the offset of the next record to read.
    ///
    /// A member that has lost one of them gets `ILLEGAL_GENERATION` or the like, and should go on polling.
    pub async fn commit_offsets(&mut self, offsets: BTreeMap<TopicPartition, Offset>) -> Result<()> {
        self.store(self.fetcher.bookmarks(offsets)).await
    }

    /// Every partition's position, to be committed in a [`Transaction`](crate::Transaction).
    ///
    /// Automatic commits must be off, since they would pass records whose transaction then aborts.
    pub fn progress(&self) -> Result<Progress> {
        self.progress_of(self.fetcher.positions())
    }

    /// Like [`progress`](Self::progress), with the offset of the next record to read in each partition.
    pub fn progress_at(&self, offsets: BTreeMap<TopicPartition, Offset>) -> Result<Progress> {
        self.progress_of(self.fetcher.bookmarks(offsets))
    }

    fn progress_of(&self, offsets: Offsets) -> Result<Progress> {
        let group = self.group("commit in a transaction")?;
        if self.commit_at.is_some() {
            return Err(Error::Usage(
                "to commit in a transaction, a consumer needs enable.auto.commit=false".into(),
            ));
        }
        Ok(group
            .progress(offsets, |partition| self.fetcher.cursors.get(partition).map(|cursor| &cursor.tenure)))
    }

    async fn store(&mut self, offsets: Offsets) -> Result<()> {
        // The member reports its own retries. The extra time covers a rebalance that it may be in.
        within(self.api_timeout * 2, "committing", self.group("commit")?.commit(offsets)).await
    }

    /// Makes the last automatic commit and leaves the group, even if that commit fails.
    pub async fn close(mut self) -> Result<()> {
        let has_work = self.commit_at.is_some() && !self.fetcher.positions().is_empty();
        let committed = if has_work { self.commit().await } else { Ok(()) };
        if let Some(group) = self.group {
            group.leave().await;
        }
        committed
    }

    fn group(&self, action: &str) -> Result<&Group> {
        self.group.as_ref().ok_or_else(|| Error::Usage(format!("to {action}, a consumer needs a group.id")))
    }
}

async fn within<T>(limit: Duration, action: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    let late =
        |_| Error::timed_out(format!("gave up {action} after {limit:?}; check that the cluster is up"), None);
    timeout(limit, work).await.map_err(late)?
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer").field("config", &self.fetcher.config).finish_non_exhaustive()
    }
}
