//! `controller_mutation_rate` (KIP-599): partitions created and deleted, counted at the controller.

use std::time::Duration;

use kasen_acl::quota::Key;
use kasen_wire::{ApiError, ErrorCode};

use super::{Account, throttle_time_ms};
use crate::api::Caller;

const KEY: Key = Key::ControllerMutation;

/// One request's account.
pub struct Mutations<'a> {
    caller: &'a Caller,
    account: Option<Account>,
    /// Newer clients are refused while there is a debt. Older ones are served, and then muted.
    is_strict: bool,
    is_throttled: bool,
}

impl Mutations<'_> {
    pub fn of(caller: &Caller, first_strict_version: i16, validate_only: bool) -> Mutations<'_> {
        // The controller's view may be a moment behind what it has committed.
        let image = caller.broker.quorum.image();
        let is_counted = !validate_only && !caller.is_exempt;
        Mutations {
            caller,
            account: is_counted.then(|| caller.account(image.quotas(), KEY)).flatten(),
            is_strict: caller.version >= first_strict_version,
            is_throttled: false,
        }
    }

    /// Call it once the change of a topic is known to be valid. Its size does not matter, only the debt.
    pub fn admit(&mut self, partitions: usize) -> Result<(), ApiError> {
        let Some(account) = &self.account else { return Ok(()) };
        if account.try_charge(partitions as f64, self.is_strict).is_none() {
            self.is_throttled = true;
            let message = format!("The client is over its {KEY}; retry after the throttle time.");
            return Err(ApiError::new(ErrorCode::THROTTLING_QUOTA_EXCEEDED, message));
        }
        self.is_throttled |= !self.is_strict;
        Ok(())
    }

    pub fn throttle_time_ms(self) -> i32 {
        let wait =
            self.account.filter(|_| self.is_throttled).map_or(Duration::ZERO, |account| account.wait());
        self.caller.broker.quotas.count_throttle(KEY, wait);
        throttle_time_ms(wait)
    }
}
