//! Internal to Kasen: the seams for files, sockets, time, randomness and threads.
//!
//! Shipped code reaches the outside world only through an [`Env`], so the same code runs in a seeded
//! simulation. Timers and plain task spawns are tokio's own, which the simulation also drives.

pub mod fs;
pub mod net;
mod os;
pub mod planted;
#[cfg(feature = "sim")]
pub mod sim;
pub mod tasks;

use std::sync::Arc;

pub use fs::{File, FileRange, FileSystem, OpenMode};
pub use net::{Listener, Network, Socket};
pub use tasks::{Blocking, Scheduler};

/// The wall clock, which may jump. Durations are measured with `tokio::time` instead.
pub trait Clock: Send + Sync {
    /// Milliseconds since 1970.
    fn now_ms(&self) -> i64;
}

pub trait Random: Send + Sync {
    fn fill(&self, bytes: &mut [u8]);
}

impl dyn Random {
    pub fn bytes<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        self.fill(&mut bytes);
        bytes
    }

    pub fn u64(&self) -> u64 {
        u64::from_le_bytes(self.bytes())
    }
}

#[derive(Clone)]
pub struct Env {
    pub fs: Arc<dyn FileSystem>,
    pub net: Arc<dyn Network>,
    pub clock: Arc<dyn Clock>,
    pub random: Arc<dyn Random>,
    pub scheduler: Arc<dyn Scheduler>,
}

impl std::fmt::Debug for Env {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Env").finish_non_exhaustive()
    }
}

impl Env {
    /// The operating system. Threads start only when first used.
    pub fn os() -> Env {
        Env {
            fs: Arc::new(os::OsFileSystem),
            net: Arc::new(os::OsNetwork),
            clock: Arc::new(os::OsClock),
            random: Arc::new(os::OsRandom),
            scheduler: Arc::new(os::OsScheduler::new()),
        }
    }
}
