//! Claiming a directory: whose it is, and that nobody else is using it.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, ErrorKind};
use std::path::Path;

use kasen_env::fs::LockGuard;
use kasen_wire::{NodeId, TopicId, TopicPartition, Uuid};
use serde::{Deserialize, Serialize};

use super::shutdown::LastRun;
use super::slots::Slot;
use super::stamp::STAMP_FILE;
use super::{Spare, Stamp};
use crate::DirectoryError;
use crate::format::{self, Unreadable};
use crate::names::{FileName, partition_of};
use crate::volume::{CLEAN_SHUTDOWN_FILE, IDENTITY_FILE, Volume};

const LOCK_FILE: &str = ".lock";
const APACHE_KAFKA_FILE: &str = "meta.properties";
const OUR_PROPERTIES_HEADING: &str = "# Written by Kasen for the tools of Apache Kafka.\n";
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
    pub logs: BTreeMap<TopicPartition, Slot>,
    pub spares: Vec<Spare>,
    pub was_closed_cleanly: bool,
    pub last_run: LastRun,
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
    let (mut logs, mut spares) = (BTreeMap::new(), Vec::new());
    for entry in entries.into_iter().filter(|entry| entry.is_dir) {
        let folder = path.join(&entry.name);
        if entry.name.strip_suffix(DELETED_SUFFIX).is_some_and(|stem| stem.parse::<Uuid>().is_ok()) {
            fs.remove_dir_all(&folder).map_err(unusable)?;
        } else if let Some(partition) = partition_of(&entry.name)
            && let Some((topic_id, stamp)) = log_in(volume, &folder)?
        {
            logs.insert(partition, Slot { topic_id, stamp, log: None, is_clean: was_closed_cleanly });
        } else {
            spares.extend(Spare::parse(&entry.name));
        }
    }
    let mark = was_closed_cleanly.then(|| fs.read(&path.join(CLEAN_SHUTDOWN_FILE)));
    let last_run =
        mark.transpose().map_err(unusable)?.and_then(|mark| LastRun::read(&mark, &logs)).unwrap_or_default();
    Ok(Claim { lock, identity, logs, spares, was_closed_cleanly, last_run })
}

pub fn write_identity(volume: &Volume, identity: &Identity) -> Result<(), DirectoryError> {
    volume.fs().replace(&volume.path.join(IDENTITY_FILE), &format::encode(identity)).map_err(unusable(volume))
}

pub fn write_kafka_properties(volume: &Volume, identity: &Identity) -> Result<(), DirectoryError> {
    let Identity { directory_id, node_id, cluster: Some(ClusterIdentity { cluster_id, .. }) } = identity
    else {
        return Ok(());
    };
    let text = format!(
        "{OUR_PROPERTIES_HEADING}version=1\ncluster.id={cluster_id}\nnode.id={node_id}\ndirectory.id={directory_id}\n"
    );
    let path = volume.path.join(APACHE_KAFKA_FILE);
    if volume.fs().read(&path).is_ok_and(|present| present == text.as_bytes()) {
        return Ok(());
    }
    volume.fs().replace(&path, text.as_bytes()).map_err(unusable(volume))
}

pub fn read_identity(volume: &Volume, node_id: NodeId) -> Result<Option<Identity>, DirectoryError> {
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
    let properties = volume.fs().read(&volume.path.join(APACHE_KAFKA_FILE));
    let is_ours = properties.is_ok_and(|text| text.starts_with(OUR_PROPERTIES_HEADING.as_bytes()));
    if !is_ours && entries.iter().any(|entry| entry.name == APACHE_KAFKA_FILE) {
        return Err(DirectoryError::ApacheKafka(volume.path.clone()));
    }
    for entry in entries.iter().filter(|entry| entry.is_dir && partition_of(&entry.name).is_some()) {
        if log_in(volume, &volume.path.join(&entry.name))?.is_some() {
            return Err(DirectoryError::Unidentified(volume.path.join(IDENTITY_FILE)));
        }
    }
    Ok(())
}

/// `None` if the folder holds no part of a log.
fn log_in(volume: &Volume, folder: &Path) -> Result<Option<(TopicId, Stamp)>, DirectoryError> {
    let entries = volume.fs().list(folder).map_err(unusable(volume))?;
    if entries.iter().any(|entry| entry.name == STAMP_FILE)
        && let Some(stamped) = Stamp::read(volume, folder)?
    {
        return Ok(Some(stamped));
    }
    let mut topic_id = None;
    for entry in entries {
        match FileName::parse(&entry.name) {
            Some(FileName::Checkpoint(id) | FileName::SyncedHint(id)) => topic_id = Some(id),
            Some(FileName::Segment(_)) => topic_id = topic_id.or(Some(TopicId::ZERO)),
            _ => {}
        }
    }
    Ok(topic_id.map(|id| (id, Stamp::default())))
}
