//! Internal to Kasen: TLS from Kafka's settings.
//!
//! An [`Acceptor`] or a [`Connector`] reads the `ssl.*` keys, and turns a socket into an encrypted one.

#![warn(clippy::disallowed_methods, clippy::disallowed_types)]

mod acceptor;
mod connector;
mod der;
mod error;
mod names;
mod options;
mod renewal;
pub mod rules;
mod socket;
mod stores;
mod trust;
mod verifier;

pub use acceptor::Acceptor;
pub use connector::Connector;
pub use error::TlsError;
pub use names::spell_name;
pub use renewal::Renewal;
pub use stores::Sources;
