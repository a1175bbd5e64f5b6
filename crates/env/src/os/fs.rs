//! Real files.

use std::fs::{self, OpenOptions};
use std::io::{self, IoSlice};
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;

use rustix::process::{Resource, getrlimit};

use super::platform;
use crate::fs::{DirEntry, File, FileSystem, LockGuard, OpenMode, Space};

pub(crate) struct OsFileSystem;

impl FileSystem for OsFileSystem {
    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Arc<dyn File>> {
        let (fresh, writes) = (mode == OpenMode::Truncate, mode != OpenMode::ReadOnly);
        Ok(Arc::new(OsFile(
            OpenOptions::new().read(true).write(writes).create(fresh).truncate(fresh).open(path)?,
        )))
    }

    fn make_private(&self, path: &Path) -> io::Result<()> {
        let mode = fs::metadata(path)?.permissions().mode();
        fs::set_permissions(path, fs::Permissions::from_mode(mode & !0o077))
    }

    fn create_dir_all(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            let metadata = match fs::metadata(entry.path()) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                other => other?,
            };
            let name = entry.file_name().to_string_lossy().into_owned();
            entries.push(DirEntry { name, is_dir: metadata.is_dir(), size: metadata.len() });
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn remove_dir_all(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir_all(path)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        fs::File::open(dir)?.sync_all()
    }

    fn lock(&self, path: &Path) -> io::Result<LockGuard> {
        let file = OpenOptions::new().write(true).create(true).truncate(false).open(path)?;
        file.try_lock()?;
        Ok(Box::new(file))
    }

    fn space(&self, path: &Path) -> io::Result<Space> {
        let volume = rustix::fs::statvfs(path)?;
        Ok(Space { total: volume.f_blocks * volume.f_frsize, available: volume.f_bavail * volume.f_frsize })
    }

    fn descriptor_limit(&self) -> usize {
        getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize)
    }
}

struct OsFile(fs::File);

impl File for OsFile {
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        self.0.read_exact_at(buffer, position)
    }

    fn read_cached_at(&self, buffer: &mut [u8], position: u64) -> bool {
        platform::read_cached_at(&self.0, buffer, position)
    }

    fn is_cached(&self, range: Range<u64>) -> bool {
        platform::is_cached(&self.0, range)
    }

    fn write_all_at(&self, parts: &[&[u8]], mut position: u64) -> io::Result<()> {
        // A lone append has two parts, and must not allocate.
        let mut rest = match *parts {
            [only] => return self.0.write_all_at(only, position),
            [header, body] => &mut [IoSlice::new(header), IoSlice::new(body)][..],
            _ => &mut parts.iter().map(|part| IoSlice::new(part)).collect::<Vec<_>>(),
        };
        IoSlice::advance_slices(&mut rest, 0);
        while !rest.is_empty() {
            let written = rustix::io::retry_on_intr(|| rustix::io::pwritev(&self.0, rest, position))?;
            if written == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            position += written as u64;
            IoSlice::advance_slices(&mut rest, written);
        }
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.0.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }

    fn start_writeback(&self, range: Range<u64>) {
        platform::start_writeback(&self.0, range);
    }

    fn preallocate(&self, range: Range<u64>) {
        platform::preallocate(&self.0, range);
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.0.as_fd())
    }
}
