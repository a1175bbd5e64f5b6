//! ListOffsets (key 2), versions 1-11.

use std::collections::BTreeMap;

use kasen_log::RecordAt;
use kasen_replication::Isolation;
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::list_offsets_request::ListOffsetsPartition;
use kasen_wire::messages::list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse};
use kasen_wire::messages::{ListOffsetsRequest, ListOffsetsResponse};
use kasen_wire::{ApiKey, ErrorCode, LeaderEpoch, Timestamp};

use crate::api::{Api, Caller};
use crate::view::View;

pub const API: Api = Api::new(ApiKey::ListOffsets, 1..=11);

const FIRST_WITH_OFFSET_NOT_AVAILABLE: i16 = 5;

enum Query {
    Earliest,
    Latest,
    MaxTimestamp,
    AtOrAfter(Timestamp),
    /// About tiered storage, in which nothing is.
    Remote,
}

impl Query {
    /// Negative times have special meanings, each from the version that brought it.
    fn parse(timestamp: i64, version: i16) -> Result<Query, ErrorCode> {
        match (timestamp, version) {
            (0.., _) => Ok(Query::AtOrAfter(Timestamp(timestamp))),
            (-1, _) => Ok(Query::Latest),
            (-2, _) | (-4, 8..) => Ok(Query::Earliest),
            (-3, 7..) => Ok(Query::MaxTimestamp),
            (-5, 9..) | (-6, 11..) => Ok(Query::Remote),
            _ => Err(ErrorCode::UNSUPPORTED_VERSION),
        }
    }
}

pub async fn handle(caller: &Caller, request: ListOffsetsRequest) -> ListOffsetsResponse {
    let view = caller.broker.view();
    let isolation = Isolation::of_level(request.isolation_level);
    let mut mentions = BTreeMap::<_, usize>::new();
    for topic in &request.topics {
        for partition in &topic.partitions {
            *mentions.entry((&topic.name, partition.partition_index)).or_default() += 1;
        }
    }
    let mut topics = Vec::new();
    for topic in &request.topics {
        let permit = caller.require(Operation::Describe, ResourceType::Topic, &topic.name);
        let mut partitions = Vec::new();
        for partition in &topic.partitions {
            let outcome = match (permit, mentions[&(&topic.name, partition.partition_index)]) {
                (Err(denial), _) => Err(denial.into()),
                (_, 1) => look_up(&view, &topic.name, partition, isolation, caller.version).await,
                _ => Err(ErrorCode::INVALID_REQUEST),
            };
            let none = ListOffsetsPartitionResponse {
                partition_index: partition.partition_index,
                ..Default::default()
            };
            partitions.push(match outcome {
                Ok(Some(RecordAt { offset, timestamp, epoch })) => ListOffsetsPartitionResponse {
                    offset: offset.0,
                    timestamp: timestamp.0,
                    leader_epoch: epoch.0,
                    ..none
                },
                Ok(None) => none,
                Err(error_code) => ListOffsetsPartitionResponse { error_code, ..none },
            });
        }
        topics.push(ListOffsetsTopicResponse { name: topic.name.clone(), partitions });
    }
    ListOffsetsResponse { topics, throttle_time_ms: 0 }
}

async fn look_up(
    view: &View,
    topic: &str,
    wanted: &ListOffsetsPartition,
    isolation: Isolation,
    version: i16,
) -> Result<Option<RecordAt>, ErrorCode> {
    let query = Query::parse(wanted.timestamp, version)?;
    let replica = view.replica(topic, wanted.partition_index)?;
    // Looked at first, so that the high watermark is at least as new.
    let may_understate_end = replica.may_understate_end();
    let (epoch, bounds) = replica.leader_bounds(LeaderEpoch(wanted.current_leader_epoch))?;
    let (log, end) = (replica.log(), bounds.end(isolation));
    // An end that went backwards would make a consumer read records again, or skip them (KIP-207).
    let not_yet = if version >= FIRST_WITH_OFFSET_NOT_AVAILABLE {
        ErrorCode::OFFSET_NOT_AVAILABLE
    } else {
        ErrorCode::LEADER_NOT_AVAILABLE
    };
    let found = match query {
        Query::Latest if may_understate_end => return Err(not_yet),
        Query::Latest => {
            return Ok(Some(RecordAt { offset: end, timestamp: Timestamp::NONE, epoch }));
        }
        Query::Earliest => {
            let offset = log.offsets().start;
            let epoch = log.epoch_at(offset).unwrap_or(LeaderEpoch::NONE);
            return Ok(Some(RecordAt { offset, timestamp: Timestamp::NONE, epoch }));
        }
        Query::Remote => return Ok(None),
        Query::MaxTimestamp => log.max_timestamp().await,
        Query::AtOrAfter(time) => log.offset_for_time(time).await,
    };
    match found.map_err(|error| error.code())?.filter(|record| record.offset < end) {
        None if may_understate_end => Err(not_yet),
        found => Ok(found),
    }
}
