//! Internal to Kasen: mirrors.
//!
//! A [`Source`] reads the other cluster. On each broker one [`copy`] task for each mirror feeds the partitions
//! that the broker leads, and a [`Plan`] says which topics and ACLs should follow.

#![warn(clippy::disallowed_methods, clippy::disallowed_types)]

mod board;
mod copier;
mod likeness;
mod lineage;
mod plan;
mod source;

pub use board::{Board, Progress};
pub use copier::{Job, Work, copy};
pub use lineage::{LINEAGE_KEY, acl_lineage_entries, lineage_entries};
pub use plan::{Plan, Surroundings};
pub use source::{GroupOffset, Source, SourceError, Survey};
