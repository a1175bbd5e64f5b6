//! What a broker tells the controller of its replicas. It measures only when the metadata asks it to.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use kasen_log::Log;
use kasen_replication::PartitionKey;
use kasen_wire::{ApiError, NodeId, Offset};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};

use crate::Broker;
use crate::control::ControllerRequest;
use crate::storage::Disk;

/// A disk that takes longer to tell its space counts as full.
const SPACE_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Serialize, Deserialize)]
pub struct ReportLoads {
    pub(super) node: NodeId,
    pub(super) survey: u64,
    /// Since this run's last report, or zero.
    pub(super) elapsed: Duration,
    pub(super) room: u64,
    pub(super) replicas: Vec<(PartitionKey, Sample)>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Sample {
    pub bytes: u64,
    /// In the elapsed time. Only a leader counts it, since a follower may be catching up.
    pub written: u64,
    pub read: u64,
}

impl ControllerRequest for ReportLoads {
    type Answer = ();

    async fn serve(&self, broker: &Arc<Broker>, _: SocketAddr) -> Result<(), ApiError> {
        if broker.quorum.image().broker(self.node).is_some() {
            broker.balancer.surveyor.hear(self.clone());
        }
        Ok(())
    }
}

pub async fn answer_surveys(broker: Arc<Broker>) {
    let mut views = broker.views.subscribe();
    let (mut survey, mut measured_at, mut ends) = (0, None, BTreeMap::<PartitionKey, Offset>::new());
    let mut served = BTreeMap::<PartitionKey, u64>::new();
    while let Ok(view) = views.wait_for(move |it| it.image.survey() != survey).await.map(|it| it.clone()) {
        survey = view.image.survey();
        let elapsed = measured_at.replace(Instant::now()).map_or(Duration::ZERO, |at| at.elapsed());
        let (earlier_ends, earlier_served) = (std::mem::take(&mut ends), std::mem::take(&mut served));
        let replicas = view.replicas().map(|(replica, _)| {
            let (key, log, end) = (replica.key(), replica.log(), replica.log().offsets().end);
            ends.insert(key, end);
            let grown_from =
                earlier_ends.get(&key).filter(|&&it| it < end && replica.leader_epoch().is_some());
            let written = grown_from.map_or(0, |&from| written_since(log, from));
            let total = *served.entry(key).or_insert(replica.meters().served());
            let read = total.saturating_sub(earlier_served.get(&key).copied().unwrap_or(0));
            (key, Sample { bytes: log.size(), written, read })
        });
        let replicas = replicas.collect();
        let reserve = view.settings.balancer.min_free_percent;
        drop(view);
        let disks = broker.storage.disks().into_iter();
        let room = join_all(disks.map(|disk| room_on(disk, reserve))).await.into_iter().flatten();
        // Directories may share a volume, and a new replica goes whole into one of them.
        let room = room.max().unwrap_or(0);
        let report = ReportLoads { node: broker.node_id, survey, elapsed, room, replicas };
        if let Err(error) = broker.ask_controller(report).await {
            tracing::debug!(cause = error.message, "cannot report loads; the controller will ask again");
        }
    }
}

/// What retention or tiering has removed meanwhile is taken to have been like the rest.
fn written_since(log: &Log, from: Offset) -> u64 {
    let offsets = log.offsets();
    let kept_from = from.max(offsets.start);
    let scale = (offsets.end.0 - from.0) as f64 / (offsets.end.0 - kept_from.0).max(1) as f64;
    (log.bytes_from(kept_from) as f64 * scale) as u64
}

async fn room_on(disk: Disk, reserve_percent: u32) -> Option<u64> {
    let space = timeout(SPACE_PATIENCE, disk.directory?.space()).await.ok()?.ok()?;
    Some(space.available.saturating_sub(space.total / 100 * u64::from(reserve_percent)))
}
