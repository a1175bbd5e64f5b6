//! The disk as one process sees it.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::MutexGuard;

use super::tree::Inode;
use super::{Operation, SimDisk, State};
use crate::fs::{DirEntry, LockGuard, Space};
use crate::sim::trace::Digest;
use crate::{File, FileSystem, OpenMode};

/// What a disk without a set capacity reports.
const AMPLE_BYTES: u64 = 1 << 40;

pub fn crashed() -> io::Error {
    io::Error::other("the simulated process has crashed")
}

/// Lives until the disk's next crash.
#[derive(Clone)]
pub struct Process {
    disk: SimDisk,
    earlier_crashes: u64,
}

impl Process {
    pub fn new(disk: SimDisk) -> Process {
        let earlier_crashes = disk.0.lock().counters.crashes;
        Process { disk, earlier_crashes }
    }

    pub fn is_alive(&self) -> bool {
        self.state().is_ok()
    }

    fn state(&self) -> io::Result<MutexGuard<'_, State>> {
        let state = self.disk.0.lock();
        if state.counters.crashes == self.earlier_crashes { Ok(state) } else { Err(crashed()) }
    }

    /// The state, once `operation` has escaped both a planned crash and an injected failure.
    fn change(&self, operation: Operation, path: &Path) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state()?;
        state.begin_change(operation, path)?;
        state.injected_failure(operation, path)?;
        Ok(state)
    }

    fn find_or_create(&self, path: &Path) -> io::Result<Inode> {
        let mut state = self.change(Operation::Open, path)?;
        let entry = state.tree.entry(path)?;
        if state.tree.get(&entry).is_some() {
            return state.tree.find_file(path);
        }
        state.require_space(1)?;
        Ok(state.tree.create_file(entry))
    }
}

impl FileSystem for Process {
    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Arc<dyn File>> {
        let inode = match mode {
            OpenMode::Truncate => self.find_or_create(path)?,
            OpenMode::Existing | OpenMode::ReadOnly => {
                let mut state = self.state()?;
                state.injected_failure(Operation::Open, path)?;
                state.tree.find_file(path)?
            }
        };
        let mut state = self.state()?;
        let contents = state.tree.file(inode);
        if mode == OpenMode::Truncate && !contents.bytes().is_empty() {
            contents.resize(0);
        }
        *state.handles.entry(inode).or_default() += 1;
        Ok(Arc::new(SimFile { process: self.clone(), inode, path: path.to_owned() }))
    }

    fn create_dir_all(&self, path: &Path) -> io::Result<()> {
        let found = self.state()?.tree.find_dir(path);
        if !found.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            return found.map(drop);
        }
        path.parent().map_or(Ok(()), |parent| self.create_dir_all(parent))?;
        let mut state = self.change(Operation::Open, path)?;
        state.require_space(1)?;
        let entry = state.tree.entry(path)?;
        state.tree.create_dir(entry);
        Ok(())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>> {
        let tree = &self.state()?.tree;
        let describe = |(name, inode): (&str, Inode)| DirEntry {
            name: name.to_owned(),
            is_dir: tree.is_dir(inode),
            size: tree.files.get(&inode).map_or(0, |file| file.bytes().len() as u64),
        };
        Ok(tree.children(tree.find_dir(dir)?).map(describe).collect())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let tree = &mut self.change(Operation::Rename, from)?.tree;
        tree.rename(tree.entry(from)?, tree.entry(to)?)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        let tree = &mut self.change(Operation::Remove, path)?.tree;
        tree.find_file(path)?;
        tree.remove(tree.entry(path)?);
        Ok(())
    }

    fn remove_dir_all(&self, path: &Path) -> io::Result<()> {
        self.state()?.tree.find_dir(path)?;
        let doomed = self.state()?.tree.walk(path)?;
        for (path, _) in doomed {
            let tree = &mut self.change(Operation::Remove, &path)?.tree;
            tree.remove(tree.entry(&path)?);
        }
        Ok(())
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let mut state = self.change(Operation::SyncDir, dir)?;
        let dir = state.tree.find_dir(dir)?;
        state.tree.sync_dir(dir);
        state.counters.dir_syncs += 1;
        Ok(())
    }

    fn lock(&self, path: &Path) -> io::Result<LockGuard> {
        let inode = self.find_or_create(path)?;
        if !self.state()?.locked.insert(inode) {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(Lock { process: self.clone(), inode }))
    }

    fn space(&self, path: &Path) -> io::Result<Space> {
        let state = self.state()?;
        state.tree.find(path)?;
        let total = state.capacity.unwrap_or(AMPLE_BYTES);
        Ok(Space { total, available: total.saturating_sub(state.used_bytes()) })
    }
}

struct Lock {
    process: Process,
    inode: Inode,
}

impl Drop for Lock {
    fn drop(&mut self) {
        if let Ok(mut state) = self.process.state() {
            state.locked.remove(&self.inode);
        }
    }
}

struct SimFile {
    process: Process,
    inode: Inode,
    path: PathBuf,
}

impl File for SimFile {
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        let mut state = self.process.state()?;
        if buffer.is_empty() {
            return Ok(());
        }
        state.injected_failure(Operation::Read, &self.path)?;
        let range = position as usize..position as usize + buffer.len();
        state.trace.record(format_args!("Read {} {range:?}", self.path.display()));
        buffer.copy_from_slice(state.tree.file(self.inode).read(range).ok_or(ErrorKind::UnexpectedEof)?);
        state.counters.bytes_read += buffer.len() as u64;
        Ok(())
    }

    fn read_cached_at(&self, buffer: &mut [u8], position: u64) -> bool {
        self.is_cached(position..position + buffer.len() as u64)
            && self.read_exact_at(buffer, position).is_ok()
    }

    fn is_cached(&self, range: Range<u64>) -> bool {
        let range = range.start as usize..range.end as usize;
        self.process.state().is_ok_and(|mut state| state.tree.file(self.inode).is_cached(range))
    }

    fn write_all_at(&self, parts: &[&[u8]], position: u64) -> io::Result<()> {
        let mut state = self.process.state()?;
        let mut bytes = parts.concat();
        let size = state.tree.file(self.inode).bytes().len() as u64;

        let mut outcome = state.injected_failure(Operation::Write, &self.path);
        if outcome.is_err() || state.is_about_to_crash() {
            bytes.truncate(state.random.up_to(bytes.len()));
        }
        if let Err(full) = state.require_space((position + bytes.len() as u64).saturating_sub(size)) {
            bytes.truncate((size + state.available_bytes()).saturating_sub(position) as usize);
            outcome = Err(full);
        }

        state.tree.file(self.inode).write(position as usize, &bytes);
        state.counters.bytes_written += bytes.len() as u64;
        state.trace.record(format_args!("at {position}, {}", Digest(&bytes)));
        state.begin_change(Operation::Write, &self.path).and(outcome)
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.process.state()?.tree.file(self.inode).bytes().len() as u64)
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        let growth = size.saturating_sub(self.size()?);
        let mut state = self.process.change(Operation::Write, &self.path)?;
        state.require_space(growth)?;
        state.tree.file(self.inode).resize(size as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.process.state()?;
        state.begin_change(Operation::Sync, &self.path)?;
        let outcome = state.injected_failure(Operation::Sync, &self.path);
        if outcome.is_ok() {
            state.tree.file(self.inode).sync();
            state.counters.syncs += 1;
        } else {
            state.tree.file(self.inode).fail_sync();
            state.counters.failed_syncs += 1;
        }
        outcome
    }

    fn start_writeback(&self, _range: Range<u64>) {}

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}

impl Drop for SimFile {
    fn drop(&mut self) {
        if let Ok(mut state) = self.process.state()
            && let Some(handles @ 2..) = state.handles.remove(&self.inode)
        {
            state.handles.insert(self.inode, handles - 1);
        }
    }
}
