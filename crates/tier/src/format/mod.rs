//! What the bucket holds. Postcard is positional: a change to any stored type needs a new version.

mod manifest;
mod names;
mod object;
mod soundness;

use bytes::Bytes;
use kasen_log::format::{self, Unreadable};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::manifest::{Label, Page, PageRef, Root, Summary};
pub use self::names::{Home, Kind, Name, Pointer};
pub use self::object::{Aborts, Chunk, MAX_OBJECT_BYTES, Object, Piece};
use crate::TierError;

/// In the versioned and checksummed envelope that local files have.
pub fn encode(value: &impl Serialize) -> Bytes {
    format::encode(value).into()
}

pub fn decode<T: DeserializeOwned>(path: &str, bytes: &[u8]) -> Result<T, TierError> {
    format::decode(bytes).map_err(|error| match error {
        Unreadable::Damaged => TierError::damaged(path, "its checksum or layout is wrong"),
        Unreadable::Newer(version) => TierError::Newer { object: path.into(), version },
    })
}
