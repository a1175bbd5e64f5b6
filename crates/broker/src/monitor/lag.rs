//! How far behind an offset is. The partition's leader measures that.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use kasen_log::{Backlog, Expiry, Log};
use kasen_replication::{PartitionKey, Replica};
use kasen_wire::{ApiError, LeaderEpoch, NodeId, Offset, Timestamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use crate::Broker;
use crate::peers::PeerRequest;

/// Of log that is read for one offset, and for all those of one request.
const MAX_BYTES_FOR_ONE: usize = 4 << 20;
const MAX_BYTES_FOR_ALL: usize = 32 << 20;
/// For all that one request asks of the bucket's manifests.
const BUCKET_PATIENCE: Duration = Duration::from_millis(300);
const KEPT_UNASKED: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Measure {
    pub start: Offset,
    pub end: Offset,
    /// What a `read_committed` consumer could read now.
    pub records: u64,
    /// Of the first of them.
    pub age: Option<Duration>,
    /// Until retention may delete it.
    pub time_left: Option<Duration>,
    /// More than half of what retention allows has passed.
    pub is_at_risk: bool,
}

#[derive(Serialize, Deserialize)]
pub struct MeasureLags(Vec<(PartitionKey, Offset)>);

impl PeerRequest for MeasureLags {
    type Answer = Vec<Option<Measure>>;

    /// Well within the time that Prometheus allows a scrape.
    const TIMEOUT: Duration = Duration::from_secs(2);

    async fn serve(&self, broker: &Arc<Broker>) -> Result<Self::Answer, ApiError> {
        let (view, mut allowance, mut measures) = (broker.view(), MAX_BYTES_FOR_ALL, Vec::new());
        let deadline = Instant::now() + BUCKET_PATIENCE;
        for &((topic, index), offset) in &self.0 {
            measures.push(match view.topic_by_id(topic).and_then(|topic| topic.replica(index)) {
                Ok(replica) => broker.measure(replica, offset, &mut allowance, deadline).await,
                Err(_) => None,
            });
            tokio::task::coop::consume_budget().await;
        }
        Ok(measures)
    }
}

/// The log's stable end and size, for which a count holds.
type Extent = (Offset, u64);
/// With when it was last asked for.
type Counted = (Extent, Backlog, Instant);

/// So that a group that stands still on a quiet partition costs no read.
#[derive(Default)]
pub struct Cache(Mutex<BTreeMap<(PartitionKey, Offset), Counted>>);

impl Cache {
    pub fn forget_old(&self) {
        self.0.lock().retain(|_, (.., asked)| asked.elapsed() < KEPT_UNASKED);
    }

    async fn backlog(
        &self,
        key: PartitionKey,
        log: &Log,
        from: Offset,
        until: Offset,
        allowance: &mut usize,
    ) -> Option<Backlog> {
        let extent = (until, log.size());
        if let Some((_, backlog, asked)) =
            self.0.lock().get_mut(&(key, from)).filter(|(known, ..)| *known == extent)
        {
            *asked = Instant::now();
            return Some(*backlog);
        }
        let backlog = log.backlog(from, until, MAX_BYTES_FOR_ONE.min(*allowance)).await.ok()?;
        // A rough count is made again when there is more to spend.
        if *allowance >= MAX_BYTES_FOR_ONE {
            self.0.lock().insert((key, from), (extent, backlog, Instant::now()));
        }
        *allowance = allowance.saturating_sub(backlog.bytes_read);
        Some(backlog)
    }
}

impl Broker {
    /// In order. Those whose leader does not answer in time have none.
    pub(super) async fn measure_lags(&self, offsets: &[(PartitionKey, Offset)]) -> Vec<Option<Measure>> {
        let (image, mut by_leader) = (self.view().image.clone(), BTreeMap::<NodeId, Vec<usize>>::new());
        for (place, &((topic, index), _)) in offsets.iter().enumerate() {
            if let Some(partition) = image.topic_by_id(topic).and_then(|topic| topic.partition(index)) {
                by_leader.entry(partition.leader).or_default().push(place);
            }
        }
        let asking = by_leader.iter().map(|(&leader, places)| async move {
            let request = MeasureLags(places.iter().map(|&place| offsets[place]).collect());
            places.iter().zip(self.ask_peer(leader, &request).await.unwrap_or_default())
        });
        let mut measures = vec![None; offsets.len()];
        join_all(asking).await.into_iter().flatten().for_each(|(&place, measure)| measures[place] = measure);
        measures
    }

    /// The time of the records around an offset in the bucket, and when they expire.
    async fn ask_bucket(
        &self,
        replica: &Replica,
        offset: Offset,
        end: Offset,
    ) -> Option<(Timestamp, Expiry)> {
        let pointer = crate::tiering::pointer(&self.quorum.image(), replica.key())?;
        let (holder, log) = (self.tiering.tier()?.holder(&pointer, offset).await.ok()??, replica.log());
        let uploaded: u64 = log.closed_segments().iter().filter(|it| it.base < end).map(|it| it.size).sum();
        let (config, after) = (log.config(), holder.bytes_after + log.size().saturating_sub(uploaded));
        let at = config.retention_time.map(|time| holder.newest_time + time);
        let after_bytes = config.retention_bytes.map(|bytes| bytes.saturating_sub(after));
        Some((holder.time, if config.delete { Expiry { at, after_bytes } } else { Expiry::default() }))
    }

    async fn measure(
        &self,
        replica: &Replica,
        offset: Offset,
        allowance: &mut usize,
        deadline: Instant,
    ) -> Option<Measure> {
        let ((_, bounds), log) = (replica.leader_bounds(LeaderEpoch::NONE).ok()?, replica.log());
        let (start, end) = (bounds.log_start, bounds.high_watermark);
        let from = offset.max(bounds.local_start);
        let in_bucket = (from - offset.max(start)).unsigned_abs();
        let backlog = match from < bounds.last_stable {
            true => {
                self.monitor.backlogs.backlog(replica.key(), log, from, bounds.last_stable, allowance).await?
            }
            false => Backlog::default(),
        };
        let (records, now) = (backlog.records + in_bucket, self.now());
        if records == 0 {
            return Some(Measure {
                start,
                end,
                records,
                age: Some(Duration::ZERO),
                time_left: None,
                is_at_risk: false,
            });
        }
        let bucket_end =
            self.quorum.image().tiered(replica.key().0, replica.key().1).map(|tiered| tiered.end);
        let (first_time, expiry) = match bucket_end.filter(|end| offset.max(start) < *end) {
            None => (backlog.first_time, log.expiry(from)),
            Some(end) => {
                let asked = timeout_at(deadline, self.ask_bucket(replica, offset.max(start), end)).await;
                let (time, expiry) = asked.ok().flatten().unzip();
                (if in_bucket > 0 { time } else { backlog.first_time }, expiry.unwrap_or_default())
            }
        };
        let config = log.config();
        let by_time = expiry.at.map(|at| at.since(now));
        let pace = self.monitor.history.lock().bytes_per_second(replica.key());
        let by_size =
            expiry.after_bytes.and_then(|bytes| Duration::try_from_secs_f64(bytes as f64 / pace).ok());
        let is_late = by_time.zip(config.retention_time).is_some_and(|(left, all)| left < all / 2);
        let is_crowded = by_size
            .and(expiry.after_bytes)
            .zip(config.retention_bytes)
            .is_some_and(|(left, all)| left < all / 2);
        Some(Measure {
            start,
            end,
            records,
            age: first_time.filter(|time| time.0 >= 0).map(|time| now.since(time)),
            time_left: by_time.into_iter().chain(by_size).min(),
            is_at_risk: is_late || is_crowded,
        })
    }
}
