//! What the controller does without being asked each time.

use kasen_wire::NodeId;
use kasen_wire::service_topics::SERVICE_TOPICS;

use super::changes::Changes;
use super::elections::elect_preferred;
use super::placement::Placer;
use super::{Decision, reassignment};
use crate::{Image, OFFSETS_TOPIC, Partition, TRANSACTIONS_TOPIC, Topic};

/// How many replicas an internal topic grows to, unless the settings name a number.
pub const INTERNAL_REPLICAS: i16 = 3;

#[derive(Clone, Copy, Debug, Default)]
pub struct Upkeep {
    /// `unclean.leader.election.enable` in this controller's own settings.
    pub unclean_leader_election: bool,
    /// Whether it is time to move leadership back to preferred replicas.
    pub prefer_leaders: bool,
    /// Likewise `offsets.topic.replication.factor`. The highest that it or any broker has set counts.
    pub offsets_replication_factor: Option<i16>,
    /// Likewise `transaction.state.log.replication.factor`.
    pub transactions_replication_factor: Option<i16>,
}

/// Holds the unclean and preferred elections that settings ask for, and grows internal topics. Answers
/// whether it stopped at the size limit of a decision, and should be called again.
pub fn upkeep(image: &Image, upkeep: Upkeep) -> Decision<bool> {
    let mut changes = Changes::new(image);
    let offsets = image.brokers().map(|broker| broker.defaults.offsets_replication_factor).max();
    let transactions = image.brokers().map(|broker| image.transaction_replicas(broker.id)).max();
    let of_coordinators = [
        (OFFSETS_TOPIC, offsets.flatten().max(upkeep.offsets_replication_factor)),
        (TRANSACTIONS_TOPIC, transactions.flatten().max(upkeep.transactions_replication_factor)),
    ];
    for (name, factor) in of_coordinators.into_iter().chain(SERVICE_TOPICS.iter().map(|name| (*name, None))) {
        if let Some(topic) = image.topic(name) {
            grow(image, &mut changes, topic, factor.unwrap_or(INTERNAL_REPLICAS));
        }
    }
    for topic in image.topics_by_id() {
        for (index, partition) in (0..).zip(&topic.partitions) {
            if changes.is_full() {
                return Ok((changes.into_records(), true));
            } else if !partition.has_leader() && wants_unclean_election(image, upkeep, topic, partition) {
                changes.change_if_present(topic.id, index, |change| _ = change.elect_uncleanly());
            } else if upkeep.prefer_leaders && partition.leader != partition.replicas[0] {
                changes.change_if_present(topic.id, index, |change| _ = elect_preferred(change));
            }
        }
    }
    Ok((changes.into_records(), false))
}

/// A broker's setting counts for the partitions that it is there to lead.
fn wants_unclean_election(image: &Image, upkeep: Upkeep, topic: &Topic, partition: &Partition) -> bool {
    let asks = |id: NodeId| match image.live_setting(topic, id, "unclean.leader.election.enable") {
        Some(value) => value.eq_ignore_ascii_case("true"),
        None => {
            upkeep.unclean_leader_election
                || image.broker(id).is_some_and(|broker| broker.defaults.unclean_leader_election)
        }
    };
    partition.replicas.iter().any(|&id| image.is_active(id) && asks(id))
}

fn grow(image: &Image, changes: &mut Changes<'_>, topic: &Topic, factor: i16) {
    let staying = image.brokers().filter(|broker| image.departure(broker.id).is_none());
    let active = staying.filter(|broker| image.is_active(broker.id)).count();
    let wanted = usize::try_from(factor).unwrap_or(0).min(active);
    let mut placer = None;
    for (index, partition) in (0..).zip(&topic.partitions) {
        let is_short = partition.replicas.len() < wanted && partition.has_leader();
        if is_short && !partition.is_reassigning() && !changes.is_full() {
            let mut target = partition.replicas.clone();
            let placer = placer.get_or_insert_with(|| Placer::new(image, &topic.partitions));
            placer.fill(&mut target, wanted, index as usize);
            // Otherwise the broker that started first would stay the preferred leader of them all.
            target.sort();
            target.rotate_left(index as usize % wanted);
            changes.change_if_present(topic.id, index, |change| reassignment::start(change, &target));
        }
    }
}
