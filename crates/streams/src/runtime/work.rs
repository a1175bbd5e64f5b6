//! A running task's loop: read, process, send, commit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::join_all;
use kasen_client::{Admin, Offset, TopicPartition};
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::commit::Writer;
use super::inputs::Inputs;
use super::memory::Account;
use super::snapshotter::Snapshotter;
use super::task::{Role, Task};
use super::wall_clock;
use crate::engine::{Checkpoint, Engine, Outbox, Site};
use crate::state::State;
use crate::topology::Feed;
use crate::{Error, Phase, Result};

/// How many records are run between two looks at the clock. It follows what they cost, so that commits and other
/// tasks get their turns however slow the operators are.
const BATCH_SIZES: std::ops::RangeInclusive<usize> = 1..=2048;
const TURN: Duration = Duration::from_millis(10);
/// The longest that a task without input sleeps, which is how late a wall-clock timer can be.
const TICK: Duration = Duration::from_millis(100);
const CAREFUL_FOR: Duration = Duration::from_secs(60);

pub(super) struct Work<'a> {
    task: &'a mut Task,
    writer: &'a mut Writer,
    state: Arc<State>,
    /// For a task without a replica, whose state lasts only until each commit.
    account: Option<Account>,
    engine: Engine,
    inputs: Inputs,
    committed: BTreeMap<TopicPartition, Offset>,
    snapshotter: Option<Snapshotter>,
    batch_size: usize,
    began: Instant,
    commit_at: Instant,
    watermarks_at: Option<Instant>,
    purge_at: Instant,
    purging: Option<AbortOnDropHandle<()>>,
}

impl<'a> Work<'a> {
    /// Until the task's role changes, and then commits.
    pub async fn run(task: &'a mut Task, writer: &'a mut Writer) -> Result<()> {
        let mut work = Work::new(task, writer).await?;
        work.publish();
        work.task.show(Phase::Running);
        let mut result = Ok(());
        while result.is_ok() && work.task.is(Role::Active) {
            result = work.turn().await;
        }
        work.engine.read_meters(&mut work.task.session.shared.meters.lock());
        result?;
        work.commit().await
    }

    async fn new(task: &'a mut Task, writer: &'a mut Writer) -> Result<Work<'a>> {
        let (session, now) = (task.session.clone(), Instant::now());
        let site = Site::new(session.deployment.job.clone(), task.id.stage, task.id.partition);
        let state = match &task.replica {
            Some(replica) => replica.state.clone(),
            None => Arc::new(State::new(site.stage().lanes, None)?),
        };
        let checkpoint = Checkpoint::read(&state)?;
        let (inputs, committed) =
            Inputs::open(&session.client, &session.deployment.layout, &site, &checkpoint).await?;
        let has_passing_state = task.replica.is_none() && !site.stage().timers.is_empty();
        let mut engine = Engine::new(site, state.clone(), &checkpoint, wall_clock());
        inputs.positions().for_each(|(source, offset)| engine.start_at(source, offset));
        Ok(Work {
            snapshotter: task
                .replica
                .as_ref()
                .and_then(|replica| Snapshotter::new(&session, replica, task.id.partition)),
            account: has_passing_state.then(|| session.pool.open()),
            task,
            writer,
            state,
            engine,
            inputs,
            committed,
            batch_size: 8,
            began: now,
            commit_at: now,
            watermarks_at: session.shared.config.watermarks.map(|_| now),
            purge_at: now + session.shared.config.topic_check_interval,
            purging: None,
        })
    }

    async fn turn(&mut self) -> Result<()> {
        let (now, is_paused) = (Instant::now(), self.task.session.shared.is_paused.load(Ordering::Relaxed));
        if self.engine.is_drained() && !is_paused {
            self.refill(now)?;
        }
        let is_idle = self.engine.is_drained();
        let processed = self.process().await;
        if matches!(processed, Ok(()) | Err(Error::Record(_))) {
            self.send().await?;
            if processed.is_err() || Instant::now() >= self.commit_at || self.is_full() {
                self.commit().await?;
            }
        }
        processed?;
        if is_idle {
            let until = self.watermarks_at.into_iter().fold(self.commit_at.min(now + TICK), Instant::min);
            tokio::select! {
                biased;
                _ = self.task.role.changed() => {}
                arrived = self.inputs.wait(), if !is_paused => arrived?,
                () = sleep_until(until) => {}
            }
        }
        tokio::task::yield_now().await;
        Ok(())
    }

    fn refill(&mut self, now: Instant) -> Result<()> {
        let shared = &self.task.session.shared;
        if let (Some(due), Some(watermarks)) = (&mut self.watermarks_at, shared.config.watermarks)
            && now >= *due
        {
            *due = now + watermarks.interval;
            let since_start = |time: Instant| time.saturating_duration_since(self.began).as_millis() as i64;
            self.engine.move_watermarks(since_start(now), |source| {
                self.inputs.caught_up_at(source).map(since_start)
            })?;
        }
        self.engine.set_wall_clock(wall_clock());
        self.inputs.feed(&shared.graph, &mut self.engine, self.batch_size)
    }

    async fn process(&mut self) -> Result<()> {
        let began = Instant::now();
        let shifts = if began < self.task.careful_until { None } else { self.engine.split()? };
        let did = match shifts {
            None => self.engine.run(self.batch_size + 1)?,
            Some(shifts) => {
                let did = shifts.iter().map(|shift| shift.len()).sum();
                let done =
                    join_all(shifts.into_iter().map(|shift| tokio::spawn(async { shift.run() }))).await;
                let lost = |error| Error::LocalState(format!("a thread has failed: {error}"));
                let (lanes, results): (_, Vec<_>) =
                    done.into_iter().collect::<Result<_, _>>().map_err(lost)?;
                self.engine.rejoin(lanes);
                results
                    .into_iter()
                    .collect::<Result<()>>()
                    .inspect_err(|_| self.task.careful_until = Instant::now() + CAREFUL_FOR)?;
                did
            }
        };
        let size = match began.elapsed() {
            took if took > 2 * TURN => self.batch_size / 2,
            took if took < TURN && did >= self.batch_size => self.batch_size * 2,
            _ => self.batch_size,
        };
        self.batch_size = size.clamp(*BATCH_SIZES.start(), *BATCH_SIZES.end());
        Ok(())
    }

    async fn send(&mut self) -> Result<()> {
        let output = self.engine.output();
        self.writer.send(output).await?;
        self.engine.clear_output();
        Ok(())
    }

    fn is_full(&mut self) -> bool {
        let account =
            self.task.replica.as_mut().map(|replica| &mut replica.account).or(self.account.as_mut());
        account.is_some_and(|account| account.is_over(self.state.memory_bytes()))
    }

    async fn commit(&mut self) -> Result<()> {
        let site = self.engine.site();
        let offsets = BTreeMap::from_iter(
            self.engine.positions().map(|(source, offset)| (site.partitions[source].clone(), Offset(offset))),
        );
        if offsets != self.committed || self.writer.has_written || self.engine.has_changes() {
            self.engine.flush()?;
            self.send().await?;
            let (mut progress, mut outbox, mut is_logged) =
                (Default::default(), Outbox::default(), self.task.replica.is_none());
            while !is_logged {
                is_logged = self.engine.log_changes(&mut progress, &mut outbox)?;
                self.writer.send(outbox.records()).await?;
                outbox.clear();
            }
            let logged = self.writer.commit(offsets.clone()).await?;
            self.state.commit();
            self.committed = offsets;
            if let (Some(replica), Some(end)) = (&mut self.task.replica, logged) {
                replica.marker.offsets[0] = end;
            }
        }
        self.tend().await?;
        self.commit_at = Instant::now() + self.task.session.shared.config.commit_interval;
        Ok(())
    }

    /// What is done between transactions.
    async fn tend(&mut self) -> Result<()> {
        if let Some(replica) = &mut self.task.replica {
            replica.note_current(self.task.session.confirmed.borrow().1);
            replica.tend().await?;
            if let Some(snapshotter) = &mut self.snapshotter {
                snapshotter.tend(replica, &self.task.status)?;
            }
        }
        self.is_full();
        self.publish();
        if Instant::now() >= self.purge_at {
            self.purge();
        }
        Ok(())
    }

    fn publish(&mut self) {
        self.engine.read_meters(&mut self.task.session.shared.meters.lock());
        self.task.status.lock().running = Some((self.state.clone(), self.engine.gauges()));
    }

    /// Deletes from repartition topics what has been processed. A failure only puts that off.
    fn purge(&mut self) {
        let (site, admin) = (self.engine.site(), Admin::new(&self.task.session.client.isolated()));
        let repartitions = site
            .sources()
            .filter(|source| matches!(site.job.graph.sources[*source].feed, Feed::Repartition(_)));
        let done = Vec::from_iter(
            repartitions
                .filter_map(|source| self.committed.get_key_value(&site.partitions[source]))
                .map(|(a, b)| (a.clone(), *b)),
        );
        self.purge_at = Instant::now() + site.job.config.topic_check_interval;
        self.purging = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            for (partition, offset) in done {
                if let Err(error) = admin.delete_records(&partition, offset).await {
                    tracing::warn!(%partition, %error, "processed records could not be deleted");
                }
            }
        })));
    }
}
