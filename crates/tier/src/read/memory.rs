//! What has been downloaded and what is on its way, within one bound.
//!
//! An entry is pinned only while it is downloaded or waited for, and a reader holds no pin while it waits
//! for room. So readers never wait for each other in a circle, and whoever waits for a download gets it.

use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::entries::{Entries, Key, Limits, Outcome};
use crate::TierError;

/// Entries that nobody has used for between this long and twice as long are dropped.
const IDLE: Duration = Duration::from_secs(15);
/// So that a fetch that did not wait learns of a failure, and a client that retries at once costs little.
const FAILURE_LASTS: Duration = Duration::from_secs(1);

pub struct Memory {
    entries: Mutex<Entries>,
    /// Readers get room in the order in which they asked, so that a large download does not starve.
    queue: tokio::sync::Mutex<()>,
    freed: Notify,
}

/// A part of an object, and the memory that it is expected to take.
pub struct Part {
    pub object: Arc<str>,
    pub bytes: Range<u64>,
    pub size: u64,
}

impl Part {
    pub fn whole(object: Arc<str>, size: u64) -> Part {
        Part { object, bytes: 0..u64::MAX, size }
    }
}

pub trait Content: Any + Send + Sync {
    /// The memory that it takes.
    fn size(&self) -> u64;

    /// Where in its object it ends, which may be before the end of its part.
    fn end(&self) -> u64 {
        u64::MAX
    }
}

pub trait Download<T>: Future<Output = Result<T, TierError>> + Send + 'static {}
impl<T, F: Future<Output = Result<T, TierError>> + Send + 'static> Download<T> for F {}

pub struct Found<T> {
    pub content: Arc<T>,
    /// Some reader has had to wait for it.
    pub is_late: bool,
}

/// What `peek` found.
pub struct Seen<T> {
    pub end: u64,
    /// `None` while it is on its way, or if its download failed.
    pub content: Option<Arc<T>>,
}

/// Keeps an entry from being evicted.
struct Pin {
    memory: Arc<Memory>,
    key: Key,
    id: u64,
}

struct Joined {
    outcome: watch::Receiver<Outcome>,
    is_late: bool,
    pin: Pin,
}

impl Memory {
    pub fn new(limits: Limits) -> Arc<Memory> {
        let entries = Mutex::new(Entries::new(limits));
        Arc::new(Memory { entries, queue: tokio::sync::Mutex::new(()), freed: Notify::new() })
    }

    pub fn configure(&self, limits: Limits) {
        self.entries.lock().set_limits(limits);
        self.freed.notify_one();
    }

    pub fn capacity(&self) -> u64 {
        self.entries.lock().limits().bytes
    }

    pub fn used(&self) -> u64 {
        self.entries.lock().used()
    }

    /// The entry that holds the start of `part`. Its download goes on when this future is dropped.
    pub async fn get<T: Content, D: Download<T>>(
        self: &Arc<Self>,
        part: Part,
        download: impl Fn() -> D,
    ) -> Result<Found<T>, TierError> {
        loop {
            let joined = self.join(&mut self.entries.lock(), &part);
            let Joined { mut outcome, is_late, pin } = match joined {
                Some(joined) => joined,
                None => self.admit(&part, &download).await,
            };
            let outcome = outcome.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
            match outcome.map(|outcome| outcome.map(downcast::<T>)) {
                Some(Ok(content)) if part.bytes.start < content.end() => {
                    return Ok(Found { content, is_late });
                }
                Some(Err(error)) if pin.key.position == part.bytes.start => return Err(error),
                // The damage may lie in an earlier part of a larger download.
                Some(_) => {}
                // Tasks are dropped only when the process, or the simulated host, is ending.
                None => std::future::pending().await,
            }
        }
    }

    pub fn peek<T: Content>(&self, object: &Arc<str>, position: u64) -> Option<Seen<T>> {
        let mut entries = self.entries.lock();
        let (_, entry) = entries.holding(object, position)?;
        let content = entry.outcome.borrow().clone().and_then(Result::ok).map(downcast);
        Some(Seen { end: entry.end, content })
    }

    /// Where the first entry of `object` from `position` on begins.
    pub fn next_entry(&self, object: &Arc<str>, position: u64) -> Option<u64> {
        self.entries.lock().first_from(object, position)
    }

    /// Starts a download that nobody waits for yet, if there is room to spare.
    pub fn prefetch<T: Content>(self: &Arc<Self>, part: Part, download: impl Download<T>) -> bool {
        let Ok(_turn) = self.queue.try_lock() else { return false };
        let mut entries = self.entries.lock();
        if entries.holding(&part.object, part.bytes.start).is_some() || !entries.make_room_ahead(part.size) {
            return false;
        }
        let start = self.start(&mut entries, &part);
        drop(entries);
        start.spawn(download);
        true
    }

    fn join(self: &Arc<Self>, entries: &mut Entries, part: &Part) -> Option<Joined> {
        let (key, entry) = entries.holding(&part.object, part.bytes.start)?;
        let (key, has_failed) = (key.clone(), matches!(*entry.outcome.borrow(), Some(Err(_))));
        let is_stale = || entry.finished_at.is_some_and(|at| at.elapsed() >= FAILURE_LASTS);
        if has_failed && (key.position != part.bytes.start || is_stale()) {
            entries.remove(&key);
            return None;
        }
        let pin = self.pin(entries, key);
        let entry = entries.reach(&pin.key);
        Some(Joined { outcome: entry.outcome.clone(), is_late: entry.is_late, pin })
    }

    async fn admit<T: Content, D: Download<T>>(
        self: &Arc<Self>,
        part: &Part,
        download: &impl Fn() -> D,
    ) -> Joined {
        let _turn = self.queue.lock().await;
        loop {
            {
                let mut entries = self.entries.lock();
                if let Some(joined) = self.join(&mut entries, part) {
                    return joined;
                }
                if entries.make_room(part.size) {
                    let start = self.start(&mut entries, part);
                    let joined = self.join(&mut entries, part).expect("it was just added");
                    drop(entries);
                    start.spawn(download());
                    return joined;
                }
            }
            self.freed.notified().await;
        }
    }

    fn start(self: &Arc<Self>, entries: &mut Entries, part: &Part) -> Start {
        let key = Key { object: part.object.clone(), position: part.bytes.start };
        let (sender, outcome) = watch::channel(None);
        let needs_sweeper = entries.insert(key.clone(), part.bytes.end, part.size, outcome);
        Start { sender, needs_sweeper, pin: self.pin(entries, key) }
    }

    fn pin(self: &Arc<Self>, entries: &mut Entries, key: Key) -> Pin {
        Pin { memory: self.clone(), id: entries.pin(&key), key }
    }
}

fn downcast<T: Content>(content: Arc<dyn Any + Send + Sync>) -> Arc<T> {
    content.downcast().expect("an object is of one kind")
}

/// An entry whose download is about to begin.
struct Start {
    sender: watch::Sender<Outcome>,
    needs_sweeper: bool,
    pin: Pin,
}

impl Start {
    fn spawn<T: Content>(self, download: impl Download<T>) {
        let Start { sender, needs_sweeper, pin } = self;
        if needs_sweeper {
            tokio::spawn(sweep(Arc::downgrade(&pin.memory)));
        }
        tokio::spawn(async move {
            let outcome = download.await;
            let (end, size) =
                outcome.as_ref().map_or((u64::MAX, 0), |content| (content.end(), content.size()));
            pin.memory.entries.lock().finish(&pin.key, end, size);
            sender.send_replace(Some(outcome.map(|content| Arc::new(content) as _)));
        });
    }
}

async fn sweep(memory: Weak<Memory>) {
    loop {
        tokio::time::sleep(IDLE).await;
        if !memory.upgrade().is_some_and(|memory| memory.entries.lock().sweep(IDLE)) {
            return;
        }
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        self.memory.entries.lock().unpin(&self.key, self.id);
        self.memory.freed.notify_one();
    }
}
