//! The drivers of replication: fetching from leaders, feeding followers, and changing the ISR.

mod bucket;
mod fetcher;
mod isr;
mod leaders;
mod session;
mod step;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use kasen_metadata::{CopyState, Image, Stage, Topic};
use kasen_replication::{Following, Leadership, PartitionKey, Proposals, Replica, Role, Throttle, Writer};
use kasen_settings::TopicSettings;
use kasen_wire::{NodeId, Offset, TopicId};
use parking_lot::Mutex;
use tokio::time::Instant;

pub use self::session::FollowerSession;
use crate::Broker;

#[derive(Default)]
pub struct Replication {
    pub proposals: Proposals,
    leader_throttle: Throttle,
    follower_throttle: Throttle,
    bytes_copied: AtomicU64,
    /// Followers do not ask the object store for snapshots until then.
    store_shunned_until: Mutex<Option<Instant>>,
}

impl Replication {
    /// The bytes of records that this node has fetched from leaders.
    pub fn bytes_copied(&self) -> u64 {
        self.bytes_copied.load(Ordering::Relaxed)
    }
}

pub fn start(broker: &Arc<Broker>) {
    tokio::spawn(broker.until_stopped(leaders::follow_leaders(broker.clone())));
    tokio::spawn(broker.until_stopped(isr::maintain(broker.clone())));
}

/// The role that the metadata gives `node` in a partition that it holds.
pub fn role_of(image: &Image, node: NodeId, topic: &Topic, index: usize, settings: &TopicSettings) -> Role {
    let partition = &topic.partitions[index];
    let epoch = partition.leader_epoch;
    if partition.leader == node {
        let others = |nodes: &[NodeId]| nodes.iter().copied().filter(|other| *other != node).collect();
        Role::Leader(Leadership {
            epoch,
            partition_epoch: partition.partition_epoch,
            followers: others(&partition.replicas),
            in_sync_followers: others(&partition.isr),
            min_in_sync_replicas: image.min_isr(topic, partition),
            is_throttled: settings.leader_throttled.contains(index as i32, node.0),
            writer: writer_of(image, topic.id, index as i32),
        })
    } else if partition.leader != NodeId::NONE && partition.replicas.contains(&node) {
        let is_in_sync = partition.isr.contains(&node);
        // Slowing an in-sync replica would slow the producers.
        let is_throttled = !is_in_sync && settings.follower_throttled.contains(index as i32, node.0);
        Role::Follower(Following { leader: partition.leader, epoch, is_in_sync, is_throttled })
    } else {
        Role::Idle
    }
}

fn writer_of(image: &Image, topic: TopicId, index: i32) -> Writer {
    let Some(origin) = image.origin(topic) else { return Writer::Clients { from: Offset(0) } };
    match (origin.stage, image.copy_state(topic, index)) {
        (Stage::Mirrored, CopyState::Comparing(_)) => Writer::Takeover(origin.mirror.as_str().into()),
        (Stage::Mirrored, _) => Writer::Mirror(origin.mirror.as_str().into()),
        (Stage::Promoting, _) => Writer::Promotion,
        (Stage::Promoted, CopyState::Sealed(seam)) => Writer::Clients { from: seam.end },
        (Stage::Promoted, _) => Writer::Clients { from: Offset(0) },
    }
}

/// Of the throttles that have a rate.
fn slower(throttles: [(&Throttle, Option<u64>); 2]) -> Option<(&Throttle, u64)> {
    throttles.into_iter().filter_map(|(throttle, rate)| Some((throttle, rate?))).min_by_key(|&(_, rate)| rate)
}

/// Whether the controller would let this run of a broker into a partition's ISR.
fn may_join(image: &Image, (topic, index): PartitionKey, node: NodeId, broker_epoch: i64) -> bool {
    let partition = image.topic_by_id(topic).and_then(|topic| topic.partition(index));
    image.is_active(node)
        && image.broker(node).is_some_and(|broker| broker.epoch.0 == broker_epoch)
        && partition.is_some_and(|partition| !partition.offline.contains(&node))
}

fn replica_at(view: &crate::view::View, (topic, index): PartitionKey) -> Option<&Arc<Replica>> {
    view.topic_by_id(topic).and_then(|topic| topic.replica(index)).ok()
}
