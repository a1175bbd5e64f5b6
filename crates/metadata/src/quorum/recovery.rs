//! Founding a new quorum, offline, from what is left of one that has lost its majority. Every call blocks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kasen_env::Env;
use kasen_wire::{NodeId, Uuid};
use openraft::impls::leader_id_adv::LeaderId;

use super::cluster::{Cluster, Kinship};
use super::journal::{self, Found, Journal};
use super::raft::{LogId, Membership, Snapshot, SnapshotMeta, Vote, VoterId};
use super::stored::Stored;
use super::{QuorumConfig, QuorumError};
use crate::{Image, controller};

// The lost quorum may have gone further than any survivor knows. Broker epochs come from the index.
const TERM_JUMP: u64 = 100_000;
const INDEX_JUMP: u64 = 1_000_000_000;

#[derive(Debug, thiserror::Error)]
pub enum RecoveryError {
    #[error(transparent)]
    Journal(#[from] QuorumError),
    #[error(
        "there is no cluster's metadata in {}; name a copy of a surviving node's metadata directory",
        .0.display()
    )]
    NoMetadata(PathBuf),
    #[error(
        "{} and {} belong to different clusters, or to different recoveries of one; leave one of them out",
        .0.display(), .1.display()
    )]
    Unrelated(PathBuf, PathBuf),
    #[error("{} belongs to another cluster than this node's directories; leave it out", .0.display())]
    Foreign(PathBuf),
    #[error("{0}")]
    Refused(String),
}

/// One journal that was found.
#[derive(Clone, Debug)]
pub struct Survivor {
    pub path: PathBuf,
    pub node: NodeId,
    pub term: u64,
    /// The number of entries ever written to it.
    pub log_end: u64,
}

/// What a recovery starts from. Making one changes nothing.
pub struct Recovery {
    /// The newest first.
    pub survivors: Vec<Survivor>,
    /// Why the node's own journal was left out, if it was.
    pub unreadable: Option<QuorumError>,
    /// The voters that the newest journal names.
    pub voters: Vec<NodeId>,
    /// With the entries that are not known to be committed, since they may have been.
    pub image: Image,
    cluster: Cluster,
    highest_term: u64,
}

impl Recovery {
    /// `copies` are other nodes' quorum folders. The directory id in `config` is not used.
    pub fn plan(env: &Env, config: &QuorumConfig, copies: &[PathBuf]) -> Result<Recovery, RecoveryError> {
        let mut journals = Vec::new();
        let mut unreadable = None;
        match read(env, &config.dir) {
            Err(error @ QuorumError::Damaged { .. }) if !copies.is_empty() => unreadable = Some(error),
            own => journals.extend(own?),
        }
        for copy in copies {
            journals.push(read(env, copy)?.ok_or_else(|| RecoveryError::NoMetadata(copy.clone()))?);
        }
        journals.sort_by_key(|(_, cluster, stored)| {
            std::cmp::Reverse((cluster.recoveries.len(), stored.last_log_id()))
        });
        let (path, cluster, newest) =
            journals.first().ok_or_else(|| RecoveryError::NoMetadata(config.dir.clone()))?;
        if let Some((other, ..)) = journals.iter().find(|(_, it, _)| it.kinship(cluster) == Kinship::Stranger)
        {
            return Err(RecoveryError::Unrelated(path.clone(), other.clone()));
        }
        if config.member_of.is_some_and(|founding| founding != cluster.founding)
            || config.cluster_id.as_ref().is_some_and(|id| *id != cluster.id)
        {
            return Err(RecoveryError::Foreign(path.clone()));
        }
        let survivors = journals.iter().map(|(path, _, stored)| Survivor {
            path: path.clone(),
            node: stored.owner.node,
            term: stored.last_log_id().map_or(0, |last| last.leader_id.term),
            log_end: stored.last_log_id().map_or(0, |last| last.index + 1),
        });
        let terms = journals.iter().filter_map(|(.., stored)| stored.vote).map(|vote| vote.leader_id.term);
        let mut voters: Vec<NodeId> =
            newest.voters().iter().flat_map(|voters| voters.voter_ids()).map(|id| id.node).collect();
        voters.dedup();
        Ok(Recovery {
            survivors: survivors.collect(),
            unreadable,
            voters,
            image: newest.newest_image().map_err(|error| QuorumError::newer(path, &error))?,
            cluster: cluster.clone(),
            highest_term: terms.max().unwrap_or(0),
        })
    }

    /// Makes the node of `config` the sole voter. Returns where its former journal is kept, if it had one.
    pub fn carry_out(self, env: &Env, config: &QuorumConfig) -> Result<Option<PathBuf>, RecoveryError> {
        let Recovery { survivors, mut image, mut cluster, highest_term, .. } = self;
        let (records, ()) =
            controller::recover(&image).map_err(|error| RecoveryError::Refused(error.message))?;
        records.iter().for_each(|record| image.apply(record));
        image.index = survivors.iter().map(|survivor| survivor.log_end).max().unwrap_or(0) + INDEX_JUMP;
        cluster.recoveries.push(Uuid::from_random(env.random.bytes()));

        let owner = VoterId { node: config.node_id, directory: config.directory_id };
        let term = highest_term + TERM_JUMP;
        let last_log_id = Some(LogId::new(LeaderId { term, node_id: owner }, image.index));
        let voters = BTreeMap::from([(owner, config.address.clone())]);
        let meta = SnapshotMeta { last_log_id, last_membership: Membership::new(last_log_id, voters.into()) };
        let stored = Stored {
            cluster: Some(cluster),
            vote: Some(Vote::new(term, owner)),
            snapshot: Some(Snapshot { meta, snapshot: image }),
            ..Stored::new(owner)
        };
        let written = journal::back_up(&env.fs, &config.dir).and_then(|backup| {
            Journal::create(env.fs.clone(), config.dir.clone(), &stored.encode_base()).map(|_| backup)
        });
        Ok(written.map_err(|error| QuorumError::disk(&journal::path_in(&config.dir), &error))?)
    }
}

/// The journal in `dir`, if there is one with any entries.
fn read(env: &Env, dir: &Path) -> Result<Option<(PathBuf, Cluster, Stored)>, QuorumError> {
    let path = journal::path_in(dir);
    let Some(found) = Found::read(&env.fs, dir)? else { return Ok(None) };
    let stored = Stored::replay(&path, &found)?;
    Ok(stored.cluster.clone().map(|cluster| (path, cluster, stored)))
}
