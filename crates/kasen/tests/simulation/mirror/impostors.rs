//! New producers of a promoted cluster that happen to have the ids of its source's.
//!
//! Each begins with epoch 0 and sequence 0. A leader that remembers its namesake takes that for a duplicate, for a
//! gap, or for a fenced producer.

use std::cell::RefCell;
use std::collections::BTreeMap;

use kasen_client::messages::ProduceRequest;
use kasen_client::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kasen_client::{Client, Offset, TopicPartition};
use kasen_env::Env;
use kasen_wire::records::{BatchBuilder, BatchHeader, BatchOptions, HEADER_BYTES, Header, Producer};
use kasen_wire::{ProducerId, Timestamp};

use super::{Pair, plain};
use crate::clients;
use crate::story::{Event, promise};

/// What the ids of their records begin with.
pub const PREFIX: &str = "impostor-";

/// Where each one's only record was acknowledged.
#[derive(Default)]
pub struct Impostors(pub RefCell<BTreeMap<(TopicPartition, ProducerId), Offset>>);

impl Pair {
    /// Only where there are no transactions, whose producers may really have those ids.
    pub(super) async fn pose_during_faults(&self, env: &Env) {
        let story = &self.west.story;
        let client = clients::connect(env, story.plan, "impostors");
        while !story.is_calm() {
            story.pause(0..600).await;
            // One is left for after the restart.
            if let [namesake, _, ..] = self.namesakes(&plain())[..] {
                self.pose(&client, &plain(), namesake).await;
            }
        }
    }

    /// The source's producers whose ids nobody has used here, each with its last epoch.
    pub(super) fn namesakes(&self, partition: &TopicPartition) -> Vec<Producer> {
        let (seam, mut found) = (self.seam(partition), BTreeMap::new());
        for batch in self.lookout.copy(partition).batches() {
            if batch.base_offset() < seam.end {
                found.insert(batch.producer_id(), batch.producer());
            } else {
                found.remove(&batch.producer_id());
            }
        }
        found.retain(|id, _| !self.impostors.0.borrow().contains_key(&(partition.clone(), *id)));
        self.west.story.shuffled(found.into_values())
    }

    pub(super) async fn pose(&self, client: &Client, partition: &TopicPartition, namesake: Producer) {
        let story = &self.west.story;
        let records = Some(bytes::Bytes::from(batch(namesake.id)).into());
        let partition_data = vec![PartitionProduceData { index: partition.partition, records }];
        let topic =
            TopicProduceData { name: partition.topic.to_string(), partition_data, ..Default::default() };
        let request =
            ProduceRequest { acks: -1, timeout_ms: 800, topic_data: vec![topic], ..Default::default() };
        let offset = loop {
            if let Ok(response) = client.send(story.partition(partition).leader, &request, 3..=11).await {
                let answer = &response.responses[0].partition_responses[0];
                let code = answer.error_code;
                if !code.is_error() {
                    break Offset(answer.base_offset);
                }
                promise!(code.is_retriable(), "{partition} took a new producer for {namesake:?}: {code}");
            }
            story.pause(20..100).await;
        };
        self.impostors.0.borrow_mut().insert((partition.clone(), namesake.id), offset);
        story.count(
            if namesake.epoch > 0 { Event::ProducerEpochUndercut } else { Event::ProducerIdReused },
            1,
        );
    }
}

fn batch(producer: ProducerId) -> Vec<u8> {
    let (mut builder, id) = (BatchBuilder::new(BatchOptions::default()), format!("{PREFIX}{producer}"));
    builder.push(Timestamp::NONE, None, None, &[Header { key: b"id", value: Some(id.as_bytes()) }]);
    let mut bytes = builder.finish();
    let mut header = BatchHeader::parse(&bytes).unwrap();
    header.set_producer(producer, 0, 0, &bytes[HEADER_BYTES..]);
    bytes[..HEADER_BYTES].copy_from_slice(header.as_bytes());
    bytes
}
