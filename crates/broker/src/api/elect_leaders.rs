//! ElectLeaders (key 43), versions 0-2.
//!
//! A null list of topics means every partition that needs the election. Version 0 has only the preferred
//! kind.

use kasen_metadata::Image;
use kasen_metadata::controller::{self, ElectionType};
use kasen_wire::access::Operation;
use kasen_wire::messages::elect_leaders_request::TopicPartitions;
use kasen_wire::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use kasen_wire::messages::{ElectLeadersRequest, ElectLeadersResponse};
use kasen_wire::{ApiError, ApiKey};

use crate::Broker;
use crate::admin::{code_and_message, invalid_request};
use crate::api::{Api, Caller};
use crate::control::Forwarded;

pub const API: Api = Api::new(ApiKey::ElectLeaders, 0..=2);

pub async fn handle(caller: &Caller, request: ElectLeadersRequest) -> ElectLeadersResponse {
    if let Err(denial) = caller.require_on_cluster(Operation::Alter) {
        return request.refuse(&denial.into());
    }
    match elect(&caller.broker, &request).await {
        Ok(replica_election_results) => {
            ElectLeadersResponse { replica_election_results, ..Default::default() }
        }
        Err(error) => request.refuse(&error),
    }
}

async fn elect(
    broker: &Broker,
    request: &ElectLeadersRequest,
) -> Result<Vec<ReplicaElectionResult>, ApiError> {
    let kind = match request.election_type {
        0 => ElectionType::Preferred,
        1 => ElectionType::Unclean,
        other => return Err(invalid_request(format!("Election type {other} is unknown."))),
    };
    let topics = match &request.topic_partitions {
        Some(topics) => topics.clone(),
        None => in_need(&broker.newest_image(request.timeout_ms).await?, kind),
    };
    let partitions = topics.iter().flat_map(|it| it.partitions.iter().map(|&index| (&*it.topic, index)));
    let partitions: Vec<_> = partitions.collect();
    let elect = |image: &Image, chunk: &[_]| controller::elect_leaders(image, kind, chunk);
    let mut outcomes = broker.change_partitions(request.timeout_ms, &partitions, elect).await?.into_iter();

    let results = topics.into_iter().map(|TopicPartitions { topic, partitions }| {
        let results = partitions.into_iter().zip(&mut outcomes).map(|(partition_id, outcome)| {
            let (error_code, error_message) = code_and_message(&outcome);
            PartitionResult { partition_id, error_code, error_message }
        });
        ReplicaElectionResult { topic, partition_result: results.collect() }
    });
    Ok(results.collect())
}

fn in_need(image: &Image, kind: ElectionType) -> Vec<TopicPartitions> {
    let topics = image.topics().map(|topic| {
        let partitions = (0..).zip(&topic.partitions).filter(|(_, partition)| kind.is_needed_by(partition));
        TopicPartitions {
            topic: topic.name.to_string(),
            partitions: partitions.map(|(index, _)| index).collect(),
        }
    });
    topics.collect()
}
