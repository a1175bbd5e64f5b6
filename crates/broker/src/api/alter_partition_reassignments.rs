//! AlterPartitionReassignments (key 45), versions 0-1.
//!
//! Starts or replaces the move of each partition, or cancels it if the replicas are null. The answer does
//! not wait for the move.

use kasen_metadata::Image;
use kasen_metadata::controller::{self, Reassignment};
use kasen_wire::access::Operation;
use kasen_wire::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use kasen_wire::messages::{AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse};
use kasen_wire::{ApiError, ApiKey};

use crate::admin::{code_and_message, node_ids};
use crate::api::{Api, Caller};
use crate::control::Forwarded;

pub const API: Api = Api::new(ApiKey::AlterPartitionReassignments, 0..=1);

pub async fn handle(
    caller: &Caller,
    request: AlterPartitionReassignmentsRequest,
) -> AlterPartitionReassignmentsResponse {
    let allow_replication_factor_change = request.allow_replication_factor_change;
    let moves = request.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|partition| Reassignment {
            topic: &topic.name,
            partition: partition.partition_index,
            target: partition.replicas.as_deref().map(node_ids),
        })
    });
    let moves: Vec<_> = moves.collect();
    let reassign =
        |image: &Image, chunk: &[_]| controller::reassign(image, chunk, allow_replication_factor_change);
    let permit = caller.require_on_cluster(Operation::Alter).map_err(ApiError::from);
    let outcomes = match permit {
        Ok(()) => caller.broker.change_partitions(request.timeout_ms, &moves, reassign).await,
        Err(_) => Ok(vec![permit.clone(); moves.len()]),
    };
    let outcomes = match outcomes {
        Ok(outcomes) => outcomes,
        Err(error) => return request.refuse(&error),
    };
    let partitions = outcomes.iter().flatten().count();
    if partitions > 0 {
        tracing::info!(partitions, "started or cancelled reassignments");
    }

    let mut outcomes = outcomes.into_iter();
    let responses = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut outcomes).map(|(partition, outcome)| {
            let (error_code, error_message) = code_and_message(&outcome);
            let partition_index = partition.partition_index;
            ReassignablePartitionResponse { partition_index, error_code, error_message }
        });
        ReassignableTopicResponse { partitions: partitions.collect(), name: topic.name }
    });
    let (error_code, error_message) = code_and_message(&permit);
    AlterPartitionReassignmentsResponse {
        allow_replication_factor_change,
        responses: responses.collect(),
        error_code,
        error_message,
        throttle_time_ms: 0,
    }
}
