//! Keeping a node's transfers to a rate.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

/// How soon a waiter notices that the rate has changed.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub struct Pace {
    debt: Mutex<Debt>,
    /// Transfers begin in the order in which they asked.
    queue: tokio::sync::Mutex<()>,
}

struct Debt {
    bytes_per_second: Option<u64>,
    bytes: f64,
    at: Instant,
}

impl Debt {
    /// Returns how long paying the rest will take.
    fn pay(&mut self) -> Duration {
        let rate = self.bytes_per_second.map(|rate| rate.max(1) as f64);
        let now = Instant::now();
        self.bytes = rate.map_or(0.0, |rate| (self.bytes - rate * (now - self.at).as_secs_f64()).max(0.0));
        self.at = now;
        rate.map_or(Duration::ZERO, |rate| Duration::from_secs_f64(self.bytes / rate))
    }
}

impl Pace {
    pub fn new(bytes_per_second: Option<u64>) -> Pace {
        let debt = Debt { bytes_per_second, bytes: 0.0, at: Instant::now() };
        Pace { debt: Mutex::new(debt), queue: tokio::sync::Mutex::new(()) }
    }

    pub fn set_rate(&self, bytes_per_second: Option<u64>) {
        let mut debt = self.debt.lock();
        debt.pay();
        debt.bytes_per_second = bytes_per_second;
    }

    /// Waits until the earlier transfers are paid for. The next one waits for this.
    pub async fn admit(&self, bytes: u64) {
        let _turn = self.queue.lock().await;
        while !self.pause().await {}
        self.spend(bytes);
    }

    /// Waits a short time at most, and says whether the earlier transfers are then paid for.
    pub async fn pause(&self) -> bool {
        let wait = self.debt.lock().pay();
        if !wait.is_zero() {
            sleep(wait.min(LONGEST_SLEEP)).await;
        }
        wait <= LONGEST_SLEEP
    }

    pub fn spend(&self, bytes: u64) {
        let mut debt = self.debt.lock();
        debt.pay();
        debt.bytes += bytes as f64;
    }
}
