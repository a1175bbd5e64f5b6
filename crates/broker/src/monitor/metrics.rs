//! The metrics of latency, throughput, disks and findings.

use std::collections::BTreeMap;
use std::sync::Arc;

use kasen_replication::Meters;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use super::Monitor;
use super::node::DiskReading;
use crate::metrics::Gauges;
use crate::view::View;

impl Monitor {
    pub fn register_metrics(&self, view: &View, registry: &mut Registry) {
        self.latencies.register_metrics(registry);
        let per_topic = |bytes: fn(&Meters) -> u64| {
            let family = Family::<[(&str, Arc<str>); 1], Counter>::default();
            for (name, topic) in &view.topics {
                let total = topic.replicas().map(|(replica, _)| bytes(replica.meters())).sum();
                if total > 0 {
                    family.get_or_create(&[("topic", name.clone())]).inc_by(total);
                }
            }
            family
        };
        registry.register(
            "kasen_topic_written_bytes",
            "Bytes of records taken as a leader",
            per_topic(Meters::written),
        );
        registry.register(
            "kasen_topic_read_bytes",
            "Bytes of records that consumers read from disk",
            per_topic(Meters::served),
        );

        let history = self.history.lock();
        let mut per_disk = |name, help, value: fn(&DiskReading) -> Option<u64>| {
            let disks = history.node.disks.iter();
            let samples = disks
                .filter_map(|it| Some((vec![("path", it.path.as_str().into())], value(it)?.cast_signed())));
            registry.register_collector(Box::new(Gauges { name, help, samples: samples.collect() }));
        };
        per_disk("kasen_disk_total_bytes", "The size of the log directory's volume.", |disk| {
            disk.total_bytes
        });
        per_disk("kasen_disk_free_bytes", "What is free on it.", |disk| disk.free_bytes);
        per_disk("kasen_disk_full_in_seconds", "The time until its logs fill it.", |disk| {
            disk.full_in_seconds
        });

        let mut kinds = BTreeMap::<&str, i64>::new();
        for finding in history.groups.findings().chain(&history.node.findings) {
            *kinds.entry(&finding.kind).or_default() += 1;
        }
        let samples = kinds.into_iter().map(|(kind, count)| (vec![("kind", kind.into())], count)).collect();
        let help = "Findings about this node's groups, disks and uploads.";
        registry.register_collector(Box::new(Gauges { name: "kasen_findings", help, samples }));
    }
}
