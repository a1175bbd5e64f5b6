//! What goes wrong, and when.

use std::time::Duration;

use kasen_env::Clock;
use kasen_env::sim::{Crash, Host, Operation};

use crate::run::{CLIENTS, NODE, World};
use crate::story::{Event, Story};

#[derive(Clone, Copy, Debug)]
enum Fault {
    Crash(Crash),
    /// Strikes again while the node recovers.
    CrashTwice(Crash),
    Stop,
    FullDisk,
    FailedSync,
    DiskError,
    SlowDisk,
    ColdCache,
    ClockJump,
    Reset,
    /// Messages are dropped.
    Partition,
    /// Messages wait, and then all arrive at once.
    Congestion,
}

const FAULTS: &[Fault] = &[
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
    Fault::Congestion,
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
const VICTIMS: &[&str] =
    &["", "synced-", "cached-", "compacted-", "__consumer_offsets", "__cluster_metadata", ".tmp"];

const USUAL_JOB_DELAY: Duration = Duration::from_millis(2);

pub struct Faults {
    node: Host,
    clients: Host,
    /// A seed has only some kinds, since a power loss excuses losses that a kill must not cause.
    kinds: Vec<Fault>,
    next_at: Duration,
    /// Faults that last, and until when. They may overlap with others.
    lasting: Vec<(Fault, Duration)>,
}

impl Faults {
    pub fn new(story: &Story, node: Host, clients: Host) -> Faults {
        let mut kinds: Vec<Fault> = FAULTS.iter().copied().filter(|_| story.random.one_in(2)).collect();
        kinds.push(story.pick(FAULTS));
        Faults { node, clients, kinds, next_at: Duration::ZERO, lasting: Vec::new() }
    }

    pub fn advance(&mut self, world: &mut World) {
        let now = world.sim.elapsed();
        let over: Vec<_> = self.lasting.extract_if(.., |(_, until)| *until <= now).collect();
        over.into_iter().for_each(|(fault, _)| self.mend(fault, world));
        if now >= self.next_at {
            let fault = world.story.pick(&self.kinds);
            self.inflict(fault, world);
            self.lasting.push((fault, now + world.story.millis(100..2000)));
            self.next_at = now + world.story.millis(50..1500);
        }
    }

    pub fn end(self, world: &mut World) {
        self.lasting.iter().for_each(|&(fault, _)| self.mend(fault, world));
        self.node.machine.disk.heal();
        world.node.restart_if_pages_were_lost();
    }

    fn inflict(&self, fault: Fault, world: &mut World) {
        tracing::info!(?fault, "a fault begins");
        let World { sim, node, story, .. } = world;
        let (machine, random) = (&self.node.machine, &story.random);
        match fault {
            Fault::Crash(crash) if random.one_in(3) => node.crash(sim, crash),
            Fault::Crash(crash) => node.crash_after(random.below(60), crash),
            Fault::CrashTwice(crash) => {
                node.crash(sim, story.pick(&[Crash::Kill, crash]));
                node.crash_after(random.below(12), crash);
            }
            Fault::Stop => node.stop(),
            Fault::FullDisk => {
                machine.disk.set_capacity(Some(machine.disk.used_bytes() + random.below(1000)))
            }
            Fault::FailedSync => machine.disk.fail_next(Operation::Sync, story.pick(VICTIMS)),
            Fault::DiskError => {
                for _ in 0..=random.below(4) {
                    machine.disk.fail_next(story.pick(OPERATIONS), story.pick(VICTIMS));
                }
            }
            Fault::SlowDisk => machine.set_max_job_delay(story.millis(10..150)),
            Fault::ColdCache => node.evict_cache(),
            Fault::ClockJump => {
                machine.clock.set_ms(machine.clock.now_ms() + random.below(60_000) as i64 - 30_000)
            }
            Fault::Reset => {
                let host = story.pick(&[&self.node, &self.clients]);
                story.count(Event::ConnectionReset, host.reset_connections() as u64);
            }
            Fault::Partition => {
                story.count(Event::NetworkOutage, 1);
                match random.below(3) {
                    0 => sim.partition(NODE, CLIENTS),
                    1 => sim.partition_oneway(NODE, CLIENTS),
                    _ => sim.partition_oneway(CLIENTS, NODE),
                }
            }
            Fault::Congestion => sim.hold(NODE, CLIENTS),
        }
    }

    fn mend(&self, fault: Fault, world: &World) {
        match fault {
            Fault::FullDisk => self.node.machine.disk.set_capacity(None),
            Fault::SlowDisk => self.node.machine.set_max_job_delay(USUAL_JOB_DELAY),
            Fault::Partition | Fault::Congestion => {
                world.sim.release(NODE, CLIENTS);
                world.sim.repair(NODE, CLIENTS);
            }
            _ => return,
        }
        tracing::info!(?fault, "a fault ends");
    }
}
