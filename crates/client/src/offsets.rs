//! Asking leaders where their partitions begin and end.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use kasen_wire::messages::ListOffsetsRequest;
use kasen_wire::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kasen_wire::{LeaderEpoch, NodeId, Offset, Timestamp, TopicPartition};

use crate::error::check;
use crate::retry::millis;
use crate::routing::{Routes, by_topic};
use crate::{Client, Error, Result};

const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;

/// An offset to look up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OffsetSpec {
    /// That of the oldest record still stored.
    Earliest,
    /// The one after the last record that consumers can read.
    Latest,
    /// That of the first record at or after this time, if there is one.
    Time(Timestamp),
    /// Where committed readers stop for now: at the start of the oldest open transaction, or else the end.
    LastStable,
    /// That of the oldest record on the leader's own disk. It needs Kafka 3.5.
    EarliestLocal,
    /// That of the newest record in tiered storage, if there is one. It needs Kafka 3.9.
    LatestTiered,
}

/// An offset, with the leader epoch by which a broker can tell whether its log still leads up to it.
#[derive(Clone, Copy)]
pub(crate) struct Bookmark {
    pub offset: Offset,
    /// Or `NONE`, and then the offset is taken on trust.
    pub epoch: LeaderEpoch,
}

impl From<Offset> for Bookmark {
    fn from(offset: Offset) -> Bookmark {
        Bookmark { offset, epoch: LeaderEpoch::NONE }
    }
}

type Found = BTreeMap<TopicPartition, Result<Option<Bookmark>>>;

impl Client {
    /// One attempt, with a result for every partition, so that a broker that is down fails only its own.
    pub(crate) async fn list_offsets(
        &self,
        routes: &Routes,
        wanted: &BTreeMap<TopicPartition, OffsetSpec>,
    ) -> Found {
        let mut found = Found::new();
        let mut shares: BTreeMap<NodeId, Vec<_>> = BTreeMap::new();
        for (partition, spec) in wanted {
            match routes.leader(partition) {
                Ok(leader) => {
                    let question = ListOffsetsPartition {
                        partition_index: partition.partition,
                        current_leader_epoch: leader.epoch.0,
                        timestamp: match spec {
                            OffsetSpec::Earliest => -2,
                            OffsetSpec::Latest | OffsetSpec::LastStable => -1,
                            OffsetSpec::Time(time) => time.0.max(0),
                            OffsetSpec::EarliestLocal => EARLIEST_LOCAL,
                            OffsetSpec::LatestTiered => LATEST_TIERED,
                        },
                    };
                    shares.entry(leader.broker).or_default().push((partition, question));
                }
                Err(error) => drop(found.insert(partition.clone(), Err(error))),
            }
        }
        // No caller wants both kinds of end at once.
        let is_stable = wanted.values().any(|spec| *spec == OffsetSpec::LastStable);
        let asking: Vec<_> =
            shares.into_iter().map(|(broker, share)| self.ask_leader(broker, share, is_stable)).collect();
        found.extend(join_all(asking).await.into_iter().flatten());
        found
    }

    async fn ask_leader(
        &self,
        broker: NodeId,
        share: Vec<(&TopicPartition, ListOffsetsPartition)>,
        is_stable: bool,
    ) -> Found {
        let asked: Vec<_> = share.iter().map(|(partition, _)| (*partition).clone()).collect();
        let oldest_version = share.iter().map(|(_, question)| match question.timestamp {
            EARLIEST_LOCAL => 8,
            LATEST_TIERED => 9,
            _ => 0,
        });
        let oldest_version = oldest_version.max().unwrap_or(0);
        let request = ListOffsetsRequest {
            replica_id: NodeId::NONE.0,
            topics: by_topic(share).map(|(name, partitions)| ListOffsetsTopic { name, partitions }).collect(),
            isolation_level: is_stable.into(),
            timeout_ms: millis(self.config().request_timeout),
        };
        let response = self.send(broker, &request, oldest_version..).await;
        let mut answers = BTreeMap::new();
        for topic in response.iter().flat_map(|response| &response.topics) {
            answers.extend(
                topic.partitions.iter().map(|answer| ((&*topic.name, answer.partition_index), answer)),
            );
        }
        let offset_of = |partition: &TopicPartition| {
            response.as_ref().map_err(Error::clone)?;
            let answer = answers.get(&(&*partition.topic, partition.partition));
            let answer = answer.ok_or_else(|| Error::unanswered(partition))?;
            check(format_args!("partition {partition}"), answer.error_code, None)?;
            let found = Bookmark { offset: Offset(answer.offset), epoch: LeaderEpoch(answer.leader_epoch) };
            Ok((answer.offset >= 0).then_some(found))
        };
        asked.iter().map(|partition| (partition.clone(), offset_of(partition))).collect()
    }
}
