//! A directory as a store.

use std::fs::{self, File};
use std::ops::Range;
use std::slice;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::TryStreamExt;
use futures_util::future::join_all;
use kasen_store::{Fault, MemoryStore, Store, probe};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;

use crate::{listed, open};

fn directory() -> (TempDir, Arc<dyn Store>) {
    let root = TempDir::new().unwrap();
    let store = open(&format!("file://{}", root.path().display()), &[]).unwrap();
    (root, store)
}

#[derive(Clone, Debug)]
enum Call {
    Put(String, Vec<u8>),
    Get(String, Option<Range<u64>>),
    List(String),
    Folders(String),
    Delete(Vec<String>),
}

fn calls() -> impl Strategy<Value = Vec<Call>> {
    let (name, folder) = ("(ab?/){0,2}[xy]", "(ab?(/ab?)?/?)?");
    let range = prop::option::of((0..6u64, 0..6u64).prop_map(|(start, end)| start..end));
    let call = prop_oneof![
        (name, prop::collection::vec(any::<u8>(), 0..5)).prop_map(|(name, bytes)| Call::Put(name, bytes)),
        (name, range).prop_map(|(name, range)| Call::Get(name, range)),
        folder.prop_map(Call::List),
        folder.prop_map(Call::Folders),
        prop::collection::vec(name, 0..3).prop_map(Call::Delete),
    ];
    prop::collection::vec(call, 0..40)
}

async fn answer(store: &dyn Store, call: &Call) -> String {
    match call {
        Call::Put(name, bytes) => format!("{:?}", store.put(name, bytes.clone().into()).await),
        Call::Get(name, range) => format!("{:?}", store.get(name, range.clone()).await.map_err(|it| it.kind)),
        Call::List(folder) => format!("{:?}", listed(store, folder).await),
        Call::Folders(folder) => {
            let mut folders = store.folders(folder).await.unwrap();
            folders.sort();
            folders.join(" ")
        }
        Call::Delete(names) => format!("{:?}", store.delete(names).await),
    }
}

proptest! {
    #![proptest_config(Config { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn it_answers_as_the_store_in_memory_does(calls in calls()) {
        let ((_root, store), model) = (directory(), MemoryStore::default());
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            for call in &calls {
                assert_eq!(answer(&*store, call).await, answer(&model, call).await, "{call:?}");
            }
        });
    }
}

#[tokio::test]
async fn a_probe_leaves_nothing() {
    let (_root, store) = directory();
    probe(&*store, "node-1").await.unwrap();
    assert_eq!(store.folders("").await.unwrap(), [""; 0]);
}

#[tokio::test]
async fn a_long_listing_is_whole_and_leaves_out_hidden_files() {
    let (root, store) = directory();
    for name in (0..2500).map(|number| number.to_string()).chain([".nfs0001".to_owned()]) {
        File::create(root.path().join(name)).unwrap();
    }
    assert_eq!(listed(&*store, "").await.len(), 2500);
}

#[tokio::test]
async fn writers_outlast_the_removal_of_their_empty_folder() {
    let (_root, store) = directory();
    let store = &*store;
    let writer = |name: String| async move {
        for _ in 0..20 {
            store.put(&name, "bytes".into()).await.unwrap();
            assert_eq!(store.get(&name, None).await.unwrap(), "bytes");
            store.delete(slice::from_ref(&name)).await.unwrap();
        }
    };
    join_all(["a/b/one", "a/b/two", "a/c/three"].map(String::from).map(writer)).await;
}

#[tokio::test]
async fn an_unfinished_upload_is_invisible_and_goes_once_it_is_old() {
    let (root, store) = directory();
    let incoming = root.path().join(".incoming");
    fs::create_dir(&incoming).unwrap();
    File::create(incoming.join("young")).unwrap();
    let old = File::create(incoming.join("old")).unwrap();
    old.set_modified(SystemTime::now() - Duration::from_hours(2)).unwrap();
    assert_eq!(listed(&*store, "").await, []);

    store.put("object", "bytes".into()).await.unwrap();
    let left = Vec::from_iter(fs::read_dir(incoming).unwrap().map(|entry| entry.unwrap().file_name()));
    assert_eq!(left, ["young"]);
}

#[tokio::test]
async fn a_directory_that_has_gone_is_an_outage_and_not_an_empty_store() {
    let (root, store) = directory();
    fs::remove_dir(&root).unwrap();
    let errors = [
        store.put("a/x", "bytes".into()).await.unwrap_err(),
        store.get("a/x", None).await.unwrap_err(),
        store.list("a").try_collect::<Vec<_>>().await.unwrap_err(),
        store.folders("").await.unwrap_err(),
        store.delete(&["a/x".into()]).await.unwrap_err(),
    ];
    assert_eq!(errors.map(|error| error.kind), [Fault::Unavailable; 5]);
    assert!(!root.path().exists());
}

#[tokio::test]
async fn no_name_leads_out_of_the_prefix() {
    let outer = TempDir::new().unwrap();
    let (inner, beside) = (outer.path().join("inner"), outer.path().join("beside"));
    fs::create_dir(&inner).unwrap();
    fs::write(&beside, "kept").unwrap();
    let store = open(&format!("file://{}", inner.display()), &[]).unwrap();
    for name in ["../beside", "a/../../beside", beside.to_str().unwrap(), ""] {
        assert_eq!(store.get(name, None).await.unwrap_err().kind, Fault::Misconfigured);
        assert_eq!(store.put(name, "changed".into()).await.unwrap_err().kind, Fault::Misconfigured);
        assert_eq!(store.delete(&[name.into()]).await.unwrap_err().kind, Fault::Misconfigured);
    }
    assert_eq!(store.folders("..").await.unwrap_err().kind, Fault::Misconfigured);
    assert_eq!(fs::read_to_string(beside).unwrap(), "kept");
}
