//! The elections that happen only when they are asked for.

use kasen_wire::{ApiError, ErrorCode};

use super::Decision;
use super::changes::Changes;
use crate::transition::Transition;
use crate::{Election, Image, Partition};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ElectionType {
    /// Moves leadership to the first replica, if that is in sync.
    Preferred,
    /// Gives a partition that has no leader to any live replica, even if records are lost.
    Unclean,
}

impl ElectionType {
    pub fn is_needed_by(self, partition: &Partition) -> bool {
        match self {
            ElectionType::Preferred => partition.leader != partition.replicas[0],
            ElectionType::Unclean => !partition.has_leader(),
        }
    }
}

/// There is an outcome for each topic name and partition, in order.
pub fn elect_leaders(
    image: &Image,
    kind: ElectionType,
    partitions: &[(&str, i32)],
) -> Decision<Vec<Result<(), ApiError>>> {
    let mut changes = Changes::up_to(image, partitions.len())?;
    let outcomes = partitions
        .iter()
        .map(|&(topic, index)| changes.change(image.topic(topic), index, |change| elect(change, kind)))
        .collect();
    Ok((changes.into_records(), outcomes))
}

fn elect(change: &mut Transition<'_>, kind: ElectionType) -> Result<(), ApiError> {
    let (code, message) = match kind {
        _ if !kind.is_needed_by(&change.next) => {
            (ErrorCode::ELECTION_NOT_NEEDED, "The partition already has such a leader.")
        }
        ElectionType::Preferred if elect_preferred(change) => return Ok(()),
        ElectionType::Preferred => (
            ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE,
            "The preferred replica is not in sync; start its broker and let it catch up.",
        ),
        ElectionType::Unclean if change.elect_uncleanly() => return Ok(()),
        ElectionType::Unclean => (
            ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE,
            "No replica of the partition is online; start a broker that has one.",
        ),
    };
    Err(ApiError::new(code, message))
}

/// Returns whether the preferred replica can lead.
pub(super) fn elect_preferred(change: &mut Transition<'_>) -> bool {
    let preferred = change.next.replicas[0];
    let can_lead = change.next.isr.contains(&preferred) && change.is_usable(preferred);
    if can_lead {
        (change.next.leader, change.next.election) = (preferred, Election::InSync);
    }
    can_lead
}
