//! A simulated machine, for tests. Everything that it leaves to chance comes from one seed.
//!
//! A [`SimDisk`] is enough for code that only stores, a [`Machine`] gives a whole [`Env`] without a
//! network, and a [`World`] runs the processes of several machines on one.

mod clock;
mod disk;
mod net;
mod random;
mod scheduler;
mod trace;
mod world;

use std::sync::Arc;
use std::time::Duration;

pub use clock::SimClock;
pub use disk::{Counters, Crash, Operation, SimDisk};
pub use net::{Route, SimNetwork};
use parking_lot::Mutex;
pub use random::SimRandom;
pub use trace::Trace;
pub use world::{Host, World};

use crate::Env;
use crate::planted::{Bug, PLANTED};

/// Where every simulated wall clock starts: the first moment of 2025.
pub const START_MS: i64 = 1_735_689_600_000;

/// What outlives a process: the disk and the clock.
#[derive(Clone)]
pub struct Machine {
    pub disk: SimDisk,
    pub clock: Arc<SimClock>,
    random: Arc<SimRandom>,
    max_job_delay: Arc<Mutex<Duration>>,
}

impl Machine {
    pub fn new(seed: u64) -> Machine {
        Machine::traced(seed, Trace::default())
    }

    fn traced(seed: u64, trace: Trace) -> Machine {
        let random = SimRandom::new(seed);
        Machine {
            disk: SimDisk::traced(random.fork(), trace),
            clock: Arc::new(SimClock::new(START_MS)),
            random: Arc::new(random),
            max_job_delay: Arc::new(Mutex::new(Duration::from_millis(2))),
        }
    }

    /// The world as one process sees it, until the disk's next crash.
    pub fn env(&self) -> Env {
        // Each process has generators of its own, so what a dying one draws cannot affect the next.
        let scheduler = scheduler::SimScheduler::new(self.random.fork(), Arc::clone(&self.max_job_delay));
        Env {
            fs: self.disk.fs(),
            net: Arc::new(net::Unplugged),
            clock: self.clock.clone(),
            random: Arc::new(self.random.fork()),
            scheduler: Arc::new(scheduler),
        }
    }

    /// Sets how long a blocking job may wait before it runs.
    pub fn set_max_job_delay(&self, delay: Duration) {
        *self.max_job_delay.lock() = delay;
    }
}

/// Switches `bug` on for all that this thread runs, or, with `None`, off again.
pub fn plant(bug: Option<Bug>) {
    PLANTED.set(bug);
}
