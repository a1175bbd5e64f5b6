//! This node's traffic, disks and uploads over time.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use futures_util::future::join_all;
use kasen_http::Finding;
use kasen_log::Log;
use kasen_replication::PartitionKey;
use kasen_settings::TopicSettings;
use kasen_wire::{ApiKey, Offset, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::findings;
use super::latency::{Counts, p99_between};
use super::partitions::Partitions;
use super::timeline::{Timeline, Track, WINDOW};
use crate::Broker;
use crate::view::View;

const MOMENTS_KEPT: usize = 180;
const SPACE_PATIENCE: Duration = Duration::from_secs(1);

/// What happened between two samples.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Moment {
    pub at: Timestamp,
    pub bytes_in: f64,
    pub bytes_out: f64,
    pub records_in: f64,
    pub requests: f64,
    pub produce_p99_ms: Option<f32>,
    pub end_to_end_p99_ms: Option<f32>,
    pub lag: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct DiskReading {
    pub path: String,
    pub total_bytes: Option<u64>,
    pub free_bytes: Option<u64>,
    pub stored_bytes: u64,
    pub full_in_seconds: Option<u64>,
}

#[derive(Default)]
pub struct Node {
    counters: Option<([u64; 3], [Counts; 2])>,
    pub moments: VecDeque<Moment>,
    pub disks: Vec<DiskReading>,
    /// Of each log that has records.
    sizes: BTreeMap<PartitionKey, Track<u64>>,
    /// Where each partition that has segments to upload has got to, and how many steps ago.
    uploads: BTreeMap<PartitionKey, (Offset, usize)>,
    pub findings: Vec<Finding>,
}

impl Node {
    pub fn sample(
        &mut self,
        broker: &Broker,
        view: &View,
        disks: Vec<DiskReading>,
        partitions: &Partitions,
        lag: u64,
        timeline: &Timeline,
    ) {
        let latencies = &broker.monitor.latencies;
        let now = (
            broker.traffic.totals(),
            [latencies.of(ApiKey::Produce).counts(), latencies.end_to_end.counts()],
        );
        if let Some(before) = self.counters.replace(now) {
            let [requests, bytes_in, bytes_out] = [0, 1, 2]
                .map(|index| (now.0[index] - before.0[index]) as f64 / timeline.elapsed.as_secs_f64());
            let [produce_p99_ms, end_to_end_p99_ms] =
                [0, 1].map(|index| p99_between(&before.1[index], &now.1[index]));
            let (at, records_in) = (broker.now(), partitions.records_in);
            self.moments.truncate(MOMENTS_KEPT - 1);
            self.moments.push_front(Moment {
                at,
                bytes_in,
                bytes_out,
                records_in,
                requests,
                produce_p99_ms,
                end_to_end_p99_ms,
                lag,
            });
        }
        (self.disks, self.findings) = (disks, Vec::new());
        self.sample_disks(broker, view, timeline);
        self.sample_uploads(broker, view, timeline);
    }

    fn sample_disks(&mut self, broker: &Broker, view: &View, timeline: &Timeline) {
        let (mut earlier, mut growths) =
            (std::mem::take(&mut self.sizes), vec![Vec::new(); self.disks.len()]);
        for (replica, directory) in view.replicas() {
            let (key, log) = (replica.key(), replica.log());
            let (size, Some(disk)) = (log.size(), self.disks.get_mut(directory)) else { continue };
            disk.stored_bytes += size;
            let Some(topic) = view.image.topic_by_id(key.0) else { continue };
            // One that is being filled stops growing when it has caught up.
            let is_in_sync = topic.partition(key.1).is_some_and(|it| it.isr.contains(&broker.node_id));
            if size == 0 || !is_in_sync {
                continue;
            }
            let mut sizes = earlier.remove(&key).unwrap_or_default();
            sizes.note(timeline, size);
            if let Some(((before, after), span)) =
                sizes.at(timeline, WINDOW).zip(sizes.at(timeline, 0)).zip(timeline.span(WINDOW))
                && after > before
            {
                let pace = (after - before) as f64 / span.as_secs_f64();
                growths[directory].push(findings::disks::Growth {
                    log: log.id().partition.clone(),
                    pace,
                    room: room(log, &view.settings.topic(&topic.configs), pace),
                });
            }
            self.sizes.insert(key, sizes);
        }
        for (disk, growths) in self.disks.iter_mut().zip(growths) {
            self.findings.extend(findings::disks::examine(
                broker.node_id,
                disk,
                growths,
                broker.settings.monitor.disk_horizon,
            ));
        }
    }

    fn sample_uploads(&mut self, broker: &Broker, view: &View, timeline: &Timeline) {
        let (earlier, mut stalled) = (std::mem::take(&mut self.uploads), Vec::new());
        for (replica, tiered, bytes) in crate::tiering::upload_lags(view).filter(|(.., bytes)| *bytes > 0) {
            let unmoved = earlier.get(&replica.key()).filter(|(end, _)| *end == tiered.end);
            let steps = unmoved.map_or(0, |(_, steps)| steps + usize::from(timeline.is_step));
            self.uploads.insert(replica.key(), (tiered.end, steps));
            stalled.extend((steps >= WINDOW).then(|| (replica.log().id().partition.clone(), bytes)));
        }
        let since = timeline.span(WINDOW).unwrap_or_default();
        self.findings.extend(findings::uploads::examine(
            broker.node_id,
            &stalled,
            since,
            broker.tiering.last_failure(),
        ));
    }
}

/// How much more a log can grow at that pace before retention holds it level.
fn room(log: &Log, topic: &TopicSettings, pace: f64) -> f64 {
    let (time, bytes) = match &topic.tiering {
        tiering if tiering.enabled && !tiering.copy_disabled => {
            (tiering.local_retention, tiering.local_retention_bytes)
        }
        _ if topic.delete => (topic.retention, topic.retention_bytes),
        _ => (None, None),
    };
    let kept = time.map(|time| pace * time.as_secs_f64()).into_iter().chain(bytes.map(|bytes| bytes as f64));
    (kept.fold(f64::INFINITY, f64::min) + log.config().segment_bytes as f64 - log.size() as f64).max(0.0)
}

impl Broker {
    pub(super) async fn disk_spaces(&self) -> Vec<DiskReading> {
        let spaces = self.storage.disks().into_iter().map(|disk| async move {
            let space =
                async { timeout(SPACE_PATIENCE, disk.directory.as_ref()?.space()).await.ok()?.ok() }.await;
            DiskReading {
                path: disk.path.display().to_string(),
                total_bytes: space.as_ref().map(|space| space.total),
                free_bytes: space.map(|space| space.available),
                stored_bytes: 0,
                full_in_seconds: None,
            }
        });
        join_all(spaces).await
    }
}
