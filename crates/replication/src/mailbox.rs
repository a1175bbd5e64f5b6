//! How replicas call for the attention of a task that serves many of them, so that its work grows with
//! the replicas that have news and not with those that are idle.

use std::collections::BTreeSet;
use std::sync::Arc;

use kasen_wire::TopicId;
use parking_lot::Mutex;
use tokio::sync::Notify;

pub type PartitionKey = (TopicId, i32);

/// The partitions that have news for one follower.
pub type Feed = Mailbox;
/// The partitions whose ISR may have to change.
pub type Proposals = Mailbox;

/// Holds each partition at most once. A clone is the same mailbox.
#[derive(Clone, Default)]
pub struct Mailbox(Arc<Shared>);

#[derive(Default)]
struct Shared {
    partitions: Mutex<BTreeSet<PartitionKey>>,
    posted: Notify,
}

impl Mailbox {
    pub fn post(&self, partition: PartitionKey) {
        self.0.partitions.lock().insert(partition);
        self.0.posted.notify_one();
    }

    pub fn take(&self) -> BTreeSet<PartitionKey> {
        std::mem::take(&mut self.0.partitions.lock())
    }

    /// Resolves once there is something to take. Cancel-safe, and for one task only.
    pub async fn filled(&self) {
        while self.0.partitions.lock().is_empty() {
            self.0.posted.notified().await;
        }
    }

    pub(crate) fn is(&self, other: &Mailbox) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
