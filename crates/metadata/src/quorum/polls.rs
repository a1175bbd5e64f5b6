//! The leader's end of polls and fetches.

use kasen_net::LinkError;
use openraft::LogIdOptionExt;
use openraft::raft::{AppendEntriesRequest, VoteRequest};
use tokio::time::{Instant, timeout};

use super::member::Member;
use super::protocol::{Backlog, CallError, Poll, Polled};
use super::raft::{LogId, Vote, VoterId};
use super::roster::MAX_NODES;
use crate::Endpoint;

const NOT_LEADING: &str = "it does not lead";

/// The node that last had the id that another now claims.
struct Holder {
    id: VoterId,
    address: Option<Endpoint>,
    heard_at: Instant,
}

impl Member {
    fn active_vote(&self) -> Result<Vote, String> {
        let vote = *self.reign.borrow();
        vote.filter(|_| self.leadership.borrow().is_active).ok_or_else(|| NOT_LEADING.into())
    }

    /// `is_current` is false for a node of a replaced quorum, which nothing is pushed to.
    pub async fn answer_poll(&self, poll: Poll, is_current: bool) -> Result<Polled, String> {
        let vote = self.active_vote()?;
        // Whatever was committed under this vote or an earlier one is in this log.
        let is_behind_us = poll.vote.is_some_and(|theirs| theirs.leader_id <= vote.leader_id);
        if is_behind_us && poll.applied.is_some_and(|applied| self.store.lacks(applied)) {
            return Ok(Polled::Diverged);
        }
        if let Some(refusal) = self.contest(&poll).await {
            return Ok(refusal);
        }
        if !self.roster.lock().admit(&poll, self.image().index() + 1) {
            return Err(format!("it already has {MAX_NODES} nodes"));
        }
        let seat = self.metrics().membership_config.get_node(&poll.from).cloned();
        if poll.address.is_some() && seat.as_ref() != Some(&poll.address) {
            self.applicant.notify_one();
        }
        let is_observer = seat.is_none() || !is_current;
        if let Some(later) = poll.vote.filter(|theirs| is_observer && theirs.leader_id > vote.leader_id) {
            self.yield_to(later).await;
            return Err(NOT_LEADING.into());
        }

        let first_needed = poll.applied.next_index();
        let has_backlog = |committed: u64| is_observer && committed >= first_needed;
        if poll.echo.is_some() {
            let (mut images, mut reign) = (self.images.clone(), self.reign.subscribe());
            let news = async {
                tokio::select! {
                    biased;
                    _ = reign.wait_for(|current| *current != Some(vote)) => {}
                    _ = images.wait_for(|image| has_backlog(image.index())) => {}
                }
            };
            let _ = timeout(self.config.poll_wait(), news).await;
        } else if !is_observer {
            // A voter that has just started would otherwise wait for Raft's next attempt.
            let _ = self.raft.trigger().reset_backoff([poll.from]).await;
            let _ = self.raft.trigger().heartbeat().await;
        }
        let committed = self.image().index();
        Ok(Polled::Leading {
            term: self.active_vote()?.leader_id.term,
            serial: self.roster.lock().next_serial(),
            committed,
            backlog_bytes: has_backlog(committed)
                .then(|| self.store.backlog_bytes(first_needed..committed + 1)),
        })
    }

    /// An observer that once stood for a later term would refuse this one's entries for ever.
    async fn yield_to(&self, vote: Vote) {
        let last_log_id = self.store.last_log_id();
        let vote = Vote { committed: false, ..vote };
        let _ = self.raft.vote(VoteRequest { vote, last_log_id, leadership_transfer: true }).await;
    }

    /// The answer to a poll whose node id is not, or not yet, its sender's.
    async fn contest(&self, poll: &Poll) -> Option<Polled> {
        let node = poll.from.node;
        let holder = self.rival_of(poll)?;
        if node == self.id.node || self.roster.lock().holder_outlives(poll) {
            tracing::warn!(%node, "refused a second node with this node.id");
            return Some(Polled::Duplicate);
        }
        let silence = holder.heard_at.elapsed();
        let is_gone = match &holder.address {
            _ if silence > self.config.fetch_timeout.saturating_mul(3) => true,
            None => silence > self.config.poll_wait() * 2 && !self.image().is_unfenced(node),
            Some(address) => match timeout(self.config.poll_wait(), self.probe(holder.id, Some(address)))
                .await
            {
                Ok(Ok(there)) => there.id != holder.id || there.incarnation == poll.incarnation,
                Ok(Err(CallError::Link(error))) => error.is_refusal() || matches!(error, LinkError::Closed),
                _ => false,
            },
        };
        (!is_gone).then_some(Polled::Contested)
    }

    /// A node that restarts is the same node. One with another directory, or at another address, may not be.
    fn rival_of(&self, poll: &Poll) -> Option<Holder> {
        let node = poll.from.node;
        if node == self.id.node {
            return Some(Holder { id: self.id, address: None, heard_at: Instant::now() });
        }
        let roster = self.roster.lock();
        let holder = match roster.holder(node) {
            Some(last) => Holder { id: last.id, address: last.address.clone(), heard_at: last.heard_at },
            None => {
                let (voters, image) = (self.metrics().membership_config, self.image());
                let voter =
                    voters.nodes().filter(|(id, _)| id.node == node).max_by_key(|(id, _)| **id == poll.from);
                let broker = image.broker(node).filter(|broker| !broker.fenced);
                let broker = broker.map(|broker| (VoterId { node, directory: broker.directory_id }, None));
                let (id, address) = voter.map(|(id, address)| (*id, address.clone())).or(broker)?;
                Holder { id, address, heard_at: roster.since }
            }
        };
        let has_moved = holder.address.is_some() && holder.address != poll.address;
        (holder.id != poll.from || has_moved).then_some(holder)
    }

    pub async fn answer_fetch(&self, after: Option<LogId>) -> Result<Backlog, String> {
        let vote = self.active_vote()?;
        // Raft reports what is applied a moment after the image shows it.
        let shown = self.image().index();
        let reported = self.raft_reaches(|now| now.last_applied.index() >= Some(shown));
        let metrics = timeout(self.config.request_timeout, reported).await.map_err(|_| "its disk is slow")?;
        let is_of_this_term = |last: Option<LogId>| last.is_some_and(|last| last.leader_id <= vote.leader_id);
        let committed = metrics.last_applied;
        if !is_of_this_term(committed) || after > committed {
            return Err(NOT_LEADING.into());
        }
        if let Some(entries) = self.store.entries(after.next_index()..committed.next_index()) {
            let leader_commit = entries.last().map(|entry| entry.log_id).or(after);
            let request = AppendEntriesRequest { vote, prev_log_id: after, entries, leader_commit };
            return Ok(Backlog::Entries(request));
        }
        let snapshot = self.store.snapshot().filter(|snapshot| is_of_this_term(snapshot.meta.last_log_id));
        Ok(Backlog::Snapshot(vote, self.store.pack(snapshot.ok_or(NOT_LEADING)?).await))
    }
}
