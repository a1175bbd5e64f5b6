//! Topics with their settings, records, producers and transactions.

use std::fs;

use bytes::Bytes;
use kasen_client::Admin;
use kasen_wire::records::{Compression, Outcome, batches};
use kasen_wire::{ErrorCode, Offset, TopicPartition};

use super::TIME;
use crate::compaction::{record, text};
use crate::configs::{FROM_CLUSTER, FROM_TOPIC, SET, alter, assert_setting};
use crate::harness::*;
use crate::sql::with_client;
use crate::tiering::{PER_SEGMENT, numbered};
use crate::transactions::{Protocol, Txn, committed_values, last_stable, markers};

const TOPIC: i8 = 2;
const EVERY_BROKER: (i8, &str) = (4, "");
const EARLIEST: i64 = -2;
const CODECS: [Compression; 5] =
    [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];

type Configs = &'static [(&'static str, &'static str)];

const COMPACTED: Configs =
    &[("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0.0"), ("internal.segment.bytes", "130")];
const TIERED: Configs =
    &[("remote.storage.enable", "true"), ("local.retention.bytes", "1"), ("internal.segment.bytes", "1024")];
const TOPICS: [(&str, i32, Configs); 5] = [
    ("events", 3, &[("max.message.bytes", "500000")]),
    ("trimmed", 1, &[]),
    ("ledger", 1, &[("flush.messages", "1")]),
    ("table", 1, COMPACTED),
    ("archive", 1, TIERED),
];

/// Two for each codec, and large enough for their segment to get an index.
fn events() -> Vec<TestRecord> {
    let event = |offset: i64| TestRecord {
        offset,
        headers: vec![("trace".into(), Some(vec![0, 255])), ("none".into(), None)],
        ..TestRecord::keyed(offset.to_string(), offset.to_string().repeat(70_000)).at(TIME + offset)
    };
    (0..10).map(event).collect()
}

fn sequenced(sequence: i32) -> Bytes {
    TestBatch::of([TestRecord::new(sequence.to_string()).at(TIME)]).producer(1 << 40, 3, sequence).build()
}

/// Waits until compaction has left just those records.
fn update_table(connection: &mut Connection, changes: &[&str], left: &[&str]) {
    for change in changes {
        connection.produce("table", 0, TestBatch::of([record(change).at(TIME)]).build());
    }
    retry("the table is compacted", || {
        let found = Vec::from_iter(connection.fetch_all("table", 0).iter().map(text));
        if found == left { Ok(()) } else { Err(format!("{found:?}")) }
    });
}

/// Adds three segments, and waits until only the last is on the disk.
fn extend_archive(node: &Node, from: i64) {
    for base in (0..3).map(|segment| from + segment * PER_SEGMENT) {
        let records = numbered(base..base + PER_SEGMENT).into_iter().map(|it| TestRecord::new(it).at(TIME));
        assert_eq!(node.connect().produce("archive", 0, TestBatch::of(records).build()), base);
    }
    let last_closed = node.data_dir().join(format!("archive-0/{:020}.log", from + PER_SEGMENT));
    eventually("the closed segments are only in the bucket", || !last_closed.exists());
}

pub fn write(node: &Node) {
    let mut connection = node.connect();
    for (name, partitions, configs) in TOPICS {
        connection.create_topic(name, partitions, configs);
    }
    alter(&mut connection, EVERY_BROKER, ("message.max.bytes", SET, Some("2000000")));
    for (pair, codec) in events().chunks(2).zip(CODECS) {
        connection.produce("events", 0, TestBatch::of(pair.to_vec()).compressed(codec).build());
    }
    for sequence in [0, 1] {
        connection.produce("events", 1, sequenced(sequence));
    }
    connection.produce("trimmed", 0, batch(&["deleted", "kept"]));
    with_client(&node.address(), async |client| {
        Admin::new(client).delete_records(&TopicPartition::new("trimmed", 0), Offset(1)).await.unwrap()
    });
    update_table(&mut connection, &["a=1", "b=1", "a=2", "b", "c=1"], &["a=2", "b", "c=1"]);
    extend_archive(node, 0);

    let mut committer = Txn::init(node, "committer", Protocol::V2);
    committer.send(node, "ledger", 0, &["committed"]);
    committer.commit(node);
    let mut aborter = Txn::init(node, "aborter", Protocol::Old);
    aborter.send(node, "ledger", 0, &["aborted"]);
    aborter.abort(node);
    Txn::init(node, "opener", Protocol::V2).send(node, "ledger", 0, &["open"]);
    connection.produce("ledger", 0, batch(&["held back"]));
}

/// No setting keeps a silent producer for years. But one with a batch after its log's checkpoint counts as
/// heard from at the recovery, and so keeps what the checkpoint knows of it.
pub fn write_tail_and_kill(node: &mut Node) {
    let folder = node.data_dir().join("events-1");
    let checkpoint = || {
        let mut files = fs::read_dir(&folder).unwrap().map(|file| file.unwrap().path());
        fs::read(files.find(|file| file.extension().is_some_and(|it| it == "checkpoint")).unwrap()).unwrap()
    };
    let before = checkpoint();
    node.connect().produce("events", 1, sequenced(2));
    assert_eq!(last_stable(node, "ledger", 0), 4, "a transaction is still open");
    node.kill();
    assert!(checkpoint() == before, "the last batch must lie after the checkpoint");
}

pub fn check(node: &Node) {
    let mut connection = node.connect();
    for (name, partitions, configs) in TOPICS {
        let exists = [partitions - 1, partitions].map(|index| connection.partition(name, index).is_some());
        assert_eq!(exists, [true, false], "{name}");
        for (key, value) in configs.iter().filter(|(key, _)| !key.starts_with("internal.")) {
            assert_setting(&mut connection, (TOPIC, name), key, value, FROM_TOPIC);
        }
    }
    assert_setting(&mut connection, (TOPIC, "trimmed"), "max.message.bytes", "2000000", FROM_CLUSTER);

    assert!(connection.fetch_all("events", 0) == events());
    let stored = bytes_of(&connection.fetch("events", 0, 0));
    assert_eq!(Vec::from_iter(batches(&stored).map(|batch| batch.unwrap().compression())), CODECS);
    assert_eq!(connection.list_offset("events", 0, TIME + 7), 7);
    assert_eq!([0, 2].map(|index| connection.produce("events", index, batch(&["more"]))), [10, 0]);

    let gap = connection.try_produce("events", 1, sequenced(9));
    assert_eq!(gap.error_code, ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
    assert_eq!([0, 2, 3].map(|sequence| connection.produce("events", 1, sequenced(sequence))), [0, 2, 3]);
    assert_eq!(values(&connection.fetch_all("events", 1)), ["0", "1", "2", "3"]);

    assert_eq!(connection.list_offset("trimmed", 0, EARLIEST), 1);
    assert_eq!(values(&connection.fetch_all("trimmed", 0)), ["kept"]);

    update_table(&mut connection, &[], &["a=2", "b", "c=1"]);
    update_table(&mut connection, &["a=3", "d=1"], &["b", "c=1", "a=3", "d=1"]);

    assert_eq!(values(&connection.fetch_all("archive", 0)), numbered(0..30));
    extend_archive(node, 30);
    assert_eq!(values(&connection.fetch_all("archive", 0)), numbered(0..60));

    check_transactions(node);
}

fn check_transactions(node: &Node) {
    // The open one is aborted by its timeout or, in a young fixture, by this successor.
    let [mut committer, aborter, opener, new] =
        ["committer", "aborter", "opener", "new"].map(|id| Txn::init(node, id, Protocol::V2));
    assert_eq!([committer.epoch, aborter.epoch, opener.epoch, new.epoch], [2, 1, 2, 0]);
    assert!(new.producer_id > opener.producer_id);
    committer.send(node, "ledger", 0, &["later"]);
    committer.commit(node);
    assert_eq!(committed_values(node, "ledger", 0), ["committed", "held back", "later"]);
    assert_eq!(
        Vec::from_iter(markers(node, "ledger", 0).iter().map(|(offset, marker)| (*offset, marker.outcome))),
        [(1, Outcome::Commit), (3, Outcome::Abort), (6, Outcome::Abort), (8, Outcome::Commit)]
    );
}
