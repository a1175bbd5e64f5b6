//! The groups of one partition of the offsets topic.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kasen_wire::{ErrorCode, TopicId, TopicPartition};

use crate::classic::Classic;
use crate::offsets::Usage;
use crate::{
    Commit, CommittedOffset, Description, Identity, JoinOutcome, JoinRequest, Record, Step, Summary,
    SyncRequest,
};

/// The id of the topic that now has this name, if there is one.
pub type TopicIds<'a> = &'a dyn Fn(&str) -> Option<TopicId>;

#[derive(Debug)]
struct Group {
    id: Arc<str>,
    membership: Classic,
    offsets: BTreeMap<TopicPartition, CommittedOffset>,
    /// Its entry in `Shard::alarms`.
    alarm: Option<Duration>,
    /// Its part of `Shard::member_bytes`.
    member_bytes: usize,
}

impl Group {
    fn forget(&self, partition: &TopicPartition) -> Record {
        Record::Offset { group: self.id.clone(), partition: partition.clone(), value: None }
    }

    fn forget_where(&self, step: &mut Step, is_due: impl Fn(&str, &CommittedOffset, &Step) -> bool) -> usize {
        let before = step.records.len();
        for (partition, offset) in &self.offsets {
            if is_due(&partition.topic, offset, step) {
                step.records.push(self.forget(partition));
            }
        }
        step.records.len() - before
    }

    fn tombstone(&self) -> Record {
        Record::Generation { group: self.id.clone(), value: None }
    }
}

/// Load a shard by calling [`Shard::apply`] with each record of its log, and then [`Shard::resume`].
#[derive(Debug, Default)]
pub struct Shard {
    groups: BTreeMap<Arc<str>, Group>,
    /// One for each group that has a timeout running. An alarm may be early, because heartbeats do not
    /// move it, but it is never late.
    alarms: BTreeSet<(Duration, Arc<str>)>,
    member_bytes: usize,
}

impl Shard {
    /// The only place where stored state changes.
    pub fn apply(&mut self, record: Record) {
        match record {
            Record::Offset { group, partition, value: Some(offset) } => {
                self.open(&group).offsets.insert(partition, offset);
            }
            Record::Offset { group, partition, value: None } => {
                self.groups.entry(group).and_modify(|group| drop(group.offsets.remove(&partition)));
            }
            Record::Generation { group, value: Some(generation) } => {
                self.open(&group).membership.stored = Some(generation);
            }
            Record::Generation { group, value: None } => {
                let Some(Group { id, offsets, alarm, member_bytes, .. }) = self.groups.remove(&group) else {
                    return;
                };
                self.member_bytes -= member_bytes;
                if !offsets.is_empty() {
                    self.open(&id).offsets = offsets;
                }
                if let Some(alarm) = alarm {
                    self.alarms.remove(&(alarm, id));
                }
            }
        }
    }

    /// Starts the sessions of the stored members.
    pub fn resume(&mut self, step: &mut Step) {
        for id in self.groups.keys().cloned().collect::<Vec<_>>() {
            self.drive(&id, step, Classic::resume);
        }
    }

    /// An estimate of the memory that joining and syncing have taken.
    pub fn member_bytes(&self) -> usize {
        self.member_bytes
    }

    /// When to call [`Shard::advance`], on the steady clock.
    pub fn deadline(&self) -> Option<Duration> {
        self.alarms.first().map(|(at, _)| *at)
    }

    /// Acts on the session and rebalance timeouts that have passed.
    pub fn advance(&mut self, step: &mut Step) {
        while let Some((_, id)) = self.alarms.first().filter(|(at, _)| *at <= step.now.steady).cloned() {
            self.drive(&id, step, |_, _| ());
        }
    }

    pub fn join(
        &mut self,
        group: &str,
        join: JoinRequest,
        step: &mut Step,
    ) -> Result<JoinOutcome, ErrorCode> {
        let allowed = step.config.min_session_timeout..=step.config.max_session_timeout;
        if !allowed.contains(&join.profile.session_timeout) {
            return Err(ErrorCode::INVALID_SESSION_TIMEOUT);
        }
        join.check_size(group, self.groups.get(group).map(|group| &group.membership), step)?;
        if join.member_id.is_empty() {
            self.open(group);
        }
        self.drive(group, step, |membership, step| membership.join(join, step))
            .unwrap_or(Err(ErrorCode::UNKNOWN_MEMBER_ID))
    }

    /// On success the reply goes to the waiter, in this step or a later one.
    pub fn sync(&mut self, group: &str, sync: SyncRequest, step: &mut Step) -> Result<(), ErrorCode> {
        self.drive(group, step, |membership, step| membership.sync(sync, step))
            .unwrap_or(Err(ErrorCode::UNKNOWN_MEMBER_ID))
    }

    pub fn heartbeat(
        &mut self,
        group: &str,
        from: Identity,
        generation: i32,
        step: &Step,
    ) -> Result<(), ErrorCode> {
        let group = self.groups.get_mut(group).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        group.membership.heartbeat(from, generation, step)
    }

    pub fn leave(
        &mut self,
        group: &str,
        leavers: &[Identity],
        step: &mut Step,
    ) -> Vec<Result<(), ErrorCode>> {
        self.drive(group, step, |membership, step| membership.leave(leavers, step))
            .unwrap_or_else(|| vec![Err(ErrorCode::UNKNOWN_MEMBER_ID); leavers.len()])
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
        let admitted = group.membership.admit_commit(commit.from, commit.generation, step);
        let outcomes = admitted.and_then(|()| self.decide(step, |_, step| commit.record(&id, step)));
        self.close_if_vacant(&id);
        outcomes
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
            let stored = free.iter().filter(|partition| group.offsets.contains_key(partition));
            step.records.extend(stored.map(|partition| group.forget(partition)));
            let outcome = |partition| {
                if free.contains(partition) { ErrorCode::NONE } else { ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC }
            };
            Ok(partitions.iter().map(outcome).collect())
        })
    }

    pub fn delete_group(&mut self, group: &str, step: &mut Step) -> Result<(), ErrorCode> {
        self.decide(step, |shard, step| {
            let group = shard.groups.get(group).ok_or(ErrorCode::GROUP_ID_NOT_FOUND)?;
            if !group.membership.is_empty() {
                return Err(ErrorCode::NON_EMPTY_GROUP);
            }
            group.forget_where(step, |_, _, _| true);
            step.records.push(group.tombstone());
            Ok(())
        })
    }

    /// Removes the offsets of topics that are known to have been deleted. It is not enough that a topic is
    /// missing, or has another id: the metadata may be an old backup. Reads hide such offsets, and they expire.
    pub fn forget_deleted_topics(&mut self, deleted: &BTreeSet<TopicId>, step: &mut Step) {
        self.decide(step, |shard, step| {
            for group in shard.groups.values() {
                group.forget_where(step, |_, offset, _| deleted.contains(&offset.topic_id));
            }
        });
    }

    /// Removes the offsets that have outlived their retention, and the groups that are left with nothing.
    pub fn expire(&mut self, step: &mut Step) {
        self.decide(step, |shard, step| {
            for group in shard.groups.values() {
                let usage = group.membership.usage();
                let offsets =
                    group.forget_where(step, |topic, offset, step| usage.lets_expire(topic, offset, step));
                if offsets > 0 {
                    tracing::info!(group = &*group.id, offsets, "committed offsets have expired");
                }
                if offsets == group.offsets.len() && group.membership.is_abandoned() {
                    step.records.push(group.tombstone());
                }
            }
        });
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

    pub fn describe(&self, group: &str) -> Option<Description> {
        self.groups.get(group).map(|group| group.membership.describe())
    }

    pub fn list(&self) -> impl Iterator<Item = Summary> {
        self.groups.values().map(|group| group.membership.summary())
    }

    fn open(&mut self, id: &str) -> &mut Group {
        if !self.groups.contains_key(id) {
            let id = Arc::<str>::from(id);
            let membership = Classic::new(id.clone());
            self.groups.insert(
                id.clone(),
                Group { id, membership, offsets: BTreeMap::new(), alarm: None, member_bytes: 0 },
            );
        }
        self.groups.get_mut(id).expect("just inserted")
    }

    /// Drops a group that has nothing stored and nobody joining, such as one opened for a refused request.
    fn close_if_vacant(&mut self, id: &str) {
        let Some(group) = self.groups.get(id) else { return };
        if group.offsets.is_empty() && group.membership.stored.is_none() && group.membership.is_abandoned() {
            self.apply(group.tombstone());
        }
    }

    /// Applies the records that `decide` adds to the step.
    fn decide<T>(&mut self, step: &mut Step, decide: impl FnOnce(&mut Shard, &mut Step) -> T) -> T {
        let first = step.records.len();
        let outcome = decide(self, step);
        for record in &step.records[first..] {
            self.apply(record.clone());
        }
        outcome
    }

    /// Changes the membership of a group, if it exists, and follows the change to its end.
    fn drive<T>(
        &mut self,
        id: &str,
        step: &mut Step,
        change: impl FnOnce(&mut Classic, &mut Step) -> T,
    ) -> Option<T> {
        let outcome = self.decide(step, |shard, step| {
            let group = shard.groups.get_mut(id)?;
            let outcome = change(&mut group.membership, step);
            group.membership.advance(step);
            if let Some(alarm) = group.alarm {
                shard.alarms.remove(&(alarm, group.id.clone()));
            }
            group.alarm = group.membership.deadline();
            shard.alarms.extend(group.alarm.map(|alarm| (alarm, group.id.clone())));
            Some(outcome)
        });
        let group = self.groups.get_mut(id)?;
        // A group that only its offsets keep may stay for days, and must not keep members out so long.
        let is_dormant = group.membership.is_abandoned() && !group.offsets.is_empty();
        let bytes = if is_dormant { 0 } else { group.membership.memory_bytes() };
        self.member_bytes = self.member_bytes + bytes - std::mem::replace(&mut group.member_bytes, bytes);
        self.close_if_vacant(id);
        outcome
    }
}

/// The partition of the offsets topic that holds a group. It is Kafka's choice, by Java's string hash.
pub fn partition_for(group: &str, partitions: i32) -> i32 {
    let hash = group.encode_utf16().fold(0_i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    hash.checked_abs().unwrap_or(0) % partitions
}
