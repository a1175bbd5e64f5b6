//! Shares a node's memory and pace for compaction among its partitions.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::pace::Pace;

/// A partition that waits goes back to its uploads after this long.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// Up to this size, a partition never waits for a round that takes hours.
const SMALL_BYTES: u64 = 256 << 20;
/// The lane for small partitions has this fraction of the memory.
const SMALL_SHARE: u64 = 4;

/// Each takes one round at a time.
pub struct Lanes {
    wide: Arc<Semaphore>,
    narrow: Arc<Semaphore>,
    pub(super) pace: Pace,
}

pub(super) struct Lane {
    _permit: OwnedSemaphorePermit,
    is_narrow: bool,
}

/// A place in the queue, which is kept between turns. The lock only makes it `Sync`.
pub(super) struct Ticket(Mutex<BoxFuture<'static, Lane>>);

impl Default for Lanes {
    fn default() -> Lanes {
        Lanes {
            wide: Arc::new(Semaphore::new(1)),
            narrow: Arc::new(Semaphore::new(1)),
            pace: Pace::new(None),
        }
    }
}

impl Lanes {
    pub(super) fn queue(&self, partition_bytes: u64) -> Ticket {
        let is_narrow = partition_bytes <= SMALL_BYTES;
        let permit = if is_narrow { &self.narrow } else { &self.wide }.clone().acquire_owned();
        let lane = permit.map(move |it| Lane { _permit: it.expect("a lane is never closed"), is_narrow });
        Ticket(Mutex::new(lane.boxed()))
    }
}

impl Lane {
    pub fn share_of(&self, memory_bytes: u64) -> u64 {
        let narrow = memory_bytes / SMALL_SHARE;
        if self.is_narrow { narrow } else { memory_bytes - narrow }
    }
}

impl Ticket {
    /// After `Some`, the ticket is spent.
    pub async fn wait(&mut self) -> Option<Lane> {
        timeout(LONGEST_WAIT, self.0.get_mut()).await.ok()
    }
}
