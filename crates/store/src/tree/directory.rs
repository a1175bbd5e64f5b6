//! A directory that every node has mounted.

use std::fs::{self, DirEntry, File, ReadDir};
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::{Entry, Outcome, Page, Tree};
use crate::{Fault, OpenError, StoreError, within};

/// A mount that hangs holds this many threads, and their objects.
const MAX_CALLS: usize = 32;
const TIMEOUT: Duration = Duration::from_mins(1);
const PAGE_ENTRIES: usize = 1000;

pub struct Directory {
    root: Arc<Path>,
    calls: Arc<Semaphore>,
}

impl Directory {
    /// The root is never created: if a mount were missing, each node would fill a directory of its own.
    pub fn open(root: PathBuf) -> Result<Directory, OpenError> {
        if let Err(error) = fs::read_dir(&root) {
            let root = root.display();
            return Err(OpenError(format!(
                "remote.storage.url names {root}, which cannot be read ({error}); create or mount that directory"
            )));
        }
        Ok(Directory { root: root.into(), calls: Arc::new(Semaphore::new(MAX_CALLS)) })
    }

    /// `work` gets the root, and the whole of `path`.
    async fn call<T: Send + 'static>(
        &self,
        path: &str,
        work: impl FnOnce(&Path, &Path) -> io::Result<T> + Send + 'static,
    ) -> Outcome<T> {
        let (root, name) = (self.root.clone(), path.to_owned());
        let call = async {
            let turn = self.calls.clone().acquire_owned().await.expect("it is never closed");
            spawn_blocking(move || {
                let _turn = turn;
                work(&root, &root.join(&name)).map_err(|error| failure(&root, &name, &error))
            })
            .await
        };
        match timeout(TIMEOUT, call).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(error)) => Err(StoreError::new(Fault::Unavailable, path, error)),
            Err(_) => Err(StoreError::new(Fault::Unavailable, path, "the file system does not answer")),
        }
    }
}

fn failure(root: &Path, name: &str, error: &io::Error) -> StoreError {
    let kind = match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory if root.is_dir() => Fault::Missing,
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => Fault::Denied,
        _ => Fault::Unavailable,
    };
    StoreError::new(kind, name, format_args!("in {}: {error}", root.display()))
}

/// From the folder of `file` up to the one just below `root`.
fn folders_between<'a>(root: &Path, file: &'a Path) -> Vec<&'a Path> {
    file.ancestors().skip(1).take_while(|folder| *folder != root).collect()
}

fn create_folders(root: &Path, file: &Path) -> io::Result<()> {
    folders_between(root, file).into_iter().rev().try_for_each(|folder| match fs::create_dir(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        outcome => outcome,
    })
}

/// `None` for one that has just been deleted, or whose name Kasen cannot have chosen.
fn describe(entry: &DirEntry) -> io::Result<Option<Entry>> {
    let Ok(name) = entry.file_name().into_string() else { return Ok(None) };
    match entry.metadata() {
        Ok(it) => Ok(Some(Entry { name, is_folder: it.is_dir(), size: it.len(), modified: it.modified()? })),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

impl Tree for Directory {
    type Cursor = ReadDir;

    async fn write(&self, path: &str, bytes: Bytes) -> Outcome<()> {
        let write = move |root: &Path, path: &Path| {
            create_folders(root, path)?;
            let mut file = File::create_new(path)?;
            file.write_all(&bytes)?;
            file.sync_all()
        };
        self.call(path, write).await
    }

    async fn rename(&self, from: &str, to: &str) -> Outcome<()> {
        let from = self.root.join(from);
        let rename = move |root: &Path, to: &Path| {
            create_folders(root, to)?;
            fs::rename(from, to)?;
            // All of them, since whoever created one may not have synced it yet.
            let mut folders = folders_between(root, to).into_iter().chain([root]);
            folders.try_for_each(|folder| File::open(folder)?.sync_all())
        };
        self.call(to, rename).await
    }

    async fn read(&self, path: &str, range: Option<Range<u64>>) -> Outcome<Bytes> {
        let read = |_: &Path, path: &Path| {
            let file = File::open(path)?;
            let Range { start, end } = within(range, file.metadata()?.len());
            let mut bytes = vec![0; (end - start) as usize];
            file.read_exact_at(&mut bytes, start)?;
            Ok(bytes.into())
        };
        self.call(path, read).await
    }

    async fn page(&self, folder: &str, from: Option<ReadDir>) -> Outcome<Page<ReadDir>> {
        let page = |_: &Path, folder: &Path| {
            let mut listing = from.map_or_else(|| fs::read_dir(folder), Ok)?;
            let described = listing.by_ref().filter_map(|it| it.and_then(|it| describe(&it)).transpose());
            let entries: Vec<Entry> = described.take(PAGE_ENTRIES).collect::<io::Result<_>>()?;
            Ok(Page { next: (entries.len() == PAGE_ENTRIES).then_some(listing), entries })
        };
        self.call(folder, page).await
    }

    async fn remove_file(&self, path: &str) -> Outcome<()> {
        self.call(path, |_, path| fs::remove_file(path)).await
    }

    async fn remove_folder(&self, path: &str) -> Outcome<()> {
        self.call(path, |_, path| fs::remove_dir(path)).await
    }
}
