//! One lane's entries in memory, with what it takes to undo a record or a transaction.

use std::collections::btree_map::{self, BTreeMap};
use std::convert::Infallible;
use std::ops::Bound;
use std::sync::Arc;

use super::{Entry, Key, Limit, Shelf, Value, read};
use crate::Result;
use crate::data::KeyGroup;

/// A key in a node of the tree that is a little over half full, and its slot in a list that has room to grow.
const SLOT_BYTES: usize = size_of::<Key>() * 2 + size_of::<Slot>() * 3 / 2;
/// What an allocator adds.
const ALLOCATION_BYTES: usize = 16;

/// A place in `Cache::slots`. With it, a commit finds what it has written without searching the tree again.
type SlotId = u32;

pub(crate) struct Cache {
    index: BTreeMap<Key, SlotId>,
    slots: Vec<Slot>,
    vacant: Vec<SlotId>,
    /// Every key that the open transaction has written, with its slot as it was.
    changes: Vec<(Key, SlotId, Slot)>,
    /// The writes of the record in hand.
    journal: Vec<Undo>,
    /// That of the open transaction.
    epoch: u64,
    /// Slots from before it are on disk.
    first_unsaved: u64,
    bytes: usize,
    shelf: Option<Arc<Shelf>>,
    /// For each space, the highest key that the disk may have and this cache lack. Keys that start with a time soon
    /// pass it, and are then looked for in memory alone.
    ceilings: Vec<Key>,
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

enum Undo {
    /// It has added the last of `changes`.
    Change,
    /// It has replaced a value that the open transaction wrote.
    Value(SlotId, Option<Value>),
}

/// A key that the open transaction has written.
pub(crate) struct Change<'a> {
    pub key: &'a Key,
    pub before: Option<&'a [u8]>,
    pub after: Option<&'a [u8]>,
}

fn weight(key: &Key, value: &Option<Value>) -> usize {
    SLOT_BYTES + allocated(key.heap_bytes()) + heap_bytes(value)
}

fn heap_bytes(value: &Option<Value>) -> usize {
    value.as_ref().filter(|value| value.len() > value.inline_size()).map_or(0, |value| allocated(value.len()))
}

fn reaches(ceilings: &[Key], first: &[u8], last: &[u8]) -> bool {
    ceilings.iter().any(|ceiling| ceiling.space() <= last && first <= &ceiling[..])
}

fn allocated(bytes: usize) -> usize {
    if bytes > 0 { bytes + ALLOCATION_BYTES } else { 0 }
}

impl Cache {
    pub(super) fn new(lane: usize, lanes: usize, shelf: Option<Arc<Shelf>>, ceilings: Vec<Key>) -> Cache {
        let (index, slots, vacant, changes, journal) = Default::default();
        Cache {
            index,
            slots,
            vacant,
            changes,
            journal,
            epoch: 2,
            first_unsaved: 1,
            bytes: 0,
            shelf,
            ceilings,
            lane,
            lanes,
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn is_complete(&self) -> bool {
        self.ceilings.is_empty()
    }

    /// The disk, if it has to be asked about the keys from `first` to `last`.
    fn beneath(&self, first: &[u8], last: &[u8]) -> Option<&Shelf> {
        self.shelf.as_deref().filter(|_| reaches(&self.ceilings, first, last))
    }

    fn slot(&self, id: SlotId) -> &Slot {
        &self.slots[id as usize]
    }

    /// If the key has no slot, it gets the one that `fill` makes from the disk beneath.
    #[inline]
    fn find<E>(
        &mut self,
        key: &Key,
        fill: impl FnOnce(Option<&Shelf>) -> Result<Slot, E>,
    ) -> Result<SlotId, E> {
        let place = match self.index.entry(key.clone()) {
            btree_map::Entry::Occupied(place) => return Ok(*place.get()),
            btree_map::Entry::Vacant(place) => place,
        };
        let slot = fill(self.shelf.as_deref().filter(|_| reaches(&self.ceilings, key, key)))?;
        self.bytes += weight(key, &slot.value);
        let id = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push(Slot::default());
            self.slots.len() as SlotId - 1
        });
        self.slots[id as usize] = slot;
        Ok(*place.insert(id))
    }

    /// A miss is remembered too, since a write mostly follows.
    fn load(&mut self, key: &Key) -> Result<SlotId> {
        self.find(key, |shelf| {
            let value = shelf.map(|shelf| shelf.get(key)).transpose()?.flatten();
            Ok(Slot { hides: value.is_some(), value, ..Slot::default() })
        })
    }

    /// For a caller that knows what the disk has.
    fn assume(&mut self, key: &Key, saved: impl FnOnce(bool) -> Slot) -> SlotId {
        let Ok(id) = self.find(key, |shelf| Ok::<_, Infallible>(saved(shelf.is_some())));
        id
    }

    pub fn get(&mut self, key: &Key) -> Result<Option<&[u8]>> {
        let id = if self.beneath(key, key).is_none() {
            self.index.get(key).copied()
        } else {
            Some(self.load(key)?)
        };
        Ok(id.and_then(|id| self.slot(id).value.as_deref()))
    }

    /// `None` deletes.
    pub fn set(&mut self, key: Key, value: Option<Value>) -> Result<()> {
        let id = self.load(&key)?;
        self.write(key, id, value);
        Ok(())
    }

    /// Like `set`, for a key that has never been written.
    pub fn insert(&mut self, key: Key, value: Value) {
        let id = self.assume(&key, |_| Slot::default());
        self.write(key, id, Some(value));
    }

    /// Deletes what a scan has just returned, without reading it again. Returns whether it was still there.
    pub fn remove(&mut self, Entry { key, value }: &Entry) -> bool {
        let id = self.assume(key, |_| Slot {
            value: Some(Value::from_slice(value)),
            hides: true,
            ..Slot::default()
        });
        let was_there = self.slot(id).value.is_some();
        self.write(key.clone(), id, None);
        was_there
    }

    fn write(&mut self, key: Key, id: SlotId, value: Option<Value>) {
        self.bytes += heap_bytes(&value);
        let slot = &mut self.slots[id as usize];
        if slot.epoch == self.epoch {
            self.bytes -= heap_bytes(&slot.value);
            return self.journal.push(Undo::Value(id, std::mem::replace(&mut slot.value, value)));
        }
        let written = Slot { value, epoch: self.epoch, change: self.changes.len() as u32, hides: slot.hides };
        self.bytes += weight(&key, &None);
        self.changes.push((key, id, std::mem::replace(slot, written)));
        self.journal.push(Undo::Change);
    }

    /// Sees uncommitted writes, and only this lane's key groups.
    pub fn scan(&self, from: &Key, to: &Key, limit: Limit) -> Result<Vec<Entry>> {
        if from >= to {
            return Ok(Vec::new());
        }
        // Finding the end as well would take a second descent.
        let cached = self.index.range::<Key, _>(from..).take_while(|(key, _)| *key < to);
        let cached = cached.map(|(key, id)| (key, self.slot(*id).value.as_ref()));
        let Some(shelf) = self.beneath(from, to) else {
            return read::merge(cached, std::iter::empty(), limit);
        };
        let is_foreign = |key: &[u8]| KeyGroup::at_end_of(key).lane(self.lanes) != self.lane;
        let saved =
            shelf.range(from, Some(to)).filter(|saved| !saved.as_ref().is_ok_and(|(key, _)| is_foreign(key)));
        read::merge(cached, saved, limit)
    }

    pub fn keep_record(&mut self) {
        while let Some(undo) = self.journal.pop() {
            // What the transaction has both added and deleted would be in the way of every scan until the commit.
            if let Undo::Value(id, _) = undo
                && let Slot { value: None, hides: false, change, .. } = self.slots[id as usize]
                && let (key, _, Slot { value: None, .. }) = &self.changes[change as usize]
            {
                self.index.remove(key);
            }
        }
    }

    pub fn undo_record(&mut self) {
        while let Some(undo) = self.journal.pop() {
            match undo {
                Undo::Change => self.undo_change(),
                Undo::Value(id, value) => self.put_value(id, value),
            }
        }
    }

    fn put_value(&mut self, id: SlotId, value: Option<Value>) {
        self.bytes += heap_bytes(&value);
        self.bytes -= heap_bytes(&std::mem::replace(&mut self.slots[id as usize].value, value));
    }

    fn undo_change(&mut self) {
        let (key, id, before) = self.changes.pop().expect("there is a change to undo");
        self.bytes -= weight(&key, &std::mem::replace(&mut self.slots[id as usize], before).value);
        self.drop_if_void(&key, id);
    }

    /// From the `first` of them on, in the order in which they were first written.
    pub fn changes(&self, first: usize) -> impl Iterator<Item = Change<'_>> {
        self.changes[first..].iter().map(|(key, id, before)| Change {
            key,
            before: before.value.as_deref(),
            after: self.slot(*id).value.as_deref(),
        })
    }

    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    pub(super) fn commit(&mut self) {
        let mut changes = std::mem::take(&mut self.changes);
        let count = changes.len();
        for (key, id, before) in changes.drain(..) {
            self.bytes -= weight(&key, &before.value);
            self.drop_if_void(&key, id);
        }
        // The next transaction is much like this one, and growing the list each time would scatter the heap.
        if changes.capacity() <= 4 * count {
            self.changes = changes;
        }
        self.journal.clear();
        self.epoch += 1;
    }

    pub(super) fn roll_back(&mut self) {
        self.journal.clear();
        while self.has_changes() {
            self.undo_change();
        }
    }

    fn drop_if_void(&mut self, key: &Key, id: SlotId) {
        if let Slot { value: None, hides: false, .. } = self.slot(id) {
            // The key may have left this slot, and got another since.
            if let btree_map::Entry::Occupied(place) = self.index.entry(key.clone())
                && *place.get() == id
            {
                place.remove();
            }
            self.vacant.push(id);
            self.bytes -= weight(key, &None);
        }
    }

    /// Takes in a write that was committed elsewhere.
    pub fn restore(&mut self, key: &[u8], value: Option<&[u8]>) {
        let key = Key::new(key);
        let id = self.assume(&key, |hides| Slot { hides, ..Slot::default() });
        self.put_value(id, value.map(Value::from_slice));
        self.slots[id as usize].epoch = self.epoch - 1;
        self.drop_if_void(&key, id);
    }

    fn committed_value(&self, id: SlotId) -> Option<&Value> {
        let slot = self.slot(id);
        if slot.epoch == self.epoch { &self.changes[slot.change as usize].2 } else { slot }.value.as_ref()
    }

    pub(super) fn committed(&self, key: &[u8]) -> Result<Option<Value>> {
        match self.index.get(key) {
            Some(id) => Ok(self.committed_value(*id).cloned()),
            None => self.beneath(key, key).map_or(Ok(None), |shelf| shelf.get(key)),
        }
    }

    pub(super) fn committed_range<'a>(
        &'a self,
        from: &[u8],
        to: Option<&'a [u8]>,
    ) -> impl Iterator<Item = (&'a Key, Option<&'a Value>)> + use<'a> {
        let keys = self.index.range::<[u8], _>((Bound::Included(from), Bound::Unbounded));
        keys.take_while(move |(key, _)| to.is_none_or(|to| key[..] < *to))
            .map(|(key, id)| (key, self.committed_value(*id)))
    }

    pub(super) fn unsaved(&self) -> impl Iterator<Item = (&Key, Option<&[u8]>)> {
        assert!(self.changes.is_empty(), "only committed writes may reach the disk");
        let slots = self.index.iter().map(|(key, id)| (key, self.slot(*id)));
        slots
            .filter(|(_, slot)| slot.epoch >= self.first_unsaved)
            .map(|(key, slot)| (key, slot.value.as_deref()))
    }

    /// With the disk's new `ceilings`, it lets go of everything.
    pub(super) fn mark_saved(&mut self, ceilings: Option<Vec<Key>>) {
        // Restored writes take the epoch before the open one, which must count as unsaved.
        self.first_unsaved = self.epoch;
        self.epoch += 1;
        if let Some(ceilings) = ceilings {
            (self.index, self.slots, self.vacant, self.changes, self.bytes) = Default::default();
            self.ceilings = ceilings;
            return;
        }
        self.index.retain(|key, id| {
            let slot = &mut self.slots[*id as usize];
            slot.hides = slot.value.is_some();
            if !slot.hides {
                self.bytes -= weight(key, &None);
                self.vacant.push(*id);
            }
            slot.hides
        });
    }
}
