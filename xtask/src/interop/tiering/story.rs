//! The life of a tiered topic on three nodes, as confluent-kafka sees it.

use std::ops::Range;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use kasen_store::Listed;
use kasen_wire::messages::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use kasen_wire::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kasen_wire::messages::metadata_response::MetadataResponsePartition;
use kasen_wire::messages::{AlterPartitionReassignmentsRequest, ListOffsetsRequest};
use serde_json::json;

use super::Bucket;
use crate::broker::Broker;
use crate::cluster::Cluster;
use crate::interop::clients::driver::{Driver, EARLIEST, LATEST, Membership, Producer, Record};
use crate::interop::clients::python;
use crate::interop::expect::{PATIENCE, eventually, now_ms, same, same_items};
use crate::process::Run;
use crate::security::User;

const SETTINGS: &[(&str, &str)] = &[
    // One node is left over, to become the new replica.
    ("default.replication.factor", "2"),
    ("auto.balance.enable", "false"),
    ("remote.log.manager.task.interval.ms", "50"),
    ("remote.storage.collection.grace.ms", "500"),
    ("log.cleaner.backoff.ms", "50"),
    ("group.initial.rebalance.delay.ms", "0"),
    ("offsets.topic.num.partitions", "1"),
    ("transaction.state.log.num.partitions", "1"),
];

const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;

const EVENTS: &str = "events";
const TABLE: &str = "table";
const VALUE_BYTES: usize = 1000;
/// Of `events`, which begins with two transactions. A marker follows each.
const COMMITTED: Range<i64> = 0..50;
const ABORTED: Range<i64> = 51..100;
/// Each is more than a segment, and a segment more than one chunk.
const FIRST: Range<i64> = 101..900;
const SECOND: Range<i64> = 900..1600;

/// A marker has the broker's time, and would answer a lookup if it were later than the records after it.
const AHEAD_MS: i64 = 1_800_000;

type Step<'a> = (&'static str, fn(&mut Story<'a>) -> Result<()>);

#[derive(Clone, Copy)]
pub(super) struct Stage<'a> {
    pub binary: &'a Path,
    pub bucket: &'a Bucket,
    pub is_secured: bool,
}

/// Ends at the first step that fails, since each builds on those before.
pub(super) fn tell(stage: Stage, mut record: impl FnMut(&str, Result<()>)) -> Result<()> {
    let steps: [Step; 9] = [
        ("closed segments are uploaded", Story::upload),
        ("a new replica copies only the rest, and serves all", Story::new_replica),
        ("uploaded segments leave the disk", Story::offload),
        ("a consumer replays them", Story::replay),
        ("read_committed skips an aborted transaction in them", Story::read_committed),
        ("offsets are found by time", Story::time_lookup),
        ("a table is compacted in the bucket", Story::compaction),
        ("a new cluster restores the topic", Story::restore),
        ("deleting records and the topic frees the new cluster's objects only", Story::deletion),
    ];
    let (cluster, client) = found(stage)?;
    let mut story = Story { stage, cluster, client, began: now_ms()?, inherited: Vec::new() };
    for (name, step) in steps {
        let outcome = step(&mut story).and_then(|()| story.cluster.ensure_running());
        let has_failed = outcome.is_err();
        record(name, outcome.map_err(|error| story.explain(error)));
        if has_failed {
            break;
        }
    }
    Ok(())
}

fn found(Stage { binary, bucket, is_secured }: Stage) -> Result<(Cluster, Driver)> {
    let mut cluster = bucket.location.with_settings(SETTINGS, |settings| Cluster::kasen(binary, settings))?;
    if is_secured {
        cluster.secure()?;
    }
    let cluster = cluster.start()?;
    let client = connect(&cluster)?;
    Ok((cluster, client))
}

fn connect(cluster: &Cluster) -> Result<Driver> {
    let (client, access) = (python("current", "confluent.py")?, cluster.access(User::Application));
    Driver::start(access.grant(client().arg(&access.bootstrap)))
}

struct Story<'a> {
    stage: Stage<'a>,
    cluster: Cluster,
    client: Driver,
    began: i64,
    /// What the lost cluster left in the bucket.
    inherited: Vec<Listed>,
}

impl Story<'_> {
    fn upload(&mut self) -> Result<()> {
        let configs = json!({"remote.storage.enable": "true", "internal.segment.bytes": "600000"});
        self.client.create_topic(EVENTS, 1, configs)?;
        for (offsets, commit) in [(COMMITTED, true), (ABORTED, false)] {
            let records = self.events(offsets);
            self.client
                .tell("begin", json!({"producer": "it", "id": "it", "topic": EVENTS, "records": records}))?;
            self.client.tell("end", json!({"producer": "it", "commit": commit}))?;
        }
        self.expect_offset(EVENTS, LATEST, |end| end == FIRST.start)?;
        self.client.produce(EVENTS, Producer::PLAIN, &self.events(FIRST))?;
        self.expect_offset(EVENTS, LATEST_TIERED, |last| last > FIRST.start)?;
        same(self.offset(EVENTS, EARLIEST_LOCAL)?, 0)
    }

    fn new_replica(&mut self) -> Result<()> {
        let (uploaded, old) = (self.offset(EVENTS, LATEST_TIERED)?, self.partition(EVENTS)?.replica_nodes);
        let new =
            self.cluster.ids().into_iter().find(|id| !old.contains(id)).context("no node is left over")?;
        let partitions = vec![ReassignablePartition { partition_index: 0, replicas: Some(vec![new]) }];
        let topics = vec![ReassignableTopic { name: EVENTS.into(), partitions }];
        let answer = self.cluster.nodes[0]
            .ask(&AlterPartitionReassignmentsRequest { topics, ..Default::default() })?;
        eventually(|| same(self.partition(EVENTS)?.replica_nodes, [new]))
            .with_context(|| format!("{answer:?}"))?;
        self.expect_offset(EVENTS, EARLIEST_LOCAL, |start| start > uploaded)?;
        // librdkafka's admin client would go on asking the old leader for offsets.
        self.client = connect(&self.cluster)?;
        self.expect_events(false, &[COMMITTED, ABORTED, FIRST])
    }

    fn offload(&mut self) -> Result<()> {
        self.client.produce(EVENTS, Producer::PLAIN, &self.events(SECOND))?;
        self.client
            .tell("set_topic_configs", json!({"topic": EVENTS, "configs": {"local.retention.bytes": "1"}}))?;
        self.expect_offset(EVENTS, EARLIEST_LOCAL, |start| start > SECOND.start)?;
        same(self.client.offset(EVENTS, 0, EARLIEST)?, 0)
    }

    fn replay(&mut self) -> Result<()> {
        self.expect_events(false, &[COMMITTED, ABORTED, FIRST, SECOND])
    }

    fn read_committed(&mut self) -> Result<()> {
        self.expect_events(true, &[COMMITTED, FIRST, SECOND])
    }

    fn time_lookup(&mut self) -> Result<()> {
        [0, COMMITTED.end - 1, 400, SECOND.start, SECOND.end - 1]
            .into_iter()
            .try_for_each(|offset| same(self.client.offset(EVENTS, 0, self.time_of(offset) - 1)?, offset))
    }

    /// Keys are replaced and deleted after they have left the disks, so only the bucket's compaction can drop them.
    fn compaction(&mut self) -> Result<()> {
        let configs = json!({
            "remote.storage.enable": "true",
            "cleanup.policy": "compact",
            "min.cleanable.dirty.ratio": "0",
            "internal.segment.bytes": "40000",
            "local.retention.bytes": "1",
        });
        self.client.create_topic(TABLE, 1, configs)?;
        let (mut old, mut new) = (self.events(0..200), self.events(200..350));
        // Compaction would wait for their time to come.
        old.iter_mut().chain(&mut new).for_each(|record| record.timestamp -= AHEAD_MS);
        for (record, replaced) in new.iter_mut().zip(&old[..50]) {
            record.key.clone_from(&replaced.key);
        }
        new[0].value = None;
        self.client.produce(TABLE, Producer::PLAIN, &old)?;
        self.expect_offset(TABLE, EARLIEST_LOCAL, |start| start >= 50)?;
        self.client.produce(TABLE, Producer::PLAIN, &new)?;
        let expected = [&old[50..], &new].concat();
        eventually(|| same_items(&self.read(TABLE, false, 350)?, &expected))
    }

    fn restore(&mut self) -> Result<()> {
        let uploaded = self.offset(EVENTS, LATEST_TIERED)?;
        self.cluster.nodes.iter_mut().for_each(Broker::kill);
        (self.cluster, self.client) = found(self.stage)?;
        self.inherited = self.stage.bucket.objects()?;

        let scheme = if self.stage.is_secured { "https" } else { "http" };
        let mut kasen = Command::new(self.stage.binary);
        kasen.args([
            "topic",
            "restore",
            EVENTS,
            "--url",
            &format!("{scheme}://{}", self.cluster.nodes[1].http),
        ]);
        kasen.args(self.cluster.access(User::Operator).tool_args()).run(PATIENCE)?;
        let end = self.expect_offset(EVENTS, LATEST, |end| end > uploaded)?;
        self.client.produce(EVENTS, Producer::PLAIN, &self.events(end..end + 5))?;
        self.expect_events(true, &[COMMITTED, FIRST.start..end + 5])
    }

    fn deletion(&mut self) -> Result<()> {
        let own_bytes = |story: &Self| {
            let objects = story.stage.bucket.objects()?;
            anyhow::Ok(
                objects.iter().filter(|it| !story.inherited.contains(it)).map(|it| it.size).sum::<u64>(),
            )
        };
        let start = SECOND.start;
        let freed = (start as usize * VALUE_BYTES) as u64;
        eventually(|| same(own_bytes(self)? > freed, true))
            .context("whether the objects have been copied")?;
        self.client.tell("delete_records", json!({"topic": EVENTS, "partition": 0, "offset": start}))?;
        same(self.client.offset(EVENTS, 0, EARLIEST)?, start)?;
        eventually(|| same(own_bytes(self)? < freed, true)).context("whether the first object has gone")?;
        self.client.tell("delete_topic", json!({"topic": EVENTS}))?;
        eventually(|| same_items(&self.stage.bucket.objects()?, &self.inherited))
    }

    fn time_of(&self, offset: i64) -> i64 {
        self.began + AHEAD_MS + 10 * offset
    }

    /// Each has a key of its own.
    fn events(&self, offsets: impl Iterator<Item = i64>) -> Vec<Record> {
        let event = |offset| Record {
            partition: 0,
            offset,
            timestamp: self.time_of(offset),
            key: Some(format!("key {offset}")),
            value: Some(format!("{offset:.>VALUE_BYTES$}")),
            headers: Vec::new(),
        };
        offsets.map(event).collect()
    }

    fn expect_events(&mut self, only_committed: bool, offsets: &[Range<i64>]) -> Result<()> {
        let end = offsets.last().context("no offsets")?.end;
        same_items(&self.read(EVENTS, only_committed, end)?, &self.events(offsets.iter().cloned().flatten()))
    }

    /// From the partition's start.
    fn read(&mut self, topic: &str, only_committed: bool, end: i64) -> Result<Vec<Record>> {
        if only_committed {
            self.client.join_committed("reader", topic)?;
        } else {
            self.client.join("reader", topic, Membership::Eager)?;
        }
        let mut records: Vec<Record> = Vec::new();
        while records.last().is_none_or(|last| last.offset + 1 < end) {
            records.extend(self.client.take("reader", 1)?);
        }
        self.client.leave("reader")?;
        self.client.tell("delete_group", json!({"group": topic}))?;
        Ok(records)
    }

    fn partition(&self, topic: &str) -> Result<MetadataResponsePartition> {
        Ok(self.cluster.nodes[0].topic(topic)?.partitions.remove(0))
    }

    /// Asks the leader itself, because librdkafka has no words for the offsets of tiering.
    fn offset(&self, topic: &str, timestamp: i64) -> Result<i64> {
        let partitions = vec![ListOffsetsPartition { timestamp, ..Default::default() }];
        let topics = vec![ListOffsetsTopic { name: topic.into(), partitions }];
        let request = ListOffsetsRequest { replica_id: -1, isolation_level: 0, topics, timeout_ms: 10_000 };
        let answer = self.cluster.node(self.partition(topic)?.leader_id)?.ask(&request)?;
        match answer.topics.iter().flat_map(|topic| &topic.partitions).next() {
            Some(found) if !found.error_code.is_error() => Ok(found.offset),
            _ => bail!("the leader answers {answer:?}"),
        }
    }

    fn expect_offset(&self, topic: &str, timestamp: i64, holds: impl Fn(i64) -> bool) -> Result<i64> {
        eventually(|| {
            let offset = self.offset(topic, timestamp)?;
            ensure!(holds(offset), "the offset of {topic} for the time {timestamp} stays at {offset}");
            Ok(offset)
        })
    }

    fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let logs = String::from_iter(self.cluster.nodes.iter().map(Broker::log));
        let complaints = logs.lines().filter(|line| line.contains("WARN") || line.contains("ERROR"));
        let complaints = Vec::from_iter(complaints.rev().take(20)).join("\n");
        anyhow::anyhow!("{:#}\n{complaints}", self.client.explain(error))
    }
}
