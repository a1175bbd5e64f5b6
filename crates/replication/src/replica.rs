//! One partition on this node: its log, its role and its high watermark.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use kasen_log::{AppendError, Log, LogError};
use kasen_wire::{ApiError, ErrorCode, LeaderEpoch, Offset, Timestamp};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use crate::{Acks, Role};

const FIRST_SYNC_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_SYNC_RETRY: Duration = Duration::from_secs(10);

pub struct Replica {
    log: Arc<Log>,
    state: Mutex<State>,
}

struct State {
    role: Role,
    /// Everything below it is committed. It never falls.
    high_watermark: Offset,
    watchers: Vec<Arc<Notify>>,
    is_sync_retry_due: bool,
}

impl State {
    fn wake_watchers(&self) {
        self.watchers.iter().for_each(|watcher| watcher.notify_one());
    }
}

/// A batch that is in the leader's log.
pub struct Written {
    pub base_offset: Offset,
    pub last_offset: Offset,
    pub log_append_time: Option<Timestamp>,
    /// If present, the batch may be acknowledged only once this has resolved to `Ok`.
    pub commit: Option<Commit>,
}

/// Resolves when a batch is committed. The commit goes on if this is dropped.
pub struct Commit(JoinHandle<Result<(), ApiError>>);

impl Future for Commit {
    type Output = Result<(), ApiError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        // The task ends early only when the node is stopping.
        Pin::new(&mut self.0)
            .poll(cx)
            .map(|done| done.unwrap_or(Err(ErrorCode::NOT_LEADER_OR_FOLLOWER.into())))
    }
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

impl Replica {
    /// An idle replica. As the partition's only one, it counts its whole log as committed.
    pub async fn open(log: Arc<Log>) -> Result<Arc<Replica>, LogError> {
        let offsets = log.offsets();
        if log.config().flush_messages == 1 && offsets.synced < offsets.end {
            // A killed process leaves records in the page cache that a power loss could still withdraw.
            log.sync(offsets.end + -1).await?;
        }
        let state = State {
            role: Role::Idle,
            high_watermark: offsets.end,
            watchers: Vec::new(),
            is_sync_retry_due: false,
        };
        Ok(Arc::new(Replica { log, state: Mutex::new(state) }))
    }

    pub fn log(&self) -> &Log {
        &self.log
    }

    pub fn set_role(&self, role: Role) {
        let mut state = self.state.lock();
        if let Role::Leader(leadership) = role {
            self.log.begin_epoch(leadership.epoch);
        }
        state.role = role;
        state.wake_watchers();
    }

    /// Present while this node leads.
    pub fn leader_epoch(&self) -> Option<LeaderEpoch> {
        self.check_leader(LeaderEpoch::NONE).ok().map(|(epoch, _)| epoch)
    }

    pub fn high_watermark(&self) -> Offset {
        self.state.lock().high_watermark
    }

    /// The current epoch and high watermark, for a request whose sender believes in the given epoch.
    pub fn check_leader(&self, believed: LeaderEpoch) -> Result<(LeaderEpoch, Offset), ErrorCode> {
        let state = self.state.lock();
        Ok((state.role.leadership(believed)?.epoch, state.high_watermark))
    }

    /// Checks and appends a producer's batch. Await one before starting the next to keep their order.
    pub async fn append(self: &Arc<Self>, batch: &Bytes, acks: Acks) -> Result<Written, Refusal> {
        let epoch = self.state.lock().role.admit(acks)?;
        let appended = self.log.append(batch, epoch).await?;
        let last_offset = appended.last_offset;
        let commit = if appended.must_sync {
            let replica = self.clone();
            Some(Commit(tokio::spawn(async move {
                if let Err(error) = replica.log.sync(last_offset).await {
                    tokio::spawn(replica.retry_sync());
                    return Err(error.into());
                }
                replica.commit(epoch, last_offset)
            })))
        } else {
            self.commit(epoch, last_offset)?;
            None
        };
        Ok(Written {
            base_offset: appended.base_offset,
            last_offset,
            log_append_time: appended.log_append_time,
            commit,
        })
    }

    /// Commits what a failed sync left in the log, which would otherwise wait for the next append.
    async fn retry_sync(self: Arc<Self>) {
        let mut pause = FIRST_SYNC_RETRY;
        while !std::mem::replace(&mut self.state.lock().is_sync_retry_due, true) {
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(SLOWEST_SYNC_RETRY);
            self.state.lock().is_sync_retry_due = false;
            let Some(epoch) = self.leader_epoch() else { return };
            let last_offset = self.log.offsets().end + -1;
            match self.log.sync(last_offset).await {
                Ok(()) => return drop(self.commit(epoch, last_offset)),
                Err(LogError::Closed | LogError::Lost(_)) => return,
                Err(_) => {}
            }
        }
    }

    /// Shows consumers everything up to `last_offset`, unless the epoch that wrote it has ended.
    fn commit(&self, epoch: LeaderEpoch, last_offset: Offset) -> Result<(), ApiError> {
        let mut state = self.state.lock();
        state.role.leadership(epoch).map_err(|_| ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        if state.high_watermark <= last_offset {
            state.high_watermark = last_offset + 1;
            state.wake_watchers();
        }
        Ok(())
    }

    /// Durably deletes the records below `offset`, or with `NONE` all committed ones. Returns the new start.
    pub async fn delete_before(&self, offset: Offset) -> Result<Offset, ErrorCode> {
        let (_, high_watermark) = self.check_leader(LeaderEpoch::NONE)?;
        if !self.log.config().delete && self.log.config().compact {
            return Err(ErrorCode::POLICY_VIOLATION);
        }
        let offset = if offset == Offset::NONE { high_watermark } else { offset };
        if !(Offset(0)..=high_watermark).contains(&offset) {
            return Err(ErrorCode::OFFSET_OUT_OF_RANGE);
        }
        let start = self.log.delete_before(offset).await.map_err(|error| error.code())?;
        self.state.lock().wake_watchers();
        Ok(start)
    }

    pub(crate) fn add_watcher(&self, watcher: Arc<Notify>) {
        self.state.lock().watchers.push(watcher);
    }

    pub(crate) fn remove_watcher(&self, watcher: &Arc<Notify>) {
        self.state.lock().watchers.retain(|other| !Arc::ptr_eq(other, watcher));
    }
}
