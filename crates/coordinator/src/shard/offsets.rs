//! Committing, fetching and removing the offsets of a shard's groups.

use std::collections::BTreeSet;

use kasen_wire::records::Outcome;
use kasen_wire::service_topics::QUERY_PREFIX;
use kasen_wire::{ErrorCode, ProducerId, TopicId, TopicPartition};

use super::{Group, Shard};
use crate::offsets::Usage;
use crate::pending::PendingOffsets;
use crate::{Commit, CommittedOffset, Record, Step};

/// The id of the topic that now has this name, if there is one.
pub type TopicIds<'a> = &'a dyn Fn(&str) -> Option<TopicId>;

impl Group {
    fn forget(&self, partition: &TopicPartition) -> Record {
        Record::Offset { group: self.id.clone(), partition: partition.clone(), value: None }
    }

    /// Spares what a transaction is about to replace, since the removal would take its write along.
    fn forget_where(
        &self,
        pending: &PendingOffsets,
        step: &mut Step,
        is_due: impl Fn(&str, &CommittedOffset, &Step) -> bool,
    ) -> usize {
        let before = step.records.len();
        for (partition, offset) in &self.offsets {
            if is_due(&partition.topic, offset, step) && !pending.has(&self.id, partition) {
                step.records.push(self.forget(partition));
            }
        }
        step.records.len() - before
    }
}

impl Shard {
    /// Applies an offset that was written in a transaction.
    pub fn apply_pending(
        &mut self,
        producer: ProducerId,
        group: &str,
        at: TopicPartition,
        offset: CommittedOffset,
    ) {
        let group = self.open(group).id.clone();
        self.pending.add(producer, group, at, offset);
    }

    /// Applies a marker.
    pub fn end_transaction(&mut self, producer: ProducerId, outcome: Outcome) {
        for (group, partition, offset) in self.pending.end(producer, outcome) {
            match offset {
                Some(offset) => drop(self.open(&group).offsets.insert(partition, offset)),
                None => self.close_if_vacant(&group),
            }
        }
    }

    /// Gives an outcome for each position. A commit from outside any group creates one.
    pub fn commit(
        &mut self,
        group: &str,
        commit: Commit,
        step: &mut Step,
    ) -> Result<Vec<ErrorCode>, ErrorCode> {
        let group = match self.groups.get_mut(group) {
            Some(group) => group,
            None if commit.generation < 0 => self.open(group),
            None => return Err(ErrorCode::GROUP_ID_NOT_FOUND),
        };
        let id = group.id.clone();
        let admitted = group.membership.admit_commit(&commit, step);
        let outcomes = admitted.and_then(|()| commit.records(&id, step)).map(|(outcomes, records)| {
            self.decide(step, |_, step| step.records.extend(records));
            outcomes
        });
        self.close_if_vacant(&id);
        outcomes
    }

    /// Like [`Shard::commit`], but the caller appends the records, in the producer's transaction.
    pub fn commit_in_transaction(
        &mut self,
        group: &str,
        producer: ProducerId,
        commit: Commit,
        step: &Step,
    ) -> Result<(Vec<ErrorCode>, Vec<Record>), ErrorCode> {
        match self.groups.get_mut(group) {
            Some(group) => group.membership.admit_transactional_commit(&commit)?,
            None if commit.generation < 0 => {}
            None => return Err(ErrorCode::GROUP_ID_NOT_FOUND),
        }
        let (outcomes, records) = commit.records(&group.into(), step)?;
        for record in &records {
            if let Record::Offset { partition, value: Some(offset), .. } = record {
                self.apply_pending(producer, group, partition.clone(), offset.clone());
            }
        }
        Ok((outcomes, records))
    }

    /// Whether a transaction that has not ended may yet change this offset.
    pub fn is_pending(&self, group: &str, partition: &TopicPartition) -> bool {
        self.pending.has(group, partition)
    }

    /// Gives an outcome for each partition.
    pub fn delete_offsets(
        &mut self,
        group: &str,
        partitions: &[TopicPartition],
        step: &mut Step,
    ) -> Result<Vec<ErrorCode>, ErrorCode> {
        self.decide(step, |shard, step| {
            let group = shard.groups.get(group).ok_or(ErrorCode::GROUP_ID_NOT_FOUND)?;
            let usage = group.membership.usage();
            if matches!(usage, Usage::Opaque) {
                return Err(ErrorCode::NON_EMPTY_GROUP);
            }
            let is_free = |partition: &&TopicPartition| !usage.needs(&partition.topic);
            let free: BTreeSet<_> = partitions.iter().filter(is_free).collect();
            let stored =
                free.iter().filter(|at| group.offsets.contains_key(at) || shard.pending.has(&group.id, at));
            step.records.extend(stored.map(|partition| group.forget(partition)));
            let outcome = |partition| {
                if free.contains(partition) { ErrorCode::NONE } else { ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC }
            };
            Ok(partitions.iter().map(outcome).collect())
        })
    }

    pub fn delete_group(&mut self, group: &str, step: &mut Step) -> Result<(), ErrorCode> {
        self.decide(step, |shard, step| {
            let group = shard.groups.get_mut(group).ok_or(ErrorCode::GROUP_ID_NOT_FOUND)?;
            if !group.membership.is_empty() {
                return Err(ErrorCode::NON_EMPTY_GROUP);
            }
            group.forget_where(&shard.pending, step, |_, _, _| true);
            step.records.extend(shard.pending.partitions(&group.id).map(|partition| group.forget(partition)));
            group.membership.delete(step);
            Ok(())
        })
    }

    /// Removes the offsets of topics that are known to have been deleted. It is not enough that a topic is
    /// missing, or has another id: the metadata may be an old backup. Reads hide such offsets, and they expire.
    pub fn forget_deleted_topics(&mut self, deleted: &BTreeSet<TopicId>, step: &mut Step) {
        self.decide(step, |shard, step| {
            for group in shard.groups.values() {
                group.forget_where(&shard.pending, step, |_, offset, _| deleted.contains(&offset.topic_id));
            }
        });
    }

    /// Removes the offsets that have outlived their retention, and the groups that are left with nothing.
    pub fn expire(&mut self, step: &mut Step) {
        self.decide(step, |shard, step| {
            for group in shard.groups.values_mut().filter(|group| !group.id.starts_with(QUERY_PREFIX)) {
                let usage = group.membership.usage();
                let offsets = group.forget_where(&shard.pending, step, |topic, offset, step| {
                    usage.lets_expire(topic, offset, step)
                });
                if offsets > 0 {
                    tracing::info!(group = &*group.id, offsets, "committed offsets have expired");
                }
                let is_unused = offsets == group.offsets.len() && !shard.pending.has_any(&group.id);
                if is_unused && group.membership.is_abandoned() {
                    group.membership.delete(step);
                }
            }
        });
    }

    /// Checks a member that says who it is when it fetches offsets.
    pub fn admit_fetch(&self, group: &str, member_id: &str, epoch: i32) -> Result<(), ErrorCode> {
        self.groups.get(group).map_or(Ok(()), |group| group.membership.admit_fetch(member_id, epoch))
    }

    pub fn offset(
        &self,
        group: &str,
        partition: &TopicPartition,
        topics: TopicIds,
    ) -> Option<&CommittedOffset> {
        let offset = self.groups.get(group)?.offsets.get(partition)?;
        (topics(&partition.topic) == Some(offset.topic_id)).then_some(offset)
    }

    /// In order of topic and partition.
    pub fn offsets(
        &self,
        group: &str,
        topics: TopicIds,
    ) -> impl Iterator<Item = (&TopicPartition, &CommittedOffset)> {
        let offsets = self.groups.get(group).into_iter().flat_map(|group| &group.offsets);
        offsets.filter(move |(partition, offset)| topics(&partition.topic) == Some(offset.topic_id))
    }
}
