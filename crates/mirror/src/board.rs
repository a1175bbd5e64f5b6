//! Where a node's partitions post how far they are, and what the controller has to hear.

use std::collections::BTreeMap;
use std::sync::Arc;

use kasen_metadata::controller::CopyChange;
use kasen_replication::PartitionKey;
use kasen_wire::{LeaderEpoch, Offset, Timestamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// The source's high watermark, known once its log has been seen to lead up to the copy's end.
    pub source_end: Option<Offset>,
    /// All that the source had at this time has been copied, or else the copy began then.
    pub current_at: Option<Timestamp>,
    /// Why it is trying again.
    pub trouble: Option<String>,
}

#[derive(Default)]
pub struct Board {
    progress: Mutex<BTreeMap<PartitionKey, Arc<Mutex<Progress>>>>,
    /// The newest of each kind, which bounds them while the controller is away.
    changes: Mutex<BTreeMap<(PartitionKey, LeaderEpoch, &'static str), CopyChange>>,
    posted: Notify,
}

impl Board {
    pub fn progress(&self, partition: PartitionKey) -> Option<Progress> {
        self.progress.lock().get(&partition).map(|progress| progress.lock().clone())
    }

    /// Waits until there are some.
    pub async fn take_changes(&self) -> Vec<CopyChange> {
        loop {
            let changes = std::mem::take(&mut *self.changes.lock());
            if !changes.is_empty() {
                return changes.into_values().collect();
            }
            self.posted.notified().await;
        }
    }

    pub(crate) fn post(&self, change: CopyChange) {
        let key = ((change.topic, change.partition), change.leader_epoch, change.next.name());
        self.changes.lock().insert(key, change);
        self.posted.notify_one();
    }

    pub(crate) fn enrol(&self, partition: PartitionKey) -> Arc<Mutex<Progress>> {
        let progress = Arc::<Mutex<Progress>>::default();
        self.progress.lock().insert(partition, progress.clone());
        progress
    }

    /// Leaves a later enrolment alone.
    pub(crate) fn withdraw(&self, partition: PartitionKey, own: &Arc<Mutex<Progress>>) {
        let mut all = self.progress.lock();
        if all.get(&partition).is_some_and(|progress| Arc::ptr_eq(progress, own)) {
            all.remove(&partition);
        }
    }
}
