use std::io;
use std::path::{Path, PathBuf};

use kasen_wire::{NodeId, Uuid};

use crate::record::UnreadableRecords;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuorumError {
    #[error(
        "cannot keep the cluster's metadata in {}: {cause}; check that its disk is healthy, writable and \
         not full, then restart the node", .path.display()
    )]
    Disk { path: PathBuf, kind: io::ErrorKind, cause: String },

    #[error(
        "the cluster's metadata in {} is damaged at byte {position}; give this node empty directories if \
         other voters have the metadata, or else restore the file from a backup",
        .path.display()
    )]
    Damaged { path: PathBuf, position: usize },

    #[error("cannot read {}: {reason}; run the version of Kasen that wrote it, or a later one", .path.display())]
    Newer { path: PathBuf, reason: String },

    #[error(
        "{} belongs to node {stored}, but node.id is {configured}; correct node.id or use another directory",
        .path.display()
    )]
    WrongNode { path: PathBuf, stored: NodeId, configured: NodeId },

    #[error(
        "{} belongs to the data directory {stored}, but this one is {configured}; put back the directory \
         that it came with", .path.display()
    )]
    WrongDirectory { path: PathBuf, stored: Uuid, configured: Uuid },

    #[error(
        "the data belongs to cluster {stored}, but cluster.id is {configured}; correct cluster.id or use \
         another directory"
    )]
    WrongCluster { stored: String, configured: String },

    #[error(
        "the controller at {address} belongs to {theirs}, but this node to {ours}; correct cluster.id or \
         the controller.quorum settings, or give this node empty directories"
    )]
    Stranger { address: String, theirs: String, ours: String },

    #[error("node.id {0} is in use by another node that is running; give this one an id of its own")]
    DuplicateNode(NodeId),

    #[error(
        "`kasen cluster recover` has replaced this node's quorum; restart the node, which then follows \
         the new one"
    )]
    Superseded,

    #[error(
        "{} has changes that the quorum lacks, as after a restore from a backup; run `kasen cluster recover` \
         with a copy of it, or give this node empty directories", .path.display()
    )]
    Diverged { path: PathBuf },

    #[error(
        "`kasen cluster recover` was run both here and for node {0}; stop one of the two, and give it back \
         its quorum.journal.before-recovery file, or else empty directories"
    )]
    RecoveredTwice(NodeId),

    #[error(
        "{} makes this node the only voter, but node {peer} has seen a later leader, so it is an old copy; \
         give this node empty directories", .path.display()
    )]
    Outdated { path: PathBuf, peer: NodeId },

    #[error(
        "the log directories belong to a cluster whose metadata is not in {}; restore that file, or list the \
         cluster's controllers in controller.quorum.voters", .path.display()
    )]
    Missing { path: PathBuf },

    #[error("the metadata quorum stopped: {0}; restart the node")]
    Stopped(String),
}

impl QuorumError {
    pub(super) fn disk(path: &Path, error: &io::Error) -> QuorumError {
        QuorumError::Disk { path: path.to_owned(), kind: error.kind(), cause: error.to_string() }
    }

    pub(super) fn newer(path: &Path, error: &UnreadableRecords) -> QuorumError {
        QuorumError::Newer { path: path.to_owned(), reason: error.to_string() }
    }

    pub(super) fn stopped(cause: impl ToString) -> QuorumError {
        QuorumError::Stopped(cause.to_string())
    }
}
