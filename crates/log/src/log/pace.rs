//! The disk's work around a log that grows: writeback behind it, and blocks set aside before it.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use kasen_env::File;
use kasen_wire::Timestamp;

use super::Log;
use super::writer::Writer;

/// Dirty pages go to the disk in steps of this size, long before the kernel would stall the writer.
const STEP_BYTES: u64 = 8 << 20;
/// Only a log that fills a step this fast gets blocks ahead, so that many slow ones do not hoard the disk.
const BUSY_STEP: Duration = Duration::from_secs(1);
const STEPS_AHEAD: u64 = 2;

#[derive(Default)]
pub struct Pace {
    step_began: Option<Timestamp>,
    has_preallocated: bool,
}

impl Pace {
    pub fn is_busy(&self, now: Timestamp) -> bool {
        self.step_began.is_some_and(|began| now.since(began) <= BUSY_STEP)
    }
}

impl Log {
    pub(super) fn keep_pace(
        &self,
        pace: &mut Pace,
        file: &Arc<dyn File>,
        written: Range<u64>,
        now: Timestamp,
    ) {
        if written.start == 0 {
            pace.step_began = Some(now);
        }
        let filled = written.start - written.start % STEP_BYTES..written.end - written.end % STEP_BYTES;
        if filled.is_empty() {
            return;
        }
        let (log, is_busy, file) = (self.shared(), pace.is_busy(now), file.clone());
        pace.step_began = Some(now);
        self.volume.pool.spawn(move || {
            if is_busy {
                log.preallocate();
            }
            file.start_writeback(filled);
        });
    }

    /// Under the writer's lock, so that an I/O thread does not wait for the file's.
    fn preallocate(&self) {
        let mut writer = self.writer.lock();
        if !self.state.lock().is_closed
            && let Some((file, size)) = self.whole_active_file(&writer)
        {
            let end = size - size % STEP_BYTES + STEPS_AHEAD * STEP_BYTES;
            file.preallocate(size..end.min(self.config.load().segment_bytes));
            writer.pace.has_preallocated = true;
        }
    }

    /// May wait for the disk. A failure only leaves the blocks to go with their segment.
    pub(super) fn free_preallocation(&self, writer: &mut Writer) {
        if std::mem::take(&mut writer.pace.has_preallocated)
            && let Some((file, size)) = self.whole_active_file(writer)
        {
            let _ = file.set_size(size);
        }
    }

    /// With its size. `None` if it is empty, or has bytes after its last batch that others are to remove.
    fn whole_active_file(&self, writer: &Writer) -> Option<(Arc<dyn File>, u64)> {
        let state = self.state.lock();
        let (active, is_whole) = (state.active().view(), !state.is_cutting && !writer.is_ragged);
        drop(state);
        let file = (is_whole && active.summary.size > 0).then(|| active.file.open(&self.volume).ok())??;
        Some((file, active.summary.size))
    }
}
