//! Leading: from the first entry of a term until a majority is no longer heard.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use openraft::Instant as _;
use openraft::async_runtime::WatchReceiver;
use tokio::time::{Instant, sleep, timeout};

use super::member::Member;
use super::raft::{self, Metrics, Vote, VoterId};
use super::{Leader, Leadership, QuorumError};
use crate::controller;

impl Member {
    /// Resolves once Raft has made this node the leader, and its image holds every earlier decision.
    pub async fn elected(&self) -> Vote {
        let is_ready = |now: &Metrics| {
            // A leader's first entry comes after all earlier ones, and commits them.
            let is_applied = now.last_applied.is_some_and(|applied| applied.leader_id == now.vote.leader_id);
            let is_backed = since_majority(now).is_some_and(|age| age < self.config.fetch_timeout);
            self.holds_office(now) && is_applied && is_backed
        };
        self.raft_reaches(is_ready).await.vote
    }

    fn holds_office(&self, metrics: &Metrics) -> bool {
        let is_voter = raft::is_voter(metrics, self.id)
            || metrics.committed_membership_config.get_node(&self.id).is_some();
        metrics.state.is_leader() && metrics.vote.is_committed() && is_voter && !self.is_superseded()
    }

    /// Returns when this node no longer leads.
    pub async fn lead(self: &Arc<Self>, vote: Vote) -> Result<(), QuorumError> {
        self.roster.lock().start_over();
        self.reign.send_replace(Some(vote));
        tokio::select! {
            biased;
            () = self.keep_majority(vote) => Ok(()),
            Err(error) = self.govern(vote) => Err(error),
            never = self.watch_for_successor() => match never {},
        }
    }

    async fn govern(self: &Arc<Self>, vote: Vote) -> Result<Infallible, QuorumError> {
        let cluster = self.store.cluster().ok_or_else(|| QuorumError::stopped("its log has no cluster"))?;
        while let Err(error) =
            self.decide(|image| controller::found_cluster(image, cluster.id.clone(), cluster.founding)).await
        {
            if self.is_news(&error.message) {
                tracing::warn!(error = error.message, "cannot take office as the quorum's leader yet");
            }
            sleep(self.config.election_timeout).await;
        }
        let term = vote.leader_id.term;
        let leader = Some(Leader { id: self.id.node, address: self.config.address.clone() });
        self.found_leader(Leadership { term, leader, is_active: true }, self.image().index());
        Ok(self.tend_voters().await)
    }

    /// Polls are answered without the disk, so while they keep coming, a slow disk causes no election.
    async fn keep_majority(&self, vote: Vote) {
        let mut metrics = self.raft.metrics();
        let (mut backed_at, mut was_alone) = (Instant::now(), false);
        loop {
            let current = metrics.borrow_watched().clone();
            if current.vote != vote || !self.holds_office(&current) {
                return;
            }
            // When the voters change, Raft forgets for a moment when it last heard from them.
            let age = since_majority(&current).or(was_alone.then_some(Duration::ZERO));
            backed_at =
                backed_at.max(age.and_then(|age| Instant::now().checked_sub(age)).unwrap_or(backed_at));
            was_alone = raft::is_sole_voter(&current);
            let is_heard = |voters: &_| self.hears_majority_of(voters);
            let patience = if current.membership_config.get_joint_config().iter().all(is_heard) {
                self.config.stall_timeout()
            } else {
                self.config.fetch_timeout
            };
            if backed_at.elapsed() > patience {
                tracing::warn!(term = vote.leader_id.term, "stopped leading: a majority of voters is silent");
                return;
            }
            let changed = if was_alone {
                metrics.changed().await
            } else {
                timeout(self.config.poll_wait(), metrics.changed()).await.unwrap_or(Ok(()))
            };
            if changed.is_err() {
                return;
            }
        }
    }

    pub fn hears_majority_of(&self, voters: &BTreeSet<VoterId>) -> bool {
        let roster = self.roster.lock();
        let is_heard =
            |id: &&VoterId| **id == self.id || roster.heard_within(**id, self.config.fetch_timeout);
        voters.iter().filter(is_heard).count() * 2 > voters.len()
    }
}

/// How long ago a majority last accepted this node as its leader.
fn since_majority(metrics: &Metrics) -> Option<Duration> {
    if raft::is_sole_voter(metrics) {
        return Some(Duration::ZERO);
    }
    metrics.last_quorum_acked.as_ref().map(|at| at.elapsed())
}
