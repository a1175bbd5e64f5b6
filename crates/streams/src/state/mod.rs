//! One task's state: an ordered map of bytes.
//!
//! Each of the task's lanes has a [`Cache`] of its own key groups, which holds uncommitted writes and committed
//! ones that are not saved yet. Beneath them lies one [`Shelf`] on disk, with committed writes only.

mod cache;
mod disk;
mod key;
mod read;

use std::sync::Arc;

use itertools::Itertools;
use parking_lot::{RwLock, RwLockReadGuard};

pub(crate) use cache::Cache;
pub(crate) use disk::{Disk, Marker, Shelf};
pub(crate) use key::{Entry, Key, PREFIX_BYTES, Prefix, Value, read_time, stamp, unstamp};
pub(crate) use read::{Limit, Reader, Space, StateId};

use crate::Result;
use crate::data::KeyGroup;

pub(crate) struct State {
    pub lanes: Vec<RwLock<Cache>>,
    shelf: Option<Arc<Shelf>>,
}

impl State {
    pub fn new(lanes: usize, shelf: Option<Shelf>) -> Result<State> {
        let shelf = shelf.map(Arc::new);
        let ceilings = shelf.as_deref().map(Shelf::ceilings).transpose()?.unwrap_or_default();
        let cache = |lane| RwLock::new(Cache::new(lane, lanes, shelf.clone(), ceilings.clone()));
        Ok(State { lanes: (0..lanes).map(cache).collect(), shelf })
    }

    pub fn lane_of(&self, key: &[u8]) -> &RwLock<Cache> {
        &self.lanes[KeyGroup::at_end_of(key).lane(self.lanes.len())]
    }

    pub fn memory_bytes(&self) -> usize {
        self.lanes.iter().map(|cache| cache.read().bytes()).sum()
    }

    pub fn is_on_disk(&self) -> bool {
        self.shelf.is_some()
    }

    pub fn committed(&self, key: &[u8]) -> Result<Option<Value>> {
        self.lane_of(key).read().committed(key)
    }

    /// The committed entries from `from` on, and before `to`.
    pub fn scan_committed(&self, from: &[u8], to: Option<&[u8]>, limit: Limit) -> Result<Vec<Entry>> {
        let caches = self.read_all();
        let cached = caches.iter().map(|cache| cache.committed_range(from, to)).kmerge_by(|a, b| a.0 < b.0);
        let shelf = self.shelf.as_ref().filter(|_| !caches.iter().all(|cache| cache.is_complete()));
        read::merge(cached, shelf.into_iter().flat_map(|shelf| shelf.range(from, to)), limit)
    }

    pub fn commit(&self) {
        // All at once, so that a scan sees a whole commit.
        let mut caches = Vec::from_iter(self.lanes.iter().map(RwLock::write));
        caches.iter_mut().for_each(|cache| cache.commit());
    }

    pub fn roll_back(&self) {
        self.lanes.iter().for_each(|cache| cache.write().roll_back());
    }

    /// Writes what is committed to the disk, and perhaps empties the caches. Nothing may be uncommitted.
    pub fn save(&self, marker: &Marker, evict: bool) -> Result<()> {
        let Some(shelf) = &self.shelf else { return Ok(()) };
        shelf.await_compaction()?;
        let (caches, mut writing) = (self.read_all(), shelf.start_writing(marker)?);
        for (key, value) in caches.iter().map(|cache| cache.unsaved()).kmerge_by(|a, b| a.0 < b.0) {
            writing.push(key, value)?;
        }
        writing.finish()?;
        drop(caches);
        let ceilings = evict.then(|| shelf.ceilings()).transpose()?;
        self.lanes.iter().for_each(|cache| cache.write().mark_saved(ceilings.clone()));
        Ok(())
    }

    fn read_all(&self) -> Vec<RwLockReadGuard<'_, Cache>> {
        self.lanes.iter().map(RwLock::read).collect()
    }
}

#[cfg(test)]
mod tests;
