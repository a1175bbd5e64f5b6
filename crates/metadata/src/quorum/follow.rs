//! Following a leader, by keeping a poll waiting there.
//!
//! For a voter the poll is only a sign of life, in both directions. An observer also learns from it that
//! there is something to fetch, and hands that to its own Raft as if the leader had sent it. So it keeps
//! the same journal as a voter, and can become one without starting over.

use std::sync::atomic::Ordering;

use openraft::LogIdOptionExt;
use tokio::time::{sleep, timeout};

use super::cluster::Cluster;
use super::member::Member;
use super::protocol::{Backlog, CallError, Client, Poll, Polled, Request};
use super::raft::{self, Vote};
use super::search::Found;
use super::stored::PackedSnapshot;
use super::{Leader, Leadership, QuorumError, journal};

enum Ended {
    /// The leader is dead, silent or deposed, or cannot be followed just now.
    Lost(String),
    Fatal(QuorumError),
}

impl From<CallError> for Ended {
    fn from(error: CallError) -> Ended {
        Ended::Lost(error.to_string())
    }
}

impl Member {
    /// Returns when the leader is lost.
    pub async fn follow(&self, leader: Found) -> Result<(), QuorumError> {
        let mut client = self.client(&leader.address);
        let mut echo = None;
        let reason = loop {
            match self.poll(&leader, &mut client, &mut echo).await {
                Ok(()) => {}
                Err(Ended::Lost(reason)) => break reason,
                Err(Ended::Fatal(error)) => return Err(error),
            }
        };
        self.lose_leader();
        if self.is_news(&format!("{} {reason}", leader.id)) {
            tracing::info!(leader = %leader.id, reason, "lost touch with the quorum's leader");
        }
        sleep(self.config.retry_backoff).await;
        Ok(())
    }

    async fn poll(&self, leader: &Found, client: &mut Client, echo: &mut Option<u64>) -> Result<(), Ended> {
        let metrics = self.metrics();
        // A replaced quorum's log and votes mean nothing to its successor.
        let current = Some(&metrics).filter(|_| !self.is_superseded());
        let applied = current.and_then(|metrics| metrics.last_applied);
        let poll = Poll {
            from: self.id,
            incarnation: self.incarnation,
            address: self.config.address.clone().filter(|_| self.config.is_controller),
            wants_to_vote: self.config.wants_to_vote(),
            vote: current.map(|metrics| metrics.vote),
            applied,
            echo: *echo,
        };
        let term = self.leadership.borrow().term;
        let polled = tokio::select! {
            biased;
            polled = client.call(Request::Poll(poll), self.config.fetch_timeout) => polled?,
            _ = self.raft_reaches(|now| raft::has_later_leader(now, term)), if echo.is_some() => {
                return Err(Ended::Lost("a later term has begun".into()));
            }
        };
        match polled {
            Polled::Duplicate => return Err(Ended::Fatal(QuorumError::DuplicateNode(self.id.node))),
            Polled::Diverged => return Err(Ended::Fatal(self.diverged())),
            Polled::Contested => {
                if self.is_news("contested") {
                    tracing::info!("waiting to see whether the last node with this node.id is gone");
                }
                sleep(self.config.poll_wait() / 4).await;
            }
            Polled::Leading { term, serial, committed, backlog_bytes } => {
                if !self.is_superseded() {
                    *echo = Some(serial);
                    let leader = Some(Leader { id: leader.id, address: Some(leader.address.clone()) });
                    self.found_leader(Leadership { term, leader, is_active: false }, committed);
                }
                if let Some(bytes) = backlog_bytes {
                    let fetch = Request::Fetch { after: applied };
                    let backlog = client.call(fetch, self.config.transfer_timeout(bytes)).await?;
                    self.take_in(&leader.cluster, backlog).await?;
                    // The next poll says how far it has come. A stuck disk must not stop the polls.
                    let progressed = self.raft_reaches(|now| now.last_applied > applied);
                    let _ = timeout(self.config.poll_wait(), progressed).await;
                }
            }
        }
        Ok(())
    }

    async fn take_in(&self, cluster: &Cluster, backlog: Backlog) -> Result<(), Ended> {
        let outcome = match backlog {
            Backlog::Snapshot(vote, packed) if self.is_superseded() => {
                return self.change_quorum(cluster, vote, packed).await.map_err(Ended::Fatal);
            }
            _ if !self.store.join(cluster) => return Err(Ended::Lost("it leads another quorum".into())),
            Backlog::Entries(request) => self.append(request).await.map(drop),
            Backlog::Snapshot(vote, packed) => self.install(vote, packed).await.map(drop),
        };
        // It has been logged, and the leader is still worth knowing.
        if outcome.is_err() {
            sleep(self.config.poll_wait()).await;
        }
        Ok(())
    }

    fn diverged(&self) -> QuorumError {
        QuorumError::Diverged { path: journal::path_in(&self.config.dir) }
    }

    /// A recovered quorum starts far ahead in term and index, so that Raft takes its snapshot like any other.
    async fn change_quorum(
        &self,
        cluster: &Cluster,
        vote: Vote,
        packed: PackedSnapshot,
    ) -> Result<(), QuorumError> {
        // An attempt that a crash cut short has already stored the new quorum's vote.
        let ours = self.store.last_log_id();
        let is_ahead = vote >= self.metrics().vote
            && packed.last_log_id > ours
            && packed.last_log_id.index() > ours.index();
        if !is_ahead {
            return Err(self.diverged());
        }
        self.store.defect(&self.env, self.config.dir.clone(), cluster.clone()).await?;
        self.install(vote, packed).await.map_err(QuorumError::stopped)?;
        self.is_superseded.store(false, Ordering::Relaxed);
        Ok(())
    }
}
