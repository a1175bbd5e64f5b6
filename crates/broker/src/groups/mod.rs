//! Runs the group state machines on the partitions of the offsets topic that this node leads.
//!
//! A request runs on its own task, under its partition's lock. Decisions take effect at once and are
//! written behind, so many share one append; a reply waits until all that it could reveal has committed.

mod budget;
mod deletions;
mod journal;
mod partition;
mod replay;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use kasen_coordinator::{
    Identity, JoinOutcome, JoinRequest, Joined, Shard, Step, Summary, SyncRequest, Synced, TopicIds, Waiter,
    partition_for,
};
use kasen_env::Env;
use kasen_metadata::{Image, OFFSETS_TOPIC};
use kasen_wire::{ErrorCode, Offset, TopicId, TopicPartition};
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::view::{View, Views};
use budget::Budget;
use deletions::Deletions;
use partition::{Access, Partition};

pub struct Groups {
    partitions: Arc<Partitions>,
    follower: AbortOnDropHandle<()>,
}

pub struct GroupOffsets {
    pub group: Arc<str>,
    pub offsets: Vec<(TopicPartition, Offset)>,
}

pub enum Admission {
    Joined(Joined),
    /// The client must join again with this member id.
    IdAssigned(String),
}

impl Groups {
    pub fn start(env: Env, views: Views) -> Groups {
        let shared = Arc::new(Shared { env, views, budget: Budget::default(), deletions: Mutex::default() });
        let partitions = Arc::new(Partitions { shared, by_index: Mutex::default() });
        Groups { follower: AbortOnDropHandle::new(tokio::spawn(partitions.clone().follow())), partitions }
    }

    /// Whether each partition has been loaded, has failed to be, or waits for other replicas.
    pub fn is_settled(&self) -> bool {
        self.partitions.all().iter().all(|partition| !partition.is_loading())
    }

    pub fn failed_loads(&self) -> usize {
        self.partitions.all().iter().filter(|partition| partition.has_failed_to_load()).count()
    }

    /// For metrics, which may run slightly ahead of the log.
    pub fn committed_offsets(&self) -> Vec<GroupOffsets> {
        let mut all = Vec::new();
        for partition in self.partitions.all() {
            partition.peek(|shard, topics| {
                for Summary { id, .. } in shard.list() {
                    let offsets = shard.offsets(&id, topics).map(|(at, value)| (at.clone(), value.offset));
                    all.push(GroupOffsets { offsets: offsets.collect(), group: id });
                }
            });
        }
        all
    }

    /// Returns once nothing more will be appended.
    pub async fn shutdown(&self) {
        self.follower.abort();
        for partition in self.partitions.all() {
            partition.close().await;
        }
    }

    /// Changes the shard that holds `group`, and returns the outcome once the change has committed.
    pub async fn change<T>(
        &self,
        group: &str,
        change: impl FnOnce(&mut Shard, &mut Step) -> Result<T, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        self.partitions.of(group)?.call(Access::Write, |live, step| change(&mut live.shard, step)).await?
    }

    pub async fn read<T>(&self, group: &str, read: impl Fn(&Shard, TopicIds) -> T) -> Result<T, ErrorCode> {
        self.partitions.of(group)?.read(read).await
    }

    /// The groups of every partition that this node leads.
    pub async fn list(&self) -> Result<Vec<Summary>, ErrorCode> {
        let mut groups = Vec::new();
        for partition in self.partitions.all() {
            match partition.read(|shard, _| shard.list().collect::<Vec<_>>()).await {
                Ok(found) => groups.extend(found),
                Err(ErrorCode::NOT_COORDINATOR) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(groups)
    }

    pub async fn heartbeat(&self, group: &str, from: Identity<'_>, generation: i32) -> Result<(), ErrorCode> {
        let partition = self.partitions.of(group)?;
        partition.call(Access::Read, |live, step| live.shard.heartbeat(group, from, generation, step)).await?
    }

    /// Waits for the rebalance, if the join needs one.
    pub async fn join(
        &self,
        group: &str,
        request: impl FnOnce(Waiter) -> JoinRequest,
    ) -> Result<Admission, ErrorCode> {
        let partition = self.partitions.of(group)?;
        let call = partition.call(Access::Write, |live, step| {
            let waiter = live.joins.next_waiter();
            live.shard.join(group, request(waiter), step).map(|outcome| match outcome {
                JoinOutcome::Accepted => Ok(live.joins.park(waiter)),
                JoinOutcome::IdAssigned(id) => Err(id),
            })
        });
        match call.await?? {
            Ok(reply) => reply.wait().await.map(Admission::Joined),
            Err(id) => Ok(Admission::IdAssigned(id)),
        }
    }

    /// Waits for the leader's assignments.
    pub async fn sync<'a>(
        &self,
        group: &str,
        request: impl FnOnce(Waiter) -> SyncRequest<'a>,
    ) -> Result<Synced, ErrorCode> {
        let partition = self.partitions.of(group)?;
        let call = partition.call(Access::Write, |live, step| {
            let waiter = live.syncs.next_waiter();
            live.shard.sync(group, request(waiter), step).map(|()| live.syncs.park(waiter))
        });
        call.await??.wait().await
    }
}

/// What all partitions share.
struct Shared {
    env: Env,
    views: Views,
    budget: Budget,
    deletions: Mutex<Deletions>,
}

struct Partitions {
    shared: Arc<Shared>,
    by_index: Mutex<BTreeMap<i32, Arc<Partition>>>,
}

impl Partitions {
    fn count(&self) -> Option<i32> {
        self.shared.views.current().image.topic(OFFSETS_TOPIC).map(|topic| topic.partitions.len() as i32)
    }

    fn get(&self, index: i32) -> Arc<Partition> {
        let create = || Arc::new(Partition::new(self.shared.clone(), index));
        self.by_index.lock().entry(index).or_insert_with(create).clone()
    }

    fn of(&self, group: &str) -> Result<Arc<Partition>, ErrorCode> {
        Ok(self.get(partition_for(group, self.count().ok_or(ErrorCode::NOT_COORDINATOR)?)))
    }

    /// Those of a deleted offsets topic too, which must learn that they have ended.
    fn all(&self) -> Vec<Arc<Partition>> {
        let known = self.by_index.lock().last_key_value().map_or(0, |(last, _)| last + 1);
        (0..self.count().unwrap_or(0).max(known)).map(|index| self.get(index)).collect()
    }

    /// The one task that all partitions share. It follows leadership and deleted topics, and expires offsets.
    async fn follow(self: Arc<Self>) {
        let mut views = self.shared.views.subscribe();
        let mut seen = Arc::<Image>::default();
        let mut last_sweep = Instant::now();
        loop {
            let view = views.borrow_and_update().clone();
            let interval = view.settings.offsets.retention_check_interval;
            let must_sweep = last_sweep.elapsed() >= interval;
            self.shared.deletions.lock().learn(&seen, &view.image);
            seen = view.image.clone();
            let mut pending_roles = pending_roles(view);

            let partitions = self.all();
            for partition in &partitions {
                partition.follow();
                partition.tidy(must_sweep);
            }
            if must_sweep {
                last_sweep = Instant::now();
            }
            tokio::select! {
                biased;
                _ = views.changed() => {}
                Some(()) = pending_roles.next() => {}
                () = tokio::time::sleep(interval.saturating_sub(last_sweep.elapsed())), if !partitions.is_empty() => {}
            }
        }
    }
}

/// A role may take effect after the view that brings it, once the writes of the one before have ended.
fn pending_roles(view: Arc<View>) -> FuturesUnordered<impl Future<Output = ()>> {
    let replicas = view.topic(OFFSETS_TOPIC).into_iter().flat_map(|topic| topic.replicas());
    let pending = replicas
        .map(|(replica, _)| replica.clone())
        .filter(|replica| replica.settled().now_or_never().is_none());
    pending.map(|replica| async move { replica.settled().await }).collect()
}

fn topic_ids(image: &Image) -> impl Fn(&str) -> Option<TopicId> {
    |name| image.topic(name).map(|topic| topic.id)
}

/// A time from a request, where less than nothing is nothing.
pub fn duration_ms(milliseconds: impl Into<i64>) -> Duration {
    Duration::from_millis(milliseconds.into().try_into().unwrap_or(0))
}

/// Offsets may be committed under the empty group id, but nobody may be a member of it.
pub fn named(group: &str) -> Result<&str, ErrorCode> {
    if group.is_empty() { Err(ErrorCode::INVALID_GROUP_ID) } else { Ok(group) }
}
