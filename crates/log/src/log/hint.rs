//! How far a log was synced since its checkpoint, so that recovery can tell corruption from a torn write.
//!
//! The file is overwritten in place and never synced, so it adds no block and no wait to a sync. It may
//! lag or be lost, but it never leads: whatever shortens a log below it has to remove it durably first.

use std::path::PathBuf;
use std::sync::Arc;

use kasen_wire::Offset;

use crate::LogError;
use crate::format::{self, Unreadable};
use crate::segment::SegmentFile;
use crate::volume::Volume;

pub struct SyncedHint {
    /// Counts towards the limit on open files, as a segment does.
    pub file: Arc<SegmentFile>,
}

impl SyncedHint {
    pub fn unwritten(path: PathBuf) -> SyncedHint {
        let file = SegmentFile::planned(path);
        file.start_over();
        SyncedHint { file }
    }

    /// A damaged file says nothing, and is replaced by the next write.
    pub fn read(volume: &Volume, path: PathBuf) -> Result<(SyncedHint, Offset), LogError> {
        let bytes = volume.fs().read(&path).map_err(|error| volume.fault("read", &path, error))?;
        match format::decode(&bytes) {
            Ok(offset) => {
                Ok((SyncedHint { file: SegmentFile::existing(path) }, Offset(i64::from_be_bytes(offset))))
            }
            Err(Unreadable::Damaged) => Ok((SyncedHint::unwritten(path), Offset(0))),
            Err(Unreadable::Newer(version)) => Err(LogError::Newer { path, version }),
        }
    }

    /// A failure is reported and fails nothing. A full disk's reserve is kept for what cannot wait.
    pub fn write(&self, volume: &Volume, synced: Offset) {
        // Of fixed width, so that each write covers the last.
        let bytes = format::encode(&synced.0.to_be_bytes());
        if !volume.is_full()
            && let Ok(file) = self.file.open(volume)
            && let Err(error) = file.write_all_at(&[&bytes], 0)
        {
            volume.fault("write", &self.file.path(), error);
        }
    }
}
