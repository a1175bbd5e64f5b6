//! Records on their way to the log, and the replies that wait for them.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use kasen_coordinator::{Record, Waiter};
use kasen_wire::records::{BatchBuilder, BatchOptions};
use kasen_wire::{ErrorCode, Timestamp};
use tokio::sync::{oneshot, watch};

/// While this much is decided but not committed, changes are refused.
const MAX_BACKLOG_BYTES: u64 = 16 << 20;

/// A place in one shard's stream of records, counted in bytes.
pub type Mark = u64;

/// The records of one batch. They wait unencoded, sharing their group's id: every key repeats it, so one
/// deletion can encode to far more than the backlog allows.
pub struct Queued {
    records: Vec<(Timestamp, Record)>,
    start: Mark,
    pub end: Mark,
}

impl Queued {
    pub fn encode(self) -> Vec<u8> {
        let mut batch = BatchBuilder::new(BatchOptions::default());
        for (decided_at, record) in self.records {
            batch.push(decided_at, Some(&record.key()), record.value().as_deref(), &[]);
        }
        batch.finish()
    }
}

#[derive(Default)]
struct Progress {
    committed: Mark,
    /// What those are told who wait for more.
    failure: Option<ErrorCode>,
}

/// Dropping it fails every reply that it still holds.
#[derive(Default)]
pub struct Journal {
    queue: VecDeque<Queued>,
    decided: Mark,
    progress: watch::Sender<Progress>,
}

impl Journal {
    /// Queues a step's records in one batch, so that a crash keeps all or none. Only deletions can be
    /// too many for that, and those may be cut anywhere.
    pub fn add(&mut self, records: Vec<Record>, now: Timestamp, max_batch_bytes: usize) {
        let limit = max_batch_bytes as u64;
        let size = |record: &Record| record.size_bound() as u64;
        let mut needed: u64 = records.iter().map(size).sum();
        for record in records {
            needed = needed.max(size(&record));
            if self.queue.back().is_none_or(|last| last.end - last.start + needed > limit) {
                self.queue.push_back(Queued { records: Vec::new(), start: self.decided, end: self.decided });
            }
            needed = 0;
            let last = self.queue.back_mut().expect("a batch is open");
            self.decided += size(&record);
            last.records.push((now, record));
            last.end = self.decided;
        }
    }

    pub fn take(&mut self) -> Option<Queued> {
        self.queue.pop_front()
    }

    pub fn commit(&self, mark: Mark) {
        self.progress.send_modify(|progress| progress.committed = mark.max(progress.committed));
    }

    /// Translates a producer's error as Kafka does. Either result makes a client find its coordinator again.
    pub fn fail(&self, cause: ErrorCode) {
        let error = match cause {
            ErrorCode::NOT_ENOUGH_REPLICAS | ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND => {
                ErrorCode::COORDINATOR_NOT_AVAILABLE
            }
            _ => ErrorCode::NOT_COORDINATOR,
        };
        self.progress.send_modify(|progress| progress.failure = Some(error));
    }

    pub fn is_full(&self) -> bool {
        self.decided - self.progress.borrow().committed >= MAX_BACKLOG_BYTES
    }

    /// Holds `value` until all that has been decided so far is committed.
    pub fn hold<T>(&self, value: T, timeout: Duration) -> Held<T> {
        Held { value, until: self.decided, progress: self.progress.subscribe(), timeout }
    }
}

pub struct Held<T> {
    value: T,
    until: Mark,
    progress: watch::Receiver<Progress>,
    timeout: Duration,
}

impl<T> Held<T> {
    pub async fn release(mut self) -> Result<T, ErrorCode> {
        let is_committed = |progress: &Progress| progress.committed >= self.until;
        let outcome = self.progress.wait_for(|progress| is_committed(progress) || progress.failure.is_some());
        match tokio::time::timeout(self.timeout, outcome).await {
            Ok(Ok(progress)) => {
                progress.failure.filter(|_| !is_committed(&progress)).map_or(Ok(self.value), Err)
            }
            Ok(Err(_)) => Err(ErrorCode::NOT_COORDINATOR),
            Err(_) => Err(ErrorCode::COORDINATOR_NOT_AVAILABLE),
        }
    }
}

type Outcome<T> = Held<Result<T, ErrorCode>>;

/// Requests that wait for other members. A member has at most one here. Dropping this fails them all.
pub struct Waiters<T> {
    issued: u64,
    parked: BTreeMap<Waiter, oneshot::Sender<Outcome<T>>>,
}

pub struct Reply<T>(oneshot::Receiver<Outcome<T>>);

impl<T> Waiters<T> {
    pub fn new() -> Waiters<T> {
        Waiters { issued: 0, parked: BTreeMap::new() }
    }

    pub fn next_waiter(&mut self) -> Waiter {
        self.issued += 1;
        Waiter(self.issued)
    }

    pub fn park(&mut self, waiter: Waiter) -> Reply<T> {
        let (sender, receiver) = oneshot::channel();
        self.parked.insert(waiter, sender);
        Reply(receiver)
    }

    pub fn answer(&mut self, waiter: Waiter, outcome: Outcome<T>) {
        let sender = self.parked.remove(&waiter).expect("a shard answers each waiter once");
        // The request may have timed out.
        drop(sender.send(outcome));
    }
}

impl<T> Reply<T> {
    pub async fn wait(self) -> Result<T, ErrorCode> {
        self.0.await.map_err(|_| ErrorCode::NOT_COORDINATOR)?.release().await?
    }
}
