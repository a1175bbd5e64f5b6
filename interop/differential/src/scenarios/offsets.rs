//! ListOffsets, OffsetForLeaderEpoch and DeleteRecords.

use anyhow::Result;
use kasen_wire::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use kasen_wire::messages::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use kasen_wire::messages::{DeleteRecordsRequest, OffsetForLeaderEpochRequest};
use kasen_wire::records::{BatchOptions, Compression};

use super::fixtures::{OFFSETS_TOPIC, TIMEOUT_MS, Topic, batch, batch_with, with};
use crate::probe::Probe;

/// Partition 0 holds six records whose timestamps are out of order, and partition 1 is empty.
fn filled(probe: &mut Probe) -> Result<Topic> {
    let topic = Topic::create(probe, "topic", 2, &[])?;
    topic.append(probe, 0, batch(&[100, 300, 200]))?;
    topic.append(
        probe,
        0,
        batch_with(BatchOptions { compression: Compression::Lz4, ..Default::default() }, &[500, 400]),
    )?;
    topic.append(probe, 0, batch(&[450]))?;
    Ok(topic)
}

pub fn deletion(topic: &Topic, partition_index: i32, offset: i64) -> DeleteRecordsRequest {
    let partitions = vec![DeleteRecordsPartition { partition_index, offset }];
    let topics = vec![DeleteRecordsTopic { name: topic.name.clone(), partitions }];
    DeleteRecordsRequest { topics, timeout_ms: TIMEOUT_MS }
}

pub fn list(probe: &mut Probe) -> Result<()> {
    let topic = filled(probe)?;
    // Negative times are questions: latest, earliest, newest timestamp, then three about tiered storage.
    let times = [-7, -6, -5, -4, -3, -2, -1, 0, 100, 101, 300, 301, 450, 500, 501, i64::MAX];
    for time in times {
        probe.check(&format!("time {time}"), &topic.list_offsets(0, time))?;
        probe.check(&format!("time {time} when empty"), &topic.list_offsets(1, time))?;
    }
    let latest = topic.list_offsets(0, -1);
    probe.check("read committed", &with(&latest, |request| request.isolation_level = 1))?;
    probe.check("a debugging replica", &with(&latest, |request| request.replica_id = -2))?;
    probe.check("an unknown partition", &topic.list_offsets(9, -1))?;
    probe.check("an unknown topic", &Topic::missing(probe).list_offsets(0, -1))?;
    probe.check("no topics", &with(&latest, |request| request.topics.clear()))?;
    probe.check(
        "a partition twice",
        &with(&latest, |request| request.topics[0].partitions.extend_from_within(..)),
    )?;
    for epoch in [-2, 0, 1] {
        let request = with(&latest, |request| request.topics[0].partitions[0].current_leader_epoch = epoch);
        probe.check(&format!("leader epoch {epoch}"), &request)?;
    }
    for start in [2, 4, 6] {
        probe.call(&deletion(&topic, 0, start))?;
        for time in [-4, -3, -2, -1, 0, 300, 460] {
            probe.check(&format!("time {time} from log start {start}"), &topic.list_offsets(0, time))?;
        }
    }
    Ok(())
}

pub fn for_leader_epoch(probe: &mut Probe) -> Result<()> {
    let topic = filled(probe)?;
    let ask = |topic: &Topic, partition, current_leader_epoch, leader_epoch| {
        let partitions = vec![OffsetForLeaderPartition { partition, current_leader_epoch, leader_epoch }];
        let topics = vec![OffsetForLeaderTopic { topic: topic.name.clone(), partitions }];
        OffsetForLeaderEpochRequest { replica_id: -1, topics }
    };
    for (current, asked) in [(-1, 0), (0, 0), (0, -1), (0, 1), (1, 0), (-2, 0)] {
        probe.check(&format!("epoch {asked} during {current}"), &ask(&topic, 0, current, asked))?;
    }
    probe.check("an empty partition", &ask(&topic, 1, 0, 0))?;
    probe.check("an unknown partition", &ask(&topic, 9, 0, 0))?;
    probe.check("an unknown topic", &ask(&Topic::missing(probe), 0, 0, 0)).map(drop)
}

pub fn delete_records(probe: &mut Probe) -> Result<()> {
    let topic = filled(probe)?;
    let steps = [
        ("nothing", 0),
        ("inside a batch", 2),
        ("backwards", 1),
        ("too far", 7),
        ("negative", -2),
        ("everything", -1),
    ];
    for (case, offset) in steps {
        probe.check(case, &deletion(&topic, 0, offset))?;
        probe.check(&format!("the log start after {case}"), &topic.list_offsets(0, -2))?;
    }
    probe.check("an append afterwards", &topic.produce(0, batch(&[600])))?;
    probe.check("an empty partition", &deletion(&topic, 1, -1))?;
    probe.check("an unknown partition", &deletion(&topic, 9, 0))?;
    probe.check("an unknown topic", &deletion(&Topic::missing(probe), 0, 0))?;
    probe.check("an internal topic", &deletion(&Topic { name: OFFSETS_TOPIC.into(), ..topic }, 0, 0))?;
    for policy in ["compact", "compact,delete"] {
        let topic = Topic::create(probe, &policy.replace(',', "-"), 1, &[("cleanup.policy", policy)])?;
        probe.check(&format!("policy {policy}"), &deletion(&topic, 0, 0))?;
    }
    Ok(())
}
