//! The leader's writes: producers' batches and their commit.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kasen_env::planted::{self, Bug};
use kasen_log::{AppendError, Appended, LogError, Ticket, Vetted};
use kasen_wire::records::BatchHeader;
use kasen_wire::{ApiError, ErrorCode, LeaderEpoch, Offset, Timestamp};
use tokio::time::Instant;

use super::{Replica, Standing, State, Write};
use crate::commit::Reply;
use crate::{Acks, Commit, Leadership};

const FIRST_SYNC_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_SYNC_RETRY: Duration = Duration::from_secs(10);

/// A batch that is in the leader's log.
pub struct Written {
    pub base_offset: Offset,
    pub last_offset: Offset,
    pub log_append_time: Option<Timestamp>,
    /// If present, the batch may be acknowledged only once this has resolved to `Ok`.
    pub commit: Option<Commit>,
}

/// Why a batch was not appended.
#[derive(Debug)]
pub struct Refusal {
    pub error: ApiError,
    /// The records at fault, by their index in the batch.
    pub records: Vec<(i32, String)>,
}

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Refusal {
        Refusal { error, records: Vec::new() }
    }
}

impl From<AppendError> for Refusal {
    fn from(error: AppendError) -> Refusal {
        let records =
            error.record_errors().iter().map(|record| (record.index, record.message.clone())).collect();
        Refusal { error: error.into(), records }
    }
}

/// An append that the leader has allowed.
pub(super) struct Append<'a> {
    pub epoch: LeaderEpoch,
    acks: Acks,
    awaits_followers: bool,
    is_taking_over: bool,
    write: Write<'a>,
}

pub(super) fn epoch_ended(_: ErrorCode) -> ApiError {
    ErrorCode::NOT_LEADER_OR_FOLLOWER.into()
}

fn too_few_in_sync(code: ErrorCode, terms: &Leadership) -> ApiError {
    let message = format!(
        "the partition has {} replica(s) in sync and min.insync.replicas is {}; bring its other brokers \
         back or lower the setting",
        terms.in_sync_replicas(),
        terms.min_in_sync_replicas
    );
    ApiError::new(code, message)
}

impl Replica {
    /// Checks and appends a producer's batch. Await one before starting the next to keep their order.
    pub async fn append(self: &Arc<Self>, batch: &Bytes, acks: Acks) -> Result<Written, Refusal> {
        self.append_in(LeaderEpoch::NONE, batch, acks).await
    }

    /// Like `append`, but only while this node leads in `epoch`.
    pub async fn append_in(
        self: &Arc<Self>,
        epoch: LeaderEpoch,
        batch: &Bytes,
        acks: Acks,
    ) -> Result<Written, Refusal> {
        self.append_transactional(epoch, None, batch, acks).await
    }

    /// Like `append_in`. With a good ticket, the batch may begin a transaction.
    pub async fn append_transactional(
        self: &Arc<Self>,
        epoch: LeaderEpoch,
        ticket: Option<Ticket>,
        batch: &Bytes,
        acks: Acks,
    ) -> Result<Written, Refusal> {
        let append = self.begin_append(epoch, acks, Some(batch))?;
        let appended = self.log.append_transactional(batch, append.epoch, ticket).await?;
        if !appended.duplicate {
            self.meters.note_written(batch.len(), appended.last_offset);
        }
        self.finish_append(append, appended)
    }

    /// Appends the first few of `batches` in one write, reports each of them, and returns how many they are. The
    /// others are untouched, and it takes `append` to store them or to learn why not.
    pub fn append_jointly(
        self: &Arc<Self>,
        batches: &[&Vetted],
        acks: Acks,
        report: impl FnMut(Result<Written, Refusal>),
    ) -> usize {
        let first = batches.first().map(|batch| &batch.header().as_bytes()[..]);
        let Ok(append) = self.begin_append(LeaderEpoch::NONE, acks, first) else { return 0 };
        let may_come = |batch: &&&Vetted| {
            !append.is_taking_over || self.refuse_overtaking(batch.header().as_bytes()).is_ok()
        };
        let batches = &batches[..batches.iter().take_while(may_come).count()];
        let appended = self.log.append_jointly(batches, append.epoch);
        if let Some(first) = appended.first() {
            let bytes = batches[..appended.len()].iter().map(|batch| batch.header().size()).sum();
            self.meters.note_written(bytes, first.last_offset);
            self.finish_appends(append, &appended, report);
        }
        appended.len()
    }

    pub(super) fn begin_append(
        self: &Arc<Self>,
        epoch: LeaderEpoch,
        acks: Acks,
        produced: Option<&[u8]>,
    ) -> Result<Append<'_>, ApiError> {
        let acks = if planted::has(Bug::AcknowledgeBeforeFollowers) { Acks::Leader } else { acks };
        let mut state = self.state.lock();
        let leader = state.standing.leader(epoch).map_err(epoch_ended)?;
        let is_taking_over = leader.is_taking_over(Instant::now);
        if let Some(batch) = produced {
            leader.terms.writer.admit()?;
            if is_taking_over {
                self.refuse_overtaking(batch)?;
            }
        }
        let terms = &leader.terms;
        if acks == Acks::All && !terms.has_enough_in_sync() {
            return Err(too_few_in_sync(ErrorCode::NOT_ENOUGH_REPLICAS, terms));
        }
        let (epoch, awaits_followers) = (terms.epoch, acks == Acks::All && !terms.followers.is_empty());
        Ok(Append { epoch, acks, awaits_followers, is_taking_over, write: self.begin_write(&mut state) })
    }

    pub(super) fn finish_append(
        self: &Arc<Self>,
        append: Append,
        appended: Appended,
    ) -> Result<Written, Refusal> {
        let mut outcome = None;
        self.finish_appends(append, &[appended], |written| outcome = Some(written));
        outcome.expect("each batch has an outcome")
    }

    fn finish_appends(
        self: &Arc<Self>,
        append: Append,
        batches: &[Appended],
        mut report: impl FnMut(Result<Written, Refusal>),
    ) {
        let Append { epoch, acks, awaits_followers, write, .. } = append;
        drop(write);

        let state = &mut *self.state.lock();
        // Followers copy while the leader syncs.
        let mut standing =
            state.standing.leader(epoch).map(|leader| leader.tell_followers(self.key())).map_err(epoch_ended);
        if let Some(stored) = batches.iter().take_while(|batch| !batch.must_sync).last() {
            standing = self.note_stored(state, epoch, stored.last_offset);
        }
        for &Appended { base_offset, last_offset, log_append_time, must_sync, .. } in batches {
            if let Err(error) = &standing {
                report(Err(error.clone().into()));
                continue;
            }
            let must_wait = must_sync || acks == Acks::All && state.high_watermark <= last_offset;
            let commit = must_wait.then(|| {
                let (reply, commit) = Commit::new(awaits_followers);
                if must_sync {
                    tokio::spawn(self.clone().sync_and_commit(epoch, last_offset, acks, reply));
                } else {
                    self.reply_once_committed(state, last_offset, reply);
                }
                commit
            });
            report(Ok(Written { base_offset, last_offset, log_append_time, commit }));
        }
    }

    /// A log lets an unknown producer start at any sequence, since it may have expired. Just after an
    /// election it is likelier that the producer's first batch is still waiting at the earlier leader.
    fn refuse_overtaking(&self, batch: &[u8]) -> Result<(), ApiError> {
        let Ok(header) = BatchHeader::parse(batch) else { return Ok(()) };
        let (producer, sequence) = (header.producer_id(), header.base_sequence());
        if producer.0 >= 0 && sequence > 0 && !self.log.knows_producer(producer) {
            let message = format!(
                "the partition's new leader has not seen what producer {producer} sent before sequence \
                 {sequence}; send that first, or retry"
            );
            return Err(ApiError::new(ErrorCode::NOT_LEADER_OR_FOLLOWER, message));
        }
        Ok(())
    }

    async fn sync_and_commit(self: Arc<Self>, epoch: LeaderEpoch, last: Offset, acks: Acks, reply: Reply) {
        if let Err(error) = self.log.sync(last).await {
            let _ = reply.send(Err(error.into()));
            return self.retry_sync().await;
        }
        let state = &mut *self.state.lock();
        match self.note_stored(state, epoch, last) {
            Ok(()) if acks == Acks::All => self.reply_once_committed(state, last, reply),
            outcome => drop(reply.send(outcome)),
        }
    }

    /// Commits what a failed sync left in the log, which would otherwise wait for the next append.
    pub(super) async fn retry_sync(self: Arc<Self>) {
        let mut pause = FIRST_SYNC_RETRY;
        while !std::mem::replace(&mut self.state.lock().is_sync_retry_due, true) {
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(SLOWEST_SYNC_RETRY);
            self.state.lock().is_sync_retry_due = false;
            let Some(epoch) = self.leader_epoch() else { return };
            let last_offset = self.log.offsets().end + -1;
            match self.log.sync(last_offset).await {
                Ok(()) => return drop(self.note_stored(&mut self.state.lock(), epoch, last_offset)),
                Err(LogError::Closed | LogError::Lost(_)) => return,
                Err(_) => {}
            }
        }
    }

    /// Counts the leader's copy up to `last_offset`, unless the epoch that wrote it has ended.
    fn note_stored(
        &self,
        state: &mut State,
        epoch: LeaderEpoch,
        last_offset: Offset,
    ) -> Result<(), ApiError> {
        let leader = state.standing.leader(epoch).map_err(epoch_ended)?;
        leader.stored = leader.stored.max(last_offset + 1);
        self.advance_high_watermark(state);
        Ok(())
    }

    fn reply_once_committed(&self, state: &mut State, last_offset: Offset, reply: Reply) {
        if let Standing::Leading(leader) = &mut state.standing {
            leader.waiters.add(last_offset, reply);
            self.advance_high_watermark(state);
        }
    }

    /// Commits what every electable replica holds, and answers the producers that wait for it.
    pub(super) fn advance_high_watermark(&self, state: &mut State) {
        let Standing::Leading(leader) = &state.standing else { return };
        let agreed = leader.agreed(leader.stored, state.unconfirmed.as_ref(), |follower| follower.end);
        let has_risen = agreed.is_some_and(|agreed| self.raise_high_watermark(state, agreed));
        let Standing::Leading(leader) = &mut state.standing else { return };
        if has_risen {
            leader.tell_followers(self.key());
        }
        leader.waiters.release_below(state.high_watermark);
        if agreed.is_none() {
            leader
                .waiters
                .fail(|| too_few_in_sync(ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND, &leader.terms));
        }
    }

    /// Waits, however long, until all that the log holds now is committed. Fails if `epoch` ends.
    pub async fn established(self: &Arc<Self>, epoch: LeaderEpoch) -> Result<(), ApiError> {
        let end = self.log.offsets().end;
        self.wait_for(|state| match state.standing.leader(epoch) {
            Ok(_) => (state.high_watermark >= end).then_some(Ok(())),
            Err(code) => Some(Err(epoch_ended(code))),
        })
        .await
    }
}
