//! Internal to Kasen: a partition's replica roles.
//!
//! A [`Replica`] joins a log to the role that the metadata gives it. It decides what may be
//! acknowledged and what consumers may see.

#![warn(clippy::disallowed_methods, clippy::disallowed_types)]

mod replica;
mod role;
mod watch;

pub use replica::{Commit, Refusal, Replica, Written};
pub use role::{Acks, Leadership, Role};
pub use watch::Watch;
