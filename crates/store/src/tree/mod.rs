//! Objects on a file system. A file is written aside and then renamed, so nobody sees a part of it.

mod directory;
mod hdfs;

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use futures_util::future::{self, BoxFuture};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

pub use self::directory::Directory;
pub use self::hdfs::Hdfs;
use crate::{Fault, Listed, Store, StoreError, is_valid_name, prefix_of};

const INCOMING: &str = ".incoming";
/// A file that has been in [`INCOMING`] for this long has lost its writer.
const ABANDONED_AFTER: Duration = Duration::from_hours(1);
/// Another node may remove an empty folder just as a file is about to move into it.
const MOVE_ATTEMPTS: usize = 8;
const PARALLEL_DELETES: usize = 8;

type Outcome<T> = Result<T, StoreError>;

/// Paths are relative to the root. What is not there is [`Fault::Missing`].
pub trait Tree: Send + Sync + 'static {
    /// Where a listing goes on.
    type Cursor: Send;

    /// Creates the folders above `path`, and syncs the contents.
    fn write(&self, path: &str, bytes: Bytes) -> impl Future<Output = Outcome<()>> + Send;
    /// Creates the folders above `to`, replaces what is there, and is durable.
    fn rename(&self, from: &str, to: &str) -> impl Future<Output = Outcome<()>> + Send;
    fn read(&self, path: &str, range: Option<Range<u64>>) -> impl Future<Output = Outcome<Bytes>> + Send;
    fn page(
        &self,
        folder: &str,
        from: Option<Self::Cursor>,
    ) -> impl Future<Output = Outcome<Page<Self::Cursor>>> + Send;
    fn remove_file(&self, path: &str) -> impl Future<Output = Outcome<()>> + Send;
    /// Fails unless it is empty.
    fn remove_folder(&self, path: &str) -> impl Future<Output = Outcome<()>> + Send;
}

pub struct Page<Cursor> {
    entries: Vec<Entry>,
    next: Option<Cursor>,
}

struct Entry {
    name: String,
    is_folder: bool,
    size: u64,
    modified: SystemTime,
}

pub struct Staged<T> {
    tree: T,
    last_sweep: Mutex<Option<Instant>>,
}

impl<T: Tree> Staged<T> {
    pub fn new(tree: T) -> Staged<T> {
        Staged { tree, last_sweep: Mutex::new(None) }
    }

    /// A missing folder has none.
    fn entries(&self, folder: String) -> BoxStream<'_, Outcome<Entry>> {
        let pages = stream::try_unfold(Some((folder, None)), move |state| async move {
            let Some((folder, from)) = state else { return Ok(None) };
            let page = unless_missing(self.tree.page(&folder, from).await)?;
            Ok::<_, StoreError>(page.map(|Page { entries, next }| {
                (stream::iter(entries).map(Ok), next.map(|next| (folder, Some(next))))
            }))
        });
        pages.try_flatten().boxed()
    }

    fn walk(&self, folder: String) -> BoxStream<'_, Outcome<Listed>> {
        let prefix = prefix_of(&folder);
        let visible = self.entries(folder).try_filter(|entry| future::ready(is_valid_name(&entry.name)));
        let objects = visible.map_ok(move |Entry { name, is_folder, size, .. }| {
            let name = format!("{prefix}{name}");
            if is_folder { self.walk(name) } else { stream::iter([Ok(Listed { name, size })]).boxed() }
        });
        objects.try_flatten().boxed()
    }

    async fn publish(&self, staged: &str, name: &str, bytes: Bytes) -> Outcome<()> {
        self.tree.write(staged, bytes).await?;
        for _ in 1..MOVE_ATTEMPTS {
            if unless_missing(self.tree.rename(staged, name).await)?.is_some() {
                return Ok(());
            }
        }
        self.tree.rename(staged, name).await
    }

    fn is_sweep_due(&self) -> bool {
        let mut last = self.last_sweep.lock();
        let is_due = last.is_none_or(|at| at.elapsed() >= ABANDONED_AFTER);
        if is_due {
            *last = Some(Instant::now());
        }
        is_due
    }

    /// Should the writer live after all, its move fails.
    async fn sweep(&self) -> Outcome<()> {
        let mut staged = self.entries(INCOMING.to_owned());
        while let Some(entry) = staged.try_next().await? {
            if !entry.is_folder && entry.modified.elapsed().is_ok_and(|age| age >= ABANDONED_AFTER) {
                self.remove(format!("{INCOMING}/{}", entry.name)).await?;
            }
        }
        Ok(())
    }

    async fn remove(&self, path: String) -> Outcome<()> {
        unless_missing(self.tree.remove_file(&path).await).map(drop)
    }
}

impl<T: Tree> Store for Staged<T> {
    fn put<'a>(&'a self, name: &'a str, bytes: Bytes) -> BoxFuture<'a, Outcome<()>> {
        Box::pin(async move {
            let staged = format!("{INCOMING}/{:032x}", rand::random::<u128>());
            if let Err(error) = self.publish(&staged, name, bytes).await {
                // If this fails as well, a sweep removes it.
                let _ = self.remove(staged).await;
                let kind = if error.kind == Fault::Missing { Fault::Unavailable } else { error.kind };
                return Err(StoreError::new(kind, name, error.cause));
            }
            if self.is_sweep_due()
                && let Err(error) = self.sweep().await
            {
                tracing::warn!(kind = ?error.kind, "cannot remove unfinished uploads from {INCOMING}");
            }
            Ok(())
        })
    }

    fn get<'a>(&'a self, name: &'a str, range: Option<Range<u64>>) -> BoxFuture<'a, Outcome<Bytes>> {
        Box::pin(self.tree.read(name, range))
    }

    fn list<'a>(&'a self, folder: &'a str) -> BoxStream<'a, Outcome<Listed>> {
        self.walk(folder.to_owned())
    }

    fn folders<'a>(&'a self, folder: &'a str) -> BoxFuture<'a, Outcome<Vec<String>>> {
        let entries = self.entries(folder.to_owned());
        Box::pin(
            entries.try_filter_map(|entry| future::ok(entry.is_folder.then_some(entry.name))).try_collect(),
        )
    }

    fn delete<'a>(&'a self, names: &'a [String]) -> BoxFuture<'a, Outcome<()>> {
        Box::pin(async move {
            let removals = stream::iter(names.to_vec()).map(|name| self.remove(name));
            removals.buffer_unordered(PARALLEL_DELETES).try_collect::<()>().await?;
            let folders: BTreeSet<&str> = names.iter().filter_map(|name| parent(name)).collect();
            for mut folder in folders {
                while self.tree.remove_folder(folder).await.is_ok() {
                    let Some(above) = parent(folder) else { break };
                    folder = above;
                }
            }
            Ok(())
        })
    }
}

fn parent(path: &str) -> Option<&str> {
    Some(path.rsplit_once('/')?.0)
}

fn unless_missing<T>(outcome: Outcome<T>) -> Outcome<Option<T>> {
    match outcome {
        Err(error) if error.kind == Fault::Missing => Ok(None),
        outcome => outcome.map(Some),
    }
}
