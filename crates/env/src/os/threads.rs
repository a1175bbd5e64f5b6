//! Real threads: event loops for connections, and pools for blocking work.
//!
//! A connection stays on one single-threaded runtime, which avoids the wake-ups and cache misses of
//! work stealing.

use std::num::NonZero;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::oneshot;

use crate::{Blocking, Scheduler};

pub(crate) struct OsScheduler {
    clients: EventLoops,
    services: EventLoops,
}

/// Each starts with its first task.
struct EventLoops {
    name: &'static str,
    io_threads: Vec<OnceLock<IoThread>>,
    next: AtomicUsize,
}

struct IoThread {
    runtime: Handle,
    _stop_on_drop: oneshot::Sender<()>,
}

impl OsScheduler {
    pub(crate) fn new() -> OsScheduler {
        OsScheduler { clients: EventLoops::new("kasen-io"), services: EventLoops::new("kasen-own-io") }
    }
}

impl EventLoops {
    fn new(name: &'static str) -> EventLoops {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        // One core is left to the kernel's network and disk work, and to the blocking pools.
        let event_loops = (cores - 1).max(1);
        EventLoops {
            name,
            io_threads: (0..event_loops).map(|_| OnceLock::new()).collect(),
            next: AtomicUsize::new(0),
        }
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        let index = self.next.fetch_add(1, Ordering::Relaxed) % self.io_threads.len();
        let start = || IoThread::start(format!("{}-{index}", self.name));
        self.io_threads[index].get_or_init(start).runtime.spawn(task);
    }
}

impl IoThread {
    fn start(name: String) -> IoThread {
        let (stop, stopped) = oneshot::channel();
        let runtime = start_event_loop(name, Box::pin(stopped.map(drop)));
        IoThread { runtime, _stop_on_drop: stop }
    }
}

/// Starts a thread that runs until `task` ends.
fn start_event_loop(name: String, task: BoxFuture<'static, ()>) -> Handle {
    let runtime = Builder::new_current_thread().enable_all().build().expect("an event loop can be made");
    let handle = runtime.handle().clone();
    thread::Builder::new().name(name).spawn(move || runtime.block_on(task)).expect("a thread can be started");
    handle
}

impl Scheduler for OsScheduler {
    fn spawn_io(&self, task: BoxFuture<'static, ()>) {
        self.clients.spawn(task);
    }

    fn spawn_service_io(&self, task: BoxFuture<'static, ()>) {
        self.services.spawn(task);
    }

    fn spawn_apart(&self, name: &str, task: BoxFuture<'static, ()>) {
        start_event_loop(name.to_owned(), task);
    }

    fn blocking_pool(&self, name: &str, max_threads: usize) -> Blocking {
        let runtime =
            Builder::new_current_thread().thread_name(name).max_blocking_threads(max_threads).build();
        let pool = Pool(Some(runtime.expect("a runtime without drivers needs no resources")));
        Blocking::new(move |job| pool.start(job))
    }
}

/// A runtime that is used for its blocking threads alone.
struct Pool(Option<Runtime>);

impl Pool {
    fn start(&self, job: crate::tasks::Job) {
        if let Some(runtime) = &self.0 {
            runtime.spawn_blocking(job);
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // A plain drop waits for the threads, which async callers must not do.
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
