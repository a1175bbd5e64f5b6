//! The corners of the `Store` interface, in which servers differ.

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use kasen_store::{Fault, Listed, Store};

use crate::interop::expect::{same, same_items};

/// As large as Kasen's objects get.
const LARGE: usize = 16 << 20;

/// Begins and ends with an empty store.
pub async fn check(store: &dyn Store) -> Result<()> {
    let mut objects =
        vec![("a/b/-_empty.0".to_owned(), Vec::new()), ("a/digits".into(), "0123456789".into())];
    objects.extend((10..30).map(|number| (format!("a/many/{number}"), vec![number])));
    objects.push(("ab/large".into(), (0..=250).cycle().take(LARGE).collect()));
    store.put("a/digits", "to be replaced".into()).await?;
    for (name, bytes) in &objects {
        store.put(name, bytes.clone().into()).await?;
        same(store.get(name, None).await? == *bytes, true)
            .with_context(|| format!("whether {name} is whole"))?;
    }
    for (range, part) in
        [(0..10, "0123456789"), (3..5, "34"), (8..99, "89"), (4..4, ""), (10..12, ""), (50..60, "")]
    {
        let found = store.get("a/digits", Some(range.clone())).await;
        found.map_err(Into::into).and_then(|it| same(it, part)).with_context(|| format!("in {range:?}"))?;
    }
    for range in [None, Some(0..1)] {
        same(store.get("a/absent", range).await.map_err(|error| error.kind), Err(Fault::Missing))?;
    }

    let all = objects.iter().map(|(name, bytes)| Listed { name: name.clone(), size: bytes.len() as u64 });
    let all = Vec::from_iter(all);
    same_items(&listed(store, "").await?, &all)?;
    same_items(&listed(store, "a").await?, &all[..all.len() - 1])?;
    same(listed(store, "absent/").await?, [])?;
    for (folder, expected) in [("", &["a", "ab"][..]), ("a/", &["b", "many"]), ("absent", &[])] {
        let mut found = store.folders(folder).await?;
        found.sort();
        same(found, expected)?;
    }

    store.delete(&[]).await?;
    store.delete(&["absent/too".into()]).await?;
    store.delete(&["a/absent".into(), "a/digits".into()]).await?;
    same(listed(store, "").await?.len(), all.len() - 1)?;
    store.delete(&Vec::from_iter(all.into_iter().map(|object| object.name))).await?;
    same(listed(store, "").await?, [])?;
    same(store.folders("").await?, [""; 0])
}

async fn listed(store: &dyn Store, folder: &str) -> Result<Vec<Listed>> {
    let mut objects: Vec<Listed> = store.list(folder).try_collect().await?;
    objects.sort();
    Ok(objects)
}
