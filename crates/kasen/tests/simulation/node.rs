//! The broker's process, and the supervisor that restarts it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use kasen_broker::Broker;
use kasen_env::sim::turmoil::Sim;
use kasen_env::sim::{Counters, Crash, Host, SimDisk};
use kasen_settings::Settings;
use tokio::sync::watch;

use crate::run::NODE;
use crate::story::{Event, Story};

pub const ADDRESS: &str = "node:9092";

/// Background work comes round often enough to be interrupted in a run of seconds.
const SETTINGS: &[(&str, &str)] = &[
    ("listeners", "PLAINTEXT://node:9092"),
    ("log.dirs", "/data"),
    ("auto.create.topics.enable", "false"),
    ("group.min.session.timeout.ms", "1000"),
    ("offsets.topic.num.partitions", "2"),
    ("offsets.topic.segment.bytes", "2000"),
    ("log.initial.task.delay.ms", "200"),
    ("log.retention.check.interval.ms", "500"),
    ("log.cleaner.backoff.ms", "500"),
    ("log.flush.offset.checkpoint.interval.ms", "1500"),
    ("metadata.log.max.record.bytes.between.snapshots", "1000"),
];

#[derive(Clone, Debug, PartialEq)]
enum State {
    Starting,
    Serving,
    Stopped,
    Failed(String),
    Down { until: Duration },
}

struct Process {
    host: Host,
    story: Rc<Story>,
    state: RefCell<State>,
    should_stop: watch::Sender<bool>,
}

impl Process {
    async fn serve(&self) -> Result<(), String> {
        let flush = self.story.syncs_offsets.then_some(("log.flush.interval.messages", "1"));
        let settings = Settings::from_pairs(&[SETTINGS, flush.as_slice()].concat()).unwrap();
        let disk = &self.host.machine.disk;

        let before = segment_sizes(disk);
        let broker = Broker::start(self.host.env(), settings).await.map_err(|error| error.to_string())?;
        let cut = segment_sizes(disk).into_iter().filter(|(path, size)| before.get(path) > Some(size));
        self.story.count(Event::TornTailCut, cut.count() as u64);
        self.state.replace(State::Serving);

        let mut should_stop = self.should_stop.subscribe();
        tokio::select! {
            reason = broker.failed() => return Err(reason),
            _ = should_stop.wait_for(|&stop| stop) => {}
        }
        broker.shutdown().await.map_err(|error| error.to_string())
    }
}

fn segment_sizes(disk: &SimDisk) -> BTreeMap<PathBuf, usize> {
    let is_segment = |path: &PathBuf| {
        path.extension().is_some_and(|extension| extension == "log")
            && !path.starts_with("/data/__cluster_metadata")
    };
    disk.files()
        .into_iter()
        .filter(is_segment)
        .map(|path| (path.clone(), disk.contents(path).len()))
        .collect()
}

pub struct Node {
    process: Rc<Process>,
    /// The disk's counters when the process started, and when the supervisor last looked.
    at_start: Counters,
    seen: Counters,
    planned_crash: Option<Crash>,
    /// A clean stop leaves nothing for a power loss to take.
    is_flushed: bool,
    /// Pages that a failed fsync left unwritten may have been evicted under this process. Their log then
    /// refuses writes until a restart.
    may_have_lost_pages: bool,
}

impl Node {
    pub fn install(sim: &mut Sim<'_>, host: Host, story: &Rc<Story>) -> Node {
        let (state, should_stop) = (RefCell::new(State::Starting), watch::Sender::new(false));
        let process = Rc::new(Process { host, story: story.clone(), state, should_stop });
        let software = process.clone();
        sim.host(NODE, move || {
            let process = software.clone();
            async move {
                let crashes = || process.host.machine.disk.counters().crashes;
                let crashes_before = crashes();
                let outcome = process.serve().await;
                if crashes() == crashes_before {
                    process.state.replace(outcome.map_or_else(State::Failed, |()| State::Stopped));
                }
                // turmoil would leave the other tasks of a host that returned, and their sockets, alive.
                std::future::pending().await
            }
        });
        let (at_start, seen) = Default::default();
        Node { process, at_start, seen, planned_crash: None, is_flushed: false, may_have_lost_pages: false }
    }

    fn disk(&self) -> &SimDisk {
        &self.process.host.machine.disk
    }

    pub fn is_down(&self) -> bool {
        matches!(*self.process.state.borrow(), State::Down { .. })
    }

    /// As SIGTERM does.
    pub fn stop(&self) {
        self.process.should_stop.send_replace(true);
    }

    pub fn evict_cache(&mut self) {
        self.disk().evict_cache();
        self.may_have_lost_pages |= self.seen.failed_syncs > 0;
    }

    /// What an operator does once the faults are over. After all others the node must recover unaided.
    pub fn restart_if_pages_were_lost(&self) {
        if self.may_have_lost_pages {
            self.stop();
        }
    }

    pub fn crash(&mut self, sim: &mut Sim<'_>, crash: Crash) {
        self.disk().crash(crash);
        self.crashed(sim, crash);
    }

    /// Crashes in the middle of the work, in this process or a later one.
    pub fn crash_after(&mut self, disk_operations: u64, crash: Crash) {
        self.planned_crash = Some(crash);
        self.disk().crash_after(disk_operations, crash);
    }

    fn crashed(&mut self, sim: &mut Sim<'_>, crash: Crash) {
        tracing::info!(?crash, "the node crashed");
        let story = &self.process.story;
        story.count(if crash == Crash::Kill { Event::Kill } else { Event::PowerLoss }, 1);
        story.count(Event::CrashWhileStarting, (*self.process.state.borrow() == State::Starting).into());
        if crash == Crash::PowerLoss && !self.is_flushed {
            story.era.update(|era| era + 1);
        }
        self.end(sim);
    }

    fn end(&mut self, sim: &mut Sim<'_>) {
        self.process.host.crash(sim, Crash::Kill);
        self.seen.crashes = self.disk().counters().crashes;
        self.process.state.replace(State::Down { until: sim.elapsed() + self.process.story.millis(0..500) });
    }

    /// Runs after every tick.
    pub fn supervise(&mut self, sim: &mut Sim<'_>) {
        let (counters, story) = (self.disk().counters(), self.process.story.clone());
        let seen = std::mem::replace(&mut self.seen, counters);
        story.era.update(|era| era + counters.failed_syncs - seen.failed_syncs);
        if counters.crashes > seen.crashes {
            let crash = self.planned_crash.take().expect("the disk crashes only as planned");
            return self.crashed(sim, crash);
        }

        let state = self.process.state.borrow().clone();
        match state {
            State::Stopped => {
                tracing::info!("the node stopped");
                story.count(Event::CleanStop, 1);
                self.is_flushed = true;
                self.end(sim);
            }
            State::Failed(reason) => {
                tracing::info!(reason, "the node gave up");
                let had_errors =
                    counters.injected_failures > self.at_start.injected_failures || self.may_have_lost_pages;
                let stopped_while_full = *self.process.should_stop.borrow()
                    && counters.refused_for_space > self.at_start.refused_for_space;
                assert!(had_errors || stopped_while_full, "the node gave up on a sound disk: {reason}");
                self.end(sim);
            }
            State::Down { until } if sim.elapsed() >= until => {
                tracing::info!("the node starts");
                self.at_start = counters;
                (self.is_flushed, self.may_have_lost_pages) = (false, false);
                self.process.should_stop.send_replace(false);
                self.process.state.replace(State::Starting);
                sim.bounce(NODE);
            }
            State::Starting | State::Serving | State::Down { .. } => {}
        }
    }
}
