//! A simulated machine, for tests. Everything that it leaves to chance comes from one seed.
//!
//! A [`SimDisk`] is enough for code that only stores, a [`Machine`] gives a whole [`Env`] without a
//! network, and a [`Host`] puts a machine on turmoil's network.

mod clock;
mod disk;
mod net;
mod random;
mod scheduler;
mod trace;

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

pub use clock::SimClock;
pub use disk::{Counters, Crash, Operation, SimDisk};
use parking_lot::Mutex;
pub use random::SimRandom;
pub use trace::Trace;
pub use turmoil;

use crate::Env;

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

/// A turmoil simulation that depends on nothing but `seed`.
pub fn builder(seed: u64) -> turmoil::Builder {
    let mut builder = turmoil::Builder::new();
    // turmoil never wakes a writer whose peer died with the window full, so the window is ample.
    builder.rng_seed(seed).epoch(UNIX_EPOCH).enable_random_order().tcp_capacity(1 << 16);
    builder
}

/// A machine on turmoil's network.
#[derive(Clone)]
pub struct Host {
    pub machine: Machine,
    name: String,
    connections: Arc<net::Connections>,
    trace: Trace,
}

impl Host {
    /// `name` is the one given to turmoil.
    pub fn new(name: &str, seed: u64, trace: &Trace) -> Host {
        let trace = trace.named(name);
        let machine = Machine::traced(seed, trace.clone());
        machine.clock.follow(|| turmoil::sim_elapsed().unwrap_or_default());
        Host { machine, name: name.to_owned(), connections: Arc::default(), trace }
    }

    /// The world as one process sees it, until the next crash.
    pub fn env(&self) -> Env {
        let net = net::SimNetwork {
            host_name: self.name.clone(),
            process: self.machine.disk.process(),
            connections: Arc::clone(&self.connections),
            random: Arc::new(self.machine.random.fork()),
            trace: self.trace.clone(),
        };
        Env { net: Arc::new(net), ..self.machine.env() }
    }

    /// Ends the host's process. `Sim::bounce` starts the next one.
    pub fn crash(&self, sim: &mut turmoil::Sim<'_>, crash: Crash) {
        // The disk goes first, so that no destructor can tidy up.
        self.machine.disk.crash(crash);
        sim.crash(self.name.as_str());
    }

    /// Breaks every connection of this host, and returns how many there were.
    pub fn reset_connections(&self) -> usize {
        self.connections.reset()
    }
}
