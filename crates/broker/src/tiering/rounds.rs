//! Gives each tiered replica its turns. Between them it has no task or timer.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use kasen_metadata::is_tiering_enabled;
use kasen_replication::{PartitionKey, Replica};
use kasen_tier::Tier;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until};

use super::keeper::Keeper;
use super::tier_config;
use crate::Broker;
use crate::view::View;

/// Restores and returns that copy at once, each holding one object. They take no place from uploads.
const MAX_TRANSFERS: usize = 4;

/// What a node's keepers share.
pub struct Shared {
    pub broker: Arc<Broker>,
    pub tier: Arc<Tier>,
    pub uploads: Semaphore,
    pub transfers: Semaphore,
}

pub async fn run(broker: Arc<Broker>, tier: Arc<Tier>) {
    let shared =
        Shared { broker, tier, uploads: Semaphore::new(0), transfers: Semaphore::new(MAX_TRANSFERS) };
    let mut uploads = 0_usize;
    // `None` while it takes its turn.
    let mut keepers: BTreeMap<PartitionKey, Option<Keeper>> = BTreeMap::new();
    let mut turns = FuturesUnordered::new();
    let mut views = shared.broker.views.subscribe();
    let mut last_round = Instant::now();
    let mut view = views.borrow_and_update().clone();
    loop {
        let is_round_due = tokio::select! {
            biased;
            () = sleep_until(last_round + view.settings.tiering.task_interval) => true,
            Some(keeper) = turns.next() => {
                let keeper: Keeper = keeper;
                keepers.insert(keeper.key(), Some(keeper));
                false
            }
            _ = views.changed() => false,
        };
        let earlier = std::mem::replace(&mut view, views.borrow_and_update().clone());
        // A leader that lacks the bucket serves nobody, so it does not wait for the round.
        if !is_round_due && !has_new_leaders(&earlier, &view) {
            continue;
        }
        last_round = Instant::now();
        let settings = &view.settings.tiering;
        shared.tier.configure(tier_config(settings));
        uploads -= shared.uploads.forget_permits(uploads.saturating_sub(settings.max_uploads));
        shared.uploads.add_permits(settings.max_uploads.saturating_sub(uploads));
        uploads = uploads.max(settings.max_uploads);

        let due = BTreeMap::from_iter(tiered_replicas(&view).map(|replica| (replica.key(), replica)));
        keepers.retain(|key, keeper| keeper.is_none() || due.contains_key(key));
        for (key, replica) in due {
            if let Some(keeper) = keepers.entry(key).or_insert_with(|| Some(Keeper::new(key))).take() {
                turns.push(keeper.take_turn(&shared, replica.clone()));
            }
        }
    }
}

fn has_new_leaders(earlier: &View, view: &View) -> bool {
    !earlier.topics.ptr_eq(&view.topics)
        && view.topics.iter().any(|(name, topic)| {
            earlier.topics.get(name).is_none_or(|earlier| !Arc::ptr_eq(earlier, topic))
                && topic.replicas().any(|(replica, _)| replica.lacks_bucket())
        })
}

fn tiered_replicas(view: &View) -> impl Iterator<Item = &Arc<Replica>> {
    let enabled = view.topics.values().filter(|topic| is_tiering_enabled(&topic.metadata.configs));
    let returning = view.image.tiered_partitions().filter_map(|((topic, partition), _)| {
        let topic = view.topic_by_id(topic).ok().filter(|it| !is_tiering_enabled(&it.metadata.configs))?;
        topic.replica(partition).ok()
    });
    enabled.flat_map(|topic| topic.replicas().map(|(replica, _)| replica)).chain(returning)
}
