//! Copying closed segments to the bucket.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use kasen_log::{Log, SegmentInfo};
use kasen_wire::records::{BatchHeader, batches};
use kasen_wire::{Offset, Timestamp};
use tokio::time::Instant;

use super::{Archive, Draft};
use crate::TierError;
use crate::format::{self, Kind, Label, MAX_OBJECT_BYTES, Object, Piece, Root};

// An upload stops after the object that reaches any of these, so that its progress gets committed.
const MAX_BYTES: u64 = 128 << 20;
const MAX_OBJECTS: usize = 256;
const MAX_TIME: Duration = Duration::from_secs(10);

/// How far an upload has come.
struct Progress {
    objects: Vec<Object>,
    end: Offset,
    began: Instant,
}

impl Progress {
    fn is_enough(&self) -> bool {
        self.objects.len() >= MAX_OBJECTS
            || self.objects.iter().map(|object| object.size).sum::<u64>() >= MAX_BYTES
            || !self.objects.is_empty() && self.began.elapsed() >= MAX_TIME
    }
}

impl Archive {
    /// Adds `offsets`, or a first part of them. They must be stable, end between batches, and begin at the
    /// bucket's end, or at the partition's `start` if that is later.
    pub async fn upload(
        &mut self,
        log: &Log,
        offsets: Range<Offset>,
        start: Offset,
        label: &Label,
    ) -> Result<Draft, TierError> {
        let old = self.root();
        let start = old.as_ref().map_or(start, |old| old.start.max(start));
        let next = old.as_ref().map_or(start, |old| old.end.max(start));
        if offsets.start != next || offsets.is_empty() {
            let cause = format!("the next upload must begin at {next} and hold at least one offset");
            return Err(self.unfit(offsets.start, cause));
        }
        let mut progress = Progress { objects: Vec::new(), end: offsets.start, began: Instant::now() };
        match self.upload_objects(log, offsets.end, &mut progress).await {
            Err(error) if progress.objects.is_empty() => return Err(error),
            // Or a store that fails now and then would never let a long upload through.
            Err(error) => tracing::debug!(%error, "an upload stops early"),
            Ok(()) => {}
        }
        let Progress { mut objects, end, .. } = progress;
        let (state, last_epoch) = (log.snapshot_at(end).await?, log.epoch_before(end));
        let snapshot = self.put(Kind::Snapshot, format::encode(&&state[..])).await?;

        let (pages, compaction) =
            old.map(|old| (old.pages.clone(), old.compaction.clone())).unwrap_or_default();
        let (label, written_at) = (label.clone(), Timestamp::NONE);
        let mut root = Root { label, written_at, start, end, last_epoch, snapshot, pages, compaction };
        self.drop_deleted(&mut root).await?;
        if let Some(last) = root.pages.last().filter(|_| !objects.is_empty()) {
            match self.take_page(last).await {
                Ok(earlier) => {
                    objects.splice(..0, earlier);
                    root.pages.pop();
                }
                // It stays listed, so that its readers get the error. New records begin a new page.
                Err(error) if error.is_loss() => tracing::error!(%error, "cannot add to the last page"),
                Err(error) => return Err(error),
            }
        }
        root.pages.extend(self.write_pages(objects).await?);
        self.draft(root).await
    }

    /// No object spans two segments, so that retention is as fine in the bucket as on disk.
    async fn upload_objects(
        &mut self,
        log: &Log,
        end: Offset,
        progress: &mut Progress,
    ) -> Result<(), TierError> {
        let segments = log.closed_segments();
        while progress.end < end && !progress.is_enough() {
            let segment = segments.get(segments.partition_point(|segment| segment.end <= progress.end));
            let until = segment.map_or(end, |segment: &SegmentInfo| segment.end.min(end));
            let arrived = segment.map_or(Timestamp(self.tier.env.clock.now_ms()), |it| it.newest_time);
            // Before the records: compaction forgets an abort only after it has removed them.
            let aborted = log.aborted(progress.end..until).await?;
            while progress.end < until && !progress.is_enough() {
                let Some(batches) = self.read_batches(log, progress.end..until).await? else {
                    progress.end = until;
                    break;
                };
                self.tier.copy_pace.admit(batches.len() as u64).await;
                let object = self.write_object(Piece { batches, aborted: aborted.clone(), arrived }).await?;
                progress.end = object.offsets.end;
                progress.objects.push(object);
            }
        }
        Ok(())
    }

    /// As many as one object takes. `None` if compaction has left none.
    async fn read_batches(&self, log: &Log, offsets: Range<Offset>) -> Result<Option<Bytes>, TierError> {
        let (mut parts, mut size, mut from) = (Vec::new(), 0, offsets.start);
        while from < offsets.end && size < MAX_OBJECT_BYTES {
            let part = log.read_bytes(from, offsets.end, MAX_OBJECT_BYTES - size).await?;
            let Some(Ok(last)) = batches(&part).last() else { break };
            if size > 0 && size + part.len() > MAX_OBJECT_BYTES {
                break;
            }
            (size, from) = (size + part.len(), last.next_offset());
            parts.push(part);
        }
        if parts.len() > 1 {
            return Ok(Some(self.tier.pool.run(move || parts.concat().into()).await));
        }
        if parts.is_empty() {
            self.check_gap(log, offsets).await?;
        }
        Ok(parts.pop())
    }

    /// A log that was cut short, or a batch across the end, also reads as nothing.
    async fn check_gap(&self, log: &Log, offsets: Range<Offset>) -> Result<(), TierError> {
        let end = log.offsets().end;
        let next = log.read_bytes(offsets.start, end, 1).await?;
        let resumes_at = BatchHeader::parse(&next).map_or(end, |batch| batch.base_offset());
        if resumes_at < offsets.end {
            return Err(self.unfit(offsets.start, format!("no batch of the log ends at {}", offsets.end)));
        }
        Ok(())
    }
}
