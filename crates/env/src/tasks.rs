//! Where work runs.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

pub trait Scheduler: Send + Sync {
    /// Runs a connection's task on one of the I/O threads, where it stays.
    fn spawn_io(&self, task: BoxFuture<'static, ()>);
    /// The same for a connection from one of the node's own services, whose bulk must not delay clients' requests.
    fn spawn_service_io(&self, task: BoxFuture<'static, ()>) {
        self.spawn_io(task);
    }
    /// Runs a task on a thread of its own, which ends with it, so that no busy event loop delays it.
    fn spawn_apart(&self, name: &str, task: BoxFuture<'static, ()>);
    /// A pool of its own, so that one hung disk delays no other. Idle threads end.
    fn blocking_pool(&self, name: &str, max_threads: usize) -> Blocking;
}

pub type Job = Box<dyn FnOnce() + Send>;

/// Threads for work that may wait for a disk. Jobs may run in any order, and must not wait for one
/// another: the simulation runs them one at a time.
#[derive(Clone)]
pub struct Blocking(Arc<dyn Fn(Job) + Send + Sync>);

impl Blocking {
    pub fn new(start: impl Fn(Job) + Send + Sync + 'static) -> Blocking {
        Blocking(Arc::new(start))
    }

    /// Starts `job` without waiting for it.
    pub fn spawn(&self, job: impl FnOnce() + Send + 'static) {
        (self.0)(Box::new(job));
    }

    /// Runs `job`, to its end even if the caller stops waiting.
    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        let (sender, receiver) = oneshot::channel();
        self.spawn(move || drop(sender.send(catch_unwind(AssertUnwindSafe(job)))));
        match receiver.await {
            Ok(result) => result.unwrap_or_else(|panic| resume_unwind(panic)),
            // Jobs are dropped only when the process, or the simulated host, is ending.
            Err(_) => std::future::pending().await,
        }
    }
}
