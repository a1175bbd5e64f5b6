//! The follower's side of replication: stating its position, and doing what the leader's answer implies.
//!
//! Do not drop these futures midway: a write that goes on without its owner could overlap the next role.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use kasen_env::planted::{self, Bug};
use kasen_log::{AppendError, LogError, Offsets};
use kasen_wire::{LeaderEpoch, NodeId, Offset};

use super::{Bounds, Guidance, Reader, Replica, Report, Standing, State, Write, counted_end};
use crate::Role;

/// One unbroken stretch of following. What was asked of the leader in one never takes effect in another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tenure {
    pub leader: NodeId,
    epoch: LeaderEpoch,
    role: u64,
}

/// What a follower tells its leader.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub reader: Reader,
    pub log_start: Offset,
    /// `NONE` until the leader has confirmed this place, which makes the leader answer without waiting.
    pub high_watermark: Offset,
    pub report: Report,
}

#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error("the replica has another role now")]
    RoleEnded,
    #[error("the leader cannot match this log at offset {0}")]
    Unmatched(Offset),
    #[error(transparent)]
    Append(#[from] AppendError),
    #[error(transparent)]
    Log(#[from] LogError),
}

impl Replica {
    /// Present while this node follows, or is about to.
    pub fn tenure(&self) -> Option<Tenure> {
        match &*self.state.lock() {
            State { next_role: Some(Role::Follower(terms)), roles, .. }
            | State { standing: Standing::Following { terms, .. }, roles, .. } => {
                Some(Tenure { leader: terms.leader, epoch: terms.epoch, role: *roles })
            }
            _ => None,
        }
    }

    pub fn copies_throttled(&self, tenure: Tenure) -> bool {
        let state = self.state.lock();
        state.roles == tenure.role
            && matches!(state.standing, Standing::Following { terms, .. } if terms.is_throttled)
    }

    pub(super) fn begin_copy(self: &Arc<Self>, tenure: Tenure) -> Result<Write<'_>, CopyError> {
        let mut state = self.state.lock();
        match state.standing {
            Standing::Following { .. } if state.roles == tenure.role => Ok(self.begin_write(&mut state)),
            _ => Err(CopyError::RoleEnded),
        }
    }

    /// Where to fetch from. The leader counts all before it as copied, so it is synced if the topic asks.
    pub async fn position(self: &Arc<Self>, tenure: Tenure) -> Result<Position, CopyError> {
        self.settled().await;
        let _write = self.begin_copy(tenure)?;
        if planted::has(Bug::TruncateToHighWatermark) && !self.is_fed() {
            self.log.truncate(self.high_watermark()).await?;
        }
        let (last_epoch, end) = self.log.position();
        if counted_end(&self.log) < end && !planted::has(Bug::ReportBeforeSync) {
            self.log.sync(end + -1).await?;
        }
        let (log_start, report, is_start_unsaved) = {
            let state = self.state.lock();
            (self.log.offsets().start, self.report(&state), state.is_start_unsaved)
        };
        if is_start_unsaved {
            self.log.offload_before(log_start).await?;
            self.state.lock().is_start_unsaved = false;
        }
        Ok(Position {
            reader: Reader { epoch: tenure.epoch, offset: end, last_epoch },
            log_start,
            high_watermark: if self.is_fed() { self.high_watermark() } else { Offset::NONE },
            report,
        })
    }

    /// After a failure the log may show a start that a crash would undo, which the leader must not be told.
    async fn save_start(&self, start: Offset) -> Result<(), LogError> {
        let outcome = self.log.delete_before(start).await;
        self.state.lock().is_start_unsaved = outcome.is_err();
        outcome.map(drop)
    }

    pub(super) fn is_fed(&self) -> bool {
        matches!(self.state.lock().standing, Standing::Following { is_fed: true, .. })
    }

    /// Stores what the leader sent after agreeing with this replica's position.
    pub async fn copy(
        self: &Arc<Self>,
        tenure: Tenure,
        records: &Bytes,
        leader: Bounds,
        Guidance { source, clearance }: Guidance,
    ) -> Result<(), CopyError> {
        let _write = self.begin_copy(tenure)?;
        match self.drop_if_passed_over(source, leader.log_start).await {
            Ok(false) => {}
            outcome => {
                self.lose_contact(tenure);
                self.fit_high_watermark();
                return Ok(outcome.map(drop)?);
            }
        }
        if !records.is_empty() {
            let Offsets { start, end, .. } = self.log.offsets();
            self.log.inherit(source).await?;
            let copied = match self.log.append_replicated(records, tenure.epoch).await {
                // The logs differ before the leader's start, where epochs cannot show it.
                Err(AppendError::Overlap { end, .. }) if end == leader.log_start => {
                    self.log.restart_at(end).await?;
                    self.log.append_replicated(records, tenure.epoch).await?
                }
                outcome => outcome?,
            };
            if end <= start.max(leader.log_start) {
                self.log.inherit_all(source).await?;
            }
            if copied.must_sync && !planted::has(Bug::ReportBeforeSync) {
                self.log.sync(copied.end + -1).await?;
            }
        }
        let offsets = self.log.offsets();
        // First, because the records below the leader's start were never compared with its own.
        if leader.log_start.min(offsets.end) > offsets.start {
            self.save_start(leader.log_start.min(offsets.end)).await?;
        }
        let mut state = self.state.lock();
        (state.leader_high_watermark, state.clearance) = (leader.high_watermark, clearance);
        self.raise_high_watermark(&mut state, leader.high_watermark.min(offsets.end));
        if let Standing::Following { is_fed, .. } = &mut state.standing {
            *is_fed = true;
        }
        Ok(())
    }

    /// Cuts what the leader lacks, given its log from the start to the end of the epoch `agreed`. The logs
    /// may still differ before that, which the next fetch finds out.
    pub async fn rewind(
        self: &Arc<Self>,
        tenure: Tenure,
        agreed: LeaderEpoch,
        Range { start: leader_start, end: leader_end }: Range<Offset>,
    ) -> Result<(), CopyError> {
        let _write = self.begin_copy(tenure)?;
        let Offsets { start, end, .. } = self.log.offsets();
        let own_end = self.log.end_of_epoch(agreed).map_or(end, |(_, own_end)| own_end);
        let to = own_end.min(leader_end);
        let outcome = match to {
            Offset(..0) => return Err(CopyError::Unmatched(end)),
            // The logs differ where one of them has deleted its records, or an unclean election has replaced some
            // for whose sake compaction has removed earlier ones. So all is copied again.
            _ if start == end || to < start || leader_end < leader_start || self.log.may_rely_on(to) => {
                self.log.restart_at(leader_start).await.map(|()| leader_start)
            }
            _ if to < end => self.log.truncate(to).await,
            _ => return Err(CopyError::Unmatched(end)),
        };
        let committed = self.fit_high_watermark();
        let (log, to) = (&self.log.id().partition, outcome?);
        tracing::info!(%log, from = %end, %to, "truncated a log that had diverged from its leader's");
        if to < committed {
            tracing::warn!(%log, %to, %committed, "dropped committed records that the elected leader lacks");
        }
        Ok(())
    }

    /// Starts again at the leader's first offset, if this log ends before it, is empty, or has left records
    /// to a bucket that no longer has them.
    pub async fn start_over(self: &Arc<Self>, tenure: Tenure, leader_start: Offset) -> Result<(), CopyError> {
        let _write = self.begin_copy(tenure)?;
        let offsets = self.log.offsets();
        let is_useless = offsets.end < leader_start
            || offsets.start >= offsets.end
            || self.log.offloaded_before() > leader_start;
        if leader_start < Offset(0) || !is_useless {
            return Err(CopyError::Unmatched(offsets.end));
        }
        let outcome = self.log.restart_at(leader_start).await;
        self.fit_high_watermark();
        outcome?;
        tracing::info!(log = %self.log.id().partition, %leader_start, "copying again from the leader's first offset");
        Ok(())
    }

    /// Returns what it was before.
    pub(super) fn fit_high_watermark(&self) -> Offset {
        let (mut state, offsets) = (self.state.lock(), self.log.offsets());
        let before = state.high_watermark;
        state.high_watermark = before.clamp(offsets.start, offsets.end);
        state.wake_watchers();
        before
    }

    /// Sends consumers back to the leader until it has answered again.
    pub fn lose_contact(&self, tenure: Tenure) {
        let mut state = self.state.lock();
        if state.roles == tenure.role
            && let Standing::Following { is_fed, .. } = &mut state.standing
            && std::mem::take(is_fed)
        {
            state.wake_watchers();
        }
    }
}
