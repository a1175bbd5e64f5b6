//! Moving replicas between this node's directories.

use std::sync::Arc;
use std::time::Duration;

use kasen_log::{Log, LogError, Spare, SpareKind, TRANSFER_STEP_BYTES, Transfer, TransferProgress};
use kasen_replication::{PartitionKey, Role};
use kasen_wire::ErrorCode;
use tokio::sync::{Semaphore, watch};

use super::local::{Local, State};
use super::{Job, Outcome, Reconciler, key_of};
use crate::Broker;
use crate::view::FutureReplica;

/// A throttled move takes about this many steps a second, so that it soon notices a new rate.
const STEPS_PER_SECOND: u64 = 4;

pub struct Move {
    pub target: usize,
    pub future: Spare,
    /// The replica is idle while the last bytes are copied.
    pub is_switching: bool,
    pub job: Job,
}

impl Reconciler {
    pub(super) fn ask_move(&mut self, key: PartitionKey, lane: usize) -> ErrorCode {
        let local = self.locals.get(&key);
        let is_offline = local.is_some_and(|local| local.open().is_none() && !local.is_being_created());
        if is_offline || self.lanes.get(lane).is_none_or(|lane| lane.directory.is_none()) {
            return ErrorCode::KAFKA_STORAGE_ERROR;
        }
        if self.view.image.topic_by_id(key.0).is_some() {
            self.destinations.insert(key, lane);
        }
        if local.is_none() {
            // As in Kafka, it is remembered for when a reassignment brings the replica.
            return ErrorCode::REPLICA_NOT_AVAILABLE;
        }
        self.to_review.insert(key);
        ErrorCode::NONE
    }

    /// A move that the last run left unfinished starts again.
    pub(super) fn resume_moves(&mut self) {
        let spares = self
            .working()
            .flat_map(|(lane, directory)| directory.spares().into_iter().map(move |spare| (lane, spare)));
        let futures = spares.filter(|(_, spare)| spare.kind == SpareKind::Future);
        let destinations = futures.map(|(lane, spare)| ((spare.topic_id, spare.partition), lane));
        self.destinations = destinations.filter(|(key, _)| self.locals.contains_key(key)).collect();
    }

    /// Starts, redirects or cancels the replica's move, so that it ends up at its destination.
    pub(super) fn steer_move(&mut self, local: &mut Local) {
        let key = key_of(&local.id);
        let destination = self.destinations.get(&key).copied().filter(|&lane| Some(lane) != local.home);
        let moving = local.moving();
        if local.open().is_none()
            || moving.is_some_and(|moving| moving.is_switching || Some(moving.target) == destination)
        {
            return;
        }
        self.end_move(local);
        match destination {
            Some(target) => drop(self.begin_move(local, target)),
            None => drop(self.destinations.remove(&key)),
        }
    }

    fn begin_move(&mut self, local: &mut Local, target: usize) -> Option<()> {
        let (State::Open(open), key) = (&mut local.state, key_of(&local.id)) else { return None };
        let (from, to) = (self.lanes[local.home?].directory.clone()?, self.lanes[target].directory.clone()?);
        // The removal of an earlier copy must not come after the new one has taken its name.
        if self.lanes[target].is_clearing_log(&local.id) || to.stamp_of(&local.id).is_some() {
            return None;
        }
        tracing::info!(log = %local.id, to = %to.path().display(), "moving a replica to another directory");
        let transfer = Box::new(Transfer::plan(&local.id, from, to)?);
        let (progress, shown) = watch::channel(transfer.progress());
        self.view.futures.insert(key, FutureReplica { directory: target, progress: shown });
        let future = transfer.future().clone();
        let copying = copy(self.broker.clone(), transfer, self.lanes[target].turns.clone(), progress);
        let job = self.start_job(key, async { Outcome::Copied(copying.await) });
        open.moving = Some(Move { target, future, is_switching: false, job });
        Some(())
    }

    /// The sweep removes what it has copied.
    pub(super) fn end_move(&mut self, local: &mut Local) {
        if let State::Open(open) = &mut local.state
            && let Some(moving) = open.moving.take()
        {
            if moving.is_switching {
                local.failed_target = Some(self.lanes[moving.target].id);
            }
            self.view.futures.remove(&key_of(&local.id));
            self.is_sweep_due = true;
        }
    }

    pub(super) fn note_copied(&mut self, local: &mut Local, copied: Result<Box<Transfer>, LogError>) {
        let transfer = match copied {
            Ok(transfer) => transfer,
            Err(error) => {
                self.give_up_move(local, &error);
                return self.end_move(local);
            }
        };
        let State::Open(open) = &mut local.state else { return };
        let Some(moving) = &mut open.moving else { return };
        let (replica, generation) = (open.replica.clone(), self.next_generation());
        replica.set_role(Role::Idle);
        moving.is_switching = true;
        moving.job = self.start_job(key_of(&local.id), async move {
            replica.settled().await;
            Outcome::Switched(transfer.finish(generation).await)
        });
    }

    pub(super) fn note_switched(&mut self, local: &mut Local, switched: Result<Arc<Log>, LogError>) {
        let target = local.moving().map(|moving| moving.target);
        let State::Open(open) = &mut local.state else { return };
        match switched {
            Ok(log) if log.position() == open.replica.log().position() => {
                tracing::info!(log = %local.id, "moved a replica to another directory");
                open.replica = open.replica.successor(log);
                self.end_move(local);
                self.set_home(local, target);
                local.failed_target = None;
            }
            failed => {
                let cause = failed
                    .err()
                    .map_or_else(|| "the copy is incomplete".to_owned(), |error| error.to_string());
                self.give_up_move(local, &cause);
                self.withdraw(local);
            }
        }
    }

    fn give_up_move(&mut self, local: &Local, error: &dyn std::fmt::Display) {
        tracing::error!(log = %local.id, %error, "cannot move a replica; it stays where it is");
        self.destinations.remove(&key_of(&local.id));
    }
}

/// Copies until one more step would complete the future.
async fn copy(
    broker: Arc<Broker>,
    mut transfer: Box<Transfer>,
    turns: Arc<Semaphore>,
    shown: watch::Sender<TransferProgress>,
) -> Result<Box<Transfer>, LogError> {
    transfer.begin().await?;
    loop {
        let rate = broker.view().settings.log.move_throttle;
        let step =
            rate.map_or(TRANSFER_STEP_BYTES, |rate| (rate / STEPS_PER_SECOND).clamp(1, TRANSFER_STEP_BYTES));
        let before = transfer.progress();
        let turn = turns.acquire().await;
        let copied = transfer.advance(step).await?;
        drop(turn);
        shown.send_replace(transfer.progress());
        if let Some(rate) = rate {
            broker.storage.pace_moves(Duration::from_secs_f64(copied as f64 / rate as f64)).await;
        }
        if before.missing_bytes <= step && transfer.progress().missing_bytes <= step {
            return Ok(transfer);
        }
    }
}
