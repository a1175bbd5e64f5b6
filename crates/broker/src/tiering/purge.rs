//! Removing the objects of deleted topics. One broker does it for the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use kasen_tier::Tier;
use kasen_wire::{TopicId, Uuid};
use tokio::time::{Instant, sleep};

use crate::Broker;

pub async fn run(broker: Arc<Broker>, tier: Arc<Tier>) {
    let mut views = broker.views.subscribe();
    let mut noticed: BTreeMap<TopicId, Instant> = BTreeMap::new();
    loop {
        let view = views.wait_for(|view| view.image.doomed_topics().next().is_some()).await;
        let view = view.expect("the broker holds the sender").clone();
        let (image, settings) = (&view.image, &view.settings.tiering);
        let since = |topic| (topic, noticed.get(&topic).copied().unwrap_or_else(Instant::now));
        noticed = image.doomed_topics().map(since).collect();

        let first = image.brokers().map(|it| it.id).find(|id| image.is_active(*id));
        // The grace period outlasts the uploads that were under way.
        let due = noticed.iter().filter(|(_, since)| since.elapsed() >= settings.collection_grace);
        let mut pause = settings.task_interval;
        for (&topic, _) in due.filter(|_| first == Some(broker.node_id)) {
            if let Err(error) = purge(&broker, &tier, image.founding_id(), topic).await {
                tracing::warn!(%topic, error, "cannot remove a deleted topic's objects; will try again");
                pause = settings.retry_backoff_max;
            }
        }
        sleep(pause).await;
    }
}

/// Does nothing while a restore reads from the topic.
async fn purge(broker: &Broker, tier: &Tier, founding: Uuid, topic: TopicId) -> Result<(), String> {
    if broker.begin_purge(topic).await.map_err(|error| error.message)? {
        tier.purge(founding, topic).await.map_err(|error| error.to_string())?;
        broker.confirm_purge(topic).await.map_err(|error| error.message)?;
    }
    Ok(())
}
