//! Hosts on one network, whose processes take turns.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::task::LocalSet;

use super::net::{HostId, Interface};
use super::{Crash, Machine, SimNetwork, SimRandom, Trace};
use crate::Env;

/// A machine on the network.
#[derive(Clone)]
pub struct Host {
    pub machine: Machine,
    pub(super) id: HostId,
    network: SimNetwork,
}

impl Host {
    /// The world as one process sees it, until the next crash.
    pub fn env(&self) -> Env {
        let net = Interface::new(self.network.clone(), self.id, self.machine.disk.process());
        Env { net: Arc::new(net), ..self.machine.env() }
    }
}

/// A runtime whose clock moves only during its turns.
struct Process {
    tasks: LocalSet,
    runtime: Runtime,
    /// The world's time when the last turn ended.
    ran_until: Duration,
    is_paused: bool,
}

impl Process {
    #[cfg(tokio_unstable)]
    fn new(seed: u64, now: Duration) -> Process {
        use tokio::runtime::{Builder, RngSeed, UnhandledPanic};

        let mut builder = Builder::new_current_thread();
        builder.enable_time().start_paused(true).rng_seed(RngSeed::from_bytes(&seed.to_le_bytes()));
        let runtime = builder.unhandled_panic(UnhandledPanic::ShutdownRuntime).build();
        let runtime = runtime.expect("a runtime without I/O needs nothing that can fail");
        let mut tasks = LocalSet::new();
        tasks.unhandled_panic(UnhandledPanic::ShutdownRuntime);
        Process { tasks, runtime, ran_until: now, is_paused: false }
    }

    #[cfg(not(tokio_unstable))]
    fn new(_seed: u64, _now: Duration) -> Process {
        panic!(
            "tokio's choices are seeded only with `--cfg tokio_unstable`; add that to RUSTFLAGS, or unset it"
        )
    }

    fn take_turn(&mut self, now: Duration, tick: Duration) {
        let missed = now - self.ran_until;
        self.tasks.block_on(&self.runtime, async {
            if !missed.is_zero() {
                tokio::time::advance(missed).await;
            }
            tokio::time::sleep(tick).await;
        });
        self.ran_until = now + tick;
    }

    /// Destructors may use the runtime.
    fn end(self) {
        let _context = self.runtime.enter();
        drop(self.tasks);
    }
}

/// A run depends on nothing but the seed, and on the calls made between its steps.
pub struct World {
    pub network: SimNetwork,
    /// By host.
    processes: Vec<Option<Process>>,
    tick: Duration,
    random: SimRandom,
    trace: Trace,
}

impl World {
    /// `tick`, in whole milliseconds, is the length of a turn, and so the least that a message takes.
    pub fn new(seed: u64, tick: Duration, trace: &Trace) -> World {
        let random = SimRandom::new(seed);
        let network = SimNetwork::new(random.fork(), trace.clone());
        World { network, processes: Vec::new(), tick, random, trace: trace.clone() }
    }

    pub fn add_host(&mut self, name: &str) -> Host {
        let machine = Machine::traced(self.random.below(u64::MAX), self.trace.named(name));
        let network = self.network.clone();
        machine.clock.follow(move || network.now());
        self.processes.push(None);
        Host { machine, id: self.network.add_host(name), network: self.network.clone() }
    }

    pub fn elapsed(&self) -> Duration {
        self.network.now()
    }

    /// Starts a process. It lasts until a crash, even if `main` returns.
    pub fn start(&mut self, host: &Host, main: impl Future<Output = ()> + 'static) {
        assert!(self.processes[host.id].is_none(), "a host runs one process at a time");
        let process = Process::new(self.random.below(u64::MAX), self.elapsed());
        process.tasks.spawn_local(main);
        self.processes[host.id] = Some(process);
        self.network.power_on(host.id);
    }

    /// Starts a process, and steps until `main` returns.
    pub fn run<T: 'static>(
        &mut self,
        host: &Host,
        limit: Duration,
        main: impl Future<Output = T> + 'static,
    ) -> T {
        let outcome = Rc::new(Cell::new(None));
        let slot = Rc::clone(&outcome);
        self.start(host, async move { slot.set(Some(main.await)) });
        let deadline = self.elapsed().saturating_add(limit);
        loop {
            if let Some(outcome) = outcome.take() {
                return outcome;
            }
            assert!(self.elapsed() < deadline, "the process did not finish within {limit:?}");
            self.step();
        }
    }

    /// After a kill the host closes the process's connections; without power it is silent.
    pub fn crash(&mut self, host: &Host, crash: Crash) {
        // The disk goes first, so that no destructor can tidy up: they run in an order that no seed controls.
        host.machine.disk.crash(crash);
        if let Some(process) = self.processes[host.id].take() {
            process.end();
        }
        self.network.crash(host.id, crash);
    }

    /// As SIGSTOP does: the host still accepts connections and bytes, but nothing runs.
    pub fn pause(&mut self, host: &Host) {
        self.processes[host.id].iter_mut().for_each(|process| process.is_paused = true);
    }

    /// The process finds its timers overdue and its sockets full, both at once.
    pub fn resume(&mut self, host: &Host) {
        self.processes[host.id].iter_mut().for_each(|process| process.is_paused = false);
    }

    /// Gives every process a turn, and delivers what is due. A panic in any task ends up here.
    pub fn step(&mut self) {
        let now = self.elapsed();
        self.trace.record(format_args!("{now:?}"));
        // The order shows only in what the test's own tasks share, and is varied for their sake.
        let first = self.random.up_to(self.processes.len());
        let (later, sooner) = self.processes.split_at_mut(first);
        for process in sooner.iter_mut().chain(later).flatten().filter(|process| !process.is_paused) {
            process.take_turn(now, self.tick);
        }
        self.network.advance(self.tick);
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.processes.drain(..).flatten().for_each(Process::end);
    }
}
