//! Records in an object store, for snapshots and savepoints.
//!
//! Every object is one record batch in Kafka's format, which brings its compression and its checksum.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use kasen_store::{Store, StoreError};
use kasen_wire::Timestamp;
use kasen_wire::records::{Batch, BatchBuilder, BatchError, BatchOptions, Compression, Record, RecordIter};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::register::parse;
use crate::engine::{Input, plain_records};
use crate::{Config, Error, Result};

/// A part is closed once it has this much, before compression.
pub(super) const PART_BYTES: usize = 1 << 20;
const PARTS_AHEAD: usize = 2;
const MANIFEST: &str = "manifest";

/// A folder of numbered parts. It counts once it has a manifest, which is written last.
#[derive(Clone)]
pub(super) struct Folder {
    store: Arc<dyn Store>,
    path: String,
}

/// An object that has been read, and not yet checked.
pub(super) struct Part {
    name: String,
    pub bytes: Bytes,
}

/// The store words its errors for a broker's settings.
fn reworded(error: impl ToString) -> Error {
    Error::Snapshot(
        error
            .to_string()
            .replace("remote.storage.url", "snapshots.url")
            .replace("remote.storage.option.*", "snapshots.options"),
    )
}

pub(super) fn new_part() -> BatchBuilder {
    BatchBuilder::new(BatchOptions { compression: Compression::Lz4, ..BatchOptions::default() })
}

impl Folder {
    /// The application's own, if it has a store.
    pub fn root(config: &Config) -> Result<Option<Folder>> {
        let Some(snapshots) = &config.snapshots else { return Ok(None) };
        let store = kasen_store::open(&snapshots.url, &snapshots.options).map_err(reworded)?;
        Ok(Some(Folder { store, path: config.application_id.clone() }))
    }

    pub fn join(&self, name: impl std::fmt::Display) -> Folder {
        Folder { store: self.store.clone(), path: format!("{}/{name}", self.path) }
    }

    /// The names of the folders within it.
    pub async fn folders(&self) -> Result<Vec<String>> {
        self.store.folders(&self.path).await.map_err(reworded)
    }

    pub async fn put(&self, number: u32, part: Bytes) -> Result<()> {
        self.store.put(&self.join(number).path, part).await.map_err(reworded)
    }

    pub fn parts(&self, count: u32) -> impl Stream<Item = Result<Part>> + Send + Unpin + use<> {
        let folder = self.clone();
        // Tasks of their own go on downloading while the reader is busy.
        let get = move |number| {
            let object = folder.join(number);
            tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async move {
                object.get().await.map_err(reworded)
            }))
        };
        stream::iter(0..count).map(get).buffered(PARTS_AHEAD).map(|part| part.map_err(reworded)?)
    }

    async fn get(self) -> Result<Part, StoreError> {
        Ok(Part { bytes: self.store.get(&self.path, None).await?, name: self.path })
    }

    pub async fn put_manifest(&self, manifest: &impl Serialize) -> Result<()> {
        let mut batch = BatchBuilder::new(BatchOptions::default());
        batch.push(
            Timestamp(0),
            None,
            Some(&serde_json::to_vec(manifest).expect("a manifest is plain data")),
            &[],
        );
        self.store.put(&self.join(MANIFEST).path, batch.finish().into()).await.map_err(reworded)
    }

    pub async fn manifest<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let (part, mut json) = match self.join(MANIFEST).get().await {
            Err(error) if error.kind == kasen_store::Fault::Missing => return Ok(None),
            part => (part.map_err(reworded)?, Vec::new()),
        };
        part.each_record(|record| {
            json.extend(record.value.unwrap_or_default());
            Ok(())
        })?;
        parse(&part.name, &json).map(Some)
    }

    /// Manifests go first, so that what is left of an interrupted deletion does not count.
    pub async fn delete(&self) -> Result<()> {
        let names: Vec<String> =
            self.store.list(&self.path).map_ok(|object| object.name).try_collect().await.map_err(reworded)?;
        let (manifests, parts): (Vec<_>, Vec<_>) =
            names.into_iter().partition(|name| name.ends_with(MANIFEST));
        self.store.delete(&manifests).await.map_err(reworded)?;
        self.store.delete(&parts).await.map_err(reworded)
    }
}

impl Part {
    pub fn each_record(&self, mut take: impl FnMut(Record<'_>) -> Result<()>) -> Result<()> {
        let (header, plain) = self.verified().and_then(plain_records).map_err(|error| self.damaged(error))?;
        RecordIter::new(&header, &plain)
            .try_for_each(|record| take(record.map_err(|error| self.damaged(error))?))
    }

    pub fn inputs(&self) -> Result<Vec<Input>> {
        let mut inputs = Vec::new();
        let decoded =
            self.verified().and_then(|bytes| Input::decode(0, bytes, i64::MIN, |input| inputs.push(input)));
        decoded.map(|()| inputs).map_err(|error| self.damaged(error))
    }

    fn verified(&self) -> Result<&Bytes, BatchError> {
        Batch::parse(&self.bytes)?.verify_checksum().map(|()| &self.bytes)
    }

    fn damaged(&self, error: BatchError) -> Error {
        Error::Snapshot(format!("the object {} is damaged: {error}", self.name))
    }
}
