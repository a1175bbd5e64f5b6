//! Files. Every call may block on the disk, so callers use a [`Blocking`](crate::Blocking) pool unless
//! the call says otherwise.

use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpenMode {
    /// Read and write a file that must exist.
    Existing,
    /// Read and write a new file, or an old one emptied.
    Truncate,
    /// Read a file that must exist, and that this process may not be allowed to write.
    ReadOnly,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DirEntry {
    pub name: String,
    pub is_dir: bool,
    pub size: u64,
}

/// Bytes on the volume that holds a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space {
    pub total: u64,
    pub available: u64,
}

/// Holds a lock until it is dropped or the process ends.
pub type LockGuard = Box<dyn Send + Sync>;

/// Creating, renaming and removing survive a power loss only after `sync_dir` on the parent.
pub trait FileSystem: Send + Sync {
    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Arc<dyn File>>;
    fn create_dir_all(&self, path: &Path) -> io::Result<()>;
    /// Sorted by name.
    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    fn remove_dir_all(&self, path: &Path) -> io::Result<()>;
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    /// Creates and locks a file. Fails with `WouldBlock` while someone else holds it.
    fn lock(&self, path: &Path) -> io::Result<LockGuard>;
    fn space(&self, path: &Path) -> io::Result<Space>;

    /// Takes from everybody but the owner the right to use a file or directory.
    fn make_private(&self, _path: &Path) -> io::Result<()> {
        Ok(())
    }

    /// How many files and sockets the process may have open at once.
    fn descriptor_limit(&self) -> usize {
        1024
    }
}

impl dyn FileSystem {
    pub fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let file = self.open(path, OpenMode::ReadOnly)?;
        let mut bytes = vec![0; file.size()? as usize];
        file.read_exact_at(&mut bytes, 0)?;
        Ok(bytes)
    }

    /// Durably gives `path` new contents, by way of `PATH.tmp`. A crash leaves the old or the new.
    pub fn replace(&self, path: &Path, contents: &[u8]) -> io::Result<()> {
        let temporary = path.with_added_extension("tmp");
        let file = self.open(&temporary, OpenMode::Truncate)?;
        file.write_all_at(&[contents], 0)?;
        file.sync()?;
        self.rename(&temporary, path)?;
        self.sync_dir(parent(path))
    }

    /// Creates a directory and any missing parents so that they survive a power loss.
    pub fn create_dir_durably(&self, path: &Path) -> io::Result<()> {
        const NOT_OURS: [io::ErrorKind; 3] =
            [io::ErrorKind::PermissionDenied, io::ErrorKind::ReadOnlyFilesystem, io::ErrorKind::InvalidInput];
        let is_missing = |dir: &&Path| {
            !dir.as_os_str().is_empty() && self.space(dir).is_err_and(|e| e.kind() == io::ErrorKind::NotFound)
        };
        let missing: Vec<&Path> = path.ancestors().take_while(is_missing).collect();
        // A killed run may have made the deepest one without syncing it. Its parent may not be ours to open.
        if let Some(deepest) = path.ancestors().nth(missing.len()) {
            match self.sync_dir(parent(deepest)) {
                Err(error) if NOT_OURS.contains(&error.kind()) => {}
                outcome => outcome?,
            }
        }
        missing.into_iter().rev().try_for_each(|dir| {
            self.create_dir_all(dir)?;
            self.sync_dir(parent(dir))
        })
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// An open file. It stays readable after its name is removed or replaced.
pub trait File: Send + Sync {
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()>;
    /// Fills `buffer` from the page cache, or returns false. Never waits for the disk.
    fn read_cached_at(&self, buffer: &mut [u8], position: u64) -> bool;
    /// Whether all of `range` is in the page cache. Never waits for the disk.
    fn is_cached(&self, range: Range<u64>) -> bool;
    /// Writes `parts` end to end. After an error, any prefix may have been written.
    fn write_all_at(&self, parts: &[&[u8]], position: u64) -> io::Result<()>;
    fn size(&self) -> io::Result<u64>;
    fn set_size(&self, size: u64) -> io::Result<()>;
    /// Makes contents and size durable. After an error the unsynced writes may be gone for good, even
    /// if a later call succeeds.
    fn sync(&self) -> io::Result<()>;
    /// Starts writing `range` to the disk without waiting for it. Promises nothing.
    fn start_writeback(&self, range: Range<u64>);
    /// Sets the disk's blocks aside for `range`, if that makes writing it cheaper. The size stays, and `set_size`
    /// frees those beyond it. Promises nothing.
    fn preallocate(&self, _range: Range<u64>) {}
    /// For `sendfile`; a simulated file has none.
    fn descriptor(&self) -> Option<BorrowedFd<'_>>;
}

/// Bytes of a file, to be sent without copying them.
#[derive(Clone)]
pub struct FileRange {
    pub file: Arc<dyn File>,
    pub position: u64,
    pub length: usize,
}

impl FileRange {
    pub fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.length];
        self.file.read_exact_at(&mut bytes, self.position)?;
        Ok(bytes)
    }
}
