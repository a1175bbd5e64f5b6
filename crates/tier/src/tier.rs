//! A node's way to the bucket. Every request passes here and is counted; nothing here is cached.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use kasen_env::{Blocking, Env};
use kasen_log::Aborted;
use kasen_store::Store;
use kasen_wire::Offset;
use prometheus_client::registry::Registry;

use crate::TierError;
use crate::compact::Lanes;
use crate::format::{self, Aborts, Chunk, Home, Object, Page, PageRef, Pointer, Root};
use crate::metrics::{Metrics, Request};
use crate::pace::Pace;
use crate::read::{Cache, overlap};

const THREADS: usize = 4;
const PARALLEL_CHECKS: usize = 8;
/// As many as S3 takes in one request.
pub const MAX_DELETES: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TierConfig {
    pub cache_bytes: u64,
    pub max_pending_reads: usize,
    pub copy_bytes_per_second: Option<u64>,
    pub fetch_bytes_per_second: Option<u64>,
}

pub struct Tier {
    pub(crate) env: Env,
    /// For checksums and the like, which would hold up an event loop.
    pub(crate) pool: Blocking,
    pub(crate) copy_pace: Pace,
    pub(crate) fetch_pace: Pace,
    pub(crate) lanes: Lanes,
    pub(crate) cache: Cache,
    store: Arc<dyn Store>,
    metrics: Metrics,
}

impl Tier {
    pub fn new(env: Env, store: Arc<dyn Store>, config: TierConfig) -> Arc<Tier> {
        Arc::new(Tier {
            pool: env.scheduler.blocking_pool("tier", THREADS),
            copy_pace: Pace::new(config.copy_bytes_per_second),
            fetch_pace: Pace::new(config.fetch_bytes_per_second),
            cache: Cache::new(&config),
            lanes: Lanes::default(),
            metrics: Metrics::new(),
            env,
            store,
        })
    }

    pub fn configure(&self, config: TierConfig) {
        self.copy_pace.set_rate(config.copy_bytes_per_second);
        self.fetch_pace.set_rate(config.fetch_bytes_per_second);
        self.cache.configure(&config);
    }

    pub fn register(&self, registry: &mut Registry) {
        self.metrics.register(registry);
        self.cache.register(registry);
    }

    /// Whether the store answers, and has this manifest and its objects for `offsets`, each in its full length.
    pub async fn confirm(&self, pointer: &Pointer, offsets: Range<Offset>) -> Result<(), TierError> {
        let (root, home) = (self.load_root(pointer).await?, &pointer.home);
        for page in root.pages.iter().filter(|page| overlap(&page.offsets, &offsets)) {
            let mut objects = self.load_page(home, page).await?.objects;
            objects.retain(|object| overlap(&object.offsets, &offsets));
            let checks = stream::iter(objects).map(|object| self.confirm_object(home, object));
            checks.buffered(PARALLEL_CHECKS).try_collect::<()>().await?;
        }
        Ok(())
    }

    async fn confirm_object(&self, home: &Home, object: Object) -> Result<(), TierError> {
        let path = home.path(object.name);
        if self.get(&path, Some(object.size - 1..object.size)).await?.is_empty() {
            return Err(TierError::damaged(&path, "it is cut short"));
        }
        self.load_aborted(home, &object).await.map(drop)
    }

    /// The bucket's end, and what a log needs in order to begin there.
    pub async fn snapshot(&self, pointer: &Pointer) -> Result<(Offset, Bytes), TierError> {
        let root = self.load_root(pointer).await?;
        let snapshot: Vec<u8> = self.load(&pointer.home.path(root.snapshot)).await?;
        Ok((root.end, snapshot.into()))
    }

    /// The same for one that has no other source. A lost snapshot must not keep sound records from being served,
    /// so it counts as empty.
    pub async fn snapshot_or_blank(&self, pointer: &Pointer) -> Result<(Offset, Bytes), TierError> {
        match self.snapshot(pointer).await {
            Err(error) if error.is_loss() => {
                // Collection takes the root first, so this also tells a loss from an outdated pointer.
                let end = self.load_root(pointer).await?.end;
                tracing::error!(%error, "going on without the producers and epochs of the records in the bucket");
                Ok((end, Bytes::new()))
            }
            outcome => outcome,
        }
    }

    pub(crate) async fn load_root(&self, pointer: &Pointer) -> Result<Root, TierError> {
        let path = pointer.path();
        let root: Root = self.load(&path).await?;
        if !root.is_sound() {
            return Err(TierError::damaged(&path, "its offsets or sizes are impossible"));
        }
        Ok(root)
    }

    pub(crate) async fn load_page(&self, home: &Home, reference: &PageRef) -> Result<Page, TierError> {
        let path = home.path(reference.name);
        let page: Page = self.load(&path).await?;
        if !page.is_sound() || page.reference(reference.name, reference.size).as_ref() != Some(reference) {
            return Err(TierError::damaged(&path, "it is not the page that the manifest describes"));
        }
        Ok(page)
    }

    pub(crate) async fn load_aborted(&self, home: &Home, object: &Object) -> Result<Vec<Aborted>, TierError> {
        match &object.aborts {
            Aborts::Inline(aborted) => Ok(aborted.clone()),
            Aborts::Apart { name, .. } => self.load(&home.path(*name)).await,
        }
    }

    /// All of it, verified.
    pub(crate) async fn load_records(&self, home: &Home, object: &Object) -> Result<Bytes, TierError> {
        let (path, chunks) = (home.path(object.name), object.chunks.clone());
        let bytes = self.get(&path, None).await?;
        self.pool.run(move || Chunk::verify(&chunks, &path, &bytes).map(|()| bytes)).await
    }

    pub(crate) async fn load<T: serde::de::DeserializeOwned>(&self, path: &str) -> Result<T, TierError> {
        format::decode(path, &self.get(path, None).await?)
    }

    pub(crate) async fn get(&self, path: &str, range: Option<Range<u64>>) -> Result<Bytes, TierError> {
        let bytes = self.metrics.measure(Request::Get, self.store.get(path, range)).await?;
        self.metrics.downloaded.inc_by(bytes.len() as u64);
        Ok(bytes)
    }

    pub(crate) async fn put(&self, path: &str, bytes: Bytes) -> Result<(), TierError> {
        let size = bytes.len() as u64;
        self.metrics.measure(Request::Put, self.store.put(path, bytes)).await?;
        self.metrics.uploaded.inc_by(size);
        Ok(())
    }

    /// Shows `visit` the path of each object below `folder`, in any order, until it returns false.
    pub(crate) async fn list(
        &self,
        folder: &str,
        mut visit: impl FnMut(String) -> bool,
    ) -> Result<(), TierError> {
        let walk = async {
            let mut listing = self.store.list(folder);
            while let Some(listed) = listing.next().await
                && visit(listed?.name)
            {}
            Ok(())
        };
        Ok(self.metrics.measure(Request::List, walk).await?)
    }

    pub(crate) async fn folders(&self, folder: &str) -> Result<Vec<String>, TierError> {
        Ok(self.metrics.measure(Request::List, self.store.folders(folder)).await?)
    }

    pub(crate) async fn delete(&self, paths: &[String]) -> Result<(), TierError> {
        for some in paths.chunks(MAX_DELETES) {
            self.metrics.measure(Request::Delete, self.store.delete(some)).await?;
        }
        Ok(())
    }
}
