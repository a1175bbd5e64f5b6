//! A copy of a compacted topic's partitions as state: a task's changelog, or a global table.

use std::sync::Arc;
use std::time::Duration;

use kasen_client::{Consumer, FetchedBatch, Offset, OffsetSpec, Position, TopicPartition};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::assignor::TaskId;
use super::deploy::{Deployment, Log};
use super::memory::Account;
use super::reader::{self, GLANCE};
use super::session::{Session, Status};
use super::snapshot::Shots;
use super::{blocking, wall_clock};
use crate::engine::Input;
use crate::state::{Marker, Shelf, State};
use crate::{Error, Result};

/// Local state that lacks fewer records than this is used without a look at the snapshots.
const SHORT_TAIL: i64 = 10_000;
/// Bounds what a restart after a crash has to read from the changelog.
const SAVE_INTERVAL: Duration = Duration::from_secs(30);
/// A copy that is being followed is allowed this much delay, however briefly its topic keeps deletions.
const MIN_TRUST: i64 = 10_000;

#[derive(Clone, Copy)]
pub(super) enum Subject {
    Task(TaskId),
    Global(usize),
}

impl Subject {
    fn log(self, deployment: &Deployment) -> &Log {
        match self {
            Subject::Task(task) => deployment.changelogs[task.stage].as_ref().expect("its stage has state"),
            Subject::Global(index) => &deployment.globals[index],
        }
    }

    /// It has the topic's id, so state is never taken for that of a namesake.
    pub fn shelf_name(self, deployment: &Deployment) -> String {
        let id = self.log(deployment).topic.id;
        match self {
            Subject::Task(task) => format!("{id}-{}", task.partition),
            Subject::Global(index) => {
                format!("{id}-global-{index}-{:x}", deployment.job.graph.globals[index].signature)
            }
        }
    }
}

pub(super) struct Replica {
    session: Arc<Session>,
    subject: Subject,
    status: Arc<Mutex<Status>>,
    partitions: Vec<TopicPartition>,
    pub state: Arc<State>,
    pub marker: Marker,
    /// False while it is first read from the beginning.
    was_current: bool,
    saved: (Marker, Instant),
    consumer: Option<Consumer>,
    pub account: Account,
}

/// Whether state that reaches to `marker` becomes right by reading the log on from there.
pub(super) fn can_continue(marker: &Marker, log: &Log, starts: &[i64], ends: &[i64]) -> bool {
    let is_within = |((offset, start), end): ((&i64, &i64), &i64)| (start..=end).contains(&offset);
    marker.offsets.len() == starts.len()
        && marker.offsets.iter().zip(starts).zip(ends).all(is_within)
        && wall_clock() - marker.current_at < log.keeps_deletions
}

impl Replica {
    /// Starts from whichever is nearest to the end: the local state, a snapshot, or nothing.
    pub async fn open(
        session: Arc<Session>,
        subject: Subject,
        status: Arc<Mutex<Status>>,
    ) -> Result<Replica> {
        let log = subject.log(&session.deployment);
        let (partitions, lanes) = match subject {
            Subject::Task(task) => {
                (vec![log.topic.partition(task.partition)], session.shared.graph.stages[task.stage].lanes)
            }
            Subject::Global(_) => {
                ((0..log.topic.partitions).map(|number| log.topic.partition(number)).collect(), 1)
            }
        };
        let starts = reader::offsets(&session.client, &partitions, OffsetSpec::Earliest).await?;
        let ends = reader::offsets(&session.client, &partitions, OffsetSpec::Latest).await?;
        let is_usable = |marker: &Marker| can_continue(marker, log, &starts, &ends);
        let (mut account, mut shelf) = (session.pool.open(), shelf(&session, subject, false).await?);
        let mut local = shelf.as_ref().map(Shelf::marker).transpose()?.flatten().filter(is_usable);
        let mut loaded = None;
        if let (Subject::Task(task), Some(vault)) = (subject, &session.vault)
            && local.as_ref().is_none_or(|local| ends[0] - local.offsets[0] > SHORT_TAIL)
            && ends[0] > 0
        {
            let snapshots = Shots::new(vault, log, task.partition).list().await;
            let snapshots =
                snapshots.inspect_err(|error| tracing::warn!(%error, "restoring without a snapshot"));
            for snapshot in snapshots.unwrap_or_default().iter().filter(|it| is_usable(&it.manifest.marker)) {
                let (marker, entries) = (&snapshot.manifest.marker, snapshot.manifest.entries);
                if local.as_ref().is_some_and(|local| marker.offsets[0] - local.offsets[0] <= entries as i64)
                {
                    break;
                }
                let _turn = session.transfers.acquire().await;
                (local, shelf) = (None, None);
                let fits = |state: &State| {
                    if account.is_over(state.memory_bytes()) { account.require_disk() } else { Ok(()) }
                };
                match snapshot.load(lanes, self::shelf(&session, subject, true).await?, fits).await {
                    Err(error @ Error::Snapshot(_)) => tracing::warn!(%error, "a snapshot is passed over"),
                    state => {
                        status.lock().restored_from_snapshot += entries;
                        loaded = Some((state?, marker.clone()));
                        break;
                    }
                }
            }
        }
        let was_current = loaded.is_some() || local.is_some();
        let (state, marker) = match (loaded, local) {
            (Some(loaded), _) => loaded,
            (None, Some(marker)) => (State::new(lanes, shelf)?, marker),
            (None, None) => {
                drop(shelf);
                let empty = self::shelf(&session, subject, true).await?;
                (State::new(lanes, empty)?, Marker { offsets: starts, current_at: wall_clock() })
            }
        };
        let (state, saved) = (Arc::new(state), (marker.clone(), Instant::now()));
        Ok(Replica {
            session,
            subject,
            status,
            partitions,
            state,
            marker,
            was_current,
            saved,
            consumer: None,
            account,
        })
    }

    pub fn log(&self) -> &Log {
        self.subject.log(&self.session.deployment)
    }

    /// Reads all that has been committed by now, unless `is_wanted` turns false. Returns whether it did.
    pub async fn catch_up(&mut self, is_wanted: impl Fn() -> bool) -> Result<bool> {
        let began = wall_clock();
        let spec =
            if let Subject::Task(_) = self.subject { OffsetSpec::Latest } else { OffsetSpec::LastStable };
        let ends = reader::offsets(&self.session.client, &self.partitions, spec).await?;
        if self.marker.offsets.iter().zip(&ends).any(|(offset, end)| offset > end) {
            self.start_over().await?;
        }
        while self.marker.offsets.iter().zip(&ends).any(|(offset, end)| offset < end) {
            if !is_wanted() {
                return Ok(false);
            }
            self.follow(GLANCE).await?;
        }
        self.note_current(began);
        Ok(true)
    }

    /// Takes in what arrives within `wait`. Returns whether there was no more.
    pub async fn follow(&mut self, wait: Duration) -> Result<bool> {
        let consumer = match &mut self.consumer {
            Some(consumer) => consumer,
            none => {
                let positions = self.marker.offsets.iter().map(|offset| Position::At(Offset(*offset)));
                let positions = Vec::from_iter(self.partitions.iter().cloned().zip(positions));
                none.insert(reader::consumer(&self.session.client, &positions)?)
            }
        };
        let polled = consumer.poll_batches(wait).await;
        let (mut offsets, mut behind) = (Vec::new(), Some(Duration::ZERO));
        for partition in &self.partitions {
            offsets.push(consumer.position(partition).await?.0);
            behind =
                behind.zip(consumer.caught_up_at(partition)).map(|(behind, at)| behind.max(at.elapsed()));
        }
        let is_stale = self.was_current
            && wall_clock() - self.marker.current_at > self.log().keeps_deletions.max(MIN_TRUST);
        let batches = match polled {
            Err(kasen_client::Error::NoPosition(_) | kasen_client::Error::Truncated { .. }) => None,
            polled => Some(polled?).filter(|_| !is_stale),
        };
        let Some(batches) = batches else { return self.start_over().await.map(|()| false) };
        batches.iter().try_for_each(|batch| self.apply(batch))?;
        self.marker.offsets = offsets;
        if let Some(behind) = behind {
            self.note_current(wall_clock() - behind.as_millis() as i64);
        }
        self.tend().await?;
        tokio::task::yield_now().await;
        Ok(behind.is_some())
    }

    async fn start_over(&mut self) -> Result<()> {
        tracing::warn!(topic = %self.log().topic.name, "state no longer leads up to its topic, and is restored again");
        shelf(&self.session, self.subject, true).await?;
        *self = Box::pin(Replica::open(self.session.clone(), self.subject, self.status.clone())).await?;
        Ok(())
    }

    fn apply(&self, batch: &FetchedBatch) -> Result<()> {
        let partition = batch.partition().partition;
        let Subject::Global(index) = self.subject else {
            self.status.lock().restored_from_changelog += batch.record_count() as u64;
            return reader::each_record(batch, self.marker.offsets[0], |record| {
                record
                    .key
                    .into_iter()
                    .for_each(|key| self.state.lane_of(key).write().restore(key, record.value));
            });
        };
        let mut inputs = Vec::new();
        Input::decode(0, batch.bytes(), self.marker.offsets[partition as usize], |input| inputs.push(input))
            .map_err(|error| reader::damaged(batch, error))?;
        inputs.iter().try_for_each(|input| {
            self.session.deployment.job.load_global(index, &self.state, partition, input)
        })
    }

    pub fn note_current(&mut self, at: i64) {
        (self.marker.current_at, self.was_current) = (self.marker.current_at.max(at), true);
    }

    /// From now on the task writes its changelog itself.
    pub fn stop_following(&mut self) {
        self.consumer = None;
    }

    /// Saves if that is due, and keeps within the budget. Nothing may be uncommitted.
    pub async fn tend(&mut self) -> Result<()> {
        if self.account.is_over(self.state.memory_bytes()) {
            self.account.require_disk()?;
            self.save(true).await?;
            self.account.is_over(0);
        } else if self.saved.1.elapsed() >= SAVE_INTERVAL {
            let (saved, marker) = (&self.saved.0, &self.marker);
            if saved.offsets != marker.offsets
                || marker.current_at - saved.current_at > self.log().keeps_deletions / 8
            {
                self.save(false).await?;
            }
        }
        self.status.lock().memory_bytes = self.state.memory_bytes();
        Ok(())
    }

    pub async fn save(&mut self, evict: bool) -> Result<()> {
        self.saved = (self.marker.clone(), Instant::now());
        let (state, marker) = (self.state.clone(), self.marker.clone());
        if state.is_on_disk() { blocking(move || state.save(&marker, evict)).await } else { Ok(()) }
    }
}

async fn shelf(session: &Session, subject: Subject, must_be_empty: bool) -> Result<Option<Shelf>> {
    let Some(disk) = session.disk.clone() else { return Ok(None) };
    let name = subject.shelf_name(&session.deployment);
    blocking(move || {
        let mut disk = disk.lock();
        let shelf = disk.shelf(&name)?;
        if !must_be_empty || shelf.marker()?.is_none() {
            return Ok(Some(shelf));
        }
        drop(shelf);
        disk.remove(&name)?;
        disk.shelf(&name).map(Some)
    })
    .await
}
