//! One partition of the offsets topic: loading its shard, writing for it, and keeping its time.
//!
//! Each of those is a task that exists only while it has work.

use std::sync::Arc;
use std::time::Duration;

use kasen_coordinator::{Config, Joined, Now, Shard, Step, Synced, TopicIds};
use kasen_env::Env;
use kasen_metadata::OFFSETS_TOPIC;
use kasen_replication::{Acks, Replica, Written};
use kasen_wire::records::HEADER_BYTES;
use kasen_wire::{ApiError, ErrorCode, LeaderEpoch, Timestamp};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::budget::{Budget, Share};
use super::journal::{Held, Journal, Mark, Queued, Waiters};
use super::{load, topic_ids};
use crate::view::Views;

/// Requests wait for a load that is younger than this, which is quicker than their client's retry.
const LOAD_PATIENCE: Duration = Duration::from_secs(2);
const FIRST_LOAD_RETRY: Duration = Duration::from_secs(1);
const LAST_LOAD_RETRY: Duration = Duration::from_secs(300);
/// After a failed write, changes are refused for this long, plus ten times what the reload took. So a
/// full disk does not keep the shard reloading, and it can go on answering reads.
const WRITE_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Stores nothing.
    Read,
    Write,
}

/// This node's leadership of the partition.
#[derive(Clone)]
struct Term {
    replica: Arc<Replica>,
    epoch: LeaderEpoch,
}

impl PartialEq for Term {
    fn eq(&self, other: &Term) -> bool {
        Arc::ptr_eq(&self.replica, &other.replica) && self.epoch == other.epoch
    }
}

/// A loaded shard. Dropping it fails its waiting requests and stops its timer.
pub struct Live {
    pub shard: Shard,
    pub joins: Waiters<Joined>,
    pub syncs: Waiters<Synced>,
    replica: Arc<Replica>,
    journal: Journal,
    memory: Share,
    has_writer: bool,
    paused_until: Instant,
    timer: Option<(Duration, AbortOnDropHandle<()>)>,
}

#[derive(Default)]
enum Phase {
    #[default]
    Idle,
    Loading {
        since: Instant,
        has_failed: bool,
        _task: AbortOnDropHandle<()>,
    },
    Serving(Box<Live>),
    Closed,
}

#[derive(Default)]
struct State {
    term: Option<Term>,
    phase: Phase,
    /// Counts the times that the shard was dropped, so that work begun for an earlier one is ignored.
    life: u64,
}

pub struct Partition {
    env: Env,
    views: Views,
    budget: Budget,
    index: i32,
    /// Zero on the shard's steady clock.
    origin: Instant,
    state: Mutex<State>,
    phase_changed: Notify,
    /// Held while appending or loading, so that a load sees every record of the shard before it.
    log_turn: tokio::sync::Mutex<()>,
}

impl Partition {
    pub fn new(env: Env, views: Views, budget: Budget, index: i32) -> Partition {
        Partition {
            env,
            views,
            budget,
            index,
            origin: Instant::now(),
            state: Mutex::default(),
            phase_changed: Notify::new(),
            log_turn: tokio::sync::Mutex::new(()),
        }
    }

    /// Loads the shard if this node has become its leader, and drops it if it no longer is.
    pub fn follow(self: &Arc<Self>) {
        let mut state = self.state.lock();
        let term = self.current_term();
        if term != state.term && !matches!(state.phase, Phase::Closed) {
            state.term = term;
            self.restart(&mut state, false);
        }
    }

    pub fn is_loading(&self) -> bool {
        let state = self.state.lock();
        state.term != self.current_term() || matches!(state.phase, Phase::Loading { has_failed: false, .. })
    }

    pub fn has_failed_to_load(&self) -> bool {
        matches!(self.state.lock().phase, Phase::Loading { has_failed: true, .. })
    }

    pub async fn close(&self) {
        self.enter(&mut self.state.lock(), Phase::Closed);
        drop(self.log_turn.lock().await);
    }

    /// Takes one step, and returns its outcome once everything decided so far has committed.
    pub async fn call<T>(
        self: &Arc<Self>,
        access: Access,
        decide: impl FnOnce(&mut Live, &mut Step) -> T,
    ) -> Result<T, ErrorCode> {
        // A client may hear of a new leader before the task that follows the metadata does.
        self.follow();
        let held = loop {
            let phase_changed = self.phase_changed.notified();
            let give_up_at = match &mut self.state.lock().phase {
                Phase::Serving(live) if access == Access::Write && live.refuses_writes() => {
                    return Err(ErrorCode::COORDINATOR_NOT_AVAILABLE);
                }
                Phase::Serving(live) => break self.step(live, decide),
                Phase::Loading { has_failed: false, since, .. } => *since + LOAD_PATIENCE,
                Phase::Loading { has_failed: true, .. } => return Err(ErrorCode::COORDINATOR_NOT_AVAILABLE),
                Phase::Idle | Phase::Closed => return Err(ErrorCode::NOT_COORDINATOR),
            };
            timeout_at(give_up_at, phase_changed)
                .await
                .map_err(|_| ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)?;
        };
        held.release().await
    }

    pub async fn read<T>(self: &Arc<Self>, read: impl Fn(&Shard, TopicIds) -> T) -> Result<T, ErrorCode> {
        let attempt = || self.call(Access::Read, |live, _| self.with_topics(|ids| read(&live.shard, ids)));
        match attempt().await {
            // It may have seen a write that then failed. The reloaded shard has the true answer.
            Err(ErrorCode::NOT_COORDINATOR) => attempt().await,
            outcome => outcome,
        }
    }

    /// Looks at the shard, if it is loaded, without waiting for its records to commit.
    pub fn peek(&self, look: impl FnOnce(&Shard, TopicIds)) {
        if let Phase::Serving(live) = &self.state.lock().phase {
            self.with_topics(|ids| look(&live.shard, ids));
        }
    }

    /// Takes a step that nobody waits for, if the shard is loaded.
    pub fn maintain(self: &Arc<Self>, decide: impl FnOnce(&mut Shard, &mut Step)) {
        if let Phase::Serving(live) = &mut self.state.lock().phase {
            self.step(live, |live, step| decide(&mut live.shard, step));
        }
    }

    /// Call it under the lock: then the view knows every topic that the shard has heard of.
    fn with_topics<T>(&self, using: impl FnOnce(TopicIds) -> T) -> T {
        using(&topic_ids(&self.views.current().image))
    }

    fn current_term(&self) -> Option<Term> {
        let replica = self.views.current().replica(OFFSETS_TOPIC, self.index).ok()?.clone();
        Some(Term { epoch: replica.leader_epoch()?, replica })
    }

    fn step<T>(self: &Arc<Self>, live: &mut Live, decide: impl FnOnce(&mut Live, &mut Step) -> T) -> Held<T> {
        let (view, log) = (self.views.current(), live.replica.log().config());
        let (groups, offsets) = (&view.settings.groups, &view.settings.offsets);
        let max_batch_bytes = log.max_message_bytes.min(log.segment_bytes.try_into().unwrap_or(usize::MAX));
        let config = Config {
            min_session_timeout: groups.min_session_timeout,
            max_session_timeout: groups.max_session_timeout,
            initial_rebalance_delay: groups.initial_rebalance_delay,
            max_group_size: groups.max_size,
            offset_retention: offsets.retention,
            max_offset_metadata: offsets.metadata_max_bytes,
            max_write_bytes: max_batch_bytes.saturating_sub(HEADER_BYTES),
            spare_member_bytes: live.memory.spare_bytes(),
        };
        let now = Now { wall: Timestamp(self.env.clock.now_ms()), steady: self.origin.elapsed() };
        let mut step = Step::new(config, now);
        let outcome = decide(live, &mut step);

        live.memory.set(live.shard.member_bytes());
        if !step.records.is_empty() && !live.has_writer {
            live.has_writer = true;
            tokio::spawn(self.clone().write());
        }
        live.journal.add(step.records, now.wall, step.config.max_write_bytes);
        for (waiter, reply) in step.joined {
            live.joins.answer(waiter, live.journal.hold(reply, offsets.commit_timeout));
        }
        for (waiter, reply) in step.synced {
            live.syncs.answer(waiter, live.journal.hold(reply, offsets.commit_timeout));
        }
        let deadline = live.shard.deadline();
        if deadline != live.timer.as_ref().map(|(at, _)| *at) {
            live.timer = deadline.map(|at| (at, AbortOnDropHandle::new(tokio::spawn(self.clone().ring(at)))));
        }
        live.journal.hold(outcome, offsets.commit_timeout)
    }

    async fn ring(self: Arc<Self>, at: Duration) {
        sleep_until(self.origin + at).await;
        self.maintain(Shard::advance);
    }

    fn enter(&self, state: &mut State, phase: Phase) {
        state.life += 1;
        state.phase = phase;
        self.phase_changed.notify_waiters();
    }

    /// Drops the shard, and loads it again if this node leads.
    fn restart(self: &Arc<Self>, state: &mut State, after_failure: bool) {
        let phase = state.term.as_ref().map_or(Phase::Idle, |term| {
            let load = self.clone().load(term.replica.clone(), state.life + 1, after_failure);
            let _task = AbortOnDropHandle::new(tokio::spawn(load));
            Phase::Loading { since: Instant::now(), has_failed: false, _task }
        });
        self.enter(state, phase);
    }

    async fn load(self: Arc<Self>, replica: Arc<Replica>, life: u64, after_failure: bool) {
        let _turn = self.log_turn.lock().await;
        let mut retry_after = FIRST_LOAD_RETRY;
        let (shard, took) = loop {
            let started = Instant::now();
            match load::replay(&replica).await {
                Ok(shard) => break (shard, started.elapsed()),
                Err(error) => self.report_unreadable(life, &error),
            }
            sleep(retry_after).await;
            retry_after = LAST_LOAD_RETRY.min(retry_after * 2);
        };
        let pause = if after_failure { WRITE_PAUSE + took * 10 } else { Duration::ZERO };
        let mut live = Box::new(Live {
            shard,
            joins: Waiters::new(),
            syncs: Waiters::new(),
            replica,
            journal: Journal::default(),
            memory: self.budget.share(),
            has_writer: false,
            paused_until: Instant::now() + pause,
            timer: None,
        });
        let mut state = self.state.lock();
        if state.life == life {
            self.step(&mut live, |live, step| live.shard.resume(step));
            self.enter(&mut state, Phase::Serving(live));
        }
    }

    fn report_unreadable(&self, life: u64, error: &load::LoadError) {
        tracing::error!(
            partition = %format_args!("{OFFSETS_TOPIC}-{}", self.index),
            %error,
            "cannot load this partition's groups, so they are unavailable; if its log is damaged, stop the \
             node and restore the partition's directory, or remove it to give up those groups' offsets"
        );
        let mut state = self.state.lock();
        if let (true, Phase::Loading { has_failed, .. }) = (state.life == life, &mut state.phase) {
            *has_failed = true;
            self.phase_changed.notify_waiters();
        }
    }

    /// Appends until the queue is empty, without waiting for one batch to commit before the next.
    async fn write(self: Arc<Self>) {
        let _turn = self.log_turn.lock().await;
        while let Some((replica, life, batch)) = self.next_batch() {
            let end = batch.end;
            match replica.append(&batch.encode().into(), Acks::All).await {
                Ok(Written { commit: None, .. }) => self.conclude(life, end, Ok(())),
                Ok(Written { commit: Some(commit), .. }) => {
                    let partition = self.clone();
                    tokio::spawn(async move { partition.conclude(life, end, commit.await) });
                }
                Err(refusal) => self.conclude(life, end, Err(refusal.error)),
            }
        }
    }

    fn next_batch(self: &Arc<Self>) -> Option<(Arc<Replica>, u64, Queued)> {
        // What was decided in one term must not be written in the next.
        self.follow();
        let State { phase: Phase::Serving(live), life, .. } = &mut *self.state.lock() else { return None };
        let batch = live.journal.take();
        live.has_writer = batch.is_some();
        Some((live.replica.clone(), *life, batch?))
    }

    fn conclude(self: &Arc<Self>, life: u64, end: Mark, outcome: Result<(), ApiError>) {
        let mut state = self.state.lock();
        let (true, Phase::Serving(live)) = (state.life == life, &state.phase) else { return };
        match outcome {
            Ok(()) => live.journal.commit(end),
            Err(error) => {
                tracing::warn!(
                    partition = %format_args!("{OFFSETS_TOPIC}-{}", self.index),
                    %error,
                    "cannot store a change to a group; returning to the last stored state, and clients will retry"
                );
                self.restart(&mut state, true);
            }
        }
    }
}

impl Live {
    fn refuses_writes(&self) -> bool {
        self.journal.is_full() || Instant::now() < self.paused_until
    }
}
