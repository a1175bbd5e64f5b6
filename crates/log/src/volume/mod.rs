//! What the logs of one directory share: threads, descriptors, timers, and the disk's state of health.

mod agenda;
mod faults;
mod open_files;

use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};

use kasen_env::{Blocking, Env, FileSystem, OpenMode};
use kasen_wire::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

pub use self::agenda::{Agenda, Chore};
use self::faults::Faults;
use self::open_files::OpenFiles;
use crate::{DirectoryConfig, LogError};

/// Enough for the syncs of several logs to share one journal commit.
pub const THREADS: usize = 16;
/// Each may hold a batch inflated to the limit.
const CODEC_THREADS: usize = 4;
pub const IDENTITY_FILE: &str = "kasen.identity";
pub const CLEAN_SHUTDOWN_FILE: &str = "kasen.clean-shutdown";
const RESERVE_FILE: &str = "kasen.reserve";
const RESERVE_BYTES: u64 = 1 << 20;
/// A buffered write that takes this long was made to wait.
const STALL_MS: i64 = 10;
/// A stall is a debt of this many times its length, which time pays off. The disk counts as slow while
/// the debt is high, so a busy processor's odd delay does not push appends off the fast path.
const STALL_WEIGHT: i64 = 4;
const SLOW_DEBT_MS: RangeInclusive<i64> = 1000..=2000;
const REPORT_INTERVAL_MS: u64 = 1000;

pub struct Volume {
    pub env: Env,
    pub path: PathBuf,
    pub pool: Blocking,
    /// Inflates and recompresses what is too much for an I/O thread. Apart, so that it delays no sync.
    pub codec_pool: Blocking,
    pub config: Mutex<DirectoryConfig>,
    pub open_files: OpenFiles,
    /// Apart from `upkeep`, so that a queue of checkpoints cannot delay `flush.ms`.
    pub flushes: Agenda,
    pub upkeep: Agenda,
    pub has_clean_mark: Mutex<bool>,
    pub faults: Faults,
    pub corruption_found: Notify,
    /// Set from the moment that the reserve is given up until it is back.
    is_full: AtomicBool,
    reserve: Mutex<()>,
    debt_paid_at: AtomicI64,
    reported_at: AtomicI64,
}

impl Volume {
    pub fn new(env: &Env, path: &Path, config: DirectoryConfig) -> Volume {
        Volume {
            env: env.clone(),
            path: path.to_owned(),
            pool: env.scheduler.blocking_pool("kasen-disk", THREADS),
            codec_pool: env.scheduler.blocking_pool("kasen-codec", CODEC_THREADS),
            config: Mutex::new(config),
            open_files: OpenFiles::default(),
            flushes: Agenda::default(),
            upkeep: Agenda::default(),
            has_clean_mark: Mutex::new(false),
            faults: Faults::default(),
            corruption_found: Notify::new(),
            is_full: AtomicBool::new(true),
            reserve: Mutex::new(()),
            debt_paid_at: AtomicI64::new(i64::MIN),
            reported_at: AtomicI64::new(i64::MIN),
        }
    }

    pub fn fs(&self) -> &(dyn FileSystem + 'static) {
        &*self.env.fs
    }

    pub fn now(&self) -> Timestamp {
        Timestamp(self.env.clock.now_ms())
    }

    pub fn sync_dir(&self, path: &Path) -> Result<(), LogError> {
        self.fs().sync_dir(path).map_err(|error| self.fault("sync", path, error))
    }

    pub fn rename(&self, from: &Path, to: &Path) -> Result<(), LogError> {
        self.with_reserve(|| self.fs().rename(from, to).map_err(|error| self.fault("rename", from, error)))
    }

    /// Comes before a folder is created, which would otherwise bring back a directory that was removed,
    /// or land under the mount point of a missing disk.
    pub fn check_present(&self) -> Result<(), LogError> {
        let path = self.path.join(IDENTITY_FILE);
        self.fs().open(&path, OpenMode::Existing).map(drop).map_err(|error| self.fault("open", &path, error))
    }

    /// Comes before a log is recovered or created, and no earlier, so that a start which fails keeps the mark.
    pub fn remove_clean_mark(&self) -> Result<(), LogError> {
        let mut has_mark = self.has_clean_mark.lock();
        if *has_mark {
            let path = self.path.join(CLEAN_SHUTDOWN_FILE);
            match self.fs().remove_file(&path) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    return Err(self.fault("remove", &path, error));
                }
                _ => self.sync_dir(&self.path)?,
            }
            *has_mark = false;
        }
        Ok(())
    }

    /// Removes a file that nothing refers to. If that fails, the next start tries again.
    pub fn discard(&self, path: &Path) {
        if let Err(error) = self.fs().remove_file(path)
            && error.kind() != ErrorKind::NotFound
        {
            self.fault("remove", path, error);
        }
    }

    /// Reports a failed call. On a full disk it gives up the reserve, so it may wait for the disk.
    pub fn fault(&self, action: &'static str, path: &Path, cause: io::Error) -> LogError {
        if !is_out_of_space(&cause) {
            return self.report(LogError::Io { action, path: path.to_owned(), cause: Arc::new(cause) });
        }
        let _reserve = self.reserve.lock();
        self.give_up_reserve()
    }

    /// Logs `error`, unless another was logged a moment ago: clients retry without pause.
    pub fn report(&self, error: LogError) -> LogError {
        self.faults.note(&self.path, &error);
        let now = self.now().0;
        let is_due = now.abs_diff(self.reported_at.load(Relaxed)) >= REPORT_INTERVAL_MS;
        if is_due {
            self.reported_at.store(now, Relaxed);
            tracing::error!(%error, "storage fault");
        }
        error
    }

    pub fn is_full(&self) -> bool {
        self.is_full.load(Relaxed)
    }

    /// Succeeds if records may be written. They are refused until the reserve is back, so that its space
    /// stays free for the checkpoints and metadata records that deleting takes.
    pub fn ensure_space(&self) -> Result<(), LogError> {
        let _reserve = self.reserve.lock();
        if !self.is_full() {
            return Ok(());
        }
        let path = self.path.join(RESERVE_FILE);
        match self.set_reserve_aside(&path) {
            Ok(()) => {
                self.is_full.store(false, Relaxed);
                Ok(())
            }
            Err(cause) if is_out_of_space(&cause) => Err(self.give_up_reserve()),
            Err(cause) => Err(self.report(LogError::Io { action: "write", path, cause: Arc::new(cause) })),
        }
    }

    /// Runs `step` once more if it finds the disk full, because finding that releases the reserve.
    pub fn with_reserve<T>(&self, step: impl Fn() -> Result<T, LogError>) -> Result<T, LogError> {
        match step() {
            Err(LogError::DiskFull(_)) => step(),
            outcome => outcome,
        }
    }

    fn set_reserve_aside(&self, path: &Path) -> io::Result<()> {
        let space = self.fs().space(&self.path)?;
        let size = RESERVE_BYTES.min(space.total / 16);
        let existing = self.fs().open(path, OpenMode::Existing).and_then(|file| file.size());
        if existing.is_ok_and(|existing| existing == size) {
            return Ok(());
        }
        if space.available < size + size / 8 {
            return Err(ErrorKind::StorageFull.into());
        }
        self.fs().open(path, OpenMode::Truncate)?.write_all_at(&[&vec![0; size as usize]], 0)
    }

    fn give_up_reserve(&self) -> LogError {
        self.is_full.store(true, Relaxed);
        // It is usually gone already.
        let _ = self.fs().remove_file(&self.path.join(RESERVE_FILE));
        self.report(LogError::DiskFull(self.path.clone()))
    }

    pub fn is_slow(&self, now: Timestamp) -> bool {
        SLOW_DEBT_MS.contains(&self.debt_paid_at.load(Relaxed).saturating_sub(now.0))
    }

    pub fn note_write_since(&self, started: Timestamp) {
        let now = self.now().0;
        let stall = now - started.0;
        if stall >= STALL_MS {
            let paid_at = self.debt_paid_at.load(Relaxed).max(now) + stall * STALL_WEIGHT;
            self.debt_paid_at.store(paid_at.min(now + SLOW_DEBT_MS.end()), Relaxed);
        }
    }
}

/// Whether `error` says that something is in short supply, rather than broken.
pub fn is_shortage(error: &io::Error) -> bool {
    const OUT_OF_DESCRIPTORS: [Option<i32>; 2] = [Some(23), Some(24)];
    is_out_of_space(error)
        || error.kind() == ErrorKind::OutOfMemory
        || OUT_OF_DESCRIPTORS.contains(&error.raw_os_error())
}

fn is_out_of_space(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}
