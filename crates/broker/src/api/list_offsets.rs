//! ListOffsets (key 2), versions 1-11.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use kasen_log::RecordAt;
use kasen_metadata::is_tiering_enabled;
use kasen_replication::Isolation;
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::list_offsets_request::ListOffsetsPartition;
use kasen_wire::messages::list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse};
use kasen_wire::messages::{ListOffsetsRequest, ListOffsetsResponse};
use kasen_wire::{ApiKey, ErrorCode, LeaderEpoch, Timestamp};
use tokio::time::{Instant, timeout_at};

use crate::api::{Api, Caller};
use crate::fetch::Sought;
use crate::view::View;

pub const API: Api = Api::new(ApiKey::ListOffsets, 1..=11);

const LATEST: i64 = -1;
const FIRST_WITH_OFFSET_NOT_AVAILABLE: i16 = 5;
/// Partitions of one request that are searched at once.
const MAX_PARALLEL: usize = 32;

enum Query {
    Earliest,
    Latest,
    ByTime(Sought),
    EarliestLocal,
    LatestTiered,
    EarliestPendingUpload,
}

impl Query {
    /// Negative times have special meanings, each from the version that brought it.
    fn parse(timestamp: i64, version: i16) -> Result<Query, ErrorCode> {
        match (timestamp, version) {
            (0.., _) => Ok(Query::ByTime(Sought::AtOrAfter(Timestamp(timestamp)))),
            (LATEST, _) => Ok(Query::Latest),
            (-2, _) => Ok(Query::Earliest),
            (-3, 7..) => Ok(Query::ByTime(Sought::MaxTimestamp)),
            (-4, 8..) => Ok(Query::EarliestLocal),
            (-5, 9..) => Ok(Query::LatestTiered),
            (-6, 11..) => Ok(Query::EarliestPendingUpload),
            _ => Err(ErrorCode::UNSUPPORTED_VERSION),
        }
    }
}

pub async fn handle(caller: &Caller, request: ListOffsetsRequest) -> ListOffsetsResponse {
    let confirmed = caller.broker.confirmed_view(&ends_asked_for(&request)).await;
    let (is_confirmed, view) = (confirmed.is_ok(), confirmed.unwrap_or_else(|_| caller.broker.view()));
    let isolation = Isolation::of_level(request.isolation_level);
    let mut mentions = BTreeMap::<_, usize>::new();
    for topic in &request.topics {
        for partition in &topic.partitions {
            *mentions.entry((&topic.name, partition.partition_index)).or_default() += 1;
        }
    }
    let patience = match u64::try_from(request.timeout_ms) {
        Ok(ms @ 1..) => Duration::from_millis(ms),
        _ => view.settings.tiering.list_offsets_timeout,
    };
    let lookup = Lookup { caller, view: &view, is_confirmed, isolation, deadline: Instant::now() + patience };
    let (lookup, mut topics, mut asked) = (&lookup, Vec::new(), Vec::new());
    for (index, topic) in request.topics.iter().enumerate() {
        topics.push(ListOffsetsTopicResponse { name: topic.name.clone(), partitions: Vec::new() });
        let permit = caller.require(Operation::Describe, ResourceType::Topic, &topic.name);
        for partition in &topic.partitions {
            let admitted = match (permit, mentions[&(&topic.name, partition.partition_index)]) {
                (Err(denial), _) => Err(denial.into()),
                (_, 1) => Ok(()),
                _ => Err(ErrorCode::INVALID_REQUEST),
            };
            asked.push((index, &topic.name, partition, admitted));
        }
    }
    let (mut asked, mut running) = (asked.into_iter(), FuturesOrdered::new());
    loop {
        for (index, topic, partition, admitted) in asked.by_ref().take(MAX_PARALLEL - running.len()) {
            running.push_back(async move {
                let outcome = async {
                    admitted?;
                    lookup.find(topic, partition).await
                };
                (index, response(partition.partition_index, outcome.await))
            });
        }
        let Some((index, partition)) = running.next().await else { break };
        topics[index].partitions.push(partition);
    }
    ListOffsetsResponse { topics, throttle_time_ms: 0 }
}

fn ends_asked_for(request: &ListOffsetsRequest) -> Vec<(&str, i32)> {
    let topics = request.topics.iter().flat_map(|topic| {
        let ends = topic.partitions.iter().filter(|partition| partition.timestamp == LATEST);
        ends.map(|partition| (topic.name.as_str(), partition.partition_index))
    });
    topics.collect()
}

fn response(
    partition_index: i32,
    outcome: Result<Option<RecordAt>, ErrorCode>,
) -> ListOffsetsPartitionResponse {
    let none = ListOffsetsPartitionResponse { partition_index, ..Default::default() };
    match outcome {
        Ok(Some(RecordAt { offset, timestamp, epoch })) => ListOffsetsPartitionResponse {
            offset: offset.0,
            timestamp: timestamp.0,
            leader_epoch: epoch.0,
            ..none
        },
        Ok(None) => none,
        Err(error_code) => ListOffsetsPartitionResponse { error_code, ..none },
    }
}

struct Lookup<'a> {
    caller: &'a Caller,
    view: &'a View,
    /// Otherwise another leader may have taken a log beyond its end here.
    is_confirmed: bool,
    isolation: Isolation,
    /// For searches that need the store.
    deadline: Instant,
}

impl Lookup<'_> {
    async fn find(&self, topic: &str, wanted: &ListOffsetsPartition) -> Result<Option<RecordAt>, ErrorCode> {
        let Caller { broker, version, .. } = self.caller;
        let query = Query::parse(wanted.timestamp, *version)?;
        let replica = self.view.replica(topic, wanted.partition_index)?;
        // Looked at first, so that the high watermark is at least as new.
        let may_understate_end = replica.may_understate_end();
        let (epoch, bounds) = replica.leader_bounds(LeaderEpoch(wanted.current_leader_epoch))?;
        let end = bounds.end(self.isolation);
        // An end that went backwards would make a consumer read records again, or skip them (KIP-207).
        let not_yet = if *version >= FIRST_WITH_OFFSET_NOT_AVAILABLE {
            ErrorCode::OFFSET_NOT_AVAILABLE
        } else {
            ErrorCode::LEADER_NOT_AVAILABLE
        };
        let place = |offset, epoch| RecordAt { offset, timestamp: Timestamp::NONE, epoch };
        let at = |offset| place(offset, replica.log().epoch_at(offset).unwrap_or(LeaderEpoch::NONE));
        match query {
            Query::Latest if !self.is_confirmed => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            Query::Latest if may_understate_end => Err(not_yet),
            Query::Latest => Ok(Some(place(end, epoch))),
            Query::Earliest => Ok(Some(at(bounds.log_start))),
            Query::EarliestLocal => Ok(Some(at(bounds.local_start.max(bounds.log_start)))),
            Query::LatestTiered => {
                let uploaded = replica.tiering().filter(|tiering| tiering.last_epoch != LeaderEpoch::NONE);
                Ok(uploaded.map(|tiering| place(tiering.end + -1, tiering.last_epoch)))
            }
            Query::EarliestPendingUpload => {
                let is_tiered = is_tiering_enabled(&self.view.topic(topic)?.metadata.configs);
                let next = replica.tiering().map_or(bounds.log_start, |it| it.end.max(bounds.log_start));
                Ok(is_tiered.then(|| at(next)))
            }
            Query::ByTime(sought) => {
                let search = sought.find(broker, replica);
                let found = match replica.tiering() {
                    Some(_) => {
                        timeout_at(self.deadline, search).await.map_err(|_| ErrorCode::REQUEST_TIMED_OUT)?
                    }
                    None => search.await,
                };
                match found?.filter(|record| record.offset < end) {
                    None if may_understate_end => Err(not_yet),
                    found => Ok(found),
                }
            }
        }
    }
}
