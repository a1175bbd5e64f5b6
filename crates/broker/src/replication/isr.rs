//! Asks the controller to drop followers that lag and to admit those that have caught up.
//!
//! The answer does not matter: a leader learns the outcome from the metadata, in order with every other
//! change, and until then it waits for the old members and the new alike.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use kasen_metadata::controller::{IsrChange, MAX_PARTITION_CHANGES};
use kasen_metadata::{BrokerEpoch, Image};
use kasen_replication::{IsrRules, PartitionKey};
use kasen_wire::NodeId;
use tokio::time::{Instant, sleep, sleep_until};

use super::{may_join, replica_at};
use crate::Broker;
use crate::view::View;

/// A follower is dropped between one and one and a half times the allowed lag after it stalls.
const REVIEWS_PER_LAG: u32 = 4;
const LONGEST_LAG: Duration = Duration::from_secs(24 * 3600);
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(250);

pub async fn maintain(broker: Arc<Broker>) {
    let proposals = &broker.replication.proposals;
    let mut views = broker.views.subscribe();
    let mut active = Vec::new();
    let mut next_review = Instant::now();
    loop {
        let view = views.borrow_and_update().clone();
        let mut due = proposals.take();
        let was_active = std::mem::replace(&mut active, active_brokers(&view.image));
        if active != was_active || Instant::now() >= next_review {
            due.extend(view.replicas().map(|(replica, _)| replica.key()));
            let pause = view.settings.replication.max_lag.min(LONGEST_LAG) / REVIEWS_PER_LAG;
            next_review = Instant::now() + pause.max(SHORTEST_PAUSE);
        }
        let changes = review(&view, broker.node_id, &due);
        let is_alone = view.image.brokers().len() < 2;
        drop(view);
        for changes in changes.chunks(MAX_PARTITION_CHANGES) {
            if let Err(error) = broker.alter_partitions(changes.to_vec()).await {
                tracing::debug!(partitions = changes.len(), %error, "cannot change the ISR; will try again");
                changes.iter().for_each(|change| proposals.post((change.topic, change.partition)));
                sleep(PAUSE_AFTER_FAILURE).await;
            }
        }
        tokio::select! {
            biased;
            () = proposals.filled() => {}
            _ = views.changed() => {}
            () = sleep_until(next_review), if !is_alone => {}
        }
    }
}

fn active_brokers(image: &Image) -> Vec<(NodeId, BrokerEpoch)> {
    image
        .brokers()
        .filter(|broker| image.is_active(broker.id))
        .map(|broker| (broker.id, broker.epoch))
        .collect()
}

fn review(view: &View, leader: NodeId, due: &BTreeSet<PartitionKey>) -> Vec<IsrChange> {
    let (now, max_lag) = (Instant::now(), view.settings.replication.max_lag);
    let change = |&key: &PartitionKey| {
        let may_join = |node, epoch| may_join(&view.image, key, node, epoch);
        let proposal = replica_at(view, key)?.review_isr(IsrRules { now, max_lag, may_join: &may_join })?;
        Some(IsrChange {
            topic: key.0,
            partition: key.1,
            leader_epoch: proposal.leader_epoch,
            partition_epoch: proposal.partition_epoch,
            isr: std::iter::once(leader).chain(proposal.in_sync_followers).collect(),
            joining: proposal.joining.into_iter().map(|(node, epoch)| (node, BrokerEpoch(epoch))).collect(),
        })
    };
    due.iter().filter_map(change).collect()
}
