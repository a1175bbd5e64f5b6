//! Internal to Kasen: a partition's replica roles.
//!
//! A [`Replica`] joins a log to the role that the metadata gives it. It decides what may be
//! acknowledged, what consumers may see, and which followers count as in sync.

#![warn(clippy::disallowed_methods, clippy::disallowed_types)]

mod commit;
mod leader;
mod mailbox;
mod meters;
mod replica;
mod role;
mod throttle;
mod watch;

pub use commit::Commit;
pub use kasen_log::{Gate, Order, Ticket};
pub use leader::{IsrRules, Proposal};
pub use mailbox::{Feed, Mailbox, PartitionKey, Proposals};
pub use meters::Meters;
pub use replica::{
    Bounds, CopyError, Course, FollowerFetch, Guidance, Isolation, Mismatch, Position, Reader, Refusal,
    Replica, Report, Supply, Tenure, Tiering, Written,
};
pub use role::{Acks, Following, Leadership, Role, Writer};
pub use throttle::Throttle;
pub use watch::Watch;
