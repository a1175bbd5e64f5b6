//! The bucket and the metadata at one moment, read without faults.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::future::{BoxFuture, ready};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use kasen_env::Env;
use kasen_metadata::{Image, Tiered};
use kasen_store::{Listed, Store, StoreError};
use kasen_tier::{Home, Pointer, Summary, Tier, TierConfig, TierError};
use kasen_wire::{Offset, TopicPartition, records};

use super::bucket::{self, Objects};
use crate::story::{BROKEN, Story};

const CONFIG: TierConfig = TierConfig {
    cache_bytes: 1 << 20,
    max_pending_reads: 10,
    copy_bytes_per_second: None,
    fetch_bytes_per_second: None,
};

pub struct Survey {
    pub image: Arc<Image>,
    copy: Arc<Frozen>,
    tier: Arc<Tier>,
}

impl Survey {
    pub fn take(env: &Env, story: &Story) -> Survey {
        let copy = Arc::new(Frozen { objects: story.bucket.objects(), read: Mutex::default() });
        Survey {
            image: story.image.borrow().clone(),
            tier: Tier::new(env.clone(), copy.clone(), CONFIG),
            copy,
        }
    }

    /// The committed manifest, if there is one.
    pub fn committed(&self, partition: &TopicPartition) -> Option<(&Tiered, Pointer)> {
        let topic = self.image.topic(&partition.topic)?.id;
        let tiered = self.image.tiered(topic, partition.partition)?;
        let home = Home::new(self.image.founding_id(), topic, partition.partition);
        Some((tiered, Pointer { home, manifest: tiered.manifest.clone()? }))
    }

    /// The manifest that a restore would take.
    pub async fn newest(&self, home: &Home) -> Summary {
        whole(self.tier.newest(home).await).expect("the committed one is there").0
    }

    /// Reads all that a manifest leads to within `offsets`, and returns the batches.
    pub async fn read(&self, pointer: &Pointer, mut offsets: Range<Offset>) -> Vec<u8> {
        whole(self.tier.snapshot(pointer).await);
        let mut pieces = Vec::new();
        while !offsets.is_empty() {
            let prefix = whole(self.tier.prefix_before(pointer, offsets.clone()).await);
            offsets.end = prefix.offsets.start;
            pieces.insert(0, prefix.batches);
        }
        pieces.concat()
    }

    /// What a reader gets from the bucket before it goes on in a replica that has the `local` batches.
    pub async fn batches_before(&self, partition: &TopicPartition, local: &[u8]) -> Vec<u8> {
        let Some((tiered, pointer)) = self.committed(partition) else { return Vec::new() };
        let first = records::batches(local).next().map(|batch| batch.unwrap().base_offset());
        self.read(&pointer, tiered.start..first.map_or(tiered.end, |first| first.min(tiered.end))).await
    }

    /// The objects that no call has needed so far.
    pub fn unread(&self) -> Objects {
        let mut objects = self.copy.objects.clone();
        let read = self.copy.read.lock().unwrap();
        objects.retain(|name, _| !read.contains(name));
        objects
    }
}

fn whole<T>(outcome: Result<T, TierError>) -> T {
    outcome.unwrap_or_else(|error| panic!("{BROKEN}: a manifest dangles: {error}"))
}

/// Notes what is read, which shows what a manifest reaches without any knowledge of its format.
struct Frozen {
    objects: Objects,
    read: Mutex<BTreeSet<String>>,
}

impl Store for Frozen {
    fn put<'a>(&'a self, name: &'a str, _: Bytes) -> BoxFuture<'a, Result<(), StoreError>> {
        panic!("{BROKEN}: a reader writes {name}")
    }

    fn get<'a>(
        &'a self,
        name: &'a str,
        range: Option<Range<u64>>,
    ) -> BoxFuture<'a, Result<Bytes, StoreError>> {
        self.read.lock().unwrap().insert(name.to_owned());
        ready(bucket::get(&self.objects, name, range)).boxed()
    }

    fn list<'a>(&'a self, folder: &'a str) -> BoxStream<'a, Result<Listed, StoreError>> {
        stream::iter(bucket::list(&self.objects, folder)).map(Ok).boxed()
    }

    fn folders<'a>(&'a self, folder: &'a str) -> BoxFuture<'a, Result<Vec<String>, StoreError>> {
        ready(Ok(bucket::folders(&self.objects, folder))).boxed()
    }

    fn delete<'a>(&'a self, names: &'a [String]) -> BoxFuture<'a, Result<(), StoreError>> {
        panic!("{BROKEN}: a reader deletes {names:?}")
    }
}
