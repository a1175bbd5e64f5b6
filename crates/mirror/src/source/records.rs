//! Finding the source's leaders, and reading their logs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::try_join_all;
use kasen_wire::messages::fetch_request::{FetchPartition, FetchTopic};
use kasen_wire::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kasen_wire::messages::{FetchRequest, ListOffsetsRequest};
use kasen_wire::{ErrorCode, LeaderEpoch, NodeId, Offset, Records, TopicId, TopicPartition};

use super::{Result, Source, SourceError, check};

const EARLIEST: i64 = -2;
const LATEST: i64 = -1;
const LAST_FETCH_BY_NAME: i16 = 12;
const MAX_PARTITION_BYTES: usize = 2 << 20;
const MAX_RESPONSE_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub broker: NodeId,
    /// `NONE` before Kafka 2.1.
    pub epoch: LeaderEpoch,
    /// Zero before Kafka 2.8.
    pub topic: TopicId,
}

pub struct Routes(BTreeMap<TopicPartition, Route>, BTreeMap<String, ErrorCode>);

impl Routes {
    pub fn of(&self, partition: &TopicPartition) -> Result<Route> {
        self.0.get(partition).copied().ok_or_else(|| match self.1.get(&*partition.topic) {
            Some(&ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => SourceError::Unusable(format!(
                "it has no topic {} any more; delete the copy, or promote it by force",
                partition.topic
            )),
            code => SourceError::Refused {
                subject: partition.to_string(),
                code: code.copied().unwrap_or(ErrorCode::LEADER_NOT_AVAILABLE),
            },
        })
    }
}

pub struct Question<'a> {
    pub partition: &'a TopicPartition,
    pub route: Route,
    pub offset: Offset,
}

pub struct Answer {
    pub start: Offset,
    pub high_watermark: Offset,
    pub records: Bytes,
    /// Whether the request named the topic's id and its leader's epoch, and so cannot have read another log.
    pub is_fenced: bool,
}

impl Source {
    pub(crate) async fn routes<'a>(
        &self,
        partitions: impl Iterator<Item = &'a TopicPartition>,
    ) -> Result<Routes> {
        let names = Vec::from_iter(BTreeSet::from_iter(partitions.map(|partition| &*partition.topic)));
        let mut routes = Routes(BTreeMap::new(), BTreeMap::new());
        for topic in self.metadata(Some(&names)).await?.topics {
            let name = topic.name.unwrap_or_default();
            for it in topic.partitions.iter().filter(|partition| partition.leader_id >= 0) {
                let (broker, epoch) = (NodeId(it.leader_id), LeaderEpoch(it.leader_epoch));
                let route = Route { broker, epoch, topic: topic.topic_id };
                routes.0.insert(TopicPartition::new(&*name, it.partition_index), route);
            }
            routes.1.extend(topic.error_code.is_error().then_some((name, topic.error_code)));
        }
        Ok(routes)
    }

    /// The questions share a broker, and are served in order as far as `max_bytes` goes. So are the answers.
    pub(crate) async fn fetch(
        &self,
        questions: &[Question<'_>],
        wait: Duration,
        max_bytes: usize,
    ) -> Result<Vec<std::result::Result<Answer, ErrorCode>>> {
        let topics = questions.chunk_by(|a, b| a.partition.topic == b.partition.topic).map(|run| {
            let partitions = run.iter().map(|question| FetchPartition {
                partition: question.partition.partition,
                current_leader_epoch: question.route.epoch.0,
                fetch_offset: question.offset.0,
                partition_max_bytes: max_bytes.min(MAX_PARTITION_BYTES) as i32,
                ..Default::default()
            });
            let (topic, topic_id) = (run[0].partition.topic.to_string(), run[0].route.topic);
            FetchTopic { topic, topic_id, partitions: partitions.collect() }
        });
        let request = FetchRequest {
            max_wait_ms: wait.as_millis() as i32,
            min_bytes: 1,
            max_bytes: max_bytes.min(MAX_RESPONSE_BYTES) as i32,
            topics: topics.collect(),
            ..Default::default()
        };
        let lacks_ids = questions.iter().any(|question| question.route.topic.is_zero());
        let versions = 4..=if lacks_ids { LAST_FETCH_BY_NAME } else { i16::MAX };
        let response = self.fetcher.send(questions[0].route.broker, &request, versions).await?;
        check("a fetch", response.error_code)?;

        let mut answers = BTreeMap::new();
        for topic in &response.responses {
            answers.extend(
                topic.partitions.iter().map(|it| ((&*topic.topic, topic.topic_id, it.partition_index), it)),
            );
        }
        let answer = |Question { partition: TopicPartition { topic, partition }, route, .. }: &Question| {
            let by_id = answers.get(&("", route.topic, *partition));
            let data = by_id.or_else(|| answers.get(&(&**topic, TopicId::ZERO, *partition)));
            match data.ok_or(ErrorCode::UNKNOWN_SERVER_ERROR)? {
                data if data.error_code.is_error() => Err(data.error_code),
                data => Ok(Answer {
                    start: Offset(data.log_start_offset),
                    high_watermark: Offset(data.high_watermark),
                    records: data.records.clone().map(Records::into_bytes).unwrap_or_default(),
                    is_fenced: by_id.is_some() && route.epoch != LeaderEpoch::NONE,
                }),
            }
        };
        Ok(questions.iter().map(answer).collect())
    }

    /// The batch that holds `offset`, or the next. It is empty if the source has none there.
    pub(crate) async fn batch_at(
        &self,
        partition: &TopicPartition,
        route: Route,
        offset: Offset,
    ) -> Result<Bytes> {
        match self.fetch(&[Question { partition, route, offset }], Duration::ZERO, 1).await?.remove(0) {
            Ok(answer) => Ok(answer.records),
            Err(ErrorCode::OFFSET_OUT_OF_RANGE) => Ok(Bytes::new()),
            Err(code) => Err(SourceError::Refused { subject: partition.to_string(), code }),
        }
    }

    /// Of partitions that share a broker, in their order.
    pub(crate) async fn starts(
        &self,
        partitions: &[(&TopicPartition, Route)],
    ) -> Result<Vec<Result<Offset>>> {
        self.list_offsets(partitions, EARLIEST).await
    }

    /// The high watermark of each.
    pub async fn ends(&self, partitions: &[TopicPartition]) -> Result<BTreeMap<TopicPartition, Offset>> {
        let (routes, mut shares) = (self.routes(partitions.iter()).await?, BTreeMap::<NodeId, Vec<_>>::new());
        for partition in partitions {
            let route = routes.of(partition)?;
            shares.entry(route.broker).or_default().push((partition, route));
        }
        let ends = try_join_all(shares.values().map(|share| self.list_offsets(share, LATEST))).await?;
        let ends = shares.values().flatten().zip(ends.into_iter().flatten());
        ends.map(|((partition, _), end)| Ok(((*partition).clone(), end?))).collect()
    }

    /// Whether the partition's first batch is in a format from before Kafka 0.11.
    pub async fn begins_in_old_format(&self, partition: &TopicPartition) -> Result<bool> {
        let route = self.routes([partition].into_iter()).await?.of(partition)?;
        let start = self.starts(&[(partition, route)]).await?.remove(0)?;
        Ok(crate::copier::old_format(&self.batch_at(partition, route, start).await?).is_some())
    }

    async fn list_offsets(
        &self,
        share: &[(&TopicPartition, Route)],
        timestamp: i64,
    ) -> Result<Vec<Result<Offset>>> {
        let mut topics = BTreeMap::<&str, Vec<_>>::new();
        for (at, route) in share {
            let (partition_index, current_leader_epoch) = (at.partition, route.epoch.0);
            let question = ListOffsetsPartition { partition_index, current_leader_epoch, timestamp };
            topics.entry(&at.topic).or_default().push(question);
        }
        let topics =
            topics.into_iter().map(|(name, partitions)| ListOffsetsTopic { name: name.into(), partitions });
        let request = ListOffsetsRequest { replica_id: -1, topics: topics.collect(), ..Default::default() };
        let response = self.client.send(share[0].1.broker, &request, 2..=7).await?;
        let mut answers = BTreeMap::new();
        for topic in &response.topics {
            answers.extend(topic.partitions.iter().map(|it| ((&*topic.name, it.partition_index), it)));
        }
        let offset = |(at, _): &(&TopicPartition, Route)| {
            let answer = answers
                .get(&(&*at.topic, at.partition))
                .filter(|it| it.offset >= 0 || it.error_code.is_error());
            check(at, answer.map_or(ErrorCode::OFFSET_NOT_AVAILABLE, |answer| answer.error_code))?;
            Ok(answer.map_or(Offset::NONE, |answer| Offset(answer.offset)))
        };
        Ok(share.iter().map(offset).collect())
    }
}
