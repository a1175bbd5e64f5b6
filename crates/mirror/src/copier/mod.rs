//! One mirror's work on one broker: a task that feeds all the partitions which the broker leads.
//!
//! Each partition that is copied has a [`Cursor`], which is waiting for a route, or for its source broker's
//! lane, or is in one of the futures that run. Those are never dropped midway, since they write to logs.

mod cursor;
mod lane;
mod turns;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use kasen_env::Env;
use kasen_metadata::controller::CopyChange;
use kasen_metadata::{CopyState, Mirror, Origin, Stage};
use kasen_replication::{PartitionKey, Replica, Throttle};
use kasen_wire::{LeaderEpoch, NodeId, Timestamp, TopicPartition};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use self::cursor::Cursor;
pub(crate) use self::cursor::old_format;
use crate::{Board, Progress, Source, SourceError};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const COMPARISONS_AT_ONCE: usize = 8;

pub struct Work {
    pub mirror: Arc<Mirror>,
    pub jobs: Vec<Job>,
}

/// A partition that this broker leads.
#[derive(Clone)]
pub struct Job {
    pub replica: Arc<Replica>,
    pub epoch: LeaderEpoch,
    pub origin: Arc<Origin>,
    pub state: CopyState,
}

impl Job {
    fn continues(&self, earlier: &Job) -> bool {
        Arc::ptr_eq(&self.replica, &earlier.replica)
            && (self.epoch, self.origin.stage) == (earlier.epoch, earlier.origin.stage)
            && discriminant(&self.state) == discriminant(&earlier.state)
    }
}

/// What all of a mirror's partitions share.
struct Shared {
    env: Env,
    board: Arc<Board>,
    work: watch::Receiver<Arc<Work>>,
    /// With the definition that it was made from.
    source: Mutex<Option<(Arc<Mirror>, Source)>>,
    throttle: Throttle,
    comparisons: Semaphore,
}

impl Shared {
    fn mirror(&self) -> Arc<Mirror> {
        self.work.borrow().mirror.clone()
    }

    fn source(&self) -> Result<Source, SourceError> {
        let (mirror, mut made) = (self.mirror(), self.source.lock());
        made.take_if(|(old, _)| (&old.source, &old.client) != (&mirror.source, &mirror.client));
        match &*made {
            Some((_, source)) => Ok(source.clone()),
            None => Source::new(&mirror, &self.env).inspect(|source| *made = Some((mirror, source.clone()))),
        }
    }

    fn now(&self) -> Timestamp {
        Timestamp(self.env.clock.now_ms())
    }
}

/// A job in hand.
#[derive(Clone)]
struct Task {
    job: Job,
    shared: Arc<Shared>,
    progress: Arc<Mutex<Progress>>,
    /// Cancelled when another job has taken its place, or it has reported its last.
    over: CancellationToken,
}

impl Task {
    fn partition(&self) -> &TopicPartition {
        &self.job.replica.log().id().partition
    }

    fn report(&self, next: CopyState) {
        let (topic, partition) = self.job.replica.key();
        self.shared.board.post(CopyChange { topic, partition, leader_epoch: self.job.epoch, next });
    }

    /// The next state brings another job.
    fn conclude(&self, next: CopyState) {
        if let CopyState::Stopped(reason) = &next {
            tracing::error!(mirror = self.job.origin.mirror, partition = %self.partition(), reason, "stopped copying");
        }
        self.report(next);
        self.over.cancel();
    }

    fn note_trouble(&self, cause: impl ToString) {
        self.progress.lock().trouble = Some(cause.to_string());
    }

    fn end(&self) {
        self.over.cancel();
        self.shared.board.withdraw(self.job.replica.key(), &self.progress);
    }
}

fn pause_after(failures: u32) -> Duration {
    FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(failures) - 1).min(LONGEST_PAUSE)
}

enum Returned {
    Routed(Vec<Cursor>),
    Fetched(NodeId, Vec<Cursor>),
    Nothing,
}

#[derive(Default)]
struct Copier {
    tasks: BTreeMap<PartitionKey, Task>,
    unrouted: Vec<Cursor>,
    is_routing: bool,
    waiting: BTreeMap<NodeId, Vec<Cursor>>,
    fetching: BTreeSet<NodeId>,
    running: FuturesUnordered<BoxFuture<'static, Returned>>,
}

/// Runs until the sender of `work` is dropped.
pub async fn copy(env: Env, board: Arc<Board>, mut work: watch::Receiver<Arc<Work>>) {
    let (source, throttle) = Default::default();
    let comparisons = Semaphore::new(COMPARISONS_AT_ONCE);
    let shared = Arc::new(Shared { env, board, work: work.clone(), source, throttle, comparisons });
    let mut copier = Copier::default();
    work.mark_changed();
    loop {
        tokio::select! {
            biased;
            changed = work.changed() => {
                let Ok(()) = changed else { break };
                let jobs = work.borrow_and_update().clone();
                copier.reassign(&shared, &jobs.jobs);
            }
            Some(returned) = copier.running.next() => copier.take_back(returned),
        }
        copier.dispatch(&shared);
    }
    copier.reassign(&shared, &[]);
    while copier.running.next().await.is_some() {}
}

impl Copier {
    fn reassign(&mut self, shared: &Arc<Shared>, jobs: &[Job]) {
        let mut earlier = std::mem::take(&mut self.tasks);
        for job in jobs {
            let key = job.replica.key();
            let kept = earlier.extract_if(key..=key, |_, task| job.continues(&task.job)).next();
            let task = kept.map_or_else(|| self.begin(shared, job), |(_, task)| task);
            self.tasks.insert(key, task);
        }
        earlier.values().for_each(Task::end);
    }

    fn begin(&mut self, shared: &Arc<Shared>, job: &Job) -> Task {
        let progress = shared.board.enrol(job.replica.key());
        let task =
            Task { job: job.clone(), shared: shared.clone(), progress, over: CancellationToken::new() };
        match (job.origin.stage, &job.state) {
            (Stage::Mirrored, CopyState::Fresh | CopyState::Copying(_)) => {
                self.unrouted.push(Cursor::new(task.clone()))
            }
            _ => self.running.push(turns::take(task.clone()).map(|()| Returned::Nothing).boxed()),
        }
        task
    }

    fn take_back(&mut self, returned: Returned) {
        let cursors = match returned {
            Returned::Routed(cursors) => {
                self.is_routing = false;
                cursors
            }
            Returned::Fetched(broker, cursors) => {
                self.fetching.remove(&broker);
                cursors
            }
            Returned::Nothing => return,
        };
        for cursor in cursors.into_iter().filter(|cursor| !cursor.task.over.is_cancelled()) {
            match cursor.route {
                Some(route) => self.waiting.entry(route.broker).or_default().push(cursor),
                None => self.unrouted.push(cursor),
            }
        }
    }

    fn dispatch(&mut self, shared: &Arc<Shared>) {
        if !self.is_routing && !self.unrouted.is_empty() {
            self.is_routing = true;
            self.running.push(
                route(shared.clone(), std::mem::take(&mut self.unrouted)).map(Returned::Routed).boxed(),
            );
        }
        for (broker, cursors) in self.waiting.extract_if(.., |broker, _| self.fetching.insert(*broker)) {
            let round = lane::round(shared.clone(), cursors);
            self.running.push(round.map(move |cursors| Returned::Fetched(broker, cursors)).boxed());
        }
    }
}

async fn route(shared: Arc<Shared>, mut cursors: Vec<Cursor>) -> Vec<Cursor> {
    sleep(pause_after(cursors.iter().map(|cursor| cursor.failures).min().unwrap_or(0))).await;
    let partitions = Vec::from_iter(cursors.iter().map(|cursor| cursor.task.partition().clone()));
    let routes = async { shared.source()?.routes(partitions.iter()).await }.await;
    for (cursor, partition) in cursors.iter_mut().zip(&partitions) {
        match routes.as_ref().map_err(SourceError::clone).and_then(|routes| routes.of(partition)) {
            Ok(route) => cursor.set_out(route),
            Err(error) => cursor.fail(format_args!("cannot read the source: {error}")),
        }
    }
    cursors
}
