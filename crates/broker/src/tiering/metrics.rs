//! What tiering has yet to do, and what it stores. Each partition is counted by its leader.

use std::collections::BTreeMap;
use std::sync::Arc;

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
        for ((topic, partition), tiered) in view.image.tiered_partitions() {
            let Ok(hosted) = view.topic_by_id(topic) else { continue };
            let Some(replica) = hosted.replica(partition).ok().filter(|it| it.leader_epoch().is_some())
            else {
                continue;
            };
            let waiting =
                replica.log().closed_segments().into_iter().filter(|it| it.end > tiered.next_offset());
            *lag.entry(hosted.metadata.name.clone()).or_default() += waiting.map(|it| it.size).sum::<u64>();
            *remote.entry(hosted.metadata.name.clone()).or_default() += tiered.bytes;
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
