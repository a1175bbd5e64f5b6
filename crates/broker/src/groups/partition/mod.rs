//! One partition of the offsets topic: loading its shard, writing for it, and keeping its time.
//!
//! Each of those is a task that exists only while it has work.

mod load;
mod write;

use std::sync::Arc;
use std::time::Duration;

use kasen_coordinator::{Config, Joined, Now, Shard, Step, Synced, TopicIds};
use kasen_metadata::OFFSETS_TOPIC;
use kasen_replication::Replica;
use kasen_wire::records::HEADER_BYTES;
use kasen_wire::{ErrorCode, LeaderEpoch, Timestamp};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use self::load::Stage;
use super::budget::Share;
use super::journal::{Held, Journal, Waiters};
use super::{Shared, topic_ids};

/// Requests wait for a load that is younger than this, which is quicker than their client's retry.
const LOAD_PATIENCE: Duration = Duration::from_secs(2);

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
    term: Term,
    journal: Journal,
    memory: Share,
    has_writer: bool,
    paused_until: Instant,
    deletions_seen: usize,
    timer: Option<(Duration, AbortOnDropHandle<()>)>,
}

#[derive(Default)]
enum Phase {
    #[default]
    Idle,
    Loading {
        since: Instant,
        stage: Stage,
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
    shared: Arc<Shared>,
    index: i32,
    /// Zero on the shard's steady clock.
    origin: Instant,
    state: Mutex<State>,
    phase_changed: Notify,
    /// Held while appending or loading, so that a load sees every record of the shard before it.
    log_turn: tokio::sync::Mutex<()>,
}

impl Partition {
    pub fn new(shared: Arc<Shared>, index: i32) -> Partition {
        Partition {
            shared,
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
        if self.current_term() != state.term && !matches!(state.phase, Phase::Closed) {
            self.restart(&mut state, false);
        }
    }

    /// One that waits for other replicas does not count, because those may be waiting for this node.
    pub fn is_loading(&self) -> bool {
        let state = self.state.lock();
        state.term != self.current_term()
            || matches!(state.phase, Phase::Loading { stage: Stage::Reading, .. })
    }

    pub fn has_failed_to_load(&self) -> bool {
        matches!(self.state.lock().phase, Phase::Loading { stage: Stage::Failed, .. })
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
                Phase::Loading { stage: Stage::Failed, .. } => {
                    return Err(ErrorCode::COORDINATOR_NOT_AVAILABLE);
                }
                Phase::Loading { since, .. } => *since + LOAD_PATIENCE,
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

    /// Removes the offsets of deleted topics, and with `must_expire` those that are too old.
    pub fn tidy(self: &Arc<Self>, must_expire: bool) {
        if let Phase::Serving(live) = &mut self.state.lock().phase {
            self.tidy_up(live, must_expire);
        }
    }

    fn tidy_up(self: &Arc<Self>, live: &mut Live, must_expire: bool) {
        // It can wait, whereas a write that fails costs a reload.
        if live.refuses_writes() {
            return;
        }
        let deleted = self.shared.deletions.lock().take_after(&mut live.deletions_seen);
        if !deleted.is_empty() {
            self.step(live, |live, step| live.shard.forget_deleted_topics(&deleted, step));
        }
        if must_expire {
            self.step(live, |live, step| live.shard.expire(step));
        }
    }

    /// Call it under the lock: then the view knows every topic that the shard has heard of.
    fn with_topics<T>(&self, using: impl FnOnce(TopicIds) -> T) -> T {
        using(&topic_ids(&self.shared.views.current().image))
    }

    fn current_term(&self) -> Option<Term> {
        let replica = self.shared.views.current().replica(OFFSETS_TOPIC, self.index).ok()?.clone();
        Some(Term { epoch: replica.leader_epoch()?, replica })
    }

    fn step<T>(self: &Arc<Self>, live: &mut Live, decide: impl FnOnce(&mut Live, &mut Step) -> T) -> Held<T> {
        let (view, log) = (self.shared.views.current(), live.term.replica.log().config());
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
        let now = Now { wall: Timestamp(self.shared.env.clock.now_ms()), steady: self.origin.elapsed() };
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
        if let Phase::Serving(live) = &mut self.state.lock().phase {
            self.step(live, |live, step| live.shard.advance(step));
        }
    }

    fn enter(&self, state: &mut State, phase: Phase) {
        state.life += 1;
        state.phase = phase;
        self.phase_changed.notify_waiters();
    }
}

impl Live {
    fn refuses_writes(&self) -> bool {
        self.journal.is_full()
            || Instant::now() < self.paused_until
            || self.term.replica.lacks_in_sync_replicas()
    }
}
