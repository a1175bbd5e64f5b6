//! Reading state, as operators and queries both do.

use fjall::KvPair;

use super::{Entry, Key, Value};
use crate::Result;
use crate::data::KeyGroup;

/// An index into the topology's states.
pub(crate) type StateId = usize;

/// A range of keys that has one purpose.
#[derive(Clone, Copy)]
pub(crate) struct Space(pub StateId, pub u8);

/// The one interface to state, wherever it is kept.
pub(crate) trait Reader {
    /// What the space's keys start with.
    fn key(&self, space: Space) -> Key;

    /// That of the key in hand.
    fn group(&self) -> KeyGroup;

    fn get(&mut self, key: &Key) -> Result<Option<&[u8]>>;

    /// From `from` on, and before `to`.
    fn scan(&mut self, from: &Key, to: &Key, limit: Limit) -> Result<Vec<Entry>>;
}

/// A scan stops once it has reached either.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub entries: usize,
    pub bytes: usize,
}

impl Limit {
    pub const NONE: Limit = Limit { entries: usize::MAX, bytes: usize::MAX };
    pub const ONE: Limit = Limit { entries: 1, ..Limit::NONE };
    /// As much as is worth holding a lock, or memory, for.
    pub const PAGE: Limit = Limit { entries: 512, bytes: 256 << 10 };
}

/// Lays a cache's entries, of which `None` is a deletion, over those on disk.
pub(super) fn merge<'a>(
    cached: impl Iterator<Item = (&'a Key, Option<&'a Value>)>,
    saved: impl Iterator<Item = Result<KvPair>>,
    limit: Limit,
) -> Result<Vec<Entry>> {
    let (mut cached, mut saved) = (cached.peekable(), saved.fuse());
    let (mut entries, mut bytes) = (Vec::new(), 0);
    let mut next_saved = saved.next().transpose()?;
    while entries.len() < limit.entries && bytes < limit.bytes {
        let entry =
            match cached.next_if(|(key, _)| next_saved.as_ref().is_none_or(|saved| key[..] <= saved.0[..])) {
                Some((key, value)) => {
                    if next_saved.as_ref().is_some_and(|saved| saved.0[..] == key[..]) {
                        next_saved = saved.next().transpose()?;
                    }
                    let Some(value) = value else { continue };
                    Entry { key: key.clone(), value: Value::from_slice(value) }
                }
                None => {
                    let Some((key, value)) = next_saved else { break };
                    next_saved = saved.next().transpose()?;
                    Entry { key: Key::new(&key), value: Value::from_slice(&value) }
                }
            };
        bytes += entry.key.len() + entry.value.len();
        entries.push(entry);
    }
    Ok(entries)
}
