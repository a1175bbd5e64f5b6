//! Reading records for consumers: what a fetch wants, when it is ready, and what it gets.

mod remote;
mod room;
mod sessions;
mod times;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kasen_log::{Aborted, Slice};
use kasen_metadata::Image;
use kasen_replication::{Bounds, Isolation, Mismatch, Reader, Replica, Report, Watch};
use kasen_wire::access::Operation;
use kasen_wire::{ErrorCode, NodeId, Offset, TopicId};

pub use room::Room;
pub use sessions::Sessions;
pub use times::Sought;

use crate::api::Caller;
use crate::view::{HostedTopic, View};

/// Newer requests name a topic by id, older ones by name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TopicRef {
    Name(Arc<str>),
    Id(TopicId),
}

impl TopicRef {
    pub fn find<'a>(&self, view: &'a View) -> Result<&'a HostedTopic, ErrorCode> {
        match self {
            TopicRef::Name(name) => view.topic(name),
            TopicRef::Id(id) => view.topic_by_id(*id),
        }
    }

    fn find_readable<'a>(&self, caller: &Caller, view: &'a View) -> Result<&'a HostedTopic, ErrorCode> {
        let (name, id) = match self {
            TopicRef::Name(name) => (&**name, None),
            TopicRef::Id(id) => ("", Some(*id)),
        };
        view.topic(caller.permitted_topic(Operation::Read, &view.image, name, id)?)
    }
}

/// What a fetch wants from one partition.
#[derive(Clone)]
pub struct Wanted {
    pub topic: TopicRef,
    pub partition: i32,
    pub reader: Reader,
    pub max_bytes: usize,
    /// A follower's own.
    pub known: Bounds,
    pub report: Report,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub min_bytes: usize,
    pub max_bytes: usize,
    pub max_wait: Duration,
}

pub enum Outcome {
    Records(Bounds, Slice),
    /// For `read_committed`, with the aborted transactions that overlap the records.
    Stable(Bounds, Slice, Vec<Aborted>),
    /// This follower is nearer to the consumer.
    Redirected(Bounds, NodeId),
    /// For a follower that is to begin again at the local start, with the snapshot there in place of records.
    Offloaded(Bounds, Slice),
    Unread(Mismatch),
}

impl Outcome {
    pub fn is_empty(&self) -> bool {
        matches!(self, Outcome::Records(_, slice) | Outcome::Stable(_, slice, _) if slice.is_empty())
    }
}

pub struct Fetch<'a> {
    sources: Vec<Source<'a>>,
    /// By index into `sources`.
    downloads: BTreeMap<usize, remote::Download>,
    isolation: Isolation,
    may_use_followers: bool,
    latencies: &'a crate::monitor::Latencies,
}

struct Source<'a> {
    wanted: &'a Wanted,
    replica: Result<Arc<Replica>, ErrorCode>,
    nearer: Option<NodeId>,
    /// Its records come from the bucket, up to here.
    remote_until: Option<Offset>,
}

impl<'a> Fetch<'a> {
    /// Permissions are checked here, on every fetch, so that a session does not outlast them.
    pub fn new(
        caller: &'a Caller,
        view: &View,
        wanted: &'a [Wanted],
        isolation: Isolation,
        may_use_followers: bool,
    ) -> Fetch<'a> {
        let mut sources = Vec::with_capacity(wanted.len());
        for partitions in wanted.chunk_by(|a, b| a.topic == b.topic) {
            let topic = partitions[0].topic.find_readable(caller, view);
            sources.extend(partitions.iter().map(|wanted| {
                let replica = topic.and_then(|topic| topic.replica(wanted.partition).cloned());
                Source { wanted, replica, nearer: None, remote_until: None }
            }));
        }
        Fetch {
            sources,
            downloads: BTreeMap::new(),
            isolation,
            may_use_followers,
            latencies: &caller.broker.monitor.latencies,
        }
    }

    /// Sends a consumer in `rack` to a follower there, for each partition whose leader is elsewhere.
    pub fn prefer_rack(&mut self, image: &Image, own: NodeId, rack: &str) {
        let is_near = |node| {
            image.is_active(node)
                && image.broker(node).is_some_and(|broker| broker.rack.as_deref() == Some(rack))
        };
        if is_near(own) {
            return;
        }
        for Source { wanted, replica, nearer, .. } in &mut self.sources {
            *nearer =
                replica.as_ref().ok().and_then(|replica| replica.follower_for(wanted.reader.offset, is_near));
        }
    }

    /// Those that are read from a local log.
    fn known(&self) -> impl Iterator<Item = (&Wanted, &Arc<Replica>)> {
        let local = self.sources.iter().filter(|source| source.remote_until.is_none());
        local.filter_map(|source| Some((source.wanted, source.replica.as_ref().ok()?)))
    }

    /// Waits until there are `min_bytes` to read or something to report, or until the sender has gone.
    pub async fn wait(&self, min_bytes: usize, max_wait: Duration, abandoned: impl Future<Output = ()>) {
        if max_wait.is_zero() || self.known().next().is_none() || self.is_ready(min_bytes) || self.must_move()
        {
            return;
        }
        tokio::select! {
            biased;
            () = self.ready(min_bytes) => {}
            () = abandoned => {}
            () = tokio::time::sleep(max_wait) => {}
        }
    }

    /// As in Kafka, an unknown partition does not cut the wait for the others short. One that has moved does.
    fn must_move(&self) -> bool {
        self.sources.iter().any(|source| {
            source.nearer.is_some()
                || matches!(
                    source.replica,
                    Err(ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::KAFKA_STORAGE_ERROR)
                )
        })
    }

    async fn ready(&self, min_bytes: usize) {
        let watch = Watch::new(self.known().map(|(_, replica)| replica.clone()).collect());
        while !self.is_ready(min_bytes) {
            watch.changed().await;
        }
    }

    fn is_ready(&self, min_bytes: usize) -> bool {
        let mut available = 0;
        min_bytes == 0
            || self.known().any(|(wanted, replica)| {
                match replica.locate(wanted.reader, self.may_use_followers) {
                    Err(_) => true,
                    Ok(bounds) if wanted.reader.offset >= bounds.end(self.isolation) => false,
                    Ok(_) if min_bytes == 1 => true,
                    Ok(_) => {
                        available +=
                            replica.log().bytes_from(wanted.reader.offset).min(wanted.max_bytes as u64);
                        available >= min_bytes as u64
                    }
                }
            })
    }

    /// One outcome for each partition, in order.
    pub async fn read(&self, max_bytes: usize) -> Vec<Outcome> {
        let (mut outcomes, mut room) = (Vec::with_capacity(self.sources.len()), Room::new(max_bytes));
        for index in 0..self.sources.len() {
            outcomes.push(self.read_one(index, &mut room).await.unwrap_or_else(|mismatch| match mismatch {
                // As in Kafka, a consumer is not told the range.
                Mismatch::OutOfRange(_) => Outcome::Unread(ErrorCode::OFFSET_OUT_OF_RANGE.into()),
                other => Outcome::Unread(other),
            }));
        }
        outcomes
    }

    async fn read_one(&self, index: usize, room: &mut Room) -> Result<Outcome, Mismatch> {
        let source = &self.sources[index];
        let (replica, wanted) = (source.replica.as_ref().map_err(|code| *code)?, source.wanted);
        let bounds = replica.locate(wanted.reader, self.may_use_followers)?;
        if let Some(follower) = source.nearer {
            return Ok(Outcome::Redirected(bounds, follower));
        }
        let from = match (self.downloads.get(&index), source.remote_until) {
            (Some(Err(code)), _) => return Err((*code).into()),
            // Compaction has left nothing there.
            (Some(Ok(Some(fetched))), Some(until)) if fetched.batches.is_empty() => until,
            (Some(Ok(Some(fetched))), _) => {
                let slice = room.take_batches(&fetched.batches, wanted.max_bytes);
                let aborted = if slice.is_empty() { Vec::new() } else { fetched.aborted.clone() };
                return Ok(self.outcome(bounds, slice, aborted));
            }
            _ => wanted.reader.offset,
        };
        if from < bounds.local_start {
            return Ok(self.outcome(bounds, Slice::Empty, Vec::new()));
        }
        let (log, range) = (replica.log(), from..bounds.end(self.isolation));
        let read = match self.isolation {
            Isolation::ReadUncommitted => {
                room.read(log, range, wanted.max_bytes).await.map(|slice| (slice, Vec::new()))
            }
            Isolation::ReadCommitted => room.read_committed(log, range, wanted.max_bytes).await,
        };
        // After an unclean election, the offsets that were committed may hold uncommitted records.
        if !matches!(read, Ok((Slice::Empty, _))) && replica.high_watermark() < bounds.high_watermark {
            return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER.into());
        }
        match read {
            // The log was cut or offloaded meanwhile. A follower leaves the verdict on a cut to the leader.
            Err(ErrorCode::OFFSET_OUT_OF_RANGE) => {
                match replica.locate(wanted.reader, self.may_use_followers)? {
                    bounds if from < bounds.local_start => Ok(self.outcome(bounds, Slice::Empty, Vec::new())),
                    _ => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER.into()),
                }
            }
            Err(code) => Err(code.into()),
            Ok((slice, aborted)) => {
                if let Some(time) = replica.meters().note_read(from, slice.len()) {
                    self.latencies.end_to_end.observe(time);
                }
                Ok(self.outcome(bounds, slice, aborted))
            }
        }
    }

    fn outcome(&self, bounds: Bounds, slice: Slice, aborted: Vec<Aborted>) -> Outcome {
        match self.isolation {
            Isolation::ReadUncommitted => Outcome::Records(bounds, slice),
            Isolation::ReadCommitted => Outcome::Stable(bounds, slice, aborted),
        }
    }
}
