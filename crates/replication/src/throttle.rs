//! A limit on the bytes per second that all throttled replicas of a node copy together.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// A waiter looks again after this long, in case the rate was raised.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const PORTIONS_PER_SECOND: u64 = 10;

/// Bytes are copied first and paid for by a pause, because a batch cannot be split. The rate is an
/// argument, since it can be changed at any time.
#[derive(Default)]
pub struct Throttle(Mutex<Option<Debt>>);

#[derive(Clone, Copy)]
struct Debt {
    bytes: f64,
    at: Instant,
}

impl Throttle {
    /// How much to copy at once, so that the traffic is even.
    pub fn portion(rate: u64) -> usize {
        usize::try_from(rate / PORTIONS_PER_SECOND).unwrap_or(usize::MAX).max(1)
    }

    pub fn spend(&self, bytes: usize, rate: u64, now: Instant) {
        let mut debt = self.0.lock();
        *debt = Some(Debt { bytes: owed(*debt, rate, now) + bytes as f64, at: now });
    }

    /// When to ask again, or `None` if copying may go on.
    pub fn pause_until(&self, rate: u64, now: Instant) -> Option<Instant> {
        let owed = owed(*self.0.lock(), rate, now);
        let seconds = (owed / rate as f64).min(LONGEST_PAUSE.as_secs_f64());
        (owed >= 1.0).then(|| now + Duration::from_secs_f64(seconds))
    }
}

fn owed(debt: Option<Debt>, rate: u64, now: Instant) -> f64 {
    debt.map_or(0.0, |debt| (debt.bytes - (now - debt.at).as_secs_f64() * rate as f64).max(0.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copying_keeps_to_the_rate_whatever_the_batch_size() {
        for batch in [100, 10_000, 250_000] {
            let (throttle, began) = (Throttle::default(), Instant::now());
            let mut now = began;
            for _ in 0..1_000_000 / batch {
                throttle.spend(batch, 100_000, now);
                while let Some(later) = throttle.pause_until(100_000, now) {
                    now = later;
                }
            }
            let seconds = (now - began).as_secs_f64();
            assert!((9.9..10.1).contains(&seconds), "batches of {batch} took {seconds} s");
        }
    }

    #[test]
    fn a_raised_rate_ends_a_pause() {
        let (throttle, now) = (Throttle::default(), Instant::now());
        throttle.spend(1_000_000, 1, now);
        let later = throttle.pause_until(1, now).unwrap();
        assert!(throttle.pause_until(1, later).is_some());
        assert_eq!(throttle.pause_until(10_000_000, later), None);
    }
}
