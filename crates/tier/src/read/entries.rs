//! The cache's books: what it holds, and what gives way to what.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use crate::TierError;

/// For an entry's key and books, so that tiny objects are bounded too.
const OVERHEAD_BYTES: u64 = 512;
/// What was prefetched for a reader that has been away this long gives way to another's prefetch.
const ABANDONED_AFTER: Duration = Duration::from_secs(5);

/// `None` until the download has ended.
pub type Outcome = Option<Result<Arc<dyn Any + Send + Sync>, TierError>>;

#[derive(Clone, Copy)]
pub struct Limits {
    pub bytes: u64,
    pub downloads: usize,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub object: Arc<str>,
    pub position: u64,
}

/// In the order of eviction: what has been read goes before what a reader is yet to reach.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Reached,
    Ahead,
}

pub struct Entry {
    /// The position in the object after its last byte.
    pub end: u64,
    pub outcome: watch::Receiver<Outcome>,
    pub finished_at: Option<Instant>,
    /// A reader reached it before it had arrived.
    pub is_late: bool,
    size: u64,
    need: Need,
    /// Tells it from a failed entry with the same key, to which a pin may still refer.
    id: u64,
    pins: usize,
    /// When its last pin went.
    tick: u64,
    used_at: Instant,
}

pub struct Entries {
    limits: Limits,
    all: BTreeMap<Key, Entry>,
    unpinned: BTreeMap<(Need, u64), Key>,
    used: u64,
    /// The part of `used` that no reader has reached.
    ahead: u64,
    downloads: usize,
    ticks: u64,
    has_sweeper: bool,
}

impl Entries {
    pub fn new(limits: Limits) -> Entries {
        let (all, unpinned) = Default::default();
        Entries { limits, all, unpinned, used: 0, ahead: 0, downloads: 0, ticks: 0, has_sweeper: false }
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    pub fn set_limits(&mut self, limits: Limits) {
        self.limits = limits;
        self.shrink_to(limits.bytes);
    }

    pub fn used(&self) -> u64 {
        self.used
    }

    /// Looking at an entry keeps it from counting as idle.
    pub fn holding(&mut self, object: &Arc<str>, position: u64) -> Option<(&Key, &Entry)> {
        let last = self.all.range_mut(..=Key { object: object.clone(), position }).next_back();
        let (key, entry) = last.filter(|(key, entry)| key.object == *object && position < entry.end)?;
        entry.used_at = Instant::now();
        Some((key, entry))
    }

    pub fn first_from(&self, object: &Arc<str>, position: u64) -> Option<u64> {
        let (key, _) = self.all.range(Key { object: object.clone(), position }..).next()?;
        (key.object == *object).then_some(key.position)
    }

    /// Evicts only if that is enough. A download that is larger than the cache gets all of it.
    pub fn make_room(&mut self, size: u64) -> bool {
        let target = self.limits.bytes.saturating_sub(size + OVERHEAD_BYTES);
        self.downloads < self.limits.downloads.max(1) && self.evict_to(target, |_| true)
    }

    /// Prefetching gets half of each limit, so that it never displaces what readers are working on.
    pub fn make_room_ahead(&mut self, size: u64) -> bool {
        let size = size + OVERHEAD_BYTES;
        let Some(target) = (self.limits.bytes / 2).checked_sub(size) else { return false };
        if self.downloads >= self.limits.downloads / 2 {
            return false;
        }
        while self.ahead > target {
            let mut ahead = self.unpinned.range((Need::Ahead, 0)..).map(|(_, key)| key);
            let abandoned = ahead.find(|key| self.all[*key].used_at.elapsed() >= ABANDONED_AFTER);
            let Some(key) = abandoned.cloned() else { return false };
            self.remove(&key);
        }
        self.evict_to(self.limits.bytes - size, |entry| entry.need == Need::Reached)
    }

    /// Adds an entry whose download begins. Returns whether the caller must start a sweeper.
    pub fn insert(&mut self, key: Key, end: u64, size: u64, outcome: watch::Receiver<Outcome>) -> bool {
        self.ticks += 1;
        let entry = Entry {
            end,
            outcome,
            finished_at: None,
            is_late: false,
            size: size + OVERHEAD_BYTES,
            need: Need::Ahead,
            id: self.ticks,
            pins: 0,
            tick: self.ticks,
            used_at: Instant::now(),
        };
        self.used += entry.size;
        self.ahead += entry.size;
        self.downloads += 1;
        assert!(self.all.insert(key, entry).is_none(), "one download serves all readers");
        !std::mem::replace(&mut self.has_sweeper, true)
    }

    /// A failed download stays, with no size, so that it is not prefetched over and over.
    pub fn finish(&mut self, key: &Key, end: u64, size: u64) {
        let (entry, size) = (self.all.get_mut(key).expect("its download pins it"), size + OVERHEAD_BYTES);
        self.used = self.used - entry.size + size;
        if entry.need == Need::Ahead {
            self.ahead = self.ahead - entry.size + size;
        }
        (entry.size, entry.end, entry.finished_at) = (size, entry.end.min(end), Some(Instant::now()));
        self.downloads -= 1;
        self.shrink_to(self.limits.bytes);
    }

    pub fn remove(&mut self, key: &Key) {
        if let Some(entry) = self.all.remove(key) {
            self.used -= entry.size;
            if entry.need == Need::Ahead {
                self.ahead -= entry.size;
            }
            self.unpinned.remove(&(entry.need, entry.tick));
        }
    }

    /// Returns the entry's id.
    pub fn pin(&mut self, key: &Key) -> u64 {
        let entry = self.all.get_mut(key).expect("the caller has just seen it");
        entry.pins += 1;
        self.unpinned.remove(&(entry.need, entry.tick));
        entry.id
    }

    /// The entry must be pinned.
    pub fn reach(&mut self, key: &Key) -> &Entry {
        let entry = self.all.get_mut(key).expect("it is pinned");
        if std::mem::replace(&mut entry.need, Need::Reached) == Need::Ahead {
            self.ahead -= entry.size;
        }
        entry.is_late |= entry.finished_at.is_none();
        entry
    }

    pub fn unpin(&mut self, key: &Key, id: u64) {
        let Some(entry) = self.all.get_mut(key).filter(|entry| entry.id == id) else { return };
        entry.pins -= 1;
        if entry.pins == 0 {
            self.ticks += 1;
            (entry.tick, entry.used_at) = (self.ticks, Instant::now());
            self.unpinned.insert((entry.need, entry.tick), key.clone());
            self.shrink_to(self.limits.bytes);
        }
    }

    /// Drops what has gone unused for `idle`. Returns whether the sweeper must go on.
    pub fn sweep(&mut self, idle: Duration) -> bool {
        let stale = self.unpinned.values().filter(|key| self.all[key].used_at.elapsed() >= idle);
        for key in stale.cloned().collect::<Vec<_>>() {
            self.remove(&key);
        }
        self.has_sweeper = !self.all.is_empty();
        self.has_sweeper
    }

    fn evict_to(&mut self, target: u64, gives_way: impl Fn(&Entry) -> bool) -> bool {
        let mut victims =
            self.unpinned.values().map(|key| &self.all[key]).take_while(|entry| gives_way(entry));
        let mut left = self.used;
        while left > target {
            let Some(victim) = victims.next() else { return false };
            left -= victim.size;
        }
        self.shrink_to(target);
        true
    }

    fn shrink_to(&mut self, target: u64) {
        while self.used > target
            && let Some((_, key)) = self.unpinned.pop_first()
        {
            self.remove(&key);
        }
    }
}
