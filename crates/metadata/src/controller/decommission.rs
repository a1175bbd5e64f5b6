//! Taking a broker out of the cluster. The balancer empties it in between.

use std::collections::BTreeSet;

use kasen_wire::{ApiError, ErrorCode, NodeId, Uuid};

use super::Decision;
use super::features::check_level;
use super::placement::invalid_assignment;
use crate::balance::Departure;
use crate::model::LEVEL_OF_TIERING;
use crate::{BrokerInfo, Image, MetadataRecord};

/// Also takes a node that was unregistered while it had replicas. Asking again changes nothing.
pub fn decommission(image: &Image, node: NodeId, voters: &[NodeId]) -> Decision<()> {
    check_level(image, LEVEL_OF_TIERING)?;
    let is_registered = image.broker(node).is_some();
    if image.departure(node).is_some_and(|it| !it.is_complete() || !is_registered) {
        return Ok((Vec::new(), ()));
    }
    let replicas_at_start = image.held_by(node).count() as u64;
    if !is_registered && replicas_at_start == 0 {
        let message = format!("Node {node} is not a broker of this cluster.");
        return Err(ApiError::new(ErrorCode::BROKER_ID_NOT_REGISTERED, message));
    }
    check_rest_suffices(image, node, voters)
        .map_err(|problem| invalid_assignment(format!("Node {node} cannot be decommissioned: {problem}.")))?;
    let departure = Departure { replicas_at_start, left_with: None };
    Ok((vec![MetadataRecord::DepartureChanged(node, Some(departure))], ()))
}

fn check_rest_suffices(image: &Image, node: NodeId, voters: &[NodeId]) -> Result<(), String> {
    let stays = |id: NodeId| id != node && image.departure(id).is_none();
    let staying = Vec::from_iter(image.brokers().filter(|broker| stays(broker.id)));
    if staying.is_empty() {
        return Err("it is the last broker; add another first".into());
    } else if !voters.iter().any(|&voter| stays(voter)) {
        return Err("it is the last voter of the metadata quorum; add another first".into());
    }
    let (brokers, racks) = (staying.len(), count_racks(staying.into_iter()));
    for topic in image.topics() {
        for (index, partition) in topic.partitions.iter().enumerate() {
            if !partition.target().any(|id| id == node) {
                continue;
            }
            let (name, factor) = (&topic.name, partition.replication_factor());
            let spread = count_racks(partition.target().filter_map(|id| image.broker(id)));
            if factor > brokers {
                return Err(format!(
                    "{name}-{index} has a replication factor of {factor}, and {brokers} brokers would remain; \
                     add a broker, or lower the factor"
                ));
            } else if spread > racks {
                return Err(format!(
                    "{name}-{index} is in {spread} racks, and {racks} would remain; add a broker in this \
                     node's rack, or reassign the partition by hand"
                ));
            }
        }
    }
    Ok(())
}

fn count_racks<'a>(brokers: impl Iterator<Item = &'a BrokerInfo>) -> usize {
    BTreeSet::from_iter(brokers.map(|broker| &broker.rack)).len()
}

/// The node may be given replicas again, also one that has left and come back. Moves that have begun go on.
pub fn cancel_decommission(image: &Image, node: NodeId) -> Decision<()> {
    find_departure(image, node)?;
    Ok((vec![MetadataRecord::DepartureChanged(node, None)], ()))
}

pub fn find_departure(image: &Image, node: NodeId) -> Result<Departure, ApiError> {
    let message = format!("Node {node} is not being decommissioned.");
    image.departure(node).ok_or_else(|| ApiError::new(ErrorCode::BROKER_ID_NOT_REGISTERED, message))
}

/// Unregisters the node if it is leaving, holds nothing and has no vote. Answers whether it did.
pub fn complete_decommission(image: &Image, node: NodeId, voters: &[NodeId]) -> Decision<bool> {
    let is_due = |it: &Departure| !it.is_complete() && !voters.contains(&node);
    let Some(departure) =
        image.departure(node).filter(is_due).filter(|_| image.held_by(node).next().is_none())
    else {
        return Ok((Vec::new(), false));
    };
    let left_with = Some(image.broker(node).map_or(Uuid::ZERO, |broker| broker.directory_id));
    let mut records =
        vec![MetadataRecord::DepartureChanged(node, Some(Departure { left_with, ..departure }))];
    records.extend(image.broker(node).map(|_| MetadataRecord::BrokerUnregistered(node)));
    records.extend(image.controller_features(node).map(|_| MetadataRecord::ControllerUnregistered(node)));
    Ok((records, true))
}

/// What lets a new node use the id of one that has left.
pub(super) fn forget_predecessor(image: &Image, node: NodeId, directory_id: Uuid) -> Option<MetadataRecord> {
    let left_with = image.departure(node)?.left_with?;
    (left_with != directory_id).then_some(MetadataRecord::DepartureChanged(node, None))
}
