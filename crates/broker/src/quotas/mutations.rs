//! `controller_mutation_rate` (KIP-599): partitions created and deleted, counted at the controller.

use std::sync::Arc;
use std::time::Duration;

use kasen_acl::quota::Key;
use kasen_wire::{ApiError, ErrorCode};

use super::{Meter, throttle_time_ms};
use crate::api::Caller;

const KEY: Key = Key::ControllerMutation;

/// One request's account.
pub struct Mutations<'a> {
    caller: &'a Caller,
    meter: Option<Arc<Meter>>,
    /// Newer clients are refused while there is a debt. Older ones are served, and then muted.
    is_strict: bool,
    is_throttled: bool,
}

impl Mutations<'_> {
    pub fn of(caller: &Caller, first_strict_version: i16, validate_only: bool) -> Mutations<'_> {
        // The controller's view may be a moment behind what it has committed.
        let image = caller.broker.quorum.image();
        let quota = image.quotas().for_client(KEY, caller.principal().name(), &caller.client_id);
        let quota = quota.filter(|_| !validate_only && !caller.is_exempt);
        Mutations {
            caller,
            meter: quota.map(|quota| caller.broker.meter(image.quotas(), KEY, quota)),
            is_strict: caller.version >= first_strict_version,
            is_throttled: false,
        }
    }

    /// Call it once the change of a topic is known to be valid. Its size does not matter, only the debt.
    pub fn admit(&mut self, partitions: usize) -> Result<(), ApiError> {
        let Some(meter) = &self.meter else { return Ok(()) };
        meter.with(|bucket, now| {
            if self.is_strict && bucket.balance(now) < 0.0 {
                self.is_throttled = true;
                let message = format!("The client is over its {KEY}; retry after the throttle time.");
                return Err(ApiError::new(ErrorCode::THROTTLING_QUOTA_EXCEEDED, message));
            }
            bucket.charge(partitions as f64, now);
            self.is_throttled |= !self.is_strict;
            Ok(())
        })
    }

    pub fn throttle_time_ms(self) -> i32 {
        let wait = self.meter.filter(|_| self.is_throttled).map_or(Duration::ZERO, |meter| meter.wait());
        self.caller.broker.quotas.count_throttle(KEY, wait);
        throttle_time_ms(wait)
    }
}
