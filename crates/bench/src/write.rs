//! Connections that produce.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use bytes::Bytes;
use kasen_env::Env;
use kasen_wire::Timestamp;
use kasen_wire::messages::ProduceRequest;
use kasen_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kasen_wire::records::{BatchBuilder, BatchOptions};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::address::Address;
use crate::link::{self, Link, PATIENCE, PRODUCE_VERSION};
use crate::topic::Topic;
use crate::workload::Load;

const ACKS_ALL: i16 = -1;

/// One request, and how often one connection sends it.
#[derive(Clone)]
pub struct Plan {
    leader: Address,
    frame: Bytes,
    pub partitions: Vec<i32>,
    pub requests: u64,
}

/// Shares the load among connections. A keyed one needs a connection to each leader.
pub fn plan(load: &Load, topic: &Topic) -> Vec<Plan> {
    let batch = batch(load);
    let connections = u64::from(load.connections).min(load.requests);
    let mut plans = Vec::new();
    for connection in 0..connections {
        let own = connection as usize % topic.partitions.len();
        let mut led = BTreeMap::new();
        for partition in if load.is_keyed { &topic.partitions[..] } else { &topic.partitions[own..=own] } {
            let leader = &partition.leader;
            led.entry((&leader.host, leader.port)).or_insert((leader, Vec::new())).1.push(partition.index);
        }
        plans.extend(led.into_values().map(|(leader, partitions)| Plan {
            leader: leader.clone(),
            frame: link::frame(PRODUCE_VERSION, &request(&topic.name, &partitions, &batch)),
            partitions,
            requests: (load.requests - connection).div_ceil(connections),
        }));
    }
    plans
}

fn request(topic: &str, partitions: &[i32], batch: &Bytes) -> ProduceRequest {
    let data = |&index| PartitionProduceData { index, records: Some(batch.clone().into()) };
    let partition_data = partitions.iter().map(data).collect();
    ProduceRequest {
        acks: ACKS_ALL,
        timeout_ms: PATIENCE.as_millis() as i32,
        topic_data: vec![TopicProduceData { name: topic.to_owned(), partition_data, ..Default::default() }],
        ..Default::default()
    }
}

/// The values are words from a small vocabulary, so that they compress roughly as text does.
fn batch(load: &Load) -> Bytes {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(0);
    let vocabulary: Vec<Vec<u8>> = (0..200)
        .map(|word| (0..4 + word % 8).map(|_| random.random_range(b'a'..=b'z')).chain([b' ']).collect())
        .collect();
    let now = Timestamp(Env::os().clock.now_ms());
    let mut batch = BatchBuilder::new(BatchOptions { compression: load.compression, ..Default::default() });
    for record in 0..load.records_per_batch {
        let words = std::iter::repeat_with(|| &vocabulary[random.random_range(0..vocabulary.len())]);
        let value: Vec<u8> = words.flatten().copied().take(load.value_bytes).collect();
        let key = record.to_be_bytes();
        batch.push(now, load.is_keyed.then_some(&key), Some(&value), &[]);
    }
    batch.finish().into()
}

pub struct Writer<'a> {
    link: Link,
    pub plan: &'a Plan,
}

impl Writer<'_> {
    pub async fn open(plan: &Plan) -> Result<Writer<'_>> {
        Ok(Writer { link: Link::open(&plan.leader).await?, plan })
    }

    /// Sends all its requests, calling `before_sending` with the number of each.
    pub async fn write(&mut self, in_flight: u64, mut before_sending: impl FnMut(u64)) -> Result<()> {
        let mut sent = 0;
        for answered in 0..self.plan.requests {
            while sent < self.plan.requests.min(answered + in_flight) {
                before_sending(sent);
                self.link.send(&self.plan.frame).await?;
                sent += 1;
            }
            let response = self.link.receive::<ProduceRequest>(PRODUCE_VERSION).await?;
            for partition in response.responses.iter().flat_map(|topic| &topic.partition_responses) {
                let code = partition.error_code;
                ensure!(!code.is_error(), "{} refused a write: {code}", self.plan.leader);
            }
        }
        Ok(())
    }
}
