//! What the bucket alone can tell, and removing whole topics from it.

use std::collections::BTreeMap;
use std::str::FromStr;

use futures_util::{StreamExt, stream};
use kasen_store::{Fault, StoreError};
use kasen_wire::{LeaderEpoch, Timestamp, TopicId, Uuid};

use crate::format::{Home, Kind, Label, Name, Pointer, Root, Summary};
use crate::{Tier, TierError};

const PARALLEL_LOOKUPS: usize = 16;
/// A living leader may replace and collect a root between the listing and the read.
const ATTEMPTS: usize = 3;
/// The names that a purge holds at once.
const PURGE_STEP: usize = 10_000;

/// One life of a topic.
#[derive(Clone, Debug)]
pub struct Found {
    pub founding: Uuid,
    pub topic: TopicId,
    /// From the manifest that was written last.
    pub label: Label,
    pub written_at: Timestamp,
    /// The highest that any partition knows of.
    pub epoch: LeaderEpoch,
    /// Without those that have uploaded nothing, or are `unreadable`.
    pub partitions: BTreeMap<i32, Summary>,
    pub unreadable: BTreeMap<i32, TierError>,
}

impl Tier {
    /// A partition's newest manifest, with the highest leader epoch that it knows of.
    pub async fn newest(&self, home: &Home) -> Result<Option<(Summary, Label, LeaderEpoch)>, TierError> {
        let found = self.newest_root(home, None).await?;
        Ok(found.map(|(name, root)| (root.summary(name), root.label, name.epoch.max(root.last_epoch))))
    }

    /// The newest manifest, if it is later than `known`, which is not read.
    pub async fn newest_after(&self, home: &Home, known: Option<&str>) -> Result<Option<Summary>, TierError> {
        Ok(self.newest_root(home, known).await?.map(|(name, root)| root.summary(name)))
    }

    /// An older root never stands in for a damaged one: that would lose records without a word.
    async fn newest_root(&self, home: &Home, after: Option<&str>) -> Result<Option<(Name, Root)>, TierError> {
        let mut attempt = 1;
        loop {
            let mut newest = None;
            let note = |path: String| {
                newest = newest.max(home.name_of(&path));
                true
            };
            self.list(&home.roots(), note).await?;
            // Later manifests have greater names.
            let Some(name) = newest.filter(|name| Some(&*name.to_string()) > after) else { return Ok(None) };
            match self.load_root(&Pointer { home: home.clone(), manifest: name.to_string().into() }).await {
                Err(error) if error.is_missing() && attempt < ATTEMPTS => attempt += 1,
                outcome => return outcome.map(|root| Some((name, root))),
            }
        }
    }

    /// Objects without a root must not pass for a partition that was empty.
    async fn root_if_used(&self, home: &Home) -> Result<Option<(Name, Root)>, TierError> {
        let found = self.newest_root(home, None).await?;
        let mut is_used = false;
        if found.is_none() {
            let note = |path: String| {
                is_used = home.name_of(&path).is_some();
                !is_used
            };
            self.list(home.as_str(), note).await?;
        }
        if is_used {
            let cause = "the partition has other objects, so its manifest was lost or never finished";
            return Err(StoreError::new(Fault::Missing, &home.roots(), cause).into());
        }
        Ok(found)
    }

    /// Every topic of every cluster that has used the bucket.
    pub async fn catalogue(&self) -> Result<Vec<Found>, TierError> {
        let mut found = Vec::new();
        for founding in self.parsed_folders::<Uuid>("").await? {
            for topic in self.parsed_folders(&founding.to_string()).await? {
                found.extend(self.describe(founding, topic).await?);
            }
        }
        Ok(found)
    }

    async fn describe(&self, founding: Uuid, topic: TopicId) -> Result<Option<Found>, TierError> {
        let look_up = |partition: i32| async move {
            (partition, self.root_if_used(&Home::new(founding, topic, partition)).await)
        };
        let numbers = self.parsed_folders(&format!("{founding}/{topic}")).await?;
        let mut roots = stream::iter(numbers).map(look_up).buffered(PARALLEL_LOOKUPS);
        let (mut partitions, mut unreadable) = (BTreeMap::new(), BTreeMap::new());
        let (mut latest, mut epoch) = (None::<(Timestamp, Label)>, LeaderEpoch::NONE);
        while let Some((partition, outcome)) = roots.next().await {
            match outcome {
                Ok(None) => {}
                Ok(Some((name, root))) => {
                    partitions.insert(partition, root.summary(name));
                    epoch = epoch.max(name.epoch).max(root.last_epoch);
                    // Partitions are only ever added, whatever the clocks say.
                    let rank = (root.label.partitions, root.written_at);
                    if latest.as_ref().is_none_or(|(at, label)| (label.partitions, *at) < rank) {
                        latest = Some((root.written_at, root.label));
                    }
                }
                Err(error @ TierError::Store(_)) if !error.is_missing() => return Err(error),
                Err(error) => {
                    tracing::warn!(%error, "cannot read a manifest in the bucket");
                    unreadable.insert(partition, error);
                }
            }
        }
        Ok(latest.map(|(written_at, label)| Found {
            founding,
            topic,
            label,
            written_at,
            epoch,
            partitions,
            unreadable,
        }))
    }

    /// Other folders are not Kasen's.
    async fn parsed_folders<T: FromStr + Ord>(&self, folder: &str) -> Result<Vec<T>, TierError> {
        let mut parsed = Vec::from_iter(self.folders(folder).await?.iter().filter_map(|it| it.parse().ok()));
        parsed.sort();
        Ok(parsed)
    }

    /// Removes a topic's objects. Its roots go first, so that no restore finds one whose records are gone.
    pub async fn purge(&self, founding: Uuid, topic: TopicId) -> Result<(), TierError> {
        let partitions = self.parsed_folders(&format!("{founding}/{topic}")).await?;
        let homes =
            Vec::from_iter(partitions.into_iter().map(|partition| Home::new(founding, topic, partition)));
        for home in &homes {
            self.empty(home, &home.roots()).await?;
        }
        for home in &homes {
            self.empty(home, home.as_str()).await?;
        }
        Ok(())
    }

    async fn empty(&self, home: &Home, folder: &str) -> Result<(), TierError> {
        loop {
            let mut names = Vec::new();
            let note = |path: String| {
                names.extend(home.name_of(&path));
                names.len() < PURGE_STEP
            };
            self.list(folder, note).await?;
            names.sort_by_key(|name| (name.kind != Kind::Root, *name));
            self.delete(&Vec::from_iter(names.iter().map(|name| home.path(*name).to_string()))).await?;
            if names.len() < PURGE_STEP {
                return Ok(());
            }
        }
    }
}
