use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::SimRandom;
use crate::{Blocking, Scheduler};

/// Runs everything on the current runtime. Seeded delays shuffle the blocking jobs.
pub struct SimScheduler {
    random: Arc<SimRandom>,
    max_delay: Arc<Mutex<Duration>>,
}

impl SimScheduler {
    pub fn new(random: SimRandom, max_delay: Arc<Mutex<Duration>>) -> SimScheduler {
        SimScheduler { random: Arc::new(random), max_delay }
    }
}

impl Scheduler for SimScheduler {
    fn spawn_io(&self, task: BoxFuture<'static, ()>) {
        tokio::spawn(task);
    }

    fn spawn_apart(&self, _name: &str, task: BoxFuture<'static, ()>) {
        tokio::spawn(task);
    }

    fn blocking_pool(&self, _name: &str, _max_threads: usize) -> Blocking {
        let (random, max_delay) = (Arc::clone(&self.random), Arc::clone(&self.max_delay));
        Blocking::new(move |job| {
            // The destructors of a crashed host run after its runtime has gone.
            let Ok(runtime) = Handle::try_current() else { return };
            let delay_ms = random.below(max_delay.lock().as_millis() as u64 + 1);
            runtime.spawn(async move {
                if delay_ms > 0 {
                    tokio::time::sleep(Duration::from_millis(delay_ms)).await;
                }
                job();
            });
        })
    }
}
