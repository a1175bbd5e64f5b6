//! One seed, from the first start to the audit.

use std::collections::BTreeMap;
use std::mem::swap;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use kasen_env::sim::{Crash, Host, SimDisk, Trace, World};
use kasen_wire::NodeId;

use crate::mirror::Lookout;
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
    let (workers, has_wiped, other, lookout) = Default::default();
    let mut run = Run { world, nodes, clients, workers, story: story.clone(), has_wiped, other, lookout };
    match plan.mirror {
        Some(course) => run.follow(course),
        None => run.serve_clients(),
    }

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

/// A cluster that runs on, while the faults are aimed at another.
pub struct Site {
    pub nodes: Vec<Node>,
    pub workers: Vec<Worker>,
    pub story: Rc<Story>,
    pub has_wiped: bool,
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
    pub other: Option<Site>,
    pub lookout: Option<Rc<Lookout>>,
}

impl Run {
    fn serve_clients(&mut self) {
        let story = self.story.clone();
        self.disturb_founding();
        self.expect("the nodes to start", Run::is_healthy);
        self.world.start(&self.clients, clients::run(self.clients.env(), story.clone(), self.disks()));
        self.expect("the topics to be created", |_| story.phase.get() == Phase::Trouble);
        self.make_trouble();

        tracing::info!("the faults end");
        self.mend();
        story.phase.set(Phase::Calm);
        self.expect("the clients to finish", |_| story.phase.get() == Phase::Restart);
        self.expect("every replica to be in sync", Run::is_healthy);

        self.restart_cold();
        self.expect("every replica to be in sync after a restart", Run::is_healthy);
        story.phase.set(Phase::Audit);
        self.expect("the audit", |_| story.phase.get() == Phase::Done);
    }

    pub fn mend(&mut self) {
        self.world.network.heal();
        self.story.bucket.heal();
        self.nodes.iter_mut().for_each(|node| node.mend(&mut self.world));
    }

    /// Aims all that follows at the cluster of `story`.
    pub fn turn_to(&mut self, story: &Rc<Story>) {
        if let Some(other) = self.other.as_mut().filter(|other| Rc::ptr_eq(&other.story, story)) {
            swap(&mut self.nodes, &mut other.nodes);
            swap(&mut self.workers, &mut other.workers);
            swap(&mut self.story, &mut other.story);
            swap(&mut self.has_wiped, &mut other.has_wiped);
        }
    }

    pub fn disks(&self) -> Vec<(NodeId, SimDisk)> {
        self.nodes.iter().map(|node| (node.id, node.disk().clone())).collect()
    }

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
            let other = self.other.as_mut().map(|site| (&mut site.nodes, &mut site.workers, &site.story));
            for (nodes, workers, story) in
                [(&mut self.nodes, &mut self.workers, &self.story)].into_iter().chain(other)
            {
                nodes.iter_mut().for_each(|node| node.supervise(&mut self.world));
                workers
                    .extend(story.vacancies.take().into_iter().map(|job| Worker::new(job, &mut self.world)));
                workers.iter_mut().for_each(|worker| worker.supervise(&mut self.world, story));
                self.lookout.iter().for_each(|lookout| lookout.look(story, nodes, self.world.elapsed()));
            }
        }
        true
    }

    pub fn wait(&mut self, millis: Range<u64>) {
        self.wait_until(self.story.millis(millis), |_| false);
    }

    pub fn expect(&mut self, what: &str, is_done: impl Fn(&Run) -> bool) {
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

    pub fn is_healthy(&self) -> bool {
        let image = self.story.image.borrow();
        let mut partitions = image.topics().flat_map(|topic| &topic.partitions);
        self.nodes.iter().all(Node::is_serving)
            && self.story.plan.brokers().all(|broker| image.is_active(broker))
            && partitions.all(|state| state.isr.len() == state.replicas.len() && !state.is_reassigning())
    }

    /// Either way, what the page cache hid is gone: the audit reads what reached the disks or still will.
    pub fn restart_cold(&mut self) {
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
