//! When a voter stands for election, and when it lets another.
//!
//! Both happen only while it is out of touch with a leader, which its polls tell within milliseconds of a
//! death. A pre-vote must find a majority in that state before any term changes, so one voter that is cut
//! off, paused or mistaken disturbs nobody.

use std::convert::Infallible;
use std::time::Duration;

use openraft::errors::Fatal;
use openraft::raft::{TransferLeaderRequest, VoteRequest, VoteResponse};
use tokio::time::{sleep, timeout};

use super::QuorumError;
use super::member::Member;
use super::raft::{self, Types, VoterId};

/// How many times longer than `election_timeout` the wait between fruitless terms may grow.
const MAX_PATIENCE: u32 = 8;

impl Member {
    /// Runs while the node knows no leader. Raft ignores it on a node that may not stand.
    pub async fn campaign(&self) -> Infallible {
        // If Raft has stopped, `watch_raft` says why.
        if raft::is_sole_voter(&self.metrics()) && !self.is_superseded() {
            let _ = self.raft.trigger().elect(false).await;
            return std::future::pending().await;
        }
        let first_term = self.metrics().current_term;
        loop {
            // Also gives a leader that was only late the time to be found again.
            let spread = (self.config.election_timeout / 5).max(Duration::from_millis(1));
            sleep(spread + spread * (self.env.random.u64() % 256) as u32 / 256).await;
            // On slow disks, elections would otherwise keep cutting each other short.
            let terms = u32::try_from(self.metrics().current_term.saturating_sub(first_term));
            let patience = terms.unwrap_or(MAX_PATIENCE).clamp(1, MAX_PATIENCE);
            if !self.is_superseded() && !self.voted_within(self.config.election_timeout * patience) {
                let _ = self.end_lease().await;
                let _ = self.raft.trigger().elect(true).await;
            }
        }
    }

    pub async fn answer_pre_vote(
        &self,
        request: VoteRequest<Types>,
    ) -> Result<VoteResponse<Types>, QuorumError> {
        if self.leadership.borrow().leader.is_some() || self.voted_within(self.config.election_timeout) {
            return Ok(VoteResponse::new(self.metrics().vote, None, false));
        }
        self.end_lease().await.map_err(QuorumError::stopped)?;
        self.raft.pre_vote(request).await.map_err(QuorumError::stopped)
    }

    fn voted_within(&self, duration: Duration) -> bool {
        self.vote_changed_at.lock().is_some_and(|at| at.elapsed() < duration)
    }

    /// openraft stays loyal to a leader for a fixed time. A transfer to nobody is the way to end that.
    async fn end_lease(&self) -> Result<(), Fatal<Types>> {
        let nobody = VoterId { node: kasen_wire::NodeId::NONE, ..self.id };
        let request = TransferLeaderRequest::new(self.metrics().vote, nobody, None);
        self.raft.handle_transfer_leader(request).await.map(drop)
    }

    /// Makes the voter that is furthest ahead the leader, and waits a little for it to win.
    pub async fn hand_over(&self) {
        let metrics = self.metrics();
        let others = metrics.replication.iter().flatten().filter(|(id, _)| **id != self.id);
        let successor = {
            let roster = self.roster.lock();
            let heard = others.filter_map(|(&id, matched)| Some((*matched, roster.get(id)?.heard_at, id)));
            heard.filter(|(_, at, _)| at.elapsed() < self.config.fetch_timeout).max()
        };
        let Some((.., successor)) = successor else { return };
        if self.raft.trigger().transfer_leader(successor).await.is_ok() {
            let succeeded = self.raft_reaches(|now| now.vote != metrics.vote && now.vote.is_committed());
            if timeout(self.config.election_timeout.saturating_mul(2), succeeded).await.is_err() {
                tracing::warn!(successor = %successor.node, "no voter took over the quorum in time");
            }
        }
    }
}
