//! Making the bucket and a leader's log meet: when tiering begins, after a restore, and when the metadata has
//! been rolled back to before the bucket's present state.

use bytes::Bytes;
use kasen_metadata::Tiered;
use kasen_metadata::controller::TierStep;
use kasen_tier::{Summary, TierError};
use kasen_wire::LeaderEpoch;

use super::keeper::{HasMore, Pass, Trouble};
use super::leading::Lead;

impl Pass<'_> {
    /// A leader whose log does not join the bucket starts again there. Followers do so as they fetch.
    pub async fn adopt_bucket(&self) -> Result<HasMore, Trouble> {
        let partition = self.topic.partition(self.replica.key().1);
        let led = partition.filter(|partition| partition.leader == self.shared.broker.node_id);
        let (Some(led), Some((tiered, pointer))) = (led, self.committed()) else { return Ok(false) };
        if tiered.is_in_doubt {
            return self.end_doubt(led.leader_epoch, &tiered).await;
        }
        let (end, snapshot) = match pointer.filter(|_| tiered.start <= tiered.end) {
            Some(pointer) => self.shared.tier.snapshot_or_blank(&pointer).await?,
            None => (tiered.next_offset(), Bytes::new()),
        };
        self.replica.adopt(end, snapshot).await?;
        Ok(!self.replica.lacks_bucket())
    }

    async fn end_doubt(&self, epoch: LeaderEpoch, tiered: &Tiered) -> Result<HasMore, Trouble> {
        match self.rediscover(epoch, tiered).await {
            Ok(false) => {}
            Err(Trouble::Bucket(TierError::Damaged { object, cause })) => {
                return Err(Trouble::UnknownEnd { object, cause });
            }
            outcome => return outcome,
        }
        let settled =
            self.settle(epoch, TierStep::Replace(Tiered { is_in_doubt: false, ..tiered.clone() })).await;
        Ok(settled.is_some_and(|now| now.revision != tiered.revision))
    }

    pub async fn begin_tiering(&self, epoch: LeaderEpoch) -> Result<HasMore, Trouble> {
        if !self.settings.tiering.enabled {
            return Ok(false);
        }
        let ((topic, partition), log) = (self.replica.key(), self.replica.log());
        // The records that the log lacks may have gone to the bucket under metadata that was lost since.
        if !self.view.image.was_ever_tiered(topic, partition)
            && let Some(found) = self.shared.tier.newest_after(&self.home(), None).await?
        {
            if log.epoch_before(found.end.min(log.offsets().end)) <= found.last_epoch {
                return self.replace(epoch, 0, &found).await.map(|_| true);
            }
            tracing::warn!(
                log = %log.id(), manifest = %found.manifest,
                "giving up a forgotten manifest, since its offsets have been written again"
            );
        }
        self.raise_start(epoch, log.deleted_before()).await.map(|_| true)
    }

    /// For a log that begins after the bucket's end.
    pub async fn close_gap(&self, epoch: LeaderEpoch, tiered: &Tiered) -> Result<HasMore, Trouble> {
        let log = self.replica.log();
        let (from, until) = (tiered.next_offset(), log.offsets().start);
        // DeleteRecords commits the start before it moves the log's.
        if self.tiered().is_none_or(|now| now.next_offset() > from) {
            return Ok(true);
        }
        if !log.has_lost_start() && self.rediscover(epoch, tiered).await? {
            return Ok(true);
        }
        let is_alone = self.topic.partition(self.replica.key().1).is_some_and(|it| it.replicas.len() == 1);
        if tiered.has_records() || log.has_lost_start() && !is_alone {
            return Err(Trouble::Hole { from, until });
        }
        // Retention was ahead on this replica when tiering began.
        self.raise_start(epoch, until).await.map(|_| true)
    }

    /// Commits a manifest that has superseded the committed one, if the bucket has any.
    pub async fn rediscover(&self, epoch: LeaderEpoch, tiered: &Tiered) -> Result<bool, Trouble> {
        let own = tiered.manifest.as_deref().filter(|_| tiered.origin.is_none());
        let is_ahead = |found: &Summary| found.end >= tiered.end && found.end > tiered.start;
        let newest = self.shared.tier.newest_after(&self.home(), own).await?;
        let Some(found) = newest.filter(is_ahead) else { return Ok(false) };
        tracing::warn!(
            log = %self.replica.log().id(), manifest = %found.manifest,
            "the bucket is ahead of the metadata; going on from its newest manifest"
        );
        self.replace(epoch, tiered.revision, &found).await.map(|_| true)
    }
}

impl Lead<'_> {
    /// Ends a restore, after which the partition no longer needs the objects that it was restored from.
    pub async fn copy_from_origin(&mut self) -> Result<HasMore, Trouble> {
        let pass = self.pass;
        let Some((_, Some(origin))) = pass.committed().filter(|(now, _)| now.origin.is_some()) else {
            return Err(Trouble::Overtaken);
        };
        let copy = async {
            let _place = pass.shared.transfers.acquire().await;
            self.archive.copy_from(&origin, self.tiered.start, &pass.label()).await
        };
        let draft = tokio::select! {
            biased;
            () = pass.outdated() => return Ok(true),
            draft = copy => draft?,
        };
        self.commit(draft).await.map(|()| true)
    }
}
