//! Reading records for consumers: what a fetch wants, when it is ready, and what it gets.

mod sessions;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use kasen_log::{Aborted, Log, Slice};
use kasen_metadata::Image;
use kasen_replication::{Bounds, Isolation, Mismatch, Reader, Replica, Report, Watch};
use kasen_wire::access::Operation;
use kasen_wire::{ErrorCode, NodeId, Offset, TopicId};

pub use sessions::Sessions;

use crate::api::Caller;
use crate::view::{HostedTopic, View};

/// Each file range in a response holds a descriptor until it is sent, so further ones are copied.
const MAX_FILES_PER_RESPONSE: usize = 64;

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
    Unread(Mismatch),
}

pub struct Fetch<'a> {
    sources: Vec<Source<'a>>,
    isolation: Isolation,
    may_use_followers: bool,
}

struct Source<'a> {
    wanted: &'a Wanted,
    replica: Result<Arc<Replica>, ErrorCode>,
    nearer: Option<NodeId>,
}

impl<'a> Fetch<'a> {
    /// Permissions are checked here, on every fetch, so that a session does not outlast them.
    pub fn new(
        caller: &Caller,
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
                Source { wanted, replica, nearer: None }
            }));
        }
        Fetch { sources, isolation, may_use_followers }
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
        for Source { wanted, replica, nearer } in &mut self.sources {
            *nearer =
                replica.as_ref().ok().and_then(|replica| replica.follower_for(wanted.reader.offset, is_near));
        }
    }

    fn known(&self) -> impl Iterator<Item = (&Wanted, &Arc<Replica>)> {
        self.sources.iter().filter_map(|source| Some((source.wanted, source.replica.as_ref().ok()?)))
    }

    /// Waits until there are `min_bytes` to read or something to report, or until the sender has gone.
    pub async fn wait(&self, min_bytes: usize, max_wait: Duration, abandoned: impl Future<Output = ()>) {
        // As in Kafka, an unknown partition does not cut the wait for the others short. One that has moved does.
        let must_move = |source: &Source| {
            source.nearer.is_some()
                || matches!(
                    source.replica,
                    Err(ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::KAFKA_STORAGE_ERROR)
                )
        };
        if max_wait.is_zero()
            || self.known().next().is_none()
            || self.is_ready(min_bytes)
            || self.sources.iter().any(must_move)
        {
            return;
        }
        let watch = Watch::new(self.known().map(|(_, replica)| replica.clone()).collect());
        let ready = async {
            while !self.is_ready(min_bytes) {
                watch.changed().await;
            }
        };
        tokio::select! {
            biased;
            () = ready => {}
            () = abandoned => {}
            () = tokio::time::sleep(max_wait) => {}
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
        for source in &self.sources {
            outcomes.push(self.read_one(source, &mut room).await.unwrap_or_else(|mismatch| match mismatch {
                // As in Kafka, a consumer is not told the range.
                Mismatch::OutOfRange(_) => Outcome::Unread(ErrorCode::OFFSET_OUT_OF_RANGE.into()),
                other => Outcome::Unread(other),
            }));
        }
        outcomes
    }

    async fn read_one(&self, source: &Source<'_>, room: &mut Room) -> Result<Outcome, Mismatch> {
        let (replica, wanted) = (source.replica.as_ref().map_err(|code| *code)?, source.wanted);
        let bounds = replica.locate(wanted.reader, self.may_use_followers)?;
        if let Some(follower) = source.nearer {
            return Ok(Outcome::Redirected(bounds, follower));
        }
        let (log, range) = (replica.log(), wanted.reader.offset..bounds.end(self.isolation));
        let read = match self.isolation {
            Isolation::ReadUncommitted => {
                room.read(log, range, wanted.max_bytes).await.map(|slice| (slice, None))
            }
            Isolation::ReadCommitted => room
                .read_committed(log, range, wanted.max_bytes)
                .await
                .map(|(slice, aborted)| (slice, Some(aborted))),
        };
        // After an unclean election, the offsets that were committed may hold uncommitted records.
        if !matches!(read, Ok((Slice::Empty, _))) && replica.high_watermark() < bounds.high_watermark {
            return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER.into());
        }
        match read {
            // The log was cut meanwhile, and a follower leaves that verdict to the leader.
            Err(ErrorCode::OFFSET_OUT_OF_RANGE) => {
                replica.locate(wanted.reader, self.may_use_followers)?;
                Err(ErrorCode::NOT_LEADER_OR_FOLLOWER.into())
            }
            Err(code) => Err(code.into()),
            Ok((slice, None)) => Ok(Outcome::Records(bounds, slice)),
            Ok((slice, Some(aborted))) => Ok(Outcome::Stable(bounds, slice, aborted)),
        }
    }
}

/// What is left of one response's limits. Its first batch is returned whole, whatever they are.
pub struct Room {
    max_bytes: usize,
    bytes: usize,
    files: usize,
}

impl Room {
    pub fn new(max_bytes: usize) -> Room {
        Room { max_bytes, bytes: 0, files: 0 }
    }

    pub fn is_used(&self) -> bool {
        self.bytes > 0
    }

    pub async fn read(
        &mut self,
        log: &Log,
        range: Range<Offset>,
        max_bytes: usize,
    ) -> Result<Slice, ErrorCode> {
        let read = log.read(range.start, range.end, self.limit(max_bytes), !self.is_used()).await;
        self.take(read.map_err(|error| error.code())?)
    }

    async fn read_committed(
        &mut self,
        log: &Log,
        range: Range<Offset>,
        max_bytes: usize,
    ) -> Result<(Slice, Vec<Aborted>), ErrorCode> {
        let read = log.read_committed(range.start, range.end, self.limit(max_bytes), !self.is_used()).await;
        let (slice, aborted) = read.map_err(|error| error.code())?;
        Ok((self.take(slice)?, aborted))
    }

    fn limit(&self, max_bytes: usize) -> usize {
        max_bytes.min(self.max_bytes.saturating_sub(self.bytes))
    }

    fn take(&mut self, slice: Slice) -> Result<Slice, ErrorCode> {
        let slice = match slice {
            // The log hands out a file range only if it is cached, so this read does not wait for the disk.
            Slice::File(range) if self.files == MAX_FILES_PER_RESPONSE => {
                Slice::Memory(range.read().map_err(|_| ErrorCode::KAFKA_STORAGE_ERROR)?.into())
            }
            slice => slice,
        };
        self.bytes += slice.len();
        self.files += usize::from(matches!(slice, Slice::File(_)));
        Ok(slice)
    }
}
