//! The requests that most tests need on the way to their subject.

use bytes::Bytes;
use kasen_wire::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kasen_wire::messages::fetch_request::{FetchPartition, FetchTopic};
use kasen_wire::messages::fetch_response::PartitionData;
use kasen_wire::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kasen_wire::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kasen_wire::messages::produce_response::PartitionProduceResponse;
use kasen_wire::messages::{CreateTopicsRequest, FetchRequest, ListOffsetsRequest, ProduceRequest};
use kasen_wire::records::batches;
use kasen_wire::{ErrorCode, Uuid};

use super::cluster_state::succeeded;
use super::{Attempt, Connection, DEADLINE, TestRecord, bytes_of, records_of};

/// The last version of Produce and Fetch that names topics.
pub(super) const BY_NAME: i16 = 12;
const EARLIEST: i64 = -2;
const LATEST: i64 = -1;

pub fn produce_request(topic: &str, index: i32, acks: i16, batch: Bytes) -> ProduceRequest {
    let partition_data = vec![PartitionProduceData { index, records: Some(batch.into()) }];
    let topic_data = vec![TopicProduceData { name: topic.into(), partition_data, ..Default::default() }];
    ProduceRequest { transactional_id: None, acks, timeout_ms: DEADLINE.as_millis() as i32, topic_data }
}

/// Answered at once, as `max_wait_ms` is 0.
pub fn fetch_request(topic: &str, partition: i32, fetch_offset: i64) -> FetchRequest {
    let partition =
        FetchPartition { partition, fetch_offset, partition_max_bytes: 1 << 20, ..Default::default() };
    let topic = FetchTopic { topic: topic.into(), partitions: vec![partition], ..Default::default() };
    FetchRequest { min_bytes: 1, topics: vec![topic], ..Default::default() }
}

pub(super) fn topic_configs(configs: &[(&str, &str)]) -> Vec<CreatableTopicConfig> {
    let config =
        |&(name, value): &(&str, &str)| CreatableTopicConfig { name: name.into(), value: Some(value.into()) };
    configs.iter().map(config).collect()
}

impl Connection {
    #[track_caller]
    pub fn create_topic(&mut self, name: &str, num_partitions: i32, configs: &[(&str, &str)]) -> Uuid {
        let topic = CreatableTopic {
            name: name.into(),
            num_partitions,
            replication_factor: 1,
            assignments: Vec::new(),
            configs: topic_configs(configs),
        };
        let created =
            self.call(7, &CreateTopicsRequest { topics: vec![topic], ..Default::default() }).topics.remove(0);
        assert_eq!(created.error_code, ErrorCode::NONE, "{:?}", created.error_message);
        created.topic_id
    }

    /// With acks=all. Returns the batch's first offset.
    #[track_caller]
    pub fn produce(&mut self, topic: &str, partition: i32, batch: Bytes) -> i64 {
        let response = self.try_produce(topic, partition, batch);
        assert_eq!(response.error_code, ErrorCode::NONE, "{:?}", response.error_message);
        response.base_offset
    }

    #[track_caller]
    pub fn try_produce(&mut self, topic: &str, partition: i32, batch: Bytes) -> PartitionProduceResponse {
        let mut response = self.call(BY_NAME, &produce_request(topic, partition, -1, batch));
        response.responses.remove(0).partition_responses.remove(0)
    }

    #[track_caller]
    pub fn fetch(&mut self, topic: &str, partition: i32, offset: i64) -> PartitionData {
        self.call(BY_NAME, &fetch_request(topic, partition, offset)).responses.remove(0).partitions.remove(0)
    }

    /// From the start of the log to its high watermark.
    #[track_caller]
    pub fn fetch_all(&mut self, topic: &str, partition: i32) -> Vec<TestRecord> {
        self.try_fetch_all(topic, partition).unwrap()
    }

    /// For a node that may be gone, or may not lead.
    #[track_caller]
    pub(super) fn try_fetch_all(&mut self, topic: &str, partition: i32) -> Attempt<Vec<TestRecord>> {
        // A new leader refuses this until its high watermark has reached that of the last one.
        self.try_list_offset(topic, partition, LATEST)?;
        let mut records = Vec::new();
        let mut next = self.try_list_offset(topic, partition, EARLIEST)?;
        loop {
            let response = self.try_call(BY_NAME, &fetch_request(topic, partition, next));
            let data = response.map_err(|error| error.to_string())?.responses.remove(0).partitions.remove(0);
            if data.error_code == ErrorCode::OFFSET_OUT_OF_RANGE {
                let start = self.try_list_offset(topic, partition, EARLIEST)?;
                assert!(start > next, "offset {next} is out of range, yet retention has not passed it");
                (records, next) = (Vec::new(), start);
                continue;
            }
            succeeded(data.error_code, None)?;
            if next >= data.high_watermark {
                return Ok(records);
            }
            records.extend(records_of(&data).into_iter().filter(|record| record.offset >= next));
            let end = batches(&bytes_of(&data)).last().map(|batch| batch.unwrap().next_offset().0);
            next = end.filter(|&end| end > next).expect("a fetch below the high watermark makes progress");
        }
    }

    /// -2 asks for the earliest offset and -1 for the latest.
    #[track_caller]
    pub fn list_offset(&mut self, topic: &str, partition: i32, timestamp: i64) -> i64 {
        self.try_list_offset(topic, partition, timestamp).unwrap()
    }

    #[track_caller]
    fn try_list_offset(&mut self, topic: &str, partition_index: i32, timestamp: i64) -> Attempt<i64> {
        let partitions = vec![ListOffsetsPartition { partition_index, timestamp, ..Default::default() }];
        let topics = vec![ListOffsetsTopic { name: topic.into(), partitions }];
        let request = ListOffsetsRequest { replica_id: -1, topics, ..Default::default() };
        let mut response = self.try_call(7, &request).map_err(|error| error.to_string())?;
        let found = response.topics.remove(0).partitions.remove(0);
        succeeded(found.error_code, None).map(|()| found.offset)
    }
}
