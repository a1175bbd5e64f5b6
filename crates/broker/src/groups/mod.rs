//! The group coordinator: the shards of the offsets topic, as requests see them.

mod catalog;
mod deletions;
mod machine;
#[cfg(test)]
mod tests;
mod transactional;
mod waiters;

use std::sync::Arc;
use std::time::Duration;

use kasen_coordinator::{
    ConsumerDescription, Heartbeat, Identity, JoinOutcome, JoinRequest, Joined, Position, Shard, Standing,
    Step, Summary, SyncRequest, Synced, TopicIds, Waiter,
};
use kasen_env::Env;
use kasen_metadata::{Image, Topic};
use kasen_wire::access::{Operation, ResourceType};
use kasen_wire::{ApiError, ErrorCode, LeaderEpoch, Offset, TopicId, TopicPartition};

pub use self::catalog::check_consumer_protocol;
use self::machine::GroupMachine;
use crate::api::Caller;
use crate::shards::{Access, Shards};
use crate::view::Views;

pub struct Groups {
    shards: Shards<GroupMachine>,
}

pub struct GroupOffsets {
    pub summary: Summary,
    pub offsets: Vec<(TopicPartition, TopicId, Offset)>,
}

pub enum Admission {
    Joined(Joined),
    /// The client must join again with this member id.
    IdAssigned(String),
}

impl Groups {
    pub fn start(env: Env, views: Views) -> Groups {
        Groups { shards: Shards::start(env, views, Arc::default()) }
    }

    pub fn is_settled(&self) -> bool {
        self.shards.is_settled()
    }

    pub fn failed_loads(&self) -> usize {
        self.shards.failed_loads()
    }

    /// For metrics, which may run slightly ahead of the log.
    pub fn committed_offsets(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<GroupOffsets> {
        let mut all = Vec::new();
        for partition in self.shards.all() {
            partition.peek(|GroupMachine { shard, .. }, view| {
                let topics = topic_ids(&view.image);
                for summary in shard.list().filter(|summary| is_wanted(&summary.id)) {
                    let offsets = shard.offsets(&summary.id, &topics);
                    let offsets =
                        offsets.map(|(at, value)| (at.clone(), value.topic_id, value.offset)).collect();
                    all.push(GroupOffsets { offsets, summary });
                }
            });
        }
        all
    }

    pub async fn shutdown(&self) {
        self.shards.shutdown().await;
    }

    /// Changes the shard that holds `group`, and returns the outcome once the change has committed.
    pub async fn change<T>(
        &self,
        group: &str,
        change: impl FnOnce(&mut Shard, &mut Step) -> Result<T, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        self.shards.of(group)?.call(Access::Write, |live, step| change(&mut live.shard, step)).await?
    }

    /// Like `change`, for a whole partition of the offsets topic.
    pub async fn change_all(
        &self,
        index: i32,
        change: impl FnOnce(&mut Shard, &mut Step),
    ) -> Result<(), ErrorCode> {
        self.shards.at(index)?.call(Access::Write, |live, step| change(&mut live.shard, step)).await
    }

    pub async fn read<T>(&self, group: &str, read: impl Fn(&Shard, TopicIds) -> T) -> Result<T, ErrorCode> {
        self.shards.of(group)?.read(|live, view| read(&live.shard, &topic_ids(&view.image))).await
    }

    /// The groups of every partition that this node leads.
    pub async fn list(&self) -> Result<Vec<Summary>, ErrorCode> {
        let mut groups = Vec::new();
        for partition in self.shards.all() {
            match partition.read(|live, _| live.shard.list().collect::<Vec<_>>()).await {
                Ok(found) => groups.extend(found),
                Err(ErrorCode::NOT_COORDINATOR) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(groups)
    }

    pub async fn heartbeat(&self, group: &str, from: Identity<'_>, generation: i32) -> Result<(), ErrorCode> {
        let partition = self.shards.of(group)?;
        partition.call(Access::Read, |live, step| live.shard.heartbeat(group, from, generation, step)).await?
    }

    /// It is let in like a read, so that settled members keep their sessions while nothing can be stored.
    pub async fn consumer_heartbeat(&self, group: &str, beat: &Heartbeat<'_>) -> Result<Standing, ApiError> {
        let partition = self.shards.of(group)?;
        partition.call(Access::Read, |live, step| live.shard.consumer_heartbeat(group, beat, step)).await?
    }

    pub async fn describe_consumer(&self, group: &str) -> Result<ConsumerDescription, ApiError> {
        self.shards.of(group)?.read(|live, view| live.shard.describe_consumer(group, view)).await?
    }

    /// Waits for the rebalance, if the join needs one.
    pub async fn join(
        &self,
        group: &str,
        request: impl FnOnce(Waiter) -> JoinRequest,
    ) -> Result<Admission, ErrorCode> {
        let partition = self.shards.of(group)?;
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
        let partition = self.shards.of(group)?;
        let call = partition.call(Access::Write, |live, step| {
            let waiter = live.syncs.next_waiter();
            live.shard.sync(group, request(waiter), step).map(|()| live.syncs.park(waiter))
        });
        call.await??.wait().await
    }
}

fn topic_ids(image: &Image) -> impl Fn(&str) -> Option<TopicId> {
    |name| image.topic(name).map(|topic| topic.id)
}

/// A topic whose offsets the caller may use, if it exists. It is asked for by `id`, or else by `name`.
pub fn offsets_of<'a>(
    caller: &Caller,
    operation: Operation,
    image: &'a Image,
    name: &str,
    id: Option<TopicId>,
) -> Result<&'a Arc<Topic>, ErrorCode> {
    let name = caller.permitted_topic(operation, image, name, id)?;
    image.topic(name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
}

/// An offset from a request, if its partition exists.
pub fn position<'a>(
    topic: &Topic,
    index: i32,
    offset: Offset,
    leader_epoch: LeaderEpoch,
    metadata: Option<&'a str>,
) -> Result<Position<'a>, ErrorCode> {
    topic.partition(index).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
    let (partition, metadata) =
        (TopicPartition::new(topic.name.clone(), index), metadata.unwrap_or_default());
    Ok(Position { partition, topic_id: topic.id, offset, leader_epoch, metadata })
}

/// As Java prints an address, which is what tools expect.
pub fn client_host(caller: &Caller) -> String {
    format!("/{}", caller.peer.ip().to_canonical())
}

/// A time from a request, where less than nothing is nothing.
pub fn duration_ms(milliseconds: impl Into<i64>) -> Duration {
    Duration::from_millis(milliseconds.into().try_into().unwrap_or(0))
}

/// A group that the caller may be a member of.
pub fn joinable<'a>(caller: &Caller, group: &'a str) -> Result<&'a str, ErrorCode> {
    caller.require(Operation::Read, ResourceType::Group, group)?;
    named(group)
}

/// Offsets may be committed under the empty group id, but nobody may be a member of it.
pub fn named(group: &str) -> Result<&str, ErrorCode> {
    if group.is_empty() { Err(ErrorCode::INVALID_GROUP_ID) } else { Ok(group) }
}
