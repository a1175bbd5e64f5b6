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

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Key(SmallVec<[u8; 40]>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub key: Key,
    pub value: Value,
}

impl Key {
    pub fn new(bytes: &[u8]) -> Key {
        Key(SmallVec::from_slice(bytes))
    }

    pub fn bytes(mut self, bytes: &[u8]) -> Key {
        self.0.extend_from_slice(bytes);
        self
    }

    /// Keys sort by it.
    pub fn time(self, time: i64) -> Key {
        self.bytes(&(time ^ i64::MIN).to_be_bytes())
    }

    /// No encoded value starts with another, so what follows stays together.
    pub fn data(mut self, value: &impl Serialize) -> Outcome<Key> {
        data::encode(value, &mut self.0)?;
        Ok(self)
    }

    pub fn grouped(self, group: KeyGroup) -> Key {
        self.bytes(&group.0.to_be_bytes())
    }

    /// The lowest key above this one.
    pub fn next(self) -> Key {
        self.bytes(&[0])
    }

    /// The lowest key above all that start with this one.
    pub fn past(mut self) -> Key {
        while self.0.last() == Some(&u8::MAX) {
            self.0.pop();
        }
        *self.0.last_mut().expect("no space has the highest byte") += 1;
        self
    }

    /// What the operator chose.
    pub fn middle(&self) -> &[u8] {
        &self[PREFIX_BYTES..self.len() - KeyGroup::BYTES]
    }

    pub fn heap_bytes(&self) -> usize {
        if self.len() > self.0.inline_size() { self.len() } else { 0 }
    }
}

/// The derived one would copy byte by byte.
impl Clone for Key {
    fn clone(&self) -> Key {
        Key::new(self)
    }
}

impl Deref for Key {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Borrow<[u8]> for Key {
    fn borrow(&self) -> &[u8] {
        self
    }
}

/// The order of the bytes. Comparing words in line takes half the time of a call to `memcmp`.
impl Ord for Key {
    #[inline]
    fn cmp(&self, other: &Key) -> Ordering {
        let (mut left, mut right) = (&self[..], &other[..]);
        while let (Some((a, left_rest)), Some((b, right_rest))) =
            (left.split_first_chunk(), right.split_first_chunk())
        {
            if a != b {
                return u64::from_be_bytes(*a).cmp(&u64::from_be_bytes(*b));
            }
            (left, right) = (left_rest, right_rest);
        }
        left.iter().cmp(right)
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
    let mut bytes = Value::from_slice(&(time ^ i64::MIN).to_be_bytes());
    data::encode(value, &mut bytes)?;
    Ok(bytes)
}

pub(crate) fn unstamp<T: Data>(bytes: &[u8]) -> Outcome<(T, i64)> {
    let (time, rest) = read_time(bytes);
    Ok((data::decode(rest)?, time))
}
