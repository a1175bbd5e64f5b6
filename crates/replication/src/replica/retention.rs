//! Moving the log's start. The leader decides, and followers learn the new start with their next fetch.

use std::sync::Arc;

use kasen_log::LogError;
use kasen_wire::{ErrorCode, LeaderEpoch, Offset};

use super::{Replica, Standing, State};

impl Replica {
    /// A follower keeps all that its leader has, since consumers are sent to it and it may be elected.
    pub async fn enforce_retention(&self) -> Result<(), LogError> {
        let start = self.log.offsets().start;
        if self.tenure().is_some() || self.tiering().is_some() {
            return self.log.enforce_retention_below(start).await;
        }
        let outcome = self.log.enforce_retention().await;
        if self.log.offsets().start > start
            && let Standing::Leading(leader) = &mut self.state.lock().standing
        {
            leader.tell_followers(self.key());
        }
        outcome
    }

    /// The offset below which `delete_before` would delete, if it may.
    pub fn check_deletion(&self, offset: Offset) -> Result<Offset, ErrorCode> {
        self.permit_deletion(&mut self.state.lock(), offset)
    }

    fn permit_deletion(&self, state: &mut State, offset: Offset) -> Result<Offset, ErrorCode> {
        state.standing.leader(LeaderEpoch::NONE)?.terms.writer.admit().map_err(|error| error.code)?;
        if !self.log.config().delete && self.log.config().compact {
            return Err(ErrorCode::POLICY_VIOLATION);
        }
        let offset = if offset == Offset::NONE { state.high_watermark } else { offset };
        (Offset(0)..=state.high_watermark)
            .contains(&offset)
            .then_some(offset)
            .ok_or(ErrorCode::OFFSET_OUT_OF_RANGE)
    }

    /// Durably deletes the leader's records below `offset`, or with `NONE` all committed ones. Returns the
    /// new start.
    pub async fn delete_before(self: &Arc<Self>, offset: Offset) -> Result<Offset, ErrorCode> {
        let (offset, write) = {
            let mut state = self.state.lock();
            (self.permit_deletion(&mut state, offset)?, self.begin_write(&mut state))
        };
        let outcome = self.log.delete_before(offset).await;
        drop(write);
        let mut state = self.state.lock();
        state.wake_watchers();
        state.standing.leader(LeaderEpoch::NONE)?.tell_followers(self.key());
        outcome.map_err(|error| error.code())
    }

    /// Waits, however long, until no replica that could be elected starts below `start`.
    pub async fn deleted_everywhere(self: &Arc<Self>, start: Offset) -> Result<(), ErrorCode> {
        self.wait_for(|state| match state.standing.leader(LeaderEpoch::NONE) {
            Ok(leader) => {
                let agreed = leader.agreed(start, state.unconfirmed.as_ref(), |follower| follower.start);
                (agreed == Some(start)).then_some(Ok(()))
            }
            Err(code) => Some(Err(code)),
        })
        .await
    }
}
