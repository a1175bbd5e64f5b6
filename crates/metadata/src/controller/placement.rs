//! Which brokers hold a new partition.

use std::collections::BTreeSet;

use kasen_wire::{ApiError, ErrorCode, LeaderEpoch, NodeId};

use crate::{Image, Partition};

/// Deals replicas round the brokers. Starting from the cluster's partition count spreads the leaders of
/// small topics too.
pub(super) fn place(image: &Image, count: usize, replicas: usize) -> Result<Vec<Partition>, ApiError> {
    let brokers: Vec<NodeId> = image.brokers().map(|broker| broker.id).collect();
    if replicas > brokers.len() {
        let message = format!(
            "A replication factor of {replicas} needs as many brokers, but the cluster has {}; lower it or \
             add brokers.",
            brokers.len()
        );
        return Err(ApiError::new(ErrorCode::INVALID_REPLICATION_FACTOR, message));
    }
    let deal = |first: usize| (first..first + replicas).map(|turn| brokers[turn % brokers.len()]).collect();
    Ok((image.partition_count()..).take(count).map(|first| new_partition(deal(first))).collect())
}

/// Checks a placement that the user chose.
pub(super) fn assign(image: &Image, brokers: &[NodeId], replicas: usize) -> Result<Partition, ApiError> {
    let mut seen = BTreeSet::new();
    if brokers.is_empty() {
        Err(invalid_assignment("A partition is assigned to no broker; name at least one."))
    } else if let Some(id) = brokers.iter().find(|&&id| image.broker(id).is_none()) {
        Err(invalid_assignment(format!("The assignment names broker {id}, which is not in the cluster.")))
    } else if let Some(id) = brokers.iter().find(|&&id| !seen.insert(id)) {
        Err(invalid_assignment(format!("The assignment names broker {id} twice for one partition.")))
    } else if brokers.len() != replicas {
        Err(invalid_assignment(format!(
            "A partition is assigned {} replicas, but the topic's others have {replicas}.",
            brokers.len()
        )))
    } else {
        Ok(new_partition(brokers.to_vec()))
    }
}

pub(super) fn invalid_assignment(message: impl Into<String>) -> ApiError {
    ApiError::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, message)
}

fn new_partition(replicas: Vec<NodeId>) -> Partition {
    Partition {
        leader: replicas[0],
        isr: replicas.clone(),
        replicas,
        leader_epoch: LeaderEpoch(0),
        partition_epoch: 0,
    }
}
