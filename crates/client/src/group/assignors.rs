//! How a group's leader shares out partitions.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kasen_wire::TopicPartition;

use super::Partitions;
use crate::Assignor;

/// A member, as it described itself on joining.
#[derive(Clone, Debug)]
pub(super) struct Applicant {
    pub member_id: String,
    pub instance_id: Option<String>,
    pub topics: BTreeSet<String>,
    /// What it is still reading, by the assignment of `generation`.
    pub owned: Partitions,
    pub generation: i32,
}

/// The partition count of each topic that exists.
pub(super) type Widths = BTreeMap<Arc<str>, i32>;

impl Assignor {
    pub(super) fn name(self) -> &'static str {
        match self {
            Assignor::Range => "range",
            Assignor::CooperativeSticky => "cooperative-sticky",
        }
    }

    /// Each member's share, in the members' order.
    pub(super) fn assign(self, members: &[Applicant], widths: &Widths) -> Vec<Partitions> {
        match self {
            Assignor::Range => range(members, widths),
            Assignor::CooperativeSticky => cooperative_sticky(members, widths),
        }
    }
}

fn readers<'a>(members: &'a [Applicant], topic: &'a str) -> impl Iterator<Item = usize> + 'a {
    (0..members.len()).filter(move |index| members[*index].topics.contains(topic))
}

fn range(members: &[Applicant], widths: &Widths) -> Vec<Partitions> {
    let mut shares = vec![Partitions::new(); members.len()];
    for (topic, width) in widths {
        let mut readers: Vec<usize> = readers(members, topic).collect();
        // Static members go by their lasting names, so that a restart leaves them their partitions.
        readers.sort_by_key(|index| {
            let Applicant { instance_id, member_id, .. } = &members[*index];
            (instance_id.is_none(), instance_id, member_id)
        });
        let mut numbers = 0..*width;
        for (place, reader) in readers.iter().enumerate() {
            let run = numbers.len().div_ceil(readers.len() - place);
            shares[*reader].extend(numbers.by_ref().take(run).map(|n| TopicPartition::new(topic.clone(), n)));
        }
    }
    shares
}

fn cooperative_sticky(members: &[Applicant], widths: &Widths) -> Vec<Partitions> {
    let mut claims: BTreeMap<&TopicPartition, Vec<usize>> = BTreeMap::new();
    for (index, member) in members.iter().enumerate() {
        member.owned.iter().for_each(|partition| claims.entry(partition).or_default().push(index));
    }
    // The claim from the latest generation holds, unless two members make it.
    let owner = |partition: &TopicPartition| {
        let claimants = claims.get(partition)?;
        let latest = claimants.iter().map(|index| members[*index].generation).max()?;
        let mut current = claimants.iter().filter(|index| members[**index].generation == latest);
        current.next().copied().filter(|_| current.next().is_none())
    };

    // Each share lists what its member keeps before what it gains, so gains are the first to move on.
    let mut shares: Vec<Vec<TopicPartition>> = vec![Vec::new(); members.len()];
    let mut free = Vec::new();
    for (topic, width) in widths {
        for partition in (0..*width).map(|number| TopicPartition::new(topic.clone(), number)) {
            match owner(&partition).filter(|owner| members[*owner].topics.contains(&**topic)) {
                Some(owner) => shares[owner].push(partition),
                None => free.push(partition),
            }
        }
    }
    for partition in free {
        if let Some(taker) = least_loaded(members, &shares, &partition.topic) {
            shares[taker].push(partition);
        }
    }
    while let Some((giver, place, taker)) = next_move(members, &shares) {
        let partition = shares[giver].remove(place);
        shares[taker].push(partition);
    }

    // A partition that changes hands goes to nobody this time. Its holder gives it up and joins again.
    let is_safe = |index, partition: &TopicPartition| {
        !claims.contains_key(partition) || owner(partition) == Some(index)
    };
    let settle = |(index, share): (usize, Vec<_>)| share.into_iter().filter(|p| is_safe(index, p)).collect();
    shares.into_iter().enumerate().map(settle).collect()
}

fn least_loaded(members: &[Applicant], shares: &[Vec<TopicPartition>], topic: &str) -> Option<usize> {
    readers(members, topic).min_by_key(|index| shares[*index].len())
}

/// A move from the fullest share that has one which narrows a gap. Each does, so the moves end.
fn next_move(members: &[Applicant], shares: &[Vec<TopicPartition>]) -> Option<(usize, usize, usize)> {
    let mut givers: Vec<usize> = (0..shares.len()).collect();
    givers.sort_by_key(|index| Reverse(shares[*index].len()));
    let mut takers = BTreeMap::new();
    givers.into_iter().find_map(|giver| {
        shares[giver].iter().enumerate().rev().find_map(|(place, partition)| {
            let topic = &*partition.topic;
            let taker = (*takers.entry(topic).or_insert_with(|| least_loaded(members, shares, topic)))?;
            (shares[taker].len() + 1 < shares[giver].len()).then_some((giver, place, taker))
        })
    })
}

#[cfg(test)]
mod tests;
