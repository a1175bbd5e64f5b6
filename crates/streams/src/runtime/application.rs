//! The handle on a running instance.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::runtime;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::instance::Instance;
use super::session::Shared;
use super::wall_clock;
use crate::engine::Meter;
use crate::metrics::{self, Sample};
use crate::{Config, Error, Metrics, Result, TaskMetrics, Topology};

/// One instance of a topology, which runs on threads of its own.
///
/// Instances with the same application id share the work. Dropping the handle stops the instance in the background.
pub struct Application {
    pub(super) shared: Arc<Shared>,
    ended: watch::Receiver<Option<Result<()>>>,
    stop: CancellationToken,
    _stop_on_drop: DropGuard,
}

impl Application {
    /// Checks the topology against its topics and the stored state, creates the topics that are missing, and starts.
    pub async fn start(Topology(graph): Topology, config: Config) -> Result<Application> {
        config.validate()?;
        let meters = vec![Meter::default(); graph.nodes.len()].into();
        let (directory, rates, snapshot_round) = Default::default();
        let (is_paused, config) = (config.starts_paused.into(), Arc::new(config));
        let shared = Arc::new(Shared { graph, config, directory, meters, rates, snapshot_round, is_paused });
        let ((started, has_started), (end, ended), stop) =
            (oneshot::channel(), watch::channel(None), CancellationToken::new());
        let application = Application {
            shared: shared.clone(),
            ended,
            stop: stop.clone(),
            _stop_on_drop: stop.clone().drop_guard(),
        };
        let thread = std::thread::Builder::new().name("streams-group".into());
        thread.spawn(move || end.send_replace(Some(run(shared, started, stop)))).map_err(no_thread)?;
        if has_started.await.is_err() {
            application.wait().await?;
        }
        Ok(application)
    }

    /// Waits until the instance has stopped, which it does by itself only for an error. Cancel-safe.
    pub async fn wait(&self) -> Result<()> {
        let ended = self.ended.clone().wait_for(Option::is_some).await.ok().and_then(|ended| ended.clone());
        ended.unwrap_or_else(|| Err(Error::Unavailable("the application's thread has panicked".into())))
    }

    /// Commits, saves the local state, and leaves the group, which hands the tasks on at once.
    pub async fn stop(&self) -> Result<()> {
        self.stop.cancel();
        self.wait().await
    }

    /// A paused instance takes no more input, but keeps its tasks, commits what it has done, and answers queries.
    pub fn set_paused(&self, is_paused: bool) {
        self.shared.is_paused.store(is_paused, Ordering::Relaxed);
    }

    /// Has each task that runs here take a snapshot now, and waits for those that stay.
    pub async fn snapshot(&self) -> Result<()> {
        if self.shared.config.snapshots.is_none() {
            return Err(Error::Config("there is nowhere to put a snapshot; set snapshots".into()));
        }
        let tasks = self.shared.directory.read().tasks.clone();
        let stateful = tasks.into_iter().filter(|(task, _)| self.shared.graph.stages[task.stage].is_stateful);
        let running = Vec::from_iter(
            stateful.map(|(_, status)| status).filter(|status| status.lock().running.is_some()),
        );
        let round = self.shared.snapshot_round.fetch_add(1, Ordering::Relaxed) + 1;
        for status in running {
            let answer = || {
                let status = status.lock();
                let answered = status.snapshot_round.clone().filter(|(answered, _)| *answered >= round);
                answered.map(|(_, result)| result).or(status.running.is_none().then_some(Ok(())))
            };
            while answer().transpose()?.is_none() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        }
        Ok(())
    }

    /// The figures of its operators and tasks.
    pub fn metrics(&self) -> Metrics {
        let (graph, mut samples, mut tasks) = (&self.shared.graph, Vec::new(), Vec::new());
        for (task, status) in &self.shared.directory.read().tasks {
            let status = status.lock();
            let snapshot_age =
                status.snapshot_at.map(|at| Duration::from_millis((wall_clock() - at).max(0) as u64));
            samples.extend(status.running.iter().map(|(_, gauges)| Sample {
                stage: task.stage,
                gauges: gauges.clone(),
                snapshot_age,
            }));
            tasks.push(TaskMetrics {
                stage: graph.stages[task.stage].name.clone(),
                partition: task.partition,
                phase: status.phase,
                restored_from_snapshot: status.restored_from_snapshot,
                restored_from_changelog: status.restored_from_changelog,
                memory_bytes: status.memory_bytes,
            });
        }
        let (meters, rates) = (self.shared.meters.lock().clone(), self.shared.rates.lock().clone());
        Metrics { operators: metrics::of_operators(graph, &meters, &rates, &samples), tasks }
    }
}

fn no_thread(error: std::io::Error) -> Error {
    Error::Unavailable(format!("cannot start a thread: {error}"))
}

/// Heartbeats have a thread of their own, so that busy operators do not lose the instance its tasks.
fn run(shared: Arc<Shared>, started: oneshot::Sender<()>, stop: CancellationToken) -> Result<()> {
    let mut workers = runtime::Builder::new_multi_thread();
    let workers = workers
        .worker_threads(shared.config.threads)
        .thread_name("streams-worker")
        .enable_all()
        .build()
        .map_err(no_thread)?;
    let own = runtime::Builder::new_current_thread().enable_all().build().map_err(no_thread)?;
    own.block_on(async { Instance::new(shared, workers.handle().clone())?.run(started, stop).await })
}

impl fmt::Debug for Application {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Application").field("config", &self.shared.config).finish_non_exhaustive()
    }
}
