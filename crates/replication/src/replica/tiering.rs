//! A replica whose older records are in the bucket. Its log's start is then only the local one.

use std::sync::Arc;

use bytes::Bytes;
use kasen_log::{LogError, Prefix};
use kasen_wire::{LeaderEpoch, Offset};

use super::{CopyError, Replica, Standing, State, Tenure};
use crate::Role;

/// What the metadata says of the partition's part in the bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tiering {
    /// The partition's first offset. It may pass `end`.
    pub start: Offset,
    pub end: Offset,
    /// Of the record before `end`, or `NONE`.
    pub last_epoch: LeaderEpoch,
    /// Tiering has been turned off, so no more records leave the replicas for the bucket.
    pub is_returning: bool,
    /// The bucket may reach further than this says.
    pub is_in_doubt: bool,
    /// Tells one return from the next.
    pub revision: u64,
}

/// Which way a replica's local start may move after it was reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Course {
    Unknown,
    Offloading,
    /// With the revision that the replica has seen.
    Returning(u64),
}

impl Course {
    /// As a follower's fetch has it.
    pub fn code(self) -> i64 {
        match self {
            Course::Unknown => 0,
            Course::Offloading => -1,
            Course::Returning(revision) => revision as i64 + 1,
        }
    }

    pub fn of_code(code: i64) -> Course {
        match code {
            -1 => Course::Offloading,
            1.. => Course::Returning(code as u64 - 1),
            _ => Course::Unknown,
        }
    }
}

impl Tiering {
    pub(super) fn has_records(&self) -> bool {
        self.start < self.end
    }

    /// No replica needs the records below it.
    pub(super) fn covered(&self) -> Offset {
        self.start.max(self.end)
    }
}

impl State {
    pub(super) fn course(&self) -> Course {
        match self.tiering.filter(|_| self.start_moves == 0) {
            None => Course::Unknown,
            Some(Tiering { is_returning: false, .. }) => Course::Offloading,
            Some(Tiering { revision, .. }) => Course::Returning(revision),
        }
    }

    fn awaits_bucket_to_lead(&self) -> bool {
        matches!(self.next_role, Some(Role::Leader(_)))
    }
}

/// Keeps the local start from being relied on.
struct StartMove<'a>(&'a Replica);

impl Drop for StartMove<'_> {
    fn drop(&mut self) {
        self.0.state.lock().start_moves -= 1;
    }
}

impl Replica {
    /// Comes before the role that the same metadata gives.
    pub fn set_tiering(self: &Arc<Self>, tiering: Option<Tiering>) {
        let state = &mut *self.state.lock();
        let earlier = std::mem::replace(&mut state.tiering, tiering);
        if earlier == tiering {
            return;
        }
        if let Some(tiering) = tiering {
            self.log.forget_epochs_before(tiering.start);
        }
        let must_wait = self.must_wait_to_lead(state);
        if let Standing::Leading(leader) = &mut state.standing {
            leader.tell_followers(self.key());
            if earlier.map(|it| it.is_returning) != tiering.map(|it| it.is_returning) {
                leader.followers.iter_mut().for_each(|follower| follower.report.course = Course::Unknown);
            }
            if must_wait {
                state.next_role = Some(Role::Leader(leader.terms.clone()));
                state.standing = Standing::Idle;
            }
        }
        self.take_next_role(state);
        state.wake_watchers();
    }

    pub fn tiering(&self) -> Option<Tiering> {
        self.state.lock().tiering
    }

    /// The partition's first offset, which may be in the bucket.
    pub fn start(&self) -> Offset {
        self.partition_start(&self.state.lock(), self.log.offsets().start)
    }

    pub(super) fn partition_start(&self, state: &State, local_start: Offset) -> Offset {
        match state.tiering {
            None => local_start,
            // A follower may have begun at the end of an upload that its metadata does not show yet.
            Some(it) if it.has_records() || matches!(state.standing, Standing::Following { .. }) => it.start,
            Some(it) => it.start.max(local_start),
        }
    }

    /// Whether its log ends before the bucket's records do or may do, or disagrees with them. It does not lead
    /// until that has been mended.
    pub fn lacks_bucket(&self) -> bool {
        self.must_wait_to_lead(&self.state.lock())
    }

    pub(super) fn must_wait_to_lead(&self, state: &State) -> bool {
        state.tiering.is_some_and(|it| it.is_in_doubt) || self.is_lacking(state)
    }

    pub(super) fn is_lacking(&self, state: &State) -> bool {
        state.tiering.is_some_and(|it| self.log.offsets().end < it.covered() || self.disagrees_with(it))
    }

    fn disagrees_with(&self, tiering: Tiering) -> bool {
        tiering.has_records() && self.log.contradicts(tiering.last_epoch, tiering.end)
    }

    /// Whether beginning again at `offset` loses nothing but what the bucket has or has replaced.
    fn gains_by_restart(&self, tiering: Tiering, offset: Offset) -> bool {
        (tiering.start..=tiering.covered()).contains(&offset)
            && (self.log.offsets().end < offset || self.disagrees_with(tiering))
    }

    /// Lets an elected replica that lacks the bucket begin again at its `end`, and lead. Where the bucket has
    /// no records, `snapshot` may be empty. It does nothing to any other replica.
    pub async fn adopt(self: &Arc<Self>, end: Offset, snapshot: Bytes) -> Result<(), LogError> {
        let permitted = self.wait_for(|state| {
            let gains = state.tiering.is_some_and(|it| self.gains_by_restart(it, end));
            if !(gains && state.awaits_bucket_to_lead()) {
                return Some(None);
            }
            // The writes of its earlier role come first.
            (state.writes == 0).then(|| Some(self.begin_write(state)))
        });
        let Some(_write) = permitted.await else { return Ok(()) };
        self.restart_from(end, snapshot).await
    }

    /// Whether a follower would copy less by taking the bucket's snapshot.
    pub fn can_skip_to_bucket(&self) -> bool {
        let state = self.state.lock();
        state.tiering.is_some_and(|it| it.has_records() && !it.is_returning) && self.is_lacking(&state)
    }

    /// What `adopt` is to a leader. It comes between an answer and the next request.
    pub async fn skip_to_bucket(
        self: &Arc<Self>,
        tenure: Tenure,
        end: Offset,
        snapshot: Bytes,
    ) -> Result<(), CopyError> {
        let _write = self.begin_copy(tenure)?;
        if self.tiering().is_some_and(|it| !it.is_returning && self.gains_by_restart(it, end)) {
            self.lose_contact(tenure);
            self.restart_from(end, snapshot).await?;
        }
        Ok(())
    }

    /// Begins again at the leader's local start, because the records before it are only in the bucket.
    pub async fn skip_to_leader(
        self: &Arc<Self>,
        tenure: Tenure,
        local_start: Offset,
        snapshot: Bytes,
    ) -> Result<(), CopyError> {
        let _write = self.begin_copy(tenure)?;
        let end = self.log.offsets().end;
        if local_start < end {
            return Err(CopyError::Unmatched(end));
        }
        self.lose_contact(tenure);
        Ok(self.restart_from(local_start, snapshot).await?)
    }

    async fn restart_from(&self, offset: Offset, snapshot: Bytes) -> Result<(), LogError> {
        let earlier_end = self.log.offsets().end;
        let outcome = match snapshot.is_empty() {
            true => self.log.restart_at(offset).await,
            false => self.log.restart_from(offset, snapshot).await,
        };
        self.fit_high_watermark();
        outcome?;
        let log = &self.log.id().partition;
        tracing::info!(%log, %offset, %earlier_end, "beginning again after records that the bucket holds");
        Ok(())
    }

    /// Durably drops the records below the partition's start, and the whole segments below `offset` that the
    /// bucket holds. While returning, it drops only the former.
    pub async fn offload_before(self: &Arc<Self>, offset: Offset) -> Result<(), LogError> {
        let (start, _moving) = {
            let state = &mut *self.state.lock();
            // Until its log agrees with the bucket, nothing says that these are the same records.
            let Some(tiering) = state.tiering.filter(|_| !self.is_lacking(state)) else { return Ok(()) };
            let copied = self.log.segment_boundary_below(offset.min(tiering.end));
            let copied = copied.filter(|_| !tiering.is_returning).unwrap_or(Offset(0));
            let (start, before) = (copied.max(offset.min(tiering.start)), self.log.deleted_before());
            if start <= before && !state.is_start_unsaved {
                return Ok(());
            }
            (start.max(before), self.begin_start_move(state))
        };
        let outcome = self.log.offload_before(start).await;
        let state = &mut *self.state.lock();
        state.is_start_unsaved = outcome.is_err();
        self.raise_high_watermark(state, self.log.offsets().start);
        if let Some(tiering) = state.tiering {
            self.log.forget_epochs_before(tiering.start);
        }
        outcome
    }

    /// Durably puts records from the bucket back before the local start.
    pub async fn prepend(self: &Arc<Self>, prefix: Prefix) -> Result<(), LogError> {
        let (start, _moving) = {
            let state = &mut *self.state.lock();
            if !state.tiering.is_some_and(|tiering| tiering.is_returning) {
                return Ok(());
            }
            (prefix.offsets.start, self.begin_start_move(state))
        };
        let outcome = self.log.prepend(prefix).await;
        self.state.lock().is_start_unsaved |= outcome.is_err() && self.log.offsets().start == start;
        outcome
    }

    fn begin_start_move(&self, state: &mut State) -> StartMove<'_> {
        state.start_moves += 1;
        StartMove(self)
    }

    /// The lowest and the highest local start of a leader and all its followers. `None` until each has reported
    /// one that is on the leader's course. Each call asks the followers to report again.
    pub fn starts(&self) -> Option<(Offset, Offset)> {
        let state = &mut *self.state.lock();
        let (course, own) = (state.course(), self.log.offsets().start);
        let Standing::Leading(leader) = &mut state.standing else { return None };
        for follower in &mut leader.followers {
            follower.is_prompted = true;
            follower.tell(self.key());
        }
        if course == Course::Unknown || state.is_start_unsaved {
            return None;
        }
        leader.followers.iter().try_fold((own, own), |(lowest, highest), follower| {
            (follower.report.course == course)
                .then(|| (follower.start.min(lowest), follower.start.max(highest)))
        })
    }
}
