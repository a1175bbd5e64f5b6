//! The horizon: tombstones and markers go only where every assigned replica has cleaned what they cancel.
//!
//! Followers report how far they are clean with each fetch, and learn the horizon from each answer.

use kasen_env::planted::{self, Bug};
use kasen_log::{Cleanliness, Clearance, LogError, Round, Turn};
use kasen_wire::{NodeId, Offset};

use super::{Course, Replica, Standing, State};

/// What a follower tells its leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Report {
    pub cleaned: Offset,
    /// As it was last told.
    pub horizon: Offset,
    /// Of the log start in the same fetch.
    pub course: Course,
    /// It counts on the bucket for the records before this.
    pub offloaded: Offset,
}

impl Report {
    pub const NONE: Report =
        Report { cleaned: Offset(0), horizon: Offset(0), course: Course::Unknown, offloaded: Offset(0) };
}

/// What a leader tells a follower.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guidance {
    /// Of the log that the records in the same answer came from.
    pub source: Cleanliness,
    pub clearance: Clearance,
}

impl Guidance {
    pub const NONE: Guidance = Guidance { source: Cleanliness::NONE, clearance: Clearance::NONE };
}

impl Replica {
    /// Begins a round of compaction, if one is due.
    pub async fn begin_compaction(
        &self,
        memory_bytes: u64,
        rolls_early: bool,
    ) -> Result<Option<Round>, LogError> {
        let clearance = {
            let state = &mut *self.state.lock();
            let clearance = self.clearance(state);
            self.prompt_followers(state, clearance);
            clearance
        };
        self.log.begin_round(Turn { memory_bytes, rolls_early, clearance }).await
    }

    /// For an answer whose records were read after the log's cleanliness had been `before`.
    pub fn guidance(&self, before: Cleanliness) -> Guidance {
        let state = self.state.lock();
        // A copy can lag behind that, and a replica that has all committed records must never drop them.
        let purged = self.log.cleanliness().purged.min(state.high_watermark);
        Guidance { source: Cleanliness { purged, ..before }, clearance: self.clearance(&state) }
    }

    /// The followers for which a leader's tombstones and markers wait, and how many offsets each has to clean.
    pub fn holdbacks(&self) -> Vec<(NodeId, i64)> {
        let Standing::Leading(leader) = &self.state.lock().standing else { return Vec::new() };
        let awaited = self.log.awaited();
        let lags = leader.followers.iter().map(|follower| (follower.node, awaited - follower.report.cleaned));
        lags.filter(|(_, lag)| *lag > 0).collect()
    }

    pub(super) fn report(&self, state: &State) -> Report {
        Report {
            cleaned: self.log.cleaned(),
            horizon: self.clearance(state).horizon,
            course: state.course(),
            offloaded: self.log.offloaded_before(),
        }
    }

    /// A follower that has not reported in this epoch, or runs a release that cannot, has cleaned nothing.
    fn clearance(&self, state: &State) -> Clearance {
        match &state.standing {
            _ if state.tiering.is_some() => Clearance::NONE,
            Standing::Leading(_) if planted::has(Bug::ForgetByAge) => {
                Clearance { horizon: self.log.cleaned(), ..Clearance::NONE }
            }
            Standing::Leading(leader) => {
                let reported = leader.followers.iter().map(|follower| follower.report.cleaned);
                Clearance {
                    horizon: reported.fold(self.log.cleaned(), Offset::min),
                    awaited: self.log.awaited(),
                }
            }
            Standing::Following { is_fed: true, .. } => state.clearance,
            Standing::Following { .. } | Standing::Idle => Clearance::NONE,
        }
    }

    /// Nothing passes between the replicas of an idle partition unless the leader asks.
    fn prompt_followers(&self, state: &mut State, clearance: Clearance) {
        let Standing::Leading(leader) = &mut state.standing else { return };
        for follower in &mut leader.followers {
            if follower.report.cleaned < clearance.awaited || follower.report.horizon != clearance.horizon {
                follower.is_prompted = true;
                follower.tell(self.key());
            }
        }
    }

    /// Drops whatever this follower holds that the leader may no longer have the tombstones or markers for.
    /// Says whether there was any, so that the answer does not fit.
    pub(super) async fn drop_if_passed_over(
        &self,
        source: Cleanliness,
        leader_start: Offset,
    ) -> Result<bool, LogError> {
        let (log, end) = (&self.log, self.log.offsets().end);
        if end >= source.purged || planted::has(Bug::KeepPassedOver) || planted::has(Bug::ForgetByAge) {
            return Ok(false);
        }
        // One that began in the bucket came with a snapshot, and a tiered log keeps its marker.
        let least = if self.tiering().is_some() { log.offsets().start } else { Offset(0) };
        let first_open = || {
            log.open_transactions().iter().map(|open| open.first_offset).filter(|first| *first >= least).min()
        };
        if !log.is_passed_over_by(source) {
            // A marker goes once its records have gone from that log, and these may be from another, or older.
            let is_same_source = self.is_fed() && log.cleanliness().purged >= source.purged;
            let Some(first) = first_open().filter(|_| !is_same_source) else { return Ok(false) };
            log.truncate(first).await?;
            if first_open().is_none() {
                return Ok(true);
            }
        }
        tracing::warn!(
            log = %log.id().partition, %end, purged = %source.purged,
            "the leader has removed tombstones or markers that this replica never got; copying it afresh"
        );
        log.restart_at(leader_start).await.map(|()| true)
    }
}
