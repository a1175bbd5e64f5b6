//! Connectors of your own. Implement [`Source`] or [`Sink`], and add it to [`Kasen`](crate::Kasen).
//!
//! The service does the rest: settings and secrets, converters, transforms, dead letters, transactions, and trying
//! again.

pub use kasen_connect::data::{BigDecimal, Data, Field, Header, Kind, Logical, Record, Schema, Value};
pub use kasen_connect::plugin::{About, Confined, Error, Explain, Result, Setting, Settings, Sink, Source};
pub use kasen_connect::{Inbox, Outbox};
/// Positions are JSON.
pub use serde_json::{Value as Json, json};
