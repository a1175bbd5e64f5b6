//! Internal to Kasen: properties files as nodes and clients read them, and references to secrets in them.

#![warn(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod error;
pub mod providers;
mod syntax;

pub use syntax::read_properties;
