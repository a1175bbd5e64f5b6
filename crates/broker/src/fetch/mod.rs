//! Reading records for consumers: what a fetch wants, when it is ready, and what it gets.

mod sessions;

use std::sync::Arc;
use std::time::Duration;

use kasen_log::Slice;
use kasen_replication::{Replica, Watch};
use kasen_wire::{ErrorCode, LeaderEpoch, Offset, TopicId};

pub use sessions::{Plan, Sessions};

use crate::view::View;

/// Each file range in a response holds a descriptor until it is sent, so further ones are copied.
const MAX_FILES_PER_RESPONSE: usize = 64;

/// Newer requests name a topic by id, older ones by name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TopicRef {
    Name(Arc<str>),
    Id(TopicId),
}

/// What a fetch wants from one partition.
#[derive(Clone)]
pub struct Wanted {
    pub topic: TopicRef,
    pub partition: i32,
    pub offset: Offset,
    pub max_bytes: usize,
    pub current_leader_epoch: LeaderEpoch,
    pub last_fetched_epoch: LeaderEpoch,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Bounds {
    pub log_start: Offset,
    pub high_watermark: Offset,
}

pub enum Outcome {
    Records(Bounds, Slice),
    /// The reader's last epoch ended, here, at the given offset, and it has read past that.
    Diverged(Bounds, LeaderEpoch, Offset),
    Failed(ErrorCode),
}

pub struct Fetch<'a> {
    sources: Vec<(&'a Wanted, Result<Arc<Replica>, ErrorCode>)>,
}

impl<'a> Fetch<'a> {
    pub fn new(view: &View, wanted: &'a [Wanted]) -> Fetch<'a> {
        let sources = wanted.iter().map(|wanted| {
            let topic = match &wanted.topic {
                TopicRef::Name(name) => view.topic(name),
                TopicRef::Id(id) => view.topic_by_id(*id),
            };
            (wanted, topic.and_then(|topic| topic.replica(wanted.partition).cloned()))
        });
        Fetch { sources: sources.collect() }
    }

    /// Refuses every known partition of a sender that claims to be a follower, since none has one.
    pub fn refuse_follower(&mut self) {
        for (wanted, source) in &mut self.sources {
            let Ok(replica) = source else { continue };
            *source = Err(match replica.check_leader(wanted.current_leader_epoch) {
                Err(code) => code,
                Ok(_) if wanted.current_leader_epoch == LeaderEpoch::NONE => {
                    ErrorCode::NOT_LEADER_OR_FOLLOWER
                }
                Ok(_) => ErrorCode::UNKNOWN_LEADER_EPOCH,
            });
        }
    }

    fn known(&self) -> impl Iterator<Item = (&Wanted, &Arc<Replica>)> {
        self.sources.iter().filter_map(|(wanted, source)| Some((*wanted, source.as_ref().ok()?)))
    }

    /// Waits until there are `min_bytes` to read or something to report, or until the sender has gone.
    pub async fn wait(&self, min_bytes: usize, max_wait: Duration, abandoned: impl Future<Output = ()>) {
        // As in Kafka, an unknown partition does not cut the wait for the others short.
        if max_wait.is_zero() || self.known().next().is_none() || self.is_ready(min_bytes) {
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
            || self.known().any(|(wanted, replica)| match locate(wanted, replica) {
                Err(_) => true,
                Ok(bounds) if wanted.offset >= bounds.high_watermark => false,
                Ok(_) if min_bytes == 1 => true,
                Ok(_) => {
                    available += replica.log().bytes_from(wanted.offset).min(wanted.max_bytes as u64);
                    available >= min_bytes as u64
                }
            })
    }

    /// One outcome for each partition, in order. The first batch is returned whole, whatever the limits.
    pub async fn read(&self, max_bytes: usize) -> Vec<Outcome> {
        let mut outcomes = Vec::with_capacity(self.sources.len());
        let (mut bytes, mut files) = (0, 0);
        for (wanted, source) in &self.sources {
            let limit = wanted.max_bytes.min(max_bytes.saturating_sub(bytes));
            let outcome = match source {
                Ok(replica) => read(wanted, replica, limit, bytes == 0, files < MAX_FILES_PER_RESPONSE).await,
                Err(code) => Outcome::Failed(*code),
            };
            if let Outcome::Records(_, slice) = &outcome {
                bytes += slice.len();
                files += usize::from(matches!(slice, Slice::File(_)));
            }
            outcomes.push(outcome);
        }
        outcomes
    }
}

/// The partition's bounds, or the outcome if it cannot be read from the wanted offset.
fn locate(wanted: &Wanted, replica: &Replica) -> Result<Bounds, Outcome> {
    let out_of_range = Outcome::Failed(ErrorCode::OFFSET_OUT_OF_RANGE);
    let (_, high_watermark) = replica.check_leader(wanted.current_leader_epoch).map_err(Outcome::Failed)?;
    let offsets = replica.log().offsets();
    let bounds = Bounds { log_start: offsets.start, high_watermark: high_watermark.max(offsets.start) };
    if wanted.offset < offsets.start {
        return Err(out_of_range);
    }
    if wanted.last_fetched_epoch >= LeaderEpoch(0) {
        let Some((epoch, end)) = replica.log().end_of_epoch(wanted.last_fetched_epoch) else {
            return Err(out_of_range);
        };
        if epoch < wanted.last_fetched_epoch || end < wanted.offset {
            return Err(Outcome::Diverged(bounds, epoch, end));
        }
    }
    if wanted.offset > offsets.end { Err(out_of_range) } else { Ok(bounds) }
}

async fn read(
    wanted: &Wanted,
    replica: &Replica,
    limit: usize,
    at_least_one: bool,
    may_hold_file: bool,
) -> Outcome {
    let bounds = match locate(wanted, replica) {
        Ok(bounds) => bounds,
        Err(outcome) => return outcome,
    };
    match replica.log().read(wanted.offset, bounds.high_watermark, limit, at_least_one).await {
        // The log hands out a file range only if it is cached, so this read does not wait for the disk.
        Ok(Slice::File(range)) if !may_hold_file => match range.read() {
            Ok(bytes) => Outcome::Records(bounds, Slice::Memory(bytes.into())),
            Err(_) => Outcome::Failed(ErrorCode::KAFKA_STORAGE_ERROR),
        },
        Ok(slice) => Outcome::Records(bounds, slice),
        Err(error) => Outcome::Failed(error.code()),
    }
}
