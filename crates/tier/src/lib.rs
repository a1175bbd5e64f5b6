//! Internal to Kasen: segments in object storage. `docs/bucket.md` describes the objects.
//!
//! A node has one [`Tier`], through which it reads any partition. A leader writes through an [`Archive`].
//! Nothing here knows about the cluster: the caller commits each [`Draft`], and says which manifest counts.

#![warn(clippy::disallowed_methods, clippy::disallowed_types)]

mod archive;
mod catalogue;
mod compact;
mod error;
mod format;
mod metrics;
mod pace;
mod read;
mod tier;

pub use archive::{Archive, Draft};
pub use catalogue::Found;
pub use compact::Rules;
pub use error::TierError;
pub use format::{Home, Label, Pointer, Summary};
pub use read::{Fetched, Holder};
pub use tier::{Tier, TierConfig};
