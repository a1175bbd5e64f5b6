//! Appending a shard's records, and releasing the replies once they are replicated.

use std::sync::Arc;

use kasen_metadata::OFFSETS_TOPIC;
use kasen_replication::{Acks, Written};
use kasen_wire::{ApiError, ErrorCode};

use super::{Partition, Phase, State, Term};
use crate::groups::journal::{Mark, Queued};

impl Partition {
    /// Appends until the queue is empty, without waiting for one batch to commit before the next.
    pub(super) async fn write(self: Arc<Self>) {
        let _turn = self.log_turn.lock().await;
        while let Some((Term { replica, epoch }, life, batch)) = self.next_batch() {
            let end = batch.end;
            match replica.append_in(epoch, &batch.encode().into(), Acks::All).await {
                Ok(Written { commit: None, .. }) => self.conclude(life, end, Ok(())),
                Ok(Written { commit: Some(commit), .. }) => {
                    let partition = self.clone();
                    tokio::spawn(async move { partition.conclude(life, end, commit.await) });
                }
                Err(refusal) => self.conclude(life, end, Err(refusal.error)),
            }
        }
    }

    fn next_batch(&self) -> Option<(Term, u64, Queued)> {
        let State { phase: Phase::Serving(live), life, .. } = &mut *self.state.lock() else { return None };
        let batch = live.journal.take();
        live.has_writer = batch.is_some();
        Some((live.term.clone(), *life, batch?))
    }

    fn conclude(self: &Arc<Self>, life: u64, end: Mark, outcome: Result<(), ApiError>) {
        let mut state = self.state.lock();
        let (true, Phase::Serving(live)) = (state.life == life, &state.phase) else { return };
        match outcome {
            Ok(()) => live.journal.commit(end),
            Err(error)
                if error.code == ErrorCode::NOT_LEADER_OR_FOLLOWER && state.term != self.current_term() =>
            {
                self.restart(&mut state, false);
            }
            Err(error) => {
                tracing::warn!(
                    partition = %format_args!("{OFFSETS_TOPIC}-{}", self.index),
                    %error,
                    "cannot store a change to a group; returning to the last stored state, and clients will retry"
                );
                live.journal.fail(error.code);
                self.restart(&mut state, true);
            }
        }
    }
}
