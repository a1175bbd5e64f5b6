//! Enforcing quotas, and the limit on memory for requests. Each node counts only what it serves.

mod account;
mod arrivals;
mod memory;
mod meters;
mod metrics;
mod mutations;
mod throttle;

use std::time::Duration;

use kasen_acl::quota::Key;
use kasen_settings::Settings;
use prometheus_client::metrics::counter::Counter;

use self::account::Account;
pub use self::arrivals::Pace;
use self::meters::Meter;
pub use self::mutations::Mutations;
pub use self::throttle::{Throttle, Usage, timed};

pub struct Enforcement {
    meters: meters::Meters,
    arrivals: arrivals::Arrivals,
    /// None if there is no limit.
    memory: Option<memory::Budgets>,
    /// By `Key`.
    throttles: [Throttles; Key::ALL.len()],
}

#[derive(Default)]
struct Throttles {
    count: Counter,
    milliseconds: Counter,
}

impl Enforcement {
    pub fn new(settings: &Settings) -> Enforcement {
        Enforcement {
            meters: Default::default(),
            arrivals: Default::default(),
            memory: settings.network.max_queued_request_bytes.map(memory::Budgets::new),
            throttles: Default::default(),
        }
    }

    /// For the metrics. A wait of zero is not counted.
    fn count_throttle(&self, key: Key, wait: Duration) {
        if !wait.is_zero() {
            let Throttles { count, milliseconds } = &self.throttles[key as usize];
            count.inc();
            milliseconds.inc_by(throttle_time_ms(wait).unsigned_abs().into());
        }
    }
}

/// Rounded up, so that a client which waits this long finds its connection open again.
fn throttle_time_ms(wait: Duration) -> i32 {
    wait.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i32::MAX)
}
