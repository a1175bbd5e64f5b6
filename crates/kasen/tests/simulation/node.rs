//! A node's process, and the supervisor that restarts it.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use kasen_broker::Broker;
use kasen_env::Env;
use kasen_env::sim::{Counters, Crash, Host, Operation, SimDisk, World};
use kasen_wire::NodeId;
use tokio::sync::watch;
use tokio::task::spawn_local;

use crate::logs;
use crate::story::{Event, Story};

const USUAL_JOB_DELAY: Duration = Duration::from_millis(2);
/// All that a full disk may end a process for. A node keeps a reserve, but a snapshot may be larger than that.
const NEED_SPACE: [&str; 2] = ["not everything could be flushed", "a snapshot from the quorum's leader"];

#[derive(Clone, Debug, PartialEq)]
enum State {
    Starting,
    Serving,
    Stopped,
    Failed(String),
    Down { until: Duration },
}

struct Process {
    id: NodeId,
    story: Rc<Story>,
    state: RefCell<State>,
    should_stop: watch::Sender<bool>,
}

impl Process {
    async fn main(self: Rc<Process>, env: Env, disk: SimDisk) {
        logs::sign_as(&self.story.plan.host_name(self.id));
        let crashes = disk.counters().crashes;
        let outcome = self.serve(env).await;
        if disk.counters().crashes == crashes {
            self.state.replace(outcome.map_or_else(State::Failed, |()| State::Stopped));
        }
    }

    async fn serve(&self, env: Env) -> Result<(), String> {
        let settings = self.story.plan.settings(self.id);
        let store = self.story.plan.has_bucket.then(|| self.story.bucket.store_of(self.id));
        let broker =
            Broker::open_with_store(env, settings, store).await.map_err(|error| error.to_string())?;
        spawn_local(tell_story(self.id, Arc::clone(&broker), self.story.clone()));
        let serving = async {
            broker.join().await.map_err(|error| error.to_string())?;
            self.state.replace(State::Serving);
            if self.story.plan.mirror.is_some() {
                spawn_local(self.story.consoles.attend(self.id, Arc::clone(&broker)));
            }
            Err(broker.failed().await)
        };
        let mut should_stop = self.should_stop.subscribe();
        tokio::select! {
            failure = serving => failure,
            _ = async { should_stop.wait_for(|&stop| stop).await.map(drop) } => Ok::<(), String>(()),
        }?;
        broker.shutdown().await.map_err(|error| error.to_string())
    }
}

/// Passes on what the node knows, by which the faults are aimed and kept within the promise.
async fn tell_story(id: NodeId, broker: Arc<Broker>, story: Rc<Story>) {
    let (mut images, mut leadership) = (broker.quorum().images(), broker.quorum().leadership());
    images.mark_changed();
    leadership.mark_changed();
    loop {
        tokio::select! {
            Ok(()) = images.changed() => story.note_image(images.borrow().clone()),
            Ok(()) = leadership.changed() => if leadership.borrow().is_active {
                story.controller.set(id);
            },
            else => return,
        }
    }
}

pub struct Node {
    pub id: NodeId,
    pub host: Host,
    story: Rc<Story>,
    process: Rc<Process>,
    /// The disk's counters when the process started, and when the supervisor last looked.
    at_start: Counters,
    seen: Counters,
    paused_until: Option<Duration>,
    /// When the disk is no longer full or slow, and in a cluster when it no longer fails.
    mend_at: Option<Duration>,
    planned_crash: Option<Crash>,
    /// A clean stop leaves nothing for a power loss to take.
    is_flushed: bool,
    /// A power loss or a failed fsync may strike at any moment.
    is_threatened: bool,
    /// The page cache holds what a failed fsync left unwritten.
    has_bad_pages: bool,
    /// Such pages may have been evicted under this process. Their log then refuses writes until a restart.
    may_have_lost_pages: bool,
    /// It may have lost data, and has not been in sync since.
    is_recovering: bool,
}

impl Node {
    pub fn new(id: NodeId, world: &mut World, story: &Rc<Story>) -> Node {
        let state = RefCell::new(State::Down { until: story.millis(0..100) });
        Node {
            id,
            host: world.add_host(&story.plan.host_name(id)),
            story: story.clone(),
            process: Rc::new(Process {
                id,
                story: story.clone(),
                state,
                should_stop: watch::Sender::new(false),
            }),
            at_start: Counters::default(),
            seen: Counters::default(),
            paused_until: None,
            mend_at: None,
            planned_crash: None,
            is_flushed: false,
            is_threatened: false,
            has_bad_pages: false,
            may_have_lost_pages: false,
            is_recovering: false,
        }
    }

    pub fn disk(&self) -> &SimDisk {
        &self.host.machine.disk
    }

    pub fn is_down(&self) -> bool {
        matches!(*self.process.state.borrow(), State::Down { .. })
    }

    pub fn is_serving(&self) -> bool {
        *self.process.state.borrow() == State::Serving && !*self.process.should_stop.borrow()
    }

    /// Whether it counts as the one replica that may lose data.
    pub fn is_at_risk(&self) -> bool {
        self.story.plan.is_broker(self.id) && (self.is_threatened || self.has_bad_pages || self.is_recovering)
    }

    /// Whether its files hold what it believes, with no torn tail and no lost page.
    pub fn has_sound_files(&self) -> bool {
        self.is_serving() && !self.has_bad_pages && !self.may_have_lost_pages
    }

    /// As SIGTERM does.
    pub fn stop(&self) {
        self.process.should_stop.send_replace(true);
    }

    pub fn pause(&mut self, world: &mut World, duration: Duration) {
        self.story.count(Event::Pause, 1);
        world.pause(&self.host);
        self.paused_until = Some(world.elapsed() + duration);
    }

    /// Sets when a node that is down starts again.
    pub fn start_at(&self, time: Duration) {
        if let State::Down { until } = &mut *self.process.state.borrow_mut() {
            *until = time;
        }
    }

    pub fn evict_cache(&mut self) {
        self.disk().evict_cache();
        self.may_have_lost_pages |= self.has_bad_pages;
    }

    pub fn fail_sync(&mut self, path_part: &str) {
        self.is_threatened = true;
        self.disk().fail_next(Operation::Sync, path_part);
    }

    pub fn mend_at(&mut self, time: Duration) {
        self.mend_at = Some(time);
    }

    /// Ends every fault. After all but lost pages, the node must recover unaided.
    pub fn mend(&mut self, world: &mut World) {
        self.mend_disk(world);
        self.disk().heal();
        self.paused_until = self.paused_until.min(Some(world.elapsed()));
        self.start_at(world.elapsed() + self.story.millis(0..300));
        if self.may_have_lost_pages {
            self.stop();
        }
    }

    fn mend_disk(&mut self, world: &mut World) {
        self.mend_at = None;
        self.disk().set_capacity(None);
        self.host.machine.set_max_job_delay(USUAL_JOB_DELAY);
        if self.story.plan.is_alone() {
            return;
        }
        // The loss is made to happen now, so that the next node can have its turn.
        self.disk().heal();
        self.is_threatened = false;
        if self.has_bad_pages {
            self.crash(world, Crash::PowerLoss);
        }
    }

    pub fn crash(&mut self, world: &mut World, crash: Crash) {
        tracing::info!(node = %self.id, ?crash, "a node crashed");
        self.story.count(if crash == Crash::Kill { Event::Kill } else { Event::PowerLoss }, 1);
        self.story.count(Event::CrashWhileStarting, (*self.process.state.borrow() == State::Starting).into());
        if crash == Crash::PowerLoss {
            if !self.is_flushed {
                self.story.lose_unsynced_data();
            }
            (self.is_recovering, self.has_bad_pages) = (true, false);
        }
        self.end(world, crash);
    }

    /// Crashes in the middle of the work, in this process or a later one.
    pub fn crash_after(&mut self, disk_operations: u64, crash: Crash) {
        self.is_threatened |= crash == Crash::PowerLoss;
        self.planned_crash = Some(crash);
        self.disk().crash_after(disk_operations, crash);
    }

    /// Gives the node new, empty disks.
    pub fn wipe(&mut self, world: &mut World) {
        tracing::info!(node = %self.id, "a node is wiped");
        self.story.count(Event::Wipe, 1);
        self.crash(world, Crash::PowerLoss);
        self.disk().heal();
        let (fs, root) = (self.disk().fs(), Path::new("/"));
        for entry in fs.list(root).unwrap() {
            fs.remove_dir_all(&root.join(entry.name)).unwrap();
        }
        fs.sync_dir(root).unwrap();
    }

    fn end(&mut self, world: &mut World, crash: Crash) {
        world.crash(&self.host, crash);
        self.seen.crashes = self.disk().counters().crashes;
        self.paused_until = None;
        self.process.state.replace(State::Down { until: world.elapsed() + self.story.millis(0..500) });
    }

    fn start(&mut self, world: &mut World) {
        tracing::info!(node = %self.id, "a node starts");
        self.at_start = self.seen;
        (self.is_flushed, self.may_have_lost_pages) = (false, false);
        self.process.should_stop.send_replace(false);
        self.process.state.replace(State::Starting);
        world.start(&self.host, self.process.clone().main(self.host.env(), self.disk().clone()));
    }

    /// Runs after every tick.
    pub fn supervise(&mut self, world: &mut World) {
        let (counters, now) = (self.disk().counters(), world.elapsed());
        let seen = std::mem::replace(&mut self.seen, counters);
        if counters.failed_syncs > seen.failed_syncs {
            self.has_bad_pages = true;
            self.story.lose_unsynced_data();
        }
        if counters.crashes > seen.crashes {
            let crash = self.planned_crash.take().expect("the disk crashes only as planned");
            return self.crash(world, crash);
        }
        if self.paused_until.take_if(|until| *until <= now).is_some() {
            tracing::info!(node = %self.id, "a node resumes");
            world.resume(&self.host);
        }
        if self.mend_at.is_some_and(|time| time <= now) {
            self.mend_disk(world);
        }

        let state = self.process.state.borrow().clone();
        match state {
            State::Serving if self.is_recovering => self.is_recovering = !self.is_in_sync(),
            State::Stopped => {
                tracing::info!(node = %self.id, "a node stopped");
                self.story.count(Event::CleanStop, 1);
                self.is_flushed = true;
                self.end(world, Crash::Kill);
            }
            State::Failed(reason) => {
                tracing::info!(node = %self.id, reason, "a node gave up");
                let had_errors =
                    counters.injected_failures > self.at_start.injected_failures || self.may_have_lost_pages;
                let stopped_while_full = NEED_SPACE.iter().any(|cause| reason.contains(cause))
                    && reason.contains("No space left")
                    && counters.refused_for_space > self.at_start.refused_for_space;
                assert!(
                    had_errors || stopped_while_full,
                    "node {} gave up on a sound disk: {reason}",
                    self.id
                );
                self.end(world, Crash::Kill);
            }
            State::Down { until } if now >= until => self.start(world),
            State::Starting | State::Serving | State::Down { .. } => {}
        }
    }

    fn is_in_sync(&self) -> bool {
        let image = self.story.image.borrow();
        let mut partitions = image.topics().flat_map(|topic| &topic.partitions);
        partitions.all(|partition| !partition.replicas.contains(&self.id) || partition.isr.contains(&self.id))
    }
}
