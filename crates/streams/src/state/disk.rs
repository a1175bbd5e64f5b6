//! State on disk: one fjall database for an instance, with a keyspace for each task.
//!
//! Writes are sorted in the cache already, so they are ingested as whole tables. They pass through no journal and
//! no memtable, and each save is atomic with its marker.

use std::fs::{self, File, TryLockError};
use std::ops::Bound;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use fjall::config::{BlockSizePolicy, CompressionPolicy, PartitioningPolicy, PinningPolicy};
use fjall::{CompressionType, Database, Guard, Keyspace, KeyspaceCreateOptions, KvPair, PersistMode};
use serde::{Deserialize, Serialize};

use super::{Key, Value};
use crate::{Error, Result};

/// Sorts before every entry.
const MARKER_KEY: &[u8] = &[0];
const FIRST_KEY: &[u8] = &[0, 0];
const FORMAT: u32 = 1;
/// Beyond this, reads get slow, so saves wait for compaction.
const MAX_UNCOMPACTED_TABLES: usize = 24;

/// A numbered directory that this process has to itself.
pub(crate) struct Disk {
    /// `None` only while it is replaced.
    database: Option<Database>,
    path: PathBuf,
    cache_bytes: u64,
    /// By name, whether a shelf that was handed out is still held.
    users: Vec<(String, Weak<()>)>,
    _lock: File,
}

/// How far saved state reaches.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Marker {
    /// For each partition that it follows, the offset from which to go on. Entries may be newer.
    pub offsets: Vec<i64>,
    /// When it was last known to lack no deletion, in milliseconds since 1970.
    pub current_at: i64,
}

/// A panic over damaged files must not be blamed on the record that was being processed.
fn guarded<T>(read: impl FnOnce() -> fjall::Result<T>) -> Result<T> {
    Ok(catch_unwind(AssertUnwindSafe(read))
        .map_err(|_| Error::LocalState("its files are damaged".into()))??)
}

impl Disk {
    /// Takes the first directory under `parent` that no other instance has.
    pub fn open(parent: &Path, cache_bytes: usize) -> Result<Disk> {
        let unusable = |error| Error::LocalState(format!("{}: {error}", parent.display()));
        for number in 0.. {
            let directory = parent.join(number.to_string());
            fs::create_dir_all(&directory).map_err(unusable)?;
            let lock = File::create(directory.join("lock")).map_err(unusable)?;
            match lock.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => continue,
                Err(TryLockError::Error(error)) => return Err(unusable(error)),
            }
            let path = directory.join(format!("state-{FORMAT}"));
            let mut disk = Disk {
                database: None,
                path,
                cache_bytes: cache_bytes as u64,
                users: Vec::new(),
                _lock: lock,
            };
            if let Err(error) = disk.connect() {
                disk.discard(&error)?;
            }
            return Ok(disk);
        }
        unreachable!("some directory is free")
    }

    fn connect(&mut self) -> Result<()> {
        let open = || Database::builder(&self.path).cache_size(self.cache_bytes).worker_threads(1).open();
        self.database = Some(guarded(open)?);
        Ok(())
    }

    /// Starts again from nothing, once the last query has let go of its shelf.
    pub fn discard(&mut self, cause: &Error) -> Result<()> {
        tracing::warn!(path = %self.path.display(), %cause, "discarding the local state, to restore it");
        while self.users.iter().any(|(_, user)| user.strong_count() > 0) {
            std::thread::sleep(Duration::from_millis(10));
        }
        self.database = None;
        if self.path.exists() {
            let unusable = |error| Error::LocalState(format!("{}: {error}", self.path.display()));
            fs::remove_dir_all(&self.path).map_err(unusable)?;
        }
        self.connect()
    }

    fn database(&self) -> &Database {
        self.database.as_ref().expect("a disk that failed to open is not used")
    }

    /// If an earlier holder still has it, and so may yet write to it, the caller gets an empty one in its place.
    pub fn shelf(&mut self, name: &str) -> Result<Shelf> {
        self.users.retain(|(_, user)| user.strong_count() > 0);
        if self.users.iter().any(|(held, _)| held == name) {
            self.remove(name)?;
        }
        let (keyspace, user) = (self.keyspace(name)?, Arc::new(()));
        self.users.push((name.into(), Arc::downgrade(&user)));
        Ok(Shelf { keyspace, database: self.database().clone(), _user: user })
    }

    fn keyspace(&self, name: &str) -> Result<Keyspace> {
        // Indexes and filters are paged through the cache like data, or they would grow with the state.
        let options = || {
            KeyspaceCreateOptions::default()
                .data_block_size_policy(BlockSizePolicy::all(8 << 10))
                .data_block_compression_policy(CompressionPolicy::all(CompressionType::None))
                .index_block_pinning_policy(PinningPolicy::all(false))
                .filter_block_pinning_policy(PinningPolicy::all(false))
                .index_block_partitioning_policy(PartitioningPolicy::all(true))
                .filter_block_partitioning_policy(PartitioningPolicy::all(true))
        };
        Ok(self.database().keyspace(name, options)?)
    }

    pub fn shelf_names(&self) -> Vec<String> {
        self.database().list_keyspace_names().iter().map(|name| name.to_string()).collect()
    }

    pub fn remove(&mut self, name: &str) -> Result<()> {
        self.users.iter_mut().filter(|(held, _)| held == name).for_each(|(held, _)| held.clear());
        Ok(self.database().delete_keyspace(self.keyspace(name)?)?)
    }
}

/// One task's entries on disk.
pub(crate) struct Shelf {
    keyspace: Keyspace,
    database: Database,
    _user: Arc<()>,
}

type Push<'a> = Box<dyn FnMut(Option<(&[u8], Option<&[u8]>)>) -> fjall::Result<()> + 'a>;

/// Entries on their way to a shelf, in the order of their keys. None counts unless it is finished.
pub(crate) struct Writing<'a>(Push<'a>);

impl Writing<'_> {
    pub fn push(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        Ok((self.0)(Some((key, value)))?)
    }

    pub fn finish(mut self) -> Result<()> {
        Ok((self.0)(None)?)
    }
}

impl Shelf {
    pub fn marker(&self) -> Result<Option<Marker>> {
        let parse = |bytes: Value| {
            serde_json::from_slice(&bytes).map_err(|error| Error::LocalState(error.to_string()))
        };
        self.get(MARKER_KEY)?.map(parse).transpose()
    }

    /// The highest key of each space.
    pub(super) fn ceilings(&self) -> Result<Vec<Key>> {
        let (mut ceilings, mut end) = (Vec::new(), Bound::Unbounded);
        let last_before = |end: Bound<&Key>| {
            let mut entries =
                self.keyspace.range::<&[u8], _>((Bound::Included(FIRST_KEY), end.map(|key| &key[..])));
            entries.next_back().map(Guard::key).transpose()
        };
        while let Some(key) = guarded(|| last_before(end.as_ref()))? {
            end = Bound::Excluded(Key::new(ceilings.push_mut(Key::new(&key)).space()));
        }
        Ok(ceilings)
    }

    pub(super) fn get(&self, key: &[u8]) -> Result<Option<Value>> {
        Ok(guarded(|| self.keyspace.get(key))?.map(|value| Value::from_slice(&value)))
    }

    pub(super) fn range(
        &self,
        from: &[u8],
        to: Option<&[u8]>,
    ) -> impl Iterator<Item = Result<KvPair>> + use<> {
        let bounds = (Bound::Included(from.max(FIRST_KEY)), to.map_or(Bound::Unbounded, Bound::Excluded));
        let mut entries = guarded(|| Ok(self.keyspace.range::<&[u8], _>(bounds)));
        std::iter::from_fn(move || match &mut entries {
            Ok(entries) => guarded(|| entries.next().map(Guard::into_inner).transpose()).transpose(),
            Err(error) => Some(Err(error.clone())),
        })
    }

    pub fn start_writing(&self, marker: &Marker) -> Result<Writing<'_>> {
        let mut ingestion = self.keyspace.start_ingestion()?;
        ingestion.write(MARKER_KEY, serde_json::to_vec(marker).expect("a marker is plain data"))?;
        // fjall does not export the type, so only a closure can hold it.
        let mut ingestion = Some(ingestion);
        Ok(Writing(Box::new(move |entry| match (entry, &mut ingestion) {
            (Some((key, Some(value))), Some(ingestion)) => ingestion.write(key, value),
            (Some((key, None)), Some(ingestion)) => ingestion.write_tombstone(key),
            _ => ingestion.take().map_or(Ok(()), |ingestion| ingestion.finish()),
        })))
    }

    /// Ingestion knows no backpressure of its own.
    pub(super) fn await_compaction(&self) -> Result<()> {
        while self.keyspace.l0_table_count() > MAX_UNCOMPACTED_TABLES
            && self.database.active_compactions() > 0
        {
            self.check()?;
            std::thread::sleep(Duration::from_millis(10));
        }
        self.check()
    }

    /// Fails if a compaction has.
    fn check(&self) -> Result<()> {
        Ok(self.database.persist(PersistMode::Buffer)?)
    }
}
