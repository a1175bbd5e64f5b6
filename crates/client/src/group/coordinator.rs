//! Finding a group's coordinator, and the offsets that it keeps.

use std::ops::RangeBounds;
use std::time::Duration;

use kasen_wire::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use kasen_wire::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kasen_wire::messages::{FindCoordinatorRequest, OffsetCommitRequest, OffsetFetchRequest};
use kasen_wire::{ErrorCode, LeaderEpoch, NodeId, Offset, Request, TopicPartition};
use parking_lot::Mutex;

use super::{Offsets, Partitions};
use crate::error::check;
use crate::offsets::Bookmark;
use crate::routing::{by_topic, numbers_by_topic};
use crate::{Client, Error, Result};

/// Sends to whichever broker coordinates one group. Every call is a single attempt.
pub(crate) struct Coordinator {
    pub group_id: String,
    client: Client,
    broker: Mutex<Option<NodeId>>,
}

impl Coordinator {
    pub fn new(client: Client, group_id: &str) -> Coordinator {
        Coordinator { group_id: group_id.to_owned(), client, broker: Mutex::new(None) }
    }

    pub async fn send<R: Request>(
        &self,
        request: &R,
        versions: impl RangeBounds<i16>,
    ) -> Result<R::Response> {
        self.send_patiently(request, versions, Duration::ZERO).await
    }

    pub async fn send_patiently<R: Request>(
        &self,
        request: &R,
        versions: impl RangeBounds<i16>,
        wait: Duration,
    ) -> Result<R::Response> {
        // Taken, so that an attempt that fails or is abandoned leads to a new search.
        let known = self.broker.lock().take();
        let broker = match known {
            Some(broker) => broker,
            None => self.find().await?,
        };
        let response = self.client.send_patiently(broker, request, versions, wait).await?;
        *self.broker.lock() = Some(broker);
        Ok(response)
    }

    /// Turns a response's error code into a result, and notices if the coordinator has moved.
    pub fn check(&self, code: ErrorCode) -> Result<()> {
        if code.is_retriable() {
            *self.broker.lock() = None;
        }
        check(format_args!("group {}", self.group_id), code, None)
    }

    /// Like `check`, for the code beside one partition.
    pub fn check_partition(&self, topic: &str, partition: i32, code: ErrorCode) -> Result<()> {
        self.check(code).map_err(|_| {
            Error::refused(format_args!("group {}, partition {topic}-{partition}", self.group_id), code, None)
        })
    }

    async fn find(&self) -> Result<NodeId> {
        let request = FindCoordinatorRequest { key: self.group_id.clone(), ..Default::default() };
        let found = self.client.ask_around(&request, ..=3).await?;
        check(format_args!("group {}", self.group_id), found.error_code, found.error_message.as_deref())?;
        self.client.note_broker(NodeId(found.node_id), &found.host, found.port);
        Ok(NodeId(found.node_id))
    }

    /// The committed offsets of `partitions`, or of all. Those without one are left out.
    pub async fn committed(&self, partitions: Option<&Partitions>) -> Result<Offsets> {
        let topic = |(name, partition_indexes)| OffsetFetchRequestTopic { name, partition_indexes };
        let request = OffsetFetchRequest {
            group_id: self.group_id.clone(),
            topics: partitions.map(|partitions| numbers_by_topic(partitions).map(topic).collect()),
            // A reader must not start behind an offset that a transaction is about to commit.
            require_stable: partitions.is_some(),
            ..Default::default()
        };
        let response = self.send(&request, 2..=7).await?;
        self.check(response.error_code)?;
        let mut offsets = Offsets::new();
        for topic in &response.topics {
            for answer in &topic.partitions {
                self.check_partition(&topic.name, answer.partition_index, answer.error_code)?;
                if answer.committed_offset >= 0 {
                    let partition = TopicPartition::new(&*topic.name, answer.partition_index);
                    let (offset, epoch) =
                        (Offset(answer.committed_offset), LeaderEpoch(answer.committed_leader_epoch));
                    offsets.insert(partition, Bookmark { offset, epoch });
                }
            }
        }
        Ok(offsets)
    }

    /// `request` says who commits; its default is an outsider, who may commit only to an empty group.
    pub async fn commit(&self, request: OffsetCommitRequest, offsets: &Offsets) -> Result<()> {
        if let Some((partition, Bookmark { offset, .. })) = offsets.iter().find(|(_, at)| at.offset.0 < 0) {
            return Err(Error::Usage(format!(
                "cannot commit offset {offset} for {partition}; offsets start at 0"
            )));
        }
        let partitions = offsets.iter().map(|(partition, at)| {
            let entry = OffsetCommitRequestPartition {
                partition_index: partition.partition,
                committed_offset: at.offset.0,
                committed_leader_epoch: at.epoch.0,
                ..Default::default()
            };
            (partition, entry)
        });
        let topic = |(name, partitions)| OffsetCommitRequestTopic { name, partitions, ..Default::default() };
        let topics = by_topic(partitions).map(topic).collect();
        let request = OffsetCommitRequest { group_id: self.group_id.clone(), topics, ..request };
        for topic in self.send(&request, ..=9).await?.topics {
            for answer in topic.partitions {
                self.check_partition(&topic.name, answer.partition_index, answer.error_code)?;
            }
        }
        Ok(())
    }
}
