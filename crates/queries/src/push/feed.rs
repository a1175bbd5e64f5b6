//! The records of some topics, for one client.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use kasen_client::{
    Admin, Consumer, ConsumerConfig, ConsumerRecord, Isolation, Offset, OffsetReset, OffsetSpec, Position,
    TopicPartition,
};
use kasen_sql::Result;
use kasen_sql::define::{Cluster, Need};
use kasen_sql::run::TimeReader;
use tokio::time::Instant;

use crate::cluster::{Session, offsets, refusal};
use crate::connect;

const FETCH_BYTES: usize = 1 << 20;
/// The longest wait before the caller looks at its client again.
const POLL: Duration = Duration::from_millis(100);
/// A poll that finds only markers, or nothing, does not return by itself.
const POLL_WHILE_AWAITED: Duration = Duration::from_millis(5);
/// How often the user's rights are looked at, and the topics for more partitions.
const REVIEW: Duration = Duration::from_secs(1);

pub struct Input {
    pub topic: String,
    pub from_beginning: bool,
    /// At the same time, a table's row goes before a stream's record.
    pub is_table: bool,
    /// Without one, a record's time is its own.
    pub time_reader: Option<TimeReader>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// As they arrive.
    Any,
    /// The earliest first, so that no partition makes another's records late.
    Time,
}

struct Lane {
    /// Each with its time.
    records: VecDeque<(i64, ConsumerRecord)>,
    /// Its place among the inputs.
    input: usize,
    /// Of a feed that stops at the present.
    end: Option<Offset>,
    is_done: bool,
}

pub struct Feed {
    session: Session,
    inputs: Vec<Input>,
    admin: Admin,
    consumer: Consumer,
    lanes: BTreeMap<TopicPartition, Lane>,
    order: Order,
    has_end: bool,
    review_at: Instant,
}

impl Feed {
    pub async fn open(session: Session, inputs: Vec<Input>, order: Order, has_end: bool) -> Result<Feed> {
        let (client, mut config) = (connect(&session.node.link)?, ConsumerConfig::default());
        (config.isolation, config.offset_reset) = (Isolation::ReadCommitted, OffsetReset::Earliest);
        (config.fetch_max_bytes, config.partition_max_bytes) = (FETCH_BYTES, FETCH_BYTES / 4);
        // Partitions share a fetch, so one that is resumed waits for the others'.
        config.fetch_max_wait = POLL;
        let (admin, consumer) = (Admin::new(&client), Consumer::new(&client, config).map_err(refusal)?);
        let review_at = Instant::now() + REVIEW;
        let mut feed =
            Feed { session, inputs, admin, consumer, lanes: BTreeMap::new(), order, has_end, review_at };
        feed.add_partitions(true).await.map(|()| feed)
    }

    async fn add_partitions(&mut self, is_first: bool) -> Result<()> {
        let mut added = Vec::new();
        for (place, input) in self.inputs.iter().enumerate() {
            let ends = offsets(&self.admin, &input.topic, OffsetSpec::LastStable).await?;
            for (partition, end) in ends.into_iter().filter(|(it, _)| !self.lanes.contains_key(it)) {
                let start =
                    if input.from_beginning || !is_first { Position::Beginning } else { Position::At(end) };
                let end = self.has_end.then_some(end);
                added.push((
                    partition,
                    start,
                    Lane { records: VecDeque::new(), input: place, end, is_done: end == Some(Offset(0)) },
                ));
            }
        }
        if !added.is_empty() {
            let mut starts =
                Vec::from_iter(added.iter().map(|(partition, start, _)| (partition.clone(), *start)));
            for partition in self.lanes.keys() {
                starts.push((
                    partition.clone(),
                    Position::At(self.consumer.position(partition).await.map_err(refusal)?),
                ));
            }
            self.lanes.extend(added.into_iter().map(|(partition, _, lane)| (partition, lane)));
            self.consumer.assign(self.lanes.keys().cloned()).map_err(refusal)?;
            starts
                .iter()
                .try_for_each(|(partition, start)| self.consumer.seek(partition, *start))
                .map_err(refusal)?;
        }
        Ok(())
    }

    /// Whether all up to the end has been given out.
    pub fn is_done(&self) -> bool {
        self.lanes.values().all(|lane| lane.is_done && lane.records.is_empty())
    }

    /// One that is at hand, and can go next.
    pub fn next(&mut self) -> Option<ConsumerRecord> {
        if self.order == Order::Time && self.awaits_a_partition() {
            return None;
        }
        let waiting = self.lanes.values_mut().filter(|lane| !lane.records.is_empty());
        let first = match self.order {
            Order::Any => { waiting }.next(),
            Order::Time => waiting.min_by_key(|lane| (lane.records[0].0, !self.inputs[lane.input].is_table)),
        };
        first?.records.pop_front().map(|(_, record)| record)
    }

    fn awaits_a_partition(&self) -> bool {
        self.lanes.iter().any(|(partition, lane)| {
            lane.records.is_empty() && !lane.is_done && self.consumer.caught_up_at(partition).is_none()
        })
    }

    /// Waits a moment for more.
    pub async fn fetch(&mut self) -> Result<()> {
        if Instant::now() >= self.review_at {
            self.inputs.iter().try_for_each(|input| self.session.require(Need::Read, &input.topic))?;
            if !self.has_end
                && let Err(error) = self.add_partitions(false).await
                && error.reason != kasen_sql::Reason::Unavailable
            {
                return Err(error);
            }
            self.review_at = Instant::now() + REVIEW;
        }
        for (partition, lane) in &self.lanes {
            let is_sated = lane.is_done || !lane.records.is_empty();
            if is_sated { self.consumer.pause(partition) } else { self.consumer.resume(partition) }
                .map_err(refusal)?;
        }
        let is_awaited = self.has_end || self.lanes.values().any(|lane| !lane.records.is_empty());
        for record in
            self.consumer.poll(if is_awaited { POLL_WHILE_AWAITED } else { POLL }).await.map_err(refusal)?
        {
            let lane = self.lanes.get_mut(&record.partition).expect("it was assigned");
            if lane.end.is_none_or(|end| record.offset < end) {
                // One whose time cannot be read is passed over by the query, so it may go at once.
                let time = self.inputs[lane.input].time_reader.as_ref().map_or(record.timestamp.0, |read| {
                    read(record.key.as_deref(), record.value.as_deref()).unwrap_or(i64::MIN)
                });
                lane.records.push_back((time, record));
            }
        }
        for (partition, lane) in self.lanes.iter_mut().filter(|(_, lane)| lane.end.is_some() && !lane.is_done)
        {
            lane.is_done = Some(self.consumer.position(partition).await.map_err(refusal)?) >= lane.end;
        }
        Ok(())
    }
}
