//! Closing a directory, and the mark which tells the next start that nothing was lost.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::join_all;
use kasen_wire::TopicPartition;
use serde::{Deserialize, Serialize};

use super::LogDirectory;
use super::slots::Slot;
use crate::volume::{CLEAN_SHUTDOWN_FILE, THREADS};
use crate::{Log, LogError, format};

/// Earlier versions left the mark empty, which names no run.
#[derive(Serialize, Deserialize)]
struct Mark {
    run: Option<i64>,
    /// A log that never held a record has no folder, so only this tells it from one that has gone missing.
    logs_with_records: Vec<(String, i32)>,
}

/// What the mark says of the run that left it.
#[derive(Default)]
pub struct LastRun {
    number: Option<i64>,
    missing: BTreeSet<TopicPartition>,
}

impl LastRun {
    pub fn read(mark: &[u8], logs: &BTreeMap<TopicPartition, Slot>) -> Option<LastRun> {
        let Mark { run, logs_with_records } = format::decode(mark).ok()?;
        let expected = logs_with_records.into_iter().map(|(topic, index)| TopicPartition::new(topic, index));
        Some(LastRun { number: run, missing: expected.filter(|name| !logs.contains_key(name)).collect() })
    }
}

impl LogDirectory {
    pub fn was_closed_cleanly(&self) -> bool {
        self.was_closed_cleanly
    }

    /// What was given to `close_run`, if that succeeded and no log has gone missing since.
    pub fn intact_run(&self) -> Option<i64> {
        self.last_run.number.filter(|_| self.last_run.missing.is_empty())
    }

    /// Whether this log had records at the last clean shutdown, and was gone at the start.
    pub fn has_lost(&self, name: &TopicPartition) -> bool {
        self.last_run.missing.contains(name)
    }

    /// Flushes and closes every log, marks the shutdown as clean if that worked, and unlocks.
    pub async fn close(&self) -> Result<(), LogError> {
        self.close_run(None).await
    }

    /// Like `close`, and leaves the number of this run in the mark.
    pub async fn close_run(&self, run: Option<i64>) -> Result<(), LogError> {
        if self.is_closed.send_replace(true) {
            return Ok(());
        }
        let closed = self.close_logs(true).await;
        let (is_clean, logs_with_records) = {
            let slots = self.slots.by_name.lock();
            let used =
                slots.iter().filter(|(_, slot)| slot.log.as_ref().is_none_or(|log| log.offsets().end.0 > 0));
            // A log that was not opened after a crash may still have a torn tail.
            let is_clean = slots.values().all(|slot| slot.log.is_some() || slot.is_clean);
            (is_clean, used.map(|(name, _)| (name.topic.to_string(), name.partition)).collect())
        };
        let (volume, lock) = (self.volume.clone(), self.lock.lock().take());
        let mark = move || {
            let _lock = lock;
            closed?;
            let (path, bytes) =
                (volume.path.join(CLEAN_SHUTDOWN_FILE), format::encode(&Mark { run, logs_with_records }));
            let write = || volume.fs().replace(&path, &bytes).map_err(|e| volume.fault("write", &path, e));
            if is_clean { volume.check_present().and_then(|()| volume.with_reserve(write)) } else { Ok(()) }
        };
        self.pool().run(mark).await
    }

    /// Lets go of a failed directory without writing to it. Once this returns, it can be opened again.
    pub async fn abandon(&self) {
        self.is_closed.send_replace(true);
        // Nothing is flushed, so nothing can fail.
        let _ = self.close_logs(false).await;
        self.lock.lock().take();
    }

    async fn close_logs(&self, keep_data: bool) -> Result<(), LogError> {
        self.slots.idle().await;
        let logs = self.slots.open_logs();
        let close_all =
            move |logs: Vec<Arc<Log>>| logs.iter().map(|log| log.close(keep_data)).fold(Ok(()), Result::and);
        let shares = logs.chunks(logs.len().div_ceil(THREADS).max(1)).map(Vec::from);
        let jobs: Vec<_> = shares.map(|logs| self.pool().run(move || close_all(logs))).collect();
        join_all(jobs).await.into_iter().collect()
    }
}
