//! One timer for the chores of all logs, so that an idle log needs none of its own.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::Log;

/// Keeps deadlines within what an `Instant` can hold.
const MAX_DELAY: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone, Copy)]
pub enum Chore {
    Flush,
    Checkpoint,
    SaveHint,
    /// A checkpoint, after which unused files are closed. It recurs until the log is idle.
    Visit,
}

#[derive(Default)]
pub struct Agenda {
    queue: Mutex<Queue>,
    has_new_first: Notify,
}

#[derive(Default)]
struct Queue {
    chores: BTreeMap<(Instant, u64), (Weak<Log>, Chore)>,
    added: u64,
}

impl Agenda {
    pub fn add(&self, log: Weak<Log>, chore: Chore, delay: Duration) {
        let mut queue = self.queue.lock();
        queue.added += 1;
        let key = (Instant::now() + delay.min(MAX_DELAY), queue.added);
        queue.chores.insert(key, (log, chore));
        if queue.chores.keys().next() == Some(&key) {
            self.has_new_first.notify_one();
        }
    }

    /// Waits until a chore is due. Only one task may wait at a time.
    pub async fn next(&self) -> (Arc<Log>, Chore) {
        loop {
            match self.take_due() {
                Ok(due) => return due,
                Err(Some(deadline)) => drop(timeout_at(deadline, self.has_new_first.notified()).await),
                Err(None) => self.has_new_first.notified().await,
            }
        }
    }

    fn take_due(&self) -> Result<(Arc<Log>, Chore), Option<Instant>> {
        let mut queue = self.queue.lock();
        while let Some(first) = queue.chores.first_entry() {
            let (deadline, _) = *first.key();
            if deadline > Instant::now() {
                return Err(Some(deadline));
            }
            let (log, chore) = first.remove();
            if let Some(log) = log.upgrade() {
                return Ok((log, chore));
            }
        }
        Err(None)
    }
}
