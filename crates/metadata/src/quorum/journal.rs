//! The quorum's one file: synced frames, followed by space that is set aside for more.
//!
//! Raft cannot go on after a write fails, so space is claimed first, by writing zeros, while a refusal is
//! still harmless. Every call here blocks.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kasen_env::{File, FileSystem, OpenMode};

use super::QuorumError;
use super::frames::{self, HEADER_BYTES, Unreadable};

pub const JOURNAL_FILE: &str = "quorum.journal";

/// Left free by ordinary changes: enough to delete about 500 topics on a full disk.
const RESERVE_BYTES: u64 = 96 << 10;
/// Left free by every change, for the votes and empty entries that Raft writes of its own accord.
const RAFT_RESERVE_BYTES: u64 = 8 << 10;
/// The file grows in steps, so that most syncs change no size.
const GROWTH_BYTES: u64 = 32 << 10;

static ZEROS: [u8; GROWTH_BYTES as usize] = [0; GROWTH_BYTES as usize];

pub(super) fn path_in(dir: &Path) -> PathBuf {
    dir.join(JOURNAL_FILE)
}

/// Copies the journal to a name that is not taken, and returns that. Without a journal it does nothing.
pub(super) fn back_up(fs: &Arc<dyn FileSystem>, dir: &Path) -> io::Result<Option<PathBuf>> {
    let bytes = match fs.read(&path_in(dir)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        bytes => bytes?,
    };
    let taken = fs.list(dir)?;
    let mut names = (1..).map(|number| format!("{JOURNAL_FILE}.before-recovery-{number}"));
    let name = names.find(|name| taken.iter().all(|file| file.name != *name));
    let backup = dir.join(name.expect("a directory has finitely many files"));
    fs.replace(&backup, &bytes)?;
    keep_private(fs, &backup);
    Ok(Some(backup))
}

pub(super) struct Journal {
    fs: Arc<dyn FileSystem>,
    dir: PathBuf,
    file: Arc<dyn File>,
    /// Where the next frame goes.
    end: u64,
}

/// A journal that has been read and checked, but not yet touched.
pub(super) struct Found {
    bytes: Vec<u8>,
    scan: frames::Scan,
}

impl Found {
    pub fn read(fs: &Arc<dyn FileSystem>, dir: &Path) -> Result<Option<Found>, QuorumError> {
        let path = path_in(dir);
        let bytes = match fs.read(&path) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(QuorumError::disk(&path, &error)),
        };
        match frames::scan(&bytes) {
            Ok(scan) => Ok(Some(Found { bytes, scan })),
            Err(Unreadable::DamagedAt(position)) => Err(QuorumError::Damaged { path, position }),
            Err(Unreadable::Newer(version)) => {
                let reason =
                    format!("it has format {version}, but this Kasen reads up to {}", frames::VERSION);
                Err(QuorumError::Newer { path, reason })
            }
        }
    }

    pub fn version(&self) -> u32 {
        self.scan.version
    }

    pub fn payloads(&self) -> impl Iterator<Item = &[u8]> {
        self.scan.payloads.iter().map(|range| &self.bytes[range.clone()])
    }

    /// Clears a torn tail, and makes durable what the last run wrote but may not have synced.
    pub fn open(self, fs: Arc<dyn FileSystem>, dir: PathBuf) -> io::Result<Journal> {
        let Found { bytes, scan } = self;
        let path = path_in(&dir);
        let file = fs.open(&path, OpenMode::Existing)?;
        keep_private(&fs, &path);
        let end = scan.end as u64;
        if scan.torn_bytes > 0 {
            tracing::warn!(
                path = %path.display(), position = end, bytes = scan.torn_bytes,
                "cut an unfinished write, which was never acknowledged, from the metadata journal"
            );
            write_zeros(&*file, end..end + scan.torn_bytes as u64)?;
        }
        if let Some(last) = scan.payloads.last().filter(|_| !scan.is_sealed) {
            // After a failed sync the kernel may show these bytes, yet never write them unless asked again.
            let start = last.start - HEADER_BYTES;
            file.write_all_at(&[&bytes[start..last.end]], start as u64)?;
        }
        let journal = Journal { fs, dir, file, end };
        if scan.torn_bytes > 0 || !scan.is_sealed {
            journal.sync_and_seal()?;
        }
        journal.fs.sync_dir(&journal.dir)?;
        Ok(journal)
    }
}

/// Why a journal was not rewritten.
pub(super) enum RewriteError {
    /// The old file is still whole, and still in use.
    Abandoned(io::Error),
    /// Either file may be the one that survives a crash, so neither can take more writes.
    Fatal(io::Error),
}

impl Journal {
    pub fn create(fs: Arc<dyn FileSystem>, dir: PathBuf, first: &[u8]) -> io::Result<Journal> {
        fs.create_dir_durably(&dir)?;
        let (file, end) = replace_file(&fs, &dir, first, 0)?;
        fs.sync_dir(&dir)?;
        Ok(Journal { fs, dir, file, end })
    }

    /// Atomically replaces every frame with `first`, keeping the space that was claimed.
    pub fn rewrite(&mut self, first: &[u8]) -> Result<(), RewriteError> {
        let replaced = self.free_bytes().and_then(|free| replace_file(&self.fs, &self.dir, first, free));
        (self.file, self.end) = replaced.map_err(RewriteError::Abandoned)?;
        self.fs.sync_dir(&self.dir).map_err(RewriteError::Fatal)
    }

    /// Makes sure that a payload of `bytes` will fit. Failing leaves the journal usable.
    pub fn claim(&mut self, bytes: u64, may_use_reserve: bool) -> io::Result<()> {
        let needed = bytes + 2 * HEADER_BYTES as u64;
        let size = self.file.size()?;
        let wanted = self.end + needed + RESERVE_BYTES;
        if size >= wanted {
            return Ok(());
        }
        match write_zeros(&*self.file, size..wanted + GROWTH_BYTES) {
            Err(_) if may_use_reserve && self.free_bytes()? >= needed + RAFT_RESERVE_BYTES => Ok(()),
            outcome => outcome,
        }
    }

    /// Returns once `payload` is durable. After an error the journal must not be used again.
    pub fn append(&mut self, payload: &[u8]) -> io::Result<()> {
        self.file.write_all_at(&[&frames::header(self.end, payload), payload], self.end)?;
        self.end += (HEADER_BYTES + payload.len()) as u64;
        self.sync_and_seal()
    }

    fn sync_and_seal(&self) -> io::Result<()> {
        self.file.sync()?;
        self.file.write_all_at(&[&frames::header(self.end, &[])], self.end)
    }

    fn free_bytes(&self) -> io::Result<u64> {
        Ok(self.file.size()?.saturating_sub(self.end))
    }
}

/// Answers with the new file and the end of its one frame.
fn replace_file(
    fs: &Arc<dyn FileSystem>,
    dir: &Path,
    first: &[u8],
    free_bytes: u64,
) -> io::Result<(Arc<dyn File>, u64)> {
    let path = path_in(dir);
    let temporary = path.with_added_extension("tmp");
    let file = fs.open(&temporary, OpenMode::Truncate)?;
    keep_private(fs, &temporary);
    let preamble = frames::preamble();
    let header = frames::header(preamble.len() as u64, first);
    let end = (preamble.len() + header.len() + first.len()) as u64;
    let written = file
        .write_all_at(&[&preamble, &header, first, &frames::header(end, &[])], 0)
        .and_then(|()| {
            let free_bytes = free_bytes.max(RESERVE_BYTES + GROWTH_BYTES);
            write_zeros(&*file, end + HEADER_BYTES as u64..end + free_bytes)
        })
        .and_then(|()| file.sync())
        .and_then(|()| fs.rename(&temporary, &path));
    if written.is_err() {
        // Gives the space back. If even this fails, the next attempt overwrites the file.
        let _ = fs.remove_file(&temporary);
    }
    written.map(|()| (file, end))
}

/// A journal holds SCRAM credentials. Some volumes have no such permissions, and must work all the same.
fn keep_private(fs: &Arc<dyn FileSystem>, file: &Path) {
    for path in file.ancestors().take(2) {
        if let Err(error) = fs.make_private(path) {
            tracing::warn!(path = %path.display(), %error, "cannot hide the metadata from other users");
        }
    }
}

fn write_zeros(file: &dyn File, range: Range<u64>) -> io::Result<()> {
    range.clone().step_by(ZEROS.len()).try_for_each(|position| {
        file.write_all_at(&[&ZEROS[..GROWTH_BYTES.min(range.end - position) as usize]], position)
    })
}
