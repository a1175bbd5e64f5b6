//! A disk in memory that keeps only the promises that POSIX makes.

mod contents;
mod process;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contents::Contents;
use parking_lot::Mutex;
pub use process::Process;
use tree::{Inode, Tree};

use super::{SimRandom, Trace};
use crate::FileSystem;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crash {
    /// The process ends. What it wrote stays in the page cache, still unsynced.
    Kill,
    /// Unsynced writes and changes of name are kept, lost, torn or reordered, as the seed decides.
    PowerLoss,
}

/// What can be made to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Also creating a directory.
    Open,
    Read,
    /// Also setting the size. A failed write leaves a prefix behind.
    Write,
    /// A failed sync loses the unsynced writes, though they stay readable while they are cached.
    Sync,
    SyncDir,
    Rename,
    Remove,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Those that change the disk, as [`SimDisk::crash_after`] counts them.
    pub operations: u64,
    pub bytes_read: u64,
    pub bytes_written: u64,
    pub syncs: u64,
    pub dir_syncs: u64,
    /// Open now.
    pub open_files: u64,
    pub crashes: u64,
    /// Left by a power loss neither as last synced nor as last written.
    pub torn_files: u64,
    pub lost_dir_changes: u64,
    pub injected_failures: u64,
    pub failed_syncs: u64,
    pub refused_for_space: u64,
}

struct Failure {
    operation: Operation,
    path_part: String,
    repeats: bool,
}

struct State {
    tree: Tree,
    /// How many handles each open file has.
    handles: BTreeMap<Inode, u64>,
    locked: BTreeSet<Inode>,
    capacity: Option<u64>,
    failures: Vec<Failure>,
    /// Operations still to succeed, and what follows them.
    planned_crash: Option<(u64, Crash)>,
    counters: Counters,
    random: SimRandom,
    trace: Trace,
}

impl State {
    fn crash(&mut self, crash: Crash) {
        self.trace.record(format_args!("{crash:?}"));
        self.counters.crashes += 1;
        self.planned_crash = None;
        self.handles.clear();
        self.locked.clear();
        if crash == Crash::PowerLoss {
            self.counters.lost_dir_changes += self.tree.lose_power(&self.random);
            for file in self.tree.files.values_mut() {
                self.counters.torn_files += u64::from(file.lose_power(&self.random));
            }
        }
    }

    /// A removed file takes up space until it is closed.
    fn used_bytes(&self) -> u64 {
        let inodes: BTreeSet<Inode> = self.tree.named_inodes().chain(self.handles.keys().copied()).collect();
        inodes
            .iter()
            .filter_map(|inode| self.tree.files.get(inode))
            .map(|file| file.bytes().len() as u64)
            .sum()
    }

    fn available_bytes(&self) -> u64 {
        self.capacity.map_or(u64::MAX, |capacity| capacity.saturating_sub(self.used_bytes()))
    }

    fn require_space(&mut self, bytes: u64) -> io::Result<()> {
        if bytes <= self.available_bytes() {
            return Ok(());
        }
        self.counters.refused_for_space += 1;
        Err(io::Error::from_raw_os_error(libc::ENOSPC))
    }

    fn injected_failure(&mut self, operation: Operation, path: &Path) -> io::Result<()> {
        let applies = |failure: &Failure| {
            failure.operation == operation && path.to_string_lossy().contains(&failure.path_part)
        };
        let Some(index) = self.failures.iter().position(applies) else { return Ok(()) };
        if !self.failures[index].repeats {
            self.failures.remove(index);
        }
        self.counters.injected_failures += 1;
        Err(io::Error::from_raw_os_error(libc::EIO))
    }

    fn is_about_to_crash(&self) -> bool {
        matches!(self.planned_crash, Some((0, _)))
    }

    /// Comes before every change to the disk, and fails if that is where the planned crash strikes.
    fn begin_change(&mut self, operation: Operation, path: &Path) -> io::Result<()> {
        self.trace.record(format_args!("{operation:?} {}", path.display()));
        self.counters.operations += 1;
        match &mut self.planned_crash {
            Some((0, crash)) => {
                let crash = *crash;
                self.crash(crash);
                return Err(process::crashed());
            }
            Some((left, _)) => *left -= 1,
            None => {}
        }
        Ok(())
    }
}

/// The test's side of the disk. Clones share it.
#[derive(Clone)]
pub struct SimDisk(Arc<Mutex<State>>);

impl SimDisk {
    pub fn new(seed: u64) -> SimDisk {
        SimDisk::traced(SimRandom::new(seed), Trace::default())
    }

    pub(super) fn traced(random: SimRandom, trace: Trace) -> SimDisk {
        SimDisk(Arc::new(Mutex::new(State {
            tree: Tree::default(),
            handles: BTreeMap::new(),
            locked: BTreeSet::new(),
            capacity: None,
            failures: Vec::new(),
            planned_crash: None,
            counters: Counters::default(),
            random,
            trace,
        })))
    }

    /// The program's side of the disk. After a crash it, and the files opened through it, only fail.
    pub fn fs(&self) -> Arc<dyn FileSystem> {
        Arc::new(self.process())
    }

    pub(super) fn process(&self) -> Process {
        Process::new(self.clone())
    }

    pub fn crash(&self, crash: Crash) {
        self.0.lock().crash(crash);
    }

    /// Lets `operations` more changes succeed, and crashes in the next.
    pub fn crash_after(&self, operations: u64, crash: Crash) {
        self.0.lock().planned_crash = Some((operations, crash));
    }

    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.0.lock().capacity = bytes;
    }

    /// Shrinks the disk to what it holds.
    pub fn fill(&self) {
        self.set_capacity(Some(self.used_bytes()));
    }

    pub fn used_bytes(&self) -> u64 {
        self.0.lock().used_bytes()
    }

    /// Fails `operation` once, on a path that contains `path_part`. An open file goes by the path that
    /// opened it.
    pub fn fail_next(&self, operation: Operation, path_part: &str) {
        self.0.lock().failures.push(Failure { operation, path_part: path_part.to_owned(), repeats: false });
    }

    pub fn fail_always(&self, operation: Operation, path_part: &str) {
        self.0.lock().failures.push(Failure { operation, path_part: path_part.to_owned(), repeats: true });
    }

    /// Forgets the failures, the capacity and any planned crash.
    pub fn heal(&self) {
        let mut state = self.0.lock();
        state.failures.clear();
        state.capacity = None;
        state.planned_crash = None;
    }

    /// Drops every clean page from the page cache.
    pub fn evict_cache(&self) {
        self.0.lock().tree.files.values_mut().for_each(Contents::evict);
    }

    pub fn flip_byte(&self, path: impl AsRef<Path>, position: u64) {
        self.inspect(path.as_ref(), |file| file.flip(position as usize));
    }

    pub fn contents(&self, path: impl AsRef<Path>) -> Vec<u8> {
        self.inspect(path.as_ref(), |file| file.bytes().to_vec())
    }

    /// Whether the file's contents, if not its name, would survive a power loss.
    pub fn is_synced(&self, path: impl AsRef<Path>) -> bool {
        self.inspect(path.as_ref(), |file| file.is_synced())
    }

    fn inspect<T>(&self, path: &Path, look: impl FnOnce(&mut Contents) -> T) -> T {
        let tree = &mut self.0.lock().tree;
        let inode = tree.find_file(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        look(tree.file(inode))
    }

    /// The absolute path of every file.
    pub fn files(&self) -> Vec<PathBuf> {
        let tree = &self.0.lock().tree;
        let everything = tree.walk(Path::new("/")).expect("the root always exists");
        everything.into_iter().filter(|(_, inode)| !tree.is_dir(*inode)).map(|(path, _)| path).collect()
    }

    pub fn counters(&self) -> Counters {
        let state = self.0.lock();
        Counters { open_files: state.handles.values().sum(), ..state.counters }
    }
}
