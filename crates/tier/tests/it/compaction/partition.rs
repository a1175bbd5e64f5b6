//! A compacted log, its leader's archive, and a store that counts and fails on request.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use kasen_env::sim::Machine;
use kasen_log::{Aborted, DirectoryConfig, Log, LogConfig, LogDirectory, LogId, Order, Prefix};
use kasen_store::{Fault, Listed, MemoryStore, Store, StoreError};
use kasen_tier::{Archive, Home, Label, Pointer, Rules, Tier, TierConfig};
use kasen_wire::records::{BatchBuilder, BatchOptions, Marker, Outcome, Producer, batches};
use kasen_wire::{LeaderEpoch, NodeId, Offset, ProducerId, Timestamp, TopicPartition, Uuid};

/// A key, and a value unless it is a tombstone.
pub type Item = (String, Option<String>);

#[derive(Default)]
pub struct Watched {
    pub memory: MemoryStore,
    pub gets: AtomicU64,
    pub record_gets: AtomicU64,
    /// Counts down with each get and put, and the one that reaches 0 fails.
    pub fails_in: AtomicU64,
}

impl Watched {
    fn admit(&self, name: &str) -> Result<(), StoreError> {
        match self.fails_in.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)) {
            Ok(1) => Err(StoreError::new(Fault::Unavailable, name, "the test says so")),
            _ => Ok(()),
        }
    }
}

impl Store for Watched {
    fn put<'a>(&'a self, name: &'a str, bytes: Bytes) -> BoxFuture<'a, Result<(), StoreError>> {
        Box::pin(async move { self.memory.put(name, bytes).await.and(self.admit(name)) })
    }

    fn get<'a>(
        &'a self,
        name: &'a str,
        range: Option<Range<u64>>,
    ) -> BoxFuture<'a, Result<Bytes, StoreError>> {
        self.gets.fetch_add(1, Relaxed);
        self.record_gets.fetch_add(name.ends_with(".log").into(), Relaxed);
        Box::pin(async move { self.admit(name).and(self.memory.get(name, range).await) })
    }

    fn list<'a>(&'a self, folder: &'a str) -> BoxStream<'a, Result<Listed, StoreError>> {
        self.memory.list(folder)
    }

    fn folders<'a>(&'a self, folder: &'a str) -> BoxFuture<'a, Result<Vec<String>, StoreError>> {
        self.memory.folders(folder)
    }

    fn delete<'a>(&'a self, names: &'a [String]) -> BoxFuture<'a, Result<(), StoreError>> {
        self.memory.delete(names)
    }
}

pub struct Partition {
    pub machine: Machine,
    pub store: Arc<Watched>,
    pub tier: Arc<Tier>,
    pub log: Arc<Log>,
    pub archive: Archive,
    /// What the bucket holds.
    pub offsets: Range<Offset>,
    home: Home,
    epoch: i32,
    _directory: Arc<LogDirectory>,
}

/// What a `read_committed` consumer makes of the partition.
#[derive(Default)]
pub struct Contents {
    pub items: Vec<(i64, Item)>,
    pub hidden: usize,
    pub markers: Vec<i64>,
    /// The last offsets of the batches without records.
    pub headers: Vec<i64>,
    pub aborted: Vec<Aborted>,
}

impl Partition {
    pub async fn start(seed: u64, config: LogConfig) -> Partition {
        let (machine, store) = (Machine::new(seed), Arc::new(Watched::default()));
        // A small disk has a small reserve, which is quicker to simulate.
        machine.disk.set_capacity(Some(4 << 20));
        let (copy_bytes_per_second, fetch_bytes_per_second) = (None, None);
        let limits = TierConfig {
            cache_bytes: 1 << 20,
            max_pending_reads: 8,
            copy_bytes_per_second,
            fetch_bytes_per_second,
        };
        let tier = Tier::new(machine.env(), store.clone(), limits);
        Partition::on(machine, store, tier, 0, config).await
    }

    /// Another partition of the same node.
    pub async fn sibling(&self) -> Partition {
        let config = LogConfig::clone(&self.log.config());
        Partition::on(self.machine.clone(), self.store.clone(), self.tier.clone(), 1, config).await
    }

    async fn on(
        machine: Machine,
        store: Arc<Watched>,
        tier: Arc<Tier>,
        index: i32,
        config: LogConfig,
    ) -> Self {
        let (id, path) = (Uuid::from_random([1; 16]), format!("/data{index}"));
        let directory =
            LogDirectory::open(&machine.env(), Path::new(&path), NodeId(1), DirectoryConfig::default())
                .await
                .unwrap();
        let log_id = LogId { partition: TopicPartition::new("t", index), topic_id: id };
        let log = directory.open_log(log_id, Arc::new(config)).await.unwrap();
        let home = Home::new(id, id, index);
        let archive = Archive::open(&tier, home.clone(), LeaderEpoch(0), None).await.unwrap();
        let offsets = Offset(0)..Offset(0);
        Partition { machine, store, tier, log, archive, offsets, home, epoch: 0, _directory: directory }
    }

    pub fn configure(&self, change: impl FnOnce(&mut LogConfig)) {
        let mut config = LogConfig::clone(&self.log.config());
        change(&mut config);
        self.log.set_config(Arc::new(config));
    }

    pub async fn change_leader(&mut self) {
        self.epoch += 1;
        let (epoch, manifest) = (LeaderEpoch(self.epoch), self.archive.manifest().cloned());
        self.archive =
            Archive::open(&self.tier, self.home.clone(), epoch, manifest.as_deref()).await.unwrap();
    }

    /// Returns the batch's first offset.
    pub async fn append(&self, options: BatchOptions, items: &[Item]) -> i64 {
        let (mut builder, now) = (BatchBuilder::new(options), Timestamp(self.machine.env().clock.now_ms()));
        for (key, value) in items {
            builder.push(now, Some(key.as_bytes()), value.as_deref().map(str::as_bytes), &[]);
        }
        let (batch, epoch) = (Bytes::from(builder.finish()), LeaderEpoch(0));
        let appended = if options.transactional {
            let producer = Producer { id: options.producer_id, epoch: 0 };
            let ticket = self.log.transaction_gate(producer, epoch).unwrap().ticket();
            self.log.append_transactional(&batch, epoch, ticket).await
        } else {
            self.log.append(&batch, epoch).await
        };
        appended.unwrap().base_offset.0
    }

    pub async fn conclude(&self, id: i64, outcome: Outcome) {
        let marker =
            Marker { producer: Producer { id: ProducerId(id), epoch: 0 }, outcome, coordinator_epoch: 0 };
        self.log.append_marker(marker, Order::Operator, LeaderEpoch(0)).await.unwrap();
    }

    /// Commits all that was written, and returns the last stable offset.
    pub fn stable(&self) -> Offset {
        self.log.note_committed(self.log.offsets().end);
        self.log.last_stable(self.log.committed())
    }

    /// All that is stable, an object for each segment.
    pub async fn upload(&mut self) {
        self.upload_before(self.stable()).await;
    }

    pub async fn upload_before(&mut self, end: Offset) {
        while self.offsets.end < end {
            let (offsets, label) = (self.offsets.end..end, Label::default());
            let draft = self.archive.upload(&self.log, offsets, self.offsets.start, &label).await.unwrap();
            self.offsets.end = draft.summary().end;
            self.archive.accept(draft);
        }
    }

    pub async fn offload_before(&self, offset: Offset) {
        self.log.offload_before(offset).await.unwrap();
        self.log.enforce_retention().await.unwrap();
    }

    /// Puts one piece of the bucket in front of the log, and says whether there was any.
    pub async fn bring_back(&self) -> bool {
        let lacking = self.offsets.start..self.log.offsets().start;
        if !lacking.is_empty() {
            self.log.prepend(self.prefix_before(lacking.clone()).await).await.unwrap();
        }
        !lacking.is_empty()
    }

    async fn prefix_before(&self, offsets: Range<Offset>) -> Prefix {
        let pointer = Pointer { home: self.home.clone(), manifest: self.archive.manifest().unwrap().clone() };
        self.tier.prefix_before(&pointer, offsets).await.unwrap()
    }

    pub async fn trim(&mut self, start: Offset) {
        self.offsets.start = start;
        if self.log.offsets().start < start {
            self.offload_before(start).await;
        }
        if let Some(draft) = self.archive.trim(start, &Label::default()).await.unwrap() {
            self.archive.accept(draft);
        }
    }

    /// Commits steps until nothing is due. Returns how many drafts there were.
    pub async fn compact(&mut self, rules: Rules) -> usize {
        let mut drafts = 0;
        loop {
            match self.archive.compact(&self.log, &rules).await.unwrap() {
                Some(draft) => self.archive.accept(draft),
                None if self.archive.is_compacting() => continue,
                None => return drafts,
            }
            drafts += 1;
            assert!(drafts < 10_000, "compaction does not come to rest");
        }
    }

    /// Leaves only what the manifest reaches, and returns the objects with records.
    pub async fn collect(&mut self) -> Vec<(String, Bytes)> {
        while !self.archive.collect(std::time::Duration::ZERO).await.unwrap() {
            self.trim(self.offsets.start).await;
        }
        self.store.memory.objects().into_iter().filter(|(name, _)| name.ends_with(".log")).collect()
    }

    /// Of the bucket alone.
    pub async fn contents(&self) -> Contents {
        self.read(self.offsets.end..self.offsets.end).await
    }

    /// Takes `local` from the log, and all before it from the bucket. It acts as if that came in one response,
    /// where an abort without its marker does the most harm.
    pub async fn read(&self, local: Range<Offset>) -> Contents {
        let (mut contents, mut parts) = (Contents::default(), Vec::new());
        let mut rest = self.offsets.start..local.start;
        while !rest.is_empty() {
            let prefix = self.prefix_before(rest.clone()).await;
            contents.aborted.extend(prefix.aborted);
            parts.insert(0, prefix.batches);
            rest.end = prefix.offsets.start;
        }
        if !local.is_empty() {
            contents.aborted.extend(self.log.aborted(local.clone()).await.unwrap());
        }
        let mut from = local.start;
        while from < local.end {
            let part = self.log.read_bytes(from, local.end, 1 << 20).await.unwrap();
            from = batches(&part).last().expect("a read makes progress").unwrap().next_offset();
            parts.push(part);
        }
        let (mut listed, mut aborting) = (contents.aborted.clone(), BTreeSet::new());
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
        let mut end = self.offsets.start;
        for batch in parts.iter().flat_map(|part| batches(part)).map(Result::unwrap) {
            end = batch.next_offset();
            aborting.extend(listed.extract_if(.., |it| it.first_offset < end).map(|it| it.producer));
            if batch.record_count() == 0 {
                contents.headers.push(batch.last_offset().0);
            } else if let Some(marker) = Marker::parse(&batch).unwrap() {
                contents.markers.push(batch.base_offset().0);
                aborting.retain(|id| (*id, Outcome::Abort) != (marker.producer.id, marker.outcome));
            } else if batch.is_transactional() && aborting.contains(&batch.producer_id()) {
                contents.hidden += 1;
            } else {
                for record in batch.records(&mut Vec::new()).unwrap().map(Result::unwrap) {
                    let item = (text(record.key.unwrap()), record.value.map(text));
                    contents
                        .items
                        .extend((record.offset >= self.offsets.start).then_some((record.offset.0, item)));
                }
            }
        }
        assert_eq!(end, local.end, "a consumer reaches the end");
        contents
    }
}
