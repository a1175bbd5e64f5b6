//! Whether the directory, and each log in it, still works.

use std::io;
use std::time::Duration;

use kasen_env::OpenMode;

use super::LogDirectory;
use super::identity::{Identity, read_identity};
use crate::volume::{Volume, is_shortage};
use crate::{DirectoryError, Log, LogId};

const PROBE_FILE: &str = "kasen.probe";

/// How much a check asks of the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    /// That the path still leads to this directory. The page cache can answer that.
    Presence,
    /// That a file can be written and synced too.
    Writing,
}

impl LogDirectory {
    /// Waits for as long as the disk hangs. A full disk passes.
    pub async fn check(&self, probe: Probe) -> Result<(), DirectoryError> {
        let (volume, identity) = (self.volume.clone(), self.identity());
        match self.pool().run(move || check(&volume, &identity, probe)).await {
            Err(DirectoryError::Io { cause, .. }) if is_shortage(&cause) => Ok(()),
            outcome => outcome,
        }
    }

    /// Resolves when a call to the disk has failed or a log has turned out corrupt. For one task at a time.
    pub async fn troubled(&self) {
        tokio::select! {
            biased;
            () = self.volume.faults.noted.notified() => {}
            () = self.volume.corruption_found.notified() => {}
        }
    }

    /// Whether the log is corrupt, has lost files or records, or has been failing for `patience`.
    pub fn is_damaged(&self, log: &Log, patience: Duration) -> bool {
        log.is_corrupt()
            || log.has_lost_start()
            || self.volume.faults.persist_in(&log.id().partition, patience)
    }

    pub fn damaged_logs(&self, patience: Duration) -> Vec<LogId> {
        let logs = self.slots.open_logs().into_iter();
        logs.filter(|log| self.is_damaged(log, patience)).map(|log| log.id().clone()).collect()
    }
}

fn check(volume: &Volume, identity: &Identity, probe: Probe) -> Result<(), DirectoryError> {
    if read_identity(volume, identity.node_id)?
        .is_none_or(|found| found.directory_id != identity.directory_id)
    {
        return Err(DirectoryError::Vanished(volume.path.clone()));
    }
    let path = volume.path.join(PROBE_FILE);
    let write = || -> io::Result<()> {
        let file = volume.fs().open(&path, OpenMode::Truncate)?;
        let written = file.write_all_at(&[&identity.directory_id.0], 0).and_then(|()| file.sync());
        written.and(volume.fs().remove_file(&path))
    };
    match probe {
        Probe::Presence => Ok(()),
        Probe::Writing => write().map_err(|cause| DirectoryError::Io { path: volume.path.clone(), cause }),
    }
}
