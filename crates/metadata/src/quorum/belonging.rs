//! Noticing that this node does not belong among its listed peers.

use kasen_wire::{NodeId, Uuid};

use super::cluster::{Cluster, Kinship};
use super::member::Member;
use super::protocol::Standing;
use super::search::Answers;
use super::{QuorumError, journal, raft};
use crate::Endpoint;

impl Member {
    pub fn is_stranger(&self, other: &Standing) -> bool {
        self.is_foreign(other.cluster.as_ref(), other.cluster_id.as_deref())
    }

    /// Whether another node's cluster, or the id that it insists on, rules out this node's.
    pub fn is_foreign(&self, cluster: Option<&Cluster>, cluster_id: Option<&str>) -> bool {
        let ours = self.store.cluster();
        let our_id = ours.as_ref().map(|ours| &ours.id).or(self.config.cluster_id.as_ref());
        let differs = |theirs: &Cluster| match &ours {
            Some(ours) => theirs.kinship(ours) == Kinship::Stranger,
            None => self.config.member_of.is_some_and(|founding| founding != theirs.founding),
        };
        cluster.is_some_and(differs) || our_id.zip(cluster_id).is_some_and(|(ours, theirs)| ours != theirs)
    }

    /// Of two that disagree, only the newcomer may end: a node with data yields to nothing less than a
    /// majority of its list that has data too, and that would be a majority of its voters as well.
    pub fn check_belonging(&self, answers: &Answers) -> Result<(), QuorumError> {
        let founding = self.store.cluster().map(|cluster| cluster.founding).or(self.config.member_of);
        let strangers = answers.iter().filter(|(_, other)| self.is_stranger(other));
        let strangers: Vec<_> =
            strangers.filter(|(_, other)| founding.is_none() || other.cluster.is_some()).collect();
        let voters = self.metrics().membership_config.voter_ids().count();
        let is_outnumbered = strangers.len() * 2 > self.config.peers.len().max(voters);
        let decisive =
            strangers.iter().find(|(_, other)| is_outnumbered || founding.is_none() && other.leads());
        if let Some(&(&place, other)) = decisive {
            let Endpoint { host, port } = &self.config.peers[place].address;
            return Err(QuorumError::Stranger {
                address: format!("{host}:{port}"),
                theirs: describe(other.cluster_id.as_deref(), other.cluster.as_ref().map(|it| it.founding)),
                ours: describe(self.standing().cluster_id.as_deref(), founding),
            });
        }
        let has_our_id = |other: &Standing| {
            other.id.node == self.id.node && other.incarnation != self.incarnation && !self.is_stranger(other)
        };
        if self.joined_at.borrow().is_none() && answers.values().any(has_our_id) {
            return Err(QuorumError::DuplicateNode(self.id.node));
        }
        Ok(())
    }

    /// A sole voter needs nobody's consent to lead, so it must stop itself if there is another quorum.
    pub fn check_sole_voter(&self, answers: &Answers) -> Result<(), QuorumError> {
        let metrics = self.metrics();
        if !raft::is_sole_voter(&metrics) || self.is_superseded() {
            return Ok(());
        }
        if let Some(twin) = self.twin_among(answers) {
            return Err(QuorumError::RecoveredTwice(twin));
        }
        // Were it still the only voter, there could have been no leader but itself.
        let ours = self.store.cluster();
        match answers.values().find(|other| other.cluster == ours && other.term > metrics.current_term) {
            Some(other) => {
                Err(QuorumError::Outdated { path: journal::path_in(&self.config.dir), peer: other.id.node })
            }
            None => Ok(()),
        }
    }

    /// A node of this cluster that follows another recovery of it.
    pub fn twin_among(&self, answers: &Answers) -> Option<NodeId> {
        let ours = self.store.cluster()?;
        let is_twin =
            |theirs: &Cluster| theirs.founding == ours.founding && theirs.kinship(&ours) == Kinship::Stranger;
        answers.values().find(|other| other.cluster.as_ref().is_some_and(is_twin)).map(|other| other.id.node)
    }
}

fn describe(cluster_id: Option<&str>, founding: Option<Uuid>) -> String {
    let cluster = cluster_id.map_or("a cluster".to_owned(), |id| format!("cluster {id}"));
    founding.map_or(cluster.clone(), |founding| format!("{cluster} (founding {founding})"))
}
