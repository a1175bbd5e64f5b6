//! Finding records by time.

use kasen_wire::records::{Batch, BatchError, Record};
use kasen_wire::{LeaderEpoch, Offset, Timestamp};

use super::Log;
use crate::LogError;
use crate::segment::{Step, View, Walker};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordAt {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub epoch: LeaderEpoch,
}

impl Log {
    /// The first record at or after `time` that is not below the log's start.
    pub async fn offset_for_time(&self, time: Timestamp) -> Result<Option<RecordAt>, LogError> {
        self.offset_for_time_from(time, Offset(0)).await
    }

    /// The same, and not below `from` either.
    pub async fn offset_for_time_from(
        &self,
        time: Timestamp,
        from: Offset,
    ) -> Result<Option<RecordAt>, LogError> {
        self.on_pool(move |log| log.despite_cleanup(|| log.search(time, log.offsets().start.max(from)))).await
    }

    /// The first record with the largest timestamp. As in Kafka, it may lie below the log's start.
    pub async fn max_timestamp(&self) -> Result<Option<RecordAt>, LogError> {
        let search = |log: &Log| {
            let largest = log.state.lock().segments.iter().map(|segment| segment.summary.max_timestamp).max();
            largest.filter(|time| time.0 >= 0).map_or(Ok(None), |time| log.search(time, Offset(0)))
        };
        self.on_pool(move |log| log.despite_cleanup(|| search(log))).await
    }

    fn search(&self, time: Timestamp, mut from: Offset) -> Result<Option<RecordAt>, LogError> {
        loop {
            let (segment, start) = {
                let state = self.state.lock();
                state.check_open()?;
                let mut candidates = state.segments_from(from).iter();
                let Some(segment) = candidates.find(|segment| segment.summary.max_timestamp >= time) else {
                    return Ok(None);
                };
                (segment.view(), segment.index.as_ref().map(|index| index.start_of_search(time, from)))
            };
            let Some(start) = start else {
                self.load_index(&segment)?;
                continue;
            };
            let mut walker = Walker::between(&self.volume, &segment, start, segment.summary.last_boundary())?;
            loop {
                let (_, position) = walker.place();
                match walker.next()? {
                    Step::Batch(batch) if batch.max_timestamp() < time || batch.last_offset() < from => {}
                    Step::Batch(batch) => match first_in(&batch, time, from) {
                        Ok(None) => {}
                        Ok(found) => return Ok(found),
                        Err(_) => return Err(self.unparsable(&segment, position, &batch)),
                    },
                    Step::Damage => {
                        let damage = walker.skip_damage()?;
                        if damage.resumes_at > from {
                            return Err(self.report_damage(damage.error));
                        }
                    }
                    Step::End => break,
                }
            }
            from = segment.summary.end;
        }
    }

    /// The error for a batch whose checksum is right but whose records cannot be read.
    pub(super) fn unparsable(&self, segment: &View, position: u64, batch: &Batch) -> LogError {
        let (first, last) = (batch.base_offset(), batch.last_offset());
        self.report_damage(LogError::Corrupt { path: segment.file.path(), position, first, last })
    }
}

fn first_in(batch: &Batch, time: Timestamp, from: Offset) -> Result<Option<RecordAt>, BatchError> {
    for record in batch.records(&mut Vec::new())? {
        let Record { offset, timestamp, .. } = record?;
        if timestamp >= time && offset >= from {
            return Ok(Some(RecordAt { offset, timestamp, epoch: batch.leader_epoch() }));
        }
    }
    Ok(None)
}
