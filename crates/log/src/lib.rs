//! Internal to Kasen: partitions on disk. `docs/storage.md` describes the files and the guarantees.
//!
//! A [`LogDirectory`] owns one entry of `log.dirs` and hands out a [`Log`] for each partition. Async
//! methods finish on the caller's thread when the page cache can serve them, and move to the directory's
//! own threads otherwise. Nothing here knows about the network or the cluster.

#![warn(clippy::disallowed_methods, clippy::disallowed_types)]

mod config;
mod directory;
mod epochs;
mod error;
pub mod format;
mod log;
mod names;
mod producers;
mod segment;
mod transactions;
mod volume;

pub use config::{DirectoryConfig, LogConfig};
pub use directory::{
    ClusterIdentity, IDENTITY_FILE, Identity, LogDirectory, Probe, Spare, SpareKind, Stamp,
    TRANSFER_STEP_BYTES, Transfer, TransferProgress,
};
pub use error::{AppendError, DirectoryError, LogError, RecordError};
pub use log::{Advance, Cleanliness, Clearance, Round, Turn};
pub use log::{Appended, Backlog, Expiry, Log, LogId, Offsets, RecordAt, Replicated, Slice, Vetted};
pub use log::{Clocks, DetachedRound, Excerpt, Findings, Limits, Sifted, Unended, Unparsable, Waiting};
pub use log::{Gate, Order, Prefix, SegmentInfo, Ticket};
pub use producers::ProducerInfo;
pub use transactions::{Aborted, OpenTransaction};
