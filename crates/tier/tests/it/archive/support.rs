//! A log, a store that can fail, and the part of the cluster that commits manifests.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use kasen_env::Env;
use kasen_env::sim::{Machine, START_MS};
use kasen_log::{Aborted, DirectoryConfig, Log, LogConfig, LogDirectory, LogId};
use kasen_store::{Fault, Listed, MemoryStore, Store, StoreError};
use kasen_tier::{Archive, Draft, Home, Label, Pointer, Summary, Tier, TierConfig, TierError};
use kasen_wire::records::{Batch, BatchBuilder, BatchOptions, Marker, Outcome, Producer, batches};
use kasen_wire::{LeaderEpoch, NodeId, Offset, ProducerId, Timestamp, TopicPartition, Uuid};

pub const GRACE: Duration = Duration::from_secs(600);
pub const FOUNDING: Uuid = Uuid([1; 16]);
pub const TOPIC: Uuid = Uuid([2; 16]);
pub const CONFIG: TierConfig = TierConfig {
    cache_bytes: 64 << 20,
    max_pending_reads: 16,
    copy_bytes_per_second: None,
    fetch_bytes_per_second: None,
};

pub fn home() -> Home {
    Home::new(FOUNDING, TOPIC, 0)
}

pub fn label() -> Label {
    Label { topic: "events".into(), partitions: 1, configs: BTreeMap::new() }
}

/// Each request takes a millisecond.
pub struct Shaky {
    pub inner: Arc<MemoryStore>,
    /// One request in that many fails, half of them after taking effect. 0 is none.
    pub failing: AtomicU64,
    pub requests: AtomicU64,
    env: Env,
}

impl Shaky {
    async fn pass<T>(&self, name: &str, call: BoxFuture<'_, Result<T, StoreError>>) -> Result<T, StoreError> {
        self.requests.fetch_add(1, Ordering::Relaxed);
        tokio::time::sleep(Duration::from_millis(1)).await;
        if self.env.random.u64().checked_rem(self.failing.load(Ordering::Relaxed)) != Some(0) {
            return call.await;
        }
        if self.env.random.u64().is_multiple_of(2) {
            call.await?;
        }
        Err(StoreError::new(Fault::Unavailable, name, "by the test's wish"))
    }
}

impl Store for Shaky {
    fn put<'a>(&'a self, name: &'a str, bytes: Bytes) -> BoxFuture<'a, Result<(), StoreError>> {
        Box::pin(self.pass(name, self.inner.put(name, bytes)))
    }

    fn get<'a>(
        &'a self,
        name: &'a str,
        range: Option<Range<u64>>,
    ) -> BoxFuture<'a, Result<Bytes, StoreError>> {
        Box::pin(self.pass(name, self.inner.get(name, range)))
    }

    fn list<'a>(&'a self, folder: &'a str) -> BoxStream<'a, Result<Listed, StoreError>> {
        self.requests.fetch_add(1, Ordering::Relaxed);
        self.inner.list(folder)
    }

    fn folders<'a>(&'a self, folder: &'a str) -> BoxFuture<'a, Result<Vec<String>, StoreError>> {
        Box::pin(self.pass(folder, self.inner.folders(folder)))
    }

    fn delete<'a>(&'a self, names: &'a [String]) -> BoxFuture<'a, Result<(), StoreError>> {
        Box::pin(self.pass("", self.inner.delete(names)))
    }
}

pub struct Site {
    pub env: Env,
    pub log: Arc<Log>,
    pub store: Arc<Shaky>,
    pub tier: Arc<Tier>,
    pub committed: Option<Summary>,
    pub epoch: LeaderEpoch,
    /// The first offset of each producer's open transaction.
    open: BTreeMap<i64, Offset>,
    aborted: Vec<Aborted>,
    _directory: Arc<LogDirectory>,
}

impl Site {
    /// Each batch gets a segment.
    pub async fn new() -> Site {
        Site::with(1, 100).await
    }

    pub async fn with(seed: u64, segment_bytes: u64) -> Site {
        let env = Machine::new(seed).env();
        let directory = LogDirectory::open(&env, Path::new("/data"), NodeId(1), DirectoryConfig::default())
            .await
            .unwrap();
        let id = LogId { partition: TopicPartition::new("events", 0), topic_id: TOPIC };
        let config = LogConfig { segment_bytes, is_tiered: true, ..LogConfig::default() };
        let log = directory.open_log(id, Arc::new(config)).await.unwrap();
        let (inner, failing, requests) = Default::default();
        let store = Arc::new(Shaky { inner, failing, requests, env: env.clone() });
        let tier = Tier::new(env.clone(), store.clone(), CONFIG);
        let (committed, open, aborted) = Default::default();
        Site { env, log, store, tier, committed, epoch: LeaderEpoch(0), open, aborted, _directory: directory }
    }

    /// Stores it as a follower would, after a gap of that many offsets.
    pub async fn place(&self, built: Vec<u8>, gap: i64) -> Offset {
        let (batch, offset) = (Batch::parse(&built).unwrap(), self.log.offsets().end + gap);
        let mut header = batch.header();
        header.set_base_offset(offset);
        header.set_leader_epoch(self.epoch);
        let placed = Bytes::from([header.as_bytes(), batch.body()].concat());
        self.log.append_replicated(&placed, self.epoch).await.unwrap();
        self.log.note_committed(self.log.offsets().end);
        offset
    }

    /// A batch of two records, whose time is its offset after the clock's start.
    async fn write(&self, options: BatchOptions, value_bytes: usize, gap: i64) -> Offset {
        let (mut builder, offset) = (BatchBuilder::new(options), self.log.offsets().end + gap);
        for _ in 0..2 {
            builder.push(Timestamp(START_MS + offset.0), None, Some(&vec![offset.0 as u8; value_bytes]), &[]);
        }
        self.place(builder.finish(), gap).await
    }

    pub async fn append(&self, batches: usize, value_bytes: usize) {
        for _ in 0..batches {
            self.write(BatchOptions::default(), value_bytes, 0).await;
        }
    }

    pub async fn append_after_gap(&self, gap: i64) {
        self.write(BatchOptions::default(), 8, gap).await;
    }

    pub async fn transact(&mut self, id: i64) {
        let (producer_id, base_sequence) = (ProducerId(id), self.log.offsets().end.0 as i32);
        let options = BatchOptions {
            producer_id,
            producer_epoch: 0,
            base_sequence,
            transactional: true,
            ..Default::default()
        };
        let offset = self.write(options, 8, 0).await;
        self.open.entry(id).or_insert(offset);
    }

    pub async fn end(&mut self, id: i64, outcome: Outcome) {
        let Some(first_offset) = self.open.remove(&id) else { return };
        let marker =
            Marker { producer: Producer { id: ProducerId(id), epoch: 0 }, outcome, coordinator_epoch: 0 };
        let marker_offset = self.place(marker.to_batch(Timestamp(START_MS)), 0).await;
        if outcome == Outcome::Abort {
            self.aborted.push(Aborted { producer: ProducerId(id), first_offset, marker_offset });
        }
    }

    pub async fn try_open(&self) -> Result<Archive, TierError> {
        Archive::open(&self.tier, home(), self.epoch, self.committed.as_ref().map(|it| &*it.manifest)).await
    }

    /// For the leader of a new epoch.
    pub async fn elect(&mut self) -> Archive {
        self.epoch.0 += 1;
        self.try_open().await.unwrap()
    }

    /// The closed and stable segments that follow `after`.
    pub fn due(&self, after: Option<&Summary>) -> Range<Offset> {
        let start = after.map_or(Offset(0), |it| it.start.max(it.end));
        let stable = self.log.last_stable(self.log.offsets().end);
        let ends = self.log.closed_segments().into_iter().map(|segment| segment.end);
        start..ends.filter(|end| *end <= stable).fold(start, Ord::max)
    }

    pub async fn draft_after(
        &self,
        archive: &mut Archive,
        after: Option<&Summary>,
    ) -> Result<Draft, TierError> {
        archive.upload(&self.log, self.due(after), after.map_or(Offset(0), |it| it.start), &label()).await
    }

    pub async fn draft(&self, archive: &mut Archive) -> Draft {
        self.draft_after(archive, self.committed.as_ref()).await.unwrap()
    }

    pub fn commit(&mut self, archive: &mut Archive, draft: Draft) {
        self.committed = Some(draft.summary().clone());
        archive.accept(draft);
    }

    pub async fn upload_all(&mut self, archive: &mut Archive) {
        while !self.due(self.committed.as_ref()).is_empty() {
            let draft = self.draft(archive).await;
            self.commit(archive, draft);
        }
    }

    pub async fn trim(&mut self, archive: &mut Archive, start: i64) {
        if let Some(draft) = archive.trim(Offset(start), &label()).await.unwrap() {
            self.commit(archive, draft);
        }
    }

    /// Takes turns until no garbage is left.
    pub async fn settle(&mut self, archive: &mut Archive) {
        for _ in 0..5 {
            self.trim(archive, 0).await;
            if archive.collect(GRACE).await.unwrap() {
                return;
            }
            tokio::time::sleep(GRACE).await;
        }
        panic!("collection does not end");
    }

    /// Those of one home whose names end so.
    pub fn objects_in(&self, home: &Home, suffix: &str) -> BTreeMap<String, Bytes> {
        let mut objects = self.store.inner.objects();
        objects.retain(|name, _| name.starts_with(&format!("{}/", home.as_str())) && name.ends_with(suffix));
        objects
    }

    pub fn objects(&self, suffix: &str) -> BTreeMap<String, Bytes> {
        self.objects_in(&home(), suffix)
    }

    pub fn requests(&self) -> u64 {
        self.store.requests.load(Ordering::Relaxed)
    }

    pub async fn local(&self, offsets: Range<Offset>) -> Vec<u8> {
        let (mut bytes, mut next) = (Vec::new(), offsets.start);
        loop {
            let part = self.log.read_bytes(next, offsets.end, 1 << 20).await.unwrap();
            let Some(last) = batches(&part).last() else { return bytes };
            next = last.unwrap().next_offset();
            bytes.extend_from_slice(&part);
        }
    }

    /// Checks, with nothing cached, that the manifest gives the log's batches, aborts and snapshot.
    pub async fn check(&self, home: Home, summary: &Summary) {
        let tier = Tier::new(self.env.clone(), self.store.inner.clone(), CONFIG);
        let pointer = Pointer { home, manifest: summary.manifest.clone() };
        assert_eq!(tier.snapshot(&pointer).await.unwrap().0, summary.end);
        let mut end = summary.end;
        while summary.start < end {
            let piece = tier.prefix_before(&pointer, summary.start..end).await.unwrap();
            assert!(piece.batches == self.local(piece.offsets.clone()).await, "{:?} differ", piece.offsets);
            for batch in batches(&piece.batches).map(Result::unwrap) {
                let covers = |it: &&Aborted| {
                    it.producer == batch.producer_id()
                        && (it.first_offset..=it.marker_offset).contains(&batch.base_offset())
                };
                assert_eq!(piece.aborted.iter().find(covers), self.aborted.iter().find(covers));
            }
            end = piece.offsets.start;
        }
    }

    pub async fn check_committed(&self) {
        self.check(home(), self.committed.as_ref().unwrap()).await;
    }

    /// Checks that the home holds just as many objects as a copy of its manifest needs.
    pub async fn check_no_garbage(&self) {
        let elsewhere = Home::new(FOUNDING, Uuid::from_random(self.env.random.bytes()), 0);
        if let Some(summary) = &self.committed {
            let origin = Pointer { home: home(), manifest: summary.manifest.clone() };
            let mut copy = Archive::open(&self.tier, elsewhere.clone(), self.epoch, None).await.unwrap();
            drop(copy.copy_from(&origin, Offset(0), &label()).await.unwrap());
        }
        let (found, needed) = (self.objects(""), self.objects_in(&elsewhere, ""));
        assert_eq!(found.len(), needed.len(), "{:#?}", found.keys());
    }
}
