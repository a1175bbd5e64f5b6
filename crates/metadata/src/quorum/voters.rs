//! Changing who votes: on an operator's request, and for controllers that ask.
//!
//! A controller gets its vote only after it has caught up as an observer and the leader has reached it,
//! since a voter that cannot answer may cost the quorum its majority.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use kasen_wire::{ApiError, ErrorCode, NodeId};
use openraft::ChangeMembers;
use tokio::time::{sleep, sleep_until, timeout};

use super::decide::{not_committed, not_controller};
use super::member::Member;
use super::raft::{VOTER_BYTES, VoterId, Voters};
use super::roster::Poller;
use crate::{Endpoint, MetadataRecord};

type Change = ChangeMembers<VoterId, Option<Endpoint>>;

impl Member {
    /// Runs while this node leads.
    pub async fn tend_voters(self: &Arc<Self>) -> Infallible {
        loop {
            let mut outcomes = vec![(self.id.node, self.tidy_up().await)];
            let controllers: Vec<Poller> =
                self.roster.lock().pollers().filter(|it| it.address.is_some()).cloned().collect();
            for controller in
                controllers.iter().filter(|it| it.heard_at.elapsed() < self.config.fetch_timeout)
            {
                outcomes.push((controller.id.node, self.consider(controller).await));
            }
            let mut failures =
                outcomes.into_iter().filter_map(|(node, it)| Some((node, it.err()?))).peekable();
            if failures.peek().is_none() {
                self.applicant.notified().await;
                continue;
            }
            for (node, error) in failures.filter(|(_, error)| self.is_news(&error.message)) {
                tracing::warn!(%node, error = error.message, "cannot change the voters yet");
            }
            sleep(self.config.election_timeout).await;
        }
    }

    /// Finishes a change that an earlier leader left half-way, and records this node's own address.
    async fn tidy_up(&self) -> Result<(), ApiError> {
        let address = &self.config.address;
        self.change_voters(|voters| {
            Ok(if voters.get_joint_config().len() > 1 {
                Some(Change::AddVoterIds(BTreeSet::new()))
            } else {
                let has_moved =
                    address.is_some() && voters.get_node(&self.id).is_some_and(|at| at != address);
                has_moved.then(|| Change::SetNodes([(self.id, address.clone())].into()))
            })
        })
        .await
    }

    /// Gives a controller the vote of its wiped self, or one that it asks for, or notes that it has moved.
    async fn consider(&self, controller: &Poller) -> Result<(), ApiError> {
        let Poller { id, address, wants_to_vote, .. } = controller;
        let change = |voters: &Voters| {
            let seat = [(*id, address.clone())].into();
            match (voters.get_node(id), with_node_id(voters, id.node)) {
                (Some(remembered), _) => (remembered != address).then_some(Change::SetNodes(seat)),
                _ if !self.is_caught_up(controller) => None,
                (None, Some(old)) => {
                    Some(Change::Batch(vec![Change::AddVoters(seat), Change::RemoveVoters([old].into())]))
                }
                (None, None) => (*wants_to_vote && !self.image().is_retired_voter(id.node))
                    .then_some(Change::AddVoters(seat)),
            }
        };
        if change(self.metrics().membership_config.membership()).is_none() {
            return Ok(());
        }
        self.reach(*id, address.as_ref()).await?;
        self.change_voters(|voters| Ok(change(voters))).await
    }

    pub async fn add_voter(
        self: &Arc<Self>,
        id: VoterId,
        address: Endpoint,
        patience: Duration,
    ) -> Result<(), ApiError> {
        let is_new = |voters: &Voters| match with_node_id(voters, id.node) {
            None => Ok(()),
            Some(VoterId { node, directory }) => {
                let message = format!("Node {node} is already a voter, with the directory id {directory}.");
                Err(ApiError::new(ErrorCode::DUPLICATE_VOTER, message))
            }
        };
        is_new(self.metrics().membership_config.membership())?;
        self.await_observer(id, patience).await?;
        self.reach(id, Some(&address)).await?;
        let seat = [(id, Some(address))].into();
        self.change_voters(|voters| is_new(voters).map(|()| Some(Change::AddVoters(seat)))).await?;
        self.set_retired(id.node, false).await
    }

    async fn await_observer(&self, id: VoterId, patience: Duration) -> Result<(), ApiError> {
        let is_ready = |poller: &Poller| poller.address.is_some() && self.is_caught_up(poller);
        let caught_up = async {
            while !self.roster.lock().get(id).is_some_and(is_ready) {
                self.reign.borrow().ok_or_else(not_controller)?;
                sleep(self.config.retry_backoff).await;
            }
            Ok(())
        };
        timeout(patience, caught_up).await.unwrap_or_else(|_| {
            let VoterId { node, directory } = id;
            let message = format!(
                "No controller with node.id {node} and the directory id {directory} has caught up with the \
                 quorum; start it with the controller role, and retry."
            );
            Err(ApiError::new(ErrorCode::REQUEST_TIMED_OUT, message))
        })
    }

    pub async fn remove_voter(self: &Arc<Self>, id: VoterId) -> Result<(), ApiError> {
        let check = |voters: &Voters| {
            let VoterId { node, directory } = id;
            let others: BTreeSet<VoterId> = voters.voter_ids().filter(|other| *other != id).collect();
            if voters.get_node(&id).is_none() {
                let message = format!("No voter has node.id {node} and the directory id {directory}.");
                Err(ApiError::new(ErrorCode::VOTER_NOT_FOUND, message))
            } else if others.is_empty() {
                let message = format!("Node {node} is the only voter; add another first.");
                Err(ApiError::new(ErrorCode::VOTER_NOT_FOUND, message))
            } else if !self.hears_majority_of(&others) {
                let message = format!(
                    "Without node {node}, too few voters would be running; start the others, or remove them first."
                );
                Err(ApiError::new(ErrorCode::INVALID_REQUEST, message))
            } else {
                Ok(())
            }
        };
        // A new leader may not have heard from everybody yet.
        let since = self.roster.lock().since;
        sleep_until(since + self.config.poll_wait()).await;
        check(self.metrics().membership_config.membership())?;
        // First, so that it cannot ask for its vote back in between.
        self.set_retired(id.node, true).await?;
        self.change_voters(|voters| check(voters).map(|()| Some(Change::RemoveVoters([id].into())))).await
    }

    async fn set_retired(self: &Arc<Self>, node: NodeId, retired: bool) -> Result<(), ApiError> {
        let record = MetadataRecord::VoterRetired { node, retired };
        self.decide(|image| {
            Ok((Vec::from_iter((image.is_retired_voter(node) != retired).then_some(record)), ()))
        })
        .await
    }

    fn is_caught_up(&self, poller: &Poller) -> bool {
        poller.caught_up_at.is_some_and(|at| at.elapsed() < self.config.fetch_timeout)
    }

    async fn reach(&self, id: VoterId, address: Option<&Endpoint>) -> Result<(), ApiError> {
        let problem = match self.probe(id, address).await {
            Ok(there) if there.id == id => return Ok(()),
            Ok(there) => format!("the node there is {}", there.id),
            Err(error) => error.to_string(),
        };
        let message = format!(
            "The leader cannot reach controller {id} at its address: {problem}; correct its \
             advertised.listeners, or the leader's controller.quorum.voters."
        );
        Err(ApiError::new(ErrorCode::REQUEST_TIMED_OUT, message))
    }

    /// Takes the turn, because Raft refuses entries until a new set of voters has answered.
    async fn change_voters(
        &self,
        change: impl FnOnce(&Voters) -> Result<Option<Change>, ApiError>,
    ) -> Result<(), ApiError> {
        let turn = self.take_turn().await?;
        let before = self.metrics().membership_config;
        let Some(change) = change(before.membership())? else { return Ok(()) };
        let changing = async {
            // A change takes up to two entries, each of which names every voter.
            self.claim(2 * (before.nodes().count() as u64 + 2) * VOTER_BYTES, true).await?;
            let done = self.raft.change_membership(change, false).await.map_err(not_committed)?;
            Ok(self.raft_reaches(|now| now.last_applied >= Some(done.log_id)).await)
        };
        // A leader that removes itself stops leading at the very moment that it succeeds.
        let outcome = timeout(self.config.stall_timeout(), changing).await;
        drop(turn);
        // Wakes whoever finishes a change that was cut short.
        self.applicant.notify_one();
        let after = outcome.unwrap_or_else(|_| Err(not_committed("a majority did not answer in time")))?;
        if after.membership_config.get_joint_config() != before.get_joint_config() {
            let voters: Vec<String> = after.membership_config.voter_ids().map(|id| id.to_string()).collect();
            tracing::info!(voters = voters.join(","), "changed the voters");
        }
        Ok(())
    }
}

fn with_node_id(voters: &Voters, node: NodeId) -> Option<VoterId> {
    voters.voter_ids().find(|id| id.node == node)
}
