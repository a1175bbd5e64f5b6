//! The consumer's two errands, which run as tasks: finding where to read, and reading.

use std::collections::BTreeMap;
use std::time::Duration;

use kasen_wire::messages::FetchRequest;
use kasen_wire::messages::fetch_request::{FetchPartition, FetchTopic};
use kasen_wire::{LeaderEpoch, NodeId, Offset, Records, TopicPartition};

use super::aborted::Aborted;
use super::{FetchedBatch, Position};
use crate::coordinator::Coordinator;
use crate::error::check;
use crate::group::{Offsets, Partitions};
use crate::offsets::Bookmark;
use crate::retry::millis;
use crate::routing::{Leader, by_topic};
use crate::{Client, ConsumerConfig, Error, Isolation, OffsetReset, OffsetSpec, Result};

/// The last version that names topics.
const MAX_FETCH_VERSION: i16 = 12;

/// A partition, as of one assignment, seek or fetch. Answers for an earlier one are dropped.
#[derive(Clone)]
pub(super) struct Ticket {
    pub partition: TopicPartition,
    pub serial: u64,
}

/// What a cursor knows of where it is.
pub(super) struct Search {
    pub ticket: Ticket,
    pub position: Option<Position>,
    pub origin: Option<Offset>,
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub leader: Leader,
    pub at: Bookmark,
}

pub(super) enum Fetched {
    /// With where the partition ends for this reader, unless the response was throttled.
    Batches(Vec<FetchedBatch>, Option<Offset>),
    /// The log does not lead up to the position. This is its nearest epoch, and where that ends.
    Diverged(Bookmark),
    /// The leader names a replica in the consumer's rack.
    Referred(NodeId),
}

pub(super) enum Answer {
    Located(Vec<(Ticket, Result<Place>)>),
    Fetched(NodeId, Vec<(Ticket, Result<Fetched>)>),
}

impl OffsetReset {
    pub(super) fn position(self, partition: &TopicPartition) -> Result<Position> {
        match self {
            OffsetReset::Earliest => Ok(Position::Beginning),
            OffsetReset::Latest => Ok(Position::End),
            OffsetReset::Fail => Err(Error::NoPosition(partition.clone())),
        }
    }
}

/// Finds each partition's leader and offset.
pub(super) async fn locate(client: Client, config: ConsumerConfig, wanted: Vec<Search>) -> Answer {
    let unplaced = wanted.iter().filter(|search| search.position.is_none());
    let unplaced: Partitions = unplaced.map(|search| search.ticket.partition.clone()).collect();
    let committed = match config.group_id.as_ref().filter(|_| !unplaced.is_empty()) {
        Some(group_id) => Coordinator::of_group(client.clone(), group_id).committed(Some(&unplaced)).await,
        None => Ok(Offsets::new()),
    };
    let position_of = |Search { ticket, position, origin }: &Search| match (position, &committed) {
        (Some(position), _) => Ok(*position),
        (None, Ok(committed)) => match committed.get(&ticket.partition).map(|at| at.offset).or(*origin) {
            Some(offset) => Ok(Position::At(offset)),
            None => config.offset_reset.position(&ticket.partition),
        },
        (None, Err(error)) => Err(error.clone()),
    };

    // A deposed leader would call an offset of its successor's out of range.
    for (partition, at) in committed.iter().flatten() {
        client.sightings().lock().hint(partition, at.epoch, None);
    }

    let topics: Vec<&str> = wanted.iter().map(|search| &*search.ticket.partition.topic).collect();
    let routes = match client.routes(topics, false).await {
        Ok(routes) => routes,
        Err(error) => {
            return Answer::Located(
                wanted.into_iter().map(|search| (search.ticket, Err(error.clone()))).collect(),
            );
        }
    };
    let mut ends = BTreeMap::new();
    for search in &wanted {
        let partition = &search.ticket.partition;
        match position_of(search) {
            Ok(Position::Beginning) => drop(ends.insert(partition.clone(), OffsetSpec::Earliest)),
            Ok(Position::End) => drop(ends.insert(partition.clone(), config.isolation.end())),
            Ok(Position::At(_)) | Err(_) => {}
        }
    }
    let mut ends = client.list_offsets(&routes, &ends).await;

    let mut place = |search: &Search| {
        let partition = &search.ticket.partition;
        let leader = routes.leader(partition)?;
        let at = match position_of(search)? {
            Position::At(offset) => {
                let committed = committed.as_ref().ok().and_then(|committed| committed.get(partition));
                committed.copied().unwrap_or(offset.into())
            }
            _ => ends.remove(partition).transpose()?.flatten().ok_or_else(|| Error::unanswered(partition))?,
        };
        Ok(Place { leader, at })
    };
    Answer::Located(wanted.iter().map(|search| (search.ticket.clone(), place(search))).collect())
}

pub(super) fn fetch(
    client: Client,
    config: &ConsumerConfig,
    broker: NodeId,
    wanted: Vec<(Ticket, Place)>,
) -> impl Future<Output = Answer> + use<> {
    let int = |bytes: usize| i32::try_from(bytes).unwrap_or(i32::MAX);
    let partitions = wanted.iter().map(|(Ticket { partition, .. }, place)| {
        let question = FetchPartition {
            partition: partition.partition,
            current_leader_epoch: place.leader.epoch.0,
            fetch_offset: place.at.offset.0,
            last_fetched_epoch: place.at.epoch.0,
            partition_max_bytes: int(config.partition_max_bytes),
            ..Default::default()
        };
        (partition, question)
    });
    let request = FetchRequest {
        max_wait_ms: millis(config.fetch_max_wait),
        min_bytes: int(config.fetch_min_bytes),
        max_bytes: int(config.fetch_max_bytes),
        topics: by_topic(partitions)
            .map(|(topic, partitions)| FetchTopic { topic, partitions, ..Default::default() })
            .collect(),
        isolation_level: (config.isolation == Isolation::ReadCommitted).into(),
        rack_id: config.rack.clone().unwrap_or_default(),
        ..Default::default()
    };
    read(client, broker, request, config.fetch_max_wait, wanted)
}

async fn read(
    client: Client,
    broker: NodeId,
    request: FetchRequest,
    wait: Duration,
    wanted: Vec<(Ticket, Place)>,
) -> Answer {
    let response =
        client.send_patiently(broker, &request, ..=MAX_FETCH_VERSION, wait).await.and_then(|response| {
            check(format_args!("broker {broker}"), response.error_code, None).map(|()| response)
        });
    let mut answers = BTreeMap::new();
    for topic in response.iter().flat_map(|response| &response.responses) {
        answers
            .extend(topic.partitions.iter().map(|answer| ((&*topic.topic, answer.partition_index), answer)));
    }
    let batches = |partition: &TopicPartition, from: Offset| {
        response.as_ref().map_err(Error::clone)?;
        // A throttled response is empty.
        let Some(answer) = answers.get(&(&*partition.topic, partition.partition)) else {
            return Ok(Fetched::Batches(Vec::new(), None));
        };
        check(format_args!("partition {partition}"), answer.error_code, None)?;
        let (offset, epoch) = (answer.diverging_epoch.end_offset, answer.diverging_epoch.epoch);
        if offset >= 0 {
            return Ok(Fetched::Diverged(Bookmark { offset: Offset(offset), epoch: LeaderEpoch(epoch) }));
        }
        if answer.preferred_read_replica >= 0 && answer.preferred_read_replica != broker.0 {
            return Ok(Fetched::Referred(NodeId(answer.preferred_read_replica)));
        }
        let bytes = answer.records.clone().map(Records::into_bytes).unwrap_or_default();
        let listed = answer.aborted_transactions.as_deref().unwrap_or_default();
        let aborted = (request.isolation_level > 0).then(|| Aborted::new(listed));
        let end = Offset(if aborted.is_some() { answer.last_stable_offset } else { answer.high_watermark });
        Ok(Fetched::Batches(FetchedBatch::split(partition, from, &bytes, aborted)?, Some(end)))
    };
    let result = |(ticket, place): (Ticket, Place)| {
        let batches = batches(&ticket.partition, place.at.offset);
        (ticket, batches)
    };
    Answer::Fetched(broker, wanted.into_iter().map(result).collect())
}
