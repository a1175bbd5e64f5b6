//! Raft's storage: reads come from memory, and writes reach the journal before they return.

use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use kasen_env::{Blocking, Env, FileSystem};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogState, RaftLogReader};
use parking_lot::Mutex;

use super::QuorumError;
use super::journal::{self, Found, Journal, RewriteError};
use super::raft::{Entry, LogId, Snapshot, Types, Vote, VoterId};
use super::stored::{Change, Stored};
use crate::record::encode;

#[derive(Clone)]
pub(super) struct Store(Arc<Shared>);

struct Shared {
    path: PathBuf,
    disk: Blocking,
    /// Held only on the `disk` pool, for the whole of a write.
    journal: Mutex<Journal>,
    /// Never held while waiting for the disk.
    stored: Mutex<Stored>,
    failure: OnceLock<QuorumError>,
}

impl Store {
    pub async fn open(env: &Env, dir: PathBuf, owner: VoterId) -> Result<Store, QuorumError> {
        let disk = env.scheduler.blocking_pool("metadata", 1);
        let path = journal::path_in(&dir);
        let fs = env.fs.clone();
        let (journal, stored) = disk.run(move || load(fs, dir, owner)).await?;
        let (journal, stored) = (Mutex::new(journal), Mutex::new(stored));
        Ok(Store(Arc::new(Shared { path, disk, journal, stored, failure: OnceLock::new() })))
    }

    /// The disk error that ended this store, if one did.
    pub fn failure(&self) -> Option<QuorumError> {
        self.0.failure.get().cloned()
    }

    pub fn has_log(&self) -> bool {
        self.0.stored.lock().last_log_id().is_some()
    }

    /// Sets space aside for the next entry. An error here does no harm.
    pub async fn claim(&self, bytes: u64, may_use_reserve: bool) -> io::Result<()> {
        let shared = self.0.clone();
        self.0.disk.run(move || shared.journal.lock().claim(bytes, may_use_reserve)).await
    }

    /// Waiting until the changes outweigh the snapshot keeps the cost of rewriting proportional.
    pub fn has_grown_by(&self, bytes: u64) -> bool {
        let stored = self.0.stored.lock();
        stored.change_bytes >= bytes.max(stored.base_bytes)
    }

    pub fn snapshot(&self) -> Option<Snapshot> {
        self.0.stored.lock().snapshot.clone()
    }

    /// A snapshot of our own log need not be durable until `purge` drops that log from the disk.
    pub fn keep_snapshot(&self, snapshot: Snapshot) {
        let kept = &mut self.0.stored.lock().snapshot;
        if kept.as_ref().is_none_or(|kept| kept.meta.last_log_id < snapshot.meta.last_log_id) {
            *kept = Some(snapshot);
        }
    }

    /// A leader's snapshot stands for entries that we never had, so it is made durable at once.
    pub async fn install_snapshot(&self, snapshot: Snapshot) -> io::Result<()> {
        self.keep_snapshot(snapshot);
        self.write(|shared, journal| {
            shared
                .rewrite(journal)
                .map_err(|(RewriteError::Abandoned(error) | RewriteError::Fatal(error))| error)
        })
        .await
    }

    async fn record(&self, change: Change) -> io::Result<()> {
        self.write(move |shared, journal| {
            let payload = encode(&change);
            journal.append(&payload)?;
            let mut stored = shared.stored.lock();
            stored.apply(change);
            stored.change_bytes += payload.len() as u64;
            Ok(())
        })
        .await
    }

    /// After one failure nothing more is written: a later sync could succeed without the lost bytes.
    async fn write(
        &self,
        job: impl FnOnce(&Shared, &mut Journal) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let shared = self.0.clone();
        let guarded = move || {
            let mut journal = shared.journal.lock();
            if let Some(failure) = shared.failure.get() {
                return Err(io::Error::other(failure.clone()));
            }
            job(&shared, &mut journal).inspect_err(|error| {
                shared.failure.get_or_init(|| QuorumError::disk(&shared.path, error));
            })
        };
        self.0.disk.run(guarded).await
    }
}

impl Shared {
    fn rewrite(&self, journal: &mut Journal) -> Result<(), RewriteError> {
        let stored = self.stored.lock().clone();
        let base = stored.encode_base();
        journal.rewrite(&base)?;
        let mut stored = self.stored.lock();
        (stored.base_bytes, stored.change_bytes) = (base.len() as u64, 0);
        Ok(())
    }
}

fn load(fs: Arc<dyn FileSystem>, dir: PathBuf, owner: VoterId) -> Result<(Journal, Stored), QuorumError> {
    let path = journal::path_in(&dir);
    let (journal, stored) = match Found::read(&fs, &dir)? {
        None => {
            let stored = Stored::new(owner);
            (Journal::create(fs, dir, &stored.encode_base()), stored)
        }
        Some(found) => {
            let stored = Stored::replay(&path, found.payloads())?;
            let VoterId { node, directory } = stored.owner;
            if node != owner.node {
                return Err(QuorumError::WrongNode { path, stored: node, configured: owner.node });
            }
            if directory != owner.directory {
                return Err(QuorumError::WrongDirectory {
                    path,
                    stored: directory,
                    configured: owner.directory,
                });
            }
            (found.open(fs, dir), stored)
        }
    };
    Ok((journal.map_err(|error| QuorumError::disk(&path, &error))?, stored))
}

impl RaftLogReader<Types> for Store {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        Ok(self.0.stored.lock().entries.range(range).map(|(_, entry)| entry.clone()).collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.0.stored.lock().vote)
    }
}

impl RaftLogStorage<Types> for Store {
    type LogReader = Store;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let stored = self.0.stored.lock();
        Ok(LogState { last_purged_log_id: stored.purged, last_log_id: stored.last_log_id() })
    }

    async fn get_log_reader(&mut self) -> Store {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.record(Change::Voted(*vote)).await
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        self.record(Change::Appended(entries.into_iter().collect())).await?;
        flushed.io_completed(Ok(()));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.record(Change::TruncatedAfter(last)).await
    }

    async fn purge(&mut self, up_to: LogId) -> io::Result<()> {
        self.0.stored.lock().purge(up_to);
        self.write(|shared, journal| match shared.rewrite(journal) {
            Ok(()) => Ok(()),
            Err(RewriteError::Fatal(error)) => Err(error),
            // The old file still tells the whole story, only at greater length.
            Err(RewriteError::Abandoned(error)) => {
                tracing::warn!(path = %shared.path.display(), %error, "cannot shorten the metadata journal yet");
                Ok(())
            }
        })
        .await
    }
}
