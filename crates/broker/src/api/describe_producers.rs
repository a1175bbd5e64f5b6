//! DescribeProducers (key 61), version 0.

use std::collections::BTreeSet;

use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::messages::describe_producers_response::{PartitionResponse, ProducerState, TopicResponse};
use kasen_wire::messages::{DescribeProducersRequest, DescribeProducersResponse};
use kasen_wire::{ApiKey, ErrorCode, LeaderEpoch};

use crate::api::{Api, Caller};
use crate::view::View;

pub const API: Api = Api::new(ApiKey::DescribeProducers, 0..=0);

pub async fn handle(caller: &Caller, request: DescribeProducersRequest) -> DescribeProducersResponse {
    let view = caller.broker.view();
    // Each partition is described once, or a small request could ask for a huge response.
    let mut seen = BTreeSet::new();
    let topics = request.topics.iter().map(|topic| {
        let indexes =
            topic.partition_indexes.iter().copied().filter(|index| seen.insert((&topic.name, *index)));
        let permit = permit(caller, &topic.name);
        let producers = |index| permit.and_then(|()| producers(&view, &topic.name, index));
        let partitions = indexes.map(|partition_index| match producers(partition_index) {
            Ok(active_producers) => {
                PartitionResponse { partition_index, active_producers, ..Default::default() }
            }
            Err(error_code) => PartitionResponse { partition_index, error_code, ..Default::default() },
        });
        TopicResponse { name: topic.name.clone(), partitions: partitions.collect() }
    });
    DescribeProducersResponse { topics: topics.collect(), throttle_time_ms: 0 }
}

fn permit(caller: &Caller, topic: &str) -> Result<(), ErrorCode> {
    kasen_metadata::controller::check_topic_name(topic).map_err(|error| error.code)?;
    Ok(caller.require(Operation::Read, ResourceType::Topic, topic)?)
}

fn producers(view: &View, topic: &str, partition: i32) -> Result<Vec<ProducerState>, ErrorCode> {
    let replica = view.replica(topic, partition)?;
    replica.check_leader(LeaderEpoch::NONE)?;
    let states = replica.log().producers().into_iter().map(|producer| ProducerState {
        producer_id: producer.id.0,
        producer_epoch: producer.epoch.into(),
        last_sequence: producer.last_sequence,
        last_timestamp: producer.last_timestamp.0,
        coordinator_epoch: producer.coordinator_epoch,
        current_txn_start_offset: producer.open_since.map_or(-1, |offset| offset.0),
    });
    Ok(states.collect())
}
