//! What passes through a replica.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::time::Duration;

use kasen_wire::Offset;
use parking_lot::Mutex;
use tokio::time::Instant;

const NOTHING: i64 = i64::MAX;

pub struct Meters {
    written: AtomicU64,
    served: AtomicU64,
    /// The last offset of the one batch that is being timed, and when it came.
    timed: AtomicI64,
    timed_since: Mutex<Instant>,
}

impl Default for Meters {
    fn default() -> Meters {
        Meters {
            written: 0.into(),
            served: 0.into(),
            timed: NOTHING.into(),
            timed_since: Instant::now().into(),
        }
    }
}

impl Meters {
    /// The bytes that it has taken as the leader.
    pub fn written(&self) -> u64 {
        self.written.load(Relaxed)
    }

    /// The bytes that consumers have read.
    pub fn served(&self) -> u64 {
        self.served.load(Relaxed)
    }

    pub(crate) fn note_written(&self, bytes: usize, last_offset: Offset) {
        self.written.fetch_add(bytes as u64, Relaxed);
        if self.timed.load(Relaxed) == NOTHING {
            *self.timed_since.lock() = Instant::now();
            self.timed.store(last_offset.0, Relaxed);
        }
    }

    /// If this consumer is the first to have passed the timed batch, returns how long ago that was appended.
    pub fn note_read(&self, from: Offset, bytes: usize) -> Option<Duration> {
        if bytes > 0 {
            self.served.fetch_add(bytes as u64, Relaxed);
        }
        let timed = self.timed.load(Relaxed);
        let since = (from.0 > timed).then(|| *self.timed_since.lock())?;
        self.timed.compare_exchange(timed, NOTHING, Relaxed, Relaxed).ok().map(|_| since.elapsed())
    }

    /// For a partition that nobody reads, whose next consumer would be charged with all the time until it came.
    pub fn stop_timing(&self) {
        self.timed.store(NOTHING, Relaxed);
    }
}
