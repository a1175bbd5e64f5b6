//! What a reader has before it, and how long the log will keep that.

use kasen_wire::records::batches;
use kasen_wire::{Offset, Timestamp};

use super::Log;
use crate::LogError;

const READ_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    /// Without markers, aborted records and what compaction has removed.
    pub records: u64,
    /// The newest time in the first batch that has any of those.
    pub first_time: Option<Timestamp>,
    pub bytes_read: usize,
}

/// When retention takes the segment that holds an offset.
#[derive(Clone, Copy, Debug, Default)]
pub struct Expiry {
    pub at: Option<Timestamp>,
    /// Or once this much more has been appended.
    pub after_bytes: Option<u64>,
}

impl Log {
    /// Counts by batches' headers. Beyond `max_bytes`, or once every offset so far has been a record, the rest is
    /// taken to be like what was read. `until` must be stable.
    pub async fn backlog(&self, from: Offset, until: Offset, max_bytes: usize) -> Result<Backlog, LogError> {
        let (mut backlog, mut next, mut scratch) = (Backlog::default(), from, Vec::new());
        while next < until {
            let bytes = self.read_bytes(next, until, READ_BYTES.min(max_bytes)).await?;
            let read = Vec::from_iter(batches(&bytes).flatten());
            let Some(end) = read.last().map(|batch| batch.next_offset()) else { return Ok(backlog) };
            let aborted = if read.iter().any(|it| it.is_transactional()) {
                self.aborted(next..end).await?
            } else {
                Vec::new()
            };
            for batch in read.iter().filter(|batch| !batch.is_control()) {
                let (id, base) = (batch.producer_id(), batch.base_offset());
                if batch.is_transactional()
                    && aborted
                        .iter()
                        .any(|it| it.producer == id && (it.first_offset..it.marker_offset).contains(&base))
                {
                    continue;
                }
                let count = match base < from {
                    false => batch.record_count().into(),
                    true if batch.record_count() > batch.last_offset_delta() => batch.next_offset() - from,
                    true => batch
                        .records(&mut scratch)
                        .into_iter()
                        .flatten()
                        .flatten()
                        .filter(|it| it.offset >= from)
                        .count() as i64,
                };
                backlog.records += count.unsigned_abs();
                backlog.first_time = backlog.first_time.or((count > 0).then(|| batch.max_timestamp()));
            }
            (next, backlog.bytes_read) = (end, backlog.bytes_read + bytes.len());
            if backlog.bytes_read >= max_bytes || backlog.records == (next - from) as u64 && self.is_plain() {
                break;
            }
        }
        let rest = (until - next).max(0) as f64;
        let by_offsets = rest * backlog.records as f64 / (next - from).max(1) as f64;
        // Compaction thins the old end far more than the new one, whereas records keep their size.
        let by_bytes =
            || self.bytes_from(next) as f64 * backlog.records as f64 / backlog.bytes_read.max(1) as f64;
        backlog.records +=
            if self.config.load().compact { by_bytes().min(rest) } else { by_offsets }.round() as u64;
        Ok(backlog)
    }

    fn is_plain(&self) -> bool {
        !self.config.load().compact && self.state.lock().transactions.is_unused()
    }

    /// Of a tiered log, ask only about offsets that the bucket does not have yet.
    pub fn expiry(&self, offset: Offset) -> Expiry {
        let (config, state) = (self.config.load(), self.state.lock());
        let Some((holder, later)) = state.segments_from(offset).split_first().filter(|_| config.delete)
        else {
            return Expiry::default();
        };
        let is_active = later.is_empty();
        let until_closed =
            if is_active { config.segment_bytes.saturating_sub(holder.summary.size) } else { 0 };
        let after: u64 = later.iter().map(|segment| segment.summary.size).sum();
        Expiry {
            at: config.retention_time.map(|time| holder.summary.newest_time + time),
            after_bytes: config
                .retention_bytes
                .map(|bytes| bytes.saturating_sub(after).saturating_add(until_closed)),
        }
    }
}
