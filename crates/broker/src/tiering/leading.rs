//! What only a partition's leader does: writing to the bucket, and having the result committed.

use std::ops::Range;
use std::sync::Arc;

use kasen_log::SegmentInfo;
use kasen_metadata::Tiered;
use kasen_metadata::controller::TierStep;
use kasen_tier::{Archive, Draft, Home, Label, Rules, Summary};
use kasen_wire::{LeaderEpoch, Offset};
use tokio::time::sleep;

use super::keeper::{HasMore, Pass, Trouble};

/// A pass of a leader whose archive matches the committed manifest.
pub struct Lead<'a> {
    pub pass: &'a Pass<'a>,
    pub epoch: LeaderEpoch,
    pub archive: &'a mut Archive,
    pub tiered: Arc<Tiered>,
}

impl Pass<'_> {
    pub async fn lead(
        &self,
        epoch: LeaderEpoch,
        kept: &mut Option<(LeaderEpoch, Archive)>,
    ) -> Result<HasMore, Trouble> {
        let Some(tiered) = self.tiered() else {
            *kept = None;
            return self.begin_tiering(epoch).await;
        };
        // First, since collecting by an outdated manifest would delete the only copy of records.
        if self.replica.log().offsets().start > tiered.next_offset() {
            kept.iter_mut().for_each(|(_, archive)| archive.stop_compacting());
            return self.close_gap(epoch, &tiered).await;
        }
        match self.open_and_run(epoch, kept, tiered.clone()).await {
            // Neither uploads nor turning them off may wait for an object that nobody needs.
            Err(Trouble::Bucket(error))
                if error.is_loss() && tiered.manifest.is_some() && !self.is_needed(&tiered) =>
            {
                tracing::warn!(log = %self.replica.log().id(), %error, "dropping a manifest that no replica needs");
                *kept = None;
                let empty = Tiered::empty(tiered.start, tiered.revision);
                self.settle(epoch, TierStep::Replace(empty)).await;
                Ok(true)
            }
            Err(Trouble::Bucket(error))
                if error.is_loss() && tiered.origin.is_none() && self.awaits_cut(&tiered) =>
            {
                self.cut(epoch, &tiered).await.then_some(true).ok_or(error.into())
            }
            outcome => outcome,
        }
    }

    async fn open_and_run(
        &self,
        epoch: LeaderEpoch,
        kept: &mut Option<(LeaderEpoch, Archive)>,
        tiered: Arc<Tiered>,
    ) -> Result<HasMore, Trouble> {
        let manifest = tiered.manifest.as_ref().filter(|_| tiered.origin.is_none());
        let archive = match kept.take().filter(|(at, archive)| *at == epoch && archive.manifest() == manifest)
        {
            Some((_, archive)) => archive,
            None => {
                match Archive::open(&self.shared.tier, self.home(), epoch, manifest.map(|it| &**it)).await {
                    Err(error) if error.is_missing() && self.rediscover(epoch, &tiered).await? => {
                        return Ok(true);
                    }
                    opened => opened?,
                }
            }
        };
        let archive = &mut kept.insert((epoch, archive)).1;
        Lead { pass: self, epoch, archive, tiered }.run().await
    }

    pub fn home(&self) -> Home {
        super::home(&self.view.image, self.replica.key())
    }

    pub fn label(&self) -> Label {
        Label {
            topic: self.topic.name.to_string(),
            partitions: self.topic.partitions.len() as i32,
            configs: self.topic.configs.clone(),
        }
    }

    /// Returns only when the outcome is known, so that nothing is collected while a commit is in doubt.
    pub async fn settle(&self, epoch: LeaderEpoch, step: TierStep) -> Option<Arc<Tiered>> {
        while let Err(error) = self.shared.broker.take_tier_step(self.replica, epoch, step.clone()).await {
            let (log, error) = (self.replica.log().id(), error.message);
            tracing::warn!(%log, error, "cannot commit a change of the bucket; will try again");
            sleep(self.view.settings.tiering.retry_backoff).await;
        }
        self.tiered()
    }

    pub async fn raise_start(&self, epoch: LeaderEpoch, start: Offset) -> Result<Arc<Tiered>, Trouble> {
        let settled = self.settle(epoch, TierStep::Start(start)).await;
        settled.filter(|tiered| tiered.start >= start).ok_or(Trouble::Overtaken)
    }

    /// Commits `summary` in place of the given revision.
    pub async fn replace(
        &self,
        epoch: LeaderEpoch,
        revision: u64,
        summary: &Summary,
    ) -> Result<Arc<Tiered>, Trouble> {
        let &Summary { start, end, last_epoch, bytes, .. } = summary;
        let manifest = Some(summary.manifest.clone());
        let is_cut = !self.settings.tiering.enabled && self.tiered().is_some_and(|now| now.is_cut);
        let next = Tiered { end, last_epoch, bytes, manifest, is_cut, ..Tiered::empty(start, revision) };
        let settled = self.settle(epoch, TierStep::Replace(next.clone())).await;
        settled.filter(|now| now.manifest == next.manifest && now.origin.is_none()).ok_or(Trouble::Overtaken)
    }
}

impl Lead<'_> {
    async fn run(mut self) -> Result<HasMore, Trouble> {
        if self.tiered.origin.is_some() {
            return self.copy_from_origin().await;
        }
        let tiering = &self.pass.settings.tiering;
        if !tiering.enabled {
            self.archive.stop_compacting();
            self.enforce_retention().await?;
            return self.wind_down().await;
        }
        // Each is tried although another failed, so that one damaged object does not fill the disk.
        let expired = self.enforce_retention().await;
        let uploaded = if tiering.copy_disabled { Ok(false) } else { self.upload().await };
        let compacted = self.compact().await;
        let collected = self.collect().await;
        match (uploaded, expired.and(collected).and(compacted)) {
            // A backlog of uploads must not wait out the pause that follows a failure.
            (Ok(true), Err(Trouble::Bucket(error))) => {
                tracing::warn!(log = %self.pass.replica.log().id(), %error, "tiering failed in part; uploads go on");
                Ok(true)
            }
            (uploaded, others) => Ok(uploaded? | others?),
        }
    }

    pub async fn commit(&mut self, draft: Draft) -> Result<(), Trouble> {
        self.tiered = self.pass.replace(self.epoch, self.tiered.revision, draft.summary()).await?;
        self.archive.accept(draft);
        Ok(())
    }

    /// Says whether no garbage is left.
    pub async fn collect(&mut self) -> Result<bool, Trouble> {
        // A successor may have committed what this archive takes for a failed draft.
        let now = self.pass.tiered().ok_or(Trouble::Overtaken)?;
        if self.pass.replica.leader_epoch() != Some(self.epoch)
            || now.manifest.as_ref() != self.archive.manifest()
        {
            return Err(Trouble::Overtaken);
        }
        Ok(self.archive.collect(self.pass.view.settings.tiering.collection_grace).await?)
    }

    async fn upload(&mut self) -> Result<HasMore, Trouble> {
        let (pass, log) = (self.pass, self.pass.replica.log());
        if let Some(age) = pass.settings.tiering.local_retention {
            log.roll_older_than(age).await?;
        }
        if self.due_offsets()?.is_empty() {
            return Ok(false);
        }
        let place = pass.shared.uploads.acquire().await;
        let offsets = self.due_offsets()?;
        if offsets.is_empty() {
            return Ok(false);
        }
        let draft = match self.archive.upload(log, offsets.clone(), self.tiered.start, &pass.label()).await {
            // DeleteRecords took them away meanwhile.
            Err(_) if log.offsets().start > offsets.start => return Ok(true),
            outcome => outcome?,
        };
        drop(place);
        self.commit(draft).await?;
        Ok(self.tiered.end < offsets.end)
    }

    /// Whole closed segments below the last stable offset, which `remote.copy.lag.*` no longer holds back.
    fn due_offsets(&self) -> Result<Range<Offset>, Trouble> {
        let (replica, tiering) = (self.pass.replica, &self.pass.settings.tiering);
        let (_, bounds) = replica.leader_bounds(self.epoch).map_err(|_| Trouble::Overtaken)?;
        let (now, mut newer_bytes) = (self.pass.shared.broker.now(), replica.log().size());
        let is_due = |segment: &&SegmentInfo| {
            newer_bytes = newer_bytes.saturating_sub(segment.size);
            segment.end <= bounds.last_stable
                && tiering.is_upload_due(now.since(segment.newest_time), newer_bytes)
        };
        let (start, closed) = (self.tiered.next_offset(), replica.log().closed_segments());
        Ok(start..closed.iter().filter(is_due).map(|segment| segment.end).fold(start, Offset::max))
    }

    async fn compact(&mut self) -> Result<HasMore, Trouble> {
        let (pass, cleaner) = (self.pass, &self.pass.view.settings.log);
        if !(cleaner.cleaner_enabled && pass.settings.compact) {
            self.archive.stop_compacting();
            return Ok(false);
        }
        let rules = Rules {
            horizon: pass.replica.starts().map_or(Offset(0), |(lowest, _)| lowest),
            memory_bytes: cleaner.cleaner_buffer_bytes,
            bytes_per_second: cleaner.cleaner_throttle,
        };
        if let Some(draft) = self.archive.compact(pass.replica.log(), &rules).await? {
            self.commit(draft).await?;
        }
        Ok(self.archive.is_compacting())
    }
}
