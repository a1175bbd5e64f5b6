//! Making decisions one at a time, each on an image that holds all those before it.

use std::fmt::Display;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use kasen_wire::{ApiError, ErrorCode};
use openraft::ReadPolicy;
use openraft::impls::ProgressResponder;
use tokio::sync::OwnedMutexGuard;
use tokio::time::timeout;

use super::member::Member;
use super::raft::{ENTRY_OVERHEAD_BYTES, Metrics, Vote};
use crate::record::RecordBatch;
use crate::{Decision, Image, MetadataRecord};

/// The most that the records of one decision may take, encoded.
const MAX_DECISION_BYTES: u64 = 8 << 20;

/// The right to add to the log, under one vote.
pub(super) struct Turn {
    pub vote: Vote,
    _guard: OwnedMutexGuard<()>,
}

// Futures are boxed so that openraft's are compiled here, and not again in every caller.
impl Member {
    pub async fn decide<T>(
        self: &Arc<Self>,
        decide: impl FnOnce(&Image) -> Decision<T>,
    ) -> Result<T, ApiError> {
        let turn = self.take_turn().await?;
        let image = self.image();
        match decide(&image) {
            Ok((records, answer)) if !records.is_empty() => {
                self.commit(turn, image, records).await.map(|()| answer)
            }
            // A deposed leader's "nothing to do" or "no such topic" may be untrue.
            outcome => self.confirm(turn).await.and(outcome.map(|(_, answer)| answer)),
        }
    }

    pub fn take_turn(&self) -> BoxFuture<'_, Result<Turn, ApiError>> {
        Box::pin(async {
            let vote = self.reign.borrow().ok_or_else(not_controller)?;
            let guard = self.while_leading(vote, async { Ok(self.turn.clone().lock_owned().await) }).await?;
            Ok(Turn { vote, _guard: guard })
        })
    }

    /// Gives up on `work` when this node stops leading, or when a majority takes too long.
    pub async fn while_leading<T>(
        &self,
        vote: Vote,
        work: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let mut reign = self.reign.subscribe();
        tokio::select! {
            biased;
            outcome = timeout(self.config.stall_timeout(), work) => outcome.unwrap_or_else(|_| {
                let message = "A majority of the metadata quorum has not confirmed the change, which may still \
                               take effect; check the controllers and their disks.";
                Err(ApiError::new(ErrorCode::REQUEST_TIMED_OUT, message))
            }),
            _ = reign.wait_for(|current| *current != Some(vote)) => Err(not_committed("this node no longer leads")),
        }
    }

    fn confirm(&self, turn: Turn) -> BoxFuture<'_, Result<(), ApiError>> {
        let vote = turn.vote;
        drop(turn);
        Box::pin(self.while_leading(vote, async move {
            self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await.map_err(not_committed)?;
            if self.metrics().vote == vote { Ok(()) } else { Err(not_controller()) }
        }))
    }

    /// The turn goes to a task of its own, which keeps it however long the entry stays undecided. Only a
    /// new term ends that wait, and no decision is made in one before its first entry has settled the rest.
    fn commit(
        self: &Arc<Self>,
        turn: Turn,
        before: Arc<Image>,
        records: Vec<MetadataRecord>,
    ) -> BoxFuture<'_, Result<(), ApiError>> {
        let (member, vote) = (self.clone(), turn.vote);
        let task = tokio::spawn(async move {
            let has_ended = |now: &Metrics| now.vote != vote || now.running_state.is_err();
            tokio::select! {
                biased;
                outcome = member.write(&turn, &records) => outcome?,
                _ = member.raft_reaches(has_ended) => return Err(not_committed("this node no longer leads")),
            }
            member.image().log_elections(&before);
            Ok(())
        });
        Box::pin(self.while_leading(vote, async { task.await.map_err(not_committed)? }))
    }

    async fn write(&self, turn: &Turn, records: &[MetadataRecord]) -> Result<(), ApiError> {
        let batch = RecordBatch::new(records);
        if batch.size() > MAX_DECISION_BYTES {
            let message = format!(
                "This change takes {} bytes, and the limit is {MAX_DECISION_BYTES}; split the request.",
                batch.size()
            );
            return Err(ApiError::new(ErrorCode::POLICY_VIOLATION, message));
        }
        let may_use_reserve = records.iter().all(MetadataRecord::may_use_reserve);
        self.claim(batch.size() + ENTRY_OVERHEAD_BYTES, may_use_reserve).await?;
        let (responder, outcome) = ProgressResponder::complete_only();
        let write = self.raft.write(batch).with_leader(turn.vote.leader_id).responder(responder);
        write.await.map_err(not_committed)?;
        outcome.await.map_err(not_committed)?.map(drop).map_err(not_committed)
    }

    pub async fn claim(&self, bytes: u64, may_use_reserve: bool) -> Result<(), ApiError> {
        let Ok(claimed) =
            timeout(self.config.stall_timeout(), self.store.claim(bytes, may_use_reserve)).await
        else {
            // Raft has not been given the entry, and would go on leading with this disk.
            self.hand_over().await;
            return Err(not_committed("the leader's disk does not answer"));
        };
        claimed.map_err(|error| {
            if self.is_news("full") {
                tracing::warn!(%error, "refused a change because the metadata journal cannot grow");
            }
            let message = format!("The metadata cannot be stored: {error}; free disk space and retry.");
            ApiError::new(ErrorCode::KAFKA_STORAGE_ERROR, message)
        })
    }
}

pub(super) fn not_controller() -> ApiError {
    ApiError::new(ErrorCode::NOT_CONTROLLER, "This node does not lead the metadata quorum; retry.")
}

/// The entry may be on the disk all the same, so the client is told to ask again, not that it failed.
pub(super) fn not_committed(cause: impl Display) -> ApiError {
    let message = format!("The metadata quorum could not confirm the change: {cause}; retry.");
    ApiError::new(ErrorCode::NOT_CONTROLLER, message)
}
