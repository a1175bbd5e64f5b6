//! Internal to Kasen: permission and quota decisions.

#![warn(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod quota;
