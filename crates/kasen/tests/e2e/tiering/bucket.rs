//! A bucket whose objects are files, so that a test can look at them and damage them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::s3::{self, Condition, StandIn};
use crate::harness::*;

/// Everything that tiering waits for comes soon.
const EAGER: &[(&str, &str)] = &[
    ("remote.log.manager.task.interval.ms", "20"),
    ("remote.log.manager.task.retry.backoff.ms", "20"),
    ("remote.log.manager.task.retry.backoff.max.ms", "100"),
    ("remote.storage.collection.grace.ms", "200"),
    ("remote.fetch.max.wait.ms", "30000"),
    ("log.initial.task.delay.ms", "20"),
    ("log.retention.check.interval.ms", "20"),
    ("log.cleaner.backoff.ms", "20"),
    ("transaction.state.log.num.partitions", "1"),
];

/// Declare it before its cluster, so that it lasts longer.
pub struct Bucket {
    stand_in: Option<StandIn>,
    root: TempDir,
}

impl Bucket {
    /// Reached by a `file://` url.
    pub fn directory() -> Bucket {
        Bucket { stand_in: None, root: TempDir::new().unwrap() }
    }

    /// Reached by an `s3://` url on loopback, which allows [`Bucket::set`].
    pub fn s3() -> Bucket {
        let root = TempDir::new().unwrap();
        Bucket { stand_in: Some(StandIn::start(root.path())), root }
    }

    /// What a node needs to use it.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        let mut settings = Vec::from_iter(EAGER.iter().map(|&(key, value)| (key, value.to_owned())));
        match &self.stand_in {
            None => settings.push(("remote.storage.url", format!("file://{}", self.root.path().display()))),
            Some(stand_in) => settings.extend([
                ("remote.storage.url", format!("s3://{}", s3::BUCKET)),
                ("remote.storage.option.endpoint", stand_in.endpoint()),
                ("remote.storage.option.region", "us-east-1".into()),
                ("remote.storage.option.access_key_id", s3::KEY_ID.into()),
                ("remote.storage.option.secret_access_key", s3::SECRET.into()),
            ]),
        }
        settings
    }

    /// A cluster that uses it, and has no nodes yet.
    pub fn cluster(&self) -> ClusterBuilder {
        self.settings().iter().fold(Cluster::builder(), |builder, (key, value)| builder.set(key, value))
    }

    /// Node 1 alone.
    pub fn lone(&self) -> ClusterBuilder {
        self.cluster().combined(&[1])
    }

    /// The controller runs apart, so that a broker's fault leaves the quorum alone.
    pub fn three_brokers(&self) -> ClusterBuilder {
        self.cluster().controllers(&[100]).brokers(&[1, 2, 3])
    }

    /// Names and sizes.
    pub fn objects(&self) -> BTreeMap<String, u64> {
        let mut objects = files_under(self.root.path());
        // Where a directory store writes an object before it appears.
        objects.retain(|name, _| !name.starts_with('.'));
        objects
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn set(&self, condition: Condition) {
        self.stand_in().set(condition);
    }

    /// How many have arrived since the last [`Bucket::set`].
    pub fn requests(&self) -> usize {
        self.stand_in().requests()
    }

    fn stand_in(&self) -> &StandIn {
        self.stand_in.as_ref().expect("the bucket was made by Bucket::s3")
    }
}

/// By their paths from `root`. One that goes meanwhile is left out.
pub(super) fn files_under(root: &Path) -> BTreeMap<String, u64> {
    let (mut files, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            if metadata.is_dir() {
                folders.push(entry.path());
            } else {
                files.insert(entry.path().strip_prefix(root).unwrap().display().to_string(), metadata.len());
            }
        }
    }
    files
}
