//! One seed, from the first start to the audit.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use kasen_env::sim::{Crash, Host, Trace, World};
use kasen_wire::NodeId;

use crate::node::Node;
use crate::plan::Plan;
use crate::story::{Event, Phase, Story, promise};
use crate::workers::Worker;
use crate::{clients, logs};

/// How long any phase without faults may take.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Outcome {
    pub events: BTreeMap<Event, u64>,
    /// Taken before the hosts are dropped, which happens in no set order.
    pub trace: Vec<String>,
}

/// Panics if a promise is broken.
pub fn run(plan: Plan, trace: &Trace) -> Outcome {
    logs::listen();
    tracing::info!(?plan, "a run begins");
    let story = Rc::new(Story::new(plan));
    let mut world = World::new(story.random.below(u64::MAX), plan.tick, trace);
    world.network.set_max_latency(story.millis(0..30));
    let nodes = plan.nodes().map(|id| Node::new(id, &mut world, &story)).collect();
    let clients = world.add_host(clients::HOST);
    let mut run = Run { world, nodes, clients, workers: Vec::new(), story: story.clone(), has_wiped: false };

    run.disturb_founding();
    run.expect("the nodes to start", Run::is_healthy);
    let disks = run.nodes.iter().map(|node| (node.id, node.disk().clone())).collect();
    run.world.start(&run.clients, clients::run(run.clients.env(), story.clone(), disks));
    run.expect("the topics to be created", |_| story.phase.get() == Phase::Trouble);
    run.make_trouble();

    tracing::info!("the faults end");
    run.world.network.heal();
    story.bucket.heal();
    run.nodes.iter_mut().for_each(|node| node.mend(&mut run.world));
    story.phase.set(Phase::Calm);
    run.expect("the clients to finish", |_| story.phase.get() == Phase::Restart);
    run.expect("every replica to be in sync", Run::is_healthy);

    run.restart_cold();
    run.expect("every replica to be in sync after a restart", Run::is_healthy);
    story.phase.set(Phase::Audit);
    run.expect("the audit", |_| story.phase.get() == Phase::Done);

    for disk in run.nodes.iter().map(|node| node.disk().counters()) {
        story.count(Event::TornFile, disk.torn_files);
        story.count(Event::LostDirectoryChange, disk.lost_dir_changes);
        story.count(Event::FailedSync, disk.failed_syncs);
        story.count(Event::OtherDiskError, disk.injected_failures - disk.failed_syncs);
        story.count(Event::RefusedForSpace, disk.refused_for_space);
    }
    logs::EVENTS.take().into_iter().chain(story.bucket.take_events()).for_each(|event| story.count(event, 1));
    Outcome { events: story.events.take(), trace: trace.lines() }
}

pub struct Run {
    pub world: World,
    /// By id.
    pub nodes: Vec<Node>,
    pub clients: Host,
    pub workers: Vec<Worker>,
    pub story: Rc<Story>,
    /// Two wiped voters could be a majority that has forgotten something.
    pub has_wiped: bool,
}

impl Run {
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize - 1]
    }

    pub fn node_in_world(&mut self, id: NodeId) -> (&mut Node, &mut World) {
        (&mut self.nodes[id.0 as usize - 1], &mut self.world)
    }

    /// Steps until `is_done`, and returns whether that came within `limit`.
    pub fn wait_until(&mut self, limit: Duration, is_done: impl Fn(&Run) -> bool) -> bool {
        let deadline = self.world.elapsed() + limit;
        while !is_done(self) {
            if self.world.elapsed() >= deadline {
                return false;
            }
            self.world.step();
            promise!(!logs::HAS_REPAIRED.get(), "a transaction hung until the watchdog ended it");
            logs::NOW.set(self.world.elapsed());
            self.story.bucket.advance(self.world.elapsed());
            self.nodes.iter_mut().for_each(|node| node.supervise(&mut self.world));
            self.workers
                .extend(self.story.vacancies.take().into_iter().map(|job| Worker::new(job, &mut self.world)));
            self.workers.iter_mut().for_each(|worker| worker.supervise(&mut self.world, &self.story));
        }
        true
    }

    pub fn wait(&mut self, millis: Range<u64>) {
        self.wait_until(self.story.millis(millis), |_| false);
    }

    fn expect(&mut self, what: &str, is_done: impl Fn(&Run) -> bool) {
        if !self.wait_until(PATIENCE, is_done) {
            let absent: Vec<_> =
                self.nodes.iter().filter(|node| !node.is_serving()).map(|node| node.id).collect();
            let mut lagging = self.story.partitions();
            lagging.retain(|(_, state)| state.isr.len() < state.replicas.len());
            panic!(
                "without faults, waited in vain for {what}; not serving: {absent:?}; not in sync: {lagging:?}"
            );
        }
    }

    fn is_healthy(&self) -> bool {
        let image = self.story.image.borrow();
        let mut partitions = image.topics().flat_map(|topic| &topic.partitions);
        self.nodes.iter().all(Node::is_serving)
            && self.story.plan.brokers().all(|broker| image.is_active(broker))
            && partitions.all(|state| state.isr.len() == state.replicas.len() && !state.is_reassigning())
    }

    /// Either way, what the page cache hid is gone: the audit reads what reached the disks or still will.
    fn restart_cold(&mut self) {
        if self.story.random.one_in(if self.story.plan.is_alone() { 2 } else { 4 }) {
            self.nodes.iter().for_each(Node::stop);
            while self.nodes.iter().any(|node| !node.is_down()) {
                self.nodes.iter().for_each(|node| node.start_at(Duration::MAX));
                let running = |run: &Run| run.nodes.iter().filter(|node| !node.is_down()).count();
                let before = running(self);
                self.expect("the nodes to stop", |run| running(run) < before);
            }
            self.nodes.iter_mut().for_each(|node| node.crash(&mut self.world, Crash::PowerLoss));
        } else {
            for node in &mut self.nodes {
                node.crash(&mut self.world, Crash::Kill);
                node.evict_cache();
            }
        }
    }
}
