//! A partition at the end of a run, against what its producers were told.

use std::collections::BTreeMap;
use std::time::Duration;

use kasen_client::{
    Admin, Client, Consumer, ConsumerConfig, ConsumerRecord, Offset, OffsetReset, OffsetSpec, TopicPartition,
};

use crate::clients::{RETENTION_BYTES, Topic, persist};
use crate::producers::{MAX_PADDING, Sent};
use crate::story::{Event, Story};

/// More than a record takes even in a batch of its own.
const MAX_RECORD_BYTES: usize = MAX_PADDING as usize + 150;

pub struct Log {
    pub partition: TopicPartition,
    start: Offset,
    end: Offset,
    pub records: BTreeMap<Offset, ConsumerRecord>,
}

pub async fn offset(admin: &Admin, partition: &TopicPartition, which: OffsetSpec) -> Offset {
    persist(async || admin.list_offsets(std::slice::from_ref(partition), which).await).await.unwrap()
        [partition]
}

impl Log {
    pub async fn read(client: &Client, partition: TopicPartition) -> Log {
        let admin = Admin::new(client);
        let end = offset(&admin, &partition, OffsetSpec::Latest).await;
        let mut config = ConsumerConfig::default();
        (config.offset_reset, config.partition_max_bytes) = (OffsetReset::Earliest, 10_000);
        let mut consumer = Consumer::new(client, config).unwrap();
        consumer.assign([partition.clone()]).unwrap();

        let mut records = BTreeMap::new();
        while consumer.position(&partition).await.unwrap() < end {
            for record in consumer.poll(Duration::from_millis(100)).await.unwrap() {
                let last = records.keys().next_back();
                assert!(
                    last < Some(&record.offset),
                    "{partition} gave offset {} after {last:?}",
                    record.offset
                );
                records.insert(record.offset, record);
            }
        }
        // Retention goes on meanwhile.
        let start = offset(&admin, &partition, OffsetSpec::Earliest).await;
        Log { partition, start, end, records: records.split_off(&start) }
    }

    pub fn verify(&self, topic: Topic, sent: &[Sent], story: &Story) {
        let Log { partition, start, end, records } = self;
        let span = (end.0 - start.0) as usize;
        match topic {
            Topic::Trimmed if start.0 > 0 => {
                assert!(
                    span >= RETENTION_BYTES / MAX_RECORD_BYTES,
                    "retention left {partition} {span} records"
                );
            }
            _ => assert_eq!(*start, Offset(0), "{partition} has lost its beginning"),
        }
        assert!(
            topic == Topic::Compacted || records.len() == span,
            "{partition} has a gap in {start}..{end}"
        );

        let own = sent.iter().filter(|sent| sent.topic == topic && sent.partition == partition.partition);
        let mut unseen: BTreeMap<&[u8], &Sent> = own.map(|sent| (sent.id.as_bytes(), sent)).collect();
        let mut deletions = BTreeMap::new();
        for tombstone in unseen.values().filter(|sent| sent.value.is_none()) {
            let last = deletions.entry(&tombstone.key).or_default();
            *last = tombstone.acknowledged_at.max(*last);
        }

        let mut last_numbers = BTreeMap::new();
        let mut last_offsets = BTreeMap::new();
        for (&offset, record) in records {
            let Some(sent) = record.headers[0].value.as_deref().and_then(|id| unseen.remove(id)) else {
                panic!("{record:?} is doubled, or was never sent");
            };
            assert_eq!(record.key.as_deref(), Some(sent.key.as_bytes()), "the key of {sent:?}");
            assert_eq!(
                record.value.as_deref(),
                sent.value.as_deref().map(str::as_bytes),
                "the value of {sent:?}"
            );
            assert!(
                sent.acknowledged_at.is_none_or(|at| at == offset),
                "{sent:?} has moved to offset {offset}"
            );
            let last = last_numbers.insert(sent.producer, sent.number);
            assert!(last < Some(sent.number), "{sent:?} was overtaken by record {last:?}");
            last_offsets.insert(&sent.key, offset);
        }

        for sent in unseen.into_values() {
            let Some(offset) = sent.acknowledged_at else { continue };
            let (kept, deleted) = (last_offsets.get(&sent.key), deletions.get(&sent.key).copied().flatten());
            let excuse = match topic {
                Topic::Compacted if kept > Some(&offset) || deleted > Some(offset) => {
                    Event::RecordCompactedAway
                }
                // Had an older record been kept, the deleted key would be back.
                Topic::Compacted if sent.value.is_none() && kept.is_none() => Event::TombstoneExpired,
                Topic::Trimmed if offset < *start => Event::RecordPastRetention,
                Topic::Cached if sent.era < story.era.get() => Event::UnsyncedRecordLost,
                _ => panic!("{sent:?} is lost; {partition} spans {start}..{end}"),
            };
            story.count(excuse, 1);
        }
    }
}
