//! What tiering has yet to do, and what it stores. Each partition is counted by its leader.

use std::collections::BTreeMap;
use std::sync::Arc;

use kasen_metadata::Tiered;
use kasen_replication::Replica;
use prometheus_client::registry::Registry;

use super::Tiering;
use crate::metrics::Gauges;
use crate::view::View;

impl Tiering {
    pub fn register_metrics(&self, view: &View, registry: &mut Registry) {
        let Some(tier) = self.tier() else { return };
        tier.register(registry);
        registry.register(
            "kasen_tier_failed_turns",
            "Times that a replica's tiering failed and had to be tried again",
            self.failed_turns.clone(),
        );
        let (mut lag, mut remote) = (BTreeMap::new(), BTreeMap::new());
        for (replica, tiered, waiting) in upload_lags(view) {
            let topic = &replica.log().id().partition.topic;
            *lag.entry(topic.clone()).or_default() += waiting;
            *remote.entry(topic.clone()).or_default() += tiered.bytes;
        }
        let mut gauges = |name, help, by_topic: BTreeMap<Arc<str>, u64>| {
            let samples =
                by_topic.into_iter().map(|(topic, bytes)| (vec![("topic", topic)], bytes.cast_signed()));
            registry.register_collector(Box::new(Gauges { name, help, samples: samples.collect() }));
        };
        gauges(
            "kasen_tier_upload_lag_bytes",
            "The size of the closed segments that are not in the bucket.",
            lag,
        );
        gauges("kasen_tier_remote_bytes", "The size of the records in the bucket.", remote);
    }
}

/// The tiered partitions that this node leads, with the bytes of their closed segments that are not in the bucket.
pub fn upload_lags(view: &View) -> impl Iterator<Item = (&Replica, &Tiered, u64)> {
    view.image.tiered_partitions().filter_map(|((topic, partition), tiered)| {
        let replica =
            view.topic_by_id(topic).ok()?.replica(partition).ok().filter(|it| it.leader_epoch().is_some())?;
        let waiting = replica.log().closed_segments().into_iter().filter(|it| it.end > tiered.next_offset());
        Some((&**replica, &**tiered, waiting.map(|it| it.size).sum()))
    })
}
