//! A partition at the end of a run, against what its producers were told.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use kasen_client::{
    Admin, Client, Consumer, ConsumerConfig, ConsumerRecord, Isolation, NodeId, Offset, OffsetReset,
    OffsetSpec, TopicPartition,
};
use kasen_env::Env;
use kasen_env::sim::SimDisk;
use kasen_wire::records::{self, Batch};

use crate::clients::{RETENTION_BYTES, Topic, persist};
use crate::producers::{MAX_PADDING, Sent};
use crate::story::{BROKEN, Event, Story, promise};
use crate::tiering::Survey;

/// More than a record takes even in a batch of its own.
const MAX_RECORD_BYTES: usize = MAX_PADDING as usize + 150;

#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub id: String,
    pub key: Option<String>,
    pub value: Option<String>,
}

impl Stored {
    fn new(id: Option<&[u8]>, key: Option<&[u8]>, value: Option<&[u8]>) -> Stored {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Stored { id: text(id.unwrap_or_default()), key: key.map(text), value: value.map(text) }
    }

    pub fn of(record: &ConsumerRecord) -> Stored {
        Stored::new(record.headers[0].value.as_deref(), record.key.as_deref(), record.value.as_deref())
    }

    pub fn all_in(batch: &Batch<'_>) -> Vec<(Offset, Stored)> {
        batch.verify_checksum().unwrap();
        let mut scratch = Vec::new();
        let stored = batch.records(&mut scratch).unwrap().map(Result::unwrap).map(|mut record| {
            let id = record.headers.next().and_then(|header| header.value);
            (record.offset, Stored::new(id, record.key, record.value))
        });
        stored.collect()
    }
}

/// The batches of a replica.
pub fn segments(disk: &SimDisk, partition: &TopicPartition) -> Vec<u8> {
    segment_files(disk, partition).into_iter().flat_map(|path| disk.contents(path)).collect()
}

pub fn segment_files(disk: &SimDisk, partition: &TopicPartition) -> Vec<PathBuf> {
    let folder = partition.to_string();
    let is_segment = |path: &PathBuf| {
        path.extension().is_some_and(|extension| extension == "log")
            && path.parent().is_some_and(|parent| parent.ends_with(&folder))
    };
    disk.files().into_iter().filter(is_segment).collect()
}

/// The batches of each replica, after those that it leaves to the bucket. The balancer may be adding others.
pub async fn copies(
    env: &Env,
    story: &Story,
    disks: &[(NodeId, SimDisk)],
    partition: &TopicPartition,
) -> Vec<(NodeId, Vec<u8>)> {
    let (state, survey) = (story.partition(partition), Survey::take(env, story));
    let replicas =
        disks.iter().filter(|(node, _)| state.replicas.contains(node) && !state.adding.contains(node));
    let mut copies = Vec::from_iter(replicas.map(|(node, disk)| (*node, segments(disk, partition))));
    for (_, batches) in &mut copies {
        let remote = survey.batches_before(partition, batches).await;
        batches.splice(..0, remote);
    }
    copies
}

pub struct Log {
    /// Says which copy of the partition this is.
    name: String,
    pub topic: Topic,
    pub partition: TopicPartition,
    pub start: Offset,
    pub end: Offset,
    pub records: BTreeMap<Offset, Stored>,
}

pub async fn offset(admin: &Admin, partition: &TopicPartition, which: OffsetSpec) -> Offset {
    persist(async || admin.list_offsets(std::slice::from_ref(partition), which).await).await.unwrap()
        [partition]
}

/// The end of a partition, and the records that a consumer finds before it.
pub async fn read(
    client: &Client,
    partition: &TopicPartition,
    isolation: Isolation,
) -> (Offset, BTreeMap<Offset, Stored>) {
    let end = offset(&Admin::new(client), partition, OffsetSpec::Latest).await;
    let mut config = ConsumerConfig::default();
    (config.offset_reset, config.partition_max_bytes) = (OffsetReset::Earliest, 10_000);
    config.isolation = isolation;
    let mut consumer = Consumer::new(client, config).unwrap();
    consumer.assign([partition.clone()]).unwrap();

    let mut records = BTreeMap::new();
    while consumer.position(partition).await.unwrap() < end {
        for record in consumer.poll(Duration::from_millis(100)).await.unwrap() {
            let last = records.keys().next_back();
            promise!(last < Some(&record.offset), "{partition} gave offset {} after {last:?}", record.offset);
            records.insert(record.offset, Stored::of(&record));
        }
    }
    (end, records)
}

impl Log {
    /// As a consumer finds it.
    pub async fn read(client: &Client, topic: Topic, partition: TopicPartition) -> Log {
        let (end, mut records) = read(client, &partition, Isolation::ReadUncommitted).await;
        // Retention goes on meanwhile.
        let start = offset(&Admin::new(client), &partition, OffsetSpec::Earliest).await;
        Log { name: partition.to_string(), topic, partition, start, end, records: records.split_off(&start) }
    }

    /// The same partition, as a replica holds it.
    pub fn copy_on(&self, node: NodeId, batches: &[u8]) -> Log {
        let stored = records::batches(batches).flat_map(|batch| Stored::all_in(&batch.unwrap()));
        let mut records = BTreeMap::from_iter(stored);
        // Each replica deletes in its own time, and `verify` knows how much it may.
        let start = records
            .keys()
            .next()
            .filter(|_| self.topic != Topic::Compacted)
            .map_or(self.start, |first| self.start.max(*first));
        let (name, partition) = (format!("{} on node {node}", self.partition), self.partition.clone());
        Log { name, partition, start, records: records.split_off(&start), ..*self }
    }

    /// Also covers the records that nobody acknowledged.
    pub fn verify_agreement(&self, leaders: &Log) {
        for (offset, record) in &self.records {
            let theirs = leaders.records.get(offset);
            let agree = theirs
                .map_or(self.topic == Topic::Compacted && *offset < self.end, |theirs| theirs == record);
            promise!(agree, "{} has {record:?} at {offset}, and its leader {theirs:?}", self.name);
        }
    }

    /// Returns the excuse of each acknowledged record that is gone. Those below `purged` were deleted on purpose.
    pub fn verify(&self, sent: &[Sent], purged: Offset, story: &Story) -> Vec<Event> {
        let Log { name, topic, partition, start, end, records } = self;
        let span = (end.0 - start.0) as usize;
        match topic {
            // In a cluster, retention also counts bytes that are later truncated.
            Topic::Trimmed if !story.plan.is_alone() => {}
            Topic::Trimmed if start.0 > 0 => {
                promise!(span >= RETENTION_BYTES / MAX_RECORD_BYTES, "retention left {name} {span} records");
            }
            _ => promise!(*start <= purged, "{name} has lost its beginning, up to {start}"),
        }
        promise!(
            *topic == Topic::Compacted || records.len() == span,
            "{name} has {} records in {start}..{end}",
            records.len()
        );

        let own = sent.iter().filter(|sent| sent.partition == *partition);
        let mut unseen: BTreeMap<&str, &Sent> = own.map(|sent| (&*sent.id, sent)).collect();
        let mut deletions = BTreeMap::new();
        for tombstone in unseen.values().filter(|sent| sent.value.is_none()) {
            let last = deletions.entry(&tombstone.key).or_default();
            *last = tombstone.acknowledged_at.max(*last);
        }

        let mut last_numbers = BTreeMap::new();
        let mut last_offsets = BTreeMap::new();
        for (&offset, record) in records {
            let Some(sent) = unseen.remove(&*record.id) else {
                panic!("{BROKEN}: {record:?} at {offset} of {name} is doubled, or was never sent");
            };
            promise!(
                record.key.as_ref() == Some(&sent.key) && record.value == sent.value,
                "{sent:?} became {record:?}"
            );
            promise!(
                sent.acknowledged_at.is_none_or(|at| at == offset),
                "{sent:?} has moved to {offset} of {name}"
            );
            let last = last_numbers.insert(sent.producer, sent.number);
            promise!(last < Some(sent.number), "{sent:?} was overtaken by record {last:?} in {name}");
            last_offsets.insert(&sent.key, offset);
        }

        let excuse = |sent: &Sent| {
            let offset = sent.acknowledged_at?;
            let (kept, deleted) = (last_offsets.get(&sent.key), deletions.get(&sent.key).copied().flatten());
            Some(match topic {
                Topic::Compacted if kept > Some(&offset) || deleted > Some(offset) => {
                    Event::RecordCompactedAway
                }
                // Had an older record been kept, the deleted key would be back.
                Topic::Compacted if story.plan.is_alone() && sent.value.is_none() && kept.is_none() => {
                    Event::TombstoneExpired
                }
                Topic::Trimmed if offset < *start => Event::RecordPastRetention,
                Topic::Purged if offset < *start => Event::RecordPurged,
                Topic::Cached if sent.era < story.era.get() => Event::UnsyncedRecordLost,
                _ => panic!("{BROKEN}: {sent:?} is lost; {name} spans {start}..{end}"),
            })
        };
        unseen.into_values().filter_map(excuse).collect()
    }
}
