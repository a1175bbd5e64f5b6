//! Finding out at the start whether a store allows all that Kasen will ask of it.

use std::slice;

use bytes::Bytes;
use futures_util::TryStreamExt;

use crate::{Fault, Listed, Store, StoreError};

/// Writes, reads, lists and deletes one object. No other node may use `unique` at the same time.
pub async fn probe(store: &dyn Store, unique: &str) -> Result<(), StoreError> {
    let folder = format!("probes/{unique}");
    let name = format!("{folder}/probe");
    let written = Bytes::from(format!("Kasen's probe {unique}"));
    let outcome = async {
        store.put(&name, written.clone()).await?;
        let read_back = read_back(store, &folder, &name, &written).await;
        read_back.and(store.delete(slice::from_ref(&name)).await)
    };
    outcome.await.map_err(|error| match error.kind {
        Fault::Missing => StoreError { kind: Fault::Misconfigured, ..error },
        _ => error,
    })
}

async fn read_back(store: &dyn Store, folder: &str, name: &str, written: &Bytes) -> Result<(), StoreError> {
    let misbehaves = |cause| Err(StoreError::new(Fault::Misconfigured, name, cause));
    if store.get(name, Some(1..written.len() as u64)).await? != written[1..] {
        return misbehaves("a range of what was just written reads back changed");
    }
    let listed: Vec<Listed> = store.list(folder).try_collect().await?;
    if !listed.iter().any(|found| found.name == name) {
        return misbehaves("what was just written is not listed");
    }
    Ok(())
}
