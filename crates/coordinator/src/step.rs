//! What goes into a decision, and what comes out of it.

use std::time::Duration;

use kasen_wire::{ErrorCode, Timestamp};

use crate::{Joined, Record, Synced};

#[derive(Clone, Debug)]
pub struct Config {
    pub min_session_timeout: Duration,
    pub max_session_timeout: Duration,
    /// How long an empty group waits for more members before its first rebalance.
    pub initial_rebalance_delay: Duration,
    pub max_group_size: usize,
    pub offset_retention: Duration,
    pub max_offset_metadata: usize,
    /// The most that the log takes in one piece, measured by [`Record::size_bound`].
    pub max_write_bytes: usize,
    /// How much [`crate::Shard::member_bytes`] may grow.
    pub spare_member_bytes: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// For what is stored, and must mean the same after a restart.
    pub wall: Timestamp,
    /// Since any fixed moment. Timeouts use it, so that a clock that jumps evicts nobody.
    pub steady: Duration,
}

impl Now {
    pub(crate) fn after(self, timeout: Duration) -> Duration {
        self.steady.saturating_add(timeout)
    }
}

/// The caller's name for a request whose reply may come in a later step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Waiter(pub u64);

/// One call into a [`crate::Shard`]: its surroundings, and its consequences.
///
/// The shard has already applied `records`. The caller must append them in order, and hold back the
/// replies, and whatever the call returned, until they and all earlier records have committed. If an
/// append fails, the shard is ahead of its log and must be loaded again.
#[must_use]
#[derive(Debug)]
pub struct Step {
    pub config: Config,
    pub now: Now,
    pub records: Vec<Record>,
    pub joined: Vec<(Waiter, Result<Joined, ErrorCode>)>,
    pub synced: Vec<(Waiter, Result<Synced, ErrorCode>)>,
}

impl Step {
    pub fn new(config: Config, now: Now) -> Step {
        Step { config, now, records: Vec::new(), joined: Vec::new(), synced: Vec::new() }
    }
}
