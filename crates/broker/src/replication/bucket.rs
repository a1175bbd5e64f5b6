//! Lets a follower skip the records that the bucket holds.

use std::sync::Arc;
use std::time::Duration;

use kasen_replication::{CopyError, Replica, Tenure};
use kasen_tier::Tier;
use tokio::time::{Instant, timeout};

use super::leaders::Assignment;
use crate::Broker;

/// Copying from the leader waits no longer than this for the store.
const SNAPSHOT_WITHIN: Duration = Duration::from_secs(5);

/// A follower that cannot get the bucket's snapshot goes on with what its leader has locally.
pub async fn skip_ahead(
    broker: &Broker,
    Assignment { replica, tenure }: &Assignment,
) -> Result<(), CopyError> {
    let Some(tier) = broker.tiering.tier().filter(|_| replica.can_skip_to_bucket()) else { return Ok(()) };
    // Boxed, because every step of every partition would carry its size.
    Box::pin(take_snapshot(broker, tier, replica, *tenure)).await
}

async fn take_snapshot(
    broker: &Broker,
    tier: &Arc<Tier>,
    replica: &Arc<Replica>,
    tenure: Tenure,
) -> Result<(), CopyError> {
    let shunned_until = &broker.replication.store_shunned_until;
    if shunned_until.lock().is_some_and(|until| Instant::now() < until) {
        return Ok(());
    }
    let Some(pointer) = crate::tiering::pointer(&broker.view().image, replica.key()) else { return Ok(()) };
    replica.settled().await;
    let cause = match timeout(SNAPSHOT_WITHIN, tier.snapshot(&pointer)).await {
        Ok(Ok((end, snapshot))) => match replica.skip_to_bucket(tenure, end, snapshot).await {
            Err(CopyError::Log(error)) => error.to_string(),
            outcome => return outcome,
        },
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the object store does not answer".to_owned(),
    };
    // Asking before each fetch would let an outage slow every copy.
    *shunned_until.lock() = Instant::now().checked_add(broker.view().settings.tiering.retry_backoff_max);
    let log = &replica.log().id().partition;
    tracing::warn!(%log, cause, "cannot begin at the bucket's end; copying what the leader has instead");
    Ok(())
}
