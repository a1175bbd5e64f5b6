//! A segment's file, which is created and opened only when needed.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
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
    /// Like `Planned`, but whatever has the name is ours to overwrite.
    Scrapped,
    Created,
    Retired,
}

#[derive(Default)]
struct Cached {
    handle: Option<Arc<dyn File>>,
    was_used: bool,
    was_closed: bool,
}

impl SegmentFile {
    /// A file that its first `open` creates, unless data has appeared under its name.
    pub fn planned(path: PathBuf) -> Arc<SegmentFile> {
        SegmentFile::new(Place { path, stage: Stage::Planned })
    }

    pub fn existing(path: PathBuf) -> Arc<SegmentFile> {
        SegmentFile::new(Place { path, stage: Stage::Created })
    }

    fn new(place: Place) -> Arc<SegmentFile> {
        Arc::new(SegmentFile { place: Mutex::new(place), cached: Mutex::default() })
    }

    /// The file, if it is open. Never waits for the disk.
    pub fn handle(&self) -> Option<Arc<dyn File>> {
        let mut cached = self.cached.lock();
        cached.was_used = true;
        cached.handle.clone()
    }

    pub fn path(&self) -> PathBuf {
        self.place.lock().path.clone()
    }

    pub fn is_planned(&self) -> bool {
        matches!(self.place.lock().stage, Stage::Planned | Stage::Scrapped)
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
            Stage::Planned => check_vacant(volume, &place.path).map(|()| OpenMode::Truncate)?,
            Stage::Scrapped => OpenMode::Truncate,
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
        cached.was_closed |= handle.is_some();
        drop(cached);
        drop(handle);
        true
    }

    /// Whether `close_if_unused` has closed the file since `take_was_closed`.
    pub fn was_closed(&self) -> bool {
        self.cached.lock().was_closed
    }

    pub fn take_was_closed(&self) -> bool {
        std::mem::take(&mut self.cached.lock().was_closed)
    }

    pub fn rename(&self, volume: &Volume, to: PathBuf) -> Result<(), LogError> {
        let mut place = self.place.lock();
        volume.rename(&place.path, &to)?;
        place.path = to;
        Ok(())
    }

    /// Makes the next `open` start with an empty file.
    pub fn start_over(&self) {
        self.close_at(Stage::Scrapped);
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

fn check_vacant(volume: &Volume, path: &Path) -> Result<(), LogError> {
    match volume.fs().open(path, OpenMode::Existing).and_then(|file| file.size()) {
        Ok(1..) => Err(volume.report(LogError::Occupied(path.to_owned()))),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(volume.fault("open", path, error)),
        _ => Ok(()),
    }
}
