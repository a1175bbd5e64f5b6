//! The bytes of keys and values.
//!
//! A key is its state's prefix, a byte for the space within that state, what the operator chooses, and its key
//! group. The group comes last so that an operator's entries lie in its own order, such as that of time.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::ops::Deref;

use serde::Serialize;
use smallvec::SmallVec;

use crate::Data;
use crate::data::{self, KeyGroup};
use crate::error::Outcome;

/// From the state's name. Never all zero: those keys are the task's own.
pub(crate) type Prefix = [u8; 4];

/// With the byte for the space.
pub(crate) const PREFIX_BYTES: usize = 5;

pub(crate) type Value = SmallVec<[u8; 16]>;

/// The most that a key holds without an allocation.
const SHORT: usize = 54;

/// Searching for keys is the largest cost of state. A short one is padded with zeros, so that it compares a word at a
/// time, with no look at its length.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Key {
    Short(u8, [u8; SHORT]),
    Long(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub key: Key,
    pub value: Value,
}

impl Key {
    #[inline]
    pub fn new(bytes: &[u8]) -> Key {
        Key::default().bytes(bytes)
    }

    #[inline(always)]
    pub fn bytes(mut self, bytes: &[u8]) -> Key {
        match &mut self {
            Key::Short(length, held) if usize::from(*length) + bytes.len() <= SHORT => {
                held[usize::from(*length)..][..bytes.len()].copy_from_slice(bytes);
                *length += bytes.len() as u8;
            }
            Key::Short(..) => self = Key::Long([&self, bytes].concat()),
            Key::Long(held) => held.extend_from_slice(bytes),
        }
        self
    }

    /// Keys sort by it.
    #[inline(always)]
    pub fn time(self, time: i64) -> Key {
        self.bytes(&(time ^ i64::MIN).to_be_bytes())
    }

    /// No encoded value starts with another, so what follows stays together.
    pub fn data(self, value: &impl Serialize) -> Outcome<Key> {
        data::encoded(&[], value, |bytes| self.bytes(bytes))
    }

    #[inline]
    pub fn grouped(self, group: KeyGroup) -> Key {
        self.bytes(&group.0.to_be_bytes())
    }

    /// The lowest key above this one.
    pub fn next(self) -> Key {
        self.bytes(&[0])
    }

    /// The lowest key above all that start with this one.
    pub fn past(self) -> Key {
        let last = self.iter().rposition(|byte| *byte < u8::MAX).expect("no space has the highest byte");
        Key::new(&self[..last]).bytes(&[self[last] + 1])
    }

    /// What all keys of its space start with.
    pub fn space(&self) -> &[u8] {
        &self[..PREFIX_BYTES.min(self.len())]
    }

    /// What the operator chose.
    pub fn middle(&self) -> &[u8] {
        &self[PREFIX_BYTES..self.len() - KeyGroup::BYTES]
    }

    pub fn heap_bytes(&self) -> usize {
        if self.len() > SHORT { self.len() } else { 0 }
    }
}

impl Default for Key {
    fn default() -> Key {
        Key::Short(0, [0; SHORT])
    }
}

impl Deref for Key {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Key::Short(length, held) => &held[..usize::from(*length)],
            Key::Long(held) => held,
        }
    }
}

impl Borrow<[u8]> for Key {
    fn borrow(&self) -> &[u8] {
        self
    }
}

/// The order of the bytes.
impl Ord for Key {
    #[inline(always)]
    fn cmp(&self, other: &Key) -> Ordering {
        let (Key::Short(length, left), Key::Short(other_length, right)) = (self, other) else {
            return self[..].cmp(other);
        };
        let ((left, left_rest), (right, right_rest)) = (left.as_chunks(), right.as_chunks());
        match left.iter().zip(right).find(|(a, b)| a != b) {
            Some((a, b)) => u64::from_be_bytes(*a).cmp(&u64::from_be_bytes(*b)),
            None => (left_rest, length).cmp(&(right_rest, other_length)),
        }
    }
}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Key) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Reads what [`Key::time`] wrote, and returns what follows it.
pub(crate) fn read_time(bytes: &[u8]) -> (i64, &[u8]) {
    let (time, rest) = bytes.split_first_chunk().expect("the operator wrote a time here");
    (i64::from_be_bytes(*time) ^ i64::MIN, rest)
}

/// A value with the time of its last change.
pub(crate) fn stamp(value: &impl Serialize, time: i64) -> Outcome<Value> {
    data::encoded(&(time ^ i64::MIN).to_be_bytes(), value, Value::from_slice)
}

pub(crate) fn unstamp<T: Data>(bytes: &[u8]) -> Outcome<(T, i64)> {
    let (time, rest) = read_time(bytes);
    Ok((data::decode(rest)?, time))
}
