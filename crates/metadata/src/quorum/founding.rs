//! Founding a cluster without a format step.
//!
//! Every listed controller must be empty and list the same others, and only the one with the lowest id acts.
//! It reaches even itself by its listed address, so that two processes with one id cannot both be that one.
//! The first entry names all of them as voters. Whoever holds it is no longer empty, so a founding that
//! was cut short is either finished by those that hold it, or has left no trace and is made anew.

use std::collections::{BTreeMap, BTreeSet};

use kasen_wire::Uuid;

use super::cluster::Cluster;
use super::member::Member;
use super::raft::VoterId;
use super::search::Answers;
use super::{QuorumError, journal};
use crate::Endpoint;

impl Member {
    pub async fn found_alone(&self) -> Result<(), QuorumError> {
        if self.store.cluster().is_some() {
            return Ok(());
        }
        if !self.standing().may_found {
            return Err(QuorumError::Missing { path: journal::path_in(&self.config.dir) });
        }
        self.found([(self.id, self.config.address.clone())].into(), self.config.cluster_id.clone()).await
    }

    pub async fn found_together(&self, answers: &Answers) -> Result<(), QuorumError> {
        let founders = self.founders_among(answers).unwrap_or_default();
        self.founders.lock().clone_from(&founders);
        let all_agree = answers.values().all(|other| other.id == self.id || other.founders == founders);
        if founders.first() != Some(&self.id) || !all_agree {
            return Ok(());
        }
        let voters = answers.values().map(|other| (other.id, other.address.clone())).collect();
        self.found(voters, answers.values().find_map(|other| other.cluster_id.clone())).await
    }

    /// The listed controllers, if all of them may found a cluster together.
    fn founders_among(&self, answers: &Answers) -> Option<BTreeSet<VoterId>> {
        let mut founders = BTreeMap::new();
        for (place, peer) in self.config.peers.iter().enumerate() {
            let other = answers.get(&place).filter(|other| other.may_found && !self.is_stranger(other))?;
            let is_as_listed = peer.id.is_none_or(|listed| listed == other.id.node);
            if !is_as_listed || *founders.entry(other.id.node).or_insert(other.id) != other.id {
                let controller = format!("{}:{}", peer.address.host, peer.address.port);
                if self.is_news(&controller) {
                    tracing::warn!(
                        controller, node = %other.id.node,
                        "cannot found a cluster: this node.id is not the listed one, or is used twice"
                    );
                }
                return None;
            }
        }
        let cluster_ids: BTreeSet<_> =
            answers.values().filter_map(|other| other.cluster_id.as_ref()).collect();
        (cluster_ids.len() <= 1).then(|| founders.into_values().collect())
    }

    async fn found(
        &self,
        voters: BTreeMap<VoterId, Option<Endpoint>>,
        cluster_id: Option<String>,
    ) -> Result<(), QuorumError> {
        let random_id = || Uuid::from_random(self.env.random.bytes());
        let cluster = Cluster::new(cluster_id.unwrap_or_else(|| random_id().to_string()), random_id());
        if self.store.join(&cluster) {
            if voters.len() > 1 {
                tracing::info!(cluster_id = cluster.id, voters = voters.len(), "founded a cluster");
            }
            self.raft.initialize(voters).await.map_err(QuorumError::stopped)?;
        }
        Ok(())
    }
}
