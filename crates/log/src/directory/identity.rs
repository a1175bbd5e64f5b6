//! Claiming a directory: whose it is, and that nobody else is using it.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, ErrorKind};
use std::path::Path;

use kasen_env::fs::LockGuard;
use kasen_wire::{NodeId, TopicId, TopicPartition, Uuid};
use serde::{Deserialize, Serialize};

use crate::DirectoryError;
use crate::format::{self, Unreadable};
use crate::names::{FileName, partition_of};
use crate::volume::{CLEAN_SHUTDOWN_FILE, Volume};

pub const IDENTITY_FILE: &str = "kasen.identity";
const LOCK_FILE: &str = ".lock";
const APACHE_KAFKA_FILE: &str = "meta.properties";
pub const DELETED_SUFFIX: &str = ".deleted";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub directory_id: Uuid,
    pub node_id: NodeId,
    /// Unknown until the node has founded or joined a cluster.
    pub cluster: Option<ClusterIdentity>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterIdentity {
    pub founding_id: Uuid,
    pub cluster_id: String,
}

impl fmt::Display for ClusterIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (founding {})", self.cluster_id, self.founding_id)
    }
}

pub struct Claim {
    pub lock: LockGuard,
    pub identity: Identity,
    /// A folder that has lost its checkpoint has the zero id.
    pub logs: BTreeMap<TopicPartition, TopicId>,
    pub was_closed_cleanly: bool,
}

pub fn unusable(volume: &Volume) -> impl Fn(io::Error) -> DirectoryError + Copy {
    |cause| DirectoryError::Io { path: volume.path.clone(), cause }
}

pub fn claim(volume: &Volume, node_id: NodeId) -> Result<Claim, DirectoryError> {
    let (fs, path, unusable) = (volume.fs(), &volume.path, unusable(volume));
    fs.create_dir_durably(path).map_err(unusable)?;
    // Before the lock file is made, so that a directory which is not ours stays untouched.
    if read_identity(volume, node_id)?.is_none() {
        check_vacant(volume)?;
    }
    let lock = fs.lock(&path.join(LOCK_FILE)).map_err(|error| match error.kind() {
        ErrorKind::WouldBlock => DirectoryError::Locked(path.clone()),
        _ => unusable(error),
    })?;
    let identity = match read_identity(volume, node_id)? {
        Some(identity) => identity,
        None => {
            let directory_id = Uuid::from_random(volume.env.random.bytes());
            let identity = Identity { directory_id, node_id, cluster: None };
            write_identity(volume, &identity)?;
            identity
        }
    };
    // This settles whatever the last process left visible but not durable.
    fs.sync_dir(path).map_err(unusable)?;

    let entries = fs.list(path).map_err(unusable)?;
    let was_closed_cleanly = entries.iter().any(|entry| entry.name == CLEAN_SHUTDOWN_FILE);
    *volume.has_clean_mark.lock() = was_closed_cleanly;
    let mut logs = BTreeMap::new();
    for entry in entries.into_iter().filter(|entry| entry.is_dir) {
        let folder = path.join(&entry.name);
        if entry.name.strip_suffix(DELETED_SUFFIX).is_some_and(|stem| stem.parse::<Uuid>().is_ok()) {
            fs.remove_dir_all(&folder).map_err(unusable)?;
        } else if let Some(partition) = partition_of(&entry.name)
            && let Some(topic_id) = topic_in(volume, &folder)?
        {
            logs.insert(partition, topic_id);
        }
    }
    Ok(Claim { lock, identity, logs, was_closed_cleanly })
}

pub fn write_identity(volume: &Volume, identity: &Identity) -> Result<(), DirectoryError> {
    volume.fs().replace(&volume.path.join(IDENTITY_FILE), &format::encode(identity)).map_err(unusable(volume))
}

fn read_identity(volume: &Volume, node_id: NodeId) -> Result<Option<Identity>, DirectoryError> {
    let path = volume.path.join(IDENTITY_FILE);
    let bytes = match volume.fs().read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.map_err(unusable(volume))?,
    };
    match format::decode::<Identity>(&bytes) {
        Ok(identity) if identity.node_id == node_id => Ok(Some(identity)),
        Ok(identity) => {
            Err(DirectoryError::OtherNode { path: volume.path.clone(), owner: identity.node_id, node_id })
        }
        Err(Unreadable::Newer(version)) => Err(DirectoryError::Newer { path, version }),
        Err(Unreadable::Damaged) => Err(DirectoryError::Unidentified(path)),
    }
}

/// A directory without an identity may hold anything but logs.
fn check_vacant(volume: &Volume) -> Result<(), DirectoryError> {
    let entries = volume.fs().list(&volume.path).map_err(unusable(volume))?;
    if entries.iter().any(|entry| entry.name == APACHE_KAFKA_FILE) {
        return Err(DirectoryError::ApacheKafka(volume.path.clone()));
    }
    for entry in entries.iter().filter(|entry| entry.is_dir && partition_of(&entry.name).is_some()) {
        if topic_in(volume, &volume.path.join(&entry.name))?.is_some() {
            return Err(DirectoryError::Unidentified(volume.path.join(IDENTITY_FILE)));
        }
    }
    Ok(())
}

/// `None` if the folder holds no part of a log.
fn topic_in(volume: &Volume, folder: &Path) -> Result<Option<TopicId>, DirectoryError> {
    let mut topic_id = None;
    for entry in volume.fs().list(folder).map_err(unusable(volume))? {
        match FileName::parse(&entry.name) {
            Some(FileName::Checkpoint(id) | FileName::SyncedHint(id)) => return Ok(Some(id)),
            Some(FileName::Segment(_)) => topic_id = Some(TopicId::ZERO),
            _ => {}
        }
    }
    Ok(topic_id)
}
