//! Starting, replacing and cancelling the move of a partition. It completes by itself, as a consequence
//! of the ISR change that makes it safe.

use kasen_wire::{ApiError, ErrorCode, NodeId};

use super::Decision;
use super::changes::Changes;
use super::placement::{check_brokers, invalid_assignment};
use crate::Image;
use crate::balance::Mark;
use crate::transition::Transition;

#[derive(Clone, Debug)]
pub struct Reassignment<'a> {
    pub topic: &'a str,
    pub partition: i32,
    /// The replicas to end up with. `None` cancels the reassignment in progress.
    pub target: Option<Vec<NodeId>>,
}

/// There is an outcome for each reassignment, in order. The balancer leaves these partitions alone from now on.
pub fn reassign(
    image: &Image,
    reassignments: &[Reassignment<'_>],
    may_change_factor: bool,
) -> Decision<Vec<Result<(), ApiError>>> {
    let mut changes = Changes::up_to(image, reassignments.len())?;
    let decide = |Reassignment { topic, partition, target }: &Reassignment<'_>| {
        changes.change(image.topic(topic), *partition, |change| {
            let Some(target) = target else { return cancel(change) };
            check_brokers(image, target, &change.next.replicas)?;
            let (from, to) = (change.next.replication_factor(), target.len());
            if from != to && !may_change_factor {
                let message = format!(
                    "The replication factor would go from {from} to {to}, which the request forbids."
                );
                return Err(ApiError::new(ErrorCode::INVALID_REPLICATION_FACTOR, message));
            }
            start(change, target);
            Ok(())
        })
    };
    let outcomes = Vec::from_iter(reassignments.iter().map(decide));
    let mut records = changes.into_records();
    if image.has_tiering() {
        let accepted = reassignments.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_ok());
        let keys = accepted.filter_map(|(it, _)| Some((image.topic(it.topic)?.id, it.partition)));
        records.extend(Mark::Pinned.records(keys.clone().filter(|&key| !image.is_pinned(key)), true));
        records.extend(Mark::Moving.records(keys.filter(|&key| image.is_moving(key)), false));
    }
    Ok((records, outcomes))
}

pub(super) fn start(change: &mut Transition<'_>, target: &[NodeId]) {
    // What an earlier target was adding goes now if it can be spared, and otherwise on completion.
    let abandoned = without(&change.next.adding, target);
    change.remove(&abandoned);
    let next = &mut change.next;
    next.adding.extend(without(target, &next.replicas));
    next.removing = without(&next.replicas, target);
    next.replicas = [target, &next.removing].concat();
    next.retired = without(&next.retired, target);
}

fn cancel(change: &mut Transition<'_>) -> Result<(), ApiError> {
    if !change.next.is_reassigning() {
        let message = "The partition is not being reassigned.";
        return Err(ApiError::new(ErrorCode::NO_REASSIGNMENT_IN_PROGRESS, message));
    }
    change.next.removing.clear();
    let adding = change.next.adding.clone();
    if !change.remove(&adding) {
        return Err(invalid_assignment(
            "Cancelling could lose records, because too few of the original replicas are in sync; bring \
             them back first, or reassign the partition to brokers that are in sync.",
        ));
    }
    Ok(())
}

fn without(nodes: &[NodeId], unwanted: &[NodeId]) -> Vec<NodeId> {
    nodes.iter().copied().filter(|node| !unwanted.contains(node)).collect()
}
