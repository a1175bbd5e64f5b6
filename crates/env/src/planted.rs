//! Known bugs that a test can switch on, to show that the simulation catches them.
//!
//! Without the `sim` feature [`has`] is constant, so the hooks compile to nothing. With it, only
//! `sim::plant` switches a bug on, for the calling thread: no setting, variable or request does.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bug {
    /// A new follower cuts its log back to its own high watermark.
    TruncateToHighWatermark,
    /// The high watermark moves on while too few replicas are in sync.
    CommitBelowMinimum,
    /// A broker stays electable although it did not shut down cleanly.
    TrustUncleanRestart,
    /// `acks=all` is answered once the leader has the batch.
    AcknowledgeBeforeFollowers,
    /// With `flush.messages=1`, a follower reports records that it has not synced.
    ReportBeforeSync,
    /// Consumers may read beyond the high watermark.
    ServeUncommitted,
}

#[cfg(feature = "sim")]
thread_local! {
    pub(crate) static PLANTED: std::cell::Cell<Option<Bug>> = const { std::cell::Cell::new(None) };
}

#[cfg(feature = "sim")]
pub fn has(bug: Bug) -> bool {
    PLANTED.get() == Some(bug)
}

#[cfg(not(feature = "sim"))]
pub const fn has(_bug: Bug) -> bool {
    false
}
