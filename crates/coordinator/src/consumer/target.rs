//! When a group gets a new epoch, and when that gets its targets.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use super::{Assignor, Claimant, Consumer, Member};
use crate::{
    Catalog, ConsumerConfig, ConsumerRecord, GroupEpoch, MemberMetadata, Partitions, Step, Subscription,
    TargetEpoch, TopicShape,
};

/// As in Kafka, a group without members starts here.
pub(super) const FIRST_EPOCH: i32 = 1;
/// The fingerprint of a group in which nobody subscribes to anything, or has changed the assignor.
pub(super) const NO_SUBSCRIBERS: u64 = 0;
const STALL: Duration = Duration::from_secs(10);

/// Should another build hash differently, a group that it loads only gets one needless epoch.
fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Orders members, and stays the same when a static one restarts.
fn rank<'a>(id: &'a str, metadata: &'a MemberMetadata) -> (bool, &'a str) {
    (metadata.instance_id.is_none(), metadata.instance_id.as_deref().unwrap_or(id))
}

pub(super) fn digest(id: &str, metadata: &MemberMetadata) -> u64 {
    // Without the viewer, which changes when a static member comes back on another host.
    let Subscription { topics, pattern, .. } = &metadata.subscription;
    hash((rank(id, metadata), topics, pattern))
}

impl Consumer {
    pub(super) fn group_epoch(&self) -> i32 {
        self.epoch.map_or(0, |stored| stored.epoch)
    }

    pub(super) fn target_epoch(&self) -> i32 {
        self.target_epoch.map_or(FIRST_EPOCH, |stored| stored.epoch)
    }

    pub(super) fn is_assigning(&self) -> bool {
        self.group_epoch() > self.target_epoch()
    }

    /// The one that most members ask for. The order in the settings breaks ties.
    pub(super) fn assignor(&self, config: &ConsumerConfig) -> Assignor {
        let votes = |assignor: &Assignor| {
            let wishes = self.members.values().map(|member| member.metadata.assignor.as_deref());
            wishes.filter(|wish| *wish == Some(assignor.name())).count()
        };
        config.assignors.iter().copied().rev().max_by_key(votes).unwrap_or(Assignor::Uniform)
    }

    /// Begins a new epoch if anything that the assignor takes into account has changed.
    pub(super) fn refresh(&mut self, step: &mut Step) {
        let version = Some(step.catalog.version());
        if self.checked == version || step.now.steady < self.stalled_until {
            return;
        }
        if !self.subscriptions.resolve(&*step.catalog, |growth| step.has_memory_for(&self.id, growth)) {
            self.stalled_until = step.now.after(STALL);
            return;
        }
        self.checked = version;
        let config = self.config(step);
        let assignor = self.assignor(&config);
        let fingerprint = match self.digests(&*step.catalog).reduce(u64::wrapping_add) {
            None if config.assignors.first() == Some(&assignor) => NO_SUBSCRIBERS,
            members => hash((members, self.topics(&*step.catalog), assignor)),
        };
        // A crash may have cut a member's removal or replacement short.
        let lacks_target =
            || !self.is_assigning() && self.subscribers().any(|(id, _)| !self.targets.contains_key(id));
        if self.epoch.is_none_or(|stored| stored.fingerprint != fingerprint) || lacks_target() {
            self.begin_epoch(fingerprint, step);
        }
    }

    /// There is nothing to assign, so the next member need not wait for the assignment interval.
    pub(super) fn begin_empty_epoch(&mut self, step: &mut Step) {
        self.begin_epoch(NO_SUBSCRIBERS, step);
        let target_epoch = TargetEpoch { epoch: self.group_epoch(), assigned_at: None };
        self.write(ConsumerRecord::TargetEpoch(Some(target_epoch)), step);
    }

    fn begin_epoch(&mut self, fingerprint: u64, step: &mut Step) {
        let epoch = self.group_epoch().saturating_add(1);
        self.write(
            ConsumerRecord::Epoch(Some(GroupEpoch { epoch, fingerprint, since: step.now.wall })),
            step,
        );
    }

    /// Brings the epoch up to date, and the targets too unless the last ones are too recent.
    pub(super) fn assign(&mut self, config: &ConsumerConfig, step: &mut Step) {
        self.refresh(step);
        let last = self.target_epoch.and_then(|stored| stored.assigned_at);
        // A clock that was set back must not hold the group up.
        let is_too_soon =
            last.is_some_and(|at| (at..at + config.assignment_interval).contains(&step.now.wall));
        if !self.is_assigning() || is_too_soon || step.now.steady < self.stalled_until {
            return;
        }
        let assignor = self.assignor(config);
        let targets = self.compute_targets(assignor, &*step.catalog);
        let has_memory =
            self.has_memory_for_targets(targets.iter().map(|(_, target)| target.len()).sum(), step);
        let changed = targets.into_iter().filter(|(id, target)| self.targets.get(id) != Some(target));
        let records: Vec<_> = changed.map(|(id, target)| ConsumerRecord::Target(id, Some(target))).collect();
        if !has_memory || !records.iter().all(|record| step.can_store(&self.record(record.clone()))) {
            self.stalled_until = step.now.after(STALL);
            return;
        }
        let (epoch, members) = (self.group_epoch(), self.members.len());
        tracing::info!(
            group = &*self.id,
            epoch,
            members,
            assignor = assignor.name(),
            "a group has new targets"
        );
        records.into_iter().for_each(|record| self.write(record, step));
        self.write(
            ConsumerRecord::TargetEpoch(Some(TargetEpoch { epoch, assigned_at: Some(step.now.wall) })),
            step,
        );
    }

    fn compute_targets(&self, assignor: Assignor, catalog: &dyn Catalog) -> Vec<(Arc<str>, Partitions)> {
        let topics = self.topics(catalog);
        let indexes = |subscription: &Subscription| {
            let names = self.subscriptions.of(subscription, catalog);
            let found = names.filter_map(|name| topics.binary_search(&catalog.topic(name)?).ok());
            Vec::from_iter(found.collect::<BTreeSet<usize>>())
        };
        let mut members: Vec<_> = self.members.iter().map(|(id, member)| (id, &member.metadata)).collect();
        members.sort_by_key(|&(id, metadata)| rank(id, metadata));
        // Most members of a group subscribe alike.
        let mut wanted = BTreeMap::new();
        for (_, metadata) in &members {
            wanted.entry(&metadata.subscription).or_insert_with(|| indexes(&metadata.subscription));
        }
        let claimants = members.iter().map(|(id, metadata)| Claimant {
            topics: &wanted[&metadata.subscription],
            previous: self.target(id),
        });
        let shares = assignor.assign(&topics, &claimants.collect::<Vec<_>>());
        members.iter().map(|&(id, _)| id.clone()).zip(shares).collect()
    }

    fn subscribers(&self) -> impl Iterator<Item = (&Arc<str>, &Member)> {
        self.members.iter().filter(|(_, member)| !member.metadata.subscription.is_empty())
    }

    /// Each subscriber's, with the topics that its permissions leave it.
    fn digests(&self, catalog: &dyn Catalog) -> impl Iterator<Item = u64> {
        let mut seen = BTreeMap::new();
        self.subscribers().map(move |(_, Member { metadata, digest, .. })| {
            let subscription = &metadata.subscription;
            if subscription.viewer.is_none() {
                return *digest;
            }
            let topics = || hash(Vec::from_iter(self.subscriptions.of(subscription, catalog)));
            hash((digest, *seen.entry(subscription).or_insert_with(topics)))
        })
    }

    /// Those that exist and have a subscriber, in order.
    fn topics(&self, catalog: &dyn Catalog) -> Vec<TopicShape> {
        let topics: BTreeSet<_> = self.subscriptions.all().filter_map(|name| catalog.topic(name)).collect();
        topics.into_iter().collect()
    }
}
