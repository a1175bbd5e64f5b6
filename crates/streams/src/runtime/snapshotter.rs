//! When a running task takes its snapshots.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::replica::Replica;
use super::session::{Session, Status};
use super::snapshot::Shots;
use super::wall_clock;
use crate::config::millis;
use crate::state::Marker;
use crate::{Error, Result};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);

/// It returns the latest snapshot's marker.
type Errand = AbortOnDropHandle<Result<Option<Marker>>>;

pub(super) struct Snapshotter {
    session: Arc<Session>,
    shots: Shots,
    interval: Duration,
    /// `None` until the store has been asked.
    latest: Option<Option<Marker>>,
    /// With the round that it answers.
    errand: Option<(Option<u64>, Errand)>,
    round: u64,
    not_before: Instant,
}

impl Snapshotter {
    pub fn new(session: &Arc<Session>, replica: &Replica, partition: i32) -> Option<Snapshotter> {
        let shots = Shots::new(session.vault.as_ref()?, replica.log(), partition);
        let interval = session.shared.config.snapshots.as_ref()?.interval;
        let round = session.shared.snapshot_round.load(Ordering::Relaxed);
        Some(Snapshotter {
            session: session.clone(),
            shots,
            interval,
            latest: None,
            errand: None,
            round,
            not_before: Instant::now(),
        })
    }

    /// Never waits. Fails only if a snapshot has come upon damage in the local state.
    pub fn tend(&mut self, replica: &Replica, status: &Mutex<Status>) -> Result<()> {
        if let Some((round, errand)) = &mut self.errand {
            let Some(result) = errand.now_or_never() else { return Ok(()) };
            let result = result.unwrap_or_else(|error| Err(Error::Snapshot(error.to_string())));
            if let Some(round) = *round {
                status.lock().snapshot_round = Some((round, result.clone().map(drop)));
            }
            self.errand = None;
            match result {
                Ok(latest) => {
                    status.lock().snapshot_at = latest.as_ref().map(|marker| marker.current_at);
                    self.latest = Some(latest);
                }
                Err(error @ Error::LocalState(_)) => return Err(error),
                Err(error) => {
                    tracing::warn!(%error, "a snapshot has failed, and is tried again later");
                    self.not_before = Instant::now() + PAUSE_AFTER_FAILURE.min(self.interval);
                }
            }
        }
        let (shots, wanted) =
            (self.shots.clone(), self.session.shared.snapshot_round.load(Ordering::Relaxed));
        let round = (std::mem::replace(&mut self.round, wanted) < wanted).then_some(wanted);
        let is_rested = Instant::now() >= self.not_before;
        let errand = if round.is_some() || (is_rested && self.is_due(replica)) {
            let (session, state, marker) =
                (self.session.clone(), replica.state.clone(), replica.marker.clone());
            tokio::spawn(async move {
                let _turn = session.transfers.acquire().await;
                shots.take(state, marker.clone()).await.map(|()| Some(marker))
            })
        } else if is_rested && self.latest.is_none() {
            tokio::spawn(async move {
                Ok(shots.list().await?.into_iter().next().map(|latest| latest.manifest.marker))
            })
        } else {
            return Ok(());
        };
        self.errand = Some((round, AbortOnDropHandle::new(errand)));
        Ok(())
    }

    /// One of unchanged state is renewed too, before it is too old to be used.
    fn is_due(&self, replica: &Replica) -> bool {
        match &self.latest {
            None => false,
            Some(None) => replica.marker.offsets[0] > 0,
            Some(Some(latest)) => {
                let (age, has_changed) =
                    (wall_clock() - latest.current_at, latest.offsets != replica.marker.offsets);
                age >= millis(self.interval)
                    && (has_changed || age >= replica.log().keeps_deletions / 2)
                    && replica.marker.current_at > latest.current_at
            }
        }
    }
}
