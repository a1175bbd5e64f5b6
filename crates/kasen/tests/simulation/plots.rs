//! Sequences of faults that chance alone would seldom string together.
//!
//! Each takes the cluster as it finds it, and gives up on a step that does not come about in time.

use std::time::Duration;

use kasen_env::sim::{Crash, Operation};
use kasen_metadata::Partition;
use kasen_wire::NodeId;

use crate::faults::Fault;
use crate::plan::{CONTROL_PORT, DATA_PORT};
use crate::run::Run;
use crate::tiering::Activity;

/// Time enough for the cluster to notice a fault and act.
pub const REACTION: Duration = Duration::from_secs(3);
/// Until the plot ends.
pub const LONG: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plot {
    /// The followers drop out one by one, and then the leader loses what it had not synced.
    LastReplicaStanding,
    /// A new leader fails before its follower has heard from it.
    BackToBackElections,
    /// A leader is replaced while clients still reach it.
    DeposedLeader,
    /// A request to admit a follower arrives when it is no longer true.
    DelayedIsrChange,
    /// Every node fails at once.
    Blackout,
    /// A node gets empty disks, and the controller stops while it rejoins.
    Wipe,
    /// A replica's disk fails writes, and then an fsync.
    FailingDisk,
    /// A follower is away for much longer than tombstones last, and then leads.
    LongAbsence,
    /// Meanwhile it is taken out of the assignment and put back, so that nobody waits for it.
    PassedOver,
    /// A leader loses its place while its request to the store is under way.
    Interrupted(Activity),
}

impl Plot {
    pub const ALL: [Plot; 7] = [
        Plot::LastReplicaStanding,
        Plot::BackToBackElections,
        Plot::DeposedLeader,
        Plot::DelayedIsrChange,
        Plot::Blackout,
        Plot::Wipe,
        Plot::FailingDisk,
    ];
    pub const AGAINST_COMPACTION: [Plot; 6] = [
        Plot::LongAbsence,
        Plot::PassedOver,
        Plot::Wipe,
        Plot::BackToBackElections,
        Plot::DeposedLeader,
        Plot::Blackout,
    ];
    pub const AGAINST_TIERING: [Plot; 8] = [
        Plot::Interrupted(Activity::Upload),
        Plot::Interrupted(Activity::Deletion),
        Plot::LongAbsence,
        Plot::Wipe,
        Plot::DeposedLeader,
        Plot::LastReplicaStanding,
        Plot::BackToBackElections,
        Plot::Blackout,
    ];
    pub const AGAINST_TIERED_COMPACTION: [Plot; 7] = [
        Plot::Interrupted(Activity::Compaction),
        Plot::PassedOver,
        Plot::Interrupted(Activity::Deletion),
        Plot::LongAbsence,
        Plot::Wipe,
        Plot::Interrupted(Activity::Upload),
        Plot::Blackout,
    ];
}

impl Run {
    pub fn stage(&mut self, plot: Plot) {
        let state = self.story.focus();
        let leader = state.leader;
        let followers = self.story.shuffled(state.isr.iter().copied().filter(|node| *node != leader));
        tracing::info!(?plot, %leader, ?followers, "a plot begins");
        match (plot, followers.as_slice()) {
            (Plot::LastReplicaStanding, &[first, second]) => {
                self.last_replica_standing(leader, first, second)
            }
            (Plot::BackToBackElections, &[_, ..]) => self.back_to_back_elections(leader, &followers),
            (Plot::DeposedLeader, &[_, ..]) => self.depose(leader),
            (Plot::DelayedIsrChange, &[follower, ..]) => self.delay_isr_change(leader, follower),
            (Plot::Blackout, _) => self.black_out(),
            (Plot::Wipe, _) => self.wipe(),
            (Plot::FailingDisk, &[follower, ..]) => self.fail_disk(self.story.pick(&[leader, follower])),
            (Plot::LongAbsence | Plot::PassedOver, &[follower, ..]) => self.leave_behind(follower, plot),
            (Plot::Interrupted(activity), _) => self.interrupt(activity),
            _ => return,
        }
        tracing::info!(?plot, "a plot ends");
        self.world.network.heal();
    }

    fn last_replica_standing(&mut self, leader: NodeId, first: NodeId, second: NodeId) {
        // The first keeps its vote, so that the quorum outlasts the second.
        self.part(first, Some(DATA_PORT));
        self.await_focus(|state| !state.isr.contains(&first));
        self.wait(200..600);
        self.part(second, self.story.pick(&[None, None, None, Some(DATA_PORT)]));
        self.await_focus(|state| state.isr.len() < 2);
        self.wait(0..300);
        if self.story.random.one_in(3) {
            self.crash(second, Crash::Kill, self.story.millis(0..1000));
        }
        self.crash(leader, Crash::PowerLoss, self.story.millis(0..300));
        self.wait_until(REACTION, |run| run.node(leader).is_serving());
        self.wait(0..300);
    }

    fn back_to_back_elections(&mut self, leader: NodeId, followers: &[NodeId]) {
        // The followers then learn late that what they hold is committed.
        for &follower in followers {
            self.world.network.slow(
                self.route(leader, follower).port(DATA_PORT),
                self.story.millis(80..200),
                LONG,
            );
        }
        self.wait(500..900);
        self.story.plan.brokers().for_each(|broker| self.part(broker, Some(DATA_PORT)));
        let mut leader = leader;
        for _ in 0..self.story.pick(&[2, 2, 3]) {
            self.crash(
                leader,
                self.story.pick(&[Crash::Kill, Crash::Kill, Crash::PowerLoss]),
                self.story.millis(0..300),
            );
            if !self.await_focus(|state| ![leader, NodeId::NONE].contains(&state.leader)) {
                return;
            }
            leader = self.story.focus().leader;
            self.wait(20..200);
        }
    }

    fn depose(&mut self, leader: NodeId) {
        self.part(leader, None);
        if self.story.random.one_in(3) {
            self.wait(0..200);
            self.inflict(Fault::Pause, leader);
        }
        self.await_focus(|state| state.leader != leader);
        self.wait(100..1000);
    }

    fn delay_isr_change(&mut self, leader: NodeId, follower: NodeId) {
        self.part(follower, Some(DATA_PORT));
        self.await_focus(|state| !state.isr.contains(&follower));
        self.world.network.heal();
        let (controller, delay) = (self.story.controller.get(), self.story.millis(300..1500));
        let (there, back) = (self.route(leader, controller), self.route(controller, leader));
        match self.story.random.below(3) {
            0 => self.world.network.stall(there.port(CONTROL_PORT), delay),
            1 => self.world.network.slow(there.port(CONTROL_PORT), delay / 4, delay),
            _ => self.world.network.slow(back.port(CONTROL_PORT), delay / 4, delay),
        }
        self.wait(50..250);
        if self.story.random.one_in(2) {
            self.crash(follower, Crash::PowerLoss, self.story.millis(0..100));
        }
        self.part(follower, Some(DATA_PORT));
        self.wait_until(delay, |run| run.story.focus().isr.contains(&follower));
        self.wait(0..200);
        self.crash(leader, Crash::Kill, self.story.millis(0..500));
        self.await_focus(|state| state.leader != leader);
    }

    fn black_out(&mut self) {
        let leader = self.story.focus().leader;
        for id in self.story.shuffled(self.story.plan.nodes()) {
            // A leader that comes back last leaves its followers to vouch for the data.
            let downtime = self.story.millis(if id == leader { 0..3000 } else { 0..500 });
            self.crash(id, Crash::PowerLoss, downtime);
        }
        self.wait(500..2000);
    }

    fn wipe(&mut self) {
        let id = self.victim();
        if !self.has_wiped && self.are_others_sound(id) {
            self.has_wiped = true;
            let (node, world) = self.node_in_world(id);
            node.wipe(world);
            // It may then lead the quorum before it has registered as a broker.
            self.wait(300..1200);
            self.node(self.story.controller.get()).stop();
        }
    }

    fn fail_disk(&mut self, id: NodeId) {
        let duration = self.story.millis(1000..2500);
        let disk = self.harm_disk(id, duration).disk().clone();
        if self.story.random.one_in(2) {
            disk.fail_next(Operation::Write, "");
        } else {
            disk.fail_always(Operation::Write, self.story.pick(&[self.story.plan.target, "/data"]));
        }
        self.wait(0..500);
        if self.may_lose_data(id) {
            self.harm_disk(id, duration).fail_sync("");
        }
        self.wait(500..1500);
    }

    fn leave_behind(&mut self, follower: NodeId, plot: Plot) {
        let replicas = self.story.focus().replicas.clone();
        let others = Vec::from_iter(replicas.iter().copied().filter(|node| *node != follower));
        self.wait(0..1000);
        self.crash(follower, self.story.pick(&[Crash::Kill, Crash::PowerLoss]), LONG);
        if plot == Plot::PassedOver {
            self.await_focus(|state| !state.isr.contains(&follower));
            self.story.wanted_replicas.set(Some(others.clone()));
        }
        self.wait(3000..4500);
        // As the first replica, it leads once it is in sync and the leaders are next rebalanced.
        self.story.wanted_replicas.set(Some([vec![follower], others].concat()));
        self.await_focus(|state| state.replicas[0] == follower);
        self.node(follower).start_at(self.world.elapsed());
    }

    /// Cuts the node off from the others, but not from the clients.
    pub fn part(&self, id: NodeId, port: Option<u16>) {
        tracing::info!(node = %id, port, "a node is cut off");
        for other in self.story.plan.nodes().filter(|other| *other != id) {
            for route in [self.route(id, other), self.route(other, id)] {
                self.world.network.cut(port.map_or(route, |port| route.port(port)), LONG);
            }
        }
    }

    pub fn await_focus(&mut self, condition: impl Fn(&Partition) -> bool) -> bool {
        self.wait_until(REACTION, |run| condition(&run.story.focus()))
    }
}
