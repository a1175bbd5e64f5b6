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
    /// A fetch does not name the transactions that were aborted among its records.
    HideAborted,
    /// `read_committed` consumers may read beyond the last stable offset.
    ServeUnstable,
    /// A coordinator that takes over does not finish the transactions that were decided.
    AbandonDecided,
    /// A coordinator that takes over aborts the transactions that were decided to commit.
    AbortDecided,
    /// A transaction is not aborted when it times out.
    NeverTimeOut,
    /// A leader takes a transactional batch without asking the coordinator.
    SkipVerification,
    /// Offsets that were sent to a transaction take effect although it is aborted.
    KeepAbortedOffsets,
    /// A member is given a partition that its last owner has not released.
    AssignBeforeRelease,
    /// Tombstones and markers are removed by age alone, whatever other replicas have seen.
    ForgetByAge,
    /// A replica keeps its log although tombstones that it never saw are gone.
    KeepPassedOver,
    /// Local retention drops segments that the bucket does not have yet.
    OffloadUncopied,
    /// The controller commits a manifest whoever sends it, and whatever it was made from.
    CommitUnfenced,
    /// A leader deletes the objects that a manifest replaces before that manifest is committed.
    DeleteBeforeCommit,
    /// A leader does not look for the objects that its predecessors abandoned.
    OverlookStrays,
    /// A read from the bucket does not name the transactions that were aborted among its records.
    HideRemoteAborted,
    /// A mirror goes on where it was, without comparing its last batch with the source's.
    TrustTheSource,
    /// A promotion leaves the source's transactions open.
    PromoteWithOpenTransactions,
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
