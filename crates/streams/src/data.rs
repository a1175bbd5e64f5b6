//! How keys and values are written where only this library reads them: in state, and through repartitions.

use std::cell::Cell;

use serde::Serialize;
use serde::de::DeserializeOwned;

use twox_hash::XxHash3_64;

use crate::Error;
use crate::error::{Fault, Outcome};

/// What can be a key, or be kept in state. Every type that serde can write and read is one.
///
/// It is stored as MessagePack with field names. Equal keys must serialize alike, which hash maps do not, and
/// `Some(None)` reads back as `None`.
pub trait Data: Clone + Send + Serialize + DeserializeOwned + 'static {}

impl<T: Clone + Send + Serialize + DeserializeOwned + 'static> Data for T {}

/// The unit in which keys are spread over threads, and in which state moves between partitions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct KeyGroup(pub u16);

impl KeyGroup {
    pub const COUNT: i32 = 1024;
    pub const BYTES: usize = 2;

    pub fn of<K: Serialize>(key: &K) -> Outcome<KeyGroup> {
        encoded(&[], key, |bytes| KeyGroup((XxHash3_64::oneshot(bytes) % Self::COUNT as u64) as u16))
    }

    /// Every key of state, and of a repartition topic, ends with its group.
    pub fn at_end_of(key: &[u8]) -> KeyGroup {
        KeyGroup(key.last_chunk().map_or(0, |bytes| u16::from_be_bytes(*bytes) % Self::COUNT as u16))
    }

    /// Each partition has a run of groups, so a new one inherits from few of the old.
    pub fn partition(self, count: i32) -> i32 {
        i32::from(self.0) * count / Self::COUNT
    }

    pub fn lane(self, count: usize) -> usize {
        usize::from(self.0) % count
    }
}

pub(crate) fn encode<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> Outcome {
    rmp_serde::encode::write_named(out, value).map_err(|error| Fault::Record(error.into()))
}

/// Shows `take` the value after `head`, in a buffer that is used again.
#[inline]
pub(crate) fn encoded<T>(head: &[u8], value: &impl Serialize, take: impl FnOnce(&[u8]) -> T) -> Outcome<T> {
    thread_local!(static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });
    let mut buffer = BUFFER.take();
    buffer.clear();
    buffer.extend_from_slice(head);
    let taken = encode(value, &mut buffer).map(|()| take(&buffer));
    BUFFER.set(buffer);
    taken
}

/// Also takes bytes that go on after the value.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Outcome<T> {
    rmp_serde::from_slice(bytes).map_err(|error| {
        let wanted = std::any::type_name::<T>();
        let message =
            format!("stored data cannot be read as {wanted}: {error}; go back to the type that wrote it");
        Error::Incompatible(message).into()
    })
}

/// For an `Option` that the library puts around the application's value, which may itself be written as nil.
pub(crate) mod presence {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<T: Serialize, S: Serializer>(value: &Option<T>, out: S) -> Result<S::Ok, S::Error> {
        value.as_ref().map(|value| (value,)).serialize(out)
    }

    pub fn deserialize<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
        input: D,
    ) -> Result<Option<T>, D::Error> {
        Ok(Option::<(T,)>::deserialize(input)?.map(|(value,)| value))
    }
}
