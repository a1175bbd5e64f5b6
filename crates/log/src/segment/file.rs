//! A segment's file, which is created and opened only when needed.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use kasen_env::{File, OpenMode};
use parking_lot::Mutex;

use crate::LogError;
use crate::volume::Volume;

pub struct SegmentFile {
    /// Held while the name is used or changed, so that a late reader never opens the name's next owner.
    place: Mutex<Place>,
    /// Never held while waiting for the disk.
    cached: Mutex<Cached>,
}

struct Place {
    path: PathBuf,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Planned,
    Created,
    Retired,
}

#[derive(Default)]
struct Cached {
    handle: Option<Arc<dyn File>>,
    was_used: bool,
}

impl SegmentFile {
    /// A file that its first `open` creates.
    pub fn planned(path: PathBuf) -> Arc<SegmentFile> {
        SegmentFile::new(Place { path, stage: Stage::Planned })
    }

    pub fn existing(path: PathBuf) -> Arc<SegmentFile> {
        SegmentFile::new(Place { path, stage: Stage::Created })
    }

    fn new(place: Place) -> Arc<SegmentFile> {
        Arc::new(SegmentFile { place: Mutex::new(place), cached: Mutex::default() })
    }

    /// The file, if it is open. This is the only method that never waits for the disk.
    pub fn handle(&self) -> Option<Arc<dyn File>> {
        let mut cached = self.cached.lock();
        cached.was_used = true;
        cached.handle.clone()
    }

    pub fn path(&self) -> PathBuf {
        self.place.lock().path.clone()
    }

    pub fn is_planned(&self) -> bool {
        self.place.lock().stage == Stage::Planned
    }

    pub fn open(self: &Arc<Self>, volume: &Volume) -> Result<Arc<dyn File>, LogError> {
        self.open_if_present(volume)?
            .ok_or_else(|| volume.fault("open", &self.path(), ErrorKind::NotFound.into()))
    }

    pub fn open_if_present(self: &Arc<Self>, volume: &Volume) -> Result<Option<Arc<dyn File>>, LogError> {
        let mut place = self.place.lock();
        if let Some(handle) = self.handle() {
            return Ok(Some(handle));
        }
        let mode = match place.stage {
            Stage::Planned => OpenMode::Truncate,
            Stage::Created => OpenMode::Existing,
            Stage::Retired => return Err(LogError::Closed),
        };
        let handle = match volume.fs().open(&place.path, mode) {
            Ok(handle) => handle,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(volume.fault("open", &place.path, error)),
        };
        place.stage = Stage::Created;
        self.cached.lock().handle = Some(handle.clone());
        let limit = volume.config.lock().max_open_files;
        volume.open_files.admit(self, &handle, limit);
        Ok(Some(handle))
    }

    /// Closes the file unless it was used since the last call or is in use. Says whether it is closed.
    pub fn close_if_unused(&self) -> bool {
        let mut cached = self.cached.lock();
        let is_lent = cached.handle.as_ref().is_some_and(|handle| Arc::strong_count(handle) > 1);
        if std::mem::take(&mut cached.was_used) || is_lent {
            return false;
        }
        let handle = cached.handle.take();
        drop(cached);
        drop(handle);
        true
    }

    pub fn rename(&self, volume: &Volume, to: PathBuf) -> Result<(), LogError> {
        let mut place = self.place.lock();
        volume.rename(&place.path, &to)?;
        place.path = to;
        Ok(())
    }

    /// Makes the next `open` start with an empty file.
    pub fn start_over(&self) {
        self.close_at(Stage::Planned);
    }

    /// Lets go of the name for good, and returns it. Readers that have the file open can finish.
    pub fn retire(&self) -> PathBuf {
        self.close_at(Stage::Retired);
        self.path()
    }

    fn close_at(&self, stage: Stage) {
        let mut place = self.place.lock();
        place.stage = stage;
        let handle = self.cached.lock().handle.take();
        drop(handle);
    }
}
