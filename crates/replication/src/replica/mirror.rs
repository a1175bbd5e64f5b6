//! A leader that copies another cluster's partition.
//!
//! Do not drop these futures midway: a write that goes on without its owner could overlap the next role.

use std::sync::Arc;

use bytes::Bytes;
use kasen_log::{Appended, LogError};
use kasen_wire::{ApiError, ErrorCode, LeaderEpoch, Offset};

use super::append::epoch_ended;
use super::{Replica, Standing, Write};
use crate::{Acks, Writer};

impl Writer {
    /// Whether a producer may write.
    pub(super) fn admit(&self) -> Result<(), ApiError> {
        match self {
            Writer::Clients { .. } => Ok(()),
            Writer::Mirror(name) | Writer::Takeover(name) => Err(ApiError::new(
                ErrorCode::POLICY_VIOLATION,
                format!(
                    "the topic is read-only, as mirror '{name}' copies it; write to the source, or promote it"
                ),
            )),
            Writer::Promotion => Err(ApiError::new(
                ErrorCode::NOT_LEADER_OR_FOLLOWER,
                "the topic is being promoted; try again",
            )),
        }
    }
}

impl Replica {
    /// Whether it leads a partition whose transactions are another cluster's.
    pub fn is_mirrored(&self) -> bool {
        let Standing::Leading(leader) = &self.state.lock().standing else { return false };
        matches!(leader.terms.writer, Writer::Mirror(_) | Writer::Promotion)
    }

    /// Stores batches at their own offsets. They must carry `epoch`.
    pub async fn append_mirrored(
        self: &Arc<Self>,
        epoch: LeaderEpoch,
        batches: &Bytes,
    ) -> Result<(), ApiError> {
        let append = self.begin_append(epoch, Acks::All, None)?;
        let base_offset = self.log.offsets().end;
        let copied = self.log.append_replicated(batches, epoch).await?;
        let (last_offset, must_sync) = (copied.end + -1, copied.must_sync);
        self.meters.note_written(copied.bytes, last_offset);
        let appended =
            Appended { base_offset, last_offset, log_append_time: None, duplicate: false, must_sync };
        self.finish_append(append, appended).map(drop).map_err(|refusal| refusal.error)
    }

    /// Deletes what the source has, as far as it is committed here. A tiered partition keeps to its retention.
    pub async fn follow_start(self: &Arc<Self>, epoch: LeaderEpoch, start: Offset) -> Result<(), ApiError> {
        let start = start.min(self.high_watermark());
        if start <= self.log.offsets().start || self.tiering().is_some() {
            return Ok(());
        }
        let write = self.begin_leaders_write(epoch)?;
        let outcome = self.log.delete_before(start).await;
        drop(write);
        let mut state = self.state.lock();
        state.wake_watchers();
        state.standing.leader(epoch).map_err(epoch_ended)?.tell_followers(self.key());
        Ok(outcome.map(drop)?)
    }

    /// Empties the log, which then starts at `offset`.
    pub async fn begin_at(self: &Arc<Self>, epoch: LeaderEpoch, offset: Offset) -> Result<(), ApiError> {
        self.reshape(epoch, self.log.restart_at(offset)).await
    }

    /// Removes the records from `offset` on. Followers notice that by the epochs, so none may be of this one.
    pub async fn cut_at(self: &Arc<Self>, epoch: LeaderEpoch, offset: Offset) -> Result<(), ApiError> {
        self.reshape(epoch, async { self.log.truncate(offset).await.map(drop) }).await
    }

    /// Waits, however long, until every electable replica has been seen to end where this one does.
    pub async fn matched_everywhere(self: &Arc<Self>, epoch: LeaderEpoch) -> Result<(), ApiError> {
        let end = self.log.offsets().end;
        self.wait_for(|state| match state.standing.leader(epoch) {
            Ok(leader) => {
                let agreed = leader.agreed(end, state.unconfirmed.as_ref(), |follower| follower.end);
                (agreed == Some(end)).then_some(Ok(()))
            }
            Err(code) => Some(Err(epoch_ended(code))),
        })
        .await
    }

    async fn reshape(
        self: &Arc<Self>,
        epoch: LeaderEpoch,
        change: impl Future<Output = Result<(), LogError>>,
    ) -> Result<(), ApiError> {
        let _write = self.begin_leaders_write(epoch)?;
        let outcome = change.await;
        let (state, offsets) = (&mut *self.state.lock(), self.log.offsets());
        state.high_watermark = state.high_watermark.clamp(offsets.start, offsets.end);
        // It begins afresh, since what it knew of its followers is about another log.
        let leader = state.standing.leader(epoch).map_err(epoch_ended)?;
        leader.tell_followers(self.key());
        let terms = leader.terms.clone();
        self.lead(state, terms);
        Ok(outcome?)
    }

    fn begin_leaders_write(self: &Arc<Self>, epoch: LeaderEpoch) -> Result<Write<'_>, ApiError> {
        let mut state = self.state.lock();
        state.standing.leader(epoch).map_err(epoch_ended)?;
        Ok(self.begin_write(&mut state))
    }
}
