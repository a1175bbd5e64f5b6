//! What one caller's use of one quota is charged to.
//!
//! Any user can take any client id. So under a quota on a client id each principal has a meter of its own,
//! which keeps its whole debt, and passes on only a bounded debt to the meter that they share.

use std::sync::Arc;
use std::time::Duration;

use kasen_acl::quota::Bucket;

use super::Meter;

pub struct Account {
    pub own: Arc<Meter>,
    pub shared: Option<Arc<Meter>>,
    /// How much of the own meter's debt reaches the shared one.
    pub shared_debt: Duration,
    /// There was no room for the meter of its client id.
    pub is_overflow: bool,
}

impl Account {
    fn meters(&self) -> impl Iterator<Item = &Arc<Meter>> {
        std::iter::once(&self.own).chain(&self.shared)
    }

    pub fn wait(&self) -> Duration {
        self.meters().map(|meter| meter.wait()).max().unwrap_or_default()
    }

    /// What may be used at once, and no less than `portion` of the rate.
    pub fn allowance(&self, portion: Duration) -> f64 {
        let of = |bucket: &mut Bucket, now| bucket.balance(now).max(worth(bucket, portion));
        self.meters().map(|meter| meter.with(of)).fold(f64::INFINITY, f64::min)
    }

    /// Returns the wait that follows.
    pub fn charge(&self, amount: f64) -> Duration {
        self.try_charge(amount, false).unwrap_or_default()
    }

    /// If `is_strict`, a debt refuses the charge.
    pub fn try_charge(&self, amount: f64, is_strict: bool) -> Option<Duration> {
        let refuses = |bucket: &Bucket, now| is_strict && bucket.balance(now) < 0.0;
        self.own.with(|own, now| {
            if refuses(own, now) {
                return None;
            }
            let Some(shared) = &self.shared else { return Some(own.charge(amount, now)) };
            let passed = amount.min(own.balance(now) + worth(own, self.shared_debt)).max(0.0);
            let wait =
                shared.with(|shared, now| (!refuses(shared, now)).then(|| shared.charge(passed, now)))?;
            Some(wait.max(own.charge(amount, now)))
        })
    }

    /// Forgets the debt that would take more than `longest` to pay.
    pub fn forgive(&self, longest: Duration) {
        self.meters().for_each(|meter| meter.with(|bucket, _| bucket.forgive(longest)));
    }
}

fn worth(bucket: &Bucket, time: Duration) -> f64 {
    bucket.terms().per_second * time.as_secs_f64()
}
