//! Keeps the number of open segments within a limit, by closing those that were not used lately.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use kasen_env::File;
use parking_lot::Mutex;

use crate::segment::SegmentFile;

/// Oldest first. A file that was used since its last turn gets another.
#[derive(Default)]
pub struct OpenFiles(Mutex<VecDeque<Opening>>);

struct Opening {
    segment: Weak<SegmentFile>,
    handle: Weak<dyn File>,
}

impl OpenFiles {
    /// Files that are being read, written or sent stay open, so they can exceed `limit` for a moment.
    pub fn admit(&self, segment: &Arc<SegmentFile>, handle: &Arc<dyn File>, limit: usize) {
        let mut queue = self.0.lock();
        for _ in 0..2 * queue.len() {
            if queue.len() < limit {
                break;
            }
            let Some(oldest) = queue.pop_front() else { break };
            let is_open = oldest.handle.strong_count() > 0;
            if is_open && oldest.segment.upgrade().is_some_and(|segment| !segment.close_if_unused()) {
                queue.push_back(oldest);
            }
        }
        queue.push_back(Opening { segment: Arc::downgrade(segment), handle: Arc::downgrade(handle) });
    }
}
