//! Whether a reader may read here, and whether its place is one that this log knows.

use kasen_env::planted::{self, Bug};
use kasen_log::Log;
use kasen_wire::{ErrorCode, LeaderEpoch, NodeId, Offset};

use super::{Replica, Standing, State};

/// Where a consumer or a follower stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reader {
    /// The leader epoch that it believes current, or `NONE`.
    pub epoch: LeaderEpoch,
    pub offset: Offset,
    /// Of the record before `offset`, or `NONE`.
    pub last_epoch: LeaderEpoch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    /// Of the partition.
    pub log_start: Offset,
    /// The records before it are only in the bucket.
    pub local_start: Offset,
    pub high_watermark: Offset,
    /// Below it, every transaction has a committed marker.
    pub last_stable: Offset,
}

impl Bounds {
    /// As one replica tells them to another, which works out its last stable offset by itself.
    pub fn between_replicas(log_start: Offset, high_watermark: Offset) -> Bounds {
        Bounds { log_start, local_start: log_start, high_watermark, last_stable: Offset::NONE }
    }

    /// Where a consumer must stop.
    pub fn end(&self, isolation: Isolation) -> Offset {
        match isolation {
            Isolation::ReadUncommitted => self.high_watermark,
            Isolation::ReadCommitted if planted::has(Bug::ServeUnstable) => self.high_watermark,
            Isolation::ReadCommitted => self.last_stable,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    ReadUncommitted,
    ReadCommitted,
}

impl Isolation {
    /// From a request's isolation level. An unknown one gets the stricter.
    pub fn of_level(level: i8) -> Isolation {
        if level == 0 { Isolation::ReadUncommitted } else { Isolation::ReadCommitted }
    }
}

/// Why nothing can be read from a reader's place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mismatch {
    Refused(ErrorCode),
    OutOfRange(Bounds),
    /// The largest epoch that is not above the reader's last, and where it ends here.
    Diverged(Bounds, LeaderEpoch, Offset),
    /// Only the bucket has what a follower needs next, so it has to begin again at the local start.
    Offloaded(Bounds),
}

impl From<ErrorCode> for Mismatch {
    fn from(code: ErrorCode) -> Mismatch {
        Mismatch::Refused(code)
    }
}

impl Reader {
    pub(super) fn find(
        self,
        log: &Log,
        end_of: impl Fn(&Log, LeaderEpoch) -> Option<(LeaderEpoch, Offset)>,
        (bounds, log_end): (Bounds, Offset),
    ) -> Result<Bounds, Mismatch> {
        if self.offset < bounds.log_start {
            return Err(Mismatch::OutOfRange(bounds));
        }
        if self.last_epoch >= LeaderEpoch(0) {
            let (epoch, end) = end_of(log, self.last_epoch).ok_or(Mismatch::OutOfRange(bounds))?;
            if epoch < self.last_epoch || end < self.offset {
                return Err(Mismatch::Diverged(bounds, epoch, end));
            }
        }
        if self.offset > log_end { Err(Mismatch::OutOfRange(bounds)) } else { Ok(bounds) }
    }
}

impl Replica {
    /// With the log's end.
    pub(super) fn extent(&self, state: &State, high_watermark: Offset) -> (Bounds, Offset) {
        let offsets = self.log.offsets();
        let log_start = self.partition_start(state, offsets.start);
        let local_start = offsets.start.max(log_start);
        let high_watermark = high_watermark.max(local_start);
        let last_stable = self.log.last_stable(high_watermark).clamp(local_start, high_watermark);
        (Bounds { log_start, local_start, high_watermark, last_stable }, offsets.end)
    }

    fn find_for_consumer(
        &self,
        state: &State,
        reader: Reader,
        high_watermark: Offset,
    ) -> Result<Bounds, Mismatch> {
        let bounds = reader.find(&self.log, Log::end_of_epoch, self.extent(state, high_watermark))?;
        let is_in_hole =
            state.tiering.is_some_and(|it| (it.end..bounds.local_start).contains(&reader.offset));
        if is_in_hole { Err(ErrorCode::KAFKA_STORAGE_ERROR.into()) } else { Ok(bounds) }
    }

    /// What a consumer may read, here or in the bucket. A follower serves it only while it is in sync and hears
    /// from its leader.
    pub fn locate(&self, reader: Reader, may_use_follower: bool) -> Result<Bounds, Mismatch> {
        let state = self.state.lock();
        state.standing.check_epoch(reader.epoch)?;
        let ask_the_leader = Mismatch::Refused(ErrorCode::NOT_LEADER_OR_FOLLOWER);
        match state.standing {
            Standing::Leading(_) if planted::has(Bug::ServeUncommitted) => {
                self.find_for_consumer(&state, reader, self.log.offsets().end)
            }
            Standing::Leading(_) => self.find_for_consumer(&state, reader, state.high_watermark),
            // Only the leader can tell that a place is wrong, and not just unknown here so far.
            Standing::Following { terms, is_fed: true } if terms.is_in_sync && may_use_follower => {
                self.find_for_consumer(&state, reader, state.high_watermark).map_err(|_| ask_the_leader)
            }
            _ => Err(ask_the_leader),
        }
    }

    /// The current epoch and bounds, for a request whose sender believes in the given epoch.
    pub fn leader_bounds(&self, believed: LeaderEpoch) -> Result<(LeaderEpoch, Bounds), ErrorCode> {
        let mut state = self.state.lock();
        let epoch = state.standing.leader(believed)?.terms.epoch;
        Ok((epoch, self.extent(&state, state.high_watermark).0))
    }

    /// Of the in-sync followers that `is_near` accepts and that hold `offset`, the one that is furthest.
    pub fn follower_for(&self, offset: Offset, is_near: impl Fn(NodeId) -> bool) -> Option<NodeId> {
        let Standing::Leading(leader) = &self.state.lock().standing else { return None };
        let able = leader.followers.iter().filter(|follower| {
            leader.terms.in_sync_followers.contains(&follower.node)
                && (follower.start..=follower.end).contains(&offset)
                && is_near(follower.node)
        });
        able.max_by_key(|follower| follower.end).map(|follower| follower.node)
    }

    /// Whether a new leader's high watermark may still be below one that its predecessor has shown.
    pub fn may_understate_end(&self) -> bool {
        let state = self.state.lock();
        !matches!(&state.standing, Standing::Leading(leader) if state.high_watermark >= leader.epoch_start)
    }
}
