//! The topic that a run writes to.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kasen_wire::ErrorCode;
use kasen_wire::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kasen_wire::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kasen_wire::messages::metadata_request::MetadataRequestTopic;
use kasen_wire::messages::{CreateTopicsRequest, DeleteTopicsRequest, ListOffsetsRequest, MetadataRequest};
use tokio::time::{Instant, sleep};

use crate::address::Address;
use crate::link::{Link, PATIENCE};
use crate::workload::Load;

const LATEST: i64 = -1;

pub struct Topic {
    pub name: String,
    /// By index, and never empty.
    pub partitions: Vec<Partition>,
}

#[derive(Clone)]
pub struct Partition {
    pub index: i32,
    pub leader: Address,
    /// Where the partition ended before the run.
    pub start: i64,
}

/// Leaves a topic that exists as it is.
pub async fn create(link: &mut Link, name: &str, load: &Load, replication_factor: i16) -> Result<()> {
    let setting = |&(name, value): &(&str, &str)| CreatableTopicConfig {
        name: name.to_owned(),
        value: Some(value.to_owned()),
    };
    let topic = CreatableTopic {
        name: name.to_owned(),
        num_partitions: load.partitions.into(),
        replication_factor,
        configs: load.topic_settings.iter().map(setting).collect(),
        ..Default::default()
    };
    let timeout_ms = PATIENCE.as_millis() as i32;
    let request = CreateTopicsRequest { topics: vec![topic], timeout_ms, ..Default::default() };
    for result in link.call(3, &request).await?.topics {
        let (code, message) = (result.error_code, result.error_message.unwrap_or_default());
        let is_there = code == ErrorCode::TOPIC_ALREADY_EXISTS;
        ensure!(is_there || !code.is_error(), "cannot create topic {name}: {code} {message}");
        ensure!(
            !is_there || load.topic_settings.is_empty(),
            "this workload sets up its own topic, but {name} exists; name a new one"
        );
    }
    Ok(())
}

pub async fn delete(link: &mut Link, name: &str) -> Result<()> {
    let timeout_ms = PATIENCE.as_millis() as i32;
    let request =
        DeleteTopicsRequest { topic_names: vec![name.to_owned()], timeout_ms, ..Default::default() };
    for result in link.call(3, &request).await?.responses {
        ensure!(!result.error_code.is_error(), "cannot delete topic {name}: {}", result.error_code);
    }
    Ok(())
}

impl Topic {
    /// Waits until every partition's leader answers for it.
    pub async fn find(link: &mut Link, name: &str) -> Result<Topic> {
        let started = Instant::now();
        loop {
            match Topic::look_up(link, name).await? {
                Ok(topic) => return Ok(topic),
                Err(code) => ensure!(
                    code.is_retriable() && started.elapsed() < PATIENCE,
                    "topic {name} is not being served: {code}"
                ),
            }
            // Asks often at first, since the wait counts towards a broker's start time.
            sleep((started.elapsed() / 20).max(Duration::from_millis(1))).await;
        }
    }

    async fn look_up(link: &mut Link, name: &str) -> Result<Result<Topic, ErrorCode>> {
        let topics = Some(vec![MetadataRequestTopic { name: Some(name.to_owned()), ..Default::default() }]);
        let request = MetadataRequest { topics, allow_auto_topic_creation: false, ..Default::default() };
        let metadata = link.call(4, &request).await?;
        let topic = metadata.topics.first().context("the broker's metadata leaves out the topic")?;
        if topic.error_code.is_error() {
            return Ok(Err(topic.error_code));
        }

        let mut led: BTreeMap<(&str, i32), Vec<ListOffsetsPartition>> = BTreeMap::new();
        for partition in &topic.partitions {
            let Some(leader) = metadata.brokers.iter().find(|broker| broker.node_id == partition.leader_id)
            else {
                return Ok(Err(ErrorCode::LEADER_NOT_AVAILABLE));
            };
            let partition_index = partition.partition_index;
            let end = ListOffsetsPartition { partition_index, timestamp: LATEST, ..Default::default() };
            led.entry((&leader.host, leader.port)).or_default().push(end);
        }

        let mut found = Vec::new();
        for ((host, port), partitions) in led {
            let leader = link.address.beside(host, port)?;
            let topics = vec![ListOffsetsTopic { name: name.to_owned(), partitions }];
            let request = ListOffsetsRequest { replica_id: -1, topics, ..Default::default() };
            let response = Link::open(&leader).await?.call(2, &request).await?;
            for end in response.topics.into_iter().flat_map(|topic| topic.partitions) {
                if end.error_code.is_error() {
                    return Ok(Err(end.error_code));
                }
                found.push(Partition {
                    index: end.partition_index,
                    leader: leader.clone(),
                    start: end.offset,
                });
            }
        }
        ensure!(!found.is_empty(), "topic {name} has no partitions");
        found.sort_by_key(|partition| partition.index);
        Ok(Ok(Topic { name: name.to_owned(), partitions: found }))
    }
}
