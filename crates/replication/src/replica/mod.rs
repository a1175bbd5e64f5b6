//! One partition on this node: its log, its role and its high watermark. Each file here adds the methods
//! for one job.

mod append;
mod compaction;
mod copy;
mod mirror;
mod read;
mod retention;
mod supply;
mod tiering;
mod transact;

use std::cmp::Ordering;
use std::sync::Arc;

use kasen_env::planted::{self, Bug};
use kasen_log::{Clearance, Log, LogError};
use kasen_wire::{ErrorCode, LeaderEpoch, Offset};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

pub use self::append::{Refusal, Written};
pub use self::compaction::{Guidance, Report};
pub use self::copy::{CopyError, Position, Tenure};
pub use self::read::{Bounds, Isolation, Mismatch, Reader};
pub use self::supply::{FollowerFetch, Supply};
pub use self::tiering::{Course, Tiering};
use crate::leader::Leader;
use crate::{Following, Leadership, Meters, PartitionKey, Proposal, Proposals, Role, Watch, Writer};

pub struct Replica {
    log: Arc<Log>,
    proposals: Proposals,
    /// Taken before any lock of the log.
    state: Mutex<State>,
    meters: Meters,
}

struct State {
    standing: Standing,
    /// Takes effect when `writes` reaches zero, so that no write outlives the role that began it. A leader's
    /// also waits until the log joins the bucket.
    next_role: Option<Role>,
    writes: usize,
    /// Counts the roles that it was given.
    roles: u64,
    /// Everything below it is committed. Only a truncation lowers it.
    high_watermark: Offset,
    /// As a leader last told it.
    leader_high_watermark: Offset,
    /// Likewise. It counts only while that leader feeds this replica.
    clearance: Clearance,
    unconfirmed: Option<Proposal>,
    watchers: Vec<Arc<Notify>>,
    is_sync_retry_due: bool,
    is_start_unsaved: bool,
    tiering: Option<Tiering>,
    /// The offloads and prepends under way.
    start_moves: u8,
}

enum Standing {
    Leading(Leader),
    /// `is_fed` while the leader answers and its log agrees with this one.
    Following {
        terms: Following,
        is_fed: bool,
    },
    Idle,
}

impl State {
    fn wake_watchers(&self) {
        self.watchers.iter().for_each(|watcher| watcher.notify_one());
    }
}

impl Standing {
    /// Checks the epoch that a request's sender believes current, or `NONE`.
    fn check_epoch(&self, believed: LeaderEpoch) -> Result<(), ErrorCode> {
        let current = match self {
            Standing::Leading(leader) => leader.terms.epoch,
            Standing::Following { terms, .. } => terms.epoch,
            Standing::Idle => return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
        };
        match believed.cmp(&current) {
            Ordering::Less if believed != LeaderEpoch::NONE => Err(ErrorCode::FENCED_LEADER_EPOCH),
            Ordering::Greater => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            _ => Ok(()),
        }
    }

    fn leader(&mut self, believed: LeaderEpoch) -> Result<&mut Leader, ErrorCode> {
        self.check_epoch(believed)?;
        match self {
            Standing::Leading(leader) => Ok(leader),
            _ => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
        }
    }
}

/// Keeps the next role waiting.
struct Write<'a>(&'a Arc<Replica>);

impl Drop for Write<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.writes -= 1;
        self.0.take_next_role(&mut state);
    }
}

impl Replica {
    /// An idle replica.
    pub async fn open(log: Arc<Log>, proposals: &Proposals) -> Result<Arc<Replica>, LogError> {
        let offsets = log.offsets();
        if counted_end(&log) < offsets.end {
            // A killed process leaves records in the page cache that a power loss could still withdraw.
            log.sync(offsets.end + -1).await?;
        }
        Ok(Replica::idle(log.committed(), None, log, proposals))
    }

    /// An idle replica that carries on from this settled one, over an identical log.
    pub fn successor(&self, log: Arc<Log>) -> Arc<Replica> {
        let state = self.state.lock();
        log.note_committed(state.high_watermark);
        let successor = Replica::idle(state.high_watermark, state.unconfirmed.clone(), log, &self.proposals);
        successor.state.lock().tiering = state.tiering;
        successor
    }

    fn idle(
        committed: Offset,
        unconfirmed: Option<Proposal>,
        log: Arc<Log>,
        proposals: &Proposals,
    ) -> Arc<Replica> {
        let state = State {
            standing: Standing::Idle,
            next_role: None,
            writes: 0,
            roles: 0,
            high_watermark: committed.max(log.offsets().start),
            leader_high_watermark: Offset::NONE,
            clearance: Clearance::NONE,
            unconfirmed,
            watchers: Vec::new(),
            is_sync_retry_due: false,
            is_start_unsaved: false,
            tiering: None,
            start_moves: 0,
        };
        Arc::new(Replica {
            log,
            proposals: proposals.clone(),
            state: Mutex::new(state),
            meters: Meters::default(),
        })
    }

    pub fn log(&self) -> &Log {
        &self.log
    }

    pub fn key(&self) -> PartitionKey {
        (self.log.id().topic_id, self.log.id().partition.partition)
    }

    pub fn meters(&self) -> &Meters {
        &self.meters
    }

    /// The earlier role ends at once. The new one begins when the earlier one's writes have ended.
    pub fn set_role(self: &Arc<Self>, role: Role) {
        let state = &mut *self.state.lock();
        match (&mut state.standing, role) {
            (Standing::Leading(leader), Role::Leader(terms)) if terms.epoch == leader.terms.epoch => {
                if terms != leader.terms {
                    leader.tell_followers(self.key());
                    leader.renew(terms);
                    self.heed_terms(state);
                }
            }
            (Standing::Following { terms, .. }, Role::Follower(next)) if next.epoch == terms.epoch => {
                *terms = next;
                state.wake_watchers();
            }
            (Standing::Idle, Role::Idle) if state.next_role.is_none() => {}
            (standing, role) => {
                if let Standing::Leading(mut leader) = std::mem::replace(standing, Standing::Idle) {
                    leader.tell_followers(self.key());
                }
                state.next_role = Some(role);
                state.roles += 1;
                state.wake_watchers();
                self.take_next_role(state);
            }
        }
    }

    fn take_next_role(self: &Arc<Self>, state: &mut State) {
        let Some(role) = state.next_role.take_if(|_| state.writes == 0) else { return };
        match role {
            Role::Leader(_) if self.must_wait_to_lead(state) => state.next_role = Some(role),
            Role::Leader(terms) => self.lead(state, terms),
            Role::Follower(terms) => state.standing = Standing::Following { terms, is_fed: false },
            Role::Idle => {}
        }
        state.wake_watchers();
    }

    fn lead(self: &Arc<Self>, state: &mut State, terms: Leadership) {
        self.log.begin_epoch(terms.epoch);
        let (end, stored) = (self.log.offsets().end, counted_end(&self.log));
        if stored < end {
            tokio::spawn(self.clone().retry_sync());
        }
        state.standing = Standing::Leading(Leader::new(terms, end, stored, Instant::now()));
        self.heed_terms(state);
    }

    fn heed_terms(&self, state: &mut State) {
        let Standing::Leading(Leader { terms, .. }) = &state.standing else { return };
        if let Writer::Clients { from: from @ Offset(1..) } = terms.writer {
            self.log.forget_producers_before(from);
        }
        state.unconfirmed.take_if(|proposal| proposal.partition_epoch != terms.partition_epoch);
        // Only one change is asked for at a time, so another follower may have been waiting.
        if terms.in_sync_followers.len() < terms.followers.len() || state.unconfirmed.is_some() {
            self.proposals.post(self.key());
        }
        self.advance_high_watermark(state);
        state.wake_watchers();
    }

    /// Resolves once the role that was last set is in effect.
    pub async fn settled(self: &Arc<Self>) {
        self.wait_for(|state| state.next_role.is_none().then_some(())).await;
    }

    /// Asks `outcome` again after each change that a `Watch` reports.
    async fn wait_for<T>(self: &Arc<Self>, outcome: impl Fn(&mut State) -> Option<T>) -> T {
        let mut watch = None;
        loop {
            if let Some(outcome) = outcome(&mut self.state.lock()) {
                return outcome;
            }
            match &watch {
                None => watch = Some(Watch::new(vec![self.clone()])),
                Some(watch) => watch.changed().await,
            }
        }
    }

    fn begin_write<'a>(self: &'a Arc<Self>, state: &mut State) -> Write<'a> {
        state.writes += 1;
        Write(self)
    }

    /// Present while this node leads.
    pub fn leader_epoch(&self) -> Option<LeaderEpoch> {
        self.check_leader(LeaderEpoch::NONE).ok().map(|(epoch, _)| epoch)
    }

    /// Present while it leads. It changes whenever its followers do.
    pub fn partition_epoch(&self) -> Option<i32> {
        let Standing::Leading(leader) = &self.state.lock().standing else { return None };
        Some(leader.terms.partition_epoch)
    }

    /// Whether it leads, but would refuse `acks=all` for want of in-sync replicas.
    pub fn lacks_in_sync_replicas(&self) -> bool {
        matches!(&self.state.lock().standing, Standing::Leading(leader) if !leader.terms.has_enough_in_sync())
    }

    pub fn high_watermark(&self) -> Offset {
        if planted::has(Bug::ServeUncommitted) {
            self.log.offsets().end
        } else {
            self.state.lock().high_watermark
        }
    }

    /// How many committed offsets a follower is known to lack.
    pub fn lag(&self) -> i64 {
        let state = self.state.lock();
        match state.standing {
            Standing::Following { .. } => (state.leader_high_watermark - self.log.offsets().end).max(0),
            _ => 0,
        }
    }

    /// The current epoch and high watermark, for a request whose sender believes in the given epoch.
    pub fn check_leader(&self, believed: LeaderEpoch) -> Result<(LeaderEpoch, Offset), ErrorCode> {
        let mut state = self.state.lock();
        Ok((state.standing.leader(believed)?.terms.epoch, state.high_watermark))
    }

    fn raise_high_watermark(&self, state: &mut State, to: Offset) -> bool {
        let rises = to > state.high_watermark;
        if rises {
            state.high_watermark = to;
            self.log.note_committed(to);
            state.wake_watchers();
        }
        rises
    }

    pub(crate) fn add_watcher(&self, watcher: Arc<Notify>) {
        self.state.lock().watchers.push(watcher);
    }

    pub(crate) fn remove_watcher(&self, watcher: &Arc<Notify>) {
        self.state.lock().watchers.retain(|other| !Arc::ptr_eq(other, watcher));
    }
}

/// How far a copy counts towards a commit.
fn counted_end(log: &Log) -> Offset {
    let offsets = log.offsets();
    if log.config().flush_messages == 1 { offsets.synced } else { offsets.end }
}
