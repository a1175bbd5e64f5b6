//! One lane's entries in memory, with what it takes to undo a record or a transaction.

use std::collections::btree_map::{self, BTreeMap};
use std::ops::Bound;
use std::sync::Arc;

use super::{Entry, Key, Limit, Shelf, Value, read};
use crate::Result;
use crate::data::KeyGroup;

/// A key and a slot, in a node of the tree that is a little over half full.
const SLOT_BYTES: usize = size_of::<(Key, Slot)>() * 7 / 4;
/// What an allocator adds.
const ALLOCATION_BYTES: usize = 16;

pub(crate) struct Cache {
    slots: BTreeMap<Key, Slot>,
    /// Every key that the open transaction has written, with its slot as it was.
    changes: Vec<(Key, Slot)>,
    /// The values that the record in hand has replaced.
    journal: Vec<(Key, Option<Value>)>,
    /// That of the open transaction.
    epoch: u64,
    /// Slots from before it are on disk.
    first_unsaved: u64,
    bytes: usize,
    shelf: Option<Arc<Shelf>>,
    /// Whether the disk has nothing that is not here as well.
    is_complete: bool,
    lane: usize,
    lanes: usize,
}

#[derive(Default)]
struct Slot {
    value: Option<Value>,
    /// When it was last written.
    epoch: u64,
    /// Its place in `changes`, if that was in the open transaction.
    change: u32,
    /// Whether the disk may have the key, which a deletion must then hide.
    hides: bool,
}

/// A key that the open transaction has written.
pub(crate) struct Change<'a> {
    pub key: &'a Key,
    pub before: Option<&'a [u8]>,
    pub after: Option<&'a [u8]>,
}

fn weight(key: &Key, value: Option<&Value>) -> usize {
    SLOT_BYTES + allocated(key.heap_bytes()) + heap_bytes(value)
}

fn heap_bytes(value: Option<&Value>) -> usize {
    value.filter(|value| value.len() > value.inline_size()).map_or(0, |value| allocated(value.len()))
}

fn allocated(bytes: usize) -> usize {
    if bytes > 0 { bytes + ALLOCATION_BYTES } else { 0 }
}

impl Cache {
    pub(super) fn new(lane: usize, lanes: usize, shelf: Option<Arc<Shelf>>, is_complete: bool) -> Cache {
        let (slots, changes, journal) = Default::default();
        Cache {
            slots,
            changes,
            journal,
            epoch: 2,
            first_unsaved: 1,
            bytes: 0,
            shelf,
            is_complete,
            lane,
            lanes,
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn is_complete(&self) -> bool {
        self.is_complete
    }

    fn beneath(&self) -> Option<&Shelf> {
        self.shelf.as_deref().filter(|_| !self.is_complete)
    }

    pub fn get(&mut self, key: &Key) -> Result<Option<&[u8]>> {
        if !self.is_complete {
            self.load(key)?;
        }
        Ok(self.slots.get(key).and_then(|slot| slot.value.as_deref()))
    }

    /// A miss is remembered too, since a write mostly follows.
    fn load(&mut self, key: &Key) -> Result<()> {
        if let (Some(shelf), btree_map::Entry::Vacant(place)) = (&self.shelf, self.slots.entry(key.clone())) {
            let value = shelf.get(key)?;
            self.bytes += weight(key, value.as_ref());
            place.insert(Slot { hides: value.is_some(), value, ..Slot::default() });
        }
        Ok(())
    }

    /// `None` deletes.
    pub fn set(&mut self, key: Key, value: Option<Value>) -> Result<()> {
        if !self.is_complete {
            self.load(&key)?;
        }
        self.set_unseen(key, value);
        Ok(())
    }

    /// Like `set`, for a key that is known not to be on disk unless it is here too.
    pub fn set_unseen(&mut self, key: Key, mut value: Option<Value>) {
        value.iter_mut().for_each(Value::shrink_to_fit);
        let replaced = self.replace(key.clone(), value);
        self.journal.push((key, replaced));
    }

    /// Deletes what a scan has just returned, without reading it again. Returns whether it was still there.
    pub fn remove(&mut self, Entry { key, value }: &Entry) -> bool {
        if !self.is_complete
            && let btree_map::Entry::Vacant(place) = self.slots.entry(key.clone())
        {
            let value = Some(Value::from_slice(value));
            self.bytes += weight(key, value.as_ref());
            place.insert(Slot { value, hides: true, ..Slot::default() });
        }
        self.set_unseen(key.clone(), None);
        self.journal.last().is_some_and(|(_, replaced)| replaced.is_some())
    }

    /// Returns the value that it replaces.
    fn replace(&mut self, key: Key, value: Option<Value>) -> Option<Value> {
        self.bytes += heap_bytes(value.as_ref());
        let mut place = match self.slots.entry(key) {
            btree_map::Entry::Occupied(place) => place,
            btree_map::Entry::Vacant(place) => {
                self.bytes += weight(place.key(), None);
                place.insert_entry(Slot::default())
            }
        };
        let slot = place.get_mut();
        if slot.epoch == self.epoch {
            self.bytes -= heap_bytes(slot.value.as_ref());
            return std::mem::replace(&mut slot.value, value);
        }
        let written = Slot { value, epoch: self.epoch, change: self.changes.len() as u32, hides: slot.hides };
        let before = std::mem::replace(slot, written);
        let replaced = before.value.as_deref().map(Value::from_slice);
        self.bytes += weight(place.key(), None);
        self.changes.push((place.key().clone(), before));
        replaced
    }

    /// Sees uncommitted writes, and only this lane's key groups.
    pub fn scan(&self, from: &Key, to: &Key, limit: Limit) -> Result<Vec<Entry>> {
        if from >= to {
            return Ok(Vec::new());
        }
        // Finding the end as well would take a second descent.
        let cached = self.slots.range::<Key, _>(from..).take_while(|(key, _)| *key < to);
        let cached = cached.map(|(key, slot)| (key, slot.value.as_ref()));
        let Some(shelf) = self.beneath() else { return read::merge(cached, std::iter::empty(), limit) };
        let is_foreign = |key: &[u8]| KeyGroup::at_end_of(key).lane(self.lanes) != self.lane;
        let saved =
            shelf.range(from, Some(to)).filter(|saved| !saved.as_ref().is_ok_and(|(key, _)| is_foreign(key)));
        read::merge(cached, saved, limit)
    }

    pub fn keep_record(&mut self) {
        self.journal.clear();
    }

    pub fn undo_record(&mut self) {
        while let Some((key, value)) = self.journal.pop() {
            self.replace(key, value);
        }
    }

    /// From the `first` of them on, in the order in which they were first written.
    pub fn changes(&self, first: usize) -> impl Iterator<Item = Change<'_>> {
        self.changes[first..].iter().map(|(key, before)| Change {
            key,
            before: before.value.as_deref(),
            after: self.slots[key].value.as_deref(),
        })
    }

    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    pub(super) fn commit(&mut self) {
        for (key, before) in std::mem::take(&mut self.changes) {
            self.bytes -= weight(&key, before.value.as_ref());
            self.drop_if_void(key);
        }
        self.journal.clear();
        self.epoch += 1;
    }

    pub(super) fn roll_back(&mut self) {
        for (key, before) in std::mem::take(&mut self.changes) {
            let slot = self.slots.get_mut(&key).expect("a written key has a slot");
            self.bytes -= weight(&key, std::mem::replace(slot, before).value.as_ref());
            self.drop_if_void(key);
        }
        self.journal.clear();
    }

    fn drop_if_void(&mut self, key: Key) {
        if let btree_map::Entry::Occupied(place) = self.slots.entry(key)
            && matches!(place.get(), Slot { value: None, hides: false, .. })
        {
            self.bytes -= weight(&place.remove_entry().0, None);
        }
    }

    /// Takes in a write that was committed elsewhere.
    pub fn restore(&mut self, key: &[u8], value: Option<&[u8]>) {
        let (key, value) = (Key::new(key), value.map(Value::from_slice));
        let (is_deleted, unknown) = (value.is_none(), Slot { hides: !self.is_complete, ..Slot::default() });
        self.bytes += heap_bytes(value.as_ref());
        let slot = self.slots.entry(key.clone()).or_insert_with_key(|key| {
            self.bytes += weight(key, None);
            unknown
        });
        self.bytes -= heap_bytes(slot.value.as_ref());
        (slot.value, slot.epoch) = (value, self.epoch - 1);
        if is_deleted {
            self.drop_if_void(key);
        }
    }

    fn committed_value<'a>(&'a self, slot: &'a Slot) -> Option<&'a Value> {
        if slot.epoch == self.epoch { &self.changes[slot.change as usize].1 } else { slot }.value.as_ref()
    }

    pub(super) fn committed(&self, key: &[u8]) -> Result<Option<Value>> {
        match self.slots.get(key) {
            Some(slot) => Ok(self.committed_value(slot).cloned()),
            None => self.beneath().map_or(Ok(None), |shelf| shelf.get(key)),
        }
    }

    pub(super) fn committed_range<'a>(
        &'a self,
        from: &[u8],
        to: Option<&'a [u8]>,
    ) -> impl Iterator<Item = (&'a Key, Option<&'a Value>)> + use<'a> {
        let slots = self.slots.range::<[u8], _>((Bound::Included(from), Bound::Unbounded));
        let within = slots.take_while(move |(key, _)| to.is_none_or(|to| key[..] < *to));
        within.map(|(key, slot)| (key, self.committed_value(slot)))
    }

    pub(super) fn unsaved(&self) -> impl Iterator<Item = (&Key, Option<&[u8]>)> {
        assert!(self.changes.is_empty(), "only committed writes may reach the disk");
        let unsaved = self.slots.iter().filter(|(_, slot)| slot.epoch >= self.first_unsaved);
        unsaved.map(|(key, slot)| (key, slot.value.as_deref()))
    }

    pub(super) fn mark_saved(&mut self, evict: bool) {
        // Restored writes take the epoch before the open one, which must count as unsaved.
        self.first_unsaved = self.epoch;
        self.epoch += 1;
        if evict {
            (self.slots, self.bytes, self.is_complete) = (BTreeMap::new(), 0, false);
            return;
        }
        self.slots.retain(|key, slot| {
            slot.hides = true;
            self.bytes -= if slot.value.is_none() { weight(key, None) } else { 0 };
            slot.value.is_some()
        });
    }
}
