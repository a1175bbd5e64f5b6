//! Reading records.

mod batch;
mod cursor;
mod fetcher;
mod requests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use futures_util::future::OptionFuture;
use kasen_wire::{Offset, TopicPartition};
use tokio::time::{Instant, sleep, timeout};

pub use batch::FetchedBatch;
use fetcher::Fetcher;

use crate::group::{Event, Group, Offsets};
use crate::retry::sleep_until_some;
use crate::{Client, ConsumerConfig, ConsumerRecord, Error, Result};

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
}

impl Consumer {
    /// Starts a consumer on the current tokio runtime. It reads nothing until it is told what.
    pub fn new(client: &Client, config: ConsumerConfig) -> Result<Consumer> {
        config.validate()?;
        let group = config.group_id.as_ref().map(|id| Group::start(client, id, &config));
        let commit_at =
            (config.auto_commit && group.is_some()).then(|| Instant::now() + config.auto_commit_interval);
        let api_timeout = client.config().api_timeout;
        Ok(Consumer { fetcher: Fetcher::new(client, config), group, api_timeout, commit_at })
    }

    /// Joins the group, to share these topics with its other members. Another call replaces them, as of
    /// the rebalance that it starts.
    pub fn subscribe(&mut self, topics: impl IntoIterator<Item = impl Into<String>>) -> Result<()> {
        let topics: BTreeSet<String> = topics.into_iter().map(Into::into).collect();
        let group = self.group("subscribe")?;
        if topics.is_empty() {
            return Err(Error::Usage("a subscription needs at least one topic".into()));
        }
        if !group.is_subscribed() && !self.fetcher.cursors.is_empty() {
            return Err(Error::Usage(
                "a consumer with partitions of its own choosing cannot subscribe".into(),
            ));
        }
        group.subscribe(topics);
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

    /// Waits up to `timeout` for records. It returns early and empty when the assignment changes, so that
    /// the caller can seek before anything is read.
    ///
    /// Faults that may pass are retried silently. After an error, polling may go on. Cancel-safe.
    pub async fn poll(&mut self, timeout: Duration) -> Result<Vec<ConsumerRecord>> {
        self.poll_with(timeout, Fetcher::take_records).await
    }

    /// Like [`poll`](Self::poll), but returns all that was fetched as whole batches, without decoding them.
    pub async fn poll_batches(&mut self, timeout: Duration) -> Result<Vec<FetchedBatch>> {
        self.poll_with(timeout, Fetcher::take_batches).await
    }

    /// Moves to another place in an assigned partition. `Beginning` and `End` are looked up when next needed.
    pub fn seek(&mut self, partition: &TopicPartition, position: Position) -> Result<()> {
        if matches!(position, Position::At(offset) if offset.0 < 0) {
            return Err(Error::Usage(format!("cannot seek to a negative offset in {partition}")));
        }
        self.fetcher.seek(partition, position)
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
        let mark = |(partition, offset): (TopicPartition, Offset)| {
            let cursor = self.fetcher.cursors.get(&partition);
            (partition, cursor.map_or(offset.into(), |cursor| cursor.bookmark_at(offset)))
        };
        self.store(offsets.into_iter().map(mark).collect()).await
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

    async fn poll_with<T>(
        &mut self,
        timeout: Duration,
        take: fn(&mut Fetcher) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let _polling = self.group.as_ref().map(Group::polling);
        let timeout = sleep(timeout);
        tokio::pin!(timeout);
        // Heartbeats may share this thread, and a poll that finds records need never wait.
        tokio::task::consume_budget().await;
        loop {
            if let Some(event) = self.group.as_mut().and_then(|group| group.events.try_recv().ok()) {
                return self.obey(event).map(|()| Vec::new());
            }
            self.commit_if_due();
            let taken = take(&mut self.fetcher)?;
            self.fetcher.start_errands();
            if !taken.is_empty() {
                return Ok(taken);
            }
            let event = OptionFuture::from(self.group.as_mut().map(|group| group.events.recv()));
            tokio::select! {
                biased;
                Some(Some(event)) = event => return self.obey(event).map(|()| Vec::new()),
                progress = self.fetcher.progress() => progress?,
                () = &mut timeout => return Ok(Vec::new()),
                () = sleep_until_some(self.commit_at) => {}
            }
        }
    }

    /// Called only when the caller has had everything before the positions, from earlier polls.
    fn commit_if_due(&mut self) {
        if let (Some(group), Some(due)) = (&self.group, &mut self.commit_at)
            && *due <= Instant::now()
        {
            *due = Instant::now() + self.fetcher.config.auto_commit_interval.max(Duration::from_millis(1));
            group.commit_in_background(self.fetcher.positions());
        }
    }

    fn obey(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Assigned(partitions) => {
                partitions.into_iter().for_each(|partition| self.fetcher.add(partition))
            }
            Event::Revoked(partitions, reply) => {
                let release =
                    |partition| self.fetcher.cursors.remove(&partition)?.bookmark().map(|at| (partition, at));
                let positions: Offsets = partitions.into_iter().filter_map(release).collect();
                let _ = reply.send(if self.commit_at.is_some() { positions } else { Offsets::new() });
            }
            Event::Failed(error) => return Err(error),
        }
        Ok(())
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
