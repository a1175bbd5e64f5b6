//! What each folder name stands for, and that only one job at a time works on it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kasen_wire::{TopicId, TopicPartition};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{LogDirectory, Stamp};
use crate::{Log, LogError, LogId};

#[derive(Clone)]
pub struct Slot {
    /// Zero if the folder has lost every file that names it.
    pub topic_id: TopicId,
    pub stamp: Stamp,
    pub log: Option<Arc<Log>>,
    /// The files are as a clean shutdown left them.
    pub is_clean: bool,
}

impl Slot {
    pub fn open(log: &Arc<Log>, stamp: Stamp) -> Slot {
        Slot { topic_id: log.id().topic_id, stamp, log: Some(log.clone()), is_clean: false }
    }

    /// A folder that has lost its topic id is known by its name alone.
    pub fn may_be(&self, id: &LogId) -> bool {
        self.topic_id == id.topic_id || self.topic_id.is_zero()
    }
}

pub struct Slots {
    pub by_name: Mutex<BTreeMap<TopicPartition, Slot>>,
    /// Taken before `by_name`.
    busy: Mutex<BTreeSet<TopicPartition>>,
    released: Notify,
}

impl Slots {
    pub fn new(by_name: BTreeMap<TopicPartition, Slot>) -> Slots {
        Slots { by_name: Mutex::new(by_name), busy: Mutex::default(), released: Notify::new() }
    }

    pub fn open_logs(&self) -> Vec<Arc<Log>> {
        self.by_name.lock().values().filter_map(|slot| slot.log.clone()).collect()
    }

    pub async fn idle(&self) {
        loop {
            let released = self.released.notified();
            if self.busy.lock().is_empty() {
                return;
            }
            released.await;
        }
    }

    fn put(&self, name: &TopicPartition, slot: Option<Slot>) {
        match slot {
            Some(slot) => self.by_name.lock().insert(name.clone(), slot),
            None => self.by_name.lock().remove(name),
        };
    }
}

impl LogDirectory {
    /// Once no job is busy with the slot, lets `answer` look at it. If that gives none, runs `work` on the pool.
    pub(super) async fn with_slot<T: Send + 'static>(
        &self,
        name: &TopicPartition,
        answer: impl FnOnce(&mut Option<Slot>) -> Option<T>,
        work: impl FnOnce(&mut Option<Slot>) -> Result<T, LogError> + Send + 'static,
    ) -> Result<T, LogError> {
        let mut slot = loop {
            let released = self.slots.released.notified();
            {
                let mut busy = self.slots.busy.lock();
                if *self.is_closed.borrow() {
                    return Err(LogError::Closed);
                }
                if !busy.contains(name) {
                    let mut slot = self.slots.by_name.lock().get(name).cloned();
                    if let Some(answer) = answer(&mut slot) {
                        self.slots.put(name, slot);
                        return Ok(answer);
                    }
                    busy.insert(name.clone());
                    break slot;
                }
            }
            released.await;
        };
        let (slots, name) = (self.slots.clone(), name.clone());
        let job = move || {
            let outcome = work(&mut slot);
            slots.put(&name, slot);
            slots.busy.lock().remove(&name);
            slots.released.notify_waiters();
            outcome
        };
        self.pool().run(job).await
    }
}
