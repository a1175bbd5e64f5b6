//! What goes wrong, and when.

use std::time::Duration;

use kasen_env::Clock;
use kasen_env::sim::{Crash, Host, Operation, Route};
use kasen_wire::NodeId;

use crate::node::Node;
use crate::plan::{CONTROL_PORT, DATA_PORT, Work};
use crate::run::Run;
use crate::story::Event;
use crate::tiering::Service;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// At once, or in the middle of some work on the disk.
    Crash(Crash),
    /// Strikes again while the node recovers.
    CrashTwice(Crash),
    Stop,
    Pause,
    FullDisk,
    FailedSync,
    DiskError,
    SlowDisk,
    ColdCache,
    ClockJump,
    Reset,
    /// To or from some of the other hosts, and perhaps only for data or only for control.
    Partition,
    Delay,
    /// Holds up the connections that exist, so that retries overtake.
    Stall,
    Store(Service),
}

const ANYWHERE: &[Fault] = &[
    Fault::Crash(Crash::Kill),
    Fault::Crash(Crash::PowerLoss),
    Fault::CrashTwice(Crash::Kill),
    Fault::CrashTwice(Crash::PowerLoss),
    Fault::Stop,
    Fault::FullDisk,
    Fault::FailedSync,
    Fault::DiskError,
    Fault::SlowDisk,
    Fault::ColdCache,
    Fault::ClockJump,
    Fault::Reset,
    Fault::Partition,
    Fault::Delay,
];

/// A lone node's administrator expects its requests to take effect in order.
const IN_A_CLUSTER: &[Fault] = &[Fault::Pause, Fault::Stall, Fault::Partition];

const WITH_A_BUCKET: &[Fault] = &[
    Fault::Store(Service::Flaky),
    Fault::Store(Service::Flaky),
    Fault::Store(Service::Down),
    Fault::Store(Service::Hanging),
    Fault::Store(Service::Slow),
];

const OPERATIONS: &[Operation] = &[
    Operation::Open,
    Operation::Read,
    Operation::Write,
    Operation::SyncDir,
    Operation::Rename,
    Operation::Remove,
];

/// Parts of paths, so that rarely used files fail too.
fn victims(work: Work) -> &'static [&'static str] {
    match work {
        Work::Records => {
            &["", "plain-", "cached-", "compacted-", "__consumer_offsets", "__cluster_metadata", ".tmp"]
        }
        Work::Transactions => &["", "source-", "sink-", "__transaction_state", "__consumer_offsets", ".tmp"],
        Work::Table => &["", "table-", "table-", "__transaction_state", ".tmp"],
        Work::Owners => &["", "__consumer_offsets"],
    }
}

impl Run {
    /// Crashes nodes while they found their cluster.
    pub fn disturb_founding(&mut self) {
        while self.story.random.one_in(3) {
            self.wait(0..400);
            let id = self.story.shuffled(self.story.plan.nodes())[0];
            self.crash(id, self.story.pick(&[Crash::Kill, Crash::PowerLoss]), self.story.millis(0..300));
        }
    }

    pub fn make_trouble(&mut self) {
        let story = self.story.clone();
        let calm_at = self.world.elapsed() + story.plan.trouble;
        let kinds = self.choose_faults();
        if let Some(plot) = story.plan.opening {
            self.wait(500..1000);
            self.stage(plot);
        }
        while self.world.elapsed() < calm_at {
            self.strike(&kinds);
            self.wait(if story.plan.is_alone() { 50..1500 } else { 0..900 });
        }
    }

    pub fn choose_faults(&self) -> Vec<Fault> {
        let story = &self.story;
        let all = [ANYWHERE, if story.plan.is_alone() { &[] } else { IN_A_CLUSTER }].concat();
        // A seed has only some kinds, since a power loss excuses losses that a kill must not cause.
        let mut kinds: Vec<Fault> = all.iter().copied().filter(|_| story.random.one_in(2)).collect();
        kinds.push(story.pick(&all));
        kinds.extend(WITH_A_BUCKET.iter().filter(|_| story.plan.has_bucket));
        kinds
    }

    /// One fault of these kinds, or a plot.
    pub fn strike(&mut self, kinds: &[Fault]) {
        let story = self.story.clone();
        if !story.plan.is_alone() && story.random.one_in(10) {
            self.stage(story.pick(story.plan.work.plots(story.plan.has_bucket)));
        } else {
            self.inflict(story.pick(kinds), self.victim());
        }
    }

    /// Leaders suffer most.
    pub fn victim(&self) -> NodeId {
        let anyone = self.story.shuffled(self.story.plan.nodes())[0];
        let leader = Some(self.story.focus().leader).filter(|leader| *leader != NodeId::NONE);
        self.story.pick(&[anyone, anyone, leader.unwrap_or(anyone), self.story.controller.get()])
    }

    /// The promise: one replica at a time may lose what it has not synced, and with `flush.messages=1` all may.
    pub fn may_lose_data(&self, id: NodeId) -> bool {
        self.story.plan.flushes || !self.story.plan.is_broker(id) || self.are_others_sound(id)
    }

    pub fn are_others_sound(&self, id: NodeId) -> bool {
        self.nodes.iter().all(|node| node.id == id || !node.is_at_risk())
    }

    /// A power loss that the promise does not cover becomes a kill.
    fn within_promise(&self, id: NodeId, crash: Crash) -> Crash {
        if self.may_lose_data(id) { crash } else { Crash::Kill }
    }

    pub fn crash(&mut self, id: NodeId, crash: Crash, downtime: Duration) {
        let crash = self.within_promise(id, crash);
        let (node, world) = self.node_in_world(id);
        node.crash(world, crash);
        node.start_at(world.elapsed() + downtime);
    }

    pub fn route(&self, from: NodeId, to: NodeId) -> Route {
        Route::new(&self.node(from).host, &self.node(to).host)
    }

    pub fn inflict(&mut self, fault: Fault, id: NodeId) {
        let story = self.story.clone();
        let (random, duration) = (&story.random, story.millis(100..2000));
        tracing::info!(?fault, node = %id, ?duration, "a fault begins");
        let machine = self.node(id).host.machine.clone();
        match fault {
            Fault::Crash(crash) if random.one_in(3) => self.crash(id, crash, story.millis(0..1000)),
            Fault::Crash(crash) => {
                let crash = self.within_promise(id, crash);
                self.harm_disk(id, duration).crash_after(random.below(60), crash);
            }
            Fault::CrashTwice(crash) => {
                self.crash(id, story.pick(&[Crash::Kill, crash]), story.millis(0..100));
                let crash = self.within_promise(id, crash);
                self.harm_disk(id, duration).crash_after(random.below(12), crash);
            }
            Fault::Stop => self.node(id).stop(),
            Fault::Pause => {
                let (node, world) = self.node_in_world(id);
                node.pause(world, duration);
            }
            Fault::FullDisk => {
                let disk = self.harm_disk(id, duration).disk();
                disk.set_capacity(Some(disk.used_bytes() + random.below(1000)));
            }
            Fault::FailedSync if self.may_lose_data(id) => {
                self.harm_disk(id, duration).fail_sync(story.pick(victims(story.plan.work)))
            }
            Fault::FailedSync | Fault::DiskError => {
                let disk = self.harm_disk(id, duration).disk();
                for _ in 0..=random.below(4) {
                    disk.fail_next(story.pick(OPERATIONS), story.pick(victims(story.plan.work)));
                }
            }
            Fault::SlowDisk => {
                self.harm_disk(id, duration).host.machine.set_max_job_delay(story.millis(10..150))
            }
            Fault::ColdCache => self.node_in_world(id).0.evict_cache(),
            Fault::ClockJump => {
                machine.clock.set_ms(machine.clock.now_ms() + random.below(60_000) as i64 - 30_000)
            }
            Fault::Reset => {
                let host = story.pick(&[&self.node(id).host, story.shuffled(self.client_hosts())[0]]);
                story.count(Event::ConnectionReset, self.world.network.reset(host) as u64);
            }
            Fault::Partition => {
                story.count(Event::NetworkOutage, 1);
                self.some_routes(id).into_iter().for_each(|route| self.world.network.cut(route, duration));
            }
            Fault::Delay => {
                for route in self.some_routes(id) {
                    self.world.network.slow(route, story.millis(20..600), duration);
                }
            }
            Fault::Store(service) => self.spoil_store(service, id, duration),
            Fault::Stall => {
                self.some_routes(id).into_iter().for_each(|route| self.world.network.stall(route, duration))
            }
        }
    }

    /// The node, whose disk is to be mended after `duration`.
    pub fn harm_disk(&mut self, id: NodeId, duration: Duration) -> &mut Node {
        let (node, world) = self.node_in_world(id);
        node.mend_at(world.elapsed() + duration);
        node
    }

    fn client_hosts(&self) -> impl Iterator<Item = &Host> {
        let mirroring = self.other.iter().flat_map(|site| &site.nodes).map(|node| &node.host);
        self.workers.iter().map(|worker| &worker.host).chain([&self.clients]).chain(mirroring)
    }

    fn some_routes(&self, id: NodeId) -> Vec<Route> {
        let (story, host) = (&self.story, &self.node(id).host);
        let others = self.nodes.iter().filter(|node| node.id != id).map(|node| &node.host);
        let mut others: Vec<&Host> = story.shuffled(others.chain(self.client_hosts()));
        others.truncate(1 + story.random.below(others.len() as u64) as usize);
        let (outward, inward) = story.pick(&[(true, true), (true, false), (false, true)]);
        let port =
            story.pick(&[None, None, Some(DATA_PORT), Some(CONTROL_PORT)]).filter(|_| !story.plan.is_alone());
        let ways =
            |other| [outward.then(|| Route::new(host, other)), inward.then(|| Route::new(other, host))];
        let routes = others.into_iter().flat_map(ways).flatten();
        let routes = routes.map(|route| port.map_or(route, |port| route.port(port))).collect();
        tracing::info!(?routes, "the network suffers");
        routes
    }
}
