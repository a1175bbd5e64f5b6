//! Requests about the one partition of a scene's topic.

use bytes::Bytes;
use kasen_wire::Timestamp;
use kasen_wire::messages::*;
use kasen_wire::records::{BatchBuilder, BatchOptions};

use super::{STRANGER, Scene, TIMEOUT_MS};

pub fn produce(scene: &Scene) -> ProduceRequest {
    produce_batch(scene, BatchOptions::default())
}

pub fn produce_in_transaction(scene: &Scene) -> ProduceRequest {
    let options = BatchOptions {
        producer_id: scene.producer.id,
        producer_epoch: scene.producer.epoch,
        base_sequence: 0,
        transactional: true,
        ..Default::default()
    };
    ProduceRequest { transactional_id: Some(scene.transactional_id.clone()), ..produce_batch(scene, options) }
}

fn produce_batch(scene: &Scene, options: BatchOptions) -> ProduceRequest {
    use produce_request::*;
    let mut batch = BatchBuilder::new(options);
    batch.push(Timestamp::NONE, None, Some(b"payload"), &[]);
    let records = Some(Bytes::from(batch.finish()).into());
    let partition_data = vec![PartitionProduceData { index: 0, records }];
    let topic = TopicProduceData { name: scene.topic.clone(), topic_id: scene.topic_id, partition_data };
    ProduceRequest { transactional_id: None, acks: -1, timeout_ms: TIMEOUT_MS, topic_data: vec![topic] }
}

pub fn fetch(scene: &Scene) -> FetchRequest {
    use fetch_request::*;
    let partitions = vec![FetchPartition { partition_max_bytes: 1 << 20, ..Default::default() }];
    let topic = FetchTopic { topic: scene.topic.clone(), topic_id: scene.topic_id, partitions };
    FetchRequest { topics: vec![topic], ..Default::default() }
}

pub fn fetch_as_stranger(scene: &Scene) -> FetchRequest {
    let replica_state = fetch_request::ReplicaState { replica_id: STRANGER, replica_epoch: -1 };
    FetchRequest { replica_id: STRANGER, replica_state, ..fetch(scene) }
}

pub fn start_offset(scene: &Scene) -> ListOffsetsRequest {
    list_offset(scene, -2)
}

pub fn end_offset(scene: &Scene) -> ListOffsetsRequest {
    list_offset(scene, -1)
}

fn list_offset(scene: &Scene, timestamp: i64) -> ListOffsetsRequest {
    use list_offsets_request::*;
    let partitions = vec![ListOffsetsPartition { timestamp, ..Default::default() }];
    let topics = vec![ListOffsetsTopic { name: scene.topic.clone(), partitions }];
    ListOffsetsRequest { replica_id: -1, topics, timeout_ms: TIMEOUT_MS, ..Default::default() }
}

pub fn end_of_epoch(scene: &Scene) -> OffsetForLeaderEpochRequest {
    use offset_for_leader_epoch_request::*;
    let topic = OffsetForLeaderTopic { topic: scene.topic.clone(), partitions: vec![Default::default()] };
    OffsetForLeaderEpochRequest { topics: vec![topic], ..Default::default() }
}

pub fn delete_records(scene: &Scene) -> DeleteRecordsRequest {
    use delete_records_request::*;
    let partitions = vec![DeleteRecordsPartition { partition_index: 0, offset: 1 }];
    let topics = vec![DeleteRecordsTopic { name: scene.topic.clone(), partitions }];
    DeleteRecordsRequest { topics, timeout_ms: TIMEOUT_MS }
}

pub fn describe_producers(scene: &Scene) -> DescribeProducersRequest {
    let topic =
        describe_producers_request::TopicRequest { name: scene.topic.clone(), partition_indexes: vec![0] };
    DescribeProducersRequest { topics: vec![topic] }
}

/// Before version 4 it creates the topic too.
pub fn metadata(scene: &Scene) -> MetadataRequest {
    let topic =
        metadata_request::MetadataRequestTopic { name: Some(scene.topic.clone()), ..Default::default() };
    MetadataRequest {
        topics: Some(vec![topic]),
        allow_auto_topic_creation: false,
        include_topic_authorized_operations: true,
        ..Default::default()
    }
}

pub fn metadata_by_id(scene: &Scene) -> MetadataRequest {
    let topic = metadata_request::MetadataRequestTopic { name: None, topic_id: scene.topic_id };
    MetadataRequest { topics: Some(vec![topic]), ..metadata(scene) }
}

pub fn all_metadata(scene: &Scene) -> MetadataRequest {
    // Version 0 has no null.
    MetadataRequest { topics: (scene.version == 0).then(Vec::new), ..Default::default() }
}

pub fn first_use(scene: &Scene) -> MetadataRequest {
    MetadataRequest { allow_auto_topic_creation: true, ..metadata(scene) }
}

pub fn describe_partitions(scene: &Scene) -> DescribeTopicPartitionsRequest {
    let topic = describe_topic_partitions_request::TopicRequest { name: scene.topic.clone() };
    DescribeTopicPartitionsRequest { topics: vec![topic], ..Default::default() }
}
