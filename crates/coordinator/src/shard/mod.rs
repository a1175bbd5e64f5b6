//! The groups of one partition of the offsets topic.

mod carrying;
mod offsets;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kasen_wire::{ApiError, ErrorCode, TopicPartition};
pub use offsets::TopicIds;

use crate::membership::Membership;
use crate::pending::PendingOffsets;
use crate::{
    Catalog, CommittedOffset, ConsumerDescription, Description, Heartbeat, Identity, JOINING_EPOCH,
    JoinOutcome, JoinRequest, Record, Standing, Step, Summary, SyncRequest,
};

#[derive(Debug)]
struct Group {
    id: Arc<str>,
    membership: Membership,
    offsets: BTreeMap<TopicPartition, CommittedOffset>,
    /// Its entry in `Shard::alarms`.
    alarm: Option<Duration>,
    /// Its part of `Shard::member_bytes`.
    member_bytes: usize,
}

/// Load a shard by calling [`Shard::apply`] with each record of its log, and then [`Shard::resume`].
#[derive(Debug, Default)]
pub struct Shard {
    groups: BTreeMap<Arc<str>, Group>,
    /// One for each group that has a timeout running. An alarm may be early, because heartbeats do not
    /// move it, but it is never late.
    alarms: BTreeSet<(Duration, Arc<str>)>,
    member_bytes: usize,
    pending: PendingOffsets,
}

impl Shard {
    /// Applies a record that was not written in a transaction.
    pub fn apply(&mut self, record: Record) {
        if let Record::Offset { group, partition, .. } = &record {
            self.pending.supersede(group, partition);
        }
        match record {
            Record::Offset { group, partition, value: Some(offset) } => {
                self.open(&group).offsets.insert(partition, offset);
            }
            Record::Offset { group, partition, value: None } => {
                self.groups.entry(group).and_modify(|group| drop(group.offsets.remove(&partition)));
            }
            Record::Generation { group, value } => {
                self.open(&group).membership.apply_generation(value);
                self.close_if_blank(&group);
            }
            Record::Consumer { group, record } => {
                self.open(&group).membership.apply_consumer(record);
                self.close_if_blank(&group);
            }
        }
    }

    /// Starts the sessions of the stored members.
    pub fn resume(&mut self, step: &mut Step) {
        for id in self.groups.keys().cloned().collect::<Vec<_>>() {
            self.drive(&id, step, Membership::resume);
        }
    }

    /// An estimate of the memory that members and their assignments take.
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
        step: &mut Step,
    ) -> Result<(), ErrorCode> {
        let beat =
            |membership: &mut Membership, step: &mut Step| membership.heartbeat(from, generation, step);
        let outcome = match self.groups.get_mut(group) {
            // There it only postpones a timeout.
            Some(group) if group.membership.is_classic() => Some(beat(&mut group.membership, step)),
            _ => self.drive(group, step, beat),
        };
        outcome.unwrap_or(Err(ErrorCode::UNKNOWN_MEMBER_ID))
    }

    pub fn consumer_heartbeat(
        &mut self,
        group: &str,
        beat: &Heartbeat,
        step: &mut Step,
    ) -> Result<Standing, ApiError> {
        if beat.epoch == JOINING_EPOCH {
            self.open(group);
        }
        self.drive(group, step, |membership, step| membership.consumer_heartbeat(beat, step))
            .unwrap_or_else(|| Err(no_such_group()))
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

    pub fn describe_classic(&self, group: &str) -> Result<Description, ApiError> {
        self.groups.get(group).ok_or_else(no_such_group)?.membership.describe_classic()
    }

    pub fn describe_consumer(
        &self,
        group: &str,
        catalog: &dyn Catalog,
    ) -> Result<ConsumerDescription, ApiError> {
        self.groups.get(group).ok_or_else(no_such_group)?.membership.describe_consumer(catalog)
    }

    pub fn list(&self) -> impl Iterator<Item = Summary> {
        self.groups.values().map(|group| group.membership.summary())
    }

    fn open(&mut self, id: &str) -> &mut Group {
        if !self.groups.contains_key(id) {
            let id = Arc::<str>::from(id);
            let membership = Membership::new(id.clone());
            self.groups.insert(
                id.clone(),
                Group { id, membership, offsets: BTreeMap::new(), alarm: None, member_bytes: 0 },
            );
        }
        self.groups.get_mut(id).expect("just inserted")
    }

    /// Drops a group that has nothing stored and nobody joining, such as one opened for a refused request.
    fn close_if_vacant(&mut self, id: &str) {
        if !self.pending.has_any(id) {
            self.close_if_blank(id);
        }
    }

    fn close_if_blank(&mut self, id: &str) {
        let Some(Group { membership, offsets, .. }) = self.groups.get(id) else { return };
        if membership.is_stored() || !membership.is_abandoned() {
            return;
        }
        let has_offsets = !offsets.is_empty();
        self.account(id, None, 0);
        if !has_offsets {
            self.groups.remove(id);
        }
    }

    fn account(&mut self, id: &str, alarm: Option<Duration>, member_bytes: usize) {
        let Some(group) = self.groups.get_mut(id) else { return };
        if let Some(old) = std::mem::replace(&mut group.alarm, alarm) {
            self.alarms.remove(&(old, group.id.clone()));
        }
        self.alarms.extend(alarm.map(|alarm| (alarm, group.id.clone())));
        self.member_bytes =
            self.member_bytes + member_bytes - std::mem::replace(&mut group.member_bytes, member_bytes);
    }

    /// Applies the records that `decide` adds to the step. Those of the consumer protocol already are.
    fn decide<T>(&mut self, step: &mut Step, decide: impl FnOnce(&mut Shard, &mut Step) -> T) -> T {
        let first = step.records.len();
        let outcome = decide(self, step);
        for record in step.records[first..].iter().filter(|record| !matches!(record, Record::Consumer { .. }))
        {
            self.apply(record.clone());
        }
        outcome
    }

    /// Changes the membership of a group, if it exists, and follows the change to its end.
    fn drive<T>(
        &mut self,
        id: &str,
        step: &mut Step,
        change: impl FnOnce(&mut Membership, &mut Step) -> T,
    ) -> Option<T> {
        let outcome = self.decide(step, |shard, step| {
            let group = shard.groups.get_mut(id)?;
            let outcome = change(&mut group.membership, step);
            group.membership.advance(step);
            Some(outcome)
        })?;
        if let Some(Group { membership, offsets, .. }) = self.groups.get(id) {
            // A group that only its offsets keep may stay for days, and must not keep members out so long.
            let is_dormant = membership.is_abandoned() && !offsets.is_empty();
            let (alarm, bytes) =
                (membership.deadline(), if is_dormant { 0 } else { membership.memory_bytes() });
            self.account(id, alarm, bytes);
            self.close_if_vacant(id);
        }
        Some(outcome)
    }
}

fn no_such_group() -> ApiError {
    ApiError::new(ErrorCode::GROUP_ID_NOT_FOUND, "there is no such group")
}

/// The partition of the offsets topic that holds a group. It is Kafka's choice, by Java's string hash.
pub fn partition_for(group: &str, partitions: i32) -> i32 {
    let hash = group.encode_utf16().fold(0_i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    hash.checked_abs().unwrap_or(0) % partitions
}
