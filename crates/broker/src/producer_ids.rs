//! Producer ids, from blocks that the controller has committed, so that none is given twice.

use std::time::Duration;

use kasen_wire::{ErrorCode, ProducerId, Uuid};
use tokio::time::timeout;

use crate::Broker;

/// Requests queue for one block, and without a quorum each would wait out those before it.
const MAX_WAIT: Duration = Duration::from_secs(10);

impl Broker {
    pub(crate) async fn next_producer_id(&self) -> Result<ProducerId, ErrorCode> {
        // Every client retries after this code, which is not so for the controller's own.
        let id = timeout(MAX_WAIT, self.take_from_block()).await.ok().flatten();
        id.map(ProducerId).ok_or(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)
    }

    /// Blocks that a log knows an id of are skipped, or a new producer's first batch could pass for a retry.
    async fn take_from_block(&self) -> Option<i64> {
        let mut block = self.producer_ids.lock().await;
        loop {
            if let Some(id) = block.next() {
                return Some(id);
            }
            let view = self.view();
            let own = first_own_id(view.image.founding_id());
            if self.tiering.tier().is_some()
                && view.image.has_tiering()
                && view.image.next_producer_id() < own
            {
                self.skip_producer_ids(own).await.ok()?;
            }
            let known = view.replicas().flat_map(|(replica, _)| replica.log().producers());
            let in_use =
                known.map(|producer| producer.id).filter(|id| *id >= view.image.next_producer_id()).collect();
            *block = self.allocate_producer_ids(in_use).await.ok()?;
        }
    }
}

/// Clusters with a bucket count from places of their own, because a restored topic brings its producers along.
/// With 48 bits, ids stay exact in JSON.
fn first_own_id(founding: Uuid) -> ProducerId {
    ProducerId(founding.0[10..].iter().fold(0, |id, &byte| id << 8 | i64::from(byte)))
}
