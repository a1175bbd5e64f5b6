//! Which brokers hold a partition.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kasen_wire::{ApiError, ErrorCode, NodeId};

use crate::{Image, Partition, Partitions};

/// Places the replicas of one topic. Leaders take turns round the brokers. Each follower goes to the rack
/// that the partition uses least, and there to the broker with the least of this topic.
pub(super) struct Placer<'a> {
    image: &'a Image,
    /// In an order in which racks alternate.
    brokers: Vec<Place>,
    positions: BTreeMap<NodeId, usize>,
    racks: usize,
}

struct Place {
    id: NodeId,
    rack: usize,
    is_active: bool,
    /// Replicas of this topic.
    load: usize,
}

impl<'a> Placer<'a> {
    pub fn new(image: &'a Image, existing: &Partitions) -> Placer<'a> {
        let mut racks: BTreeMap<Option<&str>, Vec<NodeId>> = BTreeMap::new();
        for broker in image.brokers().filter(|broker| image.departure(broker.id).is_none()) {
            racks.entry(broker.rack.as_deref()).or_default().push(broker.id);
        }
        let ranked = racks
            .values()
            .enumerate()
            .flat_map(|(rack, ids)| ids.iter().enumerate().map(move |(rank, &id)| (rank, rack, id)));
        let brokers: Vec<Place> = BTreeSet::from_iter(ranked)
            .into_iter()
            .map(|(_, rack, id)| Place { id, rack, is_active: image.is_active(id), load: 0 })
            .collect();
        let positions = brokers.iter().enumerate().map(|(position, place)| (place.id, position)).collect();
        let mut placer = Placer { image, brokers, positions, racks: racks.len() };
        existing.iter().flat_map(|partition| &partition.replicas).for_each(|id| placer.charge(*id));
        placer
    }

    /// Brokers that are down are used only if the others are too few, so that topics can still be created
    /// during a rolling restart.
    pub fn place(mut self, count: usize, factor: usize) -> Result<Vec<Arc<Partition>>, ApiError> {
        let leaders: Vec<NodeId> = self.brokers.iter().filter(|it| it.is_active).map(|it| it.id).collect();
        let refuse = |message: String| Err(ApiError::new(ErrorCode::INVALID_REPLICATION_FACTOR, message));
        if factor > self.brokers.len() {
            return refuse(format!(
                "A replication factor of {factor} needs as many brokers, but the cluster has {}; lower it \
                 or add brokers.",
                self.brokers.len()
            ));
        } else if leaders.is_empty() {
            return refuse("No broker is running to lead the new partitions; start one.".into());
        }
        // Going on from the cluster's count spreads small topics too.
        let turns = self.image.partition_count()..self.image.partition_count() + count;
        turns.clone().for_each(|turn| self.charge(leaders[turn % leaders.len()]));
        let place = |turn: usize| {
            let mut replicas = vec![leaders[turn % leaders.len()]];
            // Each round pairs a leader with other followers, so that its failure burdens many brokers.
            self.fill(&mut replicas, factor, turn / leaders.len());
            new_partition(self.image, replicas)
        };
        turns.map(place).collect()
    }

    /// Adds brokers until there are `factor`. Among equals, it takes the first that is more than `shift`
    /// places after the first replica.
    pub fn fill(&mut self, replicas: &mut Vec<NodeId>, factor: usize, shift: usize) {
        let total = self.brokers.len();
        let mut is_taken = vec![false; total];
        let mut in_rack = vec![0_usize; self.racks];
        for &position in replicas.iter().filter_map(|id| self.positions.get(id)) {
            is_taken[position] = true;
            in_rack[self.brokers[position].rack] += 1;
        }
        let first = self.positions.get(&replicas[0]).copied().unwrap_or(0);
        let start = (first + 1 + shift % (total - 1).max(1)) % total;
        while replicas.len() < factor {
            let free = (start..total).chain(0..start).filter(|&position| !is_taken[position]);
            let cost = |&position: &usize| {
                let place = &self.brokers[position];
                (!place.is_active, in_rack[place.rack], place.load)
            };
            let position = free.min_by_key(cost).expect("the factor is at most the number of brokers");
            let place = &mut self.brokers[position];
            is_taken[position] = true;
            in_rack[place.rack] += 1;
            place.load += 1;
            replicas.push(place.id);
        }
    }

    fn charge(&mut self, id: NodeId) {
        if let Some(&position) = self.positions.get(&id) {
            self.brokers[position].load += 1;
        }
    }
}

/// A new partition on the brokers that the user chose.
pub(super) fn assign(image: &Image, brokers: &[NodeId], factor: usize) -> Result<Arc<Partition>, ApiError> {
    check_brokers(image, brokers, &[])?;
    if brokers.len() != factor {
        let given = brokers.len();
        let message =
            format!("A partition is assigned {given} replicas, but the topic's others have {factor}.");
        return Err(invalid_assignment(message));
    }
    new_partition(image, brokers.to_vec())
}

/// `holders` have a replica already, and may keep it although they are leaving.
pub(super) fn check_brokers(image: &Image, brokers: &[NodeId], holders: &[NodeId]) -> Result<(), ApiError> {
    let mut seen = BTreeSet::new();
    if brokers.is_empty() {
        Err(invalid_assignment("A partition is assigned to no broker; name at least one."))
    } else if let Some(id) = brokers.iter().find(|&&id| image.broker(id).is_none()) {
        Err(invalid_assignment(format!("The assignment names broker {id}, which is not in the cluster.")))
    } else if let Some(id) = brokers.iter().find(|&&id| !seen.insert(id)) {
        Err(invalid_assignment(format!("The assignment names broker {id} twice for one partition.")))
    } else if let Some(id) =
        brokers.iter().find(|&&id| image.departure(id).is_some() && !holders.contains(&id))
    {
        Err(invalid_assignment(format!(
            "The assignment names broker {id}, which is decommissioned; name another, or cancel the decommission."
        )))
    } else {
        Ok(())
    }
}

pub(super) fn invalid_assignment(message: impl Into<String>) -> ApiError {
    ApiError::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, message)
}

fn new_partition(image: &Image, replicas: Vec<NodeId>) -> Result<Arc<Partition>, ApiError> {
    let isr: Vec<NodeId> = replicas.iter().copied().filter(|&id| image.is_active(id)).collect();
    if isr.is_empty() {
        return Err(invalid_assignment(
            "A partition is assigned only to brokers that are down; add one that runs.",
        ));
    }
    Ok(Arc::new(Partition::new(replicas, isr)))
}
