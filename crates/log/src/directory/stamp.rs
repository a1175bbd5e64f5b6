//! Tells apart the copies of one log that several directories of a node may hold.

use std::path::Path;

use kasen_wire::{TopicId, Uuid};
use serde::{Deserialize, Serialize};

use crate::format::{self, Unreadable};
use crate::volume::Volume;
use crate::{DirectoryError, LogError};

pub const STAMP_FILE: &str = "kasen.stamp";

/// A log that was never moved or rebuilt has no such file, and the default stamp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    /// The copy with the highest is the current one.
    pub generation: u64,
    /// A directory whose copy, if it has one, holds nothing that this one lacks.
    pub moved_from: Option<Uuid>,
}

impl Stamp {
    pub(super) fn write(self, volume: &Volume, folder: &Path, topic_id: TopicId) -> Result<(), LogError> {
        let (path, bytes) = (folder.join(STAMP_FILE), format::encode(&(topic_id, self)));
        volume.with_reserve(|| {
            volume.fs().replace(&path, &bytes).map_err(|error| volume.fault("write", &path, error))
        })
    }

    pub(super) fn read(volume: &Volume, folder: &Path) -> Result<Option<(TopicId, Stamp)>, DirectoryError> {
        let path = folder.join(STAMP_FILE);
        match volume.fs().read(&path).map(|bytes| format::decode(&bytes)) {
            Ok(Ok(stamped)) => Ok(Some(stamped)),
            Ok(Err(Unreadable::Newer(version))) => Err(DirectoryError::Newer { path, version }),
            Ok(Err(Unreadable::Damaged)) => Ok(None),
            Err(cause) => Err(DirectoryError::Io { path, cause }),
        }
    }
}
