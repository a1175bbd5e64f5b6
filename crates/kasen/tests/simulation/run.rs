//! One seed, from the first start to the audit.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use kasen_env::sim::turmoil::Sim;
use kasen_env::sim::{self, Crash, Host, SimRandom, Trace};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::layer::SubscriberExt;

use crate::clients;
use crate::faults::Faults;
use crate::node::Node;
use crate::story::{Event, Phase, Story};

pub const NODE: &str = "node";
pub const CLIENTS: &str = "clients";

const TICK: Duration = Duration::from_millis(4);
const TROUBLE: Duration = Duration::from_secs(20);
/// How long any phase without faults may take.
const PATIENCE: Duration = Duration::from_secs(60);

thread_local! {
    /// For log lines, which are also written where turmoil has no time to give.
    static NOW: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// Prints the faults, and what the node and the clients log, with the simulated time.
pub fn with_logs<T>(run: impl FnOnce() -> T) -> T {
    let timer: fn(&mut Writer<'_>) -> fmt::Result = |out| write!(out, "{:8.3}", NOW.get().as_secs_f64());
    let logs = tracing_subscriber::fmt().with_test_writer().with_ansi(false).with_timer(timer);
    let ours = Targets::new().with_targets([("kasen", Level::DEBUG), ("simulation", Level::DEBUG)]);
    tracing::subscriber::with_default(logs.with_max_level(Level::DEBUG).finish().with(ours), run)
}

pub struct Outcome {
    pub events: BTreeMap<Event, u64>,
    /// Taken before the hosts are dropped, which happens in no set order.
    pub trace: Vec<String>,
}

/// Panics if a promise is broken.
pub fn run(seed: u64, trace: &Trace) -> Outcome {
    if !cfg!(tokio_unstable) {
        panic!(
            "tokio's choices are seeded only with `--cfg tokio_unstable`; add that to RUSTFLAGS, or unset it"
        );
    }
    let story = Rc::new(Story::new(SimRandom::new(seed)));
    let mut sim = sim::builder(seed)
        .tick_duration(TICK)
        .max_message_latency(story.millis(1..30))
        .simulation_duration(Duration::MAX)
        .build();
    let [node_host, client_host] =
        [NODE, CLIENTS].map(|name| Host::new(name, story.random.below(u64::MAX), trace));
    let node = Node::install(&mut sim, node_host.clone(), &story);
    sim.client(CLIENTS, clients::run(client_host.env(), story.clone()));
    let mut world = World { sim, node, story: story.clone(), trace: trace.clone(), are_clients_done: false };

    world.run_until("the topics to be created", |world| world.story.phase.get() == Phase::Trouble);
    let mut faults = Faults::new(&story, node_host.clone(), client_host);
    let calm_at = world.sim.elapsed() + TROUBLE;
    while world.sim.elapsed() < calm_at {
        faults.advance(&mut world);
        world.step();
    }

    tracing::info!("the faults end");
    faults.end(&mut world);
    story.phase.set(Phase::Calm);
    world.run_until("the clients to finish", |world| world.story.phase.get() == Phase::Restart);

    // Either way, what the page cache hid is gone: the audit reads what reached the disk or still will.
    if story.random.one_in(2) {
        world.node.stop();
        world.run_until("the node to stop", |world| world.node.is_down());
        world.node.crash(&mut world.sim, Crash::PowerLoss);
    } else {
        world.node.crash(&mut world.sim, Crash::Kill);
        world.node.evict_cache();
    }
    story.phase.set(Phase::Audit);
    world.run_until("the audit", |world| world.are_clients_done);

    let disk = node_host.machine.disk.counters();
    story.count(Event::TornFile, disk.torn_files);
    story.count(Event::LostDirectoryChange, disk.lost_dir_changes);
    story.count(Event::FailedSync, disk.failed_syncs);
    story.count(Event::OtherDiskError, disk.injected_failures - disk.failed_syncs);
    story.count(Event::RefusedForSpace, disk.refused_for_space);
    Outcome { events: story.events.take(), trace: trace.lines() }
}

pub struct World {
    pub sim: Sim<'static>,
    pub node: Node,
    pub story: Rc<Story>,
    trace: Trace,
    are_clients_done: bool,
}

impl World {
    fn step(&mut self) {
        NOW.set(self.sim.elapsed());
        self.trace.record(format_args!("{:?}", self.sim.elapsed()));
        self.are_clients_done = self.sim.step().expect("hosts fail only by panicking");
        self.node.supervise(&mut self.sim);
    }

    fn run_until(&mut self, what: &str, is_done: impl Fn(&World) -> bool) {
        let deadline = self.sim.elapsed() + PATIENCE;
        while !is_done(self) {
            assert!(self.sim.elapsed() < deadline, "without faults, waited {PATIENCE:?} in vain for {what}");
            self.step();
        }
    }
}
