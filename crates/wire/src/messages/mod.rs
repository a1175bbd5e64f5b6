//! Kafka's messages, under Kafka's names.
//!
//! `cargo xtask codegen` writes the declarations in `generated`, and the macros in `declare` expand them.

#[macro_use]
mod declare;
mod generated;
#[cfg(test)]
mod round_trip;

use std::fmt::{self, Debug};
use std::ops::RangeInclusive;

use bytes::Bytes;
pub use generated::*;

use crate::{DecodeError, Decoder, Encoder};

pub trait Message: Clone + Debug + Default + PartialEq + Send + Sync + 'static {
    const VERSIONS: RangeInclusive<i16>;

    /// Whether `version` has compact lengths and tagged fields.
    fn is_flexible(version: i16) -> bool;

    /// Leaves out the fields that `version` lacks, and writes `None` as empty where it forbids null.
    fn encode(&self, out: &mut Encoder, version: i16);

    /// The fields that `version` lacks get their defaults.
    fn decode(input: &mut Decoder, version: i16) -> Result<Self, DecodeError>;

    /// The message after its version, as group members exchange subscriptions and assignments.
    fn to_versioned_bytes(&self, version: i16) -> Bytes {
        let mut out = Encoder::default();
        out.put(&version.to_be_bytes());
        self.encode(&mut out, version);
        out.bytes.into()
    }

    /// The reverse of [`Message::to_versioned_bytes`]. A newer version is read as the newest known one,
    /// since such messages only grow at their end.
    fn from_versioned_bytes(bytes: Bytes) -> Result<(i16, Self), DecodeError> {
        let input = &mut Decoder::new(bytes);
        let version = i16::from_be_bytes(input.array()?);
        if version < *Self::VERSIONS.start() {
            return Err(DecodeError::UnsupportedVersion(version));
        }
        Ok((version, Self::decode(input, version.min(*Self::VERSIONS.end()))?))
    }

    /// How long a response asks the client to send nothing (KIP-219).
    fn throttle_time_ms(&self) -> i32 {
        0
    }
}

pub trait Request: Message {
    const KEY: ApiKey;
    type Response: Message;
}

impl Request for extended::FetchRequest {
    const KEY: ApiKey = ApiKey::Fetch;
    type Response = extended::FetchResponse;
}

/// Code that is generic over requests, to be chosen at run time by [`ApiKey::visit`].
pub trait Visitor {
    type Output;
    fn visit<R: Request>(self) -> Self::Output;
}

impl ApiKey {
    pub fn code(self) -> i16 {
        self as i16
    }
}

impl fmt::Display for ApiKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
