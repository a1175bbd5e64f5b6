//! A store in memory, for tests. It has no threads and never waits.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;

use crate::{Fault, Listed, Store, StoreError, prefix_of, within};

#[derive(Default)]
pub struct MemoryStore {
    objects: Mutex<BTreeMap<String, Bytes>>,
}

impl MemoryStore {
    pub fn objects(&self) -> BTreeMap<String, Bytes> {
        self.objects.lock().clone()
    }

    fn under(&self, prefix: &str) -> Vec<Listed> {
        let objects = self.objects.lock();
        let found = objects.range(prefix.to_owned()..).take_while(|(name, _)| name.starts_with(prefix));
        found.map(|(name, bytes)| Listed { name: name.clone(), size: bytes.len() as u64 }).collect()
    }
}

impl Store for MemoryStore {
    fn put<'a>(&'a self, name: &'a str, bytes: Bytes) -> BoxFuture<'a, Result<(), StoreError>> {
        Box::pin(async move {
            self.objects.lock().insert(name.to_owned(), bytes);
            Ok(())
        })
    }

    fn get<'a>(
        &'a self,
        name: &'a str,
        range: Option<Range<u64>>,
    ) -> BoxFuture<'a, Result<Bytes, StoreError>> {
        Box::pin(async move {
            let found = self.objects.lock().get(name).cloned();
            let bytes = found.ok_or_else(|| StoreError::new(Fault::Missing, name, "not in memory"))?;
            let Range { start, end } = within(range, bytes.len() as u64);
            // A copy, as from a real store, so that a cached part does not share the whole object.
            Ok(Bytes::copy_from_slice(&bytes[start as usize..end as usize]))
        })
    }

    fn list<'a>(&'a self, folder: &'a str) -> BoxStream<'a, Result<Listed, StoreError>> {
        async move { stream::iter(self.under(&prefix_of(folder))).map(Ok) }.flatten_stream().boxed()
    }

    fn folders<'a>(&'a self, folder: &'a str) -> BoxFuture<'a, Result<Vec<String>, StoreError>> {
        Box::pin(async move {
            let prefix = prefix_of(folder);
            let first_part = |it: &Listed| Some(it.name[prefix.len()..].split_once('/')?.0.to_owned());
            let found: BTreeSet<String> = self.under(&prefix).iter().filter_map(first_part).collect();
            Ok(Vec::from_iter(found))
        })
    }

    fn delete<'a>(&'a self, names: &'a [String]) -> BoxFuture<'a, Result<(), StoreError>> {
        Box::pin(async move {
            let mut objects = self.objects.lock();
            for name in names {
                objects.remove(name);
            }
            Ok(())
        })
    }
}
