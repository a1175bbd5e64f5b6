//! Internal to Kasen: SASL logins, for servers and clients.
//!
//! A [`Server`] checks the logins of one listener, and [`Credentials`] log in to a broker. Both are made from
//! Kafka's `sasl.*` settings. Neither knows of sockets, sessions or delays.

#![warn(clippy::disallowed_methods, clippy::disallowed_types)]

mod classes;
mod client;
mod gs2;
mod jaas;
mod kerberos;
mod mechanism;
mod oauth;
mod outcome;
mod plain;
pub mod scram;
mod server;
mod values;

pub use client::{Credentials, HttpLogin, Transport};
pub use kerberos::NameRules;
pub use oauth::{KeySet, TokenProvider};
pub use outcome::{Login, LoginError, Refusal, SetupError, Step};
pub use scram::ScramUsers;
pub use server::{Exchange, Server};
