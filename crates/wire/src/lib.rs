//! Internal to Kasen: Kafka's messages, record batches and error codes.
//!
//! Nothing here knows of sockets or files, and no input makes it panic or allocate without limit.

#![warn(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod access;
mod codec;
mod errors;
mod frame;
mod ids;
pub mod messages;
pub mod records;
pub mod service_topics;
pub mod validation;

pub use codec::{DecodeError, Decoder, Encoder, Gap, Records};
pub use errors::{ApiError, ErrorCode};
pub use frame::{RequestHeader, decode_request, decode_response, encode_request, encode_response};
pub use ids::*;
pub use messages::{ApiKey, Message, Request, Visitor};
