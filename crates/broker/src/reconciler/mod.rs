//! Makes this node's logs, roles and settings match the committed metadata.
//!
//! One task decides and never waits for a disk or the controller. It hands such work to other tasks, and
//! hears of the outcome as an [`Event`]. Each file here adds the methods for one job.

mod changes;
mod damage;
mod health;
mod local;
mod moves;
mod opening;
mod publishing;
mod reports;
mod sweep;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kasen_log::{Log, LogConfig, LogDirectory, LogError, LogId, Transfer};
use kasen_metadata::{BrokerEpoch, Image, Topic};
use kasen_replication::{PartitionKey, Replica};
use kasen_settings::TopicSettings;
use kasen_wire::{ErrorCode, TopicId};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use self::health::Lane;
use self::local::{Local, State};
use self::reports::Owed;
use crate::Broker;
use crate::log_settings::{directory_config, log_config};
use crate::view::View;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const SLOWEST_RETRY: Duration = Duration::from_secs(60);
/// A registration's epoch is the upper part of each generation, and this many bits count within the run.
const GENERATION_BITS: u32 = 24;

/// At most one is queued for each replica, directory and waiting request.
pub enum Event {
    Registered { epoch: BrokerEpoch, opened: oneshot::Sender<()> },
    MovesAsked { moves: Vec<(PartitionKey, usize)>, answer: oneshot::Sender<Vec<ErrorCode>> },
    DirectoryFailed(usize),
    DirectoryReturned(usize, Arc<LogDirectory>),
    Damaged(Vec<LogId>),
    Cleared { lane: usize, folder: String, outcome: Result<(), LogError> },
    Finished { key: PartitionKey, job: u64, outcome: Outcome },
}

/// How a job on one replica ended.
pub enum Outcome {
    Opened(Result<Arc<Replica>, LogError>),
    /// Its log was closed or set aside, and it has to be placed again.
    Closed(Result<(), LogError>),
    Copied(Result<Box<Transfer>, LogError>),
    Switched(Result<Arc<Log>, LogError>),
}

/// Dropping it ends the work at its next step. An outcome that is already queued is known by the number.
struct Job {
    number: u64,
    _task: AbortOnDropHandle<()>,
}

enum Phase {
    /// The image may be older than this run, so it gives no replica a role.
    Unregistered,
    Registered {
        epoch: BrokerEpoch,
        opened: oneshot::Sender<()>,
    },
    Opening(oneshot::Sender<()>),
    Serving,
}

struct Configured {
    settings: TopicSettings,
    log: Arc<LogConfig>,
}

impl Configured {
    /// A partition stays tiered, whatever its topic's settings say, until it has left the bucket.
    fn log_of(&self, image: &Image, (topic, partition): PartitionKey) -> Arc<LogConfig> {
        match image.tiered(topic, partition) {
            Some(_) if !self.log.is_tiered => {
                Arc::new(LogConfig { is_tiered: true, ..LogConfig::clone(&self.log) })
            }
            _ => self.log.clone(),
        }
    }
}

struct Reconciler {
    broker: Arc<Broker>,
    events: mpsc::UnboundedSender<Event>,
    phase: Phase,
    /// What is published next.
    view: View,
    lanes: Vec<Lane>,
    /// A directory of an earlier run is gone, or the controller knows of none.
    has_lost_directory: bool,
    locals: BTreeMap<PartitionKey, Local>,
    configured: BTreeMap<TopicId, Arc<Configured>>,
    /// The directory that a replica should move to, or be created in.
    destinations: BTreeMap<PartitionKey, usize>,
    owed: watch::Sender<Owed>,

    to_review: BTreeSet<PartitionKey>,
    to_publish: BTreeMap<TopicId, Vec<i32>>,
    /// Replicas that are being opened, or of which the controller has yet to hear something.
    unsettled: BTreeSet<PartitionKey>,
    /// Replicas with a replaced copy, which goes once they are in sync.
    rebuilding: BTreeSet<PartitionKey>,
    /// Damaged replicas that wait for another, whose broker may come back without changing the partition.
    unremedied: BTreeSet<PartitionKey>,
    is_sweep_due: bool,
    /// When to try again what a disk refused.
    retry_at: Option<Instant>,
    retried_at: Instant,
    retry_pause: Duration,
    last_job: u64,
    last_generation: u64,
}

pub fn start(broker: &Arc<Broker>) {
    let (events, inbox) = broker.storage.take_events();
    let (owed, due) = watch::channel(Owed::default());
    let reconciler = Reconciler {
        broker: broker.clone(),
        events,
        phase: Phase::Unregistered,
        view: View::clone(&broker.view()),
        lanes: Vec::new(),
        has_lost_directory: false,
        locals: BTreeMap::new(),
        configured: BTreeMap::new(),
        destinations: BTreeMap::new(),
        owed,
        to_review: BTreeSet::new(),
        to_publish: BTreeMap::new(),
        unsettled: BTreeSet::new(),
        rebuilding: BTreeSet::new(),
        unremedied: BTreeSet::new(),
        is_sweep_due: false,
        retry_at: None,
        retried_at: Instant::now(),
        retry_pause: FIRST_RETRY,
        last_job: 0,
        last_generation: 0,
    };
    tokio::spawn(broker.until_stopped(reconciler.run(inbox)));
    tokio::spawn(broker.until_stopped(reports::deliver(broker.clone(), due)));
}

impl Reconciler {
    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Event>) {
        let mut images = self.broker.quorum.images();
        images.mark_changed();
        loop {
            let (mut events, retry_at) = (Vec::new(), self.retry_at);
            tokio::select! {
                biased;
                _ = inbox.recv_many(&mut events, usize::MAX) => {}
                changed = images.changed() => if changed.is_err() { return },
                () = sleep_until(retry_at.unwrap_or_else(Instant::now)), if retry_at.is_some() => self.retry(),
            }
            let image = images.borrow_and_update().clone();
            let is_news = !Arc::ptr_eq(&image, &self.view.image);
            if is_news {
                self.follow(image);
            }
            let answers: Vec<_> = events.into_iter().filter_map(|event| self.handle(event)).collect();
            self.open_once_registered();
            self.reconcile();
            if is_news || self.has_changes_to_show() {
                self.publish();
            }
            answers.into_iter().for_each(|(asker, codes)| drop(asker.send(codes)));
            self.tell_if_settled();
        }
    }

    /// Returns an answer that has to wait for the next view.
    fn handle(&mut self, event: Event) -> Option<(oneshot::Sender<Vec<ErrorCode>>, Vec<ErrorCode>)> {
        match event {
            Event::Registered { epoch, opened } => self.phase = Phase::Registered { epoch, opened },
            Event::MovesAsked { moves, answer } => {
                return Some((
                    answer,
                    moves.into_iter().map(|(key, lane)| self.ask_move(key, lane)).collect(),
                ));
            }
            Event::DirectoryFailed(lane) => self.lose_directory(lane),
            Event::DirectoryReturned(lane, directory) => self.regain_directory(lane, directory),
            Event::Damaged(logs) => self.to_review.extend(logs.iter().map(key_of)),
            Event::Cleared { lane, folder, outcome } => self.note_cleared(lane, &folder, outcome),
            Event::Finished { key, job, outcome } => self.finish(key, job, outcome),
        }
        None
    }

    fn finish(&mut self, key: PartitionKey, job: u64, outcome: Outcome) {
        let Some(mut local) = self.locals.remove(&key) else { return };
        if local.job() == Some(job) {
            match outcome {
                Outcome::Opened(opened) => self.note_opened(&mut local, opened),
                Outcome::Closed(Ok(())) => {
                    (local.state, self.is_sweep_due) = (State::Unplaced, true);
                    local.failed_opens = 0;
                }
                Outcome::Closed(Err(error)) => self.rest(&mut local, &error),
                Outcome::Copied(copied) => self.note_copied(&mut local, copied),
                Outcome::Switched(switched) => self.note_switched(&mut local, switched),
            }
            self.to_review.insert(key);
        }
        self.locals.insert(key, local);
    }

    fn is_hosting(&self) -> bool {
        matches!(self.phase, Phase::Opening(_) | Phase::Serving)
    }

    fn open_once_registered(&mut self) {
        let (image, node) = (self.view.image.clone(), self.broker.node_id);
        self.phase = match std::mem::replace(&mut self.phase, Phase::Unregistered) {
            Phase::Registered { epoch, opened }
                if image.broker(node).is_some_and(|this| this.epoch >= epoch) =>
            {
                self.last_generation = epoch.0.cast_unsigned() << GENERATION_BITS;
                self.has_lost_directory = image.broker(node).is_some_and(|this| !this.disks_intact);
                self.watch_directories();
                self.adopt_replicas(&image);
                self.resume_moves();
                self.is_sweep_due = true;
                Phase::Opening(opened)
            }
            phase => phase,
        };
    }

    /// Removals come first, because a new topic may have a deleted one's name.
    fn reconcile(&mut self) {
        let (image, node) = (self.view.image.clone(), self.broker.node_id);
        let changed = std::mem::take(&mut self.to_review).into_iter();
        let (ours, others): (Vec<_>, Vec<_>) =
            changed.partition(|&key| local::assigned(&image, key, node).is_some());
        others.iter().for_each(|&key| self.give_up(key));
        self.is_sweep_due |= ours.iter().any(|key| self.rebuilding.contains(key));
        self.sweep_if_due();
        ours.iter().for_each(|&key| self.review(&image, key));
        // A review may have cancelled a move.
        self.sweep_if_due();
        for (topic, index) in ours.into_iter().chain(others) {
            self.to_publish.entry(topic).or_default().push(index);
        }
    }

    fn configured(&mut self, topic: &Topic) -> Arc<Configured> {
        let configure = || {
            let settings = self.view.settings.topic(&topic.configs);
            Arc::new(Configured { log: Arc::new(log_config(&settings)), settings })
        };
        self.configured.entry(topic.id).or_insert_with(configure).clone()
    }

    fn configure_directories(&self) {
        let is_upgrading = !self.view.image.has_transactions();
        for (_, directory) in self.working() {
            directory.set_config(directory_config(&self.broker.env, &self.view.settings, is_upgrading));
        }
    }

    fn start_job(&mut self, key: PartitionKey, work: impl Future<Output = Outcome> + Send + 'static) -> Job {
        self.last_job += 1;
        let (job, events) = (self.last_job, self.events.clone());
        let task = async move { drop(events.send(Event::Finished { key, job, outcome: work.await })) };
        Job { number: job, _task: AbortOnDropHandle::new(tokio::spawn(task)) }
    }

    fn next_generation(&mut self) -> u64 {
        self.last_generation += 1;
        self.last_generation
    }

    /// The pause grows while retries keep failing.
    fn retry_later(&mut self) {
        if self.retried_at.elapsed() > SLOWEST_RETRY {
            self.retry_pause = FIRST_RETRY;
        }
        self.retry_at.get_or_insert_with(|| Instant::now() + self.retry_pause);
    }

    fn retry(&mut self) {
        (self.retry_at, self.retried_at) = (None, Instant::now());
        self.retry_pause = (self.retry_pause * 2).min(SLOWEST_RETRY);
        for (key, local) in self.locals.iter_mut().filter(|(_, local)| matches!(local.state, State::Resting))
        {
            local.state = State::Unplaced;
            self.to_review.insert(*key);
        }
        self.lanes.iter_mut().for_each(|lane| lane.refused.clear());
        self.is_sweep_due = true;
    }
}

fn key_of(id: &LogId) -> PartitionKey {
    (id.topic_id, id.partition.partition)
}
