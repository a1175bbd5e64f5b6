//! Which logs the disk has been failing, and for how long.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use kasen_wire::TopicPartition;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::is_shortage;
use crate::LogError;
use crate::names::partition_of;

/// Clients and followers retry sooner than this, so faults further apart are separate accidents.
const LONGEST_GAP: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Faults {
    streaks: Mutex<BTreeMap<TopicPartition, Streak>>,
    pub noted: Notify,
}

struct Streak {
    first: Instant,
    last: Instant,
    /// Trying again cannot bring the records back.
    is_final: bool,
}

impl Faults {
    pub fn note(&self, root: &Path, error: &LogError) {
        let (path, is_final) = match error {
            LogError::Io { path, cause, .. } if !is_shortage(cause) => {
                (path, cause.kind() == ErrorKind::NotFound)
            }
            LogError::Lost(path) => (path, true),
            _ => return,
        };
        let folder = path.strip_prefix(root).ok().and_then(|rest| rest.iter().next()?.to_str());
        if let Some(partition) = folder.and_then(partition_of) {
            let (now, mut streaks) = (Instant::now(), self.streaks.lock());
            let streak = streaks.entry(partition).or_insert(Streak { first: now, last: now, is_final });
            if now - streak.last > LONGEST_GAP {
                streak.first = now;
            }
            streak.last = now;
            streak.is_final |= is_final;
        }
        self.noted.notify_one();
    }

    /// Whether the log has lost files or records, or has been failing for `patience`.
    pub fn persist_in(&self, partition: &TopicPartition, patience: Duration) -> bool {
        self.streaks.lock().get(partition).is_some_and(|streak| {
            streak.is_final || streak.last - streak.first >= patience && streak.last.elapsed() <= LONGEST_GAP
        })
    }

    pub fn forget(&self, partition: &TopicPartition) {
        self.streaks.lock().remove(partition);
    }
}
