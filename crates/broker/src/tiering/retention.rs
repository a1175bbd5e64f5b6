//! What a tiered partition keeps: in all, which its leader decides, and on each replica's disk.

use kasen_env::planted::{self, Bug};
use kasen_wire::{Offset, Timestamp};

use super::keeper::{HasMore, Pass, Trouble};
use super::leading::Lead;

/// Each object is looked at before its segment goes, and a store that fails now and then must let that through.
const SEGMENTS_AT_ONCE: usize = 4;

impl Lead<'_> {
    /// Raises the start by `retention.*`. The manifest records it, so a restore brings back nothing deleted.
    pub async fn enforce_retention(&mut self) -> Result<(), Trouble> {
        self.record_start(self.tiered.start).await?;
        let (settings, log) = (&self.pass.settings, self.pass.replica.log());
        if !settings.delete {
            return Ok(());
        }
        let mut start = self.tiered.start;
        if self.tiered.has_records() {
            let now = self.pass.shared.broker.now();
            let age = settings.retention.map(|age| i64::try_from(age.as_millis()).unwrap_or(i64::MAX));
            let older_than = age.map(|age| Timestamp(now.0.saturating_sub(age)));
            let size = self.tiered.bytes + self.bytes_after_bucket();
            let excess = settings.retention_bytes.map_or(0, |limit| size.saturating_sub(limit));
            start = start.max(self.archive.expired_before(older_than, excess).await?);
        }
        // While uploads are on, records expire in the bucket, so that none is deleted while the store is down.
        let is_uploading = settings.tiering.enabled && !settings.tiering.copy_disabled;
        if !is_uploading && start >= self.tiered.end {
            let expired = log.expirable_before(settings.retention, settings.retention_bytes);
            start = start.max(expired);
        }
        if start > self.tiered.start {
            self.record_start(start).await?;
        }
        Ok(())
    }

    async fn record_start(&mut self, start: Offset) -> Result<(), Trouble> {
        if self.tiered.manifest.is_some()
            && let Some(draft) = self.archive.trim(start, &self.pass.label()).await?
        {
            self.commit(draft).await?;
        }
        if start > self.tiered.start {
            self.tiered = self.pass.raise_start(self.epoch, start).await?;
        }
        Ok(())
    }

    /// Leaves out a segment that is partly uploaded, since counting it twice would delete too much.
    fn bytes_after_bucket(&self) -> u64 {
        let log = self.pass.replica.log();
        let (size, closed) = (log.size(), log.closed_segments());
        let active_base = closed.last().map_or(log.offsets().start, |segment| segment.end);
        let uploaded = closed.iter().filter(|segment| segment.base < self.tiered.end).map(|it| it.size);
        if active_base < self.tiered.end { 0 } else { size.saturating_sub(uploaded.sum()) }
    }
}

impl Pass<'_> {
    /// Drops the local segments that are in the bucket and beyond `local.retention.*`.
    pub async fn offload(&self) -> Result<HasMore, Trouble> {
        let Some((tiered, pointer)) = self.committed() else { return Ok(false) };
        self.replica.offload_before(tiered.start).await?;
        // An origin is not this cluster's to rely on.
        let Some(pointer) = pointer.filter(|_| tiered.origin.is_none()) else { return Ok(false) };

        let (log, tiering) = (self.replica.log(), &self.settings.tiering);
        let expirable = log.expirable_before(tiering.local_retention, tiering.local_retention_bytes);
        if planted::has(Bug::OffloadUncopied) {
            log.offload_before(expirable).await?;
        }
        let (start, limit) = (log.offsets().start, expirable.min(tiered.end));
        let ends = log.closed_segments().into_iter().map(|segment| segment.end).chain([log.offsets().end]);
        let mut due = ends.filter(|end| start < *end && *end <= limit);
        let Some(offset) = due.by_ref().take(SEGMENTS_AT_ONCE).max() else { return Ok(false) };
        match self.shared.tier.confirm(&pointer, start..offset).await {
            Err(_) if self.committed().is_none_or(|(now, _)| now.revision != tiered.revision) => {
                return Ok(true);
            }
            confirmed => confirmed?,
        }
        self.replica.offload_before(offset).await?;
        Ok(due.next().is_some() && log.offsets().start > start)
    }
}
