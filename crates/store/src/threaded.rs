//! Runs a real store on threads of its own, so that its TLS, hashing and waiting delay no client.

use std::num::NonZero;
use std::ops::Range;
use std::sync::Arc;
use std::thread::available_parallelism;

use bytes::Bytes;
use futures_util::future::{self, BoxFuture};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::options::Secrets;
use crate::{Fault, Listed, OpenError, Store, StoreError, is_valid_name};

const MAX_THREADS: usize = 8;
/// How far a listing runs ahead of its reader.
const LISTED_AHEAD: usize = 1000;

pub struct Threaded {
    store: Arc<dyn Store>,
    secrets: Secrets,
    threads: Handle,
    /// Taken on drop.
    runtime: Option<Runtime>,
}

impl Threaded {
    pub fn start(store: Arc<dyn Store>, secrets: Secrets) -> Result<Threaded, OpenError> {
        // With two, a read does not wait while an upload is hashed.
        let count = (available_parallelism().map_or(1, NonZero::get) / 2).clamp(2, MAX_THREADS);
        let runtime =
            Builder::new_multi_thread().worker_threads(count).thread_name("store").enable_all().build();
        let runtime = runtime
            .map_err(|error| OpenError(format!("cannot start the object store's threads: {error}")))?;
        Ok(Threaded { store, secrets, threads: runtime.handle().clone(), runtime: Some(runtime) })
    }

    async fn run<T: Send + 'static>(
        &self,
        name: &str,
        work: impl Future<Output = Result<T, StoreError>> + Send + 'static,
    ) -> Result<T, StoreError> {
        let outcome = AbortOnDropHandle::new(self.threads.spawn(work)).await;
        let outcome = outcome.unwrap_or_else(|error| Err(StoreError::new(Fault::Unavailable, name, error)));
        outcome.map_err(|error| self.cleaned(error))
    }

    fn cleaned(&self, error: StoreError) -> StoreError {
        StoreError { cause: self.secrets.clean(&error.cause), ..error }
    }
}

impl Drop for Threaded {
    fn drop(&mut self) {
        // A plain drop would wait for a hung disk, and panics in a task.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// Names also come from manifests, and must not lead out of the prefix.
fn checked(name: &str) -> Result<String, StoreError> {
    let invalid = || StoreError::new(Fault::Misconfigured, name, "no object can have this name");
    is_valid_name(name).then(|| name.to_owned()).ok_or_else(invalid)
}

fn checked_folder(folder: &str) -> Result<String, StoreError> {
    match folder.trim_end_matches('/') {
        "" => Ok(String::new()),
        folder => checked(folder),
    }
}

impl Store for Threaded {
    fn put<'a>(&'a self, name: &'a str, bytes: Bytes) -> BoxFuture<'a, Result<(), StoreError>> {
        let (store, checked) = (self.store.clone(), checked(name));
        Box::pin(self.run(name, async move { store.put(&checked?, bytes).await }))
    }

    fn get<'a>(
        &'a self,
        name: &'a str,
        range: Option<Range<u64>>,
    ) -> BoxFuture<'a, Result<Bytes, StoreError>> {
        // HTTP cannot ask for no bytes.
        if range.as_ref().is_some_and(Range::is_empty) {
            return Box::pin(async { self.get(name, Some(0..1)).await.map(|_| Bytes::new()) });
        }
        let (store, checked) = (self.store.clone(), checked(name));
        Box::pin(self.run(name, async move { store.get(&checked?, range).await }))
    }

    fn list<'a>(&'a self, folder: &'a str) -> BoxStream<'a, Result<Listed, StoreError>> {
        let (store, checked) = (self.store.clone(), checked_folder(folder));
        let (sender, mut receiver) = mpsc::channel(LISTED_AHEAD);
        let listing = self.run(folder, async move {
            let folder = checked?;
            let mut listing = store.list(&folder);
            while let Some(listed) = listing.try_next().await? {
                if is_valid_name(&listed.name) && sender.send(listed).await.is_err() {
                    break;
                }
            }
            Ok(None)
        });
        let found = stream::poll_fn(move |cx| receiver.poll_recv(cx)).map(|listed| Ok(Some(listed)));
        // Ends only with both, so a listing that broke off cannot pass for a whole one.
        stream::select(found, stream::once(listing)).try_filter_map(future::ok).boxed()
    }

    fn folders<'a>(&'a self, folder: &'a str) -> BoxFuture<'a, Result<Vec<String>, StoreError>> {
        let (store, checked) = (self.store.clone(), checked_folder(folder));
        Box::pin(self.run(folder, async move {
            let mut folders = store.folders(&checked?).await?;
            folders.retain(|name| is_valid_name(name));
            Ok(folders)
        }))
    }

    fn delete<'a>(&'a self, names: &'a [String]) -> BoxFuture<'a, Result<(), StoreError>> {
        let store = self.store.clone();
        let checked: Result<Vec<String>, _> = names.iter().map(|name| checked(name)).collect();
        Box::pin(
            self.run(names.first().map_or("", String::as_str), async move { store.delete(&checked?).await }),
        )
    }
}
