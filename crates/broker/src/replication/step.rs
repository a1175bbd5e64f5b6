//! What a follower does for one partition between the leader's answer and its next request.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use kasen_log::{Cleanliness, Clearance};
use kasen_replication::{Bounds, CopyError, Guidance, Position, Throttle};
use kasen_wire::messages::extended::fetch_response::PartitionData;
use kasen_wire::{ErrorCode, LeaderEpoch, Offset, Records};
use tokio::time::{Instant, sleep, sleep_until};

use super::bucket::skip_ahead;
use super::leaders::Assignment;
use crate::Broker;

/// Most refusals mean that the leader has yet to see the metadata that this node has seen.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
/// By then a refusal is no longer such a race.
const FAILURES_BEFORE_WARNING: u32 = 10;

/// A partition that can be asked for again.
pub struct Ready {
    pub assignment: Assignment,
    pub position: Position,
    /// Below the usual limit while the partition is throttled.
    pub portion: usize,
    /// In a row.
    pub failures: u32,
}

#[derive(Debug, thiserror::Error)]
enum Setback {
    #[error("the leader answered {0}")]
    Refused(ErrorCode),
    #[error(transparent)]
    Copy(#[from] CopyError),
}

/// Pauses that double, up to `replica.fetch.backoff.ms`.
pub fn pause_after(failures: u32, broker: &Broker) -> Duration {
    let slowest = broker.view().settings.replication.fetch_backoff.max(FIRST_PAUSE);
    FIRST_PAUSE.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(slowest)
}

/// Returns `None` once the replica has another role.
pub async fn take(
    broker: Arc<Broker>,
    assignment: Assignment,
    answer: Option<PartitionData>,
    mut failures: u32,
) -> Option<Ready> {
    let Assignment { replica, tenure } = &assignment;
    let mut outcome = match answer {
        Some(answer) => heed(&broker, &assignment, answer).await.inspect(|()| failures = 0),
        None => Ok(()),
    };
    loop {
        match outcome {
            Ok(()) => {}
            Err(Setback::Copy(CopyError::RoleEnded)) => return None,
            Err(cause) => {
                replica.lose_contact(*tenure);
                failures = failures.saturating_add(1);
                if failures == FAILURES_BEFORE_WARNING {
                    let log = &replica.log().id().partition;
                    tracing::warn!(%log, %cause, "cannot copy from the leader; will go on trying");
                }
                sleep(pause_after(failures, &broker)).await;
            }
        }
        let portion = wait_for_throttle(&broker, &assignment).await;
        let position = async {
            skip_ahead(&broker, &assignment).await?;
            replica.position(*tenure).await
        };
        match position.await {
            Ok(position) => return Some(Ready { assignment, position, portion, failures }),
            Err(error) => outcome = Err(error.into()),
        }
    }
}

async fn heed(broker: &Broker, assignment: &Assignment, answer: PartitionData) -> Result<(), Setback> {
    let Assignment { replica, tenure } = assignment;
    let (log_start, high_watermark) = (Offset(answer.log_start_offset), Offset(answer.high_watermark));
    let diverging = answer.diverging_epoch;
    match answer.error_code {
        ErrorCode::NONE if diverging.epoch >= 0 => {
            replica
                .rewind(*tenure, LeaderEpoch(diverging.epoch), log_start..Offset(diverging.end_offset))
                .await?;
        }
        ErrorCode::NONE => {
            let records = answer.records.map(Records::into_bytes).unwrap_or_default();
            broker.replication.bytes_copied.fetch_add(records.len() as u64, Ordering::Relaxed);
            if let Some((throttle, rate)) = throttle_of(broker, assignment) {
                throttle.spend(records.len(), rate, Instant::now());
            }
            let guidance = Guidance {
                source: Cleanliness {
                    cleaned: Offset(answer.cleaned_offset),
                    purged: Offset(answer.purged_offset),
                },
                clearance: Clearance {
                    horizon: Offset(answer.horizon_offset),
                    awaited: Offset(answer.awaited_offset),
                },
            };
            replica
                .copy(*tenure, &records, Bounds::between_replicas(log_start, high_watermark), guidance)
                .await?;
            broker.sync_filled(replica, *tenure, high_watermark).await?;
        }
        ErrorCode::OFFSET_OUT_OF_RANGE => replica.start_over(*tenure, log_start).await?,
        ErrorCode::OFFSET_MOVED_TO_TIERED_STORAGE => {
            let snapshot = answer.records.map(Records::into_bytes).unwrap_or_default();
            replica.skip_to_leader(*tenure, Offset(answer.local_start_offset), snapshot).await?;
        }
        code => return Err(Setback::Refused(code)),
    }
    Ok(())
}

/// The operator's or the balancer's, whichever is slower, with its rate.
fn throttle_of<'a>(broker: &'a Broker, assignment: &Assignment) -> Option<(&'a Throttle, u64)> {
    let is_throttled = assignment.replica.copies_throttled(assignment.tenure);
    let chosen = is_throttled.then(|| broker.view().settings.replication.follower_throttle).flatten();
    let balancing = broker.balancing_rate(assignment.replica.key(), broker.node_id);
    super::slower([(&broker.replication.follower_throttle, chosen), (&broker.balancer.fetching, balancing)])
}

/// Returns how much may be asked for.
async fn wait_for_throttle(broker: &Broker, assignment: &Assignment) -> usize {
    while let Some((throttle, rate)) = throttle_of(broker, assignment) {
        match throttle.pause_until(rate, Instant::now()) {
            Some(later) => sleep_until(later).await,
            None => return Throttle::portion(rate),
        }
    }
    usize::MAX
}
