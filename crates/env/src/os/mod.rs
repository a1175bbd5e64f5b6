//! The seams as the operating system fills them. Calls that only Linux has stay in `platform`.

mod fs;
mod net;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable.rs")]
mod platform;
mod threads;

use std::time::{SystemTime, UNIX_EPOCH};

pub(crate) use fs::OsFileSystem;
pub(crate) use net::OsNetwork;
pub(crate) use threads::OsScheduler;

pub(crate) struct OsClock;

impl crate::Clock for OsClock {
    fn now_ms(&self) -> i64 {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
    }
}

pub(crate) struct OsRandom;

impl crate::Random for OsRandom {
    fn fill(&self, bytes: &mut [u8]) {
        rand::fill(bytes);
    }
}
