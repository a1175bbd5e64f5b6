//! Beginning and winding up the balancer's moves, and handing partitions to it.

use kasen_wire::{ApiError, ErrorCode};

use super::changes::Changes;
use super::elections::elect_preferred;
use super::features::check_level;
use super::{Decision, MAX_PARTITION_CHANGES, reassignment};
use crate::balance::{Mark, Move};
use crate::model::LEVEL_OF_TIERING;
use crate::{Image, MetadataRecord};

/// Has every broker report its loads. Answers with the number that the reports will carry.
pub fn want_loads(image: &Image) -> Decision<u64> {
    check_level(image, LEVEL_OF_TIERING)?;
    let survey = image.survey() + 1;
    Ok((vec![MetadataRecord::LoadsWanted(survey)], survey))
}

/// The request stands, through changes of controller, until nothing is left to move.
pub fn ask_for_balance(image: &Image) -> Decision<()> {
    check_level(image, LEVEL_OF_TIERING)?;
    Ok((vec![MetadataRecord::BalanceAsked(Some(image.index()))], ()))
}

/// A later request stands.
pub fn fulfil_balance(image: &Image, request: u64) -> Decision<()> {
    let is_current = image.balance_request() == Some(request);
    Ok((Vec::from_iter(is_current.then_some(MetadataRecord::BalanceAsked(None))), ()))
}

/// Of one topic, or of all. Answers with the number of partitions. An operator's reassignment that is
/// under way stays the operator's.
pub fn unpin(image: &Image, topic: Option<&str>) -> Decision<usize> {
    check_level(image, LEVEL_OF_TIERING)?;
    let find = |name: &str| {
        let unknown = format!("Topic '{name}' does not exist.");
        image.topic(name).ok_or_else(|| ApiError::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, unknown))
    };
    let only = topic.map(find).transpose()?;
    let chosen = image.pinned().filter(|key| only.is_none_or(|topic| topic.id == key.0));
    let keys = Vec::from_iter(
        chosen.filter(|&key| image.partition_at(key).is_some_and(|it| !image.is_reassigned_by_hand(key, it))),
    );
    let count = keys.len();
    Ok((Mark::Pinned.records(keys, false), count))
}

/// Answers with the moves that began. The others have been overtaken since they were planned.
pub fn begin_moves<'a>(image: &Image, moves: &'a [Move]) -> Decision<Vec<&'a Move>> {
    check_level(image, LEVEL_OF_TIERING)?;
    let mut changes = Changes::up_to(image, moves.len())?;
    let begun = Vec::from_iter(moves.iter().filter(|planned| is_still_sound(image, planned)));
    for Move { key: (topic, index), to, .. } in &begun {
        changes.change_if_present(*topic, *index, |change| reassignment::start(change, to));
    }
    let mut records = changes.into_records();
    records.extend(Mark::Moving.records(begun.iter().map(|planned| planned.key), true));
    Ok((records, begun))
}

fn is_still_sound(image: &Image, planned: &Move) -> bool {
    let Some(partition) = image.partition_at(planned.key) else { return false };
    let is_allowed = if planned.reason.is_urgent() {
        partition.has_leader() && !image.is_reassigned_by_hand(planned.key, partition)
    } else {
        partition.is_at_rest() && !image.is_pinned(planned.key)
    };
    is_allowed
        && partition.target().eq(planned.from.iter().copied())
        && planned.arrivals().all(|node| image.is_active(node) && image.departure(node).is_none())
}

/// Gives each partition that has arrived to its preferred leader.
pub fn wind_up_moves(image: &Image) -> Decision<()> {
    let has_arrived = |&key: &_| image.partition_at(key).is_some_and(|it| !it.is_reassigning());
    let arrived = Vec::from_iter(image.moving().filter(has_arrived).take(MAX_PARTITION_CHANGES));
    let mut changes = Changes::new(image);
    for &(topic, index) in &arrived {
        changes.change_if_present(topic, index, |change| {
            if change.next.leader != change.next.replicas[0] {
                elect_preferred(change);
            }
        });
    }
    let mut records = changes.into_records();
    records.extend(Mark::Moving.records(arrived, false));
    Ok((records, ()))
}
