//! Internal to Kasen: permission and quota decisions.

#![warn(clippy::disallowed_methods, clippy::disallowed_types)]

mod check;
mod entry;
mod filter;
mod host;
mod patterns;
pub mod quota;
mod table;
mod trie;

pub use check::Subject;
pub use entry::{Acl, MAX_FIELD_BYTES};
pub use filter::{Filter, PatternFilter};
pub use table::{Acls, MAX_ACLS};
