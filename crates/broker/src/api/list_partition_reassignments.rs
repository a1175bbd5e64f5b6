//! ListPartitionReassignments (key 46), version 0.
//!
//! Lists only the partitions that are being moved. A null list of topics means all, and unknown ones are
//! left out.

use std::collections::{BTreeMap, BTreeSet};

use kasen_metadata::Topic;
use kasen_wire::ApiKey;
use kasen_wire::access::Operation;
use kasen_wire::messages::list_partition_reassignments_response::{
    OngoingPartitionReassignment, OngoingTopicReassignment,
};
use kasen_wire::messages::{ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse};

use crate::admin::numbers;
use crate::api::{Api, Caller};
use crate::control::Forwarded;

pub const API: Api = Api::new(ApiKey::ListPartitionReassignments, 0..=0);

pub async fn handle(
    caller: &Caller,
    request: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    if let Err(denial) = caller.require_on_cluster(Operation::Describe) {
        return request.refuse(&denial.into());
    }
    let image = match caller.broker.newest_image(request.timeout_ms).await {
        Ok(image) => image,
        Err(error) => return request.refuse(&error),
    };
    let topics = match request.topics {
        None => {
            image.topics().filter_map(|topic| ongoing(topic, (0..).take(topic.partitions.len()))).collect()
        }
        Some(topics) => {
            let mut asked: BTreeMap<String, BTreeSet<i32>> = BTreeMap::new();
            for topic in topics {
                asked.entry(topic.name).or_default().extend(topic.partition_indexes);
            }
            asked.into_iter().filter_map(|(name, indexes)| ongoing(image.topic(&name)?, indexes)).collect()
        }
    };
    ListPartitionReassignmentsResponse { topics, error_message: None, ..Default::default() }
}

fn ongoing(topic: &Topic, indexes: impl IntoIterator<Item = i32>) -> Option<OngoingTopicReassignment> {
    let partitions = indexes.into_iter().filter_map(|partition_index| {
        let partition = topic.partition(partition_index).filter(|partition| partition.is_reassigning())?;
        Some(OngoingPartitionReassignment {
            partition_index,
            replicas: numbers(&partition.replicas),
            adding_replicas: numbers(&partition.adding),
            removing_replicas: numbers(&partition.removing),
        })
    });
    let partitions: Vec<_> = partitions.collect();
    (!partitions.is_empty()).then(|| OngoingTopicReassignment { name: topic.name.to_string(), partitions })
}
