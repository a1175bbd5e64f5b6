//! The node's metrics. All but the traffic counters are read from its state when they are asked for.

use std::fmt;
use std::sync::Arc;

use kasen_metadata::{Partition, Topic};
use kasen_wire::{NodeId, Offset};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;

use crate::Broker;
use crate::monitor::Measure;
use crate::view::View;

/// A group's id is repeated in four lines for each of its offsets, so longer ones are left out.
const MAX_GROUP_LABEL_BYTES: usize = 255;

#[derive(Default)]
pub struct Traffic {
    requests: Counter,
    bytes_received: Counter,
    bytes_sent: Counter,
    bytes_sent_from_files: Counter,
    bytes_between_racks: Counter,
}

impl Traffic {
    /// Requests, and the bytes received and sent.
    pub fn totals(&self) -> [u64; 3] {
        [&self.requests, &self.bytes_received, &self.bytes_sent].map(Counter::get)
    }

    pub fn count_request(&self, bytes: usize) {
        self.requests.inc();
        self.bytes_received.inc_by(bytes as u64);
    }

    /// For records sent to a follower or consumer that has named another rack than this node's.
    pub fn note_between_racks(&self, bytes: usize) {
        self.bytes_between_racks.inc_by(bytes as u64);
    }

    pub fn count_response_bytes(&self, bytes: usize, from_files: usize) {
        self.bytes_sent.inc_by(bytes as u64);
        if from_files > 0 {
            self.bytes_sent_from_files.inc_by(from_files as u64);
        }
    }
}

pub type Labels = Vec<(&'static str, Arc<str>)>;

#[derive(Debug)]
pub struct Gauges {
    pub name: &'static str,
    pub help: &'static str,
    pub samples: Vec<(Labels, i64)>,
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut metric = encoder.encode_descriptor(self.name, self.help, None, MetricType::Gauge)?;
        self.samples.iter().try_for_each(|(labels, value)| {
            let gauge = prometheus_client::metrics::gauge::ConstGauge::new(*value);
            if labels.is_empty() {
                metric.encode_gauge(value)
            } else {
                gauge.encode(metric.encode_family(labels)?)
            }
        })
    }
}

impl Broker {
    /// In the OpenMetrics text format, with those that are registered already.
    pub async fn metrics(&self, mut registry: Registry) -> String {
        let view = self.view();
        let groups = self.measure_groups(|_| true).await.into_iter();
        let (reported, unreported): (Vec<_>, Vec<_>) =
            groups.partition(|it| it.id.len() <= MAX_GROUP_LABEL_BYTES);

        let traffic = &self.traffic;
        registry.register("kasen_requests", "Kafka requests received", traffic.requests.clone());
        registry.register("kasen_received_bytes", "Bytes of Kafka requests", traffic.bytes_received.clone());
        registry.register("kasen_sent_bytes", "Bytes of Kafka responses", traffic.bytes_sent.clone());
        registry.register(
            "kasen_sendfile_bytes",
            "Bytes sent without a copy",
            traffic.bytes_sent_from_files.clone(),
        );
        registry.register(
            "kasen_saved_writes",
            "Produced batches that shared the write of another",
            self.joint_appends.saved_writes.clone(),
        );
        registry.register(
            "kasen_cross_rack_bytes",
            "Bytes of records sent to followers and consumers in other racks",
            traffic.bytes_between_racks.clone(),
        );
        registry.register(
            "kasen_quorum_elections",
            "Elections of the quorum that this node has won",
            self.control.elections_won.clone(),
        );
        registry.register(
            "kasen_fencings",
            "Brokers that this node has fenced for a fault",
            self.control.liveness.fencings.clone(),
        );
        registry.register(
            "kasen_repaired_transactions",
            "Hanging transactions that this node has ended",
            self.repaired_transactions.clone(),
        );
        registry.register(
            "kasen_compaction_rounds",
            "Rounds of compaction completed",
            self.compaction.rounds.clone(),
        );
        registry.register(
            "kasen_compaction_io_bytes",
            "Bytes that compaction has read and written",
            self.compaction.io_bytes.clone(),
        );
        let copied: Counter = Counter::default();
        copied.inc_by(self.replication.bytes_copied());
        registry.register("kasen_replicated_bytes", "Bytes that this node has copied from leaders", copied);
        registry.register(
            "kasen_committed_transactions",
            "Transactions that this node has seen through to a commit",
            self.transactions.commits(),
        );
        registry.register(
            "kasen_aborted_transactions",
            "Transactions that this node has seen through to an abort",
            self.transactions.aborts(),
        );
        self.quotas.register_metrics(&mut registry);
        crate::balancer::register_metrics(self, &mut registry);
        crate::mirroring::register_metrics(self, &mut registry);
        self.tiering.register_metrics(&view, &mut registry);
        let mut gauges =
            |name, help, samples| registry.register_collector(Box::new(Gauges { name, help, samples }));

        let single = |count: usize| vec![(Labels::new(), count as i64)];
        let offline = view.topics.values().map(|topic| topic.offline_count()).sum();
        let fenced = view.image.brokers().filter(|info| info.fenced).count();
        gauges("kafka_brokers", "Brokers that serve.", single(view.image.brokers().len() - fenced));
        gauges("kasen_fenced_brokers", "Brokers that are registered but do not serve.", single(fenced));
        let leadership = self.quorum.leadership().borrow().clone();
        let leader = leadership.leader.map_or(NodeId::NONE, |leader| leader.id);
        gauges(
            "kasen_quorum_leader",
            "The node that leads the quorum, or -1.",
            vec![(Labels::new(), leader.0.into())],
        );
        gauges(
            "kasen_quorum_term",
            "The quorum's term.",
            vec![(Labels::new(), leadership.term.cast_signed())],
        );
        let count = |is_counted: &dyn Fn(&Topic, &Partition) -> bool| {
            let in_topic =
                |topic: &Arc<Topic>| topic.partitions.iter().filter(|it| is_counted(topic, it)).count();
            single(view.image.topics().map(in_topic).sum())
        };
        gauges(
            "kasen_offline_partitions",
            "Partitions without a leader.",
            count(&|_, partition| partition.leader == NodeId::NONE),
        );
        gauges(
            "kasen_under_min_isr_partitions",
            "Partitions with too few replicas in sync to take writes with acks=all.",
            count(&|topic, partition| partition.isr.len() < view.image.min_isr(topic, partition)),
        );
        gauges("kasen_connections", "Open Kafka connections.", single(self.admissions.open_connections()));
        gauges("kasen_offline_replicas", "Replicas whose log cannot be opened.", single(offline));
        gauges(
            "kasen_unloadable_group_partitions",
            "Partitions of the offsets topic whose groups cannot be loaded.",
            single(self.groups.failed_loads()),
        );
        gauges(
            "kasen_unloadable_transaction_partitions",
            "Partitions of the transactions topic that cannot be loaded.",
            single(self.transactions.shards.failed_loads()),
        );
        let census = self.transactions.census();
        gauges(
            "kasen_transactional_ids",
            "Transactional ids that this node coordinates.",
            single(census.ids),
        );
        gauges("kasen_open_transactions", "Their transactions that are not complete.", single(census.open));
        gauges("kasen_ending_transactions", "Those whose markers are being written.", single(census.ending));

        let partitions = view
            .image
            .topics()
            .map(|topic| (vec![("topic", topic.name.clone())], topic.partitions.len() as i64));
        gauges("kafka_topic_partitions", "Partitions of the topic.", partitions.collect());
        gauges(
            "kafka_topic_partition_under_replicated_partition",
            "1 if a replica of the partition is out of sync.",
            per_partition(&view, |partition| i64::from(is_under_replicated(partition))),
        );
        gauges(
            "kafka_topic_partition_current_offset",
            "The partition's high watermark.",
            per_replica(&view, |replica| replica.leader_epoch().map(|_| replica.high_watermark().0)),
        );
        gauges(
            "kafka_topic_partition_oldest_offset",
            "The partition's first offset.",
            per_replica(&view, |replica| replica.leader_epoch().map(|_| replica.start().0)),
        );
        gauges(
            "kasen_log_size_bytes",
            "The size of the partition's log.",
            per_replica(&view, |replica| Some(replica.log().size() as i64)),
        );
        gauges(
            "kasen_compaction_dirty_bytes",
            "The size of the closed segments that wait to be compacted.",
            per_replica(&view, |replica| replica.log().dirty_bytes().map(u64::cast_signed)),
        );
        gauges(
            "kasen_compaction_holdback_offsets",
            "Offsets that the replica must compact before due tombstones and markers can go.",
            holdbacks(&view),
        );

        let per_offset = |value: fn(Offset, Option<Measure>) -> Option<i64>| {
            let offsets = reported.iter().flat_map(|group| {
                let id = Arc::<str>::from(&*group.id);
                group.offsets.iter().filter_map(move |it| {
                    let mut labels = partition_labels(&it.partition.topic, it.partition.partition);
                    labels.insert(0, ("consumergroup", id.clone()));
                    Some((labels, value(it.committed, it.measure)?))
                })
            });
            Vec::from_iter(offsets)
        };
        gauges(
            "kasen_unreported_groups",
            "Groups whose id is too long for a label.",
            single(unreported.len()),
        );
        gauges(
            "kafka_consumergroup_current_offset",
            "The group's committed offset.",
            per_offset(|offset, _| Some(offset.0)),
        );
        gauges(
            "kafka_consumergroup_lag",
            "Records that can be read after the group's committed offset.",
            per_offset(|_, measure| Some(measure?.records.cast_signed())),
        );
        gauges(
            "kasen_consumergroup_lag_seconds",
            "The age of the first of them.",
            per_offset(|_, measure| Some(measure?.age?.as_secs().cast_signed())),
        );
        gauges(
            "kasen_consumergroup_retention_left_seconds",
            "The time until retention may delete it.",
            per_offset(|_, measure| Some(measure?.time_left?.as_secs().cast_signed())),
        );
        self.monitor.register_metrics(&view, &mut registry);

        let mut output = String::new();
        text::encode(&mut output, &registry).expect("writing to a string cannot fail");
        bounded(&output, self.settings.monitor.max_series)
    }
}

/// Keeps the first series of each metric, and counts the rest in one more.
fn bounded(text: &str, max_series: usize) -> String {
    let (mut kept, mut series, mut omitted) = (String::with_capacity(text.len()), 0, 0);
    for line in text.split_inclusive('\n').filter(|line| *line != "# EOF\n") {
        series = if line.starts_with('#') { 0 } else { series + 1 };
        if series <= max_series { kept += line } else { omitted += 1 }
    }
    kept + &format!(
        "# HELP kasen_omitted_series Series beyond monitor.max.series.\n# TYPE kasen_omitted_series gauge\n\
         kasen_omitted_series {omitted}\n# EOF\n"
    )
}

/// A replica that a reassignment is still filling is not missed.
pub fn is_under_replicated(partition: &Partition) -> bool {
    partition.replicas.iter().any(|node| !partition.isr.contains(node) && !partition.adding.contains(node))
}

fn partition_labels(topic: &Arc<str>, partition: i32) -> Labels {
    vec![("topic", topic.clone()), ("partition", partition.to_string().into())]
}

fn per_partition(view: &View, value: impl Fn(&Partition) -> i64) -> Vec<(Labels, i64)> {
    let partitions =
        view.image.topics().flat_map(|topic| (0..).zip(&topic.partitions).map(move |entry| (topic, entry)));
    partitions
        .map(|(topic, (index, partition))| (partition_labels(&topic.name, index), value(partition)))
        .collect()
}

fn holdbacks(view: &View) -> Vec<(Labels, i64)> {
    let samples = view.replicas().flat_map(|(replica, _)| {
        let partition = &replica.log().id().partition;
        replica.holdbacks().into_iter().map(|(node, offsets)| {
            let mut labels = partition_labels(&partition.topic, partition.partition);
            labels.push(("replica", node.to_string().into()));
            (labels, offsets)
        })
    });
    samples.collect()
}

fn per_replica(
    view: &View,
    value: impl Fn(&kasen_replication::Replica) -> Option<i64>,
) -> Vec<(Labels, i64)> {
    let samples = view.replicas().filter_map(|(replica, _)| {
        let partition = &replica.log().id().partition;
        value(replica).map(|value| (partition_labels(&partition.topic, partition.partition), value))
    });
    samples.collect()
}
