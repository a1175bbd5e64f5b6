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

/// What one owner of a quota has used.
#[derive(Clone, Debug)]
pub struct Bucket {
    terms: Terms,
    /// How far it is below its burst.
    used: f64,
    at: Duration,
}

impl Bucket {
    /// With all its burst.
    pub fn new(terms: Terms) -> Bucket {
        Bucket { terms, used: 0.0, at: Duration::ZERO }
    }

    pub fn terms(&self) -> Terms {
        self.terms
    }

    /// A higher rate pays the debt sooner. A lower one does not prolong what was run up at the old rate.
    pub fn set_terms(&mut self, terms: Terms, now: Duration) {
        self.charge(0.0, now);
        self.used *= (terms.per_second / self.terms.per_second).min(1.0);
        self.terms = terms;
    }

    /// What may be used at once. It is negative while there is a debt.
    pub fn balance(&self, now: Duration) -> f64 {
        self.terms.burst - self.used(now)
    }

    /// How long until there is no debt.
    pub fn wait(&self, now: Duration) -> Duration {
        match -self.balance(now) {
            debt if debt > 0.0 => Duration::try_from_secs_f64(debt / self.terms.per_second)
                .map_or(LONGEST_WAIT, |wait| wait.min(LONGEST_WAIT)),
            _ => Duration::ZERO,
        }
    }

    /// Returns the wait that follows. A negative amount is a refund.
    pub fn charge(&mut self, amount: f64, now: Duration) -> Duration {
        self.used = (self.used(now) + amount).max(0.0);
        self.at = self.at.max(now);
        self.wait(now)
    }

    /// Forgets the debt that would take more than `longest` to pay.
    pub fn forgive(&mut self, longest: Duration) {
        self.used = self.used.min(self.terms.burst + self.terms.per_second * longest.as_secs_f64());
    }

    /// Whether it is as good as a new one.
    pub fn is_rested(&self, now: Duration) -> bool {
        self.used(now) == 0.0
    }

    fn used(&self, now: Duration) -> f64 {
        (self.used - self.terms.per_second * now.saturating_sub(self.at).as_secs_f64()).max(0.0)
    }
}
