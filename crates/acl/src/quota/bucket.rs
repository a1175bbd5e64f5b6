//! Rate accounting. Times are measured from any fixed moment.
//!
//! Use is charged after the fact, and a caller waits until the debt up to its own charge is paid. So callers
//! that share a bucket take turns, and together they are never further ahead of the rate than the burst and
//! one charge each.

use std::time::Duration;

/// The longest throttle time that a response can carry.
const LONGEST_WAIT: Duration = Duration::from_millis(i32::MAX as u64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Terms {
    pub per_second: f64,
    /// How much unused allowance is kept.
    pub burst: f64,
}

impl Terms {
    /// Keeps the allowance of `period`.
    pub fn saving(per_second: f64, period: Duration) -> Terms {
        Terms { per_second, burst: per_second * period.as_secs_f64() }
    }
}

/// It counts amounts and not time, so that a new rate applies to an old debt too.
#[derive(Clone, Debug, Default)]
pub struct Bucket {
    /// How far it is below its burst.
    used: f64,
    at: Duration,
}

impl Bucket {
    /// What may be used at once. It is negative while there is a debt.
    pub fn balance(&self, terms: Terms, now: Duration) -> f64 {
        terms.burst - self.used(terms, now)
    }

    /// How long until there is no debt.
    pub fn wait(&self, terms: Terms, now: Duration) -> Duration {
        match -self.balance(terms, now) {
            debt if debt > 0.0 => Duration::try_from_secs_f64(debt / terms.per_second)
                .map_or(LONGEST_WAIT, |wait| wait.min(LONGEST_WAIT)),
            _ => Duration::ZERO,
        }
    }

    /// Returns the wait that follows. A negative amount is a refund.
    pub fn charge(&mut self, amount: f64, terms: Terms, now: Duration) -> Duration {
        self.used = (self.used(terms, now) + amount).max(0.0);
        self.at = self.at.max(now);
        self.wait(terms, now)
    }

    /// Forgets the debt that would take more than `longest` to pay.
    pub fn forgive(&mut self, longest: Duration, terms: Terms) {
        self.used = self.used.min(terms.burst + terms.per_second * longest.as_secs_f64());
    }

    /// Whether it is as good as a new one.
    pub fn is_rested(&self, terms: Terms, now: Duration) -> bool {
        self.used(terms, now) == 0.0
    }

    fn used(&self, terms: Terms, now: Duration) -> f64 {
        (self.used - terms.per_second * now.saturating_sub(self.at).as_secs_f64()).max(0.0)
    }
}
